"""A model and its network to a NumPyro program. Nothing here imports JAX but the program itself."""

from collections.abc import Iterable

from mbdsl.compiler.baseline import pool_baseline
from mbdsl.compiler.connectivity import check_connected
from mbdsl.compiler.effects import lower_effects
from mbdsl.compiler.lower import lower
from mbdsl.compiler.program import Program, emit
from mbdsl.data import Network
from mbdsl.ir import Model, Prior
from mbdsl.ir.problems import Problem, Problems, suggest

__all__ = ["Program", "check_shape", "compile_model", "unmatched_priors"]


def compile_model(model: Model, network: Network) -> dict[str, Program]:
    """The model's program, and those of the further fits that it asks for: `emax.ume`, `emax.baseline`."""
    lowered = lower(model, network)
    lowered.named_splits()
    further = {
        word: lower(rewritten, network, connected=False) for word, rewritten in model.diagnostics().items()
    }
    if lowered.consistent and model.baseline and model.baseline.pooled:
        further["baseline"] = pool_baseline(lowered)
    return {model.name: emit(lowered)} | {
        f"{model.name}.{word}": emit(each) for word, each in further.items()
    }


def check_shape(model: Model, network: Network) -> None:
    """Find the mistakes that need no outcomes to be seen."""
    fitted = model.as_fitted()
    if not fitted.curves:  # A user's curve needs its priors.
        check_connected(fitted, network, lower_effects(fitted, network, 1.0))


def unmatched_priors(models: Iterable[Model], programs: Iterable[Program]) -> list[Problem]:
    """The models' priors that, given the data, reach no parameter in any program that has that prior."""
    labels: dict[Prior, dict[str | None, None]] = {}
    for lowered in (program.lowered for program in programs):
        left_out = lowered.network.left_out
        for parameter in (p for p in lowered.unknowns if not p.pool):
            own = [None, *left_out, *(label for e in parameter.elements for label in (e.label, *e.aliases))]
            for prior in (prior for prior in lowered.model.priors if prior.name == parameter.name):
                labels.setdefault(prior, {}).update(dict.fromkeys(own))
        if "nodesplit" in lowered.model.checks:
            for prior in (prior for prior in lowered.model.priors if prior.name == "d"):
                labels.setdefault(prior, {})[None] = None
    problems = Problems()
    for prior in (prior for model in models for prior in model.used_priors()):
        if prior not in labels:
            reasons = {"mu": "published contrasts have no mu", "gap": "a single cut-off has no gap"}
            hint = f"remove it: {reasons.get(prior.name, 'no agent in the data has a free one')}"
            problems.add(f"no model uses this prior on '{prior.name}'", prior.origin, hint)
        elif prior.label not in labels[prior]:
            cause = f"no model with this prior has a free {prior.name} for '{prior.label}'"
            problems.add(
                cause, prior.origin.of("label"), suggest(prior.label or "", filter(None, labels[prior]))
            )
    return problems
