"""Hamiltonian Monte Carlo on the printed program. It serves any plan, but needs JAX and its compiler."""
