"""The columns of a posterior under their names and labelled dimensions, as ArviZ takes them."""

from typing import NamedTuple

from mbdsl.plan import Plan

DEVIANCE = "residual_deviance"


class Labelled(NamedTuple):
    dimension: str | None
    labels: list[str]
    columns: list[int]  # of the posterior's draws


def labelled(plan: Plan) -> dict[str, Labelled]:
    """Quantities of one name are put together, as the slopes of several covariates are. Where two have the
    same label, the later one is what is reported: `d` against the reference follows from `d` against
    placebo."""
    columns: dict[str, dict[str | None, int]] = {}
    dimensions, start = dict[str, str](), 0
    for quantity in plan.reported:
        labels = quantity.labels if quantity.dimension else (None,)
        if quantity.dimension and dimensions.get(quantity.name) != quantity.dimension:
            columns[quantity.name], dimensions[quantity.name] = {}, quantity.dimension
        columns.setdefault(quantity.name, {}).update(
            zip(labels, range(start, start + quantity.size), strict=True)
        )
        start += quantity.size
    variables: dict[str, Labelled] = {}
    coordinates: dict[str, list[str]] = {}
    for name, by_label in columns.items():
        names, dimension = [label for label in by_label if label is not None], dimensions.get(name)
        if dimension and coordinates.setdefault(dimension, names) != names:
            dimension = f"{name}_{dimension}"
        variables[name] = Labelled(dimension, names, [by_label[label] for label in names or (None,)])
    return variables | {DEVIANCE: Labelled(None, [], [start])}
