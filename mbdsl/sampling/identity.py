"""What makes two plans the same fit."""

import hashlib

import numpy as np

from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations


def identity(plan: Plan) -> bytes:
    """Equal for plans with the same equations, priors and data, whatever their names and labels."""
    equations, digest = Equations(plan), hashlib.sha256()
    arrays = [datum.values for datum in equations.data.values()]
    formulas: list[object] = [
        equations.equations,
        [(v.symbol, v.priors, v.on_variance) for v in plan.variables],
    ]
    for block in plan.fitted_blocks:
        arrays += [block.arm, *block.arrays.values(), *block.correlations]
        if block.versus is not None:
            arrays.append(block.versus)
        formulas += [block.family_name, block.equations, block.limits]
    for array in arrays:
        digest.update(repr(array.shape).encode() + array.astype(float).tobytes())
    digest.update(repr(formulas).encode())
    return digest.digest()


def random_stream(plan: Plan, drawn: int) -> np.random.Generator:
    """It differs between the models of one spec, and again when a fit goes on after so many draws."""
    return np.random.default_rng([plan.seed, int.from_bytes(identity(plan)), drawn])
