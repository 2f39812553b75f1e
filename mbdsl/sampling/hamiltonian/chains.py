"""Four chains, and the calls that move them on."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit import Program
from mbdsl.sampling.hamiltonian.executable import executable, jax_settings
from mbdsl.sampling.posterior import BATCH, CHAINS, HAMILTONIAN, Batch, Tuning
from mbdsl.sampling.worker import Worker

IDENTITY = np.array([[0.0], [1.0], [0.0]])  # the warp that does nothing: centre, scale, skew

T = TypeVar("T")


@dataclass(frozen=True)
class Care:
    """How carefully to sample, and for how long. Limits are multiples of the ESS that is wanted."""

    acceptance: float
    duration: float  # of a path, in posterior SDs
    most_steps: int  # in a path
    warmup: tuple[int, ...]  # batches in each window
    most_draws: int
    most_gradients: int


class Chains:
    method = HAMILTONIAN

    def __init__(self, program: Program, care: Care, worker: Worker, drawn: int = 0) -> None:
        self.plan = program.plan
        self.program, self.care, (self.pool, self.watch) = program, care, worker
        # With the numbers in the seed, the draws of different models in one spec are independent.
        rng = np.random.default_rng([program.plan.seed, int.from_bytes(program.content), drawn])
        self.size = sum(math.prod(shape) for shape in program.shapes.values())
        self.width = sum(parameter.size for parameter in program.plan.parameters)
        self.rngs = rng.spawn(CHAINS)
        self.x = rng.uniform(-1.5, 1.5, (CHAINS, self.size))
        # A posterior can have a mode at each extreme of an SD or an ED50, so some chain starts near each.
        for i in range(program.nonlinear):
            self.x[:, i] = rng.permutation(np.linspace(-3, 2, CHAINS))
        self.log_step = np.full(CHAINS, math.log(0.1))
        self.warp = IDENTITY.repeat(self.size, axis=1)
        self.arrays = dict(program.sampler)
        example = self._arguments(0, np.zeros(BATCH), 1)
        self.kernel = executable(program, example, lambda: worker.watch("compiling", 0))

    @property
    def tuning(self) -> Tuning:
        return Tuning(self.x.copy(), self.log_step.copy(), self.warp, dict(self.arrays))

    def resume(self, tuning: Tuning) -> None:
        """Take over what another fit's warm-up settled, but for the arms that this one leaves out."""
        self.x, self.log_step, self.warp = tuning.x.copy(), tuning.log_step.copy(), tuning.warp
        omitted = self.program.plan.omitted_arms
        for name, by_arm in self.program.tuned.items():
            own, theirs = self.arrays[name], tuning.arrays[name]
            self.arrays[name] = np.where(omitted, own.T, theirs.T).T if by_arm else theirs

    def _arguments(self, chain: int, gain: Array, most_steps: int) -> tuple[Any, ...]:
        rng, care, paths = self.rngs[chain], self.care, BATCH + 1
        durations = care.duration * rng.uniform(0.5, 1.5, paths)
        durations[0] = 0
        # Now and then a short step lets a chain into, and out of, the narrow parts of a posterior.
        jitter = np.where(rng.random(paths) < 0.1, 0.4, 1.0)
        chances = {
            "duration": durations,
            "jitter": jitter,
            "log_uniform": -rng.exponential(size=paths),
            "gain": np.r_[0, gain],
            "momentum": rng.standard_normal((paths, self.size)),
        }
        return (
            self.x[chain],
            np.array(self.log_step[chain]),
            chances,
            np.array(float(most_steps)),
            np.array(care.acceptance),
            self.warp,
            # A quarter turn in an average path makes a normal coordinate independent of its last value.
            np.array(math.pi / 2 / care.duration),
            (self.program.data, self.arrays),
        )

    def _batches(
        self, chain: int, count: int, gain: float, most_steps: int, tick: Callable[[], None]
    ) -> Iterator[Batch]:
        for batch in range(count):
            tick()
            gains = gain / np.sqrt(1 + (batch * BATCH + np.arange(BATCH)) / 3)
            outputs = self.kernel(*self._arguments(chain, gains, most_steps))
            log_step, x, record, counts = map(np.asarray, outputs)
            self.x[chain], self.log_step[chain] = x[-1], log_step
            divergences, gradients = counts[1:].sum(axis=0)
            yield Batch(
                x[1:], record[1:, : self.width], record[1:, self.width :], int(divergences), int(gradients)
            )

    def advance(
        self,
        count: int,
        reduce: Callable[[Iterator[Batch]], T],
        tick: Callable[[], None],
        gain: float = 0,
        most_steps: int | None = None,
    ) -> list[T]:
        """Move each chain on by `count` batches, and reduce them as they come. A gain adapts the step
        size."""

        def work(chain: int) -> T:
            with jax_settings(), np.errstate(all="ignore"):
                return reduce(self._batches(chain, count, gain, most_steps or self.care.most_steps, tick))

        results = list(self.pool.map(work, range(CHAINS)))
        self.log_step[:] = np.median(self.log_step)
        return results
