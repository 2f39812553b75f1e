"""Building and printing Python syntax trees. Nothing that a user wrote is ever parsed as Python."""

import ast
import textwrap
from collections.abc import Callable, Iterable, Sequence

from mbdsl.plan.formulas import OPERATIONS, Apply, Formula, parse_python

WIDTH = 100
# What fills a hole in a template: a tree, a constant, or the arguments of a call.
Filling = ast.expr | str | float | Sequence[ast.expr] | None


def variable(name: str) -> ast.Name:
    assert name.isidentifier() and name.isascii(), name
    return ast.Name(name)


def _tree(filling: Filling) -> list[ast.expr]:
    if isinstance(filling, ast.expr):
        return [filling]
    if filling is None or isinstance(filling, str | int | float):
        return [ast.Constant(filling)]
    return [*filling]


def statements(template: str, /, **holes: Filling) -> list[ast.stmt]:
    """Parse the compiler's own code, and put trees in place of the names that are holes."""

    class Fill(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr | list[ast.expr]:
            trees = _tree(holes.get(node.id, node))
            return trees[0] if len(trees) == 1 else trees

    module: ast.Module = Fill().visit(parse_python(textwrap.dedent(template)))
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
    return definition(f"def {name}({', '.join(variable(name).id for name in arguments)})", docstring, body)


def printed(formula: Formula, lookup: Callable[[str], ast.expr]) -> ast.expr:
    """A formula over JAX arrays. `lookup` gives the expression for each name."""
    if isinstance(formula, str):
        return lookup(formula)
    if not isinstance(formula, Apply):
        return expression("-SIZE" if formula < 0 else "SIZE", SIZE=abs(formula))
    operands = [printed(operand, lookup) for operand in formula.operands]
    return expression(
        OPERATIONS[formula.operation].printed, ALL=operands, **dict(zip("ABC", operands, strict=False))
    )


def plate(name: str, size: int, body: list[ast.stmt]) -> list[ast.stmt]:
    (node,) = statements("with numpyro.plate(NAME, SIZE): pass", NAME=name, SIZE=size)
    assert isinstance(node, ast.With)
    node.body = body
    return [node]


def annotation(name: str, remark: str) -> ast.stmt:
    return _verbatim(f"{variable(name).id}: jax.Array  # {remark}")


def mapping(items: dict[str, list[ast.expr]]) -> ast.expr:
    return ast.Dict([ast.Constant(key) for key in items], [ast.Tuple(value) for value in items.values()])


def source(body: Sequence[ast.stmt]) -> str:
    text = ast.unparse(ast.fix_missing_locations(ast.Module(list(body), [])))
    return "".join(f"{line.rstrip()}\n" for line in text.splitlines())
