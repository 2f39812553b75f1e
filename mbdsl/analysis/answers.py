"""The questions that a fit can answer, each as a DataFrame."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from mbdsl.analysis import contrasts, doses, predictions, ranks
from mbdsl.analysis.estimates import At, Estimates
from mbdsl.analysis.frames import data_frame
from mbdsl.data.network import Treatment

if TYPE_CHECKING:
    import pandas as pd

Labels = Iterable[str] | None
Scale = Literal["link", "natural"]


class Answers(ABC):
    """Treatments are labels, such as "placebo" or "sumatriptan@75"; on a curve, any dose will do.

    `at` gives covariate values. Relative effects are otherwise for the covariates' centres, and absolute
    outcomes for those of `predict with`. `new_study` adds the variation between studies.
    """

    @property
    @abstractmethod
    def estimates(self) -> Estimates: ...

    def contrasts(
        self,
        treatments: Labels = None,
        *,
        scale: Scale = "link",
        new_study: bool = False,
        at: At | None = None,
    ) -> "pd.DataFrame":
        """Each treatment against each earlier one. The natural scale is a ratio under a log-like link."""
        chosen = self.estimates.treatments(treatments)
        chosen = chosen if chosen[1:] else [self._versus(None), *chosen]
        rows = contrasts.contrasts(self.estimates, chosen, scale, at, new_study)
        return data_frame(rows, "treatment", "versus")

    def league(
        self,
        treatments: Labels = None,
        *,
        scale: Scale = "natural",
        statistic: str | None = None,
        new_study: bool = False,
        at: At | None = None,
    ) -> "pd.DataFrame":
        """Each row against each column: the median and interval as text, or a `statistic` such as
        "median"."""
        import pandas as pd

        estimates, chosen = self.estimates, self.estimates.treatments(treatments)
        reading = f"{contrasts.measure(estimates, scale)} of the row" + " (extrapolated)" * estimates.beyond(
            estimates.checked(at)
        )
        cells = contrasts.league(estimates, chosen, scale, statistic, estimates.checked(at), new_study)
        labels = [t.label + " (extrapolated)" * (not statistic and estimates.extrapolated(t)) for t in chosen]
        return pd.DataFrame(
            cells, pd.Index(labels, name=reading), pd.Index(labels, name="against the column")
        )

    def predictions(
        self, treatments: Labels = None, *, new_study: bool = False, at: At | None = None
    ) -> "pd.DataFrame":
        """The absolute outcome under each treatment, from `baseline`."""
        estimates = self.estimates
        rows = predictions.predictions(
            estimates, estimates.treatments(treatments), estimates.population(at), new_study
        )
        return data_frame(rows, "treatment", "cutoff")

    def absolute_effects(
        self,
        treatments: Labels = None,
        *,
        versus: str | None = None,
        new_study: bool = False,
        at: At | None = None,
    ) -> "pd.DataFrame":
        """Risk ratios, risk differences and numbers needed to treat, against the reference or `versus`."""
        estimates = self.estimates
        chosen, control = estimates.treatments(treatments), self._versus(versus)
        rows = predictions.absolute_effects(estimates, chosen, control, estimates.population(at), new_study)
        return data_frame(rows, "treatment", "versus", "cutoff", "measure")

    def ranks(self, treatments: Labels = None, *, at: At | None = None) -> "pd.DataFrame":
        """SUCRA, the probability of being best, and the mean and median rank with its 95% interval."""
        return data_frame(
            ranks.ranks(self.estimates, self._ranked(treatments), self.estimates.checked(at)), "treatment"
        )

    def rank_probabilities(self, treatments: Labels = None, *, at: At | None = None) -> "pd.DataFrame":
        """The probability that each treatment has each rank, 1 being the best."""
        chosen = self._ranked(treatments)
        found = ranks.rank_probabilities(self.estimates, chosen, self.estimates.checked(at))
        rows = ({"treatment": t.label} | dict(enumerate(p, 1)) for t, p in zip(chosen, found, strict=True))
        return data_frame(rows, "treatment").rename_axis(columns="rank")

    def effective_doses(
        self, agents: Labels = None, *, percents: Sequence[float] = (50, 90), within_trials: bool = False
    ) -> "pd.DataFrame":
        """ED50 and ED90 in the data's units: of the plateau, or of the largest effect in the trialled
        range."""
        chosen = doses.agents_with_curves(self.estimates, agents)
        return data_frame(
            doses.effective_doses(self.estimates, chosen, percents, within_trials), "agent", "dose"
        )

    def target_doses(
        self,
        effect: float,
        agents: Labels = None,
        *,
        scale: Scale = "natural",
        versus: str | None = None,
        at: At | None = None,
    ) -> "pd.DataFrame":
        """The lowest dose of each agent that reaches an effect, such as an odds ratio of 3, against the
        reference."""
        estimates, chosen = self.estimates, doses.agents_with_curves(self.estimates, agents)
        rows = doses.target_doses(
            estimates, chosen, effect, self._versus(versus), scale, estimates.checked(at)
        )
        return data_frame(rows, "agent")

    def equivalent_doses(
        self, treatment: str, agents: Labels = None, *, at: At | None = None
    ) -> "pd.DataFrame":
        """The lowest dose of each agent that has the same effect as a treatment."""
        estimates, chosen = self.estimates, doses.agents_with_curves(self.estimates, agents)
        rows = doses.equivalent_doses(estimates, chosen, self._versus(str(treatment)), estimates.checked(at))
        return data_frame(rows, "agent")

    def _versus(self, label: str | None) -> Treatment:
        return self.estimates.treatments(None if label is None else [label])[0]

    def _ranked(self, labels: Labels) -> Sequence[Treatment]:
        estimates = self.estimates
        return estimates.lowered.network.treatments if labels is None else estimates.treatments(labels)
