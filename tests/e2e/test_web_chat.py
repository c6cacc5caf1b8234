"""Conversations in the web app, in Chromium against the real server."""

from collections import Counter
from pathlib import Path

import pytest
from playwright.async_api import expect
from support.chat import Chat
from support.relay import Relay
from support.scripted_model import Reply, in_turn, words
from support.server import PASSWORD
from support.web import IN_CHROMIUM, Tab, chromium, elsewhere, handing_over, tab  # noqa: F401

pytestmark = IN_CHROMIUM

DROP = """(target, [name, text]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([text], name));
  target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


async def downloaded(tab, click):
    async with tab.page.expect_download() as download:
        await click
    return Path(await (await download.value).path()).read_text()


async def test_from_set_up_to_the_first_answer(chromium, own_server, model):
    server = own_server(None).start()
    async with Tab.open(chromium, server) as tab:
        await tab.page.goto(f"/setup?token={server.setup_token}")
        await tab.fill({"Email": "ada@example.com", "Password": PASSWORD})
        await tab.assert_accessible()
        await tab.click("Create account")
        await tab.page.get_by_label("Provider").select_option("compatible")
        await tab.fill({"Base URL": model.url, "API key": "sk-typed-in", "Model": "first"})
        await tab.click("Test")
        await tab.sees("The model answered.")
        await tab.assert_accessible()
        await tab.click("Start chatting")
        await tab.send(model.script("| a |\n|---|\n| $x^2$ |\n\n```python\nprint(1)\n```\nReady.").text)
        await tab.answered("Ready.")
        await expect(tab.answer.locator("td .katex")).to_be_visible()
        await expect(tab.answer.locator("pre .hljs-number")).to_have_text("1")

        await tab.click("ada@example.com")
        await tab.page.get_by_role("menuitem", name="Log out").click()
        await tab.page.wait_for_url("/login")
        await tab.fill({"Email": "ada@example.com", "Password": "not the password"})
        await tab.click("Log in")
        await tab.sees("The email or the password is wrong.")
        await tab.fill({"Password": PASSWORD})
        await tab.click("Log in")
        await expect(tab.box).to_be_visible()


async def test_from_an_upload_to_an_artifact(tab, model):
    read = Reply(calls=[("read_file", {"path": "/mnt/user-data/uploads/sales.csv"})])
    script = model.script(read, *handing_over({"report.md": "# Sales\n\nNorth leads."}), "Here it is.")
    await tab.box.evaluate(DROP, ["sales.csv", "region,total\nNorth,42\n"])
    await tab.sees("22 B")
    await tab.send(script.text)
    await tab.answered("Here it is.")
    assert "North,42" in script.requests[1]["messages"][-1]["content"]

    await tab.answer.get_by_role("button", name="report.md MD").click()
    await expect(tab.panel.get_by_role("heading", name="Sales")).to_be_visible()
    await tab.assert_accessible()
    download = tab.panel.get_by_role("link", name="Download").click()
    assert await downloaded(tab, download) == "# Sales\n\nNorth leads."
    await tab.click("All files")
    await tab.panel.get_by_role("button", name="sales.csv CSV").click()
    await expect(tab.panel.get_by_role("cell")).to_have_text(["North", "42"])


async def test_a_reload_mid_answer_loses_and_doubles_nothing(tab, model):
    reply = Reply(words(20), pause_after=10)
    await tab.send(model.script(Reply("Adding.", calls=[("add", {"a": 1, "b": 2})]), reply).text)
    await expect(tab.answer).to_contain_text("w9")
    await tab.box.fill("A draft")
    await tab.page.reload()
    await expect(tab.answer.locator("p")).to_have_text(["Adding.", "".join(words(10))])
    reply.resume.set()
    await tab.answered("w19")
    await expect(tab.answer.locator("p")).to_have_text(["Adding.", "".join(words(20))])
    await expect(tab.questions).to_have_count(1)
    await expect(tab.box).to_have_value("A draft")


async def test_a_dropped_connection_mid_answer_is_rejoined(tab, server, model):
    reply = Reply(words(20), pause_after=10)
    async with Relay.to(server.port) as relay:
        await tab.page.goto(relay.url)
        await tab.send(model.script(reply).text)
        await expect(tab.answer).to_contain_text("w9")
        relay.drop_connections()
        reply.pause_after = 15
        await expect(tab.answer.locator("p")).to_have_text("".join(words(15)))
        reply.resume.set()
        await tab.answered("w19")
        await expect(tab.answer.locator("p")).to_have_text("".join(words(20)))


async def test_stop_keeps_what_was_said(tab, model):
    script = model.script(Reply(words(20), pause_after=5))
    await tab.send(script.text)
    await expect(tab.answer).to_contain_text("w4")
    await expect(tab.page.get_by_role("heading", level=1)).to_have_text(script.text)
    await tab.click("Stop")
    await tab.answered("Stopped")
    await expect(tab.answer.locator("p")).to_have_text("".join(words(5)))
    await tab.send(model.script("Going on.").text)
    await tab.answered("Going on.")


async def test_a_clarification_is_answered_by_a_click_or_by_typing(tab, model):
    def asking(question, **more):
        return Reply(calls=[("ask_clarification", {"question": question, **more})])

    script = model.script(asking("Which colour?", options=["Red", "Blue"]), asking("Which size?"), "Ordered.")
    await tab.send(script.text)
    await expect(tab.button("Blue")).to_be_visible()
    await tab.page.reload()
    await tab.click("Blue")
    await tab.sees("Type your answer below.")
    await tab.assert_accessible()
    await tab.send("Large")
    await tab.answered("Ordered.")
    told = [request["messages"][-1]["content"] for request in script.requests[1:3]]
    assert told == ["The user answered: Blue", "The user answered: Large"]
    await expect(tab.answer.locator("p")).to_have_text(
        ["Which colour?", "Blue", "Which size?", "Large", "Ordered."]
    )


async def test_calls_are_allowed_changed_and_rejected(tab, server, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    script = model.script(Reply(calls=[("add", {"a": a, "b": 0}) for a in (1, 2, 3)]), "Summed.")
    cards = tab.page.get_by_role("region", name="Allow add to run?")
    await tab.send(script.text)
    await expect(cards).to_have_count(3)
    await tab.assert_accessible()
    await cards.first.get_by_role("button", name="Allow").click()
    await expect(cards).to_have_count(2)
    await cards.first.get_by_role("button", name="Edit").click()
    await tab.fill({"a": "20"})
    await tab.click("Allow with changes")
    await expect(cards).to_have_count(1)
    await tab.click("Reject")
    await tab.fill({"What should the agent do instead? (optional)": "Too big."})
    await tab.click("Reject")
    await tab.answered("Summed.")
    allowed, changed, rejected = (message["content"] for message in script.requests[1]["messages"][-3:])
    assert (allowed, changed[-3:], rejected[-8:]) == ("1", "\n20", "Too big.")


async def test_a_failure_says_what_to_do_and_keeps_the_draft(tab, model):
    script = model.script(in_turn(Reply("Wrong key.", status=401), "Mended."))
    await tab.box.fill(script.text)
    await expect(tab.button("Send")).to_be_enabled()
    await tab.page.context.set_offline(True)
    await tab.click("Send")
    await tab.sees("The server cannot be reached.")
    await expect(tab.box).to_have_value(script.text)
    await tab.page.context.set_offline(False)
    await tab.click("Send")
    await tab.sees("The model's API key was refused.")
    await tab.click("Technical details")
    await tab.sees("Wrong key.")
    await tab.click("Try again")
    await tab.answered("Mended.")
    await expect(tab.questions).to_have_count(1)


async def test_a_retry_is_shown_and_a_broken_answer_stays_until_it_is_replaced(tab, model):
    second, last = Reply(words(9), pause_after=0, cut_after=3), Reply(["All ", "of it."], pause_after=1)
    broken = Reply(words(9), cut_after=3)
    await tab.send(model.script(in_turn(broken, second, broken, last)).text)
    await tab.sees("The model's answer was cut off. Trying again, 2 of 3")
    second.resume.set()
    await tab.sees("Not finished")
    await tab.page.reload()
    await tab.answered("w0 w1 w2")
    await tab.assert_accessible()
    await tab.click("Try again")
    await expect(tab.answer).to_have_text("All")
    last.resume.set()
    await tab.answered("All of it.")
    await expect(tab.answer).not_to_contain_text("w0")
    await tab.page.get_by_role("button", name="tokens").click()
    await tab.sees("Estimated calls")


async def test_a_chat_is_rated_renamed_found_exported_and_deleted(tab, model):
    script = model.script(lambda body: "An **answer**." if body.get("tools") else '["And then?"]')
    await tab.send(script.text)
    await tab.answered("An answer.")
    await tab.click("And then?")
    await expect(tab.questions.last).to_contain_text("And then?")
    await tab.answered("An answer.")
    await tab.click("Good answer")
    await expect(tab.button("Good answer").last).to_have_attribute("aria-pressed", "true")
    await tab.page.reload()
    await expect(tab.button("Good answer").last).to_have_attribute("aria-pressed", "true")

    await tab.choose(script.text, "Rename")
    await tab.save({"Title": "Plans"})
    listed = tab.page.get_by_role("link", name="Plans")
    await tab.fill({"Search chats": "other"})
    await tab.sees("No chat has that in its title.")
    await tab.fill({"Search chats": "plan"})
    await expect(listed).to_be_visible()
    exported = await downloaded(tab, tab.choose("Plans", "Export to Markdown"))
    assert exported.startswith(f"# Plans\n\n## You\n\n{script.text}\n\n## Sika\n\nAn **answer**.\n")
    await tab.choose("Plans", "Delete")
    await tab.save({}, "Delete")
    await expect(listed).to_have_count(0)


async def test_enter_in_an_input_method_does_not_send(chromium, server, model):
    async with Tab.open(chromium, server, locale="zh-CN") as tab:
        await tab.log_in()
        await tab.page.goto("/")
        box, cue = tab.page.get_by_role("textbox", name="消息"), model.script("好的。").text
        await box.fill(cue)
        await expect(tab.button("发送")).to_be_enabled()
        keyboard = await tab.page.context.new_cdp_session(tab.page)
        await keyboard.send("Input.imeSetComposition", {"text": "ni", "selectionStart": 2, "selectionEnd": 2})
        await keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter"})
        await keyboard.send("Input.insertText", {"text": "你"})
        await expect(box).to_have_value(f"{cue}你")
        await box.press("Enter")
        await tab.sees("好的。")


async def test_hostile_text_runs_no_script_and_fetches_nothing(tab, model, elsewhere):
    url, script = f"http://127.0.0.1:{elsewhere.getsockname()[1]}/leak", "console.log('script ran')"
    html = (
        f'<h1>Page</h1><script>{script}</script><img src="{url}" onerror="{script}">'
        f'<iframe src="{url}"></iframe><link rel="preconnect" href="{url}">'
        f'<link rel="stylesheet" href="{url}"><meta http-equiv="refresh" content="0;{url}">'
        f'<style>@import "{url}"; h1 {{background: url({url})}}</style>'
        f'<video poster="{url}"></video><object data="{url}"></object><a href="{url}">Onward</a>'
    )
    markdown = (
        f"![picture]({url}) ![near]({url.removeprefix('http:')}) [Press](javascript:{script})\n\n"
        f"$\\includegraphics{{{url}}}$ $\\href{{javascript:{script}}}{{x}}$\n\n{html}\n\n"
        f'```mermaid\nflowchart LR\nA["<img src={url}>"] --> B@{{ img: "{url}" }}\n'
        f'click A "{url}"\n```\n\nThe end.'
    )
    svg = f'<svg xmlns="http://www.w3.org/2000/svg" onload="{script}"><image href="{url}"/></svg>'
    files = {"notes.md": markdown, "picture.svg": svg}
    delegating = Reply(calls=[("task", {"prompt": model.script(markdown).text, "description": html})])
    logged = []
    tab.page.on("console", lambda message: logged.append(message.text))

    await tab.send(model.script(*handing_over(files), delegating, markdown).text)
    await tab.answered("The end.")
    await tab.answer.get_by_role("button", name="Sub-agent").click()
    await expect(tab.answer.get_by_text("The end.")).to_have_count(2)
    await tab.answer.get_by_text("Press").last.click()
    await tab.answer.get_by_role("button", name="notes.md MD").click()
    await expect(tab.panel).to_contain_text("The end.")
    await tab.answer.get_by_role("button", name="picture.svg SVG").click()
    await tab.panel.get_by_role("img", name="picture.svg").evaluate("image => image.decode()")

    assert "script ran" not in logged
    await expect(
        tab.page.locator("main [href^='javascript:'], main script, main img[src*=leak]:not([src^=data])")
    ).to_have_count(0)
    with pytest.raises(BlockingIOError):
        elsewhere.accept()


async def test_one_more_turn_costs_the_same_bytes_on_a_long_thread(tab, server, model):
    client = await server.client(tab.account.token)
    network, urls, received = await tab.page.context.new_cdp_session(tab.page), {}, Counter()
    network.on(
        "Network.requestWillBeSent", lambda sent: urls.update({sent["requestId"]: sent["request"]["url"]})
    )
    network.on("Network.dataReceived", lambda part: received.update({part["requestId"]: part["dataLength"]}))
    await network.send("Network.enable")

    async def thread_of(length):
        chat, filler = await Chat.open(client), "".join(words(100))
        said = [{"role": ("user", "assistant")[n % 2], "content": f"{n} {filler}"} for n in range(length - 1)]
        await client.runs.wait(chat.id, "lead_agent", input={"messages": said})
        return chat.id

    async def bytes_of_a_turn(thread_id):
        await tab.page.goto(f"/chat/{thread_id}")
        await tab.sees("10 tokens")
        received.clear()
        await tab.send(model.script(lambda body: "Short." if body.get("tools") else '["More?"]').text)
        await tab.sees("More?")
        # The page asks again for what changed while it was asking, so timing decides how often. Each URL's
        # largest response counts.
        return sum({urls[request]: size for request, size in reversed(received.most_common())}.values())

    short, long = await thread_of(4), await thread_of(500)
    # The order in which small requests finish moves the count a little. The transcript is 200 kB.
    assert await bytes_of_a_turn(short) + 5000 > await bytes_of_a_turn(long) > 0

    drawn = await tab.questions.count()
    assert drawn < 30
    await tab.page.mouse.move(700, 300)
    await tab.page.mouse.wheel(0, -100_000)
    await expect(tab.questions.nth(drawn)).to_be_attached()
