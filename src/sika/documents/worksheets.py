"""A grid of cells as a person sees it, and its Markdown."""

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import NamedTuple

from sika.documents import markdown

HIDDEN_ROW = "[hidden row]"
HIDDEN_COLUMN = "[hidden column]"
_MAX_GRID_ROWS = 500
_MAX_GRID_COLUMNS = 100


class Merge(NamedTuple):
    rows: range
    columns: range


@dataclass
class Sheet:
    """Only filled cells are held, so a stray one in a far corner costs nothing. Places count from 0."""

    name: str = ""
    is_hidden: bool = False
    rows: dict[int, dict[int, str]] = field(default_factory=dict)
    merges: list[Merge] = field(default_factory=list)
    hidden_rows: set[int] = field(default_factory=set)
    hidden_columns: set[int] = field(default_factory=set)
    remarks: list[str] = field(default_factory=list)  # on what floats above the cells

    def put(self, row: int, column: int, text: str) -> None:
        """Add text to a cell, after any that it has."""
        if text := text.strip():
            cells = self.rows.setdefault(row, {})
            cells[column] = f"{cells[column]} {text}" if column in cells else text

    def link(self, row: int, column: int, target: str) -> None:
        """Add a link's target to its cell, unless the cell's text already says it."""
        if target.removeprefix("mailto:").rstrip("/") not in self.rows.get(row, {}).get(column, ""):
            self.put(row, column, f"<{target}>")


def to_markdown(sheets: Iterable[Sheet]) -> str:
    blocks = []
    for sheet in sheets:
        if content := [*sheet_blocks(sheet), *sheet.remarks]:
            blocks += [f"## {sheet.name}{' (hidden)' if sheet.is_hidden else ''}", *content]
    return "\n\n".join(blocks)


def to_json(sheets: Iterable[Sheet]) -> str:
    """Write each sheet's first rows and columns as a grid, with every cell in its place."""
    return json.dumps([_grid(sheet) for sheet in sheets], ensure_ascii=False)


def _grid(sheet: Sheet) -> dict[str, object]:
    numbers = sorted(sheet.rows)[:_MAX_GRID_ROWS]
    width = max((max(cells) + 1 for cells in sheet.rows.values()), default=0)
    columns = range(min(width, _MAX_GRID_COLUMNS))
    return {
        "name": sheet.name,
        "is_hidden": sheet.is_hidden,
        "rows": [{"number": n + 1, "cells": [sheet.rows[n].get(c, "") for c in columns]} for n in numbers],
        "is_cut": len(numbers) < len(sheet.rows) or len(columns) < width,
        "remarks": sheet.remarks,
    }


def sheet_blocks(sheet: Sheet) -> Iterator[str]:
    """Write a sheet as a table without its empty rows and columns. Lines of one cell above it are titles."""
    numbers = sorted(sheet.rows)
    start = next((index for index, number in enumerate(numbers) if len(sheet.rows[number]) > 1), 0)
    for number in sheet.hidden_rows.intersection(numbers[:start]):
        sheet.put(number, max(sheet.rows[number]), HIDDEN_ROW)
    for number in numbers[:start]:
        yield from (" ".join(title.split()) for title in sheet.rows[number].values())
    if not (numbers := numbers[start:]):
        return
    rows = [sheet.rows[number] for number in numbers]
    columns = sorted(set[int]().union(*rows))
    _fill_merges(sheet, numbers, columns)
    for column in sheet.hidden_columns.intersection(columns):
        sheet.put(numbers[0], column, HIDDEN_COLUMN)
    for number in sheet.hidden_rows.intersection(numbers):
        sheet.put(number, max(sheet.rows[number]), HIDDEN_ROW)
    yield markdown.table([list(map(row.get, columns, repeat(""))) for row in rows])


def _fill_merges(sheet: Sheet, numbers: list[int], columns: list[int]) -> None:
    """Repeat a merged cell in the rows and columns that it covers, so that each row can be read alone."""
    for merge in sheet.merges:
        origin = sheet.rows.get(merge.rows.start, {})
        if not (text := origin.get(merge.columns.start)):
            continue
        # Alone in its row, it is a caption, which is said once.
        covered = _within(columns, merge.columns) if len(origin) > 1 else [merge.columns.start]
        # A number that is simply repeated would be counted twice.
        repeated = text if any(map(str.isalpha, text)) else f"{text} [merged]"
        for number in _within(numbers, merge.rows):
            for column in covered:
                sheet.rows[number].setdefault(column, repeated)


def _within(ascending: list[int], wanted: range) -> list[int]:
    return ascending[bisect_left(ascending, wanted.start) : bisect_left(ascending, wanted.stop)]
