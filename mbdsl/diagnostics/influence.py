"""Refits without each study, and what they move."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.compiler.design import pooled
from mbdsl.compiler.rewrites import without
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.reach import Reach
from mbdsl.diagnostics.refits import Conclusions, NotApplicable, Plan, Refit, moved, refit, trusted
from mbdsl.diagnostics.scores import held_out_score
from mbdsl.ir.problems import counted, listing
from mbdsl.sampling import Task

MARKED = 0.5  # a shift, in posterior SDs


def plan(fit: Fit) -> Plan:
    studies = range(len(fit.lowered.network.studies))
    if len(studies) == 1:
        raise NotApplicable("There is only one study, so none can be left out.")
    return Plan(leave_out(fit, Reach(fit.lowered, pooled), list(studies)), partial(_finish, fit))


def leave_out(fit: Fit, reach: Reach, studies: list[int]) -> dict[tuple[str, int], Task[Refit]]:
    """`influence` and `loo` share these."""
    before, network, tasks = Conclusions.of(fit), fit.lowered.network, dict[tuple[str, int], Task[Refit]]()
    nodes = np.arange(fit.lowered.effects.nodes)
    asked = np.vstack([before.pairs, np.column_stack([0 * nodes + (before.best or 0), nodes])])
    usual = reach.linked(network.study >= 0, asked)
    for study in studies:
        linked = reach.linked(network.study != study, asked)
        lost = np.flatnonzero((usual & ~linked)[: len(nodes) - 1]).tolist()
        read = partial(_read, before, study, lost, linked, fit.posterior.tuning.arrays)
        title, rewrite = f"without study {network.studies[study]}", partial(without, fit.program, [study])
        tasks["without", study] = partial(refit, title, rewrite, read, None if lost else fit.posterior.tuning)
    return tasks


def _read(
    before: Conclusions, study: int, lost: list[int], linked: Array, working: Mapping[str, Array], fit: Fit
) -> Row:
    estimable, rivals = np.split(linked, [len(before.pairs)])
    row: Row = {
        "study": fit.lowered.network.studies[study],
        **moved(before, fit, estimable, np.flatnonzero(rivals)),
    }
    labels, medians = (
        [key[2:-1] for key in fit.lowered.recorded["d"]],
        np.median(fit.pooled["d"], axis=0).tolist(),
    )
    row["effects"] = {label: medians[i] for i, label in enumerate(labels) if estimable[i]}
    row["lost"] = [labels[i] for i in lost]
    return row | ({"score": held_out_score(fit, study, working)} if "loo" in fit.model.checks else {})


def _finish(fit: Fit, refits: Mapping[tuple[str, int], Refit]) -> Check:
    rows, dropped = trusted(refits)
    sentences = []
    if rows:
        top, *rest = sorted(rows, key=lambda row: -abs(row["shift"]))
        marked = [row["study"] for row in rest if abs(row["shift"]) > MARKED]
        if abs(top["shift"]) > MARKED:
            most = "{moves_most}, by {shift:+.1f} posterior SDs".format_map(top)
            sentences.append(f"Leaving out study {top['study']} moves an effect most: {most}.")
            sentences += [f"Others that move one by over {MARKED}: {listing(marked, most=6)}."] * bool(marked)
        elif top["moves_most"]:
            sentences.append(
                f"No one study moves an effect by more than {abs(top['shift']):.1f} posterior SDs."
            )
    if rows and "tau" in top:
        low, high = (pick(rows, key=lambda row: row["tau"]) for pick in (min, max))
        sentences.append(
            f"tau, {fit.summaries['tau']['median']:#.2g} with all studies, ranges from {low['tau']:#.2g} "
            f"(without {low['study']}) to {high['tau']:#.2g} (without {high['study']})."
        )
    if rows and "best" in top:
        changes = ["{best} without {study}".format_map(row) for row in rows if row["best_changes"]]
        best = fit.lowered.network.treatments[Conclusions.of(fit).best or 0].label
        sentences.append(
            f"The best mean effect is that of {best}, "
            + (
                f"but of {listing(changes, most=6)}."
                if changes
                else "without any one study that leaves it in the network."
            )
        )
    every = [{key: value for key, value in found.row.items() if key != "score"} for found in refits.values()]
    if vital := [f"{row['study']} (for {listing(row['lost'], most=3)})" for row in every if row["lost"]]:
        sentences.append(
            f"Some effects rest on one study, and cannot be estimated without it: {listing(vital, most=8)}."
        )
    else:
        sentences.append(
            f"The network holds together without any one of its {counted(len(every), 'study', 'studies')}."
        )
    return Check(" ".join(sentences) + dropped, every, ("study",))
