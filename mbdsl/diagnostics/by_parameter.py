"""A check that is made of each treated parameter in its turn, as if that were an ordinary model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.parameters import alone, examined
from mbdsl.analysis.rows import Row
from mbdsl.diagnostics.refits import NotApplicable, Procedure, Refit

Finish = Callable[[Fitted, Mapping[Any, Refit]], Check]


def read_each(read: Callable[[Fitted], Row], fit: Fitted) -> Row:
    """What a refit shows of each parameter."""
    if not fit.plan.level.prefix:
        return read(fit)
    plans = {
        each.prefix: alone(fit.plan, fit.posterior, each, with_data=False) for each in examined(fit.plan)
    }
    return {"parameters": {name: read(Fitted(*own)) for name, own in plans.items()}}


def finish_each(finish: Finish, fit: Fitted, refits: Mapping[Any, Refit]) -> Check:
    """`refits` were read by `read_each`."""
    if not fit.plan.level.prefix:
        return finish(fit, refits)
    checks = {}
    for name, view in fit.views.items():
        rows = {
            key: each.row["parameters"][name] | {"converged": not each.failure}
            for key, each in refits.items()
        }
        checks[name] = finish(view, {key: each._replace(row=rows[key]) for key, each in refits.items()})
    return together(checks)


def of_each(prepare: Callable[[Fitted], Procedure], fit: Fitted) -> Procedure:
    """For a check that needs no refit."""
    if not fit.plan.level.prefix:
        return prepare(fit)
    return Procedure({}, partial(_made_of_each, prepare, fit))


def _made_of_each(prepare: Callable[[Fitted], Procedure], fit: Fitted, _: object) -> Check:
    checks = {}
    for name, view in fit.views.items():
        try:
            checks[name] = prepare(view).finish({})
        except NotApplicable as reason:
            checks[name] = Check(str(reason))
    return together(checks)


def together(checks: Mapping[str, Check]) -> Check:
    """`Fitted.of_parameter` takes it apart again."""
    fullest = max(checks.values(), key=lambda check: len(check.rows))
    verdicts = {name: check.verdict for name, check in checks.items()}
    verdict = " ".join(f"For {name}: {verdict}" for name, verdict in verdicts.items())
    return Check(
        verdict if fullest.rows or len(set(verdicts.values())) > 1 else fullest.verdict,
        [{"parameter": name, **row} for name, check in checks.items() for row in check.rows],
        ("parameter", *fullest.index),
        {
            "parameters": {
                name: {"verdict": check.verdict, "facts": check.facts} for name, check in checks.items()
            }
        },
        method=fullest.method and f"{fullest.method} This was done for {' and for '.join(checks)}.",
    )
