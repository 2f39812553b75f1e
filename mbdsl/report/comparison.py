"""The fits of a run side by side: their DIC, their classes and their leave-one-study-out accuracy."""

from collections.abc import Iterator

from mbdsl.analysis.summaries import estimate, estimate_column
from mbdsl.plan.blocks import WEIGHT
from mbdsl.report.fits import with_trust
from mbdsl.report.layout import GAP, Block, Table, Text, table
from mbdsl.results import Run
from mbdsl.results.comparison import Compared


def _table(rows: list[dict[str, str]]) -> Table:
    return table(list(rows[0]), (list(row.values()) for row in rows))


def describe_comparison(run: Run) -> Iterator[Block]:
    """Fits to different data never share a column of DICs."""
    fits, datasets = run.fits, dict[int, list[Compared]]()
    for compared in run.compared:
        datasets.setdefault(compared.dataset, []).append(compared)
    random = {name: fit.summaries[fit.plan.tau.name] for name, fit in fits.items() if fit.plan.tau}
    taus = dict(zip(random, estimate_column(random.values()), strict=True))

    def cells(name: str, between: dict[str, str]) -> dict[str, str]:
        goodness = fits[name].goodness
        row = {"model": with_trust(name, fits[name].converged), **between}
        row |= {"pD": f"{goodness.pd:.1f}", "Dres": f"{goodness.residual_deviance:.1f}"}
        return row | {"tau (95% CrI)": taus.get(name, "")} if taus else row

    alone = [rivals[0].name for rivals in datasets.values() if len(rivals) == 1 < len(datasets)]
    for rivals in (rivals for rivals in datasets.values() if rivals[0].name not in alone):
        rows = []
        for name, _, delta in rivals:
            dic = "{0.dic:.1f} ± {0.dic_mcse:.1f}".format(fits[name].goodness)
            rows.append(cells(name, {"DIC": dic, "ΔDIC": "" if delta is None else f"{delta:.1f}"}))
        first = fits[rivals[0].name]
        title = first.plan.questions.outcome_title
        heading = (
            f"Model fit{': ' + title if title and len(datasets) > 1 else ''} ({first.goodness.points} "
            "data points)"
        )
        yield from (Text(heading, "heading"), _table(rows))
        if len(datasets) > 1:
            yield GAP
    if alone:
        yield Text("Fit of the models that share their data with no other", "heading")
        yield from (_table([cells(name, {"points": str(fits[name].goodness.points)}) for name in alone]), GAP)
    if len(datasets) > 1:
        weighted = any(WEIGHT in block.inputs for fit in fits.values() for block in fit.plan.blocks)
        data = "different data, or with different weights" if weighted else "different data"
        yield Text(f"These are fits to {data}. DIC compares only those within one table.", "aside")
    tau = "tau the between-study SD, " if taus else ""
    key = (
        f"pD is the effective number of parameters, Dres the residual deviance, {tau}and ± the Monte Carlo "
        "error. A lower DIC is better, if the gap exceeds 3 by two Monte Carlo errors."
    )
    if any(block.serial and block.serial.rho for fit in fits.values() for block in fit.plan.blocks):
        key += " ΔDIC also allows for each model's correlation over time, so it is not the gap between DICs."
    if any(fit.plan.has_patients for fit in fits.values()):
        key += " For patient rows, Dres is \u22122 times the log likelihood, and its own size means nothing."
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
    title = "Leave-one-study-out comparison"
    if any(run.models[scores["model"]].plan.survival for scores in run.loo_rows):
        title = "Leave-one-out comparison"
        key += " A survival model leaves out one patient at a time."
    yield from (Text(title, "heading"), _table(rows), Text(key, "aside"), GAP)
