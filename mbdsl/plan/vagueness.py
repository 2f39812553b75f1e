"""One more term of the log posterior, which keeps vague priors from choosing the shape of a curve.

A coefficient with a normal prior of SD s multiplies g, the curve's shape at the visits or the doses, whose
errors have precision W. Integrating it out divides the likelihood by sqrt(1 + s^2 g'Wg). That rewards a flat
g, once for each coefficient. So, for each default prior, the posterior is multiplied by the same root. While
s is vague, that is the same as an SD in proportion to 1 / sqrt(g'Wg), as in Jeffreys' prior.

What is left of K such coefficients is exp(Q / 2), where Q is the sum of their squared z values. Chance alone
gives Q about K, and the shape that happens to fit that noise would seem to be known. A time course has a
baseline for each study, so there K is large. Under Zellner's prior with its scale estimated, the log
likelihood would be less by (K / 2) (1 + log(Q / K)), or by Q / 2 if Q < K. The term takes that off too.

The term is worked out from the plan, so it follows a rewrite that leaves out or divides a study.
"""

from functools import lru_cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.equations import Datum, Equations
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import Apply, Equation, Formula, Solved, combined, formula, substituted
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import LEVEL, Predictor
from mbdsl.plan.vague_doses import dose_shapes, pairs_of_doses, vague_doses
from mbdsl.plan.vague_times import arm_precisions, course_shapes, multiplied
from mbdsl.plan.variables import Draws

PENALTY = "vague_penalty"
Part = tuple[dict[str, Datum], list[Equation]]


class Vagueness(NamedTuple):
    """The last equation is PENALTY. Half the sum of its logs is added to the log posterior."""

    data: dict[str, Datum]
    equations: list[Equation]
    model: Equations  # whose predictors give each arm's shape, where that is treated

    @property
    def discounts_chance(self) -> bool:
        return any(name.endswith("vague_count") for name in self.data)

    def log_density(self, draws: Draws) -> Array:
        data = {name: datum.values for name, datum in (self.model.data | self.data).items()}
        data |= {deviate.symbol: np.zeros(deviate.size) for deviate in self.model.deviates}
        with np.errstate(all="ignore"):
            penalty = Solved([*self.model.equations, *self.equations], {**data, **draws})[PENALTY]
            return np.asarray(np.log(penalty).sum(axis=-1) / 2)


@lru_cache(maxsize=4)
def vagueness(plan: Plan) -> Vagueness | None:
    """For the time course and each predictor's dose curves, together. None if none of them needs it."""
    found = {each.named("dose_"): _of_doses(plan, each) for each in plan.treated}
    if plan.course and not plan.survival:
        found["time_"] = _of_course(plan)
    parts = {prefix: part for prefix, part in found.items() if part}
    if len(parts) < 2:
        return next((Vagueness(*part, Equations(plan)) for part in parts.values()), None)
    data, equations = dict[str, Datum](), []
    for prefix, (own, steps) in parts.items():
        names = {name: prefix + name for name in (*own, *(each.name for each in steps))}
        data |= {names[k]: each._replace(dimension=f"{prefix}{each.dimension}") for k, each in own.items()}
        equations += [Equation(names[name], substituted(whole, names), why) for name, whole, why in steps]
    whole = Equation(PENALTY, Apply("join", tuple(prefix + PENALTY for prefix in parts)))
    return Vagueness(data, [*equations, whole], Equations(plan))


def _of_doses(plan: Plan, predictor: Predictor) -> Part | None:
    """None unless a curve's shape is estimated, and a default prior is on what multiplies it. The default
    priors of a parameter that itself bends a time course, or a hazard, are not vague."""
    if not (doses := vague_doses(plan, predictor)):
        return None
    if plan.course and not plan.survival:
        if not (shape := multiplied(plan).get(predictor)):
            return None
        precision = arm_precisions(plan, shape)
    elif predictor.name == LEVEL:
        evidence = Evidence(plan)
        precision, variance = evidence.derivatives(evidence.crude)[1], evidence.contrast_variance
        precision[variance > 0] = 1 / variance[variance > 0]
    else:
        return None
    data, shapes = dose_shapes(plan, predictor, doses)
    data |= pairs_of_doses(plan, predictor, doses, np.fmax(precision, 1e-9 / predictor.unit**2))
    return data, shapes + _penalty(data, len(shapes))


def _of_course(plan: Plan) -> Part | None:
    if not (found := course_shapes(plan)):
        return None
    data, shapes = found
    return data, shapes + _penalty(data, len(shapes))


def _penalty(data: dict[str, Datum], size: int) -> list[Equation]:
    """The determinant of I + S G'WG S, by elimination. With one coefficient it is 1 + s^2 g'Wg. Any scores
    are one more column, whose last cell ends as -Q."""
    equations, cells = [], dict[tuple[int, int], Formula]()
    owners, has_scores = data["pair_owner"].values.max() + 1, "score" in data
    for j, k in combinations_with_replacement(range(size), 2):
        products = f"vague_shape_{j}[pair_first] * pair_precision * vague_shape_{k}[pair_second]"
        name, total = f"information_{j}_{k}", formula(f"sum_by({products}, pair_owner, {owners})")
        equations.append(Equation(name, total, "How much the data say of such a coefficient."))
        cells[j, k] = formula(f"{int(j == k)} + vague_sd_{j} * vague_sd_{k} * {name}[vague_owner]")
    for k in range(size * has_scores):
        total = formula(f"sum_by(vague_shape_{k}[score_visit] * score, score_owner, {owners})")
        equations.append(Equation(f"score_{k}", total))
        cells[k, size], cells[size, size] = formula(f"vague_sd_{k} * score_{k}[vague_owner]"), 0.0
    for i in range(size):
        for j, k in combinations_with_replacement(range(i + 1, size + has_scores), 2):
            left = formula("a - b * c / d", a=cells[j, k], b=cells[i, j], c=cells[i, k], d=cells[i, i])
            equations.append(Equation(f"vague_left_{i}_{j}_{k}", left))
            cells[j, k] = equations[-1].name
    penalty = combined("*", [cells[k, k] for k in range(size)])
    if "vague_power" in data:
        penalty = formula("determinant ** vague_power", determinant=penalty)
    if has_scores:
        mean = "-sum_by(left, vague_all, 1) / count"
        signal = formula(mean, left=cells[size, size], count=float(data["vague_count"].values.sum()))
        meaning = "The mean squared z value of the studies' coefficients, which chance alone makes 1."
        equations.append(Equation("vague_signal", signal, meaning))
        chance = "(exp(min(signal, 1.0) - 1) * max(signal, 1.0)) ** vague_count"
        penalty = formula(f"penalty / {chance}", penalty=penalty, signal=formula("vague_signal[vague_first]"))
    meaning = (
        "Each vague default prior would favour a flat curve. To cancel that, the posterior is multiplied by "
        "the root of this."
    )
    return [*equations, Equation(PENALTY, penalty, meaning)]
