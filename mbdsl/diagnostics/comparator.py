"""What is lost by keeping only the trials of one common comparator (Griffin et al. 2006, Value Health
9:123)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.direct.results import ends_of
from mbdsl.analysis.rows import Row
from mbdsl.analysis.scores import mean_effects
from mbdsl.analysis.summaries import summarise
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.by_parameter import finish_each, read_each
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Procedure, Refit, needs_consistency, refit, trusted
from mbdsl.ir.problems import counted, listing
from mbdsl.plan.design import pooled
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.rewrites import without

METHOD = "The model was refitted to the trials of each treatment that could serve as a common comparator."


def prepare(fit: Fitted) -> Procedure:
    needs_consistency(fit)
    plan, trials, reach, tasks = fit.plan, fit.plan.trials, Reach(fit.plan, pooled), {}
    partners = Counter(treatment for pair in trials.comparisons for treatment in pair)
    compared = _compared_arms(fit)
    for comparator in sorted(treatment for treatment, count in partners.items() if count > 1):
        kept = np.isin(trials.study, trials.study[trials.treatment == comparator])
        if (kept | plan.omitted_arms).all():
            continue
        pairs = compared[np.isin(trials.treatment[compared], trials.treatment[kept]).all(axis=1)]
        pairs = pairs[reach.linked(kept, trials.treatment[pairs])]
        if len(pairs):
            title = f"on the trials of {trials.treatments[comparator].label}"
            rewrite = partial(without, plan, trials.study[~kept].tolist())
            tasks["comparator", comparator] = partial(
                refit, title, rewrite, partial(read_each, partial(_read, pairs)), None
            )
    if not tasks and max(partners.values()) > 1:
        raise NotApplicable(
            "Every study has the same comparator, so the network is already the common-comparator analysis."
        )
    if not tasks:
        raise NotApplicable(
            "No treatment is compared with two others, so none can serve as a common comparator."
        )
    return Procedure(tasks, partial(finish_each, _finish, fit))


def _compared_arms(fit: Fitted) -> Array:
    """(results, 2): an arm of each side of every trial result that the fit uses, study by study."""
    pairs = fit.pairs
    first_arms = np.unique(pairs.group, return_index=True)[1]
    arms = first_arms[pairs.groups[pairs.informative]]
    return np.unique(arms[~fit.plan.omitted_arms[arms[:, 0]]], axis=0)


def _fitted(fit: Fitted, pairs: Array) -> list[Row]:
    """At each trial's own covariate values, and its crude baseline risk."""
    effects = mean_effects(fit.plan, fit.draws, Evidence(fit.plan).crude[None, fit.plan.trials.baseline])
    differences = effects[:, pairs[:, 1]] - effects[:, pairs[:, 0]]
    return summarise(np.broadcast_to(differences, (fit.posterior.size, len(pairs))))


def _read(pairs: Array, fit: Fitted) -> Row:
    return {"pairs": pairs, "estimates": _fitted(fit, pairs), "omitted": fit.plan.omitted}


def _rows(fit: Fitted, comparator: int, refitted: Row) -> Iterator[Row]:
    trials, pairs = fit.plan.trials, refitted["pairs"]
    results = {(row["study"], row["treatment"], row["versus"]): row for row in fit.trial_results}
    for pair, alone, whole in zip(pairs, refitted["estimates"], _fitted(fit, pairs), strict=True):
        study = int(trials.study[pair[0]])
        a, b = (trials.treatments[t].label for t in trials.treatment[pair])
        own = ends_of(results[trials.studies[study], b, a], "estimate")
        yield {
            "comparator": trials.treatments[comparator].label,
            "study": trials.studies[study],
            "treatment": b,
            "versus": a,
            "used": study not in refitted["omitted"],
            "trial": own,
            "alone": alone,
            "network": whole,
            "outside": not own["lower"] <= alone["median"] <= own["upper"],
            "network_outside": not own["lower"] <= whole["median"] <= own["upper"],
            "converged": refitted["converged"],
        }


def _finish(fit: Fitted, refits: Mapping[tuple[str, int], Refit]) -> Check:
    rows = [row for (_, comparator), each in refits.items() for row in _rows(fit, comparator, each.row)]
    sound = [row for row in rows if row["converged"]]
    sentences = [
        (
            f"{counted(len(refits), 'treatment')} could serve as a common comparator, by leaving out "
            "other trials."
        )
    ]
    if worse := [row for row in sound if row["outside"] and not row["network_outside"]]:
        cases = (
            "{treatment} vs {versus} in study {study} (by way of {comparator})".format_map(row)
            for row in worse
        )
        sentences.append(
            "That puts an estimate outside a trial's own 95% interval, where the whole network's is inside, "
            f"for {listing(dict.fromkeys(cases), most=3)}."
        )
    else:
        sentences.append(
            "None puts an estimate outside a trial's own 95% interval where the whole network's is inside."
        )
    if both := {(row["study"], row["treatment"], row["versus"]) for row in sound if row["network_outside"]}:
        sentences.append(
            "The whole network's estimate is itself outside the interval of "
            f"{counted(len(both), 'trial result')}."
        )
        if fit.plan.tau:
            sentences.append("With random effects, that is expected of precise trials.")
    verdict = " ".join([*sentences, *trusted(refits)[1]])
    return Check(verdict, rows, ("comparator", "study", "treatment", "versus"), method=METHOD)
