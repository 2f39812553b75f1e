"""The blocks that describe a table or a population: roles, settings and covariates."""

from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from mbdsl.ir.covariates import SPREADS, Covariate, TargetPopulation
from mbdsl.ir.data import FILE_SETTINGS, ROLES, Data, Role
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problem, Problems, choose, error, suggest
from mbdsl.syntax.parser import Source
from mbdsl.syntax.values import build_expression, unquote

WORDS = (*ROLES, *FILE_SETTINGS)


def build_data(tree: Any, source: Source) -> Data:
    kind, path, *lines = tree.children
    problems, roles, covariates = Problems(), [], []
    settings: dict[str, Any] = {}
    places = {}
    for line in lines:
        token, sign, value = line.children
        name, origin = unquote(token), source.origin(token)
        with problems.gather():
            if name in settings:
                raise error(f"'{name}' is given twice", origin, "remove one of them")
            if sign == "~" or (name not in WORDS and value.data != "columns"):
                covariates.append(_covariate(line, source))
            elif name in FILE_SETTINGS:
                if value.data not in ("text", "name", "number"):
                    raise error(f"the {name} goes in quotes", source.origin(value))
                settings[name], places[name] = unquote(value.children[0]), source.origin(value)
            elif value.data == "columns":
                parts = tuple(build_expression(part, source) for part in value.children)
                roles.append(Role(name=name, value=parts, origin=origin))
            else:
                roles.append(Role(name=name, value=build_expression(value, source), origin=origin))
    problems.check()
    origin = source.origin(path, **places)
    if kind:
        settings |= {"wide": True} if kind == "wide" else {"holds": str(kind)}
    return Data(
        path=unquote(path), roles=tuple(roles), covariates=tuple(covariates), origin=origin, **settings
    )


def build_population(tree: Any, source: Source) -> TargetPopulation:
    name, *lines = tree.children
    covariates = tuple(_covariate(line, source) for line in lines)
    return TargetPopulation(name=unquote(name), covariates=covariates, origin=source.origin(name))


def _covariate(line: Any, source: Source) -> Covariate:
    name, sign, value = line.children
    if value.data == "columns":
        raise error("a covariate takes one value, not a list", source.origin(value))
    if sign == "~" and value.data == "call":
        choose(value.children[0], SPREADS, "distribution of a covariate", source.origin(value.children[0]))
    covariate = Covariate(
        name=unquote(name), value=build_expression(value, source), origin=source.origin(name)
    )
    if covariate.is_spread and sign != "~":
        raise error("a distribution needs a ~ before it", source.origin(sign), "write ~ here")
    if sign == "~" and not covariate.is_spread:
        raise error("a ~ needs a distribution after it", source.origin(sign), "write = here")
    return covariate


def mistyped_roles(models: Sequence[Model]) -> Iterator[Problem]:
    """A mistyped role would pass for a covariate that nothing uses, and another column might take the role.
    Patient rows may have covariates to spare, for a model that is not adjusted."""
    used = {
        name.name for model in models for each in (*model.row_values, *model.where) for name in each.names()
    }
    used |= {column for model in models for column in (*model.describe, model.risk_of_bias or "")}
    for data in dict.fromkeys(data for model in models for data in model.data):
        for each in (each for each in data.covariates if not each.is_spread and each.name not in used):
            if not data.holds or get_close_matches(each.name.casefold(), WORDS, cutoff=0.85):
                yield Problem(f"unknown role '{each.name}'", each.origin, suggest(each.name, WORDS))
