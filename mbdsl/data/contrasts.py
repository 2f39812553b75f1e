"""A study's published contrasts to the difference and variance between every two of its arms."""

import math
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.data.arms import Arm
from mbdsl.data.outcomes import on_link_scale
from mbdsl.ir.problems import InputError, error, listing

NEEDED = (
    "give the baseline arm's own SE in its row (SD / sqrt(n) for a mean; sqrt(1/r + 1/(n - r)) for log odds; "
    "1 / sqrt(events) for a log hazard), or every pair with 'versus', or each arm's n"
)


class Compared(NamedTuple):
    """Only the differences of `level` mean anything."""

    arms: list[Arm]
    level: Array
    variance: Array  # (arms, arms), of each difference
    approximate: bool = False

    def covariance(self, order: list[int]) -> Array:
        """Of the contrasts of order[1:] against order[0]."""
        variance = self.variance[np.ix_(order, order)]
        return np.asarray((variance[:1, 1:] + variance[1:, :1] - variance[1:, 1:]) / 2)


def compare(rows: list[Arm]) -> Compared:
    """`rows` are all of one study's, in a fixed order, those that `where` leaves out too."""
    kept = [row for row in rows if row.selected]
    if rows[0].versus:
        arms, pairs = _paired(kept)
        baseline_se = None
    else:
        baseline = _baseline(rows)
        kept = [row for row in kept if row is not baseline]
        arms, pairs = [baseline, *kept], [(i, 0) for i in range(1, len(kept) + 1)]
        baseline_se = baseline.values.get("se")
    estimates, se = np.array([on_link_scale(row.values) for row in kept]).T
    signs = np.zeros((len(pairs), len(arms)))
    for row, (treatment, versus) in zip(signs, pairs, strict=True):
        row[treatment], row[versus] = 1, -1
    if len(arms) > 2 and np.linalg.matrix_rank(signs) < len(arms) - 1:
        raise _fault(
            kept[0], "its comparisons fall into separate groups of arms", "give them different study names"
        )
    level = np.linalg.pinv(signs) @ estimates
    _check_sums(kept, signs, np.abs(signs @ level - estimates), se)

    variance, approximate = np.zeros((len(arms), len(arms))), False
    if len(arms) > 2:
        by_arm = _arm_variances(arms, kept, signs, se, baseline_se)
        approximate = by_arm is None
        variance = _from_sizes(arms, signs, se) if by_arm is None else np.add.outer(by_arm, by_arm)
    for (a, b), each in zip(pairs, se, strict=True):
        variance[a, b] = variance[b, a] = each**2
    np.fill_diagonal(variance, 0)
    compared = Compared(arms, level, variance, approximate)
    if (
        len(arms) > 2
        and np.linalg.eigvalsh(compared.covariance(list(range(len(arms)))))[0] <= 1e-9 * se.min() ** 2
    ):
        raise _fault(
            kept[0], "no correlations could give these standard errors", "check them against the source"
        )
    return compared


def _fault(row: Arm, cause: str, hint: str) -> InputError:
    return error(f"study {row.study}: {cause}", row.origin, hint)


def _baseline(rows: list[Arm]) -> Arm:
    blanks = [row for row in rows if row.sound and not {"diff", "ratio"} & set(row.values)]
    kept, dropped = ({row.treatment for row in rows if row.selected == wanted} for wanted in (True, False))
    # A baseline arm that `where` leaves out still anchors the others, unless it is another outcome's.
    if kept & dropped or any(row.selected for row in blanks):
        blanks = [row for row in blanks if row.selected]
    if not blanks:
        hint = "give its baseline arm a row with a blank estimate, or name a 'versus' column"
        raise _fault(rows[0], "nothing says what its estimates are compared with", hint)
    if len(blanks) > 1:
        cause = f"{listing(blanks)} each have a blank estimate, which marks the baseline arm"
        raise _fault(blanks[1], cause, "fill in all but one")
    return blanks[0]


def _paired(rows: list[Arm]) -> tuple[list[Arm], list[tuple[int, int]]]:
    arms: dict[tuple[str, float], Arm] = {}
    seen: dict[frozenset[object], Arm] = {}
    for row in rows:
        assert row.versus
        if row.treatment == row.versus.treatment:
            hint = "for two arms of one treatment, use the layout with a baseline row"
            raise _fault(row, f"{row} is compared with itself", hint)
        if (other := seen.setdefault(frozenset((row.treatment, row.versus.treatment)), row)) is not row:
            cause = f"{row} and {row.versus} are also compared in row {other.origin.line}"
            raise _fault(row, cause, "give one result for each comparison of a study")
        for arm in (row, row.versus):
            known = arms.setdefault(arm.treatment, arm)
            if known.n and arm.n and known.n != arm.n:
                cause = f"{arm} has n = {arm.n:g} here, but {known.n:g} in row {known.origin.line}"
                raise _fault(row, cause, "give each arm one size")
            arms[arm.treatment] = known if known.n else arm
    place = {treatment: i for i, treatment in enumerate(arms)}
    return list(arms.values()), [
        (place[row.treatment], place[row.versus.treatment]) for row in rows if row.versus
    ]


def _check_sums(rows: list[Arm], signs: Array, misfit: Array, se: Array) -> None:
    """Around a loop of arms the estimates must cancel, but for the rounding of their last digit."""
    if len(rows) < signs.shape[1]:
        return
    typed = [row.values.get("diff", row.values.get("ratio")) for row in rows]
    half_digit = 0.5 * 10.0 ** min(
        0, *(int(Decimal(repr(value)).normalize().as_tuple().exponent) for value in typed)
    )
    # The last digit misleads if trailing zeros were lost, or the number was worked out from a rounded one.
    rounding = np.clip([half_digit / row.values.get("ratio", 1) for row in rows], se / 20, se / 4)
    if (misfit > np.abs(np.eye(len(rows)) - signs @ np.linalg.pinv(signs)) @ rounding).any():
        hint = "check each sign; if they come from separate analyses, keep those against one arm, with n"
        raise _fault(rows[0], "its estimates do not add up, as those from the same arms must", hint)


def _arm_variances(
    arms: list[Arm], rows: list[Arm], signs: Array, se: Array, baseline_se: float | None
) -> Array | None:
    """Each contrast's variance is the sum of its two arms'. None if the rows do not determine those."""
    if baseline_se is not None:
        if baseline_se >= se.min():
            cause = (
                f"the baseline arm's SE, {baseline_se:g}, is not below that of each contrast ({se.min():g})"
            )
            raise _fault(arms[0], cause, NEEDED)
        return np.append(baseline_se**2, se**2 - baseline_se**2)
    by_arm, _, rank, _ = np.linalg.lstsq(np.abs(signs), se**2)
    if rank < len(arms):
        return None
    if by_arm.min() < -1e-9 * by_arm.max():
        arm = arms[by_arm.argmin()]
        cause = f"its standard errors imply a negative variance ({by_arm.min():.1g}) for arm {arm}"
        raise _fault(
            rows[0], cause, "check them; if they are right, keep those against one arm, with each arm's n"
        )
    return np.asarray(by_arm)


def _from_sizes(arms: list[Arm], signs: Array, se: Array) -> Array:
    """Keep the published SEs, and take their correlations from arm variances in proportion to 1 / n,
    or to the role `arm_variance`."""
    sizes = [arm.n for arm in arms]
    if all(arm.relative_variance for arm in arms):
        sizes = [1 / (arm.relative_variance or 1) for arm in arms]
    if not all(sizes):
        raise _fault(
            arms[0], f"its {len(se)} contrasts share arms, but their correlation is not known", NEEDED
        )
    shape = signs / np.array(sizes) @ signs.T
    stretch = np.linalg.pinv(signs) * se / np.sqrt(np.diag(shape))
    levels = stretch @ shape @ stretch.T
    return np.asarray(np.add.outer(levels.diagonal(), levels.diagonal()) - 2 * levels)


def lopsided(row: Arm) -> bool:
    """Whether the estimate is far from the middle of its interval, as when a ratio is given as a diff."""
    if "lower" not in row.values or not row.sound:
        return False
    estimate, lower, upper = (
        row.values.get("diff", row.values.get("ratio", 0)),
        row.values["lower"],
        row.values["upper"],
    )
    plain = abs((estimate - lower) / (upper - lower) - 0.5)
    logged = abs(math.log(estimate / lower) / math.log(upper / lower) - 0.5) if lower > 0 else math.inf
    if "ratio" in row.values:
        return logged > 0.1 + 0.01 / (upper - lower)  # The second term allows for two decimals.
    return plain > 0.1 or plain > max(0.04, 3 * logged)
