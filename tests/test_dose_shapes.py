"""Default priors must not choose the shape of a dose curve. All the trials here are simulated."""

import numpy as np
import pandas as pd
import pytest
from conftest import spec
from scipy import special
from test_independence import assert_same_posterior

import mbdsl
from mbdsl.plan.rewrites import without
from mbdsl.plan.vagueness import vagueness
from mbdsl.sampling import ensemble
from mbdsl.sampling.hamiltonian import attempts

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

MODEL = "reference placebo\neffects fixed\ncommon_dose 1"
CURVES = {"emax": lambda x: x / (3 + x), "exponential": lambda x: 1 - 2 ** (-x / 3)}


def trials(likelihood="normal", curve="emax", emax=-0.5, agents=10, seed=0):
    """Each agent has two trials, and half its greatest effect at dose 3. An arm's SE is about 0.15."""
    rng, doses, rows = np.random.default_rng(seed), np.array([0.0, 2, 4, 8, 12]), []
    for study in range(2 * agents):
        for dose, eta in zip(doses, rng.normal(0, 0.3) + emax * CURVES[curve](doses), strict=True):
            row = {"study": f"s{study}", "agent": f"a{study // 2}" if dose else "placebo", "dose": dose}
            row["class"] = f"c{study // 4}" if dose else ""
            if likelihood == "normal":
                rows.append(row | {"mean": rng.normal(eta, 0.15), "se": 0.15})
            else:
                rows.append(row | {"r": rng.binomial(180, special.expit(eta)), "n": 180})
    return pd.DataFrame(rows)


def compiled(data, *lines):
    likelihood = "normal" if "se" in data else "binomial"
    return mbdsl.compile(spec(f"likelihood {likelihood}", MODEL, *lines), data)["main"]


def half_dose_and_effect(likelihood, curve, sharing, emax=-0.5, seed=0):
    """Draws of the typical agent's half dose, and of the agents' mean effect at dose 2."""
    shape = "ed50" if curve == "emax" else "rate"
    text = spec(f"likelihood {likelihood}", MODEL, f"dose {curve}\n{sharing} {shape}")
    posterior = mbdsl.run(text, trials(likelihood, curve, emax, seed=seed))["main"].draws.posterior
    height, bend = (np.asarray(posterior[name]) for name in ("emax", shape))
    bend = bend.reshape(*height.shape[:2], -1)
    half, share = (bend, 2 / (bend + 2)) if curve == "emax" else (np.log(2) / bend, 1 - np.exp(-2 * bend))
    return np.exp(np.log(half).mean(axis=-1)), (height * share).mean(axis=-1)


@pytest.mark.parametrize("likelihood", ["normal", "binomial"])
@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize("sharing", ["common", "exchangeable"])
def test_the_shape_and_the_effect_of_a_low_dose_are_recovered(likelihood, curve, sharing):
    half, effect = half_dose_and_effect(likelihood, curve, sharing)
    low, median, high = np.quantile(half, [0.025, 0.5, 0.975])
    assert low < 3 < high and 1 < median < 9
    assert effect.mean() == pytest.approx(-0.5 * CURVES[curve](2), abs=0.08)


@pytest.mark.parametrize("likelihood", ["normal", "binomial"])
@pytest.mark.parametrize("sharing", ["common", "exchangeable"])
def test_null_data_give_no_effect(likelihood, sharing):
    low, high = np.quantile(half_dose_and_effect(likelihood, "emax", sharing, emax=0)[1], [0.025, 0.975])
    assert -0.15 < low < 0 < high < 0.15


@pytest.mark.parametrize("sharing", ["common", "exchangeable"])
def test_many_classes_do_not_flatten_the_curve(sharing):
    text = spec("likelihood normal", MODEL, f"dose emax\ncommon ed50\n{sharing} emax within class")
    ed50 = mbdsl.run(text, trials(emax=-0.3, agents=24, seed=1))["main"].draws.posterior["ed50"]
    low, median, high = np.quantile(ed50, [0.025, 0.5, 0.975])
    assert low < 3 < high and 1 < median < 9


@pytest.mark.parametrize("effects", ["fixed", "random"])
def test_an_ed50_that_one_dose_cannot_show_keeps_its_prior(effects):
    data = trials(agents=3).query("dose in (0, 4)")
    text = spec(f"likelihood normal\nreference placebo\neffects {effects}\ndose emax")
    logs = np.log(np.asarray(mbdsl.run(text, data)["main"].draws.posterior["ed50"]))
    assert logs.mean() == pytest.approx(np.log(4), abs=0.15) and logs.std() == pytest.approx(1.5, abs=0.15)


def test_the_factor_is_free_of_units_names_and_order():
    def slopes(data, ed50):
        plan = compiled(data, "dose emax\ncommon ed50\nexchangeable emax within class").plan
        return np.diff(vagueness(plan).log_density({"ed50": ed50 * np.array([[0.5], [3.0], [40.0]])}))

    data = trials(agents=4).assign(se=np.random.default_rng(0).uniform(0.1, 0.3, 40))
    other = data.assign(dose=1000 * data.dose, mean=data["mean"] / 50, se=data.se / 50)
    other = other.replace({"agent": {"a0": "z"}, "class": {"c0": "y"}, "study": {"s0": "x"}})[::-1]
    assert slopes(other, 1000) == pytest.approx(slopes(data, 1))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("common ed50", True),
        ("exchangeable ed50", True),
        ("common ed50\nprior emax ~ normal(0, 10) for a0", True),
        ("common ed50\nprior emax ~ normal(0, 10)", False),
        ("common ed50\nexchangeable emax", True),
        ("common ed50\nexchangeable emax\nprior emax.mean ~ normal(0, 10)", False),
        ("common ed50, emax", True),
        ("independent ed50", True),
        ("fix ed50 = 3", False),
    ],
)
def test_only_default_priors_under_an_estimated_shape_have_the_factor(lines, expected):
    assert ("vague_penalty" in compiled(trials(agents=2), "dose emax", lines).source) == expected


def test_the_factor_is_a_determinant_for_each_agent_in_the_fit():
    lines = (
        "curve mine(x, height, tilt, ed50 > 0) = height * x / (ed50 + x) + tilt * x",
        "dose emax\ndose mine for a0\ncommon ed50\nprior ed50 ~ lognormal(1, 1)",
        "prior emax ~ normal(0, 1) for a2\nfix ed50 = 2 for a3",
    )
    plan = without(compiled(trials(agents=4), *lines).plan, [0])
    sd = {variable.name: variable.priors[0].arguments[-1] for variable in plan.variables}
    x, expected = np.array([0.0, 2, 4, 8, 12]), 0
    for studies, g in (
        (1, np.c_[sd["height"] * x / (3 + x), sd["tilt"] * x]),
        (2, np.c_[sd["emax"] * x / (3 + x)]),
    ):
        g = (g - g.mean(axis=0)) / 0.15
        expected += np.linalg.slogdet(np.eye(g.shape[1]) + studies * g.T @ g)[1] / 2
    symbol = plan.level.effects.sources["ed50"].symbol
    assert vagueness(plan).log_density({symbol: np.array([[3.0]])}) == pytest.approx([expected])


@pytest.mark.slow
@pytest.mark.parametrize(("likelihood", "sharing"), [("normal", "common"), ("binomial", "exchangeable")])
def test_the_blocked_and_hamiltonian_samplers_agree(worker, likelihood, sharing):
    plan = compiled(trials(likelihood, agents=4), f"dose emax\n{sharing} ed50").plan
    assert_same_posterior(plan, ensemble.sample(plan, worker), attempts.sample(plan, worker, None))
