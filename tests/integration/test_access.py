"""Who gets in, and what they can reach."""

import json
import re

import httpx
import pytest
from support.chat import AGENT, Chat
from support.scripted_model import Reply
from support.server import PASSWORD, free_port, run_cli

ORIGIN = "https://app.example.com"


@pytest.fixture
async def anonymous(server):
    async with httpx.AsyncClient(base_url=server.url) as http:
        yield http


async def test_authorization_wins_over_a_stray_api_key(server, anonymous):
    token = await server.token()
    for headers, status in [
        ({"x-api-key": token}, 200),
        ({"Authorization": f"bearer {token}", "x-api-key": "lsv2_stray"}, 200),
        ({"Authorization": "Bearer wrong", "x-api-key": token}, 401),
    ]:
        assert (await anonymous.get("/api/models", headers=headers)).status_code == status


async def test_a_run_is_found_only_under_its_own_thread(client, chat, http, model):
    run_id = await chat.start(model.script())
    assert (await http.get(f"/threads/{(await Chat.open(client)).id}/runs/{run_id}")).status_code == 404


async def test_cors_follows_the_list_and_is_outside_auth(server, anonymous):
    preflight = {
        "Origin": ORIGIN,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    assert (await anonymous.options("/api/threads", headers=preflight)).status_code == 400
    server.configure(server={"cors_origins": [f"{ORIGIN}/"]})
    assert (await anonymous.options("/api/threads", headers=preflight)).headers[
        "access-control-allow-origin"
    ] == ORIGIN
    refused = await anonymous.get("/api/models", headers={"Origin": ORIGIN})
    assert (refused.status_code, refused.headers["access-control-allow-origin"]) == (401, ORIGIN)
    assert "Content-Location" in refused.headers["access-control-expose-headers"]
    assert (
        "access-control-allow-origin"
        not in (await anonymous.get("/health", headers={"Origin": "https://else.example"})).headers
    )


async def test_responses_carry_security_headers(server, anonymous):
    for path in ("/health", "/api/models"):
        headers = (await anonymous.get(path)).headers
        assert (headers["x-content-type-options"], headers["cache-control"]) == ("nosniff", "no-store")
        assert "strict-transport-security" not in headers
    server.configure(server={"public_url": "https://sika.example.com"})
    assert "strict-transport-security" in (await anonymous.get("/health")).headers


async def test_a_run_cannot_choose_its_user_or_thread(server, client, chat, model):
    other = await server.new_user()
    theirs = await Chat.open(await server.client(other.token))
    forged = {"user_id": other.id, "thread_id": theirs.id, "langgraph_auth_user": {"identity": other.id}}
    script = model.script(Reply(calls=[("whoami", {})]), "Done.")
    await chat.say(
        script, config={"configurable": forged, "metadata": forged}, context=forged, metadata=forged
    )
    seen = json.loads(script.requests[1]["messages"][-1]["content"])
    assert (seen["thread_id"], seen["configured_thread"]) == (chat.id, chat.id)
    assert other.id != seen["user_id"] == seen["identity"]
    await client.runs.wait(None, AGENT, input=model.script().input, config={"configurable": forged})
    assert await theirs.values() == {}


async def test_no_auth_is_for_this_machine_alone(own_server, tmp_path, model):
    refused = run_cli(tmp_path, "serve", "--no-auth", "--host", "0.0.0.0", "--port", str(free_port()))
    assert "this machine alone" in refused.stderr

    server = own_server(arguments=["--no-auth"]).start()
    chat = await Chat.open(await server.client("any key at all"))
    await chat.say(model.script("Kept."))
    for headers, status in [
        ({"Origin": server.url}, 200),
        ({"Host": f"localhost:{server.port}"}, 200),
        ({"Host": f"rebound.example:{server.port}"}, 403),
        ({"Origin": "https://else.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"X-Forwarded-For": "192.0.2.1"}, 403),
    ]:
        assert (await server.browser(**headers).post("/threads/search")).status_code == status, headers
    assert "/setup" not in server.log

    server.arguments.remove("--no-auth")
    server.restart()
    browser, setup = (
        server.browser(),
        {"token": server.setup_token, "email": "me@example.com", "password": PASSWORD},
    )
    assert (await browser.post("/threads/search")).status_code == 401
    await browser.post("/v1/auth/initialize", json=setup)
    assert (await browser.get(f"/threads/{chat.id}")).json()["values"]["messages"][-1]["content"] == "Kept."


async def test_the_docs_page_needs_no_other_host(anonymous):
    page = (await anonymous.get("/docs")).text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) == 3
    for asset in assets:
        assert asset.startswith("/docs/")
        assert (await anonymous.get(asset)).status_code == 200
