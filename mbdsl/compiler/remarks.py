"""Things about a model that are legal, but that the user may not expect."""

from collections.abc import Iterator, Sequence

from mbdsl.compiler.effects import Effects
from mbdsl.compiler.regression import Modifier
from mbdsl.data.network import Network
from mbdsl.ir.model import Model
from mbdsl.ir.problems import listing


def remarks(model: Model, network: Network, effects: Effects, modifiers: Sequence[Modifier]) -> Iterator[str]:
    if model.consistency != "assumed" and any(modifier.needs_solving(network) for modifier in modifiers):
        yield "Without consistency, baseline risk modifies nothing in the studies that lack the reference."
    if modifiers and any("intercept" not in own.curve.parameters for own in effects.dosing.values()):
        yield (
            f"In model '{model.name}' a covariate shifts every dose alike, so a "
            "curve runs through 0 only at the "
            "centre. Another centre is another model, and a curve that fits badly can pass for a slope."
        )
    stated = "d" in [fix.parameter for fix in model.fix] + [prior.name for prior in model.priors]
    if effects.dosing and "d" in effects.quantities and network.treatments[0].dose != 0 and stated:
        yield (
            f"In model '{model.name}', 'fix d' and 'prior d' are about effects "
            "against placebo, not the reference."
        )
    if effects.dosing and (
        plain := [a for a, _ in model.predict_at_for if a not in {*effects.dosing, *network.left_out}]
    ):
        yield (
            f"In model '{model.name}' there is no curve for {listing(plain)}, so "
            "'predict at' gives nothing there."
        )
