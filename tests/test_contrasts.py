import itertools

import numpy as np
import pytest
from conftest import fit, frame, problems, spec
from hypothesis import given
from hypothesis import strategies as st

import mbdsl
from mbdsl.data import read_network

pytestmark = pytest.mark.filterwarnings("ignore::mbdsl.FitWarning")
NORMAL = "likelihood normal"
BASELINE = "study,treatment,diff,se\n1,A,,0.05\n1,B,0.5,0.3\n1,C,0.9,0.2\n"
PAIRS = "studlab,treat1,treat2,TE,seTE\nX,B,A,0.5,0.3\nX,C,A,0.9,0.2\nX,C,B,0.4,0.3\n"


def test_a_baseline_se_gives_the_covariance(read):
    (study,) = read(BASELINE, NORMAL).contrasts
    assert study.estimates == pytest.approx([0.5, 0.9])
    assert study.covariance == pytest.approx(np.array([[0.09, 0.0025], [0.0025, 0.04]]))


def test_sizes_approximate_it_and_the_output_says_so(read):
    table = "study,treatment,diff,se,n\n1,A,,,100\n1,B,0.5,0.3,100\n1,C,0.9,0.2,100\n"
    paired = "study,treatment,versus,diff,se,n1,n2\n1,A,B,-0.5,0.3,100,100\n1,C,A,0.9,0.2,100,100\n"
    for network in (read(table, NORMAL), read(paired, NORMAL)):
        assert network.contrasts[0].covariance == pytest.approx(np.array([[0.09, 0.03], [0.03, 0.04]]))
        assert "approximated" in network.notes[0]


def test_a_ratio_and_its_interval(read):
    network = read("study,treatment,versus,hr,lower,upper\n1,A,B,2,1,4\n", NORMAL, "link log")
    assert network.points == [("1", "B vs A")]
    assert network.contrasts[0].estimates == pytest.approx([-np.log(2)])
    assert network.contrasts[0].covariance[0] == pytest.approx([(np.log(2) / 1.96) ** 2], rel=1e-4)


@given(
    st.lists(st.tuples(st.floats(-5, 5), st.floats(0.1, 2)), min_size=3, max_size=5),
    st.randoms(),
    st.integers(0, 2),
)
def test_every_layout_order_and_reference_gives_the_arms_own_covariance(arms, random, reference):
    mean, se = np.transpose(arms)
    pairs = [random.sample(pair, 2) for pair in itertools.combinations(range(len(arms)), 2)]
    random.shuffle(pairs)
    paired = [
        "study,treatment,versus,diff,se",
        *(f"1,T{a},T{b},{mean[a] - mean[b]:.12f},{np.hypot(se[a], se[b])}" for a, b in pairs),
    ]
    based = ["study,treatment,diff,se", f"1,T1,,{se[1]}"]
    based += [f"1,T{a},{mean[a] - mean[1]:.12f},{np.hypot(se[a], se[1])}" for a in range(len(arms)) if a != 1]
    others = np.arange(len(arms)) != reference
    networks = [
        read_network(spec(NORMAL, f"reference T{reference}")["main"], frame("\n".join(t)))
        for t in (paired, based)
    ]
    for (study,) in (network.contrasts for network in networks):
        assert study.estimates == pytest.approx(mean[others] - mean[reference], abs=1e-9)
        assert study.covariance == pytest.approx(np.diag(se[others] ** 2) + se[reference] ** 2)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (
            BASELINE.replace("0.05", ""),
            "study 1: its 2 contrasts share arms, but their correlation is not known",
        ),
        (BASELINE.replace("0.05", "0.25"), "the baseline arm's SE, 0.25, is not below"),
        (BASELINE.replace("A,,", "A,0,"), "nothing says what its estimates are compared with"),
        (BASELINE.replace("B,0.5,", "B,,"), "each have a blank estimate"),
        (BASELINE.replace("0.3", "0"), "se is 0"),
        (BASELINE.replace("0.3", ""), "se is blank"),
        (
            PAIRS.replace("5,0.3", "5,0.2132").replace("9,0.2", "9,0.1701").replace("4,0.3", "4,0.2739"),
            "study X: its standard errors imply a negative variance (-0.0003) for arm A",
        ),
        (PAIRS.replace("0.4,", "-0.4,"), "study X: its estimates do not add up"),
        ("study,treat1,treat2,TE,seTE\n1,A,B,0.10,.02\n1,A,C,0.20,.02\n1,B,C,0.00,.02", "do not add up"),
        (PAIRS.replace("X,C,B,0.4,0.3\n", ""), "their correlation is not known"),
        (PAIRS + "X,A,B,-0.5,0.3\n", "are also compared in row"),
        ("study,treatment,versus,diff,se,lower,upper\n1,A,B,2,0.1,1,3\n", "the limits imply 0.51"),
        ("study,treat1,treat2,TE,seTE,n1,n2\n1,B,A,1,.2,9,30\n1,C,A,1,.2,9,300\n", "A has n = 300 here"),
        (PAIRS + "Y,A,A,0,0.3\n", "compared with itself"),
        (PAIRS + "X,D,E,0,0.3\n", "separate groups of arms"),
        ("study,treatment,versus,diff,lower,upper\n1,A,B,2,3,4\n", "do not bracket the estimate 2"),
        (
            "study,treatment,versus,hr,lower,upper\n1,A,B,2,1,4\n",
            "holds ratios, which are not on the identity scale",
        ),
        ("study,treatment,diff,y,se\n1,A,,1,0.1\n1,B,1,2,0.2\n", "has columns for diff and mean"),
    ],
)
def test_what_cannot_be_right_is_refused(read, table, message):
    found = problems(lambda: read(table, NORMAL))
    assert message in found
    assert "hint: " in found


def test_estimates_may_differ_by_their_rounding(read):
    table = "study,treat1,treat2,TE,seTE\nX,B,A,0.51,0.05\nX,C,A,0.92,0.05\nX,C,B,0.4,0.05\n"
    assert len(read(table.replace("0.4,", "0.40,"), NORMAL).contrasts) == 1
    assert "do not add up" in problems(lambda: read(table.replace("0.4,", "0.39,"), NORMAL))


def test_estimates_worked_out_from_rounded_ones_add_up(read):
    table = "study,treat1,treat2,h,se\nX,B,A,0.67,0.2\nX,C,A,0.58,0.2\nX,C,B,0.88,0.2\n"
    assert len(read(table, NORMAL, roles="{ diff = log(h) }").contrasts) == 1


def test_where_picks_one_of_several_outcomes_with_its_own_baseline(read):
    rows = "1,OS,A,,.19\n1,OS,B,.3,.3\n1,OS,C,.1,.3\n1,PFS,B,.5,.2\n1,PFS,C,.1,.2\n"
    table, chosen = "study,outcome,treatment,diff,se\n" + rows, 'where outcome == "PFS"'
    assert "nothing says what its estimates are compared with" in problems(
        lambda: read(table, NORMAL, chosen)
    )
    assert read(table + "1,PFS,A,,.1\n", NORMAL, chosen).contrasts[0].covariance[0, 1] == pytest.approx(0.01)


@pytest.mark.parametrize("roles", ["{ lower = lo, upper = hi, se = se }", "{ lower = lo, upper = hi }"])
def test_intervals_with_a_baseline_se(read, roles):
    table = "study,treatment,hr,lo,hi,se,n\n1,A,,,,0.05,90\n1,B,1,0.5,2,,90\n1,C,2,1,4,,90\n"
    assert read(table, NORMAL, "link log", roles=roles).contrasts[0].covariance[0, 1] == pytest.approx(0.0025)


def test_a_ratio_given_as_a_difference_is_pointed_out(read):
    assert (
        "far from the middle"
        in read("study,treatment,versus,diff,lower,upper\n1,A,B,0.75,0.6,0.94\n", NORMAL).notes[0]
    )


def test_where_drops_an_arm_in_either_layout(read):
    for table, variance in ((BASELINE, 0.09 + 0.04 - 2 * 0.0025), (PAIRS, 0.09)):
        network = read(table, NORMAL, 'where treatment != "A"')
        assert [label for _, label in network.points] == ["C vs B"]
        assert network.contrasts[0].estimates == pytest.approx([0.4])
        assert network.contrasts[0].covariance[0] == pytest.approx([variance])
        assert "Left out by 'where'" in network.notes[0]


def test_the_se_of_arms_is_never_taken_for_that_of_contrasts(read):
    table = "study,treatment,y,se,diff,se_diff\n1,A,1,0.3,,0.3\n1,B,2,0.4,1,0.5\n"
    assert "could be of either" in problems(lambda: read(table, NORMAL, roles="{ diff = diff }"))
    assert read(table, NORMAL, roles="{ diff = diff, se = se_diff }").contrasts[0].covariance[0] == [0.25]


def test_a_prior_on_mu_needs_arms(read):
    assert "published contrasts have no mu" in problems(
        lambda: read(BASELINE, NORMAL, "prior mu ~ normal(0, 9)")
    )


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_four_arms_of_any_covariance_give_generalised_least_squares():
    """No arm variances add up to these SEs, so this needs the whole matrix."""
    covariance = np.array([[0.09, 0.03, 0.01], [0.03, 0.08, 0.04], [0.01, 0.04, 0.1]])
    y, full = np.array([0, 0.5, 0.9, 0.2]), np.pad(covariance, ((1, 0), (1, 0)))
    rows = [
        f"1,{a},{b},{y[a] - y[b]:.3f},{np.sqrt(full[a, a] + full[b, b] - 2 * full[a, b])}"
        for a in range(4)
        for b in range(a)
    ]
    table = "\n".join(["study,treatment,versus,diff,se", *rows, "2,2,1,1.5,0.25"])
    found = fit(table, NORMAL, "effects fixed\nreference 0\nprior d ~ normal(0, 1000)", ess=20_000)

    design, observed = np.r_[np.eye(3), [[-1, 1, 0]]], np.r_[y[1:], 1.5]
    weight = np.linalg.inv(np.pad(covariance, (0, 1)) + np.diag([0, 0, 0, 0.25**2]))
    variance = np.linalg.inv(design.T @ weight @ design)
    mean = variance @ design.T @ weight @ observed
    draws = found.draws["posterior"]["d"].values.reshape(-1, 3)
    assert draws.mean(axis=0) == pytest.approx(mean, abs=0.01)
    assert np.cov(draws.T) == pytest.approx(variance, abs=0.004)
    residual = observed - design @ mean
    assert found.goodness[:3] == pytest.approx((4, residual @ weight @ residual + 3, 3), abs=0.08)


@pytest.mark.slow
@pytest.mark.usefixtures("each_route")
def test_contrasts_carry_doses_and_share_a_network_with_arms(tmp_path):
    first = "study,agent,dose,y,se\n1,p,0,5,0.3\n1,a,1,6,0.4\n"
    (tmp_path / "all.csv").write_text(
        first + "2,p,0,4,0.3\n2,a,2,5.2,0.4\n2,a,8,6,0.4\n3,a,1,6,0.3\n3,a,4,6.7,0.4\n"
    )
    (tmp_path / "arms.csv").write_text(first)
    (tmp_path / "based.csv").write_text("study,agent,dose,diff,se\n2,p,0,,0.3\n2,a,2,1.2,0.5\n2,a,8,2,0.5\n")
    (tmp_path / "paired.csv").write_text("study,agent1,dose1,agent2,dose2,diff,se\n3,a,1,a,4,-0.7,0.5\n")
    (tmp_path / "m.mbn").write_text(
        "likelihood normal\neffects random\ndose emax\nprior mu ~ normal(0, 1000)\nsampler ess = 10000\n"
        'model arms { data "all.csv" }\nmodel mixed {\ndata "based.csv"\ndata "arms.csv"\ndata '
        '"paired.csv"\n}'
    )
    results = mbdsl.run(tmp_path / "m.mbn")
    assert results.comparison()[["points", "dataset"]].values.tolist() == [[7, 1], [5, 2]]
    for key, summary in results["arms"].record.summaries.items():
        assert results["mixed"].record.summaries[key]["median"] == pytest.approx(
            summary["median"], abs=0.07 * summary["sd"]
        )
