"""Users' own credentials for MCP servers, against a server with real authorization."""

import asyncio
import json
from dataclasses import dataclass

import httpx
import pytest
from mcp.shared.auth import OAuthClientInformationFull
from support import mcp_oauth
from support.chat import AGENT, Chat
from support.crons import tick
from support.extensions import extensions_file, no_extensions_left, set_servers  # noqa: F401
from support.mcp_oauth import Tracker
from support.scripted_model import Reply
from support.server import Account, Server, eventually
from support.services import cluster_config
from support.team import group_of

pytestmark = pytest.mark.slow
tracker = mcp_oauth.tracker

PROMPT = "The user has to connect their own account to 't'"
PAGE = "/settings/connections"


@dataclass
class User:
    account: Account
    http: httpx.AsyncClient
    chat: Chat

    @classmethod
    async def of(cls, server, account=None):
        account = account or await server.new_user()
        chat = await Chat.open(await server.client(account.token))
        return cls(account, await server.http(account.token), chat)

    async def statuses(self):
        return {c["name"]: c["status"] for c in (await self.http.get("/connections")).json()["connections"]}

    async def tools(self, model):
        await self.chat.say(script := model.script())
        return {name for name in script.tools() if name.startswith("t_")}

    async def consent(self, name, answer="allow", **body):
        """Signs in to the server `t`, and returns the address that the browser is sent back to."""
        begun = await self.http.post("/connections/t/authorize", json=body)
        assert begun.is_success, begun.text
        async with httpx.AsyncClient(verify=False) as browser:
            page = (await browser.get(begun.json()["url"])).headers["location"]
            return (await browser.post(page, data={"account": name, "answer": answer})).headers["location"]

    async def come_back(self, callback):
        return (await self.http.get(callback.partition("/api")[2])).headers["location"]

    async def connect(self, name):
        assert await self.come_back(await self.consent(name)) == PAGE

    async def enter(self, key):
        return await self.http.put("/connections/t", json={"headers": {"Authorization": key}})


def stored(server, user):
    rows = server.sql(f"SELECT encrypted FROM credentials WHERE user_id = '{user.account.id}'")
    return b"".join(bytes(value) for (value,) in rows)


@pytest.mark.both_backends
async def test_oauth_is_each_users_own_from_consent_to_disconnecting(server, http, model, tracker):
    set_servers(server, t={"url": tracker.url, "user_auth": "oauth"})
    alice, bob = await User.of(server), await User.of(server)
    assert (await http.get("/mcp/status?check=true")).json()["servers"]["t"]["status"] == "per_user"
    assert await alice.tools(model) == {"t_connect"}
    assert PROMPT in await alice.chat.call(model, "t_connect")
    assert not tracker.seen

    assert await alice.come_back(await alice.consent("alice", "deny")) == f"{PAGE}?error=oauth_denied"
    assert (await alice.http.post("/connections/t/authorize", json={"next": "//a"})).status_code == 422
    callback = await alice.consent("alice", next="/chat/1")
    assert await bob.come_back(callback) == f"{PAGE}?error=oauth_unknown"
    assert await alice.statuses() == await bob.statuses() == {"t": "not_connected"}
    assert [await alice.come_back(callback) for _ in range(2)] == ["/chat/1"] * 2
    assert await alice.tools(model) == {"t_whoami", "t_payroll", "t_erase"}

    seen = len(tracker.seen)
    posing = model.script(Reply(calls=[("t_whoami", {})]), "Done.")
    await bob.chat.say(posing, context={"user_id": alice.account.id})
    assert PROMPT in posing.requests[-1]["messages"][-1]["content"]
    assert len(tracker.seen) == seen
    await bob.connect("bob")
    assert await bob.tools(model) == {"t_whoami", "t_erase"}
    assert [await user.chat.call(model, "t_whoami") for user in (alice, bob)] == ["alice", "bob"]
    for token in tracker.tokens_of("alice"):
        assert token.encode() not in stored(server, alice)
        assert token not in server.log

    assert PROMPT in await bob.chat.call(model, "t_erase")
    assert await bob.statuses() == {"t": "insufficient_scope"}
    assert await bob.chat.call(model, "t_whoami") == "bob"
    await bob.connect("bob")
    assert await bob.chat.call(model, "t_erase") == "Erased."

    assert (await alice.http.delete("/connections/t")).status_code == 204
    assert (tracker.tokens_of("alice"), stored(server, alice)) == ([], b"")
    assert PROMPT in await alice.chat.call(model, "t_whoami")
    assert (await alice.http.delete("/connections/t")).status_code == 404
    assert stored(server, bob)
    assert (await http.delete(f"/v1/auth/users/{bob.account.id}")).is_success
    assert not stored(server, bob)


async def test_sub_agents_and_schedules_use_their_actors_credentials(server, model, tracker):
    set_servers(server, t={"url": tracker.url, "user_auth": "headers", "user_headers": ["Authorization"]})
    alice, bob = await User.of(server), await User.of(server)
    for user, name in ((alice, "alice"), (bob, "bob")):
        assert (await user.enter(tracker.new_key(name))).is_success

    async def delegate(user):
        inner = model.script(Reply(calls=[("t_whoami", {})]), "Reported.")
        task = ("task", {"prompt": inner.input["messages"][0]["content"]})
        values = await user.chat.say(
            model.script(Reply(calls=[task]), "Done."), context={"subagent_enabled": True}
        )
        return values["messages"][-2]["artifact"]

    assert [(await delegate(user))["steps"][0]["result"] for user in (alice, bob)] == ["alice", "bob"]

    script = model.script(Reply(calls=[("t_whoami", {})]), "Done.")
    cron = await bob.chat.client.crons.create(AGENT, schedule="0 0 1 1 *", input=script.input)
    await tick(server, cron["cron_id"])
    await eventually(lambda: len(script.requests) == 2)
    assert script.requests[-1]["messages"][-1]["content"] == "bob"

    tracker.revoke("bob")
    assert (await delegate(bob))["connect"] == ["t"]
    assert [await user.statuses() for user in (alice, bob)] == [{"t": "connected"}, {"t": "expired"}]


@pytest.mark.both_backends
async def test_a_key_is_tried_first_and_goes_only_to_the_address_that_it_was_for(
    server, http, model, tracker
):
    entry = {"url": tracker.url, "user_auth": "headers", "user_headers": ["Authorization"]}
    set_servers(server, t=entry | {"headers": {"authorization": f"Bearer {tracker.new_key('everyone')}"}})
    alice, key = await User.of(server), tracker.new_key("alice")
    assert (await alice.enter(f" {key}\n")).is_success
    for bad, code in (("wrong", "connection_refused"), ("a\r\nb: c", "header_value_invalid")):
        assert (await alice.enter(bad)).json()["code"] == code
    assert (await alice.http.put("/connections/t", json={"headers": {"Host": "a"}})).status_code == 422
    assert (await alice.http.post("/connections/t/authorize")).json()["code"] == "connection_changed"
    assert await alice.chat.call(model, "t_whoami") == "alice"
    assert key not in (await alice.http.get("/connections")).text + server.log
    assert key.encode() not in stored(server, alice)

    with Tracker() as other:
        set_servers(server, t=entry | {"url": other.url})
        assert PROMPT in await alice.chat.call(model, "t_whoami")
        assert (await alice.statuses(), other.seen) == ({"t": "not_connected"}, [])
    assert (await alice.enter(key)).json()["code"] == "connection_unreachable"

    set_servers(server, t=entry)
    assert (
        await http.put("/mcp/config", json={"mcp_servers": {"a/b": entry}, "renamed": {"t": "a/b"}})
    ).is_success
    assert await alice.chat.call(model, "a_b_whoami") == "alice"
    assert (await alice.http.put("/connections/a%2Fb", json={"headers": {"Authorization": key}})).is_success

    group_id = await group_of(server, alice.account, allowed={"mcp_servers": ["other"]})
    assert await alice.statuses() == {}
    assert (await alice.http.put("/connections/a%2Fb", json={"headers": {}})).status_code == 404
    await http.delete(f"/groups/{group_id}")
    assert await alice.statuses() == {"a/b": "connected"}

    assert (
        await http.put("/mcp/config", json={"mcp_servers": {"a/b": entry | {"url": other.url}}})
    ).is_success
    assert not stored(server, alice)


async def test_an_admin_registers_sika_where_it_cannot_do_that_itself(server, http, model):
    with Tracker(can_register=False) as tracker:
        entry = {"url": tracker.url, "user_auth": "oauth"}
        set_servers(server, t=entry)
        alice = await User.of(server)
        refusal = (await alice.http.post("/connections/t/authorize")).json()
        assert refusal["code"] == "oauth_needs_client"
        client = {"client_id": "sika", "client_secret": "hush-hush"}
        tracker.provider.clients["sika"] = OAuthClientInformationFull(
            **client,
            redirect_uris=[refusal["params"]["redirect_uri"]],
            token_endpoint_auth_method="client_secret_post",
            scope="write",
        )
        (server.folder / ".env").write_text("TRACKER_SECRET=hush-hush")
        client |= {"issuer": refusal["params"]["issuer"]}
        entry |= {"oauth_scopes": ["write"], "oauth_client": client | {"client_secret": "$TRACKER_SECRET"}}
        server.configure()  # It reads .env again.
        set_servers(server, t=entry)
        await alice.connect("alice")
        tracker.expire("alice")
        assert await alice.chat.call(model, "t_erase") == "Erased."

        set_servers(server, t=entry | {"oauth_client": client})
        shown = (await http.get("/mcp/config")).json()["mcp_servers"]["t"]
        assert shown["oauth_client"]["client_secret"] == "***"
        shown["oauth_client"]["issuer"] = model.url
        refused = await http.put("/mcp/config", json={"mcp_servers": {"t": shown}})
        assert refused.json()["code"] == "mcp_secret_needed"
        assert json.loads(extensions_file(server).read_text())["mcpServers"]["t"]["oauth_client"] == client


async def test_any_node_ends_a_flow_and_one_node_spends_a_refresh_token(
    tmp_path, base_config, postgres, redis, model, tracker, request
):
    backend = cluster_config(postgres, redis)
    backend["database"] |= {"stall_seconds": 30}
    # Each node takes one run at a time, so two runs at once are on two nodes.
    nodes = [Server(tmp_path, base_config | {"runs": {"per_process": 1}}, backend=backend) for _ in range(2)]
    set_servers(nodes[0], t={"url": tracker.url, "user_auth": "oauth"})
    for node in nodes:
        request.addfinalizer(node.close)
        node.start()
    account = await nodes[0].new_user()
    here, there = [await User.of(node, account) for node in nodes]
    assert await there.come_back(await here.consent("alice")) == PAGE

    async def on_both():
        return await asyncio.gather(*(user.chat.call(model, "t_whoami") for user in (here, there)))

    assert await on_both() == ["alice"] * 2
    tracker.expire("alice")
    tracker.provider.refresh_seconds, seen = 3, len(tracker.seen)
    assert await on_both() == ["alice"] * 2
    assert tracker.seen[seen:].count(tracker.seen[seen]) >= 2, "Both nodes have to meet the old token."
    assert (tracker.provider.refreshes, tracker.provider.spent_again) == ({"alice": 1}, 0)

    await here.http.delete("/connections/t")
    assert all(PROMPT in result for result in await on_both())
