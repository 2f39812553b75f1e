"""IR to text. It stands beside the records because messages quote them, and `to_mbn` is their method."""

from collections.abc import Iterator, Sequence

from mbdsl.ir.curves import Curve
from mbdsl.ir.data import FILE_SETTINGS, Data, Role
from mbdsl.ir.decision import Decision
from mbdsl.ir.expression import (
    COMPARISONS,
    NAME,
    WORD,
    Binary,
    Call,
    Expression,
    FromModel,
    Membership,
    Name,
    Number,
    Random,
    Table,
    Text,
    Unary,
    number_text,
)
from mbdsl.ir.model import Model
from mbdsl.ir.priors import Distribution, Prior
from mbdsl.ir.statements import Baseline, Regression

OR, AND, NOT, COMPARISON, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)
BINDING = {"or": OR, "and": AND, "+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "^": POWER}
BINDING |= dict.fromkeys(COMPARISONS, COMPARISON)
BASE_CASE = "base_case"


def quoted(text: str, mark: str = '"') -> str:
    return mark + text.replace(mark, mark * 2) + mark


def label_text(label: str) -> str:
    return label if WORD.fullmatch(label) else quoted(label)


def column_text(name: str) -> str:
    return name if NAME.fullmatch(name) and name not in ("not", "none") else quoted(name, "`")


def value_text(value: float | str) -> str:
    return quoted(value) if isinstance(value, str) else number_text(value)


def expression_text(node: Expression, at_least: int = OR) -> str:
    """Print an expression, in brackets if it binds less tightly than its place needs."""
    binding = ATOM
    match node:
        case Number():
            text = node.spelling
        case Text():
            text = quoted(node.value)
        case Name():
            text = column_text(node.name)
        case Call():
            text = f"{node.function}({', '.join(map(expression_text, node.arguments))})"
        case Table():
            text = f"{{ {', '.join(f'{label_text(k)}: {expression_text(v)}' for k, v in node.entries)} }}"
        case FromModel():
            named = {"versus": node.versus, "cutoff": node.cutoff}
            rest = "".join(f", {k} = {label_text(v)}" for k, v in named.items() if v is not None)
            text = f"{node.function}({node.model}{rest})"
        case Random():
            names = [""] * (len(node.arguments) - len(node.keywords)) + [
                f"{name} = " for name in node.keywords
            ]
            given = (name + expression_text(value) for name, value in zip(names, node.arguments, strict=True))
            text = f"{node.family}({', '.join(given)})"
        case Unary():
            binding, sign = (NOT, "not ") if node.operator == "not" else (SIGN, "-")
            text = sign + expression_text(node.operand, binding)
        case Membership():
            binding, operator = COMPARISON, "not in" if node.negated else "in"
            choices = ", ".join(map(expression_text, node.choices))
            text = f"{expression_text(node.item, SUM)} {operator} [{choices}]"
        case Binary():
            binding = BINDING[node.operator]
            left, right = {POWER: (ATOM, SIGN), COMPARISON: (SUM, SUM)}.get(binding, (binding, binding + 1))
            text = f"{expression_text(node.left, left)} {node.operator} {expression_text(node.right, right)}"
        case _:
            raise TypeError(node)
    return text if binding >= at_least else f"({text})"


def role_text(role: Role) -> str:
    text = ", ".join(map(expression_text, role.parts))
    return f"[{text}]" if isinstance(role.value, tuple) else text


def _data_text(data: Data) -> str:
    lines = [
        f"{name} = {quoted(value)}" for name in FILE_SETTINGS if (value := getattr(data, name)) is not None
    ]
    lines += [f"{role.name} = {role_text(role)}" for role in data.roles]
    text = f"data wide {quoted(data.path)}" if data.wide else f"data {quoted(data.path)}"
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


def regression_text(regression: Regression) -> str:
    centre = "" if regression.centre is None else f" centred at {value_text(regression.centre)}"
    slopes = {"shared": "", "exchangeable": " exchangeable"}.get(
        regression.slopes, f" by {regression.slopes}"
    )
    return f"regress {column_text(regression.column)}{centre}{slopes}"


def baseline_text(baseline: Baseline) -> str:
    if baseline.pooled:
        return "baseline pooled predictive" if baseline.predictive else "baseline pooled"
    if baseline.study is not None:
        return f"baseline from {label_text(baseline.study)}"
    stated = baseline.distribution
    source = f"~ {distribution_text(stated)}" if stated else number_text(baseline.value or 0)
    return f"baseline {source} on link scale" if baseline.on_link_scale else f"baseline {source}"


def _directions(model: Model) -> Iterator[str]:
    if model.outcome is not None:
        yield f"outcome {quoted(model.outcome)}"
    if model.base_case:
        yield BASE_CASE
    if model.order:
        yield f"order {', '.join(map(label_text, model.order))}"
    if model.focus is not None:
        yield f"focus {label_text(model.focus)}"
    if model.target_dose:
        yield f"target_dose {', '.join(map(number_text, model.target_dose))}"
    if model.equivalent_dose:
        yield f"equivalent_dose {', '.join(map(label_text, model.equivalent_dose))}"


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
    lines += map(curve_text, model.curves)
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


def _decision_lines(decision: Decision) -> list[str]:
    lines = [f"options {', '.join(map(label_text, decision.options))}"]
    lines += [
        f"{q.name} {'~' if q.uncertain else '='} {expression_text(q.value)}" for q in decision.quantities
    ]
    if decision.thresholds:
        lines.append(f"threshold {', '.join(map(number_text, decision.thresholds))}")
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
