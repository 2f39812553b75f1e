"""`compile --to jags`. After a deliberate change, renew the golden texts with

python tests/test_jags.py
"""

import os
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT, command, problems, spec
from test_contract import log_likelihood, with_a_trend
from test_survival import FORMS, trial

import mbdsl
from mbdsl.analysis import Fitted
from mbdsl.emit.bugs import blocks, emit_bugs, priors
from mbdsl.emit.bugs.program import _r_list
from mbdsl.ir import priors as stated
from mbdsl.plan.equations import Equations
from mbdsl.plan.families import FAMILIES
from mbdsl.plan.formulas import Apply, Equation
from mbdsl.plan.prediction import effects
from mbdsl.resolve.likelihoods import LIKELIHOODS
from mbdsl.sampling import sample_all

GOLDEN = Path(__file__).with_name("golden")
needs_jags = pytest.mark.usefixtures("rjags")

# Made-up trials, with two, three and four arms. Two have no placebo arm.
TRIALS = pd.DataFrame(
    [
        ("s1", "placebo", 0, "", 50, 18),
        ("s1", "a", 1, "old", 50, 30),
        ("s1", "a", 4, "old", 50, 49),
        ("s1", "b", 10, "old", 50, 33),
        ("s2", "placebo", 0, "", 62, 29),
        ("s2", "a", 4, "old", 62, 42),
        ("s3", "placebo", 0, "", 47, 12),
        ("s3", "b", 10, "old", 47, 39),
        ("s3", "c", 5, "new", 47, 24),
        ("s4", "a", 1, "old", 55, 24),
        ("s4", "b", 10, "old", 55, 34),
        ("s5", "a", 4, "old", 58, 36),
        ("s5", "b", 20, "old", 58, 53),
        ("s6", "placebo", 0, "", 66, 35),
        ("s6", "b", 20, "old", 66, 48),
        ("s6", "c", 5, "new", 66, 51),
    ],
    columns=["study", "agent", "dose", "class", "age", "count"],
)
COUNT, FIRST = TRIALS["count"], ~TRIALS.study.duplicated()
DIFFERENCES = (COUNT - COUNT.groupby(TRIALS.study).transform("first")) / 20
COLUMNS = {
    "binomial": {"events": COUNT, "n": 100, "followup": TRIALS.age / 50},
    "poisson": {"events": COUNT, "exposure": TRIALS.age + 0.5},
    "normal": {"mean": COUNT / 10, "sd": 4.0, "n": 60},
    "ordinal": {"r1": COUNT, "r2": COUNT // 2, "r3": COUNT // 15, "n": 100},
    "contrasts": {"diff": DIFFERENCES.mask(FIRST), "se": np.where(FIRST, 0.3, 0.4)},
}
EMAX = "dose emax\ncommon_dose { a: 2, b: 10, c: 5 }\nprior ed50 ~ lognormal(0, 0.7)"
# JAGS is slow where tau may be near 0, so only some cases allow that.
EFFECTS = {"ordinal": "effects fixed", "poisson": "prior tau^2 ~ lognormal(-2, 0.5)"}
# Each is the outcome, the statements, and which fit. Lumped doses keep the other cases small.
CASES = {
    f"{likelihood} {link}": (likelihood, f"link {link}\ndose lumped\n{EFFECTS.get(likelihood, '')}", "main")
    for likelihood, link in LIKELIHOODS
    if likelihood != "survival"  # which has tests of its own
} | {
    "fixed effects": (
        "binomial",
        "effects fixed\nprior mu ~ normal(0, 3)\nprior d ~ uniform(-1, 1.2) for b",
        "main",
    ),
    "curve": (
        "binomial",
        f"{EMAX}\ncommon ed50\nprior emax ~ student_t(4, 0, 2)\npredict at 3\nprior tau ~ beta(4, 8)",
        "main",
    ),
    "shared shape": ("binomial", f"{EMAX}\ncommon ed50\neffects fixed", "main"),
    "mixed curves": (
        "normal",
        "effects fixed\ncurve bent(x, top) = top * min(x, 15) * (x > 0)\ndose bent\ndose split for c\n"
        "dose linear_spline(0.5) for a\nfix b2 = -0.1\nreference b@10",
        "main",
    ),
    "class": (
        "normal",
        "dose lumped\neffects fixed\nexchangeable d within class\nprior d.sd ~ gamma(4, 8)",
        "main",
    ),
    "components": (
        "binomial",
        'effects fixed\ncomponents "+"\ninactive placebo\ndose linear\ninteraction "b + T"\nregress '
        "age by agent\n"
        'predict at "a@2 + b@15"',
        "main",
    ),
    "covariates": ("poisson", "dose lumped\nregress age by agent\neffects fixed", "main"),
    "baseline risk": (
        "normal",
        "dose lumped\neffects fixed\nregress baseline_risk\nprior beta ~ normal(0, 0.2)",
        "main",
    ),
    "baseline risk, random": (
        "normal",
        (
            "dose lumped\nregress baseline_risk\nprior mu ~ normal(2, 2)\nprior beta ~ normal(0, "
            "0.2)\nprior tau ~ uniform(0, 1)"
        ),
        "main",
    ),
    "contrasts": (
        "contrasts",
        "link smd\ndose lumped\nprior tau ~ rhodes()\nweight 0.5 where age < 56",
        "main",
    ),
    "weights and a bias": (
        "binomial",
        "dose lumped\neffects fixed\nweight 0.3 where age < 56\nbias where age > 60",
        "main",
    ),
    "unrelated": (
        "binomial",
        "dose lumped\nconsistency unrelated uncorrelated\nprior tau ~ exponential(2)",
        "main",
    ),
    "pooled baseline": (
        "binomial",
        "dose lumped\nbaseline pooled\nregress age\nprior baseline.sd ~ halfcauchy(0.3)",
        "main.baseline",
    ),
}


@pytest.fixture(scope="module")
def rjags():
    if (
        not shutil.which("Rscript")
        or subprocess.run(["Rscript", "-e", "library(rjags)"], capture_output=True).returncode
    ):
        pytest.skip("JAGS and the R package rjags are not installed")


def plan_of(case, *more):
    outcome, lines, name = CASES[case]
    lines = [f"likelihood {'normal' if outcome == 'contrasts' else outcome}", lines, *more]
    if outcome == "ordinal":
        lines.append('data "" { at_least = [r1, r2, r3] }')
    table = TRIALS.drop(columns="count").assign(**COLUMNS[outcome])
    if case == "components":
        table["treatment"] = (table.agent + "@" + table.dose.astype(str)).mask(
            table.index % 3 == 1, lambda label: label + " + T"
        )
    return mbdsl.compile(spec(*lines), table)[name].plan


def run_script(folder, stem):
    """The summary, and the mean residual deviance. In the C locale, R would mangle text if it could."""
    done = subprocess.run(
        ["Rscript", f"{stem}.R"], cwd=folder, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}
    )
    assert done.returncode == 0 and not done.stderr, done.stdout + done.stderr
    summary = pd.read_csv(folder / f"{stem}.summary.csv", keep_default_na=False)
    assert list(summary) == ["parameter", "median", "lower", "upper"]
    return summary.set_index("parameter"), float(re.search(r"residual deviance ([\d.]+)", done.stdout)[1])


def assert_agrees(plan, folder):
    """Each of JAGS's quantiles must cut off the right share of our own draws, to four Monte Carlo errors."""
    for name, content in emit_bugs(plan).files("main").items():
        (folder / name).write_bytes(content)
    summary, deviance = run_script(folder, "main")
    fit = Fitted(plan, sample_all({"": replace(plan, ess=4000)})[""])
    ours = dict(zip(plan.keys, fit.posterior.draws.reshape(fit.posterior.size, -1).T, strict=False))
    assert set(summary.index) == set(ours)
    for key, quantiles in summary.iterrows():
        median, lower, upper = ((ours[key] < value).mean() for value in quantiles)
        assert abs(median - 0.5) < 0.07 and abs(lower - 0.025) < 0.022 and abs(upper - 0.975) < 0.022, key
    assert deviance == pytest.approx(fit.goodness.residual_deviance, abs=0.7)


@needs_jags
@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_jags_gives_our_posterior(case, tmp_path):
    assert_agrees(plan_of(case), tmp_path)


@needs_jags
@pytest.mark.slow
def test_arms_beside_contrasts_with_empty_cells_and_an_empty_trial(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("arms.csv").write_text(
        "study,treatment,events,n\n1,A,0,30\n1,B,5,30\n2,A,0,9\n2,C,0,9\n3,A,9,40\n3,B,15,40\n3,C,20,40\n"
    )
    Path("ratios.csv").write_text(
        "study,treatment,diff,se\n4,B,,0.2\n4,A,-1,0.4\n4,C,0.3,0.3\n5,A,,\n5,C,1.2,0.5\n"
    )
    plan = mbdsl.compile(spec('data "arms.csv"', 'data "ratios.csv"'))["main"].plan
    assert "leaves out 1 trial with no events" in emit_bugs(plan).source.replace("\n# ", " ")
    assert_agrees(plan, tmp_path)


@needs_jags
@pytest.mark.slow
def test_a_plan_with_two_predictors_needs_nothing_new(tmp_path):
    plan = with_a_trend(
        plan_of("normal identity", "prior tau ~ uniform(0.3, 1)"), np.tile([-1.0, 1.0], len(TRIALS))
    )
    assert_agrees(plan, tmp_path)


def counts_by_interval(folder):
    rows = [
        (study, label, start, start + 3, 60 - 5 * start, 4 + (start + len(label) + study) % 7)
        for study in (1, 2)
        for label in ("P", "drug")
        for start in (0, 3, 6)
    ]
    columns = ["study", "treatment", "start", "time", "at_risk", "events"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "t.csv", index=False)
    return f'data intervals "{(folder / "t.csv").as_posix()}"', *SURVIVAL


SURVIVAL = "likelihood survival", "effects fixed", "reference P"


@needs_jags
@pytest.mark.slow
def test_jags_gives_our_posterior_of_a_survival_model(tmp_path):
    lines = "hazard gompertz", "treats level, shape"
    assert_agrees(mbdsl.compile(spec(*counts_by_interval(tmp_path), *lines))["main"].plan, tmp_path)


@needs_jags
@pytest.mark.slow
@pytest.mark.parametrize("form", FORMS)
def test_jags_has_our_deviance_and_effect_under_each_hazard(form, tmp_path):
    """Sampling them all would be slow, so the initial values are given to JAGS as data."""
    table = trial()[:30].assign(entry=lambda rows: rows.time / 2 * (rows.index % 5 == 0))
    lines = f"hazard {form}", "treats level" + ", shape" * (form != "exponential"), "baseline from S"
    plan = mbdsl.compile(spec(*SURVIVAL, *lines, "weight 0.5 where time > 0"), table)["main"].plan
    made = emit_bugs(plan)
    start = made.initial_values[0]
    (tmp_path / "m.bug").write_text(made.source)
    (tmp_path / "data.txt").write_text(_r_list(made.data | start, {}))
    script = (
        'm <- rjags::jags.model("m.bug", dget("data.txt"), n.adapt = 0, quiet = TRUE);'
        'x <- rjags::jags.samples(m, c("totresdev", "d"), 1, progress.bar = "none");'
        "cat(format(c(x$totresdev[1], x$d[2]), digits = 12))"
    )
    done = subprocess.run(["Rscript", "-e", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    values = {v.symbol: np.ravel(start[v.symbol])[None, -v.size :] for v in plan.variables}
    solved = Equations(plan).solved(values)
    values |= {each.named("baseline"): solved[each.named("eta")][:, :1] for each in plan.predictors}
    ours = -2 * log_likelihood(plan, values)[0], effects(plan, values, plan.trials.treatments[1:], {}).item()
    assert list(map(float, done.stdout.split())) == pytest.approx(ours, rel=1e-6)


def test_published_counts_are_written_out_and_patients_are_not(tmp_path):
    counts = mbdsl.compile(spec(*counts_by_interval(tmp_path), "hazard weibull"))["main"].plan
    assert b"within = " in emit_bugs(counts).files("m")["m.data.txt"]
    patients = mbdsl.compile(spec(*SURVIVAL, "hazard weibull"), trial())["main"].plan
    assert "never written out" in problems(lambda: emit_bugs(patients).files("m"))


LABELS = ['=1+1 "x", y', "NA", "Éxen\\n}`$(1)`", "')]#"]


def compiled_with_labels(folder):
    rows = [(study, label, 5 + 3 * i, 40) for study in LABELS[:2] for i, label in enumerate(LABELS)]
    pd.DataFrame(rows, columns=["study", "treatment", "events", "n"]).to_csv(folder / "t.csv", index=False)
    (folder / "t.mbn").write_text(
        'data "t.csv"\nlikelihood binomial\neffects fixed\nreference NA\nmodel fixé {}', encoding="utf-8"
    )
    done = command("compile", "t.mbn", "--to", "jags", "--out", "out", cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder / "out"


def test_labels_are_in_the_key_alone(tmp_path):
    out = compiled_with_labels(tmp_path)
    assert sorted(path.name for path in out.iterdir()) == [
        f"fixé.{end}" for end in ("R", "bug", "data.txt", "inits.txt", "key.csv")
    ]
    for path in (path for path in out.iterdir() if path.suffix != ".csv"):
        assert not re.search("1\\+1|xen|\\]#", path.read_text(encoding="utf-8"))
    key = pd.read_csv(out / "fixé.key.csv").set_index(["kind", "bugs"]).mbdsl
    assert key["treatment", "1"] == "treatment NA"
    assert all(
        key["parameter", f"d[{k}]"] == f"d[{key['treatment', str(k)].removeprefix('treatment ')}]"
        for k in (2, 3, 4)
    )
    assert command("compile", "t.mbn", "--to", "jags", cwd=tmp_path).stdout == (out / "fixé.bug").read_text()


@needs_jags
def test_labels_come_back_as_they_were_typed(tmp_path):
    summary, _ = run_script(compiled_with_labels(tmp_path), "fixé")
    assert set(summary.index) == {f"d[{label}]" for label in LABELS if label != "NA"}


def test_every_family_is_known():
    assert set(FAMILIES) - {"patients"} == set(blocks.LIKELIHOODS)  # Those are never written out.
    assert set(priors.DISTRIBUTIONS) == set(stated.FAMILIES)


def test_it_says_what_it_cannot_express():
    plan = plan_of("normal identity")
    (block,) = plan.blocks
    unknown = replace(block, equations=(Equation("theta", Apply("matrix_exponential", ("level",))),))
    assert (
        "model 'main' has the operation 'matrix_exponential' in its equations, which the BUGS "
        "language cannot express"
    ) in problems(lambda: emit_bugs(replace(plan, blocks=(unknown,))))
    assert "jags for BUGS" in problems(lambda: mbdsl.compile(spec(), to="winbugs"))


def texts():
    smoking = mbdsl.compile(ROOT / "examples/smoking/smoking.mbn", to="jags")["random"]
    for name, content in smoking.files("smoking").items():
        if name.endswith((".bug", ".data.txt", ".key.csv")):
            yield name, content.decode()
    for case in ("curve", "ordinal probit", "contrasts", "weights and a bias"):
        yield f"{case.replace(' ', '_')}.bug", emit_bugs(plan_of(case)).source


def test_the_texts_are_the_golden_ones():
    for name, text in texts():
        assert text == (GOLDEN / name).read_text(encoding="utf-8"), name


if __name__ == "__main__":
    for name, text in texts():
        (GOLDEN / name).write_text(text, encoding="utf-8")
