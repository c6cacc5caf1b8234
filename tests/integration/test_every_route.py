"""Walks the OpenAPI document, so that a new route is held to the same rules with no new test."""

import re

import httpx
import jsonschema
import pytest
from support.chat import Chat
from support.extensions import skill_text
from support.knowledge import User
from support.team import group_of
from support.web import OUTPUTS, handing_over

pytestmark = pytest.mark.both_backends

AUTH = "/api/v1/auth"
PUBLIC = {
    "/health",
    "/ready",
    "/ok",
    "/api/ok",
    "/api/downloads/{name}",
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
    r"|POST /api/groups|\w+ /api/groups/.*"
)
# Path parameters that name nothing of a user's own.
SHARED = {"provider", "name", "user_id", "namespace", "group_id", "budget_id"}
# Path parameters that name a file within another thing.
FILES = {"filename", "path"}
SHARE, PROJECT = "/api/shares/{share_id}", "/api/projects/{project_id}"
READING = r"GET .*|POST .*/previews/frame/.*|POST /api/search"
# Of the routes with no path parameter, those that list things. The changes are a stream, which never ends.
LISTS = re.compile(r"GET (?!.*/changes).*|POST .*/search")
# What a body needs to get past validation. A route is sent the fields that its schema has.
FILLER = {"input": {"messages": ["Hi."]}, "if_not_exists": "create", "if_exists": "do_nothing", "rating": 1}
FILLER |= {"path": "/mnt/user-data/uploads/private.txt", "schedule": "0 0 1 1 *", "version": 1}
FILLER |= {"id": 1, "method": "run.start", "channels": ["values"], "graph_id": "lead_agent"}
FILLER |= {"query": "private", "email": "nobody@example.com", "message_id": "any"}
FILLER |= {"content": "Private.", "enabled": True, "messages": [{"role": "user", "content": "Hi."}]}


@pytest.fixture
async def routes(server):
    """Each method and path, with the names of the fields in its JSON body."""
    document = httpx.get(f"{server.url}/openapi.json", timeout=60).json()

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
    if path.startswith(SHARE):  # A share has only the files that were presented.
        ids = ids | {"path": f"{OUTPUTS[1:]}/private.txt"}
    return re.sub(r"\{(\w+)\}", lambda found: ids.get(found[1], "x"), path)


async def things_of(server, token, model):
    """One of everything that a user can own, by the name of its path parameter or body field."""
    http, chat = await server.http(token), await Chat.open(await server.client(token))
    await chat.upload(("private.txt", b"Private."))
    await chat.join(
        run_id := await chat.start(model.script(*handing_over({"private.txt": "Private."}), "Private."))
    )
    project_id = (await http.post("/projects", json={"name": "Private"})).json()["project_id"]
    await http.post(f"/projects/{project_id}/uploads", files={"files": ("private.txt", b"Private.")})
    feedback = await http.post(f"/threads/{chat.id}/runs/{run_id}/feedback", json={"rating": 1})
    agent = (await http.post("/agents", json={"name": f"agent-{chat.id}"})).json()
    cron = await http.post(f"/threads/{chat.id}/runs/crons", json={"schedule": FILLER["schedule"]})
    owner_id = (await http.get("/v1/auth/me")).json()["id"]
    link = ("slack", chat.id, chat.id, "Private", owner_id, "2026-01-01 00:00:00")
    server.sql(
        f"INSERT INTO channel_links (channel, sender_id, link_id, sender_name, owner_id, created_at) "
        f"VALUES {link}"
    )
    skill = await http.post("/user-skills", json={"content": skill_text("private")})
    return {
        "skill_id": skill.json()["skill_id"],
        "project_id": project_id,
        "share_id": (await http.post(f"/threads/{chat.id}/shares")).json()["share_id"],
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
    document = httpx.get(f"{server.url}/openapi.json", timeout=60).json()
    paths = document["paths"].items()
    assert {path for path, each in paths if any(o.get("security") == [] for o in each.values())} == PUBLIC
    refused = await http.post("/threads", json={"thread_id": 1})
    jsonschema.validate(refused.json(), document["components"]["schemas"]["HTTPValidationError"])


async def test_admin_routes_and_no_others_refuse_an_ordinary_user(server, routes):
    http = await server.http(await server.new_token(), prefix="")
    for method, path, _ in routes:
        if path not in PUBLIC:
            async with http.stream(method, filled(path, {}), json={}) as response:  # One may stay open.
                is_refused = response.status_code == 403
            assert is_refused == bool(FOR_ADMINS.fullmatch(f"{method} {path}")), (method, path)


async def test_every_unsafe_route_wants_a_csrf_token_from_a_browser(server, routes):
    browser = server.browser()
    await browser.log_in((await server.new_user(admin=True)).email)
    for method, path, _ in routes:
        if method != "GET" and (path not in PUBLIC or path.endswith("logout")):
            response = await browser.request(
                method, server.url + filled(path, {}), headers={"X-CSRF-Token": ""}
            )
            assert response.json().get("error", response.json())["code"] == "csrf_failed", (method, path)


def requests_naming(routes, theirs, own):
    """Yields each request that can name another's things: all at once, or one beside the caller's own.

    With its method and path come the names of those of their things that it has, its URL and its body.
    Deletions are last, since one may be allowed.
    """
    for method, path, fields in sorted(routes, key=lambda route: route[0] == "DELETE"):
        parameters = set(re.findall(r"\{(\w+)\}", path)) - SHARED
        assert parameters <= theirs.keys(), f"Add what {path} names to things_of, or to SHARED."
        owned, body = parameters - FILES, {name: value for name, value in FILLER.items() if name in fields}
        if len(owned) > 1:
            yield method, path, owned, filled(path, theirs), body
        for name in owned:
            yield method, path, {name}, filled(path, own | {name: theirs[name]}), body
        for name in fields & theirs.keys() - {"path"}:
            yield method, path, {name}, filled(path, own), body | {name: theirs[name]}
        if path == "/v1/chat/completions":
            yield method, path, {"assistant_id"}, path, body | {"model": theirs["assistant_id"]}
            naming = {"model": "lead_agent", "metadata": {"thread_id": theirs["thread_id"]}}
            yield method, path, {"thread_id"}, path, body | naming
        if "ids" in fields:
            yield method, path, {"thread_id"}, filled(path, own), body | {"ids": [theirs["thread_id"]]}


@pytest.fixture
async def owner(server):
    return await User.new(server)


@pytest.fixture
async def theirs(server, owner, model):
    """The owner's things. They must be the same after the test."""
    things = await things_of(server, owner.account.token, model)
    routes = [f"/threads/{things['thread_id']}{part}" for part in ("", "/shares", "/uploads/list")]
    routes += [f"/assistants/{things['assistant_id']}", "/memory"]
    before = [await owner.call("GET", route) for route in routes]
    yield things
    assert [await owner.call("GET", route) for route in routes] == before


@pytest.fixture
def walk(server, routes, theirs, model):
    """Has a user make every request that names the owner's things. Gives the routes that were open to them.

    `given` names the things that they were given, of which the routes that match `allowed` must be open
    and the others give `refusal`. All other things must seem not to exist, and be in none of their lists.
    """

    async def walk(account, given=(), allowed=r"$^", refusal=404):
        http, own = await server.http(account.token, prefix=""), await things_of(server, account.token, model)
        # Nobody can find a link whose id they lack, and whoever has the id was given it.
        known = theirs if "share_id" in given else theirs | {"share_id": "unknown"}
        hidden = [id_ for name, id_ in theirs.items() if name not in {*given, *FILES}]
        for method, path, _ in routes:
            if path not in PUBLIC and "{" not in path and LISTS.fullmatch(f"{method} {path}"):
                body = {"query": "Private"} if path == "/api/search" else {}
                text = (await http.request(method, path, json=body)).text
                assert not [id_ for id_ in hidden if id_ in text], (method, path, text)
        opened = set()
        for method, path, names, url, body in requests_naming(routes, known, own):
            response = await http.request(method, url, json=body)
            said = (method, url, body, response.text)
            if FOR_ADMINS.fullmatch(route := f"{method} {path}") and response.status_code == 403:
                assert response.json()["detail"] == "Only an admin may do this.", said
            elif not names <= {*given}:
                assert response.status_code == 404 or response.text in ("[]", "0"), said
            elif re.fullmatch(allowed, route):
                # A 422 comes after the check of rights: the file is no document, or the upload has none.
                assert response.is_success or response.status_code == 422, said
                opened |= {route} if response.is_success else set()
            else:
                assert response.status_code == refusal, said
        return opened

    return walk


async def test_another_users_things_do_not_exist_even_for_an_admin(server, walk):
    assert not await walk(await server.new_user(admin=True))


@pytest.mark.parametrize("admin", [False, True], ids=["user", "admin"])
@pytest.mark.slow
async def test_a_shares_reader_can_read_and_copy_it_and_nothing_else(server, walk, admin):
    opened = await walk(await server.new_user(admin=admin), ["share_id"], rf"{READING}|POST .*/copy")
    assert opened >= {f"GET {SHARE}", f"GET {SHARE}/artifacts/{{path}}", f"POST {SHARE}/copy"}


async def test_a_stranger_can_read_a_public_share_and_nothing_else(server, routes, owner, model):
    server.configure(sharing={"allow_public_links": True})
    theirs = await things_of(server, owner.account.token, model)
    public = await owner.call("POST", f"/threads/{theirs['thread_id']}/shares", {"public": True})

    async def open_routes(things):
        async with httpx.AsyncClient(base_url=server.url) as http:
            return {
                f"{method} {path}"
                for method, path, _ in routes
                if path not in PUBLIC
                and (await http.request(method, filled(path, things))).status_code != 401
            }

    of_share = {f"{method} {path}" for method, path, _ in routes if path.startswith(SHARE)}
    assert await open_routes(theirs | public) == {route for route in of_share if re.fullmatch(READING, route)}
    assert not await open_routes(theirs)
    server.configure()
    assert not await open_routes(theirs | public)


@pytest.mark.parametrize(
    ("role", "allowed"),
    [("reader", READING), ("editor", rf"{READING}|PATCH .*|\w+ .*/uploads.*")],
    ids=["reader", "editor"],
)
@pytest.mark.slow
async def test_a_projects_member_has_their_role_in_it_and_nothing_else(
    server, walk, owner, theirs, role, allowed
):
    member = await User.new(server)
    await owner.share(theirs["project_id"], member, role)
    opened = await walk(member.account, ["project_id"], allowed, refusal=403)
    assert opened >= {f"GET {PROJECT}", f"GET {PROJECT}/artifacts/{{path}}"}
    assert (f"DELETE {PROJECT}/uploads/{{filename}}" in opened) == (role == "editor")


async def test_what_is_shared_with_a_group_does_not_exist_for_a_user_outside_it(
    server, routes, walk, owner, theirs
):
    outsider, insider = await server.new_user(), await User.new(server)

    await group_of(server, outsider)
    group_id = await group_of(server, insider.account, owner.account)
    for method, path, fields in routes:
        if "group_ids" in fields:
            url = filled(path, theirs).removeprefix("/api")
            await owner.call(method, url, {"group_ids": [group_id]})
            await insider.call("GET", url.rpartition("/")[0])
    assert not await walk(outsider)
