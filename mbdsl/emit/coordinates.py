"""The other half of a program: the steps of its change of variables."""

import ast

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit import python
from mbdsl.emit.approximations import Approximations, evidence_names
from mbdsl.emit.arrays import Arrays
from mbdsl.emit.model import ModelText
from mbdsl.emit.sites import Site, assembled, element_order, sites_of
from mbdsl.plan.course import TIME
from mbdsl.plan.design import Design
from mbdsl.plan.formulas import Formula, formula, substituted
from mbdsl.plan.priors import Prior, as_normal
from mbdsl.plan.variables import Variable

MOST_REFACTORISED = 80  # linear unknowns. A Cholesky factor at every step costs the cube of this
PADDED_TO = 32
DOCSTRING = "The parameters of `model` at the sampler's coordinates z, and the log Jacobian."


class CoordinatesText:
    """`shapes` afterwards holds the coordinates, and the first `nonlinear` of them are far from normal."""

    def __init__(self, model: ModelText, sampler: Arrays) -> None:
        self.model, self.plan, self.data, self.sampler = model, model.plan, model.data, sampler
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.nonlinear = 0
        self.tuned: list[str] = []  # the arrays that warm-up replaces

    def function(self) -> list[ast.stmt]:
        plan = self.plan
        # The normal approximations are of one predictor. Any other plan is sampled non-centred.
        fitted = len(plan.predictors) == 1
        chart = python.variable("AbsoluteChart" if plan.absolute else "Chart")
        body = python.statements("chart = CHART(z, data, sampler)", CHART=chart)
        start = plan.predictors[-1].baselines if plan.course and not plan.survival else None
        # A time course's start comes last, since its coordinate depends on the rest of the curve.
        for variable in sorted(plan.variables, key=lambda each: bool(start and each.symbol == start.symbol)):
            if variable.role in ("sd", "nonlinear") or not fitted:
                for site in sites_of(variable):
                    self.shapes[site.name] = site.shape
                    body += python.assign(site.name, self._one_at_a_time(site))
                body += self._assemble(variable)
        self.nonlinear = sum(int(np.prod(shape)) for shape in self.shapes.values())
        if fitted:
            body += self._approximately_normal()
        for symbol, _, size in self.model.equations.deviates:
            if symbol not in self.shapes:
                self.shapes[symbol] = (size,)
                body += python.statements("chart.set(NAME, z[NAME])", NAME=symbol)
        body += python.statements("return chart.values, chart.log_jacobian")
        return python.definition("def coordinates(z, data, sampler)", DOCSTRING, body)

    def _assemble(self, variable: Variable) -> list[ast.stmt]:
        value = assembled(variable, self.data)
        return python.assign(variable.symbol, value) if value else []

    def _one_at_a_time(self, site: Site) -> ast.expr:
        variable, dimension = site.variable, site.variable.dimension
        if site.has_parents and site.family in ("normal", "lognormal"):
            # Nothing is known of the members before the pilot run, which makes this the non-centred form.
            arguments = list(site.arguments(self.plan, self.data).values())
            meanings = "what the data alone say of each member", "how precisely they say it"
            for name, meaning in zip(evidence_names(site.name), meanings, strict=True):
                arguments.append(self.sampler.add(name, np.zeros(site.shape), dimension, meaning))
                self.tuned.append(name)
            return python.expression(
                "chart.member(NAME, ARGUMENTS, positive=POSITIVE)",
                NAME=site.name,
                ARGUMENTS=arguments,
                POSITIVE=site.family == "lognormal",
            )
        typical = variable.typical**2 if variable.on_variance else variable.typical
        start = self.sampler.add(f"{site.name}_start", site.own(typical), dimension, "its value at z = 0")
        if limits := site.limits(self.plan, self.data):
            return python.expression(
                "chart.bounded(NAME, START, LIMITS)", NAME=site.name, START=start, LIMITS=limits
            )
        # A vague prior says little of the size of a step, so the size of the value itself caps it.
        sizes = np.minimum(variable.spread, np.maximum(np.abs(variable.typical) / 4, self._unit(variable)))
        stride = self.sampler.add(f"{site.name}_stride", site.own(sizes), dimension, "how far z = 1 moves it")
        if (
            self.plan.course
            and not self.plan.survival
            and variable.symbol == self.plan.predictors[-1].named("mu")
        ):
            start = python.expression("START - CURVE", START=start, CURVE=self._at_first_visits(site))
        return python.expression(
            "chart.free(NAME, START, STRIDE)", NAME=site.name, START=start, STRIDE=stride
        )

    def _at_first_visits(self, site: Site) -> ast.expr:
        """The curve of each study that has a start. The data show the sum of the two, so that is the start's
        coordinate. Without a visit at time 0, the start itself may be all but unknown."""
        plan, block, starts = self.plan, self.plan.blocks[0], self.plan.predictors[-1].baselines
        assert plan.course and starts
        studies, first = site.own(starts.studies), np.full(len(plan.trials.studies), np.inf)
        np.minimum.at(first, plan.trials.study[block.arm], block.inputs[TIME])
        times = np.nan_to_num(first[studies], posinf=0)
        arrays = {TIME: self.sampler.add(f"{site.name}_visit", times, "study", "its first visit")}
        values: dict[str, Formula] = dict.fromkeys((each.name for each in plan.treated), 0.0)
        for each in plan.treated:
            if own := each.baselines:
                places = np.where(np.isin(studies, own.studies), np.searchsorted(own.studies, studies), -1)
                name = f"{site.name}_{own.symbol}"
                arrays[name] = self.sampler.add(name, places, "study", "which baseline; the last is 0")
                values[each.name] = formula("join(mu, 0.0)[place]", mu=own.symbol, place=name)
        (curve,) = (each.formula for each in plan.course.equations if each.name == plan.course.effect)
        return python.printed(
            substituted(curve, values), lambda name: arrays.get(name) or python.variable(name)
        )

    def _unit(self, variable: Variable) -> float:
        """The size of an ordinary value. That of a trend, say, depends on the unit of time."""
        for predictor in self.plan.predictors if variable.role != "nonlinear" else ():
            if variable.symbol in (*predictor.symbols, predictor.baselines and predictor.baselines.symbol):
                return predictor.unit
        return 1.0

    def _approximately_normal(self) -> list[ast.stmt]:
        plan, level, body = self.plan, self.plan.level, []
        approximations = Approximations(plan)
        for name, datum in (approximations.working_values() | approximations.layout()).items():
            self.sampler.add(name, *datum)
        self.tuned += [name for name in ("y", "v", "y_slope") if name in self.sampler.values]
        if own := [python.variable(symbol) for block in plan.blocks for symbol in block.symbols]:
            body += python.statements("chart.y += sampler.y_slope @ jnp.hstack([OWN])", OWN=own)
        mu = plan.variable[level.baselines.symbol] if level.baselines else None
        limits = sites_of(mu)[0].limits(plan, self.data) if mu else []
        if mu and level.risk:
            body += python.assign("risk", self._risks(mu, limits))
        body += python.assign(
            "weights", self._weights(python.variable(plan.tau.symbol) if plan.tau else None)
        )

        linear = [
            variable
            for variable in map(plan.variable.__getitem__, level.symbols)
            if variable.role == "linear"
        ]
        arguments = [variable.symbol for variable in linear]
        body += self._mean_effects(arguments)
        if linear:
            body += self._linear(linear)
        effect = python.expression("mean_effects(VALUES)", VALUES=list(map(python.variable, arguments)))
        if not level.modifiers:
            effect = python.expression("EFFECT[NODE]", EFFECT=effect, NODE=self.model.lookup("node"))
        body += python.statements("chart.studies(EFFECT, weights, LIMITS)", EFFECT=effect, LIMITS=limits)
        if mu:
            self.shapes[mu.symbol] = (mu.size,)
            body += self._split(mu)
        if plan.tau:
            self.shapes["u"] = plan.trials.study.shape
        return body

    def _risks(self, mu: Variable, limits: list[ast.expr]) -> ast.expr:
        drawn = next((site for site in sites_of(mu) if site.has_parents), None)
        if drawn:
            prior = list(drawn.arguments(self.plan, self.data).values())
            if any(each.shift for each in drawn.priors):
                members = self.sampler.add("mu_drawn", drawn.members, "study", "those with a reference arm")
                prior[0] = python.expression(
                    "sum_by(MEAN, MEMBERS, SIZE)", MEAN=prior[0], MEMBERS=members, SIZE=mu.size
                )
        else:
            mean, sd = np.transpose([as_normal(prior) for prior in mu.priors])
            prior = [
                self.sampler.add("mu_centre", mean, "study", "the middle of the prior on mu"),
                self.sampler.add("mu_spread", sd, "study", "about its SD"),
            ]
        if not limits and "low" in self.sampler.values:
            limits = [
                python.expression(f"sampler.{end}[sampler.first_arm[sampler.with_mu]]")
                for end in ("low", "high")
            ]
        return python.expression("chart.risks(PRIOR, LIMITS)", PRIOR=prior, LIMITS=limits)

    def _split(self, mu: Variable) -> list[ast.stmt]:
        """The baselines have one block of coordinates, however many sites they have."""
        if len(sites := sites_of(mu)) == 1:
            return []
        body = python.statements("mu = chart.values.pop('mu')")
        for site in sites:
            members = self.sampler.add(
                f"{site.name}_members", site.members, "study", "which baselines these are"
            )
            body += python.statements("chart.set(NAME, mu[MEMBERS])", NAME=site.name, MEMBERS=members)
        return body

    def _weights(self, tau: ast.expr | None) -> ast.expr:
        heterogeneity = self.plan.level.heterogeneity
        if not heterogeneity:
            return python.expression("chart.weigh(0.0)")
        if heterogeneity.structure == "correlated":
            return python.expression("chart.weigh(TAU / np.sqrt(2))", TAU=tau)
        return python.expression("chart.weigh(TAU * VARIES)", TAU=tau, VARIES=self.model.lookup("varies"))

    def _mean_effects(self, arguments: list[str]) -> list[ast.stmt]:
        level = self.plan.level
        lines = python.assign("effect", self.model.call_effects(level))
        target = "effect_at_risk" if level.risk else "mean_effect" if level.modifiers else "effect"
        for equation in self.model.needed(target, given=["effect", "risk"]):
            lines += python.assign(equation.name, self.model.printed(equation.formula))
        lines += python.statements("return TARGET", TARGET=python.variable(target))
        docstring = f"By {'arm' if level.modifiers else 'node'}, from the parameters that they are linear in."
        return [*python.function("mean_effects", arguments, docstring, lines)[1:], python.BLANK]

    def _linear(self, members: list[Variable]) -> list[ast.stmt]:
        plan, sampler = self.plan, self.sampler
        means = [plan.variable[variable.exchangeable[0]] for variable in members if variable.exchangeable]
        sites = [site for variable in (*members, *means) for site in sites_of(variable)]
        self.shapes |= {site.name: site.shape for site in sites}
        size = self._linear_priors(sites)

        classes: dict[str, list[ast.expr]] = {}
        for variable in members:
            if variable.exchangeable:
                mean, sd = variable.exchangeable
                # A mean whose priors are of several families is in several sites, which stand end to end.
                places = element_order(plan.variable[mean])[variable.classes]
                own = sampler.add(
                    f"{variable.symbol}_mean_place", places, variable.dimension, "its class's mean"
                )
                classes[variable.symbol] = [
                    ast.Constant(sites_of(plan.variable[mean])[0].name),
                    own,
                    python.variable(sd),
                ]
        scaled = [site for site in sites if site.has_parents and not site.variable.exchangeable]
        pilot = []
        only_linear = len(members) == len(plan.level.symbols) and not (means or scaled or plan.level.risk)
        if size > MOST_REFACTORISED and plan.tau and only_linear:
            pilot = [
                self._weights(sampler.add("pilot_tau", plan.tau.typical[0], None, "a likely value of tau"))
            ]
            self.tuned.append("pilot_tau")
        body = python.statements(
            """
            design = jax.vmap(mean_effects)(PROBES)
            TARGETS = chart.linear([NAMES], design, CLASSES, SCALES, LIMITS, weights, PILOT)
            """,
            PROBES=self._probes(members),
            TARGETS=ast.List([python.variable(site.name) for site in sites]),
            NAMES=[ast.Constant(site.name) for site in sites],
            CLASSES=python.mapping(classes),
            SCALES=python.mapping(
                {site.name: list(site.arguments(plan, self.data).values()) for site in scaled}
            ),
            LIMITS=python.mapping(
                {site.name: ends for site in sites if (ends := site.limits(plan, self.data))}
            ),
            PILOT=pilot,
        )
        return body + [line for variable in members for line in self._assemble(variable)]

    def _linear_priors(self, sites: list[Site]) -> int:
        """Each as a normal distribution. Returns how many there are."""
        rows: list[tuple[float, float, int, float]] = []  # mean, precision, group, coupling
        for site in sites:
            group, sizes = site.groups
            first = len(rows)
            for prior, own in zip(site.priors, group.tolist(), strict=True):
                if site.variable.exchangeable:
                    mean, sd = 0.0, np.inf
                else:
                    # A prior whose scale is a parameter is given here for a scale of 1.
                    mean, sd = as_normal(Prior(prior.family, (1.0,)) if prior.parents else prior)
                if site.grouped:
                    rows.append((mean, 2 / sd**2, first + own, 2 / sd**2 / (sizes[own] + 1)))
                else:
                    rows.append((mean, 1 / sd**2, len(rows), 0))
        means, precisions, groups, couplings = np.transpose(rows)
        self.sampler.add("linear_mean", means, "unknown", "the mean of each linear parameter's prior")
        self.sampler.add("linear_precision", precisions, "unknown", "its precision")
        if couplings.any():
            self.sampler.add("linear_group", groups, "unknown", "which of those priors are correlated")
            self.sampler.add(
                "linear_coupling", couplings, "unknown", "what that takes off their precision matrix"
            )
        return len(rows)

    def _probes(self, members: list[Variable]) -> list[ast.expr]:
        """Values of the linear parameters at which the mean effects reveal the design matrix.

        The first probe is all zeros. Each other sets to 1 some elements of which no row has more than one.
        """
        design, offset, probes = Design(self.plan), 0, []
        columns = np.full((0, design.rows), -1)  # for each probe and row, the unknown that it shows
        for variable in members:
            entries = [entries for entries in design.entries if entries.variable is variable]
            row = np.concatenate([each.row for each in entries])
            element = np.concatenate([each.element for each in entries])
            probes.append(np.zeros(variable.size, int))
            for i, place in enumerate(element_order(variable)):
                rows = row[element == i]
                probes[-1][i] = probe = np.append((columns[:, rows] < 0).all(axis=1), True).argmax()
                if probe == len(columns):
                    columns = np.vstack([columns, np.full(design.rows, -1)])
                columns[probe, rows] = offset + place
            offset += variable.size
        compared = self._comparisons(design.row)
        shown = np.maximum(columns, 0)[:, compared.T].reshape(-1, len(compared))
        self.sampler.add(
            "column", shown, "probe and comparison", "the unknown that each probe shows in each row"
        )
        return [
            self.sampler.add(
                f"{variable.symbol}_probe",
                1.0 * np.equal.outer(np.arange(-1, len(columns)), own if variable.dimension else own[0]),
                "probe",
                f"the values of {variable.symbol} that reveal the design matrix",
            )
            for variable, own in zip(members, probes, strict=True)
        ]

    def _comparisons(self, row: Array) -> Array:
        """Register the pairs of arms, and return the (comparisons, 2) rows of the design that they
        compare."""
        plan, arms = self.plan, np.arange(len(row))
        pairs = np.column_stack([arms, arms]) if plan.absolute else plan.trials.pairs
        observed = np.isin(plan.trials.study, plan.trials.study[plan.row_arms])
        # Plans that were filled out to one shape should also share the shapes of these arrays.
        filled = not observed.all()
        pairs = pairs[observed[pairs[:, 0]]]
        if filled:
            pairs = np.pad(pairs, ((0, -len(pairs) % PADDED_TO), (0, 0)))
        compared, comparison = np.unique(row[pairs], axis=0, return_inverse=True)
        if filled:
            compared = np.pad(compared, ((0, -len(compared) % PADDED_TO), (0, 0)))
        self.sampler.add("pairs", pairs.T, "pair", "every two arms of one study")
        self.sampler.add("comparison", comparison.ravel(), "pair", "the comparison that each pair makes")
        self.sampler.add("compared_rows", compared.T, "comparison", "its two rows of the design matrix")
        return compared
