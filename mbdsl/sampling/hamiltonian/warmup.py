"""Warm-up: the pilot run that settles the coordinates, then their warp, then the step size."""

from collections.abc import Iterator

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.approximations import evidence_names, refined
from mbdsl.sampling.hamiltonian.chains import IDENTITY, Chains
from mbdsl.sampling.posterior import BATCH, Batch

Z95 = 1.645
PILOT_TURNS = 6


def warm_up(chains: Chains) -> None:
    pilot, *shaping, last = chains.care.warmup

    def window(count: int, gain: float = 1, most_steps: int | None = None, skip: int = 0) -> list[Array]:
        """The coordinates, the parameters and the mean linear predictor; chains come first."""

        def collect(batches: Iterator[Batch]) -> tuple[Array, Array, Array]:
            x, parameters, eta = zip(
                *((b.x, b.parameters, b.eta[skip:].mean(axis=0)) for b in batches), strict=True
            )
            return np.concatenate(x)[skip:], np.concatenate(parameters)[skip:], np.mean(eta, axis=0)

        results = chains.advance(count, collect, lambda: chains.watch("warming up", 0), gain, most_steps)
        # Where the density overflows there is no gradient to lead a chain back, so it joins another.
        sound = [i for i, (_, *values) in enumerate(results) if all(np.isfinite(v).all() for v in values)]
        sources = [i if i in sound or not sound else sound[0] for i in range(len(results))]
        chains.x = chains.x[sources]
        return [np.array(part)[sources] for part in zip(*results, strict=True)]

    # While the scales are unknown, paths of the full length would take very many steps.
    short = chains.care.most_steps // 4
    for turn in range(PILOT_TURNS):
        x, parameters, eta = window(pilot, most_steps=short, skip=0 if turn else BATCH // 2)
        agreed = (x.mean(axis=1).var(axis=0) <= x.var(axis=1).mean(axis=0))[: chains.program.nonlinear].all()
        _fit_warp(chains, x, skewed=False)
        _update(chains, eta, parameters)
        if turn and agreed and 2 * short * np.exp(chains.log_step[0]) > chains.care.duration:
            break
    for count in shaping:
        _fit_warp(chains, window(count)[0], skewed=True)
    window(last, gain=0.5)


def settle(chains: Chains) -> None:
    """For chains that start from another fit's: one batch to forget it, and to adapt the step size."""
    chains.advance(1, list, lambda: chains.watch("warming up", 0), gain=0.5)


def _fit_warp(chains: Chains, x: Array, skewed: bool) -> None:
    """Choose each coordinate's warp so that its median and 90% interval become those of N(0, 1)."""
    centre, scale, skew = chains.warp
    z = centre + scale * (x + skew * (np.sqrt(1 + x * x) - 1))
    draws = np.sort(np.concatenate(z), axis=0)
    low, centre, high = (draws[int(p * len(draws))] for p in (0.05, 0.5, 0.95))
    scale = np.maximum((high - low) / (2 * Z95), 0.01 * scale)
    skew = np.clip(((high + low) / 2 - centre) / (np.hypot(1, Z95) - 1) / scale, -0.8, 0.8) * skewed
    # Most coordinates are N(0, 1) by construction, and fitting those would only add noise.
    noise = 5 / np.sqrt(len(draws))
    as_built = (np.abs(draws.mean(axis=0)) < noise) & (np.abs(draws.std(axis=0) - 1) < noise)
    as_built[: chains.program.nonlinear] = False
    chains.warp = np.where(as_built, IDENTITY, [centre, scale, skew])
    chains.x = np.clip((z[:, -1] - chains.warp[0]) / chains.warp[1], -2.5, 2.5)


def _update(chains: Chains, eta: Array, parameters: Array) -> None:
    """Centre the normal approximations on the pilot's draws. The coordinates that they set start afresh."""
    program, plan = chains.program, chains.program.plan
    with np.errstate(all="ignore"):
        arrays = refined(plan, eta.mean(axis=0), plan.by_symbol(np.concatenate(parameters)))
    arrays = {name: array for name, array in arrays.items() if name in program.tuned}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        return
    chains.arrays |= arrays
    sizes = [int(np.prod(shape)) for shape in program.shapes.values()]
    changed = np.repeat([evidence_names(name)[0] in arrays for name in program.shapes], sizes)
    changed[program.nonlinear :] = True
    chains.warp = np.where(changed, IDENTITY, chains.warp)
    # The old position means something else now. In a study with no events it could be far up a cliff.
    chains.x[:, program.nonlinear :] = 0
