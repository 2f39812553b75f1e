"""The network of trials, as a ring."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from mbdsl.analysis import Fitted
from mbdsl.data.arithmetic import Array
from mbdsl.figures.sheet import Sheet
from mbdsl.figures.style import FONT, SKY, Style
from mbdsl.figures.text import LINE, lines_of, width_of, wrapped
from mbdsl.ir.problems import Origin, choose, counted, error

FEW = 12  # nodes, whose labels fit round a circle


def network_figure(fit: Fitted, by: str) -> Figure:
    trials = fit.plan.trials
    choose(by, ("agent", "dose"), "kind of node", Origin())
    if by == "dose" and not trials.doses:
        raise error(
            "this model has no doses", hint="give the data a dose column, and do not use 'dose lumped'"
        )
    node_names = [t.label if by == "dose" else t.agent for t in trials.treatments]
    shown = [treatment for treatment in fit.plan.shown if treatment in trials.place]
    nodes = {name: i for i, name in enumerate(dict.fromkeys(node_names[trials.place[t]] for t in shown))}
    # A trial counts once for two agents, however many of their doses it has.
    studies = [
        sorted({nodes[node_names[t]] for t in arms})
        for arms in np.split(trials.treatment, trials.baseline[1:])
    ]
    edges = Counter(pair for study in studies for pair in combinations(study, 2))
    trial_counts, most = np.bincount(np.concatenate(studies)), max(edges.values(), default=1)

    def line(count: int) -> Style:
        return {"lw": 0.6 + (count - 1) * min(0.7, 5.4 / max(most - 1, 1)), "color": "#777777", "alpha": 0.7}

    crowded = len(nodes) > FEW
    labels = [wrapped(name, 1.6 if len(nodes) <= 2 * FEW else 3.2) for name in nodes]
    keys = [(counted(count, "trial"), line(count)) for count in sorted({1, (most + 1) // 2, most})]
    x, y = _oval(labels) if crowded else _ring(labels)
    radius = y.max()
    wide, high = np.abs(x).max() + 0.25 + width_of(labels), radius + 0.25 + LINE * lines_of(labels)
    kind = f" by {by}" if trials.doses else ""
    notes = [
        "A line joins two treatments that a trial compares, and is wider for more trials.",
        "A circle's area grows with its number of trials.",
    ]
    title = fit.plan.questions.outcome_title
    heading = f"The network of {counted(len(studies), 'trial')}{kind}"
    sheet = Sheet(f"{heading}: {title}" if title else heading, "", notes, keys)
    low = high - radius - y.min()
    axes = sheet.panel(2 * wide, high + low, left=0, right=0, bottom=0)
    axes.set(xlim=(-wide, wide), ylim=(-low, high))
    axes.set_axis_off()

    for count in sorted(set(edges.values())):
        start, end = np.c_[x, y][np.array([pair for pair in edges if edges[pair] == count]).T]
        # In a crowded ring, a straight line to a near neighbour would seem to join those between.
        bend = (0.55 if crowded else 0) * np.sqrt(np.hypot(*(end - start).T) / (2 * radius))
        corners = np.hstack([start, (start + end) / 2 * (1 - bend[:, None]), end]).reshape(-1, 2)
        path = Path(corners, [Path.MOVETO, Path.CURVE3, Path.CURVE3] * len(start))
        axes.add_artist(PathPatch(path, fill=False, **line(count)))
    # Only a small network has its counts written on the lines. With four nodes they are set off centre,
    # where the diagonals do not cross.
    for (a, b), count in edges.items() if len(nodes) <= 5 else ():
        share = 0.6 if len(nodes) == 4 else 0.5
        place = share * x[a] + (1 - share) * x[b], share * y[a] + (1 - share) * y[b]
        box = {"fc": "white", "lw": 0, "pad": 1.2}
        axes.text(*place, str(count), ha="center", va="center", size=FONT - 1, bbox=box)
    area = 12 + (220 if crowded else 420) * trial_counts / trial_counts.max()
    axes.scatter(x, y, area, SKY, edgecolors="black", linewidths=0.6, zorder=3)
    for label, across, up, clear in zip(labels, x, y, 0.06 + np.sqrt(area) / 144, strict=True):
        if abs(across) < 0.01:
            axes.text(0, up + np.sign(up) * clear, label, ha="center", va="bottom" if up > 0 else "top")
        else:
            side = "left" if across > 0 else "right"
            axes.text(across + np.sign(across) * clear, up, label, ha=side, va="center")
    return sheet.figure


def _ring(labels: Sequence[str]) -> tuple[Array, Array]:
    """The x and y of each node, in inches, clockwise from the top."""
    radius = max(1.6, 0.6 * lines_of(labels))
    angle = 2 * np.pi * np.arange(len(labels)) / len(labels)
    return radius * np.sin(angle), radius * np.cos(angle)


def _oval(labels: Sequence[str]) -> tuple[Array, Array]:
    """The same for many nodes. They go down in equal steps, so that each label has room to lie flat."""
    steps = len(labels) / 2
    half_height = max(2.1, steps * (LINE * lines_of(labels) + 0.05) / 2)
    down = np.arange(len(labels)) / steps  # from 0 at the top, through 1 at the foot, to 2 at the top again
    height = 2 * np.abs(1 - down) - 1
    return 1.55 * np.sign(1 - down) * np.sqrt(1 - height**2), half_height * height
