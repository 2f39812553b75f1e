"""What the coefficients of a time course multiply, and how precisely the trials see it. `vagueness` makes
its term from these."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.blocks import Block
from mbdsl.plan.course import TIME
from mbdsl.plan.equations import Datum
from mbdsl.plan.formulas import (
    Equation,
    Formula,
    evaluate,
    formula,
    multiplier,
    names_in,
    substituted,
)
from mbdsl.plan.linearity import linear_predictors
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.priors import EFFECT_SD, Prior, as_normal, log_density
from mbdsl.plan.variables import Draws

RHOS = np.linspace(0.02, 0.98, 25)
SPEEDS = 2.0 ** np.arange(-3, 6)  # at which the typical curve is run, to find one that fits


def _curve(plan: Plan) -> Formula:
    assert plan.course
    return next(each.formula for each in plan.course.equations if each.name == plan.course.effect)


def multiplied(plan: Plan) -> dict[Predictor, Formula]:
    """The treated parameters that the curve is linear in, with what each is multiplied by at `time`."""
    return {each: multiplier(_curve(plan), each.name) for each in linear_predictors(plan) if each.treated}


def _typical(plan: Plan) -> Draws:
    """Of each variable, and of each treated parameter."""
    baselines = {each.name: each.baselines.symbol for each in plan.treated if each.baselines}
    return plan.typical | {name: plan.typical[symbol][:, :1] for name, symbol in baselines.items()}


def arm_precisions(plan: Plan, shape: Formula) -> Array:
    """Roughly, of the coefficient of a shape. An arm's visits are correlated, so its best stands for all."""
    precision = np.zeros(len(plan.trials.study))
    for block in plan.blocks:
        g = np.ravel(evaluate(shape, {**_typical(plan), TIME: block.inputs[TIME]}))
        for arms in (block.arm, block.arm if block.versus is None else block.versus):
            np.fmax.at(precision, arms, (g / _observed(plan, block)[1]) ** 2)
    return precision


def course_shapes(plan: Plan) -> tuple[dict[str, Datum], list[Equation]] | None:
    """For each k, what the kth coefficient multiplies at each visit, and the data of `vagueness`. None unless
    that is estimated, and the coefficient has a default prior.

    The owners of the priors are the studies, for their baselines, and then the treatments, for the effects.
    """
    shapes = multiplied(plan)
    bending = {each.name: each.named("eta") for each in plan.treated if each not in shapes}
    if not {*bending, *plan.blocks[0].symbols} & {name for g in shapes.values() for name in names_in(g)}:
        return None
    owners, sds, powers = _vague_priors(plan, list(shapes))
    if not len(owners):
        return None
    starts = _baseline_priors(plan, next(each for each in plan.predictors if not each.treated))
    symbols = {block.serial.symbol for block in plan.blocks if block.serial}
    rho = {symbol: _rough_rho(plan, symbol, list(shapes.values()), starts) for symbol in symbols if symbol}
    # A visit is a time and, if each arm has a shape of its own, an arm.
    rows = np.c_[plan.row_arms * bool(bending), np.concatenate([b.inputs[TIME] for b in plan.blocks])]
    visits, of_row = np.unique(rows, axis=0, return_inverse=True)
    seen = list(_seen(plan, rho, of_row.ravel()))
    data = {
        "vague_owner": Datum(owners, "vague", "the study of each vague prior, or after those the treatment"),
        "vague_power": Datum(powers, "vague", "how many such priors it stands for"),
        "visit": Datum(visits[:, 1], "visit", "the time of each visit"),
        **_pairs_of_visits(plan, seen, starts, len(visits)),
    }
    if bending:
        data["visit_arm"] = Datum(visits[:, 0].astype(int), "visit", "its arm")
    elif _is_gaussian_sum(plan, list(shapes)):
        data |= _scores(seen, starts, owners, sds)
    at_visits = {name: formula("eta[visit_arm]", eta=eta) for name, eta in bending.items()} | {TIME: "visit"}
    equations = []
    for k, shape in enumerate(shapes.values()):
        data[f"vague_sd_{k}"] = Datum(sds[:, k], "vague", "the SD of each vague prior")
        meaning = "What a coefficient is multiplied by at each visit."
        equations.append(Equation(f"vague_shape_{k}", substituted(shape, at_visits), meaning))
    return data, equations


def _vague_priors(plan: Plan, coefficients: list[Predictor]) -> tuple[Array, Array, Array]:
    """For each: its owner, its SD for each coefficient, and its power."""
    studies, treatments = len(plan.trials.studies), plan.trials.treatments
    sds = np.zeros((studies, len(coefficients)))
    for k, predictor in enumerate(coefficients):
        for study, prior in _baseline_priors(plan, predictor).items():
            sds[study, k] = prior.numbers[1] if prior.is_vague else 0
    rows = [(study, own, 1.0) for study, own in enumerate(sds) if own.any()]
    # An effect belongs to no one treatment, unless a reference is singled out. So all the treatments share
    # the effects, and the doses on a curve count as one.
    doses = Counter(each.agent for each in treatments if each.agent in plan.level.effects.dosing)
    shares = np.array([1 / doses.get(each.agent, 1) for each in treatments])
    counts = np.array([_vague_effects(plan, each) for each in coefficients])
    # A difference of two arms has a quarter of their precision.
    effect_sds = np.array([EFFECT_SD * each.unit / 2 for each in coefficients])
    for low, high in pairwise(sorted({0, *counts.tolist()})):
        powers = (high - low) * shares / shares.sum()
        rows += [(studies + i, effect_sds * (counts >= high), power) for i, power in enumerate(powers)]
    owners, sds, powers = (np.array([row[i] for row in rows]) for i in range(3))
    return owners, sds, powers


def _vague_effects(plan: Plan, predictor: Predictor) -> int:
    symbols = {*predictor.effects.symbols, *(modifier.symbol for modifier in predictor.regressions)}
    symbols |= {own[0] for symbol in symbols if (own := plan.variable[symbol].exchangeable)}
    variables = (plan.variable[symbol] for symbol in symbols)
    return sum(prior.is_vague for each in variables if each.role == "linear" for prior in each.priors)


def _baseline_priors(plan: Plan, predictor: Predictor) -> dict[int, Prior]:
    if not (baselines := predictor.baselines):
        return {}
    return dict(zip(baselines.studies.tolist(), plan.variable[baselines.symbol].priors, strict=True))


def _observed(plan: Plan, block: Block) -> tuple[Array, Array]:
    """Each row's mean and about its SE, on the link scale. Counts have only the SE."""
    inputs = block.inputs
    if "se" not in inputs:
        return np.zeros(len(block.arm)), (inputs["events"] + 0.5) ** -0.5
    if plan.scale.is_ratio and block.versus is None:
        mean = np.maximum(inputs["mean"], inputs["se"])
        return np.log(mean), inputs["se"] / mean
    return inputs["mean"] / inputs.get("unit", 1.0), inputs["se"] / inputs.get("unit", 1.0)


def _rough_rho(plan: Plan, symbol: str, shapes: list[Formula], starts: Collection[int]) -> Array:
    """Its mode, by restricted likelihood, where each arm has its own coefficients on a typical shape.

    W is taken there. With a wrong rho in W, some of the reward is left. With the sampled rho, the term would
    also cancel what rho's likelihood allows for the coefficients that were estimated.
    """
    squares, volumes = np.zeros((2, len(SPEEDS), len(RHOS)))
    for block in plan.blocks:
        if not block.serial:
            continue
        (values, errors), study = _observed(plan, block), plan.trials.study[block.arm]
        given = {**_typical(plan), TIME: SPEEDS[:, None] * block.inputs[TIME]}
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


class Seen(NamedTuple):
    """What one study says of a curve that all its rows share."""

    study: int
    visits: Array
    precision: Array  # W
    score: Array  # W times its means

    def beside(self, start: Prior | None) -> "Seen":
        """A free start takes up whatever all the visits share."""
        if not start:
            return self
        (mean, sd), totals = as_normal(start), self.precision.sum(axis=0)
        score, weights = self.score - mean * totals, totals / (totals.sum() + sd**-2)
        return self._replace(
            precision=self.precision - np.outer(weights, totals), score=score - weights * score.sum()
        )


def _seen(plan: Plan, rho: Draws, visit: Array) -> Iterator[Seen]:
    """`visit` is that of each row of all the blocks."""
    ends = np.cumsum([len(block.arm) for block in plan.blocks])
    for block, own in zip(plan.blocks, np.split(visit, ends[:-1]), strict=True):
        block, study = block.given(rho), plan.trials.study[block.arm]
        values, errors = _observed(plan, block)
        runs = block.runs or [slice(row, row + 1) for row in range(len(study))]
        found: dict[int, Seen] = {}
        for run, correlation in zip(runs, block.correlations or [np.eye(1)] * len(runs), strict=True):
            if (i := int(study[run.start])) not in found:
                visits = np.unique(own[study == i])
                found[i] = Seen(i, visits, np.zeros((len(visits), len(visits))), np.zeros(len(visits)))
            rows = np.equal.outer(own[run], found[i].visits) / errors[run, None] * (i not in plan.omitted)
            weighted = np.linalg.solve(correlation, rows).T
            found[i].precision[:] += weighted @ rows
            found[i].score[:] += weighted @ (values[run] / errors[run])
        yield from found.values()


def _pairs_of_visits(plan: Plan, seen: list[Seen], starts: dict[int, Prior], size: int) -> dict[str, Datum]:
    """W for each owner, as a sparse matrix. A start takes up nothing of a difference of arms."""
    trials, keys, values = plan.trials, [], []
    for each in seen:
        cells = np.add.outer(each.visits * size, each.visits).ravel()
        keys.append(each.study * size**2 + cells)
        values.append(each.beside(starts.get(each.study)).precision.ravel())
        for treatment in np.unique(trials.treatment[trials.study == each.study]):
            keys.append((len(trials.studies) + treatment) * size**2 + cells)
            values.append(each.precision.ravel())
    distinct, place = np.unique(np.concatenate(keys), return_inverse=True)
    precision = np.bincount(place, np.concatenate(values))
    owners, cells = np.divmod(distinct, size**2)
    # Entries of 0 are left out, but each owner keeps one.
    kept = (precision != 0) | (np.diff(owners, prepend=-1) > 0)
    return {
        "pair_owner": Datum(owners[kept], "pair", "the study or treatment of each pair of visits"),
        "pair_first": Datum(cells[kept] // size, "pair", "the first of each pair of visits"),
        "pair_second": Datum(cells[kept] % size, "pair", "the second"),
        "pair_precision": Datum(precision[kept], "pair", "their entry in the precision"),
    }


def _is_gaussian_sum(plan: Plan, coefficients: list[Predictor]) -> bool:
    """Whether the data are means, and the curve is nothing but its coefficients times their shapes."""
    values = {**plan.typical, TIME: plan.blocks[0].inputs[TIME]}
    values |= {symbol: values[symbol] + 0.1 for symbol in plan.blocks[0].symbols}
    rest = evaluate(_curve(plan), values | {each.name: np.zeros(1) for each in coefficients})
    return "se" in plan.blocks[0].inputs and not rest.any()


def _scores(seen: list[Seen], starts: dict[int, Prior], owners: Array, sds: Array) -> dict[str, Datum]:
    """Wy, for the studies that have more visits than coefficients. No other says anything of the shape."""
    sizes = dict(zip(owners.tolist(), np.count_nonzero(sds, axis=1).tolist(), strict=True))
    telling = [
        each.beside(starts.get(each.study))
        for each in seen
        if each.study in sizes
        and each.precision.any()
        and len(each.visits) > sizes[each.study] + (each.study in starts)
    ]
    if not telling:
        return {}
    studies = np.concatenate([np.full(len(each.visits), each.study) for each in telling])
    counts = np.isin(owners, studies) * np.count_nonzero(sds, axis=1)
    return {
        "score_owner": Datum(studies, "score", "the study of each score"),
        "score_visit": Datum(np.concatenate([each.visits for each in telling]), "score", "its visit"),
        "score": Datum(np.concatenate([each.score for each in telling]), "score", "precision times means"),
        "vague_count": Datum(1.0 * counts, "vague", "how many of its coefficients have scores"),
        "vague_all": Datum(np.zeros(len(owners), int), "vague", "the sum of them all"),
        "vague_first": Datum(np.zeros(len(owners), int), "vague", "the place of that sum"),
    }
