"""Who gets in, and what they can reach."""

import re

import httpx
import pytest
from support.chat import Chat

ORIGIN = "https://app.example.com"


@pytest.fixture
async def anonymous(server):
    async with httpx.AsyncClient(base_url=server.url) as http:
        yield http


async def routes(http):
    paths = (await http.get("/openapi.json")).json()["paths"]
    return [(method.upper(), path) for path, methods in paths.items() for method in methods]


async def test_every_route_but_health_needs_a_token(anonymous):
    for method, path in [*await routes(anonymous), ("GET", "/unknown"), ("GET", "/api/langgraph/models")]:
        for headers in ({}, {"x-api-key": "wrong"}, {"Authorization": "Bearer"}):
            response = await anonymous.request(method, re.sub(r"\{.*?\}", "x", path), headers=headers)
            assert response.status_code == (200 if path == "/health" else 401), (method, path)


async def test_authorization_wins_over_a_stray_api_key(server, anonymous):
    token = await server.token()
    for headers, status in [
        ({"x-api-key": token}, 200),
        ({"Authorization": f"bearer {token}", "x-api-key": "lsv2_stray"}, 200),
        ({"Authorization": "Bearer wrong", "x-api-key": token}, 401),
    ]:
        assert (await anonymous.get("/api/models", headers=headers)).status_code == status


async def test_another_users_things_do_not_exist(server, anonymous, chat, model):
    run_id = await chat.start(model.script("Private."))
    await chat.join(run_id)
    before = await chat.client.threads.get(chat.id)
    other = await server.http(await server.new_token(admin=True), prefix="")
    run_body = {"input": {"messages": ["Hi."]}, "if_not_exists": "create"}

    for method, path in await routes(anonymous):
        if "{thread_id}" in path or "{run_id}" in path:
            url = re.sub(r"\{.*?\}", "x", path.replace("{thread_id}", chat.id).replace("{run_id}", run_id))
            starts_run = re.search(r"/runs(/stream|/wait)?$", path)
            response = await other.request(
                method, url, json=run_body if starts_run else {"rating": 1} if "feedback" in path else {}
            )
            assert response.status_code == 404, (method, path, response.text)
    assert (
        await other.post("/api/threads", json={"thread_id": chat.id, "if_exists": "do_nothing"})
    ).status_code == 404
    assert (await other.post("/api/threads/search", json={"ids": [chat.id]})).json() == []
    assert await chat.client.threads.get(chat.id) == before


async def test_a_run_is_found_only_under_its_own_thread(client, chat, http, model):
    run_id = await chat.start(model.script())
    assert (await http.get(f"/threads/{(await Chat.open(client)).id}/runs/{run_id}")).status_code == 404


async def test_config_status_is_for_admins(server):
    http = await server.http(await server.new_token())
    assert (await http.get("/config/status")).status_code == 403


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


async def test_csrf_is_checked_before_auth_and_only_for_cookies(server, anonymous):
    cookies = {"Cookie": "access_token=x; csrf_token=abc"}
    for headers, status in [
        ({}, 403),
        ({"X-CSRF-Token": "abd"}, 403),
        ({"X-CSRF-Token": "abc"}, 401),
        ({"x-api-key": await server.token()}, 200),
    ]:
        assert (await anonymous.post("/api/threads", headers=cookies | headers)).status_code == status


async def test_the_docs_page_needs_no_other_host(anonymous):
    page = (await anonymous.get("/docs")).text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(assets) == 3
    for asset in assets:
        assert asset.startswith("/docs/")
        assert (await anonymous.get(asset)).status_code == 200
