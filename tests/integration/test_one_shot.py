"""`sika chat` in a script: its output, its exit statuses, and the recipe in the docs."""

import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from support.scripted_model import Reply, in_turn, text_of
from support.server import SIKA, TESTS, clean_environment, free_port, wait_until
from typer.testing import CliRunner

from sika.cli.main import make_app

OUTPUTS = "/mnt/user-data/outputs"


class User:
    def __init__(self, server, token=None):
        self.url = server.url
        self.token = asyncio.run(server.new_token(admin=True)) if token is None else token

    def ask(self, *arguments, stdin="", **environment):
        """Runs the command in this process, which saves its imports."""
        return CliRunner().invoke(
            make_app(only_chat=True),
            ["chat", "--url", self.url, *arguments],
            input=stdin,
            env={"SIKA_TOKEN": self.token or None, **environment},
            catch_exceptions=False,
        )

    def start(self, *arguments):
        return subprocess.Popen(
            [*SIKA, "chat", "--url", self.url, *arguments],
            env=clean_environment(SIKA_TOKEN=self.token),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def api(self, method, path, **body):
        headers = {"Authorization": f"Bearer {self.token}"}
        response = httpx.request(method, f"{self.url}/api{path}", headers=headers, json=body, verify=False)
        return response.raise_for_status().content and response.json()


@pytest.fixture
def user(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return User(server)


def outcome(result):
    return result.exit_code, result.stdout


def presenting(name, content):
    return (
        Reply(calls=[("write_file", {"path": f"{OUTPUTS}/{name}", "content": content})]),
        Reply(calls=[("present_files", {"filepaths": [f"{OUTPUTS}/{name}"]})]),
    )


def test_only_the_answer_reaches_standard_output(user, model):
    broken = Reply(["Withdrawn ", "text"], cut_after=1)
    script = model.script(
        Reply("Let me add.", calls=[("add", {"a": 1, "b": 2})]), in_turn(broken, Reply("**三** \x1b[31m[b]"))
    )
    result = user.ask("Sum", "these", stdin=f"一\n二 {script.text}\n")
    assert outcome(result) == (0, "**三** ␛[31m[b]\n")
    assert result.stderr.startswith('Let me add.\n✓ add {"a": 1, "b": 2}\nChat: ')
    assert f"Sum these\n\n一\n二 {script.text}" in text_of(script.requests[0]["messages"][-1])

    chat_id, _, state, title = user.ask("--list").stdout.split("\t")
    assert (chat_id, state, title[:9]) == (result.stderr.split()[-1], "idle", "Sum these")
    assert outcome(user.ask("-r", chat_id)) == outcome(result)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "nothing to send"),
        (["-a", "nobody", "Hi"], "no agent 'nobody'. Choose one of: lead_agent"),
        (["-m", "nothing", "Hi"], "no model 'nothing'. Choose one of: scripted"),
        (["-r", "../models", "Hi"], "no chat '../models'"),
        (["-c", "Hi"], "no chat to continue"),
        (["-f", "gone.csv", "Hi"], "Cannot attach gone.csv: No such file"),
        (["-f", ".", "Hi"], "not a regular file"),
        (["-f", __file__] * 11, "at most 10"),
        (["--approve"], "goes with"),
        (["-c", "--edit", "[]"], "JSON object"),
        (["--url", "localhost", "Hi"], "not an address"),
    ],
)
def test_bad_usage_says_why_and_leaves_no_chat(user, arguments, message):
    result = user.ask(*arguments)
    assert outcome(result) == (2, "")
    assert message in result.stderr
    assert user.api("POST", "/threads/count") == 0


def test_no_access(user, server, model):
    keys = dict.fromkeys(["LANGSMITH_API_KEY", "LANGGRAPH_API_KEY", "LANGCHAIN_API_KEY"], user.token)
    for result, message in [
        (user.ask("--url", f"http://127.0.0.1:{free_port()}", "Hi"), "Start a server with `sika serve`"),
        (user.ask("--url", model.url, "Hi"), "is not a Sika server"),
        (user.ask("--token", "wrong", "Hi"), "does not accept this token"),
        (User(server, "").ask("Hi", **keys), "needs a token"),
    ]:
        assert outcome(result) == (4, "")
        assert message in result.stderr


@pytest.mark.slow
def test_a_server_without_logins_needs_no_token(own_server):
    assert outcome(User(own_server(arguments=["--no-auth"]).start(), "").ask("Hi")) == (0, "Hello.\n")


def test_a_failed_run_and_a_spent_budget(user, model):
    failed = user.ask(model.script(Reply("It is broken", status=400)).text)
    assert outcome(failed) == (1, "")
    assert "It is broken" in failed.stderr
    assert outcome(user.ask("-c")) == (1, "")

    user_id = user.api("GET", "/v1/auth/me")["id"]
    budget = user.api("POST", "/budgets", user_id=user_id, unit="tokens", amount=1)
    assert user.ask("Hi").exit_code == 0
    refused = user.ask("Hi")
    user.api("DELETE", f"/budgets/{budget['budget_id']}")
    assert outcome(refused) == (1, "")
    assert "budget" in refused.stderr


def test_questions_and_approvals_are_answered_afterwards(user, server, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    script = model.script(
        Reply(calls=[("ask_clarification", {"question": "Which?", "options": ["red", "blue"]})]),
        Reply(calls=[("add", {"a": 1, "b": 2})]),
        Reply(calls=[("add", {"a": 3, "b": 4}), ("add", {"a": 5, "b": 6})]),
        "Done.",
    )
    asked = user.ask(script.text)
    assert outcome(asked) == (3, "")
    assert "Which?\n  1. red\n  2. blue\n" in asked.stderr
    chat = ("-r", re.search(r"To answer: sika chat --url \S+ -r (\S+) ANSWER", asked.stderr)[1])
    assert "Nothing in this chat waits for approval" in user.ask(*chat, "--approve").stderr
    assert "Allow add to run?\n  a: 1\n  b: 2\n" in user.ask(*chat, "2").stderr
    assert outcome(user.ask(*chat, "--edit", '{"b": 40}')) == (3, "")
    assert outcome(user.ask(*chat, "--edit", "{}")) == (2, "")
    assert outcome(user.ask(*chat, "--reject", "Enough")) == (0, "Done.\n")
    results = [text_of(m).split()[-1] for m in script.requests[-1]["messages"] if m["role"] == "tool"]
    assert results == ["blue", "41", "Enough", "Enough"]


def test_saving_replaces_nothing_and_follows_no_link(user, model, tmp_path):
    assert (
        "To save .a #1?.txt: sika chat"
        in user.ask(model.script(*presenting(".a #1?.txt", "1"), "Ok").text).stderr
    )
    assert [*tmp_path.iterdir()] == []
    (out := tmp_path / "out").mkdir()
    (out / "a #1?.txt").symlink_to(tmp_path / "elsewhere")
    assert user.ask("-c", "--save", "out").exit_code == 0
    assert user.ask("-c", "-o", "out", model.script(*presenting(".a #1?.txt", "2"), "Ok").text).exit_code == 0
    assert user.ask("-c", "-o", "out", model.script("No files.").text).exit_code == 0
    saved = {path.name: path.read_text() for path in out.iterdir() if path.exists()}
    assert saved == {"a #1? (2).txt": "1", "a #1? (3).txt": "2"}
    assert outcome(user.ask("-c", "-o", "out/a #1? (2).txt")) == (1, "No files.\n")


def test_a_chat_keeps_its_agent_and_the_model_that_was_chosen(user, server, model):
    server.configure(models=[model.entry(name) for name in ("scripted", "own", "chosen")])
    user.api("POST", "/agents", name="poet", soul="Rhyme always.", model="own")
    script = model.script()
    for arguments in (["-a", "poet"], ["-c"], ["-c", "-m", "chosen"], ["-c"]):
        assert user.ask(*arguments, script.text).exit_code == 0
    assert [request["model"] for request in script.requests] == ["own", "own", "chosen", "chosen"]
    assert "Rhyme always." in script.system(-1)


def test_hosted_graphs(host, model):
    user = User(host)
    assert outcome(user.ask("-a", "echo", "Hi")) == (0, "echo: Hi\n")
    assert outcome(user.ask("-c", "Again")) == (0, "echo: Again\n")
    assert "holds the state of echo" in user.ask("-c", "-a", "lead_agent", "Hi").stderr
    assert "chooses its own model" in user.ask("-a", "echo", "-m", "scripted", "Hi").stderr
    assert "as a JSON object" in user.ask("-a", "asking", "Hi").stderr
    assert outcome(user.ask("-a", "asking", '{"trail": []}')) == (3, "")
    assert json.loads(user.ask("-c", "true").stdout) == {"trail": ["answer: True"]}

    chat_id = user.api("POST", "/threads")["thread_id"]
    paused = {"assistant_id": "steps", "input": {"trail": []}, "interrupt_before": ["second"]}
    user.api("POST", f"/threads/{chat_id}/runs/wait", **paused)
    assert outcome(user.ask("-c")) == (3, "")
    assert json.loads(user.ask("-c", "Go").stdout) == {"trail": ["first", "second"]}


def test_a_run_that_records_other_modes_is_rejoined(user, model):
    chat_id = user.api("POST", "/threads")["thread_id"]
    script = model.script(Reply(["Slow", "ly."], gap=0.3))
    with httpx.stream(
        "POST",
        f"{user.url}/api/threads/{chat_id}/runs/stream",
        json={"assistant_id": "lead_agent", "input": script.input, "stream_mode": "values"},
        headers={"Authorization": f"Bearer {user.token}"},
    ):
        assert outcome(user.ask("-r", chat_id)) == (0, "Slowly.\n")


@pytest.mark.parametrize(
    ("how", "status", "run_status"), [(signal.SIGINT, 130, "interrupted"), (signal.SIGTERM, 143, "running")]
)
def test_ctrl_c_stops_the_run_and_sigterm_leaves_it(user, model, how, status, run_status):
    script = model.script(reply := Reply(["Half", " done"], pause_after=1))
    with user.start(script.text) as process:
        wait_until(lambda: script.requests)
        process.send_signal(how)
        out, err = process.communicate()
    (run,) = user.api("GET", "/runs")
    reply.resume.set()
    assert (process.returncode, out, run["status"]) == (status, "", run_status)
    assert "Traceback" not in err


def test_a_closed_pipe_is_no_traceback(user):
    with user.start("Hi") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 141)


@pytest.mark.slow
def test_the_recipe_in_the_docs(user, server, model, tmp_path):
    server.configure(models=[model.entry("recipe")], middleware={"approval": {"tools": ["bash"]}})
    model.by_model["recipe"] = in_turn(
        Reply("**North**."),
        *presenting("report.md", "North leads."),
        Reply("Written."),
        Reply(calls=[("bash", {"command": "rm -f scratch.txt"})]),
        Reply("Deleted."),
    )
    (recipe,) = re.findall(r"```sh\n(.*?)```", (TESTS.parent / "docs/terminal.md").read_text(), re.DOTALL)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["sh", "-ec", recipe],
        env=clean_environment(SIKA_URL=server.url, SIKA_TOKEN=user.token, PATH=path),
        input="",
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "answer.md").read_text() == "**North**.\n"
    assert (tmp_path / "reports/report.md").read_text() == "North leads."
    assert re.fullmatch(r"Written.\nDeleted.\n.*Write a short report.*\n.*Which region.*\n", result.stdout)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"sika.cli.chat.start", "prompt_toolkit", "langgraph_sdk"}),
        (["chat", "Hi", "--url"], {"sika.config", "sqlalchemy", "fastapi", "langgraph", "prompt_toolkit"}),
    ],
)
def test_a_command_imports_only_what_it_needs(user, arguments, unwanted):
    result = subprocess.run(
        [*SIKA, *arguments, *([user.url] if "chat" in arguments else [])],
        env=clean_environment(SIKA_TOKEN=user.token, PYTHONPROFILEIMPORTTIME="1"),
        input="",
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"sika.cli.chat.command", *unwanted} == {"sika.cli.chat.command"}
