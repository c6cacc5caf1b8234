"""Real providers' rules, against stand-ins that enforce them."""

import asyncio
import json
import signal
from itertools import pairwise, permutations

import pytest
from support import documents
from support.chat import AGENT, streamed_text
from support.extensions import add_skill, extensions_file, set_servers, skill_text, stub
from support.providers.common import event
from support.providers.server import MODELS, SUMMARY, StandIns
from support.scripted_model import Reply, words
from support.server import run_cli

pytestmark = pytest.mark.sqlite_only

UPLOADS = "/mnt/user-data/uploads"
NATIVE = ["openai", "openai-responses", "anthropic", "gemini", "ollama"]
EVERY_FORMAT = [*NATIVE, "deepseek", "gemini-compatible", "mistral"]


@pytest.fixture(scope="module")
def running_stand_ins():
    yield (stand_ins := StandIns())
    stand_ins.close()


@pytest.fixture
def providers(running_stand_ins):
    running_stand_ins.reset()
    return running_stand_ins


@pytest.fixture
def server(shared, backend, base_config, providers):
    summarization = {"trigger": {"type": "tokens", "value": 8000}}
    config = base_config | {"models": [*map(providers.entry, MODELS)], "summarization": summarization}
    server = shared("providers", backend, config)
    add_skill(server, "custom/haiku", skill_text("haiku", body="Count the syllables."))
    written = server.config_file.read_text()
    yield server
    extensions_file(server).unlink(missing_ok=True)
    if server.config_file.read_text() != written:
        server.configure()


@pytest.fixture
def ask(chat, providers):
    """Sends a message to the model `name`, which will give `replies`. Returns the run's events."""

    async def ask(name, text, *replies, fails=False, **options):
        providers.will(*replies)
        stream = chat.client.runs.stream(
            chat.id,
            AGENT,
            input={"messages": [{"role": "user", "content": text}]},
            context={"model_name": name, **options},
            stream_mode=["messages-tuple", "custom"],
        )
        events = [part async for part in stream]
        assert (events[-2].event == "error") == fails, f"{text[:20]} {events[-2].data} {providers.refusals}"
        assert not providers.replies
        return events

    return ask


def calling(*calls):
    return Reply(calls=[*calls])


def read(name):
    return "read_file", {"path": f"{UPLOADS}/{name}"}


def add(a):
    return "add", {"a": a, "b": 1}


@pytest.mark.parametrize(
    "name", [name if name == "openai" else pytest.param(name, marks=pytest.mark.slow) for name in MODELS]
)
async def test_a_long_story_in_which_requests_only_grow(server, chat, providers, ask, name):
    fresh_starts = []  # the requests that may start afresh, by their position

    def starts_afresh(requests_later=0):
        fresh_starts.append(len(providers.requests) + requests_later)

    await chat.upload(("a.txt", b"alpha"))
    await ask(name, "What is in it?", calling(read("a.txt")), "Alpha.")
    await chat.upload(("b.txt", b"beta"), ("c.png", documents.picture()))
    await ask(name, "And these?", calling(read("b.txt"), add(1), add(2)), calling(read("a.txt")), "Beta.")
    await ask(
        name, "Look.", calling(("view_image", {"image_path": f"{UPLOADS}/c.png"})), calling(add(3)), "Noise."
    )
    await chat.upload(("c.png", documents.picture()))
    await ask(name, "Keep adding.", *[calling(add(4))] * 4, "I am going in circles.")
    await ask(name, "/haiku about it", "Five, seven, five.")
    await ask(
        name,
        "Delegate.",
        calling(("task", {"prompt": "Be the helper."})),
        calling(add(5)),
        "Six.",
        "It is six.",
    )

    await ask(name, "Ask me.", calling(("ask_clarification", {"question": "Which?"})))
    await ask(name, "The first.", "Thank you.")

    await chat.upload(("d.txt", b"delta"))
    providers.will(Reply(words(9), pause_after=2))
    run = await chat.client.runs.create(
        chat.id, AGENT, input={"messages": ["Count."]}, context={"model_name": name}
    )
    await chat.follow(run["run_id"], until="w1")
    await chat.cancel(run["run_id"])
    await ask(name, "Never mind.", "Fine.")

    server.process.send_signal(signal.SIGUSR1)
    await ask(name, "Good morning.", calling(add(6)), "Morning.")
    assert str(providers.requests[-1].parts).count("The date has changed") == 1

    starts_afresh()  # Plan mode brings a tool and instructions.
    plan = ("write_todos", {"todos": [{"content": "Water the ferns", "status": "pending"}]})
    await ask(name, "Plan.", calling(plan), "filler " * 6000, is_plan_mode=True)
    starts_afresh(requests_later=1)  # after the request for a summary
    await ask(name, "Go on.", calling(add(7)), "Eight.", is_plan_mode=True)
    await ask(name, "And on.", "Done.", is_plan_mode=True)
    compacted = str(providers.requests[-1].parts)
    for kept in (SUMMARY, "Count the syllables.", "Water the ferns", "a.txt", "The date has changed"):
        assert kept in compacted
    assert "filler" not in compacted

    for other in ("anthropic" if name != "anthropic" else "openai-responses", name):
        starts_afresh()
        await ask(other, "Take over.", calling(add(8)), "Nine.")

    lead = [
        (position, request)
        for position, request in enumerate(providers.requests)
        if not request.is_summary and "Another agent has handed you" not in str(request.parts)
    ]
    assert [position for (_, old), (position, new) in pairwise(lead) if not new.extends(old)] == fresh_starts
    assert (len(lead), len(providers.requests), providers.refusals) == (31, 34, [])
    assert "uploaded_files" not in str(await chat.messages())


@pytest.mark.slow
async def test_a_thread_goes_from_any_provider_to_any_other(server, providers, ask):
    server.configure(summarization=False)
    waiting, tour = [*permutations(EVERY_FORMAT, 2)], ["openai"]
    while waiting:
        pair = next((pair for pair in reversed(waiting) if pair[0] == tour[-1]), waiting[0])
        tour += pair[pair[0] == tour[-1] :]
        waiting = [other for other in waiting if other not in pairwise(tour)]
    for number, name in enumerate(tour):
        # Each leaves a step unfinished, so that the next one takes over in the middle of the work.
        replies = Reply("Adding.", calls=[add(number)]), Reply("No.", status=400)
        assert (await ask(name, "Add.", *replies, fails=True))[-2].data["code"] == "model_refused_request"
    assert providers.refusals == []


@pytest.mark.parametrize("name", MODELS)
async def test_the_failed_step_of_another_provider_can_be_taken_up(chat, providers, ask, name):
    first = "anthropic" if name != "anthropic" else "gemini-compatible"
    await ask(first, "Add.", calling(add(1)), Reply("No.", status=400), fails=True)
    providers.will("Two.")
    await chat.say(context={"model_name": name})
    assert providers.refusals == []


@pytest.mark.parametrize(
    ("name", "state"),
    [
        ("anthropic", "'signature'"),
        ("openai-responses", "'encrypted_content'"),
        ("deepseek", "Let me think."),
        ("gemini", "'thoughtSignature'"),
        ("gemini-compatible", "'extra_content'"),
        ("gemini-gateway", "'thought_signature'"),
    ],
)
async def test_a_providers_own_state_goes_back_to_it(providers, ask, name, state):
    await ask(name, "Add.", calling(add(1)), "Two.")
    await ask(name, "Again.", "Two.")
    for request in providers.requests[1:]:
        assert state in str(request.body)
        assert "skip_thought" not in str(request.body)


async def test_a_late_mcp_server_or_a_new_key_costs_only_the_thinking(server, providers, ask):
    await ask("anthropic", "One.", "One.")
    set_servers(server, s=stub())
    await ask("anthropic", "Two.", "Two.")
    assert ("s_echo" in str(providers.requests[-1].body), providers.refusals) == (True, [])

    server.configure(models=[providers.entry("anthropic", api_key="sk-of-another-account")])
    await ask("anthropic", "Three.", "Three.")
    await ask("anthropic", "Four.", "Four.")
    assert len(providers.refusals) == 1
    assert str(providers.requests[-1].body).count("'signature'") == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai", "openai-responses", "anthropic"])
async def test_every_effort_and_a_temperature_are_taken(providers, ask, name):
    for effort in ("none", "minimal", "low", "medium", "high", "xhigh"):
        settings = {"temperature": 0.2, "max_tokens": 500}
        await ask(name, "Add.", calling(add(1)), "Two.", reasoning_effort=effort, model_settings=settings)
    assert providers.refusals == []
    if name != "anthropic":
        assert [request.path.endswith("/responses") for request in providers.requests] == [False] * 2 + [
            True
        ] * 10


async def test_a_gateway_without_the_responses_api_gets_chat_completions(server, model, chat):
    server.configure(models=[model.entry("gpt-5.6")])
    assert await chat.call(model, "add", a=1, b=2) == "3"


async def test_an_overload_after_the_opening_event_is_free_and_the_retry_streams(chat, ask):
    opening = {"type": "message_start", "message": {"id": "msg_1", "model": "m", "content": [], "usage": {}}}
    raw = event(opening, "message_start") + event({"error": {"type": "overloaded_error"}}, "error")
    events = await ask("anthropic", "Hello.", Reply(raw=raw.encode()), Reply(words(3), gap=0.02))
    assert [text for part in events if (text := streamed_text([part]))] == words(3)
    assert (await chat.run(events[0].data["run_id"]))["total_input_tokens"] == 100


async def test_a_model_that_always_thinks_is_not_told_to_stop(server, providers, ask):
    budget = {"type": "enabled", "budget_tokens": 2000}
    server.configure(models=[providers.entry("anthropic", thinking=budget)])
    for thinks in (True, False):
        await ask("anthropic", "Hello.", "Hello.", thinking_enabled=thinks)
    assert [request.body.get("thinking", {}).get("type") for request in providers.requests] == [
        "adaptive",
        None,
    ]


@pytest.mark.parametrize("on", [True, False])
async def test_anthropics_cache_is_used_unless_switched_off(server, providers, ask, on):
    if not on:
        server.configure(models=[providers.entry("anthropic", prompt_caching=False)])
    await ask("anthropic", "Hello.", "Hello.")
    assert providers.requests[0].body.get("cache_control") == ({"type": "ephemeral"} if on else None)


@pytest.mark.parametrize("name", [name for name in MODELS if not name.startswith(("ollama", "mistral"))])
async def test_cached_and_reasoning_tokens_are_counted(chat, ask, name):
    run = await chat.run((await ask(name, "Hello.", "Hello."))[0].data["run_id"])
    counts = [
        run[f"total_{kind}_tokens"] for kind in ("input", "cached", "cache_write", "output", "reasoning")
    ]
    assert (counts, run["estimated_call_count"]) == ([100, 60, 30 * (name == "anthropic"), 20, 5], 0)


@pytest.mark.parametrize("name", ["gemini-compatible", "gemini-gateway"])
async def test_calls_with_one_index_and_no_id_stay_apart(chat, ask, name):
    await ask(name, "Add.", calling(add(1), add(2), add(2)), "Done.")
    assert (await chat.contents())[2:] == ["2", "3", "3", "Done."]


async def test_mistrals_blocks_become_reasoning_and_text(chat, ask):
    assert streamed_text(await ask("mistral", "Hello.", Reply(["Hel", "lo."]))) == "Hello."
    assert (await chat.messages())[-1]["additional_kwargs"]["reasoning_content"] == "hm"


ODD_SCHEMAS = {
    "either": {
        "anyOf": [{"properties": {"id": {"type": "integer"}}}, {"properties": {"url": {"type": "string"}}}]
    },
    "bare_array": {"properties": {"tags": {"type": "array"}, "note": {"type": ["string", "null"]}}},
    "level": {"properties": {"level": {"type": "integer", "enum": [1, 2]}, "on": {"const": True}}},
    "tree": {
        "properties": {"root": {"$ref": "#/$defs/node"}},
        "$defs": {"node": {"properties": {"children": {"items": {"$ref": "#/$defs/node"}}}}},
    },
    "odata": {"properties": {"$filter": {"type": "string"}}},
    "dangling": {"properties": {"a": {"$ref": "#/$defs/gone"}}},
}


async def test_odd_mcp_schemas_are_made_acceptable_or_left_out(server, http, providers, ask):
    set_servers(server, s=stub(env={"SCHEMAS": json.dumps(ODD_SCHEMAS).replace("$", "\\u0024")}))
    for name in MODELS:
        await ask(name, "Call it.", calling(("s_either", {"id": 3})), "Called.")
        sent = {tool for tool in ODD_SCHEMAS if f"'s_{tool}'" in str(providers.requests[-1].body["tools"])}
        assert ODD_SCHEMAS.keys() - sent == {"dangling"} | ({"odata"} if name == "anthropic" else set()), name
    assert providers.refusals == []
    odata, dangling = (await http.get("/mcp/status")).json()["servers"]["s"]["warnings"]
    assert odata.startswith("The tool s_odata is not sent to anthropic models: the parameter name '$filter'")
    assert dangling.startswith("The tool s_dangling is left out: its schema refers to '#/$defs/gone'")


async def test_no_more_tools_are_sent_than_openai_takes(server, base_config, providers, ask):
    many = [{"name": f"add{number}", "use": "support.tools:add"} for number in range(130)]
    server.configure(tools=many, models=[providers.entry("openai")])
    await ask("openai", "Hello.", "Hello.")
    assert len(providers.requests[0].body["tools"]) == 128


@pytest.mark.parametrize("name", ["ollama", "ollama-compatible"])
async def test_ollamas_real_window_is_never_overrun(server, chat, providers, ask, name):
    providers.ollama.default_window = 4096
    server.configure(models=[providers.entry(name)], summarization=True)
    await chat.upload(("numbers.csv", b"12345,67890\n" * 700))
    await ask(name, "Read it.", calling(read("numbers.csv")), "Numbers.")
    for _ in range(4):
        await ask(name, "Tell me more.", "More and more. " * 200)
    assert any(request.is_summary for request in providers.requests)
    assert providers.ollama.cut_prompts == 0
    failure = (await ask(name, "Far too long. " * 2000, fails=True))[-2].data
    assert (failure["code"], "a window of 4096" in failure["details"]) == ("context_overflow", True)


async def test_a_model_that_is_slow_to_load_is_reported_within_its_timeout(server, providers, ask):
    providers.ollama.is_stuck = True
    server.configure(models=[providers.entry("ollama-compatible", stream_chunk_timeout=0.3)])
    assert (await ask("ollama-compatible", "Hello.", fails=True))[-2].data["code"] == "model_timeout"
    providers.ollama.is_stuck = False
    await ask("ollama-compatible", "Hello.", "Hello.")


async def test_ollamas_own_api_is_asked_for_the_configured_window(server, providers, ask):
    server.configure(models=[providers.entry("ollama", context_window=65_536)])
    await ask("ollama", "Hello.", "Hello.")
    assert providers.ollama.loaded == {"qwen3:8b": 65_536}


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        (
            "anthropic",
            event({"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}, "error"),
        ),
        ("openai", event({"error": {"code": 502, "message": "Provider returned error"}})),
        ("openai", event({"choices": [{"delta": {}, "finish_reason": "error", "error": {"code": 503}}]})),
        ("deepseek", event({"choices": [{"delta": {}, "finish_reason": "insufficient_system_resource"}]})),
        (
            "openai-responses",
            event({"type": "error", "error": {"type": "server_error", "message": "Sorry."}}, "error"),
        ),
    ],
)
async def test_an_overload_inside_a_stream_is_tried_again(ask, name, raw):
    events = await ask(name, "Hello.", Reply(raw=raw.encode()), "Hello.")
    assert [(e.data["status"], e.data["code"]) for e in events if e.event == "custom"] == [
        ("retrying", "model_unavailable")
    ]


@pytest.mark.slow
@pytest.mark.parametrize("name", NATIVE)
async def test_each_client_librarys_failures_get_the_same_codes(server, chat, providers, ask, name):
    server.configure(
        models=[providers.entry(name, stream_chunk_timeout=1)], middleware={"model_retry": False}
    )
    for reply, code in [
        (Reply("Bad key", status=401), "model_auth"),
        (Reply("No such model", status=404), "model_not_found"),
        (Reply("Slow down", status=429), "model_rate_limited"),
        (Reply("Busy", status=503), "model_unavailable"),
        (Reply("Never sent", pause_after=0), "model_timeout"),
        (Reply(words(5), cut_after=2), "model_interrupted"),
    ]:
        failure = (await ask(name, "Hello.", reply, fails=True))[-2].data
        assert failure["code"] == code, failure
    assert (await chat.contents())[-1] == "w0 w1 "


@pytest.mark.slow
@pytest.mark.parametrize("name", ["openai", "openai-responses", "anthropic"])
async def test_keep_alives_count_as_life_but_not_for_ever(server, providers, ask, name):
    server.configure(models=[providers.entry(name, stream_chunk_timeout=0.6)])
    keep_alive = (event({"type": "ping"}, "ping") if name == "anthropic" else ": keep-alive\n\n").encode()
    slow, stalled = (Reply("Late.", pause_after=0, keep_alive=keep_alive) for _ in range(2))
    asyncio.get_running_loop().call_later(1.5, slow.resume.set)
    await ask(name, "Hello.", slow)
    assert (await ask(name, "Hello.", stalled, fails=True))[-2].data["code"] == "model_timeout"


@pytest.mark.parametrize("name", ["openai", "openai-responses", "anthropic", "mistral"])
async def test_a_character_may_be_split_between_two_chunks(chat, providers, ask, name):
    events = await ask(name, "Smile.", Reply(["So \ud83d", "\ude00 there"], gap=0.05))
    await ask(name, "Again.", "No.")
    assert "So \U0001f600 there" in str((await chat.contents())[1])
    if name in ("openai", "mistral"):
        assert streamed_text(events) == "So \U0001f600 there"


@pytest.mark.parametrize("name", MODELS)
async def test_the_connection_test_makes_a_tool_round(http, providers, name):
    providers.will(calling(("get_status", {"service": "mail"})), "OK")
    stored = next(m for m in (await http.get("/config/models")).json()["models"] if m["name"] == name)
    trial = {key: stored[key] for key in ("name", "provider", "model", "supports_vision")}
    result = (await http.post("/config/models/test", json=trial)).json()
    assert (result["ok"], result["warnings"], len(providers.requests)) == (True, [], 2), result


@pytest.mark.slow
def test_doctor_holds_a_conversation_with_each_model(own_server, providers, tmp_path):
    names = ["openai", "anthropic", "deepseek"]
    own_server(models=[*map(providers.entry, names)], middleware={"sandbox": False})
    providers.will(*["OK"] * len(names))  # the test of each connection
    for number in range(2):
        providers.will(calling(read(f"door-{number}.txt")), str(4711 + number))
        providers.will(calling(read(f"safe-{number}.txt")), str(2903 + number))
        providers.will(calling(("view_image", {"image_path": f"{UPLOADS}/square-{number}.png"})))
        providers.will("Blue." if number else "Red.", "42", "63")
    providers.will(Reply("Insufficient Balance", status=402))
    done = run_cli(tmp_path, "doctor", "--conversation")
    for expected in (
        "ok    conversation with openai: it took an upload, an image, plan mode, a summary\nok",
        "warn  conversation with anthropic: it got wrong: an image\n",
        "FAIL  conversation with deepseek: at an upload: Model 'deepseek' has no credit or quota left.",
    ):
        assert expected in done.stdout, done.stdout + done.stderr
    assert (done.returncode, providers.refusals) == (1, [])
    assert "The code is 2904." in str(providers.requests)
