"""Priors that are legal, but probably not what was meant."""

from mbdsl.compiler.lower import Lowered


def narrow_priors(lowered: Lowered) -> dict[str, str]:
    """For each normal prior whose SD looks like a precision from BUGS, what to tell the user."""
    found = {}
    for parameter in (parameter for parameter in lowered.unknowns if not parameter.pool):
        for element, prior in zip(parameter.elements, parameter.priors, strict=True):
            if element.default and prior.family == element.default.family == "normal":
                mean, sd = prior.arguments
                if mean == 0 and sd <= element.default.arguments[1] / 1000:
                    found[parameter.name] = (
                        f"The prior {parameter.name} ~ {prior} all but fixes it at 0: {sd:g} is an SD. "
                        f"For a precision, as in BUGS, write normal(0, precision = {sd:g})."
                    )
    return found
