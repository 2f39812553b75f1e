"""Survival models: their likelihoods, their data, their answers, and the patients that must not leak."""

import json
import math
import pickle
import zipfile
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, command, problems, spec
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, interpolate, stats

import mbdsl
from mbdsl.analysis.proportional import trend_test
from mbdsl.data.follow_up import FollowUp
from mbdsl.data.reconstruction import from_curve, from_intervals
from mbdsl.diagnostics.reweighting import thinned
from mbdsl.ir.hazards import find_hazard
from mbdsl.plan.formulas import Solved
from mbdsl.plan.survival import arm_terms, likelihood, patient_terms
from mbdsl.resolve.hazards import HAZARDS, Times, spline_basis

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
FORMS = ["exponential", "weibull", "gompertz", "piecewise(4, 11)", "fractional(0, 1)", "spline"]
FORMS += ["fractional(-2, 0.5)", "fractional(0, 0)", "lognormal", "loglogistic", "gengamma"]
TIMES = Times(8.0, 30.0, np.linspace(0.5, 25, 40), False)
HEAD = "likelihood survival", "effects fixed", "reference P"


def trial():
    """160 patients from a formula, so that R could be given the same."""
    i = np.arange(1, 161)
    event = (10 * (-np.log(i * 0.6180339887 % 1)) ** 0.7 * np.exp(0.4 * (i % 2))).round(4)
    end = (5 + 25 * (i * 0.4142135624 % 1)).round(4)
    treatment = np.where(i % 2, "A", "P")
    return pd.DataFrame(
        {"study": "S", "treatment": treatment, "time": np.minimum(event, end), "status": 1 * (event <= end)}
    )


def fitted(table, *lines, **options):
    return mbdsl.run(spec(*HEAD, *lines), table, **options)["main"]


def compiled(table, *lines):
    return mbdsl.compile(spec(*HEAD, *lines), table)["main"]


def hazard(form):
    found = find_hazard(form)
    return found, HAZARDS[found.name](found, TIMES)


def at(form, time, **values):
    return Solved(
        hazard(form)[1].equations,
        {"time": np.asarray(time, float)} | {k: np.array([v]) for k, v in values.items()},
    )


def some_values(form, rng):
    found, made = hazard(form)
    values = {
        name: rng.normal(0, spread / 8) for name, spread in zip(found.shapes, made.spreads, strict=True)
    }
    values |= {name.replace("shape", "bend"): rng.normal() for name in found.shapes}
    return values | {"level": made.offset - 2.3 + rng.normal(0, 0.3), "smoothing": 1.5}


# The families.


@pytest.mark.parametrize(
    ("form", "values", "known"),
    [
        ("exponential", {}, stats.expon(scale=math.e**2)),
        ("weibull", {"shape": math.log(1.5)}, stats.weibull_min(1.5, scale=8 * math.exp(2 / 1.5))),
        ("gompertz", {"shape": 0.1}, stats.gompertz(math.exp(-2) / 0.1, scale=10)),
        ("gompertz", {"shape": 0.0}, stats.expon(scale=math.e**2)),
        ("lognormal", {"shape": math.log(0.7)}, stats.lognorm(0.7, scale=math.e**2)),
        ("loglogistic", {"shape": math.log(1.5)}, stats.fisk(1.5, scale=math.e**2)),
        ("gengamma", {"shape": math.log(0.7), "skew": 0.0}, stats.lognorm(0.7, scale=math.e**2)),
        ("gengamma", {"shape": math.log(0.8), "skew": 1.0}, stats.weibull_min(1.25, scale=math.e**2)),
        ("gengamma", {"shape": 0.0, "skew": -0.5}, stats.gengamma(4, -0.5, scale=16 * math.e**2)),
        ("fractional(-1)", {"shape1": 0.0}, stats.expon(scale=math.e**2)),
        ("fractional(0)", {"shape1": -0.5}, stats.weibull_min(0.5, scale=math.e**4 / 32)),
    ],
)
def test_each_family_is_the_distribution_of_its_name(form, values, known):
    time = np.array([0.2, 3, 8, 25])
    solved = at(form, time, level=-2.0, **values)
    assert solved["cumulative_hazard"] == pytest.approx(-known.logsf(time), rel=1e-5, abs=1e-9)
    assert solved["log_hazard"] == pytest.approx(known.logpdf(time) - known.logsf(time), abs=2e-5)


@pytest.mark.parametrize("form", FORMS)
def test_the_cumulative_hazard_is_the_area_under_the_hazard(form):
    values, grid = some_values(form, np.random.default_rng(1)), np.linspace(1, 45, 40001)
    solved = at(form, grid, **values)
    area = integrate.cumulative_trapezoid(np.exp(solved["log_hazard"]), grid)[999::1000]
    assert (solved["cumulative_hazard"][1000::1000] - solved["cumulative_hazard"][0]) == pytest.approx(
        area, rel=5e-4
    )


def test_the_spline_basis_is_scipys_and_stays_level_after_the_last_knot():
    knots, time = [0.0, 0.01, 1, 2, 3, 5, 8, 13, 30], np.array([0.005, 0.7, 2, 9, 30, 50])
    solved = Solved(spline_basis(knots), {"time": time})
    known = interpolate.BSpline.design_matrix(time.clip(max=30), [0] * 3 + knots + [30] * 3, 3).toarray()
    assert np.transpose([solved[f"basis_{i}"] for i in range(11)]) == pytest.approx(known)


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=6, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), size=st.sampled_from([3, 40, 3000]), late=st.booleans())
def test_an_arms_condensed_likelihood_is_the_sum_over_its_patients(form, seed, size, late):
    rng, made = np.random.default_rng(seed), hazard(form)[1]
    time, event = (10 * rng.weibull(rng.uniform(0.6, 4), size)).clip(max=30), rng.random(size) < 0.7
    entry = time * rng.random(size) * (rng.random(size) < 0.3 * late)
    after = np.where(event & (rng.random(size) < 0.2 * late), np.maximum(entry, np.ceil(time) - 1), time)
    patients, values = FollowUp.of(time, event, entry, after), some_values(form, rng)

    def cumulative(times):
        return np.where(times > 0, at(form, np.maximum(times, 1e-9), **values)["cumulative_hazard"], 0)

    def total(terms):
        inputs, equations = likelihood(made.equations, terms)
        return Solved(equations, inputs | {k: np.array([v]) for k, v in values.items()})[
            "log_likelihood"
        ].sum()

    exact = after == time
    by_hand = (cumulative(entry) - cumulative(after)).sum()
    by_hand += at(form, time, **values)["log_hazard"][event & exact].sum()
    by_hand += np.log1p(-np.exp(cumulative(after) - cumulative(time))[~exact]).sum()
    assert total(patient_terms(patients)) == pytest.approx(by_hand, abs=1e-7)
    assert total(arm_terms([patients], made.breaks)) == pytest.approx(by_hand, abs=1e-3)


# Against R's survival package, version 3.8.12, on `trial`.


@pytest.mark.parametrize(
    ("form", "effect", "se", "scale", "log_likelihood"),
    [
        ("exponential", 0.5467132, 0.1838295, 1.0, -413.9996),
        ("weibull", 0.4647107, 0.1237754, 0.6700053, -401.9912),
        ("lognormal", 0.5019795, 0.1574645, 0.9496318, -411.4064),
        ("loglogistic", 0.4531946, 0.1455264, 0.5166252, -407.5851),
    ],
)
def test_one_trial_agrees_with_survreg(form, effect, se, scale, log_likelihood):
    fit = fitted(trial(), f"hazard {form}", "baseline from S", ess=6000).record
    shape = np.exp(fit.draws.get("shape_baseline", 0.0))
    accelerated = -fit.draws["d"] / (shape if form == "weibull" else 1)
    assert np.median(accelerated) == pytest.approx(effect, abs=0.08 * se)
    assert accelerated.std() == pytest.approx(se, rel=0.05)
    assert np.median(shape if form == "lognormal" else 1 / shape) == pytest.approx(scale, rel=0.02)
    # With vague priors, DIC is about AIC.
    assert fit.goodness.dic == pytest.approx(
        -2 * log_likelihood + (4 if form == "exponential" else 6), abs=0.4
    )


def test_interval_censoring_has_the_likelihood_of_survreg():
    table = trial()
    table["event_after"] = (table.time // 2 * 2).where(table.status == 1)
    table["time"] = (table.event_after + 2).fillna(table.time)
    plan, shape = compiled(table, "hazard weibull").plan, 1 / 0.6644613
    level = shape * (math.log(plan.survival.centre) - 2.238651 - np.array([0, 0.4668057]))
    values = {"level": level, "shape": np.full(2, math.log(shape))}
    assert plan.blocks[0].fitted(values).sum() == pytest.approx(-319.9169, abs=2e-4)


def test_the_trials_own_result_and_the_test_of_proportional_hazards_agree_with_coxph():
    untied = trial().assign(time=lambda rows: rows.time + 1e-5 * rows.index / 16)  # R treats ties otherwise.
    fit = fitted(untied, "hazard exponential", "diagnose proportional").record
    (own,) = fit.trial_results
    assert own["estimate"] == pytest.approx(-0.6985376, abs=1e-6)
    assert own["se"] == pytest.approx(0.1900113, rel=0.04)
    assert fit.checks["proportional"].facts["p"] == pytest.approx(0.5401853, abs=1e-6)
    arms = [
        FollowUp.of(rows.time.values, rows.status.values) for _, rows in untied.groupby(lambda i: (i + 1) % 3)
    ]
    assert trend_test(arms) == pytest.approx((0.9852651, 2), abs=1e-6)


# Answers.


@pytest.fixture(scope="module")
def constant():
    lines = "hazard exponential", "baseline from S", "time_unit months", "predict at time 12", "diagnose loo"
    return mbdsl.run(spec(*HEAD, *lines, "better lower", DECISION), trial())


DECISION = """decision d {
  options P, A
  horizon 10 years
  cycle 1 month
  discount 0
  plain   = total(survival(main))
  sudden  = total(survival(main, wanes = 1))
  gradual = total(survival(main, wanes = 0.5, gone = 2))
  floored = total(survival(main, floor = 3 * (t > 0.99)))
  benefit = plain + 0 * (sudden + gradual + floored)
  cost    = {P: 0, A: 1}
}"""


def rates(fit):
    """(draws, 2), by month."""
    return np.exp(fit.draws["baseline"] + fit.draws["d"] * [0, 1])


def test_answers_under_a_constant_hazard_have_their_closed_forms(constant):
    fit, rate = constant["main"], rates(constant["main"].record)
    times, lifetimes = fit.times(), fit.lifetimes()
    known = {"predictions": np.exp(-12 * rate), "hazards": rate, "rmst": -np.expm1(-12 * rate) / rate}
    for answer, draws in known.items():
        assert times.loc[answer]["median"].tolist() == pytest.approx(np.median(draws, axis=0), rel=1e-6)
    for answer, draws in {"median": math.log(2) / rate, "mean": 1 / rate}.items():
        assert lifetimes.loc[answer]["median"].tolist() == pytest.approx(np.median(draws, axis=0), rel=1e-3)
    restricted = np.median(-np.expm1(-fit.record.plan.time * rate) / rate, axis=0)
    assert lifetimes.loc["rmst"]["median"].tolist() == pytest.approx(restricted, rel=1e-3)


def test_absolute_effects_are_of_the_risk_by_the_time_of_the_answers(constant):
    fit = constant["main"]
    control, treated = -np.expm1(-fit.record.plan.time * rates(fit.record)).T
    found = fit.absolute_effects().reset_index().set_index("measure")["median"].to_dict()
    saved = np.median(control - treated)
    assert found == pytest.approx(
        {"risk ratio": np.median(treated / control), "difference": saved, "NNT": 1 / saved}, rel=1e-6
    )


def test_a_saved_table_says_what_time_it_is_for(constant, tmp_path):
    constant.save(tmp_path / "out")
    time, tables = constant["main"].record.plan.time, tmp_path / "out/tables"
    assert set(pd.read_csv(tables / "main.predictions.csv")["given"]) == {f"at {time:g} months"}
    assert "given" not in pd.read_csv(tables / "main.contrasts.csv")  # The hazards are proportional.
    limits = pd.read_csv(tables / "main.lifetimes.csv").dropna(subset="up_to")
    assert set(zip(limits.answer, limits.up_to, strict=True)) == {("rmst", time)}


def test_loo_under_a_constant_hazard_has_its_closed_form(constant):
    """Without a patient the arm's rate is gamma, so the prediction is Lomax."""
    table = trial()
    totals = table.groupby("treatment")[["status", "time"]].transform("sum")
    events, exposure = totals.status - table.status, totals.time - table.time
    known = events * np.log(exposure / totals.time) + table.status * np.log(events / totals.time)
    assert constant["main"].record.checks["loo"].facts["elpd"] == pytest.approx(known.sum(), abs=0.2)


def test_a_decision_follows_the_curve_in_years_with_waning_and_a_floor(constant):
    yearly, start = 12 * rates(constant["main"].record), np.arange(120) / 12
    own, reference = yearly[:, 1:], yearly[:, :1]
    kept = np.clip((2 - start - 1 / 24) / 1.5, 0, 1)
    hazards = {
        "plain": own + 0 * start,
        "sudden": np.where(start < 0.99, own, reference),
        "gradual": own**kept * reference ** (1 - kept),
        "floored": np.maximum(own, 3 * (start > 0.99)),
    }
    quantities = constant.decisions["d"].quantities()["mean"]
    for name, by_cycle in hazards.items():
        curve = np.exp(-np.pad(by_cycle.cumsum(axis=1), ((0, 0), (1, 0))) / 12)
        known = integrate.trapezoid(curve, dx=1 / 12).mean()
        assert quantities[name, "A"] == pytest.approx(known, rel=1e-3)


@pytest.mark.slow
def test_a_curve_with_no_finite_mean_has_only_its_restricted_mean():
    table = trial().assign(time=lambda rows: rows.time**3)
    fit = fitted(table, "hazard loglogistic", "baseline from S", "predict at time 100")
    assert set(fit.lifetimes().index.get_level_values("answer")) == {"median", "rmst"}
    assert np.isfinite(fit.times().loc["rmst"]["upper"]).all()


@pytest.mark.slow
@pytest.mark.parametrize("form", ["gompertz", "piecewise(CUT)"])
def test_the_unit_of_time_and_the_reference_do_not_change_a_treated_shape(form):
    lines = "treats level, shape", "baseline from S"
    in_months, in_days = (f"hazard {form}".replace("CUT", cut) for cut in ("8", "240"))
    months = fitted(trial(), in_months, *lines, "predict with time = 15").record.draws["d"]
    swapped = trial().assign(time=lambda rows: 30 * rows.time).replace({"A": "P", "P": "A"})
    days = fitted(swapped, in_days, *lines, "predict with time = 450").record.draws["d"]
    assert -days.mean() == pytest.approx(months.mean(), abs=0.15 * months.std())
    assert days.std() == pytest.approx(months.std(), rel=0.12)


def test_progression_free_survival_above_overall_survival_is_said():
    lines = "hazard exponential", "baseline from S", "time_unit months", "model pfs {}", "model os {}"
    decision = DECISION.partition("plain")[0] + "benefit = total(survival(os) - survival(pfs))\ncost = 1\n}"
    tables = {"pfs": trial(), "os": trial().assign(time=lambda rows: 1.1 * rows.time)}
    notes = " ".join(mbdsl.run(spec(*HEAD, *lines, decision), tables).decisions["d"].record.notes)
    assert "survival(os" in notes
    assert "% of" in notes


@pytest.mark.parametrize(
    ("lines", "term", "message"),
    [
        ("baseline from S", "survival(main)", "time_unit"),
        ("time_unit months", "survival(main)", "baseline from STUDY"),
        ("baseline from S\ntime_unit months", "survival(main, gone = 2)", "an effect that wanes"),
        ("baseline from S\ntime_unit months", "survival(main, wanes = 3, gone = 2)", "gone before"),
        ("baseline from S\ntime_unit months", "survival(main, wanes = 3, time = 2)", "only at t"),
    ],
)
def test_a_decision_says_what_its_curve_lacks(lines, term, message):
    decision = DECISION.partition("plain")[0] + f"benefit = total({term})\ncost = 1\n}}"
    assert message in problems(lambda: fitted(trial(), "hazard exponential", lines, decision))


# Data.


def test_status_as_true_and_false_in_any_order_is_the_same_model():
    other = trial().assign(status=lambda rows: rows.status.map({1: "TRUE", 0: "FALSE"}))[::-1]
    assert compiled(other, "hazard weibull").content == compiled(trial(), "hazard weibull").content


@pytest.mark.parametrize(
    ("changes", "lines", "message"),
    [
        ({"status": lambda rows: rows.status + 1}, "", "which of them is the event?"),
        ({"status": lambda rows: rows.status * 3}, "", "must be 1 for an event"),
        ({"status": "dead"}, "", 'COLUMN == "dead"'),
        ({"status": 0}, "", "no patient of model 'main' has an event"),
        ({"time": lambda rows: rows.time * (rows.index > 0)}, "", "the event is at time 0"),
        ({"time": lambda rows: rows.time - 1}, "", "count it from the start"),
        ({"entry": 5.0}, "", "the entry is not"),
        ({"event_after": 5.0}, "", "event_after is not between"),
        ({}, "hazard piecewise(99)", "not before the last time"),
        ({}, "hazard piecewise(4, 2)", "rising times"),
        ({}, "hazard fractional(-4)", "powers from -3 to 3"),
        ({}, "hazard weibul", "did you mean 'weibull'"),
        ({}, "baseline pooled", "baseline from STUDY"),
        ({}, "treats shape", "treats level, shape"),
        ({}, "prior shape ~ gamma(1, 1)", "must be lognormal"),
        ({}, "fix shape = 1", "cannot be fixed"),
    ],
)
def test_mistakes_are_named(changes, lines, message):
    lines = [lines] if "hazard" in lines else [lines, "hazard weibull"]
    assert message in problems(lambda: compiled(trial().assign(**changes), *lines))


def test_an_arm_or_an_interval_with_no_events_is_said():
    table = trial().assign(status=lambda rows: rows.status * (rows.treatment == "P"))
    fit = fitted(table, "hazard exponential").record
    assert "Nobody had an event on A in S" in " ".join(fit.plan.description.notes)
    assert "d[A]" in fit.unidentified
    assert "S (0 to 0.001)" in " ".join(
        compiled(trial(), "hazard piecewise(0.001, 9)").plan.description.notes
    )


def test_late_entry_takes_off_the_time_before_it():
    table = trial().assign(entry=lambda rows: rows.time / 2 * (rows.treatment == "A"))
    before, after = (fitted(each, "hazard exponential").record.draws["d"] for each in (trial(), table))
    assert after.mean() - before.mean() == pytest.approx(math.log(2), abs=0.03)


def test_a_published_hazard_ratio_joins_patients_where_hazards_are_proportional(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trial().to_csv("patients.csv", index=False)
    (tmp_path / "ratios.csv").write_text("study,treatment,versus,hr,se\nR,B,A,0.5,0.1\n")
    data = 'data patients "patients.csv"', 'data "ratios.csv"'
    difference = np.diff(fitted(None, *data, "hazard exponential").record.draws["d"])
    assert (difference.mean(), difference.std()) == pytest.approx((math.log(0.5), 0.1), abs=0.01)
    assert "change with time" in problems(lambda: compiled(None, *data, "hazard lognormal"))


def test_counts_by_interval_have_the_likelihood_of_a_life_table(read):
    rows = "".join(f"S,{arm},0,6,100,20\nS,{arm},6,12,70,10\n" for arm in "PA")
    table = "study,treatment,start,time,at_risk,events\n" + rows
    (patients, _) = read(table, *HEAD, "hazard exponential", layout="intervals").observations.patients
    inputs, equations = likelihood(hazard("exponential")[1].equations, arm_terms([patients], ()))
    known = 30 * math.log(1 - math.exp(-0.6)) - 0.1 * (10 * 3 + 10 * 6 + 60 * 12)
    assert Solved(equations, inputs | {"level": np.log([0.1])})["log_likelihood"] == pytest.approx([known])
    more = table.replace("70,10", "90,10")
    assert "the last interval left 80" in problems(
        lambda: read(more, *HEAD, "hazard weibull", layout="intervals")
    )
    assert from_intervals(*np.array([[2.0], [5], [9], [4]])).entry.tolist() == [2] * 9


@settings(max_examples=25, deadline=None, derandomize=True)
@given(seed=st.integers(0, 1000), size=st.integers(100, 600), coarse=st.booleans(), total=st.booleans())
def test_patients_come_back_from_their_curve(seed, size, coarse, total):
    rng = np.random.default_rng(seed)
    event, end = 14 * rng.weibull(rng.uniform(0.8, 2), size), np.minimum(rng.exponential(50, size), 30)
    true = FollowUp.of(np.minimum(event, end), event <= end)
    times, marks = np.arange(1, 31.0) if coarse else np.r_[true.time[true.event], 30], np.arange(0, 30.0, 6)
    counts = np.column_stack([marks, [(true.time >= mark).sum() for mark in marks]])
    points = np.column_stack([times, true.kaplan_meier(times).round(4)])
    made = from_curve(points, counts, true.event.sum() if total else None)
    assert len(made.time) == size
    assert made.at_risk(marks[1:]) == pytest.approx(counts[1:, 1], abs=1)
    assert made.kaplan_meier(times[times < 24]) == pytest.approx(points[times < 24, 1], abs=0.015)
    # When patients were censored within an interval cannot be known, which leaves an error like sampling
    # error.
    assert made.event.sum() == pytest.approx(true.event.sum(), rel=0.6 / size**0.5)
    assert made.time.sum() == pytest.approx(true.time.sum(), rel=0.5 / size**0.5)


def read_back(true, times):
    marks = np.arange(0, true.time.max(), 6)
    counts = np.column_stack([marks, [(true.time >= mark).sum() for mark in marks]])
    return from_curve(np.column_stack([times, true.kaplan_meier(times).round(3)]), counts)


@pytest.mark.parametrize(("size", "step", "bias"), [(50, None, 0.035), (300, None, 0.01), (300, 3, 0.01)])
def test_on_average_a_curve_gives_back_its_rate_of_events(size, step, bias):
    rng, ratios = np.random.default_rng(0), []
    for _ in range(60):
        event, end = 14 * rng.weibull(1.3, size), rng.uniform(12, 30, size)
        true = FollowUp.of(np.minimum(event, end), event <= end)
        times = np.arange(step, true.time[-1], step) if step else true.time[true.event]
        made = read_back(true, np.unique(np.r_[times, true.time[-1]]))
        ratios.append(made.event.sum() / made.time.sum() * true.time.sum() / true.event.sum())
    assert np.mean(ratios) == pytest.approx(1, abs=bias)


def test_a_curve_that_falls_to_0_with_its_last_patient_gains_no_events():
    """Of the 20 who are at risk at 24, 19 are censored before the last one's event."""
    events, censored = np.r_[np.linspace(1, 22, 15), 29.5], np.linspace(12.2, 29, 64)
    true = FollowUp.of(np.r_[events, censored], np.arange(80) < 16)
    assert (true.time >= 24).sum() == 20
    assert read_back(true, events).event.sum() == 16


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,100,50|6,60,", "COLUMN / 100"),
        ("0,1,|6,0.6,20", "at time 0 is not given"),
        ("0,1,50|6,0.6,|9,0.7,", "survival rises"),
        ("0,1,50|6,0.6,60", "it cannot rise"),
        ("0,1,50|6,,", "both survival and at_risk are blank"),
    ],
)
def test_mistakes_in_a_curve_are_named(read, rows, message):
    table = "study,treatment,time,survival,at_risk\n"
    table += "".join(f"S,{arm},{row}\n" for arm in "PA" for row in rows.split("|"))
    assert message in problems(lambda: read(table, *HEAD, "hazard weibull", layout="curves"))


def test_a_curve_that_its_numbers_at_risk_contradict_is_said(read):
    table = "study,treatment,time,survival,at_risk\n"
    table += "".join(f"S,{arm},0,1,100\nS,{arm},6,0.5,{left}\n" for arm, left in (("P", 45), ("A", 80)))
    notes = " ".join(read(table, *HEAD, "hazard weibull", layout="curves").notes)
    assert "how they were read, for: A in S." in notes


def test_the_statements_are_printed_as_they_are_read():
    whole = spec(
        'data curves "t.csv"',
        *HEAD,
        "hazard piecewise(3, 6)",
        "treats level, shape",
        "baseline from S",
        DECISION,
    )
    assert mbdsl.parse(whole.to_mbn()) == whole


# Confidentiality.


def contents(name, data):
    """Every file, those within archives too."""
    yield name, data
    if zipfile.is_zipfile(BytesIO(data)):
        with zipfile.ZipFile(BytesIO(data)) as archive:
            yield from ((f"{name}/{member}", archive.read(member)) for member in archive.namelist())


@pytest.mark.slow
def test_no_patients_time_is_saved_and_the_folder_still_opens(tmp_path):
    table, planted = trial(), [0.00731977, 47.918273]  # The first and the last stand out most.
    table.loc[:1, ["time", "status"]] = [[time, 1] for time in planted]
    table.to_csv(tmp_path / "rows.csv", index=False)
    lines = (
        'data patients "rows.csv"',
        *HEAD,
        "hazard weibull",
        "baseline from S",
        "diagnose loo, proportional",
    )
    (tmp_path / "s.mbn").write_text("\n".join(lines))
    done = command("run", "s.mbn", "--out", "out", cwd=tmp_path, MBDSL_CACHE_DIR=str(tmp_path / "cache"))
    assert done.returncode == 0, done.stderr
    paths = [path for folder in ("out", "cache") for path in (tmp_path / folder).rglob("*") if path.is_file()]
    files = dict(each for path in paths for each in contents(str(path), path.read_bytes()))
    files |= {"pickle": pickle.dumps(mbdsl.run(tmp_path / "s.mbn")), "terminal": done.stdout.encode()}
    traces = [np.float64(f(x)).tobytes() for x in planted for f in (float, np.log)]
    assert not [name for name, data in files.items() if any(trace in data for trace in traces)]
    assert not [name for name, data in files.items() if b"0.00731977" in data or b"47.918273" in data]
    opened, before = mbdsl.open(tmp_path / "out"), {path.name for path in paths if path.suffix == ".svg"}
    assert not opened["main"].record.plan.blocks[0].confidential
    assert np.isfinite(opened["main"].times([3, 60])["median"]).all()
    assert "main-kaplan-meier.svg" in before
    assert command("report", "out", cwd=tmp_path).returncode == 0
    assert {path.name for path in (tmp_path / "out/figures").iterdir()} == before
    assert "never written out" in command("compile", "s.mbn", "--out", "program", cwd=tmp_path).stderr


def test_a_pickle_of_results_has_no_patients_but_a_refit_in_another_process_does(constant):
    assert b"FollowUp" not in pickle.dumps(constant)
    copied = pickle.loads(pickle.dumps(constant))["main"].record
    assert not copied.plan.blocks[0].confidential
    assert copied.goodness == constant["main"].record.goodness
    assert pickle.loads(pickle.dumps(thinned(constant["main"].record))).plan.blocks[0].confidential


def test_patients_are_not_sent_to_a_cluster(monkeypatch):
    monkeypatch.setattr("mbdsl.api.pipeline.cluster", pytest.fail)
    assert "--send-patients" in problems(lambda: fitted(trial(), "hazard weibull", scheduler="unused"))


@pytest.mark.slow
def test_the_example_finds_the_curves_that_it_was_simulated_from(tmp_path):
    done = command("run", ROOT / "examples/lung/lung.mbn", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    pfs = json.loads((tmp_path / "results.json").read_text(encoding="utf-8"))["models"]["pfs"]
    for time in (6, 24):
        bemumab, chemotherapy = (stats.weibull_min(c, scale=s) for s, c in ((14, 0.95), (8, 1.4)))
        true = np.diff([each.logpdf(time) - each.logsf(time) for each in (chemotherapy, bemumab)])[0]
        effect = pfs["times"][str(time)]["effects"]["bemumab"]
        assert abs(effect["mean"] - true) < 3 * effect["sd"]
    assert pfs["checks"]["proportional"]["facts"]["p"] < 0.01
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    findings = page[page.index(">Findings</h2>") : page.index(">Evidence</h2>")]
    assert findings.count("The restricted mean up to") == findings.count("Proportional hazards:") == 2
