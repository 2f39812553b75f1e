"""The rectangular text of WinBUGS and OpenBUGS, in which any run of spaces or tabs separates two cells."""

import re

from mbdsl.data.table import Row, clean
from mbdsl.data.wide import looks_wide
from mbdsl.ir.problems import Origin, Problems, counted

ARRAY = r"[^\W\d][\w.]* ?\[[\s0-9,]*\]"
HEADER_CELL = re.compile(rf'"[^"]*"|{ARRAY}|\S+')
CELL = re.compile(r'"[^"]*"|\S+')
HASH = r"#(?!N/A|[A-Z][A-Z /0]*[!?])"  # A spreadsheet's error, such as #REF!, starts no comment.
# Among tabs a label may have spaces, and so # in "Trial #3" starts no comment.
COMMENT_AMONG_TABS = re.compile(rf"(?:^|(?<=[\t0-9\]])|(?<=NA)|(?<=END)) *{HASH}")
COMMENT = re.compile(HASH)
SEVERAL_NUMBERS = re.compile(r"([-0-9.]+|NA)( +([-0-9.]+|NA))+")
STUDIES = re.compile(r"list\s*\(.*\bns\s*=\s*([0-9]{1,9})\b")


def quote_arrays(line: str) -> str:
    """In a header with commas between its names, the comma in t[,1] separates nothing."""
    return re.sub(rf"(?:^|(?<=,)) *({ARRAY}) *(?=,|[\r\n]*$)", r'"\1"', line)


def find_header(lines: list[str]) -> int | None:
    """The first line that has the names of arrays, or of numbered arms, with only space between them."""
    for place, line in enumerate(lines):
        text = line[:20_000].partition("#")[0]
        if re.search("[,;|(=<~]", re.sub(r"\[[\s0-9,]*\]", "", text)):
            continue  # Another delimiter, or a line of the model.
        names = [cell.strip('"') for cell in HEADER_CELL.findall(text)]
        if any(name[:1].isdigit() for name in names):
            continue
        # With tabs and no `na`, numbered names are the header of an ordinary wide table.
        is_spaced = "\t" not in text or "na" in names
        if sum(name.endswith("]") for name in names) > 1 and re.search(r"\[\s*[,\]]", text):
            return place
        if is_spaced and sum(name[-1:].isdigit() for name in names) > 3 and looks_wide(names):
            return place
    return None


def bugs_rows(lines: list[str], top: int, file: str) -> list[Row]:
    """The header and the rows. What follows # in a row, often the study's name, is a last column."""
    header = lines[top].partition("#")[0].strip()
    tabbed = [cell for cell in header.split("\t") if cell.strip()]
    has_tabs = len(tabbed) > 1 and all(len(re.findall(ARRAY, cell)) < 2 for cell in tabbed)
    names = [_unquoted(cell) for cell in (tabbed if has_tabs else HEADER_CELL.findall(header))]
    # Spreadsheets may leave out the blanks that end a row, but a row of BUGS's own always has all its cells.
    may_be_short = header.count("\t") < len(names) and not any(re.match(r"na\b", name) for name in names)
    problems, rows, ended = Problems(), list[Row](), False
    for number, line in enumerate(lines, 1):
        text, *comment = (COMMENT_AMONG_TABS if has_tabs else COMMENT).split(line.rstrip("\r\n"), maxsplit=1)
        cells, place = [_unquoted(cell) for cell in CELL.findall(text)], Origin(file, number)
        is_data = len(cells) > 2 and sum(cell.replace(".", "").isdigit() for cell in cells) > len(cells) / 2
        if number <= top and is_data:
            cause = f"this row looks like data, but stands above the header in row {top + 1}"
            problems.add(cause, place, "move the header to the top, or remove this row")
        elif ended and (is_data or len(re.findall(ARRAY, text)) > 1):
            hint = "give each table a file of its own, and put # before a row that is not to be used"
            problems.add("there are more data below END", place, hint)
            break
        elif number <= top + 1 or ended or not any(cells):
            continue
        elif "".join(cells).upper() == "END" or cells[0].startswith("list("):
            ended = True
        else:
            if has_tabs:
                cells = _between_tabs(text, len(names), may_be_short) or cells
            if len(cells) != len(names):
                cause = f"this row has {counted(len(cells), 'cell')}, but the header has {len(names)}"
                hint = "write NA for a missing value, # before a comment, and each study on one line"
                problems.add(cause, place, hint)
            rows.append((number, [*cells, " ".join(clean("".join(comment)).strip("# \t").split())]))
    for number, line in enumerate(lines[:top], 1):
        stated = STUDIES.match(line.partition("#")[0].strip())
        if stated and int(stated[1]) != len(rows) and not problems:
            cause = f"ns is {stated[1]}, but the table has {counted(len(rows), 'row')}"
            problems.add(cause, Origin(file, number), "correct ns, or remove this line")
    problems.check()
    if "comment" not in names and any(cells[-1] for _, cells in rows):
        return [(top + 1, [*names, "comment"]), *rows]
    return [(top + 1, names), *((number, cells[:-1]) for number, cells in rows)]


def _between_tabs(text: str, width: int, may_be_short: bool) -> list[str] | None:
    """A row from a spreadsheet, in which a cell may be blank or have spaces. None if tabs only align it."""
    cells = [_unquoted(cell) for cell in text.split("\t")]
    while len(cells) > width and not cells[-1]:
        cells.pop()
    if len(CELL.findall(text)) == width and any(SEVERAL_NUMBERS.fullmatch(cell) for cell in cells):
        return None
    if len(cells) == width or (may_be_short and len(cells) < width):
        return cells + [""] * (width - len(cells))
    return None


def _unquoted(cell: str) -> str:
    cell = clean(cell)
    return clean(cell[1:-1]) if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell
