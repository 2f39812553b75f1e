"""The table of hazard families. An entry is all that the rest of the package knows of one."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.ir.hazards import INNER_KNOTS, SMOOTHING, HazardForm
from mbdsl.ir.problems import listing
from mbdsl.plan.formulas import Equation, Formula, Solved, combined, evaluate, formula, substituted
from mbdsl.plan.survival import CUMULATIVE, LOG_HAZARD

LOG_SHAPE_SD, STEP_SD = 1.5, 2.0
FRACTIONAL_NODES, TAIL_NODES, FALL = 16, 18, 18.0
EARLY = 0.1  # of T: about the first interval of the counts to which fractional polynomials are usually fitted
TREATED_SMOOTHING = f"shape_{SMOOTHING}"


class Times(NamedTuple):
    """Of the data. Default priors and knots follow them, and so are free of the unit of time."""

    centre: float  # T
    last: float
    events: Array
    treats_shape: bool


class Hazard(NamedTuple):
    """In its equations, a positive parameter's name stands for its log. Exponents stop at 300, far beyond
    where a likelihood can tell, so that a study which is left out still adds 0 and not 0 times infinity."""

    equations: tuple[Equation, ...]
    words: str  # for the methods
    notation: str
    spreads: tuple[float, ...] = ()  # the SD of the default prior on each of a study's shapes
    offset: float = 0.0  # about what the level is above the log of the rate of events
    breaks: tuple[float, ...] = ()  # the times at which it is not smooth
    is_linear: bool = False  # whether the log hazard is linear in the shapes
    coefficients: tuple[str, ...] = ()  # that set an arm's curve, if those are not its predictors


def rounded_time(time: float, up: bool = False) -> float:
    """To 3 digits, so that what is reported is not one patient's own time."""
    near = float(f"{time:.3g}")
    return float(f"{near + 10 ** (math.floor(math.log10(time)) - 2):.3g}") if up and near < time else near


def _equations(numbers: dict[str, Formula], /, **texts: str) -> tuple[Equation, ...]:
    return tuple(Equation(name, formula(text, **numbers)) for name, text in texts.items())


def _exponential(_: HazardForm, __: Times) -> Hazard:
    equations = _equations({}, log_hazard="level + 0 * time", cumulative_hazard="exp(level) * time")
    return Hazard(equations, "The hazard was constant.", "h(t) = exp(θ)")


def _weibull(_: HazardForm, times: Times) -> Hazard:
    equations = _equations(
        {"T": times.centre},
        log_scaled="log(time / T)",
        log_time="log(time)",
        log_cumulative="level + exp(shape) * log_scaled",
        log_hazard="log_cumulative + shape - log_time",
        cumulative_hazard="exp(min(log_cumulative, 300.0))",
    )
    words = "The times were Weibull, with cumulative hazard H."
    return Hazard(equations, words, "H(t) = exp(θ) (t / T)^{shape}", (LOG_SHAPE_SD,), math.log(times.centre))


def _gompertz(_: HazardForm, times: Times) -> Hazard:
    equations = _equations(
        {"tiny": 1e-30 / times.last},
        slope="shape + tiny",  # A shape of exactly 0 would give 0 / 0.
        log_hazard="level + slope * time",
        cumulative_hazard="exp(level) / slope * expm1(min(slope * time, 300.0))",
    )
    words = "The times were Gompertz, with a shape of either sign."
    return Hazard(equations, words, "h(t) = exp(θ + shape \u00d7 t)", (10 / times.last,), is_linear=True)


def _piecewise(form: HazardForm, _: Times) -> Hazard:
    cuts, equations = form.arguments, [Equation("piece_0", "level")]
    for i, cut in enumerate(cuts, 1):
        equations.append(Equation(f"piece_{i}", formula(f"piece_{i - 1} + shape{i}")))
        equations.append(Equation(f"past_{i}", formula("time > cut", cut=cut)))
    for i, (start, end) in enumerate(pairwise([0.0, *cuts, 1e300])):
        spent = formula("clip(time, start, end) - start", start=start, end=end)
        equations.append(Equation(f"spent_{i}", spent))
    steps = " + ".join(f"shape{i} * past_{i}" for i in range(1, len(cuts) + 1))
    gained = " + ".join(f"exp(piece_{i}) * spent_{i}" for i in range(len(cuts) + 1))
    equations += _equations({}, log_hazard=f"level + {steps}", cumulative_hazard=gained)
    words = (
        "The hazard was constant between cut points at "
        f"{listing((f'{cut:g}' for cut in cuts), most=len(cuts))}"
        ", and each shape was the step in its log at one of them."
    )
    notation = "log h(t) = θ + Σ shape_{j} [t > cut_{j}]"
    return Hazard(tuple(equations), words, notation, (STEP_SD,) * len(cuts), 0.0, cuts, is_linear=True)


def _fractional(form: HazardForm, times: Times) -> Hazard:
    """Jansen (2011, BMC Med Res Methodol 11:61), in t / T. The cumulative hazard has no closed form, so it is
    a Gauss-Legendre sum in the fourth root of time, since the hazard may have a pole at 0.

    Under a power below 0, or the square of the log, the area under that pole can be infinite. Such a hazard
    is held constant until EARLY, and the sum from there on is in log time.
    """
    powers = form.arguments
    is_held = min(powers) < 0 or powers == (0, 0)
    terms = [formula("x ** p - 1", p=power) if power else formula("log(x)") for power in powers]
    if powers[1:] == powers[:1]:
        terms[1] = formula("x ** p * log(x)", p=powers[0]) if powers[0] else formula("log(x) ** 2")
    equations: list[Equation] = []

    def log_hazard(place: int, x: Formula) -> Formula:
        parts: list[Formula] = ["level"]
        for i, term in enumerate(terms, 1):
            equations.append(Equation(f"term_{i}_{place}", substituted(term, {"x": x})))
            parts.append(formula(f"shape{i} * term_{i}_{place}"))
        return combined("+", parts)

    nodes, weights = np.polynomial.legendre.leggauss(FRACTIONAL_NODES)
    rule = list(zip(((nodes + 1) / 2).tolist(), weights.tolist(), strict=True))
    # Each step is a value of t / T, and the time that it stands for.
    if is_held:
        start = EARLY * times.centre
        equations += _equations({"start": start}, span="log(max(time, start) / start)")
        now, first = formula("early * exp(span)", early=EARLY), formula("early + 0 * span", early=EARLY)
        steps = [(first, formula("min(time, start)", start=start))]
        for share, weight in rule:
            x = formula("early * exp(share * span)", early=EARLY, share=share)
            steps.append((x, formula("size * span * x", size=weight * times.centre / 2, x=x)))
    else:
        now, steps = formula("time / T", T=times.centre), []
        for root, weight in rule:
            x = formula("time * scale", scale=root**4 / times.centre)
            steps.append((x, formula("time * share", share=2 * weight * root**3)))
    pieces = []
    for place, (x, width) in enumerate(steps, 1):
        equations.append(Equation(f"width_{place}", width))
        pieces.append(formula(f"width_{place} * exp(min(at, 300.0))", at=log_hazard(place, x)))
    equations.append(Equation(LOG_HAZARD, log_hazard(0, now)))
    equations.append(Equation(CUMULATIVE, combined("+", pieces)))
    ends = {"x": np.array([EARLY, times.last / times.centre])}
    spreads = tuple(10 / float(np.abs(evaluate(term, ends)).max()) for term in terms)
    words = (
        "The log hazard was a fractional polynomial of t / T, with powers "
        f"{listing(f'{p:g}' for p in powers)} (Jansen 2011). Each of its terms f was 0 at T."
    )
    words += f" The hazard was constant until {EARLY:g} T." * is_held
    notation, breaks = "log h(t) = θ + Σ shape_{j} f_{j}(t / T)", (EARLY * times.centre,) * is_held
    return Hazard(tuple(equations), words, notation, spreads, breaks=breaks, is_linear=True)


def spline_knots(times: Times) -> list[float]:
    """At quantiles of the times of events. If those are too few or tied, they are spread between them."""
    shares = np.arange(1, INNER_KNOTS + 1) / (INNER_KNOTS + 1)
    distinct = np.unique(np.r_[0, times.events, times.last])
    choices = (np.quantile(times.events, shares), np.quantile(distinct, shares), shares * times.last)
    rounded = ([0.0, *map(rounded_time, np.maximum(inner, 1e-300)), times.last] for inner in choices)
    return next(knots for knots in rounded if (np.diff(knots) > 1e-6 * times.last).all())


def spline_basis(knots: list[float]) -> list[Equation]:
    """The cubic B-splines `basis_i`, which add up to 1, and their integrals `area_i`, by de Boor's recursion.
    Each stays level after the last knot."""
    last, padded = knots[-1], [knots[0]] * 4 + knots + [knots[-1]] * 4
    equations = [Equation("held", formula("min(time, last)", last=last))]
    splines: list[Formula | None] = [
        formula("(held > a) - (held > b)", a=a, b=b) if a < b else None for a, b in pairwise(padded)
    ]
    orders = []
    for order in range(2, 6):
        higher: list[Formula | None] = []
        for i, (left, right) in enumerate(pairwise(splines)):
            a, b, c, d = padded[i], padded[i + 1], padded[i + order - 1], padded[i + order]
            parts = [formula("(held - a) / width * x", a=a, width=c - a, x=left)] if left else []
            parts += [formula("(d - held) / width * x", d=d, width=d - b, x=right)] if right else []
            if parts:
                equations.append(Equation(f"order_{order}_{i}", combined("+", parts)))
            higher.append(f"order_{order}_{i}" if parts else None)
        orders.append(list(filter(None, splines := higher)))
    cubics, quartics = orders[-2:]
    for i, cubic in enumerate(cubics):
        area = formula(
            "width * later + cubic * (time - held)",
            width=(padded[i + 5] - padded[i + 1]) / 4,
            later=combined("+", quartics[i + 1 :]),
            cubic=cubic,
        )
        equations += [Equation(f"basis_{i}", cubic), Equation(f"area_{i}", area)]
    return equations


def _spline(form: HazardForm, times: Times) -> Hazard:
    """After Phillippo et al. (2025). The log coefficients are a random walk, whose steps have variances in
    proportion to the time that they span. With no steps the hazard is constant."""
    knots, count = spline_knots(times), len(form.shapes) + 1
    basis, padded = spline_basis(knots), np.r_[[0.0] * 3, knots, [times.last] * 3]
    spans = (padded[4:-1] - padded[1:-4]) / (3 * times.last)
    walk = [Equation("walk_0", formula("0 * level"))]
    for i, span in enumerate(spans.tolist(), 1):
        step = f"{SMOOTHING} * bend{i}" + f" + {TREATED_SMOOTHING} * shape{i}" * times.treats_shape
        walk.append(Equation(f"walk_{i}", formula(f"walk_{i - 1} + size * ({step})", size=span**0.5)))
    at_centre = Solved(basis, {"time": np.array(times.centre)})
    gained = [formula(f"exp(walk_{i}) * area", area=float(at_centre[f"area_{i}"])) for i in range(count)]
    walk.append(Equation("scale", formula("level - log(total)", total=combined("+", gained))))
    walk += [Equation(f"log_height_{i}", formula(f"scale + walk_{i}")) for i in range(count)]
    walk += [Equation(f"height_{i}", formula(f"exp(log_height_{i})")) for i in range(count)]
    hazard, cumulative = (
        " + ".join(f"height_{i} * {x}_{i}" for i in range(count)) for x in ("basis", "area")
    )
    words = (
        "The hazard was a cubic M-spline with knots at "
        f"{listing((f'{k:g}' for k in knots), most=len(knots))}, and was constant after the last. The logs "
        "of its coefficients were a weighted random walk about a constant hazard (Phillippo et al. 2025). "
        "Each study had its own steps, and all had one SD, smoothing."
    )
    if times.treats_shape:
        words += " Each treatment added steps of its own, in units of a second SD, shape.smoothing."
    return Hazard(
        (*basis, *walk, *_equations({}, log_hazard=f"log({hazard})", cumulative_hazard=cumulative)),
        words,
        "h(t) = Σ a_{j} M_{j}(t), with H(T) = exp(θ)",
        (1.0,) * len(form.shapes),
        math.log(times.centre),
        tuple(knots[1:-1]),
        coefficients=tuple(f"log_height_{i}" for i in range(count)),
    )


def _lognormal(_: HazardForm, __: Times) -> Hazard:
    equations = _equations(
        {"constant": math.log(2 * math.pi) / 2},
        log_time="log(time)",
        score="(log_time + level) * exp(-shape)",
        cumulative_hazard="-log_ndtr(-score)",
        log_hazard="cumulative_hazard - score * score / 2 - constant - shape - log_time",
    )
    notation = "S(t) = Φ(\u2212(log t + θ) / shape)"
    return Hazard(equations, "The times were log-normal.", notation, (LOG_SHAPE_SD,))


def _loglogistic(_: HazardForm, __: Times) -> Hazard:
    equations = _equations(
        {},
        log_time="log(time)",
        score="(log_time + level) * exp(shape)",
        cumulative_hazard="-log_expit(-score)",
        log_hazard="score - cumulative_hazard + shape - log_time",
    )
    notation = "S(t) = 1 / (1 + (t exp(θ))^{shape})"
    return Hazard(equations, "The times were log-logistic.", notation, (LOG_SHAPE_SD,))


def _gengamma(_: HazardForm, __: Times) -> Hazard:
    """In the form of Prentice (1974, Biometrika 61:539): `shape` is sigma, and `skew` is Q.

    The incomplete gamma function is slow to differentiate, and singular at Q = 0. So the density of the score
    is integrated from the score outwards, away from its mode at 0, until it has fallen by e^FALL.
    """
    nodes, weights = np.polynomial.legendre.leggauss(TAIL_NODES)
    fall = "(tilt * expm1(outward * x) - outward * x) / square"  # of the log density, over a distance x
    pieces = [
        formula(f"weight * exp(-{fall})", weight=weight * root, x=formula("reach * at", at=root**2))
        for root, weight in zip(((nodes + 1) / 2).tolist(), weights.tolist(), strict=True)
    ]
    equations = _equations(
        {"FALL": FALL, "half_log": math.log(2 * math.pi) / 2, "pieces": combined("+", pieces), "x": "guess"},
        log_time="log(time)",
        lean="skew + 1e-7",  # A skew of exactly 0 would give 0 / 0.
        square="lean * lean",
        order="min(1 / square, 1e4)",  # Beyond this, the error of Stirling's formula is in proportion to Q^2.
        stirling="(log_gamma(order) - (order - 0.5) * log(order) + order - half_log) * order * square",
        score="(log_time + level) * exp(-shape)",
        power="min(lean * score, 200.0)",
        log_density="(lean * score - expm1(power)) / square - half_log - stirling",
        is_late="score > 0",
        outward="(2 * is_late - 1) * lean",
        tilt="exp(power)",
        slope="expm1(power) / outward",
        guess="2 * FALL / (slope + sqrt(slope * slope + 2 * FALL * tilt))",
        newton=f"guess + (FALL - {fall}) * outward / expm1(power + outward * guess)",
        bound="log1p(square * FALL + abs(lean) * guess) / abs(lean) + 1e6 * (0 > outward)",
        reach="min(newton, bound)",
        log_tail="log_density + log(reach * pieces)",
        cumulative_hazard="-is_late * log_tail - (1 - is_late) * log1p(-exp(log_tail))",
        log_hazard="cumulative_hazard + log_density - shape - log_time",
    )
    words = (
        "The times were generalised gamma, in the form of Prentice (1974), with the skew as Q. That is "
        "Weibull at a skew of 1, and log-normal at 0. W is the standardised log of a gamma variate."
    )
    return Hazard(equations, words, "log t = \u2212θ + shape \u00d7 W(skew)", (LOG_SHAPE_SD, 1.5))


HAZARDS: dict[str, Callable[[HazardForm, Times], Hazard]] = {
    "exponential": _exponential,
    "weibull": _weibull,
    "gompertz": _gompertz,
    "piecewise": _piecewise,
    "fractional": _fractional,
    "spline": _spline,
    "lognormal": _lognormal,
    "loglogistic": _loglogistic,
    "gengamma": _gengamma,
}
