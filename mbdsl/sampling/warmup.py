"""Warm-up: the pilot run that settles the coordinates, then their warp, then the step size."""

from collections.abc import Iterator

import numpy as np

from mbdsl.compiler.pilot import approximations
from mbdsl.compiler.python import identifier
from mbdsl.data.arithmetic import Array
from mbdsl.sampling.chains import BLOCK, IDENTITY, Block, Chains

Z95 = 1.645
PILOT_TURNS = 6


def warm_up(chains: Chains) -> None:
    pilot, *shaping, last = chains.care.warmup

    def window(blocks: int, gain: float = 1, most_steps: int | None = None, skip: int = 0) -> list[Array]:
        """The coordinates, the reported values and the mean linear predictor; chains come first."""

        def collect(found: Iterator[Block]) -> tuple[Array, Array, Array]:
            x, reported, eta = zip(
                *((b.x, b.reported, b.eta[skip:].mean(axis=0)) for b in found), strict=True
            )
            return np.concatenate(x)[skip:], np.concatenate(reported)[skip:], np.mean(eta, axis=0)

        results = chains.advance(blocks, collect, lambda: chains.watch("warming up", 0), gain, most_steps)
        # Where the density overflows there is no gradient to lead a chain back, so it joins another.
        sound = [i for i, (_, reported, _) in enumerate(results) if np.isfinite(reported).all()]
        sources = [i if i in sound or not sound else sound[0] for i in range(len(results))]
        chains.x = chains.x[sources]
        return [np.array(part)[sources] for part in zip(*results, strict=True)]

    # While the scales are unknown, paths of the full length would take very many steps.
    short = chains.care.most_steps // 4
    for turn in range(PILOT_TURNS):
        x, reported, eta = window(pilot, most_steps=short, skip=0 if turn else BLOCK // 2)
        agreed = (x.mean(axis=1).var(axis=0) <= x.var(axis=1).mean(axis=0))[: chains.program.nonlinear].all()
        _fit_warp(chains, x, skewed=False)
        _update(chains, eta, reported)
        if turn and agreed and 2 * short * np.exp(chains.log_step[0]) > chains.care.duration:
            break
    for blocks in shaping:
        _fit_warp(chains, window(blocks)[0], skewed=True)
    window(last, gain=0.5)


def settle(chains: Chains) -> None:
    """For chains that start from another fit's: one block to forget it, and to adapt the step size."""
    chains.advance(1, list, lambda: chains.watch("warming up", 0), gain=0.5)


def _fit_warp(chains: Chains, x: Array, skewed: bool) -> None:
    """Choose each coordinate's warp so that its median and 90% interval become those of N(0, 1)."""
    centre, scale, skew = chains.warp
    z = centre + scale * (x + skew * (np.sqrt(1 + x * x) - 1))
    draws = np.sort(z.reshape(-1, chains.size), axis=0)
    low, centre, high = (draws[int(p * len(draws))] for p in (0.05, 0.5, 0.95))
    scale = np.maximum((high - low) / (2 * Z95), 0.01 * scale)
    skew = np.clip(((high + low) / 2 - centre) / (np.hypot(1, Z95) - 1) / scale, -0.8, 0.8) * skewed
    # Most coordinates are N(0, 1) by construction, and fitting those would only add noise.
    noise = 5 / np.sqrt(len(draws))
    as_built = (np.abs(draws.mean(axis=0)) < noise) & (np.abs(draws.std(axis=0) - 1) < noise)
    as_built[: chains.program.nonlinear] = False
    chains.warp = np.where(as_built, IDENTITY, [centre, scale, skew])
    chains.x = np.clip((z[:, -1] - chains.warp[0]) / chains.warp[1], -2.5, 2.5)


def _update(chains: Chains, eta: Array, reported: Array) -> None:
    """Centre the normal approximations on the pilot's draws. The coordinates that they set start afresh."""
    program = chains.program
    lowered = program.lowered
    with np.errstate(all="ignore"):
        found = approximations(lowered, eta.mean(axis=0), lowered.by_name(reported.reshape(-1, chains.width)))
    found = {name: array for name, array in found.items() if name in chains.arrays}
    if not all(np.isfinite(array).all() for array in found.values()):
        return
    chains.arrays |= found
    sizes = [int(np.prod(shape)) for shape in program.shapes.values()]
    changed = np.repeat([f"{identifier(name)}_evidence" in found for name in program.shapes], sizes)
    changed[program.nonlinear :] = True
    chains.warp = np.where(changed, IDENTITY, chains.warp)
    # The old position means something else now. In a study with no events it could be far up a cliff.
    chains.x[:, program.nonlinear :] = 0
