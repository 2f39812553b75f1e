"""What a model says about how it is to be shown: `order`, `chronology`, `focus`, and the doses that it asks
for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace

from mbdsl.data import Network
from mbdsl.data.trials import Treatment
from mbdsl.ir import Model
from mbdsl.ir.problems import InputError, Origin, Problem, Problems, error, suggest
from mbdsl.plan import Plan
from mbdsl.plan.comparable import check_comparable


def directed(model: Model, plan: Plan) -> Plan:
    """A label that this model lacks is passed over, as it may be meant for another that inherits it."""
    listed = [t for label in model.order for t in _meant(plan, label) if t in plan.tabulated]
    reference = [] if plan.tabulated[0] in listed else plan.tabulated[:1]
    curved = plan.consistent and bool(plan.level.effects.dosing)
    for effect in model.target_dose if curved and plan.scale.is_ratio else ():
        if effect <= 0:
            cause = f"the target {plan.scale.effect} must be above 0, not {effect:g}"
            raise error(cause, model.origin.of("target_dose"), "give the ratio itself, and not its log")
    origin = model.origin.of("equivalent_dose")
    equivalents = [_one(plan, label, origin) for label in model.equivalent_dose] if curved else []
    check_comparable(plan, [plan.trials.treatments[0], *filter(None, equivalents)], origin)
    questions = replace(
        plan.questions,
        outcome_title=model.outcome or "",
        base_case=model.base_case,
        order=tuple(dict.fromkeys([*reference, *listed, *plan.tabulated])) if listed else (),
        chronology=tuple(tuple(_meant(plan, label)) for label in model.chronology),
        focus=_one(plan, model.focus, model.origin.of("focus")) if model.focus is not None else None,
        target_effects=model.target_dose if curved else (),
        equivalents=tuple(dict.fromkeys(filter(None, equivalents))),
    )
    return replace(plan, questions=questions)


def _meant(plan: Plan, label: str) -> list[Treatment]:
    """An agent's name stands for all its doses, and a dose of a lumped agent for the agent."""
    with suppress(InputError):
        return [plan.treatment(label)]
    if label in plan.trials.doses:
        return [treatment for treatment in plan.tabulated if treatment.agent == label]
    lumped = zip(plan.trials.arm_labels, plan.trials.treatment.tolist(), strict=True)
    return list({plan.trials.treatments[treatment] for arm, treatment in lumped if arm == label})


def _one(plan: Plan, label: str, origin: Origin) -> Treatment | None:
    meant = _meant(plan, label)
    if len(meant) > 1:
        cause = f"model '{plan.name}' has several doses of {label}"
        raise error(cause, origin, f"name one, as in {meant[0].label}")
    return meant[0] if meant else None


def _labels(model: Model) -> Iterator[tuple[str, str]]:
    """Each with its statement."""
    yield from (("order", label) for label in model.order)
    yield from (("chronology", label) for label in model.chronology)
    yield from (("equivalent_dose", label) for label in model.equivalent_dose)
    if model.focus is not None:
        yield "focus", model.focus


def unknown_labels(models: Iterable[Model], known: Iterable[tuple[Plan, Network]]) -> list[Problem]:
    """The labels of these statements that are in none of the `known` models, even in rows left out."""
    known, problems = list(known), Problems()
    for model in models:
        for statement, label in _labels(model):
            if not any(_meant(plan, label) or label in network.left_out for plan, network in known):
                choices = dict.fromkeys(t.label for plan, _ in known for t in plan.tabulated)
                origin = model.origin.of(statement)
                problems.add(f"no model has a treatment '{label}'", origin, suggest(label, choices))
    return problems


def with_known_labels(model: Model, plan: Plan) -> Model:
    """Without the labels that only other models have, so that it can be run alone."""
    return model.replace(
        order=[label for label in model.order if _meant(plan, label)],
        chronology=[label for label in model.chronology if _meant(plan, label)],
        focus=model.focus if plan.questions.focus else None,
        equivalent_dose=[label for label in model.equivalent_dose if _meant(plan, label)],
    )
