"""A failed or slow model call: what the user is told, what is kept, and what it costs."""

import pytest
from support.chat import Chat, contents
from support.scripted_model import Reply, in_turn, words
from support.server import eventually


def statuses(events):
    return [event.data for event in events if event.event == "custom"]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (Reply("Range of input length should be [1, 129024]", status=400), "context_overflow"),
        (Reply("Your request exceeded model token limit: 131072", status=400), "context_overflow"),
        (Reply("Prompt exceeds max length", status=400), "context_overflow"),
        (Reply("This model's maximum prompt length is 131072", status=400), "context_overflow"),
        (
            Reply("The input token count (9) exceeds the maximum number of tokens allowed", status=400),
            "context_overflow",
        ),
        (Reply("Too many tokens per minute", status=429), "model_rate_limited"),
        (Reply("insufficient_quota", status=429), "model_quota"),
        (Reply("API key not valid.", status=400), "model_auth"),
        (Reply("Not in your region.", status=403), "model_forbidden"),
        (Reply("Unknown parameter: foo", status=400), "model_refused_request"),
    ],
)
async def test_a_failure_has_a_code_and_keeps_the_providers_words(chat, model, reply, code):
    events = await chat.stream(model.script(reply))
    failure = events[-2].data
    assert (failure["code"], reply.text in failure["details"]) == (code, True)
    assert "Error code" not in failure["message"]
    assert (await chat.run(events[0].data["run_id"]))["error"] == failure


async def test_retries_are_streamed_as_status(chat, model):
    script = model.script(in_turn(Reply(status=429), Reply(status=503), "Third."))
    assert statuses(await chat.stream(script, stream_mode="custom")) == [
        {
            "type": "model_status",
            "status": "retrying",
            "code": code,
            "attempt": attempt,
            "max_attempts": 3,
            "seconds": 0,
        }
        for attempt, code in ((2, "model_rate_limited"), (3, "model_unavailable"))
    ]


@pytest.mark.slow
async def test_a_long_wait_is_streamed_as_status(chat, model):
    run_id = await chat.start(model.script(Reply("Late.", pause_after=0)))
    async for event in chat.client.runs.join_stream(chat.id, run_id, stream_mode="custom"):
        if event.event == "custom":
            assert (event.data["status"], event.data["seconds"] >= 10) == ("waiting", True)
            await chat.cancel(run_id)


@pytest.mark.parametrize("key", ["stream_chunk_timeout", "timeout"])
async def test_a_silent_model_is_reported_after_one_timeout(server, chat, model, key):
    server.configure(models=[model.entry(**{key: 0.3})])
    events = await chat.stream(script := model.script(Reply(pause_after=0)))
    assert (events[-2].data["code"], len(script.requests)) == ("model_timeout", 1)


@pytest.mark.both_backends
async def test_streamed_text_is_kept_until_the_step_is_tried_again(chat, http, model):
    async def stored():
        rows = (await http.get(f"/threads/{chat.id}/messages")).json()
        assert [row["content"]["content"] for row in rows] == await chat.contents()
        return (await chat.contents())[1:]

    script = model.script(
        in_turn(*[Reply(words(9), cut_after=2)] * 3, *[Reply(words(9), cut_after=3)] * 3, "Whole.")
    )
    failure = (await chat.stream(script))[-2].data
    assert (failure["code"], "base_url" in failure["message"]) == ("model_interrupted", False)
    assert (await stored(), await chat.status()) == (["w0 w1 "], "error")
    assert (await chat.messages())[-1]["response_metadata"] == {"finish_reason": "error"}
    await chat.stream()
    assert await stored() == ["w0 w1 w2 "]
    await chat.say()
    assert await stored() == ["Whole."]
    assert {len(request["messages"]) for request in script.requests} == {2}


@pytest.mark.both_backends
@pytest.mark.parametrize("pieces", [0, 100])
async def test_hanging_up_does_not_avoid_the_budget(server, model, pieces):
    server.configure(limits={"daily_tokens": 1000})
    token = await server.new_token()
    async with await server.client(token) as client, await server.http(token) as http:
        chat = await Chat.open(client)
        run_id = await chat.start(
            script := model.script(Reply(words(200), pause_after=pieces), text="long " * 1000)
        )
        await (chat.follow(run_id, until="w99") if pieces else eventually(lambda: script.requests))
        await chat.cancel(run_id)
        run = await chat.run(run_id)
        sent = len(str(script.requests[0])) // 4
        assert run["estimated_call_count"] == run["llm_call_count"] == 1
        assert 0.8 * sent < run["total_input_tokens"] < 1.2 * sent
        assert 0.9 * pieces <= run["total_output_tokens"] < pieces + 10
        (day,) = (await http.get("/v1/auth/me/usage")).json()["usage"]
        assert (day["estimated_calls"], day["input_tokens"]) == (1, run["total_input_tokens"])
        with pytest.raises(Exception, match="today's tokens"):
            await chat.say(model.script())


async def test_broken_and_unreported_calls_are_estimated_and_refused_ones_are_free(chat, model):
    script = model.script(
        in_turn(Reply(status=503), Reply(words(9), cut_after=4), Reply(words(9), usage=False))
    )
    assert contents(await chat.say(script))[-1] == "".join(words(9))
    (run,) = await chat.client.runs.list(chat.id)
    assert run["llm_call_count"] == run["estimated_call_count"] == 2
