"""Moves, removes and appends the entries of a YAML list as lines of text, so that each keeps its comments.

An entry's comments are those directly above it, inside it, and indented under it. Any other comment is about
the list or about what follows it, and stays where it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise


def is_comment(line: str) -> bool:
    """Whether the line is a comment or blank."""
    return line.lstrip()[:1] in ("", "#")


@dataclass(frozen=True)
class ListLayout:
    """A file's lines, split around a list. `gaps` has the lines that lie before each of the `entries`."""

    before: list[str]
    gaps: list[list[str]]
    entries: list[list[str]]
    after: list[str]
    column: int  # of the dashes

    @classmethod
    def read(cls, lines: list[str], key_line: int) -> "ListLayout | None":
        """Splits the list under the key at `key_line`. Returns None unless it is written with dashes."""
        content = [number for number in range(key_line + 1, len(lines)) if not is_comment(lines[number])]
        if not content or not _has_dash(lines[content[0]]):
            return None
        column = _indent(lines[content[0]])
        outer = [number for number in content if _indent(lines[number]) <= column]
        limit = next((number for number in outer if not _has_dash(lines[number])), len(lines))
        gaps, entries, end = [], [], key_line + 1
        for dash, following in pairwise([*(number for number in outer if number < limit), limit]):
            start = dash
            while start > end and lines[start - 1].strip():
                start -= 1
            gaps.append(lines[end:start])
            end = _end_of_entry(lines, dash, following)
            entries.append(lines[start:end])
        return cls(lines[: key_line + 1], gaps, entries, lines[end:], column)

    def rearranged(self, order: Sequence[int], added: Sequence[list[str]]) -> list[str]:
        """Returns the file with the entries at the indexes in `order`, and then the `added` ones."""
        lines, moved = [*self.before], iter(order)
        if not order and not added:
            lines[-1] = lines[-1].replace(":", ": []", 1)
        for index, gap in enumerate(self.gaps):
            # The blank lines on one side of a removed entry go with it.
            if index > 0 and index - 1 not in order:
                gap = [*dropwhile(_is_blank, gap)]
            lines += gap + (self.entries[next(moved)] if index in order else [])
        if len(self.entries) - 1 not in order:
            lines = [*dropwhile(_is_blank, reversed(lines))][::-1]
        is_spaced = len(self.gaps) > 1 and bool(self.gaps[-1])
        for entry in added:
            lines += [""] * is_spaced + [" " * self.column + line for line in entry]
        return lines + self.after


def _end_of_entry(lines: list[str], dash: int, following: int) -> int:
    """Returns the number of the line after an entry's last, counting the comments indented under it."""
    end = 1 + max(number for number in range(dash, following) if not is_comment(lines[number]))
    for number in range(end, following):
        if not _is_blank(lines[number]):
            if _indent(lines[number]) <= _indent(lines[dash]):
                break
            end = number + 1
    return end


def _is_blank(line: str) -> bool:
    return not line.strip()


def _has_dash(line: str) -> bool:
    return line.split()[0] == "-"


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
