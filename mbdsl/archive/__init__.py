"""Results to a folder that another analyst can audit, and back. docs/reports.md gives the format."""

from mbdsl.archive.folder import check_destination, check_source
from mbdsl.archive.reading import open
from mbdsl.archive.writing import refresh, save

__all__ = ["check_destination", "check_source", "open", "refresh", "save"]
