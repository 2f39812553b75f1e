"""A planned trial's sizes, its rule for success and its value to a decision, against closed forms."""

import json

import numpy as np
import pytest
from conftest import ROOT, command, frame, problems, spec
from scipy import special, stats
from test_decisions import block, loss

import mbdsl
from mbdsl.simulation.success import parsed_rule, succeeds

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
NORMAL = "likelihood normal\nreference A\nbetter higher\nprior d ~ normal(0, 1e4)\n"
ARMS = "study,treatment,mean,se\n1,A,0,0.3\n1,B,0.5,0.4"
CONTRASTS = "study,treatment,diff,se\n1,A,,\n1,B,0.5,0.5"
CHOICE = block(
    "options A, B; fee ~ normal(4, 1); benefit = effect(main); cost = { A: 0, B: fee }; threshold 10; population 100"
)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "tau"), [(ARMS, 0), (CONTRASTS, 0), (ARMS, 0.4)], ids=["arms", "contrasts", "random"]
)
def test_the_evsi_has_its_closed_form(table, tau):
    effects = f"effects random\nprior tau ~ uniform({tau}, {tau + 1e-4})" if tau else "effects fixed"
    trial = mbdsl.Trial({"A": [10, 40, 4000], "B": [20, 40, 4000]}, sd=2)
    found = mbdsl.simulate(
        spec(NORMAL + effects, CHOICE), frame(table), trial=trial, decision="d", datasets=2, ess=5000
    )
    rows, now = found.value_of_information().loc[10], 0.25 + tau**2
    for a, b in zip(*trial.arms.values(), strict=True):
        # The SD of the later posterior mean.
        sd = 10 * now / np.sqrt(now + tau**2 + 4 / a + 4 / b)
        assert rows.evsi[a + b] == pytest.approx(loss(1, sd), abs=4 * rows.mcse[a + b])
        assert rows.mcse[a + b] < 0.05 * loss(1, sd)
    assert rows.evppi[30] == pytest.approx(loss(1, 10 * now**0.5), rel=0.08)
    assert rows.population_evsi.tolist() == (100 * rows.evsi).tolist()


@pytest.mark.slow
def test_a_binomial_trial_is_worth_its_exact_sum_and_no_more_for_a_known_baseline():
    text = spec(
        "likelihood binomial\neffects fixed\nreference A\nbetter higher\nbaseline 0.3\nsampler ess = 10000",
        CHOICE,
    )
    table, n = frame("study,treatment,events,n\n1,A,12,40\n1,B,16,40"), 30
    found = mbdsl.simulate(text, table, trial=mbdsl.Trial({"A": n, "B": n}), decision="d", datasets=2)
    d = mbdsl.run(text, table).decisions["d"].draws().benefit.unstack().B.to_numpy()
    events, net = np.arange(n + 1), 10 * d - 4
    treated = stats.binom.pmf(events[:, None], n, special.expit(special.logit(0.3) + d))
    gains = np.outer(stats.binom.pmf(events, n, 0.3), treated @ net / len(d))
    logit = special.logit((events + 0.5) / (n + 1))
    # The best rule that takes B when the observed log odds ratio is above some cut.
    exact = max(gains[logit - logit[:, None] > cut].sum() for cut in np.linspace(-1, 2, 301)) - max(
        net.mean(), 0
    )
    (row,) = found.series.information
    assert row["evsi"] == pytest.approx(exact, abs=4 * row["mcse"])
    assert (treated @ net / len(d)).clip(0).sum() - max(net.mean(), 0) > row["evsi"] + 4 * row["mcse"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("likelihood", "table"),
    [
        ("poisson", "study,treatment,events,exposure\n1,A,10,100\n1,B,15,100\n2,A,9,80\n2,C,14,80"),
        ("binomial\nlink log", "study,treatment,events,n\n1,A,10,50\n1,B,15,50\n2,A,9,40\n2,C,14,40"),
        (
            'ordinal\ndata "x" { at_least = [some, much] }',
            "study,treatment,some,much,n\n1,A,20,8,50\n1,B,28,13,50\n2,A,9,4,20\n2,C,12,6,20",
        ),
    ],
    ids=["poisson", "risk ratio", "ordinal"],
)
def test_a_huge_trial_of_every_arm_is_worth_the_evppi(likelihood, table):
    choice = block("options A, B, C; benefit = effect(main); cost = { A: 0, B: 4, C: 4 }; threshold 10")
    text = mbdsl.parse(f"likelihood {likelihood}\neffects fixed\nreference A\nbetter higher\n{choice}")
    trial = mbdsl.Trial({"C": [20, 1e6], "A": [20, 1e6], "B": [20, 1e6]})
    rows = mbdsl.simulate(
        text, frame(table), trial=trial, decision="d", datasets=2, ess=400
    ).value_of_information()
    assert rows.evsi[10, 3e6] == pytest.approx(rows.evppi[10, 3e6], rel=0.02)
    assert 0.1 < rows.evsi[10, 60] / rows.evsi[10, 3e6] < 0.8


def test_a_rule_is_a_condition_on_the_wald_test():
    estimate, se = np.array([0.21, 0.19, -0.3]), np.full(3, 0.1)
    assert succeeds(parsed_rule("lower > 0"), estimate, se).tolist() == [True, False, False]
    assert succeeds(parsed_rule("p < 0.05"), estimate, se).tolist() == [True, False, True]
    assert succeeds(parsed_rule("p < 0.05"), estimate, se, 3).tolist() == [False, False, True]
    assert succeeds(parsed_rule("exp(upper) < 1.49 and estimate > 0"), estimate, se).tolist() == [
        False,
        True,
        False,
    ]


@pytest.mark.slow
def test_a_margin_gives_the_power_of_a_non_inferiority_trial_at_each_size():
    trial = mbdsl.Trial({"A": [50, 200], "B": 200}, sd=1, success="lower > -0.25")
    text = spec("likelihood normal\neffects fixed\nreference A")
    rows = mbdsl.simulate(text, frame(ARMS), trial=trial, true={"d": 0}, datasets=150, ess=100).success()
    for size in (50, 200):
        power, row = stats.norm.cdf(0.25 / np.sqrt(1 / size + 1 / 200) - 1.96), rows.loc[size + 200, "B vs A"]
        assert row.p_success == pytest.approx(power, abs=3 * row.p_success_mcse)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"trial": mbdsl.Trial({"A": [9, 9, 9], "B": [9, 10]}, 1)}, "same number of"),
        ({"trial": mbdsl.Trial({"A": [9, 10], "B": [10, 9]}, 1)}, "same total"),
        ({"trial": mbdsl.Trial({"A": [9, 0], "B": 9}, 1)}, "above 0"),
        ({"trial": mbdsl.Trial({"A": [9, 10], "B": 9}, 1), "checkpoint": "one.jsonl"}, "name a folder"),
        ({"trial": mbdsl.Trial({"A": 9, "B": 9}, 1, "0.3")}, "must be a condition"),
        ({"trial": mbdsl.Trial({"A": 9, "B": 9}, 1, "lowr > 0")}, "did you mean 'lower'"),
        ({"decision": "d"}, "that of a planned trial"),
        ({"trial": mbdsl.Trial({"A": 9, "B": 9}, 1), "decision": "d", "true": {"d": 0}}, "no true values"),
        ({"trial": mbdsl.Trial({"A": 9, "B": 9}, 1), "decision": "e"}, "unknown decision 'e'"),
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(settings, cause):
    assert cause in problems(
        lambda: mbdsl.simulate(spec(NORMAL + "effects fixed", CHOICE), frame(ARMS), **settings)
    )


@pytest.mark.slow
def test_the_command_saves_its_sizes_and_replaces_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    start = (
        "simulate",
        ROOT / "examples/ovarian/ovarian.mbn",
        "--datasets",
        "3",
        "--sd",
        "1",
        "--arm",
        "topotecan=100",
    )
    arguments = *start, "--arm", "PLDH=50,100", "--decision", "network", "--model", "os", "--out", "out"
    done = command(*arguments)
    assert (done.returncode, "Value of the trial to decision network" in done.stdout) == (0, True)
    saved = json.loads((tmp_path / "out/simulation.json").read_text())
    assert [each["arms"]["PLDH"] for each in saved["sizes"]] == [50, 100]
    assert [row["size"] for row in saved["value_of_information"]] == [150, 200]
    assert {"simulation.svg", "simulation.html", "simulation.success.csv"} < {
        p.name for p in (tmp_path / "out").iterdir()
    }
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    assert "already holds a simulation" in command(*arguments).stderr
    assert "could mark thousands" in command(*start, "--arm", "PLDH=1,500").stderr
