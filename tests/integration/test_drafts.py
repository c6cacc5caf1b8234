"""Attachments, which the agent gets only with the message that names them."""

import asyncio
import os
from urllib.parse import quote

import pytest
from httpx import HTTPStatusError
from support import documents
from support.chat import AGENT
from support.scripted_model import Reply, text_of, words

UPLOADS = "/mnt/user-data/uploads"


async def attach(chat, name, content, **params):
    response = await chat.client.http.client.post(
        f"/threads/{chat.id}/uploads", files={"files": (name, content)}, params={"draft": True, **params}
    )
    return response.raise_for_status().json()["files"][0]["filename"]


async def names(chat, **params):
    response = await chat.client.http.client.get(f"/threads/{chat.id}/uploads/list", params=params)
    return [file["filename"] for file in response.json()["files"]]


async def send(chat, script, *attached):
    files = [{"filename": name, "draft": True} for name in attached]
    message = {"type": "human", "content": script.text, "additional_kwargs": {"files": files}}
    await chat.client.runs.wait(chat.id, AGENT, input={"messages": [message]}, multitask_strategy="reject")


@pytest.mark.both_backends
async def test_the_agent_sees_only_what_was_sent(chat, model):
    sent = await attach(chat, "合同.docx", documents.word("The fee is 20."), wait=True)
    await attach(chat, "private.txt", b"The fee is secret.")
    assert await chat.call(model, "grep", pattern="fee") == "Nothing matches."
    for _ in range(2):  # The second time is as when an answer is regenerated.
        await send(chat, script := model.script(), sent)
        assert f"{UPLOADS}/{sent}" in text_of(script.requests[0]["messages"][-1])
    assert await chat.call(model, "grep", pattern="fee") == f"{UPLOADS}/{sent}:1: The fee is 20."
    assert (await names(chat), await names(chat, draft=True)) == ([sent], ["private.txt"])


async def test_no_attachment_replaces_or_removes_another(chat, http, model):
    both = await asyncio.gather(attach(chat, "data.csv", b"one"), attach(chat, "data.csv", b"two"))
    assert sorted(both) == ["data (2).csv", "data.csv"]
    await send(chat, model.script(), *both)
    again = await attach(chat, "data.csv", b"three")
    for name, status in ((again, 200), ("data.csv", 404)):
        assert (
            await http.delete(f"/threads/{chat.id}/uploads/{quote(name)}?draft=true")
        ).status_code == status
    assert [await chat.call(model, "read_file", path=f"{UPLOADS}/{name}") for name in both] == ["one", "two"]

    # The first message still names the deleted file, so no other may take its place.
    await http.delete(f"/threads/{chat.id}/uploads/data.csv")
    assert await attach(chat, "data.csv", b"four") == "data (3).csv"


async def test_a_refused_message_sends_nothing(chat, model):
    name = await attach(chat, "a.txt", b"mine")
    for missing in ("gone.txt", "../a.txt"):
        with pytest.raises(HTTPStatusError, match="attach it again"):
            await send(chat, model.script(), name, missing)
    busy = Reply(words(2), pause_after=1)
    run = await chat.client.runs.create(chat.id, AGENT, input=model.script(busy).input)
    with pytest.raises(HTTPStatusError, match="409"):
        await send(chat, model.script(), name)
    busy.resume.set()
    await chat.client.runs.join(chat.id, run["run_id"])
    assert await names(chat) == []

    await chat.upload((name, b"from another client"))
    with pytest.raises(HTTPStatusError, match="uploaded meanwhile"):
        await send(chat, model.script(), name)
    assert len(await chat.client.runs.list(chat.id)) == 1


async def test_a_draft_that_was_left_for_a_week_is_removed(server, chat):
    await attach(chat, "old.txt", b"x")
    os.utime(server.user_data(chat.id).parent / "drafts/uploads/old.txt", (0, 0))
    await attach(chat, "new.txt", b"x")
    assert await names(chat, draft=True) == ["new.txt"]
