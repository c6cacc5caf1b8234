"""Reads a workbook in Excel's old binary format with xlrd."""

import sys
from collections.abc import Iterator

import xlrd

from sika.documents import markdown, number_formats
from sika.documents.errors import PASSWORD, UnreadableError
from sika.documents.worksheets import Merge, Sheet

_FIRST_CUSTOM_FORMAT = 164


def read(data: bytes) -> Iterator[Sheet]:
    try:
        book = xlrd.open_workbook(
            file_contents=data, formatting_info=True, ragged_rows=True, logfile=sys.stderr
        )
    except xlrd.XLRDError as error:
        if "encrypted" in str(error):  # It has one class for all of its errors.
            raise UnreadableError(PASSWORD) from error
        raise
    for source in book.sheets():
        sheet = Sheet(
            source.name,
            is_hidden=bool(source.visibility),
            merges=[Merge(range(*cells[:2]), range(*cells[2:])) for cells in source.merged_cells],
            hidden_rows={row for row, info in source.rowinfo_map.items() if info.hidden},
            hidden_columns={column for column, info in source.colinfo_map.items() if info.hidden},
        )
        for row, cells in enumerate(source.get_rows()):
            for column, cell in enumerate(cells):
                sheet.put(row, column, _cell_text(book, cell))
        for (row, column), note in source.cell_note_map.items():
            sheet.put(row, column, markdown.comment(note.author, note.text))
        yield sheet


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
