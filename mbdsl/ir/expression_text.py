"""Expressions, labels and names as a spec writes them."""

from mbdsl.ir.data import FILE_SETTINGS
from mbdsl.ir.expression import (
    COMPARISONS,
    NAME,
    WORD,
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
from mbdsl.ir.terms import Entering, FileDraws, FromFile, Joint, Lookup, Total, Vector

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)
BINDING = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "^": POWER}
BINDING |= dict.fromkeys(COMPARISONS, COMPARISON)


def quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, mark * 2) + mark


def label_text(label: str) -> str:
    return label if WORD.fullmatch(label) else quoted(label)


def column_text(name: str) -> str:
    return name if NAME.fullmatch(name) and name not in ("not", "none") else quoted(name, "`")


def value_text(value: float | str) -> str:
    return quoted(value) if isinstance(value, str) else number_text(value)


def expression_text(node: Expression, at_least: int = OR) -> str:
    """Print an expression, in brackets if it binds less tightly than its place needs."""
    binding = ATOM
    match node:
        case Number():
            text = node.spelling
        case Text():
            text = quoted(node.value)
        case Name():
            text = column_text(node.name)
        case Call():
            text = f"{node.function}({', '.join(map(expression_text, node.arguments))})"
        case Table():
            text = f"{{ {', '.join(f'{label_text(k)}: {expression_text(v)}' for k, v in node.entries)} }}"
        case FromModel():
            named = {"of": node.of, "versus": node.versus, "cutoff": node.cutoff}
            rest = "".join(f", {k} = {label_text(v)}" for k, v in named.items() if v is not None)
            rest += "".join(f", {k} = {expression_text(v)}" for k, v in node.settings.items())
            text = f"{node.function}({node.model}{rest})"
        case Total():
            discount = "" if node.discount is None else f", discount = {expression_text(node.discount)}"
            text = f"total({expression_text(node.value)}{discount})"
        case Entering():
            text = f"entering({node.state})"
        case Vector():
            text = f"[{', '.join(map(expression_text, node.items))}]"
        case Lookup():
            keys = (f"{column_text(name)} = {expression_text(value)}" for name, value in node.by)
            text = _file_text("lookup", node, column_text(node.column), *keys)
        case FileDraws():
            text = _file_text("draws", node, *map(column_text, node.columns))
        case Random() | Joint():
            names = [""] * (len(node.arguments) - len(node.keywords)) + [
                f"{name} = " for name in node.keywords
            ]
            given = (name + expression_text(value) for name, value in zip(names, node.arguments, strict=True))
            text = f"{node.family}({', '.join(given)})"
        case Unary():
            binding, sign = (NOT, "not ") if node.operator == "not" else (SIGN, "-")
            text = sign + expression_text(node.operand, binding)
        case Membership():
            binding, operator = COMPARISON, "not in" if node.negated else "in"
            choices = ", ".join(map(expression_text, node.choices))
            text = f"{expression_text(node.item, SUM)} {operator} [{choices}]"
        case Binary():
            binding = BINDING[node.operator]
            left, right = {POWER: (ATOM, SIGN), COMPARISON: (SUM, SUM)}.get(binding, (binding, binding + 1))
            text = f"{expression_text(node.left, left)} {node.operator} {expression_text(node.right, right)}"
        case _:
            raise TypeError(node)
    return text if binding >= at_least else f"({text})"


def _file_text(function: str, node: FromFile, *arguments: str) -> str:
    settings = (
        f"{name} = {quoted(value)}" for name in FILE_SETTINGS if (value := getattr(node, name)) is not None
    )
    return f"{function}({', '.join([quoted(node.path), *arguments, *settings])})"
