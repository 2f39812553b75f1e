"""IR to text. It stands beside the records because messages quote them, and `to_mbn` is their method."""

from collections.abc import Iterator, Sequence

from mbdsl.ir.covariates import Covariate
from mbdsl.ir.curves import Curve
from mbdsl.ir.data import FILE_SETTINGS, Data, Role
from mbdsl.ir.decision import Decision
from mbdsl.ir.expression import (
    Call,
    number_text,
)
from mbdsl.ir.expression_text import column_text, expression_text, label_text, quoted, value_text
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution, Prior
from mbdsl.ir.statements import Baseline, Bias, Regression, Weight

BASE_CASE = "base_case"


def role_text(role: Role) -> str:
    text = ", ".join(map(expression_text, role.parts))
    return f"[{text}]" if isinstance(role.value, tuple) else text


def _covariate_text(covariate: Covariate) -> str:
    sign = "~" if covariate.is_spread else "="
    return f"{column_text(covariate.name)} {sign} {expression_text(covariate.value)}"


def _data_text(data: Data) -> str:
    lines = [
        f"{name} = {quoted(value)}" for name in FILE_SETTINGS if (value := getattr(data, name)) is not None
    ]
    lines += [f"{role.name} = {role_text(role)}" for role in data.roles]
    lines += map(_covariate_text, data.covariates)
    text = " ".join(filter(None, ["data", "wide" if data.wide else data.holds, quoted(data.path)]))
    return f"{text} {{ {', '.join(lines)} }}" if lines else text


def _for(label: str | None) -> str:
    return "" if label is None else f" for {label_text(label)}"


def distribution_text(distribution: Distribution) -> str:
    if distribution.published:
        name, *setting = distribution.published
        return f"{name}({', '.join(map(quoted, setting))})"
    return f"{distribution.family}({', '.join(map(number_text, distribution.arguments))})"


def _prior_text(prior: Prior) -> str:
    return f"prior {prior.parameter} ~ {distribution_text(prior.distribution)}{_for(prior.label)}"


def curve_text(curve: Curve) -> str:
    arguments = [
        curve.dose,
        *(f"{name} > 0" if name in curve.positive else name for name in curve.parameters),
    ]
    return f"curve {curve.name}({', '.join(arguments)}) = {expression_text(curve.formula)}"


def regression_text(regression: Regression, word: str = "regress") -> str:
    centre = "" if regression.centre is None else f" centred at {value_text(regression.centre)}"
    slopes = {"shared": "", "exchangeable": " exchangeable"}.get(
        regression.slopes, f" by {regression.slopes}"
    )
    subject = column_text(regression.column)
    if regression.formula:
        text = expression_text(regression.formula)
        if text != regression.column:
            subject = f"{subject} = {text}"
        else:
            subject = text if isinstance(regression.formula, Call) else f"({text})"
    on = f" on {', '.join(regression.on)}" if regression.on else ""
    return f"{word} {subject}{centre}{slopes}{on}"


def weight_text(weight: Weight) -> str:
    text = f"weight {expression_text(weight.value)}"
    return f"{text} where {expression_text(weight.where)}" if weight.where else text


def bias_text(bias: Bias) -> str:
    condition, words = expression_text(bias.where), ["bias"]
    if bias.name != condition:
        words.append(quoted(bias.name) if bias.name == "where" else label_text(bias.name))
    words.append(f"where {condition}")
    if bias.against:
        words.append(f"against {', '.join(map(label_text, bias.against))}")
    if bias.exchangeable:
        words.append("exchangeable")
    return " ".join(words)


def baseline_text(baseline: Baseline) -> str:
    if baseline.pooled:
        return "baseline pooled predictive" if baseline.predictive else "baseline pooled"
    if baseline.study is not None:
        return f"baseline from {label_text(baseline.study)}"
    stated = baseline.distribution
    source = f"~ {distribution_text(stated)}" if stated else number_text(baseline.value or 0)
    return f"baseline {source} on link scale" if baseline.on_link_scale else f"baseline {source}"


def _components(model: Model) -> Iterator[str]:
    if (components := model.components) and components.columns:
        # Alone and without backticks, the word none would mean that there are no components.
        names = {
            column: "`none`" if column == "none" else column_text(column) for column in components.columns
        }
        parts = (f"{name} as dose" if column in components.doses else name for column, name in names.items())
        yield f"components {', '.join(parts)}"
    elif components:
        yield f"components {quoted(components.separator)}"
    if model.inactive:
        names = {label: quoted(label) if label == "none" else label_text(label) for label in model.inactive}
        yield f"inactive {', '.join(names.values())}"
    yield from (f"interaction {label_text(label)}" for label in model.interactions)
    yield from (f"class {label_text(group)} = {label_text(part)}" for part, group in model.component_classes)
    yield from (f"predict at {quoted(label)}" for label in model.predict_combinations)


def _directions(model: Model) -> Iterator[str]:
    if model.outcome is not None:
        yield f"outcome {quoted(model.outcome)}"
    if model.base_case:
        yield BASE_CASE
    if model.order:
        yield f"order {', '.join(map(label_text, model.order))}"
    if model.focus is not None:
        yield f"focus {label_text(model.focus)}"
    if model.chronology:
        yield f"chronology {', '.join(map(label_text, model.chronology))}"
    if model.target_dose:
        yield f"target_dose {', '.join(map(number_text, model.target_dose))}"
    if model.equivalent_dose:
        yield f"equivalent_dose {', '.join(map(label_text, model.equivalent_dose))}"
    if model.describe:
        yield f"describe {', '.join(map(column_text, model.describe))}"
    if model.risk_of_bias is not None:
        yield f"risk_of_bias {column_text(model.risk_of_bias)}"


def _about_time(model: Model) -> Iterator[str]:
    yield from (
        f"{name} {value}"
        for name in ("hazard", "time", "correlation", "time_unit")
        if (value := getattr(model, name))
    )
    if model.nearest_time:
        yield "nearest time {} within {}".format(*map(number_text, model.nearest_time))
    if model.treats:
        yield f"treats {', '.join(model.treats)}"
    for on in model.on:
        lines = [f"{name} {value}" for name in ("effects", "dose") if (value := getattr(on, name))]
        lines += [f"dose {form}{_for(agent)}" for agent, form in on.dose_for]
        lines += [
            f"{kind} {text}"
            for kind in ("exchangeable", "common", "independent")
            for text in getattr(on, kind)
        ]
        lines += [f"fix {fix.parameter} = {number_text(fix.value)}{_for(fix.label)}" for fix in on.fix]
        yield from (f"{line} on {on.parameter}" for line in lines)
    for words, values in (("predict at time", model.predict_at_time), ("target_time", model.target_time)):
        if values:
            yield f"{words} {', '.join(map(number_text, values))}"


def _statements(model: Model) -> list[tuple[str, ...]]:
    """The model's lines, in groups that can each move whole to the top of the file."""

    def stated(*fields: str) -> list[str]:
        return [name for name in fields if getattr(model, name) != Model.model_fields[name].default]

    groups = [
        tuple(map(_data_text, model.data)),
        tuple(f"where {expression_text(condition)}" for condition in model.where),
    ]
    words = stated("likelihood", "link", "effects", "better", "dose", "consistency")
    lines = [f"{name} {getattr(model, name)}" for name in words]
    lines += [f"dose {form}{_for(agent)}" for agent, form in model.dose_for]
    lines += [*map(curve_text, model.curves), *_about_time(model)]
    lines += _components(model)
    if model.reference is not None:
        lines.append(f"reference {label_text(model.reference)}")
    if isinstance(model.common_dose, tuple):
        doses = ", ".join(f"{label_text(agent)}: {number_text(dose)}" for agent, dose in model.common_dose)
        lines.append(f"common_dose {{ {doses} }}")
    elif model.common_dose is not None:
        lines.append(f"common_dose {number_text(model.common_dose)}")
    lines += [f"{kind} {text}" for kind in ("exchangeable", "common") for text in getattr(model, kind)]
    lines += [f"fix {fix.parameter} = {number_text(fix.value)}{_for(fix.label)}" for fix in model.fix]
    lines += map(regression_text, model.regress)
    lines += [regression_text(each, "adjust") for each in model.adjust]
    lines += [
        f"population {quoted(each.name)} {{ {', '.join(map(_covariate_text, each.covariates))} }}"
        for each in model.populations
    ]
    lines += [*map(weight_text, model.weights), *map(bias_text, model.bias)]
    if model.baseline:
        lines.append(baseline_text(model.baseline))
    for agent, at in ((None, model.predict_at), *model.predict_at_for):
        if at:
            lines.append(f"predict at {', '.join(map(number_text, at))}{_for(agent)}")
    lines += [f"predict with {column_text(name)} = {value_text(value)}" for name, value in model.predict_with]
    if model.diagnose:
        lines.append(f"diagnose {', '.join(model.diagnose)}")
    lines += [f"diagnose nodesplit({label_text(b)} vs {label_text(a)})" for b, a in model.splits]
    lines += map(_prior_text, model.priors)
    lines += _directions(model)
    lines += [f"sampler {name} = {getattr(model, name)}" for name in stated("ess", "seed")]
    return [*groups, *((line,) for line in lines)]


def decision_formulas(decision: Decision) -> Iterator[tuple[str, str, str]]:
    """Each as its left side, its sign and its right side."""
    for quantity in decision.quantities:
        yield ", ".join(quantity.names), "~" if quantity.uncertain else "=", expression_text(quantity.value)
    yield from ((f"start {share.state}", "=", expression_text(share.value)) for share in decision.start)
    yield from ((move.label, "=", expression_text(move.value)) for move in decision.transitions)


def _decision_lines(decision: Decision) -> list[str]:
    treatments = {option: f" = {label_text(label)}" for option, label in decision.treatments}
    lines = [f"options {', '.join(label_text(each) + treatments.get(each, '') for each in decision.options)}"]
    lines += [f"{word} {span}" for word in ("horizon", "cycle") if (span := getattr(decision, word))]
    if decision.discount is not None:
        lines.append(f"discount {number_text(decision.discount)}")
    if decision.count != "middle":
        lines.append(f"count {decision.count}")
    if decision.states:
        lines.append(f"states {', '.join(decision.states)}")
    lines += map(" ".join, decision_formulas(decision))
    if decision.thresholds:
        lines.append(f"threshold {', '.join(map(number_text, decision.thresholds))}")
    lines += [f"solve {each.quantity} for {label_text(each.option)}" for each in decision.solve]
    if decision.target is not None:
        lines.append(f"population {quoted(decision.target)}")
    if decision.population:
        lines.append(f"population {decision.population}")
    return ["", f"decision {decision.name} {{", *(f"  {line}" for line in lines), "}"]


def spec_text(models: Sequence[Model], decisions: Sequence[Decision] = ()) -> str:
    """What all the models say goes at the top, and the rest in their blocks."""
    said = [_statements(model) for model in models] or [[]]
    shared = set(said[0]).intersection(*said)
    in_blocks = [model.name for model in models] not in ([], ["main"])
    if in_blocks:
        shared.discard((BASE_CASE,))  # It is not inherited.
    lines = [line for group in said[0] if group in shared for line in group]
    if in_blocks:
        for model, groups in zip(models, said, strict=True):
            block = [f"  {line}" for group in groups if group not in shared for line in group]
            lines += ["", f"model {model.name} {{", *block, "}"]
    lines += [line for decision in decisions for line in _decision_lines(decision)]
    return "\n".join(lines) + "\n"
