"""Converts Markdown into a platform's markup, as messages that each fit its limit.

The text is first read as a flat list of blocks, which can be cut anywhere and keep their formatting.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Style = Literal["bold", "italic", "struck", "code"]

# Invisible, but no platform reads a mention or a tag across it.
JOINER = "\N{WORD JOINER}"

# A list of sources looks like definitions of links, which would not be shown.
_PARSER = MarkdownIt("js-default").disable("reference")
_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "struck", "code_inline": "code"}
# Other schemes can mention a user or open an app.
_WEB_LINK = re.compile("https?://|mailto:", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)
# Ordinary spaces would be dropped, or begin a code block.
_INDENT = "\N{EM SPACE}"
_MENTION = re.compile(r"(?<![A-Za-z0-9/])@(?=\w)")
# The `@` of an email address, next to which a character may be escaped as an entity.
_AT = re.compile(rf"(?<=[\w;.+-])@(?={JOINER}?[\w&#;-]+\.\w)")
_BREAK_TAG = re.compile(r"<br\s*/?>", re.IGNORECASE)
_CITATION = re.compile(r"^citation:\s*", re.IGNORECASE)
_NESTING: tuple[Style, ...] = ("struck", "italic", "bold")
_MAX_URL_CHARS = 500


@dataclass(frozen=True)
class Dialect:
    """A platform's markup, and its limit on the size of a message."""

    limit: int
    size: Callable[[str], int]  # in the unit of `limit`, which is no larger than a character
    escape: Callable[[str], str]
    styles: Mapping[Style, str]  # templates
    link: Callable[[str, str], str]  # of marked-up text and an address
    quote: Callable[[str], str]  # of marked-up text
    code: Callable[[str], str]  # of raw text
    code_block: Callable[[str, str], str]  # of raw text and a language


@dataclass(frozen=True)
class Page:
    """The text of one message."""

    marked_up: str = ""
    plain: str = ""  # for when the platform refuses the markup; not escaped

    def without_email_addresses(self) -> Self:
        """Writes each address so that a person can read it, but no filter takes it for one."""
        return replace(self, marked_up=_AT.sub("[at]", self.marked_up), plain=_AT.sub("[at]", self.plain))


@dataclass(frozen=True)
class _Span:
    text: str
    styles: frozenset[Style] = frozenset()
    url: str | None = None


@dataclass(frozen=True)
class _Block:
    spans: Sequence[_Span]
    language: str | None = None  # Only code has one, which may be empty.
    is_quoted: bool = False
    gap: str = "\n\n"  # between it and the block before

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    def cut(self, start: int, end: int | None = None) -> Self:
        spans, passed = [], 0
        for span in self.spans:
            if text := span.text[max(0, start - passed) : None if end is None else max(0, end - passed)]:
                spans.append(replace(span, text=text))
            passed += len(span.text)
        return replace(self, spans=spans)


def paginate(texts: Iterable[str], dialect: Dialect) -> list[Page]:
    """Splits texts into messages. Each is parsed alone, or an open code block would swallow the next."""
    pages, page = [], Page()
    for block in (block for text in texts for block in _parse(text)):
        # Rather than cut a block, begin a new page, unless it has to be cut anyway.
        if not _fits(page, block, dialect) and _fits(Page(), block, dialect):
            pages.append(page)
            page = Page()
        while not _fits(page, block, dialect):
            head, block = _split(page, block, dialect)
            pages.append(_extended(page, head, dialect) if head.text else page)
            page = Page()
        page = _extended(page, block, dialect)
    return [page for page in (*pages, page) if page.plain.strip()]


def literal(text: str) -> str:
    """Escapes `text`, so that Markdown shows it as it is."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def _parse(markdown: str) -> list[_Block]:
    try:
        blocks = [*_blocks(SyntaxTreeNode(_PARSER.parse(markdown)), 0)]
    except RecursionError:
        blocks = [_Block([_Span(markdown)])]
    return [block for block in blocks if block.text.strip()]


def _blocks(node: SyntaxTreeNode, depth: int) -> Iterator[_Block]:
    match node.type:
        case "paragraph":
            yield _Block([*_spans(node, _Span(""))])
        case "heading":
            yield _Block([*_spans(node, _Span("", frozenset(["bold"])))])
        case "fence" | "code_block":
            language = _LANGUAGE.match(node.info)
            yield _Block([_Span(node.content.removesuffix("\n"))], language[0] if language else "")
        case "table":
            yield _Block([_Span(_table_as_text(node))], language="")
        case "hr":
            yield _Block([_Span("\N{EM DASH}" * 3)])
        case "bullet_list" | "ordered_list":
            yield from _list_items(node, depth)
        case _:
            for child in node.children:
                for block in _blocks(child, depth):
                    yield replace(block, is_quoted=True) if node.type == "blockquote" else block


def _list_items(node: SyntaxTreeNode, depth: int) -> Iterator[_Block]:
    for index, item in enumerate(node.children):
        marker = "•" if node.type == "bullet_list" else f"{int(node.attrs.get('start', 1)) + index}."
        blocks = [*_blocks(item, depth + 1)]
        has_text = bool(blocks) and item.children[0].type in ("paragraph", "heading")
        spans = [_Span(f"{_INDENT * depth}{marker} "), *(blocks.pop(0).spans if has_text else ())]
        yield _Block(spans, gap="\n" if index or depth else "\n\n")
        yield from blocks


def _spans(node: SyntaxTreeNode, outer: _Span) -> Iterator[_Span]:
    if style := _STYLES.get(node.type):
        outer = replace(outer, styles=outer.styles | {style})
    url = str(node.attrs.get("href") or node.attrs.get("src") or "") if node.type in ("link", "image") else ""
    if _WEB_LINK.match(url):
        outer = replace(outer, url=url)
    if node.type in ("softbreak", "hardbreak"):
        yield _Span("\n")
    elif not node.children:
        yield replace(outer, text=url or _text_of(node))
    for child in node.children:
        yield from _spans(child, outer)


def _text_of(node: SyntaxTreeNode) -> str:
    """Leaves out the prefix of DeerFlow's `[citation:Title](url)`, and the `<br>` of a table cell."""
    if node.type != "text" or not (parent := node.parent):
        return node.content
    if parent.type == "link" and parent.children[0] is node:
        return _CITATION.sub("", node.content)
    while parent.parent and parent.type not in ("th", "td"):
        parent = parent.parent
    return _BREAK_TAG.sub(" ", node.content) if parent.parent else node.content


def _table_as_text(table: SyntaxTreeNode) -> str:
    rows = [
        ["".join(map(_text_with_url, _spans(cell, _Span("")))) for cell in row.children]
        for part in table.children
        for row in part.children
    ]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    padded = [
        [cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows
    ]
    return "\n".join("  ".join(row).rstrip() for row in padded)


def _text_with_url(span: _Span) -> str:
    """Returns the text with its URL in brackets, for places that cannot show a link."""
    return span.text if span.url in (None, span.text) else f"{span.text} ({span.url})"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def _split(page: Page, block: _Block, dialect: Dialect) -> tuple[_Block, _Block]:
    """Cuts a block in two: as much as fits on the page, up to the end of a line or word, and the rest."""
    lengths = range(1, min(len(block.text), dialect.limit) + 1)
    room = bisect_left(lengths, True, key=lambda length: not _fits(page, block.cut(0, length), dialect))
    for boundary in "\n ":
        if (end := block.text.rfind(boundary, room // 2, room + 1)) > 0:
            return block.cut(0, end), block.cut(end + 1)
        if page.plain and block.language is not None:
            return block.cut(0, 0), block
    return block.cut(0, room), block.cut(room)


def _fits(page: Page, block: _Block, dialect: Dialect) -> bool:
    if len(block.text) > dialect.limit:
        return False
    whole = _extended(page, block, dialect)
    return max(dialect.size(whole.marked_up), dialect.size(dialect.escape(whole.plain))) <= dialect.limit


def _extended(page: Page, block: _Block, dialect: Dialect) -> Page:
    if block.language is not None:
        marked_up = dialect.code_block(block.text, block.language)
    else:
        marked_up = "".join(_marked_up(span, dialect) for span in block.spans)
        marked_up = dialect.quote(marked_up) if block.is_quoted else marked_up
    plain = _break_mentions("".join(_text_with_url(_without_long_url(span)) for span in block.spans))
    gap = block.gap if page.plain else ""
    return Page(page.marked_up + gap + marked_up, page.plain + gap + plain)


def _marked_up(span: _Span, dialect: Dialect) -> str:
    # Marks take effect only where they touch the text.
    before, core, after = span.text.partition(span.text.strip() or span.text or " ")
    if not core.strip():
        return span.text
    text = dialect.code(core) if "code" in span.styles else dialect.escape(_break_mentions(core))
    for style in _NESTING:
        text = dialect.styles[style].format(text) if style in span.styles else text
    url = _without_long_url(span).url
    return before + (dialect.link(text, url) if url else text) + after


def _without_long_url(span: _Span) -> _Span:
    """Drops a link whose URL is too long. A URL cannot be cut, so it has to fit on any page."""
    return replace(span, url=None) if len(span.url or "") > _MAX_URL_CHARS else span


def _break_mentions(text: str) -> str:
    return _MENTION.sub(f"@{JOINER}", text)
