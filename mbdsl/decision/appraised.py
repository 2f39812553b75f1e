"""One evaluated decision: its draws, and every number and verdict that is reported of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from mbdsl.analysis.components import has_weak_part
from mbdsl.analysis.fitted import Fitted, Reported
from mbdsl.analysis.rows import Row
from mbdsl.analysis.summaries import Summary, summarise
from mbdsl.data.arithmetic import Array
from mbdsl.decision import economics
from mbdsl.decision.evaluation import Evaluation
from mbdsl.decision.information import partial_values
from mbdsl.decision.outline import Outline
from mbdsl.decision.tornado import tornado_rows
from mbdsl.ir.decision import ECONOMIC
from mbdsl.ir.problems import Origin, choose, error, listing, percent

PRECISION = 0.01  # the Monte Carlo error of an ICER, as a share of it
SAFE = 3  # Monte Carlo errors
CURVE_POINTS = 41


@dataclass(frozen=True, eq=False, repr=False)
class Appraised(Reported):
    evaluation: Evaluation
    fits: Mapping[str, Fitted]  # of the models that it uses

    @property
    def decision(self) -> Outline:
        return self.evaluation.decision

    @property
    def converged(self) -> bool:
        """If False, a model that it uses cannot be trusted."""
        return all(fit.converged for fit in self.fits.values())

    @property
    def uncertain(self) -> bool:
        """Whether the draws differ in cost or benefit."""
        return any(row["sd"] for name in ECONOMIC for row in self.summaries[name].values())

    def check_economic(self) -> None:
        if not self.decision.economic:
            raise error(f"decision '{self.decision.name}' has no cost and benefit", hint="see quantities()")

    @cached_property
    def outcomes(self) -> tuple[Array, Array]:
        self.check_economic()
        return self.evaluation.table("cost"), self.evaluation.table("benefit")

    @cached_property
    def steps(self) -> list[economics.Step]:
        return economics.incremental(*self.outcomes) if self.decision.economic else []

    @cached_property
    def choices(self) -> list[economics.Choice]:
        return [economics.choose_at(threshold, *self.outcomes) for threshold in self.decision.thresholds]

    @property
    def optimal(self) -> str | None:
        """The option with the greatest expected net benefit at the first threshold."""
        return self.decision.options[self.choices[0].optimal] if self.decision.thresholds else None

    @cached_property
    def icer_error(self) -> float:
        """The largest, as a share of its ICER. One that is far below the threshold may have more."""
        floor = min(self.decision.thresholds, default=0) / 10
        return max(
            ((step.icer_mcse or 0) / max(step.icer, floor) for step in self.steps if step.icer), default=0
        )

    @cached_property
    def closest_call(self) -> float:
        """How many Monte Carlo errors lie between a dominance, or the optimal option, and its reverse."""
        costs, benefits = map(economics.batch_means, self.outcomes)
        frontier = [i for i, step in enumerate(self.steps) if step.status == "frontier"]
        margins = [
            max(
                min(
                    economics.margin(costs[:, i] - costs[:, j]),
                    economics.margin(benefits[:, j] - benefits[:, i]),
                )
                for j in frontier
            )
            for i, step in enumerate(self.steps)
            if step.status == "dominated"
        ]
        for choice in self.choices[:1]:
            net = choice.threshold * benefits - costs
            margins += [economics.margin(net[:, choice.optimal] - column) for column in net.T]
        return min(margins, default=np.inf)

    @property
    def imprecision(self) -> float:
        """The Monte Carlo error, over what is wanted."""
        if not self.decision.economic:
            return 0
        return max(self.icer_error / PRECISION, SAFE / max(self.closest_call, 0.1))

    @cached_property
    def summaries(self) -> dict[str, dict[str, Summary]]:
        """Of each quantity, for each option."""
        by_name = {}
        for quantity in self.decision.quantities:
            values, options = self.evaluation.values[quantity.name], self.decision.options
            rows = summarise(np.repeat(values, 2, axis=0) if len(values) == 1 else values)
            rows = [
                row | {"p_negative": p}
                for row, p in zip(rows, (values < 0).mean(axis=0).tolist(), strict=True)
            ]
            by_name[quantity.name] = dict(zip(options, rows * (len(options) // len(rows)), strict=True))
        return by_name

    @cached_property
    def cautions(self) -> list[str]:
        """The notes that bear on the conclusion."""
        return list(dict.fromkeys([*self._weak_options(), *self.evaluation.notes, *self._noise()]))

    @cached_property
    def notes(self) -> list[str]:
        """With those about intermediate quantities."""
        return [*self._negatives(), *self.cautions, *self.decision.notes]

    def _weak_options(self) -> Iterator[str]:
        for model, option in self.decision.uses:
            fit = self.fits[model]
            treatment = fit.plan.treatment(option)
            if fit.estimates.beyond_doses(treatment):
                if fit.plan.level.effects.components:
                    yield (
                        f"{option} is untrialled: its effect in model '{model}' is worked out from its parts."
                    )
                else:
                    yield f"{option} is beyond the doses trialled in model '{model}'."
            elif fit.estimates.extrapolated(treatment):
                yield f"The trials of model '{model}' do not give {option} at time {fit.plan.time:g}."
            if f"d[{treatment.label}]" in fit.unidentified or has_weak_part(
                fit.plan, treatment, fit.unidentified
            ):
                yield f"The data of model '{model}' do not identify the effect of {option}."

    def _negatives(self) -> Iterator[str]:
        # An effect on the link scale has either sign as a matter of course.
        effects = {quantity.name for quantity in self.decision.quantities if quantity.from_model}
        for name, shares in self.evaluation.negative.items():
            if name not in effects:
                parts = (
                    f"{percent(p)} of draws for {option}" if option else f"{percent(p)} of draws"
                    for option, p in shares.items()
                )
                yield f"{name} is negative in {listing(parts)}."

    def _noise(self) -> Iterator[str]:
        cap = f"{'With these' if self.decision.imported else 'At the cap of'} {self.evaluation.size:,} draws"
        if self.decision.economic and self.icer_error > 1.25 * PRECISION:
            error = f"an ICER still has a Monte Carlo error of {percent(self.icer_error)}"
            yield f"{cap}, {error}. Its options differ little in benefit, so go by net benefit."
        if self.decision.economic and self.closest_call < SAFE - 1:
            yield f"{cap}, Monte Carlo error could still reverse a dominance or the optimal option."

    def _incremental(self, steps: Sequence[economics.Step], cost: Array, benefit: Array) -> Iterator[Row]:
        """In order of cost."""
        options = self.decision.options
        for i in np.argsort(cost, kind="stable").tolist():
            step, row = steps[i], Row(option=options[i], cost=float(cost[i]), benefit=float(benefit[i]))
            for name, means in (("cost", cost), ("benefit", benefit)):
                row[f"incremental_{name}"] = (
                    None if step.versus is None else float(means[i] - means[step.versus])
                )
            row |= step._asdict() | {"versus": None if step.versus is None else options[step.versus]}
            if thresholds := self.decision.thresholds:
                row["net_benefit"] = thresholds[0] * row["benefit"] - row["cost"]
            yield row

    def incremental_rows(self) -> Iterator[Row]:
        self.check_economic()
        means = (np.array([row["mean"] for row in self.summaries[name].values()]) for name in ECONOMIC)
        for row in self._incremental(self.steps, *means):
            with_limits: Row = {"option": row["option"]}
            for name in ECONOMIC:
                summary = self.summaries[name][row["option"]]
                with_limits |= {
                    name: row[name],
                    **{f"{name}_{end}": summary[end] for end in ("lower", "upper")},
                }
            yield with_limits | row

    @cached_property
    def deterministic_rows(self) -> list[Row]:
        """The incremental analysis with every input at its centre."""
        if not (base := self.evaluation.one_way):
            return []
        steps = economics.incremental(
            *(np.tile(each, (economics.BATCHES, 1)) for each in (base.cost, base.benefit))
        )
        rows = self._incremental(steps, base.cost, base.benefit)
        return [{key: value for key, value in row.items() if key != "icer_mcse"} for row in rows]

    def contest(self, option: str | None = None, versus: str | None = None) -> tuple[int, int]:
        """The places of two options. By default they are the two with the most expected net benefit, the
        dearer first."""
        options = self.decision.options
        if not self.decision.thresholds or len(options) < 2:
            raise error(f"decision '{self.decision.name}' needs a threshold and two options for this")
        for label in (option, versus):
            if label is not None:
                choose(label, options, "option", Origin())
        if option is not None and option == versus:
            raise error("an option cannot be compared with itself")
        rows = sorted(self.incremental_rows(), key=lambda row: -row["net_benefit"])
        others = [row for row in rows if row["option"] not in (option, versus)]
        if option is None and versus is None:
            others = sorted(others[:2], key=lambda row: -row["cost"])
        first, second = (
            others.pop(0)["option"] if label is None else str(label) for label in (option, versus)
        )
        return options.index(first), options.index(second)

    def tornado_rows(self, option: str | None = None, versus: str | None = None) -> list[Row]:
        """Incremental net benefit at the first threshold, as each source goes from end to end."""
        places = self.contest(option, versus)
        if not (base := self.evaluation.one_way):
            raise error(
                f"decision '{self.decision.name}' has no deterministic base case", hint="see its notes"
            )
        pair = dict(zip(("option", "versus"), (self.decision.options[i] for i in places), strict=True))
        return [pair | row for row in tornado_rows(base, *places, self.decision.thresholds[0])]

    @cached_property
    def usual_tornado(self) -> list[Row]:
        applies = self.evaluation.one_way and self.decision.thresholds and len(self.decision.options) > 1
        return self.tornado_rows() if applies else []

    def breakdown_rows(self) -> Iterator[Row]:
        for part in self.evaluation.parts:
            for option, mean in zip(self.decision.options, part.means.tolist(), strict=True):
                yield {
                    "by": part.by,
                    "quantity": part.quantity,
                    "part": part.label,
                    "option": option,
                    "mean": mean,
                }

    def trace_rows(self) -> Iterator[Row]:
        """The mean share of the cohort in each state, at each cycle boundary."""
        if trace := self.evaluation.trace:
            names = [f"{state} (state)" if state == "option" else state for state in self.decision.states]
            for option, shares in zip(self.decision.options, trace.shares.transpose(2, 0, 1), strict=True):
                for t, row in zip(trace.times.tolist(), shares.tolist(), strict=True):
                    yield {"option": option, "t": t, **dict(zip(names, row, strict=True))}

    @cached_property
    def net_benefit_rows(self) -> list[Row]:
        rows = []
        for choice in self.choices:
            summaries = summarise(choice.threshold * self.outcomes[1] - self.outcomes[0])
            for i, (option, summary) in enumerate(zip(self.decision.options, summaries, strict=True)):
                chances = {"p_optimal": float(choice.p_optimal[i]), "optimal": i == choice.optimal}
                rows.append({"threshold": choice.threshold, "option": option, **summary, **chances})
        return rows

    def curve(self, thresholds: Sequence[float] | None = None) -> list[economics.Choice]:
        if thresholds is None:
            stated, icers = self.decision.thresholds, [step.icer for step in self.steps if step.icer]
            top = float(f"{2 * max(stated or icers or [0]) or 1:.2g}")
            # The frontier turns at each ICER.
            thresholds = sorted(
                {*np.linspace(0, top, CURVE_POINTS).tolist(), *stated, *(x for x in icers if x < top)}
            )
        thresholds = list(thresholds) if isinstance(thresholds, Iterable) else [thresholds]
        if not all(
            isinstance(threshold, Real) and 0 <= float(threshold) < np.inf for threshold in thresholds
        ):
            raise error("each threshold must be a number, 0 or above")
        return [economics.choose_at(float(threshold), *self.outcomes) for threshold in thresholds]

    @cached_property
    def information_rows(self) -> list[Row]:
        values = {"everything": [(choice.evpi, choice.evpi_mcse) for choice in self.choices]}
        for name, source in self.evaluation.sources().items() if self.choices else ():
            label = f"{name} (the input)" if name in values else name
            values[label] = partial_values(source, *self.outcomes, self.choices)
        return [
            {"threshold": threshold, "source": name, "value": own[i][0], "mcse": own[i][1]}
            | self.for_population("value", own[i][0])
            for i, threshold in enumerate(self.decision.thresholds)
            for name, own in values.items()
        ]

    def for_population(self, name: str, value: float) -> Row:
        """A value of information for all those whom the decision affects, if they are stated."""
        return {f"population_{name}": value * self.decision.patients} if self.decision.patients else {}

    def quantity_rows(self) -> Iterator[Row]:
        for name, own in self.summaries.items():
            yield from ({"quantity": name, "option": option, **row} for option, row in own.items())

    def acceptability_rows(self, thresholds: Sequence[float] | None = None) -> Iterator[Row]:
        for choice in (
            self.usual_curve if thresholds is None and self.decision.economic else self.curve(thresholds)
        ):
            for i, option in enumerate(self.decision.options):
                chances = {
                    "p_optimal": float(choice.p_optimal[i]),
                    "optimal": i == choice.optimal,
                    "evpi": choice.evpi,
                    **self.for_population("evpi", choice.evpi),
                }
                yield {"threshold": choice.threshold, "option": option, **chances}

    @cached_property
    def usual_curve(self) -> list[economics.Choice]:
        return self.curve() if self.decision.economic else []

    def columns(self, most: int | None = None) -> dict[str, Array]:
        """The table of draws. They are shuffled, so that any first ones are a fair sample."""
        order, options = (
            np.random.default_rng(0).permutation(self.evaluation.size)[:most],
            self.decision.options,
        )
        by_name = {
            "draw": np.arange(1, len(order) + 1).repeat(len(options)),
            "option": np.tile(options, len(order)),
        }
        for name in (quantity.name for quantity in self.decision.quantities):
            by_name[f"{name} (quantity)" if name in by_name else name] = self.evaluation.table(name)[
                order
            ].ravel()
        return by_name
