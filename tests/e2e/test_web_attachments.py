"""Attaching files in the web app, in Chromium against the real server."""

import asyncio

from playwright.async_api import expect
from support.scripted_model import Reply, text_of
from support.web import IN_CHROMIUM, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def attached(tab, name, content):
    await tab.attach(name, content)
    await tab.sees(f"{len(content)} B")


async def test_files_of_one_name_stay_apart_and_a_sent_one_can_be_deleted(tab, model):
    await attached(tab, "data.csv", b"a\nfirst")
    await attached(tab, "data.csv", b"a\nthe second")
    await tab.send(model.script("Got both.").text)
    await tab.answered("Got both.")
    await attached(tab, "data.csv", b"a\nonly for a moment")
    await tab.click("Remove data (3).csv")
    for name, cell in (("data.csv", "first"), ("data (2).csv", "the second")):
        await tab.questions.get_by_role("button", name=name).click()
        await expect(tab.panel.get_by_role("cell")).to_have_text([cell])

    await tab.click("All files")
    await expect(tab.button("Delete data.csv")).to_be_visible()
    await tab.assert_accessible()
    await tab.click("Delete data.csv")
    await tab.save({}, "Delete")
    await expect(tab.panel.get_by_role("button", name="CSV ·")).to_have_count(1)


async def test_a_file_that_was_not_sent_never_reaches_the_agent(tab, model):
    await attached(tab, "removed.txt", b"x")
    await tab.page.context.set_offline(True)
    await tab.click("Remove removed.txt")
    await tab.page.context.set_offline(False)
    working = Reply(["Looking", "."], calls=[("ls", {})], pause_after=1)
    await tab.send((script := model.script(working, "Done.")).text)
    await expect(tab.answer).to_contain_text("Looking")
    await attached(tab, "later.txt", b"xy")
    working.resume.set()
    await tab.answered("Done.")
    assert ".txt" not in str(script.requests[-1]["messages"][1:])


async def test_an_upload_goes_on_while_another_chat_is_open(tab, model):
    await tab.send(model.script("Hello.").text)
    await tab.answered("Hello.")
    arrived = asyncio.Event()

    async def hold(route):
        await arrived.wait()
        await route.continue_()

    await tab.page.route("**/uploads?draft=true", hold)
    await tab.attach('say "hi".txt', b"hi")
    await tab.page.get_by_role("link", name="New chat").first.click()
    await expect(tab.page.get_by_role("progressbar")).to_have_count(0)
    await tab.page.go_back()
    await tab.box.fill((script := model.script("Read.")).text)
    await expect(tab.page.get_by_role("progressbar", name="Uploading")).to_be_attached()
    await expect(tab.button("Send")).to_be_disabled()
    arrived.set()
    await tab.send(script.text)
    await tab.answered("Read.")
    assert r"say \"hi\".txt" in text_of(script.requests[0]["messages"][-1])


async def test_a_damaged_file_and_a_folder_say_what_is_wrong(tab, tmp_path):
    await tab.attach("broken.docx", b"not a document")
    await tab.sees("Its text cannot be read. It is damaged")
    (folder := tmp_path / "Reports").mkdir()
    devtools = await tab.page.context.new_cdp_session(tab.page)
    dragged = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        await devtools.send("Input.dispatchDragEvent", {"type": step, "x": 700, "y": 300, "data": dragged})
    await tab.sees("“Reports” is a folder.")
