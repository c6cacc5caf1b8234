"""The runs page, in Chromium against the real server."""

from playwright.async_api import expect
from support.chat import Chat
from support.scripted_model import Reply
from support.web import IN_CHROMIUM, NARROW, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


async def test_back_keeps_the_filters_and_a_failure_is_worded(tab, server, model):
    chat = await Chat.open(await server.client(tab.account.token))
    await chat.client.runs.wait(
        chat.id, "lead_agent", input=model.script(Reply(status=401)).input, raise_error=False
    )
    await tab.page.goto("/runs")
    await tab.page.get_by_label("Status").select_option("Failed")
    for label in ("7 days", "By user"):
        await tab.page.get_by_role("radio", name=label).check()
    await expect(tab.page.get_by_text("The model's API key was refused.", exact=True)).to_be_visible()
    await tab.page.get_by_role("table").last.get_by_role("link").click()
    await expect(tab.box).to_be_visible()
    await tab.page.go_back()
    await expect(tab.page.get_by_label("Status")).to_have_value("error")
    for label in ("7 days", "By user"):
        await expect(tab.page.get_by_role("radio", name=label)).to_be_checked()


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


async def test_a_budget_warns_then_stops_and_the_costs_are_shown(tab, chromium, server, model):
    """At these prices, the 7 + 3 tokens of a scripted call cost a dollar."""
    pricing = {"input_per_million": 100_000, "output_per_million": 100_000}
    server.configure(
        models=[model.entry(pricing=pricing), model.entry("unlisted")], suggestions={"enabled": False}
    )
    user = await server.new_user()
    await tab.page.goto("/settings/budgets")
    await tab.click("New budget")
    await tab.page.get_by_label("Applies to").select_option(user.email)
    await tab.sees("no price in USD, so this budget does not count them: unlisted")
    await tab.assert_accessible()
    await tab.save({"Amount": "2", "Warn at (%)": "50"})

    async with Tab.open(chromium, server, viewport=NARROW) as theirs:
        await theirs.log_in(user)
        await (await Chat.open(await server.client(user.token))).say(
            model.script(), context={"model_name": "unlisted"}
        )
        await theirs.page.goto("/")
        await theirs.send(model.script("First.").text)
        await theirs.sees("50% of your budget ($2.00 a month) is used.")
        await theirs.send(model.script(Reply(calls=[("add", {"a": 1, "b": 1})]), "Never.").text)
        await theirs.sees("Your budget is used up.")
        await theirs.sees("Nothing is left of your budget ($2.00 a month).")
        await theirs.click("20 tokens")
        await expect(theirs.dialog).to_contain_text("$2.00")

        await theirs.page.goto("/runs")
        await theirs.sees("$2.00 used")
        await expect(
            theirs.page.get_by_role("table", name="Costs by model").get_by_role("cell")
        ).to_have_text(
            ["scripted", "20", "$2.00", "unlisted", "10", "No known price", "Total", "30", "At least $2.00"]
        )
        async with theirs.page.expect_download() as started:
            await theirs.page.get_by_role("link", name="Export CSV").click()
        assert (await (await started.value).path()).read_text().count(user.email) == 2
        assert await theirs.page.evaluate("document.documentElement.scrollWidth") == NARROW["width"]
        await theirs.assert_accessible()

    await tab.page.reload()
    await expect(tab.page.get_by_role("listitem").filter(has_text=user.email)).to_contain_text("Spent")
    await tab.choose(f"{user.email}, $2.00 a month", "Edit")
    await tab.save({"Amount": "10"})
    await expect(tab.page.get_by_role("listitem").filter(has_text=user.email)).not_to_contain_text("Spent")

    (await (await server.http()).delete(f"/v1/auth/users/{user.id}")).raise_for_status()
    await tab.page.goto("/runs?whose=all")
    await expect(tab.page.get_by_role("row", name=user.email).get_by_role("cell")).to_have_text(
        [f"{user.email} Deleted user", "30", "At least $2.00"]
    )
