"""What is lost by keeping only the trials of one common comparator (Griffin et al. 2006, Value Health
9:123)."""

from collections import Counter
from collections.abc import Mapping
from functools import partial

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.arms import arm_means, own_results
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.summaries import summarise
from mbdsl.compiler.design import pooled
from mbdsl.compiler.rewrites import without
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import NotApplicable, Plan, Refit, needs_consistency, refit, trusted
from mbdsl.ir.problems import counted, listing

Z = 1.959964


def plan(fit: Fit) -> Plan:
    needs_consistency(fit)
    network, reach, tasks = fit.lowered.network, Reach(fit.lowered, pooled), {}
    partners = Counter(treatment for pair in network.comparisons for treatment in pair)
    for comparator in sorted(treatment for treatment, count in partners.items() if count > 1):
        kept = np.isin(network.study, network.study[network.treatment == comparator])
        ends = network.treatment[network.pairs]
        pairs = network.pairs[np.isin(ends, network.treatment[kept]).all(axis=1) & (ends[:, 0] != ends[:, 1])]
        if not kept.all() and len(pairs := pairs[reach.linked(kept, network.treatment[pairs])]):
            label, program = (
                network.treatments[comparator].label,
                partial(without, fit.program, network.study[~kept].tolist()),
            )
            tasks[comparator] = partial(
                refit, f"on the trials of {label}", program, partial(_read, pairs), None
            )
    if not tasks and max(partners.values()) > 1:
        raise NotApplicable(
            "Every study has the same comparator, so the network is already the common-comparator analysis."
        )
    if not tasks:
        raise NotApplicable(
            "No treatment is compared with two others, so none can serve as a common comparator."
        )
    return Plan({("comparator", key): task for key, task in tasks.items()}, partial(_finish, fit))


def _fitted(fit: Fit, pairs: Array) -> list[Row]:
    """At each trial's own covariate values."""
    first, second = (arm_means(fit.lowered, fit.pooled, arms) for arms in pairs.T)
    return summarise(second - first)


def _read(pairs: Array, fit: Fit) -> Row:
    return {"pairs": pairs, "estimates": _fitted(fit, pairs), "omitted": fit.lowered.omitted}


def _finish(fit: Fit, refits: Mapping[tuple[str, int], Refit]) -> Check:
    network, rows = fit.lowered.network, []
    for (_, comparator), found in refits.items():
        pairs = found.row["pairs"]
        results = zip(*own_results(fit.lowered, fit.pooled, pairs), strict=True)
        for pair, (own, se), alone, whole in zip(
            pairs, results, found.row["estimates"], _fitted(fit, pairs), strict=True
        ):
            study, (a, b) = (
                int(network.study[pair[0]]),
                (network.treatments[t].label for t in network.treatment[pair]),
            )
            rows.append(
                {
                    "comparator": network.treatments[comparator].label,
                    "study": network.studies[study],
                    "treatment": b,
                    "versus": a,
                    "used": study not in found.row["omitted"],
                    "trial": {
                        "median": float(own),
                        "lower": float(own - Z * se),
                        "upper": float(own + Z * se),
                    },
                    "alone": alone,
                    "network": whole,
                    "outside": bool(abs(alone["median"] - own) > Z * se),
                    "network_outside": bool(abs(whole["median"] - own) > Z * se),
                    "converged": found.row["converged"],
                }
            )
    sound = [row for row in rows if row["converged"]]
    worse = [row for row in sound if row["outside"] and not row["network_outside"]]
    verdict = (
        f"{counted(len(refits), 'treatment')} could serve as a common "
        "comparator, by leaving out other trials. "
    )
    if worse:
        cases = [
            "{treatment} vs {versus} in study {study} (by way of {comparator})".format_map(r) for r in worse
        ]
        verdict += (
            "That puts an estimate outside a trial's own 95% interval, where the whole network's is inside, "
        )
        verdict += f"for {listing(dict.fromkeys(cases), most=3)}."
    else:
        verdict += (
            "None puts an estimate outside a trial's own 95% interval where the whole network's is inside."
        )
    if both := {(row["study"], row["treatment"], row["versus"]) for row in sound if row["network_outside"]}:
        verdict += (
            " The whole network's estimate is itself outside the interval of "
            f"{counted(len(both), 'trial result')}."
        )
        verdict += " With random effects, that is expected of precise trials." * bool(fit.lowered.tau)
    return Check(verdict + trusted(refits)[1], rows, ("comparator", "study", "treatment", "versus"))
