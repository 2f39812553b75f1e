"""Copies of a model's tables that hold only what it used, so that saved results give nothing else away."""

from collections import Counter
from dataclasses import replace
from pathlib import PurePath

from mbdsl.data.arms import Arm
from mbdsl.data.network import Network
from mbdsl.data.numbers import TWO_READINGS
from mbdsl.data.parts import split_label
from mbdsl.data.study_values import WEIGHT, bias_column
from mbdsl.data.table import Table
from mbdsl.ir.checks import WITHIN_CLASS
from mbdsl.ir.components import PAIRS, Components, inactive_parts
from mbdsl.ir.data import LIST_ROLES, ROLES, Data
from mbdsl.ir.expression import Binary, Name, Text, number_text, operand
from mbdsl.ir.model import Model
from mbdsl.ir.statements import Weight
from mbdsl.ir.treated import untreated

# The name of a baseline arm that `where` left out. Its study's contrasts cannot be read without it.
ANCHOR = "(baseline arm left out)"
Cell = str | float | None


def as_used(model: Model, network: Network) -> tuple[Model, list[Table]]:
    """Copies of the tables, and a model that reads the same network from them.

    A copy has one arm, or one comparison, a row, and a column for each role and covariate. The model has
    one `Data` for each copy, with the original's path. A table that no row was taken from has no copy.
    Patients' rows are confidential, so a model that has them gets no copies, and reads the files of its own
    names.
    """
    if model.has_patients:
        return model.replace(data=[data.replace(path=PurePath(data.path).name) for data in model.data]), []
    rows = _without_traces(network)
    statements, copies = [], []
    for place, (data, table) in enumerate(zip(model.data or [Data()], network.tables, strict=True)):
        if used := [row for row in rows if row.table == place]:
            roles, copy = _copy(used, network.cutoffs, table.file)
            statements.append(Data.model_validate({"path": data.path, "roles": roles}))
            copies.append(copy)
    where = []
    if not all(row.selected for row in rows):
        role = "treatment" if rows[0].dose is None else "agent"
        where.append(Binary(operator="!=", left=Name(name=role), right=Text(value=ANCHOR)))
    names = {arm.name for row in rows for arm in (row, row.versus) if arm}
    names |= {part.agent for part in network.parts}
    left = _from_columns(_about_what_is_left(model, network, names), network)
    return left.replace(data=statements, where=where), copies


def _about_parts_left(model: Model, network: Network) -> dict[str, object]:
    """The copies hold labels, also where the components came from columns."""
    if not model.components:
        return {}
    separator, agents = model.components.separator, {part.agent for part in network.parts}
    given = [{part.agent for part in treatment.parts} for treatment in network.treatments]

    def needs(label: str) -> set[str]:
        return {part.agent for part in split_label(label, separator)}

    return {
        "components": Components(separator=separator),
        "inactive": sorted(inactive_parts(model) & agents),
        "interactions": [
            label for label in model.interactions if label == PAIRS or any(map(needs(label).issubset, given))
        ],
        "component_classes": [pair for pair in model.component_classes if pair[0] in agents],
        "predict_combinations": [label for label in model.predict_combinations if needs(label) <= agents],
    }


def _from_columns(model: Model, network: Network) -> Model:
    """The copies hold what each expression gave, and not the columns that it was worked out from."""
    return model.replace(
        regress=[regression.replace(formula=None) for regression in model.regress],
        weights=[Weight(value=Name(name=WEIGHT))] if model.weights else [],
        bias=[
            bias.replace(
                where=Binary(operator="==", left=Name(name=bias_column(bias)), right=operand(1)),
                against=[label for label in bias.against if label not in network.left_out],
            )
            for bias in model.bias
        ],
    )


def _without_traces(network: Network) -> list[Arm]:
    """The rows that were used, with nothing in them that tells of a row that was not."""
    kept = {row.study: row for row in network.rows if row.selected}

    def renamed(arm: Arm) -> Arm:
        if not arm.selected:
            return replace(
                arm,
                name=ANCHOR,
                dose=None if arm.dose is None else 1.0,
                n=None if "se" in arm.values else arm.n,
                group=None,
                covariates=kept[arm.study].covariates,
                described=kept[arm.study].described,
            )
        # An agent that is left with dose 0 alone would otherwise give the placebo its name.
        name = network.placebo.agent if arm.dose == 0 else arm.name
        return replace(arm, name=name, versus=renamed(arm.versus) if arm.versus else None)

    return [renamed(row) for row in network.rows]


def _cells(row: Arm) -> dict[str, Cell]:
    """By role."""
    cells: dict[str, Cell] = {"study": row.study, "treatment" if row.dose is None else "agent": row.name}
    cells |= {"dose": row.dose, "class": row.group, "n": row.n, "arm_variance": row.relative_variance}
    if row.time is not None:
        cells |= {"time": row.time, "change": 1.0 if row.change else 0.0}
    if row.versus:
        cells |= {"versus": row.versus.name, "versus_dose": row.versus.dose}
        cells |= {"versus_n": row.versus.n, "versus_class": row.versus.group}
    return cells | row.values


def _copy(rows: list[Arm], cutoffs: tuple[str, ...], file: str) -> tuple[dict[str, object], Table]:
    """The column of each role, and the table."""
    records = [_cells(row) for row in rows]
    treatments = Counter((row.study, row.treatment, row.time) for row in rows if not row.versus)
    if any(row.tag for row in rows) or max(treatments.values(), default=1) > 1:
        arms_so_far: Counter[str] = Counter()
        for row, record in zip(rows, records, strict=True):
            arms_so_far[row.study] += 1
            # Over time, the rows of one arm must keep one tag.
            record["arm"] = arms_so_far[row.study] if row.time is None else row.tag
    given = {role.partition(":")[0] for record in records for role in record if record[role] is not None}
    covariates = {name: [row.covariates[name] for row in rows] for name in rows[0].covariates}

    roles: dict[str, object] = {}
    columns: dict[str, list[Cell]] = {}
    for role in (role for role in ROLES if role in given):
        if role in LIST_ROLES:
            roles[role] = cutoffs
            for i, cutoff in enumerate(cutoffs):
                columns[cutoff] = [record.get(f"{role}:{i}") for record in records]
        else:
            roles[role] = name = f"{role} (role)" if role in cutoffs else role
            columns[name] = [record.get(role) for record in records]
    for name in (name for name in rows[0].described if name not in columns):
        columns[name] = [row.described[name] for row in rows]
    columns |= {name: list(cells) for name, cells in covariates.items()}
    texts = [[_text(cell) for cell in cells] for cells in columns.values()]
    return roles, Table(file, list(columns), 1, list(range(2, len(rows) + 2)), texts, ",")


def _text(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    text = number_text(cell)
    return f"{text}0" if TWO_READINGS.fullmatch(text) else text


def _about_what_is_left(model: Model, network: Network, names: set[str]) -> Model:
    """Without the statements about treatments that `where` removed, which the copies would not know."""
    gone = network.left_out - {
        *network.classes.values(),
        *network.covariates,
        *(bias.name for bias in model.bias),
    }
    common_dose = model.common_dose
    if isinstance(common_dose, tuple):
        common_dose = tuple(pair for pair in common_dose if pair[0] in names) or 1.0
    splits = [pair for pair in model.splits if network.left_out.isdisjoint(pair)]
    unshared = model.replace(
        reference=network.treatments[0].label if model.reference in network.left_out else model.reference,
        dose_for=[pair for pair in model.dose_for if pair[0] in names],
        predict_at_for=[pair for pair in model.predict_at_for if pair[0] in names],
        common_dose=common_dose,
        priors=[prior for prior in model.priors if prior.label not in gone],
        splits=splits,
        diagnose=[*model.diagnose, "nodesplit"] if model.splits and not splits else model.diagnose,
        exchangeable=(),
        common=(),
        fix=[fix for fix in model.fix if fix.parameter in untreated(model)],
        **_about_parts_left(model, network),
    )
    # A curve goes with the last agent that had it, and takes its parameters along.
    parameters = (*unshared.effect_parameters, *untreated(unshared))
    return unshared.replace(
        exchangeable=[text for text in model.exchangeable if text.removesuffix(WITHIN_CLASS) in parameters],
        common=[text for text in model.common if text.removesuffix(WITHIN_CLASS) in parameters],
        fix=[fix for fix in model.fix if fix.parameter in parameters and fix.label not in gone],
    )
