"""The synthesis of the reference arms (NICE DSU TSD 5), as a rewrite of the lowered model.

The arms become one study, with an added baseline arm that has no data. Its `mu` is then their mean,
and uncorrelated random effects give each arm its own normal deviation from that.
"""

from dataclasses import replace

import numpy as np

from mbdsl.compiler.effects import Effects
from mbdsl.compiler.evidence import Evidence
from mbdsl.compiler.lower import Lowered
from mbdsl.compiler.parameters import EFFECT_SD, Element, declare, normal, standard_deviation
from mbdsl.data.observations import Observations
from mbdsl.ir.problems import counted, error


def pool_baseline(parent: Lowered) -> Lowered:
    model, network, points = parent.model, parent.network, parent.network.observations
    assert model.baseline
    kept = network.treatment[points.arm] == 0
    if not kept.any():
        cause = (
            f"no study gives the outcome of {network.treatments[0].label} itself, so there is none to pool"
        )
        raise error(cause, model.baseline.origin, "state the baseline, as in 'baseline 0.12'")
    # Two reference arms of one study share its value.
    studies, arm = np.unique(network.study[points.arm[kept]], return_inverse=True)
    zeros = np.zeros(len(studies) + 1, int)
    arms = replace(
        network,
        studies=(network.treatments[0].label,),
        treatments=network.treatments[:1],
        study=zeros,
        treatment=zeros,
        arm_labels=("", *(network.studies[study] for study in studies)),
        observations=Observations(arm + 1, {k: v[kept] for k, v in points.values.items()}, points.cutoffs),
        contrasts=(),
    )
    evidence = Evidence(arms, parent.evidence.likelihood)
    crude = evidence.crude[1:]
    # Studies can differ in their level by far more than their arms do.
    scale = max(parent.scale, float(crude.std())) if model.link_name == "identity" else parent.scale
    mean = [Element(None, normal(crude.mean(), EFFECT_SD * scale))]
    left_out = int(network.has_reference.sum()) - len(studies)
    note = f"The pooled baseline leaves out {counted(left_out, 'study', 'studies')} with only contrasts."
    return Lowered(
        model,
        arms,
        evidence,
        scale,
        declare(model, "baseline.mean", "baseline", mean, symbol="mu", scalar=False),
        parent.gap,
        standard_deviation(model, "baseline.sd", scale, "tau"),
        "uncorrelated",
        Effects(zeros, 1),
        notes=(note,) * bool(left_out),
    )
