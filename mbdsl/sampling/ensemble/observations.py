"""Fitting each arm's normal observation to where the walkers are."""

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.plan.evidence import Evidence
from mbdsl.sampling.ensemble.least_squares import LeastSquares
from mbdsl.sampling.ensemble.walkers import Walkers
from mbdsl.sampling.hierarchy import PoorProposals
from mbdsl.sampling.studies import LOOSE_SD, SILENT, Nodes, Studies, Working


def silence_loose_arms(walkers: Walkers) -> Array:
    """An arm with no events, or nothing else, is nothing like a normal observation if no other arm pins down
    its predictor. The approximation leaves it out, and the exact density then only cuts off its range.

    Returns which arms those are, as (arms, 1).
    """
    model, (y, v, skew) = walkers.model, walkers.settings.working
    one_sided = ~np.logical_and(*Evidence(model.plan).bounded)[:, None]
    if not one_sided.any():
        return one_sided
    mean, precision = model.first_arm_priors

    def without(arms: Array) -> Working:
        """A first arm still carries the prior on its study's baseline."""
        return Working(
            np.where(arms & (precision > 0), mean, y),
            np.where(arms, np.where(precision > 0, 1 / precision, SILENT), v),
            skew,
        )

    _adopt(walkers, without(one_sided))
    studies = _studies(walkers)
    spread = np.subtract(*np.quantile(studies.moments()[0], [0.84, 0.16], axis=1)) / 2
    if not model.plan.absolute:
        spread = np.hypot(spread, np.median(studies.total, axis=1)[model.study] ** -0.5)
    loose = one_sided & (spread[:, None] > LOOSE_SD)
    _adopt(walkers, without(loose))
    return np.asarray(loose)


def fit_observations(walkers: Walkers, loose: Array) -> None:
    model, (y, v, skew), studies = walkers.model, walkers.settings.working, _studies(walkers)
    settled = loose | model.plan.gives_contrasts[model.study][:, None]
    eta, variance = studies.moments()
    nodes = Nodes(model, eta.mean(axis=1)[:, None], (eta.var(axis=1) + variance.mean(axis=1))[:, None])
    y, v = np.where(settled, [y, v], nodes.observations())
    if not model.plan.absolute:
        third = np.where(settled, 0, nodes.third_derivative())
        skew = (model.by_study(third * studies.kept**3) / studies.total**1.5).mean(axis=1)[:, None]
    if not np.isfinite(y + v).all():
        raise PoorProposals
    _adopt(walkers, Working(y, v, skew))


def _studies(walkers: Walkers) -> Studies:
    (draws, tau), settings = walkers.approximate_draws(), walkers.settings
    mean_effect = settings.least_squares.layout.equations.solved(draws)["mean_effect"]
    return Studies(
        walkers.model, settings.working, tau, np.broadcast_to(mean_effect, walkers.z_arms.T.shape).T
    )


def _adopt(walkers: Walkers, working: Working) -> None:
    before = walkers.settings.least_squares
    least_squares = LeastSquares(before.layout, before.draws, working.y, working.v)
    walkers.adopt(working=working, least_squares=least_squares)
