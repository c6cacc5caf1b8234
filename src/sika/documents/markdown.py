"""The pieces of Markdown that every reader writes in the same way."""

from collections.abc import Sequence


def table(rows: Sequence[Sequence[str]]) -> str:
    """Write rows of equal length as a table, whose header is the first row."""
    header, *body = map(_row, rows)
    return "\n".join([header, _row(["---"] * len(rows[0])), *body])


def _row(cells: Sequence[str]) -> str:
    # Looking at a whole row is much faster than cleaning each cell, and few rows need it.
    if "|" in (together := "".join(cells)) or "  " in together or not together.isprintable():
        cells = [" ".join(cell.split()).replace("|", "\\|") for cell in cells]
    return f"| {' | '.join(cells)} |"


def comment(author: str | None, text: str) -> str:
    words = " ".join(text.split())
    return f"[Comment by {author}: {words}]" if author else f"[Comment: {words}]"


def picture(description: str | None = None) -> str:
    return f"[Picture: {' '.join(description.split())}]" if description else "[Picture]"


def chart(title: str) -> str:
    return f"[Chart, not shown: {title or 'no title'}]"
