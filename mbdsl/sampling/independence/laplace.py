"""Independent proposals from a t distribution at the mode, for survival models with fixed effects.

Their few parameters rest on many patients, so the posterior is nearly normal. If it is not, the weights show
it.
"""

from collections.abc import Callable, Iterator

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import deviance, fitted_values
from mbdsl.plan.variables import joint_log_prior
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.identity import random_stream
from mbdsl.sampling.independence.chains import BURN_IN, LEAST_EFFICIENCY, visited
from mbdsl.sampling.jobs import Worker
from mbdsl.sampling.posterior import BATCH, CHAINS, INDEPENDENCE, Batch, Stretch
from mbdsl.sampling.weights import are_sound

MOST_UNKNOWNS, MOST_STEPS = 40, 30
STEP, SETTLED = 0.05, 0.02  # of a finite difference, and of Newton's last move, in posterior SDs
FREEDOM = 20  # of the t distribution, beyond one for each unknown


def is_nearly_normal(plan: Plan) -> bool:
    """The skew of a generalised gamma can have a long curved ridge, which proposals might never see."""
    return (
        plan.survival is not None
        and plan.survival.family != "gengamma"
        and sum(variable.size for variable in plan.variables) <= MOST_UNKNOWNS
        and all(variable.role in ("baseline", "linear") for variable in plan.variables)
        and all(prior.family == "normal" for variable in plan.variables for prior in variable.priors)
    )


class Density:
    """Of points shaped (points, the elements of all the variables)."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.equations = plan, Equations(plan)
        self.ends = np.cumsum([variable.size for variable in plan.variables])[:-1]
        self.is_reported = np.concatenate([np.full(v.size, v.reported) for v in plan.variables])

    def _by_symbol(self, x: Array) -> dict[str, Array]:
        return dict(zip(self.plan.variable, np.hsplit(x, self.ends), strict=True))

    def etas(self, x: Array) -> dict[str, Array]:
        solved = self.equations.solved(self._by_symbol(x))
        return {each.named("eta"): solved[each.named("eta")] for each in self.plan.predictors}

    def __call__(self, x: Array) -> Array:
        """The log posterior, up to a constant."""
        plan, draws = self.plan, self._by_symbol(x)
        parts = (self.etas(x[start : start + BATCH]) for start in range(0, len(x), BATCH))
        deviances = [deviance(plan, np.hstack(fitted_values(plan, etas))).sum(axis=1) for etas in parts]
        return np.asarray(
            sum(joint_log_prior(v, draws) for v in plan.variables) - np.concatenate(deviances) / 2
        )

    def at_mode(self) -> tuple[Array, Array]:
        """The mode, and a root of the inverse of the curvature there. Newton's method takes its differences
        along the axes that its last step found."""
        mode = np.concatenate([variable.typical for variable in self.plan.variables])
        root = np.diag(np.minimum(np.concatenate([variable.spread for variable in self.plan.variables]), 0.1))
        unit, (first, second) = np.eye(len(mode)), np.triu_indices(len(mode), 1)
        moves = STEP * np.vstack([0 * mode, unit, -unit, unit[first] + unit[second]])
        for turn in range(MOST_STEPS):
            heights = self(mode + moves @ root.T)
            up, down, both = np.split(heights[1:] - heights[0], [len(mode), 2 * len(mode)])
            curvature = np.diag(-up - down)
            curvature[second, first] = up[first] + up[second] - both
            sizes, axes = np.linalg.eigh(curvature / STEP**2)  # It reads the lower triangle.
            change = axes / np.sqrt(np.maximum(np.abs(sizes), 1e-4))
            slope, root = change.T @ (up - down) / (2 * STEP), root @ change
            if turn and sizes[0] > 0 and np.linalg.norm(slope) < SETTLED:
                return mode, root
            tried = mode + np.outer(0.5 ** np.arange(12), root @ slope)
            mode = tried[self(tried).argmax()]
        raise PoorProposals


class LaplaceChains:
    method, tuning = INDEPENDENCE, None

    def __init__(self, plan: Plan, worker: Worker, drawn: int = 0) -> None:
        self.plan, self.density, self.watch = plan, Density(plan), worker.watch
        self.mode, self.root = self.density.at_mode()
        self.rngs = random_stream(plan, drawn).spawn(CHAINS)
        # Each chain's last point, with its log weight after it. There is none at first.
        self.states = [np.zeros((0, len(self.mode) + 1))] * CHAINS
        self.log_weights: list[Array] = []

    def advance(
        self, count: int, reduce: Callable[[Iterator[Batch]], Stretch], tick: Callable[[], None]
    ) -> list[Stretch]:
        points = [self._draw(chain, count * BATCH) for chain in range(CHAINS)]
        if not are_sound(np.concatenate(self.log_weights), LEAST_EFFICIENCY):
            raise PoorProposals
        return [reduce(self._batches(each, tick)) for each in points]

    def _batches(self, points: Array, tick: Callable[[], None]) -> Iterator[Batch]:
        for x in np.split(points, len(points) // BATCH):
            tick()
            eta = np.hstack(list(self.density.etas(x).values()))
            yield Batch(np.zeros(0), x[:, self.density.is_reported], eta, 0, BATCH)

    def _draw(self, chain: int, count: int) -> Array:
        rng, state, size = self.rngs[chain], self.states[chain], len(self.mode)
        wanted, freedom = count + BURN_IN * (not len(state)), FREEDOM + size
        z = rng.standard_normal((wanted, size)) / np.sqrt(rng.chisquare(freedom, (wanted, 1)) / freedom)
        x = self.mode + z @ self.root.T
        self.log_weights.append(
            self.density(x) + (freedom + size) / 2 * np.log1p((z**2).sum(axis=1) / freedom)
        )
        proposals = np.vstack([state, np.column_stack([x, self.log_weights[-1]])])
        taken = proposals[visited(proposals[:, -1], rng)[-count:]]
        self.states[chain] = taken[-1:]
        return taken[:, :-1]
