"""A decision: options, and the quantities that are worked out for each from the models' draws."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from mbdsl.ir.cohort import TIME, TIME_IN_STATE, Formula, OverTime, Population
from mbdsl.ir.covariates import POPULATION
from mbdsl.ir.decision_checks import check_draws, check_formula
from mbdsl.ir.dependence import DRAWN, TRACE, changes_with_time, needed, reached
from mbdsl.ir.expression import (
    NAME,
    WORD,
    Expression,
    FromModel,
)
from mbdsl.ir.expression_text import quoted
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, choose, listing, nearest
from mbdsl.ir.record import Label, Record
from mbdsl.ir.terms import FromFile, Total

MAX_OPTIONS, MAX_QUANTITIES, MAX_THRESHOLDS, MAX_TOGETHER = 100, 500, 20, 100
ECONOMIC = ("cost", "benefit")
CLOCK = {"horizon": "horizon 30 years", "cycle": "cycle 1 month", "discount": "discount 0.035"}


class Quantity(Record):
    """`name = value`, or `name ~ value` if that is a distribution or a table of them. A distribution of
    several inputs draws its `companions` too."""

    name: str
    value: Formula
    companions: Annotated[tuple[str, ...], Field(max_length=MAX_TOGETHER - 1)] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *self.companions)

    @property
    def uncertain(self) -> bool:
        return any(isinstance(node, DRAWN) for node in self.value.walk())


class Solve(Record):
    """Asks for the value of a `quantity`, such as a price, at which an `option` meets each threshold."""

    quantity: str
    option: Label


class Decision(OverTime):
    """`quantities` may be a mapping from a name, or a tuple of names, to a number, an expression, a
    distribution or a table of those. `treatments` gives the treatment of each option that has another name,
    and `solve` may map an option to the name of its price."""

    name: str = "decision"
    options: Annotated[tuple[Label, ...], Field(max_length=MAX_OPTIONS)] = ()
    treatments: tuple[tuple[Label, Label], ...] = ()
    quantities: Annotated[tuple[Quantity, ...], Field(max_length=MAX_QUANTITIES)] = ()
    thresholds: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1e15)], ...], Field(max_length=MAX_THRESHOLDS)
    ] = ()
    solve: Annotated[tuple[Solve, ...], Field(max_length=MAX_OPTIONS)] = ()
    population: Population | None = None
    target: Label | None = None  # the population, of its models, that it is for

    @field_validator("quantities", mode="before")
    @classmethod
    def _from_mapping(cls, value: Any) -> Any:
        if not isinstance(value, Mapping):
            return value
        names = (key if isinstance(key, tuple) and key else (key,) for key in value)
        return [
            Quantity(name=first, companions=tuple(others), value=each)
            for (first, *others), each in zip(names, value.values(), strict=True)
        ]

    @field_validator("treatments", mode="before")
    @classmethod
    def _from_pairs(cls, value: Any) -> Any:
        return list(value.items()) if isinstance(value, Mapping) else value

    @field_validator("solve", mode="before")
    @classmethod
    def _from_prices(cls, value: Any) -> Any:
        return (
            [Solve(option=k, quantity=v) for k, v in value.items()] if isinstance(value, Mapping) else value
        )

    @field_validator("thresholds", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, Real) else value

    @field_validator("population", mode="before")
    @classmethod
    def _from_number(cls, value: Any) -> Any:
        return Population(patients=float(value)) if isinstance(value, Real) else value

    @model_validator(mode="after")
    def _valid(self) -> Self:
        problems, names = Problems(), self.names
        self._check_outline(problems)
        self._check_settings(problems)
        self.check_clock(problems)
        self.check_states(problems)
        for quantity in self.quantities:
            check_draws(quantity.value, len(quantity.names), problems)
        for root in self.movements:
            check_draws(root, 0, problems)
        for root in self.formulas:
            with problems.gather():
                check_formula(root, [*names, *self._moving], self.options, self.states, problems)
        try:
            self.in_order()
        except CycleError as cycle:
            circle = cycle.args[1][:0:-1]
            path = " needs ".join([*circle, circle[0]])
            lines = (self[name].origin for name in circle if name in names)
            hint = (
                "a transition or a starting share cannot depend on a state or a total"
                if TRACE in circle
                else "define one of them outright"
            )
            problems.add(f"these go round in a circle: {path}", next(lines, self.origin.of("states")), hint)
        else:
            self._check_times(problems)
        problems.check()
        return self

    def __getitem__(self, name: str) -> Quantity:
        return next(quantity for quantity in self.quantities if name in quantity.names)

    @property
    def names(self) -> list[str]:
        """Of the quantities."""
        return [name for quantity in self.quantities for name in quantity.names]

    @property
    def formulas(self) -> list[Expression]:
        """Of the quantities, the starting shares and the transitions."""
        return [*(quantity.value for quantity in self.quantities), *self.movements]

    @property
    def economic(self) -> bool:
        return set(ECONOMIC) <= set(self.names)

    @property
    def files(self) -> list[FromFile]:
        return [node for root in self.formulas for node in root.walk() if isinstance(node, FromFile)]

    def leaves(self) -> list[str]:
        """The quantities that no other line uses, apart from cost and benefit."""
        used = {*ECONOMIC, *(node.name for root in self.formulas for node in root.names())}
        # Some of the inputs that are drawn together may be idle, as the chance of staying is.
        return [name for q in self.quantities if used.isdisjoint(q.names) for name in q.names]

    def in_order(self) -> list[Quantity]:
        """The quantities, each after those that it is worked out from."""
        needs = {name: list(needed(q.value)) for q in self.quantities for name in q.names}
        needs |= {TRACE: [name for root in self.movements for name in needed(root)]}
        needs |= {state: [TRACE] for state in self.states if state not in needs}
        first = {quantity.name: quantity for quantity in self.quantities}
        for quantity in self.quantities:
            needs |= {name: [quantity.name] for name in quantity.companions if name not in first}
        return [first[name] for name in TopologicalSorter(needs).static_order() if name in first]

    @property
    def _moving(self) -> tuple[str, ...]:
        """Without a horizon, `t` is free to be the name of a quantity."""
        if self.states:
            return (TIME, TIME_IN_STATE, *self.states)
        return (TIME,) if self.horizon else ()

    def timed(self) -> set[str]:
        """Every name whose value changes with time."""
        names = set(self._moving)
        for quantity in self.in_order() if names else ():
            if changes_with_time(quantity.value, names):
                names.update(quantity.names)
        return names

    def treatment(self, node: FromModel, option: str) -> str:
        """What an `effect` or a `response` looks up for an option."""
        return node.of or dict(self.treatments).get(option, option)

    def uses(self) -> list[tuple[FromModel, str]]:
        """Each `effect` or `response`, with each option that it is needed for."""
        return [
            (node, option)
            for root in self.formulas
            for node, options in reached(root, self.options)
            if isinstance(node, FromModel)
            for option in options
        ]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(node.model for node, _ in self.uses()))

    def _check_outline(self, problems: Problems) -> None:
        names, leaves = self.names, self.leaves()
        if not WORD.fullmatch(self.name):
            problems.add(f"the decision name '{self.name}' is not one word", self.origin, "use letters and _")
        for word, stated in (("options", self.options), ("threshold", self.thresholds)):
            if word in leaves and (self.economic or (word == "options" and not stated)):
                problems.add(f"this makes {word} a quantity", self[word].origin, "leave out the = sign")
            elif len(set(stated)) < len(stated):
                problems.add(f"'{word}' lists something twice", self.origin.of(word), "list each once")
        if not (self.options or "options" in leaves):
            problems.add(
                f"decision '{self.name}' has no options", self.origin, "add a line such as: options A, B"
            )
        if not names:
            problems.add(
                f"decision '{self.name}' works nothing out",
                self.origin,
                "add a line such as: gain = effect(main)",
            )
        missing = [name for name in ECONOMIC if name not in names]
        if len(missing) == 1 or (missing and self.thresholds):
            hint = f"define {listing(missing)}"
            if near := nearest(missing[0], names):
                hint += f"; did you mean '{near}'?"
            cause = f"decision '{self.name}' has no {listing(missing, 'or')}, which cost-effectiveness needs"
            problems.add(cause, self.origin, hint)
        seen: dict[str, list[str]] = {}
        for quantity, name in ((q, name) for q in self.quantities for name in q.names):
            twins = seen.setdefault(name.casefold(), [])
            if name in twins or not NAME.fullmatch(name):
                both = sorted((self[name], quantity), key=lambda each: len(each.companions))
                if name in twins and both[1].companions:
                    cause = f"{name} is drawn together with others, and cannot be replaced alone"
                    problems.add(cause, both[0].origin, f"state all of {listing(both[1].names)} again")
                else:
                    problems.add(f"'{name}' is not a new name of one word", quantity.origin, "rename it")
            elif twins and name in leaves:
                cause = f"nothing uses {name}, which differs from {twins[0]} only in case"
                problems.add(cause, quantity.origin, "spell them alike")
            elif name in self._moving:
                meaning = "a state" if name in self.states else "a time in a decision that has a horizon"
                problems.add(
                    f"{name} is {meaning}, and cannot be a quantity too", quantity.origin, "rename it"
                )
            twins.append(name)

    def _check_settings(self, problems: Problems) -> None:
        leaves, names = self.leaves(), self.names
        totals = any(isinstance(node, Total) for root in self.formulas for node in root.walk())
        if totals or self.horizon or self.cycle or self.states:
            for word in (*CLOCK, "count", "population"):
                if word in leaves:
                    hint = f"write it as in: {CLOCK[word]}" if word in CLOCK else "leave out the = sign"
                    problems.add(f"this makes {word} a quantity, which nothing uses", self[word].origin, hint)
                elif word in CLOCK and getattr(self, word) is None:
                    cause = f"decision '{self.name}' runs over time, but has no {word}"
                    problems.add(cause, self.origin, f"add a line such as: {CLOCK[word]}")
        elif self.population and self.population.years and self.discount is None:
            hint = f"add a line such as: {CLOCK['discount']}"
            problems.add("the patients of later years need a discount", self.origin.of("population"), hint)
        elif self.discount is not None and not (self.population and self.population.years):
            hint = "it applies to total(...), and to a population over several years"
            problems.add("nothing here is discounted", self.origin.of("discount"), hint)
        if self.population and not self.economic:
            cause = "a population scales the value of information, which needs cost and benefit"
            problems.add(cause, self.origin.of("population"), "define them")
        for option, _ in self.treatments:
            with problems.gather():
                choose(option, self.options, "option", self.origin.of("options"))
        for each in self.solve:
            with problems.gather():
                choose(each.quantity, names, "quantity", each.origin.of("quantity"))
                choose(each.option, self.options, "option", each.origin.of("option"))
                if not self.thresholds or len(self.options) < 2:
                    cause = "there is nothing to solve for without a threshold and a second option"
                    problems.add(cause, each.origin, "add a line such as: threshold 30000")

    def _check_times(self, problems: Problems) -> None:
        timed = self.timed()
        for each in (each for each in self.solve if each.quantity in timed or each.quantity in ECONOMIC):
            cause = f"{each.quantity} is not a single number that cost or benefit is worked out from"
            problems.add(cause, each.origin.of("quantity"), "give the price a line of its own")
        for share in (share for share in self.start if changes_with_time(share.value, timed)):
            problems.add(
                "a starting share cannot change with time", share.origin, "give its value at the start"
            )
        for total in (node for root in self.formulas for node in root.walk() if isinstance(node, Total)):
            if total.discount is not None and changes_with_time(total.discount, timed):
                hint = "write total(x * weight, discount = 0), with a weight that depends on t"
                problems.add("a discount cannot change with time", total.discount.origin, hint)
        for quantity in (quantity for quantity in self.quantities if quantity.name in timed):
            if quantity.uncertain:
                hint = "draw its parameters on lines of their own, and bring in the time after that"
                problems.add("an input is drawn once, so it cannot change with time", quantity.origin, hint)
            elif quantity.name in ECONOMIC:
                cause = f"{quantity.name} changes with time, and must be one number for the whole horizon"
                problems.add(cause, quantity.origin, "sum it with total(...)")

    def check_models(self, models: Mapping[str, Model], problems: Problems) -> None:
        anchor: Model | None = None
        for node in {id(node): node for node, _ in self.uses()}.values():
            with problems.gather():
                choose(node.model, models, "model", node.origin.of("model"))
                model = models[node.model]
                if model.consistency != "assumed":
                    cause = f"model '{model.name}' has unrelated mean effects, so no effect for each option"
                    problems.add(cause, node.origin, "use a model that assumes consistency")
                elif model.reference is None:
                    cause = (
                        f"model '{model.name}' does not state its reference, which could change with the data"
                    )
                    problems.add(cause, node.origin, "add 'reference LABEL' to it")
                elif (
                    self.target is None
                    and model.populations[1:]
                    and model.covariates
                    and POPULATION not in dict(model.predict_with)
                ):
                    cause = f"model '{model.name}' has several populations, and this decision names none"
                    problems.add(
                        cause, self.origin, f"add as in: population {quoted(model.populations[0].name)}"
                    )
                elif node.function != "effect" and not model.baseline:
                    forms = (
                        "'baseline from STUDY'" if model.has_times else "'baseline pooled' or 'baseline 0.12'"
                    )
                    hint = f"add {forms} to it"
                    problems.add(
                        f"model '{model.name}' has no baseline, so no absolute outcome", node.origin, hint
                    )
                elif node.function == "effect" and node.versus is None:
                    anchor = anchor or model
                    if anchor.reference != model.reference:
                        cause = (
                            f"model '{model.name}' has the reference {model.reference}, but "
                            f"'{anchor.name}' has {anchor.reference}"
                        )
                        problems.add(
                            cause,
                            node.origin,
                            "give them the same one, or write effect(MODEL, versus = LABEL)",
                        )
