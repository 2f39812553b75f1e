"""A plan's variables as BUGS statements, and the values at which chains start."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.bugs.formulas import SCALAR, Printer
from mbdsl.emit.bugs.text import Loops, Statement, cannot_express, number
from mbdsl.emit.sites import Site, sites_of
from mbdsl.ir.priors import FAMILIES
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import Parent, log_density
from mbdsl.plan.variables import Variable

# In terms of each family's arguments. BUGS takes a precision in place of the SD or scale, which is the last.
DISTRIBUTIONS = {
    "normal": "dnorm({mean}, {precision})",
    "halfnormal": "dnorm(0, {precision}) T(0,)",
    "halfcauchy": "dt(0, {precision}, 1) T(0,)",
    "student_t": "dt({mean}, {precision}, {df})",
    "log_student_t": "dt({meanlog}, {precision}, {df})",
    "lognormal": "dlnorm({meanlog}, {precision})",
    "uniform": "dunif({a}, {b})",
    "exponential": "dexp({rate})",
    "gamma": "dgamma({shape}, {rate})",
    "beta": "dbeta({a}, {b})",
}
ON_LOG_SCALE = ("log_student_t",)


class Node(NamedTuple):
    """What BUGS samples of a site: the variable itself, or its square or the log of that."""

    name: str
    site: Site
    transform: Callable[[Array], Array]


class Priors:
    """`skipped` says how many fixed elements stand before a variable's own, as d[1] does. `nodes` afterwards
    holds all that need initial values."""

    def __init__(self, printer: Printer, skipped: dict[str, int]) -> None:
        self.printer, self.plan, self.skipped = printer, printer.plan, skipped
        self.nodes: list[Node] = []

    def statements(self) -> Iterator[Statement]:
        for variable in self.plan.variables:
            for site in sites_of(variable):
                yield from self._site(site)

    def _loop(self, site: Site) -> tuple[Loops, str]:
        symbol = site.variable.symbol
        if self.printer.shapes[symbol].kind == SCALAR:
            return (), ""
        places = np.add(site.members, 1 + self.skipped.get(symbol, 0))
        if len(places) == 1:
            return (), str(places[0])
        if places[-1] - places[0] == len(places) - 1:
            return (f"j in {places[0]}:{places[-1]}",), "j"
        members = self.printer.give(
            f"{site.name}_members", places, f"the elements of {symbol} that have one form of prior"
        )
        return (f"j in 1:{len(places)}",), f"{members}[j]"

    def padded(self, site: Site, by_member: Array) -> Array:
        """With NaN for the variable's other elements."""
        skipped = self.skipped.get(site.variable.symbol, 0)
        values = np.full((site.variable.size + skipped, *by_member.shape[1:]), np.nan)
        values[np.add(site.members, skipped)] = by_member
        return values

    def _argument(self, site: Site, name: str, column: list[float | Parent], at: str) -> str | float:
        printer, array = self.printer, f"{site.name}_{name}"
        if len(set(column)) == 1:
            first = column[0]
            return (
                printer.element(first.symbol, str(first.element + 1)) if isinstance(first, Parent) else first
            )
        if parents := [argument for argument in column if isinstance(argument, Parent)]:
            places = self.padded(site, np.array([parent.element + 1 for parent in parents]))
            index = printer.give(
                f"{array}_index", places, f"which {parents[0].symbol} each {site.variable.symbol} takes"
            )
            return printer.element(parents[0].symbol, f"{index}[{at}]")
        meaning = f"the {name} of the prior on each {site.variable.symbol}"
        return f"{printer.give(f'{array}_prior', self.padded(site, np.array(column)), meaning)}[{at}]"

    def _site(self, site: Site) -> Iterator[Statement]:
        if site.family not in DISTRIBUTIONS:
            raise cannot_express(self.plan.name, f"a {site.family} prior")
        printer, variable, (loops, at) = self.printer, site.variable, self._loop(site)
        values = {
            name: self._argument(site, name, [prior.arguments[place] for prior in site.priors], at)
            for place, name in enumerate(FAMILIES[site.family].arguments)
        }
        texts = {name: value if isinstance(value, str) else number(value) for name, value in values.items()}
        *_, sd = values.values()
        if "precision" in DISTRIBUTIONS[site.family]:
            texts["precision"] = _precision(sd)
        if shift := next((prior.shift for prior in site.priors if prior.shift), None):
            rows = [
                prior.shift.weights if prior.shift else np.zeros(len(shift.weights)) for prior in site.priors
            ]
            meaning = f"what each {shift.symbol} adds to the mean of {variable.symbol}"
            weights = printer.give(f"{site.name}_design", self.padded(site, np.array(rows)), meaning)
            texts["mean"] += f" + inprod({weights}[{at},], {shift.symbol}[])"
        if site.grouped:
            yield from self._common_part(site, texts, at)

        name, index = printer.name(variable.symbol), f"[{at}]" if at else ""
        power, sampled = (2, f"{name}_squared") if variable.on_variance else (1, name)
        if site.family in ON_LOG_SCALE:
            self.nodes.append(Node(f"log_{sampled}", site, lambda x: power * np.log(x)))
        else:
            self.nodes.append(Node(sampled, site, lambda x: x**power))
        yield Statement(
            loops, f"{self.nodes[-1].name}{index} ~ {DISTRIBUTIONS[site.family].format_map(texts)}"
        )
        if site.family in ON_LOG_SCALE:
            yield Statement(loops, f"{sampled}{index} <- exp(log_{sampled}{index})")
        if variable.on_variance:
            yield Statement(loops, f"{name}{index} <- sqrt({sampled}{index})")

    def _common_part(self, site: Site, texts: dict[str, str], at: str) -> Iterator[Statement]:
        """Half of each element's prior variance is put in a part that its group shares."""
        (group, sizes), common = site.groups, f"{site.name}_common"
        comment = (
            f"Each {site.variable.symbol} shares half of its prior variance with the others. With "
            "that correlation, "
            "every contrast has the same prior, whichever treatment is the reference."
        )
        if len(sizes) == 1:
            yield Statement((), f"{common} ~ dnorm(0, 2)", comment)
        else:
            yield Statement((f"j in 1:{len(sizes)}",), f"{common}[j] ~ dnorm(0, 2)", comment)
            index = self.printer.give(
                f"{site.name}_group", self.padded(site, group + 1), "which priors are correlated"
            )
            common += f"[{index}[{at}]]"
        shared = f"{texts['sd']} * {common}"
        texts["mean"] = shared if texts["mean"] == "0" else f"{texts['mean']} + {shared}"
        texts["precision"] = f"2 * {texts['precision']}"

    def initial_values(self, rng: np.random.Generator) -> dict[str, Array]:
        start, values = _dispersed(self.plan, rng), dict[str, Array]()
        for name, site, transform in self.nodes:
            own = self.padded(site, transform(start[site.variable.symbol][0, site.members]))
            values[name] = np.where(np.isnan(own), values.get(name, np.nan), own)
        return values


def _precision(sd: str | float) -> str:
    """As a number, unless that is longer."""
    if isinstance(sd, str):
        return f"pow({sd}, -2)"
    return min(number(sd**-2.0), f"pow({number(sd)}, -2)", key=len)


def _dispersed(plan: Plan, rng: np.random.Generator) -> dict[str, Array]:
    """One draw around the typical values. It is drawn in towards them until the priors and the data allow
    it."""
    steps = {variable.symbol: rng.standard_normal(variable.size) for variable in plan.variables}
    equations, (low, high) = Equations(plan), Evidence(plan).limits
    usual = equations.solved(plan.typical)[plan.level.named("eta")]
    for reach in 0.5 ** np.arange(20):
        start = {v.symbol: _moved(v, reach * steps[v.symbol], plan.level.unit)[None] for v in plan.variables}
        eta = equations.solved(start)[plan.level.named("eta")]
        if ((low < eta) & (eta < high) & (np.abs(eta - usual) < 2 * plan.level.unit)).all():
            return start
    return plan.typical


def _moved(variable: Variable, steps: Array, unit: float) -> Array:
    if variable.positive:
        moved = variable.typical * np.exp(steps / 2)
    else:
        moved = variable.typical + steps * np.minimum(variable.spread / 20, unit / 2)
    power = 2 if variable.on_variance else 1
    allowed = [
        bool(prior.parents or np.isfinite(log_density(prior, x**power)))
        for prior, x in zip(variable.priors, moved, strict=True)
    ]
    return np.where(allowed, moved, variable.typical)
