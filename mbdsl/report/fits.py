"""What was fitted, and how well."""

from collections.abc import Iterable, Iterator

from mbdsl.analysis import Fitted
from mbdsl.analysis.deviance import OUTLYING
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import GAP, Block, Text, facts, table


def with_trust(name: str, converged: bool) -> str:
    return name if converged else f"{name} (NOT TRUSTWORTHY)"


def describe_fit(name: str, fit: Fitted) -> Iterator[Block]:
    yield Text(f"{name}: {fit.plan.description.title}", "heading")
    if fit.failure:
        yield Text("NOT TRUSTWORTHY: do not use these numbers. The reason is with the warnings.", "failure")
    points, deviance, pd, dic, error = fit.goodness
    goodness = (
        f"residual deviance {deviance:.1f} on {points} points; pD {pd:.1f}; DIC {dic:.1f} ± {error:.1f}"
    )
    if fit.plan.has_patients:
        goodness = goodness.removeprefix("residual ")
    rows = [("Priors", priors_text([fit])), ("Fit", goodness)]
    if outlying := _outlying(fit):
        rows.append(("Outlying", outlying))
    rows.append(("Sampler", sampler_text([fit])))
    if (adjustment := fit.plan.adjustment) and any(adjustment.margins):
        error_text = f"could move an estimate by {adjustment.error:.3f} of its SD"
        rows.append(
            (
                "Integration",
                f"{adjustment.points:,} points for each arm of summaries; their error {error_text}",
            )
        )
    if pooled := fit.baseline:
        studies = counted(len(pooled.plan.trials.studies), "study", "studies")
        sentences = [f"pooled from {studies}; {sampler_text([pooled])}.", *pooled.plan.description.notes]
        rows.append(("Baseline", " ".join(sentences)))
    yield from (facts(rows), GAP)


def _outlying(fit: Fitted) -> str:
    points = sorted((p for p in fit.points if p.outlying and p.used), key=lambda p: -p.deviance - p.leverage)
    if not points:
        return ""
    named = listing((f"{p.label} in {p.study} ({p.deviance + p.leverage:.1f})" for p in points), most=4)
    # A normal point with leverage h has deviance plus leverage (1 - h) z^2 + 2 h. That exceeds 3 most often
    # at h = 0, with probability 0.083.
    return (
        f"{named}. In brackets is what the point adds to the DIC: its deviance plus its leverage. "
        f"By chance alone, up to about 1 point in 12 adds more than {OUTLYING}."
    )


def describe_points(fit: Fitted) -> Iterator[Block]:
    rows = (
        (p.study, p.label if p.used else f"{p.label} ‡", f"{p.deviance:z.2f}", f"{p.leverage:z.2f}")
        for p in fit.points
    )
    yield table(("study", "arm", "deviance", "leverage"), rows, 2)
    if not all(point.used for point in fit.points):
        yield Text("‡ left out of the fit: its trial has no events, or nothing but events", "aside")
    yield GAP


def priors_text(fits: Iterable[Fitted]) -> str:
    """Each different prior once."""
    used = dict.fromkeys(prior for fit in fits for prior in fit.priors)
    return "; ".join(f"{name} ~ {prior}{' [default]' if default else ''}" for name, prior, default in used)


def sampler_text(fits: Iterable[Fitted]) -> str:
    posteriors = list(dict.fromkeys(fit.posterior for fit in fits))
    sizes = sorted({posterior.size for posterior in posteriors})
    drawn = " to ".join(f"{size:,}" for size in dict.fromkeys((sizes[0], sizes[-1]))) + " draws"
    if all(posterior.retried for posterior in posteriors):
        drawn += " on the retry"
    ess = min(min(*p.convergence.ess_bulk, *p.convergence.ess_tail) for p in posteriors)
    rhat = max(posterior.convergence.rhat.max() for posterior in posteriors)
    diverged = counted(sum(posterior.divergences for posterior in posteriors), "divergence")
    return f"{drawn}; least ESS {ess:.0f}; worst R-hat {rhat:.3f}; {diverged}"
