"""The covariates that differ between the patients of an arm: each one's own, or the arm's summaries."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.attributes import MAX_LEVELS
from mbdsl.data.margins import BERNOULLI, CONSTANT, Margin
from mbdsl.data.patient_rows import FEWEST_PATIENTS
from mbdsl.data.studies import natural, plain_spelling
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.expression_text import column_text
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Origin, Problems, error, listing
from mbdsl.ir.statements import Regression

Column = tuple[str, str | None]  # a covariate, and the value that it indicates if it is text
OTHER_UNITS = 8  # A covariate that is this many times as large, or as small, is not in the same units.


@dataclass(frozen=True, eq=False)
class CaseMix:
    """The tuples run over the arms, each of which has either rows or margins."""

    columns: tuple[Column, ...]
    outcomes: tuple[dict[str, Array] | None, ...]  # of each patient, by role. Confidential
    rows: tuple[Array | None, ...]  # (patients, columns). Confidential
    margins: tuple[tuple[Margin, ...] | None, ...]
    sizes: Array
    study: Array

    @cached_property
    def pooled(self) -> Array:
        return np.concatenate([rows for rows in self.rows if rows is not None])

    @cached_property
    def by_study(self) -> dict[int, Array]:
        """The rows of each study that has them."""
        parts: dict[int, list[Array]] = {}
        for study, rows in zip(self.study.tolist(), self.rows, strict=True):
            if rows is not None:
                parts.setdefault(study, []).append(rows)
        return {study: np.concatenate(each) for study, each in parts.items()}

    @cached_property
    def means(self) -> Array:
        """(studies, columns)"""
        totals = np.zeros((self.study.max() + 1, len(self.columns)))
        for study, size, rows, margins in zip(self.study, self.sizes, self.rows, self.margins, strict=True):
            totals[study] += (
                size * np.array([each.mean for each in margins or ()]) if rows is None else rows.sum(axis=0)
            )
        return np.asarray(totals / np.bincount(self.study, self.sizes)[:, None])

    @cached_property
    def covariates(self) -> dict[str, dict[str | None, Array]]:
        """As a network holds those of its studies."""
        found: dict[str, dict[str | None, Array]] = {}
        for (name, level), means in zip(self.columns, self.means.T, strict=True):
            found.setdefault(name, {})[level] = means
        return found


def read_case_mix(model: Model, arms: list[Arm], study: Array) -> CaseMix | None:
    """None if there are no patient rows, and no covariate needs them."""
    wanted = [each for each in model.covariates if _is_of_patients(model, each, arms)]
    if not (wanted or any(arm.individual for arm in arms)):
        return None
    problems, columns = Problems(), list[Column]()
    for each in wanted:
        with problems.gather():
            columns += _columns(each, arms)
    problems.check()
    outcomes, rows, margins = zip(*(_of_arm(arm, columns) for arm in arms), strict=True)
    mix = CaseMix(tuple(columns), outcomes, rows, margins, np.array([arm.n or 1.0 for arm in arms]), study)
    for arm, own in zip(arms, mix.margins, strict=True):
        for (name, _), margin, seen in zip(columns, own or (), mix.pooled.T if own else (), strict=False):
            check_units(name, margin, seen, f"study {arm.study}", arm.origin)
    return mix


def _own(arm: Arm, name: str) -> Array | None:
    return arm.individual.covariates.get(name) if arm.individual else None


def _varies(arm: Arm, name: str) -> bool:
    values = _own(arm, name)
    return values is not None and bool((values != values[0]).any())


def _is_of_patients(model: Model, covariate: Regression, arms: list[Arm]) -> bool:
    """If not, it describes whole studies, as their year does."""
    name, origin = covariate.column, covariate.origin
    if any(_varies(arm, name) for arm in arms):
        return True
    is_spread = any(name in arm.margins and arm.margins[name].family != CONSTANT for arm in arms)
    if not (is_spread or name in (each.column for each in model.adjust)):
        return False
    if any(_own(arm, name) is not None for arm in arms):
        cause = f"the patients of an arm never differ in {name}, so nothing says how it affects one of them"
        raise error(cause, origin, "check its column, or remove this line")
    hint = (
        f"add 'data patients'; to regress on the trials' means, write as in {{ {column_text(name)} = MEAN }}"
    )
    raise error(
        f"only patient rows can show how {name} affects a patient, and no table has them", origin, hint
    )


def _columns(covariate: Regression, arms: list[Arm]) -> list[Column]:
    name, origin = covariate.column, covariate.origin
    if name == POPULATION:
        raise error(f"'{name}' already means something else", origin, "give the covariate another name")
    given = [values for arm in arms if (values := _own(arm, name)) is not None]
    texts = [values for values in given if values.dtype.kind == "U"]
    _check_rare(covariate, np.concatenate(texts or given))
    if not texts:
        return [(name, None)]
    levels = sorted(np.unique(np.concatenate(texts)).tolist(), key=natural)
    if len(texts) < len(arms):
        example = f'{{ NAME = {column_text(name)} == "{levels[-1]}" }}'
        cause = f"{name} is text in the patient rows, but it must be a number to join it with other tables"
        raise error(
            cause, origin, f"define a covariate of 0 and 1 for each category but one, as in {example}"
        )
    if len(levels) > MAX_LEVELS:
        cause = f"{name} is text with {len(levels):,} different values, and the limit is {MAX_LEVELS}"
        raise error(cause, origin, "group them; if they are numbers, remove any units")
    spellings = list(map(plain_spelling, levels))
    if alike := [repr(level) for level in levels if spellings.count(plain_spelling(level)) > 1]:
        raise error(f"the values {listing(alike)} of {name} differ only slightly", origin, "spell them alike")
    return [(name, level) for level in levels]


def _check_rare(covariate: Regression, values: Array) -> None:
    """The slope of a category with one or two patients would give away their outcomes."""
    kinds, counts = np.unique(values, return_counts=True)
    is_category = len(kinds) == 2 or (values.dtype.kind == "U" and len(kinds) <= MAX_LEVELS)
    if is_category and counts.min() < FEWEST_PATIENTS:
        rare = kinds[counts.argmin()].item()
        cause = (
            f"fewer than {FEWEST_PATIENTS} patients have {covariate.column} = "
            f"{repr(rare) if isinstance(rare, str) else format(rare, 'g')}, so its slope would "
            "disclose their outcomes"
        )
        raise error(
            cause, covariate.origin, "check that value, join it with another, or remove the covariate"
        )


def _of_arm(
    arm: Arm, columns: list[Column]
) -> tuple[dict[str, Array] | None, Array | None, tuple[Margin, ...] | None]:
    names, subject = list(dict.fromkeys(name for name, _ in columns)), f"study {arm.study}"
    lacking = [name for name in names if _own(arm, name) is None]
    if arm.individual and not lacking:
        size, own = round(arm.n or 0), arm.individual.covariates
        values = [own[name] if level is None else own[name] == level for name, level in columns]
        return arm.individual.outcomes, np.reshape(np.array(values, float), (-1, size)).T, None
    if names and arm.contrast:
        cause = f"{subject} gives only contrasts, which cannot be averaged over the covariates of patients"
        raise error(cause, arm.origin, "give the outcomes of its arms, or leave it out with 'where'")
    if lacking and lacking != names:
        cause = f"{subject}: its patients have some covariates of their own, but not {listing(lacking)}"
        raise error(
            cause, arm.origin, "give every covariate for each patient, or a distribution for every one"
        )
    if unknown := [name for name in names if name not in arm.margins]:
        example = f"{{ {column_text(unknown[0])} ~ normal(MEAN_COLUMN, SD_COLUMN) }}"
        cause = f"{subject}: nothing says how {listing(unknown)} is spread among the patients of {arm}"
        raise error(cause, arm.origin, f"give its distribution in the data block, as in {example}")
    if names and not arm.n:
        cause = f"{subject}: the size of {arm} is not known, so its patients cannot be given their weight"
        raise error(cause, arm.origin, "give each arm's n")
    return None, None, tuple(arm.margins[name] for name in names)


def check_units(name: str, margin: Margin, seen: Array, subject: str, origin: Origin) -> None:
    """`seen` holds the covariate of every patient who has a row."""
    if margin.family == BERNOULLI:
        if not np.isin(seen, (0, 1)).all():
            cause = f"{subject}: {name} is bernoulli here, but in the patient rows it is not always 0 or 1"
            raise error(
                cause, origin, f"define it there by a test, as in {{ {column_text(name)} = COLUMN == 2 }}"
            )
        return
    is_yes_or_no = margin.family == CONSTANT and margin.mean in (0, 1)
    if np.isin(seen, (0, 1)).all() and not is_yes_or_no:
        cause = f"{subject}: {name} is 0 or 1 in the patient rows, so no patient can have another value"
        raise error(cause, origin, f"for a share of them, write {column_text(name)} ~ bernoulli(SHARE)")
    size, usual = np.hypot(margin.mean, margin.sd), np.sqrt(np.mean(seen**2))
    among_them = seen.min() <= margin.mean <= seen.max()
    if (size > OTHER_UNITS * usual and not among_them) or (margin.sd and size < usual / OTHER_UNITS):
        cause = (
            f"{subject}: {name} has a mean of {margin.mean:.4g} here, but {seen.mean():.2g} in the patient "
            "rows, so are they in the same units?"
        )
        raise error(cause, origin, "convert one of them in its data block, as in COLUMN / 100")
