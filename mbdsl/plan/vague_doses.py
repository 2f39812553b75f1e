"""What the coefficients of dose curves multiply, and how precisely the trials see it. `vagueness` makes its
term from these."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.effects import DOSE, TOP_DOSE, Term
from mbdsl.plan.equations import Datum
from mbdsl.plan.formulas import Apply, Equation, Formula, formula, multiplier, names_in, substituted
from mbdsl.plan.plan import Plan
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.variables import Source, Variable


class Doses(NamedTuple):
    """The rows of a term whose shape is estimated, with coefficients that have default priors and one kind of
    owner: an agent, a class or the whole network."""

    term: Term
    rows: Array
    coefficients: list[str]
    owners: list[str]  # of each row
    sds: Array  # (rows, coefficients), and 0 where the prior is not a default


def vague_doses(plan: Plan, predictor: Predictor) -> list[Doses]:
    sources, found = predictor.effects.sources, []
    for term in (term for term in predictor.effects.terms if term.curve):
        estimated = np.zeros(len(term.node), bool)
        by_kind: dict[str | None, dict[str, tuple[Array, Array]]] = {}
        for name, index in term.index.items():
            if not (variable := _variable(plan, sources[name])):
                continue
            if variable.role == "nonlinear":
                estimated |= index < variable.size
                continue
            # The vague prior of exchangeable members is that of their mean.
            root = plan.variable[variable.exchangeable[0]] if variable.exchangeable else variable
            elements = variable.classes if variable.exchangeable else np.arange(variable.size)
            element = np.append(elements, [root.size] * len(sources[name].constants)).astype(int)[index]
            sds = np.array([*(prior.numbers[1] if prior.is_vague else 0.0 for prior in root.priors), 0.0])
            labels = np.array([*(root.labels or ["all"]), ""])
            by_kind.setdefault(root.dimension, {})[name] = sds[element], labels[element]
        for kind, own in by_kind.items():
            sds, labels = (np.column_stack(each) for each in zip(*own.values(), strict=True))
            if len(rows := np.flatnonzero(estimated & sds.any(axis=1))):
                owners = [f"{list(own)} {kind} {max(each)}" for each in labels[rows].tolist()]
                found.append(Doses(term, rows, list(own), owners, sds[rows]))
    return found


def _variable(plan: Plan, source: Source) -> Variable | None:
    return plan.variable[source.symbol] if source.symbol else None


def dose_shapes(
    plan: Plan, predictor: Predictor, doses: list[Doses]
) -> tuple[dict[str, Datum], list[Equation]]:
    """For each k, what an owner's kth coefficient multiplies at each dose, and the SD of its prior."""
    data: dict[str, Datum] = {}
    size = max(len(each.coefficients) for each in doses)
    shapes: list[list[Formula]] = [[] for _ in range(size)]
    for number, (term, rows, coefficients, _, _) in enumerate(doses, 1):
        assert term.curve
        stem = f"vague_curve_{number}"
        parts: dict[str, Formula] = {DOSE: f"{stem}_dose", TOP_DOSE: f"{stem}_top_dose"}
        data[f"{stem}_dose"] = Datum(term.dose[rows], stem, "each dose on a curve whose shape is estimated")
        data[f"{stem}_top_dose"] = Datum(term.top[rows], stem, "the agent's top trialled dose")
        for place, (name, index) in enumerate(term.index.items(), 1):
            source, key = predictor.effects.sources[name], f"{stem}_parameter_{place}"
            if not (variable := _variable(plan, source)):
                data[key] = Datum(np.array(source.constants)[index[rows]], stem, "a parameter that is fixed")
                parts[name] = key
            elif variable.role != "linear":
                data[key] = Datum(index[rows], stem, f"which {variable.symbol} each dose takes")
                values: Formula = variable.symbol
                if source.constants:
                    data[f"{key}_fixed"] = Datum(np.array(source.constants), key, "the values that are fixed")
                    values = formula(f"join(free, {key}_fixed)", free=values)
                is_one = not (source.constants or variable.dimension)
                parts[name] = values if is_one else formula(f"values[{key}]", values=values)
        for k, own in enumerate(shapes):
            shape = multiplier(term.curve.formula, coefficients[k]) if k < len(coefficients) else 0.0
            if DOSE not in names_in(shape):  # Every dose needs a value.
                shape = formula(f"shape + 0 * {DOSE}", shape=shape)
            own.append(substituted(shape, parts))
    firsts = np.unique(_owners(doses), return_index=True)[1]
    sds = np.vstack([np.pad(each.sds, ((0, 0), (0, size - len(each.coefficients)))) for each in doses])[
        firsts
    ]
    data["vague_owner"] = Datum(np.arange(len(sds)), "vague", "the agent or class of each vague prior")
    equations = []
    for k, own in enumerate(shapes):
        data[f"vague_sd_{k}"] = Datum(sds[:, k], "vague", "the SD of each vague prior")
        whole = own[0] if len(own) == 1 else Apply("join", tuple(own))
        equations.append(
            Equation(f"vague_shape_{k}", whole, "What a coefficient is multiplied by at each dose.")
        )
    return data, equations


def _owners(doses: list[Doses]) -> Array:
    return np.unique([owner for each in doses for owner in each.owners], return_inverse=True)[1]


def pairs_of_doses(
    plan: Plan, predictor: Predictor, doses: list[Doses], precision: Array
) -> dict[str, Datum]:
    """W for each owner, as a sparse matrix, from the `precision` of each arm.

    With a free baseline, every two arms of a study are like one observation of their difference (Ruecker
    2012, Res Synth Methods 3:312).
    """
    trials, effects, (one, other) = plan.trials, predictor.effects, plan.trials.pairs.T
    total = np.bincount(trials.study, precision)[trials.study[one]]
    weight = precision[one] * precision[other] / total * ~plan.omitted_arms[one]
    by_node = np.zeros((effects.nodes, effects.nodes))
    np.add.at(by_node, (effects.node[one], effects.node[other]), -weight)
    by_node = by_node + by_node.T
    by_node -= np.diag(by_node.sum(axis=1))
    node, owner = np.concatenate([each.term.node[each.rows] for each in doses]), _owners(doses)
    matrix = by_node[np.ix_(node, node)] * np.equal.outer(owner, owner)
    first, second = np.nonzero((matrix != 0) | np.eye(len(node), dtype=bool))
    return {
        "pair_owner": Datum(owner[first], "pair", "the agent or class of each pair of doses"),
        "pair_first": Datum(first, "pair", "the first of each pair of doses"),
        "pair_second": Datum(second, "pair", "the second"),
        "pair_precision": Datum(matrix[first, second], "pair", "their entry in the precision"),
    }
