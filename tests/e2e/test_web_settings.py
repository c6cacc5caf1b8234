"""The settings and the runs page, in Chromium against the real server."""

import json

from playwright.async_api import expect
from support.extensions import extensions_file, no_extensions_left, skill_text, stub, zipped  # noqa: F401
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def go(tab, *links):
    for name in links:
        await tab.page.get_by_role("link", name=name, exact=True).click()


async def test_a_model_and_an_agent_are_made_and_picked(tab, model):
    await go(tab, "Settings", "Models")
    await tab.click("Add a model")
    await tab.page.get_by_label("Provider").select_option("compatible")
    await tab.save({"Base URL": model.url, "Model": "second"})
    await tab.assert_accessible()
    await go(tab, "Agents")
    await tab.click("New agent")
    await tab.dialog.get_by_label("Model").select_option("second")
    await tab.assert_accessible()
    await tab.save({"Name": "poet", "Instructions": "Answer in verse."})

    await go(tab, "New chat")
    await tab.click("Agent: Sika")
    await tab.page.get_by_role("menuitemradio", name="poet").click()
    await tab.click("Plan")
    todos = [{"content": "Rhyme", "status": "completed"}, {"content": "Scan", "status": "pending"}]
    script = model.script(Reply(calls=[("write_todos", {"todos": todos})]), "A verse.")
    await tab.send(script.text)
    await tab.sees("1 of 2 done")
    await tab.answered("A verse.")
    assert script.requests[0]["model"] == "second"
    assert "Answer in verse." in script.system()

    await go(tab, "Runs")
    await expect(tab.page.get_by_role("row", name=script.text)).to_contain_text("Done")
    await tab.page.get_by_role("radio", name="By user").check()
    await expect(tab.page.get_by_role("main")).to_contain_text(tab.account.email)
    await tab.assert_accessible()


async def test_a_model_is_marked_as_unable_to_call_tools(tab):
    await go(tab, "Settings", "Models")
    await tab.choose("scripted", "Edit")
    await expect(box := tab.dialog.get_by_label("It can call tools")).to_be_checked()
    await box.uncheck()
    await tab.save({})
    assert (await (await tab.page.request.get("/api/models/scripted")).json())["supports_tools"] is False


async def test_mcp_servers_and_skills(tab, server):
    server.configure(mcp={"allowed_commands": [stub()["command"]]})
    await go(tab, "Settings", "MCP servers")
    await tab.click("Add a server")
    await tab.dialog.get_by_label("JSON").check()
    await tab.save({"Configuration": json.dumps({"mcpServers": {"stub": stub(env={"KEY": "hush-hush"})}})})
    await tab.sees("Connected")
    await tab.page.get_by_role("switch", name="stub").click()
    await tab.sees("Off")
    await tab.assert_accessible()
    await tab.choose("stub", "Edit")
    await expect(tab.dialog.get_by_label("Environment variables")).to_have_value("KEY=***")
    await tab.save({"Environment variables, one a line": "KEY=***\nMORE=1"})
    saved = json.loads(extensions_file(server).read_text())["mcpServers"]["stub"]
    assert (saved["env"], saved["enabled"]) == ({"KEY": "hush-hush", "MORE": "1"}, False)

    await server.new_user()  # With a second user, the server's skills have a list of their own.
    await go(tab, "Skills")
    await tab.sees("Skills for everyone")
    await tab.click("New skill")
    await tab.save({"SKILL.md": skill_text("typed")})
    archive = zipped({"packed/SKILL.md": skill_text("packed")})
    file = {"name": "packed.skill", "mimeType": "application/zip", "buffer": archive}
    await tab.page.locator("input[type=file]").last.set_input_files(file)
    await tab.page.get_by_role("switch", name="packed").click()
    await expect(tab.page.get_by_role("switch", name="packed")).not_to_be_checked()
    await tab.assert_accessible()
    await tab.choose("typed", "Delete")
    await tab.save({}, "Delete")
    assert [path.parent.name for path in server.folder.glob("skills/*/*/SKILL.md")] == ["packed"]


async def test_schedules_tokens_users_and_the_password_on_a_phone_in_the_dark(chromium, server):
    async with Tab.open(chromium, server, viewport=NARROW, color_scheme="dark", has_touch=True) as tab:
        await tab.log_in()
        await tab.page.goto("/settings/schedules")
        await tab.click("New schedule")
        await tab.dialog.get_by_label("Repeat").select_option("On the first of each month")
        await tab.save({"What should the agent do?": "The news", "Time": "07:30"})
        await tab.page.get_by_role("switch", name="The news").click()
        await tab.sees("Paused")
        await tab.assert_accessible()

        await go(tab, "API tokens")
        await tab.click("New token")
        await tab.fill({"Name": "script"})
        await tab.click("Create")
        client = await server.client(await tab.dialog.locator("code").inner_text())
        await tab.click("Done")
        await tab.assert_accessible()
        (cron,) = await client.crons.search()
        assert (cron["schedule"], cron["enabled"]) == ("30 7 1 * *", False)

        await go(tab, "Users")
        await tab.click("Add a user")
        await tab.save({"Email": (added := f"new-{tab.account.email}"), "Password": "their password"}, "Add")
        await tab.page.context.clear_cookies()
        await tab.page.goto("/settings/general")
        await tab.fill({"Email": added, "Password": "their password"})
        await tab.assert_accessible()
        await tab.click("Log in")
        await tab.click("Change password")
        await tab.save({"Current password": "their password", "New password": "a better password"})
        await expect(tab.page.get_by_role("link", name="Users")).to_have_count(0)
        await tab.assert_accessible()
        assert (await server.browser().log_in(added, "a better password")).is_success
