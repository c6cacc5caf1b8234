"""When a user leaves, their work can be exported or handed on, and what they shared stays."""

import io
import json
import zipfile

import pytest
from support.chat import AGENT, Chat, contents
from support.knowledge import User
from support.scripted_model import Reply, words
from support.server import PASSWORD, eventually
from support.web import OUTPUTS, handing_over

pytestmark = pytest.mark.both_backends

USERS = "/v1/auth/users"


@pytest.fixture
async def leaver(server, model):
    """Has a chat with a file, a project with a file, an agent, a schedule and a fact."""
    user = await User.new(server)
    user.chat = await Chat.open(user.client)
    await user.http.post(f"/threads/{user.chat.id}/uploads", files={"files": ("预算.txt", b"Forty-two.")})
    await user.chat.say(model.script("Quinces are ripe."))
    user.project = f"/projects/{(await user.call('POST', '/projects', {'name': 'Orchard'}))['project_id']}"
    await user.http.post(f"{user.project}/uploads", files={"files": ("plan.txt", b"Plant pears.")})
    await user.call("POST", "/agents", {"name": "gardener"})
    await user.client.crons.create(AGENT, schedule="0 0 1 1 *", input=model.script().input)
    await user.call("POST", "/memory/facts", {"content": "Likes rye."})
    return user


async def test_an_export_holds_all_of_it_and_memory_only_for_its_user(server, http, leaver):
    own = zipfile.ZipFile(io.BytesIO((await leaver.http.get("/v1/auth/me/export")).content))
    chat, path = f"chats/{leaver.chat.id}", f"{USERS}/{leaver.account.id}/export"
    assert contents(json.loads(own.read(f"{chat}/chat.json"))) == await leaver.chat.contents()
    assert own.read(f"{chat}/uploads/预算.txt") == b"Forty-two."
    assert own.read(f"{leaver.project[1:]}/uploads/plan.txt") == b"Plant pears."
    for name, text in (("agents", b"gardener"), ("schedules", b"0 0 1 1 *"), ("memory", b"Likes rye.")):
        assert text in own.read(f"{name}.json")

    admins = zipfile.ZipFile(io.BytesIO((await http.get(path)).content))
    assert {*own.namelist()} - {*admins.namelist()} == {"memory.json"}
    assert server.log.count(f'work_exported {{"user": "{leaver.account.email}"') == 2


async def test_a_transfer_gives_all_of_it_to_someone_who_can_go_on(server, http, model, leaver):
    heir, path = await User.new(server), f"{USERS}/{leaver.account.id}/transfer"
    await heir.call("POST", "/agents", {"name": "gardener"})
    await leaver.chat.follow(
        await leaver.chat.start(model.script(Reply(words(9), pause_after=2))), until="w1"
    )
    assert (await http.post(path, json={"to_user_id": leaver.account.id})).status_code == 422
    given = (await http.post(path, json={"to_user_id": heir.account.id})).json()
    assert given == {"threads": 1, "projects": 1, "schedules": 1, "agents": 1, "skills": 0}
    assert f'work_transferred {{"user": "{leaver.account.email}", "to": "{heir.account.email}"' in server.log
    for gone in (f"/threads/{leaver.chat.id}", leaver.project):
        assert (await leaver.http.get(gone)).status_code == 404
    assert (await http.delete(f"{USERS}/{leaver.account.id}")).status_code == 204

    chat = Chat(heir.client, leaver.chat.id)
    script = model.script(Reply(calls=[("read_file", {"path": "/mnt/user-data/uploads/预算.txt"})]), "Read.")
    said = contents(await chat.say(script))
    assert (said[1], "Forty-two." in said[-2]) == ("Quinces are ripe.", True)
    assert len(await heir.client.runs.list(chat.id)) == 3
    assert (
        await heir.http.get(f"{leaver.project}/artifacts/mnt/project/plan.txt")
    ).content == b"Plant pears."
    assert len((await heir.call("GET", "/agents"))["agents"]) == 2
    (cron,) = await heir.client.crons.search()
    assert (cron["enabled"], cron["last_error_code"]) == (False, "schedule_handed_on")
    assert (await heir.call("GET", "/memory"))["facts"] == []

    async def is_found():
        return (await heir.call("POST", "/search", {"query": "quinces"}))["results"]

    await eventually(is_found)


async def test_deleting_a_user_hands_on_only_what_they_shared(server, http, model, leaver):
    reader, heir = await User.new(server), await User.new(server)
    await leaver.call("POST", f"{leaver.project}/members", {"email": reader.account.email, "role": "reader"})
    await leaver.call("POST", "/projects", {"name": "Private"})
    await (await Chat.open(leaver.client)).say(model.script("Private."))
    link = f"/shares/{(await leaver.call('POST', f'/threads/{leaver.chat.id}/shares'))['share_id']}"
    assert (await http.delete(f"{USERS}/{leaver.account.id}?to_user_id=nobody")).status_code == 404
    assert (await leaver.http.get(leaver.project)).is_success
    assert (await http.delete(f"{USERS}/{leaver.account.id}?to_user_id={heir.account.id}")).status_code == 204
    assert (
        await reader.http.get(f"{leaver.project}/artifacts/mnt/project/plan.txt")
    ).content == b"Plant pears."
    assert [(each["name"], each["role"]) for each in (await heir.call("GET", "/projects"))["projects"]] == [
        ("Orchard", "owner")
    ]
    assert "Quinces are ripe." in (await reader.http.get(link)).text
    (kept,) = await heir.client.threads.search()
    assert contents(kept["values"])[1:] == ["Quinces are ripe."]
    assert (await heir.call("GET", "/agents"))["agents"] == []


async def test_a_deleted_users_links_bring_their_heir_nothing_that_was_not_shared(
    server, http, model, leaver
):
    reader, heir, links = await User.new(server), await User.new(server), []
    for draft in ("First draft.", "Second draft."):
        await leaver.chat.say(model.script(*handing_over({"report.md": draft}), "Here."))
        links.append((await leaver.call("POST", f"/threads/{leaver.chat.id}/shares"))["share_id"])
    await leaver.chat.say(last := model.script("Said later."))
    assert "Likes rye." in str(last.requests)
    (await http.delete(f"{USERS}/{leaver.id}?to_user_id={heir.id}")).raise_for_status()

    files = [f"/shares/{link}/artifacts{OUTPUTS}/report.md" for link in links]
    assert [(await reader.http.get(path)).text for path in files] == ["First draft.", "Second draft."]
    (kept,) = await heir.client.threads.search()
    chat, script = Chat(heir.client, kept["thread_id"]), model.script()
    await chat.say(script)
    seen = str([script.requests, await heir.client.threads.get_history(chat.id, limit=100)])
    assert [text in seen for text in ("Quinces", "Likes rye.", "Said later.")] == [True, False, False]
    assert (await heir.call("GET", f"/threads/{chat.id}/uploads/list"))["files"] == []
    assert (await heir.http.get(f"/threads/{chat.id}/artifacts{OUTPUTS}/report.md")).text == "Second draft."
    await heir.call("DELETE", f"/shares/{links[0]}")
    assert [(await reader.http.get(path)).status_code for path in files] == [404, 200]


@pytest.mark.parametrize("revokes", [False, True])
async def test_a_password_change_revokes_tokens_on_request(server, revokes):
    user = await User.new(server)
    change = {"current_password": PASSWORD, "new_password": PASSWORD * 2, "revoke_tokens": revokes}
    await user.call("POST", "/v1/auth/change-password", change)
    assert (await user.http.get("/v1/auth/me")).status_code == (401 if revokes else 200)
