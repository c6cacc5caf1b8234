"""The OpenAI dialect, with the official library."""

import asyncio
import base64
import re

import httpx
import openai
import pytest
from support import documents
from support.chat import Chat
from support.knowledge import User
from support.scripted_model import Reply, in_turn, text_of
from support.server import eventually
from support.web import OUTPUTS, handing_over

AGENT = "lead_agent"
ADD = Reply(calls=[("add", {"a": 1, "b": 2})])


def client_of(server, token, **more):
    http = openai.DefaultAsyncHttpxClient(verify=False)
    return openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key=token, http_client=http, **more)


class App:
    """Keeps a history and sends all of it each time, as chat apps do."""

    def __init__(self, client, model=AGENT, history=(), stream=False):
        self.client, self.model, self.history, self.stream = client, model, [*history], stream

    async def say(self, content, **more):
        messages = [*self.history, {"role": "user", "content": content}]
        if self.stream:
            more |= {"stream_options": {"include_usage": True}}
            async with self.client.chat.completions.stream(
                model=self.model, messages=messages, **more
            ) as stream:
                self.last = await stream.get_final_completion()
        else:
            self.last = await self.client.chat.completions.create(model=self.model, messages=messages, **more)
        self.thread_id, self.message = self.last.thread_id, self.last.choices[0].message
        self.history = [*messages, {"role": "assistant", "content": self.message.content}]
        return self.message.content


@pytest.fixture
async def user(server):
    return await User.new(server)


@pytest.fixture
async def api(server, user):
    async with client_of(server, user.account.token) as client:
        yield client


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def app(request, api):
    return App(api, stream=request.param)


def data_url(media_type, content):
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def said_in(request):
    return [text_of(message) for message in request["messages"] if message["role"] != "system"]


async def status_of_run(user):
    return (await user.call("GET", "/runs"))[0]["status"]


@pytest.mark.both_backends
async def test_a_reply_has_text_reasoning_usage_and_links(server, app, user, model):
    write, present = handing_over({"报告 (1).md": "# Rain"})
    write.text, write.deltas = ["One ", "moment."], [{"reasoning_content": "Files first."}]
    content = await app.say(model.script(write, present, Reply(["All ", "done."])).text)
    assert content.startswith("One moment.\n\nAll done.\n\n[")
    assert app.message.reasoning_content.startswith("Files first.")
    assert ("write" in app.message.reasoning_content) == app.stream
    usage = app.last.usage
    assert (usage.prompt_tokens, usage.completion_tokens, app.last.choices[0].finish_reason) == (
        21,
        9,
        "stop",
    )
    assert [thread["thread_id"] for thread in await user.client.threads.search()] == [app.thread_id]

    (link,) = re.findall(r"\]\((http[^)]+)\)", content)
    async with httpx.AsyncClient(verify=False) as stranger:
        assert (await stranger.get(link)).text == "# Rain"
        assert (await stranger.get(re.sub(r"/[^/]+\?", "/other.md?", link))).status_code == 404
        assert (await stranger.get(link[:-4] + "AAAA")).status_code == 404
        await (await server.http()).patch(f"/v1/auth/users/{user.id}", json={"disabled": True})
        assert (await stranger.get(link)).status_code == 404
    assert link.partition("token=")[2] not in server.log


@pytest.mark.both_backends
async def test_a_history_finds_its_thread_and_an_edit_becomes_a_branch(app, api, user, model):
    await app.say(model.script(*handing_over({"a.txt": "Quince."}), "Written.").text)
    thread_id, first = app.thread_id, [*app.history]
    await app.say(model.script("Second.").text)
    second = [*app.history]
    for history, last in ((first, "Written."), (second, "Second.")):
        again = App(api, history=history)
        script = model.script(Reply(calls=[("read_file", {"path": f"{OUTPUTS}/a.txt"})]), "Read.")
        assert (await again.say(script.text), again.thread_id) == ("Read.", thread_id)
        assert said_in(script.requests[0])[-2] == last
        assert "Quince." in said_in(script.requests[1])[-1]
    assert len(await user.client.threads.search()) == 1


async def test_chats_that_begin_alike_stay_apart(api, model):
    opening = model.script(in_turn("Heads.", "Tails.", "Heads.")).text
    apps = [App(api), App(api), App(api)]
    threads = [
        (await app.say(opening, user=name), app.thread_id)[1] for app, name in zip(apps, "aab", strict=True)
    ]
    for app, name, thread_id in zip(apps, "aab", threads, strict=True):
        await app.say(model.script().text, user=name)
        assert app.thread_id == thread_id


async def test_the_reply_that_is_most_like_the_history_wins(api, model):
    preamble = "Let me think. " * 20
    answers = ["Yes, but no.", "Yes", f"{preamble}Heads.", f"{preamble}Tails.", "Yes, surely."]
    opening, apps = model.script(in_turn(*answers)).text, [App(api) for _ in answers]
    threads = [(await app.say(opening), app.thread_id)[1] for app in apps]
    apps[-1].history[-1]["content"] = "Yes, sur"  # The user stopped the app, but the run had ended.
    for app in apps:
        await app.say(model.script().text)
    assert [app.thread_id for app in apps] == threads


async def test_an_unknown_history_is_given_whole_and_not_said_again(app, model):
    app.history = [
        {"role": "system", "content": "Answer in verse."},
        {"role": "user", "content": "Two and two?"},
        {"role": "assistant", "content": "Four."},
    ]
    script = model.script("Five.")
    assert await app.say(script.text) == "Five."
    assert said_in(script.requests[0])[1] == "Four."
    assert "Answer in verse." in script.system()
    thread_id = app.thread_id
    await app.say(model.script().text)
    assert app.thread_id == thread_id


async def test_requests_that_share_a_history_do_not_see_each_other(api, model):
    await (app := App(api)).say(model.script().text)
    scripts = [model.script(Reply(["Only ", "mine."], gap=0.05)) for _ in range(4)]
    await asyncio.gather(*(App(api, history=app.history).say(script.text) for script in scripts))
    assert [len(said_in(script.requests[0])) for script in scripts] == [3] * 4


async def test_a_thread_can_be_named(server, api, user, model):
    chat = await Chat.open(user.client)
    await chat.say(model.script("From the web app."))
    await App(api).say((script := model.script()).text, metadata={"thread_id": chat.id, "job": "7"})
    assert said_in(script.requests[0])[1] == "From the web app."
    assert (await user.client.runs.list(chat.id))[0]["metadata"]["job"] == "7"
    with pytest.raises(openai.NotFoundError):
        await App(client_of(server, await server.new_token())).say("Mine.", metadata={"thread_id": chat.id})


async def test_images_and_files_reach_the_workspace_once(server, app, model):
    server.configure(models=[model.entry(supports_vision=True)])
    uploads = "/mnt/user-data/uploads"
    calls = [
        ("read_file", {"path": f"{uploads}/brief.pdf"}),
        ("view_image", {"image_path": f"{uploads}/image.png"}),
    ]
    script = model.script(Reply(calls=calls), "Seen.")
    pdf = {"filename": "brief.pdf", "file_data": data_url("application/pdf", documents.pdf("Plant pears."))}
    image = {"url": data_url("image/png", documents.picture())}
    await app.say(
        [
            {"type": "text", "text": script.text},
            {"type": "file", "file": pdf},
            {"type": "image_url", "image_url": image},
        ]
    )
    assert "Plant pears." in str(script.requests[1])
    assert "data:image/png" in str(script.requests[1])
    await app.say(model.script().text)
    names = {path.name for path in (server.user_data(app.thread_id) / "uploads").glob("[!.]*")}
    assert names == {"brief.pdf", "image.png"}


async def test_a_question_is_the_reply_and_the_next_message_answers_it(app, model):
    ask = ("ask_clarification", {"question": "Which year?", "options": ["2025", "2026"]})
    script = model.script(Reply(calls=[ask]), "Thanks.")
    assert await app.say(script.text) == "Which year?\n\n- 2025\n- 2026"
    asked = [*app.history]
    for answer in ("2026", "2025"):  # The second is an edit of the first.
        app.history = asked
        assert await app.say(answer) == "Thanks."
        assert f"The user answered: {answer}" in said_in(script.requests[-1])


@pytest.mark.parametrize(
    ("answer", "result"), [("Yes.", "3"), ("/reject Too dear.", "Too dear."), ("Why?", "cancelled")]
)
async def test_an_approval_takes_a_yes_and_nothing_else_for_one(server, api, model, answer, result):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    app, script = App(api), model.script(ADD, "Fine.")
    asked = await app.say(script.text)
    assert ("**add**" in asked, '"a": 1' in asked, "**yes**" in asked) == (True, True, True)
    assert await app.say(answer) == "Fine."
    (told,) = [message for message in script.requests[-1]["messages"] if message["role"] == "tool"]
    assert result in text_of(told)


async def test_a_yes_allows_only_the_call_that_its_chat_has_shown(server, api, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    script = model.script(in_turn(*(Reply(calls=[("add", {"a": a, "b": 1})]) for a in (10, 20))), "Fine.")
    older, newer = App(api), App(api)
    for app in (older, newer):
        await app.say(script.text)
    await older.say("yes")
    assert said_in(script.requests[-1])[-1] == "11"
    newer.history[-1]["content"] = ""  # The user stopped the app before the question came.
    await newer.say("yes")
    assert "cancelled" in said_in(script.requests[-1])[-2]


async def test_one_approval_after_another_stays_in_its_thread(server, api, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    calls = [Reply(text, calls=[("add", {"a": a, "b": 1})]) for text, a in (("One moment.", 10), ("", 20))]
    app, script = App(api), model.script(*calls, "Fine.")
    threads = {(await app.say(text), app.thread_id)[1] for text in (script.text, "yes", "yes")}
    assert (len(threads), said_in(script.requests[-1])[-1]) == (1, "21")


async def test_custom_agents_are_models_and_keep_their_own_settings(api, user, model):
    await user.call(
        "POST", "/agents", {"name": "poet", "soul": "You rhyme.", "model_settings": {"max_tokens": 50}}
    )
    assert {AGENT, "poet"} <= {each.id async for each in api.models.list()}
    assert (await api.models.retrieve("poet")).id == "poet"
    app, script = (
        App(api, "poet", [{"role": "developer", "content": "Be brief."}]),
        model.script(Reply("Cut", finish="length")),
    )
    await app.say(
        script.text, temperature=0.25, top_p=1, n=1, stop=None, presence_penalty=0, tools=[], store=False
    )
    (request,) = script.requests
    assert (request["temperature"], request.get("max_tokens") or request["max_completion_tokens"]) == (
        0.25,
        50,
    )
    assert "You rhyme.\n\nBe brief." in script.system()
    assert app.last.choices[0].finish_reason == "length"


def user_says(*parts):
    return [{"role": "user", "content": [*parts]}]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"n": 2}, "n"),
        ({"tools": [{"type": "function", "function": {"name": "f"}}]}, "tools"),
        ({"response_format": {"type": "json_object"}}, "response_format"),
        ({"stop": ["."]}, "stop"),
        ({"metadata": {"a\0": "b"}}, "metadata"),
        ({"temperature": 3}, "temperature"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"extra_body": {"colour": "red"}}, "colour"),
        ({"messages": [{"role": "assistant", "content": "Hi."}]}, "messages"),
        ({"messages": [{"role": "tool", "content": "3", "tool_call_id": "a"}]}, "messages[0].role"),
        ({"messages": user_says({"type": "input_audio"})}, "messages[0].content[0].type"),
        ({"messages": user_says({"type": "file", "file": {"file_id": "a"}})}, "messages[0].content[0]"),
        ({"messages": user_says({"type": "file", "file": {"file_data": "?"}})}, "messages[0].content[0]"),
        (
            {"messages": user_says({"type": "image_url", "image_url": {"url": "a.png"}})},
            "messages[0].content[0]",
        ),
        (
            {"messages": user_says({"type": "file", "file": {"file_data": "AAAA"}}), "reasoning_effort": "x"},
            "reasoning_effort",
        ),
    ],
)
async def test_what_cannot_be_honoured_is_refused_by_name_and_leaves_nothing(api, user, fields, param):
    with pytest.raises(openai.BadRequestError) as refused:
        await api.chat.completions.create(
            **{"model": AGENT, "messages": [{"role": "user", "content": "Hi."}]} | fields
        )
    assert (refused.value.param, refused.value.type) == (param, "invalid_request_error")
    assert await user.client.threads.search() == []


async def test_a_history_of_very_many_files_or_parts_is_refused_before_any_is_stored(api, user):
    file = {"type": "file", "file": {"filename": "a.txt", "file_data": "aGk="}}
    for parts, count, problem in (([file], 101, "in all messages"), ([{"type": "text"}] * 2001, 10, "parts")):
        body = {"model": AGENT, "messages": [{"role": "user", "content": parts}] * count}
        with pytest.raises(openai.APIStatusError, match=problem):
            await api.post("/chat/completions", body=body, cast_to=object)
    assert await user.client.threads.search() == []


async def test_refusals_have_openais_shape(server, api, model):
    with pytest.raises(openai.AuthenticationError) as refused:
        await client_of(server, "sika_wrong").models.list()
    assert refused.value.type == "authentication_error"
    with pytest.raises(openai.NotFoundError) as refused:
        await App(api, "gpt-4o").say("Hi.")
    assert refused.value.code == "model_not_found"
    with pytest.raises(openai.NotFoundError, match="but not /v1/responses"):
        await api.responses.create(model=AGENT, input="Hi.")
    server.configure(middleware={"uploads": {"max_file_size": 2}})
    with pytest.raises(openai.APIStatusError, match="max_file_size"):
        await App(api).say([{"type": "file", "file": {"file_data": "AAAA"}}])


async def test_a_failed_run_is_an_error_and_is_not_run_again(app, user, model):
    with pytest.raises(openai.APIError, match="No such thing"):
        await app.say(model.script(Reply("No such thing.", status=400)).text)
    assert [run["status"] for run in await user.call("GET", "/runs")] == ["error"]


async def test_a_reply_that_is_tried_again_says_so(api, model):
    script = model.script(in_turn(Reply(["Wrong ", "start"], cut_after=1, gap=0.05), Reply("Right.")))
    assert (
        await App(api, stream=True).say(script.text)
        == "Wrong \n\n(That was cut short. Starting over.)\n\nRight."
    )


@pytest.mark.both_backends
async def test_leaving_stops_the_run_and_the_chat_goes_on(app, user, model):
    script = model.script(Reply(["First ", "second."], pause_after=1))
    saying = asyncio.create_task(app.say(script.text))
    await eventually(lambda: script.requests)
    saying.cancel()

    async def is_stopped():
        return await status_of_run(user) == "interrupted"

    await eventually(is_stopped)
    app.history = [{"role": "user", "content": script.text}, {"role": "assistant", "content": "Fir"}]
    assert await app.say(model.script("Next.").text) == "Next."
    assert len(await user.client.threads.search()) == 1


async def test_a_turn_that_is_edited_while_its_run_stops_keeps_its_thread(api, user, model, tmp_path):
    await (app := App(api)).say(model.script().text)
    thread_id, log = app.thread_id, tmp_path / "log"
    nap = Reply(calls=[("nap", {"seconds": 60, "slow_to_stop": 0.5, "log": str(log)})])
    saying = asyncio.create_task(App(api, history=app.history).say(model.script(nap).text))
    await eventually(log.exists)
    await user.client.runs.cancel(thread_id, (await user.client.runs.list(thread_id))[0]["run_id"])
    assert (await app.say(model.script("Edited.").text), app.thread_id) == ("Edited.", thread_id)
    await saying


@pytest.mark.slow
async def test_a_run_outlasts_a_restart(own_server, model):
    server = own_server(runs={"drain_seconds": 0}).start()
    user, script = (
        await User.new(server),
        model.script(in_turn(Reply(["A", "B"], pause_after=1), "Finished.")),
    )
    saying = asyncio.create_task(App(client_of(server, user.account.token)).say(script.text))
    await eventually(lambda: script.requests)
    await asyncio.to_thread(server.restart)
    with pytest.raises(openai.InternalServerError, match="goes on"):
        await saying

    async def is_done():
        return await status_of_run(user) == "success"

    await eventually(is_done)
    assert len(await user.call("GET", "/runs")) == 1


async def test_hosted_graphs_that_take_messages_are_models(host, model):
    api = client_of(host, await host.new_token())
    listed = {each.id async for each in api.models.list()}
    assert ({"echo", "agent"} <= listed, "steps" in listed) == (True, False)
    for stream in (False, True):
        assert await App(api, "echo", stream=stream).say("Hi.", temperature=1) == "echo: Hi."
        app, script = (
            App(api, "agent", stream=stream),
            model.script(Reply(calls=[("ask", {"question": "Sure?"})]), "Good."),
        )
        image = {"type": "image_url", "image_url": {"url": data_url("image/png", documents.picture())}}
        assert "Sure?" in await app.say([{"type": "text", "text": script.text}, image])
        assert await app.say("Quite.") == "Good."
        assert ("data:image/png" in str(script.requests[0]), "Quite." in said_in(script.requests[1])[-1]) == (
            True,
            True,
        )
    for app, more, problem in (
        (App(api, "steps"), {}, "takes no messages"),
        (App(api, "echo"), {"max_tokens": 5}, "own models"),
    ):
        with pytest.raises(openai.BadRequestError, match=problem):
            await app.say("Hi.", **more)


async def test_replies_that_are_written_at_the_same_time_are_not_mixed(host, model):
    replies = [Reply([f"{name}1 ", f"{name}2"], pause_after=1) for name in "AB"]
    messages = [{"role": "user", "content": model.script(reply).text} for reply in replies]
    api, text = client_of(host, await host.new_token()), ""
    async for chunk in await api.chat.completions.create(model="chorus", messages=messages, stream=True):
        text += chunk.choices[0].delta.content or ""
        for reply in replies if "A1" in text and "B1" in text else ():
            reply.resume.set()
    assert text.endswith("A1 A2\n\nB1 B2")
