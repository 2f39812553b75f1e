"""Datasets drawn on a model's own design, or with a planned trial, and what refitting them shows."""

from mbdsl.simulation.performance import Series, Simulated
from mbdsl.simulation.runs import Settings, run_simulation
from mbdsl.simulation.trial import Trial

__all__ = ["Series", "Settings", "Simulated", "Trial", "run_simulation"]
