"""Building and printing Python syntax trees. Nothing that a user wrote is ever parsed as Python."""

import ast
import re
import textwrap
import threading
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce

from mbdsl.data.arithmetic import evaluate
from mbdsl.ir.expression import Binary, Call, Expression, Membership, Name, Unary

OPERATORS = {sign: f"A {sign} B" for sign in "+-*/"} | {
    "^": "A ** B",
    "and": "1.0 * ((A != 0) & (B != 0))",
    "or": "1.0 * ((A != 0) | (B != 0))",
}
WIDTH = 100

# What fills a hole in a template: a tree, a constant, or the arguments of a call.
Filling = ast.expr | str | float | Sequence[ast.expr] | None


_parsing = threading.Lock()  # In Python 3.11, two threads in ast.parse can corrupt its count of depth.


def parse(text: str) -> ast.Module:
    with _parsing:
        return ast.parse(text)


def identifier(name: str) -> str:
    """The variable for a parameter: `emax.sd` is `emax_sd`."""
    return re.sub(r"\W", "_", name.replace("^2", "_squared"))


def users_symbol(name: str) -> str:
    """For a name in a user's curve. No keyword, and no name of the program's own, ends in an underscore."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: f"u{ord(found[0]):04x}", name) + "_"


def variable(name: str) -> ast.Name:
    return ast.Name(identifier(name))


def _tree(filling: Filling) -> list[ast.expr]:
    if isinstance(filling, ast.expr):
        return [filling]
    return (
        [ast.Constant(filling)] if filling is None or isinstance(filling, str | int | float) else [*filling]
    )


def statements(template: str, /, **holes: Filling) -> list[ast.stmt]:
    """Parse the compiler's own code, and put trees in place of the names that are holes."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr | list[ast.expr]:
            trees = _tree(holes.get(node.id, node))
            return trees[0] if len(trees) == 1 else trees

    module: ast.Module = Fill().visit(parse(textwrap.dedent(template)))
    return module.body


def expression(template: str, /, **holes: Filling) -> ast.expr:
    (statement,) = statements(template, **holes)
    assert isinstance(statement, ast.Expr)
    return statement.value


def assign(name: str, value: ast.expr) -> list[ast.stmt]:
    return statements("TARGET = VALUE", TARGET=variable(name), VALUE=value)


def _verbatim(line: str) -> ast.stmt:
    # Python's trees have no node for a comment or a blank line, but a name is printed as it is.
    return ast.Expr(ast.Name(line))


BLANK = _verbatim("")


def comment(text: str) -> list[ast.stmt]:
    return [_verbatim(f"# {line}") for line in textwrap.wrap(text, WIDTH - 6)]


def definition(header: str, docstring: str, body: Sequence[ast.stmt], **holes: Filling) -> list[ast.stmt]:
    (node,) = statements(f"{header}: DOCSTRING", DOCSTRING=docstring, **holes)
    assert isinstance(node, ast.FunctionDef | ast.ClassDef)
    node.body += body
    return [BLANK, node]


def function(name: str, arguments: Iterable[str], docstring: str, body: Sequence[ast.stmt]) -> list[ast.stmt]:
    return definition(f"def {name}({', '.join(map(identifier, arguments))})", docstring, body)


def formula(node: Expression, names: Mapping[str, ast.expr]) -> ast.expr:
    """A curve's formula, over JAX arrays."""
    if not node.names():
        # Python's own arithmetic would raise at 1 / 0.
        value = float(evaluate(node, lambda _: None))
        return expression("-SIZE" if value < 0 else "SIZE", SIZE=abs(value))
    operands = [formula(operand, names) for operand in node.operands]
    match node:
        case Name():
            return names[node.name]
        case Unary():
            return expression("-A" if node.operator == "-" else "1.0 * (A == 0)", A=operands[0])
        case Binary():
            template = OPERATORS.get(node.operator, f"1.0 * (A {node.operator} B)")
            return expression(template, A=operands[0], B=operands[1])
        case Membership():
            template = "1.0 - FOUND" if node.negated else "1.0 * FOUND"
            tests = [expression("A == B", A=operands[0], B=choice) for choice in operands[1:]]
            return expression(template, FOUND=expression("sum([TESTS]) > 0", TESTS=tests))
        case Call(function="min" | "max"):
            pair = f"jnp.{node.function}imum(A, B)"
            return reduce(lambda left, right: expression(pair, A=left, B=right), operands)
        case Call():
            module = "jax.scipy.special" if node.function in ("logit", "expit") else "jnp"
            return expression(f"{module}.{node.function}(A)", A=operands[0])
    raise TypeError(node)


def source(body: Sequence[ast.stmt]) -> str:
    text = ast.unparse(ast.fix_missing_locations(ast.Module(list(body), [])))
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())
