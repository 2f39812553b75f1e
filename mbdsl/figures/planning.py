"""The figure of a planned trial at several sizes."""

from matplotlib.figure import Figure

from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import BLUE, INTERVAL, RULE, Style, series, styled, vary
from mbdsl.figures.ticks import number
from mbdsl.ir.problems import error
from mbdsl.simulation import Series


@styled()
def sizes_figure(simulated: Series) -> Figure:
    """The probability of success and, with a decision, the EVSI at its first threshold."""
    if simulated.runs[0].trial is None:
        raise error("this simulation has no planned trial", hint="give trial=mbdsl.Trial(...)")
    chances: dict[str, list[tuple[float, float]]] = {}
    for row in simulated.rows("success"):
        chances.setdefault(row["comparison"], []).append((row["size"], row["p_success"]))
    values = [
        row for row in simulated.information if row["threshold"] == simulated.information[0]["threshold"]
    ]
    keys: list[tuple[str, Style]] = [(name, series(i)) for i, name in enumerate(chances)]
    titles, ceiling = ["Probability of success"], vary(RULE, ls="--")
    if values:
        titles.append(f"EVSI for one patient, at {number(values[0]['threshold'])}")
        keys.append(("The value of knowing the model's results exactly", ceiling))
    notes = ["The EVSI has bars of two Monte Carlo errors." if values else ""]
    sheet = Sheet(
        f"A planned trial: {simulated.runs[0].plan.name}",
        "",
        notes,
        keys,
        "Size of the trial, in all its arms",
    )
    panels = sheet.panels(titles, separate_y=True)
    for (name, points), (_, style) in zip(chances.items(), keys, strict=False):
        panels[0].plot(*zip(*sorted(points), strict=True), **style, label=name)
    panels[0].set(ylim=(0, 1.02))
    for axes in panels[1:]:
        sizes, evsi, errors = zip(*sorted((r["size"], r["evsi"], 2 * r["mcse"]) for r in values), strict=True)
        axes.errorbar(sizes, evsi, errors, ecolor=BLUE, **INTERVAL)
        axes.axhline(values[0]["evppi"], **ceiling)
        axes.set(ylim=(0, None))
    for axes in panels:
        axes.set(xlim=(0, 1.05 * max(run.size for run in simulated.runs)))
    return sheet.figure
