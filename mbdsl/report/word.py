"""The report as a Word document."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from io import BytesIO
from typing import TYPE_CHECKING
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls, qn
from docx.shared import Inches, Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph

from mbdsl.report.contents import Piece
from mbdsl.report.layout import Facts, Folded, Table, Text
from mbdsl.report.word_tables import facts_xml, legal, table_xml

if TYPE_CHECKING:
    from mbdsl.figures.gallery import Exhibit

DARK, GREY, RED = (RGBColor.from_string(colour) for colour in ("1F3F5F", "555555", "B03A00"))
# Word's own styles are used where it has one, so that a user's template restyles the whole document.
# Name: size in points, colour, and points of space before and after.
STYLES = {
    "Normal": (10.5, None, 0, 6),
    "Title": (20, DARK, 0, 12),
    "Heading 1": (15, DARK, 20, 6),
    "Heading 2": (11.5, DARK, 14, 4),
    "Heading 3": (10.5, DARK, 10, 3),
    "Caption": (9, GREY, 3, 12),
    "Figure": (10.5, None, 8, 0),
    "Table Text": (9, None, 1, 1),
    "Table Gap": (4, None, 0, 0),
    "Note": (9, GREY, 0, 6),
    "Warning": (10.5, RED, 3, 6),
    "Equation": (10.5, None, 0, 4),
    "Code": (8.5, None, 0, 6),
}
TEXT_STYLES = {
    "aside": "Note",
    "warning": "Warning",
    "failure": "Warning",
    "equation": "Equation",
    "code": "Code",
}
SCRIPT = re.compile(r"([_^])\{(.*?)\}")


def report_docx(title: str, sections: Mapping[str, Sequence[Piece]]) -> bytes:
    """A page cannot be unfolded, so whatever the HTML page folds away goes in an appendix."""
    writer, appendix = Writer(title), list[Folded]()
    writer.contents(sections)
    for number, (heading, pieces) in enumerate(sections.items()):
        writer.section(heading, number)
        for piece in pieces:
            if isinstance(piece, Folded):
                appendix.append(piece)
                writer.paragraph(f"{piece.summary}: see appendix {len(appendix)}.", "Note")
            else:
                writer.add(piece, "Heading 2")
    if appendix:
        writer.paragraph("Appendices", "Heading 1").paragraph_format.page_break_before = True
    for number, folded in enumerate(appendix, 1):
        writer.paragraph(f"Appendix {number}. {folded.summary}", "Heading 2")
        for piece in _unfolded(folded.blocks):
            writer.add(piece, "Heading 3")
    writer.document.save(content := BytesIO())
    return _undated(content)


def _undated(package: BytesIO) -> bytes:
    """Without the times of its parts, so that the same results give the same file."""
    with ZipFile(package) as dated, ZipFile(content := BytesIO(), "w") as undated:
        for name in dated.namelist():
            undated.writestr(
                ZipInfo(name), dated.read(name), ZIP_STORED if name.endswith(".png") else ZIP_DEFLATED, 1
            )
    return content.getvalue()


def _unfolded(pieces: Iterable[Piece]) -> Iterator["Text | Table | Facts | Exhibit"]:
    for piece in pieces:
        if isinstance(piece, Folded):
            yield from (Text(piece.summary, "heading"), *_unfolded(piece.blocks))
        else:
            yield piece


class Writer:
    def __init__(self, title: str) -> None:
        self.document, self.figures = docx.Document(), 0
        self._set_styles()
        page = self.document.sections[0]
        page.page_width, page.page_height = Mm(210), Mm(297)
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(21)
        page.footer.paragraphs[0].alignment = WD_ALIGN_PARAGRAPH.CENTER
        _add_field(page.footer.paragraphs[0], "PAGE", 1)
        properties = self.document.core_properties
        properties.title, properties.author, properties.comments = legal(title)[:255], "", ""
        # To append a paragraph, python-docx searches the whole document. To insert before another is quick.
        self.end = self.document.add_paragraph()
        self.paragraph(title, "Title")

    def _set_styles(self) -> None:
        styles, self.style_ids = self.document.styles, dict[str, str]()
        for name, (size, colour, before, after) in STYLES.items():
            if name not in styles:
                styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
            style = styles[name]
            style.font.size, style.font.color.rgb = Pt(size), colour
            style.paragraph_format.space_before, style.paragraph_format.space_after = Pt(before), Pt(after)
            self.style_ids[name] = style.style_id
        styles["Normal"].font.name, styles["Normal"].paragraph_format.line_spacing = "Calibri", 1.0
        styles["Caption"].font.bold = False
        styles["Code"].font.name = "Courier New"
        styles["Equation"].paragraph_format.left_indent = Mm(12)
        styles["Figure"].paragraph_format.keep_with_next = True
        styles["Figure"].paragraph_format.alignment = WD_ALIGN_PARAGRAPH.CENTER

    def paragraph(self, words: str, style: str) -> Paragraph:
        paragraph = self.end.insert_paragraph_before(legal(words))
        paragraph._p.style = self.style_ids[style]  # Setting it by name would search all the styles.
        return paragraph

    def contents(self, headings: Iterable[str]) -> None:
        """Links to the sections. Only Word can know their page numbers."""
        paragraph = self.paragraph("Contents: ", "Note")
        for number, heading in enumerate(headings):
            if number:
                paragraph.add_run(" \N{MIDDLE DOT} ")
            link = parse_xml(f'<w:hyperlink {nsdecls("w")} w:anchor="section_{number}"/>')
            link.append(paragraph.add_run(legal(heading))._r)
            paragraph._p.append(link)

    def section(self, heading: str, number: int) -> None:
        element = self.paragraph(heading, "Heading 1")._p
        element.append(
            parse_xml(f'<w:bookmarkStart {nsdecls("w")} w:id="{number}" w:name="section_{number}"/>')
        )
        element.append(parse_xml(f'<w:bookmarkEnd {nsdecls("w")} w:id="{number}"/>'))

    def add(self, piece: "Text | Table | Facts | Exhibit", heading: str) -> None:
        if isinstance(piece, Text):
            self._text(piece, heading)
        elif isinstance(piece, Table | Facts):
            cell_style = self.style_ids["Table Text"]
            xml = table_xml(piece, cell_style) if isinstance(piece, Table) else facts_xml(piece, cell_style)
            if piece.rows:
                self.end._p.addprevious(parse_xml(xml))
                self.paragraph("", "Table Gap")  # Word joins two tables that touch.
        else:
            self._figure(piece)

    def _text(self, text: Text, heading: str) -> None:
        if not text.words:
            return
        paragraph = self.paragraph(
            "", heading if text.style == "heading" else TEXT_STYLES.get(text.style, "Normal")
        )
        if text.lead:
            paragraph.add_run(f"{legal(text.lead)} ").bold = True
        if text.style == "equation":
            start, *scripts = SCRIPT.split(text.words)
            paragraph.add_run(start)
            for sign, script, after in zip(scripts[::3], scripts[1::3], scripts[2::3], strict=True):
                setattr(paragraph.add_run(script).font, "subscript" if sign == "_" else "superscript", True)
                paragraph.add_run(after)
        else:
            paragraph.add_run(legal(text.words))

    def _figure(self, exhibit: "Exhibit") -> None:
        self.figures += 1
        for png, width in exhibit.rasters:
            picture = self.paragraph("", "Figure").add_run().add_picture(BytesIO(png), Inches(width))
            picture._inline.docPr.set("descr", legal(exhibit.caption))
        caption = self.paragraph("Figure ", "Caption")
        _add_field(caption, r"SEQ Figure \* ARABIC", self.figures)
        caption.add_run(f". {legal(exhibit.caption)}")


def _add_field(paragraph: Paragraph, instruction: str, value: int) -> None:
    """A number that Word keeps up to date."""
    field = parse_xml(f"<w:fldSimple {nsdecls('w')}><w:r><w:t>{value}</w:t></w:r></w:fldSimple>")
    field.set(qn("w:instr"), instruction)
    paragraph._p.append(field)
