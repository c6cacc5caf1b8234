"""Writes blocks in a platform's markup, as messages that each fit its limit."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

from sika.channels.markdown import Block, Span, Style, parse, with_address

# Invisible, but no platform reads a mention or a tag across it.
JOINER = "\N{WORD JOINER}"

_MENTION = re.compile(r"(?<![A-Za-z0-9/])@(?=\w)")
_NESTING: tuple[Style, ...] = ("struck", "italic", "bold")
_MAX_URL_CHARS = 500


@dataclass(frozen=True)
class Dialect:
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
    marked_up: str = ""
    plain: str = ""  # for when the platform refuses the markup; not escaped


def paginate(texts: Iterable[str], dialect: Dialect) -> list[Page]:
    """Each text is read by itself, so that a code block left open in one does not swallow the next."""
    pages, page = [], Page()
    for block in (block for text in texts for block in parse(text)):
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


def _split(page: Page, block: Block, dialect: Dialect) -> tuple[Block, Block]:
    """As much as fits on the page, up to the end of a line or else of a word, and the rest."""
    lengths = range(1, min(len(block.text), dialect.limit) + 1)
    room = bisect_left(lengths, True, key=lambda length: not _fits(page, block.cut(0, length), dialect))
    for boundary in "\n ":
        if (end := block.text.rfind(boundary, room // 2, room + 1)) > 0:
            return block.cut(0, end), block.cut(end + 1)
        if page.plain and block.language is not None:
            return block.cut(0, 0), block
    return block.cut(0, room), block.cut(room)


def _fits(page: Page, block: Block, dialect: Dialect) -> bool:
    if len(block.text) > dialect.limit:
        return False
    whole = _extended(page, block, dialect)
    return max(dialect.size(whole.marked_up), dialect.size(dialect.escape(whole.plain))) <= dialect.limit


def _extended(page: Page, block: Block, dialect: Dialect) -> Page:
    if block.language is not None:
        marked_up = dialect.code_block(block.text, block.language)
    else:
        marked_up = "".join(_marked_up(span, dialect) for span in block.spans)
        marked_up = dialect.quote(marked_up) if block.is_quoted else marked_up
    plain = _defused("".join(with_address(_bounded(span)) for span in block.spans))
    gap = block.gap if page.plain else ""
    return Page(page.marked_up + gap + marked_up, page.plain + gap + plain)


def _marked_up(span: Span, dialect: Dialect) -> str:
    # Marks take effect only where they touch the text.
    before, core, after = span.text.partition(span.text.strip() or span.text or " ")
    if not core.strip():
        return span.text
    text = dialect.code(core) if "code" in span.styles else dialect.escape(_defused(core))
    for style in _NESTING:
        text = dialect.styles[style].format(text) if style in span.styles else text
    url = _bounded(span).url
    return before + (dialect.link(text, url) if url else text) + after


def _bounded(span: Span) -> Span:
    """An address cannot be cut, so it has to fit on any page."""
    return replace(span, url=None) if len(span.url or "") > _MAX_URL_CHARS else span


def _defused(text: str) -> str:
    return _MENTION.sub(f"@{JOINER}", text)
