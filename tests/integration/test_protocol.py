"""The thread-scoped protocol, by raw HTTP."""

import asyncio
import signal
import uuid
from contextlib import aclosing

import pytest
from support.chat import sse, trail
from support.scripted_model import Reply, words
from support.server import PROJECT, eventually

pytestmark = pytest.mark.both_backends

CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]


class Thread:
    def __init__(self, http):
        self.http, self.path = http, f"/threads/{uuid.uuid4()}"

    async def command(self, method, **params):
        body = {"id": 1, "method": method, "params": params}
        return (await self.http.post(f"{self.path}/commands", json=body)).raise_for_status().json()

    async def start(self, graph, given):
        return await self.command("run.start", assistant_id=graph, input=given)

    async def follow(self, **subscription):
        body = {"channels": CHANNELS, **subscription}
        async with self.http.stream("POST", f"{self.path}/stream/events", json=body) as response:
            async for event in sse(response):
                params = event.data.pop("params")
                yield event.data | {"namespace": params["namespace"], "data": params["data"]}

    async def events(self, ends=1, **subscription):
        seen = []
        async with asyncio.timeout(30), aclosing(self.follow(**subscription)) as events:
            async for event in events:
                seen.append(event)
                if sum(status != "running" for status in statuses(seen)) == ends:
                    break
        return seen


def data_of(events, method, depth=0):
    return [e["data"] for e in events if e["method"] == method and len(e["namespace"]) == depth]


def statuses(events):
    return [data["event"] for data in data_of(events, "lifecycle")]


def texts(events, depth=0):
    blocks = [data for data in data_of(events, "messages", depth) if data["event"] == "content-block-finish"]
    return [data["content"]["text"] for data in blocks if data["content"]["type"] == "text"]


@pytest.fixture
def thread(sdk):
    return Thread(sdk.http.client)


async def test_every_reader_gets_the_same_numbers_and_they_rise_across_runs(thread, model):
    readers = asyncio.gather(
        thread.events(2, since=0), thread.events(2, since=0, channels=["lifecycle", "values"])
    )
    await thread.start("agent", model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Three.").input)
    cursor = (await thread.start("agent", model.script(Reply(words(5))).input))["meta"]["applied_through_seq"]
    whole, part = await readers
    numbers = [event["seq"] for event in whole]
    assert numbers == sorted(set(numbers))
    assert part == [event for event in whole if event["method"] in ("lifecycle", "values")]
    assert await thread.events(2, since=0) == whole
    assert await thread.events(since=numbers[-5]) == whole[-4:]
    latest = [event for event in whole if event["seq"] > cursor]
    assert (await thread.events(), texts(latest)) == (latest, ["".join(words(5))])


async def test_a_sub_agent_has_a_namespace_that_filters_find(thread, model):
    task = ("task", {"prompt": model.script("Inner.").text})
    await thread.start("lead_agent", model.script(Reply(calls=[task]), "Outer.").input)
    events = await thread.events()
    assert (texts(events), texts(events, depth=1)) == (["Outer."], ["Inner."])
    started, ended = data_of(events, "lifecycle", depth=1)
    assert (started["event"], ended["event"]) == ("started", "completed")
    assert started["cause"]["tool_call_id"] == data_of(events, "tools")[0]["tool_call_id"]
    assert await thread.events(depth=0) == [event for event in events if not event["namespace"]]
    assert await thread.events(namespaces=[[], ["tools"]], depth=0) == events


@pytest.mark.parametrize("by_id", [True, False])
async def test_a_question_in_a_subgraph_is_answered_by_either_command(thread, by_id):
    await thread.start("nesting", {"result": []})
    (asked,) = data_of(await thread.events(), "input.requested", depth=1)
    if by_id:
        await thread.command("input.respond", interrupt_id=asked["interrupt_id"], response="this")
    else:
        await thread.start("nesting", "this")
    events = await thread.events()
    assert (data_of(events, "values")[-1], statuses(events)[-1]) == (
        {"result": ["inside", "answer: this"]},
        "completed",
    )


@pytest.mark.parametrize(
    ("run", "questions"),
    [
        ({"assistant_id": "asking", "stream_mode": "custom"}, ["Which?"]),
        ({"assistant_id": "steps", "interrupt_before": ["second"]}, []),
    ],
)
async def test_a_pause_is_told_whatever_route_started_the_run(thread, run, questions):
    await thread.http.post(
        f"{thread.path}/runs/wait", json=run | {"input": trail(), "if_not_exists": "create"}
    )
    events = await thread.events()
    assert statuses(events) == ["running", "interrupted"]
    assert [data["payload"] for data in data_of(events, "input.requested")] == questions


async def test_a_message_that_waits_for_its_nodes_turn_is_whole(thread, model):
    replies = [Reply([f"{name}{n} " for n in range(4)], pause_after=2) for name in "ab"]
    scripts = [model.script(reply) for reply in replies]
    await thread.start("chorus", {"messages": [script.text for script in scripts]})
    await eventually(lambda: all(script.requests for script in scripts))
    async with asyncio.timeout(30), aclosing(thread.follow(channels=["messages"])) as events:
        async for event in events:
            if event["data"]["event"] == "content-block-delta":
                replies["ab".index(event["data"]["delta"]["text"][0])].resume.set()
            elif event["data"]["event"] == "message-finish":
                break
    for reply in replies:
        reply.resume.set()
    assert sorted(texts(await thread.events())) == ["a0 a1 a2 a3 ", "b0 b1 b2 b3 "]


async def test_a_failure_ends_the_open_message_and_then_the_run(thread, model):
    await thread.start("agent", model.script(Reply(words(4), cut_after=2)).input)
    message, run = (event["data"] for event in (await thread.events(channels=["messages", "lifecycle"]))[-2:])
    assert (message["event"], run["event"], message["message"]) == ("error", "failed", run["error"])


@pytest.mark.parametrize(
    ("method", "params", "code", "cause"),
    [
        ("run.stop", {}, "unknown_command", "run.stop"),
        ("state.get", {}, "not_supported", "state.get"),
        ("run.start", {"assistant_id": "nobody"}, "invalid_argument", "'nobody' was not found"),
        ("run.start", {"assistant_id": "steps", "input": {}, "config": 5}, "invalid_argument", "config: "),
        ("input.respond", {"responses": []}, "invalid_argument", "responses: "),
        ("input.respond", {"interrupt_id": "old"}, "no_such_interrupt", "'old'"),
    ],
)
async def test_a_refused_command_names_its_cause(thread, method, params, code, cause):
    await thread.start("steps", trail())
    answer = await thread.command(method, **params)
    assert (answer["type"], answer["error"], cause in answer["message"]) == ("error", code, True)


@pytest.mark.slow
async def test_a_reader_who_comes_back_after_a_restart_gets_the_end(own_server, model):
    arguments = ["--graphs", str(PROJECT / "langgraph.json")]
    server = own_server(arguments=arguments, environment={"MODEL_URL": model.url}).start()
    thread = Thread(await server.http())
    await thread.start("steps", trail())
    before = await thread.events()
    await asyncio.to_thread(server.restart, signal.SIGKILL)
    after = await thread.events(since=before[-4]["seq"])
    # Redis may have had some of the run's events by then. The rest are a gap, which repeats what it must.
    state = [trail("first", "second")]
    assert data_of(after, "values") in ([state, state * 2] if server.backend else [state])
    assert statuses(after) in (
        [["completed"], ["running", "completed"]] if server.backend else [["completed"]]
    )


def deltas(events):
    return [data["delta"] for data in data_of(events, "messages") if data["event"] == "content-block-delta"]


def streamed_ids(events):
    return [data["id"] for data in data_of(events, "messages") if data["event"] == "message-start"]


async def test_a_message_that_no_model_made_comes_only_with_the_values(thread):
    await thread.start("echo", {"messages": ["Hi."]})
    events = await thread.events()
    assert data_of(events, "messages") == []
    assert data_of(events, "values")[-1]["messages"][-1]["content"] == "echo: Hi."


async def test_tokens_of_astream_events_arrive_while_the_model_still_writes(thread, model):
    reply = Reply(["First ", "second."], pause_after=1)
    await thread.start("by_events", model.script(reply).input)
    async with asyncio.timeout(30), aclosing(thread.follow(channels=["messages"])) as early:
        while (await anext(early))["data"].get("delta", {}).get("text") != "First ":
            pass
    reply.resume.set()
    events = await thread.events()
    assert texts(events) == ["First second."]
    assert streamed_ids(events) == [data_of(events, "values")[-1]["messages"][-1]["id"]]


@pytest.mark.parametrize("which", ["quiet", "named"])
async def test_astream_events_streams_one_message_with_all_its_blocks(thread, which):
    await thread.start("by_events", {"messages": [which]})
    events = await thread.events()
    stored, (*sent, finish) = data_of(events, "values")[-1]["messages"][-1], data_of(events, "messages")
    assert streamed_ids(events) == [stored["id"]]
    assert [delta.get("reasoning") or delta["text"] for delta in deltas(events)[:3]] == [
        "Hm.",
        "One ",
        "two.",
    ]
    blocks = [data["content"] for data in sent if data["event"] == "content-block-finish"]
    assert (blocks[-1:], finish["usage"]["total_tokens"]) == (stored["tool_calls"], 7)


async def test_astream_events_of_a_model_that_is_not_to_stream_sends_nothing(thread):
    await thread.start("by_events", {"messages": ["hidden"]})
    events = await thread.events()
    assert (data_of(events, "messages"), statuses(events)[-1]) == ([], "completed")
