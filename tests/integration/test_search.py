"""Search over messages and files, by words and by meaning."""

import io
import json
import random
import shutil
import signal

import pytest
from support import documents, embeddings
from support.knowledge import User
from support.scripted_model import Reply
from support.server import PROJECT, eventually, run_cli

from sika.config.settings import SearchSettings
from sika.documents import ocr

pytestmark = pytest.mark.both_backends


@pytest.fixture
async def user(server):
    return await User.new(server)


async def test_case_accents_and_scripts_do_not_matter_and_any_text_is_a_query(user):
    said = {
        "uberweisung": "Die Überweisung ist da.",
        "привет": "Привет, мир",
        "STRASSE": "Hauptweg und Straße",
        "预算": "请把明年的预算表发给我",
        "猫": "我家的猫很胖",
        "invoice": "Two invoices are late.",
        "Krankenversicherung": "Die Kranken\xadversicherung zahlt.",
        "مرحبا": "مرحبـــا",
        "ｅｕｒ": "I report in EUR.",
        "needle": "hay " * 900 + "needle " + "hay " * 900,
    }
    for text in said.values():
        await user.chat(text)
    await user.indexed()
    for query, text in said.items():
        (result,) = await user.search(query)
        assert (result["kind"], result["seq"]) == ("message", 1)
        assert result["snippet"] == text or (query in result["snippet"] and len(result["snippet"]) < 250)
    for query in (
        "",
        " ",
        '"',
        "NEAR(a* OR -b) AND ^c:",
        "a & !b | (c <-> d):*",
        "'; --",
        "\0",
        "%_",
        "字" * 99_999,
    ):
        assert await user.search(query) == []


async def test_a_reply_is_found_by_the_question_before_it(user):
    chat = await user.chat("Where did we park?", {"role": "ai", "content": "Level three.", "id": "reply"})
    await user.call("PATCH", f"/threads/{chat.id}", {"title": "Café trip"})
    await user.indexed()
    assert [result["message_id"] for result in await user.search("park")][1:] == ["reply"]
    assert [(result["kind"], result["thread_id"]) for result in await user.search("CAFE")] == [
        ("title", chat.id)
    ]


async def test_files_are_found_by_page_as_they_are_now_and_an_unreadable_one_is_named(user, model):
    chat = await user.chat()
    await chat.upload(
        ("a.pdf", documents.pdf_of("Cover.", "Profit rose.")),
        ("cut.docx", b"PK"),
        ("b.csv", "城市,北京".encode("utf-16")),
    )
    await chat.call(
        model, "write_file", path="../outputs/a.html", content="<script>hidden()</script><p>Forecast"
    )
    (unreadable,) = (await user.indexed())["unreadable"]
    assert (unreadable["path"], "damaged" in unreadable["problem"]) == (
        "/mnt/user-data/uploads/cut.docx",
        True,
    )
    for query, expected in {
        "profit": [("upload", "a.pdf", 2)],
        "北京": [("upload", "b.csv", None)],
        "cut": [("upload", "cut.docx", None)],
        "forecast": [("output", "a.html", None)],
        "hidden": [],
    }.items():
        assert [
            (r["kind"], r["path"].rpartition("/")[2], r["page"]) for r in await user.search(query)
        ] == expected
    await chat.upload(("a.pdf", documents.pdf("Losses grew.")))
    await user.call("DELETE", f"/threads/{chat.id}/uploads/b.csv")
    assert await user.search("profit 北京") == []
    await user.call("POST", "/search/rebuild")
    await user.indexed()
    assert await user.snippets("losses") == ["Losses grew."]


MAIL = b"""Subject: =?utf-8?q?Gr=C3=BC=C3=9Fe?=
Content-Type: text/html; charset=utf-8
Content-Transfer-Encoding: base64

PHA+TWllbGUgJmFtcDsgU29objwvcD4=
"""


@pytest.mark.sqlite_only
async def test_text_is_found_and_shown_as_it_reads_not_as_it_is_encoded(user):
    chat = await user.chat("See [the plan](/mnt/project/the%20plan.pdf#page=2).")
    await chat.upload(
        ("a.html", b"<p>&Uuml;berweisung &#x4e0a;&#x6d77;<p><b>C</b>ontract"),
        ("b.json", json.dumps(["Zürich\nBern", "C:\\new"]).encode()),
        ("c.md", b"Preface\n<!-- page 2 -->\nChapter"),
        ("d.eml", MAIL),
        ("e.eml", b"Content-Type: text/plain; charset=unheard-of\n\nRegards"),
    )
    await user.indexed()
    for snippet, queries in {
        "See the plan.": ["plan"],
        "Überweisung 上海 Contract": ["uberweisung", "上海", "contract"],
        '["Zürich Bern", "C:\\new"]': ["zurich", "bern", "new"],
        "Preface": ["preface"],
        "Grüße Miele & Sohn": ["grüße", "miele"],
        "Content-Type: text/plain; charset=unheard-of Regards": ["regards"],
    }.items():
        for query in queries:
            assert await user.snippets(query) == [snippet]


@pytest.mark.slow
async def test_files_are_still_found_in_a_home_that_was_copied(own_server):
    user = await User.new(server := own_server().start())
    await user.project(("a.txt", b"Hotels in a project."))
    await (await user.chat()).upload(("b.txt", b"Hotels in a chat."))
    await user.indexed()
    server.stop()
    shutil.copytree((server.home / "users").rename(server.home / "before"), server.home / "users")
    server.start()

    async def finds_both():
        return len(await user.search("hotel")) == 2

    await eventually(finds_both)


@pytest.mark.slow
@pytest.mark.sqlite_only
@pytest.mark.skipif(not ocr.is_installed(), reason="Only a scan takes long enough to convert.")
async def test_messages_do_not_wait_for_a_long_conversion(user):
    page, chat = documents.scan("An invoice").convert("RGB"), await user.chat()
    page.save(scan := io.BytesIO(), "PDF", save_all=True, append_images=[page] * 40)
    await chat.upload(("a.txt", b"Begun."), ("b.pdf", scan.getvalue()))
    await eventually_finds(user, "begun", ["Begun."])
    await user.chat("Meanwhile.")
    await eventually_finds(user, "meanwhile", ["Meanwhile."])
    assert await user.search("b.pdf") == []
    await user.call("DELETE", f"/threads/{chat.id}/uploads/b.pdf")
    await user.indexed()


async def test_meaning_follows_the_model_and_words_work_without_one(server, user, model):
    for text in ("My puppy is ill.", "The automobile is sold."):
        await user.chat(text)
    for name, found in {
        "animals": "My puppy is ill.",
        "vehicles": "The automobile is sold.",
        "unknown": None,
    }.items():
        server.configure(search={"base_url": model.url, "model": name})
        await eventually_finds(user, "狗 car", [found] if found else [])
    assert await user.snippets("puppy") == ["My puppy is ill."]
    assert not (await user.indexed())["by_meaning"]


async def test_vectors_are_made_anew_when_an_endpoint_swaps_its_model(server, user, model, monkeypatch):
    server.configure(search={"base_url": model.url, "model": "animals"})
    await user.chat("My puppy is ill.")
    await eventually_finds(user, "dog", ["My puppy is ill."])
    monkeypatch.setitem(embeddings.TOPICS, "animals", [("horse",), *embeddings.TOPICS["animals"]])
    assert await user.snippets("puppy") == ["My puppy is ill."]
    await eventually_finds(user, "dog", ["My puppy is ill."])


async def eventually_finds(user, query, snippets):
    async def finds():
        return await user.snippets(query) == snippets

    await eventually(finds)


@pytest.mark.slow
@pytest.mark.sqlite_only
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("name", "query"), [(SearchSettings().model, "宠物生病了"), ("Xenova/all-MiniLM-L6-v2", "sick pet")]
)
async def test_a_real_model_serves_search_and_the_store(own_server, tmp_path, name, query):
    (tmp_path / "langgraph.json").write_text(
        json.dumps(
            {
                "graphs": {"echo": f"{PROJECT}/graphs.py:echo"},
                "store": {"index": {"embed": "sika", "dims": 384}},
            }
        )
    )
    environment = {"WITH_EMBEDDING_MODEL": "1", "MODEL_URL": "http://127.0.0.1"}
    server = own_server(search={"model": name}, graphs="langgraph.json", environment=environment)
    user, texts = await User.new(server.start()), ["The invoice is overdue.", "My puppy is ill."]
    for text in texts:
        await user.chat(text)
    if not (await user.indexed(patience=500))["by_meaning"]:
        pytest.skip(f"{name} cannot be fetched")
    assert await user.snippets(query) == texts[1:]
    for text in texts:
        await user.client.store.put_item(["notes"], text, {"text": text})
    assert (await user.client.store.search_items(["notes"], query=query))["items"][0]["key"] == texts[1]


@pytest.mark.sqlite_only
def test_the_doctor_says_why_there_is_no_model(tmp_path):
    report = run_cli(tmp_path, "doctor").stdout
    assert "warn  search: The embedding model sentence-transformers/" in report
    assert "Search goes by words alone" in report


async def test_the_agent_searches_other_chats_but_not_from_a_shared_or_temporary_one(user, model):
    await user.chat("The gate code is 4417.")
    await user.chat("The gate is a secret.", temporary=True)
    await user.indexed()
    found = await (await user.chat()).call(model, "search_knowledge", query="gate")
    assert found == "From a chat:\nThe gate code is 4417."
    for kind in ("shared", "temporary"):
        assert "not available" in await (await user.chat(**{kind: True})).call(
            model, "search_knowledge", query="gate"
        )


async def readable(user, chats):
    texts = set()
    for chat in chats:
        texts |= {text for text in await chat.contents() if "marker" in text}
        texts |= {
            f"marker {f['filename']}"
            for f in (await user.call("GET", f"/threads/{chat.id}/uploads/list"))["files"]
        }
    for project in (await user.call("GET", "/projects"))["projects"]:
        listed = await user.call("GET", f"/projects/{project['project_id']}/uploads/list")
        texts |= {f"marker {file['filename']}" for file in listed["files"]}
    return texts


async def found(user):
    return {r["snippet"] for r in await user.search("marker", limit=100) if "marker" in r["snippet"]}


async def edit(chat, text, chance):
    if messages := await chat.messages():
        edited = {"role": "user", "content": text, "id": chance.choice(messages)["id"]}
        await chat.client.threads.update_state(chat.id, {"messages": [edited]})


async def roll_back(chat, text, model):
    run_id = await chat.start(model.script(Reply(calls=[("bash", {"command": "sleep 9"})]), text=f"{text}x"))
    await chat.cancel(run_id, "rollback")


async def renew(things, thing, delete, make):
    await delete
    things[things.index(thing)] = await make


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
async def test_search_returns_just_what_a_user_may_read(own_server, model, seed):
    """Everything has the word `marker`. What each user may read is taken from the routes that serve it."""
    server, chance = own_server().start(), random.Random(seed)
    users = [await User.new(server) for _ in range(2)]
    chats, projects = (
        {user: [await user.chat()] for user in users},
        {user: [await user.project()] for user in users},
    )

    async def kill():
        server.restart(signal.SIGKILL)

    async def take_step(number):
        user, other = chance.sample(users, 2)
        chat, project, name = chance.choice(chats[user]), projects[user][0], f"n{number}.txt"
        text, route = f"marker {name}", f"/projects/{project}"
        steps = {
            "send": lambda: chat.say(model.script(f"{text} reply", text=text)),
            "edit": lambda: edit(chat, text, chance),
            "roll back": lambda: roll_back(chat, text, model),
            "upload": lambda: chat.upload((name, text.encode())),
            "add to a project": lambda: user.call("POST", f"{route}/uploads", files={"files": (name, text)}),
            "share": lambda: user.share(project, other),
            "unshare": lambda: user.call("DELETE", f"{route}/members/{other.account.id}"),
            "delete a chat": lambda: renew(
                chats[user], chat, user.client.threads.delete(chat.id), user.chat()
            ),
            "delete a project": lambda: renew(
                projects[user], project, user.call("DELETE", route), user.project()
            ),
            "kill": kill,
        }
        (step,) = chance.choices([*steps], [6, 3, 2, 2, 4, 4, 2, 1, 1, 1])
        await steps[step]()
        return step

    for number in range(40):
        step = await take_step(number)
        for each in users:
            may_read = await readable(each, chats[each])
            assert await found(each) <= may_read, step
            if number % 4 == 3:
                await each.indexed()
                assert await found(each) == may_read, step
