"""What the rows say of whole treatments (their classes) and of whole studies (their covariates, weights and
biases)."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.numbers import MISSING
from mbdsl.data.studies import natural
from mbdsl.data.study_values import WEIGHT, bias_column
from mbdsl.data.trials import Treatment
from mbdsl.ir.expression_text import expression_text
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, error
from mbdsl.ir.statements import Regression

MAX_LEVELS = 20
ByStudy = dict[str, dict[str | None, Array]]  # column: level, or None for numbers: each study's value


def read_classes(
    members: list[tuple[Treatment, Arm]], classless: set[Treatment], placebo: Treatment
) -> dict[Treatment, str]:
    """The class of each treatment but the `classless`. A placebo that is not the reference is its own."""
    problems = Problems()
    first: dict[Treatment, Arm] = {}
    members = [(treatment, arm) for treatment, arm in members if treatment not in classless]
    for treatment, arm in members:
        if arm.group is not None and MISSING.fullmatch(arm.group):
            hint = "fill it in; a treatment may be alone in its class"
            problems.add(
                f"study {arm.study}: the class of {arm.name} is {arm.group or 'blank'}", arm.origin, hint
            )
        elif arm.group and (other := first.setdefault(treatment, arm)).group != arm.group:
            cause = (
                f"{treatment.label} is in class '{arm.group}' here, but "
                f"'{other.group}' in row {other.origin.line}"
            )
            problems.add(f"study {arm.study}: {cause}", arm.origin, "give each treatment one class")
    by_agent = {treatment.agent: arm for treatment, arm in first.items()}
    for treatment, arm in dict(members).items():
        if treatment.agent in by_agent:
            first.setdefault(treatment, by_agent[treatment.agent])
        elif arm.group is None:
            hint = "give the class of the second treatment too, with { versus_class = COLUMN }"
            problems.add(f"study {arm.study}: no row gives the class of {arm.name}", arm.origin, hint)
    problems.check()
    return {placebo: placebo.agent} | {treatment: arm.group or "" for treatment, arm in first.items()}


def read_covariates(model: Model, studies: list[list[Arm]], of_patients: ByStudy) -> ByStudy:
    """`of_patients` holds the studies' means of those that differ between patients."""
    problems, covariates = Problems(), {}
    for each in model.covariates:
        with problems.gather():
            covariates[each.column] = of_patients.get(each.column) or _by_study(each, studies)
    problems.check()
    return covariates


def read_trust(model: Model, studies: list[list[Arm]]) -> dict[str, Array]:
    """Each study's weight, and whether it meets the condition of each bias."""
    subjects = {bias_column(bias): f"whether {expression_text(bias.where)}" for bias in model.bias}
    if model.weights:
        subjects[WEIGHT] = "their weight"
    problems = Problems()
    for name, subject in subjects.items():
        for rows in (rows for rows in studies if len({row.covariates[name] for row in rows}) > 1):
            hint = "this is about whole studies: repeat the value on every row, or use study_any or study_all"
            problems.add(f"study {rows[0].study}: its rows differ in {subject}", rows[0].origin, hint)
    problems.check()
    return {name: np.array([rows[0].covariates[name] for rows in studies]) for name in subjects}


def _by_study(regression: Regression, studies: list[list[Arm]]) -> dict[str | None, Array]:
    column, problems = regression.column, Problems()
    if lacking := next((row for rows in studies for row in rows if column not in row.covariates), None):
        raise error(f"study {lacking.study}: no table gives its {column}", lacking.origin, "add that column")
    values = {row.covariates[column] for rows in studies for row in rows}
    texts = sorted((value for value in values if isinstance(value, str)), key=natural)
    if 0 < len(texts) < len(values):
        hint = "give it the same kind of value in each"
        raise error(f"{column} is text in one table and numbers in another", regression.origin, hint)
    if 2 < len(texts) == len(studies):
        cause = f"{column} is text that differs in every study, so nothing can be learnt of its effect"
        raise error(cause, regression.origin, "group its values")
    if len(texts) > MAX_LEVELS:
        cause = f"{column} is text with {len(texts)} different values, and the limit is {MAX_LEVELS}"
        raise error(cause, regression.origin, "group them; if they are numbers, remove any units")
    levels: list[str | None] = [*texts] or [None]
    table = []
    for rows in studies:
        by_arm = sorted((row.covariates[column], row_size(row)) for row in rows)
        cells = np.array(
            [[value if level is None else value == level for level in levels] for value, _ in by_arm], float
        )
        sizes = [size for _, size in by_arm]
        varies = by_arm[0][0] != by_arm[-1][0]
        if varies and not all(sizes):
            cause = f"study {rows[0].study}: {column} differs between its arms, and their sizes are not known"
            problems.add(cause, rows[0].origin, "give each arm's n, or the study's mean on every row")
        table.append(np.average(cells, 0, sizes) if varies and all(sizes) else cells[0])
    problems.check()
    return dict(zip(levels, np.transpose(table), strict=True))


def row_size(row: Arm) -> float:
    sizes = [arm.n or 0 for arm in (row, row.versus) if arm]
    return sum(sizes) if all(sizes) else 0
