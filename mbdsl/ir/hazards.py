"""The `hazard` statement: the families of a survival model, and the parameters that each gives an arm."""

from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

from mbdsl.ir.curves import form_parts
from mbdsl.ir.problems import Origin, Problems, choose, error, listing

if TYPE_CHECKING:
    from mbdsl.ir.model import Model

SURVIVAL, SHAPE, SPLINE, SMOOTHING = "survival", "shape", "spline", "smoothing"
ACCELERATED = ("lognormal", "loglogistic", "gengamma")
HAZARDS = ("exponential", "weibull", "gompertz", "piecewise", "fractional", SPLINE, *ACCELERATED)
MAX_CUTS, MAX_POWER = 12, 3
INNER_KNOTS = 7  # of the cubic spline, which then has 11 coefficients, and 10 steps between them


class HazardForm(NamedTuple):
    name: str
    arguments: tuple[float, ...] = ()

    @property
    def shapes(self) -> tuple[str, ...]:
        """An arm's parameters besides its level."""
        counts = {"piecewise": len(self.arguments), "fractional": len(self.arguments)}
        counts |= {"exponential": 0, SPLINE: INNER_KNOTS + 3}
        if self.name in counts:
            return tuple(f"{SHAPE}{number}" for number in range(1, counts[self.name] + 1))
        return (SHAPE, "skew") if self.name == "gengamma" else (SHAPE,)

    @property
    def positive(self) -> frozenset[str]:
        return frozenset([SHAPE] if self.name in ("weibull", *ACCELERATED) else ())


def find_hazard(form: str, origin: Origin | None = None) -> HazardForm:
    name, given = form_parts(form)
    choose(name, HAZARDS, "hazard", origin or Origin())
    if given and name not in ("piecewise", "fractional"):
        raise error(f"{name} takes no arguments", origin, f"write 'hazard {name}'")
    try:
        numbers = tuple(map(float, given))
    except ValueError:
        numbers = ()
    rising = all(earlier < later for earlier, later in pairwise([0, *numbers, 1e12]))
    if name == "piecewise" and not (0 < len(numbers) <= MAX_CUTS and rising):
        cause = f"piecewise takes 1 to {MAX_CUTS} cut points, as rising times above 0 in the data's units"
        raise error(cause, origin, "as in piecewise(12, 24)")
    if name == "fractional" and not (len(numbers) in (1, 2) and all(abs(p) <= MAX_POWER for p in numbers)):
        cause = f"a fractional hazard takes one or two powers from -{MAX_POWER} to {MAX_POWER}"
        raise error(cause, origin, "as in fractional(0, 1)")
    return HazardForm(name, numbers)


def stands_for(word: str, parameter: str) -> bool:
    """In `treats` and after `on`, `shape` stands for shape1, shape2 and so on too."""
    return word == parameter or (word == SHAPE == parameter.rstrip("0123456789"))


def check_survival(model: "Model", problems: Problems) -> None:
    place = model.origin.of
    if model.likelihood != SURVIVAL:
        if model.hazard is not None:
            cause = f"model '{model.name}' has a hazard, but its likelihood is not survival"
            problems.add(cause, place("hazard"), "write 'likelihood survival', or move this into its model")
        for data in (data for data in model.data if data.holds not in (None, "patients")):
            cause = f"'data {data.holds}' is read only under 'likelihood survival'"
            problems.add(cause, data.origin, "for other outcomes, give a row for each arm, or each patient")
        return
    if model.hazard is None:
        hint = f"add 'hazard', then {listing(HAZARDS, 'or', most=len(HAZARDS))}"
        raise error(f"model '{model.name}' does not state its hazard", model.origin, hint)
    form = find_hazard(model.hazard, place("hazard"))
    for statement in ("time", "nearest_time", "correlation", "target_time"):
        if getattr(model, statement):
            cause = f"a survival model takes no '{statement.replace('nearest_', 'nearest ')}'"
            problems.add(cause, place(statement), "remove this line, or move it into the models that use it")
    if model.baseline and model.baseline.study is None:
        cause = "the baseline of a survival model is the reference's whole curve, which only a study can give"
        problems.add(cause, model.baseline.origin, "write 'baseline from STUDY'")
    for regression in (regression for regression in model.regress if regression.latent):
        cause = "baseline risk is one number for a study, and here a study has a whole curve"
        problems.add(cause, regression.origin, "regress on a column that holds the baseline severity")
    for fix in (fix for fix in model.fix if fix.parameter in (*form.shapes, SMOOTHING)):
        problems.add(f"{fix.parameter} cannot be fixed", fix.origin, "give it a narrow prior")
    if model.treats and "level" not in model.treats:
        cause = "treatment must act on the level of the hazard, if it acts on its shape"
        problems.add(cause, place("treats"), "write 'treats level, shape'")
    singled = {*model.treats, *(on.parameter for on in model.on)} & set(form.shapes)
    if form.name == SPLINE and (singled or any(on.parameter == SHAPE for on in model.on)):
        cause = "the shapes of a spline are smoothed together, and take no statements of their own"
        problems.add(cause, place("hazard"), "write 'treats level, shape', and use 'on' only for level")
