"""Cuts messages and files into passages, each short enough to embed and to quote."""

import re
from collections.abc import Iterator

from sika.documents import pages, text
from sika.knowledge import terms
from sika.storage.indexing import Passage
from sika.storage.records import Json

MAX_CHARS = 1_000_000  # of one message or file
# A Chinese character takes three bytes and says as much as three letters, so bytes suit both.
_PASSAGE_BYTES = 900
# A passage ends with a line or a sentence, or failing that with a word.
_PIECE = re.compile(r".{1,300}?(?:\n|[.!?]\s|[。！？；]|\Z)|.{1,300}\s|.{1,300}", re.DOTALL)  # noqa: RUF001


def said_in(message: Json) -> str:
    """Return what a person or the agent said. Tool calls and their results are not searched."""
    if message.get("type") not in ("human", "ai"):
        return ""
    blocks = content if isinstance(content := message.get("content"), list) else [content]
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    return "".join(each for each in texts if isinstance(each, str)).strip()


def of_text(
    scope: str, content: str, thread_id: str | None, seq: int | None = None, page: int | None = None
) -> list[Passage]:
    return [
        Passage(scope, piece, " ".join(terms.keys(scope, terms.of(piece))), thread_id, seq, page)
        for piece in _cut(content[:MAX_CHARS])
    ]


def of_file(scope: str, name: str, content: str, thread_id: str | None) -> list[Passage]:
    """Cut a file page by page. Its name is a passage too, so that it finds the file."""
    lines = text.lines(content[:MAX_CHARS])
    ranges = pages.line_ranges(lines)
    unnumbered = lines[: min((at.start for at in ranges.values()), default=None)]
    parts = {0: unnumbered} | {number: lines[at.start + 1 : at.stop] for number, at in ranges.items()}
    found = of_text(scope, name, thread_id)
    for number, part in parts.items():
        found += of_text(scope, "\n".join(part), thread_id, page=number or None)
    return found


def _cut(content: str) -> Iterator[str]:
    passage, size = "", 0
    for piece in _PIECE.findall(content.replace("\0", " ").encode(errors="replace").decode()):
        if size + len(piece.encode()) > _PASSAGE_BYTES and passage.strip():
            yield passage.strip()
            passage, size = "", 0
        passage, size = passage + piece, size + len(piece.encode())
    if passage.strip():
        yield passage.strip()
