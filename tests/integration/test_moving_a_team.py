"""What a team has set up outlives a backup and a move to PostgreSQL, and goes with its user."""

import shutil

import pytest
from support import mcp_oauth
from support.chat import Chat
from support.extensions import set_servers, skill_text
from support.knowledge import User
from support.server import run_cli
from support.services import cluster_config
from support.team import group_of
from support.web import OUTPUTS, handing_over

pytestmark = [pytest.mark.sqlite_only, pytest.mark.slow]
tracker = mcp_oauth.tracker


async def test_groups_links_skills_budgets_and_credentials_come_along(
    own_server, model, tracker, postgres, redis
):
    pricing = {"input_per_million": 1, "output_per_million": 2}
    server = own_server(models=[model.entry(pricing=pricing), model.entry("large")]).start()
    set_servers(server, t={"url": tracker.url, "user_auth": "headers", "user_headers": ["Authorization"]})
    admin, ada, bob = [await User.new(server, admin=is_admin) for is_admin in (True, False, False)]
    group_id = await group_of(server, ada, bob, allowed={"models": ["scripted"]})
    for holder in ({"group_id": group_id, "is_shared": True}, {"user_id": ada.id}):
        await admin.call("POST", "/budgets", holder | {"unit": "USD", "amount": 5})
    await ada.call("PUT", "/connections/t", {"headers": {"Authorization": tracker.new_key("ada")}})
    chat = await Chat.open(ada.client)
    await chat.say(model.script(*handing_over({"report.md": "Sales rose."}), "It is ready."))
    link = f"/shares/{(await ada.call('POST', f'/threads/{chat.id}/shares'))['share_id']}"
    skill = await ada.call("POST", "/user-skills", {"content": skill_text("tidy", body="Sweep.")})
    agent = await ada.call("POST", "/agents", {"name": "cleaner"})
    for path in (f"/user-skills/{skill['skill_id']}", f"/assistants/{agent['assistant_id']}"):
        await ada.call("PUT", f"{path}/recipients", {"group_ids": [group_id]})
    await bob.call("PATCH", f"/user-skills/{skill['skill_id']}", {"enabled": True, "digest": skill["digest"]})

    async def everything():
        of_bob = (link, f"{link}/artifacts{OUTPUTS}/report.md", "/user-skills", "/agents", "/models")
        of_admin = (f"/groups/{group_id}", "/budgets", "/v1/auth/usage/month")
        asked = [*((bob, path) for path in of_bob), *((admin, path) for path in of_admin)]
        return [(await user.http.get(path)).raise_for_status().text for user, path in asked]

    async def sweeps():
        script = model.script(text="/tidy")
        await (await Chat.open(bob.client)).say(script, context={"agent_name": "cleaner"})
        return "Sweep." in str(script.requests)

    before = await everything()
    assert run_cli(server.folder, "backup", "b.tar.gz").returncode == 0
    server.stop()
    shutil.rmtree(server.home)
    assert run_cli(server.folder, "restore", "b.tar.gz").returncode == 0
    server.start()
    assert await everything() == before
    assert (await chat.call(model, "t_whoami"), await sweeps()) == ("ada", True)

    before = await everything()
    server.stop()
    server.backend = cluster_config(postgres, redis)
    server.configure()
    assert run_cli(server.folder, "migrate").returncode == 0
    server.start()
    assert await everything() == before
    assert (await chat.call(model, "t_whoami"), await sweeps()) == ("ada", True)

    await admin.call("DELETE", f"/v1/auth/users/{ada.id}")
    assert server.sql("SELECT 1 FROM credentials") == []
    assert [budget["group_id"] for budget in (await admin.call("GET", "/budgets"))["budgets"]] == [group_id]
    assert (await bob.http.get(f"{link}/artifacts{OUTPUTS}/report.md")).text == "Sales rose."
    assert await sweeps()
    assert not [path for path in (server.home / "users" / ada.id).rglob("*") if path.is_file()]
