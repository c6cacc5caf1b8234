"""`sika chat` as a person uses it, in a real terminal."""

import signal

import pytest
from support.chat import Chat
from support.nginx import Nginx
from support.scripted_model import Reply, in_turn, text_of, words
from support.server import eventually
from support.terminal import CTRL_C, CTRL_D, CTRL_U, Terminal

DECIDE = "[y]es, [e]dit, [n]o:"
REPORT = "/mnt/user-data/outputs/报告.md"


@pytest.fixture
async def token(server):
    return await server.new_token()


@pytest.fixture
async def user(server, token):
    async with await server.client(token) as client:
        yield client


@pytest.fixture
def terminal(tmp_path):
    opened = []

    def open_(url, token, *arguments, **size):
        opened.append(Terminal(tmp_path, url, token, *arguments, **size))
        return opened[-1]

    yield open_
    for each in opened:
        each.close()
        assert "Traceback" not in each.text, each.text


async def only_chat(user):
    (thread,) = await user.threads.search()
    return Chat(user, thread["thread_id"])


async def test_a_chat_through_nginx_with_a_paste_and_files(server, model, token, user, terminal, tmp_path):
    nginx = Nginx(tmp_path, [server.port]).start()
    (tmp_path / "my data.csv").write_text("north,120\n")
    (tmp_path / "报告.md").write_text("mine")
    answer = [
        "# 总结\n\n北方**最好**。\n\n",
        "- List<int> [red]x[/red] :smile:\n",
        "- \x1b]0;title\x07\x1b[2Jend",
    ]
    script = model.script(
        Reply("Looking.", calls=[("read_file", {"path": "/mnt/user-data/uploads/my data.csv"})]),
        Reply(calls=[("write_file", {"path": REPORT, "content": "北方"}), ("ls", {"path": "/\x1b[2J"})]),
        Reply(calls=[("present_files", {"filepaths": [REPORT]})]),
        last := Reply(answer, pause_after=2),
        text="第一行\n  second line\n",
    )
    try:
        tty = terminal(nginx.url, token)
        tty.enter("/attach nothing.csv")
        tty.enter("/attach 'my data.csv'")
        tty.enter("\x1b[200~" + script.text.replace("\n", "\r") + "\x1b[201~")
        tty.wait_for("List<int>")  # while the model still holds back the rest
        last.resume.set()
        tty.enter("/save")
        tty.wait_for("Saved 报告 (2).md")
        tty.enter("/quit")
        assert tty.exit_status() == 0
    finally:
        nginx.stop()

    chat = await only_chat(user)
    sent = (await chat.messages())[0]
    assert sent["content"] == script.text
    assert [file["filename"] for file in sent["additional_kwargs"]["files"]] == ["my data.csv"]
    assert "north,120" in text_of(script.requests[1]["messages"][-1])
    for line in (
        "Cannot attach nothing.csv: No such file or directory.",
        "Looking.\n\n✓ read_file /mnt/user-data/uploads/my data.csv\n",
        "✗ ls ",
        "北方最好。\n\n • List<int> [red]x[/red] :smile:\n • ␛]0;title␇␛[2Jend\n",
        chat.id,
    ):
        assert tty.text.replace("\n", "").count(line.replace("\n", "")) == 1, tty.text
    assert "\x1b]0;" not in tty.raw
    assert "\x1b[2J" not in tty.raw
    assert [(tmp_path / name).read_text() for name in ("报告.md", "报告 (2).md")] == ["mine", "北方"]


async def test_questions_approvals_and_a_schedule(server, model, token, user, terminal):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    form = [{"name": "city", "label": "City"}, {"name": "days"}]
    script = model.script(
        Reply(calls=[("ask_clarification", {"question": "Which?", "options": ["red", "蓝色"]})]),
        Reply(calls=[("ask_clarification", {"question": "Where?", "fields": form})]),
        slow := Reply(
            "Adding.", calls=[("add", {"a": number, "b": 1}) for number in (1, 2, 3)], pause_after=0
        ),
        Reply(calls=[("create_schedule", {"prompt": "Send the news", "cron": "0 9 * * *"})]),
        "All done.",
    )
    tty = terminal(server.url, token)
    tty.enter(script.text)
    tty.wait_at("your own answer:")
    tty.type(CTRL_C)
    tty.wait_for("The chat still waits")
    tty.enter("")
    tty.enter("2", at="your own answer:")
    tty.enter("北京", at="City:")
    tty.enter("3", at="days:")
    await eventually(lambda: len(script.requests) == 3)
    tty.type("n\r")  # typed ahead, and so no decision
    slow.resume.set()
    tty.enter("y", at=DECIDE)
    tty.enter("e", at=DECIDE)
    tty.enter("0", at="a: 2")
    tty.enter("", at="b: 1")
    tty.enter("no", at=DECIDE)
    tty.enter("Too many", at="(optional)")
    tty.wait_for("timezone: Asia/Tokyo")
    tty.enter("e", at=DECIDE)
    tty.enter("", at="prompt: Send the news")
    tty.enter(f"{CTRL_U}30 7 * * 1", at="cron: 0 9 * * *")
    tty.enter("", at="timezone: Asia/Tokyo")
    tty.wait_for("All done.")

    results = [text_of(m) for m in script.requests[-1]["messages"] if m["role"] == "tool"]
    assert results[:3] == ["The user answered: 蓝色", "The user answered: City: 北京\ndays: 3", "2"]
    assert results[3].endswith("21")
    assert results[4].endswith("They said: Too many")
    assert "✗ add (rejected)" in tty.text
    (cron,) = await user.crons.search()
    assert (cron["schedule"], cron["timezone"]) == ("30 7 * * 1", "Asia/Tokyo")
    await user.crons.delete(cron["cron_id"])


async def test_rejoining_stopping_withdrawing_and_switching(server, model, token, user, terminal):
    server.configure(models=[model.entry(), model.entry("other")])
    waiting, chat = await Chat.open(user), await Chat.open(user)
    await waiting.say(model.script(Reply(calls=[("ask_clarification", {"question": "Sure?"})]), "Good."))
    await chat.say(model.script("An earlier answer."))
    run_id = await chat.start(model.script(Reply(words(9), pause_after=3)), context={"model_name": "other"})
    await chat.follow(run_id, until="w2")

    tty = terminal(server.url, token, "--continue")
    tty.wait_for("w0 w1 w2")
    tty.type(CTRL_C)
    tty.wait_for("Stopped.")
    assert (await chat.run(run_id))["status"] == "interrupted"
    assert [tty.text.count(text) for text in ("An earlier answer.", "w0 w1 w2")] == [1, 1]

    broken = Reply(["Printed.\n\nOpen\n", "wrong ", "never"], pause_after=2, cut_after=2)
    tty.enter((retried := model.script(in_turn(broken, Reply("Right.")))).text)
    tty.wait_for("wrong")
    broken.resume.set()
    tty.wait_for("Right.")
    assert "Printed.\n\nThe reply above was withdrawn.\n\nRight." in tty.text
    assert "wrong" not in tty.text
    assert retried.requests[0]["model"] == "other"

    tty.enter("/model nothing")
    tty.wait_for("There is no model 'nothing'")
    tty.enter("/model scripted")
    tty.enter((switched := model.script("Switched.")).text)
    tty.wait_for("Switched.")
    assert switched.requests[0]["model"] == "scripted"

    tty.enter("/chats")
    tty.enter("/resume 2")
    tty.wait_at("Your answer:")
    await waiting.say(command={"resume": "In the web app"})
    tty.enter("Too late", at="Your answer:")
    tty.wait_for("answered elsewhere")
    tty.enter(f"/resume {waiting.id}")
    tty.wait_for("Good.")
    tty.enter("/new")
    tty.enter(model.script("Afresh.").text)
    tty.wait_for("Afresh.")
    tty.wait_at(">")
    tty.type(CTRL_D)
    assert tty.exit_status() == 0
    assert await user.threads.count() == 3


@pytest.mark.slow
async def test_a_long_answer_is_printed_once(server, model, token, terminal):
    lines = [f"line_{number} = {number}" for number in range(500)]
    pieces = ["Intro.\n\n```python\n", *(f"{line}\n" for line in lines), "```\n\nThe end."]
    tty = terminal(server.url, token, model.script(Reply(pieces, gap=0.001)).text)
    assert tty.exit_status() == 0
    assert tty.text.startswith("\n".join(["Intro.", "", *lines, "", "The end.", "", "Chat: "]))
    assert tty.raw.rindex("Intro.") < tty.raw.index("line_499")


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
async def test_a_restart_in_mid_answer(own_server, model, terminal, how):
    server = own_server(runs={"drain_seconds": 0}).start()
    script = model.script(in_turn(Reply(["First ", "try"], pause_after=1), Reply(["Second ", "try."])))
    tty = terminal(server.url, await server.token())
    tty.enter(script.text)
    tty.wait_for("First")
    server.restart(how)
    tty.wait_for("Second try.")
    tty.wait_at(">")
    assert "First" not in tty.text
    assert tty.text.count("Second try.") == 1


@pytest.mark.slow
async def test_an_outage_that_outlasts_the_retries_of_the_sdk(own_server, model, terminal):
    server = own_server().start()
    script = model.script(in_turn(Reply(["First ", "try"], pause_after=1), Reply("Second try.")))
    tty = terminal(server.url, await server.token())
    tty.enter(script.text)
    tty.wait_for("First")
    server.stop(signal.SIGKILL)
    tty.wait_for("Waiting for the server")
    tty.type(CTRL_C)
    tty.wait_for("The run was not stopped")
    tty.type(CTRL_C)
    tty.wait_for("Left the run")
    tty.enter("")
    tty.wait_for("Waiting for the server")
    server.start()
    tty.wait_for("Second try.")
    tty.wait_at(">")
    assert tty.text.count("Second try.") == 1
