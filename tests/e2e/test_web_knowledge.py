"""Memory, projects and search in the web app."""

from playwright.async_api import expect
from support import documents
from support.chat import Chat
from support.knowledge import User
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, NARROW, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def asked(tab, model):
    """Sends a message, and gives all that the model was sent."""
    await tab.send((script := model.script("Noted.")).text)
    await tab.answered("Noted.")
    return str(script.requests)


async def test_a_fact_from_one_chat_is_used_in_the_next_until_it_is_undone(tab, model):
    await tab.send(model.script(Reply(calls=[("remember", {"fact": "Reports in EUR"})]), "I will.").text)
    await tab.answered("I will.")
    card, first = tab.page.get_by_role("region", name="Remembered"), tab.thread_id
    await expect(card).to_contain_text("Reports in EUR")
    await tab.page.goto("/")
    assert "Reports in EUR" in await asked(tab, model)

    await tab.page.goto("/")
    await tab.click("Temporary chat")
    assert "EUR" not in await asked(tab, model)
    await tab.page.reload()
    await expect(tab.page.locator("header")).to_contain_text("Temporary")

    await tab.page.goto("/settings/memory")
    await tab.fill({"Personal instructions": "Answer in Twi."})
    await tab.click("Save")
    await tab.sees("Saved")
    await tab.assert_accessible()
    await tab.page.get_by_role("link", name="From a chat").click()
    assert tab.thread_id == first
    await card.get_by_role("button", name="Undo").click()
    await expect(card).to_contain_text("No longer so")
    await tab.page.goto("/")
    sent = await asked(tab, model)
    assert ("EUR" in sent, "Answer in Twi." in sent) == (False, True)


async def user_of(tab, server):
    return User(tab.account, await server.http(tab.account.token), await server.client(tab.account.token))


async def test_changes_are_undone_one_after_another_back_to_the_fact_as_it_was(tab, server, model):
    user, was = await user_of(tab, server), {"content": "Likes rye", "category": "taste", "source": "import"}
    fact_id = (await user.call("POST", "/memory/facts", was))["facts"][0]["id"]
    chat = await user.chat()
    await chat.call(model, "remember", fact="Likes oats", replaces=fact_id)
    await chat.call(model, "remember", replaces=fact_id)

    await tab.page.route("**/api/memory", lambda route: route.fulfill(status=403, json={"detail": "No."}))
    await tab.page.goto(f"/chat/{chat.id}")
    await expect(tab.page.get_by_role("button", name="Undo")).to_have_count(2)
    await tab.page.unroute("**/api/memory")
    await tab.page.reload()
    for name in ("Forgotten", "Memory corrected"):
        await (card := tab.page.get_by_role("region", name=name)).get_by_role("button", name="Undo").click()
        await expect(card).to_contain_text("No longer so")
    (fact,) = (await user.call("GET", "/memory"))["facts"]
    assert was.items() <= fact.items()


async def test_on_a_phone_a_member_goes_from_a_chat_to_its_project_and_leaves_it(tab, server, model):
    owner, user = await User.new(server), await user_of(tab, server)
    await owner.share(project_id := await owner.project(name="Travel and expenses for the whole team"), user)
    await (chat := await user.chat(project_id=project_id)).say(model.script())
    await tab.page.set_viewport_size(NARROW)
    await tab.page.goto(f"/chat/{chat.id}")
    header = tab.page.locator("header")
    await expect(link := header.get_by_role("link", name="Travel")).to_be_visible()
    await expect(header).to_contain_text("tokens")
    await expect(header.get_by_role("button").last).to_be_in_viewport(ratio=1)
    await link.click()
    await tab.click("Leave")
    await tab.sees("No projects yet")


async def test_from_a_projects_pdf_to_the_cited_page(tab, server, model):
    other = await server.new_user()
    await tab.page.goto("/projects")
    await tab.click("New project")
    await tab.save({"Name": "Travel", "Instructions": "Quote the policy."})
    await tab.attach(
        "the policy.pdf", documents.pdf_of(*["Filler."] * 8, "Hotels may cost 140.", "End.", "End.")
    )
    await tab.sees("the policy.pdf")
    await tab.attach("cut.docx", b"PK")
    await tab.sees("Its text cannot be read. It is damaged")
    await tab.click("Share")
    await tab.save({"Email": other.email}, "Share")
    await tab.sees(other.email)
    await tab.assert_accessible()

    await tab.page.get_by_role("main").get_by_role("link", name="New chat").click()
    await tab.fill({"Search chats": "hotel"})
    result = tab.page.get_by_role("link", name="Hotels may cost 140.")
    await expect(result).to_be_visible()
    link = "[the policy.pdf, p. 9](/mnt/project/the%20policy.pdf#page=9)"
    script = model.script(Reply(calls=[("search_knowledge", {"query": "hotel"})]), f"It is 140 {link}.")
    await tab.send(script.text)
    await tab.answered("It is 140")
    assert (
        "Quote the policy." in script.system(),
        link in script.requests[1]["messages"][-1]["content"],
    ) == (True, True)
    for opener in (tab.answer.get_by_role("button", name="p. 9"), result, result):
        await opener.click()
        await (page := tab.panel.get_by_alt_text("Page 9")).evaluate("image => image.decode()")
        await expect(page).to_be_in_viewport(ratio=0.6)
        await tab.click("Close")


async def test_a_search_opens_a_message_far_up_in_a_chat_which_can_then_be_moved(tab, server):
    chat = await Chat.open(client := await server.client(tab.account.token))
    said = [{"role": ("user", "ai")[n % 2], "content": f"Line {n}"} for n in range(120)]
    said[21]["content"] = "Die Überweisung ist da."
    await client.threads.update(chat.id, metadata={"graph_id": "lead_agent"})
    await client.threads.update_state(chat.id, {"messages": said, "title": "Bank"})
    await client.http.client.post("/projects", json={"name": "Money"})
    await expect(tab.box).to_be_visible()
    await tab.page.keyboard.press("Control+k")
    await tab.fill({"Search chats": "uberweisung"})
    await tab.page.get_by_role("link", name="Die Überweisung ist da.").click()
    await expect(tab.answers.get_by_text("Die Überweisung ist da.")).to_be_in_viewport()
    await tab.assert_accessible()

    await tab.choose("Bank", "Move to a project")
    await tab.page.get_by_label("Project", exact=True).select_option(label="Money")
    await tab.save({})
    await tab.page.locator("header").get_by_role("link", name="Money").click()
    await expect(tab.page.get_by_role("main").get_by_role("link", name="Bank")).to_be_visible()
