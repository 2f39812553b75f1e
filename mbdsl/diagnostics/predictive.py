"""The predictive check: each arm replicated from the other arms of its trial, with fresh random effects.

No arm is singled out as the baseline, since which would be depends on the treatments' names.
"""

import math
import zlib
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.expected_events import events_by_period, period_edges
from mbdsl.analysis.rows import Row
from mbdsl.analysis.scores import arm_sds, working_values
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.refits import Procedure
from mbdsl.diagnostics.survival import by_study
from mbdsl.emit.approximations import Approximations
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.blocks import Block
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import Evidence, fitted_values
from mbdsl.plan.prediction import cumulative_hazard, redrawn_arms
from mbdsl.plan.rewrites import as_rates, unweighted
from mbdsl.plan.variables import Draws

LEVEL = 0.05
EDGE = 1e-9  # how near a value may come to the end of its range, where a link is infinite
METHOD = (
    "Each arm was replicated from the posterior, at the level that the data of the other arms of its trial "
    "set and with new random effects, and compared with its observed outcome."
)
SURVIVAL_METHOD = (
    "Each trial's follow-up was cut into up to three periods with about as many events in each. An arm's "
    "events in each were replicated from the posterior, with new random effects and given the time that its "
    "patients spent at risk, and compared with those observed."
)


class Replicated(NamedTuple):
    arm: int
    label: str
    is_contrast: bool
    weight: float  # The k arms of a trial, or their pairs, amount to only k - 1 independent outcomes.
    observed: float
    replicates: Array


def prepare(fit: Fitted) -> Procedure:
    return Procedure({}, lambda _: _finish(fit))


def _plausible_responses(block: Block, least: float, count: int, rng: np.random.Generator) -> Array | None:
    """(draws, rows): responses whose crude values follow each row's own posterior under Jeffreys' prior, for
    the families in which that is known. A normal approximation would be poor where there are few events."""
    rows, shape = block.inputs, (count, len(block.arm))
    if block.family_name == "binomial":
        risk = rng.beta(rows["events"] + 0.5, rows["n"] - rows["events"] + 0.5, shape)
        return np.asarray(np.clip(risk, EDGE, 1 - EDGE) * (rows["n"] + 1) - 0.5)
    if block.family_name == "poisson":
        return np.asarray(np.maximum(rng.gamma(rows["events"] + 0.5, 1, shape), EDGE) - 0.5)
    if block.family_name == "normal":
        # Under a log link a mean must be positive, so the draws are reflected at 0.
        means = rng.normal(np.maximum(rows["mean"], least), rows["se"], shape)
        return np.where(means < least, -means, means)
    return None


def _own_values(plan: Plan, draws: Draws, eta: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """(draws, arms): each arm's predictor as its own data alone tell it. Also the variance of each."""
    variables = {symbol: draws[symbol] for block in plan.blocks for symbol in block.symbols}
    medians = {symbol: np.median(values, axis=0, keepdims=True) for symbol, values in variables.items()}
    working = Approximations(plan, medians).working_values(np.median(eta, axis=0))
    centre, variance = working_values(working, plan, draws)
    values, variance = centre + np.sqrt(variance) * rng.standard_normal(eta.shape), variance.copy()
    least = plan.outcome.support[0]
    for block in plan.blocks:
        if (
            block.versus is None
            and (responses := _plausible_responses(block, least, len(eta), rng)) is not None
        ):
            drawn = block.crude_values(plan.level.name, {block.family.response: responses})
            values[:, block.arm], variance[block.arm] = drawn, drawn.var(axis=0)
    return values, variance


def _given_the_others(
    plan: Plan, draws: Draws, eta: Array, fresh: Array, rise: Array, rng: np.random.Generator
) -> Array:
    """(draws, arms): each arm's `fresh` predictor, moved to the level that the other arms' data show.
    `rise` is how far each arm moves with its study's baseline."""
    trials = plan.trials
    own, variance = _own_values(plan, draws, eta, rng)
    weight = 1 / (variance + arm_sds(plan, draws) ** 2)
    pull, precision = (
        trials.by_study(terms)[:, trials.study] - terms
        for terms in (weight * rise * (own - fresh), weight * rise**2)
    )
    low, high = Evidence(plan).limits
    moved = fresh + rise * pull / np.maximum(precision, 1e-100)
    return np.asarray(np.clip(moved, low + EDGE, high - EDGE))


def _of_arms(plan: Plan, draws: Draws, again: Array, rng: np.random.Generator) -> Iterator[Replicated]:
    arms = np.bincount(plan.trials.study)[plan.trials.study]
    points, start = {point.row: point for point in plan.points if point.used}, 0
    for block, fitted in zip(
        plan.blocks, fitted_values(plan, {**draws, "eta": again}, plan.blocks), strict=True
    ):
        if block.versus is None:
            family = block.family
            observed = family.shown(block.inputs)
            replicates = family.shown({**block.inputs, **family.replicate(block.inputs, fitted, rng)})
            for i, arm in enumerate(block.arm.tolist()):
                if point := points.get(start + i):
                    yield Replicated(
                        arm, point.label, False, 1 - 1 / arms[arm], observed[i], replicates[:, i]
                    )
        start += len(block.arm)


def _of_contrasts(plan: Plan, fresh: Array, rng: np.random.Generator) -> Iterator[Replicated]:
    trials, arms = plan.trials, np.bincount(plan.trials.study)
    pairs = trials.pairs[plan.gives_contrasts[trials.study[trials.pairs[:, 0]]]]
    for (a, b), estimate, se in zip(pairs.tolist(), *Evidence(plan).own_results(pairs), strict=True):
        replicates = fresh[:, b] - fresh[:, a] + se * rng.standard_normal(len(fresh))
        label = f"{trials.arm_labels[b]} vs {trials.arm_labels[a]}"
        yield Replicated(b, label, True, 2 / arms[trials.study[a]], estimate, replicates)


def _row(plan: Plan, outcome: Replicated) -> Row:
    trials, replicates = plan.trials, outcome.replicates
    agent, dose, _ = trials.treatments[trials.treatment[outcome.arm]]
    # A count can equal its replicate, and half of such ties count as below.
    below = np.mean(replicates < outcome.observed) + np.mean(replicates == outcome.observed) / 2
    row: Row = {
        "study": trials.studies[trials.study[outcome.arm]],
        "label": outcome.label,
        "agent": agent,
        "dose": dose,
    }
    row["observed"] = float(outcome.observed)
    row |= zip(
        ("median", "lower", "upper"), np.quantile(replicates, [0.5, 0.025, 0.975]).tolist(), strict=True
    )
    return row | {"p": float(2 * min(below, 1 - below)), "contrast": outcome.is_contrast}


def _fresh_predictors(plan: Plan, draws: Draws, eta: Array, rng: np.random.Generator) -> dict[str, Array]:
    """Each of an arm's predictors is drawn afresh, given those of its trial's other arms. A row of contrasts
    takes new random effects in both its arms."""
    trials, solved = plan.trials, Equations(plan).solved(draws)
    arms = np.bincount(trials.study)[trials.study]
    again = {}
    for predictor, fitted in zip(plan.predictors, np.hsplit(eta, len(plan.predictors)), strict=True):
        again[predictor.named("eta")] = fitted
        if heterogeneity := predictor.heterogeneity:
            mean = solved[predictor.named("mean_effect")]
            level = (trials.by_study(fitted - mean)[:, trials.study] - (fitted - mean)) / (arms - 1)
            published = plan.gives_contrasts[trials.study]
            sd = draws[heterogeneity.symbol] * np.sqrt(np.where(published, 1, arms / (arms - 1)) / 2)
            again[predictor.named("eta")] = mean + ~published * level + sd * rng.standard_normal(fitted.shape)
    return again


def _of_patients(plan: Plan, draws: Draws, eta: Array, rng: np.random.Generator) -> list[Replicated]:
    """Given the time that patients spent at risk in a period, its events are about Poisson."""
    again, outcomes = _fresh_predictors(plan, draws, eta, rng), []
    for _, arms in by_study(plan):
        edges = period_edges(list(arms.values()))
        # The periods of an arm share its random effect, and then count as one outcome.
        weight = (1 - 1 / len(arms)) / (len(edges) - 1 if plan.tau else 1)
        for arm, patients in arms.items():
            own = {**draws, **{p.name: again[p.named("eta")][:, [arm]] for p in plan.predictors}}
            seen, expected = events_by_period(patients, partial(cumulative_hazard, plan, own), edges)
            observed = seen.mean(axis=0)
            replicates = (rng.poisson(expected.clip(max=1e15)) + observed - seen).round(6)
            for i, (start, end) in enumerate(pairwise(edges)):
                period = f" ({start:g} to {end:g})" if end < np.inf else f" (after {start:g})" * bool(start)
                label = plan.trials.arm_labels[arm] + period
                outcomes.append(Replicated(arm, label, False, weight, observed[i], replicates[:, i]))
    if not plan.gives_contrasts.any():
        return outcomes
    return [*outcomes, *_of_contrasts(as_rates(plan), again[plan.level.named("eta")], rng)]


def _of_several_predictors(
    plan: Plan, draws: Draws, eta: Array, rng: np.random.Generator
) -> list[Replicated]:
    again, outcomes = _fresh_predictors(plan, draws, eta, rng), []
    arms = np.bincount(plan.trials.study)[plan.trials.study]
    points, start = {point.row: point for point in plan.points if point.used}, 0
    for block, fitted in zip(plan.blocks, fitted_values(plan, {**draws, **again}, plan.blocks), strict=True):
        family, is_contrast = block.family, block.versus is not None
        observed = family.shown(block.inputs)
        replicates = family.shown({**block.inputs, **family.replicate(block.inputs, fitted, rng)})
        # The rows of one arm rise and fall together, so they count as one outcome.
        weights = np.where(is_contrast, 1, 1 - 1 / arms[block.arm]) / np.bincount(block.arm)[block.arm]
        for i, arm in enumerate(block.arm.tolist()):
            if point := points.get(start + i):
                outcomes.append(
                    Replicated(arm, point.label, is_contrast, weights[i], observed[i], replicates[:, i])
                )
        start += len(block.arm)
    return outcomes


def _of_one_predictor(plan: Plan, draws: Draws, eta: Array, rng: np.random.Generator) -> list[Replicated]:
    first_arms, unit = eta[:, plan.trials.baseline], plan.level.unit
    # With the same random effects. Under a slope on baseline risk, the arms do not all rise by one unit.
    raised = redrawn_arms(plan, draws, first_arms + unit, deepcopy(rng))
    fresh = redrawn_arms(plan, draws, first_arms, rng)
    outcomes: list[Replicated] = []
    if not plan.gives_contrasts.all():
        again = _given_the_others(plan, draws, eta, fresh, (raised - fresh) / unit, rng)
        outcomes += _of_arms(plan, draws, again, rng)
    return [*outcomes, *_of_contrasts(plan, fresh, rng)]


def _finish(fit: Fitted) -> Check:
    plan, (draws, eta) = unweighted(fit.plan), fit.with_arms
    rng = np.random.default_rng([plan.seed, zlib.crc32(eta[0].tobytes()), 1])
    of_arms = _of_several_predictors if plan.predictors[1:] else _of_one_predictor
    outcomes = (_of_patients if plan.survival else of_arms)(plan, draws, eta, rng)
    rows = [_row(plan, outcome) for outcome in outcomes]
    p, weights = np.array([row["p"] for row in rows]), np.array([outcome.weight for outcome in outcomes])
    count = float(weights.sum())
    coverage, half = (float(weights @ (p >= level)) / count for level in (LEVEL, 0.5))
    sentences = [
        f"Of {counted(len(rows), 'outcome')}, {coverage:.0%} lie within the 95% interval of their "
        f"replicates, and {half:.0%} within the 50%."
    ]
    too_many = _too_many(round((1 - coverage) * count + 1e-9), max(round(count), 1))
    if too_many:
        sentences.append("More lie outside than chance explains, so the model does not reproduce the trials.")
    else:
        sentences.append(
            "No more lie outside than chance explains; but the same data were fitted, which "
            "flatters the model."
        )
    ranked = sorted(rows, key=lambda row: row["p"])
    if far := [
        f"{row['label']} in study {row['study']}"
        for row in ranked
        if row["p"] < min(LEVEL, 2 * LEVEL / count)
    ]:
        sentences.append(f"Far outside: {listing(far, most=6)}.")
    facts = {"coverage_95": coverage, "coverage_50": half, "reproduces": not too_many}
    method = SURVIVAL_METHOD if plan.survival else METHOD
    return Check(" ".join(sentences), rows, ("study", "label"), facts, method=method)


def _too_many(missed: int, count: int) -> bool:
    """By a one-sided binomial test."""
    log_p = (
        math.lgamma(count + 1)
        - math.lgamma(k + 1)
        - math.lgamma(count - k + 1)
        + k * math.log(LEVEL)
        + (count - k) * math.log1p(-LEVEL)
        for k in range(missed, count + 1)
    )
    return sum(map(math.exp, log_p)) < LEVEL
