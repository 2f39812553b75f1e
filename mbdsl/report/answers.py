"""One fit's estimates, predictions, ranks and doses, for reading."""

from collections.abc import Iterable, Iterator, Sequence

from mbdsl.analysis import Fitted
from mbdsl.analysis.components import out_of_reach
from mbdsl.analysis.pairs import leading_pairs, pair_effects
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import estimate_column, interval_column
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.problems import listing
from mbdsl.plan import Plan
from mbdsl.report.components import component_keys, describe_components
from mbdsl.report.doses import describe_doses
from mbdsl.report.layout import GAP, Block, Text, table
from mbdsl.report.marks import Marker, effect_cells
from mbdsl.report.populations import describe_populations, describe_residual_sds
from mbdsl.report.times import describe_times
from mbdsl.results.wording import conditions, what_is_better, with_conditions


def describe_answers(fit: Fitted) -> Iterator[Block]:
    marker = Marker(fit)
    if fit.plan.has_effects:
        yield from _focus(fit, marker)
        yield from _effects(fit, marker)
        yield from describe_components(fit, marker)
        effects = {f"d[{treatment.label}]" for treatment in fit.plan.tabulated}
        yield from _parameters(fit, marker, effects | component_keys(fit))
        yield from describe_residual_sds(fit)
        yield from _predictions(fit, marker)
        yield from _ranks(fit, marker)
        yield from describe_doses(fit, marker)
        yield from describe_times(fit, marker)
        yield from describe_populations(fit, marker)
    elif fit.plan.absolute or fit.plan.level.prefix:
        yield from _parameters(fit, marker, set())
    else:
        yield from _comparisons(fit, marker)
        yield from _parameters(fit, marker, set(fit.plan.variable["d"].keys))
    yield from marker.footnotes()


def _in_order(plan: Plan, rows: Iterable[Row]) -> list[Row]:
    place = {treatment.label: i for i, treatment in enumerate(plan.shown)}
    return sorted(rows, key=lambda row: place[row["treatment"]])


def _focus(fit: Fitted, marker: Marker) -> Iterator[Block]:
    if focus := fit.plan.questions.focus:
        pairs, scale = leading_pairs(fit.plan), fit.plan.scale
        cells = effect_cells(pair_effects(fit, pairs), scale, marker)
        rows = ((pair.versus.label, cell) for pair, cell in zip(pairs, cells, strict=True))
        yield from (table((f"{focus.label} against", f"{scale.effect} (95% CrI)"), rows), GAP)


def _effects(fit: Fitted, marker: Marker) -> Iterator[Block]:
    plan, scale, effects = fit.plan, fit.plan.scale, _in_order(fit.plan, fit.effects)
    headings = [f"against {plan.trials.treatments[0].label}", f"{scale.effect} (95% CrI)"]
    columns = [
        [marker.treatment(row["treatment"], row["extrapolated"]) for row in effects],
        estimate_column(effects, scale.is_ratio),
    ]
    if fit.new_study:
        # Only the interval is shown: the median is the same, but for Monte Carlo error.
        headings.append("95% prediction interval")
        columns.append(interval_column(_in_order(plan, fit.new_study), scale.is_ratio))
    rows = zip(*columns, strict=True)
    yield table(headings, rows)
    if beyond := [treatment.label for treatment in out_of_reach(plan)]:
        yield Text(f"Beyond the data, against this reference: {listing(beyond)}.", "aside")
    if plan.survival and scale.effect != "hazard ratio":
        yield Text("Times are divided by this factor, so one below 1 means that events come later.", "aside")
    if at := conditions(plan):
        yield Text(f"These effects are {at}.", "aside")
    if plan.adjustment:
        yield Text(
            "They are conditional effects. The marginal ones are with each population, below.", "aside"
        )
    yield GAP


def _comparisons(fit: Fitted, marker: Marker) -> Iterator[Block]:
    """The effects of a model that does not assume consistency."""
    scale, d = fit.plan.scale, fit.plan.variable["d"]
    cells = estimate_column([fit.summaries[key] for key in d.keys], scale.is_ratio)
    rows = [
        (marker.label(label, key in fit.unidentified), cell)
        for label, key, cell in zip(d.labels, d.keys, cells, strict=True)
    ]
    yield table(("comparison", f"{scale.effect} (95% CrI)"), rows)
    if centres := conditions(fit.plan, {}):
        yield Text(f"These effects are {centres}.", "aside")
    yield GAP


def _steps(plan: Plan) -> set[str]:
    """The keys of a spline's steps, which mean nothing alone."""
    smoothed = plan.survival.smoothed if plan.survival else ()
    owners = [p for p in plan.predictors if p.baselines and p.baselines.symbol in smoothed]
    symbols = {symbol for p in owners for symbol in (*p.symbols, p.named("d"), p.named("baseline"))}
    return {key for quantity in plan.reported if quantity.symbol in symbols for key in quantity.keys}


def _parameters(fit: Fitted, marker: Marker, effects: set[str]) -> Iterator[Block]:
    """All but the `effects`, which have a table already, and the shifts of priors, which mean nothing
    alone."""
    shifts = {key for symbol in fit.plan.shifts for key in fit.plan.variable[symbol].keys}
    keys = [key for key in fit.summaries if key not in effects and key not in shifts]
    if fit.plan.course and fit.plan.course.only and fit.plan.has_effects:
        # Without a curve the effects at each time have their own table, which leaves out the unknown ones.
        by_time = {each.key("d") for each in fit.plan.treated}
        hidden = {key for quantity in fit.plan.reported if quantity.name in by_time for key in quantity.keys}
        keys = [key for key in keys if key not in hidden]
    steps = _steps(fit.plan)
    if fit.plan.adjustment:  # The outcomes in each study say more than its baseline does.
        baselines = {each.named("baseline") for each in fit.plan.predictors}
        steps |= {
            key for quantity in fit.plan.reported if quantity.symbol in baselines for key in quantity.keys
        }
    keys = [key for key in keys if key not in steps]
    taus = (
        fit.plan.variable[each.heterogeneity.symbol] for each in fit.plan.predictors if each.heterogeneity
    )
    names = {tau.name: f"{tau.name} (between-study SD)" for tau in taus}
    cells = estimate_column([fit.summaries[key] for key in keys])
    rows = [
        (marker.label(names.get(key, key), key in fit.unidentified), cell)
        for key, cell in zip(keys, cells, strict=True)
    ]
    if rows:
        yield table(("parameter", "median (95% CrI)"), rows)
        if fit.plan.description.in_common_doses:
            yield Text("Curve parameters count doses in multiples of each agent's common dose.", "aside")
        if logs := [each.prefix for each in fit.plan.predictors if each.positive]:
            yield Text(f"The parameters of {listing(logs)} are on the log scale.", "aside")
        yield GAP


def _predictions(fit: Fitted, marker: Marker) -> Iterator[Block]:
    plan, scale, baseline = fit.plan, fit.plan.scale, fit.plan.questions.baseline
    if not (baseline and fit.predictions):
        return
    labels = ["treatment", "cut-off"] if plan.outcome.cutoffs else ["treatment"]
    headings = [*labels, f"{scale.outcome} (95% CrI)"]
    rows, predictions = [], _in_order(plan, fit.predictions)
    for row, cell in zip(predictions, estimate_column(predictions), strict=True):
        cutoff = [row["cutoff"]] if plan.outcome.cutoffs else []
        rows.append([marker.treatment(row["treatment"], row["extrapolated"]), *cutoff, cell])

    is_risk = scale.outcome == "probability"
    words, key = _key_to_numbers_needed(plan)
    if is_risk or scale.is_ratio:
        measure = "NNT" if is_risk else "difference"
        effects = [row for row in fit.absolute_effects if row["measure"] == measure]
        texts = _numbers_needed(effects, words) if is_risk else estimate_column(effects)
        against_reference = {
            (row["treatment"], row.get("cutoff")): text for row, text in zip(effects, texts, strict=True)
        }
        headings.append(f"{measure} (95% CrI)")
        for cells, row in zip(rows, predictions, strict=True):
            cells.append(against_reference.get((row["treatment"], row.get("cutoff")), ""))

    yield Text(with_conditions(f"Absolute outcomes, from {_source(plan)}", plan, absolute=True), "heading")
    yield table(headings, rows, len(labels))
    if is_risk:
        yield Text(key, "aside")
    yield GAP


def _source(plan: Plan) -> str:
    baseline, reference = plan.questions.baseline, plan.trials.treatments[0].label
    assert baseline
    if (
        plan.adjustment
        and plan.adjustment.by_name[str(plan.questions.population[POPULATION])].study is not None
    ):
        return f"the study's own outcome on {reference}"
    if baseline.pooled:
        return f"the pooled arms of {reference}" + (", in a new study" if baseline.predictive else "")
    if baseline.study is not None:
        return f"{reference} in study {plan.trials.studies[baseline.study]}"
    return f"the stated {baseline.text}"


def _numbers_needed(rows: Sequence[Row], words: tuple[str, str]) -> list[str]:
    """As in Altman (1998, BMJ 317:1309). `words` name a number above 0, and one below. An interval that
    includes no effect passes through infinity."""

    def number(value: float) -> str:
        return f"{abs(value):.1f}" if abs(value) < 1e5 else ">100000"

    cells = []
    for median, lower, upper in ((row["median"], row["lower"], row["upper"]) for row in rows):
        if lower > 0 > upper:
            interval = f"{words[0]} {number(lower)} to ∞ to {words[1]} {number(upper)}"
        else:
            interval = " to ".join(map(number, sorted((lower, upper), key=abs)))
        cells.append(f"{words[median < 0]} {number(median)} ({interval})")
    return cells


def _key_to_numbers_needed(plan: Plan) -> tuple[tuple[str, str], str]:
    than = f"than on {plan.trials.treatments[0].label}"
    if plan.questions.better:
        key = (
            f"NNTB is the number needed to treat for one more patient to benefit {than}, and NNTH for one "
            "more to be harmed."
        )
        return ("NNTB", "NNTH"), key
    key = f"NNT+ is the number needed to treat for one more event {than}, and NNT- for one fewer."
    return ("NNT+", "NNT-"), key


def _ranks(fit: Fitted, marker: Marker) -> Iterator[Block]:
    if not fit.ranks:
        return
    extrapolated = {row["treatment"] for row in fit.effects if row["extrapolated"]}
    rows = [
        (
            marker.treatment(row["treatment"], row["treatment"] in extrapolated),
            f"{row['sucra']:.2f}",
            f"{row['p_best']:.2f}",
            "{median_rank} ({lower}, {upper})".format_map(row),
        )
        for row in sorted(fit.ranks, key=lambda row: -row["sucra"])
    ]
    yield Text(with_conditions(f"Ranks, where {what_is_better(fit.plan)}", fit.plan), "heading")
    yield table(("treatment", "SUCRA", "P(best)", "rank (95% CrI)"), rows)
    key = "SUCRA is the share of the other treatments that each is expected to beat. Rank 1 is the best."
    if out_of_reach(fit.plan):
        key += (
            f" Only those that the trials can compare with {fit.plan.trials.treatments[0].label} are ranked."
        )
    yield from (Text(key, "aside"), GAP)
