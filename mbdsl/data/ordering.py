"""Studies to a network: the placebo, the reference, and the order of everything."""

from collections import Counter

import numpy as np

from mbdsl.data.arms import Arm, Reading
from mbdsl.data.attributes import read_classes, read_covariates, read_trust
from mbdsl.data.case_mix import read_case_mix
from mbdsl.data.characteristics import Characteristics
from mbdsl.data.combinations import Combinations
from mbdsl.data.described import read_characteristics
from mbdsl.data.network import Network
from mbdsl.data.observations import Contrasts, observe
from mbdsl.data.series import timed_contrasts
from mbdsl.data.studies import Study, natural
from mbdsl.data.trials import Treatment, treatment_order
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Origin, error, listing, suggest

MAX_TREATMENTS, MAX_ARMS = 1000, 20_000


def build_network(model: Model, reading: Reading, studies: dict[str, Study], sound: bool) -> Network:
    """If some cells are not `sound`, the network has no observations, but its shape can still be checked."""
    place = model.data[0].origin if model.data else Origin()
    if not studies:
        origin = model.where[0].origin if model.where else place
        raise error(
            "no study is left with two arms to compare",
            origin,
            "loosen 'where'; a comparison stays only if both of its arms pass",
        )
    if len({arm.dose is None for study in studies.values() for arm in study.arms}) > 1:
        hint = "give every table a treatment, or every table an agent and a dose"
        raise error("some tables give doses and some do not", place, hint)
    combinations = Combinations(model, reading, studies) if model.components else None
    placebo = combinations.placebo if combinations else _placebo(reading.arms)
    lumped = {name for name in {arm.name for arm in reading.arms} if model.form_of(name) == "lumped"}

    def trialled(arm: Arm) -> Treatment:
        if combinations:
            return combinations.trialled[arm.name]
        return placebo if arm.dose == 0 else Treatment(arm.name, arm.dose)

    def node(arm: Arm) -> Treatment:
        if combinations:
            return combinations.nodes[arm.name]
        return Treatment(arm.name) if arm.name in lumped and arm.dose else trialled(arm)

    counts = Counter(treatment for study in studies.values() for treatment in set(map(node, study.arms)))
    if not 1 < len(counts) <= MAX_TREATMENTS:
        cause = f"a network needs 2 to {MAX_TREATMENTS:,} treatments, and this one has {len(counts):,}"
        raise error(cause, place, "check the column that is taken for the treatment, and any 'where'")
    if (size := sum(len(study.arms) for study in studies.values())) > MAX_ARMS:
        cause = f"a network can have {MAX_ARMS:,} arms, and this one has {size:,}"
        raise error(
            cause, place, "if a row is a patient, write 'data patients'; or keep fewer arms with 'where'"
        )
    if combinations and model.reference is not None:
        model = model.replace(reference=combinations.label_of(model.reference))
    reference = _reference(model, counts, placebo, {trialled(arm).label for arm in reading.arms})
    treatments = sorted(counts, key=lambda treatment: (treatment != reference, treatment_order(treatment)))
    index = {treatment: i for i, treatment in enumerate(treatments)}

    names = sorted(studies, key=lambda name: studies[name].arms[0].contrast)
    ordered = [
        sorted(studies[name].arms, key=lambda arm: (index[node(arm)], arm.dose or 0, arm.identity))
        for name in names
    ]
    arms = [arm for study in ordered for arm in study]
    contrasts, start = [], 0
    for name, study in zip(names, ordered, strict=True):
        if compared := studies[name].compared:
            order = [compared.arms.index(arm) for arm in study]
            estimates = compared.level[order[1:]] - compared.level[order[0]]
            contrasts.append(Contrasts(start + np.arange(len(study)), estimates, compared.covariance(order)))
        elif sound and study[0].contrast and study[0].series:
            contrasts.append(timed_contrasts(study, start))
        start += len(study)
    sizes = [arm.n or 0 for arm in arms]
    rows = [studies[name].rows for name in names]
    members = [(node(arm), arm) for kept in rows for row in kept for arm in (row, row.versus) if arm]
    # Beside a curve, effects are counted from placebo, so another reference needs a class too.
    classless = {placebo} | (
        set() if any(t.dose and model.curve_of(t.agent) for t in treatments) else {reference}
    )
    classes = {}
    if model.needs_classes:
        classes = (
            combinations.classes([arm for _, arm in members])
            if combinations
            else read_classes(members, classless, placebo)
        )
    study_of = np.repeat(np.arange(len(names)), list(map(len, ordered)))
    mix = read_case_mix(model, arms, study_of) if sound else None
    covariates = read_covariates(model, rows, mix.covariates if mix else {}) if sound else {}
    every = [*reading.arms, *reading.dropped]

    def labels(some: list[Arm]) -> set[str]:
        """Of their treatments and agents, and of the parts of those."""
        treatments = {each for arm in some for each in (trialled(arm), *trialled(arm).combines)}
        return {arm.name for arm in some} | {label for t in treatments for label in (t.agent, t.label)}

    return Network(
        tuple(names),
        tuple(treatments),
        study_of,
        np.array([index[node(arm)] for arm in arms]),
        tuple(trialled(arm).label for arm in arms),
        observe(model, [study for study in ordered if sound and not study[0].contrast], reading.cutoffs),
        tuple(contrasts),
        round(sum(sizes)) if all(sizes) else None,
        frozenset(combinations.agents if combinations else (arm.name for arm in every)),
        frozenset(labels(every) - labels(arms)),
        classes,
        covariates,
        read_trust(model, rows) if sound else {},
        reading.roles,
        reading.tables,
        reading.all_notes,
        tuple(
            sorted(
                {row.study for row in (*reading.rows, *reading.dropped) if row.study} - studies.keys(),
                key=natural,
            )
        ),
        _used_rows(reading, studies),
        reading.cutoffs,
        read_characteristics(model, rows, arms, covariates) if sound else Characteristics(),
        mix,
    )


def _used_rows(reading: Reading, studies: dict[str, Study]) -> tuple[Arm, ...]:
    """A baseline arm that `where` leaves out still anchors its study's contrasts, so it is among them."""
    used = {row for study in studies.values() for row in study.rows}
    if series := {row for arm in used for row in arm.series}:
        return tuple(sorted(series, key=lambda row: (row.table, row.index)))
    used |= {study.compared.arms[0] for study in studies.values() if study.compared}
    return tuple(row for row in reading.rows if row in used)


def _placebo(arms: list[Arm]) -> Treatment:
    # An agent whose other doses `where` leaves out is still no name for placebo.
    active = {arm.name for arm in arms if arm.dose}
    names = {arm.name: arm for arm in arms if arm.selected and arm.dose == 0 and arm.name not in active}
    if len(names) > 1:
        cause = f"{listing(map(repr, names))} each have only dose 0, so each would be the one placebo"
        hint = "give them one name if they are the same control, or give the other a dose above 0"
        raise error(cause, list(names.values())[1].origin, hint)
    clash = [arm for arm in arms if arm.selected and arm.dose and arm.name.casefold() == "placebo"]
    if clash and not names:
        cause = f"study {clash[0].study}: {clash[0].name} has dose {clash[0].dose:g}"
        raise error(cause, clash[0].origin, "give placebo dose 0")
    return Treatment(next(iter(names), "placebo"), 0.0)


def _reference(model: Model, counts: Counter[Treatment], placebo: Treatment, trialled: set[str]) -> Treatment:
    if model.reference is None:
        return placebo if placebo in counts else min(counts, key=lambda t: (-counts[t], treatment_order(t)))
    labels = {treatment.label: treatment for treatment in sorted(counts, key=treatment_order)}
    # One `reference` may serve the split and the lumped models of a file.
    agent = model.reference.rpartition("@")[0]
    lumped = agent if model.form_of(agent) == "lumped" and model.reference in trialled else None
    doses = [treatment for treatment in labels.values() if treatment.agent == model.reference]
    reference = (
        labels.get(model.reference) or labels.get(lumped or "") or (doses[0] if len(doses) == 1 else None)
    )
    if reference is None:
        hint = f"choose one dose: {listing((t.label for t in doses), 'or')}" if doses else ""
        cause = f"the reference '{model.reference}' is not a treatment of model '{model.name}'"
        raise error(cause, model.origin.of("reference"), hint or suggest(model.reference, labels))
    return reference
