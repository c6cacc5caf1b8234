"""One server with all three bots, each on its real SDK against a mock.

Most of the time goes on keeping to rate limits, so the platforms are tested side by side. What does not
depend on the platform is tested on Feishu, whose limits are the loosest.
"""

import asyncio
import signal
from dataclasses import dataclass

import pytest
import yaml
from support.crons import tick
from support.platforms.feishu import Feishu
from support.platforms.schedules import delivering
from support.platforms.slack import Slack
from support.platforms.telegram import Telegram
from support.scripted_model import Reply, text_of
from support.server import Server, eventually
from support.team import group_of

ALLOWED = [str(number) for number in range(1, 100)]
PINGS = '<!channel> <@U1> @everyone <at id=all></at> [you](tg://user?id=1) `<at id="all">`'
CODE = "\n".join(f"if a{n} < b && c > {n}: print('<i>😀</i>')" for n in range(110))
LONG = (
    f"# Plan\n\n**1 < 2** & {PINGS}\n\n```python\n{CODE}\n```\n\n" + "汉字 and <b>words</b>. " * 230 + "Finis"
)
REPORT = "/mnt/user-data/outputs/报告.txt"


@dataclass
class Bots:
    server: Server
    feishu: Feishu
    slack: Slack
    telegram: Telegram
    newcomers: object

    @property
    def platforms(self):
        return self.feishu, self.slack, self.telegram

    def person(self, platform=None):
        """Someone on `allowed_users` who has not written yet."""
        return (platform or self.feishu).person(next(self.newcomers))

    async def on_each(self, scenario):
        await asyncio.gather(*(scenario(self.person(platform)) for platform in self.platforms))

    async def status(self, token=None):
        return (await (await self.server.http(token)).get("/channels")).json()["channels"]

    async def reach(self, state, *names):
        async def reached():
            status = await self.status()
            return all(status[name]["state"] == state for name in names or status) and status

        return await eventually(reached, patience=90)

    async def settled(self):
        """Every event is acknowledged, and every reply is out."""
        await eventually(lambda: not any(platform.unacknowledged for platform in self.platforms))
        await eventually(
            lambda: not self.server.sql("SELECT 1 FROM channel_exchanges WHERE message IS NOT NULL")
        )

    async def link(self, person, *, admin=False):
        account = await self.server.new_user(admin=admin)
        http = await self.server.http(account.token)
        code = (await http.post(f"/channels/{person.platform.name}/connect")).json()["code"]
        await person.ask(f"/connect {code}", account.email)
        return account, http, code


@pytest.fixture(scope="module")
def running_bots(pytestconfig, tmp_path_factory, base_config, backend_config, model):
    platforms = Feishu(), Slack(), Telegram()
    channels = {each.name: {"enabled": True, "allowed_users": ALLOWED, **each.settings} for each in platforms}
    config = base_config | {
        "models": [model.entry(), model.entry("other"), model.entry("titler")],
        "middleware": {
            "approval": {"tools": ["add"]},
            "title": {"model_name": "titler"},
            "uploads": {"max_file_size": 1000},
            "loop_detection": {"warn_threshold": 2, "hard_limit": 3},
        },
        "runs": {"drain_seconds": 0},
        "channels": channels
        | {"session": {"context": {"colour": "red"}, "users": {"99": {"context": {"colour": "blue"}}}}},
    }
    model.by_model["titler"] = "TITLE-MARKER"
    backend = backend_config("cluster" if pytestconfig.option.cluster else "sqlite")
    server = Server(tmp_path_factory.mktemp("channels"), config, backend=backend).start()
    yield Bots(server, *platforms, iter(ALLOWED))
    server.close()
    for platform in platforms:
        platform.close()
    del model.by_model["titler"]
    assert "Traceback" not in server.log, server.log
    assert "-secret" not in server.log


@pytest.fixture
async def bots(running_bots):
    await running_bots.reach("running")
    yield running_bots
    await running_bots.settled()
    for platform in running_bots.platforms:
        offences, platform.offences = platform.offences, []
        assert offences == []
        assert not any("MARKER" in text for posted in platform.posted.values() for text in posted.texts)


def asked(script):
    return [text_of(message) for message in script.requests[-1]["messages"] if message["role"] == "user"]


def held(first, rest):
    return Reply([first, rest], pause_after=1)


async def test_a_long_answer_streams_into_one_message_and_is_then_split(bots, model):
    async def scenario(person):
        reply = held(LONG[:30], LONG[30:])
        script = model.script(reply, text="a < b & c")
        draft = await person.ask(script.text, "Plan")
        reply.resume.set()
        await person.sees("Finis")
        assert asked(script) == [script.text]
        assert person.replies[0] is draft
        assert len(draft.texts) > 1
        assert "1 < 2" in draft.text
        assert "<!channel>" in draft.text
        assert "\n".join(block for posted in person.replies for block in posted.code) == CODE
        assert sum(posted.text.count("汉字") for posted in person.replies) == 230
        assert not any(posted.is_plain for posted in person.replies)

    assert len(LONG) > 9000
    await bots.on_each(scenario)


async def test_an_answer_larger_than_a_card_takes_several(bots, model):
    person = bots.person()
    await person.ask(model.script('汉字 "*" ' * 4000 + "Finis").text, "Finis")
    assert len(person.replies) > 2
    assert sum(posted.text.count("汉字") for posted in person.replies) == 4000


async def test_files_come_in_and_go_out(bots, model):
    async def scenario(person):
        await person.ask("", "Hello.", file=("notes.txt", b"From the chat."))
        script = model.script(
            Reply(calls=[("read_file", {"path": "/mnt/user-data/uploads/notes.txt"})]),
            Reply(calls=[("write_file", {"path": REPORT, "content": "For the chat."})]),
            Reply(calls=[("present_files", {"filepaths": [REPORT]})]),
            "Here it is.",
        )
        person.say(script.text, file=("picture.png", b"\x89PNG"))
        assert await eventually(lambda: person.files) == [("报告.txt", b"For the chat.")]
        assert "From the chat." in script.requests[1]["messages"][-1]["content"]
        assert "(4 bytes, new with this message)" in asked(script)[-1]

    await bots.on_each(scenario)


async def test_a_file_is_sent_when_it_is_presented_and_trouble_with_one_is_told(bots, model):
    person, empty = bots.person(), "/mnt/user-data/outputs/empty.txt"
    writes = [("write_file", {"path": path, "content": text}) for path, text in ((empty, ""), (REPORT, "R"))]
    present = Reply(calls=[("present_files", {"filepaths": [empty, REPORT]})])
    await person.ask(model.script(Reply(calls=writes), present, "Here.").text, "could not send empty.txt")
    await person.ask(model.script("No file.").text, "No file.")
    await person.ask(model.script(present, "Again.").text, "Again.")
    await bots.settled()
    assert person.files == [("报告.txt", b"R")] * 2

    await person.ask("", "big.txt is larger than the 1000 B", file=("big.txt", b"x" * 1001))
    await person.ask("", "cannot be used as a file name", file=("..", b"x"))
    for _ in range(2):
        await person.ask((script := model.script("Seen.")).text, "Seen.", file=("picture.png", b"x"))
    assert "uploads/image.png" in asked(script)[-2]
    assert "uploads/image (2).png" in asked(script)[-1]


async def test_slacks_token_does_not_follow_a_file_to_another_host(bots):
    bots.slack.file_host = bots.telegram.url
    try:
        await bots.person(bots.slack).ask("", "It is not stored in Slack", file=("linked.txt", b"x"))
    finally:
        bots.slack.file_host = None


@pytest.mark.slow
async def test_slacks_pdfs_arrive_and_a_redirect_is_followed_only_within_slack(bots, monkeypatch):
    person = bots.person(bots.slack)
    await bots.link(person, admin=True)
    await person.ask("/status", "I have kept plan.pdf", file=("plan.pdf", b"%PDF"))
    monkeypatch.setattr(bots.slack, "file_origin", bots.slack.url)
    await person.ask("/status", "I have kept grid.txt", file=("grid.txt", b"On the grid."))
    assert [path.read_bytes() for path in bots.server.home.rglob("grid.txt")] == [b"On the grid."]
    monkeypatch.setattr(bots.slack, "file_origin", bots.telegram.url)
    await person.ask("", "where the token must not go", file=("away.txt", b"x"))


async def test_an_answer_that_feishus_audit_refuses_for_an_address_still_arrives(bots, model, monkeypatch):
    monkeypatch.setattr(bots.feishu, "audits_addresses", True)
    person = bots.person()
    await person.ask(model.script("Write to **a_b@example.com**, or @ada.").text, "a_b[at]example.com")
    assert [posted.is_plain for posted in person.replies] == [False]


async def test_a_file_that_comes_with_a_command_is_kept(bots, model):
    person, picture = bots.person(), ("picture.png", b"x")
    _, http, _ = await bots.link(person)
    code = (await http.post("/channels/feishu/connect")).json()["code"]
    await person.ask(f"/connect {code}", "I have kept image.png", file=picture)
    await person.ask((first := model.script("One.")).text, "One.")
    said = await person.ask("/new", "I have kept image.png for your next message.", file=picture)
    assert "new conversation" in said.text
    second = model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Added.")
    await person.ask(second.text, "Allow add")
    await person.ask("/approve", "Added.", file=picture)
    assert "uploads/image.png" in asked(first)[0]
    assert ["uploads/image.png" in text for text in asked(second)] == [True]
    assert "uploads/image (2).png" in second.requests[-1]["messages"][-1]["content"]
    said = await person.ask("/new", "larger than", file=("big.png", b"x" * 1001))
    assert "new conversation" in said.text


async def test_telegrams_own_limit_on_a_file_is_named(bots, monkeypatch):
    monkeypatch.setattr(bots.telegram, "most_fetched_bytes", 1)
    await bots.person(bots.telegram).ask("", "film.txt is larger than the 20 MB", file=("film.txt", b"xx"))


async def test_a_reply_outlasts_rate_limits_outages_and_refused_markup(bots, model):
    async def fails_with(platform, fault):
        person, script = bots.person(platform), model.script(f"**Sure** {PINGS}")
        platform.faults[person.chat].append(fault)
        await person.ask(script.text, "Sure")
        assert platform.faults[person.chat] == []
        assert len(script.requests) == len(person.replies) == 1
        assert fault == "markup" or not person.replies[0].is_plain

    async def refuses_markup(person):
        person.platform.faults[person.chat].append("markup")
        assert (await person.ask("/status", "Idle")).is_plain

    faults = [
        fails_with(each, fault) for each in bots.platforms for fault in ("slow_down", "outage", "markup")
    ]
    await asyncio.gather(*faults, bots.on_each(refuses_markup))


async def test_a_deleted_draft_and_a_revoked_token_do_not_lose_the_answer(bots, model):
    person, reply = bots.person(), held("Begun", " and ended")
    draft = await person.ask(model.script(reply).text, "Begun")
    del bots.feishu.posted[draft.id]
    bots.feishu.token = "t-second"
    reply.resume.set()
    assert await person.sees("Begun and ended") is not draft


async def test_in_a_group_the_bot_answers_mentions_and_replies(bots, model):
    async def scenario(person):
        member = person.within(person.platform.new_group())
        unheard, first, second = model.script(), model.script("One."), model.script("Two.")
        aside = member.say(unheard.text)
        member.say(unheard.text, reply_to=aside)
        said = member.say(first.text, mention=True)
        answer = await member.sees("One.")
        member.say(second.text, reply_to=answer)
        await member.sees("Two.")
        assert answer.topic == said.id
        assert (unheard.requests, len(member.replies)) == ([], 2)
        assert asked(second) == [first.text, second.text]

    await bots.on_each(scenario)


async def test_memory_is_shown_as_it_changes_and_never_in_a_group(bots, model):
    person = bots.person()
    await person.ask(
        model.script(Reply(calls=[("remember", {"fact": "Likes rye"})]), "I will.").text,
        "Remembered: Likes rye",
    )
    await person.ask("/memory", "Likes rye")
    member, script = person.within(bots.feishu.new_group()), model.script("Hello all.")
    member.say(script.text, mention=True)
    await member.sees("Hello all.")
    assert "rye" not in str(script.requests)
    assert {"remember", "search_knowledge"}.isdisjoint(script.tools())
    member.say("/memory", mention=True)
    await member.sees("in a direct chat")


async def test_members_of_one_topic_share_no_thread_file_or_approval(bots, model):
    group = bots.feishu.new_group()
    ada, bob = bots.person().within(group), bots.person().within(group)
    adding = model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Added.")
    question = await ada.ask(adding.text, "Allow add", mention=True, file=("private.png", b"x"))
    await bob.ask("/approve", "Nothing waits", reply_to=question)
    looking = model.script(Reply(calls=[("ls", {"path": "/mnt/user-data/uploads"})]), "Looked.")
    await bob.ask(looking.text, "Looked.", reply_to=question)
    assert asked(looking) == [looking.text]
    assert "image.png" in asked(adding)[0]
    assert "image.png" not in looking.requests[-1]["messages"][-1]["content"]
    await ada.ask("/approve only if it is safe", "Nothing was run", reply_to=question)
    await ada.ask("/approve", "Added.", reply_to=question)


async def test_a_stranger_is_told_how_to_get_in_and_a_code_links_once(bots, model):
    async def scenario(platform):
        person, script = platform.person("500"), model.script("Welcome.")
        await person.ask(script.text, "ask an admin to let you in, as 500")
        assert script.requests == []
        _, http, code = await bots.link(person)
        await platform.person("501").ask(f"/start {code}", "wrong, used or expired")
        await person.ask(script.text, "Welcome.")
        (thread,) = (await http.post("/threads/search", json={})).json()
        assert thread["metadata"]["channel"] == platform.name
        assert thread["values"]["messages"][0]["content"] == script.text

    await asyncio.gather(*map(scenario, bots.platforms))


async def test_a_link_ends_with_its_account_or_when_it_is_removed(bots, model):
    person, script, admin = bots.person(), model.script("Served."), await bots.server.http()
    account, http, _ = await bots.link(person)
    spare = (await http.post("/channels/feishu/connect")).json()["code"]
    await admin.patch(f"/v1/auth/users/{account.id}", json={"disabled": True})
    for text in (script.text, "/status", f"/connect {spare}"):
        await person.ask(text, "account is disabled")
    assert script.requests == []

    await admin.patch(f"/v1/auth/users/{account.id}", json={"disabled": False})
    await person.ask(script.text, "Served.")
    (link,) = (await http.get("/channels/connections")).json()["connections"]
    assert (link["provider"], link["external_account_id"]) == ("feishu", person.id)
    await http.delete(f"/channels/connections/{link['id']}")
    await person.ask((later := model.script("As a guest.")).text, "As a guest.")
    assert asked(later) == [later.text]

    other = (await http.post("/channels/telegram/connect")).json()
    assert other["url"] == f"https://t.me/sika_bot?start={other['code']}"
    await person.ask(f"/connect {other['code']}", "wrong, used or expired")
    bots.server.sql("UPDATE channel_codes SET expires_at = '2020-01-01 00:00:00'")
    await person.ask(f"/connect {spare}", "wrong, used or expired")
    await bots.link(person)
    assert (await admin.delete(f"/v1/auth/users/{account.id}")).status_code == 204


async def test_commands(bots, model):
    person = bots.feishu.person("99")
    assert "Slack" not in (await person.ask("/help", "/models")).text
    await bots.person(bots.slack).ask("/help", "Type a space before a command")
    await person.ask("/models", "scripted (in use)")
    await person.ask("/models <b>", "There is no model <b>.")
    await person.ask("/models other", "I use other")
    first = model.script(Reply(calls=[("whoami", {})]), "First.", text="/etc/hosts")
    await person.ask(first.text, "First.")
    assert first.requests[0]["model"] == "other"
    assert '"colour": "blue"' in first.requests[-1]["messages"][-1]["content"]
    await person.ask("/new", "new conversation")
    await person.ask((second := model.script("Second.")).text, "Second.")
    assert asked(second) == [second.text]


async def test_the_model_commands_keep_to_what_a_group_allows(bots):
    account, _, _ = await bots.link(person := bots.person())
    await group_of(bots.server, account, allowed={"models": ["oth*"]})
    assert (await person.ask("/models", "other")).text == "• other (in use)"
    await person.ask("/model scripted", "You may not use the model scripted.")
    await person.ask("/model other", "I use other")


async def test_messages_queue_behind_a_run_and_stop_drops_them(bots, model):
    person, reply = bots.person(), held("Begun", " and ended")
    await person.ask(model.script(reply).text, "Begun")
    person.say(model.script("Next.").text)
    await person.ask("/status", "1 more in the queue")
    reply.resume.set()
    await person.sees("Next.")
    assert person.replies[0].text == "Begun and ended"

    draft = await person.ask(model.script(held("Again", " and on")).text, "Again")
    person.say((dropped := model.script()).text)
    await person.ask("/stop", "Stopping.")
    await bots.settled()
    assert (draft.text, dropped.requests) == ("Again\nStopped.", [])


async def test_a_new_conversation_does_not_wait_for_the_old_ones_run(bots, model):
    person = bots.person()
    draft = await person.ask(model.script(held("Begun", " and ended")).text, "Begun")
    await person.ask("/new", "new conversation")
    await person.ask(model.script("Fresh.").text, "Fresh.")
    assert draft.text == "Begun\nStopped."


async def test_a_queued_message_leaves_a_question_waiting_and_is_said_not_to_have_run(bots, model):
    person, reply = bots.person(), held("Begun", " and ended")
    reply.calls = [("add", {"a": 1, "b": 2})]
    question = await person.ask(model.script(reply, "It is 3.").text, "Begun")
    person.say((queued := model.script("Next.")).text)
    await person.ask("/status", "1 more in the queue")
    reply.resume.set()
    await person.sees("so it was not run")
    assert "Allow add" in question.text
    assert "Answer yes or no" in question.text
    await person.ask("yes", "It is 3.")
    assert queued.requests == []


async def test_half_an_emoji_does_not_stop_the_bot(bots, model):
    async def scenario(person):
        script = model.script("Read.")
        await person.ask(f"{script.text} \ud83d", "Read.")
        assert asked(script) == [f"{script.text} \ufffd"]

    await bots.on_each(scenario)
    await bots.person().ask("", "\ufffd.txt is larger", file=("\ud83d.txt", b"x" * 1001))


async def test_questions_and_approvals_are_answered_in_the_chat(bots, model):
    person = bots.person()
    script = model.script(
        Reply(calls=[("ask_clarification", {"question": "Which?", "options": ["a*", "b"]})])
    )
    assert "a*" in (await person.ask(script.text, "Which?")).text
    await person.ask((answer := model.script("Noted.")).text, "Noted.")
    assert answer.requests[0]["messages"][-2]["content"] == f"The user answered: {answer.text}"

    for call, question, verdict, result in (
        (("add", {"a": 1, "b": 2}), '"b": 2', "Yes", "3"),
        (("add", {"a": 3, "b": 4}), '"b": 4', "/reject too large", "They said: too large"),
        (("ask", {"question": "Colour?"}), "Colour?", "no", "answer: no"),
    ):
        script = model.script(Reply(calls=[call]), "Finished.")
        asking = await person.ask(script.text, question)
        assert ("Answer yes or no" in asking.text) == (call[0] == "add")
        await person.ask(verdict, "Finished.")
        assert script.requests[-1]["messages"][-1]["content"].endswith(result)


async def test_a_failure_a_loop_and_a_deleted_thread_are_explained(bots, model):
    person = bots.person()
    _, http, _ = await bots.link(person)
    await person.ask(model.script(Reply("No <such> model", status=404)).text, "That failed.")
    await person.ask(model.script(Reply(calls=[("whoami", {})])).text, "whoami")
    await person.ask(model.script(Reply("Half of", finish="length")).text, "cut off")
    await person.ask(model.script(held("Begun", "")).text, "Begun")
    (thread,) = (await http.post("/threads/search", json={})).json()
    await http.delete(f"/threads/{thread['thread_id']}")
    await person.sees("was deleted")
    await person.ask(model.script("Afresh.").text, "Afresh.")


async def test_only_an_admin_in_a_direct_chat_gets_a_failures_technical_details(bots, model):
    user, admin = bots.person(), bots.person()
    await bots.link(admin, admin=True)
    script = model.script(Reply("No <such> model", status=404))
    plain = (
        "That failed. The provider does not know this model. Choose another with /models, or ask an admin."
    )
    assert (await user.ask(script.text, "failed")).text == plain
    member = admin.within(bots.feishu.new_group())
    assert (await member.ask(script.text, "failed", mention=True)).text == plain
    assert (await admin.ask(script.text, "failed")).text.startswith(
        f"{plain}\nTechnical details: Model 'scripted'"
    )


async def test_a_sender_is_answered_in_the_language_that_the_platform_tells(bots):
    async def scenario(platform, locale, expected):
        person = bots.person(platform)
        platform.locales[person.id] = locale
        await person.ask("/status", expected)

    await asyncio.gather(
        scenario(bots.slack, "zh-CN", "空闲中"),
        scenario(bots.slack, "de-DE", "Idle"),
        scenario(bots.telegram, "zh-hans", "空闲中"),
        scenario(bots.telegram, "en", "Idle"),
    )


async def delivery_error(http, path):
    return ((await http.get(path)).json()["delivery_error"] or {}).get("code")


async def test_a_schedule_delivers_its_answer_and_files_to_the_linked_chat(bots, model):
    async def scenario(person):
        _, http, _ = await bots.link(person)
        script = model.script(
            Reply(calls=[("write_file", {"path": REPORT, "content": "Figures."})]),
            Reply(calls=[("present_files", {"filepaths": [REPORT]})]),
            "The digest.",
            text="*News*",
        )
        person.platform.faults[person.chat].append("outage")
        await tick(bots.server, path := await delivering(http, script.text))
        assert await eventually(lambda: person.files) == [("报告.txt", b"Figures.")]
        (text,) = person.replies[1].texts
        assert f" {script.text}" in text.partition("Scheduled run:")[2]
        assert (text.endswith("The digest."), len(person.replies)) == (True, 3)
        cron = (await http.get(path)).json()
        assert (cron["on_run_completed"], cron["delivery_error"]) == ("keep", None)

    await bots.on_each(scenario)


async def test_a_schedule_tells_of_a_failure_a_refusal_and_a_question(bots, model):
    person = bots.person()
    _, http, _ = await bots.link(person)
    await tick(bots.server, await delivering(http, model.script(Reply(status=401)).text))
    await person.sees("That failed. The model's API key was refused.")

    thread_id = (await http.post("/threads", json={})).json()["thread_id"]
    path = await delivering(http, model.script(Reply(calls=[("add", {"a": 1, "b": 2})])).text, thread_id)
    await tick(bots.server, path)
    question = await person.sees("Allow add")
    assert ("in Sika's web app" in question.text, "Answer yes" in question.text) == (True, False)
    await tick(bots.server, path)
    await person.sees("It could not start. Its chat is busy, or waits for your answer.")


@pytest.mark.slow
async def test_delivery_stops_with_the_account_or_the_link_and_the_schedule_says_why(bots, model):
    person, admin, reply = bots.person(bots.telegram), await bots.server.http(), held("Begun", " and ended")
    account, http, _ = await bots.link(person)
    path = await delivering(http, (script := model.script(lambda _: reply)).text)

    bots.telegram.blocked_by.add(person.chat)
    reply.resume.set()
    await tick(bots.server, path)
    await bots.settled()
    assert await delivery_error(http, path) == "platform_refused"
    bots.telegram.blocked_by.clear()

    reply.resume.clear()
    await tick(bots.server, path)
    await admin.patch(f"/v1/auth/users/{account.id}", json={"disabled": True})
    await bots.settled()
    await tick(bots.server, path)
    await admin.patch(f"/v1/auth/users/{account.id}", json={"disabled": False})
    assert (await delivery_error(http, path), len(person.replies)) == ("account_disabled", 1)

    reply.resume.set()
    await person.ask(f"/connect {(await http.post('/channels/telegram/connect')).json()['code']}", "linked")
    await tick(bots.server, path)
    await person.sees("Begun and ended")
    await bots.settled()
    assert await delivery_error(http, path) is None

    reply.resume.clear()
    await tick(bots.server, path)
    await http.delete(f"/channels/connections/{(await http.get(path)).json()['deliver_to']}")
    reply.resume.set()
    await bots.settled()
    before = len(script.requests)
    await tick(bots.server, path)
    await eventually(lambda: len(script.requests) > before)
    await http.patch(path, json={"enabled": False})
    assert (await delivery_error(http, path), len(person.replies)) == ("link_removed", 3)
    assert (await http.patch(path, json={"deliver_to": None})).json()["delivery_error"] is None


async def test_a_schedule_that_is_handed_on_no_longer_delivers_to_the_leavers_chat(bots, model):
    person, heir = bots.person(bots.telegram), await bots.server.new_user()
    account, http, _ = await bots.link(person)
    path, theirs = await delivering(http, model.script().text), await bots.server.http(heir.token)
    admin = await bots.server.http()
    await admin.post(f"/v1/auth/users/{account.id}/transfer", json={"to_user_id": heir.id})
    assert (await theirs.patch(path, json={"enabled": True})).json()["deliver_to"] is None
    await tick(bots.server, path)
    assert await delivery_error(theirs, path) is None


async def test_a_schedule_delivers_only_to_a_direct_chat_of_its_own_user(bots):
    person, stranger = bots.person(), await bots.server.http(await bots.server.new_token())
    http = await bots.server.http(await bots.server.new_token())
    code = (await http.post("/channels/feishu/connect")).json()["code"]
    await person.within(bots.feishu.new_group()).ask(f"/connect {code}", "linked", mention=True)
    (link,) = (await http.get("/channels/connections")).json()["connections"]
    fields = {"schedule": "@yearly", "input": {"messages": ["Hello."]}, "deliver_to": link["id"]}
    assert (await http.post("/runs/crons", json=fields)).json()["code"] == "no_direct_chat"
    await person.ask("/status", "Idle")
    assert (await stranger.post("/runs/crons", json=fields)).json()["code"] == "link_not_found"
    own = (await stranger.post("/runs/crons", json=fields | {"deliver_to": None})).json()
    assert (await stranger.patch(f"/runs/crons/{own['cron_id']}", json=fields)).status_code == 422
    deleting = await http.post("/runs/crons", json=fields | {"on_run_completed": "delete"})
    assert "keeps its threads" in deleting.json()["detail"]
    assert (await http.post("/runs/crons", json=fields)).json()["deliver_to"] == link["id"]


@pytest.mark.slow
async def test_the_agent_makes_a_schedule_that_is_confirmed_in_the_chat(bots, model):
    def proposing(zone=""):
        call = ("create_schedule", {"prompt": task.text, "cron": f"{zone} 0 9 1 1 *"})
        return model.script(Reply(calls=[call]), "Finished.")

    async def on_slack(person):
        bots.slack.locales[person.id], bots.slack.timezones[person.id] = "en-US", "Asia/Tokyo"
        _, http, _ = await bots.link(person)
        question = await person.ask(proposing().text, "Answer *yes*")
        for words in (
            task.text,
            "At 09:00, on day 1 of the month, only in January (Asia/Tokyo)",
            "-01 09:00",
        ):
            assert words in question.text
        assert (await http.post("/runs/crons/count", json={})).json() == 0
        await person.ask("yes", "Finished.")
        (cron,) = (await http.post("/runs/crons/search", json={})).json()
        assert (cron["timezone"], cron["next_run_date"][4:16]) == ("Asia/Tokyo", "-01-01T00:00")
        await tick(bots.server, f"/runs/crons/{cron['cron_id']}")
        await person.sees("The digest.")

    async def on_feishu(person):
        await person.ask((script := proposing("CRON_TZ=UTC")).text, "Finished.")
        assert "link one first" in script.requests[-1]["messages"][-1]["content"]
        _, http, _ = await bots.link(person)
        await person.ask((script := proposing()).text, "Finished.")
        assert "time zone is not known" in script.requests[-1]["messages"][-1]["content"]
        await person.ask((script := proposing("CRON_TZ=Asia/Shanghai")).text, "Asia/Shanghai")
        await person.ask("/reject too early", "Finished.")
        assert script.requests[-1]["messages"][-1]["content"].endswith("They said: too early")
        assert (await http.post("/runs/crons/count", json={})).json() == 0

    task = model.script("The digest.")
    await asyncio.gather(on_slack(bots.person(bots.slack)), on_feishu(bots.person()))


@pytest.fixture
def chosen_languages(bots):
    before = bots.server.config_file.read_text()
    config = yaml.safe_load(before)
    config["channels"]["feishu"]["language"], config["channels"]["telegram"]["language"] = "zh", "en"
    bots.server.config_file.write_text(yaml.safe_dump(config))
    yield
    bots.server.config_file.write_text(before)


async def test_a_channels_language_holds_for_every_kind_of_notice(bots, model, chosen_languages):
    person, abroad = bots.person(), bots.person(bots.telegram)
    bots.telegram.locales[abroad.id] = "zh-hans"
    await abroad.ask("/status", "Idle")
    await bots.feishu.person("600").ask("你好", "我还不认识你")
    await person.ask("/help", "显示本帮助")
    await person.ask("/connect 0", "绑定码有误")
    await person.ask("", "大.txt 超过了我能接收的 1000 B", file=("大.txt", b"x" * 1001))
    await person.ask(
        model.script(Reply(calls=[("remember", {"fact": "爱喝茶"})]), "好").text, "已记住：爱喝茶"
    )
    asking = await person.ask(
        model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "得三").text, "请回复 同意"
    )
    assert "是否允许运行 add" in asking.text
    await person.ask("同意！", "得三")
    await person.ask(model.script(Reply("Gone", status=404)).text, "未能完成。服务商没有这个模型。")


@pytest.mark.slow
async def test_bad_credentials_show_in_the_status_and_an_admin_mends_them(bots, model):
    admin = await bots.server.http()

    async def set_values(name, **values):
        return await admin.post(f"/channels/{name}/runtime-config", json={"values": values})

    for name, values, field in (
        ("feishu", {"domain": bots.slack.url}, "values.domain"),
        ("slack", {"base_url": bots.feishu.url}, "values.base_url"),
        ("telegram", {"bot_token": "$PATH"}, "values.bot_token"),
        ("telegram", {"bot_token": "7" * 501}, "values.bot_token: it is longer than 500"),
        ("telegram", {"bot_token": "token: 7:a"}, "values.bot_token: it has a space"),
    ):
        assert (await set_values(name, **values)).json()["detail"].startswith(field)

    secrets = {"feishu": "app_secret", "slack": "app_token", "telegram": "bot_token"}
    for name, key in secrets.items():
        assert "-secret" not in (await set_values(name, **{key: "7:wrong-secret"})).text
    for status in (await bots.reach("failed")).values():
        assert "does not accept" in status["error"]
        assert status["error_code"] == "credentials_refused"
    hidden = (await bots.status(await bots.server.new_token()))["slack"]
    assert (hidden["error"], hidden["error_code"]) == (None, None)

    assert (await admin.delete("/channels/telegram/runtime-config")).json()["state"] == "disabled"
    assert "7:wrong" not in bots.server.config_file.read_text().partition("telegram:")[2]
    assert (await admin.post("/channels/telegram/restart")).status_code == 409
    assert (await set_values("telegram")).json()["detail"] == "values.bot_token: required"

    people = [bots.person(platform) for platform in bots.platforms]
    for person in people:
        person.say(model.script("Back.").text)
        key = secrets[person.platform.name]
        await set_values(person.platform.name, **{key: person.platform.settings[key]})
    await asyncio.gather(*(person.sees("Back.") for person in people))


async def test_credentials_that_are_revoked_while_connected_show_in_the_status(bots):
    people = [bots.person(platform) for platform in bots.platforms]
    await eventually(lambda: all(platform.listeners for platform in bots.platforms))
    for person in people:
        person.platform.is_revoked = True
        person.say("/status")
    try:
        failed = await bots.reach("failed")
    finally:
        for platform in bots.platforms:
            platform.is_revoked = False
    assert all("does not accept" in status["error"] for status in failed.values())
    await asyncio.gather(*(person.sees("Idle") for person in people))
    await bots.reach("running")
    await bots.settled()
    assert [len(person.replies) for person in people] == [1, 1, 1]


async def test_a_lost_connection_comes_back_with_what_was_said_meanwhile(bots, model):
    async def scenario(person):
        await eventually(lambda: person.platform.listeners)
        before = person.platform.connections
        person.platform.drop_connections()
        await eventually(lambda: not person.platform.listeners)
        await person.ask(model.script("Still here.").text, "Still here.")
        assert person.platform.connections == before + 1

    await bots.on_each(scenario)
    before = bots.slack.connections
    bots.slack.ask_to_reconnect()
    await eventually(lambda: bots.slack.connections > before)
    await bots.person(bots.slack).ask("/status", "Idle")


@pytest.mark.slow
async def test_one_run_and_one_reply_through_redeliveries_restarts_and_a_crash(bots, model):
    admin, people = await bots.server.http(), [bots.person(platform) for platform in bots.platforms]
    script, reply = model.script("Once."), held("Begun", " and ended")
    for person in people:
        person.platform.faults[person.chat].append("outage")
    events = [person.say(script.text) for person in people]
    for person, event in zip(people, events, strict=True):
        person.platform.deliver(event)
        person.say(model.script(reply).text)
    await asyncio.gather(*(person.sees("Begun") for person in people))
    _, http, _ = await bots.link(subscriber := bots.person(bots.telegram))
    await tick(bots.server, await delivering(http, model.script(reply).text))

    for _ in range(2):
        for platform in bots.platforms:
            assert (await admin.post(f"/channels/{platform.name}/restart")).json()["success"]
        await bots.reach("running")
    await eventually(lambda: all(len(platform.listeners) == 1 for platform in bots.platforms))
    bots.server.stop(signal.SIGKILL)
    reply.resume.set()
    if bots.server.backend:
        # A cluster waits this long before it takes up the runs of a dead node.
        bots.server.configure(database={"stall_seconds": 6})
    bots.server.start()

    later = model.script("Last.")
    for person, event in zip(people, events, strict=True):
        person.platform.deliver(event)
        person.say(later.text)
    await asyncio.gather(*(person.sees("Last.") for person in people))
    await bots.settled()
    assert len(script.requests) == len(people)
    assert [posted.text.endswith("Begun and ended") for posted in subscriber.replies] == [False, True]
    for person in people:
        assert [posted.text for posted in person.replies] == ["Once.", "Begun and ended", "Last."]
    assert all(text_of(request["messages"][1]) == script.text for request in later.requests)
