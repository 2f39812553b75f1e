"""What a planned trial would find under each draw of a fit, as a few statistics. Nothing is refitted."""

from dataclasses import replace

import numpy as np

from mbdsl.analysis.estimates import Estimates, stretched
from mbdsl.data.arithmetic import Array
from mbdsl.plan.evidence import fitted_values
from mbdsl.simulation.trial import Planned, Trial


def trial_summaries(planned: Planned, trial: Trial, estimates: Estimates, size: int) -> Array:
    """(draws, the other arms): each one's observed difference from the control, on the link scale. The
    control's own value is left out: set against a known baseline, it would tell more than a trial's analysis
    does.

    The draws are the fit's, stretched to `size` as a decision's are. Each trial has its own random effects.
    """
    real, rng = planned.real, np.random.default_rng([planned.real.seed, 3])
    draws = {symbol: stretched(values, size) for symbol, values in estimates.draws.items()}
    reference = rng.choice(planned.references, (size, 1))
    eta = reference + replace(estimates, draws=draws).effects(
        planned.treatments, real.questions.population, new_study=True, risk=reference
    )
    plan = planned.as_ordinary(planned.plan)
    block = plan.blocks[-1 if real.survival else 0]
    if block.versus is not None:
        observed = rng.normal(eta, (trial.sd or 1) / np.sqrt(np.array(list(trial.arms.values()), float)))
        return np.asarray(observed[:, 1:] - observed[:, :1])
    arms = [planned.pairs[0, 0], *planned.pairs[:, 1]]  # in the order of `treatments`
    rows = np.concatenate([np.flatnonzero(block.arm == arm) for arm in arms])
    one = block.rows(rows, np.arange(len(arms)).repeat(len(rows) // len(arms)))
    if block.limits:
        eta = eta.clip(block.limits[0] + 1e-9, block.limits[1] - 1e-9)
    (fitted,) = fitted_values(plan, {**draws, plan.level.named("eta"): eta}, (one,))
    # All the trials as one block, with each one's rows after the last one's.
    every = one.rows(np.tile(np.arange(len(rows)), size), np.tile(one.arm, size))
    every = replace(every, inputs={**every.inputs, **every.simulated(fitted.ravel(), rng)})
    crude = np.ravel(
        every.crude_values(plan.level.name, {symbol: real.typical[symbol] for symbol in block.symbols})
    )
    total, count = (
        each.reshape(size, len(arms), -1).sum(axis=2) for each in (crude * every.is_point, every.is_point)
    )
    observed = total / np.maximum(count, 1)
    return np.asarray(observed[:, 1:] - observed[:, :1])
