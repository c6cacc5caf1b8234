"""The SSE protocol: modes, headers, replay, heartbeats."""

import asyncio
import random

import pytest
from support.chat import Chat, contents, sse, streamed_text
from support.scripted_model import Reply, words
from support.server import eventually

pytestmark = pytest.mark.both_backends


async def read(http, path, **headers):
    async with http.stream("GET", path, headers=headers) as response:
        return [event async for event in sse(response)]


async def test_headers(chat, http, model):
    body = {"input": model.script().input}
    response = await http.post(
        f"/langgraph/threads/{chat.id}/runs/stream", json=body, headers={"Accept-Encoding": "gzip"}
    )
    (run,) = await chat.client.runs.list(chat.id)
    path = f"/threads/{chat.id}/runs/{run['run_id']}"
    expected = {
        "content-type": "text/event-stream; charset=utf-8",
        "content-location": f"/api{path}",
        "location": f"{path}/stream",
        "cache-control": "no-cache, no-transform",
        "connection": "keep-alive",
        "x-accel-buffering": "no",
        "content-encoding": None,
    }
    assert {name: response.headers.get(name) for name in expected} == expected


async def test_every_mode(chat, model):
    modes = ["values", "messages-tuple", "updates", "checkpoints", "custom", "tasks", "debug"]
    script = model.script(Reply(calls=[("announce", {"note": "halfway"})]), "Done.")
    events = await chat.stream(script, stream_mode=modes)

    def of(name):
        return [event.data for event in events if event.event == name]

    assert contents(of("values")[-1]) == await chat.contents()
    assert [next(iter(update)) for update in of("updates")] == ["model", "tools", "model"]
    assert of("custom") == [{"note": "halfway"}]
    assert {metadata["langgraph_node"] for _, metadata in of("messages")} == {"model", "tools"}
    assert of("checkpoints")[-1]["checkpoint"] == (await chat.state())["checkpoint"]
    assert [task["name"] for task in of("tasks") if "result" in task] == ["model", "tools", "model"]
    assert {entry["type"] for entry in of("debug")} == {"checkpoint", "task", "task_result"}
    assert "sk-test-secret" not in str(events)


@pytest.mark.parametrize("wanted", [True, False])
async def test_subgraph_events_are_namespaced_and_sent_on_request(chat, model, wanted):
    script = model.script(Reply(calls=[("nested", {"count": 4})]), "Eight.")
    events = await chat.stream(script, stream_mode="updates", stream_subgraphs=wanted)
    nested = [event.data for event in events if event.event.startswith("updates|tools:")]
    assert nested == ([{"double": {"count": 8}}] if wanted else [])


async def test_ids_rise_across_the_runs_of_a_thread(chat, model):
    ids = [int(event.id) for _ in range(3) for event in await chat.stream(model.script())]
    assert ids == sorted(set(ids))


@pytest.mark.slow
async def test_a_long_reply_cut_and_rejoined_at_random_arrives_whole_and_once(chat, http, model):
    chance, events, cuts = random.Random(7), [], 0
    body = {"input": model.script(Reply(words(4000), gap=0.0005)).input, "stream_mode": ["messages-tuple"]}
    request = http.build_request("POST", f"/threads/{chat.id}/runs/stream", json=body)
    while not events or events[-1].event != "end":
        response = await http.send(request, stream=True)
        allowed = chance.randint(1, 12)
        async for event in sse(response):
            events.append(event)
            if (allowed := allowed - 1) == 0:
                break
        await response.aclose()
        await asyncio.sleep(chance.random() / 20)  # The reader is away while more is written.
        request = http.build_request(
            "GET", response.headers["location"], headers={"Last-Event-ID": events[-1].id}
        )
        cuts += 1
    assert cuts > 3
    assert streamed_text(events) == "".join(words(4000))
    assert [event.event for event in events if event.event != "messages"] == ["metadata", "end"]


async def test_any_number_of_readers_get_the_replay_and_then_live_events(server, chat, model):
    reply = Reply(words(200), pause_after=100)
    await chat.follow(await chat.start(model.script(reply)), until="w99")
    other = Chat(await server.client(), chat.id)
    (run,) = await other.client.runs.list(chat.id, status="running")
    seen = [[] for _ in range(10)]
    readers = [asyncio.create_task(other.follow(run["run_id"], into=events)) for events in seen]
    await eventually(lambda: all("w99" in streamed_text(events) for events in seen))
    reply.resume.set()
    assert {streamed_text(events) for events in await asyncio.gather(*readers)} == {"".join(words(200))}

    late = await other.follow(run["run_id"])
    assert [event.event for event in late[-2:]] == ["values", "end"]
    assert contents(late[-2].data)[-1] == "".join(words(200))


async def test_replay_from_the_first_event_from_minus_one_and_from_nonsense(chat, http, model):
    events = await chat.stream(model.script(Reply(words(2000))))
    path, whole = f"/threads/{chat.id}/runs/{events[0].data['run_id']}/stream", "".join(words(2000))
    assert streamed_text(await read(http, path, **{"Last-Event-ID": events[0].id})) == whole
    assert [event.id for event in await read(http, path, **{"Last-Event-ID": "-1"})] == [
        event.id for event in events
    ]
    for nonsense in ("banana", "7", "9" * 5000):
        gap, values, end = await read(http, path, **{"Last-Event-ID": nonsense})
        assert (gap.event, gap.data, end.event) == ("gap", {"reason": "unknown_id"}, "end")
        assert contents(values.data)[-1] == whole


@pytest.mark.slow
async def test_events_past_the_memory_budget_give_a_gap_and_the_state(own_server, model):
    server = own_server(stream_bridge={"max_bytes": 20_000}).start()
    chat = await Chat.open(await server.client())
    reply = Reply(words(80), gap=0.02, pause_after=70)
    run_id = await chat.start(model.script(reply))
    first = (await chat.follow(run_id, until="w69"))[0]
    events = []
    rejoining = asyncio.create_task(chat.follow(run_id, into=events, last_event_id=first.id))
    await eventually(lambda: events)
    reply.resume.set()
    await rejoining
    assert (events[0].event, events[0].data, events[1].event) == ("gap", {"reason": "expired"}, "values")
    assert contents(events[-2].data)[-1] == "".join(words(80))


@pytest.mark.parametrize(
    "query", ["stream_mode=updates", 'stream_mode=["updates"]', "stream_mode=&stream_mode=updates"]
)
async def test_join_streams_to_a_caller_who_accepts_events(chat, http, model, query):
    run_id = await chat.start(model.script("Hi."))
    path = f"/threads/{chat.id}/runs/{run_id}/join?{query}"
    events = await read(http, path, Accept="text/event-stream", **{"Last-Event-ID": "-1"})
    assert [event.event for event in events] == ["metadata", "updates", "end"]
    assert contents((await http.get(path)).json())[-1] == "Hi."


async def test_heartbeats_carry_a_silent_tool_through_a_proxy_that_hangs_up_when_idle(server, model):
    server.configure(server={"heartbeat_seconds": 0.2})

    async def relay(source, sink, patience):
        try:
            while data := await asyncio.wait_for(source.read(65536), patience):
                sink.write(data)
        except (TimeoutError, ConnectionError):
            pass
        sink.close()

    async def proxy(reader, writer):
        upstream = await asyncio.open_connection("127.0.0.1", server.port)
        await asyncio.gather(relay(reader, upstream[1], None), relay(upstream[0], writer, 2))

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as listener:
        http = await server.http(url=f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}")
        body = {
            "input": model.script(Reply(calls=[("nap", {"seconds": 4})]), "Awake.").input,
            "if_not_exists": "create",
        }
        run = (await http.post("/threads/proxied/runs", json=body)).json()
        streamed, waited, joined = await asyncio.gather(
            http.post("/runs/stream", json=body),
            http.post("/runs/wait", json=body),
            http.get(f"/threads/proxied/runs/{run['run_id']}/join"),
        )
    assert ": heartbeat\n" in streamed.text
    assert ": heartbeat\n\n" not in streamed.text
    assert "Awake." in streamed.text
    assert contents(waited.json())[-1] == contents(joined.json())[-1] == "Awake."
