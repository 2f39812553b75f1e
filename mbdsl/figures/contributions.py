"""Where the evidence for each estimate comes from."""

import numpy as np
from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.direct.results import comparison_name
from mbdsl.analysis.rows import Row
from mbdsl.data.characteristics import UNREPORTED, severity
from mbdsl.figures.marks import boxes, table
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLUE, COLOURS, LIGHT, SKY
from mbdsl.figures.wording import among, check_rows, subject
from mbdsl.ir.problems import Origin, choose, error

MOST = 45  # rows
SOURCES = {"comparison": "comparisons", "study": "studies", "risk_of_bias": ""}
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
    return sorted(((name, share) for name, share in row[by].items() if share), key=lambda part: -part[1])


def contributions_figure(fit: Fitted, by: str) -> Figure:
    every, warning = check_rows(fit, "contributions")
    choose(by, SOURCES, "source", Origin())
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
    parts = [_parts(row, by) for row in rows]
    sheet.title = f"The {SOURCES[by]} behind each estimate: {subject(fit)}"
    sheet.notes = [f"Each piece of a bar is one {by}, and the largest comes first.", *sheet.notes]
    sheet.keys = [
        ("Direct evidence", {"color": BLUE, "lw": 7}),
        ("Indirect evidence", {"color": SKY, "lw": 7}),
    ]
    if by == "study":
        sheet.keys = []
    largest = [f"{each[0][0]}, {each[0][1]:.0%}" for each in parts]
    axes = table(sheet, list(map(comparison_name, rows)), {"Largest share": largest}, 2.6)
    axes.set(xlim=(0, 100))
    pieces: dict[str, list[tuple[float, int, float]]] = {}
    for y, (row, own) in enumerate(zip(rows, parts, strict=True)):
        end = 0.0
        for name, share in own:
            end += 100 * share
            # A gap parts two pieces, unless it would hide them.
            piece = end - 50 * share, y, 100 * share - (0.5 if share > 0.01 else 0)
            pieces.setdefault(BLUE if name == comparison_name(row) else SKY, []).append(piece)
    for colour, of_colour in pieces.items():
        middle, heights, widths = np.transpose(of_colour)
        boxes(axes, middle, heights, widths, 0.7, colour)
