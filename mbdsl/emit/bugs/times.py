"""A time course's effects in BUGS: the plan's own query, printed from its equations."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mbdsl.emit.bugs.formulas import SCALAR, Printer, Shape
from mbdsl.emit.bugs.links import simplified
from mbdsl.emit.bugs.text import Statement
from mbdsl.plan import Plan
from mbdsl.plan.course import TIME
from mbdsl.plan.equations import Datum, Equations
from mbdsl.plan.formulas import Formula, formula, names_in, substituted
from mbdsl.plan.prediction import new_study

NEW = "new_"  # in front of the names of the query's own arrays


def timed_nodes(plan: Plan) -> dict[str, float]:
    """`d` is at the time of the answers, and the others at those of `predict at time`. Without a curve, each
    time has its own parameter already."""
    if not (plan.course and plan.level.prefix and plan.has_effects):
        return {}
    others = (
        time for time in dict.fromkeys(plan.questions.times) if time != plan.time and not plan.course.only
    )
    return {"d": plan.time} | {f"d_{number}": time for number, time in enumerate(others, 1)}


def _references(printer: Printer) -> dict[str, Formula]:
    """Each predictor's value under the reference. It cancels unless a non-linear parameter is treated."""
    plan = printer.plan
    if not (plan.course and plan.course.needs_baseline):
        return {each.named("mu"): 0.0 for each in plan.predictors}
    study, values = plan.trials.study[plan.baseline_arms[0]], dict[str, Formula]()
    # That study's arms of the reference come first.
    arms = f"{study + 1},1:{len(plan.baseline_arms)}"
    for each in plan.predictors:
        values[each.named("mu")] = name = each.named("baseline")
        printer.shapes[name] = Shape(SCALAR)
        printer.renamed[name] = f"mean({printer.element(each.named('eta'), arms)})"
    return values


def effects_at_times(printer: Printer) -> Iterator[Statement]:
    plan = printer.plan
    if not (nodes := timed_nodes(plan)):
        return
    assert plan.course
    query = new_study(plan, plan.tabulated[1:], plan.questions.effects_at)
    typical = Equations(
        replace(query, predictors=tuple(replace(p, heterogeneity=None) for p in query.predictors))
    )
    own = {name: NEW + name for name in (*typical.data, *(each.name for each in typical.equations))}
    for name, (values, dimension, meaning) in typical.data.items():
        values = values.reshape(()) if dimension == "study" else values
        printer.know(own[name], Datum(values, "new", f"in a new study, {meaning}"))
    names = {**own, **_references(printer)}
    formulas = {own[name]: substituted(whole, names) for name, whole, _ in typical.equations}

    def defined(name: str) -> Iterator[Statement]:
        if name not in printer.shapes:
            for needed in names_in(formulas[name]):
                yield from defined(needed)
            yield from printer.define(name, formulas[name])

    etas = {each.name: own[each.named("eta")] for each in plan.predictors}
    for node, time in nodes.items():
        when = printer.know(f"{node}_time", Datum(np.array(time), None, f"the time that {node} is for"))
        steps = {
            name: f"{node}_{'curve' if name == plan.course.effect else name}"
            for name, *_ in plan.course.equations
        }
        for name, whole, _ in plan.course.equations:
            formulas[steps[name]] = simplified(substituted(whole, {**steps, **etas, TIME: when}))
        formulas[node] = formula("curve - curve[first]", curve=f"{node}_curve", first=own["first_arm"])
        yield from defined(node)
    yield from printer.helpers()
