"""Things about a model that are legal, but that the user may not expect."""

from collections.abc import Iterator

from mbdsl.data import Network
from mbdsl.ir.model import Model
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.plan.population import extrapolations, values_at
from mbdsl.resolve.bias import weight_remarks
from mbdsl.resolve.study_baseline import baseline_remarks


def remarks(model: Model, network: Network, plan: Plan) -> Iterator[str]:
    effects, modifiers, risk = plan.level.effects, plan.level.regressions, plan.level.risk
    yield from extrapolations(modifiers, {})
    yield from extrapolations(modifiers, values_at(plan, plan.questions.population), model.origin)
    yield from baseline_remarks(plan)
    yield from weight_remarks(model, network)
    if plan.omitted:
        names = listing(network.studies[study] for study in sorted(plan.omitted))
        yield (
            "A trial with no events, or with nothing but events, says nothing of a difference between its "
            "arms. So the fit and its count of points leave out "
            f"{counted(len(plan.omitted), 'trial')}: {names}."
        )
    if risk and model.reference is None and network.treatments[0].dose != 0:
        yield f"Baseline risk is the outcome under {network.treatments[0].label}, which every study has."
    if risk and not plan.consistent and not network.has_reference[risk.acts_in(network)].all():
        yield "Without consistency, baseline risk modifies nothing in the studies that lack the reference."
    if modifiers and any("intercept" not in on.curve.parameters for on in effects.dosing.values()):
        yield (
            f"In model '{model.name}' a covariate shifts every dose alike, so a curve runs through 0 only at "
            "the centre. Another centre is another model, and a curve that fits badly can pass for a slope."
        )
    if any(on.curve.stepped for on in effects.dosing.values()):
        yield (
            f"The monotone curves of model '{model.name}' assume that every dose has an effect of "
            "one sign. So "
            "an interval that excludes no effect cannot show that there is an effect, and the doses rank in "
            "order whatever the data say. To test for an effect, use 'dose split' or a curve such as emax."
        )
    about_d = "d" in [fix.parameter for fix in model.fix] + [prior.name for prior in model.priors]
    if effects.dosing and "d" in effects.sources and network.treatments[0].dose != 0 and about_d:
        yield (
            f"In model '{model.name}', 'fix d' and 'prior d' are about effects against placebo, "
            "not the reference."
        )
    uncurved = [
        agent for agent, _ in model.predict_at_for if agent not in {*effects.dosing, *network.left_out}
    ]
    if effects.dosing and uncurved:
        yield (
            f"In model '{model.name}' there is no curve for {listing(uncurved)}, so 'predict at' gives "
            "nothing there."
        )
