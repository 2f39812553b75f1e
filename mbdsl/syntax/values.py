"""Parse trees to the values inside statements: expressions, numbers, labels and distributions."""

import math
import operator
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from lark import Token

from mbdsl.ir.expression import (
    FUNCTIONS,
    STUDY_FUNCTIONS,
    Binary,
    Call,
    Expression,
    FromModel,
    Membership,
    Name,
    Number,
    Random,
    Table,
    Text,
    Unary,
    number_text,
)
from mbdsl.ir.priors import FAMILIES, WRITTEN, Distribution
from mbdsl.ir.problems import Origin, choose, error, nearest
from mbdsl.ir.published import PUBLISHED
from mbdsl.ir.terms import Vector
from mbdsl.syntax.parser import Node, Source
from mbdsl.syntax.terms import TERMS

CONSTANT_OPERATIONS: dict[str, Callable[..., float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
    "exp": math.exp,
    "log": math.log,
    "sqrt": math.sqrt,
    "logit": lambda p: math.log(p / (1 - p)),
}


def unquote(token: Token) -> str:
    if token.type not in ("TEXT", "COLUMN"):
        return str(token)
    return token[1:-1].replace(token[0] * 2, token[0])


def build_expression(tree: Node, source: Source) -> Expression:
    if tree.data == "dosed":
        raise error("a number is needed here", source.origin(tree))
    # Bottom up, without recursion: the IR refuses deep nesting before Python's stack could.
    built: dict[int, Expression] = {}
    for node in tree.iter_subtrees():
        parts: list[Any] = [built.get(id(child), child) for child in node.children]
        origin = source.origin(node)
        result: Expression
        match node.data:
            case "number":
                if math.isinf(float(parts[0])):
                    raise error("this number is too large", origin)
                result = Number(value=float(parts[0]), spelling=str(parts[0]), origin=origin)
            case "text":
                result = Text(value=unquote(parts[0]), origin=origin)
            case "name":
                result = Name(name=unquote(parts[0]), origin=origin)
            case "unary":
                result = Unary(operator=parts[0].value, operand=parts[1], origin=origin)
            case "binary":
                result = Binary(operator=parts[1].value, left=parts[0], right=parts[2], origin=origin)
            case "membership":
                item, negated, *choices = parts
                result = Membership(item=item, choices=tuple(choices), negated=bool(negated), origin=origin)
            case "table":
                entries = ((build_label(entry.children[0]), built[id(entry.children[1])]) for entry in parts)
                result = Table(entries=tuple(entries), origin=origin)
            case "vector":
                result = Vector(items=tuple(parts), origin=origin)
            case "call" if parts[0] in ("effect", "response", "survival"):
                result = _from_model(node, source)
            case "call" if parts[0] in TERMS:
                values, named = _arguments(node.children[1:], source)
                given = [built[id(value)] for value in values], {k: built[id(v)] for k, v in named.items()}
                result = TERMS[parts[0]](*given, origin)
            case "call":
                origin = source.origin(node, **dict.fromkeys(("function", "family"), source.origin(parts[0])))
                values, named = _arguments(node.children[1:], source)
                arguments = tuple(built[id(argument)] for argument in (*values, *named.values()))
                if named or parts[0] in (*WRITTEN, "dnorm"):
                    result = Random(
                        family=parts[0].value, arguments=arguments, keywords=tuple(named), origin=origin
                    )
                elif (near := nearest(parts[0], [*FUNCTIONS, *STUDY_FUNCTIONS, *TERMS])) in TERMS:
                    raise error(
                        f"unknown function '{parts[0]}'", origin.of("function"), f"did you mean '{near}'?"
                    )
                else:
                    result = Call(function=parts[0].value, arguments=arguments, origin=origin)
            case _:
                continue
        built[id(node)] = result
    return built[id(tree)]


def _from_model(tree: Any, source: Source) -> FromModel:
    function, *rest = tree.children
    values, named = _arguments(rest, source, labels=True)
    wanted = "cutoff" if function == "response" else "versus"
    settings = ("time", "wanes", "gone", "floor") if function == "survival" else ("time",)
    if [value.data for value in values] != ["name"] or set(named) - {wanted, "of", *settings}:
        hint = f"write {function}(MODEL) or {function}(MODEL, {wanted} = LABEL)"
        if function == "survival":
            hint = "write survival(MODEL), or as in survival(MODEL, wanes = 3, gone = 5, floor = RATE)"
        raise error(f"{function} takes the name of a model", source.origin(tree), hint)
    fields: dict[str, Any] = {
        name: build_expression(named.pop(name), source) for name in settings if name in named
    }
    for name, label in named.items():
        if label.data not in ("dosed", "name", "number", "text"):
            raise error("a label is needed here", source.origin(label), 'put it in quotes, as in "t-PA"')
        fields[name] = build_label(label) if label.data == "dosed" else unquote(label.children[0])
    origin = source.origin(tree, model=source.origin(values[0]))
    return FromModel(function=function.value, model=unquote(values[0].children[0]), origin=origin, **fields)


THOUSANDS = {
    "threshold": r"[0-9]{1,3},[0-9]{3}(\.[0-9]*)?|[0-9]{1,3}, *0[0-9]{2}",
    "predict_at": r"[0-9],[0-9]{3}|[0-9]{1,3},0[0-9]{2}",
    **dict.fromkeys(("quantity", "start", "transition"), r"[0-9]{1,3},0[0-9]{2}"),
}


def one_number_or_two(text: str, statement: str) -> bool:
    """Whether the text ends in something like 30,000, in a statement where a comma also separates values."""
    return statement in THOUSANDS and bool(re.search(rf"(?<![\w.])({THOUSANDS[statement]})$", text))


def check_thousands(tree: Node, source: Source, statement: str) -> None:
    """In a list, 30,000 would be read as 30 and 0."""
    for number in tree.find_data("number"):
        place = source.origin(number)
        if one_number_or_two(place.text[: place.column - 1 + place.width], statement):
            hint = "write thousands with no separator, or put a space after the comma"
            raise error("this could be one number or two", place, hint)


def build_number(tree: Node, source: Source) -> float:
    """A constant, which may be worked out: `log(50)`, `1 / 3`."""
    expression = build_expression(tree, source)
    try:
        value = _constant(expression)
    except (ValueError, ArithmeticError):
        value = math.nan
    if not math.isfinite(value):
        raise error("this does not work out to a finite number", expression.origin)
    return value


def _constant(node: Expression) -> float:
    match node:
        case Number():
            return node.value
        case Unary(operator="-"):
            return -_constant(node.operand)
        case Binary(operator=name) | Call(function=name) if name in CONSTANT_OPERATIONS:
            return CONSTANT_OPERATIONS[name](*map(_constant, node.operands))
    raise error("a number is needed here", node.origin, "arithmetic, exp, log, sqrt and logit may be used")


def build_label(tree: Any) -> str:
    name, dose = tree.children
    return unquote(name) + ("" if dose is None else f"@{number_text(float(dose))}")


def _arguments(trees: list[Any], source: Source, labels: bool = False) -> tuple[list[Any], dict[str, Any]]:
    """The arguments without a name, and those with one."""
    values, named = [], {}
    for argument in trees:
        if argument.data == "keyword":
            name, value = argument.children
            if unquote(name) in named:
                raise error(f"'{name}' is given twice", source.origin(name), "remove one of them")
            if value.data == "dosed" and not labels:
                raise error("a number is needed here", source.origin(value))
            named[unquote(name)] = value
        elif named:
            raise error("an argument without a name must come before those with one", source.origin(argument))
        else:
            values.append(argument)
    return values, named


def build_distribution(tree: Any, source: Source) -> Distribution:
    family, *arguments = tree.children
    if family in PUBLISHED:
        setting = [unquote(part.children[0]) if part.data in ("text", "name") else None for part in arguments]
        places: dict[object, Origin] = dict(enumerate(map(source.origin, arguments)))
        return Distribution.from_paper(str(family), setting, replace(source.origin(tree), parts=places))
    if family not in (*FAMILIES, "dnorm"):
        choose(family, [*FAMILIES, *PUBLISHED], "distribution", source.origin(family))
    values, named = _arguments(arguments, source)
    return Distribution.stated(
        str(family),
        [build_number(value, source) for value in values],
        {name: build_number(value, source) for name, value in named.items()},
        source.origin(tree, family=source.origin(family)),
    )
