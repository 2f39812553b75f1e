"""Patient rows and populations in words."""

from collections.abc import Iterator

import numpy as np

from mbdsl.data.margins import BERNOULLI, CONSTANT
from mbdsl.ir import Model
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.problems import listing
from mbdsl.plan import Plan
from mbdsl.plan.design import blind_directions, hidden
from mbdsl.plan.predictors import Modifier
from mbdsl.plan.questions import Passage
from mbdsl.plan.units import SQUARES, SUMMARY
from mbdsl.resolve.wording import Paragraph

SPREAD_RATIO = 5


def patient_title(model: Model, plan: Plan) -> Iterator[str]:
    regressed = {each.column for each in model.regress}
    if adjusted := [each.column for each in model.adjust if each.column not in regressed]:
        yield f"adjusted for {listing(adjusted)}"


def patient_methods(plan: Plan, whole: bool = False) -> Iterator[Paragraph]:
    """Unless it is `whole`, it holds no text of the user's."""
    block, adjustment = plan.blocks[0], plan.adjustment
    if block.totals:
        words = (
            "Where a trial gave patient rows, each patient had that likelihood, with his or her own outcome."
        )
        if any(each.name == SQUARES for each in block.equations):
            words += " Each such arm had its own residual SD, with a flat prior on its log."
        yield (Passage(words),)
    if not adjustment:
        return
    names = f" ({listing((each.label for each in adjustment.covariates), most=100)})" if whole else ""
    yield (
        Passage(
            f"Covariates x{names} acted on each patient j, by multilevel network meta-regression (Phillippo "
            "et al. 2020). Each had a prognostic slope b under every treatment, to which an effect modifier "
            "added its slope β. An arm's own predictor η, as above, was that at its study's mean covariates."
        ),
        Passage("η_{i, k, j} = η_{ik} + Σ (b + β_{k}) (x_{j} \u2212 mean(x_{i}))", True),
    )
    if any(units.name == SUMMARY for units in block.units):
        averaged = "each patient's likelihood" if plan.survival else "an arm's expected outcome"
        yield (
            Passage(
                f"Where only summaries of the covariates were known, {averaged} was averaged over their "
                "distribution in the arm. They were joined by a Gaussian copula, with the rank correlations "
                "of the patient rows within studies. The average was taken over quasi-random points, enough "
                "that its error could move no estimate by more than the Monte Carlo error did."
            ),
        )
    if whole and plan.consistent:
        yield (
            Passage(
                "A conditional effect in a population was the effect at its mean covariates. An absolute "
                "outcome was the average over its patients, and a marginal effect compared two such averages."
            ),
        )


def _between_studies(plan: Plan, modifier: Modifier) -> list[str]:
    """The keys of the slopes that the patient rows do not show. They show a slope's difference from
    another's, if each has an arm in which the covariate varies."""
    variable = plan.variable[modifier.symbol]
    columns = modifier.columns[:, np.asarray(modifier.covariate.seen)[plan.trials.study] & ~plan.omitted_arms]
    counts = (columns[..., None] == np.arange(variable.size)).sum(axis=0)
    is_hidden = hidden(np.eye(variable.size), blind_directions(1.0 * (counts - counts[:1])))
    return [key for key, lost in zip(variable.keys, is_hidden, strict=True) if lost]


def _borrowing(plan: Plan, modifier: Modifier) -> list[str]:
    """The agents that have no patient rows, and take a slope from an agent that has."""
    trials, is_seen = plan.trials, np.asarray(modifier.covariate.seen)[plan.trials.study]
    agents = np.array([each.agent for each in trials.treatments])[trials.treatment]
    shown = np.setdiff1d(modifier.columns[:, is_seen], [modifier.slope.size])
    takes = np.isin(modifier.columns, shown).any(axis=0) & ~np.isin(agents, agents[is_seen])
    return [] if modifier.summed else agents[takes].tolist()


def _unlike_spreads(plan: Plan) -> Iterator[str]:
    """Papers often print the SE of a mean where an SD is expected."""
    assert plan.adjustment
    adjustment, samples = plan.adjustment, list(filter(None, plan.adjustment.samples))
    for place, covariate in enumerate(adjustment.covariates):
        usual = np.sqrt(
            np.average([each.margins[place].sd ** 2 for each in samples], 0, [each.size for each in samples])
        )
        studies = dict.fromkeys(
            plan.trials.studies[study]
            for study, margins in zip(plan.trials.study, adjustment.margins, strict=True)
            if margins
            and margins[place].family not in (CONSTANT, BERNOULLI)
            and not 1 / SPREAD_RATIO < margins[place].sd / usual < SPREAD_RATIO
        )
        if studies:
            yield (
                f"The SD of {covariate.label} in {listing(studies)} differs over {SPREAD_RATIO}-fold from "
                f"the {usual:.2g} of the patient rows. Check that it is an SD, and not an SE or a variance."
            )


def patient_remarks(model: Model, plan: Plan) -> Iterator[str]:
    if not plan.adjustment:
        if plan.has_patients and model.populations and plan.consistent and model.covariates:
            yield f"No covariate of model '{model.name}' differs between patients, so it has no populations."
        return
    modifiers = plan.level.regressions
    keys, borrowed = list[str](), list[str]()
    for modifier in modifiers:
        variable = plan.variable[modifier.symbol]
        unseen = _between_studies(plan, modifier) if modifier.covariate.of_patients else variable.keys
        # An exchangeable slope also learns from any of the others that the patient rows show.
        (borrowed if variable.exchangeable and len(unseen) < variable.size else keys).extend(unseen)
    if borrowed:
        yield (
            f"No patient rows show {listing(borrowed)}, so {'each' if borrowed[1:] else 'it'} rests on the "
            "slopes that it is exchangeable with, and on differences between studies."
        )
    if keys:
        yield (
            f"No patient rows show {listing(keys)}, so {'each' if keys[1:] else 'it'} rests on differences "
            "between studies alone. Those may come from anything else that differs between the studies."
        )
    borrowing = dict.fromkeys(
        name for m in modifiers if m.covariate.of_patients for name in _borrowing(plan, m)
    )
    if borrowing:
        yield (
            f"In model '{model.name}' the effect of {listing(borrowing)} is assumed to change with the "
            "covariates as that of some other treatment does, for want of patient rows that show it."
        )
    yield from _unlike_spreads(plan)
    if far := [each.name for each in plan.adjustment.populations if each.is_far]:
        yield (
            f"In model '{model.name}' few or none of the patient rows are like the patients of "
            f"{listing(far)}, so the slopes are extrapolated to them. Check that the covariates have the "
            "same units and definitions everywhere."
        )
    own = plan.adjustment.by_name[str(plan.questions.population[POPULATION])].study
    if model.baseline and own is not None and own != plan.baseline_study:
        yield f"The answers are for study {plan.trials.studies[own]}, so they take its own baseline."
