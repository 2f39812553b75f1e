"""Tables with one patient a row, whose outcome is not a time to an event."""

from collections.abc import Iterator

from mbdsl.data.arrange import Arranged
from mbdsl.starter.guesses import column_for, role_lines
from mbdsl.starter.survival import LEAST_PATIENTS
from mbdsl.starter.text import Draft


def patient_drafts(view: Arranged, roles: dict[str, str], arms: int) -> Iterator[Draft]:
    """None unless the table has many rows for each of its `arms`, and nothing that summarises an arm. `roles`
    has the lines that tell them apart."""
    if len(view.table.rows) < LEAST_PATIENTS * arms or any(
        column_for(view, role) for role in ("n", "sd", "se")
    ):
        return
    events, exposure, mean = (column_for(view, role) for role in ("events", "exposure", "mean"))
    outcomes = {"normal": {"mean": mean}, "binomial": {"events": events}}
    if exposure:
        outcomes = {"poisson": {"events": events, "exposure": exposure}}
    dose = "split" if view.roles.available("agent", "dose") else None
    for likelihood, columns in outcomes.items():
        if all(columns.values()):
            yield Draft(likelihood, roles | role_lines(view, columns), dose=dose, holds="patients")
