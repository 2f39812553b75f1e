"""The BUGS text of a plan, laid out as in the NICE DSU's Technical Support Documents.

All of it is printed from the plan's equations but the random effects. The plan gives each arm one, and here
they are the usual differences from each study's first arm, which JAGS also samples much better.
"""

from collections.abc import Iterator

import numpy as np

from mbdsl.emit.bugs.blocks import BlockText
from mbdsl.emit.bugs.formulas import BY_ARM, BY_STUDY, SCALAR, VECTOR, Printer, Shape
from mbdsl.emit.bugs.priors import Priors
from mbdsl.emit.bugs.text import ARMS, STUDIES, Statement, commented, lines
from mbdsl.emit.bugs.times import effects_at_times
from mbdsl.plan import Plan
from mbdsl.plan.equations import Equations
from mbdsl.plan.formulas import Apply, formula, names_in
from mbdsl.plan.predictors import Predictor
from mbdsl.plan.vagueness import PENALTY, vagueness

LATER_ARMS = (*STUDIES, "k in 2:na[i]")
DEVIANCE = "totresdev"


class BugsText:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.printer, equations = plan, Printer(plan), Equations(plan)
        self.equations = {equation.name: equation for equation in equations.equations}
        self.deviates = {deviate.symbol: deviate for deviate in equations.deviates}
        self.skipped: dict[str, int] = {}
        self.priors = Priors(self.printer, self.skipped)
        self._name_things(equations)
        predictors = [statement for predictor in plan.predictors for statement in self._predictor(predictor)]
        predictors += self.printer.helpers()
        self.sections: dict[str, list[Statement]] = {
            "The likelihood": [*self._likelihood(), *self.printer.helpers()],
            "The effects": predictors,
            "The priors. A normal or t distribution takes a precision, which is 1 / SD^2": list(
                self.priors.statements()
            ),
            "What keeps vague priors from flattening the curve": list(self._vagueness()),
            "What else is reported": [*self._derived(), *self.printer.helpers()],
            "The effects at a time, which are those of a new study with every treatment": list(
                effects_at_times(self.printer)
            ),
        }

    def _name_things(self, equations: Equations) -> None:
        plan, printer = self.plan, self.printer
        printer.give("ns", len(plan.trials.studies), "the number of studies")
        printer.give("na", np.bincount(plan.trials.study), "the number of arms in each")
        for name, datum in equations.data.items():
            printer.know(name, datum)
        for variable in plan.variables:
            is_one = variable.size == 1 and variable.role != "baseline" and variable.symbol not in plan.shifts
            printer.shapes[variable.symbol] = Shape(SCALAR if is_one else VECTOR, variable.size)
            if variable.role == "baseline" and variable.size == len(plan.trials.studies):
                printer.shapes[variable.symbol] = Shape(BY_STUDY, variable.size)
        for name, whole, meaning in equations.equations:
            if isinstance(whole, Apply) and whole.operation == "index" and not meaning:
                printer.inlined[name] = whole
        # In the NICE DSU's code, tau is a precision, and d[k] is the effect of treatment k.
        printer.renamed |= {"tau": "sd", "mean_effect": "m"}
        if plan.level.prefix:
            printer.renamed |= {each.named("tau"): each.named("sd") for each in plan.treated}
            return
        if plan.consistent:
            printer.renamed["node"] = "t"
            printer.data["node"] = printer.data["node"]._replace(meaning="the treatment of each arm")
        if self.equations["effect"].formula == formula("join(0.0, d)"):
            printer.renamed["effect"], self.skipped["d"] = "d", 1
            printer.shapes["d"] = Shape(VECTOR, plan.variable["d"].size + 1)

    def _defined(self, name: str) -> Iterator[Statement]:
        """An equation of the plan, after those that it needs."""
        printer = self.printer
        if name in printer.shapes:
            return
        if deviate := self.deviates.get(name):
            printer.shapes[name] = Shape(BY_ARM if deviate.dimension == "arm" else BY_STUDY, deviate.size)
            loops, at = printer.over(printer.shapes[name])
            yield Statement(loops, f"{name}[{at}] ~ dnorm(0, 1)")
            return
        _, whole, meaning = self.equations[name]
        for needed in names_in(whole):
            yield from self._defined(needed)
        if name == "effect" and "d" in self.skipped:
            printer.shapes[name] = printer.shapes["d"]
            yield Statement((), "d[1] <- 0", meaning)
        elif name not in printer.inlined:
            yield from printer.define(name, whole, meaning)

    def _predictor(self, predictor: Predictor) -> Iterator[Statement]:
        printer, named, heterogeneity = self.printer, predictor.named, predictor.heterogeneity
        eta, delta, by_arm = named("eta"), named("delta"), Shape(BY_ARM, len(self.plan.trials.study))
        if not predictor.treated:
            yield from self._defined(eta)
            return
        if heterogeneity and self.plan.solves_risk:
            # Baseline risk then depends on the random effects, so they must stay as the plan has them.
            yield from self._defined(eta)
            return
        mean = named("effect_at_risk" if predictor.risk else "mean_effect")
        yield from self._defined(mean)
        printer.shapes[delta] = by_arm
        if self.plan.absolute:
            assert heterogeneity
            printer.shapes[eta] = by_arm
            precision = f"pow({printer.name(heterogeneity.symbol)}, -2)"
            yield Statement(
                ARMS,
                f"{eta}[i,k] ~ dnorm({printer.element(mean, 'i,k')}, {precision})",
                "Each study's own value.",
            )
            return
        yield from self._differences(
            predictor, f"{printer.element(mean, 'i,k')} - {printer.element(mean, 'i,1')}"
        )
        if not (baselines := predictor.baselines):
            printer.inlined[eta] = delta
            return
        whole = self.equations[eta].formula
        comment = "The predictor of each arm. The baseline is its value in the study's first arm."
        if baselines.averaged.any():
            centre, share = named("centre"), ""
            if not baselines.averaged[baselines.studies].all():
                share = (
                    printer.give(
                        named("averaged"), baselines.averaged, "1 if the baseline is the average of the arms"
                    )
                    + "[i] * "
                )
            printer.shapes[centre] = Shape(BY_STUDY, len(baselines.averaged))
            yield Statement(STUDIES, f"{centre}[i] <- {share}mean({delta}[i,1:na[i]])")
            whole = formula("eta - centre[study]", eta=whole, centre=centre)
            comment = (
                "The predictor of each arm. With the centre taken off, the baseline is the average of a "
                "study's arms, so that its prior favours none of them."
            )
        yield from printer.define(eta, whole, comment)

    def _differences(self, predictor: Predictor, mean: str) -> Iterator[Statement]:
        """`mean` is the mean difference of arm k from arm 1."""
        delta, md, precision, w = map(predictor.named, ("delta", "md", "precd", "w"))
        if not (heterogeneity := predictor.heterogeneity):
            yield Statement(
                ARMS, f"{delta}[i,k] <- {mean}", "Each arm against its study's first. Effects are fixed."
            )
            return
        sd = self.printer.name(heterogeneity.symbol)
        yield Statement(STUDIES, f"{delta}[i,1] <- 0")
        if heterogeneity.structure == "uncorrelated":
            comment = "Each arm against its study's first, with no correlation in a multi-arm trial."
            yield Statement(LATER_ARMS, f"{delta}[i,k] ~ dnorm({mean}, pow({sd}, -2))", comment)
            return
        comment = (
            "Each arm against its study's first, given the earlier arms. Together they have SD "
            f"{sd} and correlation 1/2. Here {w} is how far an arm departs from its mean."
        )
        yield Statement(STUDIES, f"{w}[i,1] <- 0")
        yield Statement(LATER_ARMS, f"{delta}[i,k] ~ dnorm({md}[i,k], {precision}[i,k])", comment)
        yield Statement(LATER_ARMS, f"{md}[i,k] <- {mean} + sum({w}[i,1:(k - 1)]) / (k - 1)")
        yield Statement(LATER_ARMS, f"{precision}[i,k] <- pow({sd}, -2) * 2 * (k - 1) / k")
        yield Statement(LATER_ARMS, f"{w}[i,k] <- {delta}[i,k] - ({mean})")

    def _likelihood(self) -> Iterator[Statement]:
        blocks = [
            BlockText(self.printer, block, f"{block.name}_" if number else "")
            for number, block in enumerate(self.plan.blocks)
        ]
        for block in blocks:
            yield from block.statements()
        yield Statement((), f"{DEVIANCE} <- {' + '.join(block.deviance for block in blocks)}")

    def _vagueness(self) -> Iterator[Statement]:
        if not (term := vagueness(self.plan)):
            return
        printer = self.printer
        for name, datum in term.data.items():
            printer.know(name, datum)
        for equation in term.equations:
            yield from printer.define(*equation)
        yield from printer.helpers()
        loops, at = printer.over(printer.shapes[PENALTY])
        zero = printer.give("vague_zero", np.zeros(printer.shapes[PENALTY].size), "zeros")
        comment = "The density of this observation of 0 is in proportion to that root."
        yield Statement(loops, f"{zero}[{at}] ~ dnorm(0, {PENALTY}[{at}])", comment)

    def _derived(self) -> Iterator[Statement]:
        printer = self.printer
        for quantity in self.plan.derived:
            match quantity.formula:
                case Apply("against_first", (values,)):
                    self.skipped[quantity.symbol] = 1
                    printer.know(
                        "first_node",
                        printer.data["study"]._replace(values=np.zeros(1, int), dimension="node"),
                    )
                    whole = formula("values - values[first_node]", values=values)
                    yield from printer.define(quantity.symbol, whole, "Each treatment against the reference.")
                case whole:
                    yield from printer.define(quantity.symbol, whole)

    def body(self) -> Iterator[str]:
        yield "model {"
        for number, (title, statements) in enumerate(item for item in self.sections.items() if item[1]):
            if number:
                yield ""
            yield from commented(f"---- {title} ----", "  ")
            yield from lines(statements)
        yield "}"
