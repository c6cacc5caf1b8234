"""Reads Markdown as a flat list of blocks, which can be cut anywhere and keep their formatting."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

Style = Literal["bold", "italic", "struck", "code"]

# A list of sources looks like definitions of links, which would not be shown.
_PARSER = MarkdownIt("js-default").disable("reference")
_STYLES: dict[str, Style] = {"strong": "bold", "em": "italic", "s": "struck", "code_inline": "code"}
# Other schemes can mention a user or open an app.
_WEB_LINK = re.compile("https?://|mailto:", re.IGNORECASE)
_LANGUAGE = re.compile(r"[\w+#.-]{0,30}", re.ASCII)
# Ordinary spaces would be dropped, or begin a code block.
_INDENT = "\N{EM SPACE}"


@dataclass(frozen=True)
class Span:
    text: str
    styles: frozenset[Style] = frozenset()
    url: str | None = None


@dataclass(frozen=True)
class Block:
    spans: Sequence[Span]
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


def literal(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return re.sub(r"[!-/:-@\[-`{-~]", r"\\\g<0>", text)


def parse(markdown: str) -> list[Block]:
    try:
        blocks = [*_blocks(SyntaxTreeNode(_PARSER.parse(markdown)), 0)]
    except RecursionError:
        blocks = [Block([Span(markdown)])]
    return [block for block in blocks if block.text.strip()]


def _blocks(node: SyntaxTreeNode, depth: int) -> Iterator[Block]:
    match node.type:
        case "paragraph":
            yield Block([*_spans(node, Span(""))])
        case "heading":
            yield Block([*_spans(node, Span("", frozenset(["bold"])))])
        case "fence" | "code_block":
            language = _LANGUAGE.match(node.info)
            yield Block([Span(node.content.removesuffix("\n"))], language[0] if language else "")
        case "table":
            yield Block([Span(_aligned(node))], language="")
        case "hr":
            yield Block([Span("\N{EM DASH}" * 3)])
        case "bullet_list" | "ordered_list":
            yield from _items(node, depth)
        case _:
            for child in node.children:
                for block in _blocks(child, depth):
                    yield replace(block, is_quoted=True) if node.type == "blockquote" else block


def _items(node: SyntaxTreeNode, depth: int) -> Iterator[Block]:
    for index, item in enumerate(node.children):
        marker = "•" if node.type == "bullet_list" else f"{int(node.attrs.get('start', 1)) + index}."
        blocks = [*_blocks(item, depth + 1)]
        has_text = bool(blocks) and item.children[0].type in ("paragraph", "heading")
        spans = [Span(f"{_INDENT * depth}{marker} "), *(blocks.pop(0).spans if has_text else ())]
        yield Block(spans, gap="\n" if index or depth else "\n\n")
        yield from blocks


def _spans(node: SyntaxTreeNode, outer: Span) -> Iterator[Span]:
    if style := _STYLES.get(node.type):
        outer = replace(outer, styles=outer.styles | {style})
    url = str(node.attrs.get("href") or node.attrs.get("src") or "") if node.type in ("link", "image") else ""
    if _WEB_LINK.match(url):
        outer = replace(outer, url=url)
    if node.type in ("softbreak", "hardbreak"):
        yield Span("\n")
    elif not node.children:
        yield replace(outer, text=url or node.content)
    for child in node.children:
        yield from _spans(child, outer)


def _aligned(table: SyntaxTreeNode) -> str:
    rows = [
        ["".join(map(with_address, _spans(cell, Span("")))) for cell in row.children]
        for part in table.children
        for row in part.children
    ]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )


def with_address(span: Span) -> str:
    """For where a link cannot be one."""
    return span.text if span.url in (None, span.text) else f"{span.text} ({span.url})"


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
