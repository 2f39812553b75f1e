"""A decision's inputs and files, its one-way analysis and its prices, and draws that were made elsewhere."""

import json
from contextlib import chdir

import numpy as np
import pandas as pd
import pytest
from conftest import command, frame, problems, spec
from scipy import stats
from test_decisions import alone, block, loss

import mbdsl
from mbdsl.report.as_json import results_json

LIFE = "age,sex,qx,private\n60,f,0.01,x\n61,f,0.02,x\n65,f,0.1,x\n60,m,0.03,x\n61,m,n/a,x\n"
MORTAL = (
    "options A; horizon 12 years; cycle 1 month; discount 0; states alive, dead; x = total(alive); rate "
    'alive -> dead = -log(1 - lookup("life.csv", qx, age = 60 + t, sex = "f"))'
)
TRIALS = "study,treatment,diff,se\n1,A,,\n1,B,0.5,0.4\n2,B,,\n2,C,0.2,0.1"
NORMAL = "likelihood normal\neffects fixed\nreference A\nprior d ~ normal(0, 1e4)"


@pytest.mark.parametrize(
    ("family", "lower", "upper"),
    [
        ("normal", -1, 3),
        ("lognormal", 0.36, 0.71),
        ("gamma", 10, 3000),
        ("beta", 0.001, 0.2),
        ("beta", 0.9, 0.99),
    ],
)
def test_an_input_has_its_published_limits(family, lower, upper):
    a, b = mbdsl.Distribution.of(family, lower=lower, upper=upper).arguments
    exact = {
        "normal": stats.norm(a, b),
        "lognormal": stats.lognorm(b, scale=np.exp(a)),
        "gamma": stats.gamma(a, scale=1 / b),
        "beta": stats.beta(a, b),
    }[family]
    assert exact.ppf([0.025, 0.975]) == pytest.approx([lower, upper], rel=1e-6)
    x = alone(f"options A; x ~ {family}(lower = {lower}, upper = {upper})").draws().x
    assert ((x < lower).mean(), (x > upper).mean()) == pytest.approx((0.025, 0.025), abs=0.006)


def test_a_published_estimate_is_kept():
    draws = alone(
        "options A; u ~ beta(mean = 0.8, lower = 0.7, upper = 0.86); hr ~ lognormal(median = 0.5, "
        "lower = 0.3, upper = 0.9)"
    ).draws()
    assert (draws.u.mean(), draws.u.std(), draws.hr.median()) == pytest.approx(
        (0.8, 0.16 / 3.92, 0.5), rel=0.02
    )


def test_inputs_that_are_drawn_together():
    draws = alone(
        (
            "options A, B; a, b, c, none ~ dirichlet(6, 3, 1, 0); p, q ~ { A: dirichlet(1, 9), B: "
            "dirichlet(1e-4, 1e-4) }"
        ),
        (
            "x, y ~ mvnormal(mean = [1, -2], covariance = [[4], [-3, 9]]); v, w ~ mvnormal(mean = [0, "
            "x], sd = [1, 1e-6], correlation = 0.5)"
        ),
    ).draws()
    shares = draws[["a", "b", "c", "none"]]
    assert shares.sum(axis=1).to_numpy() == pytest.approx(1)
    assert shares.mean().tolist() == pytest.approx([0.6, 0.3, 0.1, 0], abs=0.005)
    assert shares.cov().to_numpy()[:3, :3] == pytest.approx(stats.dirichlet([6, 3, 1]).cov(), abs=0.001)
    assert draws.p.groupby("option").mean().tolist() == pytest.approx([0.1, 0.5], abs=0.02)
    assert draws[["x", "y"]].cov().to_numpy() == pytest.approx(np.array([[4, -3], [-3, 9]]), rel=0.06)
    assert (draws.y.mean(), (draws.w - draws.x).corr(draws.v)) == pytest.approx((-2, 0.5), abs=0.07)


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("x ~ beta(lower = 0.7, upper = 0.5)", "no beta distribution has this"),
        ("x ~ gamma(lower = 0, upper = 5)", "no gamma distribution has this"),
        ("x ~ lognormal(median = 2, lower = 0.3, upper = 0.9)", "no lognormal distribution has this"),
        ("u ~ uniform(1, 2); x ~ gamma(lower = u, upper = 5)", "cannot be uncertain"),
        ("a, b ~ dirichlet(1, 2, 3)", "3 values, for 2 names"),
        ("a, b ~ normal(0, 1)", "1 value, for 2 names"),
        ("a, b = 1", "1 value, for 2 names"),
        ("a, b ~ dirichlet(1, -2)", "0 or above"),
        ("a, b ~ mvnormal(mean = [0, 0], covariance = [[1, 2], [2, 1]])", "negative variance"),
        ("a, b ~ mvnormal(mean = [0, 0], covariance = [[1, 0], [0.5, 1]])", "not symmetric"),
        ("a, b ~ mvnormal(mean = [0, 0], covariance = [1, 1])", "a row and a column for each"),
        (
            "a, b ~ mvnormal(mean = [0, 0], sd = [1, 1], correlation = [[2], [0, 1]])",
            "1 all along its diagonal",
        ),
        ("a, b ~ mvnormal(mean = [0, 0], sd = [1, 1])", "do not fit mvnormal"),
        ("x ~ normal(mean = [0, 1], sd = 1)", "numbers alone"),
        ("p ~ gamma(1, 1); cost = p; benefit = 1; threshold 1; solve p for B", "no one value"),
        ("p = 1; cost = p; benefit = 1; solve p for B", "without a threshold"),
        ("p = 1; cost = p; benefit = 1; threshold 1; solve p for C", "unknown option 'C'"),
        ("cost = 1; benefit = 1; population 10 a year for 5 years", "need a discount"),
        ("cost = 1; benefit = 1; discount 0.035", "nothing here is discounted"),
    ],
)
def test_a_mistake_is_an_error(lines, cause):
    assert cause in problems(lambda: mbdsl.compile(mbdsl.parse(block("options A, B", lines))))


def test_a_scenario_replaces_a_joint_draw_whole_or_not_at_all():
    parent = block("options A; a, b ~ dirichlet(1, 1); x = a")
    assert (
        mbdsl.run(mbdsl.parse(f"{parent}\ndecision e extends d {{\na = 0.25\nb = 0\n}}"))
        .decisions["e"]
        .quantities()["mean"]["x", "A"]
        == 0.25
    )
    assert "state all of a and b again" in problems(
        lambda: mbdsl.parse(f"{parent}\ndecision e extends d {{ a = 0.25 }}")
    )


def test_a_life_table_holds_from_each_age_to_the_next_and_is_saved_without_its_other_cells(tmp_path):
    (tmp_path / "life.csv").write_text(LIFE)
    (tmp_path / "life.mbn").write_text(block(MORTAL.replace("life.csv", str(tmp_path / "life.csv"))))
    results = mbdsl.run(tmp_path / "life.mbn")
    found = results.decisions["d"]
    assert found.trace().alive["A"][[1, 5, 12]].tolist() == pytest.approx(np.cumprod([0.99, 0.98**4, 0.9**7]))
    assert found.notes == ["life.csv ends at age 65, and its last row is used beyond that."]
    results.save(tmp_path / "out")
    (tmp_path / "life.csv").unlink()
    assert str(tmp_path) not in (tmp_path / "out/state/state.json").read_text()
    assert "private" not in (tmp_path / "out/data/life.csv").read_text()
    assert mbdsl.run(tmp_path / "out/spec.mbn").decisions["d"].trace().equals(found.trace())


def test_a_lookup_by_several_keys_for_each_draw_and_option(tmp_path):
    (tmp_path / "k.csv").write_text("Costs\n\nAge;Dose;unit cost\n0;1;1,5\n0;2;2,5\n50;2;4,5\n50;1;3,5\n")
    with chdir(tmp_path):
        draws = alone(
            'options A, B; age ~ uniform(20, 90); x = lookup("k.csv", `unit cost`, age = age, dose = '
            "{ A: 1, B: 2 })"
        ).draws()
    assert (draws.x == 1.5 + 2 * (draws.age >= 50) + (draws.index.get_level_values("option") == "B")).all()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"f"', '"m"', "life.csv:6: error: qx is 'n/a'"),
        ('"f"', '"F"', "did you mean 'f'"),
        ("60 + t", "59.5 + t", "starts at age 60, but age 59.5 is looked up"),
        ("qx, ", "q, ", "has no column 'q'"),
        (
            'qx, age = 60 + t, sex = "f"',
            "age, age = 60 + t",
            "life.csv:5: error: this row has the same age as row 2",
        ),
        ("qx,", '"qx",', "its columns do not"),
        ("life.csv", "none.csv", "cannot read none.csv"),
    ],
)
def test_a_lookup_that_cannot_be_made(tmp_path, old, new, cause):
    (tmp_path / "life.csv").write_text(LIFE)
    with chdir(tmp_path):
        assert cause in problems(lambda: alone(MORTAL.replace(old, new)))


def test_draws_from_a_file_stay_joint_and_keep_their_own_monte_carlo_error(tmp_path):
    x = stats.norm(1, 0.5).ppf((np.arange(500) + 0.5) / 500)
    pd.DataFrame({"x": x, "twice": 2 * x}).to_csv(tmp_path / "psa.csv")
    pd.DataFrame({"z": x}).to_csv(tmp_path / "other.csv")
    lines = (
        'options A, B; x ~ draws("psa.csv"); y ~ draws("psa.csv", twice); z ~ draws("other.csv"); '
        "benefit = { A: 0, B: x }; cost = { A: 0, B: 1 }"
    )
    with chdir(tmp_path):
        results = mbdsl.run(mbdsl.parse(block(lines)))
        results.save("out")
        found, again = results.decisions["d"], mbdsl.run("out/spec.mbn").decisions["d"]
    draws = found.draws()
    assert draws.y.to_numpy() == pytest.approx(2 * draws.x.to_numpy())
    assert abs(draws.x.corr(draws.z)) < 0.15
    assert found.incremental().icer_mcse["B"] == pytest.approx(0.5 / np.sqrt(500), rel=0.35)
    assert again.draws().equals(draws)


@pytest.fixture(scope="module")
def priced():
    lines = (
        (
            "options A, B, cheap = B, switch = B, C; gain = effect(main) + { A: 0, B: 0, cheap: 0, "
            "switch: effect(main, of = C) / 10, C: 0 }"
        ),
        "visit ~ gamma(mean = 10, sd = 2); ratio ~ lognormal(log(2), 0.5); idle ~ normal(0, 1)",
        (
            "price = { A: 0, B: 40, cheap: 25, switch: 90, C: 50 }; benefit = gain; cost = price + { A: "
            "visit * ratio, B: 0, cheap: 0, switch: 0, C: 0 }"
        ),
        "threshold 100, 200; solve price for C; population 1000 a year for 3 years; discount 0.1",
    )
    return mbdsl.run(spec(NORMAL, block(*lines)), frame(TRIALS))


def test_options_need_not_be_treatments(priced):
    gain = priced.decisions["d"].draws().gain.unstack()
    assert gain.B.equals(gain.cheap)
    assert gain.switch.to_numpy() == pytest.approx((gain.B + gain.C / 10).to_numpy())
    assert priced.decisions["d"].incremental().status["B"] == "dominated"


def test_the_base_case_has_each_input_as_it_was_stated(priced):
    found = priced.decisions["d"]
    assert found.deterministic().cost["A"] == pytest.approx(20)
    assert found.incremental().cost["A"] == pytest.approx(20 * np.exp(0.125), rel=0.02)
    assert found.deterministic().benefit["C"] == pytest.approx(0.7, abs=0.02)


def test_a_tornado_moves_one_source_at_a_time_and_keeps_a_models_correlation(priced):
    found = priced.decisions["d"]
    rows, base = found.tornado("cheap", "A"), found.deterministic().net_benefit
    limits = stats.gamma(25, scale=0.4).ppf([0.025, 0.975])
    assert rows.loc["visit", ["low", "high"]].tolist() == pytest.approx(limits, rel=0.02)
    assert rows.net_benefit_high["visit"] == pytest.approx(
        base["cheap"] - base["A"] + 2 * (rows.high["visit"] - 10)
    )
    assert rows.index.tolist() == ["model main", "ratio", "visit", "idle"]
    # Each effect has an SD of 0.4, but their difference one of 0.1.
    usual = found.tornado().loc["model main"]
    assert (usual.option, usual.versus) == ("C", "cheap")
    assert usual.net_benefit_high - usual.net_benefit_low == pytest.approx(100 * 3.92 * 0.1, rel=0.12)
    assert "Net benefit of cheap above that of A" in " ".join(
        text.get_text() for text in found.plot.tornado("cheap", "A").texts
    )


def test_a_price_ties_with_the_best_other_option(priced):
    found = priced.decisions["d"]
    solved, benefit = found.solved().loc["price", "C"], found.incremental().benefit
    assert solved.value.tolist() == pytest.approx(
        25 + np.array([100, 200]) * (benefit["C"] - benefit["cheap"])
    )
    assert solved.versus.tolist() == ["cheap"] * 2
    assert solved.value[100] == pytest.approx(45, abs=4 * solved.mcse[100])


@pytest.mark.parametrize(
    ("cost", "value"), [("p ^ 2", 30**0.5), ("40 + p", -10), ("30 * exp(p - 7)", 7), ("3 + 0 * p", None)]
)
def test_a_price_need_not_enter_linearly_or_exist(cost, value):
    solved = alone(
        f"options A, B; p = 5; cost = {{ A: 0, B: {cost} }}; benefit = {{ A: 0, B: 1 }}; threshold "
        "30; solve p for B"
    ).solved()
    assert solved.value.item() == pytest.approx(value)


def test_the_value_of_information_for_a_population(priced):
    rows = priced.decisions["d"].value_of_information()
    assert rows.population_value.to_numpy() == pytest.approx(
        1000 * (1 + 1 / 1.1 + 1 / 1.21) * rows.value.to_numpy()
    )
    whole = json.loads(results_json(priced.record))["decisions"]["d"]
    assert whole["patients"] * whole["evpi"] == pytest.approx(rows.population_value[100, "everything"])
    assert whole["solved"][0]["versus"] == whole["tornado"][0]["versus"] == "cheap"


def test_scenarios_stand_in_one_table_and_intermediate_quantities_stay_out_of_the_findings(tmp_path):
    text = block(
        "options A, B; wobble ~ normal(0, 1); p = 50; benefit = { A: 0, B: 1 + wobble / 9 }; cost = "
        "{ A: 0, B: p }; threshold 60"
    )
    (path := tmp_path / "s.mbn").write_text(f"{text}\ndecision dear extends d {{ p = 90 }}")
    printed = command("run", path).stdout
    rows = [line.split() for line in printed.partition("Scenarios")[2].splitlines()[3:5]]
    assert [row[:3] for row in rows] == [["d", "cheapest", "*"], ["dear", "*", "cheapest"]]
    assert "±" not in printed
    assert "wobble is negative" in printed
    assert "wobble" not in str(mbdsl.run(path).record.findings)


def test_draws_from_elsewhere_get_the_closed_forms():
    x, y, z = np.random.default_rng(1).normal(size=(3, 20_000))
    cost = pd.DataFrame({"new": 4 + 3 * x, "usual": 0.0})
    benefit = pd.DataFrame({"usual": 0.0, "new": 0.5 + 0.2 * y + 0.4 * z})
    found = mbdsl.appraise(cost, benefit, {"x": x, "effects": np.c_[y, z]}, thresholds=10, population=50)
    assert (found.optimal, found.incremental().icer["new"]) == ("new", pytest.approx(8, rel=0.03))
    rows = found.value_of_information().loc[10]
    for name, sd in {"everything": 29**0.5, "x": 3, "effects": 20**0.5}.items():
        assert rows.value[name] == pytest.approx(loss(1, sd), abs=4 * rows.mcse[name])
    assert rows.population_value["x"] == 50 * rows.value["x"]
    arrays = mbdsl.appraise(
        cost.to_numpy(), benefit[["new", "usual"]].to_numpy(), options=["new", "usual"], thresholds=[10]
    )
    assert arrays.incremental().equals(found.incremental())
    assert all(
        figure().axes for figure in (found.plot.plane, found.plot.acceptability, found.plot.information)
    )
    assert "usual" in found._repr_html_()


TABLE = pd.DataFrame({"A": np.arange(50.0), "B": 1.0})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((TABLE, TABLE.rename(columns={"B": "b"})), "cost has no column for b"),
        ((TABLE, TABLE[:45]), "benefit has 45 draws, but cost has 50"),
        ((TABLE, TABLE[::-1]), "different indexes"),
        ((TABLE, TABLE.replace(7.0, np.nan)), "first in row 8"),
        ((TABLE, TABLE.assign(B="n/a")), "not a number"),
        ((TABLE.to_numpy(), TABLE.to_numpy()), "the options have no names"),
        ((TABLE, TABLE.to_numpy().T), "50 columns, for 2 options"),
        ((TABLE, TABLE, TABLE.to_numpy()), "the inputs have no names"),
        ((TABLE[:9], TABLE[:9]), "only 9 draws"),
    ],
)
def test_draws_that_do_not_match_are_refused(arguments, cause):
    assert cause in problems(lambda: mbdsl.appraise(*arguments))


@pytest.mark.parametrize("rate", ["0.2", "0.2 / (1 + p / 1000)"])
def test_a_price_over_time_gives_a_tie_when_it_is_put_back(rate):
    lines = (
        (
            "options A, B; horizon 10 years; cycle 6 months; discount 0.03; states on, off; k ~ "
            "gamma(mean = 1, sd = 0.1)"
        ),
        (
            f"rate on -> off = k * {{ A: 0.3, B: {rate} }}; care = total(500 * off); benefit = total(on); "
            "threshold 2000, 3000"
        ),
        "cost = care + total({ A: 0, B: 12 * p } * on * (t < 5))",
    )
    for threshold, value in alone(*lines, "p = 10; solve p for B").solved().value["p", "B"].items():
        net = alone(*lines, f"p = {value}").net_benefit()["mean"][threshold]
        assert net["B"] == pytest.approx(net["A"], rel=2e-4)


def test_a_row_that_a_mistyped_label_drops_is_said(tmp_path):
    (tmp_path / "life.csv").write_text(LIFE.replace("61,f", "61,f."))
    with chdir(tmp_path):
        assert "life.csv has no row for f at age 61, so the row before is used." in alone(MORTAL).notes


SHARED_PRICE = (
    "options usual, new, both; price = 100; cost = { usual: 0, new: price, both: price + 50 }",
    "benefit = { usual: 0, new: 1, both: 1 }; threshold 1000; solve price for new",
)


def test_a_price_is_found_although_the_nearest_rival_pays_it_too():
    (row,) = alone(*SHARED_PRICE).solved().itertuples()
    assert (row.value, row.versus) == (pytest.approx(1000), "usual")
    assert alone(SHARED_PRICE[0].replace("+", "-"), SHARED_PRICE[1]).solved().value.isna().all()


def test_a_scenario_inherits_only_the_prices_that_it_can_solve_for():
    scenarios = (
        "decision fewer extends d {\noptions usual, both\ncost = 0\nbenefit = { usual: 0, both: 1 }\n}",
        "decision drawn extends d { price ~ normal(100, 5) }",
        "decision later extends drawn { threshold 5 }",
        "decision dear extends d { price = 200 }",
    )
    decisions = mbdsl.parse("\n".join([block(*SHARED_PRICE), *scenarios])).decisions
    assert [len(each.solve) for each in decisions] == [1, 0, 0, 0, 1]


def test_a_tornado_keeps_the_columns_of_one_file_together(tmp_path):
    common, own = np.random.default_rng(1).normal(size=(2, 2000))
    pd.DataFrame({"a": common, "b": common + 0.1 * own}).to_csv(tmp_path / "coda.csv")
    with chdir(tmp_path):
        found = alone(
            'options A, B; gain ~ { A: draws("coda.csv", a), B: draws("coda.csv", b) }',
            "benefit = gain; cost = 0; threshold 1",
        )
    (row,) = found.tornado().itertuples()
    assert row.net_benefit_high - row.net_benefit_low == pytest.approx(3.92 * 0.1, rel=0.1)


def test_draws_from_elsewhere_may_be_sorted():
    x, y = np.random.default_rng(1).normal(size=(2, 4000))
    x.sort()
    found = mbdsl.appraise({"a": 0 * y, "b": y}, {"a": 0 * x, "b": 2 * x}, {"y": y}, thresholds=[1])
    row = found.value_of_information().loc[1].loc["y"]
    assert row.mcse < 0.05
    assert row.value == pytest.approx(loss(0, 1), abs=3 * row.mcse)


def test_a_lognormal_that_is_stated_by_its_mean_in_python_has_it_in_the_base_case():
    fee = mbdsl.Distribution.of("lognormal", mean=1000, sd=800)
    decision = mbdsl.Decision(
        name="d", options=["A"], quantities={"fee": fee, "cost": mbdsl.expression("fee"), "benefit": 1}
    )
    found = mbdsl.run(mbdsl.Spec(decisions=[decision])).decisions["d"]
    written = alone("options A; fee ~ lognormal(mean = 1000, sd = 800); cost = fee; benefit = 1")
    assert found.deterministic().cost["A"] == 1000
    assert found.draws().equals(written.draws())


def test_a_report_says_what_each_option_is_and_numbers_it_one_way(priced):
    found = priced.decisions["d"]
    assert {("option cheap", "=", "B"), ("population", "=", "1000 a year for 3 years")} <= set(
        found.record.decision.formulas
    )
    texts = " ".join(text.get_text() for text in found.plot.plane().findobj(lambda x: hasattr(x, "get_text")))
    for number, option in enumerate(found.incremental().index, 1):
        assert f"{number}  {option}:" in texts
