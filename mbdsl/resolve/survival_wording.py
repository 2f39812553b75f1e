"""A survival model in words."""

from collections.abc import Iterator
from dataclasses import replace

from mbdsl.data import Network
from mbdsl.ir import Model
from mbdsl.ir.hazards import SPLINE
from mbdsl.ir.problems import listing
from mbdsl.ir.treated import treated
from mbdsl.plan import Plan
from mbdsl.plan.questions import Passage
from mbdsl.resolve import treated_wording, wording
from mbdsl.resolve.likelihoods import Likelihood
from mbdsl.resolve.survival import hazard_of
from mbdsl.resolve.wording import Paragraph

SOURCES = {
    "intervals": (
        "Counts by interval were taken as interval-censored events, and patients who were lost in "
        "an interval "
        "as censored in its middle."
    ),
    "curves": (
        "Patients were reconstructed from digitised Kaplan-Meier curves and their numbers at risk (Guyot et "
        "al. 2012), and were then taken as observed."
    ),
}


class SurvivalWording:
    """It stands in for the modules that describe other models."""

    def __init__(self, network: Network) -> None:
        self.network = network

    def _spoken_of(self, model: Model, plan: Plan) -> Plan:
        """The steps of a spline are described together, with the hazard."""
        return replace(plan, predictors=plan.predictors[:1]) if model.hazard == SPLINE else plan

    def title(self, model: Model, plan: Plan) -> str:
        rest = treated_wording.title(model, self._spoken_of(model, plan)).split(", ")[2:]
        treats = [f"treating {listing(model.treats)}"] if plan.level.prefix else []
        return ", ".join([f"{model.hazard} hazard", *treats, *rest])

    def notation(
        self, model: Model, plan: Plan, likelihood: Likelihood, whole: bool = False
    ) -> Iterator[Paragraph]:
        form, times, hazard = hazard_of(model, self.network)
        sentences = ["Here θ is the level of an arm, and a higher level means that events come sooner."]
        if "T" in hazard.notation:
            sentences.append(f"T is {times.centre:g}, the median of the patients' times.")
        if set(form.shapes) - set(treated(model)):
            sentences.append("Each study had its own value of any shape that treatment did not act on.")
        yield (
            Passage(f"{likelihood.outcomes.sentences} {hazard.words}"),
            Passage(hazard.notation, True),
            Passage(" ".join(sentences)),
        )
        if plan.level.prefix:
            yield from treated_wording.notation(model, self._spoken_of(model, plan), likelihood, whole)
            return
        plain = replace(likelihood, outcomes=replace(likelihood.outcomes, sentences=""))
        for paragraph in wording.equations(plan, plain):
            yield tuple(passage for passage in paragraph if passage.text)
        if whole:
            yield from wording.of_effects(model, plan)

    def methods(self, model: Model, plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
        yield from wording.opening(model, plan)
        given = {data.holds for data in model.data}
        yield from ((Passage(sentence),) for holds, sentence in SOURCES.items() if holds in given)
        yield from self.notation(model, plan, likelihood, whole=True)
        yield from wording.of_answers(model, plan)
