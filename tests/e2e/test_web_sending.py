"""In the web app, what is typed is never lost, and nothing is sent twice."""

import itertools
import re

from playwright.async_api import expect
from support.scripted_model import Reply, in_turn
from support.server import eventually
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM

RUNS = re.compile(r"/runs$")


async def lose_response(route):
    await route.fetch()
    await route.abort()


def refuse(route):
    return route.fulfill(
        status=429,
        json={"detail": "Past limits.active_runs.", "code": "too_many_runs", "params": {"limit": 2}},
    )


def asking(**more):
    return Reply(calls=[("ask_clarification", {"question": "Where to?", **more})])


async def test_a_message_whose_response_is_lost_is_answered_once(tab, model):
    """First one response is lost, then all of them, and then the page is reloaded before one comes."""
    scripts = [model.script(answer) for answer in ("One.", "Two.", "Three.")]
    await tab.page.route(RUNS, lose_response, times=1)
    await tab.send(scripts[0].text)
    await tab.shows("One.")

    await tab.page.route(RUNS, lose_response, times=4)
    failures = itertools.count(1)
    async with tab.page.expect_event(
        "requestfailed", lambda sent: RUNS.search(sent.url) and next(failures) == 4
    ):
        await tab.send(scripts[1].text)
    await tab.shows("One.", "Two.")
    await expect(tab.box).to_have_value("")

    await tab.page.route(RUNS, lambda route: route.fetch(), times=1)
    await tab.send(scripts[2].text)
    await eventually(lambda: scripts[2].requests)
    await tab.page.reload()
    await tab.shows("One.", "Two.", "Three.")
    await expect(tab.box).to_have_value("")
    await expect(tab.page.get_by_role("alert")).to_have_count(0)
    assert [sum("tools" in request for request in script.requests) for script in scripts] == [1, 1, 1]


async def test_a_message_that_never_arrived_is_in_the_box_after_a_reload(tab):
    await tab.page.route(RUNS, lambda route: None, times=1)
    await tab.send("Keep me.")
    await expect(tab.box).to_have_value("")
    await tab.page.reload()
    await expect(tab.box).to_have_value("Keep me.")


async def test_a_chat_is_not_temporary_because_a_failed_send_was(tab, model):
    await tab.click("Temporary chat")
    await tab.page.route(RUNS, refuse, times=1)
    await tab.send(model.script("Kept.").text)
    await tab.sees("You have 2 answers under way")
    await tab.click("Temporary chat")
    await tab.click("Send")
    await tab.shows("Kept.")
    thread = await (await tab.page.request.get(f"/api/threads/{tab.thread_id}?include=ttl")).json()
    assert (thread["metadata"]["temporary"], thread["ttl"]) == (False, None)


async def test_a_double_click_acts_once(tab, model):
    script = model.script(in_turn(Reply(status=401), reply := Reply(["Slow", "ly."], pause_after=1)))
    await tab.box.fill(model.script(first := Reply(["Not ", "stopped."], pause_after=1)).text)
    await tab.button("Send").dblclick(delay=150)
    await expect(tab.answer).to_have_text("Not")
    first.resume.set()
    await tab.shows("Not stopped.")

    await tab.send(script.text)
    await tab.button("Try again").dblclick()
    await expect(tab.answer).to_have_text("Slow")
    reply.resume.set()
    await tab.shows("Not stopped.", "Slowly.")
    await expect(tab.page.get_by_role("alert")).to_have_count(0)
    runs = await (await tab.page.request.get(f"/api/threads/{tab.thread_id}/runs")).json()
    assert [run["status"] for run in runs] == ["success", "error", "success"]


async def test_messages_typed_during_a_run_queue_and_can_be_taken_back(tab, model):
    reply, queued = (
        Reply(["First", "."], pause_after=1),
        [model.script(text) for text in ("Second.", "Never.", "Third.")],
    )
    await tab.send(model.script(reply).text)
    await expect(tab.answer).to_have_text("First")
    for script in queued:
        await tab.send(script.text)
    await expect(tab.unanswered.get_by_role("status")).to_have_text(["Queued"] * 3)
    await tab.page.reload()
    await tab.assert_accessible()
    await tab.button("Take back").nth(1).click()
    await expect(tab.box).to_have_value(queued[1].text)
    reply.resume.set()
    await tab.shows("First.", "Second.", "Third.")
    await expect(tab.unanswered).to_have_count(0)


async def test_a_queued_message_that_a_question_overtakes_is_kept(tab, model):
    (reply := asking()).pause_after = 0
    await tab.send((script := model.script(reply, "Booked.")).text)
    await eventually(lambda: script.requests)
    await tab.send("And a hotel.")
    await tab.sees("Queued")
    reply.resume.set()
    await expect(tab.unanswered).to_contain_text("This was not sent, since a question came first.")
    await tab.send("Rome")
    await tab.answered("Booked.")
    await tab.click("Take back")
    await expect(tab.box).to_have_value("And a hotel.")
    await expect(tab.unanswered).to_have_count(0)


async def test_an_edit_outlasts_escape_a_reload_and_a_refusal(tab, model):
    editor, edited = tab.page.get_by_label("Edit the message"), model.script("Edited.")
    await tab.send(model.script("One.").text)
    await tab.shows("One.")
    await tab.click("Edit")
    await editor.fill(edited.text)
    await editor.press("Escape")
    await expect(tab.button("Edit")).to_be_focused()
    await tab.page.keyboard.press("Enter")
    await tab.page.reload()
    await tab.page.route(RUNS, refuse, times=1)
    await editor.press("Enter")
    await expect(tab.page.get_by_role("alert")).to_have_text(
        re.compile("^You have 2 answers under way[^_]*$")
    )
    await expect(editor).to_have_value(edited.text)
    await editor.press("Enter")
    await tab.shows("Edited.")
    await tab.click("Previous version")
    await tab.shows("One.")
    await expect(editor).to_have_count(0)


async def test_a_questions_form_is_not_sent_empty_and_outlasts_a_reload_and_a_refusal(tab, model):
    script = model.script(asking(fields=[{"label": "City"}, {"label": "Day"}]), "Booked.")
    await tab.send(script.text)
    await tab.click("Send the answer")
    await tab.sees("Fill in at least one field.")
    await tab.fill({"City": "Rome"})
    await tab.page.reload()
    await expect(tab.page.get_by_label("City")).to_have_value("Rome")
    await tab.page.route(RUNS, refuse, times=1)
    await tab.click("Send the answer")
    await expect(tab.page.get_by_role("alert")).to_contain_text(["You have 2 answers under way"])
    await expect(tab.page.get_by_role("alert")).to_have_count(1)
    await tab.click("Send the answer")
    await tab.answered("Booked.")
    assert script.requests[1]["messages"][-1]["content"].startswith("The user answered: City: Rome")


async def test_answering_one_card_leaves_another_as_it_is(tab, server, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    cards = tab.page.get_by_role("region", name="Allow add to run?")
    await tab.send(model.script(Reply(calls=[("add", {"a": a, "b": 0}) for a in (1, 2)]), "Summed.").text)
    await cards.nth(1).get_by_role("button", name="Edit").click()
    await tab.fill({"a": "20"})
    await tab.click("Allow")
    await expect(cards).to_have_count(1)
    await expect(tab.page.get_by_label("a", exact=True)).to_have_value("20")
    await tab.page.reload()
    await expect(tab.page.get_by_label("a", exact=True)).to_have_value("20")
