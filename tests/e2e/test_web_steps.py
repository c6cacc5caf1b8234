"""The web app shows of each step what really became of it."""

import signal

from playwright.async_api import expect
from support.scripted_model import Reply, in_turn, words
from support.server import eventually
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


def step(tab, text):
    return tab.answer.get_by_role("button").filter(has_text=text)


async def workspace_of(server, tab):
    """The first command makes it."""
    pattern = f"users/*/threads/{tab.thread_id}/user-data/workspace"
    return await eventually(lambda: next(server.home.glob(pattern), None))


async def test_a_command_that_is_allowed_and_then_stopped_is_not_asked_about_again(
    bubblewrap, tab, server, model
):
    server.configure(tools=None, middleware={"approval": {"tools": ["bash"]}})
    command = "echo x >> /mnt/user-data/workspace/c; sleep 60"
    await tab.send(model.script(Reply(calls=[("bash", {"command": command})])).text)
    await expect(step(tab, "echo x")).to_contain_text("Waiting")
    await tab.button("Allow").press("Enter")
    await expect(tab.box).to_be_focused()
    written = await workspace_of(server, tab) / "c"
    await eventually(written.exists)
    await expect(step(tab, "echo x")).not_to_contain_text("Waiting")
    await tab.button("Stop").press("Enter")
    await tab.answered("Stopped, perhaps partly done")
    await expect(tab.box).to_be_focused()
    await tab.page.reload()
    await tab.answered("Stopped, perhaps partly done")
    await expect(tab.button("Allow")).to_have_count(0)
    assert written.read_text() == "x\n"


async def test_a_step_says_whether_it_was_changed_was_rejected_or_failed(bubblewrap, tab, server, model):
    server.configure(tools=None, middleware={"approval": {"tools": ["bash"]}})
    replies = [
        Reply(calls=[("bash", {"command": command})]) for command in ("echo asked", "echo never", "exit 1")
    ]
    await tab.send(model.script(*replies, "Over.").text)
    await tab.page.get_by_role("region").get_by_role("button", name="Edit").click()
    await tab.fill({"command": "until [ -e go ]; do sleep 0.1; done"})
    await tab.click("Allow with changes")
    await expect(step(tab, "until")).to_contain_text("Changed by you")
    (await workspace_of(server, tab) / "go").touch()
    await expect(step(tab, "echo never")).to_contain_text("Waiting")
    await tab.click("Reject")
    await tab.click("Reject")
    await expect(step(tab, "exit 1")).to_contain_text("Waiting")
    await tab.click("Allow")
    await tab.answered("Over.")
    await tab.page.reload()
    await expect(step(tab, "Run a command")).to_have_text(
        [
            "Run a command until [ -e go ]; do sleep 0.1; done Changed by you",
            "Run a command echo never Rejected",
            "Run a command exit 1 Failed",
        ]
    )


async def test_a_sub_agents_steps_open_and_outlast_a_stop(tab, model):
    first = Reply(calls=[("add", {"a": 40, "b": 2}), ("read_file", {"path": "missing.txt"})])
    inner = model.script(first, Reply(calls=[("nap", {"seconds": 60})]))
    await tab.send(model.script(Reply(calls=[("task", {"prompt": inner.text})])).text)

    async def check_steps():
        await step(tab, "add").click()
        await expect(tab.answer.get_by_text("42", exact=True)).to_be_visible()
        await expect(step(tab, "missing.txt")).to_contain_text("Failed")
        await expect(step(tab, "nap")).to_be_visible()

    await check_steps()
    await tab.click("Stop")
    await tab.answered("Stopped, perhaps partly done")
    await tab.page.reload()
    await step(tab, "Sub-agent").click()
    await check_steps()
    await expect(step(tab, "nap")).to_contain_text("Not finished")
    await tab.assert_accessible()


async def test_a_stop_keeps_reasoning_and_a_failure_leaves_a_sign(tab, model):
    thinking = Reply(words(3), deltas=[{"reasoning_content": "Let me think."}], pause_after=0)
    await tab.send(model.script(thinking).text)
    await tab.sees("Let me think.")
    await tab.click("Stop")
    await tab.answered("Stopped")
    await step(tab, "Reasoning").click()
    await tab.sees("Let me think.")

    await tab.send(model.script(Reply(status=401)).text)
    await expect(tab.button("Try again")).to_be_visible()
    await tab.send(model.script("On.").text)
    await tab.answered("On.")
    await tab.page.reload()
    await expect(tab.answers.nth(1)).to_have_text("The model's API key was refused.")
    await expect(tab.button("Try again")).to_have_count(0)


async def test_text_from_before_a_crash_goes_when_the_step_begins_again(chromium, own_server, model):
    server = own_server().start()
    old, new = Reply(["Old ", "text."], pause_after=1), Reply(["New ", "text."], pause_after=0)
    async with Tab.open(chromium, server) as tab:
        await tab.log_in()
        await tab.page.goto("/")
        await tab.send(model.script(in_turn(old, new)).text)
        await expect(tab.answer).to_have_text("Old")
        server.stop(signal.SIGKILL)
        await tab.sees("The connection is lost.")
        server.start()
        await expect(tab.answer).to_have_text("The server was restarted, so this step begins again")
        new.pause_after = 1
        await expect(tab.answer).to_have_text("New")
        new.resume.set()
        await tab.shows("New text.")
