"""Excel workbooks as Markdown tables, with each cell as the person sees it.

MarkItDown's own converter goes through pandas, which takes a title for the header, shows an empty cell as
NaN, and turns the text 007 into the number 7.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from typing import Any, BinaryIO

import openpyxl
from markitdown import DocumentConverterResult, StreamInfo
from markitdown.converters import XlsxConverter
from openpyxl.worksheet.formula import ArrayFormula

# In a number format, what is quoted or escaped is only a label: 0"%" shows 15 as 15%.
_LABEL = re.compile(r'"[^"]*"|\\.')


class WorkbookConverter(XlsxConverter):
    def convert(
        self, file_stream: BinaryIO, stream_info: StreamInfo, **kwargs: Any
    ) -> DocumentConverterResult:
        values, formulas = (
            openpyxl.load_workbook(file_stream, read_only=True, data_only=on) for on in (True, False)
        )
        blocks = []
        for sheet, source in zip(values.worksheets, formulas.worksheets, strict=True):
            # The size that a sheet claims is often wrong.
            sheet.reset_dimensions()
            source.reset_dimensions()
            pairs = zip(sheet.iter_rows(), source.iter_rows(values_only=True), strict=True)
            rows = [row for cells, written in pairs if (row := _filled_cells(cells, written))]
            if rows:
                hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
                blocks += [f"## {sheet.title}{hidden}", *_as_markdown(rows)]
        return DocumentConverterResult(markdown="\n\n".join(blocks))


def _filled_cells(cells: Iterable[Any], written: Iterable[Any]) -> dict[int, str]:
    """Return the text of a row's non-empty cells, by column."""
    # A formula that was never calculated is shown as it was written. One that gave "" has the type str.
    shown = (
        _format(formula if cell.value is None and cell.data_type != "str" else cell.value, cell.number_format)
        for cell, formula in zip(cells, written, strict=True)
    )
    return {column: text for column, text in enumerate(shown) if text}


def _format(value: Any, number_format: str | None) -> str:
    match value:
        case None:
            return ""
        case datetime():
            return value.date().isoformat() if value.time() == time() else value.isoformat(" ")
        case ArrayFormula():
            return _format(value.text, None)
        case bool():
            return str(value).upper()
        case int() | float() if "%" in (number_format or ""):
            scale = 100 if "%" in _LABEL.sub("", number_format or "") else 1
            return f"{value * scale:.13g}%"
        case int() if number_format and set(number_format) == {"0"}:
            return f"{value:0{len(number_format)}}"
        case float():
            return f"{value:.15g}"
    return " ".join(str(value).split()).replace("|", "\\|")


def _as_markdown(rows: list[dict[int, str]]) -> Iterator[str]:
    # Lines of one cell above a wider table are its title.
    start = next((index for index, row in enumerate(rows) if len(row) > 1), 0)
    for title in rows[:start]:
        yield from title.values()
    columns = sorted({column for row in rows[start:] for column in row})
    header, *body = ([row.get(column, "") for column in columns] for row in rows[start:])
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(columns), *body))
