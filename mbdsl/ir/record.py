"""The base of every IR record."""

import unicodedata
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, InstanceOf, ValidationError

from mbdsl.ir.problems import InputError, Origin, Problem, error, listing, suggest


def _one_line(text: str) -> str:
    if "\n" in text or "\r" in text or "\0" in text:
        raise ValueError("text must be one line, without null characters")
    return text


Line = Annotated[str, AfterValidator(_one_line)]
Label = Annotated[Line, AfterValidator(lambda text: unicodedata.normalize("NFC", text))]


HINTS = {
    "where": 'build a condition with mbdsl.expression("year >= 2000")',
    "value": 'give a number, a distribution, a mapping by option, or mbdsl.expression("...")',
    "dose": 'give words, as in "emax"; for some agents, use dose_for={"A": "linear"}',
    "predict_at_for": 'give a list of doses for each agent, as in {"A": [5, 10]}',
    "formula": 'build it with mbdsl.expression("a * log(1 + x)")',
    "baseline": 'give "pooled", "pooled predictive", a number, a Distribution or a Baseline',
    "distribution": 'write ("uniform", 0, 4) or mbdsl.Distribution.of("normal", 0, variance=1000)',
}


class Record(BaseModel):
    """Frozen and validated. Mistakes raise `InputError`, whether they come from a file or from Python."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True
    )

    origin: InstanceOf[Origin] = Field(default=Origin(), exclude=True, repr=False)

    def __init__(self, /, *unnamed: Any, **fields: Any) -> None:
        if unnamed:
            names = [name for name in type(self).model_fields if name != "origin"]
            raise error(f"{type(self).__name__} takes its fields by name", hint=f"they are {listing(names)}")
        try:
            super().__init__(**fields)
        except ValidationError as invalid:
            origin = fields.get("origin")
            origin = origin if isinstance(origin, Origin) else Origin()
            raise InputError(*(self._problem(detail, origin) for detail in invalid.errors())) from None

    @classmethod
    def _problem(cls, detail: Any, origin: Origin) -> Problem:
        name = str(detail["loc"][0]) if detail["loc"] else cls.__name__
        if detail["type"] == "extra_forbidden":
            fields = [field for field in cls.model_fields if field != "origin"]
            return Problem(f"{cls.__name__} has no field '{name}'", origin, suggest(name, fields))
        if detail["type"] == "too_long":
            return Problem(
                f"the limit on {name} is {detail['ctx']['max_length']}", origin.of(name), "use fewer"
            )
        cause = detail["msg"].removeprefix("Value error, ").replace("Input should", "this should")
        return Problem(f"{name}: {cause[0].lower()}{cause[1:]}", origin.of(name), HINTS.get(name, ""))

    def replace(self, **changes: Any) -> Self:
        """A validated copy with some fields changed."""
        return type(self)(**{**dict(self), **changes})
