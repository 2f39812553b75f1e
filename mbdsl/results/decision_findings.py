"""The sentences that sum up a cost-effectiveness analysis."""

from collections.abc import Iterator

from mbdsl.decision import Appraised
from mbdsl.ir.problems import listing
from mbdsl.results.wording import amount


def decision_findings(appraised: Appraised) -> Iterator[str]:
    rows = list(appraised.incremental_rows())
    if appraised.choices:
        choice = appraised.choices[0]
        yield (
            f"At a threshold of {choice.threshold:,.10g}, {appraised.optimal} has the greatest expected net "
            f"benefit, and is the best with probability {choice.p_optimal[choice.optimal]:.2f}. "
            f"Perfect information is worth {amount(choice.evpi)} for one patient."
        )
    icers = [
        f"{amount(row['icer'])} for {row['option']} against {row['versus']}" for row in rows if row["icer"]
    ]
    if icers:
        yield f"The ICER is {listing(icers)}."
    if dominated := [row["option"] for row in rows if row["status"] != "frontier"]:
        yield f"Dominated, strongly or by extension: {listing(dominated)}."
    yield from appraised.notes
