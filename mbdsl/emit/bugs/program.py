"""A BUGS model with its data, its initial values, the key to its names, and the R script that runs it."""

import csv
import io
import textwrap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

import numpy as np

from mbdsl.data.arithmetic import Array
from mbdsl.emit.bugs.model import DEVIANCE, BugsText
from mbdsl.emit.bugs.survival import by_time
from mbdsl.emit.bugs.text import WIDTH, commented, number
from mbdsl.emit.bugs.times import timed_nodes
from mbdsl.ir.problems import counted, error
from mbdsl.plan import Plan
from mbdsl.plan.comparable import within_reach
from mbdsl.plan.rewrites import regrouped, with_level
from mbdsl.plan.variables import Quantity

CHAINS = 3


@dataclass(frozen=True, eq=False)
class BugsProgram:
    """No label enters the source or the script. They are all in `key`."""

    plan: Plan
    source: str
    data: dict[str, Array]  # NaN where a study has no such arm
    initial_values: list[dict[str, Array]]  # of each chain
    key: list[tuple[str, str, str]]  # the kind of thing, its node or number in BUGS, and its name in mbdsl

    def files(self, stem: str) -> dict[str, bytes]:
        """By name. `Rscript STEM.R`, run in their folder, writes `STEM.summary.csv`."""
        # Patients that were made from published curves and counts are not confidential.
        if self.plan.survival and any("status" in roles for roles in self.plan.description.roles.values()):
            cause = f"the data of model '{self.plan.name}' are patients' times, which are never written out"
            raise error(cause, hint="leave out --out, to read the model alone")
        chains = [
            _r_list(
                values,
                {
                    ".RNG.name": '"base::Mersenne-Twister"',
                    ".RNG.seed": str((self.plan.seed * CHAINS + chain) % (2**31 - 1)),
                },
            )
            for chain, values in enumerate(self.initial_values)
        ]
        script = Template(Path(__file__).with_name("run.R").read_text(encoding="utf-8"))
        quoted = stem.replace("\\", "\\\\").replace('"', '\\"')
        csv.writer(key := io.StringIO(), lineterminator="\n").writerows(
            [("kind", "bugs", "mbdsl"), *self.key]
        )
        texts = {
            "bug": self.source,
            "data.txt": _r_list(self.data, {}) + "\n",
            "inits.txt": "list(\n" + textwrap.indent(",\n".join(chains), "  ") + "\n)\n",
            "key.csv": key.getvalue(),
            "R": script.safe_substitute(STEM=quoted, ESS=self.plan.ess),
        }
        return {f"{stem}.{suffix}": text.encode() for suffix, text in texts.items()}


def _r_list(arrays: Mapping[str, Array], settings: Mapping[str, str]) -> str:
    entries = [f"{name} = {_r_value(values)}" for name, values in arrays.items()]
    entries += [f"{name} = {text}" for name, text in settings.items()]
    return "list(\n" + textwrap.indent(",\n".join(entries), "  ") + "\n)"


def _r_value(values: Array) -> str:
    if values.ndim == 2:
        rows = ",\n".join(f"  {', '.join(map(number, row))}" for row in values.tolist())
        return f"matrix(ncol = {values.shape[1]}, byrow = TRUE, c(\n{rows}\n))"
    if values.size == 1:
        return number(values.item())
    return textwrap.fill(
        f"c({', '.join(map(number, values.tolist()))})", WIDTH, subsequent_indent="  ", break_on_hyphens=False
    )


def _as_fitted(plan: Plan) -> Plan:
    """Without the studies that the fit leaves out, and with the doses of `predict at` as further
    treatments."""
    if plan.omitted:
        studies = np.split(np.arange(len(plan.trials.study)), plan.trials.baseline[1:])
        plan = regrouped(plan, [arms for study, arms in enumerate(studies) if study not in plan.omitted])
    if plan.level.prefix or not plan.questions.predicted:
        return plan
    trials, every = plan.trials, (*plan.trials.treatments, *plan.questions.predicted)
    effects = plan.level.effects.for_treatments(every, trials.place, trials.treatment)
    labels = tuple(treatment.label for treatment in every[1:])
    return replace(
        with_level(plan, replace(plan.level, effects=effects)),
        trials=replace(trials, treatments=every),
        derived=tuple(replace(each, labels=labels) if each.name == "d" else each for each in plan.derived),
    )


def emit_bugs(plan: Plan) -> BugsProgram:
    if plan.blocks[0].units:
        cause = (
            f"model '{plan.name}' has each patient's own covariates or outcome, and BUGS would need "
            "them in a file"
        )
        raise error(cause, hint="leave out --to jags, to read the NumPyro program")
    fitted = _as_fitted(by_time(plan) if plan.survival else plan)
    text, rng = BugsText(fitted), np.random.default_rng(plan.seed)
    source = "\n".join([*_header(plan, text), *text.body(), ""])
    return BugsProgram(
        plan,
        source.encode("ascii", "backslashreplace").decode(),
        {name: given.values for name, given in text.printer.given.items()},
        [text.priors.initial_values(rng) for _ in range(CHAINS)],
        list(_key(plan, text)),
    )


def _nodes(text: BugsText, quantity: Quantity) -> list[str]:
    first = 1 + text.skipped.get(quantity.symbol, 0)
    return [text.printer.element(quantity.symbol, str(first + i)) for i in range(quantity.size)]


def _key(whole: Plan, text: BugsText) -> Iterator[tuple[str, str, str]]:
    """Each name starts with a word, so that a spreadsheet takes none for a formula."""
    plan = text.plan
    # Where two quantities have one name, the later is the one that is reported.
    nodes = {
        key: node
        for quantity in (*plan.parameters, *plan.derived)
        for key, node in zip(quantity.keys, _nodes(text, quantity), strict=True)
    }
    for node, time in timed_nodes(plan).items():
        suffix = "" if time == plan.time else f" at time {time:g}"
        for place, treatment in enumerate(plan.tabulated[1:], 2):
            nodes[f"d[{treatment.label}]{suffix}"] = f"{node}[{place}]"
    beyond = {f"d[{t.label}]" for t in set(whole.tabulated) - set(within_reach(whole, whole.tabulated))}
    yield from (
        ("beyond the data" if key.rpartition("]")[0] + "]" in beyond else "parameter", node, key)
        for key, node in nodes.items()
    )
    for kind, labels in (
        ("treatment", [t.label for t in plan.trials.treatments]),
        ("study", plan.trials.studies),
    ):
        yield from ((kind, str(place), f"{kind} {label}") for place, label in enumerate(labels, 1))


def _table(rows: Mapping[str, str]) -> Iterator[str]:
    width = max(map(len, rows))
    for name, meaning in rows.items():
        yield from textwrap.wrap(
            meaning, WIDTH, initial_indent=f"#   {name:{width}}  ", subsequent_indent="#" + " " * (width + 5)
        )


def _header(whole: Plan, text: BugsText) -> Iterator[str]:
    plan, printer = text.plan, text.printer
    yield from commented(
        "A network meta-analysis for JAGS, written by mbdsl. It has the same posterior as mbdsl's own fit. "
        f"Effects are on the {plan.scale.on_link} scale. Studies and treatments are numbered, and the file "
        "that ends in .key.csv gives their labels, with mbdsl's name for each node."
    )
    names, taus = {}, {each.heterogeneity.symbol for each in plan.predictors if each.heterogeneity}
    for quantity in (*plan.variables, *plan.derived):
        theirs, ours = printer.element(quantity.symbol, "j"), quantity.name
        names[theirs] = f"{ours}[{quantity.dimension.upper()}]" if quantity.dimension else ours
        if quantity.name == "d" and quantity.symbol != "d" and plan.level.effects.dosing:
            names[theirs] = "the effects against placebo of the treatments that have no curve"
        if quantity.symbol in taus and not plan.absolute:
            names[theirs] += ", which is the between-study SD and not a precision"
    names |= {f"{node}[j]": f"d[TREATMENT] at time {time:g}" for node, time in timed_nodes(plan).items()}
    yield from ("#", "# The names here, and in mbdsl:", *_table(names | {DEVIANCE: "the residual deviance"}))
    indices = ("", "[]", "[,]")
    data = {name + indices[given.values.ndim]: given.meaning for name, given in printer.given.items()}
    yield from ("#", "# The data. What is given by arm has a row for each study.", *_table(data), "#")
    left_out = "It has the model alone, and no ranks, absolute outcomes, checks or decisions."
    if plan.consistent and not plan.has_effects:
        left_out += " Without a baseline it gives each treated parameter's effects, and none at a time."
    elif whole.questions.effects_at and not whole.level.prefix:
        left_out += (
            " Its d is at the covariates' centres, and not at the values that mbdsl reports effects for."
        )
    if len(within_reach(whole, whole.tabulated)) < len(whole.tabulated):
        left_out += (
            " The trials cannot compare some treatments with the reference. Their d here comes from the "
            "priors, and the script leaves it out."
        )
    if whole.omitted:
        left_out += (
            f" Like mbdsl's fit, it leaves out {counted(len(whole.omitted), 'trial')} with no events, or "
            "nothing but events."
        )
    yield from commented(left_out)
