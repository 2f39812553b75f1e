"""All that one run found, as plain records."""

from mbdsl.results.run import Inputs, Run

__all__ = ["Inputs", "Run"]
