"""What was read, for `check` and at the head of a run."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from mbdsl.compiler import Program
from mbdsl.compiler.cautions import narrow_priors
from mbdsl.data import Network
from mbdsl.ir.expression import number_text
from mbdsl.ir.problems import counted, listing
from mbdsl.report.layout import GAP, Block, Text, facts


def describe_data(
    programs: Mapping[str, Program], in_full: bool = False, folders: bool = True
) -> Iterator[Block]:
    """One block for each different reading of the data."""
    groups: dict[object, list[Program]] = {}
    for program in (program for name, program in programs.items() if "." not in name):
        network = program.lowered.network
        key = network.fingerprint, repr(network.roles), network.treatments if in_full else None
        groups.setdefault(key, []).append(program)
    told: set[tuple[str, str]] = set()
    for group in groups.values():
        network = max((program.lowered.network for program in group), key=lambda n: len(n.treatments))
        names = listing((program.lowered.model.name for program in group), most=len(group))
        notes = dict.fromkeys(note for program in group for note in program.lowered.notes)
        if in_full:
            notes |= dict.fromkeys(n for program in group for n in narrow_priors(program.lowered).values())
        yield Text("Data" if len(groups) == 1 else f"Data of {names}", "heading")
        rows = [
            *_source(network, folders),
            *(_treatments(network) if in_full else ()),
            *(("Note", n) for n in notes),
        ]
        # The roles of a file are not repeated.
        yield from (facts(row for row in rows if row not in told), GAP)
        told |= {row for row in rows if row[0] == "Roles" and not in_full}


def _source(network: Network, folders: bool) -> Iterator[tuple[str, str]]:
    for file, roles in network.roles.items():
        yield "File", file if folders else Path(file).name
        yield "Roles", ", ".join(f"{role} = {value}" for role, value in roles.items())
    counts = [
        counted(len(network.studies), "study", "studies"),
        counted(len(network.study), "arm"),
        *([counted(network.patients, "patient")] if network.patients else []),
        counted(len(network.treatments), "treatment"),
        counted(len(network.comparisons), "direct comparison"),
    ]
    yield "Network", ", ".join(counts)
    if network.contrasts:
        count = counted(sum(len(study.estimates) for study in network.contrasts), "contrast")
        yield "Contrasts", f"{count}, from {counted(len(network.contrasts), 'study', 'studies')}"
    if network.observations.cutoffs:
        yield "Cut-offs", ", ".join(network.observations.cutoffs)


def _treatments(network: Network) -> Iterator[tuple[str, str]]:
    yield "Reference", network.treatments[0].label
    if not network.doses:
        yield "Others", listing((treatment.label for treatment in network.treatments[1:]), most=100)
    for i, (agent, doses) in enumerate(network.doses.items()):
        yield "Doses" * (i == 0), f"{agent}: {', '.join(map(number_text, doses))}"
