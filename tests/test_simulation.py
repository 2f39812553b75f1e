"""Simulation: its measures against closed forms, calibration, checkpoints and clusters."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from calibration import LEVEL, SCENARIOS, calibrate
from conftest import DOSES, command, frame, problems, program, spec
from scipy import stats

import mbdsl
from mbdsl.emit import emit
from mbdsl.emit import program as programs
from mbdsl.report.as_json import results_json
from mbdsl.report.console import show
from mbdsl.report.simulation import describe_series
from mbdsl.simulation import runs
from mbdsl.simulation.datasets import redrawn

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
MEANS = frame("study,treatment,mean,se\n1,A,0,0.3\n1,B,0.6,0.4\n2,A,1,0.3\n2,B,1.2,0.4")
NORMAL = "likelihood normal\neffects fixed\nbetter higher\nprior mu ~ normal(0, 1e3)"
SE = 0.5 / 2**0.5  # of the pooled difference


@pytest.mark.slow
def test_the_measures_are_those_of_a_shrunken_normal_estimate():
    """A prior as strong as the data halves the estimate and its variance."""
    found = mbdsl.simulate(
        spec(NORMAL, f"prior d ~ normal(0, {SE})"), MEANS, true={"d": 0.8}, datasets=150, ess=400
    )
    assert (found.record.source, found.record.now, found.failed) == ("stated", None, 0)
    row, half = found.performance().loc["d[B]"], 1.96 * SE / 2**0.5
    expected = {"bias": -0.4, "rmse": np.hypot(0.4, SE / 2), "width": 2 * half}
    expected["coverage"] = np.diff(stats.norm.cdf([-half, half], -0.4, SE / 2))[0]
    for name, value in expected.items():
        assert row[name] == pytest.approx(value, abs=3.5 * row[f"{name}_mcse"] + 0.003)
    assert row.bias_mcse == pytest.approx(SE / 2 / 150**0.5, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("contrasts", [False, True])
def test_a_planned_trial_has_the_closed_form_assurance_and_gain(contrasts):
    table = frame("study,treatment,versus,diff,se\n1,B,A,0.6,0.5\n2,B,A,0.2,0.5") if contrasts else MEANS
    text = NORMAL.replace("prior mu", "prior d") if contrasts else NORMAL + "\nprior d ~ normal(0, 1e3)"
    found = mbdsl.simulate(
        spec(text), table, trial=mbdsl.Trial({"A": 100, "B": 100}, sd=2), datasets=150, ess=400
    )
    se, (success,), (gain,) = 2 * (2 / 100) ** 0.5, found.record.success_rows(), found.record.precision_rows()
    assert success["p_success"] == pytest.approx(
        stats.norm.sf(1.96 * se, 0.4, np.hypot(se, SE)), abs=3.5 * success["p_success_mcse"]
    )
    assert gain["variance_removed"] == pytest.approx(
        SE**2 / (SE**2 + se**2), abs=3.5 * gain["variance_removed_mcse"]
    )
    assert gain["variance_removed_mcse"] < 0.04


@pytest.mark.slow
def test_a_planned_trial_may_have_an_untrialled_dose_which_is_marked_and_keeps_the_knots(capsys):
    trial = mbdsl.Trial({"a@1": 2000, "a@8": 2000, "placebo": 1})
    text = spec("effects fixed\ndose linear_spline(0.5)\nbetter higher\nbaseline 0.2")
    found = mbdsl.simulate(text, frame(DOSES), trial=trial, true={"b1": 0.1, "b2": -0.1}, datasets=6, ess=200)
    assert found.datasets().true[1].to_dict() == pytest.approx({"a@8 vs a@1": 0.1, "placebo vs a@1": -0.1})
    assert found.precision().variance_removed["a@8 vs a@1"] > 0.9
    marks = {"a@8 vs a@1": True, "placebo vs a@1": False}
    assert found.precision().extrapolated.to_dict() == marks
    assert found.success().extrapolated.to_dict() == marks | {"any arm": True}
    show(describe_series(found.series))
    printed = capsys.readouterr().out
    assert (printed.count("a@8 vs a@1 †"), printed.count("placebo vs a@1 †")) == (2, 0)
    assert "† an extrapolation" in printed


@pytest.mark.slow
def test_a_planned_trial_is_measured_at_its_own_covariates():
    table = MEANS.assign(age=[40, 40, 60, 60])
    text = spec(NORMAL, "regress age\npredict with age = 90")
    found = mbdsl.simulate(text, table, trial=mbdsl.Trial({"A": 1e6, "B": 1e6}, sd=1), datasets=6, ess=100)
    assert found.precision().sd["B vs A"] < 0.02 < 1 < found.precision().sd_now["B vs A"]


@pytest.mark.slow
def test_only_values_that_generated_the_data_are_scored():
    text = spec("effects fixed\ndose lumped\nexchangeable d\nbetter higher")
    found = mbdsl.simulate(text, frame(DOSES), true={"d": -1}, datasets=2, ess=100)
    assert found.record.keys == ["d[a]", "d[b]"]
    trial = mbdsl.Trial({"A": 9, "B": 9}, sd=1)
    found = mbdsl.simulate(spec(NORMAL), MEANS, trial=trial, true={"d": 3}, datasets=2, ess=100)
    assert "did not come from the stated values" in problems(found.performance)


def test_simulated_patients_can_reach_a_cutoff_that_no_real_one_did():
    table = "study,treatment,n,r1,r2,r3\n1,A,900,0,0,0\n1,B,900,12,6,2"
    plan = program(table, 'likelihood ordinal\neffects fixed\ndata "t.csv" { at_least = [r1, r2, r3] }').plan
    truth = {"mu": np.ones((1, 1)), "d": np.zeros((1, 1)), "gap": np.full((1, 2), 0.1)}
    truth |= {p.symbol: np.zeros((1, 1)) for p in plan.parameters if p.name == "d"}
    (points,) = redrawn(plan, truth, np.random.default_rng(1), [0]).blocks
    assert points.arm.tolist() == [0, 0, 0, 1, 1, 1]
    assert points.inputs["cut"].tolist() == [0, 1, 2] * 2
    assert points.inputs["n"][1:3].tolist() == points.inputs["events"][:2].tolist()
    assert points.inputs["events"].min() > 400


@pytest.mark.slow
@pytest.mark.parametrize("scenario", ["sparse", "ordinal", "exchangeable"])
def test_the_sampler_is_calibrated(scenario):
    found, p = calibrate(scenario, 60, ess=100)
    assert p > LEVEL
    assert found.failed <= 1


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_both_samplers_are_calibrated_on_an_ordinary_network():
    found, p = calibrate("logit", 60, ess=100)
    assert p > LEVEL
    assert found.failed <= 1


@pytest.mark.slow
def test_every_scenario_draws_data_that_its_model_accepts(monkeypatch):
    class Drawn(Exception):
        pass

    def stop(plan, worker):
        compiled = emit(plan)
        assert all(
            np.isfinite(array).all() for array in (*compiled.data.values(), *compiled.sampler.values())
        )
        raise Drawn

    monkeypatch.setattr(runs, "sample", stop)
    for scenario in SCENARIOS:
        with pytest.raises(Drawn):
            calibrate(scenario, 2)


@pytest.mark.slow
@pytest.mark.usefixtures("hamiltonian")
def test_calibration_fails_without_a_jacobian_term(monkeypatch):
    imports, runtime = programs._runtime()
    term = "        self.log_jacobian += jnp.log(spread).sum()\n"
    assert term in runtime
    monkeypatch.setattr(programs, "_runtime", lambda: (imports, runtime.replace(term, "")))
    assert calibrate("logit", 60, ess=100)[1] < LEVEL / 10


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            {"source": "prior"},
            "default priors are vague or look at the data, so they cannot be drawn from: d",
        ),
        ({"true": {"dd": 1}}, "unknown parameter 'dd'"),
        ({"trial": mbdsl.Trial({"A": 9, "B": 9})}, "give the SD"),
        ({"trial": mbdsl.Trial({"A": 9, "C": 9}, 1)}, "has no treatment 'C'"),
        ({"datasets": 1}, "from 2 to"),
    ],
)
def test_what_cannot_be_simulated_is_refused_before_any_sampling(options, cause):
    assert cause in problems(lambda: mbdsl.simulate(spec(NORMAL), MEANS, **options))


@pytest.mark.slow
def test_an_interrupted_simulation_goes_on_without_losing_a_fit(tmp_path):
    MEANS.to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "m.mbn").write_text(f'data "t.csv"\n{NORMAL}\n')
    arguments = ["simulate", "m.mbn", "--true", "d[B]=0.5", "--datasets", "40", "--ess", "100", "--json"]
    with subprocess.Popen(
        [sys.executable, "-m", "mbdsl", *arguments], cwd=tmp_path, stdout=subprocess.DEVNULL
    ) as process:
        while (
            process.poll() is None
            and sum(path.read_text().count("\n") for path in tmp_path.glob("*.jsonl")) < 3
        ):
            time.sleep(0.005)
        process.kill()
    (journal,) = tmp_path.glob("*.jsonl")
    header, first, *rest = journal.read_text().splitlines()
    # Mark a finished fit, to see that it is not made again; and cut the last line short.
    journal.write_text(
        "\n".join([header, json.dumps([json.loads(first)[0], {"converged": False}]), *rest])[:-5]
    )
    resumed = json.loads(command(*arguments, cwd=tmp_path).stdout)
    assert (resumed["datasets"], resumed["failed"]) == (40, 1)
    assert not journal.exists()

    refused = command(*arguments, "--checkpoint", "t.csv", cwd=tmp_path)
    assert (refused.returncode, frame((tmp_path / "t.csv").read_text()).equals(MEANS)) == (2, True)


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_even_when_a_worker_is_killed(tmp_path):
    distributed = pytest.importorskip("distributed")
    text, options = spec(NORMAL, "diagnose influence"), {"true": {"d": 0.5}, "datasets": 30, "ess": 100}
    here = mbdsl.simulate(text, MEANS, **options)
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        journal, victim = tmp_path / "fits.jsonl", next(iter(cluster.workers.values())).pid
        lines = []

        def kill():
            while not (journal.exists() and journal.read_text().count("\n") >= 4):
                time.sleep(0.002)
            os.kill(victim, signal.SIGKILL)
            lines.append(journal.read_text().count("\n"))

        threading.Thread(target=kill, daemon=True).start()
        there = mbdsl.simulate(
            text, MEANS, checkpoint=journal, scheduler=cluster.scheduler_address, **options
        )
        assert lines[0] < 30
        assert there.record.results == here.record.results
        assert results_json(
            mbdsl.run(text, MEANS, scheduler=cluster.scheduler_address).record
        ) == results_json(mbdsl.run(text, MEANS).record)
