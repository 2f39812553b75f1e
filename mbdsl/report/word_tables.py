"""Tables in Word's XML. They are written as text, since python-docx takes a millisecond for each cell."""

import re
from collections.abc import Sequence
from html import escape

from docx.oxml.ns import nsdecls

from mbdsl.report.layout import Facts, Table

# Word measures in twentieths of a point.
PAGE_WIDTH, PADDING = 9520, 70
SIZES = (9, 8, 7, 6)  # in points. A table takes the largest at which none of its numbers is broken.
CHARACTER = 10.4  # the width of a digit of Calibri, for each point of its size
LONG_LABEL = 22  # characters, above which a label may wrap
DENSE = 12  # rows
KEPT_TOGETHER = 25  # rows. A longer table may break across pages.
RULE = '<w:{} w:val="single" w:sz="{}" w:space="0" w:color="000000"/>'
ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufeff\ufffe\uffff]")


def legal(words: str) -> str:
    """Without the characters that XML cannot hold."""
    return ILLEGAL.sub("", words.replace("\r\n", "\n"))


def table_xml(table: Table, style: str) -> str:
    size, widths = _layout(list(zip(table.headings, *table.rows, strict=True)), table.labels)
    rows = []
    for i, cells in enumerate((table.headings, *table.rows), -1):
        is_group = len(cells) > 1 and not any(cells[1:])
        last = i == len(table.rows) - 1
        keep = not last and (i < 1 or is_group or len(table.rows) <= KEPT_TOGETHER)
        row = "<w:tr><w:trPr><w:cantSplit/>" + ("<w:tblHeader/>" if i < 0 else "") + "</w:trPr>"
        for j, (words, width) in enumerate(zip(cells, widths, strict=True)):
            bold = i < 0 or is_group or (i, j) in table.strong
            paragraph = _paragraph(words, style, size, bold, right=j >= table.labels, keep=keep)
            row += _cell(paragraph, width, is_heading=i < 0)
        rows.append(f"{row}</w:tr>")
    return _table(rows, widths, RULE.format("top", 8) + RULE.format("bottom", 8))


def facts_xml(facts: Facts, style: str) -> str:
    longest = max((len(heading) for heading, _ in facts.rows), default=0)
    first = min(round((longest + 2) * CHARACTER * SIZES[0]) + 2 * PADDING, PAGE_WIDTH // 3)
    rows = [
        "<w:tr>"
        + _cell(_paragraph(heading, style, SIZES[0], bold=True), first)
        + _cell(_paragraph(words, style, SIZES[0]), PAGE_WIDTH - first)
        + "</w:tr>"
        for heading, words in facts.rows
    ]
    return _table(rows, [first, PAGE_WIDTH - first], "")


def _length(text: str) -> float:
    """In digits. Punctuation is half as wide, and a capital somewhat wider."""
    return len(text) - 0.45 * sum(map(text.count, " .,()-")) + 0.25 * sum(map(str.isupper, text))


def _layout(columns: Sequence[Sequence[str]], labels: int) -> tuple[int, list[int]]:
    """The size of the text, and the width of each column. Headings and long labels wrap if they must."""
    least, whole = [], []
    for i, (heading, *cells) in enumerate(columns):
        widest = max((_length(line) for cell in cells for line in cell.split("\n")), default=0)
        word = max(map(_length, heading.split()), default=0) * 1.05  # It is in bold.
        least.append(max(word, min(widest, LONG_LABEL) if i < labels else widest, 1))
        whole.append(max(least[-1], widest, min(_length(heading) * 1.05, LONG_LABEL)))
    room = max(PAGE_WIDTH - 2 * PADDING * len(columns), PAGE_WIDTH / 2)
    # The parts of a large league table, with two lines to a cell, are all set alike.
    is_dense = len(columns[0]) > DENSE and any("\n" in cell for cell in columns[-1])
    size = next(
        (size for size in (SIZES[2:] if is_dense else SIZES) if sum(least) * CHARACTER * size <= room),
        SIZES[-1],
    )
    digits = room / (CHARACTER * size)
    if sum(whole) <= digits:
        spare = min((digits - sum(whole)) / len(columns), 3)
        lengths = [length + spare for length in whole]
    elif sum(least) <= digits:
        share = (digits - sum(least)) / (sum(whole) - sum(least))
        lengths = [low + share * (high - low) for low, high in zip(least, whole, strict=True)]
    else:
        lengths = [length * digits / sum(least) for length in least]
    return size, [round(length * CHARACTER * size) + 2 * PADDING for length in lengths]


def _paragraph(
    words: str, style: str, size: int, bold: bool = False, right: bool = False, keep: bool = False
) -> str:
    layout = ("<w:keepNext/>" if keep else "") + ('<w:jc w:val="right"/>' if right else "")
    font = ("<w:b/>" if bold else "") + (f'<w:sz w:val="{2 * size}"/>' if size != SIZES[0] else "")
    lines = (f'<w:t xml:space="preserve">{escape(line)}</w:t>' for line in legal(words).split("\n"))
    return (
        f'<w:p><w:pPr><w:pStyle w:val="{style}"/>{layout}</w:pPr>'
        f"<w:r><w:rPr>{font}</w:rPr>{'<w:br/>'.join(lines)}</w:r></w:p>"
    )


def _cell(paragraph: str, width: int, is_heading: bool = False) -> str:
    heading = f'<w:tcBorders>{RULE.format("bottom", 4)}</w:tcBorders><w:vAlign w:val="bottom"/>'
    return (
        f'<w:tc><w:tcPr><w:tcW w:w="{width}" '
        f'w:type="dxa"/>{heading if is_heading else ""}</w:tcPr>{paragraph}</w:tc>'
    )


def _table(rows: Sequence[str], widths: Sequence[int], borders: str) -> str:
    margins = "".join(f'<w:{side} w:w="{PADDING}" w:type="dxa"/>' for side in ("left", "right"))
    grid = "".join(f'<w:gridCol w:w="{width}"/>' for width in widths)
    return (
        f'<w:tbl {nsdecls("w")}><w:tblPr><w:tblW w:w="{sum(widths)}" w:type="dxa"/>'
        f'<w:tblBorders>{borders}</w:tblBorders><w:tblLayout w:type="fixed"/>'
        f"<w:tblCellMar>{margins}</w:tblCellMar></w:tblPr><w:tblGrid>{grid}</w:tblGrid>{''.join(rows)}</w:tbl>"
    )
