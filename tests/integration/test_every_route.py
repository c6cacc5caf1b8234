"""Walks the OpenAPI document, so that a new route is held to the same rules with no new test."""

import re

import httpx
import jsonschema
import pytest
from support.chat import Chat

pytestmark = pytest.mark.both_backends

AUTH = "/api/v1/auth"
PUBLIC = {
    "/health",
    "/ready",
    "/ok",
    "/api/ok",
    *(
        f"{AUTH}/{name}"
        for name in ("setup-status", "initialize", "register", "login/local", "token", "logout")
    ),
    *(f"{AUTH}/{name}" for name in ("providers", "oauth/{provider}", "callback/{provider}")),
}
FOR_ADMINS = re.compile(
    rf"\w+ (/api/(config|mcp|skills/custom)/.*|{AUTH}/users.*|{AUTH}/usage)|(PUT|POST) /api/skills/.*"
    "|GET /metrics"
    rf"|\w+ /api/budgets.*|GET {AUTH}/usage/.*"
    r"|\w+ /api/channels/.*/(restart|runtime-config)"
)
# Path parameters that name nothing of a user's own.
SHARED = {"provider", "name", "user_id", "namespace", "budget_id"}
# What a body needs to get past validation. A route is sent the fields that its schema has.
FILLER = {"input": {"messages": ["Hi."]}, "if_not_exists": "create", "if_exists": "do_nothing", "rating": 1}
FILLER |= {"path": "/mnt/user-data/uploads/private.txt", "schedule": "0 0 1 1 *", "version": 1}
FILLER |= {"id": 1, "method": "run.start", "channels": ["values"], "graph_id": "lead_agent"}
FILLER |= {"query": "private", "email": "nobody@example.com", "message_id": "any"}


@pytest.fixture
async def routes(server):
    """Each method and path, with the names of the fields in its JSON body."""
    document = httpx.get(f"{server.url}/openapi.json").json()

    def fields(operation):
        schema = (
            operation.get("requestBody", {}).get("content", {}).get("application/json", {}).get("schema", {})
        )
        return (
            document["components"]["schemas"]
            .get(schema.get("$ref", "").rpartition("/")[2], {})
            .get("properties", {})
        )

    return [
        (method.upper(), path, set(fields(operation)))
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]


def filled(path, ids):
    return re.sub(r"\{(\w+)\}", lambda found: ids.get(found[1], "x"), path)


async def things_of(server, token, model):
    """One of everything that a user can own, by the name of its path parameter or body field."""
    http, chat = await server.http(token), await Chat.open(await server.client(token))
    await chat.upload(("private.txt", b"Private."))
    await chat.join(run_id := await chat.start(model.script("Private.")))
    feedback = await http.post(f"/threads/{chat.id}/runs/{run_id}/feedback", json={"rating": 1})
    agent = (await http.post("/agents", json={"name": f"agent-{chat.id}"})).json()
    cron = await http.post(f"/threads/{chat.id}/runs/crons", json={"schedule": FILLER["schedule"]})
    owner_id = (await http.get("/v1/auth/me")).json()["id"]
    link = ("slack", chat.id, chat.id, "Private", owner_id, "2026-01-01 00:00:00")
    server.sql(f"INSERT INTO channel_links VALUES {link}")
    return {
        "project_id": (await http.post("/projects", json={"name": "Private"})).json()["project_id"],
        "fact_id": (await http.post("/memory/facts", json={"content": "Private."})).json()["facts"][0]["id"],
        "connection_id": chat.id,
        "cron_id": cron.json()["cron_id"],
        "agent_name": agent["name"],
        "assistant_id": agent["assistant_id"],
        "thread_id": chat.id,
        "run_id": run_id,
        "checkpoint_id": (await chat.state())["checkpoint_id"],
        "feedback_id": feedback.json()["feedback_id"],
        "filename": "private.txt",
        "path": "mnt/user-data/uploads/private.txt",
        "token_id": (await http.post("/v1/auth/tokens", json={"name": "private"})).json()["id"],
    }


async def test_a_stranger_reaches_only_the_public_routes(server, routes):
    async with httpx.AsyncClient(base_url=server.url) as http:
        for method, path, _ in [*routes, ("GET", "/api/unknown", ()), ("GET", "/api/langgraph/models", ())]:
            for headers in (
                {},
                {"x-api-key": "sika_wrong"},
                {"Authorization": "Bearer"},
                {"Authorization": "Bearer a.b.c"},
            ):
                response = await http.request(method, filled(path, {}), headers=headers)
                assert (response.status_code == 401) == (path not in PUBLIC), (method, path)


async def test_the_document_says_which_routes_are_public_and_what_a_422_holds(server, http):
    document = httpx.get(f"{server.url}/openapi.json").json()
    paths = document["paths"].items()
    assert {path for path, each in paths if any(o.get("security") == [] for o in each.values())} == PUBLIC
    refused = await http.post("/threads", json={"thread_id": 1})
    jsonschema.validate(refused.json(), document["components"]["schemas"]["HTTPValidationError"])


async def test_admin_routes_and_no_others_refuse_an_ordinary_user(server, routes):
    http = await server.http(await server.new_token(), prefix="")
    for method, path, _ in routes:
        if path not in PUBLIC:
            response = await http.request(method, filled(path, {}), json={})
            assert (response.status_code == 403) == bool(FOR_ADMINS.fullmatch(f"{method} {path}")), (
                method,
                path,
            )


async def test_every_unsafe_route_wants_a_csrf_token_from_a_browser(server, routes):
    browser = server.browser()
    await browser.log_in((await server.new_user(admin=True)).email)
    for method, path, _ in routes:
        if method != "GET" and (path not in PUBLIC or path.endswith("logout")):
            response = await browser.request(
                method, server.url + filled(path, {}), headers={"X-CSRF-Token": ""}
            )
            assert response.json()["detail"]["code"] == "csrf_failed", (method, path)


async def test_another_users_things_do_not_exist_even_for_an_admin(server, routes, model):
    owner, admin = await server.new_token(), await server.new_token(admin=True)
    theirs, own = await things_of(server, owner, model), await things_of(server, admin, model)
    client, http = await server.client(owner), await server.http(admin, prefix="")
    before = await client.threads.get(theirs["thread_id"])

    async def assert_not_found(method, url, fields, **body):
        body = {name: value for name, value in FILLER.items() if name in fields} | body
        response = await http.request(method, url, json=body)
        assert response.status_code == 404 or response.text in ("[]", "0"), (method, url, body, response.text)

    for method, path, fields in routes:
        parameters = set(re.findall(r"\{(\w+)\}", path)) - SHARED
        assert parameters <= theirs.keys(), f"Add what {path} names to things_of, or to SHARED."
        if parameters:
            await assert_not_found(method, filled(path, theirs), fields)
        for name in parameters - {"filename", "path"}:
            await assert_not_found(method, filled(path, own | {name: theirs[name]}), fields)
        for name in fields & theirs.keys() - {"path"}:
            await assert_not_found(method, filled(path, own), fields, **({name: theirs[name]}))
        for name, kind in (("ids", "thread_id"),):
            if name in fields:
                await assert_not_found(method, filled(path, own), fields, **{name: [theirs[kind]]})
    assert await client.threads.get(theirs["thread_id"]) == before
