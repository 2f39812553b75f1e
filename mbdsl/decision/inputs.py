"""The uncertain inputs of a decision: their draws, and their central values for the base case."""

import math
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mbdsl.analysis.averaging import NODE_SYMBOLS, NODES
from mbdsl.analysis.estimates import Estimates, stretched
from mbdsl.data.arithmetic import Array
from mbdsl.data.lookups import Grid, Sheets
from mbdsl.decision.courses import ROUNDING, Curve, Part
from mbdsl.ir.decision import Decision, Quantity
from mbdsl.ir.expression import Expression, FromModel, Random, Text
from mbdsl.ir.priors import INPUTS, LIMITS, Distribution, usual_form
from mbdsl.ir.problems import counted, error, listing
from mbdsl.ir.terms import FileDraws, Joint, Lookup, Vector
from mbdsl.plan.population import is_far, population_words
from mbdsl.plan.priors import IMPLEMENTATIONS
from mbdsl.plan.timing import followup

LEAST_ROWS = 40  # of a file of draws: one for each batch of the Monte Carlo error
# The points of a population move together, so three of them serve a value of information.
REDUNDANT = set(NODE_SYMBOLS) - {NODE_SYMBOLS[place] for place in (NODES // 4, NODES // 2, 3 * NODES // 4)}
Evaluate = Callable[[Expression], Array]

# The mean, from the usual arguments. A distribution of a log has its median, and so has one with no mean.
CENTRES: dict[str, Callable[..., Array]] = {
    "normal": lambda mean, sd: mean,
    "halfnormal": lambda sd: sd * math.sqrt(2 / math.pi),
    "halfcauchy": lambda scale: scale,
    "student_t": lambda df, mean, sd: mean,
    "uniform": lambda a, b: (a + b) / 2,
    "lognormal": lambda meanlog, sdlog: np.exp(meanlog),
    "log_student_t": lambda df, meanlog, sdlog: np.exp(meanlog),
    "exponential": lambda rate: 1 / rate,
    "gamma": lambda shape, rate: shape / rate,
    "beta": lambda a, b: a / (a + b),
}


class Question(NamedTuple):
    """What a decision asks of a model, about one treatment or several."""

    model: str
    function: str
    versus: str | None
    cutoff: str | None
    symbol: str | None  # of a parameter of its curve over time


def question(node: FromModel) -> Question:
    return Question(
        node.model, node.function, node.versus, node.cutoff, node.symbol if isinstance(node, Part) else None
    )


class Inputs:
    """Joint draws. An input's depend on the seed and its own name alone, so that scenarios share them."""

    def __init__(
        self, decision: Decision, models: Mapping[str, Estimates], sheets: Sheets, size: int, seed: int
    ) -> None:
        self.decision, self.sheets, self.size, self.seed = decision, sheets, size, seed
        self.grids: dict[Lookup, Grid] = {}
        models = {name: estimates.in_population(decision.target) for name, estimates in models.items()}
        asked: dict[Question, dict[str, None]] = {}
        self.curves: dict[FromModel, Curve] = {}
        for node, option in ((node, option) for node, option in decision.uses() if node.model in models):
            if node.time is not None and node not in self.curves:
                self.curves[node] = Curve(node, models[node.model])
            for part in [node] if node.time is None else self.curves[node].parts:
                asked.setdefault(question(part), {})[decision.treatment(part, option)] = None
        self.plans = {name: estimates.plan for name, estimates in models.items()}
        self.answers = {
            (each, label): column
            for each, labels in asked.items()
            for label, column in zip(
                labels, _answers(each, [*labels], models[each.model], size).T, strict=True
            )
        }
        self.models = set(models)

    def answer(self, node: FromModel, treatment: str) -> Array:
        return np.asarray(self.answers[question(node), treatment])

    def beyond_followup(self) -> Iterator[str]:
        """A note on each model whose curve was read later than a trial had followed some treatment, its
        comparator or its baseline."""
        beyond: dict[str, dict[str, float]] = {}
        for node, option in ((node, option) for node, option in self.decision.uses() if node in self.curves):
            plan, curve = self.plans[node.model], self.curves[node]
            labels = [self.decision.treatment(node, option)]
            if node.function == "effect":
                labels.append(node.versus or plan.trials.treatments[0].label)
            lasts = {label: followup(plan, plan.treatment(label)) for label in labels}
            if node.function != "effect" and plan.baseline_study is not None:
                study = plan.trials.studies[plan.baseline_study]
                lasts[f"the baseline's study {study}"] = float(
                    curve.course.followup[plan.baseline_arms].max()
                )
            for label, last in lasts.items():
                if curve.latest > ROUNDING * last:
                    beyond.setdefault(node.model, {})[label] = last
        for model, lasts in beyond.items():
            course = self.plans[model].course
            assert course
            named = listing(f"{label} ({last:g} {course.unit})" for label, last in lasts.items())
            yield f"The curve of model '{model}' is carried beyond the longest follow-up of {named}."

    def about_populations(self) -> Iterator[str]:
        for name, plan in self.plans.items():
            functions = {node.function for node, _ in self.decision.uses() if node.model == name}
            if functions and plan.adjustment:
                at = plan.questions.population
                yield f"Model '{name}' answers for {population_words(plan, at)}."
                if is_far(plan, at, absolute=functions != {"effect"}):
                    yield f"That is far from the patient rows of model '{name}', so this is an extrapolation."
            elif functions and self.decision.target is not None:
                yield (
                    f"Model '{name}' has no covariates of patients, so its answers are the same in "
                    "any population."
                )
            if "effect" in functions and plan.adjustment:
                yield (
                    f"effect({name}) is the conditional effect at that population's means. For "
                    "what happens to "
                    f"all its patients together, use {'survival' if plan.survival else 'response'}({name})."
                )

    def taken(self) -> dict[str, Array]:
        """(draws, columns): all that the decision takes from each model."""
        columns: dict[str, list[Array]] = {}
        for (each, _), column in self.answers.items():
            if each.symbol is None or (np.ptp(column) and each.symbol not in REDUNDANT):
                columns.setdefault(each.model, []).append(column)
        return {model: np.column_stack(each) for model, each in columns.items()}

    def grid(self, node: Lookup) -> Grid:
        if node not in self.grids:
            texts = {name: value.value for name, value in node.by if isinstance(value, Text)}
            self.grids[node] = Grid(self.sheets.of(node), node, texts)
        return self.grids[node]

    def draw(self, quantity: Quantity, node: Expression, option: str, evaluate: Evaluate) -> Array:
        """(draws, the quantity's names). `option` is empty if the options share the draws."""
        if isinstance(node, FileDraws):
            # One row serves every line that reads the file. Its rows may be in any order, so they are
            # shuffled. Repeats of a row stay together, so that the Monte Carlo error allows for them.
            rows = self.rows(quantity, node)
            files = list(
                dict.fromkeys(each.file for each in self.decision.files if isinstance(each, FileDraws))
            )
            order = self._stream("", str(files.index(node.file))).permutation(len(rows))
            return stretched(rows[order], self.size)
        rng = self._stream(quantity.name, option)
        if isinstance(node, Joint):
            return _joint_draws(node, evaluate, rng, self.size)
        assert isinstance(node, Random)
        family, arguments = usual_arguments(node, evaluate)
        return IMPLEMENTATIONS[family].draw(rng, self.size, *arguments)[:, None]

    def _stream(self, name: str, option: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(repr((name, option)).encode())])

    def rows(self, quantity: Quantity, node: FileDraws) -> Array:
        sheet = self.sheets.of(node)
        rows = range(len(sheet.table.rows))
        if len(rows) < LEAST_ROWS:
            cause = f"{sheet.table.name} has only {counted(len(rows), 'row')} of draws"
            raise error(cause, node.origin, f"give at least {LEAST_ROWS}, and preferably thousands")
        return np.column_stack(
            [sheet.numbers(name, rows, node.origin) for name in node.columns or quantity.names]
        )

    def centre(self, quantity: Quantity, node: Expression, evaluate: Evaluate) -> Array:
        """(rows, the quantity's names): the values of the deterministic base case."""
        if isinstance(node, FileDraws):
            return np.asarray(self.rows(quantity, node).mean(axis=0, keepdims=True))
        if isinstance(node, Joint):
            if node.family == "mvnormal":
                return _columns(node.named["mean"].operands, evaluate)
            counts = _columns(node.arguments, evaluate)
            return np.asarray(counts / counts.sum(axis=1, keepdims=True))
        assert isinstance(node, Random)
        if node.family == "lognormal" and "mean" in node.keywords:
            return _columns([node.arguments[node.keywords.index("mean")]], evaluate)
        family, arguments = usual_arguments(node, evaluate)
        return CENTRES[family](*arguments)[:, None]


def _answers(asked: Question, labels: Sequence[str], estimates: Estimates, size: int) -> Array:
    """(draws, treatments). One query serves them all."""
    plan, at, treatments = estimates.plan, estimates.population(), estimates.treatments(labels)
    if asked.symbol:
        return stretched(estimates.parameter(asked.symbol, treatments), size)
    if asked.function == "response":
        cutoff = plan.outcome.cutoffs.index(asked.cutoff) if asked.cutoff else 0
        return stretched(estimates.outcomes(treatments, at)[:, :, cutoff], size)
    versus = plan.treatment(asked.versus) if asked.versus else plan.trials.treatments[0]
    risk = estimates.baseline() if plan.questions.baseline else None
    effects = stretched(estimates.effects([versus, *treatments], at, risk=risk), size)
    return np.asarray(effects[:, 1:] - effects[:, :1])


def _columns(nodes: Sequence[Expression], evaluate: Evaluate) -> Array:
    """(draws or 1, nodes)"""
    rows = np.column_stack(np.broadcast_arrays(*(np.atleast_1d(evaluate(node)) for node in nodes)))
    if not np.isfinite(rows).all():
        cause = "an argument of this distribution is not always a finite number"
        raise error(cause, nodes[int(np.isfinite(rows).all(axis=0).argmin())].origin, "check its formula")
    return rows


def usual_arguments(node: Random, evaluate: Evaluate) -> tuple[str, tuple[Array, ...]]:
    """The family, and each of its usual arguments for each draw or for all."""
    unnamed = len(node.arguments) - len(node.keywords)
    names, convert = usual_form(node.family, unnamed, node.keywords, node.origin, INPUTS)
    stated = partial(Distribution.stated, node.family, (), origin=node.origin, families=INPUTS)
    rows = _columns(node.arguments, evaluate)
    if LIMITS[0] in names and np.ptp(rows, axis=0).any():
        raise error(
            "published limits cannot be uncertain themselves",
            node.origin,
            "give numbers, or a mean and an SD",
        )
    # What is legal is an interval of each argument, nearly always, so the extremes stand for the rest.
    for row in rows[np.unique([rows.argmin(axis=0), rows.argmax(axis=0)])]:
        family = stated(named=dict(zip(names, row.tolist(), strict=True))).family
    # These conversions use functions that take one number at a time.
    if family in ("lognormal", "beta") or LIMITS[0] in names:
        convert = np.vectorize(convert)
    try:
        return family, tuple(map(np.asarray, convert(**dict(zip(names, rows.T, strict=True)))))
    except (ValueError, ArithmeticError):
        raise error(
            f"in some draws, no {node.family} distribution has these arguments", node.origin
        ) from None


def _joint_draws(node: Joint, evaluate: Evaluate, rng: np.random.Generator, size: int) -> Array:
    if node.family == "mvnormal":
        mean = _columns(node.named["mean"].operands, evaluate)
        return np.asarray(mean + rng.standard_normal((size, node.size)) @ _square_root(node, evaluate).T)
    counts = _columns(node.arguments, evaluate)
    if counts.min() < 0 or not counts.sum(axis=1).all():
        raise error("the counts of dirichlet must be 0 or above, and not all 0", node.origin)
    # A gamma variate of a tiny shape underflows, so it is drawn as its log: G(a) = G(a + 1) * U^(1 / a).
    shape = size, node.size
    logs = np.log(rng.standard_gamma(counts + 1, shape)) + np.log(rng.random(shape)) / counts
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _square_root(node: Joint, evaluate: Evaluate) -> Array:
    """Of the covariance matrix."""

    def numbers(nodes: Sequence[Expression]) -> Array:
        rows = _columns(nodes, evaluate)
        if np.ptp(rows, axis=0).any():
            raise error("the spread of mvnormal cannot be uncertain itself", node.origin, "give numbers")
        return np.asarray(rows[0])

    name = "covariance" if "covariance" in node.named else "correlation"
    stated, matrix = node.named[name], np.eye(node.size)
    if isinstance(stated, Vector):
        for i, row in enumerate(stated.items):
            matrix[i, : len(row.operands)] = numbers(row.operands)
        if len(stated.items[0].operands) == 1:
            matrix += np.tril(matrix, -1).T
    else:
        matrix += (1 - matrix) * numbers([stated])
    variances = matrix.diagonal()
    if name == "correlation" and (variances != 1).any():
        raise error(
            "a correlation matrix has 1 all along its diagonal", stated.origin, "or give it as covariance"
        )
    sd = numbers(node.named["sd"].operands) if name == "correlation" else np.sqrt(variances)
    if not (sd > 0).all():
        raise error("every SD or variance of mvnormal must be above 0", node.origin)
    correlation = matrix / np.sqrt(np.outer(variances, variances))
    if np.abs(correlation - correlation.T).max() > 1e-6:
        raise error(
            f"this {name} matrix is not symmetric", stated.origin, "check it, or give its lower triangle"
        )
    values, vectors = np.linalg.eigh(correlation)
    if values[0] < -1e-9:
        hint = "check the signs, and give more digits; a Cholesky factor will not do"
        raise error(f"no inputs can have this {name}: it implies a negative variance", stated.origin, hint)
    return np.asarray(sd[:, None] * (vectors * np.sqrt(values.clip(0))) @ vectors.T)
