"""Whether the studies, with the help of any curve or class, link every treatment to the reference."""

from dataclasses import replace

from mbdsl.ir.model import Model
from mbdsl.ir.problems import error, listing
from mbdsl.plan import Plan
from mbdsl.plan.comparable import studies_out_of_reach
from mbdsl.plan.design import Counting, Design, each, hidden, pooled
from mbdsl.plan.rewrites import with_level
from mbdsl.resolve.component_words import component_notes


def check_connected(model: Model, plan: Plan) -> list[str]:
    """Raises if some effect could come from the priors alone. Returns notes for the user.

    Components may leave some contrasts beyond the data and still estimate others, so pieces are no error.
    """
    if plan.level.effects.components:
        _check_risk_is_known(model, plan)
        return list(component_notes(model, plan))
    trials, curved = plan.trials, bool(plan.level.effects.dosing)
    pieces = trials.pieces()
    if len(pieces) == 1 or not plan.consistent:
        return []
    described = listing("{" + listing(trials.treatments[i].label for i in piece) + "}" for piece in pieces)
    links: dict[str, Counting] = {}
    if curved or model.common or model.fix:
        links["the shape of the dose curve" if curved else "effects' being common or fixed"] = each
    if curved or model.sharing("d").by_class:
        links["the agents' being exchangeable"] = pooled
    design = Design(with_level(plan, replace(plan.level, modifiers=())))
    for reason, counting in links.items():
        matrix, _ = design.matrix(counting)
        if not hidden(matrix - matrix[0], design.blind_spots(matrix)).any():
            return [f"No study links {described}. Effects between them rest wholly on {reason}."]
    cause = f"the network of model '{model.name}' falls into pieces that no study links: {described}"
    hint = "check the spelling of the treatments, add a study that links them, or keep one piece with 'where'"
    if curved:
        cause += "; they have too few doses for the curve to join them"
    elif trials.doses:
        hint += "; a dose curve may also join them"
    raise error(cause, model.origin, hint)


def _check_risk_is_known(model: Model, plan: Plan) -> None:
    if not (risk := plan.level.risk):
        return
    trials = plan.trials
    if unknown := sorted(set(studies_out_of_reach(plan)) & set(risk.acts_in(trials).tolist())):
        names, reference = listing(trials.studies[i] for i in unknown), trials.treatments[0].label
        cause = (
            f"the trials cannot compare the treatments of study {names} with {reference}, so the baseline "
            "risk there is beyond the data"
        )
        origin = next(regression.origin for regression in model.regress if regression.latent)
        raise error(cause, origin, "leave such studies out with 'where', or add a trial that links them")
