"""A label such as `alfa@10 + counselling` to its parts, and parts to a treatment."""

import re
from collections.abc import Iterable

from mbdsl.data.numbers import NUMBER, rounded
from mbdsl.data.trials import Treatment, treatment_order
from mbdsl.ir.problems import Origin, error


def split_label(label: str, separator: str, origin: Origin | None = None) -> list[Treatment]:
    """In the order typed. A part at dose 0 was not given, so it is left out."""
    texts = [text.strip() for text in label.split(separator)]
    if not all(texts):
        hint = f"if '{separator.strip()}' belongs to a name, rename that, or split at other text"
        raise error(f"'{label}' has an empty part", origin, hint)
    parts = [_part(text, origin) for text in texts]
    agents = [part.agent for part in parts]
    if len(set(agents)) < len(agents):
        repeated = max(agents, key=agents.count)
        raise error(f"'{label}' has {repeated} twice", origin, "give it once, with its whole dose")
    return [part for part in parts if part.dose != 0]


def _part(text: str, origin: Origin | None) -> Treatment:
    agent, _, dose = (piece.strip() for piece in text.rpartition("@"))
    if not agent or not re.match(r"[-+.0-9]|$", dose):
        return Treatment(text)
    if not NUMBER.fullmatch(dose) or "," in dose or not (float(dose) == 0 or 1e-12 <= float(dose) <= 1e12):
        hint = f"give a number with no unit, no comma and no sign, as in {agent}@2.5"
        raise error(f"the dose in '{text}' cannot be read", origin, hint)
    return Treatment(agent, rounded(float(dose)))


def joined(parts: Iterable[Treatment], separator: str) -> str:
    return f" {separator.strip()} ".join(part.label for part in parts)


def combination(label: str, parts: Iterable[Treatment]) -> Treatment:
    """One part alone is an ordinary treatment."""
    first, *others = ordered = sorted(parts, key=treatment_order)
    return Treatment(label, None, tuple(ordered)) if others else first
