"""Sensitivity to the priors: the fit with each one half as wide, and twice as wide."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.analysis.rows import Row
from mbdsl.data.arithmetic import Array
from mbdsl.diagnostics.conclusions import Conclusions, interval, moved
from mbdsl.diagnostics.refits import Procedure, Refit, refit, trusted
from mbdsl.diagnostics.reweighting import Parent, Reading
from mbdsl.ir.problems import listing
from mbdsl.plan import Plan
from mbdsl.plan.priors import Prior
from mbdsl.plan.rewrites import with_priors
from mbdsl.plan.variables import Variable, joint_log_prior
from mbdsl.sampling import Worker

CHANGES = {"halved": 0.5, "doubled": 2.0}
LEANINGS = {"leaning low": (1.0, 3.0), "leaning high": (3.0, 1.0)}  # beta priors, with means of 1/4 and 3/4
# Each is about five times its Monte Carlo error at an ESS of 1000.
MARKED_SHIFT, MARKED_RATIO = 0.25, 1.25
MOST_WIDENING = 1.12  # that reweighting may report. It is well short of what is marked
METHOD = (
    "The spread of each prior was halved, and doubled, by reweighting the draws or, where the weights were "
    "too uneven, by refitting the model."
)


def prepare(fit: Fitted) -> Procedure:
    tasks = {}
    for each in (fit, fit.baseline) if fit.baseline else (fit,):
        parent = Parent.of(each)
        # SDs come first, as they matter most often.
        variables = sorted(_with_own_priors(each.plan), key=lambda variable: variable.role != "sd")
        for name in dict.fromkeys(
            _name(each.plan, v) for v in variables if each is fit or v.symbol not in fit.plan.variable
        ):
            for change, changed in _changes(each.plan, name).items():
                plan = each.plan
                for own in {v.name for v in variables if _name(plan, v) == name}:
                    plan = with_priors(plan, own, changed)
                title, read = f"with the prior on {name} {change}", partial(_read, name, change)
                tasks["prior", name, change] = partial(_changed, parent, plan, title, read)
    return Procedure(tasks, partial(_finish, fit))


def _name(plan: Plan, variable: Variable) -> str:
    """As a spec states its prior. Without a curve, one prior serves all the times."""
    times = plan.treated if plan.course and plan.course.only else ()
    prefixes = (each.key("") for each in times if variable.symbol.startswith(each.named("")))
    return variable.name.removeprefix(next(prefixes, ""))


def _changed(parent: Parent, plan: Plan, title: str, read: Reading, worker: Worker) -> Refit:
    log_weights = _log_weights(parent.fit, plan)
    if log_weights is not None and (row := parent.reweighted(plan, log_weights, read, MOST_WIDENING)):
        return Refit(row | {"refitted": False, "converged": True}, "")
    return refit(
        title, lambda: plan, lambda fit: read(parent.conclusions, fit) | {"refitted": True}, None, worker
    )


def _log_weights(parent: Fitted, plan: Plan) -> Array | None:
    """The new prior over the old one, in each draw. None if the draws of a changed variable were not kept, or
    if its new prior allows values that the old one ruled out."""
    log_weights = np.zeros(parent.posterior.size)
    for old, new in zip(parent.plan.variables, plan.variables, strict=True):
        if old.priors == new.priors:
            continue
        before, after = (np.transpose([prior.support for prior in each.priors]) for each in (old, new))
        if not old.reported or (after[0] < before[0]).any() or (after[1] > before[1]).any():
            return None
        log_weights += joint_log_prior(new, parent.draws) - joint_log_prior(old, parent.draws)
    return log_weights if np.isfinite(log_weights).any() else None


def _changes(plan: Plan, name: str) -> dict[str, Callable[[Prior], Prior]]:
    """A uniform prior on all of a correlation's range cannot be made wider, and a narrower one only rules
    values out. So it is made to lean each way."""
    symbols = (block.serial.symbol for block in plan.blocks if block.serial)
    rho = next((plan.variable[each] for each in symbols if each and plan.variable[each].name == name), None)
    if not rho or rho.priors[0].family != "uniform":
        return {change: partial(widened, factor=factor) for change, factor in CHANGES.items()}
    if rho.priors[0].numbers == (0, 1):
        return {
            change: partial(Prior._replace, family="beta", arguments=shapes)
            for change, shapes in LEANINGS.items()
        }
    low, high = rho.priors[0].numbers
    middle, half = (low + high) / 2, (high - low) / 2
    ends = {
        change: (max(middle - k * half, 0.0), min(middle + k * half, 1.0)) for change, k in CHANGES.items()
    }
    return {change: partial(Prior._replace, arguments=each) for change, each in ends.items()}


def _with_own_priors(plan: Plan) -> list[Variable]:
    """The steps of a spline are standardised, and their SD has the prior."""
    steps = plan.survival.smoothed if plan.survival else ()
    own = (variable for variable in plan.variables if not all(prior.parents for prior in variable.priors))
    return [variable for variable in own if variable.symbol not in steps or variable.role == "sd"]


def widened(prior: Prior, factor: float) -> Prior:
    """The same family and centre, with its spread multiplied. A uniform prior stretches from its point
    nearest 0."""
    *rest, last = prior.numbers
    match prior.family:
        case "exponential":
            arguments = [last / factor]
        case "gamma" | "beta":
            arguments = [value / factor**2 for value in prior.numbers]
        case "uniform":
            anchor = min(max(0, rest[0]), last)
            arguments = [anchor + factor * (end - anchor) for end in prior.numbers]
        case _:
            arguments = [*rest, last * factor]
    return prior._replace(arguments=tuple(arguments))


def _read(name: str, change: str, before: Conclusions, fit: Fitted) -> Row:
    variables = [variable for variable in _with_own_priors(fit.plan) if _name(fit.plan, variable) == name]
    # A study's positive shape is named for itself, but its variable is its log.
    logged = {p.baselines.symbol for p in fit.plan.predictors if p.baselines and p.positive and not p.treated}
    priors = {
        str(prior._replace(family="lognormal") if variable.symbol in logged else prior)
        for variable in variables
        for prior in variable.priors
        if not prior.parents
    }
    row: Row = {"parameter": name, "change": change, "prior": priors.pop() if len(priors) == 1 else None}
    row |= moved(before, fit)
    if len(variables) == variables[0].size == 1 and variables[0].reported:
        row |= interval(fit.draws[variables[0].symbol], "own")
    return row


def _finish(fit: Fitted, refits: Mapping[tuple[str, str, str], Refit]) -> Check:
    rows, dropped = trusted(refits)
    effects: dict[str, str] = {}
    selves: dict[str, None] = {}
    for row in rows:
        name = row["parameter"]
        if row.get("best_changes"):
            effects[name] = "{change}, it makes {best} the best".format_map(row)
        elif abs(row["shift"]) > MARKED_SHIFT:
            effects.setdefault(
                name, "{change}, it moves {moves_most} by {shift:+.1f} posterior SDs".format_map(row)
            )
        elif _is_marked(row["width_ratio"]):
            how = "{change}, it makes the interval of {widens_most} {width_ratio:.1f} times as wide"
            effects.setdefault(name, how.format_map(row))
        if (was := fit.summaries.get(name)) and "own" in row:
            ratio = (row["own_upper"] - row["own_lower"]) / (was["upper"] - was["lower"])
            if abs(row["own"] - was["median"]) > 2 * MARKED_SHIFT * was["sd"] or _is_marked(ratio):
                selves[name] = None
    if effects:
        sentences = [
            (
                "The conclusions depend on the prior on "
                f"{listing(f'{name} ({how})' for name, how in effects.items())}."
            )
        ]
    else:
        sentences = [
            f"Halving or doubling the spread of any one prior moves no effect by over {MARKED_SHIFT} "
            "posterior SDs, and changes no interval's width by over a quarter."
        ]
    if selves:
        sentences.append(f"Changing its own prior moves the estimate of {listing(selves)}.")
    method = METHOD
    if any(row["change"] in LEANINGS for row in rows):
        leaning = "In place of its uniform prior, rho was given beta(1, 3) and beta(3, 1)."
        sentences.append(f"{leaning} No other prior was given another shape or centre.")
        method += f" {leaning}"
    else:
        sentences.append("Priors of another shape or centre were not tried.")
    every, facts = [each.row for each in refits.values()], {"depends_on": list(effects)}
    return Check(" ".join([*sentences, *dropped]), every, ("parameter", "change"), facts, method=method)


def _is_marked(ratio: float) -> bool:
    return max(ratio, 1 / ratio) > MARKED_RATIO
