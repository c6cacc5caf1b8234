"""Each middleware, with its switch on and off."""

import base64
import io
import json

import pytest
from PIL import Image
from support import documents
from support.chat import contents, streamed_text
from support.scripted_model import Reply, in_turn, text_of, words
from support.server import eventually

from sika.agent import prompt

ON_AND_OFF = pytest.mark.parametrize("on", [True, False])
QUESTION = ("ask_clarification", {"question": "Which one?", "options": ["a", "b"]})


async def test_with_no_tools_key_every_built_in_tool_is_on(bubblewrap, server, chat, model):
    server.configure(tools=None, models=[model.entry(supports_vision=True)])
    script = model.script()
    await chat.say(script, context={"is_plan_mode": True})
    assert sorted(script.tools()) == [
        "ask_clarification", "bash", "create_schedule", "glob", "grep", "ls", "present_files", "python",
        "read_file", "remember", "search_knowledge", "str_replace", "task", "view_image", "web_fetch",
        "web_search", "write_file", "write_todos",
    ]  # fmt: skip
    schemas = [tool["function"]["parameters"] for tool in script.requests[0]["tools"]]
    assert not any({"description", "runtime", "self"} & set(schema.get("required", [])) for schema in schemas)


async def test_the_fixed_prompt_stays_small(bubblewrap, server, chat, model):
    """That is about 1,900 tokens: a request has one of Granite 4.0's for every 3.5 characters of this."""
    server.configure(tools=None, models=[model.entry(supports_vision=True)])
    await chat.say(script := model.script())
    assert len(script.system() + json.dumps(script.requests[0]["tools"])) <= 6700


async def test_a_model_that_cannot_call_tools_hears_nothing_of_them(server, chat, model):
    server.configure(tools=None, models=[model.entry(supports_tools=False)])
    script = model.script()
    await chat.say(script, context={"is_plan_mode": True})
    assert "tools" not in script.requests[0]
    assert script.system() == prompt.standing(prompt.today())


@ON_AND_OFF
async def test_thread_data(server, chat, model, on):
    server.configure(middleware={"thread_data": on})
    script = model.script()
    values = await chat.say(script)
    assert ["thread_data" in values, "/mnt/user-data/outputs" in script.system(), "ls" in script.tools()] == [
        on
    ] * 3


@ON_AND_OFF
async def test_uploads(server, chat, model, on):
    server.configure(middleware={"uploads": {"enabled": on}})
    await chat.upload(("old.txt", b"1"))
    await chat.say(model.script())
    await chat.upload(("new.txt", b"22"))
    script = model.script(Reply(calls=[("add", {"a": 1, "b": 1})]), "Done.")
    await chat.say(script)
    for request in script.requests:
        first, second = (message["content"] for message in request["messages"][1:4:2])
        assert ['old.txt" (1 bytes, new' in first, 'new.txt" (2 bytes, new' in second] == [on] * 2
        assert "old.txt" not in second
    assert (await chat.contents())[2] == script.text
    await chat.client.http.delete(f"/threads/{chat.id}/uploads/old.txt")
    await chat.say(script := model.script())
    assert ('old.txt" has been deleted' in script.requests[0]["messages"][-1]["content"]) == on


@ON_AND_OFF
async def test_sandbox(bubblewrap, server, chat, model, on):
    server.configure(middleware={"sandbox": on})
    assert not (await chat.say(model.script())).get("sandbox")
    result = await chat.call(model, "bash", command="echo hi")
    assert [result == "hi", bool((await chat.values()).get("sandbox"))] == [on] * 2


@ON_AND_OFF
async def test_title_from_the_first_message(server, chat, client, model, on):
    server.configure(title={"enabled": on, "max_chars": 12})
    values = await chat.say(model.script(text="  Plan\nmy week in Lisbon"))
    await chat.say(model.script(text="Something else"))
    title = "Plan my wee…" if on else None
    assert (
        values.get("title")
        == (await chat.values()).get("title")
        == (await client.threads.get(chat.id))["title"]
        == title
    )


async def test_a_stopped_first_turn_has_a_title_and_a_rolled_back_one_has_none(chat, client, model):
    for action, titled in (("rollback", False), ("interrupt", True)):
        run_id = await chat.start(model.script(Reply(words(3), pause_after=1), text="Hello"))
        await chat.follow(run_id, until="w0")
        await chat.cancel(run_id, action)
        assert bool((await client.threads.get(chat.id))["title"]) == titled


@pytest.mark.parametrize("renamed", [False, True])
async def test_a_model_made_title_follows_the_stream_and_a_rename_wins(
    server, chat, client, http, model, renamed
):
    server.configure(
        models=[model.entry(), model.entry("titler")], middleware={"title": {"model_name": "titler"}}
    )
    slow = model.by_model["titler"] = Reply('"MARKER title"\n', pause_after=0)
    events = await chat.stream(model.script("Answer."))
    assert streamed_text(events) == "Answer."
    if renamed:
        await client.threads.update_state(chat.id, {"title": "Mine"})
    slow.resume.set()

    async def counted():
        return (await http.get(f"/threads/{chat.id}/token-usage")).json()["by_caller"]["middleware"]

    async def titled():
        return (await chat.values())["title"] == ("Mine" if renamed else "MARKER title")

    await eventually(counted)
    await eventually(titled)
    later = await chat.stream(model.script(), stream_mode="values")
    assert (
        later[-2].data["title"]
        == (await client.threads.get(chat.id))["title"]
        == (await chat.values())["title"]
    )
    assert await titled()


async def test_a_rename_neither_waits_for_a_run_nor_erases_a_pause(chat, client, http, model):
    reply = Reply(calls=[QUESTION], pause_after=0)
    run_id = await chat.start(model.script(reply, "Good."))
    await client.threads.update_state(chat.id, {"title": "During"})
    reply.resume.set()
    assert (await chat.join(run_id))["title"] == "During"
    assert (await http.patch(f"/threads/{chat.id}", json={"title": "Paused"})).json()["values"][
        "title"
    ] == "Paused"
    assert contents(await chat.say(command={"resume": "a"}))[-1] == "Good."


@pytest.mark.parametrize(("on", "plan_mode"), [(True, True), (True, False), (False, True)])
async def test_todo_list(server, chat, model, on, plan_mode):
    server.configure(middleware={"todo_list": on})
    todos = [{"content": "Step", "status": "pending"}]
    script = model.script(Reply(calls=[("write_todos", {"todos": todos})] * 2), "Done.")
    values = await chat.say(script, config={"configurable": {"is_plan_mode": plan_mode}})
    assert [values["todos"] == todos, "write_todos" in script.tools(), "# Planning" in script.system()] == [
        on and plan_mode
    ] * 3


@pytest.mark.parametrize(("on", "vision"), [(True, True), (True, False), (False, True)])
async def test_view_image(server, chat, model, on, vision):
    server.configure(models=[model.entry(supports_vision=vision)], middleware={"view_image": on})
    picture, path = documents.picture((400, 400)), "/mnt/user-data/uploads/a.png"
    await chat.upload(("a.png", picture))
    script = model.script(
        Reply(calls=[("view_image", {"image_path": path}), ("add", {"a": 1, "b": 1})]), "Seen."
    )
    values = await chat.say(script)
    assert contents(values)[-1] == "Seen."
    encoded = base64.b64encode(picture).decode()
    assert [
        encoded in str(script.requests[1]["messages"][-1]),
        path in values["viewed_images"],
        "view_image" in script.tools(),
    ] == [on and vision] * 3
    if not server.backend:
        mine = f"WHERE thread_id = '{chat.id}'"
        stored = f"SELECT (SELECT sum(length(checkpoint)) FROM checkpoints {mine}) + sum(length(value))"
        assert server.sql(f"{stored} FROM writes {mine}", "checkpoints.db")[0][0] < len(picture) / 4


async def test_images_stay_in_sight_until_there_are_too_many(server, chat, model):
    server.configure(models=[model.entry(supports_vision=True)], middleware={"loop_detection": False})
    await chat.upload(("a.png", documents.picture()))
    view = ("view_image", {"image_path": "../uploads/a.png"})
    await chat.say(model.script(Reply(calls=[view] * 20), "Seen."))
    await chat.client.http.delete(f"/threads/{chat.id}/uploads/a.png")
    await chat.upload(("a.png", documents.picture()))
    steps = in_turn(Reply(calls=[view]), "Seen.")
    await chat.say(script := model.script(steps))
    assert [str(request).count("data:image/png") for request in script.requests] == [20, 11]


async def test_an_image_that_the_provider_refuses_fails_only_its_own_turn(server, chat, model):
    def picky(body):
        return Reply("Unsafe image.", status=400) if "data:image" in str(body) else "Fine."

    server.configure(models=[model.entry(supports_vision=True)])
    await chat.upload(("a.png", documents.picture()))
    with pytest.raises(Exception, match="Unsafe image"):
        await chat.say(model.script(Reply(calls=[("view_image", {"image_path": "../uploads/a.png"})]), picky))
    for tries in (2, 1):
        assert contents(await chat.say(script := model.script(picky)))[-1] == "Fine."
        assert len(script.requests) == tries


async def test_an_upload_is_announced_again_if_its_message_is_removed(chat, model):
    await chat.upload(("a.txt", b"1"))
    removals = [
        {"type": "remove", "id": m["id"], "content": ""} for m in (await chat.say(model.script()))["messages"]
    ]
    await chat.client.threads.update_state(chat.id, {"messages": removals})
    await chat.say(script := model.script())
    assert "a.txt" in script.requests[0]["messages"][1]["content"]


async def test_a_large_image_is_scaled_down_and_a_false_one_is_refused(server, chat, model):
    server.configure(models=[model.entry(supports_vision=True)])
    await chat.upload(("wide.bmp", documents.picture((4000, 40), "BMP")), ("false.png", b"<svg/>"))
    sent = await chat.call(model, "view_image", image_path="../uploads/wide.bmp")
    assert Image.open(io.BytesIO(base64.b64decode(sent[1]["image_url"]["url"].partition(",")[2]))).size == (
        2000,
        20,
    )
    assert "not a readable image" in await chat.call(model, "view_image", image_path="../uploads/false.png")


@ON_AND_OFF
async def test_clarification(server, chat, model, on):
    server.configure(middleware={"clarification": on})
    script = model.script(Reply(calls=[QUESTION]), "Good.")
    values = await chat.say(script)
    assert ["__interrupt__" in values, "ask_clarification" in script.tools()] == [on] * 2
    if on:
        assert values["__interrupt__"][0]["value"]["options"] == ["a", "b"]
        assert contents(await chat.say(command={"resume": "b"}))[2:] == ["The user answered: b", "Good."]


@pytest.mark.parametrize("name_the_head", [False, True])
async def test_the_next_message_answers_and_sibling_results_are_kept(
    server, chat, model, tmp_path, name_the_head
):
    log = tmp_path / "nap.log"
    await chat.say(model.script(Reply(calls=[QUESTION, ("nap", {"seconds": 0, "log": str(log)})])))
    server.configure(middleware={"todo_list": False}, log_level="warning")
    answer = model.script("Good.", text="The first.")
    values = await chat.say(answer, checkpoint=(await chat.state())["checkpoint"] if name_the_head else None)
    assert contents(values)[2:] == ["rested", f"The user answered: {answer.text}", answer.text, "Good."]
    assert [text_of(message) for message in answer.requests[0]["messages"][3:5]] == contents(values)[3:1:-1]
    assert (log.read_text(), await chat.status()) == ("ran\n", "idle")


@ON_AND_OFF
async def test_an_operators_hooks_and_state_run_without_new_nodes(server, chat, model, on):
    server.configure(middleware={"custom": [{"use": "support.tools:Counter", "enabled": on}]})
    events = await chat.stream(
        model.script(Reply(calls=[("add", {"a": 1, "b": 1})]), "Two."), stream_mode="updates"
    )
    assert [next(iter(event.data)) for event in events[1:-1]] == ["model", "tools", "model"]
    assert (await chat.contents())[-1] == ("That took 2 calls." if on else "Two.")
