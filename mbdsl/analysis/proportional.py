"""The score test of proportional hazards in one trial (Grambsch and Therneau 1994, Biometrika 81:515)."""

from collections.abc import Sequence

import numpy as np

from mbdsl.data.follow_up import FollowUp, cox_exposures


def trend_test(arms: Sequence[FollowUp]) -> tuple[float, int]:
    """Chi-squared and its degrees of freedom, for log hazard ratios that change in step with the trial's
    Kaplan-Meier curve. Arms with no events say nothing, and are left out."""
    arms = [arm for arm in arms if arm.event.any()]
    if len(arms) < 2:
        return 0.0, 0
    times = np.unique(np.concatenate([arm.time[arm.event] for arm in arms]))
    events, at_risk = np.array([[arm.events_at(times), arm.at_risk(times)] for arm in arms]).transpose(
        1, 2, 0
    )
    deaths, everyone = events.sum(axis=1), at_risk.sum(axis=1)
    weights = at_risk * events.sum(axis=0) / cox_exposures(arms)
    shares = (weights / weights.sum(axis=1, keepdims=True))[:, 1:]
    passed = 1 - np.r_[1, np.cumprod(1 - deaths / everyone)[:-1]]
    terms = np.column_stack([np.ones(len(times)), passed - np.average(passed, weights=deaths)])
    # (times, arms - 1, arms - 1): the covariance of who has the events. Tied events vary less.
    ties = deaths * (everyone - deaths) / np.maximum(everyone - 1, 1)
    variance = (shares[:, :, None] * (np.eye(len(arms) - 1) - shares[:, None])) * ties[:, None, None]
    score = terms.T @ (events[:, 1:] - deaths[:, None] * shares)
    (level, cross), (_, trend) = np.einsum("ta,tb,tij->abij", terms, terms, variance)
    adjustment = cross @ np.linalg.pinv(level)
    score, information = score[1] - adjustment @ score[0], trend - adjustment @ cross
    sizes, axes = np.linalg.eigh(information)
    seen = sizes > 1e-9
    return float(((axes.T @ score)[seen] ** 2 / sizes[seen]).sum()), int(seen.sum())
