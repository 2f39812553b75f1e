"""What the methods section says of a decision."""

from collections.abc import Iterator

from mbdsl.decision import Appraised
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import Block, Text, table


def decision_methods(appraised: Appraised) -> Iterator[Block]:
    decision = appraised.decision
    draws = counted(appraised.evaluation.size, "joint draw")
    if decision.models:
        noun = "models" if len(decision.models) > 1 else "model"
        draws += f" of the inputs and of {noun} {listing(decision.models)}"
    sentences = [
        f"For {listing(decision.options, most=100)}, the quantities below were evaluated on {draws}."
    ]
    if len(decision.models) > 1:
        sentences.append("Different models were treated as independent.")
    if decision.economic:
        sentences.append("Options were compared by a fully incremental analysis of mean costs and benefits.")
    if thresholds := listing(f"{threshold:,.10g}" for threshold in decision.thresholds):
        sentences.append(
            f"Net monetary benefit and the value of perfect information were found at {thresholds} for each "
            "unit of benefit, and the value of partial information by cross-validated spline regression."
        )
    rows = ((line.name, "~" if line.uncertain else "=", line.definition) for line in decision.quantities)
    yield from (Text(" ".join(sentences)), table(("quantity", "", "definition"), rows, 3))
