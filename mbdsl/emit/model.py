"""The half of a program that a reviewer reads: the priors, the plan's equations, and the likelihood."""

import ast
from collections.abc import Collection

import numpy as np

from mbdsl.emit import python
from mbdsl.emit.arrays import Arrays
from mbdsl.emit.sites import Site, assembled, sites_of
from mbdsl.ir.priors import FAMILIES
from mbdsl.plan import Plan
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.equations import Equations
from mbdsl.plan.formulas import Equation, Formula, leading_to, parse_python
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.priors import IMPLEMENTATIONS
from mbdsl.plan.vagueness import PENALTY, vagueness
from mbdsl.plan.variables import Variable

UNLIMITED = 1e300
INPUTS = {
    "events": "the number of events",
    "n": "the number of patients",
    "exposure": "the time at risk",
    "followup": "the length of follow-up",
    "mean": "the mean, or the estimate of a contrast",
    "se": "its standard error",
    "unit": "the study's pooled SD, over Hedges' correction",
    "time": "the time",
    "share": "the study's weight, which is 0 if it is left out",
    "ended": "for each of the row's times, the weight of the log hazard",
    "left": "the weight of minus the cumulative hazard",
    "within": "how many events were between the time before and this one",
    "row": "the row that it belongs to",
    "x": "the covariates, less their means in the study",
    "sign": "1 for an event, and otherwise -1",
    "count": "how many patients it stands for",
    "constant": "what makes minus twice the log likelihood a deviance",
    "cut": "which cut-off the row is about",
    "later": "1 if the arm has a row for an earlier cut-off",
}


class ModelText:
    def __init__(self, plan: Plan, data: Arrays) -> None:
        self.plan, self.data, self.equations = plan, data, Equations(plan)
        self.plates: dict[str, object] = {}  # what each runs over, so that one name never means two things
        self.lookup("study")

    def lookup(self, name: str) -> ast.expr:
        datum = self.equations.data.get(name)
        return self.data.add(name, *datum) if datum else python.variable(name)

    def printed(self, formula: Formula) -> ast.expr:
        return python.printed(formula, self.lookup)

    def needed(self, target: str, given: Collection[str] = ()) -> list[Equation]:
        return leading_to(target, self.equations.equations, given)

    def call_effects(self, predictor: Predictor) -> ast.expr:
        arguments = [python.variable(symbol) for symbol in predictor.effects.symbols]
        function = python.variable(predictor.named("effects"))
        return python.expression("FUNCTION(data, ARGUMENTS)", FUNCTION=function, ARGUMENTS=arguments)

    def functions(self) -> list[ast.stmt]:
        plan, functions = self.plan, []
        body = [line for variable in plan.variables for line in self._prior(variable)]
        for symbol, dimension, size in self.equations.deviates:
            sample = python.expression("numpyro.sample(NAME, dist.Normal(0, 1))", NAME=symbol)
            body += self._plate(dimension, size, symbol, python.assign(symbol, sample), range(size))
        for predictor in plan.predictors:
            effect, eta = predictor.named("effect"), predictor.named("eta")
            body.append(python.BLANK)
            if predictor.treated:
                *steps, last = self.needed(effect)
                lines = [line for equation in steps for line in self._equation(equation)]
                lines += python.statements("return EFFECT", EFFECT=self.printed(last.formula))
                arguments = ["data", *predictor.effects.symbols]
                functions += python.function(predictor.named("effects"), arguments, last.meaning, lines)
                body += python.assign(effect, self.call_effects(predictor))
            for equation in self.needed(eta, given=[effect]):
                body += self._equation(equation, recorded=equation.name == eta)
        body += self._vagueness()
        for block in plan.fitted_blocks:
            body += [python.BLANK, *self._block(block)]
        if plan.derived:
            body += [python.BLANK, *python.comment("These are reported too.")]
        for quantity in plan.derived:
            value = self.printed(quantity.formula)
            body += python.statements("numpyro.deterministic(NAME, VALUE)", NAME=quantity.symbol, VALUE=value)
        return [
            *python.definition("def model(data)", "The priors, the predictors and the likelihood.", body),
            *functions,
        ]

    def _vagueness(self) -> list[ast.stmt]:
        if not (term := vagueness(self.plan)):
            return []
        self.equations.data |= term.data
        return [line for equation in term.equations for line in self._equation(equation)] + python.statements(
            "numpyro.factor('vagueness', jnp.log(PENALTY).sum() / 2)", PENALTY=python.variable(PENALTY)
        )

    def _equation(self, equation: Equation, recorded: bool = False) -> list[ast.stmt]:
        value = self.printed(equation.formula)
        if recorded:
            value = python.expression("numpyro.deterministic(NAME, VALUE)", NAME=equation.name, VALUE=value)
        return [*python.comment(equation.meaning), *python.assign(equation.name, value)]

    def _plate(
        self, dimension: str, size: int, owner: str, body: list[ast.stmt], over: object
    ) -> list[ast.stmt]:
        name = dimension if self.plates.setdefault(dimension, over) == over else f"{dimension}_of_{owner}"
        return python.plate(name, size, body)

    def _prior(self, variable: Variable) -> list[ast.stmt]:
        body = []
        for site in sites_of(variable):
            arguments = site.arguments(self.plan, self.data)
            prior = python.expression(
                IMPLEMENTATIONS[site.family].numpyro, ARGUMENTS=list(arguments.values())
            )
            lines = python.assign(
                site.name, python.expression("numpyro.sample(NAME, PRIOR)", NAME=site.name, PRIOR=prior)
            )
            if variable.dimension:
                over: object = [variable.labels[i] for i in site.members]
                if variable.role == "baseline" and len(site.members) == len(self.plan.trials.studies):
                    over = range(len(site.members))
                lines = self._plate(variable.dimension, len(site.members), site.name, lines, over)
            body += [*python.comment(_described(site)), *lines]
            if site.grouped:
                body += self._correlation(site, arguments["sd"])
        if value := assembled(variable, self.data):
            value = python.expression("numpyro.deterministic(NAME, VALUE)", NAME=variable.symbol, VALUE=value)
            body += python.assign(variable.symbol, value)
        return body

    def _correlation(self, site: Site, sd: ast.expr) -> list[ast.stmt]:
        group, sizes = site.groups
        meaning = "With correlation 1/2, the difference of any two has that same prior, so none is favoured."
        return python.comment(meaning) + python.statements(
            "numpyro.factor(NAME, common_arm(X / SD, GROUP, SIZES))",
            NAME=f"{site.name}_correlation",
            X=python.variable(site.name),
            SD=sd,
            GROUP=self.data.add(f"{site.name}_group", group, site.variable.dimension, "which are correlated"),
            SIZES=self.data.add(f"{site.name}_group_size", 1.0 * sizes, "group", "how many each group has"),
        )

    def _block(self, block: Block) -> list[ast.stmt]:
        plan, family, size = self.plan, block.family, len(block.arm)
        rows = f"{block.name}_row"
        local = {equation.name for equation in block.equations} | {
            predictor.name for predictor in plan.predictors
        }

        def named(name: str) -> str:
            return name if block is plan.fitted_blocks[0] else f"{block.name}_{name}"

        def lookup(name: str) -> ast.expr:
            if name in block.inputs:
                return self.data.add(named(name), block.inputs[name], rows, INPUTS.get(name, "an input"))
            if units := next((units for units in block.units if name in units.arrays), None):
                meaning = INPUTS.get(name.removeprefix(f"{units.name}_"), "an input")
                return self.data.add(name, units.arrays[name], units.name, meaning)
            return python.variable(named(name) if name in local else name)

        arm = self.data.add(named("arm"), block.arm, rows, "the arm of each row")
        body = python.comment(
            "The observed outcomes." if block.versus is None else "The published contrasts."
        )
        for predictor in plan.predictors:
            eta = python.variable(predictor.named("eta"))
            value = python.expression("ETA[ARM]", ETA=eta, ARM=arm)
            if block.versus is not None:
                versus = self.data.add(
                    named("versus"), block.versus, rows, "the arm that it is compared with"
                )
                value = python.expression("VALUE - ETA[VERSUS]", VALUE=value, ETA=eta, VERSUS=versus)
            body += python.assign(named(predictor.name), value)
        if block.limits:
            low, high = np.where(
                plan.omitted_arms[block.arm], [[-np.inf], [np.inf]], np.c_[list(block.limits)]
            )
            body += python.comment("The posterior is confined to outcomes that are possible.")
            body += python.statements(
                "numpyro.factor(NAME, jnp.where((LOW < X) & (X < HIGH), 0, -jnp.inf).sum())",
                NAME=named("possible"),
                X=lookup(plan.level.name),
                LOW=self.data.add(
                    named("low"), np.maximum(low, -UNLIMITED), rows, "the predictor's lower limit"
                ),
                HIGH=self.data.add(named("high"), np.minimum(high, UNLIMITED), rows, "its upper limit"),
            )
        for equation in block.equations:
            body += python.comment(equation.meaning)
            body += python.assign(named(equation.name), python.printed(equation.formula, lookup))
        if block.serial and block.serial.symbol:
            return body + self._serial(block, named("error"), *map(lookup, ("mean", family.parameter, "se")))
        if block.correlations:
            return body + self._correlated(
                block, named("error"), *map(lookup, ("mean", family.parameter, "se"))
            )
        if not family.printed:
            return body + python.statements(
                "numpyro.factor(NAME, jnp.sum(ROWS))",
                NAME=f"{block.name}_likelihood",
                ROWS=lookup(family.parameter),
            )
        names = [node.id for node in ast.walk(parse_python(family.printed)) if isinstance(node, ast.Name)]
        distribution = python.expression(
            family.printed, **{name: lookup(name) for name in names if name != "dist"}
        )
        if WEIGHT in block.inputs:
            assert isinstance(distribution, ast.Call)
            distribution.keywords.append(ast.keyword("validate_args", ast.Constant(False)))
            body += python.comment(
                "A down-weighted study has a share of its patients, so counts may be fractions."
            )
        sample = python.statements(
            "numpyro.sample(NAME, FAMILY, obs=OBSERVED)",
            NAME=named(family.response),
            FAMILY=distribution,
            OBSERVED=lookup(family.response),
        )
        return body + python.plate(rows, size, sample)

    def _serial(
        self, block: Block, error: str, observed: ast.expr, mean: ast.expr, se: ast.expr
    ) -> list[ast.stmt]:
        """Each run is filled out to one length, with errors of 0 that are correlated with nothing."""
        assert block.serial and block.serial.symbol
        shape = len(block.runs), max(map(len, block.correlations))
        rows, lags = np.full(shape, len(block.arm)), np.zeros((*shape, shape[1]))
        base = lags + np.eye(shape[1])
        for i, run in enumerate(block.runs):
            own = slice(run.stop - run.start)
            rows[i, own] = np.arange(run.start, run.stop)
            base[i, own, own], lags[i, own, own] = block.serial.base[i], block.serial.lags[i]
        weight = self.plan.row_weights(block)[[run.start for run in block.runs]]
        constant = np.log(block.inputs["se"] * np.sqrt(2 * np.pi)).sum()
        arrays = {
            "rows": (rows, "run", "the rows that are correlated; one past the last fills a run out"),
            "base": (base, "run", "their correlation if they were at one time"),
            "lags": (lags, "run", "how far apart in time they are"),
            "power": (weight, "run", "the study's weight, which is 0 if it is left out"),
            "constant": (constant, None, "what their standard errors take off the log density"),
        }
        return python.comment("The rows of a run are multivariate normal, with correlation rho ^ lag.") + (
            python.statements(
                """
                root = jnp.linalg.cholesky(BASE * RHO ** LAGS)
                ERROR = jnp.append((OBSERVED - MEAN) / SE, 0.0)[ROWS]
                ERROR = solve_triangular(root, ERROR[..., None], lower=True)
                log_root = jnp.log(jnp.diagonal(root, axis1=1, axis2=2)).sum(axis=1) @ POWER
                numpyro.factor(NAME, -(ERROR ** 2).sum() / 2 - log_root - CONSTANT)
                """,
                ERROR=python.variable(error),
                RHO=python.variable(block.serial.symbol),
                OBSERVED=observed,
                MEAN=mean,
                SE=se,
                NAME=f"{block.name}_likelihood",
                **{
                    name.upper(): self.data.add(f"{block.name}_{name}", *each)
                    for name, each in arrays.items()
                },
            )
        )

    def _correlated(
        self, block: Block, error: str, observed: ast.expr, mean: ast.expr, se: ast.expr
    ) -> list[ast.stmt]:
        meanings = {
            "row": "the row of each entry of the sparse matrix that makes the errors independent",
            "column": "its column",
            "weight": "its value",
        }
        entries = {
            part.upper(): self.data.add(f"{block.name}_root_{part}", values, "entry", meanings[part])
            for part, values in block.whitening._asdict().items()
        }
        constant = np.log(block.inputs["se"]).sum() + block.log_determinants.sum() / 2
        return python.comment(
            "The rows of a study are multivariate normal. Their errors are multiplied by the inverse root of "
            "their covariance, which leaves independent standard normals."
        ) + python.statements(
            """
            ERROR = sum_by(WEIGHT * ((OBSERVED - MEAN) / SE)[COLUMN], ROW, SIZE)
            numpyro.factor(NAME, dist.Normal(0, 1).log_prob(ERROR).sum() - CONSTANT)
            """,
            ERROR=python.variable(error),
            OBSERVED=observed,
            MEAN=mean,
            SE=se,
            SIZE=len(block.arm),
            NAME=f"{block.name}_likelihood",
            CONSTANT=self.data.add(
                f"{block.name}_constant", constant, None, "half the covariance's log determinant"
            ),
            **entries,
        )


def _described(site: Site) -> str:
    if site.has_parents:
        return ""
    columns = zip(
        FAMILIES[site.family].arguments, zip(*(p.numbers for p in site.priors), strict=True), strict=True
    )
    values = (f"{column[0]:.6g}" if len(set(column)) == 1 else f"its own {name}" for name, column in columns)
    return f"{site.name} ~ {site.family}({', '.join(values)})"
