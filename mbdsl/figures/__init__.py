"""Figures of fits, results and decisions. Its modules import matplotlib, so load them only when needed."""
