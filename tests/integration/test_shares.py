"""Links to chats: what they hold, who can open them, and how they end."""

import json

import httpx
import pytest
from support import documents
from support.chat import Chat
from support.knowledge import User
from support.scripted_model import Reply
from support.web import OUTPUTS, handing_over

from sika.config.settings import DatabaseSettings
from sika.storage import shares
from sika.storage.database import Database

pytestmark = pytest.mark.both_backends

PAGE = '<link rel="stylesheet" href="site.css"><img src="../uploads/logo.png"><a href="notes.txt">Notes</a>'
GUESTS = """
from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
async def authenticate(authorization):
    if authorization != "Guest":
        raise Auth.exceptions.HTTPException(403, "Guests only.")
    return "ada"
"""


@pytest.fixture
async def owner(server):
    return await User.new(server)


@pytest.fixture
async def reader(server):
    return await User.new(server)


@pytest.fixture
async def stranger(server):
    async with httpx.AsyncClient(base_url=server.url) as http:
        yield http


async def link_to(user, chat, **body):
    return "/shares/" + (await user.call("POST", f"/threads/{chat.id}/shares", body or None))["share_id"]


async def copy_of(user, link):
    return Chat(user.client, (await user.call("POST", f"{link}/copy"))["thread_id"])


def bytes_under(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


async def test_neither_a_link_nor_its_copy_holds_anything_private(server, model, owner, reader):
    """Each private thing has the word `secret` in it, and reaches the chat as it does in real use."""
    await owner.call("POST", "/memory/facts", {"content": "A secret fact."})
    project_id = await owner.project(("plan.txt", b"A secret plan."), instructions="A secret rule.")
    await owner.chat("A secret hotel.")
    await owner.indexed()
    chat = await owner.chat(project_id=project_id, note="secret")
    await chat.upload(("data.txt", b"A secret upload."))
    await owner.call("POST", f"/threads/{chat.id}/uploads?draft=true", files={"files": ("d.txt", b"secret")})
    reading = ("read_file", {"path": "/mnt/project/plan.txt"})
    part = model.script(Reply(calls=[reading]), *handing_over({"part.txt": "A part."}), "A secret report.")
    calls = [
        ("remember", {"fact": "A new secret."}),
        ("remember", {}),
        ("search_knowledge", {"query": "hotel"}),
        reading,
        ("write_file", {"path": f"{OUTPUTS}/scratch.txt", "content": "A secret draft."}),
        ("task", {"prompt": f"A secret brief. {part.text}"}),
    ]
    script = model.script(
        Reply("Looking.", calls=calls, deltas=[{"reasoning_content": "A secret thought."}]),
        "Done. ![a](/mnt/project/plan.txt) ![b](scratch.txt)",
    )
    question = {
        "role": "user",
        "content": script.text,
        "additional_kwargs": {"files": [{"filename": "data.txt"}]},
    }
    await chat.client.runs.wait(chat.id, "lead_agent", input={"messages": [question]})
    state = str(await chat.state())
    assert [
        kind for kind in ("fact", "hotel", "plan", "report", "thought") if f"secret {kind}" not in state
    ] == []

    link = await link_to(owner, chat)
    await chat.say(model.script("A secret answer.", text="A secret question."))
    shared = await reader.call("GET", link)
    assert [
        [each[key] for key in ("text", "attachments", "steps", "files")] for each in shared["messages"]
    ] == [
        [script.text, ["data.txt"], [], []],
        ["Looking.", [], ["search_knowledge", "read_file", "write_file", "task"], [f"{OUTPUTS}/part.txt"]],
        [script.replies[1], [], [], []],
    ]
    assert (shared["owner"], shared["thread_id"]) == (owner.account.email, None)
    for path in (
        "mnt/project/plan.txt",
        "mnt/user-data/uploads/data.txt",
        "mnt/user-data/outputs/scratch.txt",
        "mnt/user-data/..%2F..%2F..%2Fuser-data/uploads/data.txt",
    ):
        assert (await reader.http.get(f"{link}/artifacts/{path}")).status_code in (404, 422)

    copy = await copy_of(reader, link)
    assert await copy.call(model, "read_file", path=f"{OUTPUTS}/part.txt") == "A part."
    await copy.say(going_on := model.script())
    assert "Looking." in str(going_on.requests)
    thread = await reader.client.threads.get(copy.id)
    assert (thread["title"], "project_id" in thread["metadata"]) == (shared["title"], False)
    assert "secret" not in str([shared, thread, await reader.client.threads.get_history(copy.id, limit=100)])
    assert "secret" not in str(going_on.requests)
    assert b"secret" not in bytes_under(server.home / "users" / reader.account.id)


async def test_files_and_pictures_stay_as_they_stood(server, model, owner, reader, stranger):
    chat = await owner.chat()
    await chat.upload(("logo.png", b"Logo"))
    outputs = server.user_data(chat.id) / "outputs"
    made = {
        "a.pdf": documents.pdf("Totals."),
        "site.css": b"p {}",
        "notes.txt": b"No",
        "gone.txt": b"",
        "fig.png": b"Fig",
    }
    for name, content in made.items():
        (outputs / name).write_bytes(content)
    for drawing in (b"First", b"Second"):
        (outputs / "chart.png").write_bytes(drawing)
        await chat.say(model.script("![Chart](chart.png)"))
    presenting = ("present_files", {"filepaths": [f"{OUTPUTS}/a.pdf", "../outputs/gone.txt"]})
    writing = handing_over({"page.html": PAGE, "报告.md": "![](fig.png)"})
    await chat.say(model.script(*writing, Reply(calls=[presenting]), "Here."))
    (outputs / "gone.txt").unlink()
    (outputs / "gone.txt").symlink_to(server.config_file)

    link = await link_to(owner, chat)
    for path in outputs.iterdir():
        path.unlink()
    shared = await reader.call("GET", link)
    names = ["a.pdf", "chart.png", "fig.png", "page.html", "site.css", "报告.md"]
    assert shared["files"] == [f"{OUTPUTS}/{name}" for name in names]
    assert shared["messages"][-2]["files"] == [f"{OUTPUTS}/a.pdf"]
    assert "Totals." in (await reader.call("GET", f"{link}/previews/text{OUTPUTS}/a.pdf"))["markdown"]
    frame = (await reader.call("POST", f"{link}/previews/frame{OUTPUTS}/page.html"))["url"]
    assert (await stranger.get(frame.replace("page.html", "site.css"))).text == "p {}"
    copy = await copy_of(reader, link)
    for holder in (link, f"/threads/{copy.id}"):
        charts = [f"chart.png?message={shared['messages'][place]['id']}" for place in (1, 3)]
        got = [
            (await reader.http.get(f"{holder}/artifacts{OUTPUTS}/{name}")).text
            for name in [*charts, "page.html"]
        ]
        assert got == ["First", "Second", PAGE]

    await owner.call("DELETE", link)
    assert [(await reader.http.get(link)).status_code, (await stranger.get(frame)).status_code] == [404, 404]
    assert not bytes_under(outputs.parents[1] / "shares")
    assert (await reader.http.get(f"/threads/{copy.id}/artifacts{OUTPUTS}/fig.png")).text == "Fig"
    for event in ("share_created", "share_copied", "share_revoked"):
        assert f'{event} {{"share": "{shared["share_id"][:8]}", "thread_id": "{chat.id}"' in server.log
    assert shared["share_id"] not in server.log


async def test_a_link_holds_one_branch_with_its_questions_and_answers(model, owner, reader):
    chat = await owner.chat()
    asking = Reply(calls=[("ask_clarification", {"question": "Which year?"})])
    await chat.say(first := model.script(asking, "Noted."))
    await chat.say(command={"resume": "2026"})
    fork = (await chat.state())["checkpoint_id"]
    kept = model.script(*handing_over({"mine.txt": "Mine.", "both.txt": "Mine."}), asking)
    await chat.say(kept)
    await chat.say(answer := model.script("Fine."))
    (kept_id,) = [message["id"] for message in await chat.messages() if message["content"] == kept.text]
    await chat.say(model.script(*handing_over({"both.txt": "Other."}), "Other."), checkpoint_id=fork)
    await owner.call("POST", f"/threads/{chat.id}/branches/switch", {"message_id": kept_id})

    shared = await reader.call("GET", await link_to(owner, chat))
    assert [message["text"] for message in shared["messages"]] == [
        *(first.text, "Which year?", "2026", "Noted."),
        *(kept.text, "", "Which year?", answer.text, "Fine."),
    ]
    assert shared["files"] == [f"{OUTPUTS}/mine.txt"]


async def test_a_public_link_works_only_while_an_admin_allows_it(
    server, model, http, owner, reader, stranger
):
    chat = await owner.chat()
    await chat.say(model.script(*handing_over({"page.html": "Hi."}), "Here."))
    refused = await owner.http.post(f"/threads/{chat.id}/shares", json={"public": True})
    assert (refused.status_code, refused.json()["code"]) == (403, "public_links_off")
    (await http.put("/config/sharing", json={"allow_public_links": True})).raise_for_status()
    link = await link_to(owner, chat, public=True)
    frame = (await stranger.post(f"/api{link}/previews/frame{OUTPUTS}/page.html")).json()["url"]
    shared = (await stranger.get(f"/api{link}", headers={"Cookie": "access_token=expired"})).json()
    assert (shared["owner"], shared["thread_id"], shared["messages"][-1]["text"]) == (None, None, "Here.")
    assert (await stranger.get(frame)).text.startswith("Hi.")

    (await http.put("/config/sharing", json={"allow_public_links": False})).raise_for_status()
    assert [(await stranger.get(url)).status_code for url in (f"/api{link}", frame)] == [401, 404]
    assert (await reader.http.get(link)).status_code == 200
    assert 'sharing_changed {"allow_public_links": false' in server.log


async def test_a_link_belongs_to_its_thread(server, model, owner, reader):
    chat, other = await owner.chat(), await owner.chat("Hi.")
    await chat.say(model.script(*handing_over({"a.txt": "A."}), "Here."))
    links = [await link_to(owner, each) for each in (chat, chat, other)]
    folder = server.user_data(chat.id).parent
    assert "not in /mnt/user-data" in await chat.call(model, "ls", path="/mnt/user-data/../shares")
    twin = (await owner.client.threads.copy(chat.id))["thread_id"]
    assert [path.name for path in server.user_data(twin).parent.iterdir()] == ["user-data"]

    async def listed(user, route=""):
        return [
            f"/shares/{each['share_id']}" for each in (await user.call("GET", f"{route}/shares"))["shares"]
        ]

    assert (await listed(owner), await listed(reader)) == (links[::-1], [])
    assert [await listed(owner, f"/threads/{id_}") for id_ in (other.id, twin)] == [links[2:], []]
    async with Database.open(server.home, DatabaseSettings(**server.backend.get("database", {}))) as database:
        assert sorted(await database.read(shares.shared_thread_ids, owner.account.id)) == sorted(
            [chat.id, other.id]
        )

    await owner.client.threads.delete(chat.id)
    await owner.client.threads.create(thread_id=chat.id)
    assert [(await reader.http.get(link)).status_code for link in links] == [404, 404, 200]
    assert not folder.exists()


@pytest.mark.sqlite_only
async def test_a_refused_link_leaves_nothing(server, model, owner):
    server.configure(sharing={"max_bytes": 10, "max_links": 1})
    chat = await owner.chat()

    async def refusal(**body):
        return (await owner.http.post(f"/threads/{chat.id}/shares", json=body)).json()["code"]

    link = await link_to(owner, chat)
    assert (await refusal(), await refusal(public="yes")) == ("too_many_shares", "bool_type")
    assert await (await copy_of(owner, link)).messages() == []
    await owner.call("DELETE", link)
    last = Reply(["Here", "."], pause_after=1)
    run_id = await chat.start(model.script(*handing_over({"a.txt": "Small.", "b.txt": "Too large."}), last))
    assert await refusal() == "thread_busy"
    last.resume.set()
    await chat.join(run_id)
    assert await refusal() == "share_too_large"
    assert (await owner.call("GET", "/shares"))["shares"] == []
    assert not bytes_under(server.user_data(chat.id).parent / "shares")


@pytest.mark.sqlite_only
async def test_a_frame_ends_with_its_readers_right(owner, reader, stranger):
    project_id = await owner.project(("page.html", b"Hi."))
    await owner.share(project_id, reader)
    frame = (await reader.call("POST", f"/projects/{project_id}/previews/frame/mnt/project/page.html"))["url"]
    assert (await stranger.get(frame)).status_code == 200
    await owner.call("DELETE", f"/projects/{project_id}/members/{reader.account.id}")
    assert (await stranger.get(frame)).status_code == 404


@pytest.mark.slow
@pytest.mark.sqlite_only
async def test_a_guest_of_an_authenticator_reads_only_public_links(own_server, tmp_path):
    (tmp_path / "guests.py").write_text(GUESTS)
    project = {"dependencies": ["."], "graphs": {}, "auth": {"path": "./guests.py:auth"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(project))
    arguments = ["--graphs", "langgraph.json"]
    server = own_server(arguments=arguments, sharing={"allow_public_links": True}).start()
    owner = await User.new(server)
    chat = await owner.chat("Hi.")
    private, public = await link_to(owner, chat), await link_to(owner, chat, public=True)
    async with server.browser(Authorization="Guest") as guest:
        own = (await guest.post("/threads")).json()["thread_id"]
        assert (await guest.post(f"/threads/{own}/shares")).status_code == 403
        assert (await guest.get(private)).status_code == 403
        assert (await guest.get(public)).json()["owner"] is None
    async with server.browser() as refused:
        assert [(await refused.get(link)).status_code for link in (private, public)] == [403, 200]
