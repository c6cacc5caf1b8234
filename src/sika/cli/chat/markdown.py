"""Markdown for a terminal, rendered a block at a time as it streams."""

from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Markdown, TableElement
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from sika.cli.chat.text import printable

# Rich would drop HTML, as in `List<int>`, and a link's definition is of no use to a block that is printed.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
MAX_OPEN_CHARS = 4000


class _Code(CodeBlock):
    """Code with no margin or background, so that it can be copied and its parts join up."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).removesuffix("\n")
        yield Syntax(code, self.lexer_name, theme="ansi_dark", word_wrap=True)


class _Table(TableElement):
    """A table that folds a long cell, which Rich would cut short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            for column in table.columns if isinstance(table, Table) else ():
                column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    """Shows where each link leads, and keeps the text's line breaks."""

    elements = Markdown.elements | {"fence": _Code, "code_block": _Code, "table_open": _Table}

    def __init__(self, tokens: list[Token]) -> None:
        super().__init__("", hyperlinks=False)
        self.parsed = tokens
        for token in (child for block in self.parsed for child in block.children or ()):
            token.type = "hardbreak" if token.type == "softbreak" else token.type


def rendered(console: Console, source: str) -> list[Text]:
    """Renders Markdown as lines, with one blank line between blocks however the text was split."""
    lines: list[Text] = []
    block: list[Token] = []
    for token in _PARSER.parse(printable(source)):
        block.append(token)
        if token.level == 0 and token.nesting <= 0:
            lines += [Text(), *_block_lines(console, block)]
            block = []
    return lines[1:]


def _block_lines(console: Console, tokens: list[Token]) -> list[Text]:
    """Renders one block. Its text is made printable again, since an entity can stand for a control."""
    lines = [
        Text.assemble(*((printable(part.text), part.style or "") for part in line))
        for line in console.render_lines(_Markdown(tokens), pad=False)
    ]
    for line in lines:
        line.rstrip()
    filled = [index for index, line in enumerate(lines) if line.plain]
    return lines[filled[0] : filled[-1] + 1] if filled else []


@dataclass(frozen=True)
class Piece:
    source: str
    is_continuation: bool = False  # of a block that was cut, so no blank line comes before it


class MarkdownStream:
    """Splits a growing text into pieces that are final and a short open end.

    Only the open end is ever parsed and drawn again, so the work for a token does not grow with the answer.
    """

    def __init__(self) -> None:
        self._open = Piece("")
        self._added: list[str] = []

    @property
    def open_end(self) -> Piece:
        return Piece(self._open.source + "".join(self._added), self._open.is_continuation)

    def add(self, text: str) -> None:
        self._added.append(text.replace("\r", ""))

    def take_final(self) -> Iterator[Piece]:
        """Takes out all blocks but the last, and most of that one if it has grown long."""
        self._open, self._added = self.open_end, []
        lines, tokens = _parsed(self._open.source)
        if start := max(_starts(tokens, level=0), default=0):
            yield Piece("".join(lines[:start]), self._open.is_continuation)
            self._open = Piece("".join(lines[start:]))
        if len(self._open.source) > MAX_OPEN_CHARS:
            head, rest = _cut(self._open.source)
            yield Piece(head, self._open.is_continuation)
            self._open = Piece(rest, is_continuation=True)


def _parsed(source: str) -> tuple[list[str], list[Token]]:
    """Gives the lines, and the tokens of the complete ones. Half a line may yet turn out to be anything."""
    *complete, partial = source.split("\n")
    lines = [f"{line}\n" for line in complete]
    return [*lines, partial], _PARSER.parse("".join(lines))


def _starts(tokens: list[Token], level: int) -> list[int]:
    return [token.map[0] for token in tokens if token.map and token.level == level]


def _cut(source: str) -> tuple[str, str]:
    """Cuts one long block near its end. The rest begins with the fence or table head that it needs."""
    lines, tokens = _parsed(source)
    if tokens and tokens[0].type.endswith("list_open") and (item := _starts(tokens, level=1)[-1]):
        return "".join(lines[:item]), "".join(lines[item:])
    spans = [(token.type, token.map[0], token.map[1]) for token in tokens if token.map]
    end = max((stop for kind, _, stop in spans if kind in ("fence", "code_block", "inline")), default=0)
    opening: list[str] = []
    for kind, start, stop in spans:
        if stop == end and kind in ("fence", "table_open"):
            opening = lines[start : start + (1 if kind == "fence" else 2)]
    rest = "".join(opening + lines[end - 1 :])
    if end > len(opening) + 1 and len(rest) <= MAX_OPEN_CHARS:
        return "".join(lines[: end - 1]), rest
    at = source.rfind(" ", -100) + 1 or len(source)
    return source[:at], "".join(opening)[: MAX_OPEN_CHARS // 2] + source[at:]
