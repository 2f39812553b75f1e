"""The `plot` of a fit and of results. Each method gives a new matplotlib Figure, or draws in
`ax` and gives the figure of that."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.figure import Figure

from mbdsl.analysis import Fitted
from mbdsl.analysis.estimates import named
from mbdsl.analysis.summaries import LEVEL
from mbdsl.figures import (
    beside,
    components,
    draws,
    effects,
    overlay,
    points,
    populations,
    refits,
    survival,
    times,
)
from mbdsl.figures.curves import curves_figure
from mbdsl.figures.evidence_plots import EvidencePlots
from mbdsl.figures.network import network_figure
from mbdsl.figures.observed import observed_figure
from mbdsl.figures.sheet import Target, drawing
from mbdsl.figures.wording import not_shown
from mbdsl.ir.problems import Origin, choose, error
from mbdsl.plan.questions import At
from mbdsl.results import Run

Labels = Sequence[str] | None


@dataclass(frozen=True)
class FitPlots(EvidencePlots):
    """The figures of one model. Treatments are labels and `at` gives covariate values, as for its tables."""

    fit: Fitted

    def network(self, by: Literal["agent", "dose"] = "agent", *, ax: Target = None) -> Figure:
        """The comparisons that trials make, with a node for each agent or for each dose."""
        with drawing(ax):
            return network_figure(self.fit, by)

    def observed(self, *, ax: Target = None) -> Figure:
        """Each arm's observed outcome against its dose, for each agent."""
        with drawing(ax):
            return observed_figure(self.fit.plan)

    def curves(self, *, absolute: bool = False, at: At | None = None, ax: Target = None) -> Figure:
        """Each agent's curve, over the split estimates of `diagnose ume`. `absolute` needs a baseline."""
        with drawing(ax):
            return curves_figure([self.fit], (), absolute, at)

    def observed_times(self, *, ax: Target = None) -> Figure:
        """Each arm's observed outcome over time, for each agent."""
        with drawing(ax):
            return times.observed_times_figure(self.fit.plan)

    def over_time(
        self, treatments: Labels = None, *, absolute: bool = False, at: At | None = None, ax: Target = None
    ) -> Figure:
        """Each treatment's effect over time. `absolute` outcomes need a baseline."""
        with drawing(ax):
            return times.over_time_figure(self.fit, treatments, (), absolute, at)

    def kaplan_meier(self, *, ax: Target = None) -> Figure:
        """Each study's fitted curves, over its Kaplan-Meier curves and any digitised points."""
        with drawing(ax):
            return survival.kaplan_meier_figure(self.fit)

    def cumulative_hazards(self, *, ax: Target = None) -> Figure:
        """Each study's observed cumulative hazards against time, both on log scales."""
        with drawing(ax):
            return survival.cumulative_hazards_figure(self.fit)

    def surface(self, *, at: At | None = None, ax: Target = None) -> Figure:
        """Each agent's effect by dose and time together."""
        with drawing(ax):
            return times.surface_figure(self.fit, at)

    def forest(
        self,
        treatments: Labels = None,
        *,
        versus: str | None = None,
        at: At | None = None,
        level: float = LEVEL,
        ax: Target = None,
    ) -> Figure:
        """Each effect against `versus` or the reference, or the focus against each, with prediction
        intervals."""
        with drawing(ax):
            return effects.forest_figure(self.fit, treatments, versus, at, level)

    def components(self, *, level: float = LEVEL, ax: Target = None) -> Figure:
        """A forest plot of the components and their interactions."""
        with drawing(ax):
            return components.components_figure(self.fit, level)

    def together(self, *, ax: Target = None) -> Figure:
        """How many trials gave each two components in one arm."""
        with drawing(ax):
            return components.together_figure(self.fit)

    def populations(self, *, ax: Target = None) -> Figure:
        """Each treatment's conditional and marginal effect in each population."""
        with drawing(ax):
            return populations.populations_figure(self.fit)

    def overlap(self, *, ax: Target = None) -> Figure:
        """Each population's covariates, beside the range of the patient rows."""
        with drawing(ax):
            return populations.overlap_figure(self.fit)

    def league(
        self, treatments: Labels = None, *, at: At | None = None, level: float = LEVEL, ax: Target = None
    ) -> Figure:
        """Each row against each column."""
        with drawing(ax):
            return effects.league_figure(self.fit, treatments, at, level)

    def ranks(self, treatments: Labels = None, *, at: At | None = None, ax: Target = None) -> Figure:
        """The probability of each rank, among the trialled treatments or those named. Needs `better`."""
        with drawing(ax):
            return effects.ranks_figure(self.fit, treatments, at)

    def deviance(self, *, ax: Target = None) -> Figure:
        """Each point's residual deviance, against dose if there are doses."""
        with drawing(ax):
            return points.deviance_figure(self.fit)

    def ume(self, *, ax: Target = None) -> Figure:
        """Each point's deviance against that in the fit that the verdict of `diagnose ume` rests on."""
        with drawing(ax):
            return points.ume_figure(self.fit)

    def leverage(self, *, ax: Target = None) -> Figure:
        """Leverage against the deviance residual, with the parabolas of NICE DSU TSD 2."""
        with drawing(ax):
            return points.leverage_figure(self.fit)

    def nodesplit(self, *, parameter: str | None = None, ax: Target = None) -> Figure:
        """The direct, indirect and network estimates of `diagnose nodesplit`."""
        with drawing(ax):
            return refits.nodesplit_figure(self.fit.of_parameter(parameter))

    def influence(self, *, ax: Target = None) -> Figure:
        """How far leaving out each study moves an effect, from `diagnose influence`."""
        with drawing(ax):
            return refits.influence_figure(self.fit)

    def predictive(self, *, ax: Target = None) -> Figure:
        """Each arm's outcome beside its replicates from `diagnose predictive`."""
        with drawing(ax):
            return points.predictive_figure(self.fit)

    def priors(self, parameters: Labels = None, *, ax: Target = None) -> Figure:
        """Prior against posterior. The default is nine parameters, the SDs and the unidentified first."""
        with drawing(ax):
            return draws.priors_figure(self.fit, parameters)

    def traces(self, parameters: Labels = None, *, ax: Target = None) -> Figure:
        """Each chain's draws. The default is the four parameters that mixed worst."""
        with drawing(ax):
            return draws.traces_figure(self.fit, parameters)


@dataclass(frozen=True)
class ResultsPlots:
    """The figures that set models side by side."""

    run: Run

    def curves(
        self, models: Labels = None, *, absolute: bool = False, at: At | None = None, ax: Target = None
    ) -> Figure:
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
        with drawing(ax):
            return curves_figure(fits, list(run.fits.values()), absolute, at, note)

    def over_time(
        self, model: str | None = None, treatments: Labels = None, *, at: At | None = None, ax: Target = None
    ) -> Figure:
        """One model's effects over time, over the estimates of a `time split` model of the same data. The
        default is the first base case."""
        name = self.run.outcome(None).base_case if model is None else model
        choose(name, self.run.models, "model", Origin())
        with drawing(ax):
            return times.over_time_figure(
                self.run.models[name], treatments, list(self.run.models.values()), at=at
            )

    def extrapolation(
        self, model: str | None = None, *, until: float | None = None, ax: Target = None
    ) -> Figure:
        """The curves of every survival model with the data and the baseline of one, carried on `until` some
        time. The default model is the first base case."""
        name = self.run.outcome(None).base_case if model is None else model
        choose(name, self.run.models, "model", Origin())
        fits = survival.rivals(self.run.models[name], list(self.run.models.values()))
        with drawing(ax):
            return survival.extrapolation_figure(fits, until)

    def sensitivity(self, outcome: str | None = None, *, ax: Target = None) -> Figure:
        """Each effect of a base case beside its sensitivity analyses. `outcome` is a title, or the name of
        one of its models. The default is the first."""
        with drawing(ax):
            return beside.sensitivity_figure(self.run, self.run.outcome(outcome))

    def outcomes(self, *, ax: Target = None) -> Figure:
        """The effects of each outcome's base case, side by side."""
        with drawing(ax):
            return beside.outcomes_figure(self.run)
