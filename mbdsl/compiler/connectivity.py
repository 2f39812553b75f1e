"""Whether the studies, with the help of any curve or class, link every treatment to the reference."""

from mbdsl.compiler.design import Design, each, hidden, pooled
from mbdsl.compiler.effects import Effects
from mbdsl.data.network import Network
from mbdsl.ir.model import Model
from mbdsl.ir.problems import error, listing


def check_connected(model: Model, network: Network, effects: Effects) -> list[str]:
    """Raises if some effect could come from the priors alone. Returns notes for the user."""
    pieces = network.pieces()
    if len(pieces) == 1 or model.consistency != "assumed":
        return []
    described = ["{" + listing(network.treatments[i].label for i in piece) + "}" for piece in pieces]
    links = {}
    if effects.dosing or model.common or model.fix:
        links["the shape of the dose curve" if effects.dosing else "effects' being common or fixed"] = each
    if effects.dosing or model.sharing("d").by_class:
        links["the agents' being exchangeable"] = pooled
    design = Design(network, effects)
    for reason, unknown in links.items():
        matrix, _ = design.matrix(unknown)
        if not hidden(matrix - matrix[0], design.blind_spots(matrix)).any():
            return [f"No study links {listing(described)}. Effects between them rest wholly on {reason}."]
    cause = f"the network of model '{model.name}' falls into pieces that no study links: {listing(described)}"
    hint = "check the spelling of the treatments, add a study that links them, or keep one piece with 'where'"
    if effects.dosing:
        cause += "; they have too few doses for the curve to join them"
    elif network.doses:
        hint += "; a dose curve may also join them"
    raise error(cause, model.origin, hint)
