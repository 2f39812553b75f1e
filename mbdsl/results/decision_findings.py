"""The sentences that sum up a cost-effectiveness analysis."""

from collections.abc import Iterator

from mbdsl.analysis.rows import Row
from mbdsl.decision import Appraised
from mbdsl.ir.problems import listing
from mbdsl.results.wording import amount


def roughly(value: float) -> str:
    """To three significant figures, however large it is."""
    return amount(float(f"{value:.3g}"))


def price_sentence(row: Row) -> str:
    name, option, threshold = row["quantity"], row["option"], f"{row['threshold']:,.10g}"
    if row["value"] is None:
        return f"No value of {name} was found at which {option} just meets a threshold of {threshold}."
    text = (
        f"At a threshold of {threshold}, {option} ties with the best other option, {row['versus']}, when "
        f"{name} is {amount(row['value'])} in place of {row['stated']:,.10g}"
    )
    if row["value"] < 0 <= row["stated"]:
        return f"{text}, so no value of 0 or above gives a tie."
    return f"{text}."


def decision_findings(appraised: Appraised) -> Iterator[str]:
    rows = list(appraised.incremental_rows())
    if appraised.choices:
        choice, in_all = appraised.choices[0], ""
        if patients := appraised.decision.patients:
            in_all = f", and {roughly(choice.evpi * patients)} for the population"
        yield (
            f"At a threshold of {choice.threshold:,.10g}, {appraised.optimal} has the greatest expected net "
            f"benefit, and is the best with probability {choice.p_optimal[choice.optimal]:.2f}. "
            f"Perfect information is worth {amount(choice.evpi)} for one patient{in_all}."
        )
    icers = [
        f"{amount(row['icer'])} for {row['option']} against {row['versus']}" for row in rows if row["icer"]
    ]
    if icers:
        yield f"The ICER is {listing(icers)}."
    if dominated := [row["option"] for row in rows if row["status"] != "frontier"]:
        yield f"Dominated, strongly or by extension: {listing(dominated)}."
    yield from (
        price_sentence(row)
        for row in appraised.evaluation.prices
        if row["threshold"] == appraised.decision.thresholds[0]
    )
    yield from appraised.cautions
