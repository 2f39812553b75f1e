"""One evaluated decision, as the user sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from mbdsl.analysis.rows import Row
from mbdsl.api.frames import data_frame
from mbdsl.decision import Appraised
from mbdsl.decision.imported import imported
from mbdsl.ir.cohort import Population
from mbdsl.ir.problems import error

if TYPE_CHECKING:
    import pandas as pd

    from mbdsl.figures.decision_plots import DecisionPlots


@dataclass(frozen=True, eq=False, repr=False)
class Appraisal:
    record: Appraised

    @property
    def converged(self) -> bool:
        """If False, a model that it uses cannot be trusted."""
        return self.record.converged

    @property
    def optimal(self) -> str | None:
        """The option with the greatest expected net benefit at the first threshold."""
        return self.record.optimal

    @property
    def notes(self) -> list[str]:
        return self.record.notes

    def quantities(self) -> "pd.DataFrame":
        """A summary of each quantity for each option, and how often it is negative."""
        return data_frame(self.record.quantity_rows(), "quantity", "option")

    def incremental(self) -> "pd.DataFrame":
        """Mean costs and benefits with 95% intervals, dominance, and ICERs with their Monte Carlo errors."""
        return data_frame(self.record.incremental_rows(), "option")

    def deterministic(self) -> "pd.DataFrame":
        """The incremental analysis with every input at its centre."""
        self.record.check_economic()
        return self._of(self.record.deterministic_rows, "deterministic base case", "see its notes", "option")

    def breakdown(self) -> "pd.DataFrame":
        """Mean cost, benefit and years by state, and cost and benefit by named part. Options are columns."""
        hint = "give it states, or write cost as a sum of named quantities"
        options = self.record.decision.options
        rows = (
            {
                "by": part.by,
                "quantity": part.quantity,
                "part": part.label,
                **{str(i): x for i, x in enumerate(part.means)},
            }
            for part in self.record.evaluation.parts
        )
        return self._of(rows, "breakdown", hint, "by", "quantity", "part").set_axis(list(options), axis=1)

    def trace(self) -> "pd.DataFrame":
        """The mean share of the cohort in each state, for each option and each time `t` in years."""
        return self._of(
            self.record.trace_rows(), "states", "add a line such as: states well, ill, dead", "option", "t"
        )

    def tornado(self, option: str | None = None, versus: str | None = None) -> "pd.DataFrame":
        """What each source of uncertainty does to the deterministic incremental net benefit and ICER. The
        default options are the two with the most expected net benefit."""
        return self._of(
            self.record.tornado_rows(option, versus), "uncertain inputs", "draw some with ~", "source"
        )

    def solved(self) -> "pd.DataFrame":
        """For each `solve` line and threshold, the value at which the option ties with the best other."""
        hint = "add a line such as: solve price for new"
        return self._of(
            self.record.evaluation.prices, "'solve' line", hint, "quantity", "option", "threshold"
        )

    def _of(self, rows: Iterable[Row], needed: str, hint: str, *index: str) -> "pd.DataFrame":
        if not (rows := list(rows)):
            raise error(f"decision '{self.record.decision.name}' has no {needed}", hint=hint)
        return data_frame(rows, *index)

    def net_benefit(self) -> "pd.DataFrame":
        """Net monetary benefit at each threshold, and the probability that each option has the most."""
        return self._at_thresholds(self.record.net_benefit_rows, "option")

    def acceptability(self, thresholds: Sequence[float] | None = None) -> "pd.DataFrame":
        """The acceptability curves. `optimal` marks their frontier, which follows expected net benefit."""
        return data_frame(self.record.acceptability_rows(thresholds), "threshold", "option")

    def value_of_information(self) -> "pd.DataFrame":
        """For one patient: the EVPI (`everything`), and the EVPPI of each uncertain input and each model.
        With a `population`, also for all its patients."""
        return self._at_thresholds(self.record.information_rows, "source")

    def _at_thresholds(self, rows: Iterable[Row], index: str) -> "pd.DataFrame":
        if not self.record.decision.thresholds:
            raise error(
                f"decision '{self.record.decision.name}' has no threshold",
                hint="give it cost, benefit and threshold",
            )
        return data_frame(rows, "threshold", index)

    def draws(self) -> "pd.DataFrame":
        """One row for each draw and option, and a column for each quantity."""
        import pandas as pd

        return pd.DataFrame(self.record.columns()).set_index(["draw", "option"])

    @property
    def plot(self) -> "DecisionPlots":
        """Figures, as in `appraisal.plot.plane()`."""
        from mbdsl.figures.decision_plots import DecisionPlots

        return DecisionPlots(self.record)

    def _repr_html_(self) -> str:
        from mbdsl.report.page import notebook_html

        return notebook_html(self.record)

    def __repr__(self) -> str:
        verdict = f": {self.optimal} is optimal" if self.optimal else ""
        warning = "" if self.converged else ", NOT TRUSTWORTHY"
        return f"<Appraisal of '{self.record.decision.name}'{verdict}{warning}>"


def appraise(
    cost: Any,
    benefit: Any,
    inputs: Any = None,
    *,
    thresholds: float | Sequence[float] = (),
    options: Sequence[str] | None = None,
    population: float | Population | None = None,
    discount: float | None = None,
    name: str = "decision",
) -> Appraisal:
    """The frontier, curves and value of information of an economic model that was run elsewhere.

    `cost` and `benefit` have a row for each draw and a column for each option: DataFrames, mappings or, with
    `options`, arrays. `inputs` is a DataFrame of the same draws' inputs, or a mapping from a name to one
    input's draws or to a table of several that would be learnt together. `discount` is for a `population`
    over several years.
    """
    stated = {"name": name, "thresholds": thresholds, "population": population, "discount": discount}
    return Appraisal(Appraised(imported(cost, benefit, inputs, options, stated), {}))
