"""Datasets drawn on a model's own design, or with a planned trial, and what refitting them shows."""

from mbdsl.simulation.performance import Simulation
from mbdsl.simulation.runs import Settings, run_simulation
from mbdsl.simulation.trial import Trial

__all__ = ["Settings", "Simulation", "Trial", "run_simulation"]
