"""Sensitivity to the priors: refits with each one half as wide, and twice as wide."""

from collections.abc import Mapping
from functools import partial

from mbdsl.analysis import Fit
from mbdsl.analysis.check import Check
from mbdsl.analysis.contrasts import Row
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.program import Program, emit
from mbdsl.compiler.rewrites import with_priors
from mbdsl.diagnostics.refits import Conclusions, Plan, Refit, interval, moved, refit, trusted
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import listing

CHANGES = {"halved": 0.5, "doubled": 2.0}
# Each is about five times its Monte Carlo error at an ESS of 1000.
MARKED_SHIFT, MARKED_RATIO = 0.25, 1.25


def plan(fit: Fit) -> Plan:
    tasks = {}
    for own in (fit, *([fit.baseline] if fit.baseline else [])):
        before, unknowns = Conclusions.of(own), own.lowered.unknowns
        # SDs first: they matter most often.
        names = dict.fromkeys(p.name for p in sorted(unknowns, key=lambda p: p.kind != "sd") if not p.pool)
        for name, change in (
            (name, change) for name in names for change in CHANGES if own is fit or name != "gap"
        ):
            rewrite, read = (
                partial(_program, own.lowered, name, CHANGES[change]),
                partial(_read, before, name, change),
            )
            tasks["prior", name, change] = partial(
                refit, f"with the prior on {name} {change}", rewrite, read, None
            )
    return Plan(tasks, partial(_finish, fit))


def widened(prior: Distribution, factor: float) -> Distribution:
    """The same family and centre, with its spread multiplied. A uniform one stretches from its point
    nearest 0."""
    *rest, last = prior.arguments
    match prior.family:
        case "exponential":
            arguments = [last / factor]
        case "gamma" | "beta":
            arguments = [value / factor**2 for value in prior.arguments]
        case "uniform":
            anchor = min(max(0, rest[0]), last)
            arguments = [anchor + factor * (end - anchor) for end in prior.arguments]
        case _:
            arguments = [*rest, last * factor]
    return prior.replace(arguments=arguments)


def _program(lowered: Lowered, name: str, factor: float) -> Program:
    return emit(with_priors(lowered, name, partial(widened, factor=factor)))


def _read(before: Conclusions, name: str, change: str, fit: Fit) -> Row:
    own = [parameter for parameter in fit.lowered.unknowns if parameter.name == name and not parameter.pool]
    priors = {str(prior) for parameter in own for prior in parameter.priors}
    row: Row = {
        "parameter": name,
        "change": change,
        "prior": priors.pop() if len(priors) == 1 else None,
    }
    alone = len(own) == len(own[0].elements) == 1 and name != "mu"
    return row | moved(before, fit) | (interval(fit.pooled, own[0].symbol, "own") if alone else {})


def _finish(fit: Fit, refits: Mapping[tuple[str, str, str], Refit]) -> Check:
    rows, dropped = trusted(refits)
    effects: dict[str, str] = {}
    selves: dict[str, None] = {}
    for row in rows:
        name, ratio = row["parameter"], row["width_ratio"]
        if row.get("best_changes"):
            effects[name] = "{change}, it makes {best} the best".format_map(row)
        elif abs(row["shift"]) > MARKED_SHIFT:
            effects.setdefault(
                name, "{change}, it moves {moves_most} by {shift:+.1f} posterior SDs".format_map(row)
            )
        elif max(ratio, 1 / ratio) > MARKED_RATIO:
            effects.setdefault(
                name,
                "{change}, it makes the interval of {widens_most} {width_ratio:.1f} times as wide".format_map(
                    row
                ),
            )
        if (was := fit.summaries.get(name)) and "own" in row:
            ratio = (row["own_upper"] - row["own_lower"]) / (was["upper"] - was["lower"])
            if (
                abs(row["own"] - was["median"]) > 2 * MARKED_SHIFT * was["sd"]
                or max(ratio, 1 / ratio) > MARKED_RATIO
            ):
                selves[name] = None
    if effects:
        verdict = (
            "The conclusions depend on the prior on "
            f"{listing(f'{name} ({how})' for name, how in effects.items())}."
        )
    else:
        verdict = (
            "Halving or doubling the spread of any one prior moves no effect by over "
            f"{MARKED_SHIFT} posterior SDs, "
            "and changes no interval's width by over a quarter."
        )
    verdict += f" The estimate of {listing(selves)} itself follows its prior." * bool(selves)
    verdict += " Priors of another shape or centre were not tried."
    return Check(verdict + dropped, [found.row for found in refits.values()], ("parameter", "change"))
