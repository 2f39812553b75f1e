"""Names, the order of rows and the reference change no contrast and no verdict, beyond Monte Carlo error."""

import numpy as np
import pandas as pd
import pytest
from conftest import spec
from hypothesis import given, settings
from hypothesis import strategies as st

import mbdsl
from mbdsl.diagnostics.nodesplit import split_node
from mbdsl.plan import priors
from mbdsl.plan.equations import Equations
from mbdsl.plan.evidence import fitted_values

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")

# Made-up trials, with a zero cell, a trial with no events, and a loop that is inconsistent.
TRIALS = pd.DataFrame(
    [
        (study, agent, dose, count, n, age)
        for study, age, arms in [
            ("s1", 50, [("p", 0, 20, 100), ("a", 1, 31, 100), ("b", 2, 60, 100)]),
            ("s2", 61, [("p", 0, 25, 120), ("a", 1, 44, 118)]),
            ("s3", 47, [("a", 1, 55, 110), ("b", 2, 30, 105)]),
            ("s4", 55, [("p", 0, 0, 15), ("b", 2, 4, 16)]),
            ("s5", 58, [("a", 2, 0, 20), ("b", 2, 0, 40)]),
            ("s6", 66, [("p", 0, 12, 90), ("a", 1, 20, 88), ("a", 2, 30, 91), ("b", 2, 29, 92)]),
            ("s7", 52, [("a", 2, 41, 100), ("b", 2, 36, 100)]),
        ]
        for agent, dose, count, n in arms
    ],
    columns=["study", "agent", "dose", "count", "n", "age"],
)
TREATMENTS = [("p", 0), ("a", 1), ("a", 2), ("b", 2)]
OUTCOMES = {
    "binomial": "",
    "cloglog": "link cloglog",
    "risk ratio": "link log",
    "poisson": "likelihood poisson",
    "normal": "likelihood normal",
    "smd": "likelihood normal\nlink smd",
    "ordinal": 'likelihood ordinal\ndata "" { at_least = [r1, r2] }',
    "contrasts": "likelihood normal",
}
EFFECTS = {
    "fixed": "effects fixed",
    "random": "",
    "lumped": "dose lumped",
    "linear": "dose linear",
    "emax": "dose emax\nexchangeable emax",
    "monotone": "dose monotone(increasing)\neffects fixed",
    "a slope for each agent": "dose lumped\nregress age by agent",
}


class Variant:
    """The same trials under other names, in another order, and against another reference."""

    def __init__(self, names=("p", "a", "b"), seed=None, reference=0):
        self.names, self.seed, self.reference = dict(zip("pab", names, strict=True)), seed, reference

    def label(self, treatment, effects):
        agent, dose = TREATMENTS[treatment]
        return (
            f"{self.names[agent]}@{dose}" if dose and "lumped" not in EFFECTS[effects] else self.names[agent]
        )

    def table(self, outcome):
        rows = TRIALS if self.seed is None else TRIALS.sample(frac=1, random_state=self.seed)
        count, n, mean = rows["count"], rows.n, rows["count"] / rows.n
        first = ~rows.study.duplicated()
        columns = {"events": count}
        if outcome in ("normal", "smd"):
            columns = {"mean": mean, "sd": 0.5}
        elif outcome == "poisson":
            columns["exposure"] = n
        elif outcome == "ordinal":
            columns = {"r1": count, "r2": count // 3}
        elif outcome == "contrasts":
            # Each trial's contrasts are against whichever of its arms is listed first.
            base, variance = (x.groupby(rows.study).transform("first") for x in (mean, 0.25 / n))
            columns = {"diff": (mean - base).mask(first), "se": np.sqrt(0.25 / n + variance.mask(first, 0))}
        return rows.assign(agent=rows.agent.map(self.names), **columns).drop(columns="count")

    def spec(self, outcome, effects, *lines):
        return spec(
            OUTCOMES[outcome], EFFECTS[effects], f'reference "{self.label(self.reference, effects)}"', *lines
        )


variants = st.builds(Variant, st.permutations(["m", "Z", "10"]), st.integers(0, 99), st.integers(0, 3))
OTHER = Variant(("m", "Z", "10"), seed=5, reference=2)


def log_posterior(plan, variant, effects, seed):
    """At a point that is set by the original names: each arm's predictor, and the effects against placebo."""
    rng, trials = np.random.default_rng(seed), plan.trials
    by_label = dict(zip((variant.label(t, effects) for t in range(4)), rng.normal(0, 0.05, 4), strict=False))
    effect = np.array([by_label[treatment.label] for treatment in trials.treatments])
    values = dict(plan.typical) | {"d": (effect[1:] - effect[0])[None]}
    if plan.level.baselines:
        level = dict(zip(sorted(trials.studies), rng.normal(-1.5, 0.1, len(trials.studies)), strict=True))
        values["mu"] = np.array([[level[study] for study in trials.studies]])
    fitted = fitted_values(plan, Equations(plan).solved(values))
    total = sum(
        block.log_likelihood(each).sum() for block, each in zip(plan.fitted_blocks, fitted, strict=True)
    )
    if plan.level.baselines:
        total += sum(map(priors.log_density, plan.variable["mu"].priors, values["mu"][0]))
    d, (prior, *_) = values["d"][0], plan.variable["d"].priors
    assert prior.group == 0
    return total - d @ np.linalg.solve(prior.numbers[1] ** 2 * (1 + np.eye(len(d))) / 2, d) / 2


@given(variants, st.sampled_from(list(OUTCOMES)), st.sampled_from(["fixed", "lumped"]), st.integers(0, 99))
@settings(max_examples=40)
def test_the_default_posterior_density_is_exactly_the_same(variant, outcome, effects, seed):
    densities = [
        log_posterior(
            mbdsl.compile(each.spec(outcome, effects), each.table(outcome))["main"].plan, each, effects, seed
        )
        for each in (Variant(), variant)
    ]
    assert densities[0] == pytest.approx(densities[1], rel=1e-7)


@given(variants, st.sampled_from([(0, 1), (0, 3), (1, 3), (2, 3)]))
@settings(max_examples=25)
def test_a_node_split_makes_the_same_studies(variant, pair):
    def studies(each):
        plan = mbdsl.compile(each.spec("binomial", "random"), each.table("binomial"))["main"].plan
        ends = sorted(plan.trials.place[plan.treatment(each.label(t, "random"))] for t in pair)
        split = split_node(plan, tuple(ends))
        (block,), study = split.blocks, split.trials.study
        counts = np.column_stack([block.inputs["events"], block.inputs["n"]])
        return sorted(sorted(counts[study == s].tolist()) for s in set(study.tolist()) - split.omitted)

    assert studies(variant) == studies(Variant())


def contrasts(variant, outcome, effects):
    fit = mbdsl.fit(variant.spec(outcome, effects)["main"], variant.table(outcome), ess=2000)
    assert fit.converged
    labels = list(dict.fromkeys(variant.label(t, effects) for t in range(4)))
    return fit.contrasts(labels).reset_index(), fit.goodness


CASES = [(outcome, "fixed" if outcome == "risk ratio" else "random") for outcome in OUTCOMES] + [
    ("binomial", effects) for effects in EFFECTS if effects != "random"
]
CASES += [("ordinal", "linear"), ("contrasts", "emax"), ("poisson", "monotone")]


@pytest.mark.slow
@pytest.mark.parametrize(("outcome", "effects"), CASES)
def test_every_contrast_is_the_same(outcome, effects):
    (one, fit), (other, other_fit) = (contrasts(variant, outcome, effects) for variant in (Variant(), OTHER))
    assert (np.abs(one["median"] - other["median"]) < 0.15 * one.sd).all()
    assert (other.upper - other.lower).tolist() == pytest.approx((one.upper - one.lower).tolist(), rel=0.13)
    assert fit.points == other_fit.points
    assert abs(fit.dic - other_fit.dic) < 4 * np.hypot(fit.dic_mcse, other_fit.dic_mcse)


def findings(variant, outcome, effects):
    """What each check found, with the treatments under their original names."""
    model = variant.spec(outcome, effects, "better higher", "diagnose all")["main"]
    fit = mbdsl.fit(model, variant.table(outcome), ess=1500)
    original = {variant.label(t, effects): Variant().label(t, effects) for t in range(4)}
    checks = fit.checks
    assert set(checks) == set(mbdsl.ir.checks.DIAGNOSTICS) - {"additivity", "proportional"} and not any(
        check.failures for check in checks.values()
    )

    def pair(row):
        return frozenset((original[row["treatment"]], original[row["versus"]]))

    words = {
        "ume": checks["ume"].facts["consistency"],
        "tests": checks["nodesplit"].facts["tests"],
        "best": {
            row["study"]: original.get(row["best"])
            for row in checks["influence"].rows
            if not row["best_changes"]
        }.popitem()[1],
        "lost": {row["study"]: sorted(map(original.get, row["lost"])) for row in checks["influence"].rows},
        "reproduces": checks["predictive"].facts["reproduces"],
    }
    numbers = {
        "nodesplit": ({pair(row): row["p"] for row in checks["nodesplit"].rows}, 0.1),
        "influence": ({row["study"]: abs(row["shift"]) for row in checks["influence"].rows}, 0.2),
        "loo": (
            {row["study"]: row["elpd"] for row in checks["loo"].rows},
            0.5 if effects == "fixed" else 0.2,
        ),
        "priors": (
            {(row["parameter"], row["change"]): abs(row["shift"]) for row in checks["priors"].rows},
            0.15,
        ),
        "predictive": (
            {
                (row["study"], frozenset(map(original.get, row["label"].split(" vs ")))): row["p"]
                for row in checks["predictive"].rows
            },
            0.12,
        ),
        "common_comparator": (
            {
                (original[row["comparator"]], row["study"], pair(row)): abs(row["alone"]["median"])
                / row["alone"]["sd"]
                for row in checks["common_comparator"].rows
            },
            0.35,
        ),
    }
    return words, numbers


@pytest.mark.slow
@pytest.mark.parametrize(
    ("outcome", "effects"), [("binomial", "random"), ("contrasts", "fixed"), ("poisson", "lumped")]
)
def test_every_check_finds_the_same(outcome, effects):
    (words, numbers), (other_words, other_numbers) = (
        findings(each, outcome, effects) for each in (Variant(), OTHER)
    )
    assert words == other_words
    for word, (values, tolerance) in numbers.items():
        assert values and other_numbers[word][0] == pytest.approx(values, abs=tolerance), word
