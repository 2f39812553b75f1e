"""The fit without each study, and what that moves."""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.rows import Row
from mbdsl.analysis.scores import Densities, GaussianScorer, Scorer, can_score, log_sum_exp, scorer_of
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.conclusions import Conclusions, moved, node_effects
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Procedure, Refit, refit, trusted
from mbdsl.diagnostics.reweighting import Parent, Reading, thinned
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.design import pooled
from mbdsl.plan.rewrites import without
from mbdsl.sampling import Task, Worker
from mbdsl.sampling.weights import MOST_PARETO_K, smoothed

MOST_WIDENING = 1.25  # of an interval, that reweighting may report
MARKED = 0.5  # a shift, in posterior SDs
METHOD = (
    "Each study was left out in turn, by reweighting the draws or, where the weights were too uneven, by "
    "refitting the model."
)


class Remaining(NamedTuple):
    """What can still be estimated without one study."""

    pairs: Array  # of the conclusions
    against_reference: Array  # by node
    against_best: Array
    lost: list[int]  # the nodes that fall out of the network


def prepare(fit: Fitted) -> Procedure:
    plan = fit.plan
    studies = [study for study in range(len(plan.trials.studies)) if study not in plan.omitted]
    if len(studies) == 1:
        raise NotApplicable("There is only one study, so none can be left out.")
    studies = [study for study in studies if study not in _indispensable(plan)]
    if not studies:
        raise NotApplicable("The model needs each of its studies, so none can be left out.")
    return Procedure(leave_out(fit, Reach(plan, pooled), studies), partial(_finish, fit))


def _indispensable(plan: Plan) -> dict[int, str]:
    """The studies that cannot be left out, and why."""
    reasons = {}
    for covariate in plan.adjustment.covariates if plan.adjustment else ():
        showing = set(np.flatnonzero(np.asarray(covariate.seen)).tolist()) - plan.omitted
        if len(showing) == 1:
            reasons[showing.pop()] = f"only its patient rows show the slope on {covariate.label}"
    needs_baseline = plan.level.prefix and plan.course and plan.course.needs_baseline
    if needs_baseline and plan.baseline_study is not None:  # Effects at a time depend on its curve.
        reasons[plan.baseline_study] = "effects need its baseline"
    return reasons


def leave_out(fit: Fitted, reach: Reach, studies: list[int]) -> dict[tuple[str, int], Task[Refit]]:
    """`influence` and `loo` share these."""
    plan, trials, parent = fit.plan, fit.plan.trials, Parent.of(fit)
    before = parent.conclusions
    scorer = scorer_of(plan, fit.draws) if can_score(plan) else None
    nodes = np.arange(plan.level.effects.nodes)
    asked = np.vstack(
        [before.pairs, *(np.column_stack([np.full(len(nodes), hub), nodes]) for hub in (0, before.best or 0))]
    )
    whole = reach.largest_piece(trials.study >= 0)
    tasks: dict[tuple[str, int], Task[Refit]] = {}
    for study in studies:
        kept = trials.study != study
        pairs, to_reference, to_best = np.split(
            reach.linked(kept, asked), [len(before.pairs), len(asked) - len(nodes)]
        )
        lost = [] if to_reference.all() else np.flatnonzero(whole & ~reach.largest_piece(kept)).tolist()
        read = partial(_read, study, Remaining(pairs, to_reference, to_best, lost))
        tasks["without", study] = partial(
            _without, parent, study, scorer if reach.predictable(study) else None, read
        )
    return tasks


def _without(
    parent: Parent, study: int, scorer: Scorer | GaussianScorer | None, read: Reading, worker: Worker
) -> Refit:
    """By reweighting the draws if that can be trusted, or else by a refit. There is no `scorer` if the other
    studies cannot predict this one."""
    plan, checks, k = without(parent.fit.plan, [study]), parent.fit.plan.questions.checks, math.nan
    if scorer:
        densities = scorer.densities(parent.fit.draws, study)
        log_weights, k = smoothed(-densities.whole)
        estimated = {"score": _score(densities, log_weights, k), "refitted": False, "converged": True}
        if "influence" not in checks and k <= MOST_PARETO_K:
            return Refit(estimated, "")
        if k <= MOST_PARETO_K and (row := parent.reweighted(plan, -densities.whole, read, MOST_WIDENING)):
            return Refit(row | estimated, "")

    def read_refit(fit: Fitted) -> Row:
        row = read(parent.conclusions, fit) | {"refitted": True}
        if scorer and "loo" in checks:
            row["score"] = _score(scorer.densities(thinned(fit).draws, study), np.zeros(1), k)
        return row

    title, start = (
        f"without study {plan.trials.studies[study]}",
        parent.fit.posterior.tuning if scorer else None,
    )
    return refit(title, lambda: plan, read_refit, start, worker)


def _score(densities: Densities, log_weights: Array, k: float) -> Row:
    whole, first, given = (float(log_sum_exp(log_weights + density)) for density in densities)
    return {"elpd": whole - given, "pareto_k": k, "given_first": whole - first}


def _read(study: int, remaining: Remaining, before: Conclusions, fit: Fitted) -> Row:
    plan = fit.plan
    row: Row = {"study": plan.trials.studies[study]}
    row |= moved(before, fit, remaining.pairs, np.flatnonzero(remaining.against_best))
    labels = (
        [t.label for t in plan.trials.treatments]
        if plan.consistent
        else ["", *plan.variable[plan.level.named("d")].labels]
    )
    medians = np.median(node_effects(fit), axis=0).tolist()
    row["effects"] = {
        labels[i]: medians[i] for i in np.flatnonzero(remaining.against_reference).tolist() if i
    }
    row["lost"] = [labels[node] for node in remaining.lost]
    return row


def _finish(fit: Fitted, refits: Mapping[tuple[str, int], Refit]) -> Check:
    rows, dropped = trusted(refits)
    sentences = [*_shifts(rows), *_heterogeneity(fit, rows), *_best(fit, rows)] if rows else []
    every = [{key: value for key, value in each.row.items() if key != "score"} for each in refits.values()]
    if vital := [f"{row['study']} (for {listing(row['lost'], most=3)})" for row in every if row["lost"]]:
        sentences.append(
            f"Some effects rest on one study, and cannot be estimated without it: {listing(vital, most=8)}."
        )
    else:
        sentences.append(
            f"The network holds together without any one of its {counted(len(every), 'study', 'studies')}."
        )
    for study, reason in _indispensable(fit.plan).items():
        sentences.append(f"Study {fit.plan.trials.studies[study]} was not left out, as {reason}.")
    return Check(" ".join([*sentences, *dropped]), every, ("study",), method=METHOD)


def _shifts(rows: list[Row]) -> Iterator[str]:
    top, *rest = sorted(rows, key=lambda row: -abs(row["shift"]))
    if abs(top["shift"]) > MARKED:
        yield (
            "Leaving out study {study} moves an effect most: {moves_most}, by {shift:+.1f} posterior SDs."
        ).format_map(top)
        if marked := [row["study"] for row in rest if abs(row["shift"]) > MARKED]:
            yield f"Others that move one by over {MARKED}: {listing(marked, most=6)}."
    elif top["moves_most"]:
        yield f"No one study moves an effect by more than {abs(top['shift']):.1f} posterior SDs."


def _heterogeneity(fit: Fitted, rows: list[Row]) -> Iterator[str]:
    if fit.plan.tau:
        low, high = (pick(rows, key=lambda row: row["tau"]) for pick in (min, max))
        yield (
            f"{fit.plan.tau.name}, {fit.summaries[fit.plan.tau.name]['median']:#.2g} with all "
            f"studies, ranges from {low['tau']:#.2g} "
            f"(without {low['study']}) to {high['tau']:#.2g} (without {high['study']})."
        )


def _best(fit: Fitted, rows: list[Row]) -> Iterator[str]:
    if (best := Conclusions.of(fit).best) is not None:
        lead = f"The best mean effect is that of {fit.plan.trials.treatments[best].label}"
        if changes := ["{best} without {study}".format_map(row) for row in rows if row["best_changes"]]:
            yield f"{lead}, but of {listing(changes, most=6)}."
        else:
            yield f"{lead}, without any one study that leaves it in the network."
