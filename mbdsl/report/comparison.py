"""The fits of a run side by side: their DIC, their classes and their leave-one-study-out accuracy."""

from collections.abc import Iterator

from mbdsl.analysis.summaries import estimate
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Table, Text, table
from mbdsl.results import Run


def _table(rows: list[dict[str, str]]) -> Table:
    return table(list(rows[0]), (list(row.values()) for row in rows))


def describe_comparison(run: Run) -> Iterator[Block]:
    fits = run.fits
    several_datasets = run.compared[-1].dataset > 1
    any_random = any(fit.plan.tau for fit in fits.values())
    rows = []
    for name, dataset, delta_dic in run.compared:
        fit = fits[name]
        points, deviance, pd, dic, error = fit.goodness
        row = {"model": with_trust(name, fit.converged)}
        if several_datasets:
            row |= {"data": str(dataset), "points": str(points)}
        row |= {
            "DIC": f"{dic:.1f} ± {error:.1f}",
            "ΔDIC": "" if delta_dic is None else f"{delta_dic:.1f}",
            "pD": f"{pd:.1f}",
            "Dres": f"{deviance:.1f}",
        }
        if any_random:
            row["tau (95% CrI)"] = estimate(fit.summaries["tau"]) if fit.plan.tau else ""
        rows.append(row)
    if several_datasets:
        caution = (
            "These are fits to different data. DIC compares only those with the same number under 'data'."
        )
        yield from (Text("Model fit", "heading"), _table(rows), Text(caution, "warning"))
    else:
        points = fits[run.compared[0].name].goodness.points
        yield from (Text(f"Model fit ({points} data points)", "heading"), _table(rows))
    tau = "tau the between-study SD, " if any_random else ""
    key = (
        f"Dres is the residual deviance, {tau}and ± the Monte Carlo error, which a higher --ess shrinks. "
        "A lower DIC is better, if the gap exceeds 3 by two Monte Carlo errors."
    )
    yield from (Text(key, "aside"), GAP)


def describe_classes(run: Run) -> Iterator[Block]:
    rows, any_factor = [], False
    for name, fit in run.models.items():
        for parameter, statistics in fit.classes.items():
            if "sd_factor" in statistics:
                sd, any_factor = f"x{estimate(statistics['sd_factor'])}", True
            else:
                sd = estimate(statistics["sd"])
            rows.append((with_trust(name, fit.converged), parameter, estimate(statistics["mean"]), sd))
    if not rows:
        return
    yield Text("Class means and SDs", "heading")
    yield table(("model", "parameter", "mean (95% CrI)", "SD (95% CrI)"), rows, 2)
    if any_factor:
        key = "x marks a parameter modelled as its log: shown are exp(mean), and exp(SD) as a factor."
        yield Text(key, "aside")
    yield GAP


def describe_loo(run: Run) -> Iterator[Block]:
    if len(run.loo_rows) < 2:
        return
    several_groups = run.loo_rows[-1]["group"] > 1
    rows = []
    for scores in run.loo_rows:
        row = {"model": scores["model"]}
        if several_groups:
            row["group"] = str(scores["group"])
        shortfall = (
            "{difference:.1f} ± {difference_se:.1f}".format_map(scores) if scores["difference"] else ""
        )
        row |= {
            "studies": str(scores["studies"]),
            "elpd": f"{scores['elpd']:.1f}",
            "below the best ± SE": shortfall,
        }
        rows.append(row)
    key = "A difference within two SEs could be chance."
    if several_groups:
        key += " Only the models of one group predict the same outcomes, and can be compared."
    yield from (Text("Leave-one-study-out comparison", "heading"), _table(rows), Text(key, "aside"), GAP)
