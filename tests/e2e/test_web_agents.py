"""Custom agents, their chats, and sharing agents and skills, in Chromium against the real server."""

from playwright.async_api import expect
from support.extensions import skill_text
from support.knowledge import User
from support.team import group_of
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, handing_over, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def chat_with(tab, **agent):
    """Makes an agent and picks it for a new chat. Gives the user's HTTP client."""
    http = await tab.server.http(tab.account.token)
    (await http.post("/agents", json=agent)).raise_for_status()
    await tab.page.reload()
    await tab.click("Agent: Sika")
    await tab.page.get_by_role("menuitemradio", name=agent["name"]).click()
    return http


async def ask(tab, model):
    script = model.script(lambda _: f"Answered {script.text}")
    await tab.send(script.text)
    await tab.answered(f"Answered {script.text}")
    return script


async def assert_cannot_send(tab):
    await tab.box.fill("More.")
    await expect(tab.button("Send")).to_be_disabled()
    await tab.assert_accessible()


async def test_a_chat_follows_its_agents_model_and_waits_when_that_is_gone(tab, server, model):
    server.configure(models=[model.entry(name) for name in ("scripted", "second", "third")])
    http = await chat_with(tab, name="poet", model="second")
    assert (await ask(tab, model)).requests[0]["model"] == "second"
    await http.put("/agents/poet", json={"model": "third"})
    assert (await ask(tab, model)).requests[0]["model"] == "third"

    server.configure()
    await tab.page.reload()
    await tab.sees("The model “third” is no longer available. Pick another to go on.")
    await assert_cannot_send(tab)
    await tab.click("Use scripted")
    await ask(tab, model)
    await tab.page.reload()
    assert (await ask(tab, model)).requests[0]["model"] == "scripted"

    await tab.page.goto("/settings/agents")
    await tab.sees("The model “third” is no longer available.")
    await tab.choose("poet", "Edit")
    await tab.click("Save")
    await expect(tab.dialog.get_by_role("alert")).to_have_text(
        "Please check “Model”. The model “third” is no longer available."
    )
    await tab.dialog.get_by_label("Model").select_option("Default")
    await tab.save({})
    await expect(tab.page.get_by_text("no longer available")).to_have_count(0)


async def test_a_deleted_agents_chat_gets_more_tools_only_by_choice(tab, model):
    http = await chat_with(tab, name="reader", tool_groups=["file:read"])
    assert "write_file" not in (await ask(tab, model)).tools()
    await http.delete("/agents/reader")
    await tab.send("Still there?")
    await tab.sees("This agent is no longer available.")
    await tab.page.reload()
    await tab.sees("go on with Sika, which can use every tool")
    await assert_cannot_send(tab)
    await tab.button("Go on with Sika").press("Enter")
    await expect(tab.box).to_be_focused()
    assert "write_file" in (await ask(tab, model)).tools()


async def test_the_form_outlasts_a_reload_and_a_taken_name_is_refused_in_chinese(tab):
    await (await tab.server.http(tab.account.token)).post("/agents", json={"name": "poet"})
    await tab.page.evaluate("localStorage['sika:language'] = '\"zh\"'")
    await tab.page.goto("/settings/agents")
    await tab.click("新建智能体")
    await tab.fill({"名称": "poet"})
    await tab.dialog.get_by_label("模型").select_option("scripted")
    await tab.page.reload()
    await tab.click("新建智能体")
    await expect(tab.dialog.get_by_label("模型")).to_have_value("scripted")
    await tab.click("保存")
    await expect(tab.dialog.get_by_role("alert")).to_have_text("请检查“名称”。已有同名的智能体。")
    await expect(tab.dialog.get_by_label("名称")).to_be_focused()


async def test_a_user_shares_a_skill_from_a_chat_and_an_agent(chromium, server, model):
    ada, bob = await User.new(server), await User.new(server)
    group = await group_of(server, bob, name=f"Sales {bob.id[:8]}")
    agent = (await ada.http.post("/agents", json={"name": "poet", "soul": "Rhyme.", "skills": []})).json()
    async with Tab.open(chromium, server) as adas, Tab.open(chromium, server, viewport=NARROW) as bobs:
        await adas.log_in(ada.account)
        await adas.page.goto("/")
        files = {"tidy/SKILL.md": skill_text("tidy", body="Sweep."), "tidy/run.py": "print('swept')"}
        await adas.send(model.script(*handing_over(files), "Made.").text)
        await adas.answered("Made.")
        await adas.page.get_by_role("button", name="SKILL.md MD").click()
        await adas.click("Add to your skills")
        await adas.sees("“tidy” is now one of your skills.")
        await adas.page.goto("/settings/skills")
        await adas.sees("Only an admin can add, change or switch them.")
        await adas.click("New skill")
        await adas.save({"SKILL.md": skill_text("slides")})
        await adas.sees("it takes the place of the skill for everyone")
        await adas.choose("tidy", "Share")
        await expect(adas.page.get_by_label("These people")).to_be_focused()
        await adas.fill({"These people": f"{bob.email}, nobody@example.com"})
        await adas.click("Save")
        await adas.sees("No other account has the email nobody@example.com.")
        await adas.assert_accessible()
        await adas.save({"These people": bob.email})
        await adas.page.goto("/settings/agents")
        await adas.choose("poet", "Share")
        await adas.dialog.get_by_label(f"Sales {bob.id[:8]}").check()
        await adas.save({})

        await bobs.log_in(bob.account)
        await bobs.page.goto("/settings/skills")
        await (switch := bobs.page.get_by_role("switch", name="tidy")).press("Space")
        await expect(bobs.dialog.get_by_role("textbox")).to_have_value(files["tidy/SKILL.md"])
        await bobs.dialog.get_by_label("File").select_option("run.py")
        await expect(bobs.dialog.get_by_role("textbox")).to_have_value(files["tidy/run.py"])
        await bobs.assert_accessible()
        await bobs.save({}, "Switch it on")
        await expect(switch).to_be_checked()
        await bobs.page.goto("/settings/agents")
        await bobs.click("Look inside poet")
        await bobs.sees("Rhyme.")

        admin = await server.http()
        await admin.patch(f"/groups/{group}", json={"allowed": {"agents": [agent["assistant_id"]]}})
        await bobs.page.goto("/")
        await bobs.click("Agent: poet")
        await expect(bobs.page.get_by_role("menuitemradio")).to_have_text([f"poetFrom {ada.email}"])
        await bobs.page.keyboard.press("Escape")
        assert "Rhyme." in (await ask(bobs, model)).system()
        await admin.patch(f"/groups/{group}", json={"allowed": {"agents": []}})
        await bobs.page.reload()
        await bobs.sees("There is no agent that you may use.")
        await assert_cannot_send(bobs)
