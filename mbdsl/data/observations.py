"""The data points of a network. An arm can have several, or share one with another arm."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.outcomes import at_least
from mbdsl.ir.model import Model

Point = dict[str, float]


@dataclass(frozen=True)
class Observations:
    """The points that each belong to one arm."""

    arm: Array
    values: dict[str, Array]
    cutoffs: tuple[str, ...] = ()  # those that some arm reports
    unreached: tuple[tuple[int, int], ...] = ()  # (arm, cut-off) with nobody left at risk, which is no point
    patients: tuple[FollowUp, ...] = ()  # of each arm, in a survival model
    digitised: dict[int, Array] = field(default_factory=dict)  # by arm, the points of its published curve


@dataclass(frozen=True)
class Contrasts:
    """One study's published contrasts, against its first arm."""

    arms: Array  # the first arm too
    estimates: Array
    covariance: Array
    # If they are at several times, (estimates, 3): the arm of each, the arm that it is against, and its time.
    timed: Array | None = None


def observe(model: Model, studies: list[list[Arm]], cutoffs: tuple[str, ...]) -> Observations:
    arms = [arm for study in studies for arm in study]
    reported = sorted({cut for arm in arms for cut in at_least(arm.values)})
    units = [
        unit for study in studies for unit in [_unit(study) if model.link_name == "smd" else 0] * len(study)
    ]
    points = [
        (i, point | ({"time": row.time or 0.0, "change": float(row.change)} if arm.series else {}))
        for i, arm in enumerate(arms)
        for row in arm.series or [arm]
        for point in _points(model, row, units[i], reported)
    ]
    unreached = tuple((i, int(point["cut"])) for i, point in points if "cut" in point and not point["n"])
    points = [(i, point) for i, point in points if "cut" not in point or point["n"]]
    values = {
        role: np.array([point[role] for _, point in points]) for role in (points[0][1] if points else ())
    }
    return Observations(
        np.array([i for i, _ in points], int),
        values,
        tuple(cutoffs[i] for i in reported),
        unreached,
        tuple(arm.patients for arm in arms if arm.patients),
        {i: arm.digitised for i, arm in enumerate(arms) if arm.digitised is not None},
    )


def _points(model: Model, arm: Arm, unit: float, reported: list[int]) -> Iterator[Point]:
    values = arm.values
    whole = {role: float(round(values[role])) for role in ("events", "n") if role in values}
    if model.likelihood == "binomial":
        yield whole | ({"followup": values.get("followup", 1.0)} if model.link_name == "cloglog" else {})
    elif model.likelihood in ("poisson", "survival"):
        yield whole | {"exposure": values["exposure"]}
    elif model.likelihood == "normal":
        se = values["se"] if "se" in values else values["sd"] / math.sqrt(values["n"])
        yield {"mean": values["mean"], "se": se} | ({"unit": unit} if unit else {})
    else:
        # A multinomial is a chain of binomials: of those who reach one cut-off, how many reach the next.
        at_risk = whole["n"]
        for i, (cut, count) in enumerate(at_least(values).items()):
            reached = float(round(count))
            yield {
                "events": reached,
                "n": at_risk,
                "total": whole["n"],
                "cut": reported.index(cut),
                "later": float(i > 0),
            }
            at_risk = reached


def _unit(study: list[Arm]) -> float:
    """The SD pooled over a study's arms, over Hedges' correction, so that a difference in it is Hedges' g.
    One SD serves all of a study's times, so that a change in the SD cannot pass for one in the effect."""
    rows = [row for arm in study for row in arm.series or [arm]]
    n = np.array([row.values["n"] for row in rows])
    sd = np.array([row.values.get("sd") or row.values["se"] * math.sqrt(row.values["n"]) for row in rows])
    freedom = (n - 1).sum() * len(study) / len(rows)
    return float(np.sqrt(np.average(sd**2, weights=n - 1)) / (1 - 3 / (4 * freedom - 1)))
