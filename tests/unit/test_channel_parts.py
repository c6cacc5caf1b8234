"""The parts of the channels that need no server."""

import re
import sys
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.platforms.telegram import read_html

from sika.channels import adapters
from sika.channels.adapters import slack, telegram
from sika.channels.markdown import JOINER, literal, paginate
from sika.channels.rate_limits import backoff
from sika.config.channels import SlackSettings
from sika.errors import SetupError

SLACK, TELEGRAM = slack.Adapter.dialect, telegram.Adapter.dialect
PIECES = [
    *(
        "**",
        "*",
        "~~",
        "`",
        "\n```\n",
        "\n\n",
        "\n",
        "\n> ",
        "\n- ",
        "\n# ",
        " ",
        "[",
        "](https://a.test/?a&b)",
    ),
    *("<!here>", "</b>", "&amp;", "@all", "😀" * 700, "& " * 600, "汉" * 1500, "\n|a|b|\n|-|-|\n|c|d|\n"),
]


def marked_up(markdown, dialect):
    (page,) = paginate([markdown], dialect)
    return page.marked_up


@pytest.mark.parametrize(
    ("markdown", "for_slack", "for_telegram"),
    [
        ("# A *b*", "*A* *_b_*", "<b>A</b> <b><i>b</i></b>"),
        ("~~a~~ `<b>`", "~a~ `&lt;b&gt;`", "<s>a</s> <code>&lt;b&gt;</code>"),
        ("[a](http://a.test?b&c)", "<http://a.test?b&amp;c|a>", '<a href="http://a.test?b&amp;c">a</a>'),
        ("[a](tg://user?id=1) a@b.test @c", f"a a@b.test @{JOINER}c", None),
        ("> a\n> b", "> a\n> b", "<blockquote>a\nb</blockquote>"),
        ("3. a\n   - b\n4. c", "3. a\n\N{EM SPACE}• b\n4. c", None),
        ("|汉|b|\n|-|-|\n|c|d|", "```\n汉  b\n--  -\nc   d\n```", "<pre>汉  b\n--  -\nc   d</pre>"),
        ("```c++ x\nopen", "```\nopen\n```", '<pre><code class="language-c++">open</code></pre>'),
        ("[1]: https://a.test", "[1]: https://a.test", None),
        (literal("# 1. *a* [b](c)"), "# 1. *a* [b](c)", None),
    ],
)
def test_markdown_is_converted(markdown, for_slack, for_telegram):
    assert marked_up(markdown, SLACK) == for_slack
    assert marked_up(markdown, TELEGRAM) == (for_telegram or for_slack)


@settings(max_examples=60)
@given(st.lists(st.sampled_from(PIECES), min_size=5, max_size=40).map("".join))
def test_any_text_gives_pages_that_fit_are_well_formed_and_lose_nothing(markdown):
    for dialect in (SLACK, TELEGRAM):
        pages = paginate([markdown], dialect)
        assert all(dialect.size(page.marked_up) <= dialect.limit for page in pages)
        for character in "😀汉":
            assert sum(page.marked_up.count(character) for page in pages) == markdown.count(character)
        for page in pages:
            if dialect is TELEGRAM:
                assert read_html(page.marked_up)[0].strip()
            else:
                assert not re.search("<(?!https:)", page.marked_up)


def test_markdown_that_is_nested_too_deep_is_sent_as_text():
    assert "core" in "".join(page.plain for page in paginate(["*" * 3000 + "core" + "*" * 3000], TELEGRAM))


def test_the_back_off_doubles_up_to_a_minute():
    for seconds, most in zip(islice(backoff(), 8), (1, 2, 4, 8, 16, 32, 60, 60), strict=True):
        assert 0.75 * most <= seconds <= most


def test_a_missing_credential_or_sdk_is_named(monkeypatch):
    with pytest.raises(SetupError, match=r"Set channels\.slack\.app_token\."):
        adapters.load("slack", SlackSettings(bot_token="b"))
    monkeypatch.delitem(sys.modules, slack.__name__)
    monkeypatch.setitem(sys.modules, "slack_sdk.errors", None)
    with pytest.raises(SetupError, match=r"pip install '\.\[slack\]'"):
        adapters.load("slack", SlackSettings(bot_token="b", app_token="a"))
