"""One statement to the things that it says. Each has a key, by which a later block can replace it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from mbdsl.ir.checks import WITHIN_CLASS
from mbdsl.ir.curves import Curve
from mbdsl.ir.expression import number_text
from mbdsl.ir.priors import FAMILIES, Prior
from mbdsl.ir.problems import Origin, choose, error, suggest
from mbdsl.ir.statements import Baseline, Bias, Fix, Regression, Weight
from mbdsl.syntax.components import build_components, listed_labels
from mbdsl.syntax.data import build_data, build_population
from mbdsl.syntax.parser import Source
from mbdsl.syntax.values import (
    build_distribution,
    build_expression,
    build_label,
    build_number,
    check_thousands,
    unquote,
)


class Said(NamedTuple):
    field: str  # of Model
    item: object  # which entry of that field, if it has several
    value: Any
    origin: Origin


Sayings = dict[tuple[str, object], Said]
# The item of `where all`, `regress none` and the like, which drop what was inherited.
CLEAR = "(clear)"
# The one key of `exchangeable`, `common`, `fix` and `independent`, as each replaces the others.
SHARING = "sharing"


def read_statement(tree: Any, source: Source) -> Iterator[Said]:
    parts, origin = tree.children, source.origin(tree)
    match tree.data:
        case "data":
            data = build_data(tree, source)
            yield Said("data", (origin.line, origin.column), data, origin)
        case "where":
            first = parts[0].children[0]
            if parts[0].data == "name" and first == "all":
                yield Said("where", CLEAR, None, origin)
            else:
                yield Said("where", (origin.line, origin.column), build_expression(parts[0], source), origin)
        case "setting":
            yield Said(str(parts[0]), None, " ".join(parts[1:]), source.origin(parts[1]))
        case "reference":
            yield Said("reference", None, build_label(parts[0]), source.origin(parts[0]))
        case "common_dose":
            yield Said("common_dose", None, _common_dose(parts[0], source), source.origin(parts[0]))
        case "curve":
            curve = _curve(parts, source)
            yield Said("curves", curve.name, curve, curve.origin)
        case "dose":
            name, arguments, *agents = parts
            given = ", ".join(_argument(part, source) for part in arguments.children) if arguments else ""
            yield from _for_agents("dose", f"{name}({given})" if given else str(name), name, agents, source)
        case "time" | "correlation" | "hazard":
            name, arguments = parts
            given = ", ".join(_argument(part, source) for part in arguments.children) if arguments else ""
            form = f"{name}({given})" if given else str(name)
            yield Said(
                str(tree.data),
                None,
                None if (tree.data, form) == ("time", "none") else form,
                source.origin(name),
            )
        case "treats":
            yield Said("treats", None, list(map(str, parts)), origin)
        case "scoped":
            yield from _scoped(parts[0], parts[2:], source)
        case "time_unit":
            yield Said("time_unit", None, f"{parts[0].removesuffix('s')}s", source.origin(parts[0]))
        case "nearest":
            yield Said("nearest_time", None, [build_number(part, source) for part in parts], origin)
        case "predict_times":
            check_thousands(parts[0], source, "predict_at")
            yield Said(
                "predict_at_time", None, [build_number(time, source) for time in parts[0].children], origin
            )
        case "target_time":
            yield Said("target_time", None, [build_number(effect, source) for effect in parts], origin)
        case "sharing":
            kind, *names, by_class = parts
            for name in names:
                text = name + WITHIN_CLASS * bool(by_class)
                yield Said(SHARING, str(name), (str(kind), text), source.origin(name))
        case "independent":
            yield from (Said(SHARING, str(name), None, source.origin(name)) for name in parts[1:])
        case "fix":
            name, value, *labels = parts
            for label in labels or [None]:
                origin = source.origin(name, label=source.origin(label or name))
                number, label = build_number(value, source), label and build_label(label)
                fix = Fix(parameter=str(name), value=number, label=label, origin=origin)
                yield Said(SHARING, str(name) if label is None else (str(name), label), ("fix", fix), origin)
        case "regress":
            yield _regression(parts, source)
        case "adjust":
            yield from (_regression([part], source)._replace(field="adjust") for part in parts)
        case "population":
            population = build_population(tree, source)
            yield Said("populations", population.name, population, population.origin)
        case "weight":
            yield _weight(parts, source)
        case "bias":
            yield _bias(parts, source)
        case "no_bias":
            if build_label(parts[0]) != "none":
                hint = "write it as in: bias where concealed == 0"
                raise error("a bias needs a condition that chooses its studies", origin, hint)
            yield Said("bias", CLEAR, None, origin)
        case "baseline":
            yield Said("baseline", None, _baseline(parts, source), origin)
        case "predict_at":
            yield from _predictions(parts, source)
        case "components":
            yield Said("components", None, build_components(parts, source), origin)
        case "inactive" | "interactions":
            for label, place in listed_labels(parts, source):
                yield Said(str(tree.data), CLEAR if label is None else label, label, place)
        case "component_class":
            for member in parts[2:]:
                part, group = build_label(member), build_label(parts[1])
                yield Said("component_classes", part, (part, group), source.origin(member))
        case "predict_with":
            for name, value in (covariate.children for covariate in parts):
                pair = unquote(name), _value(value, source)
                yield Said("predict_with", pair[0], pair, source.origin(name))
        case "prior":
            yield from _priors(parts, source)
        case "diagnose":
            for word, *pairs in (check.children for check in parts):
                yield from _check(word, pairs, source)
        case "outcome":
            yield Said("outcome", None, unquote(parts[0]).strip(), origin)
        case "base_case":
            yield Said("base_case", None, True, origin)
        case "focus":
            yield Said("focus", None, build_label(parts[0]), source.origin(parts[0]))
        case "order" | "chronology" | "equivalent_dose":
            yield Said(str(tree.data), None, list(map(build_label, parts)), origin)
        case "target_dose":
            yield Said("target_dose", None, [build_number(effect, source) for effect in parts], origin)
        case "describe":
            places: dict[object, Origin] = {unquote(column): source.origin(column) for column in parts}
            columns = [] if parts == ["none"] else list(map(unquote, parts))
            yield Said("describe", None, columns, replace(origin, parts=places))
        case "risk_of_bias":
            judged = None if parts == ["none"] else unquote(parts[0])
            yield Said("risk_of_bias", None, judged, source.origin(parts[0]))
        case "sampler":
            for name, value in (keyword.children for keyword in parts):
                choose(name, ("ess", "seed"), "sampler setting", source.origin(name))
                yield Said(str(name), None, build_number(value, source), source.origin(value))


def _scoped(statement: Any, parameters: list[Any], source: Source) -> Iterator[Said]:
    """What a statement says, as said of each treated parameter that follows its `on`."""
    for said in read_statement(statement, source):
        if said.field == "regress" and said.value:
            yield said._replace(value=said.value.replace(on=tuple(map(str, parameters))))
        elif said.field in ("effects", "dose", "dose_for", SHARING):
            for name in parameters:
                yield Said("on", (str(name), said.field, said.item), said, source.origin(name))
        else:
            hint = "'on' follows effects, dose, exchangeable, common, independent, fix and regress"
            raise error("this statement is about the whole model", source.origin(parameters[0]), hint)


def _check(word: Any, pairs: list[Any], source: Source) -> Iterator[Said]:
    if pairs and word != "nodesplit":
        raise error("only nodesplit takes comparisons", source.origin(word), "remove the brackets")
    for pair in pairs:
        labels = tuple(map(build_label, pair.children))
        yield Said("splits", labels, labels, source.origin(pair))
    if word == "none":
        yield Said("splits", CLEAR, None, source.origin(word))
    if not pairs:
        yield Said("diagnose", CLEAR if word == "none" else str(word), str(word), source.origin(word))


def _predictions(parts: list[Any], source: Source) -> Iterator[Said]:
    """Doses are numbers, and combinations are in quotes."""
    listed, *agents = parts
    combinations = [item for item in listed.children if item.data == "text" and not agents]
    for item in combinations:
        label = unquote(item.children[0])
        yield Said("predict_combinations", label, label, source.origin(item))
    check_thousands(listed, source, "predict_at")
    if doses := [build_number(item, source) for item in listed.children if item not in combinations]:
        yield from _for_agents("predict_at", doses, listed, agents, source)


def _for_agents(field: str, value: object, place: Any, agents: list[Any], source: Source) -> Iterator[Said]:
    if not agents:
        yield Said(field, None, value, source.origin(place))
    for agent in agents:
        origin = source.origin(place, label=source.origin(agent))
        yield Said(f"{field}_for", build_label(agent), (build_label(agent), value), origin)


def _value(tree: Any, source: Source) -> float | str:
    """A number, or a word or quoted text."""
    return unquote(tree.children[0]) if tree.data in ("name", "text") else build_number(tree, source)


def _argument(tree: Any, source: Source) -> str:
    value = _value(tree, source)
    return value if isinstance(value, str) else number_text(value)


def _curve(parts: list[Any], source: Source) -> Curve:
    name, *arguments, formula = parts
    names, positive = [], set()
    for argument, sign, limit in (argument.children for argument in arguments):
        names.append(str(argument))
        if sign and (sign != ">" or build_number(limit, source)):
            hint = "state any other limits in its prior"
            raise error("a parameter can only be declared '> 0'", source.origin(sign), hint)
        positive |= {str(argument)} if sign else set()
    if len(names) == 1:
        hint = "list its parameters after the dose, as in f(x, a)"
        raise error("this curve has nothing to estimate", source.origin(name), hint)
    places: dict[object, Origin] = {i: source.origin(argument) for i, argument in enumerate(arguments)}
    return Curve(
        name=str(name),
        dose=names[0],
        parameters=tuple(names[1:]),
        positive=frozenset(positive),
        formula=build_expression(formula, source),
        origin=replace(source.origin(name), parts=places),
    )


def _regression(parts: list[Any], source: Source) -> Said:
    subject, *options = parts
    stated: dict[str, Any] = {
        option.data: _value(option.children[0], source)
        if option.data == "centre"
        else str(option.children[0])
        for option in options
    }
    if subject.data == "regressor":
        column, formula = subject.children
        origin, stated["column"] = source.origin(column), unquote(column)
        if column == "none" and not (formula or options):
            return Said("regress", CLEAR, None, origin)
    else:
        origin, formula = source.origin(subject), subject if subject.data == "call" else subject.children[0]
    regression = Regression(formula=formula and build_expression(formula, source), origin=origin, **stated)
    return Said("regress", regression.column, regression, origin)


def _weight(parts: list[Any], source: Source) -> Said:
    value, where = parts
    origin = source.origin(value)
    if value.data == "name" and value.children[0] == "none" and not where:
        return Said("weights", CLEAR, None, origin)
    weight = Weight(
        value=build_expression(value, source), where=where and build_expression(where, source), origin=origin
    )
    return Said("weights", weight.subject, weight, origin)


def _bias(parts: list[Any], source: Source) -> Said:
    name, where, controls, exchangeable = parts
    places: dict[Any, Origin] = {
        build_label(label): source.origin(label) for label in (controls.children if controls else ())
    }
    named: dict[str, Any] = {"name": build_label(name)} if name else {}
    bias = Bias(
        where=build_expression(where, source),
        against=tuple(places),
        exchangeable=bool(exchangeable),
        origin=replace(source.origin(name or where), parts=places),
        **named,
    )
    return Said("bias", bias.name, bias, bias.origin)


def _baseline(parts: list[Any], source: Source) -> Baseline:
    stated, predictive, on_link, _ = parts
    origin = source.origin(stated)
    given: dict[str, Any]
    if stated.data == "distribution":
        given = {"distribution": build_distribution(stated, source)}
    elif stated.data == "label":
        given = {"study": build_label(stated)}
    elif stated.data == "name":
        if stated.children[0] != "pooled":
            hint = suggest(stated.children[0], ["pooled", "from STUDY", "a number", "~ DISTRIBUTION"])
            raise error(f"unknown baseline '{stated.children[0]}'", origin, hint)
        given = {"pooled": True}
    elif stated.data == "call" and stated.children[0] in FAMILIES:
        raise error("a distribution needs a ~ before it", origin, "write baseline ~ ...")
    else:
        given = {"value": build_number(stated, source)}
    return Baseline(predictive=bool(predictive), on_link_scale=bool(on_link), origin=origin, **given)


def _common_dose(tree: Any, source: Source) -> object:
    if tree.data != "table":
        return build_number(tree, source)
    entries = (entry.children for entry in tree.children)
    return [(build_label(agent), build_number(dose, source)) for agent, dose in entries]


def _priors(parts: list[Any], source: Source) -> Iterator[Said]:
    name, power, stated, *labels = parts
    if power is not None and float(power) != 2:
        hint = f"write '{name}' for the SD or '{name}^2' for the variance"
        raise error("a prior can be on a parameter or on its square only", source.origin(power), hint)
    distribution = build_distribution(stated, source)
    for label in labels or [None]:
        prior = Prior(
            parameter=f"{name}^2" if power else str(name),
            distribution=distribution,
            label=label and build_label(label),
            origin=source.origin(name, label=source.origin(label or name)),
        )
        yield Said("priors", prior.subject, prior, prior.origin)
