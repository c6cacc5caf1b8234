"""The thread-scoped protocol over a WebSocket."""

import asyncio
import json

import pytest
from support.chat import new_thread, trail
from support.scripted_model import Reply, words
from support.server import eventually
from support.thread_socket import connect_to, open_socket, refusal_of
from websockets.exceptions import ConnectionClosed

from sika.api.thread_socket import MAX_SUBSCRIPTIONS

pytestmark = pytest.mark.both_backends

ELSEWHERE = "https://else.example"


@pytest.fixture
def headers(sdk):
    return {"Authorization": sdk.http.client.headers["Authorization"]}


@pytest.fixture
async def socket(host, headers):
    async with open_socket(host.url, headers) as socket:
        yield socket


def methods(events):
    return " ".join(event["method"] for event in events)


async def test_subscriptions_share_one_ordered_stream_across_runs(socket):
    updates = await socket.subscribe("updates", "lifecycle")
    await socket.subscribe("custom", "lifecycle")
    await socket.command("run.start", assistant_id="steps", input=trail())
    first = await socket.one_run()
    assert methods(first) == "lifecycle custom updates updates lifecycle"

    assert (await socket.command("subscription.unsubscribe", **updates))["type"] == "success"
    assert (await socket.command("subscription.unsubscribe", **updates))["error"] == "no_such_subscription"
    await socket.command("run.start", assistant_id="steps", input=trail())
    second = await socket.one_run()
    assert methods(second) == "lifecycle custom lifecycle"

    # A later one gets the latest run, or what follows its `since`. The earlier one gets nothing again.
    await socket.subscribe("values", "lifecycle")
    assert methods(await socket.one_run()) == "lifecycle values values values lifecycle"
    await socket.subscribe("updates", "lifecycle", since=first[-3]["seq"])
    assert [event["seq"] for event in await socket.one_run()] == [event["seq"] for event in first[-2:]]
    assert methods(await socket.one_run()) == "lifecycle updates updates lifecycle"


async def test_a_subscription_in_mid_run_neither_repeats_nor_drops_the_others_events(socket, model):
    reply = Reply(words(6), pause_after=3)
    await socket.subscribe("messages")
    await socket.command("run.start", assistant_id="agent", input=model.script(reply).input)
    early = [json.loads(await socket.connection.recv()) for _ in range(3)]
    await socket.subscribe("lifecycle")
    reply.resume.set()
    data = [event["params"]["data"] for event in (*early, *await socket.one_run())]
    assert "".join(each["delta"]["text"] for each in data if "delta" in each) == "".join(words(6))


async def test_a_bad_message_is_answered_and_the_socket_goes_on(socket):
    for text, command_id, code, cause in [
        ("{", None, "invalid_argument", "not valid JSON"),
        (b"\xff", None, "invalid_argument", "not valid JSON"),
        ("[]", None, "invalid_argument", "body: "),
        ('{"id": 7}', 7, "invalid_argument", "method: "),
        ('{"id": 8, "method": "subscription.subscribe"}', 8, "invalid_argument", "channels: "),
        ('{"id": 9, "method": "run.stop"}', 9, "unknown_command", "run.stop"),
    ]:
        answer = await socket.send(text)
        assert (answer["id"], answer["error"], cause in answer["message"]) == (command_id, code, True)
    assert "subscription_id" in await socket.subscribe("values")


async def test_the_size_of_a_message_and_the_number_of_subscriptions_are_limited(host, socket):
    for _ in range(MAX_SUBSCRIPTIONS):
        await socket.subscribe("values")
    assert "End one first" in (await socket.command("subscription.subscribe", channels=["values"]))["message"]
    await socket.connection.send(" " * ((10 << 20) + 1))
    assert await socket.close_code() == 4413


async def test_a_handshake_is_refused_as_the_stream_would_be(host, sdk, headers):
    thread_id, other = await new_thread(sdk), {"x-api-key": await host.new_token(admin=True)}
    assert await refusal_of(open_socket(host.url, {}, thread_id)) == 401
    assert await refusal_of(open_socket(host.url, {"x-api-key": "sika_wrong"}, thread_id)) == 401
    assert await refusal_of(open_socket(host.url, other, thread_id)) == 404
    assert await refusal_of(open_socket(host.url, headers, "x" * 65)) == 403
    for path in ("/", "/health", "/api/models", "/docs/assets/favicon.png"):
        assert await refusal_of(connect_to(host.url + path, headers)) == 403
    async with open_socket(host.url, headers, thread_id, prefix="/api") as socket:
        assert await socket.subscribe("values")


async def test_a_thread_that_another_user_makes_meanwhile_is_not_shown(host, socket):
    await socket.subscribe("values")
    other = await host.client(await host.new_token())
    await other.runs.wait(socket.thread_id, "steps", input=trail(), if_not_exists="create")
    with pytest.raises(ConnectionClosed, match="4404"):
        await socket.connection.recv()


async def test_a_cookie_counts_only_from_an_allowed_page(host):
    browser = host.browser()
    await browser.log_in((await host.new_user()).email)
    cookie = {"Cookie": f"access_token={browser.cookies['access_token']}"}
    for origin in (ELSEWHERE, "null"):
        assert await refusal_of(open_socket(host.url, cookie | {"Origin": origin})) == 403
    host.configure(server={"cors_origins": [ELSEWHERE]})
    for origin in (host.url, ELSEWHERE):
        async with open_socket(host.url, cookie | {"Origin": origin}) as socket:
            assert await socket.subscribe("values")


async def test_a_socket_counts_as_an_open_stream_until_it_closes(host, sdk, headers):
    host.configure(limits={"open_streams": 1})

    async def is_free():
        body = {"assistant_id": "steps", "input": trail()}
        return (await sdk.http.client.post("/runs/wait", json=body)).is_success

    async with open_socket(host.url, headers) as socket:
        await socket.subscribe("values")
        assert (await refusal_of(open_socket(host.url, headers)), await is_free()) == (429, False)
    await eventually(is_free)


@pytest.mark.parametrize("is_idle", [True, False])
async def test_revoking_the_token_closes_the_socket(host, sdk, is_idle):
    host.configure(server={"heartbeat_seconds": 0.1 if is_idle else 60})
    made = (await sdk.http.client.post("/v1/auth/tokens", json={"name": "socket"})).json()
    async with open_socket(host.url, {"x-api-key": made["token"]}) as socket:
        await socket.subscribe("values")
        (await sdk.http.client.delete(f"/v1/auth/tokens/{made['id']}")).raise_for_status()
        if not is_idle:
            start = {"assistant_id": "steps", "input": trail()}
            await socket.connection.send(json.dumps({"id": 1, "method": "run.start", "params": start}))
        assert await socket.close_code() == 4401
    assert await sdk.threads.search() == []


async def test_an_operators_own_socket_is_behind_the_login(host):
    user = await host.new_user()
    assert await refusal_of(connect_to(f"{host.url}/greeting", {})) == 401
    async with connect_to(f"{host.url}/greeting", {"x-api-key": user.token}) as connection:
        assert await connection.recv() == user.id


@pytest.mark.sqlite_only
async def test_with_no_auth_another_site_is_refused_and_a_shutdown_asks_to_reconnect(own_server):
    server = own_server(arguments=["--no-auth"]).start()
    assert await refusal_of(open_socket(server.url, {"Origin": ELSEWHERE})) == 403
    async with open_socket(server.url, {"Origin": server.url}) as socket:
        await socket.subscribe("values")
        await asyncio.to_thread(server.stop)
        assert await socket.close_code() in (1012, 4503)
