"""Every later version opens the homes that tests/homes/make.py wrote. Mend the code, never an archive."""

import tarfile

import pytest
from langgraph_sdk.errors import NotFoundError
from support.chat import Chat, contents
from support.homes import ADA, BOB, CY, HOMES, LOGBOOK, LONG_TURNS, REPORT, SALES, SKILL, TODOS
from support.knowledge import User
from support.scripted_model import Reply, text_of
from support.server import run_cli

from sika.storage.home import server_lock
from sika.storage.migrations import REVISION

pytestmark = pytest.mark.sqlite_only

VERSIONS = ["0.1.0", "0.2.0"]


def in_place(archive, home):
    """As after an upgrade, when the server is the first to see the old files."""
    with tarfile.open(archive) as tar:
        tar.extractall(home.parent, filter="data")
    home.with_name("home").rename(home)


def restored(archive, home):
    result = run_cli(home.parent, "restore", str(archive))
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("bring", [in_place, pytest.param(restored, marks=pytest.mark.slow)])
@pytest.mark.parametrize("version", VERSIONS)
async def test_an_old_home_opens_whole(own_server, model, version, bring):
    server = own_server(middleware={"approval": {"tools": "str_replace"}})
    bring(HOMES / f"{version}.tar.gz", server.home)
    server.start()
    await check_logins(server)
    async with await server.client(ADA.token) as ada, await server.client(BOB.token) as bob:
        await check_threads(ada, bob)
        await check_conversation(Chat(ada, "sales"), version)
        await check_files(ada.http.client)
        await check_search(User(ADA, await server.http(ADA.token), ada))
        await check_store(ada, bob)
        await check_assistant_and_cron(ada, bob, model)
        await check_long_thread(Chat(bob, "long"), model)
        await check_pauses(Chat(ada, "approval"), Chat(bob, "question"), model)
        await check_new_turn(Chat(ada, "sales"), model, version)
        if version != "0.1.0":
            cy = User(CY, await server.http(CY.token), await server.client(CY.token))
            await check_knowledge(cy, User(BOB, bob.http.client, bob))
            await check_team(cy)
            await check_branches(cy)
            await check_long_result(cy)


def test_a_command_upgrades_nothing_under_an_older_server(own_server):
    server = own_server()
    in_place(HOMES / "0.1.0.tar.gz", server.home)
    revision = "SELECT version_num FROM alembic_version"
    with server_lock(server.home):  # as that server holds it
        refused = run_cli(server.folder, "token", "create", ADA.email)
    assert (refused.returncode, "Stop it first" in refused.stderr) == (1, True)
    assert "the next start upgrades it" in run_cli(server.folder, "doctor").stdout
    assert server.sql(revision) == [("6",)]
    assert run_cli(server.folder, "token", "create", ADA.email).returncode == 0
    assert server.sql(revision) == [(REVISION,)]


async def test_the_first_search_status_of_a_moved_home_counts_its_files(own_server):
    server = own_server()
    in_place(HOMES / "0.2.0.tar.gz", server.home)
    server.start()
    async with await server.client(ADA.token) as ada:
        await check_search(User(ADA, ada.http.client, ada))


async def check_logins(server):
    for user, role in ((ADA, "admin"), (BOB, "user")):
        async with server.browser() as browser:
            assert (await browser.log_in(user.email, user.password)).is_success
            me = await browser.me()
            assert (me["email"], me["system_role"]) == (user.email, role)


async def check_threads(ada, bob):
    async def listed(client):
        threads = await client.threads.search()
        return {thread["thread_id"]: (thread["values"]["title"], thread["status"]) for thread in threads}

    assert await listed(ada) == {
        "sales": ("Harbour sales", "idle"),
        "approval": ("Edit the file.", "interrupted"),
    }
    assert await listed(bob) == {"question": ("Plan a trip.", "interrupted"), "long": ("Question 0.", "idle")}
    assert (await ada.threads.get("sales"))["metadata"]["project"] == "harbour"
    for client, anothers in ((ada, "long"), (bob, "sales")):
        with pytest.raises(NotFoundError):
            await client.threads.get_state(anothers)


async def check_conversation(chat, version):
    hint = "" if version == "0.1.0" else " To give it to the user, call present_files."
    first_turn = ["Report on the sales.", "", f"Wrote {REPORT}.{hint}", "", "The user now has 1 file(s)."]
    said = [*first_turn, "Here is the report.", "谢谢", "不客气"]
    values = await chat.values()
    assert (contents(values), values["artifacts"]) == (said, [REPORT])
    assert values["messages"][1]["tool_calls"][0]["args"] == {"path": REPORT, "content": "# Sales\n"}

    history = await chat.client.threads.get_history(chat.id, limit=100)
    assert {tuple(contents(state["values"])) for state in history} == {
        tuple(said[:count]) for count in range(len(said) + 1)
    }
    runs = await chat.client.runs.list(chat.id)
    assert [(run["status"], run["llm_call_count"]) for run in runs] == [("success", 1), ("success", 3)]

    rows = await chat.client.http.get(f"/threads/{chat.id}/messages")
    assert [row["content"]["content"] for row in rows] == said
    assert (rows[-1]["feedback"]["rating"], rows[-1]["feedback"]["comment"]) == (1, "Polite.")


async def check_files(http):
    async def download(path):
        return (await http.get(f"/threads/sales/artifacts{path}")).raise_for_status()

    (upload,) = (await http.get("/threads/sales/uploads/list")).json()["files"]
    assert (upload["filename"], upload["conversion"]) == (SALES.name, "done")
    assert (await download(upload["path"])).content == SALES.read_bytes()
    assert "| North | 120 |" in (await download(upload["markdown_path"])).text
    assert (await download(REPORT)).text == "# Sales\n"


async def check_search(ada):
    await ada.indexed()
    assert (await ada.snippets("客气"))[0] == "不客气"
    assert "upload" in [result["kind"] for result in await ada.search("north")]


async def check_store(ada, bob):
    assert (await ada.store.get_item(["notes"], "colour"))["value"] == {"likes": "green"}
    assert (await bob.store.search_items(["notes"]))["items"] == []


async def check_assistant_and_cron(ada, bob, model):
    (pirate,) = await ada.assistants.search(name="Pirate")
    versions = await ada.assistants.get_versions(pirate["assistant_id"])
    assert [each["context"]["soul"] for each in versions] == ["Speak like a pirate.", "Speak like a sailor."]
    await ada.runs.wait(None, pirate["assistant_id"], input=(script := model.script()).input)
    assert "Speak like a pirate." in script.system()

    (cron,) = await ada.crons.search()
    assert (cron["assistant_id"], cron["enabled"]) == (pirate["assistant_id"], False)
    assert contents(cron["payload"]["input"]) == ["Happy new year."]
    # Enabling vets the stored request, as a tick does. Nine in Berlin is eight in UTC.
    assert "-01-01T08:00" in (await ada.crons.update(cron["cron_id"], enabled=True))["next_run_date"]
    assert await bob.assistants.search(name="Pirate") == await bob.crons.search() == []

    await ada.assistants.delete(pirate["assistant_id"])
    (cron,) = await ada.crons.search()
    assert (cron["enabled"], cron["last_error_code"]) == (False, "assistant_deleted")


async def check_long_thread(chat, model):
    said = [text for turn in range(LONG_TURNS) for text in (f"Question {turn}.", f"Answer {turn}.")]
    assert await chat.contents() == said
    assert contents(await chat.say(script := model.script("More."))) == [*said, script.text, "More."]


async def check_pauses(approval, question, model):
    (waiting,) = (await approval.state())["interrupts"]
    assert waiting["value"]["action_requests"][0]["name"] == "str_replace"
    run_id = await approval.start(command={"resume": {"decisions": [{"type": "approve"}]}})
    _, _, wrote, replaced, answer = contents(await approval.join(run_id))
    assert (wrote.split()[0], replaced.split()[0], answer) == ("Wrote", "Replaced", "Hello.")
    assert ((await approval.run(run_id))["status"], await approval.status()) == ("success", "idle")
    assert await approval.call(model, "read_file", path="a.txt") == "two"

    (waiting,) = (await question.state())["interrupts"]
    assert waiting["value"]["question"] == "Where to?"
    answered = contents(await question.say(command={"resume": "Oslo"}))
    assert (answered[2:], await question.status()) == (["The user answered: Oslo", "Hello."], "idle")


async def check_new_turn(chat, model, version):
    before = await chat.contents()
    script = model.script(Reply(calls=[("read_file", {"path": f"../uploads/{SALES.name}"})]), "North leads.")
    *earlier, _, _, table, answer = contents(await chat.say(script))
    assert (earlier, "| North | 120 |" in table, answer) == (before, True, "North leads.")
    _, *remembered, asked = script.requests[0]["messages"]
    sent = [*map(text_of, remembered)]
    if version == "0.1.0":  # It did not store what the model was told of an upload.
        assert "from earlier" in text_of(asked)
    else:
        notice, _, sent[0] = sent[0].rpartition("\n\n")
        assert SALES.name in notice
    assert sent == before


async def check_knowledge(cy, bob):
    (project,) = (await bob.call("GET", "/projects"))["projects"]
    assert (project["instructions"], project["role"]) == ("Be exact.", "reader")
    await bob.indexed()
    assert (await bob.snippets("berth"))[0] == "A berth costs nine crowns."
    assert [fact["content"] for fact in (await cy.call("GET", "/memory"))["facts"]] == ["Sails on Sundays."]
    (skill,) = (await cy.call("GET", "/user-skills"))["skills"]
    assert (await cy.call("GET", f"/user-skills/{skill['skill_id']}"))["content"] == SKILL


async def check_team(cy):
    assert "Crew" in [group["name"] for group in await cy.call("GET", "/groups")]
    assert [budget["amount"] for budget in (await cy.call("GET", "/budgets"))["budgets"]] == [10**9]
    (link,) = (await cy.call("GET", "/shares"))["shares"]
    assert "Nine crowns." in str((await cy.call("GET", f"/shares/{link['share_id']}"))["messages"])


async def check_branches(cy):
    chat, start = Chat(cy.client, "berth"), ["Is there a berth?", "Yes."]
    assert await chat.contents() == [*start, "How much?", "Nine crowns."]
    (fork,) = await cy.call("GET", "/threads/berth/branches")
    await cy.call("POST", "/threads/berth/branches/switch", {"message_id": fork["message_ids"][0]})
    values = await chat.values()
    assert (contents(values), values["todos"]) == ([*start, "Where?", "Pier one."], TODOS)


async def check_long_result(cy):
    rows = await cy.call("GET", "/threads/logbook/messages")
    assert [row["content"]["content"] for row in rows[-2:]] == [LOGBOOK, "Kept."]
