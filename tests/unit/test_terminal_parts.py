"""The terminal client's Markdown, replies and file names, with no server."""

import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph_sdk.schema import StreamPart
from rich.console import Console

from sika.cli.chat.files import local_name
from sika.cli.chat.markdown import MAX_OPEN_CHARS, MarkdownStream, rendered
from sika.cli.chat.screen import Screen
from sika.cli.chat.transcript import Transcript

CONSOLE = Console(file=io.StringIO(), width=60)
NUMBERS = range(900)


def lines_of(pieces):
    lines = []
    for piece in pieces:
        gap = [""] if lines and not piece.is_continuation else []
        lines += gap + [line.plain for line in rendered(CONSOLE, piece.source)]
    return lines


def streamed(text, step):
    stream, pieces = MarkdownStream(), []
    for start in range(0, len(text), step):
        stream.add(text[start : start + step])
        pieces += stream.take_final()
        assert len(stream.open_end.source) <= MAX_OPEN_CHARS + step
    return lines_of([*pieces, stream.open_end])


@pytest.mark.parametrize("step", [1, 7, 1000])
def test_streaming_shows_the_same_as_rendering_the_whole(step):
    text = "Title\n=====\n\n一段**话**\nnext\n\n1. a\n\n   more\n2. b\n\n```\nx\n\n# y\n```\n"
    text += "> q\n\n|a|\n|-|\n\nEnd"
    assert streamed(text, step) == [line.plain for line in rendered(CONSOLE, text)]


@pytest.mark.parametrize(
    "block",
    [
        "```python\n" + "".join(f"# n{n}\n\n" for n in NUMBERS) + "```",
        "1. Code:\n   ```\n" + "".join(f"   # n{n}\n" for n in NUMBERS) + "   ```",
        "".join(f"- n{n}\n" for n in NUMBERS),
        "| a | b |\n|---|---|\n" + "".join(f"| n{n} | x |\n" for n in NUMBERS),
        "".join(f"> n{n}\n" for n in NUMBERS),
        " ".join(f"n{n} word" for n in NUMBERS),
        "```\n" + " ".join(f"n{n} word" for n in NUMBERS) + "\n```",
    ],
    ids=["code", "nested code", "list", "table", "quote", "paragraph", "one line of code"],
)
def test_a_long_block_is_cut_and_loses_nothing(block):
    shown = "\n".join(streamed(f"{block}\n\n**End**", 400))
    assert re.findall(r"n(\d+)", shown) == [*map(str, NUMBERS)]
    assert shown.count("#") == block.count("#")
    assert shown.endswith("\nEnd")
    assert not {"|", "`"} & set(shown)


def test_text_without_spaces_is_cut_too():
    assert "".join(streamed("汉字" * 5000, 300)) == "汉字" * 5000


def test_nothing_is_hidden_or_obeyed():
    text = "<b>a</b> [b](http://x.test) &#x202e;&#13;\x9b\ud800\n\n[1]: http://y.test"
    shown = [line.plain for line in rendered(CONSOLE, text)]
    assert shown == ["<b>a</b> b (http://x.test) ���", "", "[1]: http://y.test"]


@given(st.text(st.sampled_from("./\\- a汉\x00\n\x1b"), max_size=400))
def test_a_saved_name_stays_in_its_folder(path):
    assert re.fullmatch(r"[^./\\ \x00-\x1f-][^/\\\x00-\x1f]*", name := local_name(path))
    assert len(name.encode()) <= 240


def test_replies_that_stream_at_once_take_turns(capsys):
    screen = Screen(is_interactive=False)
    screen.streams = True
    transcript = Transcript(screen, [])
    for id_, text, is_whole in [
        ("a", "One ", False),
        ("b", "Two ", False),
        ("b", "Two too.", True),
        ("a", "won.", False),
        ("a", "One won.", True),
    ]:
        message = {"type": "ai" if is_whole else "AIMessageChunk", "id": id_, "content": text}
        event = ("updates", {"node": {"messages": [message]}}) if is_whole else ("messages", [message, {}])
        transcript.take(StreamPart(*event))
    assert capsys.readouterr().err == "One won.\n\nTwo too.\n"
