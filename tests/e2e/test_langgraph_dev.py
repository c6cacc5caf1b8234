"""The other direction: LangGraph's own server runs our agent, from the langgraph.json at our root."""

import shutil

import httpx
import pytest
from langgraph_sdk.client import LangGraphClient
from support.chat import Chat, streamed_text
from support.langgraph_dev import langgraph_dev
from support.scripted_model import Reply
from support.server import TESTS, to_yaml


@pytest.fixture
def dev_url(tmp_path, model):
    shutil.copy(TESTS.parent / "langgraph.json", tmp_path)
    (tmp_path / "config.yaml").write_text(to_yaml({"models": [model.entry()]}))
    with langgraph_dev(tmp_path) as url:
        yield url


async def test_langgraph_dev_draws_and_runs_the_lead_agent(dev_url, model):
    client = LangGraphClient(httpx.AsyncClient(base_url=dev_url, timeout=60, verify=False))
    (assistant,) = await client.assistants.search()
    drawn = await client.assistants.get_graph(assistant["assistant_id"])
    assert {"model", "tools"} <= {node["id"] for node in drawn["nodes"]}
    schemas = await client.assistants.get_schemas(assistant["assistant_id"])
    assert "messages" in schemas["input_schema"]["properties"]

    chat, path = await Chat.open(client), "/mnt/user-data/outputs/note.txt"
    calls = [("write_file", {"path": path, "content": "Kept."}), ("read_file", {"path": path})]
    script = model.script(*(Reply(calls=[call]) for call in calls), "Done.")
    assert streamed_text(await chat.stream(script)) == "Done."
    stored = await chat.contents()
    assert (stored[0], "Kept." in stored[-2], stored[-1]) == (script.text, True, "Done.")
