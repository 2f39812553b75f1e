"""A model with treated parameters in words. Each parameter is described as an ordinary model is."""

from collections.abc import Iterator
from dataclasses import replace

from mbdsl.ir import Model
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import listing
from mbdsl.ir.times import correlation_gap, find_time_curve
from mbdsl.ir.treated import RHO, part
from mbdsl.plan import Plan
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.questions import Passage
from mbdsl.resolve import wording
from mbdsl.resolve.likelihoods import Likelihood
from mbdsl.resolve.prose import formula_words
from mbdsl.resolve.wording import Paragraph


def parts(model: Model, plan: Plan) -> Iterator[tuple[Model, Plan]]:
    """For each treated parameter, its own statements, and the plan with that parameter leading."""
    if not plan.level.prefix:
        yield model, plan
        return
    for predictor in plan.treated:
        yield part(model, predictor.prefix), plan.led_by(predictor)


def title(model: Model, plan: Plan) -> str:
    """What only some parameters have is followed by their names."""
    having: dict[str, list[str]] = {}
    for own, alone in parts(model, plan):
        for words in wording.title(own, alone).split(", "):
            having.setdefault(words, []).append(alone.level.prefix)
    every = [predictor.prefix for predictor in plan.treated]
    said = [words if names == every else f"{words} on {listing(names)}" for words, names in having.items()]
    if model.time:
        said.append("times split" if plan.course and plan.course.only else f"{model.time} time course")
        said += [f"treating {listing(every)}"] if model.treats else []
        said += [f"{model.correlation} correlation".replace("none", "no")] if model.correlation else []
        own_fixes = (fix for fix in model.fix if fix.parameter not in model.effect_parameters)
        said += [f"{fix.parameter} = {number_text(fix.value)}" for fix in own_fixes]
    return ", ".join(said)


def _scale(predictor: Predictor) -> str:
    return f"the log of {predictor.prefix}" if predictor.positive else predictor.prefix


def _of_parameters(model: Model, plan: Plan, likelihood: Likelihood, whole: bool) -> Iterator[Paragraph]:
    """One paragraph for the parameters that are modelled alike. Only the `whole` holds text of the user's."""
    outcomes = replace(likelihood.outcomes, sentences="", distribution="")
    plain = replace(likelihood, outcomes=outcomes, notation="P_{ik}", explanation="")
    alike: dict[Paragraph, list[Predictor]] = {}
    for own, alone in parts(model, plan):
        paragraphs = list(wording.equations(alone, plain))
        paragraphs += wording.of_effects(own, alone) if whole else []
        passages = tuple(passage for paragraph in paragraphs for passage in paragraph if passage.text)
        alike.setdefault(passages, []).append(alone.level)
    for passages, predictors in alike.items():
        names = listing(map(_scale, predictors), most=len(predictors))
        if plan.course and plan.course.only:
            words = "The value P of g at each time had its own network meta-analysis, and all had one τ."
        elif predictors[1:]:
            words = (
                f"Each of {names} depended on treatment, and had its own network meta-analysis, as P below."
            )
        else:
            words = f"In arm k of study i, {names} depended on treatment, and is P below."
        yield Passage(words), *passages
    if len(plan.treated) > 1 and sum(p.heterogeneity is not None for p in plan.treated) > 1:
        yield (Passage("The random effects of different parameters were independent."),)


def _time_course(model: Model, plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
    def timed(equation: str) -> Passage:
        return Passage(equation.replace("_{ik}", "_{ik}(t)"), True)

    curve = find_time_curve(model.time or "", model.curves)
    if not plan.gives_contrasts.all():
        yield (
            Passage(likelihood.outcomes.sentences.replace("of study i", "of study i at time t")),
            timed(likelihood.outcomes.distribution),
            Passage(f"{timed(likelihood.notation).text} = a_{{i}} + g_{{ik}}(t)", True),
            Passage(
                f"{likelihood.explanation} The start a of each study was unrelated to that of any other, and "
                "was 0 if its means were changes from baseline.".strip()
            ),
        )
    if plan.gives_contrasts.any():
        yield (Passage("A published contrast at time t estimated the difference between two arms' g(t)."),)
    if curve and (not curve.described or curve.described.startswith("g = ")):
        words = f"The curve g was 0 at time 0, and had this form at a later time {curve.dose}."
        yield (
            Passage(words),
            Passage(curve.described or f"g = {formula_words(curve.formula, raised=True)}", True),
        )
    elif curve:
        yield (Passage(f"The curve g was 0 at time 0, and was {curve.described}."),)
    names = [plan.variable[s].name for s in plan.blocks[0].symbols if plan.variable[s].name != RHO]
    sentences = [f"The whole network had one value of {listing(names)}."] if names else []
    fixes = (fix for fix in model.fix if fix.parameter not in model.effect_parameters)
    sentences += [f"{fix.parameter} was fixed at {number_text(fix.value)}." for fix in fixes]
    if model.correlation == "none":
        sentences.append("An arm's results at different times were taken to be independent.")
    elif model.correlation:
        gap = correlation_gap(model.correlation)
        power = f", to the power of their distance in time over {number_text(gap)}" if gap else ""
        sentences.append(f"An arm's results at two times had correlation rho{power}.")
    if sentences:
        yield (Passage(" ".join(sentences)),)


def notation(model: Model, plan: Plan, likelihood: Likelihood, whole: bool = False) -> Iterator[Paragraph]:
    """A new kind of model adds the paragraphs of its likelihood here."""
    if model.time:
        yield from _time_course(model, plan, likelihood)
    yield from _of_parameters(model, plan, likelihood, whole)


def methods(model: Model, plan: Plan, likelihood: Likelihood) -> Iterator[Paragraph]:
    yield from wording.opening(model, plan)
    yield from notation(model, plan, likelihood, whole=True)
    yield from wording.of_answers(model, plan)
