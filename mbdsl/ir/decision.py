"""A decision: options, and the quantities that are worked out for each from the models' draws."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from mbdsl.ir.expression import (
    NAME,
    WORD,
    Call,
    Expression,
    FromModel,
    Operand,
    Random,
    Table,
    Text,
    check_by_row,
    check_logic,
    operand,
)
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution
from mbdsl.ir.problems import Problems, choose, listing, nearest, suggest
from mbdsl.ir.record import Label, Record

MAX_OPTIONS, MAX_QUANTITIES, MAX_THRESHOLDS = 100, 500, 20
ECONOMIC = ("cost", "benefit")


class Quantity(Record):
    """`name = value`, or `name ~ value` if that is a distribution or a table of them."""

    name: str
    value: Operand

    @field_validator("value", mode="before")
    @classmethod
    def _from_python(cls, value: Any) -> Any:
        if isinstance(value, Mapping):
            return Table(entries=tuple((label, cls._from_python(entry)) for label, entry in value.items()))
        if isinstance(value, tuple) and value:
            value = Distribution.of(*value)
        if isinstance(value, Distribution):
            return Random(family=value.family, arguments=tuple(map(operand, value.arguments)))
        return operand(float(value)) if isinstance(value, Real) else value

    @property
    def uncertain(self) -> bool:
        return any(isinstance(node, Random) for node in self.value.walk())

    def reached(self, option: str) -> Iterator[Expression]:
        """The nodes that one option's value needs."""
        pending: list[Expression] = [self.value]
        while pending:
            node = pending.pop()
            yield node
            if isinstance(node, Table):
                pending += [value for label, value in node.entries if label == option]
            else:
                pending += node.operands


class Decision(Record):
    """`quantities` may be a mapping from name to a number, an expression, a distribution or a table of
    those."""

    name: str = "decision"
    options: Annotated[tuple[Label, ...], Field(max_length=MAX_OPTIONS)] = ()
    quantities: Annotated[tuple[Quantity, ...], Field(max_length=MAX_QUANTITIES)] = ()
    thresholds: Annotated[
        tuple[Annotated[float, Field(ge=0, le=1e15)], ...], Field(max_length=MAX_THRESHOLDS)
    ] = ()

    @field_validator("quantities", mode="before")
    @classmethod
    def _from_mapping(cls, value: Any) -> Any:
        return [Quantity(name=k, value=v) for k, v in value.items()] if isinstance(value, Mapping) else value

    @field_validator("thresholds", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [value] if isinstance(value, Real) else value

    @model_validator(mode="after")
    def _valid(self) -> Self:
        problems = Problems()
        self._check_outline(problems)
        for quantity in self.quantities:
            with problems.gather():
                self._check_quantity(quantity, problems)
        try:
            self.in_order()
        except CycleError as cycle:
            names = cycle.args[1][:0:-1]
            path = " needs ".join([*names, names[0]])
            problems.add(
                f"these go round in a circle: {path}", self[names[0]].origin, "define one of them outright"
            )
        problems.check()
        return self

    def _check_outline(self, problems: Problems) -> None:
        names, leaves = [quantity.name for quantity in self.quantities], self.leaves()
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
        for i, quantity in enumerate(self.quantities):
            twin = next((name for name in names[:i] if name.casefold() == quantity.name.casefold()), "")
            if twin and quantity.name in leaves:
                problems.add(
                    f"nothing uses {quantity.name}, which differs from {twin} only in case",
                    quantity.origin,
                    "spell them alike",
                )
            elif quantity.name in names[:i] or not NAME.fullmatch(quantity.name):
                problems.add(f"'{quantity.name}' is not a new name of one word", quantity.origin, "rename it")

    def _check_quantity(self, quantity: Quantity, problems: Problems) -> None:
        names, root = [other.name for other in self.quantities], quantity.value
        check_by_row(root)
        drawn = root.operands if isinstance(root, Table) else (root,)
        for name in (name for name in root.names() if name.name not in names):
            hint = "for a value by option, write { A: 1, B: 2 }" if name.name in self.options else ""
            problems.add(f"unknown name '{name.name}'", name.origin, hint or suggest(name.name, names))
        for node in root.walk():
            if isinstance(node, Table) and (
                lacking := [o for o in self.options if o not in dict(node.entries)]
            ):
                hint = "give a value for each option"
                unknown = [label for label, _ in node.entries if label not in self.options]
                if near := nearest(lacking[0], unknown):
                    hint += f"; check '{near}'"
                problems.add(f"this table leaves out {listing(lacking)}", node.origin, hint)
            elif isinstance(node, Random) and not any(node is part for part in drawn):
                hint = "give it a line of its own, as in: price ~ gamma(mean = 100, sd = 10)"
                problems.add("a distribution cannot be part of a formula", node.origin, hint)
            elif isinstance(node, Text) or (isinstance(node, Call) and node.function == "missing"):
                problems.add(
                    "a decision works on numbers alone",
                    node.origin,
                    "for a value by option, write { A: 1, B: 2 }",
                )
        check_logic(root)

    def __getitem__(self, name: str) -> Quantity:
        return next(quantity for quantity in self.quantities if quantity.name == name)

    @property
    def economic(self) -> bool:
        return set(ECONOMIC) <= {quantity.name for quantity in self.quantities}

    def leaves(self) -> list[str]:
        """The quantities that no other quantity uses, apart from cost and benefit."""
        used = {*ECONOMIC, *(node.name for quantity in self.quantities for node in quantity.value.names())}
        return [quantity.name for quantity in self.quantities if quantity.name not in used]

    def in_order(self) -> list[Quantity]:
        """The quantities, each after those that it is worked out from."""
        by_name = {quantity.name: quantity for quantity in self.quantities}
        needs = {name: [node.name for node in quantity.value.names()] for name, quantity in by_name.items()}
        return [by_name[name] for name in TopologicalSorter(needs).static_order() if name in by_name]

    def uses(self) -> list[tuple[FromModel, str]]:
        """Each `effect` or `response`, with each option that it is needed for."""
        return [
            (node, option)
            for quantity in self.quantities
            for option in self.options
            for node in quantity.reached(option)
            if isinstance(node, FromModel)
        ]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(node.model for node, _ in self.uses()))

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
                elif node.function == "response" and not model.baseline:
                    hint = "add 'baseline pooled' or 'baseline 0.12' to it"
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
