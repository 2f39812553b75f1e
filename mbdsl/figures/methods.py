"""The `plot` of a fit and of results. Each method gives a new matplotlib Figure."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.estimates import named
from mbdsl.figures import draws, effects, overlay, points, refits
from mbdsl.figures.curves import curves_figure
from mbdsl.figures.network import network_figure
from mbdsl.figures.observed import observed_figure
from mbdsl.figures.style import styled
from mbdsl.figures.wording import not_shown
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan.questions import At
from mbdsl.results import Run

Labels = Sequence[str] | None


@dataclass(frozen=True)
class FitPlots:
    """The figures of one model. Treatments are labels and `at` gives covariate values, as for its tables."""

    fit: Fitted

    @styled()
    def network(self, by: Literal["agent", "dose"] = "agent") -> Figure:
        """The comparisons that trials make, with a node for each agent or for each dose."""
        return network_figure(self.fit.plan.trials, by)

    @styled()
    def observed(self) -> Figure:
        """Each arm's observed outcome against its dose, for each agent."""
        return observed_figure(self.fit.plan)

    @styled()
    def curves(self, *, absolute: bool = False, at: At | None = None) -> Figure:
        """Each agent's curve, over the split estimates of `diagnose ume`. `absolute` needs a baseline."""
        return curves_figure([self.fit], (), absolute, at)

    @styled()
    def forest(self, treatments: Labels = None, *, versus: str | None = None, at: At | None = None) -> Figure:
        """Each effect against the reference or `versus`, with its interval in a new study."""
        return effects.forest_figure(self.fit, treatments, versus, at)

    @styled()
    def league(self, treatments: Labels = None, *, at: At | None = None) -> Figure:
        """Each row against each column. Above 12 treatments it marks the intervals without writing them."""
        return effects.league_figure(self.fit, treatments, at)

    @styled()
    def ranks(self, treatments: Labels = None, *, at: At | None = None) -> Figure:
        """The probability of each rank, among the trialled treatments or those named. Needs `better`."""
        return effects.ranks_figure(self.fit, treatments, at)

    @styled()
    def deviance(self) -> Figure:
        """Each point's residual deviance, against dose if there are doses."""
        return points.deviance_figure(self.fit)

    @styled()
    def ume(self) -> Figure:
        """Each point's deviance against that in the fit of `diagnose ume`."""
        return points.ume_figure(self.fit)

    @styled()
    def leverage(self) -> Figure:
        """Leverage against the deviance residual, with the parabolas of NICE DSU TSD 2."""
        return points.leverage_figure(self.fit)

    @styled()
    def nodesplit(self) -> Figure:
        """The direct, indirect and network estimates of `diagnose nodesplit`."""
        return refits.nodesplit_figure(self.fit)

    @styled()
    def influence(self) -> Figure:
        """How far leaving out each study moves an effect, from `diagnose influence`."""
        return refits.influence_figure(self.fit)

    @styled()
    def predictive(self) -> Figure:
        """Each arm's outcome beside its replicates from `diagnose predictive`."""
        return points.predictive_figure(self.fit)

    @styled()
    def priors(self, parameters: Labels = None) -> Figure:
        """Prior against posterior. The default is nine parameters, the SDs and the unidentified first."""
        return draws.priors_figure(self.fit, parameters)

    @styled()
    def traces(self, parameters: Labels = None) -> Figure:
        """Each chain's draws. The default is the four parameters that mixed worst."""
        return draws.traces_figure(self.fit, parameters)


@dataclass(frozen=True)
class ResultsPlots:
    """The figures that set models side by side."""

    run: Run

    @styled()
    def curves(self, models: Labels = None, *, absolute: bool = False, at: At | None = None) -> Figure:
        """Several models' curves, over the estimates of a split model of the same data.

        The default is the three with the lowest DIC. Effects are against the first one's reference.
        """
        run, note = self.run, ""
        if models is None:
            groups = overlay.groups(run)
            if not groups:
                raise error("no model has a dose-response curve", hint="add one, as in 'dose emax'")
            if len(groups) > 1:
                hint = f"name those of one, as in models={[fit.name for fit in groups[0]]}"
                raise error("the models with curves differ in their data or link", hint=hint)
            fits = [fit for fit in groups[0] if fit.plan.questions.baseline or not absolute] or groups[0]
            rest = [fit.name for fit in fits[overlay.MOST :]]
            fits, note = fits[: overlay.MOST], not_shown(rest)
        else:
            for name in named(models):
                choose(name, run.models, "model", Origin())
            fits = [run.models[name] for name in dict.fromkeys(named(models))]
        return curves_figure(fits, list(run.fits.values()), absolute, at, note)
