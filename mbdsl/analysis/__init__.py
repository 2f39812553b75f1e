"""Draws to tables and warnings."""

from mbdsl.analysis.fitted import Fitted

__all__ = ["Fitted"]
