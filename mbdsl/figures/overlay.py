"""Which fits may share a figure of curves."""

from collections.abc import Iterable, Sequence

from mbdsl.analysis import Fitted
from mbdsl.plan import Plan
from mbdsl.results import Run

MOST = 3  # More bands than this hide each other.


def has_curves(fit: Fitted) -> bool:
    return fit.plan.has_effects and bool(fit.plan.level.effects.dosing)


def basis(fit: Fitted) -> tuple[object, ...]:
    """Equal for the same arms, under the same names and on the same scale."""
    plan = fit.plan
    return plan.description.fingerprint, plan.scale, tuple(sorted(plan.trials.arm_labels))


def _is_split(plan: Plan) -> bool:
    """Whether every treatment has a free effect: none is on a curve, in a class or fixed."""
    if not plan.has_effects or (plan.course and plan.course.only):
        return False
    return all(
        each.effects.symbols == [each.named("d")] and not plan.variable[each.named("d")].exchangeable
        for each in plan.treated
    )


def _regressions(plan: Plan) -> list[object]:
    slopes = ((modifier.covariate, plan.variable[modifier.symbol]) for modifier in plan.level.modifiers)
    return [
        (covariate.label, covariate.centre, slope.labels, slope.exchangeable) for covariate, slope in slopes
    ]


def split_for(fit: Fitted, others: Iterable[Fitted] = ()) -> Fitted | None:
    """A fit with a free effect for each dose, which is otherwise like this one."""
    plan = fit.plan

    def alike(other: Fitted) -> bool:
        ours, theirs = plan.trials.treatments, other.plan.trials.treatments
        if not (_is_split(other.plan) and basis(other) == basis(fit) and set(theirs) == set(ours)):
            return False
        if other is fit.further.get("split"):
            return True
        # Slopes on covariates are against the reference, so they cannot be moved to another.
        return _regressions(other.plan) == _regressions(plan) and (
            ours[0] == theirs[0] or not plan.level.modifiers
        )

    def order(other: Fitted) -> tuple[bool, bool]:
        """The trusted come first, and then those whose effects are random or fixed as this fit's are."""
        return not other.converged, bool(other.plan.tau) != bool(plan.tau)

    return min(filter(alike, [*fit.further.values(), *others]), key=order, default=None)


def groups(run: Run, first: Sequence[str] = ()) -> list[list[Fitted]]:
    """The models with curves that can be overlaid: those named `first`, then the trusted, by DIC."""
    by_basis: dict[object, list[Fitted]] = {}
    for fit in filter(has_curves, run.models.values()):
        by_basis.setdefault(basis(fit), []).append(fit)

    def order(fit: Fitted) -> tuple[bool, bool, float]:
        return fit.name not in first, not fit.converged, fit.goodness.dic

    return [sorted(fits, key=order) for fits in by_basis.values()]
