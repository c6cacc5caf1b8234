"""The runs page, in Chromium against the real server."""

from playwright.async_api import expect
from support.chat import Chat
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def test_back_keeps_the_filters_and_a_failure_is_worded(tab, server, model):
    chat = await Chat.open(await server.client(tab.account.token))
    await chat.client.runs.wait(
        chat.id, "lead_agent", input=model.script(Reply(status=401)).input, raise_error=False
    )
    await tab.page.goto("/runs")
    await tab.page.get_by_label("Status").select_option("Failed")
    for label in ("7 days", "By user"):
        await tab.page.get_by_label(label).check()
    await expect(tab.page.get_by_text("The model's API key was refused.", exact=True)).to_be_visible()
    await tab.page.get_by_role("table").get_by_role("link").click()
    await expect(tab.box).to_be_visible()
    await tab.page.go_back()
    await expect(tab.page.get_by_label("Status")).to_have_value("error")
    for label in ("7 days", "By user"):
        await expect(tab.page.get_by_label(label)).to_be_checked()


async def test_the_rows_add_up_to_exact_totals(tab, server, model):
    server.configure(suggestions={"enabled": True})
    http, client = await server.http(tab.account.token), await server.client(tab.account.token)
    kept, deleted = await Chat.open(client), await Chat.open(client)
    for chat in (kept, deleted):
        await chat.say(model.script())
    await client.threads.delete(deleted.id)
    (await http.post(f"/threads/{kept.id}/suggestions", json={})).raise_for_status()
    server.sql(
        f"UPDATE daily_usage SET input_tokens = input_tokens + 1234567 WHERE owner_id = '{tab.account.id}'"
    )
    (day,), (run,) = (await http.get("/v1/auth/me/usage")).json()["usage"], (await http.get("/runs")).json()
    rest = day["input_tokens"] + day["output_tokens"] - run["total_tokens"]

    await tab.page.goto("/runs")
    await expect(tab.page.get_by_role("definition").first).to_have_text(f"{day['input_tokens']:,}")
    await expect(tab.page.get_by_role("row").last).to_contain_text(f"{run['total_tokens']:,}")
    await tab.sees("Other calls in the last 30 days")
    await expect(tab.page.get_by_text(f"{rest:,} tokens", exact=True)).to_be_visible()
    await tab.assert_accessible()
