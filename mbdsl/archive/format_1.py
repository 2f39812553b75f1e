"""Opening a folder of format 1, which holds a spec and its tables, but no plan.

The plan is resolved from those, with the defaults of that time stated as priors: what a stated prior means
never changes. The numbers and verdicts are then those that the folder's own JSON reported.
"""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from mbdsl import ir
from mbdsl.analysis import Fitted
from mbdsl.analysis.check import Check
from mbdsl.archive.folder import RESULTS, SPEC, SavedFolder
from mbdsl.archive.format_1_numbers import restore_decision, restore_fit, restore_run
from mbdsl.archive.inputs import as_run
from mbdsl.data import Network, Networks
from mbdsl.data.arithmetic import Array
from mbdsl.data.table import Table
from mbdsl.decision import Appraised
from mbdsl.decision.evaluation import Evaluation
from mbdsl.decision.outline import outline
from mbdsl.plan import Plan
from mbdsl.plan.evidence import Evidence
from mbdsl.plan.priors import Prior
from mbdsl.plan.questions import UsedPrior
from mbdsl.plan.vague_doses import vague_doses
from mbdsl.resolve.model import Resolver
from mbdsl.results import Run
from mbdsl.sampling.posterior import HAMILTONIAN, Posterior, measure_convergence, share_lost
from mbdsl.syntax import parse

VAGUE_SD = 10.0  # of the default priors, in the predictor's units
OTHER_DEFAULTS = (
    "# These results are from mbdsl 0.2.0 or earlier. Defaults have changed since, so this spec may\n"
    "# now give other numbers, or be refused.\n"
)
METHODS = {
    "ume": "Consistency was assessed against an unrelated mean effects model. Unlike that of NICE DSU TSD 4, "
    "it kept the correlation of the random effects within multi-arm trials.",
    "nodesplit": "Direct and indirect evidence were compared by node-splitting: the arms that gave direct "
    "evidence on a comparison had a free extra term.",
    "common_comparator": "The model was refitted to the trials of each treatment that could serve as a "
    "common comparator.",
    "influence": "The model was refitted without each study in turn.",
    "loo": "Leave-one-study-out predictive accuracy was estimated by Pareto-smoothed importance "
    "sampling, with each study's own effects integrated out, and by refitting where that was unreliable.",
    "predictive": "Each trial was replicated from the posterior, at its own baseline and with new random "
    "effects, and compared with its observed outcomes.",
    "priors": "The model was refitted with the spread of each prior halved, and doubled.",
}


def migrated(folder: SavedFolder) -> Run:
    (state, store), text = folder.state(), folder.read(SPEC).decode()
    # Without the JSON, which that version did not need to open a folder, the tables come from the draws.
    reported = json.loads(folder.intact(RESULTS) or "{}")
    spec = parse(text, state["title"])
    networks = Networks(saved={path: Table(**table) for path, table in state["tables"].items()})
    posteriors: dict[str, Posterior] = {}  # by the name of their draws: fits that were run as one share them

    def fitted(name: str, plan: Plan, numbers: dict[str, Any], further: dict[str, Plan]) -> Fitted:
        saved, checks = state["fits"][name], state["checks"].get(name, {})
        if plan.keys != saved["keys"]:
            raise ValueError(f"the draws of {name} are not those of its plan")
        words = {"priors": tuple(UsedPrior(*row) for row in saved["priors"])}
        if numbers:
            words["notes"] = tuple(numbers["notes"][: len(numbers["notes"]) - len(checks)])
        plan = replace(plan, description=replace(plan.description, **words))  # type: ignore[arg-type]
        if (draws := saved["arrays"]["draws"]) not in posteriors:
            posteriors[draws] = _posterior(plan, saved, store)
        others = {
            word: fitted(f"{name}.{word}", other, numbers.get(word, {}), {})
            for word, other in further.items()
        }
        fit = Fitted(
            plan, posteriors[draws], others, {word: _check(word, check) for word, check in checks.items()}
        )
        if numbers:
            restore_fit(fit, numbers)
        return fit

    models = {}
    for model in spec.models:
        network = networks.of(model)
        resolver, plan = _plan(model, network, connected=True)
        further = {
            word: _plan(other, network, connected=False)[1] for word, other in model.diagnostics().items()
        }
        if f"{model.name}.baseline" in state["fits"]:
            further["baseline"] = resolver.pooled_baseline(plan, regressed=False)
        models[model.name] = fitted(model.name, plan, reported.get("models", {}).get(model.name, {}), further)

    decisions, seed = {}, 1
    for decision in spec.decisions:
        saved = state["decisions"][decision.name]
        values, taken = (
            {name: store[key] for name, key in saved[part].items()} for part in ("values", "taken")
        )
        evaluation = Evaluation(
            outline(decision), saved["size"], seed := saved["seed"], values, taken, saved["negative"]
        )
        decisions[decision.name] = Appraised(evaluation, {name: models[name] for name in decision.models})
        if reported:
            restore_decision(decisions[decision.name], reported["decisions"][decision.name])
    pairs = [(model, networks.of(model)) for model in spec.models]
    inputs = as_run(pairs, spec.decisions, seed, state["title"], folder.typed())
    inputs = replace(inputs, spec=OTHER_DEFAULTS + inputs.spec, source="")
    run = Run(inputs, models, decisions, folder.manifest["versions"])
    if reported:
        restore_run(run, reported)
    return run


def _plan(model: ir.Model, network: Network, connected: bool) -> tuple[Resolver, Plan]:
    """Then, the default prior on a baseline was on the first arm, no trial was left out for want of events,
    each step of a monotone curve had a prior of its own, no default priors were correlated or had the term
    of `vagueness`, and effects were reported at the covariates' centres."""
    stated = {prior.subject for prior in model.priors}
    stand_in = ir.Distribution.of("halfnormal", 1.2345678e20)
    names = ["mu", "step"] if any(curve.stepped for curve in model.used_curves) else ["mu"]
    added = [
        ir.Prior(parameter=name, distribution=stand_in) for name in names if (name, False, "") not in stated
    ]
    resolver = Resolver(model.replace(priors=[*model.priors, *added]), network)
    plan = resolver.plan(connected)
    sd, crude, variables = VAGUE_SD * plan.level.unit, Evidence(plan).crude[plan.trials.baseline].tolist(), []
    coefficients = {name for doses in vague_doses(plan, plan.level) for name in doses.coefficients}
    for variable in plan.variables:
        is_plain = variable.name.removesuffix(".mean") in coefficients  # A stated prior gets no term.
        priors = [prior._replace(group=None, stated=prior.stated or is_plain) for prior in variable.priors]
        typical, spread = variable.typical.copy(), variable.spread.copy()
        for i in (i for i, prior in enumerate(priors) if prior.arguments == stand_in.arguments):
            is_baseline = variable.role == "baseline"
            priors[i] = Prior("normal", (crude[i], sd)) if is_baseline else Prior("halfnormal", (sd,))
            typical[i], spread[i] = crude[i] if is_baseline else sd / 2, sd
        variables.append(replace(variable, priors=tuple(priors), typical=typical, spread=spread))
    plan = replace(plan, variables=tuple(variables), questions=replace(plan.questions, effects_at={}))
    return resolver, resolver.described(plan, connected)


def _posterior(plan: Plan, saved: dict[str, Any], store: dict[str, Array]) -> Posterior:
    arrays = {field: store[key] for field, key in saved["arrays"].items() if key}
    # Only data points had rows, and the fitted values of published contrasts were multiplied by the inverse
    # root of their covariance.
    rows = np.array([point.row for point in plan.points])
    row_deviance, sums = (
        np.zeros(len(plan.row_arms)),
        np.zeros((len(arrays["batches"]), 2 + len(plan.row_arms))),
    )
    row_deviance[rows], sums[:, np.r_[0, 1, 2 + rows]] = arrays["point_deviance"], arrays["batches"]
    if (contrasts := plan.blocks[-1]).correlations:
        fitted = sums[:, -len(contrasts.arm) :]
        for run, covariance in zip(contrasts.runs, contrasts.covariances, strict=True):
            sizes, axes = np.linalg.eigh(covariance)
            fitted[:, run] = fitted[:, run] @ (axes * np.sqrt(sizes) @ axes.T)
    draws, failed = arrays["draws"], arrays.get("failed")
    return Posterior(
        draws,
        row_deviance,
        sums,
        **saved["counts"],
        method=HAMILTONIAN,
        convergence=measure_convergence(draws),
        retried=failed is not None,
        lost=share_lost(draws, failed),
    )


def _check(word: str, saved: dict[str, Any]) -> Check:
    facts = saved["facts"]
    if "basis" in facts:
        facts = facts | {"first_arms": facts["basis"]}
    return Check(
        saved["verdict"], saved["rows"], tuple(saved["index"]), facts, saved["failures"], METHODS[word]
    )
