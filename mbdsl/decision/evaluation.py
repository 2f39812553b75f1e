"""Every line of a decision, for each option and each joint draw."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from mbdsl.analysis.estimates import Estimates, stretched
from mbdsl.data.arithmetic import Array, evaluate
from mbdsl.decision.outline import Outline, outline
from mbdsl.ir.decision import Decision, Quantity
from mbdsl.ir.expression import Binary, Expression, FromModel, Name, Random, Table
from mbdsl.ir.printing import expression_text
from mbdsl.ir.priors import INPUTS, Distribution, usual_form
from mbdsl.ir.problems import Problems, choose, error, listing, percent
from mbdsl.plan import Plan
from mbdsl.plan.priors import IMPLEMENTATIONS


def check_decision(decision: Decision, models: Mapping[str, Plan]) -> None:
    """Find the mistakes that need the data but no posterior."""
    problems = Problems()
    for node, option in decision.uses():
        with problems.gather():
            plan = models[node.model]
            plan.treatment(option, decision.origin.of("options").of(option))
            plan.treatment(node.versus or option, node.origin)
            cutoffs = plan.outcome.cutoffs
            if node.cutoff is not None:
                choose(node.cutoff, cutoffs, f"cut-off of model '{node.model}'", node.origin)
            elif node.function == "response" and len(cutoffs) > 1:
                hint = (
                    f"choose one of {listing(cutoffs)}, as in response({node.model}, cutoff = {cutoffs[0]})"
                )
                raise error(f"model '{node.model}' has several cut-offs", node.origin, hint)
    with problems.gather():
        evaluate_decision(decision, {}, 1000, 0)
    problems.check()


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Each value is (draws, options), or has one row or one column if it does not vary that way.

    Rows follow the chains of each model in order, so that batches of rows are nearly independent.
    """

    decision: Outline
    size: int
    seed: int
    values: Mapping[str, Array]
    taken: Mapping[str, Array]  # (draws, columns): all that the decision takes from each model
    negative: Mapping[str, Mapping[str, float]]  # for each quantity or difference: by option, how often

    def table(self, name: str) -> Array:
        return np.broadcast_to(self.values[name], (self.size, len(self.decision.options)))

    def sources(self) -> dict[str, Array]:
        """What further research could tell: each uncertain input, and each model."""
        inputs = {q.name: self.values[q.name] for q in self.decision.quantities if q.uncertain}
        return inputs | {f"model {name}": columns for name, columns in self.taken.items()}


def evaluate_decision(
    decision: Decision, models: Mapping[str, Estimates], size: int, seed: int
) -> Evaluation:
    """Lines that need a model which is not given are left out."""
    work = _Work(decision, models, size, seed)
    taken = {
        name: [column for (node, _), column in work.taken.items() if node.model == name] for name in models
    }
    return Evaluation(
        outline(decision),
        size,
        seed,
        work.values,
        {k: np.column_stack(v) for k, v in taken.items()},
        work.negative,
    )


class _Work:
    def __init__(self, decision: Decision, models: Mapping[str, Estimates], size: int, seed: int) -> None:
        self.decision, self.models, self.size, self.seed = decision, models, size, seed
        self.values: dict[str, Array] = {}
        self.taken: dict[tuple[FromModel, str], Array] = {}
        self.negative: dict[str, dict[str, float]] = {}
        for quantity in decision.in_order():
            nodes = [node for option in decision.options for node in quantity.reached(option)]
            names = {node.name for node in nodes if isinstance(node, Name)}
            if names <= self.values.keys() and all(
                n.model in models for n in nodes if isinstance(n, FromModel)
            ):
                varies = any(isinstance(node, Table | FromModel) for node in nodes)
                varies |= any(self.values[name].shape[1] > 1 for name in names)
                columns = [
                    self._column(quantity, i, varies) for i in range(len(decision.options) if varies else 1)
                ]
                self.values[quantity.name] = np.column_stack(np.broadcast_arrays(*columns))

    def _column(self, quantity: Quantity, i: int, varies: bool) -> Array:
        option = self.decision.options[i]
        whose = option if varies else ""

        def known(node: Expression) -> Array | None:
            match node:
                case Name():
                    return self.values[node.name][:, i % self.values[node.name].shape[1]]
                case Table():
                    return evaluate(dict(node.entries)[option], known)
                case FromModel():
                    return self._from_model(node, option)
                case Random():
                    stream = zlib.crc32(repr((quantity.name, whose)).encode())
                    arguments = [evaluate(argument, known) for argument in node.arguments]
                    return _draw(node, arguments, np.random.default_rng([self.seed, stream]), self.size)
                case Binary(operator="-") if node is not quantity.value:
                    difference = evaluate(node.left, known) - evaluate(node.right, known)
                    return self._watched(expression_text(node), whose, np.asarray(difference))
            return None

        with np.errstate(all="ignore"):
            column = np.atleast_1d(evaluate(quantity.value, known))
        if bad := np.mean(~(np.abs(column) < 1e150)):
            where = f" for {whose}" if varies else ""
            if bad < 1:
                where += f", in {percent(float(bad))} of the draws"
            hint = "look for a division by 0, or the log or root of a negative number"
            raise error(f"{quantity.name} is not a finite number{where}", quantity.origin, hint)
        return self._watched(quantity.name, whose, column)

    def _watched(self, name: str, option: str, column: Array) -> Array:
        if 0 < (share := float(np.mean(column < 0))) < 1:
            self.negative.setdefault(name, {})[option] = share
        return column

    def _from_model(self, node: FromModel, option: str) -> Array:
        if (node, option) not in self.taken:
            estimates = self.models[node.model]
            plan, at = estimates.plan, estimates.population()
            pair = estimates.treatments([option, node.versus or plan.trials.treatments[0].label])
            if node.function == "effect":
                risk = estimates.baseline() if plan.questions.baseline else None
                draws = estimates.effects(pair, at, risk=risk) @ [1, -1]
            else:
                cutoff = plan.outcome.cutoffs.index(node.cutoff) if node.cutoff else 0
                draws = estimates.outcomes(pair[:1], at)[:, 0, cutoff]
            self.taken[node, option] = stretched(draws, self.size)
        return self.taken[node, option]


def _draw(node: Random, arguments: list[Array], rng: np.random.Generator, size: int) -> Array:
    names, convert = usual_form(
        node.family, len(arguments) - len(node.keywords), node.keywords, node.origin, INPUTS
    )
    stated = partial(Distribution.stated, node.family, (), origin=node.origin, families=INPUTS)
    rows = np.column_stack(np.broadcast_arrays(*map(np.atleast_1d, arguments)))
    if not np.isfinite(rows).all():
        raise error(
            "an argument of this distribution is not always a finite number", node.origin, "check its formula"
        )
    try:
        # What is legal is an interval of each argument, nearly always, so the extremes stand for the rest.
        for row in rows[np.unique([rows.argmin(axis=0), rows.argmax(axis=0)])]:
            family = stated(named=dict(zip(names, row.tolist(), strict=True))).family
        # These conversions use functions that take one number at a time.
        convert = np.vectorize(convert) if family in ("lognormal", "beta") else convert
        return IMPLEMENTATIONS[family].draw(rng, size, *convert(**dict(zip(names, rows.T, strict=True))))
    except (ValueError, ArithmeticError):
        raise error(
            f"in some draws, no {node.family} distribution has these arguments", node.origin
        ) from None
