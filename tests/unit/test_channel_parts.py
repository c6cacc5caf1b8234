"""The parts of the channels that need no server."""

import os
import re
import sys
from contextlib import closing
from itertools import islice

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.platforms.socks import socks_proxy
from support.platforms.telegram import Telegram, read_html
from support.server import TESTS

from sika.agent.scheduler import Proposal
from sika.channels import adapters, phrases, proposals
from sika.channels.adapters import feishu, slack, telegram
from sika.channels.markdown import JOINER, literal, paginate
from sika.channels.platform import Incoming
from sika.channels.problems import Problem
from sika.channels.rate_limits import RateLimiter, backoff
from sika.channels.wording import Wording
from sika.config.channels import FeishuSettings, SlackSettings, TelegramSettings
from sika.errors import ForbiddenError, InvalidInputError, LimitError, SetupError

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


def test_a_citations_prefix_and_a_cells_break_tag_are_not_shown():
    markdown = "[citation:Rye](https://a.test) citation: <br>\n\n|a|\n|-|\n|b<br>c `<br>`|"
    (page,) = paginate([markdown], SLACK)
    assert page.plain == "Rye (https://a.test) citation: <br>\n\na\n--------\nb c <br>"


def test_every_phrase_has_chinese_with_the_same_slots_and_commands():
    def fixed_parts(text):
        return sorted(re.findall(r"\{\w+\}|/[a-z]+", text))

    named = [each for each in vars(phrases).values() if isinstance(each, phrases.Phrase)]
    assert phrases.HELP in named
    for phrase in (*named, *phrases.CAUSES.values(), *phrases.CAUSES_WITHOUT_PARAMS.values()):
        assert re.search("[一-鿿]", phrase.zh), phrase
        assert fixed_parts(phrase.zh) == fixed_parts(phrase.en), phrase


def test_a_bot_words_every_cause_of_a_failed_run_that_the_web_app_does():
    source = (TESTS.parent / "web/src/lib/run-errors.ts").read_text()
    codes = re.findall(r"^  (\w+):", re.search(r"(?s)const CAUSES.*?\n};", source)[0], re.MULTILINE)
    assert "model_auth" in codes
    assert set(codes) - set(phrases.CAUSES) == set()


def test_a_refusal_is_worded_from_its_code_and_an_unknown_one_is_logged(caplog):
    wording = Wording("zh", has_details=False)
    assert "你已有 3 个回答" in wording.refusal(LimitError("limits.x").coded("too_many_runs", limit=3))
    assert wording.refusal(InvalidInputError("model_name", "edit config.yaml")) == phrases.UNKNOWN_CAUSE.zh
    assert "model_name: edit config.yaml" in caplog.text


@pytest.mark.parametrize(
    ("settings", "locale"), [({}, "zh-CN"), ({"domain": "https://open.larksuite.com"}, "")]
)
async def test_feishu_is_taken_for_chinese_and_lark_is_not(settings, locale):
    message = Incoming(event_id="1", message_id="1", chat_id="1", is_group=False, sender_id="1", text="")
    assert await feishu.Adapter(FeishuSettings(**settings)).locale_of(message) == locale


def test_a_status_that_was_stored_without_a_code_keeps_its_words():
    assert Problem.parse("Slack: no") == Problem("bot_failed", "Slack: no")


def test_what_a_group_does_not_allow_is_worded_as_a_refusal_and_as_a_runs_failure():
    wording = Wording("en", has_details=False)
    assert "the model big." in wording.refusal(ForbiddenError("").coded("model_not_allowed", model="big"))
    assert "not use this agent" in wording.refusal(ForbiddenError("").coded("agent_not_allowed"))
    assert "not use this model" in wording.failure({"code": "model_not_allowed", "message": ""})


def test_a_proposed_schedule_is_worded_in_its_own_zone_and_its_task_stays_text():
    proposal = Proposal(
        prompt="# [Go](https://a.test)\n\n    *on*",
        cron="30 8 * * 1-5",
        timezone="Asia/Shanghai",
        deliver_to=None,
        assistant_id="a",
        agent_name="poet",
        next_run_date="2030-01-01T00:30:00Z",
    )
    (page,) = paginate(proposals.worded(proposal, Wording("zh", has_details=False)), TELEGRAM)
    for expected in ("# [Go](https://a.test)", "*on*", "星期一 到 星期五", "2030-01-01 08:30", "poet"):
        assert expected in read_html(page.marked_up)[0]


def test_slacks_token_goes_only_to_its_file_hosts():
    adapter = slack.Adapter(SlackSettings(bot_token="b", app_token="a"))
    own = ["https://files.slack.com/a", "https://files-origin.slack.com/a", "https://files.slack-gov.com/a"]
    others = ["http://files.slack.com/a", "https://files.slack.com.a.test/", "https://a.slack.com/", ""]
    assert [*filter(adapter.may_get_token, own + others)] == own


async def test_telegram_is_reached_through_a_socks_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    to = Incoming(event_id="1", message_id="1", chat_id="1", is_group=False, sender_id="1", text="")
    with closing(Telegram()) as platform:
        settings = TelegramSettings(**platform.settings)
        async with socks_proxy(int(platform.url.rpartition(":")[2])) as (address, passed):
            monkeypatch.setenv("ALL_PROXY", address)
            async with (adapter := telegram.Adapter(settings)).opened():
                await adapter.send(to, "Through.", plain=True, part=0)
            monkeypatch.setenv("ALL_PROXY", address.replace("socks5", "socks"))
            with pytest.raises(SetupError, match="has to begin with"):
                telegram.Adapter(settings)
    assert (len(passed), platform.person("1").replies[0].text) == (1, "Through.")


def test_a_new_bot_waits_as_if_the_one_before_it_had_just_called():
    assert 50 < RateLimiter().seconds_until_allowed({"a chat": 60, "all chats": 1}) <= 60
