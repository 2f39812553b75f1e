"""The table of studies, and their covariates by comparison."""

from collections.abc import Iterator

import numpy as np

from mbdsl.analysis.direct.pairs import Pairs
from mbdsl.analysis.direct.results import named_comparisons
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.data.characteristics import Characteristic
from mbdsl.plan import Plan
from mbdsl.plan.rewrites import as_totals

OWN_COLUMNS = ("study", "arms", "patients", "used")
MOST_LEVELS = 20  # of a column that is summarised by comparison


def heading(characteristic: Characteristic) -> str:
    column = characteristic.column
    return f"{column} (column)" if column in OWN_COLUMNS else column


def study_rows(plan: Plan) -> Iterator[Row]:
    trials, arms = plan.trials, _arms(plan)
    patients = trials.by_study(plan.characteristics.sizes).tolist()
    ends = [*trials.baseline.tolist(), len(arms)]
    for study, name in enumerate(trials.studies):
        yield {
            "study": name,
            "arms": arms[ends[study] : ends[study + 1]],
            "patients": None if np.isnan(patients[study]) else round(patients[study]),
            **{heading(each): each.of(study) for each in plan.characteristics.columns},
            "used": study not in plan.omitted,
        }


def _arms(plan: Plan) -> list[str]:
    """Each arm's treatment and what was seen in it. An ordinal arm has a count for each cut-off."""
    seen: dict[int, list[str]] = {}
    for block in (block.unweighted for block in as_totals(plan).blocks if block.versus is None):
        columns = {name: values.tolist() for name, values in block.inputs.items()}
        for i, (arm, cutoff) in enumerate(zip(block.arm.tolist(), block.labels, strict=True)):
            text = block.family.quoted.format_map({name: values[i] for name, values in columns.items()})
            seen.setdefault(arm, []).append(f"{cutoff} {text}".lstrip())
    labels = plan.trials.arm_labels
    return [f"{label}: {', '.join(seen[arm])}" if arm in seen else label for arm, label in enumerate(labels)]


def covariate_rows(pairs: Pairs) -> Iterator[Row]:
    """For each covariate, each comparison and then the whole network. Every study counts equally."""
    plan = pairs.plan
    studies = np.split(pairs.study, np.flatnonzero(np.diff(pairs.comparison)) + 1)
    sets: list[tuple[Row, Array]] = list(zip(named_comparisons(pairs), studies, strict=True))
    sets.append(({"treatment": None, "versus": None}, np.arange(len(plan.trials.studies))))
    for characteristic in (each for each in plan.characteristics.columns if len(each.levels) <= MOST_LEVELS):
        reported = characteristic.reported
        for names, members in sets:
            known = characteristic.values[members[reported[members]]]
            for level, values in zip(characteristic.levels or [None], known.T.tolist(), strict=True):
                yield {
                    "covariate": characteristic.column,
                    "level": level,
                    **names,
                    "studies": len(members),
                    "reporting": len(values),
                    "mean": sum(values) / len(values) if values else None,
                    "least": min(values) if values and level is None else None,
                    "most": max(values) if values and level is None else None,
                }
