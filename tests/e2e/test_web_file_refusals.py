"""What the web app says when a file, a project's change or a fact is refused, in Chinese on a phone."""

import json

import pytest_asyncio
from playwright.async_api import expect
from support import documents
from support.chat import Chat
from support.web import IN_CHROMIUM, NARROW, Tab, chromium  # noqa: F401

pytestmark = IN_CHROMIUM


@pytest_asyncio.fixture(loop_scope="module")
async def phone(chromium, server):
    """A user who is no admin and reads Chinese, on a server with low limits."""
    server.configure(uploads={"max_file_size": 20_000}, projects={"max_files": 1}, memory={"max_facts": 1})
    async with Tab.open(chromium, server, viewport=NARROW, locale="zh-CN") as tab:
        await tab.log_in(await server.new_user())
        yield tab


async def test_a_refused_or_unreadable_file_comes_into_sight_and_says_why(phone):
    await phone.page.goto("/")
    for size in range(1, 7):
        await phone.attach(f"a long name for a file {size}.txt", b"x" * size)
        await phone.sees(f"{size} B")
    chips = phone.page.get_by_role("list", name="附件")
    for name, content, problem in (
        ("locked.pdf", documents.pdf_of("Secret", encrypt="key"), "无法读取其中的文字。文件受密码保护"),
        ("big.txt", b"x" * 20_001, "超过了 20 KB 的上限。"),
        ("名" * 81, b"x", "文件名太长，请重命名。"),
    ):
        await chips.get_by_role("listitem").last.scroll_into_view_if_needed()
        await phone.attach(name, content)
        await expect(chips.get_by_role("alert").filter(has_text=problem)).to_be_in_viewport(ratio=1)
    await phone.assert_accessible()


async def test_the_panel_says_why_a_file_cannot_be_shown(phone, server, model):
    chat = await Chat.open(await server.client(phone.account.token))
    await chat.upload(("cut.pdf", b"no PDF"), wait=True)
    links = "[cut](../uploads/cut.pdf#page=1) [gone](gone.pdf) [folder](../uploads)"
    await chat.say(model.script(links))
    await phone.page.goto(f"/chat/{chat.id}")
    for link, problem in (
        ("cut", "文件已损坏，或实际格式与扩展名不符。"),
        ("gone", "该内容已不存在，可能已被删除。重试"),
        ("folder", "这是文件夹或链接，不是文件。"),
    ):
        await phone.click(link)
        await expect(phone.dialog.get_by_role("alert")).to_have_text(problem)
        await expect(phone.dialog).not_to_contain_text("正在生成页面")
        await expect(phone.dialog).not_to_contain_text("版式")
        await phone.click("关闭")


async def test_a_projects_refusals_are_worded(phone, server):
    project = await (await server.http(phone.account.token)).post("/projects", json={"name": "P"})
    await phone.page.goto(f"/projects/{project.json()['project_id']}")
    await phone.attach("blank.pdf", documents.pdf(""))
    await phone.sees("无法读取其中的文字。文件中没有文字。")
    for name, size, problem in (
        ("big.txt", 20_001, "超过了 20 KB 的上限。"),
        ("second.txt", 1, "每个项目最多 1 个文件，请先删除一些。"),
    ):
        await phone.attach(name, b"x" * size)
        await expect(phone.page.get_by_role("alert")).to_have_text(f"未能添加“{name}”。{problem}")
    await phone.click("共享")
    await phone.fill({"邮箱": "nobody@example.com"})
    await phone.click("共享")
    await expect(phone.dialog.get_by_role("alert")).to_have_text("请检查“邮箱”。没有其他账号使用此邮箱。")


async def test_an_editor_who_lost_the_role_is_told_and_keeps_what_was_typed(phone, server):
    owner = await server.http(await server.new_token())
    route = f"/projects/{(await owner.post('/projects', json={'name': 'P'})).json()['project_id']}"
    await owner.post(f"{route}/members", json={"email": phone.account.email, "role": "editor"})
    await phone.page.goto(route)
    await phone.click("编辑")
    await phone.fill({"指令": "引用页码"})
    await phone.page.keyboard.press("Escape")
    await expect(phone.dialog).to_be_visible()
    await phone.page.reload()
    await phone.click("编辑")
    await owner.post(f"{route}/members", json={"email": phone.account.email, "role": "reader"})
    await phone.click("保存")
    await expect(phone.dialog.get_by_role("alert")).to_have_text("你在此项目中的角色无权执行此操作。")
    await expect(phone.dialog.get_by_label("指令")).to_have_value("引用页码")


async def test_the_memorys_refusals_are_worded_and_typed_instructions_outlive_a_reload(phone):
    await phone.page.goto("/settings/memory")
    for text in ("简短些", "用表格"):
        await phone.fill({"个人指令": "已保存的" + text})
        await phone.click("保存")
        await expect(phone.page.locator("[data-sonner-toast]")).to_have_text("已保存")
        await phone.fill({"个人指令": text})
        await phone.page.reload()
        await expect(phone.page.get_by_label("个人指令")).to_have_value(text)

    await phone.click("新增记忆")
    await phone.save({"内容": "爱喝茶"}, "保存")
    await phone.click("新增记忆")
    for fact, problem in (
        ("爱喝茶", "这条内容已经记住了。"),
        ("爱喝酒", "记忆最多保存 1 条。"),
        (" ", "请检查“内容”。此项必须填写。"),
    ):
        await phone.fill({"内容": fact})
        await phone.click("保存")
        await expect(phone.dialog.get_by_role("alert")).to_have_text(problem)
    await phone.click("取消")
    for content, problem in (
        ({}, "此文件不是导出的记忆。"),
        ({"facts": [{"content": "x" * 4001}]}, "此文件中有一段文字过长。"),
    ):
        await phone.attach("memory.json", json.dumps(content).encode())
        await expect(phone.dialog).to_contain_text("也会替换你现有的指令")
        await phone.dialog.get_by_role("button", name="导入").click()
        await expect(phone.dialog.get_by_role("alert")).to_have_text(problem)
        await phone.click("取消")
