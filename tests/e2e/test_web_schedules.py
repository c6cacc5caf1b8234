"""Scheduled runs, in Chromium against the real server."""

from contextlib import closing

from playwright.async_api import expect
from support.crons import tick
from support.platforms.telegram import Telegram
from support.scripted_model import Reply
from support.server import eventually
from support.web import IN_CHROMIUM, Tab, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM

PROMPT = "What should the agent do?"


async def schedule(http, text, when, **more):
    fields = {"input": {"messages": [{"role": "user", "content": text}]}, "on_run_completed": "keep", **more}
    return (
        f"/runs/crons/{(await http.post('/runs/crons', json=fields | {'schedule': when})).json()['cron_id']}"
    )


async def test_the_form_previews_only_what_it_can_save_keeps_its_text_and_saves_once(tab, server):
    agent = (await (await server.http(tab.account.token)).post("/agents", json={"name": "poet"})).json()
    await tab.page.goto("/settings/schedules")
    await tab.click("New schedule")
    await tab.dialog.get_by_label("Repeat").select_option("Custom")
    await tab.fill({PROMPT: "  ", "Cron expression": "@reboot"})
    await tab.sees("This names no time to run.")
    await tab.fill({"Cron expression": "@daily"})
    await tab.sees("At 12:00 AM, every day")
    await tab.click("Save")
    await expect(tab.dialog.get_by_role("alert")).to_have_text(
        f"Please check “{PROMPT}”. The task cannot be blank."
    )
    await tab.assert_accessible()

    await tab.fill({PROMPT: "The news"})
    await tab.dialog.get_by_label("Agent", exact=True).select_option("poet")
    await tab.page.keyboard.press("Escape")
    await expect(tab.dialog.get_by_label(PROMPT)).to_have_value("The news")
    await tab.page.reload()
    await tab.click("New schedule")
    await expect(tab.dialog.get_by_label("Cron expression")).to_have_value("@daily")
    await tab.button("Save").evaluate("button => { button.click(); button.click(); }")
    await expect(tab.dialog).to_have_count(0)
    crons = await (await server.client(tab.account.token)).crons.search()
    assert [(cron["schedule"], cron["assistant_id"]) for cron in crons] == [("@daily", agent["assistant_id"])]


async def test_a_schedule_shows_its_last_run_and_leads_to_it(tab, server, model):
    http = await server.http(tab.account.token)
    good, bad = model.script("The digest."), model.script(Reply(status=401))
    for script in (good, bad):
        path = await schedule(http, script.text, "* * * * * *")
        await eventually(lambda script=script: script.requests)
        await http.patch(path, json={"schedule": "@yearly"})
    await tab.page.goto("/settings/schedules")
    done, failed = (
        tab.page.get_by_role("listitem").filter(has_text="Last run", has=tab.page.get_by_text(s.text))
        for s in (good, bad)
    )
    await expect(failed).to_contain_text("FailedThe model's API key was refused.")
    await expect(done).to_contain_text("Done")
    await tab.assert_accessible()
    await done.get_by_role("link", name="Open its chat").click()
    await tab.answered("The digest.")

    await tab.page.evaluate("localStorage['sika:language'] = '\"zh\"'")
    await tab.page.goto("/settings/schedules")
    await tab.sees("模型的 API 密钥被拒绝。")
    await tab.sees("00:00")


async def test_a_schedule_outlasts_a_broken_and_then_deleted_agent(tab, server, model):
    server.configure(models=[model.entry(), model.entry("second")])
    http = await server.http(tab.account.token)
    await http.post("/agents", json={"name": "poet", "model": "second"})
    path = await schedule(http, "A verse", "* * * * * *", assistant_id="poet")
    server.configure()
    await tab.page.goto("/settings/schedules")
    await tab.sees("It could not start when it was last due. The model “second” is no longer available.")
    await tab.page.get_by_role("switch", name="A verse").click()
    await tab.sees("Paused")

    await tab.page.get_by_role("link", name="Agents").click()
    await tab.choose("poet", "Delete")
    await tab.sees("will be paused, whoever made them: 1 in all.")
    await tab.save({}, "Delete")
    await tab.page.get_by_role("link", name="Scheduled runs").click()
    await tab.sees("Its agent was deleted.")
    await tab.choose("A verse", "Edit")
    await tab.dialog.get_by_label("Agent", exact=True).select_option("Sika")
    await tab.save({"Cron expression": "@yearly"})
    await tab.page.get_by_role("switch", name="A verse").click()
    await tab.sees("Next: Jan 1")
    assert (await http.get(path)).json()["last_error"] is None


async def test_a_proposed_schedule_is_confirmed_and_delivers_until_its_link_is_removed(
    chromium, server, model
):
    task = model.script("The digest.", text="<b>News</b>")
    call = Reply(calls=[("create_schedule", {"prompt": task.text, "cron": "0 9 1 1 *"})])
    with closing(Telegram()) as telegram:
        server.configure(channels={"telegram": {"enabled": True, **telegram.settings}})
        async with Tab.open(chromium, server, timezone_id="Asia/Tokyo") as tab:
            await tab.log_in()
            http, person = await server.http(tab.account.token), telegram.person("701")
            code = (await http.post("/channels/telegram/connect")).json()["code"]
            await person.ask(f"/connect {code}", "linked")
            card = tab.page.get_by_role("region", name="Make this schedule?")
            await tab.page.goto("/")
            await tab.send(model.script(call, "Dropped.").text)
            await card.get_by_role("button", name="Reject").click()
            await tab.answered("Dropped.")

            await tab.send(model.script(call, "Made.").text)
            await expect(card).to_contain_text(task.text)
            await expect(card).to_contain_text(
                "At 09:00 AM, on day 1 of the month, only in January · Asia/Tokyo"
            )
            await expect(card).to_contain_text("First run: Jan 1, 9:00")
            await card.get_by_label("Also send each result to").select_option("Telegram (Ada)")
            await tab.assert_accessible()
            await tab.button("Make the schedule").press("Enter")
            await tab.answered("Made.")
            (cron,) = (await http.post("/runs/crons/search", json={})).json()
            await tick(server, f"/runs/crons/{cron['cron_id']}")
            await person.sees("The digest.")

            await tab.page.goto("/settings/schedules")
            sent_to = tab.page.get_by_text("Sent to Telegram (Ada)")
            for choice, count in (("No chat app", 0), ("Telegram (Ada)", 1)):
                await expect(sent_to).to_have_count(1 - count)
                await tab.choose(task.text, "Edit")
                await tab.dialog.get_by_label("Also send each result to").select_option(choice)
                await tab.save({})
                await expect(sent_to).to_have_count(count)
            await http.delete(f"/channels/connections/{cron['deliver_to']}")
            await tab.sees("no longer sent to a chat app, since the link was removed.")
