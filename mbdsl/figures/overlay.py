"""Which fits may share a figure of curves."""

from collections.abc import Iterable, Sequence

from mbdsl.analysis import Fit
from mbdsl.results import Results

MOST = 3  # More bands than this hide each other.


def has_curves(fit: Fit) -> bool:
    return fit.lowered.consistent and bool(fit.lowered.effects.dosing)


def basis(fit: Fit) -> tuple[object, ...]:
    """Equal for the same arms, under the same names and on the same scale."""
    network = fit.lowered.network
    return network.fingerprint, fit.model.link_name, tuple(sorted(network.arm_labels))


def split_for(fit: Fit, others: Iterable[Fit] = ()) -> Fit | None:
    """A fit with a free effect for each dose, which is otherwise like this one."""

    def alike(other: Fit) -> bool:
        own, theirs = fit.lowered.network.treatments, other.lowered.network.treatments
        model = other.model
        return (
            other.lowered.consistent
            and not (model.used_curves or model.exchangeable or model.common or model.fix)
            and (basis(other), model.regress, set(theirs)) == (basis(fit), fit.model.regress, set(own))
            # Slopes on covariates are against the reference, so they cannot be moved to another.
            and (own[0] == theirs[0] or not model.regress)
        )

    found = filter(alike, [*fit.diagnostics.values(), *others])
    return min(found, key=lambda f: (not f.converged, f.model.effects != fit.model.effects), default=None)


def groups(results: Results, first: Sequence[str] = ()) -> list[list[Fit]]:
    """The models with curves that can be overlaid: those named `first`, then the trusted, by DIC."""
    found: dict[object, list[str]] = {}
    for name, fit in results.items():
        if has_curves(fit):
            found.setdefault(basis(fit), []).append(name)

    def order(name: str) -> tuple[bool, bool, float]:
        return name not in first, not results[name].converged, results[name].goodness.dic

    return [[results[name] for name in sorted(names, key=order)] for names in found.values()]
