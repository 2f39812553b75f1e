"""Whether the studies, with the help of any curve or class, link every treatment to the reference."""

from dataclasses import replace

from mbdsl.ir.model import Model
from mbdsl.ir.problems import error, listing
from mbdsl.plan import Plan
from mbdsl.plan.design import Counting, Design, each, hidden, pooled
from mbdsl.plan.rewrites import with_level
from mbdsl.resolve.component_words import component_notes


def check_connected(model: Model, plan: Plan) -> list[str]:
    """Raises if some effect could come from the priors alone. Returns notes for the user.

    Components may leave some contrasts beyond the data and still estimate others, so they never raise.
    """
    if plan.level.effects.components:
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
