"""Reads a workbook in Excel's old binary format with xlrd."""

import re
import sys
from collections.abc import Iterator

import xlrd

from sika.documents import markdown, number_formats
from sika.documents.errors import password_error
from sika.documents.worksheets import Merge, Sheet

_FIRST_CUSTOM_FORMAT = 164
# The record of a chart, a text box or a picture, which xlrd passes over.
_DRAWING = re.compile(rb"\x5d\x00..\x15\x00\x12\x00[\x05\x06\x08]\x00", re.DOTALL)
_UNCALCULATED = "[Some empty cells may hold formulas that were never calculated.]"


def read(data: bytes) -> Iterator[Sheet]:
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=sys.stderr
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):  # It has one class for all of its errors.
            raise password_error() from error
        raise
    for source in book.sheets():
        sheet = Sheet(
            source.name,
            is_hidden=bool(source.visibility),
            merges=[Merge(range(*cells[:2]), range(*cells[2:])) for cells in source.merged_cells],
            hidden_rows={row for row, info in source.rowinfo_map.items() if info.hidden},
            hidden_columns={column for column, info in source.colinfo_map.items() if info.hidden},
        )
        _read_cells(book, source, sheet)
        if source.number == book.nsheets - 1 and _DRAWING.search(data):
            sheet.remarks.append("[This workbook's charts, pictures and text boxes are left out.]")
        yield sheet


def _read_cells(book: xlrd.Book, source: xlrd.sheet.Sheet, sheet: Sheet) -> None:
    for row, cells in enumerate(source.get_rows()):
        for column, cell in enumerate(cells):
            sheet.put(row, column, _cell_text(book, cell))
            if cell.value == "" and cell.ctype == xlrd.XL_CELL_TEXT:
                sheet.remarks = [_UNCALCULATED]
    for link in source.hyperlink_list:
        if link.type == "url":
            sheet.link(link.frowx, link.fcolx, link.url_or_path)
    for (row, column), note in source.cell_note_map.items():
        sheet.put(row, column, markdown.comment(note.author, note.text))


def _cell_text(book: xlrd.Book, cell: xlrd.sheet.Cell) -> str:
    match cell.ctype:
        case xlrd.XL_CELL_NUMBER | xlrd.XL_CELL_DATE:
            key = book.xf_list[cell.xf_index].format_key
            own = book.format_map[key].format_str if key in book.format_map else None
            is_builtin = key < _FIRST_CUSTOM_FORMAT and (number_formats.builtin(key) or not own)
            number_format = number_formats.builtin(key) if is_builtin else own or ""
            return number_formats.formatter(number_format, bool(book.datemode))(str(cell.value))
        case xlrd.XL_CELL_BOOLEAN:
            return "TRUE" if cell.value else "FALSE"
        case xlrd.XL_CELL_ERROR:
            return str(xlrd.error_text_from_code.get(cell.value, "#ERROR"))
    return str(cell.value)
