"""The files that a simulation is saved as. They are for reading, and nothing opens them again."""

from pathlib import Path

from mbdsl.files import write_new
from mbdsl.ir.problems import Origin, error
from mbdsl.report.as_json import dumps
from mbdsl.report.page import report_html
from mbdsl.report.simulation import describe_series, series_object
from mbdsl.report.spreadsheets import csv_bytes
from mbdsl.simulation import Series
from mbdsl.simulation.performance import TABLES

STEM = "simulation"


def check_free(folder: Path) -> None:
    """Before a long simulation, which could not be saved after it."""
    if any(place.is_file() for place in (folder, *folder.parents)):
        raise error("this is a file, not a folder", Origin(str(folder)), "choose another name")
    if folder.is_dir() and any(folder.glob(f"{STEM}.*")):
        raise error(
            "this folder already holds a simulation",
            Origin(str(folder)),
            "choose another, or remove that one",
        )


def save(series: Series, folder: Path) -> None:
    page = report_html(
        f"Simulation of {series.runs[0].plan.name}", {"Results": list(describe_series(series))}
    )
    files = {"json": (dumps(series_object(series)) + "\n").encode(), "html": page.encode()}
    tables = {name: list(series.rows(name)) for name in TABLES} | {
        "value_of_information": list(series.information)
    }
    for name, rows in tables.items():
        if rows:
            files[f"{name}.csv"] = csv_bytes([list(rows[0]), *(list(row.values()) for row in rows)])
    if len(series.runs) > 1:
        from mbdsl.figures.planning import sizes_figure
        from mbdsl.figures.svg import as_svg

        files["svg"] = as_svg(sizes_figure(series), STEM).encode()
    write_new(folder, {f"{STEM}.{suffix}": content for suffix, content in files.items()})
