"""Runs peer.stan, already compiled to $PEER_STAN. One chain runs on each of two cores."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from problems import jobs, reported

WARMUP = 500

for data, seed, draws, out in jobs(sys.argv[1:]):
    sizes = {
        "arms": len(data["r"]),
        "studies": len(data["first"]),
        "nodes": len(data["dose"]),
        "agents": int(data["agent"].max()) + 1,
    }
    given = {
        k: (np.asarray(v) + (k in ("first", "study", "node", "agent"))).tolist() for k, v in data.items()
    }
    with tempfile.TemporaryDirectory() as name:
        Path(name, "data.json").write_text(json.dumps(given | sizes))
        command = (
            f"sample num_warmup={WARMUP} num_samples={draws} random seed={seed + 1} data file=data.json "
            "output refresh=0"
        )
        runs = [
            subprocess.Popen(
                [os.environ["PEER_STAN"], f"id={chain}", *command.split(), f"file={chain}.csv"],
                cwd=name,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            for chain in (1, 2)
        ]
        assert not any([run.wait() for run in runs])  # noqa: C419
        chains = []
        for chain in (1, 2):
            header, *rows = (
                line for line in Path(name, f"{chain}.csv").read_text().splitlines() if line[0] != "#"
            )
            columns = [
                i
                for wanted in reported(data)
                for i, column in enumerate(header.split(","))
                if column.partition(".")[0] == wanted
            ]
            chains.append(np.loadtxt(rows, delimiter=",", usecols=columns))
    np.save(out, chains)
