"""Writes eczema_patients.csv and eczema_arms.csv: four simulated trials of two imaginary drugs for eczema.

The drugs are equally good in any one patient, and both work less well in heavier patients. The maker of
novumab has the rows of its own two trials, whose patients are light. Of the rival's, it has only the
published summaries.
"""

import csv
from pathlib import Path

import numpy as np

# The drug, the patients in each arm, the mean weight in kg, the mean severity score, and the share treated
# before.
TRIALS = {
    "NOVA-1": ("novumab", 300, 70, 26, 0.35),
    "NOVA-2": ("novumab", 250, 74, 29, 0.45),
    "RIVA-A": ("rivalizumab", 280, 88, 32, 0.60),
    "RIVA-B": ("rivalizumab", 220, 91, 30, 0.55),
}
CORRELATIONS = [[1, 0.2, 0.1], [0.2, 1, 0.4], [0.1, 0.4, 1]]


def log_odds(weight, severity, treated_before, is_active):
    control = -1.3 - 0.04 * (severity - 30) - 0.4 * treated_before
    return control + is_active * (1.8 - 0.045 * (weight - 80))


def arm(rng, is_active, size, weight, severity, share):
    scores = rng.multivariate_normal(np.zeros(3), CORRELATIONS, size).T
    weights = (weight * np.exp(0.2 * scores[0] - 0.02)).round(1)
    severities, before = (
        (severity + 7 * scores[1]).round(),
        1 * (scores[2] > np.quantile(scores[2], 1 - share)),
    )
    responded = 1 * (rng.logistic(size=size) < log_odds(weights, severities, before, is_active))
    return responded, weights, severities.astype(int), before


def write(name, rows):
    with Path(__file__).with_name(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    rng = np.random.default_rng(1)
    patients = [["study", "treatment", "responded", "kg", "severity", "before"]]
    arms = [
        ["study", "treatment", "r", "n", "kg_mean", "kg_sd", "severity_mean", "severity_sd", "before_percent"]
    ]
    for study, (drug, *design) in TRIALS.items():
        for treatment in ("placebo", drug):
            responded, kg, severity, before = columns = arm(rng, treatment == drug, *design)
            if drug == "novumab":
                patients += [[study, treatment, *row] for row in zip(*columns, strict=True)]
            else:
                moments = (
                    kg.mean(),
                    kg.std(ddof=1),
                    severity.mean(),
                    severity.std(ddof=1),
                    100 * before.mean(),
                )
                arms.append([study, treatment, responded.sum(), len(kg), *(f"{x:.1f}" for x in moments)])
    write("eczema_patients.csv", patients)
    write("eczema_arms.csv", arms)
