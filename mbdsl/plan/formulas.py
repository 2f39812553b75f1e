"""Formulas over named arrays. Every equation of a model is one, and each back end reads the same ones.

A formula is plain data: an operation and its operands. `evaluate` works it out with NumPy, and
`mbdsl.emit` prints it for JAX. Both look its operations up in the one table below.
"""

import ast
import threading
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from mbdsl.data.arithmetic import OPERATIONS as ARITHMETIC
from mbdsl.data.arithmetic import Array
from mbdsl.plan import within


class Apply(NamedTuple):
    operation: str
    operands: tuple["Formula", ...]


# Text is the name of a variable, of an array of data, or of an earlier equation.
Formula: TypeAlias = Apply | str | float


class Equation(NamedTuple):
    name: str
    formula: Formula
    meaning: str = ""  # printed above it in the program


class Operation(NamedTuple):
    """With NumPy, the last axis runs over an array's own elements, and any others over draws."""

    numpy: Callable[..., Array]
    printed: str  # for JAX, with A, B and C for the operands, or ALL for the list of them


def _sum_by(values: Array, group: Array, size: Array) -> Array:
    values = np.broadcast_to(values, np.broadcast_shapes(np.shape(values), group.shape))
    totals = np.zeros((*values.shape[:-1], int(size)))
    order = np.argsort(group, kind="stable")
    present, starts = np.unique(group[order], return_index=True)
    totals[..., present] = np.add.reduceat(values[..., order], starts, axis=-1)
    return totals


def _join(*parts: Array) -> Array:
    vectors = [np.atleast_1d(part) for part in parts]
    draws = np.broadcast_shapes(*(vector.shape[:-1] for vector in vectors))
    return np.concatenate([np.broadcast_to(v, (*draws, v.shape[-1])) for v in vectors], axis=-1)


def _log_ndtr(x: Array) -> Array:
    from scipy import special  # Slow to import, and only the probit link needs it.

    return np.asarray(special.log_ndtr(x))


def _probit(p: Array) -> Array:
    from scipy import special

    return np.asarray(special.ndtri(p))


def _log_gamma(x: Array) -> Array:
    from scipy import special

    return np.asarray(special.gammaln(x))


def _log_odds(log_p: Array) -> Array:
    log_p = np.minimum(log_p, -1e-130)
    return np.asarray(log_p - np.log(-np.expm1(log_p)))


def _expected_events(log_rate: Array, time: Array, most: Array) -> Array:
    return np.asarray(np.exp(np.clip(log_rate + np.log(time), -299, np.log(most))))


OPERATIONS = {
    **{sign: Operation(ARITHMETIC[sign], f"A {sign} B") for sign in "+-*/"},
    **{
        test: Operation(ARITHMETIC[test], f"1.0 * (A {test} B)")
        for test in ("==", "!=", "<", "<=", ">", ">=")
    },
    **{name: Operation(ARITHMETIC[name], f"jnp.{name}(A)") for name in ("exp", "log", "sqrt", "abs")},
    **{name: Operation(ARITHMETIC[name], f"special.{name}(A)") for name in ("logit", "expit")},
    "^": Operation(np.power, "A ** B"),
    "negative": Operation(np.negative, "-A"),
    "and": Operation(ARITHMETIC["and"], "1.0 * ((A != 0) & (B != 0))"),
    "or": Operation(ARITHMETIC["or"], "1.0 * ((A != 0) | (B != 0))"),
    "min": Operation(np.minimum, "jnp.minimum(A, B)"),
    "max": Operation(np.maximum, "jnp.maximum(A, B)"),
    "clip": Operation(np.clip, "jnp.clip(A, B, C)"),
    "log1p": Operation(np.log1p, "jnp.log1p(A)"),
    "expm1": Operation(np.expm1, "jnp.expm1(A)"),
    "log_gamma": Operation(_log_gamma, "special.gammaln(A)"),
    "probit": Operation(_probit, "special.ndtri(A)"),
    "log_ndtr": Operation(_log_ndtr, "special.log_ndtr(A)"),
    "log_expit": Operation(
        lambda x: np.minimum(x, 0) - np.log1p(np.exp(-np.abs(x))), "jax.nn.log_sigmoid(A)"
    ),
    # The program's own functions of these names say what they do.
    "log_odds": Operation(_log_odds, "log_odds(A)"),
    "expected_events": Operation(_expected_events, "expected_events(A, B, C)"),
    "sum_by": Operation(_sum_by, "sum_by(A, B, C)"),
    "index": Operation(lambda values, index: values[..., index], "A[B]"),
    "join": Operation(_join, "jnp.hstack([ALL])"),
    "against_first": Operation(lambda values: values[..., 1:] - values[..., :1], "A[1:] - A[0]"),
    "cumsum": Operation(lambda values: np.cumsum(values, axis=-1), "jnp.cumsum(A)"),
    # These go from a value for each row to one for each of its times, and back.
    "at_each": Operation(lambda values: values[..., None], "A[..., None]"),
    "total": Operation(lambda values: values.sum(axis=-1), "jnp.sum(A, axis=-1)"),
    # These go from a row to the patients within it, or to typical ones, and back.
    "stack": Operation(lambda *parts: np.stack(np.broadcast_arrays(*parts), -1), "jnp.stack([ALL], axis=-1)"),
    "at_patients": Operation(within.at_patients, "jnp.sum(A * B[C], axis=-1)"),
    "at_points": Operation(within.at_points, "jnp.einsum('upc,uc->pu', A, B[C])"),
    "average": Operation(lambda values: values.mean(axis=0), "jnp.mean(A, axis=0)"),
    "by_row": Operation(within.by_row, "sum_by(A, B, len(C))"),
    "previous": Operation(lambda values: np.roll(values, 1, axis=-1), "jnp.roll(A, 1)"),
}
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.Gt: ">"}
_parsing = threading.Lock()  # In Python 3.11, two threads in ast.parse can corrupt its count of depth.


def parse_python(text: str) -> ast.Module:
    """Only ever given this package's own text. Nothing that a user wrote is parsed as Python."""
    with _parsing:
        return ast.parse(text)


def _from_tree(node: ast.AST) -> Formula:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=ast.USub()):
            return Apply("negative", (_from_tree(node.operand),))
        case ast.BinOp():
            return Apply(_SIGNS[type(node.op)], (_from_tree(node.left), _from_tree(node.right)))
        case ast.Compare(ops=[test], comparators=[right]):
            return Apply(_SIGNS[type(test)], (_from_tree(node.left), _from_tree(right)))
        case ast.Subscript():
            return Apply("index", (_from_tree(node.value), _from_tree(node.slice)))
        case ast.Call(func=ast.Name(id=name)) if name in OPERATIONS:
            return Apply(name, tuple(map(_from_tree, node.args)))
    raise ValueError(f"not part of a formula: {ast.dump(node)}")


@lru_cache(maxsize=256)
def _parsed(text: str) -> Formula:
    (statement,) = parse_python(text).body
    assert isinstance(statement, ast.Expr)
    return _from_tree(statement.value)


def formula(text: str, /, **parts: Formula) -> Formula:
    """A formula from its text, as in formula("mu[study] + delta"), with `parts` in place of some names."""
    return substituted(_parsed(text), parts)


def substituted(whole: Formula, parts: Mapping[str, Formula]) -> Formula:
    if isinstance(whole, Apply):
        return Apply(whole.operation, tuple(substituted(operand, parts) for operand in whole.operands))
    return parts.get(whole, whole) if isinstance(whole, str) else whole


def combined(operation: str, operands: list[Formula]) -> Formula:
    """Any number of operands, taken two at a time."""
    return reduce(lambda left, right: Apply(operation, (left, right)), operands)


def names_in(whole: Formula) -> Iterator[str]:
    if isinstance(whole, str):
        yield whole
    elif isinstance(whole, Apply):
        for operand in whole.operands:
            yield from names_in(operand)


def degree(whole: Formula, names: Collection[str], equations: Mapping[str, Formula] | None = None) -> int:
    """0 if it is constant in the names, 1 if it is linear in them, and otherwise more."""
    if isinstance(whole, str):
        if equations and whole in equations:
            return degree(equations[whole], names, equations)
        return int(whole in names)
    if not isinstance(whole, Apply):
        return 0
    degrees = [degree(operand, names, equations) for operand in whole.operands]
    if whole.operation in ("+", "-", "negative") or (whole.operation == "/" and not degrees[1]):
        return max(degrees)
    return sum(degrees) if whole.operation == "*" else 2 * any(degrees)


def multiplier(whole: Formula, name: str) -> Formula:
    """What a name is multiplied by, in a formula that is linear in it."""
    if whole == name or name not in names_in(whole):
        return float(whole == name)
    assert isinstance(whole, Apply)
    own = tuple(multiplier(operand, name) for operand in whole.operands)
    match whole.operation, whole.operands, own:
        case ("*", (_, other), (part, 0.0)) | ("*", (other, _), (0.0, part)):
            return other if part == 1.0 else Apply("*", (part, other))
        case "/", (_, other), (part, _):
            return Apply("/", (part, other))
        case ("+" | "-", _, (part, 0.0)) | ("+", _, (0.0, part)):
            return part
    return Apply(whole.operation, own)


@np.errstate(all="ignore")
def evaluate(whole: Formula, values: Mapping[str, Array]) -> Array:
    return _value(whole, values)


def _value(whole: Formula, values: Mapping[str, Array]) -> Array:
    if isinstance(whole, str):
        return values[whole]
    if not isinstance(whole, Apply):
        return np.asarray(whole)
    return OPERATIONS[whole.operation].numpy(*[_value(operand, values) for operand in whole.operands])


def leading_to(target: str, equations: Sequence[Equation], given: Collection[str] = ()) -> list[Equation]:
    """The equations that lead to one of them, in order. Those that are `given` need no working out."""
    wanted, kept = {target}, []
    for equation in reversed(equations):
        if equation.name in wanted and equation.name not in given:
            kept.append(equation)
            wanted.update(names_in(equation.formula))
    return kept[::-1]


class Solved(dict[str, Array]):
    """Some given values, and the equations that follow from them, each worked out when first asked for."""

    def __init__(
        self, equations: "tuple[Equation, ...] | list[Equation]", given: Mapping[str, Array]
    ) -> None:
        super().__init__(given)
        self.formulas = {equation.name: equation.formula for equation in equations}

    def __missing__(self, name: str) -> Array:
        self[name] = evaluate(self.formulas[name], self)
        return self[name]
