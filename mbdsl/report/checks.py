"""What the checks found, for reading."""

from collections.abc import Callable, Iterator, Mapping

from rich.console import RenderableType

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import estimate
from mbdsl.report.layout import table, text
from mbdsl.results import Results

TITLES = {
    "ume": "Consistency",
    "nodesplit": "Node-splitting",
    "common_comparator": "Common comparators",
    "influence": "Influence of each study",
    "loo": "Leave-one-study-out accuracy",
    "predictive": "Predictive check",
    "priors": "Sensitivity to priors",
}
MOST_ROWS = 12
Cells = Callable[[Row], dict[str, str]]


def _moves(row: Row) -> dict[str, str]:
    cells = {
        "moves most": (row["moves_most"] or "").removeprefix("d[").removesuffix("]"),
        "by SDs": f"{row['shift']:+.2f}",
    }
    return cells | ({"tau": f"{row['tau']:#.2g}"} if "tau" in row else {})


def layouts(fit: Fit) -> Mapping[str, tuple[Cells, int, Callable[[Row], float] | None]]:
    """For each check: a row's cells, how many of them are words, and what makes a row worth showing first."""
    ratio = scale_of(fit.lowered).is_ratio

    def effects(row: Row, **names: str) -> dict[str, str]:
        return {heading: estimate(row[key], ratio) for key, heading in names.items()}

    def pair(row: Row) -> str:
        return "{treatment} vs {versus}".format_map(row)

    return {
        "ume": (
            lambda r: (
                {"study": r["study"], "point": r["label"]}
                | {f"{k} deviance": f"{r[k]:.1f}" for k in ("model", "split", "ume") if k in r}
            ),
            2,
            None,
        ),
        "nodesplit": (
            lambda r: {
                "comparison": pair(r),
                **effects(r, direct="direct", indirect="indirect"),
                "p": f"{r['p']:.2f}" if r["p"] >= 0.01 else "<0.01",
            },
            1,
            lambda r: -r["p"],
        ),
        "common_comparator": (
            lambda r: (
                {"trial, by way of": f"{r['study']}: {pair(r)}, by {r['comparator']}" + " !" * r["outside"]}
                | effects(r, trial="the trial", alone="comparator alone", network="whole network")
            ),
            1,
            lambda r: 2 * (r["outside"] and not r["network_outside"]) + (not r["used"]),
        ),
        "influence": (lambda r: {"without": r["study"], **_moves(r)}, 2, lambda r: abs(r["shift"])),
        "loo": (
            lambda r: {"study": r["study"], "elpd": f"{r['elpd']:.2f}", "Pareto k": f"{r['pareto_k']:.2f}"},
            1,
            None,
        ),
        "predictive": (
            lambda r: {
                "study": r["study"],
                "point": r["label"],
                "observed": f"{r['observed']:.3g}",
                "replicates": estimate(r),
            },
            2,
            None,
        ),
        "priors": (
            lambda r: (
                {"prior": ("{parameter} ~ {prior}" if r["prior"] else "{parameter}, {change}").format_map(r)}
                | _moves(r)
                | {"width": f"x{r['width_ratio']:.2f}"}
            ),
            2,
            lambda r: abs(r["shift"]) + abs(r["width_ratio"] - 1),
        ),
    }


def check_table(fit: Fit, word: str, rows: list[Row]) -> tuple[list[str], list[list[str]], int]:
    cells, words, _ = layouts(fit)[word]
    found = [cells(row) for row in rows]
    headings = list(dict.fromkeys(heading for row in found for heading in row))
    body = [[own.get(heading, "") for heading in headings] for own in found]
    for line, row in zip(body, rows, strict=True):
        line[0] += " (NOT TRUSTWORTHY)" * (not row.get("converged", True))
    return headings, body, words


def describe_checks(results: Results, in_full: bool, detail: bool) -> Iterator[RenderableType]:
    for name, fit in results.items():
        for word, check in fit.checks.items():
            yield text(f"{TITLES[word]} {'of' if word == 'ume' else 'for'} {name}", "bold")
            interest, rows = layouts(fit)[word][2], check.rows
            if interest and not detail and len(rows) > MOST_ROWS:
                rows = sorted(rows, key=interest, reverse=True)[: MOST_ROWS // 2]
            if rows and (detail or (in_full and interest)):
                yield table(*check_table(fit, word, rows))
                notes = [
                    f"Effects are each a {scale_of(fit.lowered).effect}.".replace("a odds", "an odds")
                ] * ("treatment" in rows[0])
                notes += ["! marks an estimate outside the trial's interval."] * any(
                    row.get("outside") for row in rows
                )
                notes += [f"--detail shows all {len(check.rows)} rows."] * (len(rows) < len(check.rows))
                yield from [text(" ".join(notes), "dim")] * bool(notes)
            yield from (text(check.verdict), "")
    if len(rows := results.loo_rows()) > 1:
        cells = (
            [
                r["model"],
                *[str(r["group"])] * (rows[-1]["group"] > 1),
                str(r["studies"]),
                f"{r['elpd']:.1f}",
                f"{r['difference']:.1f} ± {r['difference_se']:.1f}" * bool(r["difference"]),
            ]
            for r in rows
        )
        yield text("Leave-one-study-out comparison", "bold")
        yield table(
            ("model", *["group"] * (rows[-1]["group"] > 1), "studies", "elpd", "below the best ± SE"), cells
        )
        key = (
            "A difference within two SEs could be chance. Only models with the same "
            "data and baseline arms are compared."
        )
        yield from (text(key, "dim"), "")
