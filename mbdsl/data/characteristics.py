"""What is known of the studies besides their outcomes, for judging transitivity and the risk of bias."""

from dataclasses import dataclass, field

import numpy as np

from mbdsl.data.arithmetic import Array

UNREPORTED = "not reported"
# The first words of the usual judgements of the risk of bias, from the least to the most severe.
JUDGEMENTS = (
    ("low", "+"),
    ("some", "unclear", "moderate", "medium", "?"),
    ("high", "serious", "-", "\u2013"),
    ("critical",),
)


def severity(level: str) -> int | None:
    """None unless it is one of the usual judgements."""
    word = level.casefold().partition(" ")[0]
    return next((i for i, words in enumerate(JUDGEMENTS) if word in words), None)


@dataclass(frozen=True, eq=False)
class Characteristic:
    column: str
    levels: tuple[str, ...]  # of a column of text
    # (studies, levels or 1): the share of each study at each level, or its number. NaN if it is not reported.
    values: Array

    @property
    def reported(self) -> Array:
        return np.asarray(~np.isnan(self.values[:, 0]))

    def of(self, study: int) -> float | str | None:
        values = self.values[study].tolist()
        if np.isnan(values[0]):
            return None
        if not self.levels:
            return float(values[0])
        shares = {level: share for level, share in zip(self.levels, values, strict=True) if share}
        if len(shares) == 1:
            return next(iter(shares))
        return ", ".join(f"{share:.0%} {level}" for level, share in shares.items())


@dataclass(frozen=True, eq=False)
class Characteristics:
    """No fit depends on these."""

    sizes: Array = field(default_factory=lambda: np.zeros(0))  # the patients in each arm, or NaN
    covariates: tuple[Characteristic, ...] = ()  # those of `regress` and of `describe`
    risk_of_bias: Characteristic | None = None

    @property
    def columns(self) -> tuple[Characteristic, ...]:
        """The covariates, then the risk of bias."""
        if not (risk := self.risk_of_bias):
            return self.covariates
        return (*(each for each in self.covariates if each.column != risk.column), risk)
