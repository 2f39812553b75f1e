"""What a table's rows are, arms or published contrasts, and which roles the model needs of them."""

from dataclasses import dataclass

from mbdsl.data.columns import Columns
from mbdsl.data.outcomes import CONTRAST, OUTCOMES, Outcome
from mbdsl.data.patient_rows import PATIENT_OUTCOMES
from mbdsl.data.roles import Roles
from mbdsl.data.survival_rows import SURVIVAL_ROWS
from mbdsl.data.table import Table
from mbdsl.ir.checks import ARM_LINKS
from mbdsl.ir.covariates import Covariate
from mbdsl.ir.data import Data
from mbdsl.ir.expression import Call, Expression, Name, Text
from mbdsl.ir.expression_text import column_text
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Problems, error, listing
from mbdsl.ir.statements import Regression

RATIO_LINKS = ("log", "logit", "cloglog")
# In a survival model, a table of arms may give only the covariates of those whose curves are in another.
SUMMARIES = Outcome(((),), lambda _: iter(()))


@dataclass(frozen=True)
class Layout:
    roles: Roles
    outcome: Outcome
    forms: list[tuple[str, ...]]  # those of the outcome's that this table can give
    identity: tuple[str, ...]  # the roles that say which arm a row is
    columns: Columns
    where: tuple[Expression, ...]
    holds: str | None  # the word after `data`, if its rows are not arms
    covariates: tuple[Regression, ...]  # those of the model that each row has a value of
    margins: tuple[Covariate, ...]  # and those that it gives for all of an arm's patients


def find_layout(model: Model, data: Data, table: Table, problems: Problems) -> Layout:
    """A `where` that cannot be tested goes to `problems`, and the rows are checked without it."""
    roles = Roles(data, table)
    outcome = _find_outcome(model, data, roles)
    roles.paired = outcome is CONTRAST and roles.available("versus")
    roles.require(["study"])
    if model.components:
        _require_labels(roles)
    else:
        roles.require_treatments(next((form for form in model.forms if form != "split"), "split"))
    if roles.paired:
        roles.require(["versus", "versus_dose"] if "dose" in roles.assigned else ["versus"])
    # A column that happens to be called `arm` often numbers the rows, which would hide a repeated arm.
    roles.require({"arm"} & set(roles.stated))
    identity = tuple(roles.assigned)
    forms = roles.require_one_of(outcome.forms)
    if outcome is CONTRAST and not roles.paired:
        # These tell how the contrasts of a multi-arm trial are correlated.
        roles.welcome("se")
        roles.require({"arm_variance"} & set(roles.stated))
    if (
        outcome is CONTRAST
        and "se" in roles.assigned
        and "se" not in roles.stated
        and roles.available("mean")
    ):
        cause = f"{table.file} has arms' means as well as contrasts, so its se could be of either"
        roles.problems.add(cause, roles.place, "name the contrasts' own in the data block: { se = COLUMN }")
    if not data.holds and outcome is not SUMMARIES:
        roles.welcome("n")
    roles.welcome(*outcome.optional)
    if model.time or model.nearest_time:
        roles.require(["time"], ", which a model over time needs")
        roles.welcome("change")
    if roles.paired:
        roles.welcome("versus_n")
    _check_link(model, roles, outcome)
    if model.needs_classes and outcome is not SUMMARIES:
        if roles.available("class") or not model.components:  # A spec can give the classes of components.
            roles.require(["class"])
        if roles.paired:
            roles.welcome("versus_class")

    defined = {each.name: each.value for each in data.covariates if not each.is_spread}
    columns = Columns(table, roles.assigned | defined)
    values = [*columns.roles.values(), *(part for role in data.roles for part in role.parts)]
    for name in (name for value in values for name in value.names()):
        with roles.problems.gather():
            columns.plain.find(name)
    covariates, margins = _covariates(model, data, roles, columns)
    is_summarised = data.holds != "patients" or len(covariates) < len(model.covariates)
    where = []
    for condition in model.where:
        if (is_summarised and _is_about_patients(model, condition, columns)) or (
            outcome is SUMMARIES and not all(map(columns.has, condition.names()))
        ):
            continue
        with problems.gather():
            for name in condition.names():
                roles.require({name.name} & roles.stated.keys())
                if name.name not in columns.roles and name.name not in roles.missing:
                    columns.find(name)
            where.append(condition)
    described = [Name(name=c, origin=model.origin.of("describe").of(c)) for c in model.describe]
    if model.risk_of_bias is not None:
        described.append(Name(name=model.risk_of_bias, origin=model.origin.of("risk_of_bias")))
    for name in (name for name in described if name.name in ("study", "treatment", "agent", "dose")):
        cause = f"the table of studies always shows the {name.name}"
        roles.problems.add(cause, name.origin, "name a column that says something else of the studies")
    values = [*(each.value for each in covariates), *(part for each in margins for part in each.parts)]
    values += [] if outcome is SUMMARIES else [*model.row_values[len(model.covariates) :], *described]
    for name in (name for value in values for name in value.names()):
        with roles.problems.gather():
            roles.require({name.name} & roles.stated.keys())
            if name.name not in roles.assigned | defined:
                columns.find(name)
    roles.problems.check()
    roles.check_hidden_treatments(columns)
    return Layout(roles, outcome, forms, identity, columns, tuple(where), data.holds, covariates, margins)


def _covariates(
    model: Model, data: Data, roles: Roles, columns: Columns
) -> tuple[tuple[Regression, ...], tuple[Covariate, ...]]:
    """The model's covariates that each row has a value of, and those that it has a distribution of."""
    stated = {each.name: each for each in data.covariates}
    covariates, margins = [], []
    has_summaries = model.hazard and any(each.is_spread for other in model.data for each in other.covariates)
    for each in model.covariates:
        own = stated.get(each.column)
        is_constant = own and model.has_patients and data.holds != "patients" and not own.value.names()
        if own and (own.is_spread or (is_constant and not isinstance(own.value, Text))):
            margins.append(own)
            if data.holds and not model.hazard:
                cause = f"these patients need their own {each.column}, and not its distribution"
                roles.problems.add(cause, own.origin, "give this trial as arms, in a table of its own")
        elif all(map(columns.has, each.value.names())):
            covariates.append(each)
        elif model.has_patients and not (data.holds or has_summaries) and each.formula is None:
            example = f"{{ {column_text(each.column)} ~ normal(MEAN_COLUMN, SD_COLUMN) }}"
            hint = f"give its distribution among each arm's patients in the data block, as in {example}"
            roles.problems.add(f"{roles.table.file} says nothing of {each.column}", roles.place, hint)
        elif not has_summaries:
            covariates.append(each)  # Its columns are looked for, and missed, with the others.
    return tuple(covariates), tuple(margins)


def _is_about_patients(model: Model, condition: Expression, columns: Columns) -> bool:
    """Whether it chooses among patient rows, by columns that this table of summaries cannot have: their
    covariates, or blanks."""
    absent = {name.name for name in condition.names() if not columns.has(name)}
    sources = [each.value for each in model.covariates]
    sources += [each.value for data in model.data if data.holds == "patients" for each in data.covariates]
    sources += [node for node in condition.walk() if isinstance(node, Call) and node.function == "missing"]
    of_patients = {name.name for source in sources for name in source.names()}
    return bool(absent) and absent <= of_patients and any(data.holds == "patients" for data in model.data)


def _find_outcome(model: Model, data: Data, roles: Roles) -> Outcome:
    by_link = f"{model.likelihood} {model.link_name}"
    if data.holds and not model.hazard:
        return PATIENT_OUTCOMES.get(by_link) or PATIENT_OUTCOMES[model.likelihood]
    if data.holds:
        return SURVIVAL_ROWS[data.holds]
    if model.hazard:
        if not _holds_contrasts(roles, SURVIVAL_ROWS["patients"]):
            if any(each.is_spread for each in data.covariates):
                return SUMMARIES
            cause = f"a survival model must be told what the rows of {roles.table.file} are"
            hint = (
                "write 'data patients', 'data intervals' or 'data curves'; hazard ratios need the role ratio"
            )
            raise error(cause, roles.place, hint)
        return CONTRAST
    arms = OUTCOMES.get(by_link) or OUTCOMES[model.likelihood]
    return CONTRAST if _holds_contrasts(roles, arms) else arms


def _require_labels(roles: Roles) -> None:
    """One column cannot hold the doses of several parts."""
    if roles.stated.keys() & {"agent", "dose"} or (
        roles.available("agent") and not roles.available("treatment")
    ):
        hint = "give a treatment column, with labels such as alfa@10 + kilo@2.5"
        roles.problems.add("with components, each part has its own dose in the label", roles.place, hint)
    else:
        roles.require(["treatment"])


def _holds_contrasts(roles: Roles, arms: Outcome) -> bool:
    estimates: list[str] = [role for role in ("diff", "ratio") if role in roles.stated]
    if not estimates and not any(form[0] in roles.stated for form in arms.forms):
        estimates = [role for role in ("diff", "ratio") if roles.available(role)]
        estimates += {form[0] for form in arms.forms if estimates and roles.available(*form)}
    if len(estimates) > 1:
        hint = f"name just the one to use in the data block, as in {{ {estimates[0]} = COLUMN }}"
        raise error(f"{roles.table.file} has columns for {listing(estimates)}", roles.place, hint)
    if estimates:
        roles.barred = {"diff", "ratio"} - set(estimates)
    return bool(estimates)


def _check_link(model: Model, roles: Roles, outcome: Outcome) -> None:
    link, origin = model.link_name, model.origin.parts.get("link", model.origin.of("likelihood"))
    if "ratio" in roles.assigned and link not in RATIO_LINKS:
        hint = "write 'link log' for hazard or risk ratios, or 'link logit' for odds ratios"
        roles.problems.add(
            f"{roles.table.file} holds ratios, which are not on the {link} scale", origin, hint
        )
    if outcome is not CONTRAST and link not in ARM_LINKS[model.likelihood]:
        cause = f"{model.likelihood} arms, as in {roles.table.file}, cannot have the {link} link"
        roles.problems.add(cause, origin, f"choose from {listing(ARM_LINKS[model.likelihood], 'or')}")
