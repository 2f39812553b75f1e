"""A whole program: its source, and the arrays that it takes."""

import ast
import hashlib
import json
import re
import textwrap
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from mbdsl.data.arithmetic import Array
from mbdsl.emit import python
from mbdsl.emit.arrays import Arrays
from mbdsl.emit.coordinates import CoordinatesText
from mbdsl.emit.model import ModelText
from mbdsl.ir.problems import error
from mbdsl.plan import Plan
from mbdsl.plan.formulas import parse_python

HEADING = '''"""A network meta-analysis, compiled by mbdsl. It needs only NumPyro, JAX and NumPy.

{notation}

To review it, read it to the end of `Data`. What follows is a change of variables, which
makes sampling fast and leaves the posterior as it is.

`mbdsl compile SPEC --out DIR` saves this file beside its arrays; then run it with python.
"""
'''
POTENTIAL = """
    values, log_jacobian = coordinates(z, data, sampler)
    log_joint, trace = log_density(model, (data,), {}, values)
    recorded = [NAMES]
    return -(log_joint + log_jacobian), {name: trace[name]['value'] for name in recorded}
"""


@dataclass(frozen=True, eq=False)
class Program:
    plan: Plan
    code: str  # the source, without its opening description
    data: dict[str, Array]  # of the model
    sampler: dict[str, Array]  # that only choose the coordinates
    tuned: dict[str, bool]  # those of the sampler's arrays that warm-up replaces, and whether each is by arm
    shapes: dict[str, tuple[int, ...]]  # of the coordinates, those of SDs and non-linear parameters first
    nonlinear: int  # how many of the coordinates those are

    @property
    def source(self) -> str:
        return HEADING.format(notation=_notation(self.plan)) + "\n" + self.code

    @property
    def recorded(self) -> list[str]:
        """What a sampler needs to keep of each draw."""
        plan = self.plan
        return [
            *(p.symbol for p in plan.parameters),
            *(predictor.named("eta") for predictor in plan.predictors),
        ]

    @property
    def width(self) -> int:
        """How many values those are."""
        plan = self.plan
        return sum(p.size for p in plan.parameters) + len(plan.predictors) * len(plan.trials.study)

    @cached_property
    def structure(self) -> str:
        """Equal for programs that one executable can serve."""
        code = [line for line in self.code.splitlines() if not line.lstrip().startswith("#")]
        types = [array.dtype.str for arrays in (self.data, self.sampler) for array in arrays.values()]
        return hashlib.sha256(repr((code, types, self.shapes, self.recorded)).encode()).hexdigest()

    @cached_property
    def content(self) -> bytes:
        """Equal for programs with the same numbers."""
        return hashlib.sha256(b"".join(array.tobytes() for array in self.data.values())).digest()

    def arrays_json(self) -> str:
        """What the program reads when it is run alone."""
        plan = self.plan
        if plan.has_patients:
            cause = f"the arrays of model '{plan.name}' come from patients' rows, which are never written out"
            raise error(cause, hint="leave out --out, to read the program alone")
        saved = {
            "studies": plan.trials.studies,
            "treatments": [treatment.label for treatment in plan.trials.treatments],
            "labels": {quantity.symbol: quantity.keys for quantity in (*plan.parameters, *plan.derived)},
            "shapes": self.shapes,
            "data": {name: array.tolist() for name, array in self.data.items()},
            "sampler": {name: array.tolist() for name, array in self.sampler.items()},
        }
        return json.dumps(saved, ensure_ascii=False) + "\n"


def _notation(plan: Plan) -> str:
    """The model in ordinary notation, with y[i, k] for a subscript."""
    lines = []
    for passage in (passage for paragraph in plan.description.notation for passage in paragraph):
        text = re.sub(
            r"\^\{(.*?)\}", r"^\1", passage.text.replace("_{ik}", "_{i, k}").replace("_{i1}", "_{i, 1}")
        )
        text = re.sub(r"_\{(.*?)\}", r"[\1]", text)
        lines += [f"    {text}"] if passage.is_equation else textwrap.wrap(text, python.WIDTH)
    return "\n".join([*lines, "The priors are at the top of `model`."])


@cache
def _runtime() -> tuple[list[ast.stmt], str]:
    """The imports of runtime.py, and the text of the rest, which keeps its comments."""
    text = Path(__file__).with_name("runtime.py").read_text(encoding="utf-8")
    imports = [node for node in parse_python(text).body if isinstance(node, ast.Import | ast.ImportFrom)]
    return [*imports], "\n".join(text.splitlines()[imports[-1].end_lineno :])


def emit(plan: Plan) -> Program:
    data, sampler = Arrays("data"), Arrays("sampler")
    model = ModelText(plan, data)
    coordinates = CoordinatesText(model, sampler)
    textbook, change = model.functions(), coordinates.function()
    recorded = [
        *(q.symbol for q in (*plan.parameters, *plan.derived)),
        *(p.named("eta") for p in plan.predictors),
    ]
    potential = python.definition(
        "def potential(z, data, sampler)",
        "Minus the exact log posterior at z, up to a constant, and the values to record.",
        python.statements(POTENTIAL, NAMES=list(map(ast.Constant, recorded))),
    )
    imports, runtime = _runtime()
    body = [
        *imports,
        *textbook,
        *data.definition("Data", "The trials, and every other number of the model."),
        *change,
        *potential,
        *sampler.definition(
            "SamplerData", "These only choose coordinates: other values give the same posterior."
        ),
    ]
    ending = python.statements("if __name__ == '__main__': main(potential, Data, SamplerData)")
    code = f"{python.source(body)}{runtime}\n\n\n{python.source(ending)}"
    tuned = {name: sampler.dimensions[name] == "arm" for name in coordinates.tuned}
    return Program(plan, code, data.values, sampler.values, tuned, coordinates.shapes, coordinates.nonlinear)
