"""Tables with a row for each arm and time: to arms that each hold their rows, or to one time a study."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm, Reading
from mbdsl.data.audit import telling_column
from mbdsl.data.contrasts import compare
from mbdsl.data.observations import Contrasts
from mbdsl.data.studies import natural
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, counted

MAX_TIMES = 100  # of one arm
AT_START = "A change from baseline is 0 at time 0, so that row is left out, in {}"
ONLY_AT_START = "Left out for want of a comparison after time 0"
NEAREST = "The time nearest to {:g} is taken in {}"
NONE_NEAR = "Left out for want of a time within {:g} of {:g}, {}"


def _time(row: Arm) -> float:
    return row.time or 0.0


def _by_study(reading: Reading) -> dict[str, list[Arm]]:
    studies: dict[str, list[Arm]] = defaultdict(list)
    for row in sorted(reading.rows, key=_time):
        studies[row.study].append(row)
    return {name: studies[name] for name in sorted(studies, key=natural)}


def arrange_times(model: Model, reading: Reading, problems: Problems) -> None:
    """Afterwards a row of the reading is one arm, as in any other table."""
    if model.nearest_time:
        _keep_nearest(reading, *model.nearest_time)
    elif model.time is not None:
        _drop_untreated(reading)
        _drop_unchanged(reading)
        reading.rows = [
            arm for rows in _by_study(reading).values() for arm in _arms(model, reading, rows, problems)
        ]


def _keep_nearest(reading: Reading, wanted: float, window: float) -> None:
    """The arms of a study are compared at one time: that with the most arms, of those that are equally near,
    and then the later. Time 0 is before treatment, so it is never taken."""
    kept, chosen, lacking = {row for row in reading.rows if row.selected and row.time is None}, [], []
    for study, rows in _by_study(reading).items():
        arms = Counter(row.time for row in rows if row.selected for arm in (row, row.versus) if arm)
        near = [t for t, count in arms.items() if t and count > 1 and abs(t - wanted) <= window * (1 + 1e-9)]
        if near:
            time = min(near, key=lambda t: (round(abs(t - wanted) / wanted, 9), -arms[t], -t))
            kept |= {row for row in rows if row.time == time}
            absent = {row.treatment for row in rows if row.selected}
            absent -= {row.treatment for row in rows if row.time == time}
            without = f", without {counted(len(absent), 'arm')}" if absent else ""
            chosen.append(f"{study} ({time:g}{without})")
        elif arms:
            lacking.append(study)
        else:
            kept |= set(rows)  # 'where' leaves it out, and that is listed later.
    reading.dropped = [row for row in reading.rows if row not in kept]
    reading.rows = [row for row in reading.rows if row in kept]
    if chosen:
        reading.listed[NEAREST.format(wanted, counted(len(chosen), "study", "studies"))] = chosen
    if lacking:
        reading.listed[NONE_NEAR.format(window, wanted, counted(len(lacking), "study", "studies"))] = lacking


def _drop_untreated(reading: Reading) -> None:
    """An arm that is seen only at time 0 says nothing of its treatment, so it must not link that to the
    network. Nor does a study that is left with one arm."""
    if not any(row.time for row in reading.rows if row.selected):
        return  # The column is wrong, which is an error later.
    dropped, names = set[Arm](), list[str]()
    for study, every in _by_study(reading).items():
        rows = [row for row in every if row.selected]
        arms = [(arm, row.time) for row in rows for arm in (row, row.versus) if arm]
        later = {(arm.treatment, arm.tag) for arm, time in arms if time != 0}
        if not (unseen := [arm for arm, _ in arms if (arm.treatment, arm.tag) not in later]):
            continue
        if len(later) < 2:
            dropped |= set(every)
            names.append(f"all of study {study}")
        else:
            # Its contrasts at time 0 may be against that arm.
            dropped |= {row for row in rows if row.time == 0} if rows[0].contrast else set(unseen)
            names += dict.fromkeys(f"{arm} of study {study}" for arm in unseen)
    reading.dropped = [row for row in reading.rows if row in dropped]
    reading.rows = [row for row in reading.rows if row not in dropped]
    if names:
        reading.listed[ONLY_AT_START] = names


def _drop_unchanged(reading: Reading) -> None:
    dropped = {row for row in reading.rows if row.is_unchanged}
    reading.rows = [row for row in reading.rows if row not in dropped]
    if studies := sorted({row.study for row in dropped if row.selected}, key=natural):
        reading.listed[AT_START.format(counted(len(studies), "study", "studies"))] = studies


def _arms(model: Model, reading: Reading, rows: list[Arm], problems: Problems) -> Iterator[Arm]:
    """Of one study, whose rows are in order of time. Each stands for all its rows."""
    kept = [row for row in rows if row.selected]
    members: dict[object, list[Arm]] = defaultdict(list)
    for row in rows:
        for arm in filter(None, (row, row.versus)):
            members[arm.treatment, arm.tag].append(arm)
    if other := next((row for row in kept if row.change != kept[0].change), None):
        cause = f"study {other.study}: this row and row {kept[0].origin.line} differ in the role change"
        problems.add(cause, other.origin, "give all of a study's means as changes from baseline, or none")
    is_sound = all(row.sound for row in kept)
    if kept and kept[0].contrast and is_sound:
        with problems.gather():
            for _, at_once in groupby(rows, _time):
                _compared(list(at_once))
    for own in members.values():
        if not (used := [arm for arm in own if arm.selected]):
            yield replace(own[0], versus=None)
            continue
        if is_sound:
            _check_arm(model, reading, used, problems)
        # Contrasts join the arms, so each of those holds the whole study's rows.
        series = rows if used[0].contrast else used
        yield replace(used[0], versus=None, sound=is_sound, series=tuple(series))


def _check_arm(model: Model, reading: Reading, rows: list[Arm], problems: Problems) -> None:
    first, layout, at = rows[0], reading.layouts[rows[0].table], dict[float | None, Arm]()
    for row in rows:
        if (other := at.setdefault(row.time, row)) is not row and not layout.roles.paired:
            cause = f"study {row.study}: {row} at time {row.time:g} is also in row {other.origin.line}"
            if column := telling_column(layout, [other, row], [0, 0]):
                cause += f"; the column '{column}' tells them apart"
            hint = "keep one with 'where'; if they are different arms, tell them apart with { arm = COLUMN }"
            problems.add(cause, row.origin, hint)
            return
    several = f"study {first.study} gives {first} at {len(at)} times"
    if len(at) > MAX_TIMES:
        problems.add(f"{several}, and the limit is {MAX_TIMES}", first.origin, "check the column of times")
    elif len(at) > 1 and not first.contrast and model.likelihood != "normal":
        if model.likelihood == "binomial" or model.correlation != "none":
            cause = f"counts of the same patients are not independent, and {several}"
            hint = (
                "give each time's log odds ratio or log rate ratio and its SE, with a 'correlation'; or keep "
                "one time for each study, as in 'nearest time 12 within 4'"
            )
            if model.likelihood == "poisson":
                hint += "; for the events of periods that do not overlap, write 'correlation none'"
            _once(problems, cause, model, "time", hint)
    elif len(at) > 1 and model.correlation is None:
        hint = "add 'correlation exchangeable' or 'correlation ar1(GAP)'; 'none' is for different patients"
        _once(problems, f"the model does not state its correlation, and {several}", model, "time", hint)


def _once(problems: Problems, cause: str, model: Model, statement: str, hint: str) -> None:
    if not any(problem.hint == hint for problem in problems):
        problems.add(cause, model.origin.of(statement), hint)


class AtOneTime(NamedTuple):
    arms: list[Arm]
    level: Array
    covariance: Array  # of the levels, each taken from their mean


def _compared(rows: list[Arm]) -> AtOneTime | None:
    """One study's contrasts at one time. None if 'where' leaves none."""
    if not any(row.selected and {"diff", "ratio"} & set(row.values) for row in rows):
        return None
    found = compare(sorted(rows, key=lambda row: (row.identity, row.versus.treatment if row.versus else ())))
    kept = [i for i, arm in enumerate(found.arms) if arm.selected]
    centring = np.eye(len(kept)) - 1 / len(kept)
    covariance = centring @ found.variance[np.ix_(kept, kept)] @ centring / -2
    return AtOneTime([found.arms[i] for i in kept], found.level[kept], covariance) if kept[1:] else None


def timed_contrasts(arms: list[Arm], start: int) -> Contrasts:
    """Of one study, whose first arm has the place `start`. At each time they are against the first arm that
    is there.

    The covariance is what it would be if an arm's errors at all its times were one and the same. The root
    of each time's covariance is the symmetric one, so that no order of the arms is favoured.
    """
    place = {(arm.treatment, arm.tag): i for i, arm in enumerate(arms)}
    rows, estimates, roots = [], [], []
    for time, at_once in groupby(arms[0].series, _time):
        if found := _compared(list(at_once)):
            places = np.array([place[arm.treatment, arm.tag] for arm in found.arms])
            sizes, axes = np.linalg.eigh(found.covariance)
            root = np.zeros((len(places), len(arms)))
            root[:, places] = axes * np.sqrt(np.where(sizes > 1e-12 * sizes.max(), sizes, 0)) @ axes.T
            first, *others = np.argsort(places)
            rows += [(start + places[i], start + places[first], time) for i in others]
            estimates += [found.level[i] - found.level[first] for i in others]
            roots += [root[i] - root[first] for i in others]
    whole = np.reshape(roots, (-1, len(arms)))
    return Contrasts(
        start + np.arange(len(arms)), np.array(estimates), whole @ whole.T, np.reshape(rows, (-1, 3))
    )
