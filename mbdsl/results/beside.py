"""The same effects from several models: an outcome's sensitivity analyses, or the outcomes' base cases."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from mbdsl.analysis import Fitted
from mbdsl.analysis.pairs import Pair, anchor, leading_pairs, pair_effects
from mbdsl.analysis.rows import Row
from mbdsl.data.trials import Treatment
from mbdsl.plan import Plan
from mbdsl.results.outcomes import Analysis


class Column(NamedTuple):
    heading: str
    fit: Fitted
    effects: list[Row | None]  # of each pair, on the link scale


class Beside(NamedTuple):
    """It has no columns unless two or more models have something to show."""

    anchor: Treatment  # is in every pair
    is_focus: bool  # If so, the anchor is against each other treatment. If not, each is against the anchor.
    pairs: list[Pair]
    columns: list[Column]
    absent: list[str]  # the headings of the models that estimate none of the pairs

    @property
    def labels(self) -> list[str]:
        return [(pair.versus if self.is_focus else pair.treatment).label for pair in self.pairs]

    @property
    def reading(self) -> str:
        if self.is_focus:
            return f"{self.anchor.label} against each treatment"
        return f"each treatment against {self.anchor.label}"

    def rows(self) -> Iterator[Row]:
        """On the natural scale, for a DataFrame or a CSV file."""
        for i, (treatment, versus) in enumerate(self.pairs):
            for _, fit, effects in self.columns:
                if effect := effects[i]:
                    scale = fit.plan.scale
                    yield {
                        "treatment": treatment.label,
                        "versus": versus.label,
                        "outcome": fit.plan.questions.outcome_title,
                        "model": fit.name,
                        "measure": scale.effect,
                        **{end: float(scale.natural(effect[end])) for end in ("median", "lower", "upper")},
                        "extrapolated": effect["extrapolated"],
                        "unidentified": effect["unidentified"],
                        "converged": fit.converged,
                    }


def _beside(fits: Sequence[tuple[str, Fitted]], lead: Plan, pairs: list[Pair]) -> Beside:
    columns = [Column(heading, fit, pair_effects(fit, pairs)) for heading, fit in fits]
    filled = [column for column in columns if any(column.effects)]
    absent = [column.heading for column in columns if not any(column.effects)]
    return Beside(anchor(lead), bool(lead.questions.focus), pairs, filled if filled[1:] else [], absent)


def sensitivity(models: Mapping[str, Fitted], outcome: Analysis) -> Beside:
    """The base case comes first. It chooses the pairs, unless it does not assume consistency."""
    fits = [(name, models[name]) for name in outcome.models]
    lead = next((fit.plan for _, fit in fits if fit.plan.has_effects), fits[0][1].plan)
    return _beside(fits, lead, leading_pairs(lead))


def side_by_side(models: Mapping[str, Fitted], outcomes: Sequence[Analysis]) -> Beside:
    """The first outcome's focus or reference serves for all."""
    fits = [(outcome.title or outcome.base_case, models[outcome.base_case]) for outcome in outcomes]
    lead = fits[0][1].plan
    treatments = dict.fromkeys(treatment for _, fit in fits for treatment in fit.plan.shown)
    every = leading_pairs(lead, treatments)
    effects = zip(*(pair_effects(fit, every) for _, fit in fits), strict=True)
    return _beside(fits, lead, [pair for pair, rows in zip(every, effects, strict=True) if any(rows)])
