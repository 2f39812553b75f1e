"""Text to IR."""

from pathlib import Path

from mbdsl.ir.expression import Expression
from mbdsl.ir.problems import Origin, Problems, error
from mbdsl.ir.spec import Spec
from mbdsl.syntax.blocks import SpecError, build_spec
from mbdsl.syntax.parser import MAX_CHARACTERS, Source, parse_tree
from mbdsl.syntax.values import build_expression

__all__ = ["SpecError", "expression", "load", "parse", "read_text"]


def parse(text: str, file: str = "<spec>") -> Spec:
    """Read a spec from text. Messages call it `file`, and its data paths are relative to that."""
    source = Source(file, text)
    problems = Problems()
    return build_spec(parse_tree(source, "spec", problems), source, problems)


def load(path: str | Path) -> Spec:
    """Read a spec from a file."""
    return parse(read_text(path), str(path))


def read_text(path: str | Path) -> str:
    if not isinstance(path, str | Path):
        raise error(f"a spec or its path is needed, not a {type(path).__name__}")
    if Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx", ".xls", ".parquet", ".rda", ".rds"):
        hint = "'mbdsl init' writes a spec for it"
        raise error("this is a data file, not a spec", Origin(str(path)), hint)
    try:
        with Path(path).open(encoding="utf-8", newline="") as file:
            return file.read(MAX_CHARACTERS + 1)
    except OSError as failure:
        cause = f"cannot read this spec: {failure.strerror}"
        raise error(cause, Origin(str(path)), "give the path of a .mbn file") from None
    except UnicodeDecodeError:
        raise error("this spec is not UTF-8 text", Origin(str(path)), "save it as UTF-8") from None


def expression(text: str) -> Expression:
    """Read one expression, for a role or a `where` in a model built in Python."""
    source = Source("<expression>", text.strip())
    return build_expression(parse_tree(source, "expression", []), source)
