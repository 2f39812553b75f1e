"""Blocks as HTML, by way of the templates."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from mbdsl.syntax.highlight import spans


def _equation(text: str) -> Markup:
    """_{...} is a subscript, and ^{...} a superscript."""
    with_subscripts = re.sub(r"_\{(.*?)\}", r"<sub>\1</sub>", str(escape(text)))
    return Markup(re.sub(r"\^\{(.*?)\}", r"<sup>\1</sup>", with_subscripts))


@cache
def _templates() -> Environment:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    # Matplotlib has escaped the text in its SVG, so that can go inline.
    templates.filters |= {"equation": _equation, "spans": spans, "inline": Markup}
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)
