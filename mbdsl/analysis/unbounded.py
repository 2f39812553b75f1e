"""What empty cells leave without a bound in a model with components. There a chain of trials cannot decide
it: `A + B` may be well estimated while A falls and B rises without limit (Albert and Anderson 1984,
Biometrika 71:1)."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.design import HIDDEN, TOLERANCE, Design, each, hidden
from mbdsl.plan.priors import Parent
from mbdsl.plan.rewrites import with_level


class Unbounded(NamedTuple):
    """Only what the same trials would estimate if they had no empty cells."""

    elements: set[Parent]
    effects: set[int]  # nodes, against the reference


def unbounded_sums(plan: Plan, bounding_pairs: Array) -> Unbounded:
    """In each pair of arms, the data stop the first from falling far below the second."""
    design = Design(with_level(plan, replace(plan.level, modifiers=())))
    matrix, unknowns = design.matrix(each)
    first, second = np.unique(design.row[bounding_pairs], axis=0).T
    loose, blind = _loose_directions(matrix[first] - matrix[second]), design.blind_spots(matrix)
    elements, effects = (
        np.flatnonzero(hidden(sums, loose) & ~hidden(sums, blind)).tolist()
        for sums in (np.eye(len(unknowns)), matrix - matrix[0])
    )
    return Unbounded({unknowns[i] for i in elements}, set(effects))


def _loose_directions(rows: Array) -> Array:
    """(directions, unknowns), which span the changes that lower none of the rows."""
    # A row whose opposite is there too cannot change at all. As a rule those rows settle everything.
    present = {tuple(row) for row in rows.tolist()}
    both_ways = np.array([tuple(row) in present for row in (-rows).tolist()], bool)
    free = _null_space(rows[both_ways])
    rest = rows @ free.T
    rest = rest[np.linalg.norm(rest, axis=1) > HIDDEN]
    if not len(rest):
        return free
    from scipy.optimize import linprog
    from scipy.sparse import eye, hstack

    # Each row that can rise, while none falls, scores 1. The others hold each other still.
    count, size = rest.shape
    best = linprog(
        np.append(np.zeros(size), -np.ones(count)),
        A_ub=hstack([-rest, eye(count)]),
        b_ub=np.zeros(count),
        bounds=[(None, None)] * size + [(0, 1)] * count,
    )
    return np.asarray(_null_space(rest[best.x[size:] < 0.5]) @ free)


def _null_space(rows: Array) -> Array:
    square = np.linalg.qr(np.vstack([np.zeros((rows.shape[1],) * 2), rows]), mode="r")
    _, sizes, directions = np.linalg.svd(square)
    return np.asarray(directions[sizes < TOLERANCE])
