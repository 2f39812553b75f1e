"""What tables and figures say of how the direct evidence was worked out."""

from collections.abc import Sequence

from mbdsl.analysis.direct.results import ends_of
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column
from mbdsl.plan import Plan
from mbdsl.plan.blocks import WEIGHT
from mbdsl.plan.questions import Scale
from mbdsl.plan.rewrites import as_totals

CORRECTED = "‡"


def interval_texts(rows: Sequence[Row], name: str, scale: Scale) -> list[str]:
    """On the natural scale, with one number of decimals."""
    texts = iter(
        estimate_column((ends_of(row, name) for row in rows if row[name] is not None), scale.is_ratio)
    )
    return ["no estimate" if row[name] is None else next(texts) for row in rows]


def own_results_method(plan: Plan) -> str:
    sentences = ["A trial's result is from its own data alone, with a 95% confidence interval."]
    if plan.survival:
        sentences.append("It is the hazard ratio of a Cox model, with a variance from the numbers of events.")
    if plan.adjustment:
        sentences.append(
            "It is a marginal effect in the trial's own patients, and the network's is conditional."
        )
    if plan.gives_contrasts.any():
        sentences.append("A published contrast is taken as it was given.")
    if plan.outcome.cutoffs[1:]:
        sentences.append("The cut-offs between the categories are held at the network's posterior medians.")
    trials = plan.trials
    if (trials.treatment[trials.pairs[:, 0]] == trials.treatment[trials.pairs[:, 1]]).any():
        sentences.append("A trial's arms of the same treatment are combined.")
    if len(trials.study) > 2 * len(trials.studies):
        sentences.append("A multi-arm trial counts in full in each of its comparisons.")
    return " ".join(sentences)


def pooling_method(plan: Plan) -> str:
    """Of the meta-analysis that is like the model."""
    of_counts = any(block.family.variance is None for block in as_totals(plan).blocks)
    if plan.tau:
        how = "penalised quasi-likelihood" if of_counts else "inverse-variance weights"
        sentences = [
            f"Each pairwise meta-analysis has random effects, and is fitted to its own trials by {how}, "
            "with no prior. Its 95% confidence interval is the modified Hartung-Knapp one, which "
            "allows for the error "
            "in tau and so is very wide with two trials. That of a single trial allows for no heterogeneity."
        ]
    else:
        how = "maximum likelihood" if of_counts else "inverse-variance weights"
        sentences = [
            f"Each pairwise meta-analysis has a common effect, and is fitted to its own trials by {how}, "
            "with a 95% confidence interval."
        ]
    if plan.level.modifiers or plan.adjustment:
        sentences.append("Unlike the network's estimate, it is not adjusted for any covariate or bias.")
    if any(WEIGHT in block.inputs for block in plan.blocks):
        sentences.append("Unlike the network's estimate, it gives every study its full weight.")
    if plan.level.effects.dosing:
        sentences.append("Unlike the network's estimate, it assumes no dose-response curve.")
    if plan.consistent:
        sentences.append("The network's estimate is a posterior median with a 95% credible interval.")
    return " ".join(sentences)


def with_correction(text: str, row: Row) -> str:
    return f"{text} {CORRECTED}" if row["corrected"] else text


def correction_note(rows: Sequence[Row]) -> str:
    if not any(row["corrected"] for row in rows):
        return ""
    return f"{CORRECTED} A cell was empty, so 0.5 was added to each cell to give a finite estimate and SE."
