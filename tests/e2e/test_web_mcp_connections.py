"""Users connect their own accounts to an MCP server with real authorization, in Chromium."""

import pytest
from playwright.async_api import expect
from support.extensions import no_extensions_left, set_servers  # noqa: F401
from support.mcp_oauth import tracker  # noqa: F401
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def call(tab, model, name):
    """Has the agent call a tool. Returns what it got, and the server's tools that it was offered."""
    script = model.script(Reply(calls=[(name, {})]), "Done.")
    answers = await tab.answers.count()
    await tab.send(script.input["messages"][0]["content"])
    await expect(tab.answers).to_have_count(answers + 1)
    await tab.answered("Done.")
    offered = {name.removeprefix("tracker_") for name in script.tools() if name.startswith("tracker_")}
    return script.requests[1]["messages"][-1]["content"], offered


async def sign_in(tab, account, answer="Allow"):
    await tab.fill({"Account": account})
    await tab.click(answer)


@pytest.mark.timeout(300)
async def test_two_users_sign_in_a_token_is_refreshed_and_a_revoked_one_leads_to_a_prompt(
    tab, chromium, server, model, tracker
):
    link = tab.page.get_by_role("link", name="Connections")
    await tab.page.goto("/settings/connections")
    await expect(tab.page).to_have_url(f"{server.url}/settings/general")
    await expect(link).to_have_count(0)
    await tab.page.goto("/settings/mcp")
    await tab.click("Add a server")
    await tab.dialog.get_by_label("Credentials").select_option("oauth")
    await tab.assert_accessible()
    await tab.save({"Name": "tracker", "Address": tracker.url})
    await tab.sees("Each user connects")

    await link.click()
    await tab.click("Connect")
    await sign_in(tab, "alice", "Deny")
    await tab.sees("Access was not granted")
    await tab.click("Connect")
    await sign_in(tab, "alice")
    await expect(tab.page.get_by_text("Connected", exact=True)).to_be_visible()
    await tab.assert_accessible()
    await tab.page.goto("/")
    assert await call(tab, model, "tracker_whoami") == ("alice", {"whoami", "erase", "payroll"})

    async with Tab.open(chromium, server, viewport=NARROW) as other:
        await other.log_in(await server.new_user())
        await other.page.goto("/")
        assert (await call(other, model, "tracker_connect"))[1] == {"connect"}
        await other.sees("The agent needs your own account for tracker.")
        await other.click("Connect")
        await sign_in(other, "bob")
        await other.sees("tracker is connected now.")
        assert await call(other, model, "tracker_whoami") == ("bob", {"whoami", "erase"})

        tracker.expire("alice")
        assert (await call(tab, model, "tracker_whoami"))[0] == "alice"
        assert tracker.provider.refreshes == {"alice": 1}

        tracker.revoke("alice")
        assert "has to connect" in (await call(tab, model, "tracker_whoami"))[0]
        await tab.sees("tracker no longer accepts your credentials.")
        await tab.assert_accessible()
        assert (await call(other, model, "tracker_whoami"))[0] == "bob"

    chat = tab.page.url
    await tab.click("Connect again")
    await sign_in(tab, "alice")
    await tab.sees("tracker is connected now.")
    assert tab.page.url == chat
    assert (await call(tab, model, "tracker_whoami"))[0] == "alice"


async def test_a_key_is_entered_in_the_chat_and_removed_in_the_settings(tab, server, model, tracker):
    set_servers(server, tracker={"url": tracker.url})
    await tab.page.goto("/settings/mcp")
    await tab.choose("tracker", "Edit")
    await tab.dialog.get_by_label("Credentials").select_option("headers")
    await tab.save({})
    await tab.page.goto("/")
    await call(tab, model, "tracker_connect")
    await tab.click("Connect")
    await tab.fill({"Authorization": "wrong"})
    await tab.page.keyboard.press("Enter")
    await tab.sees("The service refused this")
    await tab.save({"Authorization": tracker.new_key("alice")}, "Connect")
    assert (await call(tab, model, "tracker_whoami"))[0] == "alice"

    await tab.page.goto("/settings/connections")
    await tab.click("Connect again")
    await expect(tab.dialog.get_by_label("Authorization")).to_have_value("")
    await tab.click("Cancel")
    await tab.click("Disconnect tracker")
    await tab.save({}, "Disconnect")
    await tab.sees("Not connected")
