"""Decisions over time, against closed forms, published values and a plain trace with SciPy's exponential."""

import json
import re

import numpy as np
import pytest
from conftest import ROOT, problems
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, linalg
from test_decisions import alone, block

import mbdsl
from mbdsl.decision.moves import Cycle
from mbdsl.report.as_json import results_json
from mbdsl.report.decisions import describe_decisions
from mbdsl.syntax.layout import formatted

YEARLY = "horizon 10 years; cycle 1 year; discount 0.05"
ILLNESS = "states well, ill, dead; rate well -> ill = 0.3; rate well -> dead = 0.1; rate ill -> dead = 1.5"
HIV = (
    "options mono, combination; horizon 20 years; cycle 1 year; count end; discount 0.06; states A, B, C, dead",
    "risk = { mono: 1, combination: 1 - (1 - 0.509) * (t < 2) }; chance C -> dead = 437 / 1749 * risk",
    "chance A -> B = 350 / 1734 * risk; chance A -> C = 116 / 1734 * risk; chance A -> dead = 17 / 1734 * risk",
    "chance B -> C = 512 / 1258 * risk; chance B -> dead = 15 / 1258 * risk; care = 2756 * A + 3052 * B + 9007 * C",
    "drugs = (2278 + { mono: 0, combination: 2086.5 * (t <= 2) }) * (1 - dead)",
    "cost = total(care + drugs); benefit = total(1 - dead, discount = 0); threshold 7000",
)


def means(*lines):
    """Of each quantity, for the first option."""
    return alone(*lines).quantities()["mean"].groupby("quantity").first()


def test_the_hiv_model_has_the_figures_of_briggs_claxton_and_sculpher():
    found = alone(*HIV)
    table = found.incremental()
    assert table.cost.tolist() == pytest.approx([44663, 50602], abs=0.5)
    assert table.benefit.tolist() == pytest.approx([7.991, 8.937], abs=0.0005)
    assert table.icer["combination"] == pytest.approx(6276, abs=0.5)
    assert table.net_benefit.tolist() == pytest.approx((7000 * table.benefit - table.cost).tolist())
    parts = found.breakdown().groupby(["by", "quantity"]).sum()
    for by, name in (("state", "cost"), ("part", "cost"), ("state", "benefit")):
        assert parts.loc[by, name].tolist() == pytest.approx(table[name].tolist())
    assert parts.loc["state", "years"].tolist() == pytest.approx([20, 20])
    assert found.trace().loc["mono", 1].tolist() == pytest.approx(np.array([1251, 350, 116, 17]) / 1734)
    assert set(found.quantities().index.unique("quantity")) == {"cost", "benefit"}


@pytest.mark.parametrize(("count", "first", "last"), [("middle", 0.5, 0.5), ("start", 1, 0), ("end", 0, 1)])
def test_a_total_needs_no_states(count, first, last):
    found = means(
        f"options A; horizon 2 years; cycle 3 months; discount 0.1; count {count}",
        "x = total(1 + t); y = total(2, discount = 0)",
    )
    t, weights = np.arange(9) / 4, np.array([first, *[1] * 7, last]) / 4
    assert (found.x, found.y) == pytest.approx((weights @ ((1 + t) * 1.1**-t), 4))


def test_cycles_are_whole_and_their_times_exact():
    assert means(
        "options A; horizon 5 years; cycle 1 month; discount 0; count start; x = total(t < 2)"
    ).x == pytest.approx(2)
    assert means(
        "options A; horizon 1 year; cycle 0.1 years; discount 0; count end; x = total(t <= 0.3)"
    ).x == pytest.approx(0.3)
    weekly = alone("options A; horizon 30 years; cycle 1 week; discount 0; cost = total(1); benefit = 0")
    assert weekly.incremental().cost["A"] == pytest.approx(1565 * 7 / 365.25)
    assert "The horizon is 1,565 cycles, or 29.99 years" in str(
        list(describe_decisions({"d": weekly.record}, False))
    )


@pytest.mark.parametrize("cycle", ["1 year", "1 month", "5 years"])
def test_constant_rates_give_the_closed_form_whatever_the_cycle(cycle):
    found = alone(
        f"options A; horizon 10 years; cycle {cycle}; discount 0",
        ILLNESS,
        "falls = total(entering(ill)); deaths = total(entering(dead))",
    )
    trace = found.trace().loc["A"]
    t = trace.index.to_numpy()
    assert trace.well.to_numpy() == pytest.approx(np.exp(-0.4 * t), abs=1e-9)
    assert trace.ill.to_numpy() == pytest.approx(0.3 / 1.1 * (np.exp(-0.4 * t) - np.exp(-1.5 * t)), abs=1e-9)
    # Those who fall ill and die within one cycle are counted too.
    assert found.quantities()["mean"].tolist() == pytest.approx(
        [0.75 * (1 - np.exp(-4)), trace.dead.iloc[-1]]
    )


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(2, 6), st.floats(-4, 5), st.sampled_from([1, 50]))
def test_a_cycle_is_the_matrix_exponential(seed, states, log_size, repeats):
    rng = np.random.default_rng(seed)
    rates = (
        10 ** rng.uniform(-4, log_size, (3, states, states))
        * (rng.random((states, states)) < 0.6)
        * (1 - np.eye(states))
    )
    flows = {(i, j): rates[None, :, i, j] for i, j in zip(*rates[0].nonzero(), strict=True)}
    shares = rng.dirichlet(np.ones(states), 3)
    found = Cycle(flows, states, (states, 1, 3), True, repeats)(shares.T[:, None])[:, 0].T
    exact = [x @ linalg.expm(q - np.diag(q.sum(axis=1))) for x, q in zip(shares, rates, strict=True)]
    assert found == pytest.approx(np.array(exact), abs=1e-8)
    assert found.min() >= 0


def test_an_enormous_rate_does_not_swamp_the_others():
    found = alone("options A", YEARLY, "states a, b, c; rate a -> b = 0.2; rate b -> c = 1e30; x = total(a)")
    assert found.trace().loc["A", 10].tolist() == pytest.approx([np.exp(-2), 0, 1 - np.exp(-2)], abs=1e-6)


def test_each_draw_has_the_totals_of_a_plain_trace():
    found = alone(
        "options A, B, C; horizon 6 years; cycle 6 months; discount 0.03; states well, ill, dead",
        (
            "onset ~ gamma(mean = 0.3, sd = 0.2); hr ~ { A: 1, B: lognormal(-0.4, 0.2), C: "
            "lognormal(-0.6, 0.5) }"
        ),
        (
            "u ~ beta(6, 4); already ~ beta(2, 20); r ~ uniform(0.01, 0.06); start ill = already * { A: "
            "1, B: 1, C: 0.5 }"
        ),
        (
            "rate well -> ill = onset * hr ^ (t < 3); rate well -> dead = 0.02 * exp(0.1 * t); rate ill "
            "-> dead = 1.5; rate ill -> well = u"
        ),
        "years = total(1 - dead, discount = 0); alive = well + ill",
        (
            "cost = 50 + total({ A: 0, B: 900 * well * (t < 2), C: 700 * alive } + 5000 * ill + 300 * u "
            "* entering(ill))"
        ),
        "benefit = total((0.9 * well + u * ill) * (1 - t / 100), discount = r)",
        (
            "odd = total(max(well, ill) * alive / years); own = { A: 0, B: total(well * ill), C: "
            "total(hr * dead) }"
        ),
    )
    t, weights = np.arange(13) / 2, np.array([0.5, *[1] * 11, 0.5]) / 2
    discounted = weights * 1.03**-t
    for (_, option), row in found.draws().sample(30, random_state=0).iterrows():
        first = row.already * (0.5 if option == "C" else 1)
        trace = [np.array([1 - first, first, 0, 0])]
        for now in t[:-1]:
            onset = row.onset * row.hr ** (now < 3)
            q = np.array([[0, onset, 0.02 * np.exp(0.1 * now), 0], [row.u, 0, 1.5, 0], [0] * 4, [0] * 4])
            q -= np.diag(q.sum(axis=1))
            q[0, 3] = onset  # The last column counts those who fall ill.
            trace.append(trace[-1] @ linalg.expm(q / 2))
        well, ill, dead, fallen = np.transpose(trace)
        drug = {"A": 0, "B": 900 * well * (t < 2), "C": 700 * (1 - dead)}[option]
        falls = np.diff(fallen) @ (1.03 ** -t[:-1] + 1.03 ** -t[1:]) / 2
        assert row.cost == pytest.approx(50 + discounted @ (drug + 5000 * ill) + 300 * row.u * falls)
        assert row.benefit == pytest.approx(
            weights * (1 + row.r) ** -t @ ((0.9 * well + row.u * ill) * (1 - t / 100))
        )
        assert row.odd == pytest.approx(
            discounted @ (np.maximum(well, ill) * (1 - dead)) / (weights @ (1 - dead))
        )
        assert row.own == pytest.approx(
            discounted @ {"A": 0 * t, "B": well * ill, "C": row.hr * dead}[option]
        )
    parts = found.breakdown().loc["state"]
    assert parts.loc["cost", "(no state)"].tolist() == pytest.approx([50] * 3)
    assert parts.loc["cost"].sum().to_dict() == pytest.approx(found.incremental().cost.to_dict())
    assert found.trace().sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(("count", "shift"), [("start", [0]), ("end", [1]), ("middle", [0, 1])])
def test_an_entry_is_paid_for_once_and_starters_have_not_entered(count, shift):
    found = means(
        "options A",
        YEARLY,
        f"count {count}; states a, b; start b = 0.5; chance a -> b = 0.2; x = total(100 * entering(b))",
    )
    k = np.arange(10)
    assert found.x == pytest.approx(np.mean([100 * 0.5 * 0.2 * 0.8**k @ 1.05 ** -(k + s) for s in shift]))


def test_time_in_a_state_is_a_chain_of_tunnel_states():
    shared = (
        "options A, B; horizon 12 years; cycle 1 year; discount 0.04; p ~ uniform(0.1, 0.7); q = { A: "
        "0.1, B: 0.2 }"
    )
    short = alone(
        shared,
        "states well, ill, dead; start ill = 0.2; chance well -> ill = q; chance ill -> well = 0.1",
        "chance ill -> dead = p / (1 + min(time_in_state, 2)) + t / 100",
        "x = total(ill * (10 + 90 * (time_in_state < 1)) + well); y = total(entering(ill))",
    )
    exits = (f"chance i{k} -> well = 0.1; chance i{k} -> dead = p / {k + 1} + t / 100" for k in range(3))
    long = alone(
        shared,
        "states well, i0, i1, i2, dead; start i0 = 0.2; chance well -> i0 = q",
        *exits,
        "chance i0 -> i1 = 0.9 - p - t / 100; chance i1 -> i2 = 0.9 - p / 2 - t / 100",
        "x = total(100 * i0 + 10 * (i1 + i2) + well); y = total(entering(i0))",
    )
    assert short.draws()[["x", "y"]].to_numpy() == pytest.approx(long.draws()[["x", "y"]].to_numpy())


def test_in_the_state_that_everyone_starts_in_the_time_is_t():
    lines = (
        "options A",
        YEARLY,
        "states a, b, c; rate a -> b = 0.1 + 0.05 * {0}; rate b -> c = 0.4; x = total(a * {0} + b)",
    )
    assert means(*(line.format("time_in_state") for line in lines)).x == pytest.approx(
        means(*(line.format("t") for line in lines)).x
    )


@pytest.mark.parametrize(("cycle", "tolerance"), [("1 month", 1e-4), ("1 year", 6e-3)])
def test_a_rate_for_the_first_year_in_a_state_lasts_a_year(cycle, tolerance):
    found = alone(
        f"options A; horizon 6 years; cycle {cycle}; discount 0; states well, ill, dead",
        "rate well -> ill = 0.3; rate ill -> dead = 0.1 + 0.5 * (time_in_state < 1); x = total(ill)",
    )

    def still_ill(entry):
        return 0.3 * np.exp(-0.3 * entry - 0.1 * (6 - entry) - 0.5 * min(6 - entry, 1))

    # Counting the cycle of entry as no time at all would lower it by a fifth, in yearly cycles.
    assert found.trace().ill["A", 6] == pytest.approx(
        integrate.quad(still_ill, 0, 6, points=[5])[0], abs=tolerance
    )


def test_a_weibull_time_in_a_state():
    found = alone(
        (
            "options A; horizon 8 years; cycle 1 month; discount 0; states well, ill, dead; rate well "
            "-> ill = 0.4"
        ),
        (
            "rate ill -> dead = 12 * 0.6 * ((time_in_state + 1 / 12) ^ 1.5 - time_in_state ^ 1.5); x "
            "= total(ill)"
        ),
    )
    exact = integrate.quad(lambda entry: 0.4 * np.exp(-0.4 * entry - 0.6 * (4 - entry) ** 1.5), 0, 4)[0]
    assert found.trace().ill["A", 4] == pytest.approx(exact, rel=0.002)


@pytest.mark.parametrize(
    ("lines", "line", "cause"),
    [
        (
            "p ~ uniform(0, 0.5); chance a -> b = 0.3; chance a -> c = p + 0.4 * (t >= 4)",
            9,
            r"out of a add up to more than 1 in (39|40|41|42)% of the draws, first in cycle 5",
        ),
        (
            "rate a -> c = 1; rate a -> b = { A: 1, B: 0.55 - t / 10 }",
            8,
            "rate a -> b is negative for B in every draw, first in cycle 7",
        ),
        (
            "r ~ normal(1, 1); rate a -> b = r; rate b -> c = 1",
            8,
            r"is negative in 1[4-8]% of the draws, first in cycle 1",
        ),
        (
            "rate a -> b = 1; rate b -> c = 0.25 - time_in_state / 10",
            8,
            "is negative in every draw, first in cycle 4",
        ),
        ("rate a -> b = 1 / t; rate b -> c = 1", 7, "not a finite number in every draw, first in cycle 1"),
        ("rate a -> b = 1", 6, "nobody starts in c, and nothing enters it"),
        ("rate b -> c = 1; rate c -> b = 1", 6, "nobody starts in b or reaches it"),
        ("rate a -> b = 1; chance b -> c = 0.1", 8, "rates or chances, not both"),
        ("rate a -> a = 1", 7, "those who do not move stay"),
        ("rate a -> b = 1; rate a -> b = 2", 8, "'rate a -> b' is already stated"),
        ("rate a -> cc = 1", 7, "unknown state 'cc'"),
        ("start b = 0.7; start c = 0.4", 7, "add up to more than 1"),
        ("start a = 0.5; start b = 0.2; start c = 0.2", 7, "add up to less than 1"),
        ("start b = t; start c = 0", 7, "cannot change with time"),
        ("rate a -> b = 0.1 * b; rate b -> c = 1", 6, "cannot depend on a state"),
        ("rate a -> b = gamma(1, 1); rate b -> c = 1", 7, "a line of its own"),
        ("start b = 0; start c = 0; cost = a; benefit = 1", 9, r"sum it with total"),
        ("start b = 0; start c = 0; y ~ normal(t, 1)", 9, "drawn once"),
        ("start b = 0; start c = 0; t = 3", 9, "cannot be a quantity too"),
        ("start b = 0; start c = 0; a = 3", 9, "a is a state"),
        ("start b = 0; start c = 0; discount = 0", 9, "makes discount a quantity"),
        ("start b = 0; start c = 0; y = total(a, discount = 3.5)", 9, "give a share"),
        ("start b = 0; start c = 0; y = total(max(a * time_in_state, b))", 9, "part of a state's value"),
        ("rate a b = 1", 7, "rate well -> ill"),
        ("a -> b = 1", 7, "rate well -> ill"),
    ],
)
def test_an_impossible_cohort_is_an_error_at_its_line(lines, line, cause):
    message = problems(
        lambda: mbdsl.compile(
            mbdsl.parse(block("options A, B", YEARLY, "states a, b, c", lines, "x = total(a)"))
        )
    )
    assert re.search(cause, message)
    assert message.startswith(f"<spec>:{line}:")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("horizon 5 years; cycle 1 year", "has no discount"),
        ("discount 0", "has no horizon"),
        ("horizn 5 years", "did you mean 'horizon'"),
        ("y = totl(1)", "did you mean 'total'"),
        ("horizon = 5; cycle 1 year; discount 0", "horizon 30 years"),
        ("horizon 5; cycle 1 year; discount 0", "a number and a unit"),
        ("horizon 5 yeras; cycle 1 year; discount 0", "did you mean 'years'"),
        ("horizon 18 months; cycle 1 year; discount 0", "not a whole number of cycles"),
        ("horizon 100 years; cycle 1 day; discount 0", "more than 10,000 cycles"),
        ("horizon 5 years; cycle 0 days; discount 0", "greater than 0"),
        ("horizon 5 years; cycle 1 year; discount 3.5", "0.035 for 3.5%"),
        ("horizon 5 years; cycle 1 year; discount 3.5%", "give a share"),
        ("horizon 5 years; cycle 1 year; discount 0; count half", "'middle', 'start' or 'end'"),
        (
            "horizon 9000 days; cycle 1 day; discount 0; states a, b; rate a -> b = time_in_state",
            "too large to follow",
        ),
    ],
)
def test_a_wrong_clock_is_an_error(lines, cause):
    assert cause in problems(lambda: mbdsl.compile(mbdsl.parse(block("options A", lines, "x = total(1)"))))


def test_a_scenario_may_change_the_cycle_of_rates_but_not_of_chances():
    def scenario(kind):
        parent = block("options A", YEARLY, f"states a, b; {kind} a -> b = 0.1; x = total(a); idle = t")
        return mbdsl.run(mbdsl.parse(f"{parent}\ndecision e extends d {{ cycle 1 month }}")).decisions["e"]

    assert "chances are for a cycle of 1 year, not 1 month" in problems(lambda: scenario("chance"))
    found = scenario("rate")
    assert found.trace().a["A", 10] == pytest.approx(np.exp(-1))
    assert found.notes[0].startswith("idle changes with time")


def test_curves_that_cross_are_said_with_how_often_and_when():
    found = alone(
        "options A, B",
        YEARLY,
        "k ~ uniform(0.1, 0.5); pfs = exp(-0.4 * t); os = exp(-{ A: 0.1, B: k } * t)",
        "benefit = total(0.8 * pfs + 0.5 * (os - pfs)); cost = { A: 0, B: 1 }",
    )
    (note,) = found.record.cautions
    assert re.match(r"os - pfs is negative for B in 2[456]% of the draws, first at t = 1 years", note)


WORDS = [
    "rate",
    "cycle",
    "discount",
    "t",
    "total",
    "horizon",
    "count",
    "states",
    "start",
    "chance",
    "solve",
    "population",
    "time_in_state",
    "entering",
    "lookup",
    "draws",
    "a",
    "year",
]


def test_the_new_words_are_still_free_to_name_quantities_and_options():
    lines = [f"{word} {'~ normal(1, 1e-9)' if i % 2 else '= 1'}" for i, word in enumerate(WORDS)]
    found = alone(f"options {', '.join(WORDS)}", *lines, f"cost = {' + '.join(WORDS)}", "benefit = rate -t")
    assert found.incremental().cost.tolist() == pytest.approx([len(WORDS)] * len(WORDS))
    timed = means(
        "options A",
        YEARLY,
        (
            "rate = 2; cycle = 3; discount = 0; total = total(rate * cycle, discount = discount); start, "
            "count ~ dirichlet(1, 1); x = start + count"
        ),
    )
    assert (timed.total, timed.x) == pytest.approx((60, 1))


def test_a_cohort_built_in_python_is_the_same_and_round_trips():
    e = mbdsl.expression
    built = mbdsl.Decision(
        name="d",
        options=["usual", "list price"],
        treatments={"list price": "t-PA"},
        horizon="2 years",
        cycle="1 month",
        discount=0.035,
        count="end",
        states=["well", "ill"],
        start={"ill": {"usual": 0.1, "list price": 0}},
        transitions=[
            ("rate", "well", "ill", e("a * t")),
            mbdsl.Transition(kind="rate", source="ill", target="well", value=0.2),
        ],
        quantities={
            ("a", "b"): e("dirichlet(1, 2)"),
            ("m", "n"): e("mvnormal(mean = [0, 1], covariance = [[1], [0.5, 2]])"),
            "price": 5,
            "cost": e(
                'total(price * entering(ill) + lookup("life.xlsx", `q x`, `age x` = t, sex = "f", '
                'sheet = "UK"))'
            ),
            "benefit": e("total(well, discount = 0)"),
            "k": e('draws("psa.csv", c)'),
        },
        thresholds=5,
        solve={"list price": "price"},
        population=mbdsl.Population(patients=100, years=5),
    )
    spec = mbdsl.Spec(decisions=[built])
    assert mbdsl.parse(spec.to_mbn()) == mbdsl.parse(formatted(spec.to_mbn())) == spec
    assert "  rate well -> ill = a * t\n" in spec.to_mbn()
    assert "population 100 a year for 5 years" in spec.to_mbn()


@pytest.mark.slow
def test_a_long_model_is_saved_small_and_opens_whole(tmp_path):
    states = [f"s{i}" for i in range(10)]
    lines = [
        (
            f"options {', '.join(f'o{i}' for i in range(10))}; horizon 40 years; cycle 1 month; discount "
            f"0.035; states {', '.join(states)}"
        ),
        f"hr ~ {{ {', '.join(f'o{i}: lognormal({-i / 20}, 0.1)' for i in range(10))} }}",
        f"price = {{ {', '.join(f'o{i}: {20 * i * i}' for i in range(10))} }}",
        *(f"r{i} ~ gamma(mean = 0.4, sd = 0.05); rate s{i} -> s{i + 1} = r{i} * hr" for i in range(9)),
        (
            "drug = total(price * (1 - s9)); cost = drug + total(900 * s8); benefit = total(1 - s9); "
            "threshold 2000; population 100"
        ),
    ]
    results = mbdsl.run(mbdsl.parse(block(*lines)))
    results.save(tmp_path / "out")
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 10e6
    before, after = results.decisions["d"], mbdsl.open(tmp_path / "out").decisions["d"]
    for table in ("trace", "breakdown", "deterministic", "tornado", "incremental", "value_of_information"):
        assert getattr(after, table)().equals(getattr(before, table)())
    assert {"d-trace.svg", "d-tornado.svg"} < {path.name for path in (tmp_path / "out/figures").iterdir()}
    whole = json.loads(results_json(results.record))["decisions"]["d"]
    assert whole["trace"]["shares"]["o3"]["s1"] == pytest.approx(before.trace().s1["o3"].tolist(), abs=1e-8)
    assert whole["by_part"]["cost"]["drug"]["o3"] == pytest.approx(before.quantities()["mean"]["drug", "o3"])


def test_the_tutorial_quotes_its_example():
    example = (ROOT / "examples/quitting/quitting.mbn").read_text()
    quoted = "".join(
        re.findall(r"(?ms)^```text\n(.*?)^```", (ROOT / "docs/quitting.md").read_text(encoding="utf-8"))
    )
    assert quoted.split() == re.sub("#.*", "", example).split()


@pytest.mark.parametrize(
    ("cycle", "cycles_a_year", "count"), [("1 month", "12", 12), ("1 week", "(365.25 / 7)", 52)]
)
def test_a_time_written_as_a_fraction_of_a_year_falls_on_its_boundary(cycle, cycles_a_year, count):
    forms = ("t < {k} / {n}", "t <= ({k} - 1) / {n}", "{n} * t < {k}")
    lines = [
        f"x{i}_{k} = {cycles_a_year} * total({form.format(k=k, n=cycles_a_year)})"
        for i, form in enumerate(forms)
        for k in range(1, count + 1)
    ]
    found = means(f"options A; horizon 1 year; cycle {cycle}; discount 0; count start", *lines)
    assert found.tolist() == pytest.approx([int(name.partition("_")[2]) for name in found.index])


def test_an_effect_for_four_months_lasts_four_months():
    found = alone(
        "options A; horizon 1 year; cycle 1 month; discount 0; states a, b",
        "rate a -> b = 3 * (t < 4 / 12); x = total(a)",
    )
    assert found.trace().a["A", 1] == pytest.approx(np.exp(-1))


@pytest.mark.parametrize(
    ("count", "condition", "said"),
    [
        ("middle", "t < 2", "1.5 years in place of 2, .* write ..t < 2. . .t <= 2.. / 2"),
        ("middle", "stop >= t", "2.5 years in place of 2"),
        ("middle", "t == 0", "counts for 0.5 years"),
        ("end", "t < 2", "1 years in place of 2, .* write t <= 2"),
        ("start", "t > 2", "7 years in place of 8, .* write t >= 2"),
        ("middle", "((t < 2) + (t <= 2)) / 2", None),
        ("middle", "t == 3", None),
        ("middle", "t < 99", None),
        ("start", "t < 2", None),
        ("end", "t <= 2", None),
    ],
)
def test_a_period_that_a_total_miscounts_is_a_caution(count, condition, said):
    found = alone(
        f"options A, B; count {count}; stop = 2; treated = {condition}",
        YEARLY,
        "cost = total({ A: 0, B: 1000 * treated }); benefit = { A: 0, B: stop }",
    )
    assert [bool(re.search(said, note)) for note in found.record.cautions] == ([True] if said else [])


def test_a_scenario_with_another_cycle_must_adapt_every_chance():
    parent = block(
        "options A; states a, b, c; price = 1; years = 1; p = 1 - 0.9 ^ years",
        YEARLY,
        "chance a -> b = p; chance b -> c = 0.2; x = total(price * a)",
    )

    def scenario(*lines):
        return mbdsl.parse("\n".join([parent, "decision e extends d {", "cycle 6 months", *lines, "}"]))

    assert "chances are for a cycle of 1 year" in problems(lambda: scenario("price = 2"))
    assert "chances are for a cycle of 1 year" in problems(lambda: scenario("years = 0.5"))
    found = mbdsl.run(scenario("years = 0.5", "chance b -> c = 0.1")).decisions["e"]
    assert found.trace().a["A", 10] == pytest.approx(0.9**10)
