"""A block of observations in BUGS: its likelihood, its link and its residual deviance."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mbdsl.emit.bugs.formulas import BY_ARM, VECTOR, Printer, Shape
from mbdsl.emit.bugs.links import simplified
from mbdsl.emit.bugs.survival import MEANINGS
from mbdsl.emit.bugs.text import Loops, Statement, cannot_express
from mbdsl.emit.model import INPUTS
from mbdsl.plan.blocks import WEIGHT, Block
from mbdsl.plan.equations import Datum
from mbdsl.plan.formulas import Apply, Formula, formula, substituted


class Likelihood(NamedTuple):
    fitted: str  # the name of a row's fitted value
    from_parameter: str  # that, as a formula of the family's parameter x
    distribution: str
    arguments: tuple[str, ...]  # formulas, as is the next
    deviance: str


BINOMIAL = Likelihood(
    "p",
    "expit(x)",
    "dbin",
    ("p", "n"),
    "2 * (events * log(events / (n * p)) + (n - events) * log((n - events) / (n - n * p)))",
)
LIKELIHOODS = {
    "binomial": BINOMIAL,
    "binomial_chain": BINOMIAL,
    "normal": Likelihood("theta", "x", "dnorm", ("theta", "se ** -2"), "((mean - theta) / se) ** 2"),
    "poisson": Likelihood(
        "expected", "x", "dpois", ("expected",), "2 * (expected - events + events * log(events / expected))"
    ),
    "survival": Likelihood("log_likelihood", "x", "", (), "-2 * log_likelihood"),
}
USUAL_NAMES = {"events": "r", "mean": "y", "exposure": "E"}
ACROSS_ROWS = ("join", "cumsum", "previous", "sum_by")


def _operations(whole: Formula) -> Iterator[str]:
    if isinstance(whole, Apply):
        yield whole.operation
        for operand in whole.operands:
            yield from _operations(operand)


class BlockText:
    """A block with one row for each arm is written by study and arm, and any other by row. `prefix` keeps its
    names apart from those of an earlier block."""

    def __init__(self, printer: Printer, block: Block, prefix: str) -> None:
        if block.family_name not in LIKELIHOODS:
            raise cannot_express(printer.plan.name, f"a {block.family_name} likelihood")
        self.printer, self.prefix, self.likelihood = printer, prefix, LIKELIHOODS[block.family_name]
        # BUGS takes no fraction of a count, so counts are given whole, beside their weights.
        self.tempered = WEIGHT in block.inputs and not block.family.variance
        self.block = block.unweighted if self.tempered else block
        by_arm = (
            block.versus is None
            and not block.correlations
            and np.array_equal(block.arm, np.arange(len(block.arm)))
            and not any(set(_operations(equation.formula)) & set(ACROSS_ROWS) for equation in block.equations)
        )
        self.rows = "arm" if by_arm else "row"
        self.names: dict[str, Formula] = {}
        meanings = INPUTS if self.likelihood.distribution else MEANINGS
        for name, values in {**block.inputs, **self.block.inputs}.items():
            meaning = "the study's weight" if name == WEIGHT else meanings.get(name, "an input")
            if name == "se" and WEIGHT in block.inputs:
                meaning += ", divided by the root of the study's weight"
            self.names[name] = self._known(USUAL_NAMES.get(name, name), values, meaning)
        for name in (self.likelihood.fitted, *(equation.name for equation in block.equations)):
            self.names[name] = prefix + name
        self.shape = Shape(BY_ARM if by_arm else VECTOR, len(block.arm))
        for predictor in printer.plan.predictors:
            self.names[predictor.name] = self._at_rows(predictor.named("eta"))

    def _known(self, name: str, values: np.ndarray, meaning: str) -> str:
        return self.printer.know(self.prefix + name, Datum(values, self.rows, meaning))

    def _at_rows(self, eta: str) -> Formula:
        if self.shape.kind == BY_ARM:
            return eta
        value = formula("eta[arm]", eta=eta, arm=self._known("arm", self.block.arm, "each row's arm"))
        if self.block.versus is None:
            return value
        versus = self._known("versus", self.block.versus, "the arm that each row is against")
        return formula("value - eta[versus]", value=value, eta=eta, versus=versus)

    def _formula(self, text: str) -> Formula:
        return formula(text, **self.names)

    def statements(self) -> list[Statement]:
        printer, block, likelihood = self.printer, self.block, self.likelihood
        links: list[Statement] = []
        for name, whole, meaning in block.equations:
            if name == block.family.parameter:
                fitted = simplified(formula(likelihood.from_parameter, x=substituted(whole, self.names)))
                links += printer.define(
                    self.prefix + likelihood.fitted, fitted, meaning, link=True, shape=self.shape
                )
            else:
                links += printer.define(
                    self.prefix + name, simplified(substituted(whole, self.names)), meaning
                )
        if block.correlations:
            return [*links, *self._correlated()]
        (loops, at), dev = printer.over(self.shape), self.prefix + "dev"
        deviance = self._formula(
            f"weight * ({likelihood.deviance})" if self.tempered else likelihood.deviance
        )
        deviances = printer.define(dev, deviance, "Its part of the residual deviance.", shape=self.shape)
        if self.tempered:
            zero = printer.element(self._known("zero", np.zeros(len(block.arm)), "zeros"), at)
            comment = (
                "The likelihood, raised to the power of the study's weight, is proportional to "
                "exp(-dev / 2). So is the chance of this Poisson count of 0."
            )
            observed = Statement(loops, f"{zero} ~ dpois(1 + {dev}[{at}] / 2)", comment)
        elif not likelihood.distribution:
            zero = printer.element(self._known("zero", np.zeros(len(block.arm)), "zeros"), at)
            comment = (
                "The chance of this Poisson count of 0 is in proportion to the likelihood. The constant "
                "keeps its mean positive."
            )
            observed = Statement(loops, f"{zero} ~ dpois(1.0E7 + {dev}[{at}] / 2)", comment)
        else:
            observed = Statement(loops, self._distributed(at))
        in_order = [observed, *links] if self.shape.kind == BY_ARM else [*links, observed]
        return [*in_order, *self._limits(), *deviances, *self._total(dev)]

    def _distributed(self, at: str) -> str:
        response, *arguments = (
            self.printer.element(self._formula(text), at)
            for text in (self.block.family.response, *self.likelihood.arguments)
        )
        return f"{response} ~ {self.likelihood.distribution}({', '.join(arguments)})"

    def _limits(self) -> Iterator[Statement]:
        if not self.block.limits:
            return
        printer, (loops, at) = self.printer, self.printer.over(self.shape)
        level = printer.element(self.names[printer.plan.level.name], at)
        tests = (
            f"({level} {test} {end:g})"
            for test, end in zip("><", self.block.limits, strict=True)
            if np.isfinite(end)
        )
        possible = printer.element(self._known("possible", np.ones(len(self.block.arm)), "ones"), at)
        comment = "This observation of 1 confines the posterior to outcomes that are possible."
        yield Statement(loops, f"{possible} ~ dbern({' * '.join(tests)})", comment)

    def _total(self, dev: str) -> Iterator[Statement]:
        if self.shape.kind == BY_ARM:
            loops, _ = self.printer.over(self.shape)
            yield Statement(loops[:1], f"{self.prefix}resdev[i] <- sum({dev}[i,1:na[i]])")

    @property
    def deviance(self) -> str:
        """Of all its rows."""
        return f"sum({self.prefix}{'resdev' if self.shape.kind == BY_ARM else 'dev'}[])"

    def _by_row(self, matrices: list[np.ndarray]) -> np.ndarray:
        """One matrix for each run, one under another."""
        rows = np.full((len(self.block.arm), max(map(len, matrices))), np.nan)
        for run, matrix in zip(self.block.runs, matrices, strict=True):
            rows[run, : len(matrix)] = matrix
        return rows

    def _weighted_determinant(self, loops: Loops, covariance: str, first_rows: np.ndarray) -> Statement:
        printer, block, prefix = self.printer, self.block, self.prefix
        logs = [2 * np.log(block.inputs["se"][run]).sum() for run in block.runs if run.stop - run.start > 1]
        variances = printer.give(f"{prefix}log_variances", logs, "the sum of the logs of a run's variances")
        weight = printer.give(f"{prefix}run_weight", block.inputs[WEIGHT][first_rows], "a run's weight")
        zero = printer.give(f"{prefix}run_zero", np.zeros(len(logs)), "zeros")
        precision = f"exp((1 - {weight}[j]) * (logdet({covariance}) - {variances}[j]))"
        comment = (
            "With this observation of 0, the determinant of the correlations is raised to the weight too."
        )
        return Statement(loops, f"{zero}[j] ~ dnorm(0, {precision})", comment)

    def _correlated(self) -> Iterator[Statement]:
        """Rows that are correlated with no other come first, as `dmnorm` needs two or more."""
        printer, block, prefix = self.printer, self.block, self.prefix
        alone = [run.start + 1 for run in block.runs if run.stop - run.start == 1]
        together = np.array([(run.start + 1, run.stop) for run in block.runs if run.stop - run.start > 1])
        if alone:
            loops, at = (f"j in 1:{len(alone)}",), "j"
            if len(together):
                at = (
                    printer.give(f"{prefix}alone", alone, "the rows that are correlated with no other")
                    + "[j]"
                )
            yield Statement(loops, self._distributed(at))
            yield Statement(
                loops, f"{prefix}dev[j] <- {printer.element(self._formula(self.likelihood.deviance), at)}"
            )
        if not len(together):
            return
        rho = block.serial.symbol if block.serial else None
        covariances = self._by_row(block.given({rho: np.ones(1)}).covariances if rho else block.covariances)
        group = "study" if block.versus is not None else "arm"
        meaning = f"the covariance of each row with the rows of its {group}"
        meaning += " if rho were 1" if rho else ""
        v = printer.give(
            f"{prefix}V", covariances, meaning + (", divided by its weight" if WEIGHT in block.inputs else "")
        )
        first = printer.give(f"{prefix}first", together[:, 0], "the first of each run of correlated rows")
        last = printer.give(f"{prefix}last", together[:, 1], "the last")
        size = printer.give(f"{prefix}size", np.diff(together)[:, 0] + 1, "how many it has")
        loops, rows = (f"j in 1:{len(together)}",), f"{first}[j]:{last}[j]"
        if block.serial and rho:
            lag = printer.give(f"{prefix}lag", self._by_row(block.serial.lags), "the power of rho in each")
            cell = f"{prefix}Sigma[r,c] <- {v}[r,c] * pow({rho}, {lag}[r,c])"
            yield Statement((*loops, f"r in {rows}", f"c in 1:{size}[j]"), cell)
            v = f"{prefix}Sigma"
            if WEIGHT in block.inputs:
                yield self._weighted_determinant(loops, f"{v}[{rows},1:{size}[j]]", together[:, 0] - 1)
        y, theta = (printer.element(self.names[name], rows) for name in ("mean", "theta"))
        cells, error = f"[{rows},1:{size}[j]]", f"{prefix}error[{rows}]"
        omega, place = f"{prefix}Omega{cells}", f"j + {len(alone)}" if alone else "j"
        yield Statement(loops, f"{y} ~ dmnorm({theta}, {omega})", "Correlated rows are multivariate normal.")
        yield Statement(loops, f"{omega} <- inverse({v}{cells})")
        yield Statement(loops, f"{error} <- {y} - {theta}")
        yield Statement(loops, f"{prefix}dev[{place}] <- inprod({error}, {omega} %*% {error})")
