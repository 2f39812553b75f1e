"""The formulas of an Excel workbook that have no saved value, which its reader would pass off as blanks."""

import posixpath
import re
from collections.abc import Iterator
from io import BytesIO
from xml.etree import ElementTree
from zipfile import ZipFile


def unsaved_formulas(content: bytes, sheet: str) -> Iterator[tuple[int, int]]:
    """The row and column of each, counted from 0. Programs other than Excel write formulas, but run none."""
    with ZipFile(BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        entry = next(entry for entry in book.iterfind(".//{*}sheet") if entry.get("name") == sheet)
        link = next(value for name, value in entry.items() if name.endswith("}id"))
        target = next(each.get("Target", "") for each in links if each.get("Id") == link)
        # Some of those programs save 0 for every formula, and ask Excel to work them all out on opening.
        stand_ins = {"", "0"} if book.find("{*}calcPr[@fullCalcOnLoad='1']") is not None else {""}
        with archive.open(posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")) as cells:
            row = -1
            for _, element in ElementTree.iterparse(cells):
                if element.tag.endswith("}row"):
                    row = int(element.get("r", row + 2)) - 1
                    yield from ((row, column) for column in _in_row(element, stand_ins))
                    element.clear()


def _in_row(row: ElementTree.Element, stand_ins: set[str]) -> Iterator[int]:
    column = -1
    for cell in row.iterfind("{*}c"):
        letters = re.sub("[^A-Z]", "", cell.get("r", ""))
        place = sum((ord(letter) - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))
        column = place - 1 if letters else column + 1
        value = cell.findtext("{*}v")
        is_empty_text = value == "" and cell.get("t") == "str"  # as =IF(A1, B1, "") may give
        if cell.find("{*}f") is not None and (value or "") in stand_ins and not is_empty_text:
            yield column
