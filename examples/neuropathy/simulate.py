"""Writes neuropathy.csv: simulated trials of two imaginary drugs for nerve pain, scored from 0 to 10.

The true effect against placebo is emax * dose / (ed50 + dose) * t / (ET50 + t), at t weeks.
"""

from pathlib import Path

import numpy as np

CURVES = {"alfazine": (-2.0, 40.0), "bravolol": (-1.4, 6.0), "placebo": (0.0, 1.0)}  # emax, ed50
ET50, TAU, RHO, GAP, SD = 3.0, 0.15, 0.7, 4.0, 1.9
# The arms of each design beside placebo, its visits after week 0, its patients an arm, and its trials.
DESIGNS = [
    ({"alfazine": (25, 50, 100, 200)}, (1, 2, 4, 8), 70, 2),
    ({"alfazine": (50, 100)}, (2, 4, 8, 12), 160, 3),
    ({"alfazine": (100, 200)}, (4, 12, 24), 200, 2),
    ({"bravolol": (2.5, 5, 10, 20)}, (1, 2, 6), 60, 2),
    ({"bravolol": (10, 20)}, (2, 6, 12), 150, 3),
    ({"alfazine": (100,), "bravolol": (20,)}, (4, 12, 24), 220, 2),
]


def simulate() -> str:
    rng, rows = np.random.default_rng(1), []
    trials = [design for *design, count in DESIGNS for _ in range(count)]
    for number, (doses, visits, size) in enumerate(trials, 1):
        weeks = np.array([0, *visits])
        start, on_placebo = rng.normal(6.5, 0.4), rng.normal(-1.5, 0.3)
        correlation = RHO ** (np.abs(np.subtract.outer(weeks, weeks)) / GAP)
        for agent, dose in [("placebo", 0), *((drug, x) for drug in doses for x in doses[drug])]:
            emax, ed50 = CURVES[agent]
            plateau = on_placebo + emax * dose / (ed50 + dose) + rng.normal(0, TAU / np.sqrt(2))
            errors = np.linalg.cholesky(correlation) @ rng.standard_normal(len(weeks)) * SD / np.sqrt(size)
            for week, mean in zip(weeks, start + plateau * weeks / (ET50 + weeks) + errors, strict=True):
                rows.append((f"S{number:02}", agent, dose, week, f"{mean:.2f}", SD, size))
    return "study,agent,dose,week,mean,sd,n\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


if __name__ == "__main__":
    Path(__file__).with_name("neuropathy.csv").write_text(simulate(), newline="")
