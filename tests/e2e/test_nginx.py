"""deploy/nginx.conf, in a real nginx."""

import os
from urllib.parse import quote

import httpx
import pytest
from support.chat import Chat, streamed_text
from support.docs import run_recipe
from support.nginx import Nginx
from support.scripted_model import Reply
from support.server import Browser, eventually, free_port
from support.thread_socket import open_socket


@pytest.fixture
def nginx(tmp_path, server):
    """One of its two nodes is down."""
    nginx = Nginx(tmp_path, [free_port(), server.port]).start()
    yield nginx
    nginx.stop()


@pytest.fixture
async def chat(server, nginx):
    async with await server.client(url=nginx.url) as client:
        yield await Chat.open(client)


async def test_tokens_arrive_while_the_model_still_writes(chat, model, nginx):
    reply = Reply(["First ", "second."], pause_after=1)
    run_id = await chat.start(model.script(reply))
    assert streamed_text(await chat.follow(run_id, until="First")) == "First "
    reply.resume.set()
    assert (await chat.join(run_id))["messages"][-1]["content"] == "First second."
    assert f'POST "/api/threads/{chat.id}/runs" 200' in nginx.access_log


async def test_a_large_upload_with_an_awkward_name_comes_back(chat, server):
    name, content = "50% of a+b? #1 报告.bin", os.urandom(3 << 20)
    assert (await chat.upload((name, content))).is_success
    path = f"/threads/{chat.id}/artifacts/mnt/user-data/uploads/{quote(name)}"
    assert (await chat.client.http.client.get(path)).content == content

    server.configure(middleware={"uploads": {"max_file_size": 1000}})
    refused = await chat.upload(("large.bin", content[:5000]))
    assert refused.status_code == 413
    assert "max_file_size" in refused.json()["detail"]


async def test_a_browser_logs_in_and_sika_learns_its_address(server, nginx):
    server.configure(server={"trusted_proxies": ["127.0.0.1"]})
    elsewhere = httpx.AsyncHTTPTransport(local_address="127.0.0.7", verify=False)
    headers = {"Origin": nginx.url, "X-Forwarded-For": "127.0.0.8"}
    async with Browser(base_url=f"{nginx.url}/api", headers=headers, transport=elsewhere) as browser:
        assert (await browser.log_in((await server.new_user()).email)).is_success
        assert (await browser.post("/threads", json={})).is_success
    assert "127.0.0.7" in server.log
    assert "127.0.0.8" not in server.log


async def test_a_page_runs_a_thread_over_a_websocket(server, nginx, model):
    async with Browser(base_url=f"{nginx.url}/api", headers={"Origin": nginx.url}) as browser:
        await browser.log_in((await server.new_user()).email)
    headers = {"Origin": nginx.url, "Cookie": f"access_token={browser.cookies['access_token']}"}
    async with open_socket(nginx.url, headers) as socket:
        await socket.subscribe("values", "lifecycle")
        await socket.command("run.start", input=model.script("Through.").input)
        assert (await socket.one_run())[-2]["params"]["data"]["messages"][-1]["content"] == "Through."


async def test_the_access_log_has_the_request_id_and_no_query(nginx):
    answer = httpx.get(f"{nginx.url}/health?token=hush", headers={"X-Request-ID": "not an id"}, verify=False)
    await eventually(lambda: answer.headers["X-Request-ID"] in nginx.access_log)
    assert "hush" not in nginx.access_log


def test_a_dev_server_gets_the_pages_and_not_the_api(tmp_path, server, model):
    # The scripted model stands in for the dev server, and has no such page.
    nginx = Nginx(tmp_path, [server.port], dev_server_port=httpx.URL(model.url).port).start()
    try:
        with httpx.Client(base_url=nginx.url, verify=False) as http:
            assert http.get("/chat/1").text == "404: Not Found"
            assert [http.get(path).status_code for path in ("/health", "/api/ok", "/docs")] == [200] * 3
    finally:
        nginx.stop()


@pytest.mark.parametrize("dialect", ["OpenAI", "MCP", "A2A"])
async def test_the_recipe_of_each_dialect_works(server, nginx, model, dialect):
    server.configure(models=[model.entry("recipe")])
    model.by_model["recipe"] = Reply(["Soft ", "rain."])
    assert (
        await run_recipe("clients.md", dialect, nginx.url, await server.new_token())
    ).strip() == "Soft rain."
