"""How the fits of a run compare."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from mbdsl.analysis import Fitted


class Compared(NamedTuple):
    name: str
    dataset: int  # Only fits to the same data are ever compared.
    delta_dic: (
        float | None
    )  # above the least of its dataset; None if it has no trusted rival, or is not trusted


def compare(fits: Mapping[str, Fitted]) -> list[Compared]:
    datasets: dict[str, dict[str, Fitted]] = {}
    for name, fit in fits.items():
        datasets.setdefault(fit.plan.description.fingerprint, {})[name] = fit
    rows = []
    for number, rivals in enumerate(datasets.values(), 1):
        least = min((fit.comparable_dic for fit in rivals.values() if fit.converged), default=math.nan)
        several = sum(fit.converged for fit in rivals.values()) > 1
        for name, fit in rivals.items():
            rows.append(
                Compared(name, number, fit.comparable_dic - least if fit.converged and several else None)
            )
    return rows
