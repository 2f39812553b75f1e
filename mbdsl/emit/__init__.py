"""A plan to a NumPyro program. Nothing here imports JAX but the program itself."""

from mbdsl.emit.program import Program, emit

__all__ = ["Program", "emit"]
