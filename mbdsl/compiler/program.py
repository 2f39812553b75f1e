"""A whole program: its source, and the arrays that it takes."""

import ast
import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from mbdsl.compiler import python
from mbdsl.compiler.arrays import Arrays
from mbdsl.compiler.emit_coordinates import emit_coordinates
from mbdsl.compiler.emit_effects import emit_effects
from mbdsl.compiler.emit_model import emit_model
from mbdsl.compiler.lower import Lowered
from mbdsl.data.arithmetic import Array

HEADING = '''"""A network meta-analysis, compiled by mbdsl. It needs only NumPyro, JAX and NumPy.

To review it, read it to the end of `model`. What follows is a change of variables, which
makes sampling fast and leaves the posterior as it is.

`mbdsl compile SPEC --out DIR` saves this file beside its arrays; then run it with python.
"""
'''
POTENTIAL = """
    values, log_jacobian = coordinates(z, data)
    log_joint, trace = log_density(model, (data,), {}, values)
    recorded = [NAMES]
    return -(log_joint + log_jacobian), {name: trace[name]['value'] for name in recorded}
"""


@dataclass(frozen=True, eq=False)
class Program:
    lowered: Lowered
    source: str
    arrays: dict[str, Array]
    shapes: dict[str, tuple[int, ...]]  # of the coordinates, those of SDs and non-linear parameters first
    nonlinear: int  # how many of the coordinates those are

    @cached_property
    def structure(self) -> str:
        """Equal for programs that one executable can serve."""
        code = [line for line in self.source.splitlines() if not line.lstrip().startswith("#")]
        layout = [(name, array.shape, array.dtype.str) for name, array in self.arrays.items()]
        return hashlib.sha256(repr((code, layout, self.shapes)).encode()).hexdigest()

    @cached_property
    def content(self) -> bytes:
        """Equal for programs with the same numbers."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self.arrays.values())).digest()

    def arrays_json(self) -> str:
        """What the program reads when it is run alone."""
        network = self.lowered.network
        saved = {
            "studies": network.studies,
            "treatments": [treatment.label for treatment in network.treatments],
            "labels": self.lowered.recorded,
            "shapes": self.shapes,
            "arrays": {name: array.tolist() for name, array in self.arrays.items()},
        }
        return json.dumps(saved, ensure_ascii=False) + "\n"


@cache
def _runtime() -> tuple[list[ast.stmt], str]:
    """The imports of runtime.py, and the text of the rest, which keeps its comments."""
    text = Path(__file__).with_name("runtime.py").read_text(encoding="utf-8")
    imports = [node for node in python.parse(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
    return [*imports], "\n".join(text.splitlines()[imports[-1].end_lineno :])


def emit(lowered: Lowered) -> Program:
    network, arrays = lowered.network, Arrays()
    if points := network.observations.values:
        for role, values in {"arm": network.observations.arm, **points}.items():
            arrays.add(role, values, "The arm of each data point, and what was observed")
    arrays.add("study", network.study, "The study of each arm, and the node that gives it its mean effect")
    arrays.add("node", lowered.effects.node)
    arrays.add("baseline", network.baseline, "The baseline arm of each study")

    body = emit_effects(lowered, arrays) + emit_model(lowered, arrays) + emit_coordinates(lowered, arrays)
    recorded = [ast.Constant(name) for name in (*lowered.recorded, "eta")]
    docstring = "Minus the exact log posterior at z, up to a constant, and the values to record."
    body += python.definition(
        "def potential(z, data)", docstring, python.statements(POTENTIAL, NAMES=recorded)
    )
    imports, runtime = _runtime()
    source = f"{HEADING}\n{python.source([*imports, *body, *arrays.definition()])}{runtime}\n\n\n"
    source += python.source(python.statements("if __name__ == '__main__': main(potential, Data)"))

    ordered = sorted(lowered.unknowns, key=lambda p: p.kind in ("linear", "baseline"))
    shapes: dict[str, tuple[int, ...]]
    shapes = {site.name: () if p.scalar else (len(site.members),) for p in ordered for site in p.sites}
    if network.contrasts:
        shapes["shared_error"] = (len(network.contrasts),)
    if lowered.tau:
        shapes["u"] = network.study.shape
    if lowered.tau and lowered.infers_risk:
        shapes["u_reference"] = network.baseline.shape
    nonlinear = sum(len(p.elements) for p in ordered if p.kind in ("sd", "nonlinear"))
    return Program(lowered, source, arrays.values, shapes, nonlinear)
