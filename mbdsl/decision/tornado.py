"""A one-way analysis as a table: what each source does to one option's lead over another."""

from collections.abc import Iterator

import numpy as np

from mbdsl.analysis.rows import Row
from mbdsl.decision.one_way import LIMITS, OneWay


def tornado_rows(one_way: OneWay, option: int, versus: int, threshold: float) -> list[Row]:
    """The widest swing comes first. Its two ends are `low` and `high`: those of the input, or if the source
    has several values, those of the incremental net benefit."""

    def rows() -> Iterator[Row]:
        for swing in one_way.swings:
            cost, benefit = (each[:, option] - each[:, versus] for each in (swing.costs, swing.benefits))
            net, ends = threshold * benefit - cost, [0, 1]
            if not swing.limits:
                ends = np.argsort(net)[np.round(np.multiply(LIMITS, len(net) - 1)).astype(int)].tolist()
            row: Row = {"source": swing.source}
            for name, limit, end in zip(("low", "high"), swing.limits or (None, None), ends, strict=True):
                # An ICER means nothing if one of the two dominates.
                icer = float(cost[end] / benefit[end]) if cost[end] * benefit[end] > 0 else None
                row |= {name: limit, f"net_benefit_{name}": float(net[end]), f"icer_{name}": icer}
            yield row

    return sorted(rows(), key=lambda row: -abs(row["net_benefit_high"] - row["net_benefit_low"]))


def with_effect(rows: list[Row]) -> list[Row]:
    """Without the sources that leave the comparison as it is, such as those of other options."""
    return [row for row in rows if row["net_benefit_low"] != row["net_benefit_high"]]
