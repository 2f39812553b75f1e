"""The arms of a model with components: one label for each set of parts, and the treatments that they are."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from mbdsl.data.arms import Arm, Reading
from mbdsl.data.numbers import MISSING
from mbdsl.data.parts import combination, joined, split_label
from mbdsl.data.studies import Study, check_spelling, natural, plain_spelling
from mbdsl.data.trials import Treatment
from mbdsl.ir.components import inactive_parts
from mbdsl.ir.model import Model
from mbdsl.ir.problems import InputError, Problems, error, listing, suggest


def one_spelling(model: Model, reading: Reading, problems: Problems) -> None:
    """Give `A + B` and `B+A` the one label that sorts first. The rows that `where` leaves out have their
    say, so that every model of a table has the same labels."""
    if not model.components:
        return
    parts: dict[str, list[Treatment]] = {}
    for arm in (arm for arm in reading.arms if arm.name and arm.name not in parts):
        try:
            parts[arm.name] = _given(model, arm)
        except InputError as failure:
            for problem in failure.problems if arm.selected else ():
                problems.add(f"study {arm.study}: {problem.cause}", arm.origin, problem.hint)
    named = [(part, arm) for arm in reading.arms if arm.selected for part in parts.get(arm.name, ())]
    check_spelling(((part.agent, arm) for part, arm in named), "components", problems)
    _check_doses(model, named, problems)

    def key(name: str) -> frozenset[tuple[str, float | None]]:
        return frozenset((plain_spelling(part.agent), part.dose) for part in parts[name])

    # A slip in a row that is left out must not respell the rows that stay.
    spellings = {part.agent for part, _ in named}
    usual = [name for name in parts if all(part.agent in spellings for part in parts[name])]
    labels: dict[object, str] = {}
    for name in [*sorted(usual, key=natural), *parts]:
        is_whole = 1 < len(parts[name]) == len(name.split(model.components.separator))
        labels.setdefault(key(name), name if is_whole else joined(parts[name], model.components.separator))

    def renamed(arm: Arm) -> Arm:
        name = labels[key(arm.name)] if arm.name in parts else arm.name
        return replace(arm, name=name, versus=arm.versus and renamed(arm.versus))

    reading.rows = list(map(renamed, reading.rows))


def _given(model: Model, arm: Arm) -> list[Treatment]:
    assert model.components
    if parts := split_label(arm.name, model.components.separator):
        return parts
    if len(model.inactive) != 1:
        raise error(f"'{arm.name}' has only doses of 0", hint="call it placebo, and add 'inactive placebo'")
    return [Treatment(model.inactive[0])]


def _check_doses(model: Model, named: list[tuple[Treatment, Arm]], problems: Problems) -> None:
    dosed = {part.agent: (part, arm) for part, arm in reversed(named) if part.dose}
    for agent, arm in {part.agent: arm for part, arm in reversed(named) if not part.dose}.items():
        if agent in dosed:
            part, other = dosed[agent]
            cause = f"study {arm.study}: {agent} has no dose, but is {part.label} in row {other.origin.line}"
            problems.add(cause, arm.origin, "give its dose in every label, or in none")
    for agent in dosed.keys() & set(model.inactive):
        origin = model.origin.of(("inactive", agent))
        problems.add(f"{agent} has doses, so it cannot be inactive", origin, "remove it here")
    if named and not dosed and model.used_curves:
        cause = f"model '{model.name}' has a dose curve, but none of its components has a dose"
        problems.add(
            cause, model.origin.of("dose"), "write the doses in the labels, as in alfa@10 + kilo@2.5"
        )


class Combinations:
    """What each label means. `trialled` has its doses, and `nodes` has lost those that are lumped."""

    def __init__(self, model: Model, reading: Reading, studies: Mapping[str, Study]) -> None:
        assert model.components
        self.model, self.separator = model, model.components.separator
        typed = {name: self._parts(name) for name in {arm.name for arm in (*reading.arms, *reading.dropped)}}
        self.trialled = {name: combination(name, parts) for name, parts in typed.items()}
        self.nodes = dict(self._lumped(typed))
        self.inactive = inactive_parts(model)

        counts = Counter(name for study in studies.values() for name in {arm.name for arm in study.arms})
        controls = sorted(self.inactive & counts.keys(), key=lambda name: (-counts[name], natural(name)))
        # The inactive treatment that most studies have is the default reference, and dose 0 of every curve.
        if controls and any(part.dose for name in counts for part in typed[name]):
            self.trialled[controls[0]] = self.nodes[controls[0]] = Treatment(controls[0], 0.0)
        self.placebo = self.nodes[controls[0]] if controls else Treatment("placebo", 0.0)
        self.agents = {part.agent for parts in typed.values() for part in parts}
        self._check_names()

    def _parts(self, name: str) -> list[Treatment]:
        """A label that cannot be split has been reported already, or is in no row that is used."""
        try:
            return split_label(name, self.separator) or [Treatment(name)]
        except InputError:
            return [Treatment(name)]

    def _lumped(self, typed: Mapping[str, list[Treatment]]) -> Iterator[tuple[str, Treatment]]:
        first: dict[frozenset[Treatment], Treatment] = {}
        for name in sorted(typed, key=natural):
            parts = [
                Treatment(p.agent) if self.model.form_of(p.agent) == "lumped" else p for p in typed[name]
            ]
            label = name if parts == typed[name] else joined(parts, self.separator)
            yield name, first.setdefault(frozenset(parts), combination(label, parts))

    def _check_names(self) -> None:
        model, agents, problems = self.model, self.agents, Problems()
        for field, names in (
            ("inactive", model.inactive),
            ("component_classes", dict(model.component_classes)),
        ):
            for name in (name for name in names if name not in agents):
                hint = suggest(name, sorted(agents, key=natural))
                problems.add(f"the data have no component '{name}'", model.origin.of((field, name)), hint)
        problems.check()

    def label_of(self, typed: str) -> str:
        """The label of the treatment that has these parts, however they are spelt or ordered."""
        wanted = set(self._parts(typed))
        same = (name for name, treatment in self.trialled.items() if set(treatment.parts) == wanted)
        return next((self.nodes[name].label for name in same), typed)

    def classes(self, arms: list[Arm]) -> dict[Treatment, str]:
        """Of each active part: as a `class` statement gives it, or else an arm that has that part alone."""
        stated, problems = dict(self.model.component_classes), Problems()
        first: dict[str, Arm] = {}
        parts: dict[Treatment, None] = {}
        for arm in arms:
            active = [part for part in self.nodes[arm.name].parts if part.agent not in self.inactive]
            parts |= dict.fromkeys(active)
            if len(active) == 1 and active[0].agent not in stated and not MISSING.fullmatch(arm.group or ""):
                other = first.setdefault(active[0].agent, arm)
                if other.group != arm.group:
                    cause = f"{active[0].agent} is in class '{arm.group}' here, but '{other.group}' in row"
                    hint = "give each component one class"
                    problems.add(f"study {arm.study}: {cause} {other.origin.line}", arm.origin, hint)
        classes = {agent: arm.group or "" for agent, arm in first.items()} | stated
        if missing := sorted({part.agent for part in parts} - classes.keys(), key=natural):
            hint = (
                "add lines such as 'class talking = CBT, PST', or a class column for the arms with one part"
            )
            problems.add(f"nothing gives the class of {listing(missing)}", self.model.origin, hint)
        problems.check()
        return {part: classes[part.agent] for part in parts}
