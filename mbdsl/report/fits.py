"""What was fitted, how well, and how the fits compare."""

from collections.abc import Iterable, Iterator

from mbdsl.analysis import Fit
from mbdsl.analysis.summaries import class_summaries, estimate
from mbdsl.ir.expression import number_text
from mbdsl.ir.printing import regression_text
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import GAP, Block, Text, facts, table
from mbdsl.results import Results

UNTRUSTED = " (NOT TRUSTWORTHY)"


def title(fit: Fit) -> str:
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


def describe_fit(name: str, fit: Fit) -> Iterator[Block]:
    yield Text(f"{name}: {title(fit)}", "heading")
    if fit.failure:
        yield Text("NOT TRUSTWORTHY: do not use these numbers. The reason is with the warnings.", "failure")
    points, deviance, pd, dic, error = fit.goodness
    rows = [
        ("Priors", priors_text([fit])),
        (
            "Fit",
            f"residual deviance {deviance:.1f} on {points} points; pD {pd:.1f}; DIC {dic:.1f} ± {error:.1f}",
        ),
    ]
    if outlying := sorted((p for p in fit.points if p.outlying), key=lambda p: -p.deviance - p.leverage):
        named = listing((f"{p.label} in {p.study} ({p.deviance + p.leverage:.1f})" for p in outlying), most=4)
        rows.append(("Outlying", f"{named}, by their parts of DIC. Up to 1 point in 20 passes 3 by chance."))
    rows.append(("Sampler", sampler_text([fit])))
    if arms := fit.baseline:
        count = counted(len(arms.lowered.network.study) - 1, "study", "studies")
        rows.append(
            ("Baseline", " ".join([f"pooled from {count}; {sampler_text([arms])}.", *arms.lowered.notes]))
        )
    yield from (facts(rows), GAP)


def priors_text(fits: Iterable[Fit]) -> str:
    """Each different prior once."""
    used = dict.fromkeys(prior for fit in fits for prior in fit.used_priors)
    return "; ".join(f"{name} ~ {prior}{' [default]' * default}" for name, prior, default in used)


def sampler_text(fits: Iterable[Fit]) -> str:
    posteriors = list(dict.fromkeys(fit.posterior for fit in fits))
    sizes = sorted({posterior.size for posterior in posteriors})
    drawn = " to ".join(f"{size:,}" for size in dict.fromkeys((sizes[0], sizes[-1]))) + " draws"
    drawn += " on the retry" * all(posterior.retried for posterior in posteriors)
    ess = min(min(*p.convergence.ess_bulk, *p.convergence.ess_tail) for p in posteriors)
    rhat = max(posterior.convergence.rhat.max() for posterior in posteriors)
    diverged = counted(sum(posterior.divergences for posterior in posteriors), "divergence")
    return f"{drawn}; least ESS {ess:.0f}; worst R-hat {rhat:.3f}; {diverged}"


def describe_comparison(results: Results) -> Iterator[Block]:
    compared = results.compared()
    several, random = compared[-1].dataset > 1, any(row.fit.lowered.tau for row in compared)
    rows = []
    for name, fit, dataset, delta in compared:
        points, deviance, pd, dic, error = fit.goodness
        cells = [name + UNTRUSTED * (not fit.converged), *[str(dataset), str(points)] * several]
        cells += [
            f"{dic:.1f} ± {error:.1f}",
            "" if delta is None else f"{delta:.1f}",
            f"{pd:.1f}",
            f"{deviance:.1f}",
        ]
        rows.append(cells + [estimate(fit.summaries["tau"]) if fit.lowered.tau else ""] * random)
    yield Text("Model fit" + f" ({compared[0].fit.goodness.points} data points)" * (not several), "heading")
    yield table(
        ("model", *["data", "points"] * several, "DIC", "ΔDIC", "pD", "Dres", *["tau (95% CrI)"] * random),
        rows,
    )
    if several:
        yield Text(
            "These are fits to different data. DIC compares only those with the same number.", "warning"
        )
    key = (
        f"Dres is the residual deviance, {'tau the between-study SD, ' * random}and "
        "± the Monte Carlo error. A lower "
        "DIC is better, if it is lower by 3 or more and by well over that error; a higher --ess shrinks it."
    )
    yield from (Text(key, "aside"), GAP)


def describe_classes(results: Results) -> Iterator[Block]:
    rows, factors = [], False
    for name, fit in results.items():
        for parameter, found in class_summaries(fit.lowered, fit.posterior).items():
            factors |= "sd_factor" in found
            sd = estimate(found["sd"]) if "sd" in found else f"x{estimate(found['sd_factor'])}"
            rows.append((name + UNTRUSTED * (not fit.converged), parameter, estimate(found["mean"]), sd))
    if rows:
        yield Text("Class means and SDs", "heading")
        yield table(("model", "parameter", "mean (95% CrI)", "SD (95% CrI)"), rows, 2)
        key = "x marks a parameter modelled as its log: shown are exp(mean), and exp(SD) as a factor."
        yield from (*[Text(key, "aside")] * factors, GAP)
