"""What can be read off a curve's formula: where it is linear, and which parameters depend on the dose's
unit."""

from collections.abc import Collection
from typing import Literal

from mbdsl.ir.expression import COMPARISONS, Binary, Call, Expression, Membership, Name, Number, Unary

# Each part of a formula is measured in some power of the unit of dose: 1 for an ED50, -1 for a slope. The
# parameters' powers are unknowns, so a Power holds a coefficient for each, and a constant term under DOSE.
Power = dict[str, float]
DOSE = ""
UNKNOWN_EXPONENT = 2**0.5  # stands for any exponent that is not a plain number


def degree(node: Expression, names: Collection[str]) -> Literal[0, 1, 2]:
    """0 if the node is constant in the names, 1 if it is linear in them, else 2."""
    if isinstance(node, Name):
        return 1 if node.name in names else 0
    degrees = [degree(operand, names) for operand in node.operands]
    match node:
        case Unary(operator="-") | Binary(operator="+" | "-"):
            return max(degrees)
        case Binary(operator="*") if 0 in degrees:
            return max(degrees)
        case Binary(operator="/") if degrees[1] == 0:
            return degrees[0]
    return 2 if any(degrees) else 0


def unit_free(formula: Expression, parameters: Collection[str]) -> set[str]:
    """The parameters that stay the same when the unit of dose changes, by dimensional analysis. There are
    none if the formula itself assumes a unit, as log(1 + x) does."""
    equations: list[Power] = []
    equations.append(_power(formula, parameters, equations))
    solved: dict[str, Power] = {}  # by Gauss-Jordan elimination
    for equation in equations:
        for name, value in solved.items():
            equation = _sum(equation, value, -equation.get(name, 0))
        if pivot := next((name for name in equation if name != DOSE), None):
            equation = _sum({}, equation, 1 / equation[pivot])
            solved = {name: _sum(value, equation, -value.get(pivot, 0)) for name, value in solved.items()}
            solved[pivot] = equation
        elif equation:
            return set()
    return {name for name, equation in solved.items() if len(equation) == 1}


def _sum(left: Power, right: Power, times: float = 1) -> Power:
    total = {name: left.get(name, 0) + times * right.get(name, 0) for name in left | right}
    return {name: value for name, value in total.items() if abs(value) > 1e-9}


def _power(node: Expression, parameters: Collection[str], equations: list[Power]) -> Power:
    """The node's power of the unit. Each power that must be 0 for the units to agree, such as that of a
    logarithm's argument, is added to `equations`."""
    if isinstance(node, Name):
        return {node.name if node.name in parameters else DOSE: 1}
    powers = [_power(operand, parameters, equations) for operand in node.operands]
    match node:
        case Binary(operator="*" | "/"):
            return _sum(powers[0], powers[1], 1 if node.operator == "*" else -1)
        case Binary(operator="^"):
            equations.append(powers[1])
            return _sum(
                {}, powers[0], node.right.value if isinstance(node.right, Number) else UNKNOWN_EXPONENT
            )
        case Call(function="sqrt"):
            return _sum({}, powers[0], 0.5)
        case Call(function="exp" | "log" | "logit" | "expit"):
            equations.append(powers[0])
            return {}
    # The rest compare or add their operands. Zero is the same in every unit.
    alike = [p for p, n in zip(powers, node.operands, strict=True) if getattr(n, "value", 1) != 0] or [{}]
    equations += [_sum(alike[0], other, -1) for other in alike[1:]]
    is_test = isinstance(node, Membership) or getattr(node, "operator", "") in COMPARISONS
    return {} if is_test else alike[0]
