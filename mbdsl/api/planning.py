"""The expected value of sample information: what a planned trial is worth to a decision.

Net benefit is regressed on what the trial would find under each joint draw (Strong et al. 2015, Med Decis
Making 35:570), in the same way as for the EVPPI.
"""

from collections.abc import Iterator, Sequence

from mbdsl.analysis import Fitted
from mbdsl.analysis.rows import Row
from mbdsl.decision import Appraised
from mbdsl.decision.information import partial_values
from mbdsl.ir import Decision, Origin, Spec
from mbdsl.ir.problems import choose, error, listing
from mbdsl.simulation import Trial
from mbdsl.simulation.summaries import trial_summaries
from mbdsl.simulation.trial import add_trial


def decision_to_inform(spec: Spec, name: str, model: str | None) -> tuple[Decision, str]:
    """With the model that the trial adds to."""
    decisions, place = {decision.name: decision for decision in spec.decisions}, Origin(spec.origin.file)
    choose(name, decisions, "decision", place)
    decision = decisions[name]
    if not decision.thresholds:
        cause = f"decision '{name}' has no threshold, so a trial has no value to it"
        raise error(cause, decision.origin, "give it cost, benefit and threshold")
    if not decision.models:
        raise error(f"decision '{name}' uses no model, so no trial can inform it", decision.origin)
    hint = f"choose with --model: {listing(decision.models, 'or')}"
    if model is None and len(decision.models) > 1:
        raise error(
            f"a trial adds to one model, and decision '{name}' uses {len(decision.models)}", place, hint
        )
    if model is not None and model not in decision.models:
        raise error(f"decision '{name}' does not use model '{model}'", place, hint)
    return decision.replace(solve=()), model or decision.models[0]


def sample_values(appraised: Appraised, fit: Fitted, trials: Sequence[Trial]) -> Iterator[Row]:
    """`fit` supplies the trials' baselines. Their effects come from the decision's own draws of its model."""
    if not appraised.converged:
        raise error(
            f"decision '{appraised.decision.name}' rests on a fit that is not trustworthy",
            hint="see mbdsl run",
        )
    evaluation, choices = appraised.evaluation, appraised.choices
    ceilings = partial_values(evaluation.taken[fit.name], *appraised.outcomes, choices)
    for trial in trials:
        found = trial_summaries(
            add_trial(fit, trial), trial, appraised.fits[fit.name].estimates, evaluation.size
        )
        values = partial_values(found, *appraised.outcomes, choices)
        for choice, (value, noise), (ceiling, _) in zip(choices, values, ceilings, strict=True):
            row = {"size": trial.size, "threshold": choice.threshold, "evsi": value, "mcse": noise}
            yield row | {"evppi": ceiling, "evpi": choice.evpi} | appraised.for_population("evsi", value)
