"""What a langgraph.json names."""

import json
import subprocess
import sys

import httpx
import pytest
from langgraph_sdk.errors import InternalServerError, UnprocessableEntityError
from support.chat import new_thread, streamed_text, trail
from support.scripted_model import Reply, words
from support.server import TESTS, clean_environment, run_cli

pytestmark = pytest.mark.both_backends


@pytest.mark.parametrize(
    ("graph", "told"),
    [
        ("plain", "Hello from env"),
        ("awaited", "red"),
        ("managed", "threads.create_run red"),
        ("async_managed", "1 open"),
    ],
)
async def test_each_form_of_factory_runs_and_is_read(sdk, graph, told):
    thread_id = await new_thread(sdk)
    for turn in (1, 2):
        values = await sdk.runs.wait(thread_id, graph, input=trail(), context={"colour": "red"})
        assert values == trail(*[told] * turn)
    assert (await sdk.threads.get_state(thread_id))["values"] == values
    assert "tell" in [node["id"] for node in (await sdk.assistants.get_graph(graph))["nodes"]]


async def test_a_plain_langchain_agent_streams_and_calls_tools(sdk, model):
    script = model.script(Reply(calls=[("add", {"a": 2, "b": 3})]), Reply(words(20)))
    modes = ["messages-tuple", "tools"]
    parts = [p async for p in sdk.runs.stream(None, "agent", input=script.input, stream_mode=modes)]
    assert streamed_text(parts) == "".join(words(20))
    started, ended = (part.data for part in parts if part.event == "tools")
    assert (started["event"], started["name"], started["input"]) == ("on_tool_start", "add", {"a": 2, "b": 3})
    assert (ended["toolCallId"], ended["output"]["content"]) == (started["toolCallId"], "5")


async def test_a_graph_keeps_its_own_classes_in_its_state(sdk):
    thread_id = await new_thread(sdk)
    await sdk.runs.wait(thread_id, "typed", input={"point": {"x": 1}})
    assert (await sdk.runs.wait(thread_id, "typed", input={"label": "again"}))["point"] == {"x": 3}


async def test_a_graph_keeps_its_output_schema_its_limit_and_values_that_json_lacks(sdk):
    thread_id, options = await new_thread(sdk), {"input": {"told": 0}, "context": {"colour": "red"}}
    output = {"told": ["red", 7, {"(1, 2)": [None, "2030-01-02"]}]}
    assert await sdk.runs.wait(thread_id, "private", **options) == output
    parts = sdk.runs.stream(thread_id, "private", stream_mode=["updates", "values"], **options)
    assert [part.data async for part in parts][-3:-1] == [{"reveal": output}, output]
    assert (await sdk.threads.get_state(thread_id))["values"] == output | {"secret": "kept"}


@pytest.mark.parametrize(
    ("graph", "good", "bad", "kept"),
    [
        ("steps", trail(), {"trail": 5}, trail("first", "second")),
        ("steps", trail(), trail("misfit"), trail("first", "second", "misfit")),
        ("typed", {"point": {"x": 1}}, {"point": "here"}, {"point": {"x": 2}}),
    ],
)
async def test_a_value_that_the_state_refuses_fails_its_run_alone(sdk, graph, good, bad, kept):
    thread_id = await new_thread(sdk)
    await sdk.runs.wait(thread_id, graph, input=good)
    assert "__error__" in await sdk.runs.wait(thread_id, graph, input=bad, raise_error=False)
    (thread,) = await sdk.threads.search()
    assert (thread["status"], thread["values"]) == ("error", kept)
    assert (await sdk.threads.get_history(thread_id))[0]["values"] == kept
    if bad != trail("misfit"):
        assert await sdk.runs.wait(thread_id, graph, input=good | {"label": "again"}) != kept


async def test_a_factory_reads_with_the_last_runs_context_and_fails_no_list(sdk):
    thread_id = await new_thread(sdk)
    await sdk.runs.wait(thread_id, "awaited", input={}, context={"colour": "invisible"}, raise_error=False)
    with pytest.raises(UnprocessableEntityError, match="no such colour"):
        await sdk.threads.get_state(thread_id)
    assert [thread["values"] for thread in await sdk.threads.search()] == [{}]


async def test_a_graph_and_the_api_share_a_store_that_is_the_users_own(host, sdk):
    await sdk.store.put_item(["notes"], "by-api", {})
    assert await sdk.runs.wait(None, "memory", input=trail("by-graph")) == trail(
        "by-graph", "by-api by-graph"
    )
    assert (await sdk.store.get_item(["notes"], "by-graph"))["value"] == {"text": "by-graph"}
    other = await host.client(await host.new_token(admin=True))
    assert await other.store.list_namespaces() == {"namespaces": []}
    assert await other.runs.wait(None, "memory", input=trail("mine")) == trail("mine", "mine")


async def test_a_store_filter_passes_over_items_of_another_kind(sdk):
    for key, at in {"number": 5, "date": "2030-01-02", "none": None}.items():
        await sdk.store.put_item(["notes"], key, {"at": at})
    for bound, key in ((1, "number"), ("2030-01-01", "date")):
        found = await sdk.store.search_items(["notes"], filter={"at": {"$gt": bound}})
        assert [item["key"] for item in found["items"]] == [key]
    with pytest.raises(UnprocessableEntityError, match=r"filter: there is no operator \$near"):
        await sdk.store.search_items(["notes"], filter={"at": {"$near": 1}})
    with pytest.raises(InternalServerError, match="embed failed with ValueError"):
        await sdk.store.put_item(["notes"], "key", {"text": "break the embedder"})


async def test_a_graph_that_fails_to_import_is_named_with_its_error(host, sdk):
    cause = r"'broken' \(./broken.py:graph\) could not be loaded: ImportError: no module named wanted"
    with pytest.raises(UnprocessableEntityError, match=cause):
        await sdk.runs.create(None, "broken", input={})
    assert "'broken' (./broken.py:graph) could not be loaded" in host.log


def test_runtime_keys_that_are_not_used_give_one_warning(host):
    assert "does not use: encryption, http.mount_prefix, graphs.echo.colour\n" in host.log


async def test_the_operators_routes_are_behind_our_auth(host):
    user = await host.new_user()
    http = await host.http(user.token, prefix="")
    for prefix in ("", "/api", "/api/langgraph"):
        answer = (await http.get(f"{prefix}/hello/you")).json()
        assert answer == {"name": "you", "user": user.id, "started": True}
        assert httpx.get(f"{host.url}{prefix}/hello/you").status_code == 401


async def test_info_and_ok(host, sdk):
    assert (await sdk.http.get("/info"))["flags"]["strict_resume"] is True
    assert httpx.get(f"{host.url}/api/langgraph/ok").json() == {"ok": True}


@pytest.mark.slow
async def test_the_config_names_a_manifest_saved_on_windows(own_server, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import os\nfrom langgraph.func import entrypoint\n"
        "@entrypoint()\nasync def flow(given):\n    return {'said': os.environ['WORD'], **given}\n"
    )
    (tmp_path / "graph.env").write_bytes("WORD=héllo\r\n".encode("utf-8-sig"))
    manifest = json.dumps({"graphs": {"flow": ".\\mine.py:flow"}, "env": "graph.env"}, indent=2)
    (tmp_path / "langgraph.json").write_bytes(manifest.replace("\n", "\r\n").encode("utf-8-sig"))
    client = await own_server(graphs="langgraph.json").start().client()
    assert await client.runs.wait(None, "flow", input={"n": 1}) == {"said": "héllo", "n": 1}


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ('{"graphs": {\n,}', "langgraph.json, line 2, column 1"),
        ('{"graphs": {"a": 1}}', "langgraph.json: graphs.a"),
        ('{"graphs": {}, "auth": {"path": "./none.py:auth"}}', "auth.path could not be loaded"),
    ],
)
def test_a_mistake_in_the_manifest_stops_the_start_and_is_named(own_server, manifest, cause):
    server = own_server(arguments=["--graphs", "langgraph.json"])
    (server.folder / "langgraph.json").write_text(manifest)
    result = run_cli(server.folder, *server.arguments)
    assert (result.returncode, cause in result.stderr, "Traceback" in result.stderr) == (1, True, False)


@pytest.mark.slow
async def test_the_hosted_example(own_server):
    example = TESTS.parent / "examples" / "hosted"
    server = own_server(arguments=["--graphs", str(example / "langgraph.json")]).start()
    environment = clean_environment(SIKA_URL=server.url, SIKA_TOKEN=await server.token())
    said = subprocess.check_output(
        [sys.executable, example / "client.py"], input="yes", text=True, env=environment
    )
    assert said == "Refund 250? (yes or no) {'amount': 250, 'status': 'paid'}\n"
