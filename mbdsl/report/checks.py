"""What the checks found, for reading."""

import math
from collections.abc import Callable, Iterator, Mapping

from mbdsl.analysis import Fit
from mbdsl.analysis.contrasts import Row
from mbdsl.analysis.scales import scale_of
from mbdsl.analysis.summaries import estimate
from mbdsl.report.fits import UNTRUSTED
from mbdsl.report.layout import GAP, Block, Text, table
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
        "moves most": row["moves_most"] or "",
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
        line[0] += UNTRUSTED * (not row.get("converged", True))
    return headings, body, words


def describe_check(name: str, fit: Fit, word: str, most: float) -> Iterator[Block]:
    """With at most so many rows of its table. A table with no order of interest is shown whole or not at
    all."""
    check, interest = fit.checks[word], layouts(fit)[word][2]
    yield Text(f"{TITLES[word]} {'of' if word == 'ume' else 'for'} {name}", "heading")
    rows = check.rows if most == math.inf or interest else []
    if interest and len(rows) > most:
        rows = sorted(rows, key=interest, reverse=True)[: int(most) // 2]
    if rows:
        yield table(*check_table(fit, word, rows))
        notes = [f"Each effect is the {scale_of(fit.lowered).effect}."] * ("treatment" in rows[0])
        notes += ["! marks an estimate outside the trial's interval."] * any(
            row.get("outside") for row in rows
        )
        notes += [f"These are the {len(rows)} most telling rows of {len(check.rows)}."] * (
            len(rows) < len(check.rows)
        )
        yield from [Text(" ".join(notes), "aside")] * bool(notes)
    yield from (Text(check.verdict), GAP)


def describe_checks(results: Results, in_full: bool, detail: bool) -> Iterator[Block]:
    for name, fit in results.items():
        for word in fit.checks:
            yield from describe_check(name, fit, word, math.inf if detail else MOST_ROWS * in_full)
    yield from describe_loo(results)


def describe_loo(results: Results) -> Iterator[Block]:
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
        yield Text("Leave-one-study-out comparison", "heading")
        yield table(
            ("model", *["group"] * (rows[-1]["group"] > 1), "studies", "elpd", "below the best ± SE"), cells
        )
        key = (
            "A difference within two SEs could be chance. Only models with the same "
            "data and baseline arms are compared."
        )
        yield from (Text(key, "aside"), GAP)
