"""The page for models, and what all dialogs share, in Chromium against the real server."""

from playwright.async_api import expect
from support.scripted_model import Reply
from support.server import free_port
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def test_a_changed_model_and_a_cleared_address_show(tab, server, model):
    server.configure(models=[model.entry("alpha")])
    await tab.page.goto("/settings/models")
    await tab.choose("alpha", "Edit")
    await tab.save({"Model": "alpha-2"})
    await tab.page.get_by_role("link", name="New chat").click()
    await expect(tab.button("Model: alpha-2")).to_be_visible()

    await tab.page.go_back()
    await tab.choose("alpha-2", "Edit")
    await tab.fill({"Base URL": ""})
    await tab.click("Save")
    await tab.sees("Please check “API key”. The stored key is not sent to a new address.")
    await expect(tab.dialog.get_by_label("API key")).to_be_focused()
    await tab.save({"API key": "sk-another"})
    await tab.sees("OpenAI · alpha-2")
    written = server.config_file.read_text()
    assert [text in written for text in (model.url, "sk-test-secret", "sk-another")] == [False, False, True]


async def test_a_trial_and_a_refusal_are_worded_in_chinese(chromium, server, model):
    model.by_model["locked"] = Reply("Incorrect API key", status=401)
    async with Tab.open(chromium, server, locale="zh-CN") as tab:
        await tab.log_in()
        await tab.page.goto("/settings/models")
        await tab.click("添加模型")
        await tab.page.get_by_label("服务商").select_option("compatible")
        for fields, said in [
            (
                {"接口地址": f"ftp://127.0.0.1:{free_port()}", "模型": "chatty"},
                "请检查“接口地址”。请填写以 http://",
            ),
            ({"接口地址": model.url, "API 密钥": "$KEY"}, "请检查“API 密钥”。不能以 $ 开头"),
            ({"API 密钥": "sk-typed-in"}, "它没有按要求调用工具"),
            ({"模型": "locked"}, "密钥被拒绝"),
        ]:
            await tab.fill(fields)
            await tab.click("测试")
            await expect(tab.dialog).to_contain_text(said)
        await expect(tab.dialog).not_to_contain_text("config.yaml")


async def test_a_dialog_keeps_all_but_secrets_until_it_is_closed_and_sends_once(tab, model):
    await tab.page.goto("/settings/models")
    await tab.click("Add a model")
    await tab.page.get_by_label("Provider").select_option("compatible")
    await tab.dialog.get_by_label("It can call tools").uncheck()
    await tab.fill({"Base URL": model.url, "API key": "sk-typed-in", "Model": "kept"})
    await tab.page.keyboard.press("Escape")
    await expect(tab.button("Close")).to_be_focused()
    assert "sk-typed-in" not in await tab.page.evaluate("JSON.stringify(sessionStorage)")
    await tab.page.reload()
    await tab.click("Add a model")
    await expect(tab.dialog.get_by_label("It can call tools")).not_to_be_checked()
    await expect(tab.dialog.get_by_label("Base URL")).to_have_value(model.url)
    await tab.button("Save").dblclick()
    await expect(tab.dialog).to_have_count(0)
    listed = (await (await tab.page.request.get("/api/models")).json())["models"]
    assert [one["name"] for one in listed] == ["scripted", "kept"]
    await tab.click("Add a model")
    await expect(tab.page.get_by_label("Provider")).to_have_value("openai")

    for page, button, label in [("skills", "New skill", "SKILL.md"), ("tokens", "New token", "Name")]:
        await tab.page.goto(f"/settings/{page}")
        await tab.click(button)
        await tab.fill({label: "half done"})
        await tab.page.reload()
        await tab.click(button)
        await expect(tab.dialog.get_by_label(label)).to_have_value("half done")
        await tab.click("Cancel")
        assert "half done" not in await tab.page.evaluate("JSON.stringify(sessionStorage)")


async def test_after_a_delete_the_focus_is_near_what_was_deleted(tab, server, model):
    server.configure(models=[model.entry(name) for name in ("one", "two")])
    await tab.page.goto("/settings/models")
    for name, then in [("one", tab.button("Actions for two")), ("two", tab.page.get_by_role("main"))]:
        await tab.choose(name, "Delete")
        await tab.save({}, "Delete")
        await expect(then).to_be_focused()

    client = await server.client(tab.account.token)
    older, newer = [await client.threads.create(graph_id="lead_agent") for _ in range(2)]
    await tab.page.reload()
    await tab.page.locator(f"a[href$='{newer['thread_id']}']").hover()
    await tab.button("Actions for New chat").first.click()
    await tab.page.get_by_role("menuitem", name="Delete").click()
    await tab.save({}, "Delete")
    await expect(tab.page.locator(f"a[href$='{older['thread_id']}']")).to_be_focused()
