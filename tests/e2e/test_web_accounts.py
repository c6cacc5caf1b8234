"""Logins, passwords and users, in Chromium against the real server."""

from playwright.async_api import expect
from support.server import PASSWORD
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def refused(tab, fields, button, said):
    await tab.fill(fields)
    await tab.click(button)
    await expect(tab.page.get_by_role("alert")).to_have_text(said)


async def test_an_admin_who_sets_their_own_password_stays_until_the_browser_closes(chromium, server):
    admin = await server.new_user(admin=True)
    async with Tab.open(chromium, server) as tab:
        await tab.page.goto("/settings/general")
        await tab.page.get_by_label("Keep me logged in").uncheck()
        await tab.fill({"Email": admin.email, "Password": PASSWORD})
        await tab.click("Log in")
        await tab.click("Change password")
        wrong = {"Current password": "not this one", "New password": "a second password"}
        await refused(tab, wrong, "Save", "Please check “Current password”. This is not your password.")
        await tab.save({"Current password": PASSWORD})

        await tab.page.goto("/settings/users")
        await tab.choose(admin.email, "Edit")
        await tab.save({"New password": "a third password"})
        await tab.sees("The password is changed.")
        await tab.page.reload()
        await expect(tab.button("Add a user")).to_be_visible()
        assert [cookie["expires"] for cookie in await tab.page.context.cookies()] == [-1, -1]


async def test_a_login_that_someone_else_ends_is_explained(tab, server):
    await tab.page.goto("/settings/general")
    await expect(tab.button("Change password")).to_be_visible()
    async with await server.http() as http:
        await http.patch(f"/v1/auth/users/{tab.account.id}", json={"password": "a second password"})
    await tab.page.get_by_role("link", name="API tokens").click()
    await tab.sees("Your login has ended.")
    await expect(tab.button("Log in")).to_be_visible()


async def test_refusals_from_setup_to_the_throttle_are_worded_in_chinese(chromium, own_server):
    server = own_server(auth={"local": {"allow_registration": True}}).start()
    me = "admin@example.com"
    async with Tab.open(chromium, server, locale="zh-CN") as tab:
        await tab.page.goto(f"/setup?token={server.setup_token}")
        said = "请检查“邮箱”。请填写类似 name@example.com 的邮箱地址。"
        await refused(tab, {"邮箱": "admin", "密码": PASSWORD}, "创建账号", said)
        await tab.fill({"邮箱": me})
        await tab.click("创建账号")
        await tab.page.get_by_role("link", name="设置").click()
        await tab.page.get_by_role("link", name="用户").click()
        await tab.click(f"{me} 的操作")
        await tab.page.get_by_role("menuitem", name="删除").click()
        await refused(tab, {}, "删除", "这是最后一位管理员。请先将其他用户设为管理员。")

        await tab.page.context.clear_cookies()
        await tab.page.goto("/login")
        await tab.click("创建账号")
        server.configure(auth={})
        await refused(
            tab, {"邮箱": me, "密码": PASSWORD}, "创建账号", "此服务器未开放注册，请联系管理员开通账号。"
        )
        await tab.page.reload()
        await expect(tab.page.get_by_label("邮箱")).to_have_value(me)
        async with server.browser() as other:
            for _ in range(5):
                await other.log_in(me, "not this one")
        await tab.fill({"密码": PASSWORD})
        await tab.click("登录")
        await tab.sees("尝试次数过多，请在 ")
