"""Where the evidence for each estimate comes from."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import comparison_name
from mbdsl.analysis.rows import Row
from mbdsl.data.characteristics import UNREPORTED, severity
from mbdsl.diagnostics.contributions import largest
from mbdsl.figures.marks import boxes, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLUE, COLOURS, LIGHT, SKY
from mbdsl.figures.wording import among, check_rows, subject
from mbdsl.ir.problems import Origin, choose, error

MOST = 45  # rows
PIECES = {"comparison": "Another comparison", "study": "A study"}
SMALL = "All those below 1%"
GAP = 0.5  # between two pieces of a bar, in per cent
# From low risk to critical. These stay distinct for colour-blind readers.
RISK_COLOURS = ("#009E73", "#F0C742", "#D55E00", "#6B2500")


def _colours(levels: list[str]) -> list[str]:
    """Traffic lights, if the words say which is which."""
    severities = [severity(level) for level in levels if level != UNREPORTED]
    lights = [RISK_COLOURS[each] for each in severities if each is not None]
    if len(set(lights)) < len(severities):
        lights = [COLOURS[i % len(COLOURS)] for i in range(len(severities))]
    return [*lights, LIGHT][: len(levels)]


def _parts(row: Row, by: str) -> list[tuple[str, float]]:
    """The sources that are large enough to see, with their percentages."""
    return [(name, 100 * share) for name, share in row[by].items() if share >= 0.01]


def contributions_figure(fit: Fitted, by: str) -> Figure:
    every, warning = check_rows(fit, "contributions")
    choose(by, [*PIECES, "risk_of_bias"], "source", Origin())
    if by not in every[0]:
        raise error(
            f"model '{fit.name}' has no risk of bias", hint="name its column, as in 'risk_of_bias rob'"
        )
    rows = every
    if len(every) > MOST:
        control = (fit.plan.questions.focus or fit.plan.trials.treatments[0]).label
        rows = [row for row in every if control in (row["treatment"], row["versus"])][:MOST]
    notes = [
        "Shares are by the random-walk method of Davies et al. (2022).",
        among(len(rows), len(every), "estimates that are shown; the saved table has the rest"),
    ]
    sheet = Sheet("", warning, notes, x="Share of the evidence (%)")
    draw = _by_risk if by == "risk_of_bias" else _by_source
    draw(sheet, fit, rows, by)
    return sheet.figure


def _by_risk(sheet: Sheet, fit: Fitted, rows: list[Row], by: str) -> None:
    levels = list(rows[0][by])
    shares, colours = 100 * np.array([list(row[by].values()) for row in rows]), _colours(levels)
    sheet.title = f"The evidence for each estimate, by risk of bias: {subject(fit)}"
    sheet.keys = [(level, {"color": colour, "lw": 7}) for level, colour in zip(levels, colours, strict=True)]
    axes = table(sheet, list(map(comparison_name, rows)), {"Direct": [f"{r['direct']:.0%}" for r in rows]}, 4)
    axes.set(xlim=(0, 100))
    for share, end, colour in zip(shares.T, shares.cumsum(axis=1).T, colours, strict=True):
        boxes(axes, end - share / 2, np.arange(len(rows)), share, 0.7, colour)


def _by_source(sheet: Sheet, fit: Fitted, rows: list[Row], by: str) -> None:
    """Each bar is cut into its sources, with the largest first."""
    pieces: dict[str, list[tuple[float, int, float]]] = {}  # by key: the middle, the row and the width
    for y, row in enumerate(rows):
        end = 0.0
        for name, share in sorted(_parts(row, by), key=lambda part: -part[1]):
            end += share
            key = "Direct evidence" if name == comparison_name(row) else PIECES[by]
            pieces.setdefault(key, []).append((end - share / 2, y, share - GAP))
        if end < 100 - GAP:
            pieces.setdefault(SMALL, []).append(((100 + end) / 2, y, 100 - end))
    colours = {"Direct evidence": BLUE, PIECES[by]: SKY, SMALL: LIGHT}
    sheet.title = f"The {'studies' if by == 'study' else 'comparisons'} behind each estimate: {subject(fit)}"
    sheet.keys = [(key, {"color": colour, "lw": 7}) for key, colour in colours.items() if key in pieces]
    largest_shares = [f"{largest(row[by])}, {max(row[by].values()):.0%}" for row in rows]
    axes = table(sheet, list(map(comparison_name, rows)), {"Largest share": largest_shares}, 2.6)
    axes.set(xlim=(0, 100))
    for key, own in pieces.items():
        middle, heights, widths = np.transpose(own)
        boxes(axes, middle, heights, widths, 0.7, colours[key])
