"""The `Auth` of a langgraph.json."""

import uuid

import httpx
import pytest
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import AuthenticationError, NotFoundError, PermissionDeniedError
from support.chat import Chat, new_thread, trail
from support.server import PROJECT, Server, eventually
from support.thread_socket import open_socket, refusal_of

pytestmark = pytest.mark.both_backends


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("guarded"), arguments=["--graphs", str(PROJECT / "guarded.json")])
    yield server.start()
    server.close()


@pytest.fixture
def team():
    return uuid.uuid4().hex


@pytest.fixture
def guest(guarded):
    def client(name, team, scheme="Team"):
        headers = {"Authorization": f"{scheme} {name} {team}"}
        return LangGraphClient(
            httpx.AsyncClient(base_url=f"{guarded.url}/api", headers=headers, verify=False)
        )

    return client


async def test_the_authenticator_decides_who_gets_in(guest, team):
    with pytest.raises(AuthenticationError, match="Name your team"):
        await guest("ada", team, "Other").threads.create()
    with pytest.raises(PermissionDeniedError, match="No GET on that thread"):
        await guest("ada", team).threads.get_state("sealed")
    forged = {"configurable": {"langgraph_auth_user": {"identity": "root"}}}
    assert await guest("ada", team).runs.wait(None, "whoami", input=trail(), config=forged) == trail(
        f"ada of {team}"
    )


async def test_a_filter_shares_threads_and_a_run_knows_who_started_it(guest, team):
    ada, bob = guest("ada", team), guest("bob", team)
    thread_id = await new_thread(ada, metadata={"team": "forged"})
    assert [thread["metadata"] for thread in await bob.threads.search()] == [{"team": team}]
    assert await bob.runs.wait(thread_id, "whoami", input=trail()) == trail(f"bob of {team}")
    assert len(await ada.runs.list(thread_id)) == 1


async def test_a_filter_hides_runs_state_and_streams(guest, team):
    ada = guest("ada", team)
    thread_id = await new_thread(ada)
    run_id = (await ada.runs.create(thread_id, "steps", input=trail()))["run_id"]
    await ada.runs.join(thread_id, run_id)
    thread, run = f"/threads/{thread_id}", f"/threads/{thread_id}/runs/{run_id}"
    start = {"assistant_id": "steps", "input": trail(), "if_not_exists": "create"}
    # Also its maker, once she has left the team.
    for outsider in (guest("eve", "others"), guest("ada", "others")):
        assert await outsider.threads.search(ids=[thread_id]) == []
        for method, path, body in [
            *(("GET", f"{thread}{part}", None) for part in ("", "/state", "/stream", "/runs", "/messages")),
            *(
                ("GET", path, None)
                for path in (run, f"{run}/join", f"{run}/stream", f"/runs/{run_id}/stream")
            ),
            *(("POST", f"{thread}/{part}", {}) for part in ("history", "state", "copy")),
            *(("POST", f"{thread}/runs{part}", start) for part in ("", "/wait", "/stream")),
            ("POST", f"{thread}/runs/crons", {"assistant_id": "steps", "schedule": "0 0 1 1 *"}),
            ("POST", f"{thread}/stream/events", {"channels": ["values"]}),
            ("POST", f"{thread}/commands", {"id": 1, "method": "run.start", "params": start}),
            ("POST", "/threads", {"thread_id": thread_id, "if_exists": "do_nothing"}),
            ("POST", "/threads/prune", {"thread_ids": [thread_id]}),
            ("POST", "/runs/cancel", {"thread_id": thread_id}),
            ("POST", f"{run}/cancel", None),
            ("DELETE", run, None),
            ("DELETE", thread, None),
        ]:
            response = await outsider.http.client.request(method, path, json=body)
            assert response.status_code == 404, (method, path, response.text)


async def test_a_handler_refuses_with_false_or_an_exception(guest, team):
    thread_id, reader = await new_thread(guest("ada", team)), guest("reader", team)
    assert (await reader.threads.get(thread_id))["status"] == "idle"
    for refused in (
        reader.runs.create(thread_id, "steps", input=trail()),
        reader.threads.update_state(thread_id, trail()),
        reader.threads.delete(thread_id),
        reader.assistants.create("steps"),
    ):
        with pytest.raises(PermissionDeniedError):
            await refused


async def test_a_reader_cannot_delete_an_upload_that_is_named_like_a_reading_route(guest, team):
    chat, reader = await Chat.open(guest("ada", team)), guest("reader", team).http.client
    await chat.upload(("history", b"Kept."))
    assert (await reader.delete(f"/threads/{chat.id}/uploads/history")).status_code == 403
    assert (await reader.get(f"/threads/{chat.id}/uploads/list")).json()["count"] == 1
    assert (await reader.post(f"/threads/{chat.id}/history")).is_success


async def test_a_graph_runs_for_one_who_may_not_see_assistants(guest, team):
    assert await guest("runner", team).runs.wait(None, "whoami", input=trail()) == trail(f"runner of {team}")


async def test_a_filter_shares_an_assistant_for_reading_alone(guest, team):
    ada, bob, eve = guest(f"ada-{team}", "makers"), guest("bob", team), guest("eve", "others")
    made = (await ada.assistants.create("whoami", name=team, metadata={"for": [team]}))["assistant_id"]
    assert [await each.assistants.count(name=team) for each in (ada, bob, eve)] == [1, 1, 0]
    assert await bob.runs.wait(None, made, input=trail()) == trail(f"bob of {team}")
    for refused in (
        bob.assistants.update(made, name="mine"),
        bob.assistants.delete(made),
        eve.assistants.get_versions(made),
        eve.runs.create(None, made, input=trail()),
    ):
        with pytest.raises(NotFoundError):
            await refused


async def test_a_handler_stamps_a_cron_and_its_runs_know_their_user(guest, team):
    ada, bob, eve, forged = guest("ada", team), guest("bob", team), guest("eve", "others"), {"team": "others"}
    cron = await ada.crons.create(
        "whoami", schedule="* * * * * *", input=trail(), metadata=forged, on_run_completed="keep"
    )
    (thread, *_) = await eventually(lambda: bob.threads.search(status="idle"))
    assert thread["values"] == trail(f"ada of {team}")
    changed = await bob.crons.update(cron["cron_id"], enabled=False, metadata=forged)
    assert (cron["metadata"], changed["metadata"]) == ({"team": team}, {"team": team})
    with pytest.raises(NotFoundError):
        await eve.crons.delete(cron["cron_id"])
    assert [await each.crons.count() for each in (bob, eve)] == [1, 0]


async def test_a_handler_may_move_a_store_item(guest, team):
    ada = guest(f"ada-{team}", team)
    await ada.store.put_item(["notes"], "key", {})
    assert await ada.store.list_namespaces() == {"namespaces": [[team, "notes"]]}


async def test_a_guest_gets_no_token_and_our_accounts_still_work(guarded, guest, team):
    response = await guest("ada", team).http.client.post("/v1/auth/tokens", json={"name": "mine"})
    assert response.status_code == 401
    assert await (await guarded.client()).threads.count() == 0


async def test_a_socket_asks_the_authenticator_and_the_handlers(guarded, guest, team):
    thread_id, start = await new_thread(guest("ada", team)), {"assistant_id": "whoami", "input": trail()}

    def socket_of(name, team, thread_id=thread_id):
        return open_socket(guarded.url, {"Authorization": f"Team {name} {team}"}, thread_id)

    async with socket_of("reader", team) as reader, socket_of("bob", team) as bob:
        await reader.subscribe("values", "lifecycle")
        assert (await reader.command("run.start", **start))["error"] == "permission_denied"
        await bob.command("run.start", **start)
        assert (await reader.one_run())[-2]["params"]["data"] == trail(f"bob of {team}")
    assert await refusal_of(socket_of("eve", "others")) == 404
    assert await refusal_of(socket_of("ada", team, "sealed")) == 403
