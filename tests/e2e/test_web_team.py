"""An admin's pages for a team: groups, and what becomes of a leaver's work."""

import zipfile

from playwright.async_api import expect
from support.chat import Chat
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def test_a_group_limits_its_members_picker(chromium, tab, server, model):
    first, member = server.config["models"][0], await server.new_user()
    server.configure(models=[first, first | {"name": "small", "model": "small"}])
    await tab.page.goto("/settings/users")
    await tab.click("Add a group")
    for label in (member.email, "Only these models", "small"):
        await tab.dialog.get_by_label(label, exact=True).check()
    await tab.assert_accessible()
    await tab.save({"Name": "Interns"})
    await tab.sees("Members: 1 · Models: 1")

    async with Tab.open(chromium, server) as theirs:
        await theirs.log_in(member)
        await theirs.page.goto("/")
        await theirs.send((script := model.script("Hello.")).text)
        await theirs.answered("Hello.")
        assert script.requests[0]["model"] == "small"

        await tab.choose("Interns", "Edit")
        await tab.dialog.get_by_label("small", exact=True).uncheck()
        await tab.save({})
        await theirs.send("Still there?")
        await theirs.sees("You may not use the model “small”.")
        await expect(theirs.box).to_have_value("Still there?")


async def test_a_leavers_work_is_exported_and_handed_on(tab, server, model):
    leaver = await server.new_user()
    await (chat := await Chat.open(await server.client(leaver.token))).say(script := model.script("Noted."))
    await tab.page.goto("/settings/users")
    async with tab.page.expect_download() as download:
        await tab.choose(leaver.email, "Export their work")
    assert f"chats/{chat.id}/chat.json" in zipfile.ZipFile(await (await download.value).path()).namelist()
    await tab.choose(leaver.email, "Hand on their work")
    await tab.save({}, "Hand on")
    await tab.sees("Handed on. Chats: 1,")
    await tab.choose(leaver.email, "Delete")
    await tab.save({}, "Delete")
    await tab.page.get_by_role("link", name=script.text).click()
    await tab.answered("Noted.")
