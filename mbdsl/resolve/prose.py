"""Conditions in words, and formulas as mathematics, for readers who do not know the language."""

from mbdsl.ir.expression import Binary, Call, Expression, Membership, Name, Number, Text, Unary
from mbdsl.ir.expression_text import ATOM, BINDING, OR, POWER, SIGN, expression_text
from mbdsl.ir.problems import listing

MINUS = "\N{MINUS SIGN}"
VERBS = {
    "==": "was",
    "!=": "was not",
    "<": "was below",
    "<=": "was at most",
    ">": "was above",
    ">=": "was at least",
}
SIGNS = {"+": "+", "-": MINUS, "*": "\N{MULTIPLICATION SIGN}", "/": "/"}
OF_A_STUDY = {
    "study_sum": "the study's total of {}",
    "study_min": "the study's lowest {}",
    "study_max": "the study's highest {}",
    "study_count": "the study's number of different values of {}",
}
FUNCTIONS = {"sqrt": "√({})", "abs": "|{}|", "expit": "logit⁻¹({})"}


def condition_words(node: Expression) -> str:
    """As in "year was at least 1990 and there was a value for age"."""
    match node:
        case Binary(operator="and" | "or"):
            return f" {node.operator} ".join(_clause(side, node.operator) for side in node.operands)
        case Binary() if node.operator in VERBS:
            return f"{formula_words(node.left)} {VERBS[node.operator]} {formula_words(node.right)}"
        case Membership():
            choices = list(map(formula_words, node.choices))
            verb = "was not" if node.negated else "was"
            return f"{formula_words(node.item)} {verb} {listing(choices, 'or', len(choices))}"
        case Unary(operator="not", operand=Call(function="missing") as blank):
            return f"there was a value for {formula_words(blank.arguments[0])}"
        case Unary(operator="not"):
            return f"it was not so that ({condition_words(node.operand)})"
        case Call(function="missing"):
            return f"there was no value for {formula_words(node.arguments[0])}"
        case Call(function="study_any" | "study_all"):
            arms = "some arm" if node.function == "study_any" else "every arm"
            return f"{_clause(node.arguments[0], '')} in {arms} of the study"
    return f"{formula_words(node)} held"


def _clause(node: Expression, joined_by: str) -> str:
    mixed = isinstance(node, Binary) and node.operator in ("and", "or") and node.operator != joined_by
    return f"({condition_words(node)})" if mixed else condition_words(node)


def formula_words(node: Expression, raised: bool = False, at_least: int = OR) -> str:
    """With `raised`, a power is marked as the superscript of an equation."""
    binding = ATOM
    match node:
        case Name():
            text = node.name
        case Number() | Text():
            text = expression_text(node)
        case Unary(operator="-"):
            binding, text = SIGN, MINUS + formula_words(node.operand, raised, SIGN)
        case Binary(operator="^"):
            binding, base = POWER, formula_words(node.left, raised, ATOM)
            if raised:
                text = f"{base}^{{{formula_words(node.right)}}}"
            else:
                text = f"{base}^{formula_words(node.right, at_least=ATOM)}"
        case Binary() if node.operator in SIGNS:
            binding = BINDING[node.operator]
            left, right = (
                formula_words(node.left, raised, binding),
                formula_words(node.right, raised, binding + 1),
            )
            text = f"{left} {SIGNS[node.operator]} {right}"
        case Call() if node.function not in ("missing", "study_any", "study_all"):
            form = (OF_A_STUDY | FUNCTIONS).get(node.function, node.function + "({})")
            text = form.format(", ".join(formula_words(argument, raised) for argument in node.arguments))
        case _:
            text = f"(1 if {condition_words(node)}, and otherwise 0)"
    return text if binding >= at_least else f"({text})"
