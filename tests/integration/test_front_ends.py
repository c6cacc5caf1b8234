"""Every way to start a run gives the same principal the same decision."""

import json
import uuid

import pytest
from support.examples import rpc
from support.platforms.feishu import Feishu
from support.server import PROJECT, eventually

from sika.channels.phrases import CAUSES

pytestmark = pytest.mark.both_backends

ALLOWED = "allowed"


class FrontEnds:
    """Each method tries to start a run as one user, and gives ALLOWED or the reason for the refusal."""

    def __init__(self, http, person, model, cron_id):
        self.http, self.person, self.model, self.cron_id = http, person, model, cron_id

    async def decisions(self):
        thread = f"/threads/{uuid.uuid4()}"
        run = {"input": self.model.script().input, "if_not_exists": "create", "multitask_strategy": "enqueue"}
        bodies = {f"{base}/runs{way}": run for base in ("", thread) for way in ("", "/wait", "/stream")}
        decided = {
            path.removeprefix(thread) + " on a thread" * path.startswith(thread): await self.post(path, body)
            for path, body in bodies.items()
        }
        command = {"id": 1, "method": "run.start", "params": {"input": run["input"]}}
        return decided | {
            "batch": await self.post("/runs/batch", [run]),
            "protocol": await self.post(f"{thread}/commands", command),
            "openai": await self.openai(),
            "mcp": await self.mcp(),
            "a2a": await self.a2a(),
            "channel": await self.channel(),
            "schedule": await self.schedule(),
        }

    async def post(self, path, body):
        response = await self.http.post(path, json=body)
        if path.endswith("/commands") and response.json()["type"] == "error":
            return response.json()["message"]
        return ALLOWED if response.is_success else response.json()["detail"]

    async def openai(self):
        body = {"model": "lead_agent", **self.model.script().input}
        response = await self.http.post(self.http.base_url.copy_with(path="/v1/chat/completions"), json=body)
        return ALLOWED if response.is_success else response.json()["error"]["message"]

    async def mcp(self):
        body = rpc("tools/call", name="lead_agent", arguments={"message": self.model.script().text})
        result = json.loads((await self.http.post("/mcp", json=body)).text.rpartition("data: ")[2])["result"]
        return result["content"][0]["text"] if result.get("isError") else ALLOWED

    async def a2a(self):
        parts = [{"kind": "text", "text": self.model.script().text}]
        body = rpc("message/send", message={"role": "user", "messageId": "1", "parts": parts})
        answer = (await self.http.post("/a2a/lead_agent", json=body)).json()
        return answer["error"]["message"] if "error" in answer else ALLOWED

    async def channel(self):
        before = len(self.person.replies)
        self.person.say(self.model.script("Hello.").text)
        reply = await eventually(lambda: [p for p in self.person.replies[before:] if p.text.endswith(".")])
        return ALLOWED if reply[0].text == "Hello." else reply[0].text

    async def schedule(self):
        async def cron():
            return (await self.http.get(f"/runs/crons/{self.cron_id}")).json()

        async def after_a_tick(due):
            return (found := await cron())["next_run_date"] != due and found

        # The first tick may have been decided before this call.
        found = await cron()
        for _ in range(2):
            found = await eventually(lambda due=found["next_run_date"]: after_a_tick(due))
        return found["last_error"] or ALLOWED


@pytest.fixture
def feishu():
    yield (platform := Feishu())
    platform.close()


@pytest.mark.slow
async def test_every_front_end_gives_the_same_decision(own_server, tmp_path, model, feishu):
    (barred := tmp_path / "barred").touch()
    server = own_server(
        arguments=["--graphs", str(PROJECT / "gated.json")],
        environment={"BARRED": str(barred)},
        channels={"feishu": {"enabled": True, **feishu.settings}},
    ).start()
    user, person = await server.new_user(), feishu.person("1")
    http = await server.http(user.token)
    await eventually(lambda: feishu.listeners)
    await person.ask(f"/connect {(await http.post('/channels/feishu/connect')).json()['code']}", user.email)
    every_second = {"schedule": "* * * * * *", "input": model.script().input}
    front_ends = FrontEnds(
        http, person, model, (await http.post("/runs/crons", json=every_second)).json()["cron_id"]
    )

    allowed = await front_ends.decisions()
    assert allowed == dict.fromkeys(allowed, ALLOWED)
    assert len(allowed) == 13
    # The handler saw each run once, as that user's.
    runs = (await http.get("/runs", params={"limit": 100})).json()
    assert {"channel", "cron_id"} <= {key for run in runs for key in run["metadata"]}
    assert {(run["actor_id"], *run["kwargs"]["context"]["stamps"]) for run in runs} == {(user.id, user.id)}

    barred.write_text(user.id)
    assert await front_ends.decisions() == dict.fromkeys(allowed, "You are barred.")

    barred.write_text("")
    server.configure(limits={"daily_tokens": 1})
    spent = await front_ends.decisions()
    # A bot words the refusal for a person, from its code.
    refused = await http.post("/runs", json={"input": model.script().input})
    assert spent == dict.fromkeys(allowed, spent["batch"]) | {"channel": CAUSES[refused.json()["code"]].en}
    assert "limits.daily_tokens" in spent["batch"]

    # Custom agents are assistants, whichever route makes them.
    for path, body in (("/agents", {}), ("/assistants", {"graph_id": "lead_agent"})):
        assert (await http.post(path, json=body | {"name": "LOUD"})).status_code == 403


@pytest.mark.sqlite_only
@pytest.mark.slow
async def test_a_chat_keeps_its_thread_under_a_filter(own_server, tmp_path, model, feishu):
    (barred := tmp_path / "barred").touch()
    server = own_server(
        arguments=["--graphs", str(PROJECT / "gated.json")],
        environment={"BARRED": str(barred), "FILTERED": "1"},
        channels={"feishu": {"enabled": True, "allowed_users": ["1"], **feishu.settings}},
    ).start()
    await eventually(lambda: feishu.listeners)
    for answer in ("One.", "Two."):
        await feishu.person("1").ask(model.script(answer).text, answer)
    assert server.sql("SELECT run_count FROM threads") == [(2,)]
