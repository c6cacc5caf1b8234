"""The agents over A2A, with the official SDK's client."""

import asyncio
import signal
import uuid

import httpx
import pytest
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part
from a2a.types import Part, TaskState
from a2a.utils import errors
from support.knowledge import User
from support.scripted_model import Reply, in_turn, text_of
from support.server import eventually
from support.web import handing_over

ASK = Reply(calls=[("ask_clarification", {"question": "Which year?"})])


async def client_of(server, token, agent="lead_agent", *, version="1.0", **config):
    http = await server.http(token)
    card = await A2ACardResolver(http, f"{server.url}/api/a2a/{agent}").get_agent_card()
    (interface,) = [each for each in card.supported_interfaces if each.protocol_version == version]
    del card.supported_interfaces[:]
    card.supported_interfaces.append(interface)
    return await create_client(card, ClientConfig(httpx_client=http, **config))


def request(*parts, **ids):
    parts = [Part(text=part) if isinstance(part, str) else part for part in parts]
    message = types.Message(message_id=uuid.uuid4().hex, role=types.Role.ROLE_USER, parts=parts, **ids)
    return types.SendMessageRequest(message=message)


async def assembled(events):
    """The task that a client has once it has applied all events."""
    task, artifacts = types.Task(), {}
    async for event in events:
        if event.HasField("task"):
            task.CopyFrom(event.task)
        elif event.HasField("status_update"):
            task.status.CopyFrom(event.status_update.status)
        elif (update := event.artifact_update).append:
            artifacts[update.artifact.artifact_id].parts.extend(update.artifact.parts)
        else:
            artifacts[update.artifact.artifact_id] = update.artifact
    task.artifacts.extend(artifacts.values())
    return task


async def send(client, *parts, **ids):
    return await assembled(client.send_message(request(*parts, **ids)))


def answer_of(task):
    return get_artifact_text(task.artifacts[0], "")


def answering(task):
    return {"task_id": task.id, "context_id": task.context_id}


@pytest.fixture
async def user(server):
    return await User.new(server)


@pytest.fixture(params=[("1.0", True), ("1.0", False), ("0.3", True)], ids=["streamed", "whole", "0.3"])
async def agent(request, server, user):
    version, streaming = request.param
    return await client_of(server, user.account.token, version=version, streaming=streaming)


@pytest.mark.both_backends
async def test_a_task_takes_files_gives_artifacts_and_its_context_goes_on(agent, user, model):
    read = Reply(calls=[("read_file", {"path": "/mnt/user-data/uploads/in.txt"})])
    script = model.script(read, *handing_over({"out.txt": "Pears."}), Reply(["All ", "done."]))
    task = await send(agent, script.text, Part(raw=b"Quinces.", filename="in.txt"))
    for each in (task, await agent.get_task(types.GetTaskRequest(id=task.id))):
        assert (each.status.state, answer_of(each)) == (TaskState.TASK_STATE_COMPLETED, "All done.")
        assert httpx.get(each.artifacts[1].parts[0].url, verify=False).text == "Pears."
    assert "Quinces." in text_of(script.requests[1]["messages"][-1])

    second = await send(
        agent, (follow_up := model.script()).text, new_data_part({"year": 2026}), context_id=task.context_id
    )
    assert (second.id != task.id, "All done." in str(follow_up.requests)) == (True, True)
    assert '{"year":2026}' in text_of(follow_up.requests[0]["messages"][-1])
    assert [thread["thread_id"] for thread in await user.client.threads.search()] == [task.context_id]


async def test_a_question_and_an_approval_keep_the_task_open(server, agent, model):
    server.configure(middleware={"approval": {"tools": ["add"]}})
    script = model.script(ASK, Reply(calls=[("add", {"a": 1, "b": 2})]), "Added.")
    asked = await send(agent, script.text)
    assert (asked.status.state, get_message_text(asked.status.message)) == (
        TaskState.TASK_STATE_INPUT_REQUIRED,
        "Which year?",
    )
    waiting = await send(agent, "2026", **answering(asked))
    ((question,),) = [data["questions"] for data in get_data_parts(waiting.status.message.parts)]
    assert (waiting.id, question["value"]["action_requests"][0]["name"]) == (asked.id, "add")
    edit = {"type": "edit", "edited_action": {"name": "add", "args": {"a": 5, "b": 2}}}
    done = await send(agent, new_data_part({"decisions": [edit]}), **answering(asked))
    assert text_of(script.requests[-1]["messages"][-1]).endswith("7")
    for each in (done, await agent.get_task(types.GetTaskRequest(id=asked.id))):
        assert (each.id, each.status.state, answer_of(each)) == (
            asked.id,
            TaskState.TASK_STATE_COMPLETED,
            "Added.",
        )
    with pytest.raises(errors.UnsupportedOperationError, match="not waiting"):
        await send(agent, "More.", **answering(asked))


@pytest.mark.both_backends
async def test_a_task_goes_on_without_its_client_until_it_is_cancelled(server, user, model):
    agent = await client_of(server, user.account.token)
    events = agent.send_message(request(model.script(Reply(["First ", "second."], pause_after=1)).text))
    task = (await anext(events)).task
    assert get_artifact_text((await anext(events)).artifact_update.artifact) == "First "
    await events.aclose()

    events = agent.subscribe(types.SubscribeToTaskRequest(id=task.id))
    assert (await anext(events)).task.status.state == TaskState.TASK_STATE_WORKING
    cancelled = await agent.cancel_task(types.CancelTaskRequest(id=task.id))
    for each in (cancelled, await assembled(events)):
        assert (each.status.state, answer_of(each)) == (TaskState.TASK_STATE_CANCELED, "First ")
    with pytest.raises(errors.TaskNotCancelableError):
        await agent.cancel_task(types.CancelTaskRequest(id=(await send(agent, model.script().text)).id))


async def test_a_reply_that_is_tried_again_replaces_what_was_streamed(server, user, model):
    script = model.script(in_turn(Reply(["Wrong ", "start"], cut_after=1, gap=0.05), Reply("Right.")))
    assert answer_of(await send(await client_of(server, user.account.token), script.text)) == "Right."


@pytest.mark.slow
async def test_a_task_outlasts_a_kill(own_server, model):
    server = own_server().start()
    agent = await client_of(server, await server.new_token(), streaming=False, polling=True)
    script = model.script(in_turn(Reply(["A", "B"], pause_after=1), "Finished."))
    task = await send(agent, script.text)
    await eventually(lambda: script.requests)
    await asyncio.to_thread(server.restart, signal.SIGKILL)

    async def ended():
        found = await agent.get_task(types.GetTaskRequest(id=task.id))
        return found.status.state == TaskState.TASK_STATE_COMPLETED and found

    assert answer_of(await eventually(ended)) == "Finished."


async def test_a_revoked_token_ends_its_stream(server, user, model):
    server.configure(server={"heartbeat_seconds": 0.05})
    made = await user.call("POST", "/v1/auth/tokens", {"name": "brief"})
    reply = Reply(["First ", "secret ", "end."], pause_after=1)
    events = (await client_of(server, made["token"])).send_message(request(model.script(reply).text))
    await anext(events), await anext(events)
    await user.call("DELETE", f"/v1/auth/tokens/{made['id']}")
    await asyncio.sleep(0.1)
    reply.resume.set()
    with pytest.raises(errors.A2AError):
        await anext(events)


async def test_tasks_are_listed_by_context_and_are_their_users_own(server, user, model):
    agent, other = [
        await client_of(server, token) for token in (user.account.token, await server.new_token())
    ]
    first = await send(agent, model.script(ASK, "Thanks.").text)
    await send(agent, "2026", **answering(first))
    second = await send(agent, model.script(Reply("No.", status=400)).text, context_id=first.context_id)
    assert second.status.state == TaskState.TASK_STATE_FAILED
    page = await agent.list_tasks(types.ListTasksRequest(context_id=first.context_id, page_size=1))
    rest = await agent.list_tasks(
        types.ListTasksRequest(context_id=first.context_id, page_token=page.next_page_token)
    )
    assert [task.id for task in (*page.tasks, *rest.tasks)] == [second.id, first.id]

    with pytest.raises(errors.TaskNotFoundError):
        await other.get_task(types.GetTaskRequest(id=first.id))
    with pytest.raises(errors.InvalidParamsError, match="not found"):
        await send(other, "Mine.", context_id=first.context_id)
    with pytest.raises(errors.ContentTypeNotSupportedError):
        await send(agent, Part(url=f"{server.url}/health"))
    with pytest.raises(errors.PushNotificationNotSupportedError):
        await agent.get_task_push_notification_config(
            types.GetTaskPushNotificationConfigRequest(task_id=first.id, id="a")
        )


async def test_hosted_graphs_take_text_or_data(host):
    token = await host.new_token()
    assert answer_of(await send(await client_of(host, token, "echo"), "Hi.")) == "echo: Hi."
    agent = await client_of(host, token, "asking")
    with pytest.raises(errors.InvalidParamsError, match="takes no messages"):
        await send(agent, "Hi.")
    asked = await send(agent, new_data_part({"trail": []}))
    done = await send(agent, new_data_part({"count": 2}), **answering(asked))
    assert get_data_parts(done.artifacts[0].parts) == [{"trail": ["answer: {'count': 2}"]}]
