"""Bayesian network meta-analysis from a ten-line spec."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mbdsl.api.appraisal import Appraisal, appraise
    from mbdsl.api.compiling import compile
    from mbdsl.api.fit import Fit
    from mbdsl.api.pipeline import FitWarning, fit, run, simulate
    from mbdsl.api.results import Results, open
    from mbdsl.api.simulation import Simulation
    from mbdsl.ir import (
        Baseline,
        Bias,
        Components,
        Curve,
        Data,
        Decision,
        Distribution,
        Fix,
        InputError,
        Model,
        On,
        Population,
        Prior,
        Regression,
        Spec,
        TargetPopulation,
        Transition,
        Weight,
    )
    from mbdsl.simulation import Trial
    from mbdsl.syntax import expression, load, parse

__all__ = [
    "Appraisal",
    "Baseline",
    "Bias",
    "Components",
    "Curve",
    "Data",
    "Decision",
    "Distribution",
    "Fit",
    "FitWarning",
    "Fix",
    "InputError",
    "Model",
    "On",
    "Population",
    "Prior",
    "Regression",
    "Results",
    "Simulation",
    "Spec",
    "TargetPopulation",
    "Transition",
    "Trial",
    "Weight",
    "appraise",
    "compile",
    "expression",
    "fit",
    "load",
    "open",
    "parse",
    "run",
    "simulate",
]
# The rest of __all__ are the records of the IR.
_STAGES = {
    "syntax": ("expression", "load", "parse"),
    "api.appraisal": ("Appraisal", "appraise"),
    "api.compiling": ("compile",),
    "api.fit": ("Fit",),
    "api.pipeline": ("FitWarning", "fit", "run", "simulate"),
    "api.results": ("Results", "open"),
    "api.simulation": ("Simulation",),
    "simulation": ("Trial",),
    "ir": tuple(__all__),
}


def __getattr__(name: str) -> Any:
    # Each stage is imported on first use, so that `--help` and spec errors come back at once.
    for stage, names in _STAGES.items():
        if name in names:
            return getattr(import_module(f"mbdsl.{stage}"), name)
    raise AttributeError(f"module 'mbdsl' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
