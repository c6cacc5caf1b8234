"""Reads an XLSX workbook in one pass over its XML.

openpyxl needs two slow passes to see both values and formulas. The fast readers round numbers, or leave out
hidden cells, notes and formulas that were never calculated.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, reduce
from xml.etree.ElementTree import Element, TreeBuilder, XMLParser

from sika.documents import markdown, number_formats
from sika.documents.package import Package, attribute, paragraphs_text
from sika.documents.worksheets import Merge, Sheet

_TRUE = ("1", "true")
_MAX_COLUMNS = 16_384
_CHUNK_BYTES = 64 * 1024
_ESCAPED_CHARACTER = re.compile(r"_x([0-9A-Fa-f]{4})_")


def read(data: bytes) -> Iterator[Sheet]:
    return _Workbook(Package(data)).sheets()


class _Workbook:
    def __init__(self, package: Package) -> None:
        self._package = package
        self._part = package.main_part()
        self._root = package.tree(self._part)
        self._ns = str(self._root.tag).removesuffix("workbook")
        self._value_tag, self._text_tag = f"{self._ns}v", f"{self._ns}t"
        self._strings = list(self._shared_strings())
        self._formatters = {str(index): found for index, found in enumerate(self._cell_formatters())}
        self._is_uncalculated = any(
            c.get("fullCalcOnLoad") in _TRUE for c in self._root.iterfind("{*}calcPr")
        )
        self._struck_styles = set(self._styles_that_strike_out())
        self._shared_formulas: dict[str | None, tuple[str, str]] = {}  # each with its first cell

    def sheets(self) -> Iterator[Sheet]:
        parts = {link.id: link.part for link in self._package.relationships(self._part)}
        for entry in self._root.iterfind("{*}sheets/{*}sheet"):
            sheet = Sheet(entry.get("name", ""), is_hidden=entry.get("state", "visible") != "visible")
            if part := parts.get(attribute(entry, "id") or ""):
                self._read_cells(part, sheet)
                self._read_notes(part, sheet)
                self._read_drawings(part, sheet)
            yield sheet

    def _elements(self, part: str, parent_path: str) -> Iterator[Element]:
        """Stream the children of one element, and then give the root with all that is left of the part.

        Taking finished children out after each chunk costs half of what `iterparse` does with its events.
        """
        holder = (builder := TreeBuilder()).start("holder", {})
        parser = XMLParser(target=builder)
        with self._package.archive.open(part) as file:
            while chunk := file.read(_CHUNK_BYTES):
                parser.feed(chunk)
                for parent in holder.findall(parent_path):
                    yield from parent[:-1]
                    del parent[:-1]
        parser.close()
        yield from holder.findall(f"{parent_path}/*")
        yield from holder

    def _shared_strings(self) -> Iterator[str]:
        item = f"{self._ns}si"
        for link in self._package.relationships(self._part):
            if link.kind == "sharedStrings":
                yield from (self._rich_text(e) for e in self._elements(link.part, "*") if e.tag == item)

    def _rich_text(self, element: Element) -> str:
        """Join a string's runs, without the reading aids that Japanese text carries beside them."""
        text = ""
        for child in element:
            if child.tag == self._text_tag:
                text += child.text or ""
            elif child.tag == f"{self._ns}r":
                text += child.findtext(self._text_tag) or ""
        if "_x" in text:
            text = _ESCAPED_CHARACTER.sub(lambda found: chr(int(found[1], 16)), text)
        return text.strip()

    def _cell_formatters(self) -> Iterator[Callable[[str], str]]:
        is_1904 = any(p.get("date1904") in _TRUE for p in self._root.iterfind("{*}workbookPr"))
        for styles in self._package.related(self._part, "styles"):
            own = {f.get("numFmtId"): f.get("formatCode") for f in styles.iterfind("{*}numFmts/{*}numFmt")}
            for style in styles.iterfind("{*}cellXfs/{*}xf"):
                number = style.get("numFmtId", "0")
                yield number_formats.formatter(
                    own.get(number) or number_formats.builtin(int(number)), is_1904
                )

    def _styles_that_strike_out(self) -> Iterator[str]:
        for styles in self._package.related(self._part, "styles"):
            marks = (font.find("{*}strike") for font in styles.iterfind("{*}fonts/{*}font"))
            fonts = {
                str(i) for i, mark in enumerate(marks) if mark is not None and mark.get("val", "1") in _TRUE
            }
            yield from (
                str(i)
                for i, xf in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
                if xf.get("fontId") in fonts
            )

    def _read_cells(self, part: str, sheet: Sheet) -> None:
        row, row_tag = -1, f"{self._ns}row"
        for element in self._elements(part, f"*/{self._ns}sheetData"):
            if element.tag == row_tag:
                # A row or a cell that does not name its place follows the one before.
                row = int(element.get("r", row + 2)) - 1
                if cells := self._filled_cells(element):
                    sheet.rows[row] = cells
                if element.get("hidden") in _TRUE:
                    sheet.hidden_rows.add(row)
            else:
                self._read_layout(element, self._package.link_targets(part), sheet)

    def _read_layout(self, root: Element, link_targets: dict[str | None, str], sheet: Sheet) -> None:
        sheet.merges += [_cell_range(e.attrib["ref"]) for e in root.iter(f"{self._ns}mergeCell")]
        for columns in root.iter(f"{self._ns}col"):
            if columns.get("hidden") in _TRUE:
                first, last = int(columns.attrib["min"]), int(columns.attrib["max"])
                sheet.hidden_columns.update(range(max(first - 1, 0), min(last, _MAX_COLUMNS)))
        for link in root.iter(f"{self._ns}hyperlink"):
            if target := link_targets.get(attribute(link, "id")):
                place = _cell_range(link.attrib["ref"])
                sheet.link(place.rows.start, place.columns.start, target)

    def _filled_cells(self, row: Element) -> dict[int, str]:
        """Return a row's texts by column. Most of the time goes here, so the two usual cases are inline."""
        cells = {}
        strings, formatters, value_tag = self._strings, self._formatters, self._value_tag
        struck, plain = self._struck_styles, number_formats.plain
        for column, cell in _with_columns(row[:]):
            kind, value = cell.get("t", "n"), cell.findtext(value_tag)
            if value and kind == "s":
                text = strings[int(value)]
            elif value and kind == "n" and (value != "0" or not self._is_placeholder(cell)):
                text = formatters.get(cell.get("s", "0"), plain)(value)
            else:
                text = self._other_text(cell, kind, value)
            if text:
                cells[column] = f"~~{text}~~" if struck and cell.get("s") in struck else text
        return cells

    def _is_placeholder(self, cell: Element) -> bool:
        """Recognize the 0 that a program stores for a formula when it leaves the calculating to Excel."""
        return self._is_uncalculated and cell.find(f"{self._ns}f") is not None

    def _other_text(self, cell: Element, kind: str, value: str | None) -> str:
        if kind == "inlineStr":
            return "".join(map(self._rich_text, cell.findall(f"{self._ns}is")))
        if not value or kind == "n":
            # A formula that gave "" has the type str. One that was never calculated is shown as written.
            return "" if kind == "str" else self._formula(cell)
        if kind == "b":
            return "TRUE" if value in _TRUE else "FALSE"
        return value.strip()

    def _formula(self, cell: Element) -> str:
        """Return a cell's formula. One that was filled down is stored once, and shifted for each cell."""
        if (formula := cell.find(f"{self._ns}f")) is None:
            return ""
        if formula.get("t") == "shared" and (place := cell.get("r")):
            if formula.text:
                self._shared_formulas[formula.get("si")] = f"={formula.text}", place
            elif first := self._shared_formulas.get(formula.get("si")):
                from openpyxl.formula.translate import Translator  # slow to import, and seldom needed

                return str(Translator(*first).translate_formula(place))
        return f"={formula.text}" if formula.text else ""

    def _read_notes(self, part: str, sheet: Sheet) -> None:
        for tree in self._package.related(part, "comments"):
            names = tree.iterfind("{*}authors/{*}author")
            # For a threaded comment the name is only an id.
            authors = {str(i): a.text for i, a in enumerate(names) if not (a.text or "").startswith("tc=")}
            for note in tree.iterfind("{*}commentList/{*}comment"):
                place, text = (
                    _cell_range(note.get("ref", "")),
                    "".join(t.text or "" for t in note.iter("{*}t")),
                )
                comment = markdown.comment(authors.get(note.get("authorId", "")), text)
                sheet.put(place.rows.start, place.columns.start, comment)

    def _read_drawings(self, part: str, sheet: Sheet) -> None:
        for link in self._package.relationships(part):
            if link.kind == "drawing":
                drawing = self._package.tree(link.part)
                boxes = filter(None, map(paragraphs_text, drawing.iter("{*}sp")))
                sheet.remarks += [f"[Text box: {text}]" for text in boxes]
                for chart in self._package.related(link.part, "chart", "chartEx"):
                    sheet.remarks.append(markdown.chart(paragraphs_text(chart)))
                sheet.remarks += [markdown.picture() for _ in drawing.iter("{*}pic")]


def _with_columns(cells: list[Element]) -> Iterable[tuple[int, Element]]:
    """Pair a row's cells with their columns. Mostly the last cell shows that there is no gap."""
    if not cells or _column_of(cells[-1], default=-1) == len(cells) - 1:
        return enumerate(cells)
    column = -1
    return [(column := _column_of(cell, default=column + 1), cell) for cell in cells]


def _column_of(cell: Element, default: int) -> int:
    return _column_index(place.rstrip("0123456789")) if (place := cell.get("r")) else default


@cache
def _column_index(letters: str) -> int:
    return reduce(lambda number, letter: number * 26 + ord(letter) - ord("A") + 1, letters.upper(), 0) - 1


def _cell_range(reference: str) -> Merge:
    """Parse `B2:C4`, or a single cell."""
    corners = [(int(row) - 1, _column_index(col)) for col, row in re.findall(r"([A-Z]+)\$?(\d+)", reference)]
    (top, left), (bottom, right) = corners[0], corners[-1]
    return Merge(range(top, bottom + 1), range(left, right + 1))
