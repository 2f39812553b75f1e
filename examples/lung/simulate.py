"""Writes lung_pfs.csv and lung_os.csv: points read, with a slightly unsteady hand, from the Kaplan-Meier
figures of four simulated trials of imaginary drugs for lung cancer.

Times to progression are Weibull, in months. Survival after progression is exponential, whatever the drug.
"""

import csv
from pathlib import Path

import numpy as np

CURVES = {"chemotherapy": (8.0, 1.4), "altinib": (12.0, 1.4), "bemumab": (14.0, 0.95)}  # scale, shape
AFTER_PROGRESSION, DEAD_AT_PROGRESSION, DROPOUT = 9.0, 0.15, 0.004
# The arms, the patients in each, and the longest follow-up.
TRIALS = {
    "ALT-1": (("chemotherapy", "altinib"), 220, 36),
    "ALT-2": (("chemotherapy", "altinib"), 140, 30),
    "BEM-1": (("chemotherapy", "bemumab"), 280, 42),
    "DUEL": (("altinib", "bemumab"), 180, 30),
}


def digitised(event, censoring, last, rng):
    """Rows of month, survival and number at risk. The figure's table has a number every six months."""
    time, seen = np.minimum(event, censoring), event <= censoring
    steps = np.sort(time[seen])
    heights = np.r_[1, np.cumprod([1 - 1 / (time >= step).sum() for step in steps])]
    for month in np.arange(0, min(time.max(), last), 0.5):
        share = heights[np.searchsorted(steps, month, "right")] + rng.normal(0, 0.002) * (month > 0)
        yield f"{month:g}", f"{np.clip(share, 0, 1):.3f}", "" if month % 6 else (time >= month).sum()


def main():
    rng, rows = np.random.default_rng(1), {"pfs": [], "os": []}
    for study, (arms, size, last) in TRIALS.items():
        pace = np.exp(rng.normal(0, 0.1))
        for drug in arms:
            scale, shape = CURVES[drug]
            progression = pace * scale * rng.weibull(shape, size)
            lives_on = rng.random(size) > DEAD_AT_PROGRESSION
            death = progression + lives_on * rng.exponential(AFTER_PROGRESSION, size)
            censoring = np.minimum(rng.uniform(last - 12, last, size), rng.exponential(1 / DROPOUT, size))
            for outcome, event in (("pfs", progression), ("os", death)):
                rows[outcome] += [(study, drug, *point) for point in digitised(event, censoring, last, rng)]
    for outcome, points in rows.items():
        with Path(__file__).with_name(f"lung_{outcome}.csv").open("w", newline="") as file:
            header = "study", "treatment", "month", "survival", "at_risk"
            csv.writer(file, lineterminator="\n").writerows([header, *points])


if __name__ == "__main__":
    main()
