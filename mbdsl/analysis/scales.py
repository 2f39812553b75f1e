"""What effects and outcomes are called under each link, and how to get from one scale to the other."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mbdsl.compiler.likelihoods import log_ndtr, probit
from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array, expit, logit


class Scale(NamedTuple):
    effect: str  # on its natural scale
    outcome: str
    link: Callable[[Array], Array]
    inverse: Callable[[Array], Array]
    is_ratio: bool = False  # whether the natural scale is the exponential of the link's

    @property
    def on_link(self) -> str:
        return "log " * self.is_ratio + self.effect

    def natural(self, effect: Array) -> Array:
        return exp(effect) if self.is_ratio else effect


def exp(x: Array) -> Array:
    return np.asarray(np.exp(np.minimum(x, 700)))


SCALES = {
    "logit": Scale("odds ratio", "probability", logit, expit, True),
    "probit": Scale("probit difference", "probability", probit, lambda x: np.exp(log_ndtr(x))),
    "cloglog": Scale(
        "hazard ratio", "probability", lambda p: np.log(-np.log1p(-p)), lambda x: -np.expm1(-exp(x)), True
    ),
    "identity": Scale("difference", "mean", np.asarray, np.asarray),
    "smd": Scale("standardised difference", "mean in SDs", np.asarray, np.asarray),
    "log": Scale("ratio", "outcome", np.log, exp, True),
}


def scale_of(lowered: Lowered) -> Scale:
    model = lowered.model
    scale = SCALES[model.link_name]
    if model.likelihood == "poisson":
        return scale._replace(effect="rate ratio", outcome="rate")
    return (
        scale._replace(effect="ratio of means", outcome="mean")
        if scale.outcome == "outcome" and lowered.mu
        else scale
    )
