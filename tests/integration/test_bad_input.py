"""Bad input gets a 4xx that names the field, and changes nothing."""

import asyncio
import json

import pytest

pytestmark = pytest.mark.both_backends

HELLO = {"messages": ["Hello."]}

BAD_RUNS = [
    ({"assistant_id": "nobody", "input": HELLO}, 404, "nobody"),
    ({"assistant_id": 5}, 422, "assistant_id"),
    ({"input": "text"}, 422, "input"),
    ({"input": {"mesages": []}}, 422, "input.mesages"),
    ({"input": {"messages": 5}}, 422, "input.messages"),
    ({"input": {"messages": None}}, 422, "input.messages"),
    ({"input": {"messages": ["Fine.", {"role": "wizard", "content": "x"}]}}, 422, "input.messages[1]"),
    ({"input": {"messages": [{"role": "user"}]}}, 422, "input.messages[0]"),
    ({"input": {"messages": [{"role": "user", "content": {"a": 1}}]}}, 422, "input.messages[0]"),
    ({"input": {"messages": [{"role": "tool", "content": "x"}]}}, 422, "input.messages[0]"),
    (
        {"input": {"messages": [{"lc": 1, "type": "constructor", "id": ["os", "Popen"], "kwargs": {}}]}},
        422,
        "input.messages",
    ),
    ({"input": HELLO, "surprise": 1}, 422, "surprise"),
    ({"input": HELLO, "stream_mode": ["values", "smoke"]}, 422, "stream_mode"),
    ({"input": HELLO, "multitask_strategy": "later"}, 422, "multitask_strategy"),
    ({"input": HELLO, "metadata": []}, 422, "metadata"),
    ({"input": HELLO, "config": {"configurable": 1}}, 422, "config.configurable"),
    ({"input": HELLO, "config": {"recursion_limit": 0}}, 422, "recursion_limit"),
    ({"input": HELLO, "config": {"recursion_limit": 10**9}}, 422, "recursion_limit"),
    ({"input": HELLO, "context": {"model_name": "gone"}}, 422, "model_name"),
    ({"input": HELLO, "context": {"model_name": []}}, 422, "model_name"),
    ({"input": HELLO, "context": {"thinking_enabled": "yes"}}, 422, "thinking_enabled"),
    ({"input": HELLO, "context": {"reasoning_effort": "high"}}, 422, "reasoning_effort"),
    ({"input": HELLO, "interrupt_before": ["nowhere"]}, 422, "interrupt_before"),
    ({"input": HELLO, "checkpoint_id": "missing"}, 404, "Checkpoint"),
    ({"input": HELLO, "on_completion": "delete"}, 422, "on_completion"),
    ({"input": HELLO, "command": {"resume": 1}}, 422, "command"),
    ({"command": {}}, 422, "command"),
    ({"command": {"goto": "nowhere"}}, 422, "command.goto"),
    ({"command": {"update": {"messages": [7]}}}, 422, "command.update.messages[0]"),
    ({"command": {"resume": "unasked"}}, 422, "nothing to resume"),
    ({"command": {"resume": {}}}, 422, "command"),
    ({"input": {"messages": [{"role": "user", "content": [{"text": "x"}]}]}}, 422, "messages[0].content[0]"),
    ({"input": {**HELLO, "thread_data": {}}}, 422, "input.thread_data"),
    ({"input": {**HELLO, "todos": [{"content": "x"}]}}, 422, "input.todos[0].status"),
    ({"input": HELLO, "context": {"is_plan_mode": "yes"}}, 422, "is_plan_mode"),
    ({"input": HELLO, "metadata": {"a\0": 1}}, 422, "metadata: a key"),
    ({"input": HELLO, "context": {"a\0": 1}}, 422, "context: a key"),
    ({"input": HELLO, "config": {"metadata": {"a\0": 1}}}, 422, "config: a key"),
    ({"input": HELLO, "config": {"configurable": {"a\0": 1}}}, 422, "config: a key"),
    ({}, 422, "input"),
    ([], 422, "body"),
]

BAD_REQUESTS = [
    ("POST", "/threads", {"thread_id": "../up"}, "thread_id"),
    ("POST", "/threads", {"thread_id": "line\n"}, "thread_id"),
    ("POST", "/threads", {"thread_id": "x" * 65}, "thread_id"),
    ("GET", "/threads/a.b", None, "thread_id"),
    ("POST", "/threads/search", {"limit": 10**30}, "limit"),
    ("POST", "/threads/search", {"offset": 2**63}, "offset"),
    ("POST", "/threads/search", {"sort_by": "owner_id"}, "sort_by"),
    ("PATCH", "{T}", {"metadata": "text"}, "metadata"),
    ("POST", "{T}/history", {"metadata": {"a') OR 1=1 --": 1}}, "metadata"),
    ("POST", "{T}/history", {"metadata": {"a..b": 1}}, "metadata"),
    ("POST", "{T}/history", {"before": 5}, "before"),
    ("POST", "{T}/state", {"values": {"messages": [{"role": "wizard"}]}}, "values.messages[0]"),
    ("POST", "{T}/state", {"values": HELLO, "as_node": "nowhere"}, "as_node"),
    ("POST", "{T}/state", {"values": HELLO, "checkpoint_id": "missing"}, "Checkpoint"),
    ("POST", "{T}/state/checkpoint", {"checkpoint": {"checkpoint_ns": "nowhere"}}, "Checkpoint"),
    ("POST", "{T}/runs/crons", {"schedule": "0 0 1 1 *", "metadata": {"a\0": 1}}, "metadata: a key"),
    ("POST", "/assistants", {"graph_id": "lead_agent", "config": {"metadata": {"a\0": 1}}}, "config: a key"),
    ("POST", "/assistants", {"graph_id": "lead_agent", "context": {"a\0": 1}}, "context: a key"),
    ("GET", "{T}/messages?limit=201", None, "limit"),
    ("GET", "{T}/messages?before_seq=99999999999999999999", None, "before_seq"),
    ("GET", "{T}/runs?status=lost", None, "status"),
    ("GET", "{T}/runs?select=[broken", None, "select"),
    ("GET", "{T}/runs/missing/join", None, "missing"),
    ("POST", "{T}/runs/missing/cancel?action=explode", None, "action"),
]


async def assert_untouched(chat):
    assert await chat.client.runs.list(chat.id) == await chat.client.threads.get_history(chat.id) == []
    assert await chat.status() == "idle"


@pytest.mark.parametrize(("body", "status", "named"), BAD_RUNS)
async def test_a_bad_run(chat, http, body, status, named):
    response = await http.post(f"/threads/{chat.id}/runs/stream", json=body)
    assert (response.status_code, named in response.json()["detail"]) == (status, True), response.text
    await assert_untouched(chat)


@pytest.mark.parametrize(("method", "path", "body", "named"), BAD_REQUESTS)
async def test_a_bad_request(chat, http, method, path, body, named):
    response = await http.request(method, path.replace("{T}", f"/threads/{chat.id}"), json=body)
    assert (response.is_client_error, named in response.json()["detail"]) == (True, True), response.text
    await assert_untouched(chat)


async def test_a_refused_run_creates_no_thread(http):
    assert (await http.post("/threads/never/runs", json={"input": HELLO})).status_code == 404
    assert (await http.post("/threads/never/runs", json={"if_not_exists": "create"})).status_code == 422
    assert (await http.get("/threads/never")).status_code == 404


@pytest.mark.parametrize(
    "body", [b"{", b"\xff\xfe", b'{"metadata": {"a": NaN}}', b'{"metadata": {"a": "\\ud800"}}']
)
async def test_a_body_that_is_not_json(http, body):
    response = await http.post("/threads", content=body)
    assert (response.status_code, response.json()["detail"][:20]) == (422, "body: not valid JSON")


@pytest.mark.parametrize("content_type", ["text/plain", "application/x-www-form-urlencoded"])
async def test_json_is_read_however_it_is_labelled(http, content_type):
    body = b'\xef\xbb\xbf{"metadata": {"a": "\\u0000"}}'
    response = await http.post("/threads", content=body, headers={"Content-Type": content_type})
    assert response.json()["metadata"] == {"a": "\0"}


@pytest.mark.parametrize(("depth", "status"), [(64, 200), (65, 422), (500_000, 422)])
async def test_the_limit_on_nesting(http, model, depth, status):
    lists = "[" * (depth - 4) + "]" * (depth - 4)
    body = f'{{"input": {{"messages": [{{"role": "user", "content": "Hi.", "extra": {lists}}}]}}}}'
    response = await http.post("/runs/wait", content=body)
    assert response.status_code == status
    assert ("64 levels" if status == 422 else "Hello.") in response.text


async def test_an_oversized_body_is_refused_before_it_is_sent(server):
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    head = f"POST /api/threads HTTP/1.1\r\nHost: x\r\nx-api-key: {await server.token()}\r\n"
    writer.write(f"{head}Content-Length: {10**10}\r\n\r\n".encode())
    assert b" 413 " in await reader.readline()
    writer.close()


async def test_an_oversized_body_of_unknown_length_is_refused(server, http):
    server.configure(server={"max_body_bytes": 1000})

    async def pieces():
        yield json.dumps({"metadata": {"a": "x" * 2000}}).encode()

    response = await http.post("/threads", content=pieces())
    assert (response.status_code, "server.max_body_bytes" in response.text) == (413, True)
