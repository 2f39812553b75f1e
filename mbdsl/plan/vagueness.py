"""One more term of the log posterior, which keeps vague priors from choosing the shape of a curve.

A coefficient with a normal prior of SD s multiplies g, the curve's shape at the visits or the doses, whose
errors have precision W. Integrating it out divides the likelihood by sqrt(1 + s^2 g'Wg). That rewards a flat
g, once for each coefficient that shares the shape. So, for each default prior, the posterior is multiplied by
the same root. While s is vague, that is the same as an SD in proportion to 1 / sqrt(g'Wg), as in Jeffreys'
prior.

The term is worked out from the plan, so it follows a rewrite that leaves out or divides a study.
"""

from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.blocks import Block
from mbdsl.plan.course import TIME
from mbdsl.plan.equations import Datum
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.formulas import (
    Apply,
    Equation,
    Formula,
    Solved,
    combined,
    evaluate,
    formula,
    names_in,
    substituted,
)
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.priors import EFFECT_SD, Prior, as_normal, log_density
from mbdsl.plan.vague_doses import dose_shapes, pairs_of_doses, vague_doses
from mbdsl.plan.variables import Draws

PENALTY = "vague_penalty"
RHOS = np.linspace(0.02, 0.98, 25)
SPEEDS = 2.0 ** np.arange(-3, 6)  # at which the typical curve is run, to find one that fits


class Vagueness(NamedTuple):
    """The last equation is PENALTY. Half the sum of its logs is added to the log posterior."""

    data: dict[str, Datum]
    equations: list[Equation]

    def log_density(self, draws: Draws) -> Array:
        data = {name: datum.values for name, datum in self.data.items()}
        with np.errstate(all="ignore"):
            return np.asarray(np.log(Solved(self.equations, {**data, **draws})[PENALTY]).sum(axis=-1) / 2)

    def prefixed(self, prefix: str) -> "Vagueness":
        """With names that no other term has."""
        names = {name: prefix + name for name in (*self.data, *(each.name for each in self.equations))}
        return Vagueness(
            {names[k]: each._replace(dimension=f"{prefix}{each.dimension}") for k, each in self.data.items()},
            [
                Equation(names[name], substituted(whole, names), meaning)
                for name, whole, meaning in self.equations
            ],
        )


def vagueness(plan: Plan) -> Vagueness | None:
    """For the time course and each predictor's dose curves, together. None if none of them needs it."""
    found = {"time_": _of_course(plan)} | {
        each.named("dose_"): _of_doses(plan, each) for each in plan.treated
    }
    terms = {prefix: term for prefix, term in found.items() if term}
    if len(terms) < 2:
        return next(iter(terms.values()), None)
    parts = [term.prefixed(prefix) for prefix, term in terms.items()]
    whole = Equation(PENALTY, Apply("join", tuple(prefix + PENALTY for prefix in terms)))
    data = {name: datum for part in parts for name, datum in part.data.items()}
    return Vagueness(data, [*(equation for part in parts for equation in part.equations), whole])


def _of_doses(plan: Plan, predictor: Predictor) -> Vagueness | None:
    """None unless a curve's shape is estimated, and a default prior is on what multiplies it."""
    if not (doses := vague_doses(plan, predictor)):
        return None
    data, shapes = dose_shapes(plan, predictor, doses)
    data |= pairs_of_doses(plan, predictor, doses, _arm_precisions(plan, predictor))
    return Vagueness(data, shapes + _determinant(len(shapes), len(data["vague_owner"].values)))


def _arm_precisions(plan: Plan, predictor: Predictor) -> Array:
    """Roughly, of the predictor in each arm. While the priors are vague, only their ratios matter."""
    if plan.course and not plan.survival:
        # An arm's visits are correlated, so its best one stands for them all.
        precision = np.zeros(len(plan.trials.study))
        for block in plan.blocks:
            for arms in (block.arm, block.arm if block.versus is None else block.versus):
                np.maximum.at(precision, arms, _errors(plan, block) ** -2.0)
    else:
        evidence = Evidence(plan)
        precision, variance = evidence.derivatives(evidence.crude)[1], evidence.contrast_variance
        precision[variance > 0] = 1 / variance[variance > 0]
    return np.asarray(np.fmax(precision * plan.level.unit**2, 1e-6) / predictor.unit**2)


def _of_course(plan: Plan) -> Vagueness | None:
    """None unless all arms share a shape that is estimated, and a default prior is on what multiplies it."""
    course = plan.course
    if not course or course.survival or course.needs_baseline:
        return None
    curve = next(equation.formula for equation in course.equations if equation.name == course.effect)
    if not any(name in plan.variable and name in plan.blocks[0].symbols for name in names_in(curve)):
        return None
    # A row of `sds` for each study's baselines, then one for each effect. Effects have the whole network.
    studies, counts = len(plan.trials.studies), [_vague_effects(plan, each) for each in plan.treated]
    sds = np.zeros((studies + max(counts), len(counts)))
    for k, (predictor, count) in enumerate(zip(plan.treated, counts, strict=True)):
        for study, prior in _baseline_priors(plan, predictor).items():
            sds[study, k] = prior.numbers[1] if prior.is_vague else 0
        # The effects share the rows, and a difference of two arms has a quarter of their precision.
        sds[studies : studies + count, k] = EFFECT_SD * predictor.unit / np.sqrt(4 * max(count, 1))
    if not len(kept := np.flatnonzero(sds.any(axis=1))):
        return None
    data = {"vague_owner": Datum(np.minimum(kept, studies), "vague", "the study of each vague prior")}
    equations = []
    nothing: dict[str, Formula] = {TIME: "visit", **{each.name: 0.0 for each in plan.treated}}
    for k, predictor in enumerate(plan.treated):
        data[f"vague_sd_{k}"] = Datum(sds[kept, k], "vague", "the SD of each vague prior")
        one, zero = (substituted(curve, nothing | {predictor.name: value}) for value in (1.0, 0.0))
        meaning = "What a coefficient is multiplied by at each visit."
        equations.append(Equation(f"vague_shape_{k}", formula("one - zero", one=one, zero=zero), meaning))
    data |= _pairs_of_visits(plan, [equation.formula for equation in equations])
    return Vagueness(data, equations + _determinant(len(counts), studies + 1))


def _vague_effects(plan: Plan, predictor: Predictor) -> int:
    symbols = {*predictor.effects.symbols, *(modifier.symbol for modifier in predictor.regressions)}
    symbols |= {own[0] for symbol in symbols if (own := plan.variable[symbol].exchangeable)}
    variables = (plan.variable[symbol] for symbol in symbols)
    return sum(prior.is_vague for each in variables if each.role == "linear" for prior in each.priors)


def _baseline_priors(plan: Plan, predictor: Predictor) -> dict[int, Prior]:
    if not (baselines := predictor.baselines):
        return {}
    return dict(zip(baselines.studies.tolist(), plan.variable[baselines.symbol].priors, strict=True))


def _errors(plan: Plan, block: Block) -> Array:
    """About the SE of each row, on the link scale."""
    inputs = block.inputs
    if "se" not in inputs:
        return np.asarray((inputs["events"] + 0.5) ** -0.5)
    if plan.scale.is_ratio and block.versus is None:
        return np.asarray(inputs["se"] / np.maximum(np.abs(inputs["mean"]), inputs["se"]))
    return np.asarray(inputs["se"] / inputs.get("unit", 1.0))


def _rough_rho(plan: Plan, symbol: str, shapes: list[Formula], starts: Collection[int]) -> Array:
    """Its mode, by restricted likelihood, where each arm has its own coefficients on a typical shape.

    W is taken there. With a wrong rho in W, some of the reward is left. With the sampled rho, the term would
    also cancel what rho's likelihood allows for the coefficients that were estimated.
    """
    squares, volumes = np.zeros((2, len(SPEEDS), len(RHOS)))
    for block in plan.blocks:
        if not block.serial:
            continue
        errors, study = _errors(plan, block), plan.trials.study[block.arm]
        values = block.inputs["mean"] / block.inputs.get("unit", 1.0)
        if plan.scale.is_ratio and block.versus is None:
            values = np.log(np.maximum(values, block.inputs["se"]))
        given = {**plan.typical, "visit": SPEEDS[:, None] * block.inputs[TIME]}
        g = np.nan_to_num(np.stack([evaluate(shape, given) for shape in shapes], axis=-1))
        for run, base, lags in zip(block.runs, block.serial.base, block.serial.lags, strict=True):
            arms, own = block.arm[run], study[run.start]
            columns = [g[:, run] * (arms == arm)[:, None] for arm in np.unique(arms)]
            columns += [np.ones_like(g[:, run, :1])] * (own in starts)
            columns += [np.broadcast_to(values[run, None], g[:, run, :1].shape)]
            matrix = np.concatenate(columns, axis=-1) / errors[run, None]
            if own in plan.omitted or len(arms) < matrix.shape[-1]:
                continue
            roots = np.linalg.cholesky(base * RHOS[:, None, None] ** lags)
            triangles = np.asarray(np.linalg.qr(np.linalg.inv(roots) @ matrix[:, None], "r"))
            sizes = np.abs(triangles.diagonal(0, -2, -1))
            squares += sizes[..., -1] ** 2
            volumes += np.log(sizes[..., :-1] + 1e-9).sum(axis=-1) + np.log(roots.diagonal(0, 1, 2)).sum(1)
    speed = squares[:, len(RHOS) // 2].argmin()
    (prior,) = plan.variable[symbol].priors
    # The last term settles on a half where the data say nothing.
    logs = log_density(prior, RHOS) - squares[speed] / 2 - volumes[speed] + np.log(RHOS * (1 - RHOS))
    return RHOS[[logs.argmax()]] if np.isfinite(logs).any() else plan.variable[symbol].typical


def _precisions(plan: Plan, rho: Draws) -> Iterator[tuple[int, Array, Array]]:
    """Each study, its times, and the precision of a curve that all its rows share."""
    for block in (block.given(rho) for block in plan.blocks):
        errors, study = _errors(plan, block), plan.trials.study[block.arm]
        runs = block.runs or [slice(row, row + 1) for row in range(len(study))]
        times = {own: np.unique(block.inputs[TIME][study == own]) for own in np.unique(study).tolist()}
        totals = {own: np.zeros((len(each), len(each))) for own, each in times.items()}
        for run, correlation in zip(runs, block.correlations or [np.eye(1)] * len(runs), strict=True):
            own = int(study[run.start])
            rows = np.equal.outer(block.inputs[TIME][run], times[own]) / errors[run, None]
            totals[own] += rows.T @ np.linalg.solve(correlation, rows)
        yield from ((own, times[own], totals[own] * (own not in plan.omitted)) for own in times)


def _pairs_of_visits(plan: Plan, shapes: list[Formula]) -> dict[str, Datum]:
    """W for each study's baselines and then for the network's effects, as sparse matrices."""
    visits = np.unique(np.concatenate([block.inputs[TIME] for block in plan.blocks]))
    starts = _baseline_priors(plan, next(each for each in plan.predictors if not each.treated))
    symbols = {block.serial.symbol for block in plan.blocks if block.serial}
    rho = {symbol: _rough_rho(plan, symbol, shapes, starts) for symbol in symbols if symbol}
    cells: dict[tuple[int, int, int], float] = {}
    for study, times, precision in _precisions(plan, rho):
        # A free start takes up whatever all of a study's visits share, but nothing of a difference of arms.
        beside_start, totals = precision, precision.sum(axis=0)
        if study in starts:
            variance = as_normal(starts[study])[1] ** 2
            beside_start = precision - np.outer(totals, totals) / (totals.sum() + 1 / variance)
        places = np.searchsorted(visits, times).tolist()
        for owner, matrix in ((study, beside_start), (len(plan.trials.studies), precision)):
            for (i, j), value in np.ndenumerate(matrix):
                cell = owner, places[i], places[j]
                cells[cell] = cells.get(cell, 0.0) + value
    owners, first, second = np.transpose(list(cells))
    return {
        "visit": Datum(visits, "visit", "each time in the data"),
        "pair_owner": Datum(owners, "pair", "the study of each pair of visits; one past the last is all"),
        "pair_first": Datum(first, "pair", "the first of each pair of visits"),
        "pair_second": Datum(second, "pair", "the second"),
        "pair_precision": Datum(np.array(list(cells.values())), "pair", "their entry in the precision"),
    }


def _determinant(size: int, owners: int) -> list[Equation]:
    """Of I + S G'WG S, by elimination. With one coefficient it is 1 + s^2 g'Wg."""
    equations, cells = [], dict[tuple[int, int], Formula]()
    for j, k in combinations_with_replacement(range(size), 2):
        products = f"vague_shape_{j}[pair_first] * pair_precision * vague_shape_{k}[pair_second]"
        name, total = f"information_{j}_{k}", formula(f"sum_by({products}, pair_owner, {owners})")
        equations.append(Equation(name, total, "How much the data say of such a coefficient."))
        cells[j, k] = formula(f"{int(j == k)} + vague_sd_{j} * vague_sd_{k} * {name}[vague_owner]")
    for i in range(size):
        for j, k in combinations_with_replacement(range(i + 1, size), 2):
            left = formula("a - b * c / d", a=cells[j, k], b=cells[i, j], c=cells[i, k], d=cells[i, i])
            equations.append(Equation(f"vague_left_{i}_{j}_{k}", left))
            cells[j, k] = equations[-1].name
    meaning = (
        "Each vague default prior divides the likelihood by the root of this, which would favour a flat "
        "curve. So the posterior is multiplied by that root."
    )
    return [*equations, Equation(PENALTY, combined("*", [cells[k, k] for k in range(size)]), meaning)]
