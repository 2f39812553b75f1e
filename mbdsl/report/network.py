"""What was read, for `check` and at the head of a run."""

from collections.abc import Iterator, Mapping

from mbdsl.data.trials import Trials
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import counted, listing
from mbdsl.plan import Plan
from mbdsl.report.layout import GAP, Block, Text, facts

Fact = tuple[str, str]


def describe_data(plans: Mapping[str, Plan], in_full: bool = False) -> Iterator[Block]:
    """One block for each different reading of the data."""
    readings: dict[object, dict[str, Plan]] = {}
    for name, plan in plans.items():
        description = plan.description
        details = (plan.trials.treatments, tuple(description.left_out)) if in_full else None
        readings.setdefault((description.fingerprint, repr(description.roles), details), {})[name] = plan
    roles_shown: set[Fact] = set()
    for alike in readings.values():
        # A model that lumps doses has fewer treatments than the data.
        fullest = max(alike.values(), key=lambda plan: len(plan.trials.treatments))
        rows = list(_source(fullest))
        notes = [note for plan in alike.values() for note in plan.description.notes]
        if in_full:
            rows += [*_treatments(fullest.trials)]
            notes += [caution for plan in alike.values() for caution in plan.description.cautions.values()]
        else:
            rows = [row for row in rows if row not in roles_shown]
            roles_shown |= {(heading, words) for heading, words in rows if heading == "Roles"}
        rows += [("Note", note) for note in dict.fromkeys(notes)]
        yield Text("Data" if len(readings) == 1 else f"Data of {listing(alike, most=len(alike))}", "heading")
        yield from (facts(rows), GAP)


def _source(plan: Plan) -> Iterator[Fact]:
    trials, description = plan.trials, plan.description
    for file, roles in description.roles.items():
        yield "File", file
        yield "Roles", ", ".join(f"{role} = {column}" for role, column in roles.items())
    counts = [counted(len(trials.studies), "study", "studies"), counted(len(trials.study), "arm")]
    if description.patients:
        counts.append(counted(description.patients, "patient"))
    counts += [
        counted(len(trials.treatments), "treatment"),
        counted(len(trials.comparisons), "direct comparison"),
    ]
    yield "Network", ", ".join(counts)
    if contrasts := sum(len(block.arm) for block in plan.blocks if block.versus is not None):
        studies = counted(int(plan.gives_contrasts.sum()), "study", "studies")
        yield "Contrasts", f"{counted(contrasts, 'contrast')}, from {studies}"
    if plan.outcome.cutoffs:
        yield "Cut-offs", ", ".join(plan.outcome.cutoffs)


def _treatments(trials: Trials) -> Iterator[Fact]:
    reference, *others = trials.treatments
    yield "Reference", reference.label
    if not trials.doses:
        yield "Others", listing((treatment.label for treatment in others), most=100)
    for i, (agent, doses) in enumerate(trials.doses.items()):
        yield "Doses" if i == 0 else "", f"{agent}: {', '.join(map(number_text, doses))}"
