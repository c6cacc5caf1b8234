"""The other direction: LangGraph's own server runs our agent, from the langgraph.json at our root."""

import os
import shutil
import signal
import subprocess
import sys

import httpx
import pytest
from langgraph_sdk.client import LangGraphClient
from support.chat import Chat, streamed_text
from support.scripted_model import Reply
from support.server import TESTS, clean_environment, free_port, to_yaml, wait_for_port

QUIET = {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
}


@pytest.fixture
def dev_url(tmp_path, model):
    shutil.copy(TESTS.parent / "langgraph.json", tmp_path)
    (tmp_path / "config.yaml").write_text(to_yaml({"models": [model.entry()]}))
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "langgraph_cli",
        "dev",
        "--no-browser",
        "--no-reload",
        "--port",
        str(port),
    ]
    process = subprocess.Popen(command, cwd=tmp_path, env=clean_environment(**QUIET), start_new_session=True)
    try:
        wait_for_port(port, process)
        yield f"http://127.0.0.1:{port}"
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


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
