"""A hierarchy's parameters, from the sampler's coordinates. Arrays are (draws, elements).

There are three kinds. The *linear* ones have normal priors, and the mean effects are linear in them. The
*bending* ones, such as an ED50, have normal or lognormal priors. Both kinds are measured in SDs from the mean
of their priors. The *free* ones are all the rest: tau, the SDs of classes, and any with another prior.
"""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.sites import Site, sites_of
from mbdsl.plan import Plan
from mbdsl.plan.priors import FLAT_AT_END, IMPLEMENTATIONS, Parent, correlation_precision
from mbdsl.plan.variables import Draws
from mbdsl.sampling.hierarchy import within_support


class Part:
    """The elements of one variable that have one form of prior."""

    def __init__(self, site: Site, start: int) -> None:
        variable, priors = site.variable, site.priors
        self.variable, self.members, self.family = variable, site.members, site.family
        self.columns = slice(start, start + len(priors))  # among the coordinates of its kind
        self.power = 2 if variable.on_variance else 1
        self.start = variable.typical[site.members] ** self.power
        # A vague prior says little of the size of a step, so the size of the value itself caps it.
        self.stride = np.minimum(variable.spread, np.maximum(np.abs(variable.typical) / 4, 1))[site.members]
        self.support = np.transpose([prior.support for prior in priors])
        self.low, self.high = self.support
        self.is_signed = bool((self.low < 0).all())
        self.is_flat_at_end = site.family in FLAT_AT_END and not variable.on_variance
        self.arguments: list[tuple[str | None, Array]] = []  # a parent and its elements, or else numbers
        for column in zip(*(prior.arguments for prior in priors), strict=True):
            if parents := [argument for argument in column if isinstance(argument, Parent)]:
                self.arguments.append((parents[0].symbol, np.array([each.element for each in parents])))
            else:
                self.arguments.append((None, np.array(column[0] if len(set(column)) == 1 else column)))

    def given(self, values: Draws) -> list[Array]:
        """The arguments of its prior."""
        return [values[symbol][..., array] if symbol else array for symbol, array in self.arguments]

    def at(self, x: Array, values: Draws) -> tuple[Array, Array]:
        """The values of a free part, and the log prior density of their coordinates."""
        if self.is_signed:
            value, log_slope = self.start + self.stride * x, np.zeros(1)
        elif self.is_flat_at_end:
            # On the log scale, the posterior of an SD has a very long shelf towards 0. This scale is the log
            # only for large values.
            value, log_slope = self.low + (self.start - self.low) * np.sinh(x), np.log(np.cosh(x))
        else:
            value, log_slope = within_support(self.support, self.start, self.power * x)
        log_prior = IMPLEMENTATIONS[self.family].log_density(value, *self.given(values)) + log_slope
        return value ** (1 / self.power), np.where(
            (self.low < value) & (value < self.high), log_prior, -np.inf
        )

    def spread_out(self, x: Array) -> Array:
        """The coordinates of a free part that lie x from its typical value, as a log or a logit."""
        if self.is_signed:
            # However far out it would be, it stays within its limits.
            room = np.where(x < 0, self.start - self.low, self.high - self.start) / self.stride
            return np.asarray(x / np.hypot(1, x / room))
        if not self.is_flat_at_end:
            return x / self.power
        value = within_support(self.support, self.start, x)[0]
        return np.asarray(np.arcsinh((value - self.low) / (self.start - self.low)))

    def on_normal_scale(self, values: Draws) -> Array:
        own = values[self.variable.symbol][:, self.members]
        return np.log(own) if self.family == "lognormal" else own

    def from_normal_scale(self, latent: Array) -> Array:
        return np.exp(latent) if self.family == "lognormal" else latent

    def store(self, values: dict[str, Array], own: Array) -> None:
        variable = self.variable
        if len(self.members) < variable.size:
            whole = values.get(variable.symbol, np.zeros(variable.size)) + np.zeros((*own.shape[:-1], 1))
            whole[..., self.members] = own
            own = whole
        values[variable.symbol] = own


class Kind:
    """Some parts, end to end."""

    def __init__(self, sites: list[Site]) -> None:
        starts = np.cumsum([0, *(len(site.members) for site in sites)]).tolist()
        self.sites, self.parts, self.size = sites, list(map(Part, sites, starts)), starts[-1]


class Free(Kind):
    def at(self, x: Array) -> tuple[Draws, Array]:
        """Their values, and the log prior density of each draw's coordinates."""
        values: dict[str, Array] = {}
        log_prior = np.zeros(len(x))
        for part in self.parts:
            own, log_density = part.at(x[:, part.columns], values)
            part.store(values, own)
            log_prior += log_density.sum(axis=1)
        return values, log_prior


class Normal(Kind):
    def __init__(self, sites: list[Site]) -> None:
        super().__init__(sites)
        self.precision = np.zeros((self.size, self.size))
        for site, part in zip(sites, self.parts, strict=True):
            self.precision[part.columns, part.columns] = correlation_precision(tuple(site.priors))

    def log_prior(self, standard: Array) -> Array:
        return np.asarray((standard @ self.precision * standard).sum(axis=1) / -2)

    def added(self, given: Draws, standard: Array, latent: Array | None = None) -> Draws:
        """The given values with these. `latent` is filled with them too, on the scale where they are
        normal."""
        values = dict(given)
        for part in self.parts:
            mean, sd = part.given(values)
            own = mean + sd * standard[..., part.columns]
            part.store(values, part.from_normal_scale(own))
            if latent is not None:
                latent[..., part.columns] = own
        return values


class Unknowns:
    def __init__(self, plan: Plan) -> None:
        kinds: dict[str, list[Site]] = {"linear": [], "nonlinear": [], "free": []}
        for variable in plan.variables:
            for site in sites_of(variable) if variable.role != "baseline" else []:
                is_normal = site.family == "normal" or (site.family, variable.role) == (
                    "lognormal",
                    "nonlinear",
                )
                kinds[variable.role if is_normal else "free"].append(site)
        # With tau first, a move of any other coordinate leaves it as it is.
        self.free = Free(sorted(kinds["free"], key=lambda site: site.variable is not plan.tau))
        self.linear, self.bending = Normal(kinds["linear"]), Normal(kinds["nonlinear"])
        self.shapes = self.free.size + self.bending.size  # the coordinates that least squares cannot set
        self.parents = {s for variable in plan.variables for p in variable.priors for s in p.symbols}
        # SDs are the hardest to move, so each moves on its own.
        self.alone = np.flatnonzero(
            [site.variable.role == "sd" for site in self.free.sites for _ in site.members]
        )
