"""A smooth map from standard normal coordinates to a distribution that is like some draws."""

from typing import NamedTuple

import numpy as np

from mbdsl.data.arithmetic import Array

HEAVY = 0.1  # The tails go as z + HEAVY z^2, so they fall off only exponentially.
Z95 = 1.645 * (1 + 1.645 * HEAVY)
MOST_SKEW = 0.75
NOISE = 2.5  # in standard errors. A smaller correlation is taken as 0


class Warp(NamedTuple):
    """Arrays are (draws, coordinates). The first coordinate depends on no other."""

    centre: Array
    scale: Array
    skew: Array  # The slope is scale * (1 + skew) far above the centre, and scale * (1 - skew) far below.
    root: Array  # of the correlations, lower triangular

    @classmethod
    def plain(cls, size: int) -> "Warp":
        return cls(np.zeros(size), np.ones(size), np.zeros(size), np.eye(size))

    @classmethod
    def like(cls, x: Array, effective: float) -> "Warp":
        """With the medians, the 90% intervals and the clear correlations of so many `effective` draws."""
        ordered = np.sort(x, axis=0)
        low, centre, high = (ordered[int(share * len(x))] for share in (0.05, 0.5, 0.95))
        scale = np.maximum((high - low) / (2 * Z95), 1e-9)
        skew = np.clip(((high + low) / 2 - centre) / (np.hypot(1, Z95) - 1) / scale, -MOST_SKEW, MOST_SKEW)
        apart = cls(centre, scale, skew, np.eye(len(scale)))
        z = np.clip(apart.inverse(x), -3, 3)
        z = (z - z.mean(axis=0)) / np.maximum(z.std(axis=0), 1e-9)
        found = z.T @ z / len(z) - apart.root
        noise = NOISE * (1 - found**2) / np.sqrt(effective)
        sizes, axes = np.linalg.eigh(np.where(np.abs(found) > noise, found, 0) + apart.root)
        return apart._replace(root=np.linalg.cholesky(axes * np.maximum(sizes, 0.03) @ axes.T))

    def __call__(self, z: Array) -> tuple[Array, Array]:
        """The values, and the log Jacobian up to a constant."""
        z = z @ self.root.T
        growth = HEAVY * np.abs(z)
        t = z * (1 + growth)
        hyperbola = np.sqrt(1 + t * t)
        slope = (1 + 2 * growth) * (1 + self.skew * t / hyperbola)
        return self.centre + self.scale * (t + self.skew * (hyperbola - 1)), np.log(slope).sum(axis=1)

    def inverse(self, x: Array) -> Array:
        shifted, flat = (x - self.centre) / self.scale + self.skew, 1 - self.skew**2
        t = (shifted - self.skew * np.sqrt(shifted**2 + flat)) / flat
        z = 2 * t / (1 + np.sqrt(1 + 4 * HEAVY * np.abs(t)))
        return np.asarray(np.linalg.solve(self.root, z.T).T)
