"""What the methods section says of a decision."""

from collections.abc import Iterator

from mbdsl.decision import Appraised
from mbdsl.decision.outline import Outline
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import Block, Text, table

COUNTS = {
    "middle": "at each cycle boundary, with half weight on the first and the last (a half-cycle correction)",
    "start": "at the start of each cycle",
    "end": "at the end of each cycle",
}


def decision_methods(appraised: Appraised) -> Iterator[Block]:
    decision = appraised.decision
    draws = counted(appraised.evaluation.size, "joint draw")
    if decision.models:
        noun = "models" if len(decision.models) > 1 else "model"
        draws += f" of the inputs and of {noun} {listing(decision.models)}"
    sentences = [
        f"For {listing(decision.options, most=100)}, the quantities below were evaluated on {draws}."
    ]
    sentences += _over_time(decision)
    if len(decision.models) > 1:
        sentences.append("Different models were treated as independent.")
    if decision.economic:
        sentences.append("Options were compared by a fully incremental analysis of mean costs and benefits.")
    if thresholds := listing(f"{threshold:,.10g}" for threshold in decision.thresholds):
        sentences.append(
            f"Net monetary benefit and the value of perfect information were found at {thresholds} for each "
            "unit of benefit, and the value of partial information by cross-validated spline regression."
        )
    if decision.patients:
        sentences.append(
            f"The decision was taken to affect {decision.patients:,.0f} patients, after discounting."
        )
    if appraised.evaluation.one_way:
        sentences.append(
            "The deterministic base case set each input to its mean, or to its median if it was "
            "stated on the log "
            "scale, and the one-way analysis moved each source in turn across its 95% interval."
        )
    yield from (Text(" ".join(sentences)), table(("quantity", "", "definition"), decision.formulas, 3))


def _over_time(decision: Outline) -> Iterator[str]:
    if not (clock := decision.clock):
        return
    horizon = clock.horizon
    if horizon.split()[0] != f"{clock.years:g}":
        horizon = f"{clock.years:.4g} years"
    within = f" through the states {listing(decision.states, most=100)}" if decision.states else ""
    yield (
        f"A cohort was followed{within} for {counted(clock.cycles, 'cycle')} of {clock.cycle} ({horizon}), "
        f"and was counted {COUNTS[clock.counted]}."
    )
    if decision.rates:
        yield "Rates were constant within each cycle, and became probabilities by the matrix exponential."
    yield f"Totals were discounted at {100 * clock.discount:g}% a year, except where they state another rate."
