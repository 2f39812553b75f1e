"""The intermediate representation: frozen, validated records that remember where they were written."""

from mbdsl.ir.cohort import Population, Transition
from mbdsl.ir.components import Components
from mbdsl.ir.covariates import TargetPopulation
from mbdsl.ir.curves import Curve
from mbdsl.ir.data import Data, Role
from mbdsl.ir.decision import Decision
from mbdsl.ir.expression import Expression
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution, Prior
from mbdsl.ir.problems import InputError, Origin, Problem
from mbdsl.ir.spec import Spec
from mbdsl.ir.statements import Baseline, Bias, Fix, Regression, Weight
from mbdsl.ir.treated import On

__all__ = [
    "Baseline",
    "Bias",
    "Components",
    "Curve",
    "Data",
    "Decision",
    "Distribution",
    "Expression",
    "Fix",
    "InputError",
    "Model",
    "On",
    "Origin",
    "Population",
    "Prior",
    "Problem",
    "Regression",
    "Role",
    "Spec",
    "TargetPopulation",
    "Transition",
    "Weight",
]
