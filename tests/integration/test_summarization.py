"""The model gets a summary and the recent turns. The transcript stays whole."""

import threading

import pytest
import tiktoken
from langchain_core.messages import HumanMessage
from support import documents
from support.chat import Chat, contents, streamed_text
from support.extensions import add_skill, no_extensions_left, skill_text  # noqa: F401
from support.providers.common import event
from support.scripted_model import Reply, in_turn
from support.server import eventually

from sika.agent import compaction


@pytest.fixture
def summaries(server, model):
    """Sets summarization up. Returns the prompts that the summarizing model gets."""
    prompts = []

    def summarize(body):
        prompts.append(body["messages"][0]["content"])
        return f"MARKER {len(prompts)}"

    def configure(context_window=None, **settings):
        model.by_model["summarizer"] = summarize
        models = [model.entry(context_window=context_window), model.entry("summarizer")]
        server.configure(models=models, summarization={"model_name": "summarizer", **settings})
        return prompts

    return configure


@pytest.mark.parametrize(
    "settings",
    [
        {"trigger": {"type": "messages", "value": 10}, "keep": {"type": "messages", "value": 3}},
        {"trigger": [{"type": "tokens", "value": 600}], "keep": {"type": "tokens", "value": 200}},
        {"context_window": 800},
    ],
)
async def test_twelve_turns_with_compactions(summaries, chat, http, model, settings):
    prompts, typed, events = summaries(**settings), [], []
    for turn in range(12):
        script = model.script(Reply(f"Answer {turn}. " + "pad " * 100, usage=False), text=f"Question {turn}.")
        events += await chat.stream(script)
        typed += [script.text, script.replies[0].text]

    sent = str(script.requests[0]["messages"])
    assert len(prompts) >= 2
    assert (f"MARKER {len(prompts)}" in sent, "Question 0." in sent, "Answer 10." in sent) == (
        True,
        False,
        True,
    )
    assert all(f"Question {turn}." in sent + "".join(prompts) for turn in range(12))
    assert "MARKER 1" in prompts[1]
    assert "MARKER" not in streamed_text(events)
    rows = (await http.get(f"/threads/{chat.id}/messages")).json()
    assert [row["content"]["content"] for row in rows] == await chat.contents() == typed


async def test_switched_off_the_model_gets_everything(summaries, chat, model):
    prompts = summaries(enabled=False, trigger={"type": "messages", "value": 2})
    for _ in range(3):
        await chat.say(script := model.script())
    assert (prompts, len(script.requests[0]["messages"])) == ([], 6)


async def test_a_long_turn_keeps_its_request_and_its_calls_with_their_results(summaries, chat, model):
    prompts = summaries(trigger={"type": "messages", "value": 8}, keep={"type": "messages", "value": 2})
    steps = iter(
        [*(Reply(calls=[("add", {"a": n, "b": 0}), ("add", {"a": n, "b": 1})]) for n in range(8)), "Done."]
    )
    script = model.script(lambda _: next(steps))
    assert contents(await chat.say(script))[-1] == "Done."
    assert prompts
    assert len(script.requests) == 9
    assert max(len(request["messages"]) for request in script.requests) <= 9


async def test_an_overflow_compacts_and_retries_once(summaries, chat, model):
    prompts = summaries()
    too_long = Reply("This model's maximum context length is 1000 tokens.", status=400)
    for _ in range(6):
        script = model.script(
            lambda body: (
                too_long if len(str(body["messages"][1:])) > 4000 else Reply("pad " * 250, usage=False)
            )
        )
        assert contents(await chat.say(script))[-1].startswith("pad")
    assert prompts

    hopeless = model.script(too_long)
    with pytest.raises(Exception, match="cannot fit the conversation"):
        await chat.say(hopeless)
    assert len(hopeless.requests) == 2


async def test_a_summary_is_announced_and_outlives_a_stop(summaries, chat, model):
    prompts = summaries(trigger={"type": "messages", "value": 5}, keep={"type": "messages", "value": 1})
    for _ in range(2):
        await chat.say(model.script())
    run_id = await chat.start(stopped := model.script(Reply(pause_after=0)))
    await eventually(lambda: stopped.requests)
    await chat.cancel(run_id)
    events = await chat.follow(run_id, stream_mode="custom")
    assert [part.data["status"] for part in events if part.event == "custom"] == ["compacting"]
    await chat.say(later := model.script())
    assert len(prompts) == 1
    assert later.requests[0]["messages"][1]["content"].startswith(
        stopped.requests[0]["messages"][1]["content"]
    )


async def test_a_summary_outlives_a_failure_which_the_state_still_shows(summaries, chat, model):
    prompts = summaries(trigger={"type": "messages", "value": 5}, keep={"type": "messages", "value": 1})
    for _ in range(2):
        await chat.say(model.script())
    await chat.stream(model.script(in_turn(Reply(status=401), "Mended.")))
    (task,) = (await chat.state())["tasks"]
    assert (task["name"], "refused the API key" in str(task["error"])) == ("model", True)
    assert (contents(await chat.say())[-1], len(prompts)) == ("Mended.", 1)


@pytest.mark.parametrize("steps", [0, 3])
async def test_a_long_message_of_a_finished_turn_gives_way_to_its_summary(summaries, chat, model, steps):
    summaries(trigger={"type": "tokens", "value": 2000}, keep={"type": "messages", "value": 2})
    work = [Reply(calls=[("add", {"a": step, "b": 0})]) for step in range(steps)]
    await chat.say(model.script(in_turn(*work, "Read."), text="pasted " * 2000))
    await chat.say(script := model.script())
    assert "pasted" not in str(script.requests)


async def test_a_skill_that_is_too_long_to_keep_is_named_instead(server, summaries, chat, model):
    summaries(context_window=3000)
    add_skill(server, "custom/big", skill_text("big", body="A step. " * 1000))
    await chat.say(model.script(text="/big"))
    await chat.say(script := model.script())
    first = script.requests[0]["messages"][1]["content"]
    assert ("A step." in first, "following /mnt/skills/custom/big/SKILL.md" in first) == (False, True)


async def test_a_skill_and_standing_instructions_outlast_every_later_summary(server, summaries, chat, model):
    summaries(trigger={"type": "messages", "value": 4}, keep={"type": "messages", "value": 1})
    add_skill(server, "custom/tidy", skill_text("tidy", body="Tidy up."))
    for turn in range(12):
        script = model.script(text="/tidy" if turn == 4 else "Go on.")
        if turn == 6:
            await chat.client.threads.update_state(chat.id, {"messages": [["system", "Be brief."]]})
        await chat.say(script)
        sent = str(script.requests[0]["messages"])
        assert ("MARKER" in sent, "Tidy up." in sent, "Be brief." in sent) == (
            turn >= 2,
            turn >= 4,
            turn >= 6,
        )


async def test_text_before_an_overflow_is_withdrawn(summaries, chat, model):
    summaries()
    await chat.say(model.script("pad " * 500))
    raw = event({"choices": [{"delta": {"content": "Half"}}]}) + event({"error": "Context size exceeded."})
    events = await chat.stream(model.script(in_turn(Reply(raw=raw.encode()), "Whole.")))
    half, withdrawal, *_ = [part.data[0] for part in events if part.event == "messages"]
    assert (withdrawal["type"], withdrawal["id"], (await chat.contents())[-1]) == (
        "remove",
        half["id"],
        "Whole.",
    )


async def test_a_failed_summary_does_not_fail_the_turn(summaries, chat, model):
    summaries(trigger={"type": "messages", "value": 3})
    model.by_model["summarizer"] = Reply(status=500)
    await chat.say(model.script())
    assert contents(await chat.say(model.script("Fine.")))[-1] == "Fine."


async def test_tiktoken_counts_once_loaded_and_is_not_waited_for_past_the_bound(monkeypatch):
    downloaded = threading.Event()
    by_bytes = tiktoken.Encoding(
        "bytes", pat_str=r"(?s:.)", mergeable_ranks={bytes([n]): n for n in range(256)}, special_tokens={}
    )
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: downloaded.wait(30) and by_bytes)
    monkeypatch.setattr(compaction, "_WARM_UP_SECONDS", 0.1)
    counter, messages = compaction.TokenCounter("tiktoken"), [HumanMessage("x" * 400)]
    assert await counter.sizes(messages) == [104]
    downloaded.set()

    async def counts_exactly():
        return await counter.sizes(messages) == [404]

    await eventually(counts_exactly, patience=10)


@pytest.mark.slow
@pytest.mark.sqlite_only
async def test_storage_grows_in_step_with_the_thread(own_server, model):
    server = own_server(models=[model.entry(supports_vision=True)]).start()
    chat, sizes = await Chat.open(await server.client()), {}
    await chat.upload(
        ("a.png", documents.picture((600, 600))), ("a.txt", documents.picture().hex()[:5000].encode())
    )
    await chat.call(model, "view_image", image_path="../uploads/a.png")
    for turn in range(1, 81):
        await chat.stream(model.script(Reply(calls=[("read_file", {"path": "../uploads/a.txt"})]), "Read."))
        ((sizes[turn],),) = server.sql("PRAGMA page_count", "checkpoints.db")
    assert sizes[80] < 2.5 * sizes[40] < 2.5**2 * sizes[20]


@pytest.mark.parametrize("window", [{"context_window": 8000}, {}])
async def test_a_result_larger_than_the_window_is_cut_for_the_model_alone(server, chat, model, window):
    def answer(body):
        return (
            Reply("maximum context length exceeded", status=400)
            if len(str(body["messages"])) > 32_000
            else "Read."
        )

    server.configure(
        models=[model.entry(**window), model.entry("summarizer")], summarization={"model_name": "summarizer"}
    )
    model.by_model["summarizer"] = "So far."
    await chat.upload(("big.csv", b"12345,67890\n" * 4000))
    script = model.script(Reply(calls=[("read_file", {"path": "/mnt/user-data/uploads/big.csv"})]), answer)
    *_, result, reply = (await chat.say(script))["messages"]
    assert (len(result["content"]), reply["content"]) == (12 * 4000 - 1, "Read.")
