"""Draws to tables."""

from mbdsl.analysis.fit import Fit

__all__ = ["Fit"]
