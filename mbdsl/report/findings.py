"""The few sentences that a report opens with."""

import math
from collections.abc import Iterator

from mbdsl.analysis import Fit
from mbdsl.analysis.ranks import ranks
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import estimate
from mbdsl.decision import Appraisal
from mbdsl.diagnostics.ume import MEANINGFUL
from mbdsl.ir.problems import counted, listing
from mbdsl.report.answers import centres
from mbdsl.report.checks import TITLES
from mbdsl.report.decisions import amount
from mbdsl.report.layout import Block, Text
from mbdsl.results import Results

MOST_FEATURED = 3


def featured(results: Results) -> list[str]:
    """The models that get every figure: all of a few, else those of the decisions, else the best fit."""
    used = list(dict.fromkeys(name for found in results.decisions.values() for name in found.decision.models))
    if len(results) <= MOST_FEATURED or used:
        return list(results) if len(results) <= MOST_FEATURED else used[:MOST_FEATURED]
    rows = [row for row in results.compared() if row.name in results]
    return [
        min(
            rows,
            key=lambda row: (
                not row.fit.converged,
                not row.fit.lowered.consistent,
                row.dataset,
                row.fit.goodness.dic,
            ),
        ).name
    ]


def describe_findings(results: Results) -> Iterator[Block]:
    for name, appraisal in results.decisions.items():
        if appraisal.converged and appraisal.decision.economic:
            yield Text(" ".join([*_decision(appraisal), *appraisal.notes]), lead=f"Decision {name}.")
    for name in featured(results):
        if results[name].converged and results[name].lowered.consistent:
            yield Text(" ".join(_effects(results[name])), lead=f"Model {name}.")
    ranked = [row for row in results.compared() if row.delta_dic is not None and row.name in results]
    for dataset in dict.fromkeys(row.dataset for row in ranked):
        best, *rest = sorted(
            (row for row in ranked if row.dataset == dataset), key=lambda row: row.fit.goodness.dic
        )
        close = [row.name for row in rest if not _clearly_worse(row.fit, best.fit)]
        rivals = f"but DIC cannot tell it from {listing(close)}" if close else f"by {MEANINGFUL:g} or more"
        yield from [
            Text(f"{best.name} has the lowest DIC of {len(rest) + 1} models, {rivals}.", lead="Model fit.")
        ] * bool(rest)
    for name, fit in results.items():
        yield from (
            Text(check.verdict, lead=f"{TITLES[word]}, {name}.")
            for word, check in fit.checks.items()
            if check.rows
        )


def _clearly_worse(fit: Fit, best: Fit) -> bool:
    noise = math.hypot(fit.goodness.dic_mcse, best.goodness.dic_mcse)
    return fit.goodness.dic - best.goodness.dic >= max(MEANINGFUL, 2 * noise)


def _effects(fit: Fit) -> Iterator[str]:
    network, scale = fit.lowered.network, scale_of(fit.lowered)
    keys = sorted(
        set(fit.lowered.recorded["d"]) - fit.unidentified, key=lambda key: (fit.summaries[key]["median"], key)
    )
    named = [f"{estimate(fit.summaries[key], scale.is_ratio)} for {key[2:-1]}" for key in keys]
    lead = (
        f"Against {network.treatments[0].label}{f', {centres(fit)}' * bool(centres(fit))}, the "
        f"{scale.effect} (95% credible interval)"
    )
    if named:
        yield (
            f"{lead} is {listing(named)}."
            if len(named) <= 3
            else f"{lead} ranges from {named[0]} to {named[-1]}."
        )
    if left := len(fit.lowered.recorded["d"]) - len(keys):
        yield (
            f"The data do not identify the {'effect' if left == 1 else 'effects'} of "
            f"{counted(left, 'treatment')}: see the warnings."
        )
    elif fit.model.better:
        rows = list(ranks(fit.estimates, network.treatments, {}))
        top = max(rows, key=lambda row: row["sucra"])
        effects = fit.estimates.effects(network.treatments, {}).T
        tied = [
            t.label
            for t, own in zip(network.treatments, effects, strict=True)
            if (own == effects[rows.index(top)]).all()
        ]
        yield (
            f"{listing(tied)} rank highest, with one effect between them."
            if tied[1:]
            else "{treatment} ranks highest, and is the best with probability {p_best:.2f}.".format_map(top)
        )
    if fit.lowered.tau:
        yield f"The between-study SD is {estimate(fit.summaries['tau'])}."


def _decision(appraisal: Appraisal) -> Iterator[str]:
    rows = list(appraisal.incremental_rows())
    if appraisal.choices:
        choice = appraisal.choices[0]
        yield (
            f"At a threshold of {choice.threshold:,.10g}, {appraisal.optimal} has the "
            "greatest expected net benefit, and is the "
            f"best with probability {choice.p_optimal[choice.optimal]:.2f}. Perfect information is "
            f"worth {amount(choice.evpi)} for one patient."
        )
    if icers := [
        f"{amount(row['icer'])} for {row['option']} against {row['versus']}" for row in rows if row["icer"]
    ]:
        yield f"The ICER is {listing(icers)}."
    if beaten := [row["option"] for row in rows if row["status"] != "frontier"]:
        yield f"Dominated, strongly or by extension: {listing(beaten)}."
