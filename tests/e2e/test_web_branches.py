"""Versions of a chat, and a chat that is changed elsewhere, in the web app."""

from playwright.async_api import expect
from support.chat import Chat
from support.scripted_model import Reply, in_turn
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def test_editing_and_regenerating_make_branches(tab, model):
    first, edited, later = model.script("One."), model.script("Edited."), model.script("Later.")
    await tab.send(first.text)
    await tab.shows("One.")
    await tab.send(model.script("Two.").text)
    await tab.shows("One.", "Two.")
    await tab.edit(edited.text)
    await tab.shows("One.", "Edited.")
    await tab.sees("2 / 2")

    await tab.button("Previous version").press("Enter")
    await tab.shows("One.", "Two.")
    await expect(tab.button("Previous version")).to_be_focused()
    await tab.send(later.text)
    await tab.shows("One.", "Two.", "Later.")
    assert [message["content"] for message in later.requests[0]["messages"][2::2]] == ["One.", "Two."]

    first.replies = ("Again.",)
    await tab.button("Regenerate").first.click()
    await tab.shows("Again.")
    await tab.page.reload()
    await tab.click("Previous version")
    await tab.shows("One.", "Two.", "Later.")
    await tab.click("Next version")
    await tab.shows("One.", "Edited.")


async def test_a_turn_whose_start_is_not_loaded_keeps_its_versions(tab, model):
    def long(answer):
        return model.script(*(Reply(calls=[("add", {"a": a, "b": 0})]) for a in range(10)), answer)

    await tab.send(model.script("Short.").text)
    await tab.shows("Short.")
    await tab.edit(long("One.").text)
    await tab.shows("One.")
    await tab.send((second := long("Two.")).text)
    await tab.shows("One.", "Two.")
    await tab.page.reload()
    await tab.shows("Two.")
    second.replies = ("Again.",)
    await tab.click("Regenerate")
    await tab.answered("Again.")
    await tab.click("Previous version")
    await tab.answered("Two.")
    # Unless it has come into view and loaded by itself.
    await tab.button("Show earlier messages").evaluate_all("all => all.forEach(button => button.click())")
    await expect(tab.questions).to_contain_text(["2 / 2", "1 / 2"])


async def test_two_windows_follow_each_other(tab, model):
    await tab.send(model.script("One.").text)
    await tab.shows("One.")
    await tab.edit(model.script("Other.").text)
    await tab.shows("Other.")
    second = await tab.second_window()
    await second.shows("Other.")

    await tab.send(model.script(reply := Reply(["Follow", "-up."], pause_after=1)).text)
    await expect(second.answer).to_have_text("Follow")
    reply.resume.set()
    await second.shows("Other.", "Follow-up.")
    await second.click("Previous version")
    await tab.shows("One.")
    await second.click("Next version")
    for window in (tab, second):
        await window.shows("Other.", "Follow-up.")


async def test_a_chat_and_the_list_follow_another_client(tab, server, model):
    await tab.sees("Your chats will be here.")
    chat = await Chat.open(await server.client(tab.account.token))
    await chat.say(script := model.script(in_turn("First.", "Second.")))
    await tab.page.get_by_role("link", name=script.text).click()
    await tab.shows("First.")

    history = await chat.client.threads.get_history(chat.id)
    await chat.say(checkpoint=next(state for state in history if state["next"] == ["model"])["checkpoint"])
    await tab.shows("Second.")
    await tab.click("Previous version")
    await tab.shows("First.")

    await chat.client.threads.delete(chat.id)
    await tab.sees("There is no such chat")
    await tab.sees("Your chats will be here.")


async def test_a_version_keeps_its_question_failure_rating_and_title(tab, server, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    title = tab.page.get_by_role("heading", level=1)
    paused = model.script(Reply(calls=[("add", {"a": 1, "b": 2})]), "Added.")
    failed, rated = model.script(in_turn(Reply(status=401), "Mended.")), model.script("Rated.")
    await tab.send(paused.text)
    await tab.sees("Allow add to run?")
    await tab.edit(failed.text)
    await tab.sees("The model's API key was refused.")
    await tab.edit(rated.text)
    await tab.shows("Rated.")
    await tab.click("Good answer")
    await expect(tab.button("Good answer")).to_have_attribute("aria-pressed", "true")

    await tab.click("Previous version")
    await expect(title).to_have_text(failed.text)
    await tab.click("Try again")
    await tab.shows("Mended.")
    await tab.click("Previous version")
    await expect(title).to_have_text(paused.text)
    await tab.click("Allow")
    await tab.shows("Added.")
    for answer in ("Mended.", "Rated."):
        await tab.click("Next version")
        await tab.shows(answer)
    await expect(tab.button("Good answer")).to_have_attribute("aria-pressed", "true")
