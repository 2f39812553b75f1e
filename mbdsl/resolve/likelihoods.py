"""The table of likelihoods and links. An entry is all that the rest of the package knows of one."""

import math
from dataclasses import dataclass, replace

from mbdsl.plan.formulas import Equation, Formula, formula, substituted
from mbdsl.plan.questions import Scale

PROBABILITY, POSITIVE, ANY = (0.0, 1.0), (0.0, math.inf), (-math.inf, math.inf)


@dataclass(frozen=True)
class Outcomes:
    """What the links of one likelihood have in common."""

    family: str
    crude: Formula  # a row's own outcome, kept away from the ends of its range
    sentences: str  # for the methods
    distribution: str  # likewise, as an equation


@dataclass(frozen=True)
class Likelihood:
    outcomes: Outcomes
    equations: tuple[Equation, ...]  # from the predictor `level` to the family's parameter
    link: Formula  # the reverse, from an `outcome` to the predictor
    scale: Scale
    support: tuple[float, float]  # of the outcome
    notation: str  # the link as an equation of the methods, up to its right-hand side
    explanation: str = ""  # of the letters in that
    limits: tuple[float, float] | None = None  # of the predictor
    in_own_units: bool = False  # whether effects are in the outcome's units, so that priors must follow them
    settings: tuple[str, ...] = ()  # the inputs that `predict with` may set
    threshold: Formula = 0.0  # what a row takes off the predictor

    @property
    def outcome(self) -> Formula:
        """Of one patient, from its equations: a probability, a rate, or a mean in the units of its scale."""
        per_patient = {"exposure": 1.0, "unit": 1.0}
        parameter = substituted(self.equations[-1].formula, per_patient)
        return formula("expit(x)", x=parameter) if self.support == PROBABILITY else parameter


COUNTS = Outcomes(
    "binomial",
    formula("(events + 0.5) / (n + 1)"),
    "The number of events r among the n patients in arm k of study i was binomial.",
    "r_{ik} ~ Binomial(n_{ik}, p_{ik})",
)
RATES = Outcomes(
    "poisson",
    formula("events + 0.5"),
    "The number of events r in arm k of study i was Poisson, given its exposure E.",
    "r_{ik} ~ Poisson(λ_{ik} E_{ik})",
)
MEANS = Outcomes(
    "normal",
    formula("mean"),
    "The mean y of arm k of study i was normal, with its standard error s taken as known.",
    "y_{ik} ~ Normal(θ_{ik}, s_{ik}^{2})",
)
CATEGORIES = Outcomes(
    "binomial_chain",
    formula("(events + 0.5) / (total + 1)"),
    "The patients in arm k of study i fell into ordered categories, with a multinomial likelihood. "
    "The cut-offs z were the same in all studies, and the first was 0.",
    "",
)
SHARE = "Share with the event"


def _one(parameter: str, text: str) -> tuple[Equation, ...]:
    return (Equation(parameter, formula(text)),)


def _ordinal(link: str, log_cdf: str, scale: Scale) -> Likelihood:
    equations = (
        Equation("cutoff", formula("join(0.0, cumsum(gap))"), "The cut-offs, of which the first is 0."),
        Equation(
            "log_p",
            formula(f"{log_cdf}(level - cutoff[cut])"),
            "The log of the probability that a patient reaches the row's cut-off.",
        ),
        Equation(
            "logit_p",
            formula("log_odds(log_p - later * previous(log_p))"),
            "A row counts the patients who reach its cut-off, out of those who reached the one before it.",
        ),
    )
    return Likelihood(
        CATEGORIES,
        equations,
        formula(f"{link}(outcome) + cutoff[cut]"),
        replace(scale, observed="Share who reach the cut-off"),
        PROBABILITY,
        link + "(P(reaching cut-off j)) + z_{j}",
        threshold=formula("cutoff[cut]"),
    )


ODDS = Scale("odds ratio", "probability", SHARE, is_ratio=True)
PROBITS = Scale("probit difference", "probability", SHARE)

LIKELIHOODS = {
    ("binomial", "logit"): Likelihood(
        COUNTS, _one("logit_p", "level"), formula("logit(outcome)"), ODDS, PROBABILITY, "logit(p_{ik})"
    ),
    ("binomial", "probit"): Likelihood(
        COUNTS,
        _one("logit_p", "log_odds(log_ndtr(level))"),
        formula("probit(outcome)"),
        PROBITS,
        PROBABILITY,
        "probit(p_{ik})",
    ),
    ("binomial", "cloglog"): Likelihood(
        COUNTS,
        _one("logit_p", "-log_odds(-expected_events(level, followup, 700.0))"),
        formula("log(-log1p(-outcome) / followup)"),
        Scale("hazard ratio", "probability", SHARE, is_ratio=True),
        PROBABILITY,
        "log(\u2212log(1 \u2212 p_{ik}) / t_{ik})",
        "Here t is the length of follow-up.",
        settings=("followup",),
    ),
    ("binomial", "log"): Likelihood(
        COUNTS,
        _one("logit_p", "log_odds(level)"),
        formula("log(outcome)"),
        Scale("risk ratio", "probability", SHARE, is_ratio=True),
        PROBABILITY,
        "log(p_{ik})",
        "The posterior was confined to risks below 1.",
        limits=(-math.inf, 0.0),
    ),
    ("binomial", "identity"): Likelihood(
        COUNTS,
        _one("logit_p", "logit(clip(level, 1e-100, 1 - 1e-16))"),
        formula("outcome"),
        Scale("risk difference", "probability", SHARE),
        PROBABILITY,
        "p_{ik}",
        "The posterior was confined to risks between 0 and 1.",
        limits=PROBABILITY,
        in_own_units=True,
    ),
    ("normal", "identity"): Likelihood(
        MEANS,
        _one("theta", "level"),
        formula("outcome"),
        Scale("difference", "mean", "Mean"),
        ANY,
        "θ_{ik}",
        in_own_units=True,
    ),
    ("normal", "log"): Likelihood(
        # A mean that is not above 0 has no log, so its SE stands in for it.
        replace(MEANS, crude=formula("(mean > 0) * mean + (1 - (mean > 0)) * se")),
        _one("theta", "exp(min(level, 300.0))"),
        formula("log(outcome)"),
        Scale("ratio of means", "mean", "Mean", is_ratio=True),
        POSITIVE,
        "log(θ_{ik})",
    ),
    ("normal", "smd"): Likelihood(
        MEANS,
        _one("theta", "level * unit"),
        formula("outcome / unit"),
        Scale("standardised difference", "mean in SDs", "Mean"),
        ANY,
        "θ_{ik} J_{i} / S_{i}",
        "Here S is the standard deviation pooled over the study's arms, taken as known, and J is Hedges' "
        "correction.",
    ),
    ("poisson", "log"): Likelihood(
        RATES,
        _one("expected", "expected_events(level, exposure, 1e130)"),
        formula("log(outcome / exposure)"),
        Scale("rate ratio", "rate", "Rate of events", is_ratio=True),
        POSITIVE,
        "log(λ_{ik})",
    ),
    # Its equations are those of its hazard, in hazards.py.
    ("survival", "log"): Likelihood(
        Outcomes("survival", 0.5, "Each patient in arm k of study i had a time to the event.", ""),
        (),
        formula("log(-log(outcome))"),
        Scale("hazard ratio", "share without an event", SHARE, is_ratio=True),
        PROBABILITY,
        "θ_{ik}",
    ),
    ("ordinal", "probit"): _ordinal("probit", "log_ndtr", PROBITS),
    ("ordinal", "logit"): _ordinal("logit", "log_expit", ODDS),
}


def find_likelihood(likelihood: str, link: str, has_arms: bool) -> Likelihood:
    """With published contrasts alone, `likelihood normal` takes any link, which only names their scale."""
    if (likelihood, link) == ("normal", "log") and not has_arms:
        return replace(LIKELIHOODS[likelihood, link], scale=Scale("ratio", "outcome", "Mean", is_ratio=True))
    return LIKELIHOODS.get((likelihood, link)) or LIKELIHOODS["binomial", link]
