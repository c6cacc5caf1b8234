"""The Channels page, in Chromium against the real server and a mock of Telegram."""

from contextlib import closing

import pytest
from playwright.async_api import expect
from support.platforms.telegram import TOKEN, Telegram
from support.server import eventually
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


@pytest.fixture
def telegram():
    with closing(Telegram()) as telegram:
        yield telegram


def row(tab, text):
    return tab.page.get_by_role("main").get_by_role("listitem").filter(has_text=text)


async def test_an_admin_sets_up_restarts_and_removes_a_bot(telegram, tab, server):
    server.configure(channels={"telegram": {"base_url": telegram.url}})
    await tab.page.goto("/settings/channels")
    bot = row(tab, "Telegram")
    await bot.get_by_role("button", name="Set up").click()
    await tab.fill({"Bot Token": "$TOKEN"})
    await tab.click("Save")
    await expect(tab.dialog.get_by_role("alert")).to_have_text(
        "Please check “Bot Token”. It has a space or another character that no credential has. Copy it again."
    )
    assert "$TOKEN" not in await tab.page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    await tab.save({"Bot Token": "7:wrong"})
    await expect(bot).to_contain_text("Telegram does not accept the credentials.")
    await tab.click("Technical details")
    await expect(bot).to_contain_text("Telegram does not accept the bot token.")
    await tab.assert_accessible()

    await tab.choose("Telegram", "Edit")
    await expect(tab.page.get_by_label("Bot Token")).to_have_value("")
    await tab.save({"Bot Token": TOKEN})
    await expect(bot).to_contain_text("Connected")
    assert TOKEN not in await (await tab.page.request.get("/api/channels/providers")).text()

    before = telegram.connections
    await tab.choose("Telegram", "Restart")
    await eventually(lambda: telegram.connections > before)
    await tab.choose("Telegram", "Delete")
    await tab.save({}, "Delete")
    await expect(bot).to_contain_text("Off")
    assert TOKEN not in server.config_file.read_text()


async def test_a_user_links_an_account_finds_its_chat_and_removes_the_link(telegram, chromium, server, model):
    server.configure(channels={"telegram": {"enabled": True, **telegram.settings}})
    person, script = telegram.person("700"), model.script("From afar.")
    async with Tab.open(chromium, server, viewport=NARROW, locale="zh-CN") as tab:
        await tab.log_in(await server.new_user())
        await tab.page.goto("/settings/channels")
        await tab.click("绑定我的账号")
        command = await tab.dialog.locator("code").inner_text()
        await expect(tab.dialog.get_by_role("link")).to_have_attribute(
            "href", f"https://t.me/sika_bot?start={command.split()[1]}"
        )
        await tab.assert_accessible()
        person.say(command)
        await tab.sees("已绑定 Ada。")
        await tab.click("完成")
        await expect(row(tab, "Ada")).to_contain_text("Telegram · 700")
        await expect(tab.button("配置").or_(tab.button("Telegram 的操作"))).to_have_count(0)

        await person.ask(script.text, "From afar.")
        await tab.click("Ada 的操作")
        await tab.page.get_by_role("menuitem", name="删除").click()
        await tab.save({}, "删除")
        await tab.sees("还没有绑定账号")
        await person.ask("Hello", "I do not know you")

        await tab.page.goto("/")
        await tab.click("显示侧边栏")
        await tab.page.get_by_role("link", name=script.text).click()
        await tab.sees("From afar.")
