"""Feedback, token usage and follow-up suggestions."""

import pytest
from support.scripted_model import Reply

pytestmark = pytest.mark.both_backends

TWO_CALLS = (Reply(calls=[("add", {"a": 1, "b": 1})]), "Two.")


async def test_feedback(chat, http, model):
    run_id = await chat.start(model.script(*TWO_CALLS))
    first_reply = (await chat.join(run_id))["messages"][1]["id"]
    url = f"/threads/{chat.id}/runs/{run_id}/feedback"
    assert "rating" in (await http.post(url, json={"rating": 5})).json()["detail"]

    up = (await http.post(url, json={"rating": 1})).json()
    down = (await http.put(url, json={"rating": -1, "comment": "Slow."})).json()
    on_message = (await http.post(url, json={"rating": 1, "message_id": first_reply})).json()
    assert down["feedback_id"] == up["feedback_id"]
    assert (
        (await http.get(url)).json()
        == (await http.get(f"/runs/{run_id}/feedback")).json()
        == [down, on_message]
    )
    assert (await http.get(f"{url}/stats")).json() == {
        "run_id": run_id,
        "total": 2,
        "positive": 1,
        "negative": 1,
    }
    rows = (await http.get(f"/threads/{chat.id}/messages")).json()
    assert [row["feedback"] and row["feedback"]["rating"] for row in rows] == [None, 1, None, -1]

    assert (await http.delete(f"{url}/{down['feedback_id']}")).is_success
    assert (await http.get(url)).json() == [on_message]
    assert [(await http.delete(url)).status_code for _ in range(2)] == [200, 404]


async def test_tokens_are_counted_for_each_run_and_thread(server, chat, http, model):
    model.by_model["summarizer"] = "Summary."
    summarization = {"model_name": "summarizer", "trigger": {"type": "messages", "value": 5}}
    server.configure(models=[model.entry(), model.entry("summarizer")], summarization=summarization)
    await chat.say(model.script(*TWO_CALLS))
    await chat.say(model.script())

    second, first = await chat.client.runs.list(chat.id)
    fields = (
        "llm_call_count",
        "total_input_tokens",
        "total_output_tokens",
        "lead_agent_tokens",
        "middleware_tokens",
    )
    assert [[run[field] for field in fields] for run in (first, second)] == [
        [2, 14, 6, 20, 0],
        [2, 14, 6, 10, 10],
    ]
    usage = (await http.get(f"/threads/{chat.id}/token-usage")).json()
    assert (usage["total_runs"], usage["total_tokens"]) == (2, 40)
    assert usage["by_caller"] == {"lead_agent": 30, "subagent": 0, "middleware": 10}
    assert {name: used["total_tokens"] for name, used in usage["by_model"].items()} == {
        "scripted": 30,
        "summarizer": 10,
    }


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ('Sure:\n```json\n["Why?", "Why?", 7, " And\\nthen? ", "More?"]\n```', ["Why?", "And then?"]),
        ("I have no ideas.", []),
        (Reply(status=500), []),
    ],
)
async def test_suggestions(chat, http, model, reply, expected):
    body = {"messages": [{"role": "user", "content": model.script(reply).text}], "n": 2}
    assert (await http.post(f"/threads/{chat.id}/suggestions", json=body)).json() == {"suggestions": expected}


@pytest.mark.parametrize("on", [True, False])
async def test_suggestions_default_to_the_threads_own_messages(server, chat, http, model, on):
    server.configure(suggestions={"enabled": on})
    await chat.say(model.script('["Next?"]'))
    assert (await http.post(f"/threads/{chat.id}/suggestions")).json()["suggestions"] == ["Next?"] * on
