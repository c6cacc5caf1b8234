"""The marks in a Markdown copy that say where each page begins, and which pages were not read."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

_MARK = re.compile(r"<!-- page (\d{1,9})(?:, [^>]*)? -->")
_UNREAD = "[This page is a scan, and was not read."


def mark(number: int, remark: str | None = None) -> str:
    """Return the line that begins a page. It is a comment, so it never passes for the document's text."""
    words = re.sub(r"[>\s]+", " ", remark or "").strip()
    return f"<!-- page {number}, {words} -->" if words else f"<!-- page {number} -->"


def number_in(line: str) -> int | None:
    """Return the number of the page that this line begins, if it begins one."""
    return int(found[1]) if (found := _MARK.fullmatch(line)) else None


def line_ranges(lines: Sequence[str]) -> dict[int, range]:
    """Return the indexes of each page's lines, by the page's number."""
    starts = [(number, index) for index, line in enumerate(lines) if (number := number_in(line))]
    ends = [index for _, index in starts[1:]] + [len(lines)]
    return {number: range(start, end) for (number, start), end in zip(starts, ends, strict=False)}


def unread_note(advice: str) -> str:
    return f"{_UNREAD} {advice}]"


def unread(lines: Sequence[str]) -> list[int]:
    """Return the numbers of the pages that hold an `unread_note`."""
    ranges = line_ranges(lines).items()
    return [number for number, indexes in ranges if any(lines[i].startswith(_UNREAD) for i in indexes)]


def spell(numbers: Iterable[int]) -> str:
    """Write ascending page numbers briefly, as in `2-6, 9`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
