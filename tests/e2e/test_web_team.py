"""An admin's pages for a team: groups, and what becomes of a leaver's work."""

import re
import zipfile

import pytest
from playwright.async_api import expect
from support.chat import Chat
from support.server import PASSWORD
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, tab  # noqa: F401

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


@pytest.mark.parametrize("has_logins", [True, False], ids=["one account", "no auth"])
async def test_someone_who_is_alone_is_offered_nothing_for_a_team(chromium, own_server, model, has_logins):
    server = own_server(arguments=[] if has_logins else ["--no-auth"]).start()
    async with Tab.open(chromium, server) as tab:
        if has_logins:
            await tab.log_in()
        await tab.page.goto("/")
        await tab.send((script := model.script("Noted.")).text)
        await tab.answered("Noted.")
        pages = tab.page.get_by_role("navigation", name="Settings").get_by_role("link")
        for_teams = pages.filter(has_text=re.compile("Shared links|Budgets|Connections"))

        async def offers_sharing(count):
            await tab.page.get_by_role("link", name=script.text).hover()
            await tab.click(f"Actions for {script.text}")
            await expect(tab.page.get_by_role("menuitem", name="Rename")).to_be_visible()
            await expect(tab.page.get_by_role("menuitem", name="Share")).to_have_count(count)
            await tab.page.keyboard.press("Escape")

        await tab.page.get_by_role("link", name="Projects").click()
        await tab.click("New project")
        await tab.save({"Name": "Garden"})
        await tab.sees("Add files")
        await expect(tab.button("Share")).to_have_count(0)

        await tab.page.get_by_role("link", name="Settings").click()
        await pages.filter(has_text="Users").click()
        await tab.sees("Joined")
        await expect(for_teams).to_have_count(0)
        await expect(tab.button("Add a group")).to_have_count(0)
        await offers_sharing(0)

        await tab.page.goto("/settings/budgets")
        await tab.click("New budget")
        await tab.save({"Amount": "1000000"})
        await pages.filter(has_text="Users").click()
        await expect(for_teams).to_have_text(["Budgets"])

        await tab.click("Add a user")
        await tab.save({"Email": "second@example.com", "Password": PASSWORD}, "Add")
        await expect(for_teams).to_have_count(1 + has_logins)
        await expect(tab.button("Add a group")).to_have_count(int(has_logins))
        await offers_sharing(int(has_logins))


async def test_on_a_phone_the_current_settings_page_stays_in_view(chromium, server):
    await server.new_user()
    async with Tab.open(chromium, server, viewport=NARROW) as tab:
        await tab.log_in()
        await tab.page.goto("/settings/tokens")
        await expect(tab.page.get_by_role("link", name="Shared links")).to_be_attached()
        await expect(tab.page.get_by_role("link", name="API tokens")).to_be_in_viewport(ratio=1)
