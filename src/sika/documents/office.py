"""Reads word processor files, slides, OpenDocument spreadsheets and books with anydoc.

The Markdown is written here, from anydoc's document model, because its own leaves merged cells empty and
drops pictures without a word.
"""

import re
from collections.abc import Iterable
from itertools import groupby
from textwrap import indent

import anydoc
from anydoc import Block, Inline

from sika.documents import annotations, markdown, pages
from sika.documents.errors import ConversionError, password_error
from sika.documents.package import Package
from sika.documents.worksheets import Merge, Sheet, sheet_blocks

_ANNOTATORS = {
    "docx": annotations.annotate_docx,
    "pptx": annotations.annotate_pptx,
    **dict.fromkeys(("odt", "ods", "odp"), annotations.annotate_opendocument),
}
_LEFT_OUT = "[In this old format, any comments, tracked changes and page headers or footers are left out.]"
_RTF_EXTRAS = re.compile(rb"\\(annotation|deleted|revised|header[lrf]?|footer[lrf]?)\b")
_ROMAN = (
    (1000, "m"), (900, "cm"), (500, "d"), (400, "cd"), (100, "c"), (90, "xc"),
    (50, "l"), (40, "xl"), (10, "x"), (9, "ix"), (5, "v"), (4, "iv"), (1, "i"),
)  # fmt: skip


def to_markdown(data: bytes, extension: str) -> str:
    kind = anydoc.format_from_bytes(data)
    try:
        # First as it is, so that anydoc's limits and its word on a password come before any of our work.
        document = anydoc.to_document(data, kind or anydoc.format_from_extension(extension))
        if annotate := _ANNOTATORS.get(kind or ""):
            annotate(package := Package(data))
            document = anydoc.to_document(package.to_bytes(), kind)
    except anydoc.EncryptedError as error:
        raise password_error() from error
    except anydoc.ResourceLimitError as error:
        raise ConversionError(
            f"it is past the reader's limit {error.limit}", "document_too_complex"
        ) from error
    notes = (f"[^{note.id}]: {_blocks(note.blocks)}" for note in document.notes)
    text = "\n\n".join([_blocks(document.blocks), *notes]).strip()
    may_have_more = kind in ("doc", "ppt") or (kind == "rtf" and _RTF_EXTRAS.search(data))
    remarks = [_LEFT_OUT] if text and may_have_more else []
    if text and kind == "ppt":
        remarks.append("[A table in this format is given cell by cell, without its rows.]")
    return "\n\n".join([text, *remarks])


def _blocks(blocks: Iterable[Block], separator: str = "\n\n") -> str:
    return separator.join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    if block.list:
        return _list(block.list)
    if block.table:
        return _table(block.table)
    match block.kind:
        case "heading":
            title = " ".join(_inlines(block.content).split())
            return title if pages.number_in(title) else f"{'#' * (block.level or 1)} {title}"
        case "block_quote":
            return indent(_blocks(block.blocks or ()), "> ", lambda _: True)
        case "code_block":
            return f"```{block.lang or ''}\n{block.text}\n```"
        case "math":
            return f"$${block.text}$$"
        case "rule":
            return "---"
    return _inlines(block.content).strip()


def _list(items: anydoc.List) -> str:
    lines = []
    for number, item in enumerate(items.items, start=items.start):
        label = item.marker_label or _label(items.marker, number)
        lines.append(f"{label} " + indent(_blocks(item.blocks, "\n"), " " * 4).lstrip())
    return "\n".join(lines)


def _label(marker: str, number: int) -> str:
    """Return an item's label as the document shows it, since other text may refer to "point (b)"."""
    if marker == "bullet":
        return "-"
    label = str(number)
    if marker.endswith("alpha") and 0 < number < 1000:
        label = chr(ord("a") + (number - 1) % 26) * ((number + 25) // 26)
    elif marker.endswith("roman") and 0 < number < 4000:
        label = ""
        for value, letters in _ROMAN:
            count, number = divmod(number, value)
            label += letters * count
    return f"{label.upper() if marker.startswith('upper') else label}."


def _table(table: anydoc.Table) -> str:
    cells = [
        (row, column, slot.cell)
        for row, slots in enumerate(table.grid)
        for column, slot in enumerate(slots)
        if slot.cell
    ]
    if table.kind == "layout":
        return _blocks(block for _, _, cell in cells for block in cell.blocks)
    sheet = Sheet()
    for row, column, cell in cells:
        sheet.put(row, column, _blocks(cell.blocks, " "))
        if cell.row_span > 1 or cell.col_span > 1:
            sheet.merges.append(Merge(range(row, row + cell.row_span), range(column, column + cell.col_span)))
    return "\n\n".join(sheet_blocks(sheet))


def _inlines(content: Iterable[Inline] | None) -> str:
    """Join a paragraph's pieces. Of their styles only striking out is kept, since it changes the meaning."""
    runs = groupby(content or (), lambda inline: bool(inline.style and inline.style.strike))
    texts = ((is_struck, "".join(map(_inline, run))) for is_struck, run in runs)
    return "".join(f"~~{text}~~" if is_struck and text.strip() else text for is_struck, text in texts)


def _inline(inline: Inline) -> str:
    match inline.kind:
        case "link" if inline.target and inline.target.kind == "external":
            return f"[{_inlines(inline.content)}]({inline.target.value})"
        case "link":
            return _inlines(inline.content)
        case "image":
            return markdown.picture(inline.alt)
        case "note_ref":
            return f"[^{inline.note_id}]"
        case "line_break":
            return "\n"
        case "math":
            return f"${inline.text}$"
        case "checkbox":
            return "[x] " if inline.checked else "[ ] "
    return inline.text or ""
