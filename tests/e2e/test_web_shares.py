"""Sharing a chat in the web app."""

import re

from playwright.async_api import expect
from support.server import PASSWORD
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, handing_over, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def open_share_dialog(tab):
    await tab.page.locator("header").get_by_role("button", name="Actions for").click()
    await tab.page.get_by_role("menuitem", name="Share").click()


async def new_link(tab):
    await tab.click("Create a link")
    await expect(field := tab.page.get_by_label("The new link")).to_be_focused()
    return await field.input_value()


async def test_a_second_user_logs_in_reads_a_link_and_continues_it(tab, chromium, server, model):
    account = await server.new_user()
    await tab.page.reload()
    files = handing_over({"report.md": "# Sales rose", "page.html": "<h1>A page</h1>"})
    await tab.send(model.script(*files, "It is ready. See [my notes](notes.txt).", text="Sales?").text)
    await tab.answered("It is ready.")
    await open_share_dialog(tab)
    await tab.sees("Anyone with an account here")
    await expect(tab.dialog.get_by_role("checkbox")).to_have_count(0)
    link = await new_link(tab)
    await tab.sees("With page.html, report.md")
    await tab.assert_accessible()
    await tab.page.keyboard.press("Escape")
    await tab.send(model.script("Said later.").text)
    await tab.answered("Said later.")

    async with Tab.open(chromium, server) as reader:
        await reader.page.goto(link)
        await reader.sees("Log in to open this link.")
        await reader.fill({"Email": account.email, "Password": PASSWORD})
        await reader.click("Log in")
        await reader.sees(f"A chat of {tab.account.email}")
        await expect(reader.answer).to_contain_text("It is ready.")
        await expect(reader.box).to_have_count(0)
        await reader.assert_accessible()
        await reader.click("my notes")
        await reader.sees("This file was not shared.")
        await reader.page.get_by_role("button", name="page.html").click()
        await expect(reader.page.frame_locator("iframe").get_by_role("heading")).to_have_text("A page")
        await reader.page.get_by_role("button", name="report.md").click()
        async with reader.page.expect_download() as download:
            await reader.panel.get_by_role("link", name="Download").click()
        assert (await (await download.value).path()).read_text() == "# Sales rose"

        await reader.click("Continue in a copy")
        await expect(reader.page).to_have_url(re.compile("/chat/"))
        await reader.send((going_on := model.script("Now it is yours.")).text)
        await reader.answered("Now it is yours.")
        sent = str(going_on.requests)
        assert ("It is ready." in sent, "Said later." in sent) == (True, False)
        await reader.page.get_by_role("button", name="report.md").click()
        await expect(reader.panel).to_contain_text("Sales rose")
        await tab.page.reload()
        await tab.answered("Said later.")

        await open_share_dialog(tab)
        await tab.click("Revoke the link")
        await tab.dialog.filter(has_text="It stops working").get_by_role("button", name="Revoke").click()
        await expect(tab.page.get_by_text("Links to this chat")).to_have_count(0)
        await reader.page.goto(link)
        await reader.sees("This link does not work")


async def test_a_public_link_opens_with_no_login_until_an_admin_takes_that_back(tab, chromium, server, model):
    await tab.send(model.script(*handing_over({"report.md": "# Sales rose"}), "It is ready.").text)
    await tab.answered("It is ready.")
    chat, switch = tab.page.url, tab.page.get_by_role("switch", name="Allow public links")
    await tab.page.goto("/settings/links")
    await switch.click()
    await expect(switch).to_be_checked()
    await tab.page.goto(chat)
    await open_share_dialog(tab)
    await tab.page.get_by_label("Also for people with no account").check()
    link = await new_link(tab)

    async with Tab.open(chromium, server, viewport=NARROW, locale="zh-CN") as stranger:
        await stranger.page.goto(link)
        await stranger.sees("登录后继续对话")
        await stranger.assert_accessible()
        await stranger.page.get_by_role("button", name="report.md").click()
        await stranger.sees("Sales rose")

        await tab.page.goto("/settings/links")
        await switch.click()
        await tab.sees("Public (suspended)")
        await tab.assert_accessible()
        await stranger.page.reload()
        await stranger.sees("请登录后打开此链接")
