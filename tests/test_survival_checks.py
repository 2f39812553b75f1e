"""Survival models under the checks, in simulation, and in a first spec."""

import math

import numpy as np
import pandas as pd
import pytest
from conftest import command, problems, spec
from scipy import stats
from test_survival import HEAD, fitted, trial

import mbdsl
from mbdsl.analysis.expected_events import events_by_period
from mbdsl.data.follow_up import FollowUp
from mbdsl.simulation.datasets import redrawn
from mbdsl.simulation.patients import new_patients
from mbdsl.simulation.trial import add_trial
from mbdsl.simulation.truth import Truth, posterior_values, stated_values

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")


def test_expected_events_under_a_constant_hazard_are_its_rate_times_the_time_at_risk():
    """An event at 3; a patient seen from 2 to 10; and an event between 4 and 8, across the cut at 5."""
    patients = FollowUp.of(*np.array([[3.0, 10, 8], [1, 0, 1], [0, 2, 0], [3, 10, 4]]))
    seen, expected = events_by_period(patients, lambda times: 0.2 * times[None], [0, 5, np.inf])
    within = stats.truncexpon(0.8, loc=4, scale=5)
    early = within.expect(lambda time: min(time, 5))
    assert seen[0] == pytest.approx([1 + within.cdf(5), within.sf(5)])
    assert expected[0] == pytest.approx(0.2 * np.array([3 + 3 + early, 5 + within.mean() - early]), rel=1e-6)


@pytest.mark.parametrize("coarse", [False, True])
def test_the_predictive_check_tells_the_true_family_from_a_false_one(coarse):
    table = trial().assign(time=lambda rows: rows.time**0.5)  # Weibull, with a shape near 3
    if coarse:
        table["event_after"] = np.floor(table.time).where(table.status == 1)
        table["time"] = (table.event_after + 1).fillna(table.time)
    true, false = (
        fitted(table, f"hazard {form}", "diagnose predictive").record.checks["predictive"]
        for form in ("weibull", "exponential")
    )
    assert (true.facts["reproduces"], false.facts["reproduces"]) == (True, False)
    assert sum(row["observed"] for row in true.rows) == pytest.approx(table.status.sum())


def test_the_se_of_a_difference_in_loo_is_that_over_patients_even_in_one_trial():
    table = pd.concat([trial()] * 5)
    models = "model e { hazard exponential }", "model w { hazard weibull }"
    _, worse = mbdsl.run(spec(*HEAD, "diagnose loo", *models), table).record.loo_rows
    # At survreg's estimates, as one of 800 patients hardly moves them.
    on_a, totals = table.treatment == "A", table.groupby("treatment")[["time", "status"]].transform("sum")
    each = (
        np.where(table.status, law.logpdf(table.time), law.logsf(table.time))
        for law in (
            stats.expon(scale=totals.time / totals.status),
            stats.weibull_min(1 / 0.6700053, scale=np.exp(2.234 + 0.4647107 * on_a)),
        )
    )
    assert worse["difference_se"] == pytest.approx(np.subtract(*each).std() * math.sqrt(800), rel=0.15)


def test_influence_keeps_the_study_whose_curve_the_effects_need():
    table = pd.concat([trial().assign(study=name) for name in "STU"])
    lines = "hazard weibull", "baseline from T", "diagnose influence"
    plain, crossing = (
        fitted(table, *lines, more, ess=100).record.checks["influence"]
        for more in ("", "treats level, shape")
    )
    assert [row["study"] for row in plain.rows] == ["S", "T", "U"]
    assert [row["study"] for row in crossing.rows] == ["S", "U"]
    assert "Study T was not left out" in crossing.verdict


# Simulation.


def test_new_patients_have_the_stated_hazard_and_the_real_entry_and_censoring():
    rng, size = np.random.default_rng(0), 20_000
    entry = rng.uniform(0, 2, size) * (rng.random(size) < 0.5)
    event, end = entry + rng.exponential(8, size), rng.uniform(5, 25, size)
    real = FollowUp.of(np.minimum(event, end), event <= end, entry)
    new, times = new_patients(real, lambda time: (time / 15) ** 2, rng), np.array([3.0, 8, 15, 20])
    assert new.kaplan_meier(times) == pytest.approx(np.exp(-((times / 15) ** 2)), abs=0.015)
    censoring = FollowUp.of(new.time, ~new.event, new.entry)
    assert censoring.kaplan_meier(times) == pytest.approx([1, 0.85, 0.5, 0.25], abs=0.02)
    assert np.array_equal(np.sort(new.entry), np.sort(entry))


def test_new_events_are_seen_at_the_real_visits():
    real = FollowUp.of(*np.repeat([[6.0, 12, 12], [1, 1, 0], [0, 0, 0], [0, 6, 12]], 3000, axis=1))
    new = new_patients(real, lambda time: 0.1 * time, np.random.default_rng(0))
    assert set(zip(new.after, new.time, strict=True)) == {(0, 6), (6, 12), (12, 12)}
    assert new.kaplan_meier(np.array([6, 12])) == pytest.approx(np.exp([-0.6, -1.2]), abs=0.015)


@pytest.mark.slow
def test_simulated_trials_give_back_their_true_hazard_ratio():
    found = mbdsl.simulate(spec(*HEAD, "hazard weibull"), trial(), true={"d": 0.5}, datasets=30, ess=100)
    effect = found.performance().loc["d[A]"]
    assert abs(effect["bias"]) < 3 * effect["bias_mcse"] < 0.12
    assert effect["coverage"] > 0.8


def test_a_planned_trial_has_the_power_of_its_events():
    fit = fitted(trial(), "hazard weibull", "better lower", "diagnose predictive").record
    planned, rng = add_trial(fit, mbdsl.Trial({"P": 100, "A": 100})), np.random.default_rng(0)
    truth = Truth(fit.plan, stated_values(fit.plan, {"d": -0.3}), False, posterior_values(fit)).draw(rng)
    successes = [planned.successes(redrawn(planned.plan, truth, rng, [1]), truth)[0] for _ in range(300)]
    assert np.mean(successes) == pytest.approx(stats.norm.cdf(0.3 / math.sqrt(0.02) - 1.96), abs=0.08)


@pytest.mark.parametrize(
    ("form", "options", "message"),
    [
        ("lognormal", {"trial": mbdsl.Trial({"P": 9, "A": 9})}, "change with time"),
        ("weibull", {"trial": mbdsl.Trial({"P": 9, "A": 9}, sd=1)}, "number of events"),
    ],
)
def test_a_planned_trial_says_what_it_needs(form, options, message):
    model = spec(*HEAD, f"hazard {form}", "better lower")
    assert message in problems(lambda: mbdsl.simulate(model, trial(), **options))


def test_patients_are_not_simulated_on_a_cluster(monkeypatch):
    monkeypatch.setattr("mbdsl.api.pipeline.cluster", pytest.fail)
    model = spec(*HEAD, "hazard weibull")
    assert "--send-patients" in problems(lambda: mbdsl.simulate(model, trial(), scheduler="unused"))


# `mbdsl init`.


def events_by_model(table, folder):
    table.to_csv(folder / "t.csv", index=False)
    done = command("init", "t.csv", cwd=folder)
    assert done.returncode == 0, done.stderr
    return {
        name: sum(arm.event.sum() for arm in program.plan.survival.patients)
        for name, program in mbdsl.compile(folder / "t.mbn").items()
    }


def test_init_keeps_endpoints_in_rows_apart_and_reads_a_column_of_censoring(tmp_path):
    rows = trial().rename(columns={"time": "AVAL"}).assign(CNSR=1 - trial().status).drop(columns="status")
    table = pd.concat([rows.assign(PARAMCD="OS"), rows.assign(PARAMCD="PFS", CNSR=0)])
    assert events_by_model(table, tmp_path) == {"OS": trial().status.sum(), "PFS": 160}


def test_init_pairs_each_endpoints_time_with_its_own_status(tmp_path):
    rows = trial()
    table = rows.assign(pfs_months=rows.time / 2, os_event=rows.status, os_months=rows.time, pfs_event=1)
    counts = events_by_model(table.drop(columns=["time", "status"]), tmp_path)
    assert counts == {"OS": rows.status.sum(), "PFS": 160}
    model = mbdsl.load(tmp_path / "t.mbn")["PFS"]
    assert model.time_unit == "months"
    assert "pfs_months" in mbdsl.Spec(models=[model]).to_mbn()


@pytest.mark.parametrize(
    "columns",
    [
        {"month": [0, 6], "survival": [100, 80], "No. at risk": [50, 40]},
        {"start": [0, 3], "end": [3, 6], "n.risk": [50, 44], "n.event": [6, 4]},
    ],
)
def test_init_reads_curves_in_percent_and_counts_by_interval(columns, tmp_path):
    table = pd.concat([pd.DataFrame(columns).assign(study="S", treatment=arm) for arm in "PA"])
    assert events_by_model(table, tmp_path) == {"main": 20}
