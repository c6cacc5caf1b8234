"""Where `server.langgraph_defaults` reaches, and where not. test_parity.py compares it with LangGraph."""

import pytest
from langgraph_sdk.errors import ConflictError
from support.chat import new_thread, trail

ON = {"langgraph_defaults": True}
NEW = {"not_known_yet": 1}
RUN = {"assistant_id": "steps", "input": trail()}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/runs", RUN | {"config": NEW}),
        ("/runs", {"assistant_id": "steps", "command": {"goto": {"node": "second", "input": trail()} | NEW}}),
        ("/runs/batch", [RUN | NEW]),
        ("/runs/crons", RUN | NEW | {"schedule": "0 0 1 1 *"}),
        ("/threads", {"ttl": {"ttl": 5} | NEW}),
        ("/assistants", NEW | {"graph_id": "steps"}),
        ("/store/namespaces", NEW),
    ],
)
async def test_unknown_fields_are_ignored_only_with_the_setting(host, sdk, path, body):
    assert (await sdk.http.client.post(path, json=body)).status_code == 422
    host.configure(server=ON)
    assert (await sdk.http.client.post(path, json=body)).status_code == 200


async def test_unknown_parameters_of_a_command_are_ignored_only_with_the_setting(host, sdk):
    path = f"/threads/{await new_thread(sdk)}/commands"
    body = {"id": 1, "method": "run.start", "params": RUN | NEW}
    assert (await sdk.http.client.post(path, json=body)).json()["type"] == "error"
    host.configure(server=ON)
    assert (await sdk.http.client.post(path, json=body)).json()["type"] == "success"


async def test_bad_values_and_sikas_own_routes_are_still_refused(host, sdk):
    host.configure(server=ON)
    http, assistant = sdk.http.client, await sdk.assistants.create("steps")
    for method, path, body, detail in [
        ("POST", "/runs", RUN | NEW | {"after_seconds": -1}, "after_seconds: "),
        ("POST", "/runs/batch", [RUN] * 101, "at most 100"),
        ("POST", "/projects", NEW | {"name": "Mine"}, "unknown field"),
        ("PUT", f"/assistants/{assistant['assistant_id']}/recipients", {"email": []}, "unknown field"),
    ]:
        refused = await http.request(method, path, json=body)
        assert (refused.status_code, detail in refused.json()["detail"]) == (422, True), path


async def test_a_strategy_in_the_config_wins(host, sdk):
    host.configure(server=ON, runs={"multitask_strategy": "reject"})
    thread_id = await new_thread(sdk)
    await sdk.runs.create(thread_id, "steps", input=trail("hang"))
    with pytest.raises(ConflictError):
        await sdk.runs.create(thread_id, "steps", input=trail())
    await sdk.threads.delete(thread_id)
