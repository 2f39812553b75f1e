"""The results of a run, for reading."""

from collections.abc import Iterator
from itertools import groupby

from rich.console import RenderableType

from mbdsl.analysis import Fit
from mbdsl.analysis.summaries import class_summaries, estimate
from mbdsl.ir.expression import number_text
from mbdsl.ir.printing import regression_text
from mbdsl.ir.problems import counted, listing
from mbdsl.report.answers import describe_answers
from mbdsl.report.checks import describe_checks
from mbdsl.report.decisions import describe_decisions
from mbdsl.report.layout import facts, table, text
from mbdsl.report.network import describe_data
from mbdsl.results import Compared, Results

MOST_MODELS_IN_FULL = 3


def describe_results(results: Results, detail: bool = False) -> Iterator[RenderableType]:
    fits = results.fits
    in_full = detail or len(results) <= MOST_MODELS_IN_FULL
    yield from describe_data({name: fit.program for name, fit in fits.items()})
    for name, fit in fits.items():
        yield text(f"{name}: {_title(fit)}", "bold")
        if fit.failure:
            yield text("NOT TRUSTWORTHY: do not use these numbers. The reason is at the end.", "bold red")
        yield facts(_facts(fit, in_full))
        yield ""
        if detail or (in_full and name in results):
            yield from describe_answers(fit)
        if detail:
            rows = ((p.study, p.label, f"{p.deviance:.2f}", f"{p.leverage:.2f}") for p in fit.points)
            yield table(("study", "arm", "deviance", "leverage"), rows, 2)
            yield ""
    if len(fits) > 1:
        yield from _comparison(results)
    yield from _classes(results)
    yield from describe_checks(results, in_full, detail)
    yield from describe_decisions(results.decisions, detail)
    if not in_full:
        yield from (text("For a model's estimates, add --model NAME; for everything, --detail.", "dim"), "")
    yield from describe_concerns(results)


def describe_concerns(results: Results) -> Iterator[RenderableType]:
    for name, fit in results.fits.items():
        for finding in fit.warnings:
            yield from (text(f"Warning for {name}: ", "yellow") + text(str(finding)), "")
    for name, reason in results.failures:
        yield from (text(f"{name} is NOT TRUSTWORTHY. ", "bold red") + text(reason), "")


def _title(fit: Fit) -> str:
    model = fit.model.as_fitted()
    parts = [f"{model.likelihood} {model.link_name}", f"{model.effects} effects"]
    if model.dose != "split" or fit.lowered.network.doses:
        parts.append(f"dose {model.dose}")
    parts += [f"{form} for {agent}" for agent, form in model.dose_for if form != model.dose]
    parts += [
        f"{kind} {listing(names)}" for kind in ("exchangeable", "common") if (names := getattr(model, kind))
    ]
    parts += [
        f"{f.parameter} = {number_text(f.value)}" + f" for {f.label}" * bool(f.label) for f in model.fix
    ]
    parts += map(regression_text, model.regress)
    if model.consistency != "assumed":
        parts.append(
            model.consistency.replace("unrelated", "unrelated mean effects").replace(" unc", ", unc")
        )
    return ", ".join(parts)


def _facts(fit: Fit, in_full: bool) -> Iterator[tuple[str, str]]:
    priors = (f"{name} ~ {prior}{' [default]' * default}" for name, prior, default in fit.used_priors)
    yield "Priors", "; ".join(priors)
    if in_full:
        points, deviance, pd, dic, error = fit.goodness
        yield (
            "Fit",
            f"residual deviance {deviance:.1f} on {points} points; pD {pd:.1f}; DIC {dic:.1f} ± {error:.1f}",
        )
        if outlying := sorted((p for p in fit.points if p.outlying), key=lambda p: -p.deviance - p.leverage):
            named = listing(
                (f"{p.label} in {p.study} ({p.deviance + p.leverage:.1f})" for p in outlying), most=5
            )
            yield "Outlying", f"{named}, by their parts of DIC. Up to 1 point in 20 passes 3 by chance."
    yield "Sampler", _sampler(fit)
    if fit.baseline:
        arms = counted(len(fit.baseline.lowered.network.study) - 1, "study", "studies")
        yield (
            "Baseline",
            " ".join([f"pooled from {arms}; {_sampler(fit.baseline)}", *fit.baseline.lowered.notes]),
        )


def _sampler(fit: Fit) -> str:
    rhat, bulk, tail = fit.posterior.convergence
    drawn = f"{fit.posterior.size:,} draws{' on the retry' * fit.posterior.retried}"
    diverged = counted(fit.posterior.divergences, "divergence")
    return f"{drawn}; least ESS {min(*bulk, *tail):.0f}; worst R-hat {rhat.max():.3f}; {diverged}"


def _comparison(results: Results) -> Iterator[RenderableType]:
    def cells(row: Compared) -> list[str]:
        _, deviance, pd, dic, error = row.fit.goodness
        delta = "" if row.delta_dic is None else f"{row.delta_dic:.1f}"
        tau = estimate(row.fit.summaries["tau"]) if "tau" in row.fit.summaries else ""
        name = row.name + " (NOT TRUSTWORTHY)" * (not row.fit.converged)
        return [name, f"{dic:.1f} ± {error:.1f}", delta, f"{pd:.1f}", f"{deviance:.1f}", tau]

    groups = [list(rows) for _, rows in groupby(results.compared(), lambda row: row.dataset)]
    for rows in groups:
        which = f" to dataset {rows[0].dataset}" if len(groups) > 1 else ""
        yield text(f"Model fit{which} ({rows[0].fit.goodness.points} data points)", "bold")
        yield table(("model", "DIC", "ΔDIC", "pD", "Dres", "tau (95% CrI)"), map(cells, rows))
        yield ""
    if len(groups) > 1:
        yield text("These tables are fits to different data. DIC cannot be compared between them.", "yellow")
    key = (
        "Dres is the residual deviance, tau the between-study SD, and ± the Monte Carlo error. A lower DIC "
        "is better, if it is lower by 3 or more and by well over that error; a higher --ess shrinks it."
    )
    yield from (text(key, "dim"), "")


def _classes(results: Results) -> Iterator[RenderableType]:
    rows, factors = [], False
    for name, fit in results.items():
        for parameter, found in class_summaries(fit.lowered, fit.posterior).items():
            factors |= "sd_factor" in found
            sd = estimate(found["sd"]) if "sd" in found else f"x{estimate(found['sd_factor'])}"
            rows.append(
                (name + " (NOT TRUSTWORTHY)" * (not fit.converged), parameter, estimate(found["mean"]), sd)
            )
    if rows:
        yield text("Class means and SDs", "bold")
        yield table(("model", "parameter", "mean (95% CrI)", "SD (95% CrI)"), rows, 2)
        if factors:
            yield text(
                "x marks a parameter modelled as its log: shown are exp(mean), and exp(SD) as a factor.",
                "dim",
            )
        yield ""
