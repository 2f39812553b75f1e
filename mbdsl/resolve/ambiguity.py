"""Specs that leave out something on which their answers would depend. No default is safe for these."""

import numpy as np

from mbdsl.data import Network
from mbdsl.ir.components import inactive_parts
from mbdsl.ir.expression_text import label_text
from mbdsl.ir.model import Model
from mbdsl.ir.problems import Origin, Problems, listing


def check_unambiguous(model: Model, network: Network) -> None:
    problems = Problems()
    first = network.treatments[0]
    is_control = first.dose == 0 or bool(model.components and inactive_parts(model) == {first.label})
    if model.reference is None and not is_control:
        choices = listing((label_text(treatment.label) for treatment in network.treatments), "or", most=6)
        for cause, origin in _uses_of_the_reference(model.as_fitted(), network)[:1]:
            hint = f"add 'reference LABEL', with the control: {choices}"
            problems.add(f"{cause}, and model '{model.name}' does not state its reference", origin, hint)
    baseline = model.baseline
    unnamed_ratios = (model.likelihood, model.link_name) == ("normal", "log") and not network.arm_studies
    if unnamed_ratios and baseline and not (baseline.estimated or baseline.on_link_scale):
        problems.add(
            (
                "the spec does not say whether this baseline is a risk or a rate, and a ratio acts "
                "differently on each"
            ),
            baseline.origin,
            "for a risk, write 'link cloglog' if these are hazard ratios, or 'likelihood binomial' "
            "if they are "
            "risk ratios; for a rate, write 'likelihood poisson'; for a mean, give its log 'on link scale'",
        )
    problems.check()


def _uses_of_the_reference(model: Model, network: Network) -> list[tuple[str, Origin]]:
    """The statements that would mean something else under another reference."""
    uses, several = [], len(network.treatments) > 2
    if model.baseline:
        uses.append(("a baseline is the outcome under the reference", model.baseline.origin))
    # The slopes of components take no notice of the reference, but those of the fits that check them do.
    has_free_effects = not model.components or not {"additivity", "ume"}.isdisjoint(model.checks)
    for regression in (each for each in model.regress if each.latent or has_free_effects):
        if regression.latent and not _has_one_comparator(network):
            uses.append(("baseline risk is the outcome under the reference", regression.origin))
        elif not regression.latent and several and (regression.slopes != "agent" or network.doses):
            uses.append(
                (f"{regression.column} modifies the effects against the reference", regression.origin)
            )
    for bias in (bias for bias in model.bias if not bias.against):
        uses.append(("this bias is in the effects against the reference", bias.origin))
    # Beside a curve, d is counted from placebo, and so are components.
    if not (model.components or any(map(model.curve_of, network.doses))):
        if several and (kind := model.sharing("d").kind) != "independent":
            uses.append((f"'{kind} d' takes in every treatment but the reference", model.origin))
        for fix in (fix for fix in model.fix if fix.parameter == "d"):
            uses.append(("'fix d' is about effects against the reference", fix.origin))
        for prior in (prior for prior in model.priors if prior.name == "d"):
            if prior.label is not None or not prior.distribution.symmetric:
                uses.append(("this prior is about effects against the reference", prior.origin))
    return uses


def _has_one_comparator(network: Network) -> bool:
    """Whether the default reference, and no other treatment, is in every study."""
    pairs = np.unique(np.column_stack([network.treatment, network.study]), axis=0)
    return bool(np.flatnonzero(np.bincount(pairs[:, 0]) == len(network.studies)).tolist() == [0])
