"""A quick run of tests/default_priors.py, on the defaults that have given wrong answers."""

import numpy as np
import pandas as pd
import pytest
from conftest import fit
from default_priors import acceptable, performance

pytestmark = pytest.mark.slow
DATASETS = 40


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("mu and d", "sparse null"),
        ("mu and d", "sparse"),
        ("tau", "sparse null"),
        ("emax and ed50", "null"),
        ("mu.mean and mu.sd", "null"),
        ("mu.shift", "null"),
        ("baseline.mean", "sparse"),
    ],
)
def test_bias_is_near_0_and_coverage_near_95_percent(name, data):
    results = list(performance(name, data, DATASETS))
    assert results and all(acceptable(*measures, DATASETS) for _, *measures in results), results


@pytest.mark.parametrize("doses", [2, 8, 16])
def test_the_monotone_default_finds_no_more_in_null_data_when_there_are_more_doses(doses):
    """Its effects have one sign, so they cannot be unbiased. But more doses, in more trials, must not add
    up."""
    rng, medians = np.random.default_rng(doses), []
    for _ in range(8):
        rows = [
            (k, *arm, rng.binomial(100, 0.3), 100)
            for k in range(1, doses + 1)
            for arm in (("placebo", 0), ("a", k))
        ]
        table = pd.DataFrame(rows, columns=["study", "agent", "dose", "events", "n"]).to_csv(index=False)
        found = fit(table, "effects fixed", "dose monotone(increasing)", ess=200)
        assert found.converged
        medians.append(found.parameters().loc[f"d[a@{doses}]", "median"])
    assert np.mean(medians) < 0.31  # the SE of one trial
