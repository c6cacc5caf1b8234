"""What calls cost, in runs, reports and exports."""

import csv
import io
import json
from collections import Counter
from fractions import Fraction

import pytest
from support.chat import Chat
from support.scripted_model import Reply, text_of
from support.server import eventually

pytestmark = pytest.mark.both_backends

RATES = ("input", "input_cache_hit", "input_cache_write", "output")
# For a million tokens, in the order of RATES.
LARGE, CHEAPER = ("3", "0.3", "3.75", "15"), ("2", "0.2", "2.5", "10")
SMALL, IN_YUAN = ("0.25", "0.25", "0.25", "1.25"), ("8", "2", "8", "28")
GPT_4O_MINI = ("0.15", "0.075", "0.15", "0.6")  # OpenAI's published prices


def pricing(rates, **more):
    return {f"{name}_per_million": float(rate) for name, rate in zip(RATES, rates, strict=True)} | more


class Bill:
    """A provider's side of the account: it reports each reply's tokens, and prices them in fractions."""

    def __init__(self):
        self.owed = Counter()  # by month, email, model and currency
        self.month = self.email = None

    def charge(self, model, rates, fresh, read, written, output, currency="USD"):
        counts = (fresh, read, written, output)
        cost = sum(count * Fraction(rate) for count, rate in zip(counts, rates, strict=True)) / 10**6
        self.owed[self.month, self.email, model, currency] += cost

    def reply(self, rates, fresh, read, written, output, text="Done.", call=None, currency="USD"):
        """A scripted reply, which is charged each time that it is asked for."""

        def answer(body):
            self.charge(body["model"], rates, fresh, read, written, output, currency)
            delta = {"role": "assistant", "content": "" if call else text}
            if call:
                function = {"name": call[0], "arguments": json.dumps(call[1])}
                delta["tool_calls"] = [{"index": 0, "id": f"call_{fresh}", "function": function}]
            usage = {
                "prompt_tokens": fresh + read + written,
                "completion_tokens": output,
                "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            }
            choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if call else "stop"}
            event = {"id": "reply", "model": body["model"], "choices": [choice], "usage": usage}
            return Reply(raw=f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n".encode())

        return answer

    def of(self, month, *, email=None):
        return {
            key[1:]: float(cost)
            for key, cost in self.owed.items()
            if key[0] == month and email in (None, key[1])
        }


async def test_a_scripted_month_costs_what_the_provider_would_bill(server, http, model):
    bill, ada, bob = Bill(), await server.new_user(), await server.new_user()
    clients = {user: await server.client(user.token) for user in (ada, bob)}

    def configure(large, **more):
        small = {
            "input_per_million": 0.25,
            "output_per_million": 1.25,
        }  # Cached tokens cost as much as others.
        models = [
            model.entry("large", pricing=pricing(large)),
            model.entry("reseller", model="large", pricing=pricing(IN_YUAN, currency="cny")),
            model.entry("small", model="small-v2", pricing=small),
            model.entry("listed", model="gpt-4o-mini", served_by="openai"),
            model.entry("local", model="gpt-4o"),  # The list has this name, but not this server.
        ]
        server.configure(models=models, **more)

    async def chat_of(user):
        bill.email = user.email
        return await Chat.open(clients[user])

    def close_day(day):
        ours = f"owner_id IN ('{ada.id}', '{bob.id}') AND day > '2025-12-31'"
        server.sql(f"UPDATE daily_usage SET day = '{day}' WHERE {ours}")

    configure(LARGE)
    bill.month = "2025-02"
    await (await chat_of(ada)).say(model.script(bill.reply(LARGE, 5000, 0, 0, 500)))
    close_day("2025-02-28")

    # A run with a sub-agent, which writes to the cache and then reads from it.
    bill.month, chat = "2025-03", await chat_of(ada)
    part = model.script(
        bill.reply(LARGE, 901, 0, 4000, 55, call=("add", {"a": 1, "b": 2})),
        bill.reply(LARGE, 70, 4000, 0, 333),
    )
    lead = bill.reply(LARGE, 1203, 0, 9000, 87, call=("task", {"prompt": part.text}))
    await chat.say(model.script(lead, bill.reply(LARGE, 411, 9000, 1290, 1500)))
    (run,) = await chat.client.runs.list(chat.id)
    assert (run["costs"], run["subagent_tokens"]) == (
        {"USD": bill.of("2025-03")[ada.email, "large", "USD"]},
        9359,
    )
    assert (await chat.client.http.get(f"/threads/{chat.id}/token-usage"))["costs"] == run["costs"]
    close_day("2025-03-01")

    # Side calls: a title, a summary, suggestions, and suggestions that come back empty.
    summarization = {"model_name": "small", "trigger": {"type": "messages", "value": 3}}
    summarization["keep"] = {"type": "messages", "value": 1}
    configure(LARGE, title={"model_name": "small"}, summarization=summarization)
    chat, model.by_model["small-v2"] = await chat_of(bob), bill.reply(SMALL, 777, 100, 0, 19, text="Named")
    await chat.say(model.script(bill.reply(LARGE, 2500, 0, 0, 100)))

    async def is_named():
        return (await chat.client.threads.get(chat.id))["title"] == "Named"

    await eventually(is_named)
    await chat.say(model.script(bill.reply(LARGE, 300, 2500, 0, 42)))
    assert [run["middleware_tokens"] for run in await chat.client.runs.list(chat.id)] == [896, 896]
    for text in ('["Why?"]', ""):
        asked = [{"role": "user", "content": model.script(bill.reply(LARGE, 640, 0, 0, 21, text=text)).text}]
        await chat.client.http.post(f"/threads/{chat.id}/suggestions", json={"messages": asked})
    close_day("2025-03-10")

    # The price falls, which changes nothing that was spent. Then two stops: in a tool, and in a call.
    configure(CHEAPER)
    chat = await chat_of(ada)
    run_id = await chat.start(
        model.script(bill.reply(CHEAPER, 88, 6000, 0, 31, call=("nap", {"seconds": 60})))
    )
    await eventually(lambda: server.sql(f"SELECT 1 FROM started_calls WHERE run_id = '{run_id}'"))
    await chat.cancel(run_id, "rollback")
    run_id = await chat.start(stopped := model.script(Reply("Unsent.", pause_after=0)))
    await eventually(lambda: stopped.requests)
    await chat.cancel(run_id)
    # Nothing is reported for that call. The rule is four bytes to a token, and four tokens for a message.
    (request,) = stopped.requests
    sent = sum(4 + len(text_of(message).encode()) // 4 for message in request["messages"])
    bill.charge("large", CHEAPER, sent + len(str(request["tools"]).encode()) // 4, 0, 0, 4)
    with pytest.raises(Exception, match="ModelCallError"):
        await chat.say(model.script(Reply(status=401)))  # A refused call is free.
    await chat.client.threads.delete(chat.id)
    close_day("2025-03-20")

    # One model under two prices, one from the list, and one with no price.
    for name, reply in {
        "reseller": bill.reply(IN_YUAN, 750_000, 250_000, 0, 100_000, currency="CNY"),
        "listed": bill.reply(GPT_4O_MINI, 1001, 2048, 0, 77),
        "local": "Free, for all we know.",
    }.items():
        chat = await chat_of(bob)
        await chat.say(model.script(reply), context={"model_name": name})
    (run,) = await chat.client.runs.list(chat.id)
    assert (run["costs"], run["unpriced_call_count"]) == ({}, 1)
    close_day("2025-03-31")

    bill.month = "2025-04"
    await (await chat_of(bob)).say(model.script(bill.reply(CHEAPER, 123, 0, 0, 45)))
    close_day("2025-04-01")
    (await http.delete(f"/v1/auth/users/{bob.id}")).raise_for_status()

    def costs_in(report):
        return {(row["email"], row["model"], row["currency"]): row["cost"] for row in report["usage"]}

    march, expected = (await http.get("/v1/auth/usage/month?month=2025-03")).json(), bill.of("2025-03")
    assert costs_in(march) == expected | {(bob.email, "gpt-4o", None): None}
    assert (len(expected), expected[bob.email, "large", "CNY"]) == (5, 9.3)
    assert {row["email"]: row["is_deleted"] for row in march["usage"]} == {ada.email: False, bob.email: True}
    # The server is shared, so other years may have spending too.
    assert [each for each in march["months"] if each.startswith("2025")] == ["2025-02", "2025-03", "2025-04"]
    for month in ("2025-02", "2025-04"):
        assert costs_in((await http.get(f"/v1/auth/usage/month?month={month}")).json()) == bill.of(month)
    own = await clients[ada].http.get("/v1/auth/me/usage/month", params={"month": "2025-03"})
    assert costs_in(own) == bill.of("2025-03", email=ada.email)
    assert own["months"] == ["2025-02", "2025-03"]

    rows = rows_of(await http.get("/v1/auth/usage/export?month=2025-03"))
    assert summed(rows) == {key[1:]: cost for key, cost in bill.owed.items() if key[0] == "2025-03"}
    assert [(row["day"], row["model"], row["user_deleted"]) for row in rows if not row["cost"]] == [
        ("2025-03-31", "gpt-4o", "true")
    ]


def summed(rows):
    sums = Counter()
    for row in (row for row in rows if row["cost"]):
        sums[row["email"], row["model"], row["currency"]] += Fraction(row["cost"])
    return sums


def rows_of(response):
    return list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"), newline="")))


async def test_text_stays_text_in_an_export(server, model):
    names = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2+3": "'-2+3",
        "＝1+1": "'＝1+1",
        "a;=1+1": "a;'=1+1",
        "3.10": "'3.10",
        '通义, "千问"\nv2': '通义, "千问"\nv2',
    }
    server.configure(models=[model.entry(f"m{index}", model=name) for index, name in enumerate(names)])
    user = await server.new_user()
    server.sql(f"UPDATE users SET email = '+{user.email}' WHERE user_id = '{user.id}'")
    chat, http = await Chat.open(await server.client(user.token)), await server.http(user.token)
    for index in range(len(names)):
        await chat.say(model.script(), context={"model_name": f"m{index}"})
    rows = rows_of(await http.get("/v1/auth/me/usage/export"))
    assert {(row["email"], row["model"]) for row in rows} == {(f"'+{user.email}", n) for n in names.values()}
    assert (await http.get("/v1/auth/me/usage/export?month=2025-13")).json()["params"] == {"field": "month"}
