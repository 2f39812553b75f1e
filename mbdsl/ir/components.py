"""The `components` statement, and whether the statements that need it have it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from mbdsl.ir.problems import Problems, error
from mbdsl.ir.record import Label, Record

if TYPE_CHECKING:
    from mbdsl.ir.model import Model

COMPONENT, INTERACTION = "component", "interaction"  # the names of their parameters
PAIRS = "pairs"  # `interaction pairs` stands for every two components that are given together
CONTROL = "control"  # the label of an arm that has none of the columns' components
MAX_COMPONENTS, MAX_INTERACTIONS = 500, 1000
# The fields of a model that mean nothing without components, and their statements.
ABOUT_COMPONENTS = {
    "inactive": "inactive",
    "interactions": "interaction",
    "component_classes": "class",
    "predict_combinations": "predict at",
}


class Components(Record):
    """Treatments are sums of parts. Their labels are split at `separator` or, with `columns`, each of those
    says which arms have one part. The columns that are also in `doses` give its dose."""

    separator: Label = "+"
    columns: Annotated[tuple[Label, ...], Field(max_length=MAX_COMPONENTS)] = ()
    doses: tuple[Label, ...] = ()

    @field_validator("doses")
    @classmethod
    def _as_set(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(columns)))

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if not self.separator.strip() or "@" in self.separator:
            hint = 'give the text that joins the parts of a label, as in components "+"'
            raise error(f"labels cannot be split at '{self.separator}'", self.origin, hint)
        if self.columns and self.separator != "+":
            raise error("components come from labels or from columns", self.origin, "give only one")
        for column in set(self.doses) - set(self.columns):
            raise error(f"{column} is among the doses, but not the columns", self.origin, "list it in both")
        for i, column in enumerate(self.columns):
            origin = self.origin.of(column)
            if column.casefold() in map(str.casefold, self.columns[:i]):
                raise error(f"the component {column} is listed twice", origin, "remove one")
            if "+" in column or "@" in column:
                cause = f"+ and @ join parts and doses in a label, so a component cannot be called {column}"
                raise error(cause, origin, "rename the column")
            if column.casefold() == CONTROL:
                cause = f"an arm with no components is called {CONTROL}, so no component can be"
                raise error(cause, origin, "leave this column out, or rename it")
        return self


def as_components(value: Any) -> Any:
    """From Python, text is the separator, and a list has the columns."""
    if isinstance(value, str):
        return Components(separator=value)
    return Components(columns=tuple(value)) if isinstance(value, list | tuple) and value else value


def inactive_parts(model: "Model") -> frozenset[str]:
    from_columns = model.components and model.components.columns
    return frozenset([*model.inactive, CONTROL] if from_columns else model.inactive)


def check_components(model: "Model", problems: Problems) -> None:
    if INTERACTION in model.effect_parameters and model.sharing(INTERACTION).by_class:
        problems.add("interactions have no classes", model.origin, "remove 'within class'")


def unused_parts(models: Sequence["Model"]) -> Problems:
    """A model without components may inherit these statements, but some model must have a use for them."""
    problems = Problems()
    if any(model.components for model in models):
        return problems
    for model in models:
        for field, word in ABOUT_COMPONENTS.items():
            if getattr(model, field):
                cause = f"this '{word}' is about components, and no model has any"
                problems.add(cause, model.origin.of(field), 'add a line such as components "+"')
    return problems
