"""The benchmark's models, as a spec for mbdsl and as plain arrays for its peers."""

import csv
from pathlib import Path

import numpy as np

# Name: its statements; and for the peers its curve (0 none, 1 linear, 2 Emax) and options.
MODELS = {
    "lumped": ("dose lumped", 0, ()),
    "split": ("dose split", 0, ()),
    "linear": ("dose linear", 1, ()),
    "linear_intercept": ("dose linear_intercept", 1, ("intercept",)),
    "emax": ("dose emax", 2, ()),
    "ed50_exchangeable": ("dose emax\nexchangeable ed50", 2, ("pool_ed50",)),
    "emax_exchangeable": ("dose emax\nexchangeable emax", 2, ("pool_emax",)),
    "both_exchangeable": ("dose emax\nexchangeable emax, ed50", 2, ("pool_emax", "pool_ed50")),
    "ume": ("consistency unrelated", 0, ()),
}
VAGUE = "normal(0, variance = 1000)"


def spec(names):
    blocks = []
    for name in names:
        statements, curve, options = MODELS[name]
        priors = [{"d": VAGUE}, {"slope": VAGUE}, {}][curve] | (
            {"intercept": VAGUE} if "intercept" in options else {}
        )
        for option, own, prior, pooled in (
            ("pool_emax", "emax", "normal(0, 5)", "emax"),
            ("pool_ed50", "ed50", "lognormal(0, 1)", "log_ed50"),
        ):
            if curve == 2:
                priors |= (
                    {f"{pooled}.mean": VAGUE, f"{pooled}.sd": "uniform(0, 4)"}
                    if option in options
                    else {own: prior}
                )
        blocks.append(
            "\n".join([f"model {name} {{", statements, *(f"prior {k} ~ {v}" for k, v in priors.items()), "}"])
        )
    head = (
        'data "trials.csv"\nlikelihood binomial\neffects random\ncommon_dose 1\nprior mu ~ '
        f"{VAGUE}\nprior tau ~ uniform(0, 4)\n"
    )
    return head + "\n".join(blocks)


def arrays(path, name):
    """Indices start at 0, and node 0 has no effect."""
    rows = list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))
    rows.sort(key=lambda row: (row["study"], float(row["dose"]) > 0, row["agent"], float(row["dose"])))
    _, first, study = np.unique([row["study"] for row in rows], return_index=True, return_inverse=True)
    keys = [
        (row["agent"], 1 if name == "lumped" else float(row["dose"])) if float(row["dose"]) else ()
        for row in rows
    ]
    if name == "ume":
        keys = [
            (keys[first[s]], key) if key != keys[first[s]] else () for s, key in zip(study, keys, strict=True)
        ]
    nodes = {key: i for i, key in enumerate(sorted({(), *keys}))}
    _, curve, options = MODELS[name]
    active = [*nodes][1:] if curve else [("", 1.0)] * (len(nodes) - 1)
    _, agent = np.unique([key[0] for key in active], return_inverse=True)
    found = {"first": first, "study": study, "node": np.array([nodes[key] for key in keys]), "agent": agent}
    found |= {
        "r": np.array([int(row["events"]) for row in rows]),
        "n": np.array([int(row["n"]) for row in rows]),
    }
    flags = {option: int(option in options) for option in ("intercept", "pool_emax", "pool_ed50")}
    return found | {"dose": np.array([key[1] for key in active]), "curve": curve} | flags


def reported(data):
    """The names that a peer must bring to the wanted ESS. tau comes first."""
    names = ["tau", "d"] + [[], ["slope"], ["emax", "ed50"]][data["curve"]] + ["a"] * data["intercept"]
    return names + ["emax_mean", "emax_sd"] * data["pool_emax"] + ["ed50_mean", "ed50_sd"] * data["pool_ed50"]


def jobs(arguments):
    """Every peer is run as: PEER FOLDER SEED NAME:DRAWS... It saves (chains, draws, values) in
    FOLDER/NAME.npy."""
    folder, seed, *fits = arguments
    for name, draws in (fit.split(":") for fit in fits):
        yield arrays(Path(folder, "trials.csv"), name), int(seed), int(draws), Path(folder, f"{name}.npy")
