"""`sika import deerflow`."""

import json
import os
import pickle
import re
import signal
from datetime import UTC, datetime, timedelta

import ormsgpack
import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage
from support.chat import Chat, contents
from support.deerflow_home import DeerFlowHome, hashed, reminders, tool_use
from support.forking import Forked
from support.knowledge import User
from support.scripted_model import text_of
from support.server import PASSWORD, clean_environment, eventually, run_cli, wait_until

from sika.auth.accounts import Accounts, new_user
from sika.config.settings import DatabaseSettings
from sika.storage import users
from sika.storage.database import Database

OUTPUT = "/mnt/user-data/outputs/totals.md"


@pytest.fixture
def theirs(tmp_path):
    yield (home := DeerFlowHome(tmp_path / "checkout/backend/.deer-flow"))
    home.close()


def run_import(folder, theirs, *options, status=0):
    done = run_cli(folder, "import", "deerflow", str(theirs.folder), *options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def counts(done):
    """For each kind: how many were imported now, were imported before, and are left."""
    rows = re.findall(r"^([a-z ]+?) +(\d+) +(\d+) +(\d+)$", done.stdout, re.MULTILINE)
    return {kind: tuple(map(int, numbers)) for kind, *numbers in rows}


async def logged_in(server, email, password=PASSWORD):
    browser = server.browser()
    (await browser.log_in(email, password)).raise_for_status()
    token = (await browser.post("/v1/auth/tokens", json={"name": "tests"})).json()["token"]
    return User(await browser.me(), await server.http(token), await server.client(token))


async def shown(user, chat):
    return [text_of(row["content"]) for row in await user.call("GET", f"/threads/{chat.id}/messages")]


@pytest.mark.slow
@pytest.mark.both_backends
async def test_a_team_logs_in_finds_everything_and_goes_on(server, model, theirs):
    unicode, long = "ｐａｓｓ 密码", "x" * 80
    ann, bo = theirs.user(hashed(PASSWORD), "admin"), theirs.user(hashed(unicode))
    old = {theirs.user(hashed(long, "$dfv1$")): long, theirs.user(hashed("short", "")): "short"}
    sales = theirs.chat(ann, "<current_uploads>\nThe files of this mess...", pinned=True, temporary=True)
    block = "<current_uploads>\n- sales.csv\n</current_uploads>\n\n"
    rated = sales.turn(
        [{"type": "text", "text": block}, {"type": "text", "text": "Who sold the most quinces?"}],
        *tool_use("present_files", "Presented", filepaths=[OUTPUT]),
        AIMessage("The west did.", additional_kwargs={"reasoning_content": "Add them up."}),
        before=reminders(),
        extra={"files": [{"filename": "sales.csv", "size": 7, "status": "uploaded"}]},
        values={"artifacts": [OUTPUT]},
    )
    start = sales.state().config
    sales.turn("And the least?", "An answer that was replaced.")
    sales.turn("And the least?", *tool_use("ask_clarification", "Of which year?", question="Year?"), at=start)
    files = {
        "uploads/sales.csv": b"west,9\n",
        "outputs/totals.md": b"# 9",
        "workspace/a/深.bin": os.urandom(99),
    }
    for path, content in files.items():
        os.utime(sales.file(path, content), (1e9, 1e9))
    theirs.add("feedback", run_id=rated, thread_id=sales.id, user_id=ann, rating=1, comment="Right.")
    theirs.write(
        f"users/{bo}/agents/editor/config.yaml", "description: Edits.\ntool_groups: [file:read]\nx: 1"
    )
    theirs.write(f"users/{bo}/agents/editor/SOUL.md", "Keep it terse.")
    theirs.add(
        "agents", user_id=bo, name="poet", config={"model_settings": {"temperature": 1}}, soul="Rhyme."
    )
    edits = theirs.chat(bo, "我的草稿", agent_name="editor")
    edits.turn("请修改杭州游记", "改好了。")
    theirs.fact(ann, "Rides a bicycle to work.")
    theirs.fact(ann, "Writes in British English.", agent="editor")
    theirs.write(
        f"users/{ann}/memory.json", json.dumps({"user": {"workContext": {"summary": "Sells fruit."}}})
    )
    (script := theirs.skill(ann, "minutes") / "run.sh").write_text("true")
    script.chmod(0o700)
    theirs.skill(ann, "unused")
    theirs.write(f"users/{ann}/skills/_skill_states.json", json.dumps({"unused": {"enabled": False}}))
    soon = (datetime.now(UTC) + timedelta(days=9)).replace(second=0, microsecond=0)
    theirs.schedule(ann, "agenda")
    theirs.schedule(ann, "once", schedule_type="once", schedule_spec={"run_at": soon.isoformat()})
    theirs.schedule(
        bo, "edit", status="paused", assistant_id="editor", context_mode="reuse_thread", thread_id=edits.id
    )
    theirs.add("channel_connections", owner_user_id=ann, provider="slack")

    before = theirs.fingerprint()
    dry = run_import(server.folder, theirs, "--dry-run")
    assert (await server.browser().log_in(theirs.email(ann))).status_code == 401
    assert not (server.home / "users" / ann).exists()
    done = run_import(server.folder, theirs)
    assert theirs.fingerprint() == before
    expected = {"accounts": 4, "agents": 2, "skills": 2, "memory facts": 3, "chats": 2, "schedules": 3}
    assert counts(done) == counts(dry) == {kind: (count, 0, 0) for kind, count in expected.items()}
    assert "Links to chat platforms" in done.stdout
    assert f"Agent editor of {theirs.email(bo)}: Sika does not use x" in done.stdout
    assert re.search(r"chats .*100%.*2/2", done.stderr)

    # The first login replaces the hash, so the second is checked against the new one.
    assert (await server.browser().log_in(theirs.email(bo), "another one")).status_code == 401
    for user_id, password in old.items():
        for _ in range(2):
            assert (await server.browser().log_in(theirs.email(user_id), password)).status_code == 200
    admin, member = (
        await logged_in(server, theirs.email(ann)),
        await logged_in(server, theirs.email(bo), unicode),
    )
    assert [admin.account["system_role"], member.account["system_role"]] == ["admin", "user"]
    assert server.sql(f"SELECT substr(password_hash, 1, 7) FROM users WHERE user_id = '{bo}'") == [
        ("$argon2",)
    ]

    (thread,) = await admin.client.threads.search()
    assert (thread["thread_id"], thread["values"]["title"]) == (sales.id, "Who sold the most quinces?")
    assert (thread["created_at"][:16], thread["updated_at"][:16]) == ("2026-03-01T08:00", "2026-03-02T09:30")
    assert (thread["values"]["artifacts"], thread["metadata"]["pinned"]) == ([OUTPUT], True)
    first = ["Who sold the most quinces?", "", "Presented", "The west did."]
    said = [*first, "And the least?", "", "Of which year?", "Of which year?"]
    assert await shown(admin, sales) == contents(thread["values"]) == said
    rows = await admin.call("GET", f"/threads/{sales.id}/messages")
    assert [row["created_at"][:16] for row in rows[:2]] == ["2026-03-02T09:00", "2026-03-02T09:01"]
    assert rows[0]["content"]["additional_kwargs"] == {"files": [{"filename": "sales.csv", "size": 7}]}
    assert rows[3]["content"]["additional_kwargs"] == {"reasoning_content": "Add them up."}
    assert (rows[3]["run_id"], rows[3]["feedback"]["comment"]) == (rated, "Right.")
    for path, content in files.items():
        assert (
            await admin.http.get(f"/threads/{sales.id}/artifacts/mnt/user-data/{path}")
        ).content == content
        assert (server.user_data(sales.id) / path).stat().st_mtime == 1e9
    assert (await member.http.get(f"/threads/{sales.id}")).status_code == 404
    await admin.indexed(), await member.indexed()
    assert {found["thread_id"] for found in await admin.search("quinces")} == {sales.id}
    assert {found["thread_id"] for found in await member.search("杭州")} == {edits.id}

    chat, script = Chat(admin.client, sales.id), model.script("Of 2025, the east.")
    assert contents(await chat.say(script)) == [*said, script.text, "Of 2025, the east."]
    sent = json.dumps(script.requests[0]["messages"])
    assert all(text in sent for text in ("The west did.", "sales.csv", "bicycle", "British", "Sells fruit."))
    assert "Likes tea" not in sent
    # As the web app edits a message.
    origin = {"source": "input", "run_id": rows[4]["run_id"]}
    (state,) = await admin.client.threads.get_history(sales.id, metadata=origin)
    edited = model.script("Edited.")
    await chat.say(edited, checkpoint_id=state["parent_checkpoint"]["checkpoint_id"])
    assert await shown(admin, sales) == [*first, edited.text, "Edited."]

    editor, poet = (await member.call("GET", "/agents"))["agents"][-2:]
    assert (editor["description"], poet["soul"], poet["model_settings"]["temperature"]) == (
        "Edits.",
        "Rhyme.",
        1,
    )
    (run,) = await member.client.runs.list(edits.id)
    assert run["kwargs"]["context"] == {"model_name": "scripted"}
    await member.client.runs.wait(edits.id, run["assistant_id"], input=(script := model.script()).input)
    assert "Keep it terse." in script.system()
    assert ["read_file" in script.tools(), "write_file" in script.tools()] == [True, False]
    assert (await member.client.threads.get(edits.id))["values"]["title"] == "我的草稿"
    assert os.access(server.home / f"users/{ann}/skills/custom/minutes/run.sh", os.X_OK)
    listed = (await admin.http.get("/user-skills")).json()["skills"]
    assert {each["name"]: each["status"] for each in listed} == {"minutes": "on", "unused": "off"}

    crons = {cron["metadata"]["title"]: cron for cron in await admin.client.crons.search()}
    assert crons["agenda"]["next_run_date"][4:16] == "-02-29T01:00"
    assert datetime.fromisoformat(crons["once"]["next_run_date"]) == soon
    (paused,) = await member.client.crons.search()
    assert (paused["enabled"], paused["thread_id"], paused["assistant_id"]) == (
        False,
        edits.id,
        run["assistant_id"],
    )
    server.sql(f"UPDATE crons SET next_run_date = created_at WHERE cron_id = '{crons['agenda']['cron_id']}'")

    async def scheduled():
        found = await admin.client.threads.search(metadata={"cron_id": crons["agenda"]["cron_id"]})
        return found and found[0]["status"] != "busy" and contents(found[0]["values"])

    assert (await eventually(scheduled))[0] == "Do agenda."

    # Another import undoes nothing.
    await admin.client.threads.delete(sales.id)
    await admin.client.crons.delete(crons["once"]["cron_id"])
    await admin.call("DELETE", "/memory")
    await admin.call("DELETE", f"/v1/auth/users/{(gone := next(iter(old)))}")
    await member.call("DELETE", "/agents/poet")
    edits.turn("In DeerFlow again", "Too late.")
    theirs.chat(gone).turn("Of a deleted user", "Yes.")
    again = run_import(server.folder, theirs)
    assert counts(again) == {kind: (0, count, 0) for kind, count in expected.items()} | {"chats": (0, 1, 2)}
    assert (await admin.http.get(f"/threads/{sales.id}")).status_code == 404
    assert (await member.http.get("/agents/poet")).status_code == 404
    assert ((await admin.call("GET", "/memory"))["facts"], len(await admin.client.crons.search())) == ([], 1)
    assert (await shown(member, edits))[2:] == [script.text, "Hello."]
    assert (await server.browser().log_in(theirs.email(gone), long)).status_code == 401


@pytest.mark.slow
@pytest.mark.both_backends
async def test_what_is_damaged_is_named_and_the_rest_is_imported(server, theirs, tmp_path):
    known = await server.new_user()
    ann = theirs.user(hashed("their password"), "admin", email=known.email.upper())
    theirs.user(email="no address\x1b[2J")
    lost, signs_on = theirs.user("$dfv9$unknown"), theirs.user(oauth_provider="work", oauth_id="7")
    whole = {}
    for mode in ("full", "delta"):
        whole[mode] = chat = theirs.chat(ann, "Nul\0", mode=mode)
        for number in range(3):
            chat.turn(f"Q{number}", f"A{number}")
            removed = [RemoveMessage(message.id) for message in chat.state().values["messages"][:-1]]
            chat.turn(f"q{number}", *removed, f"a{number}", values={"summary_text": f"Summary {number}"})
        chat.turn(
            "Last", HumanMessage("Careful", name="loop_warning"), AIMessage([{"no": "type"}], id="odd"), "End"
        )
    marker, secret = tmp_path / "ran", tmp_path / "secret"
    secret.write_text("Not theirs.")
    (whole["full"].file("outputs/kept", "Kept.").parent / "link").symlink_to(secret)
    os.mkfifo(whole["full"].file("uploads/kept", "Kept.").parent / "pipe")

    class Runs:
        def __reduce__(self):
            return os.mkdir, (str(marker),)

    call = ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(marker)]))
    said = [{"type": "human", "content": "Harmless"}, call]
    stored = {
        "pickled": ("pickle", pickle.dumps(Runs())),
        "cut": ("msgpack", b"\x85\xa1v"),
        "calling": ("msgpack", ormsgpack.packb({"channel_values": {"messages": said, "todos": call}})),
    }
    odd = {name: theirs.chat(ann) for name in stored}
    for name, (kind, data) in stored.items():
        theirs.add("checkpoints", thread_id=odd[name].id, checkpoint_id="1", type=kind, checkpoint=data)
    theirs.add("threads_meta", thread_id="../../escape", user_id=ann)
    theirs.chat("feishu-stranger").turn("Whose?", "Nobody's.")
    (taken := theirs.chat(ann)).turn("Mine", "Yes.")
    await (await server.client()).threads.create(thread_id=taken.id)
    theirs.write(f"users/{ann}/agents/broken/config.yaml", "tool_groups: [web")
    theirs.write(f"users/{ann}/agents/helper/SOUL.md", "Theirs.")
    theirs.write(f"users/{ann}/agents/__default__/facts/00/bad.md", "No front matter.")
    theirs.write(f"users/{ann}/memory.json", "{")
    theirs.write(f"users/{ann}/USER.md", "About me.")
    theirs.fact(ann, "Sure.", confidence=1), theirs.fact(ann, "Unsure.", confidence=0.5)
    (theirs.skill(ann, "broken") / "SKILL.md").write_text("Just text.")
    theirs.skill(ann, "sound")
    theirs.schedule(ann, "wrong", schedule_spec={"cron": "61 * * * *"})
    theirs.schedule(ann, "orphan", assistant_id="broken")
    theirs.schedule(ann, "past", schedule_type="once", schedule_spec={"run_at": "2026-01-05T10:00:00"})
    user = await logged_in(server, known.email)
    await user.call("POST", "/agents", {"name": "helper", "soul": "Ours."})
    server.configure(memory={"max_facts": 1})

    done = run_import(server.folder, theirs, status=1)
    assert counts(done) == {
        "accounts": (3, 0, 1), "agents": (1, 0, 1), "skills": (1, 0, 1), "memory facts": (1, 0, 3),
        "chats": (3, 0, 5), "schedules": (0, 0, 3),
    }  # fmt: skip
    owner = known.email.upper()
    for expected in (
        r"Account no address\x1b[2J: email: expected an address",
        f"Account {owner}: Sika has this account",
        f"Account {theirs.email(lost)}: it has no password",
        f"Account {theirs.email(signs_on)}: it signs on through `work`",
        f"Chat {odd['pickled'].id} of {owner}: a checkpoint is stored as pickle",
        f"Chat {odd['cut'].id} of {owner}: a checkpoint is damaged",
        f"Chat {taken.id} of {owner}: Sika has another chat with this id",
        f"Chat ../../escape of {owner}: thread_id:",
        "of user feishu-stranger: its owner has no account",
        "message odd is damaged",
        "links and special files are left: outputs/link, uploads/pipe",
        f"Agent broken of {owner}: ParserError",
        "so it is called helper-2",
        f"Skill broken of {owner}: line 1: expected `name:`",
        "facts/00/bad.md: expected front matter",
        "memory.json: JSONDecodeError",
        "the memory is full",
        "schedule: bad minute",
        "its agent broken is not in Sika",
        "at a time that is past",
        f"users/{ann}/USER.md",
    ):
        assert expected in done.stdout, done.stdout
    assert not marker.exists()
    assert (await server.browser().log_in(known.email, "their password")).status_code == 401
    assert (await (await logged_in(server, known.email)).call("GET", "/v1/auth/me"))["system_role"] == "user"
    for chat in whole.values():
        assert await shown(user, chat) == [*(f"{c}{n}" for n in range(3) for c in "QAqa"), "Last", "End"]
    assert await shown(user, odd["calling"]) == ["Harmless"]
    assert [path.name for path in server.user_data(whole["full"].id).glob("*/*")] == ["kept", "kept"]
    assert [fact["content"] for fact in (await user.call("GET", "/memory"))["facts"]] == ["Sure."]
    assert (await user.call("GET", "/agents/helper"))["soul"] == "Ours."

    theirs.write(f"users/{ann}/agents/broken/config.yaml", "tool_groups: [web]")
    mended = counts(run_import(server.folder, theirs, status=1))
    assert (mended["agents"], mended["schedules"]) == ((1, 1, 0), (1, 0, 2))


@pytest.mark.slow
@pytest.mark.both_backends
async def test_a_killed_import_goes_on_and_a_later_one_adds_what_is_new(own_server, model, theirs, tmp_path):
    """The home is that of one person, who ran DeerFlow with its logins off."""
    chats = [theirs.chat("default", f"Chat {number}", agent_name="scribe") for number in range(3)]
    turns = dict(zip(chats, (2, 55, 2), strict=True))
    theirs.write("agents/scribe/SOUL.md", "From before there were accounts.")
    for chat in chats:
        chat.file("outputs/notes.txt", chat.id)
        for number in range(turns[chat]):
            chat.turn(f"Q{number}", f"A{number}")
    server, log = own_server(arguments=["--no-auth"]), tmp_path / "import.log"
    arguments = ["import", "deerflow", str(tmp_path / "checkout")]
    process = Forked(arguments, tmp_path, clean_environment(), stdout=log, stderr=log)
    wait_until(lambda: len([*server.home.glob("users/*/threads/*/*/outputs/notes.txt")]) > 1)
    process.send_signal(signal.SIGSTOP)
    assert "Another import" in run_import(tmp_path, theirs, status=1).stderr
    process.send_signal(signal.SIGKILL)
    process.wait(30)
    assert server.sql("SELECT count(*) FROM threads WHERE visibility = 'temporary'") == [(1,)]
    assert counts(run_import(tmp_path, theirs))["chats"] == (2, 1, 0)

    chats[0].turn("Q2", "A2")
    turns[chats[0]] += 1
    chats[0].file("outputs/more.txt", "More.")
    http = server.start().browser()
    assert "stop Sika's server" in run_import(tmp_path, theirs).stdout
    server.stop()
    theirs.close()
    before = theirs.fingerprint()
    assert counts(run_import(tmp_path, theirs))["chats"] == (1, 2, 0)
    assert theirs.fingerprint() == before
    server.start()
    for chat in chats:
        said = [f"{c}{n}" for n in range(turns[chat]) for c in "QA"]
        rows = (await http.get(f"/threads/{chat.id}/messages", params={"limit": 200})).json()
        assert [row["content"]["content"] for row in rows] == said
        agent, script = (
            (await http.get(f"/threads/{chat.id}")).json()["metadata"]["assistant_id"],
            model.script(),
        )
        run = await http.post(
            f"/threads/{chat.id}/runs/wait", json={"assistant_id": agent, "input": script.input}
        )
        assert contents(run.json()) == [*said, script.text, "Hello."]
        assert "before there were accounts" in script.system()
        assert (server.user_data(chat.id) / "outputs/notes.txt").read_text() == chat.id
    assert (server.user_data(chats[0].id) / "outputs/more.txt").read_text() == "More."


async def test_a_login_that_replaces_a_hash_undoes_no_change_of_password(tmp_path):
    async with Database.open(tmp_path, DatabaseSettings()) as database:
        accounts, old = Accounts(database), hashed(PASSWORD)
        user = await database.write(users.add, new_user("ann@example.com", is_admin=False), old)
        new = await accounts.upgrade_hash(user.user_id, PASSWORD, old)
        # Each of these is a login that checked the old hash, and was overtaken.
        assert await accounts.upgrade_hash(user.user_id, PASSWORD, old) == new != old
        await accounts.change(user.user_id, by="an admin", password="another password")
        assert await accounts.upgrade_hash(user.user_id, PASSWORD, old) == old
        stored = await database.read(users.password_hash_of, user.user_id)
        assert await accounts.passwords.matches("another password", stored)


def test_a_wrong_source_or_home_is_refused_and_nothing_is_made(theirs, tmp_path):
    theirs.chat(theirs.user(hashed(PASSWORD))).turn("Hello", "Hi.")
    (text := tmp_path / "text.db").write_text("Not a database, but long enough to be taken for one.")
    before, source = theirs.fingerprint(), str(theirs.folder)
    for arguments, expected in (
        (["missing"], "missing is not a folder"),
        (["."], "There is no data/deerflow.db in"),
        ([source, "--database", str(text)], "text.db: file is not a database"),
        ([source, "--home", f"{source}/.sika"], "overlaps with DeerFlow's"),
    ):
        refused = run_cli(tmp_path, "import", "deerflow", *arguments)
        assert (refused.returncode, expected in refused.stderr) == (1, True), refused.stderr
    (tmp_path / "config.yaml").write_text("retention: {thread_days: 1}")
    assert "`retention.thread_days` would delete it" in run_import(tmp_path, theirs, "--dry-run").stdout
    assert (theirs.fingerprint(), (tmp_path / ".sika").exists()) == (before, False)
