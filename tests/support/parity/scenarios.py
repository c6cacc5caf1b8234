"""What the Python SDK does to each server. A scenario notes what it got in `seen`, and judges nothing."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager
from datetime import UTC, datetime
from uuid import uuid4

import httpx

from support.chat import sse, trail
from support.thread_socket import connect_to

SCENARIOS = {}
CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]
YEARLY = "0 0 1 1 *"


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def saying(text):
    return {"messages": [{"type": "human", "content": text}]}


async def outcome(call):
    """What a call gives, or the status with which it is refused."""
    try:
        return await call
    except httpx.HTTPStatusError as error:
        return f"HTTP {error.response.status_code}"


async def raw(sdk, method, path, body=None, **options):
    """For what the SDK has no method, or hides."""
    response = await sdk.http.client.request(method, path, json=body, **options)
    return response.json() if response.is_success and response.content else f"HTTP {response.status_code}"


def by_name(events):
    """Groups events by name, so that one event more does not shift all the others."""
    grouped = {"order": " ".join(name for name, _ in events)}
    for name, data in events:
        grouped.setdefault(name, []).append(data)
    return grouped


async def streamed(parts):
    return by_name([(part.event, part.data) async for part in parts])


async def new_thread(sdk, **options):
    return (await sdk.threads.create(**options))["thread_id"]


@asynccontextmanager
async def held_run(sdk, thread_id):
    """Streams a run that waits in its node until the block ends, and gives its id and its input.

    The stream stays open: `langgraph dev` leaves a thread busy if it rolls back a run that nobody reads.
    """
    key, created = str(uuid4()), []
    parts = sdk.runs.stream(
        thread_id, "gated", input=trail(key), stream_mode="custom", on_run_created=created.append
    )
    async with aclosing(parts):
        while (await anext(parts)).event != "custom":
            pass
        yield created[0]["run_id"], trail(key)
        await open_gate(sdk, key)


async def open_gate(sdk, key):
    await sdk.store.put_item(["gates"], key, {"is_open": True})


@scenario
async def server(sdk, seen):
    seen["ok"] = await raw(sdk, "GET", "/ok")
    seen["info"] = await raw(sdk, "GET", "/info")
    for path in ("/docs", "/metrics"):
        response = await sdk.http.client.get(sdk.http.client.base_url.join(path))
        seen[path[1:]] = [response.status_code, response.headers["content-type"].partition(";")[0]]


@scenario
async def assistants(sdk, seen):
    api, mark = sdk.assistants, {"mark": str(uuid4())}
    seen["create"] = made = await api.create("steps", context={"word": "one"}, metadata=mark, name="Mine")
    its = made["assistant_id"]
    seen["unnamed"] = await api.create("steps", config={"configurable": {"word": "x"}}, metadata=mark)
    seen["taken"] = await outcome(api.create("steps", assistant_id=its))
    seen["reused"] = await api.create("steps", assistant_id=its, if_exists="do_nothing")
    seen["no graph"] = await outcome(api.create("nothing"))
    seen["update"] = await api.update(its, context={"word": "two"}, metadata={"more": 1}, description="New.")
    seen["run"] = await sdk.runs.wait(None, its, input=trail())
    seen["versions"] = await api.get_versions(its)
    seen["latest"] = await api.set_latest(its, 1)
    seen["get"] = await api.get(its)
    seen["search"] = await api.search(metadata=mark, sort_by="name", sort_order="asc", select=["name"])
    seen["page"] = await api.search(metadata=mark, limit=1, select=["graph_id"], response_format="object")
    seen["count"] = await api.count(metadata=mark)
    seen["delete"] = await api.delete(its)
    seen["gone"] = await outcome(api.get(its))


@scenario
async def graphs(sdk, seen):
    api = sdk.assistants
    seen["own"] = (own,) = await api.search(graph_id="nesting")
    its = own["assistant_id"]
    seen["drawing"] = await api.get_graph(its)
    seen["xray"] = await api.get_graph(its, xray=True)
    seen["schemas"] = await api.get_schemas((await api.create("steps"))["assistant_id"])
    seen["subgraphs"] = await api.get_subgraphs(its, recurse=True)
    seen["subgraph"] = await api.get_subgraphs(its, "inner")


@scenario
async def threads(sdk, seen):
    api, mark = sdk.threads, {"mark": str(uuid4())}
    seen["create"] = made = await api.create(metadata=mark)
    its = made["thread_id"]
    seen["taken"] = await outcome(api.create(thread_id=its))
    seen["reused"] = await api.create(thread_id=its, if_exists="do_nothing")
    seen["any id"] = await outcome(new_thread(sdk, thread_id="no-uuid"))
    seen["update"] = await api.update(its, metadata={"more": 1})
    await sdk.runs.wait(its, "steps", input=trail())
    seen["get"] = await api.get(its)
    seen["search"] = await api.search(metadata=mark, status="idle")
    seen["by values"] = await api.search(ids=[its], values=trail("first", "second"), select=["status"])
    seen["extract"] = await api.search(ids=[its], select=["status"], extract={"last": "values.trail[-1]"})
    seen["count"] = await api.count(metadata=mark)
    seen["copy"] = copy = await api.copy(its)
    seen["copied"] = (await api.get_state(copy["thread_id"]))["values"]
    seen["prune"] = await api.prune([copy["thread_id"]])
    seen["keep latest"] = await outcome(api.prune([its], strategy="keep_latest"))
    seen["delete"] = await api.delete(its)
    seen["gone"] = [await outcome(call(its)) for call in (api.get, api.delete, api.get_state, api.copy)]


@scenario
async def states(sdk, seen):
    api, its = sdk.threads, await new_thread(sdk)
    seen["empty"] = await api.get_state(its)
    seen["no history"] = await api.get_history(its)
    await sdk.runs.wait(its, "steps", input=trail())
    seen["get"] = await api.get_state(its)
    seen["history"] = history = await api.get_history(its)
    seen["history by GET"] = await raw(sdk, "GET", f"/threads/{its}/history", params={"limit": 2})
    earlier = history[1]["checkpoint"]
    before = {"configurable": earlier}
    seen["before"] = [state["next"] for state in await api.get_history(its, before=before)]
    seen["filtered"] = [state["next"] for state in await api.get_history(its, metadata={"step": 0})]
    seen["at id"] = await api.get_state(its, checkpoint_id=earlier["checkpoint_id"])
    seen["at checkpoint"] = await api.get_state(its, checkpoint=earlier)
    seen["update"] = await api.update_state(its, trail("edit"), as_node="first")
    seen["updated"] = await api.get_state(its)
    seen["go on"] = await sdk.runs.wait(its, "steps")
    seen["fork"] = await sdk.runs.wait(its, "steps", checkpoint_id=earlier["checkpoint_id"])
    steps = [{"updates": [{"values": trail("given"), "as_node": "first"}]}]
    seen["supersteps"] = await api.get_state(await new_thread(sdk, graph_id="steps", supersteps=steps))


@scenario
async def runs(sdk, seen):
    api, its = sdk.runs, await new_thread(sdk)
    seen["create"] = run = await api.create(its, "steps", input=trail(), metadata={"mine": 1})
    seen["join"] = await api.join(its, run["run_id"])
    seen["get"] = await api.get(its, run["run_id"])
    seen["list"] = await api.list(its, status="success", select=["status", "multitask_strategy"])
    seen["cancel ended"] = await outcome(api.cancel(its, run["run_id"]))
    seen["delete"] = await api.delete(its, run["run_id"])
    seen["gone"] = await outcome(api.get(its, run["run_id"]))
    seen["no thread"] = await outcome(api.create(str(uuid4()), "steps", input=trail()))
    seen["no assistant"] = await outcome(api.create(its, str(uuid4()), input=trail()))
    seen["no graph"] = await outcome(api.create(its, "nothing", input=trail()))
    seen["no node"] = await outcome(api.wait(its, "steps", command={"goto": "nothing"}))
    seen["new thread"] = await api.wait(str(uuid4()), "steps", input=trail(), if_not_exists="create")


@scenario
async def stateless(sdk, seen):
    api, body = sdk.runs, {"assistant_id": "steps", "input": trail()}
    seen["wait"] = await api.wait(None, "steps", input=trail(), context={"word": "given"})
    seen["stream"] = await streamed(api.stream(None, "steps", input=trail()))
    run = await api.create(None, "steps", input=trail(), on_completion="keep")
    seen["kept"] = await api.join(run["thread_id"], run["run_id"])
    async with sdk.http.client.stream("POST", "/runs/stream", json=body) as response:
        seen["headers"] = {name: response.headers.get(name) for name in ("location", "content-location")}
        await response.aread()
    seen["batch"] = [each["status"] for each in await api.create_batch([body, body])]


@scenario
async def defaults(sdk, seen):
    """What `server.langgraph_defaults` changes."""
    new, body = {"not_known_yet": 1}, {"assistant_id": "steps", "input": trail()}
    seen["new in a run"] = await raw(sdk, "POST", "/runs/wait", body | new | {"config": new})
    seen["new in a count"] = await raw(sdk, "POST", "/threads/count", new | {"metadata": {"mark": "none"}})
    seen["missing item"] = await outcome(sdk.store.get_item(["nowhere"], "key"))
    its = await new_thread(sdk)
    async with held_run(sdk, its) as (_, given):
        queued = await outcome(sdk.runs.create(its, "gated", input=given))
        seen["second run"] = queued if isinstance(queued, str) else queued["multitask_strategy"]


@scenario
async def failures(sdk, seen):
    its, body = await new_thread(sdk), {"assistant_id": "steps", "input": trail()}
    seen["stream"] = await streamed(sdk.runs.stream(its, "steps", input=trail("fail")))
    seen["wait"] = await raw(sdk, "POST", "/runs/wait", body | {"input": trail("fail")})
    seen["run"] = await sdk.runs.list(its, select=["status"])
    seen["thread"] = await sdk.threads.get(its)
    seen["tasks"] = (await sdk.threads.get_state(its))["tasks"]
    seen["bad mode"] = await outcome(sdk.runs.create(its, "steps", input=trail(), stream_mode="nothing"))
    seen["more modes"] = await raw(sdk, "POST", "/runs/wait", body | {"stream_mode": ["tools", "lifecycle"]})


@scenario
async def interrupts(sdk, seen):
    api, its = sdk.runs, await new_thread(sdk)
    seen["stream"] = await streamed(
        api.stream(its, "asking", input=trail(), stream_mode=["values", "updates"])
    )
    seen["run"] = await api.list(its, select=["status"])
    seen["thread"] = await sdk.threads.get(its)
    seen["state"] = await sdk.threads.get_state(its)
    seen["resume"] = await api.wait(its, "asking", command={"resume": "a"})
    seen["not asked"] = await outcome(api.wait(its, "asking", command={"resume": "b"}))
    seen["wait"] = asked = await api.wait(its, "asking", input=trail())
    answer = {asked["__interrupt__"][0]["id"]: "c"}
    seen["by id"] = await api.wait(its, "asking", input={}, command={"resume": answer})
    await api.wait(its, "asking", input=trail())
    seen["with input"] = await outcome(api.wait(its, "asking", input=trail("x"), command={"resume": "d"}))


@scenario
async def breakpoints(sdk, seen):
    api, its = sdk.runs, await new_thread(sdk)
    seen["before"] = await api.wait(its, "steps", input=trail(), interrupt_before=["second"])
    seen["status"] = (await sdk.threads.get(its))["status"]
    seen["go on"] = await api.wait(its, "steps")
    seen["goto"] = await api.wait(its, "steps", command={"update": trail("put"), "goto": "second"})


@scenario
async def subgraphs(sdk, seen):
    its, modes = await new_thread(sdk), {"stream_mode": ["values", "updates"], "stream_subgraphs": True}
    seen["stream"] = await streamed(sdk.runs.stream(its, "nesting", input=trail(), **modes))
    seen["state"] = state = await sdk.threads.get_state(its, subgraphs=True)
    seen["resume"] = await streamed(sdk.runs.stream(its, "nesting", command={"resume": "a"}, **modes))
    inner = state["tasks"][0]["state"]["checkpoint"]
    again = await outcome(sdk.runs.create(its, "nesting", checkpoint=inner))
    seen["from within"] = again if isinstance(again, str) else "started"


@scenario
async def busy_thread(sdk, seen):
    api, its = sdk.runs, await new_thread(sdk)
    async with held_run(sdk, its) as (_, given):
        seen["status"] = (await sdk.threads.get(its))["status"]
        seen["reject"] = await outcome(api.create(its, "gated", input=given, multitask_strategy="reject"))
        seen["edit"] = await outcome(sdk.threads.update_state(its, trail("edit")))
        queued = await api.create(its, "gated", input=given)
        seen["queued"] = [queued["status"], queued["multitask_strategy"]]
    seen["both"] = await api.join(its, queued["run_id"])


def stopping(name, stop):
    async def stop_a_run(sdk, seen):
        its = await new_thread(sdk)
        async with held_run(sdk, its) as (run_id, _):
            await stop(sdk, its, run_id)
            while (await sdk.threads.get(its))["status"] == "busy":
                await asyncio.sleep(0.05)
        seen["runs"] = [run["status"] for run in await sdk.runs.list(its)]
        seen["status"] = (await sdk.threads.get(its))["status"]
        seen["values"] = (await sdk.threads.get_state(its))["values"]

    SCENARIOS[name] = stop_a_run


stopping("cancel", lambda sdk, its, run_id: sdk.runs.cancel(its, run_id, wait=True))
stopping("rollback", lambda sdk, its, run_id: sdk.runs.cancel(its, run_id, action="rollback"))
stopping("cancel_many", lambda sdk, its, run_id: sdk.runs.cancel_many(thread_id=its, run_ids=[run_id]))
stopping(
    "displace", lambda sdk, its, _: sdk.runs.wait(its, "steps", input=trail(), multitask_strategy="interrupt")
)


@scenario
async def joining(sdk, seen):
    its, key = await new_thread(sdk), str(uuid4())
    modes = ["custom", "values"]
    run = await sdk.runs.create(its, "gated", input=trail(key), stream_mode=modes, stream_resumable=True)
    # It first reaches the gate: `langgraph dev` repeats an event that comes while a reader joins.
    async with aclosing(sdk.runs.join_stream(its, run["run_id"], last_event_id="-1")) as early:
        await anext(part async for part in early if part.event == "custom")
    events = []
    async for part in sdk.runs.join_stream(its, run["run_id"], last_event_id="-1"):
        events.append((part.event, part.data))
        if part.event == "custom":
            await open_gate(sdk, key)
    seen["from the start"] = by_name(events)
    seen["after the end"] = await streamed(sdk.runs.join_stream(its, run["run_id"]))


@scenario
async def thread_stream(sdk, seen):
    its, events = await new_thread(sdk), []
    async with sdk.http.client.stream("GET", f"/threads/{its}/stream") as response:
        # Delayed, since the headers of this stream do not promise that the server listens yet.
        await sdk.runs.create(its, "steps", input=trail(), after_seconds=1)
        async for event in sse(response):
            events.append((event.event, event.data))
            if event.data.get("status") == "run_done":
                break
    seen["stream"] = by_name(events)


def stream_mode(graph, given, *modes):
    async def stream(sdk, seen):
        for mode in modes:
            its = await new_thread(sdk)
            seen[mode] = await streamed(sdk.runs.stream(its, graph, input=given, stream_mode=mode))

    SCENARIOS[f"modes_of_{graph}"] = stream


stream_mode("steps", trail(), "updates", "custom", "tasks", "checkpoints", "debug", "events")
stream_mode("chat", saying("one two"), "messages-tuple", "messages")
stream_mode("chat_by_events", saying("one two"), "messages-tuple")
stream_mode("canned", saying("one"), "messages-tuple", "messages")
stream_mode("agent", saying("add"), "messages-tuple", "updates")


@scenario
async def crons(sdk, seen):
    api, its = sdk.crons, await new_thread(sdk)
    assistant = (await sdk.assistants.create("steps"))["assistant_id"]
    seen["create"] = made = await api.create(assistant, schedule=YEARLY, input=trail(), metadata={"mine": 1})
    seen["for thread"] = await api.create_for_thread(its, assistant, schedule=YEARLY, input=trail())
    seen["bad schedule"] = await outcome(api.create(assistant, schedule="often", input=trail()))
    seen["end"] = await api.update(made["cron_id"], end_time=datetime(2100, 1, 1, tzinfo=UTC))
    empty = await outcome(api.create("asking", schedule=YEARLY))
    seen["no input"] = empty if isinstance(empty, str) else "saved"
    seen["update"] = await api.update(made["cron_id"], enabled=False, schedule="0 0 2 1 *")
    seen["get"] = await raw(sdk, "GET", f"/runs/crons/{made['cron_id']}")
    seen["search"] = await api.search(thread_id=its, select=["schedule", "enabled"])
    seen["count"] = await api.count(assistant_id=assistant)
    seen["delete"] = await api.delete(made["cron_id"])
    seen["gone"] = await outcome(api.delete(made["cron_id"]))


@scenario
async def store(sdk, seen):
    api, top = sdk.store, str(uuid4())
    seen["put"] = await api.put_item([top, "a"], "one", {"n": 1})
    await api.put_item([top, "b"], "two", {"n": 2})
    seen["get"] = await api.get_item([top, "a"], "one")
    seen["search"] = await api.search_items([top], filter={"n": {"$gt": 1}})
    seen["namespaces"] = await api.list_namespaces([top])
    seen["dotted"] = await raw(sdk, "PUT", "/store/items", {"namespace": ["a.b"], "key": "k", "value": {}})
    seen["delete"] = await api.delete_item([top, "a"], "one")
    seen["gone"] = await outcome(api.get_item([top, "a"], "one"))


@asynccontextmanager
async def over_sse(sdk, thread_id, subscription):
    path = f"/threads/{thread_id}/stream/events"
    async with sdk.http.client.stream("POST", path, json=subscription) as response:
        yield (event.data async for event in sse(response))


@asynccontextmanager
async def over_websocket(sdk, thread_id, subscription):
    url = sdk.http.client.build_request("GET", f"/threads/{thread_id}/stream/events").url
    async with connect_to(str(url), credentials(sdk)) as socket:
        await socket.send(json.dumps({"id": 1, "method": "subscription.subscribe", "params": subscription}))
        assert "subscription_id" in json.loads(await socket.recv())["result"]
        yield (json.loads(text) async for text in socket)


def credentials(sdk):
    """The SDK gives a socket none of its own headers."""
    return {"Authorization": sdk.http.client.headers["Authorization"]}


async def command(sdk, thread_id, method, **params):
    answer = await raw(
        sdk, "POST", f"/threads/{thread_id}/commands", {"id": 1, "method": method, "params": params}
    )
    return answer | {"meta": [*answer["meta"]]} if "meta" in answer else answer


async def one_run(events):
    """Reads the events of the thread protocol up to the end of a run."""
    found, envelope = [], set()
    async for event in events:
        params = event["params"]
        envelope |= {*event, *params}
        found.append(("|".join([event["method"], *params["namespace"]]), params["data"]))
        if found[-1][0] == "lifecycle" and params["data"]["event"] in ("completed", "failed", "interrupted"):
            params["data"].pop("error", None)  # `langgraph dev` has it only at times.
            break
    return by_name(found) | {"envelope": dict.fromkeys(envelope, True)}


def protocol(name, graph, given, channels):
    async def follow(sdk, seen):
        async def by(transport):
            its, subscription = await new_thread(sdk), {"channels": [*channels, "lifecycle"]}
            async with transport(sdk, its, subscription) as events:
                await command(sdk, its, "run.start", assistant_id=graph, input=given)
                seen[transport.__name__] = await one_run(events)

        await asyncio.gather(by(over_sse), by(over_websocket))

    SCENARIOS[f"protocol_{name}"] = follow


protocol("steps", "steps", trail(), CHANNELS)
protocol("named", "steps", trail(), ["custom:progress"])
protocol("failure", "steps", trail("fail"), ["values"])
protocol("canned", "canned", saying("one"), ["messages", "values"])
protocol("chat", "chat", saying("one two"), ["messages"])
protocol("chat_by_events", "chat_by_events", saying("one two"), ["messages"])
protocol("chat_at_once", "chat_at_once", saying("one two"), ["messages"])
protocol("counted", "counted", trail(), ["custom"])
protocol("plain", "asking", trail(), ["updates", "tasks", "checkpoints"])
protocol("agent", "agent", saying("add"), ["messages", "tools"])
protocol("asking", "asking", trail(), ["values", "input"])
protocol("nesting", "nesting", trail(), ["values", "input"])


@scenario
async def commands(sdk, seen):
    its = str(uuid4())
    seen["start"] = started = await command(sdk, its, "run.start", assistant_id="asking", input=trail())
    await sdk.runs.join(its, started["result"]["run_id"])
    (asked,) = (await sdk.threads.get_state(its))["interrupts"]
    answer = {"namespace": [], "response": "a"}
    seen["no interrupt"] = await command(sdk, its, "input.respond", interrupt_id="0" * 32, **answer)
    seen["respond"] = await command(sdk, its, "input.respond", interrupt_id=asked["id"], **answer)
    await sdk.runs.join(its, (await sdk.runs.list(its))[0]["run_id"])
    seen["result"] = (await sdk.threads.get_state(its))["values"]
    seen["no assistant"] = await command(sdk, its, "run.start", assistant_id="nothing", input=trail())
    for method in ("agent.getTree", "state.get", "state.listCheckpoints", "state.fork", "input.inject", "no"):
        seen[method] = await command(sdk, its, method)


def thread_client(transport):
    async def follow(sdk, seen):
        options = {"transport": transport, "headers": credentials(sdk)}
        async with sdk.threads.stream(assistant_id="chat_by_events", **options) as thread:
            await thread.run.start(input=saying("one two"))
            messages = [message async for message in thread.messages]
            seen["tokens"] = [[token async for token in message.text] for message in messages]
            seen["output"] = [message["content"] for message in (await thread.output)["messages"]]
        async with sdk.threads.stream(assistant_id="steps", **options) as thread:
            await thread.run.start(input=trail())
            seen["progress"] = [each async for each in thread.extensions["progress"]]
        async with sdk.threads.stream(assistant_id="agent", **options) as thread:
            await thread.run.start(input=saying("add"))
            seen["calls"] = [[call.name, call.input] async for call in thread.tool_calls]
        async with sdk.threads.stream(assistant_id="nested", **options) as thread:
            await thread.run.start(input=trail())
            seen["subgraphs"] = [each.graph_name async for each in thread.subgraphs]
        async with sdk.threads.stream(assistant_id="canned", **options) as thread:
            await thread.run.start(input=saying("one"))
            seen["canned"] = [message.node async for message in thread.messages]

    SCENARIOS[f"thread_client_{transport}"] = follow


thread_client("sse")
thread_client("websocket")
