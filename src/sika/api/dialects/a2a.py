"""An agent as an A2A server. A context is a thread, and a task is a run with those that answer its questions.

Tasks are read from the runs and stored nowhere else, so they outlast a restart and any node can serve them.
"""

import asyncio
import logging
import re
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn
from urllib.parse import quote

from a2a import types
from a2a.server.context import ServerCallContext
from a2a.server.events import Event
from a2a.server.request_handlers import RequestHandler
from a2a.server.request_handlers.response_helpers import agent_card_to_dict
from a2a.server.routes.common import ServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from a2a.types import TaskState
from a2a.utils import errors as a2a_errors
from google.protobuf.json_format import MessageToDict
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from sika import errors
from sika.api.dependencies import THREAD_ID_PATTERN
from sika.api.dialects import a2a_tasks
from sika.api.dialects.a2a_tasks import TASK_KEY, task_id_of
from sika.api.dialects.agents import Agent, Agents, Attachment, Message, Prompt, name_for
from sika.config.settings import MultitaskStrategy
from sika.runtime import wire
from sika.services.replies import Draft
from sika.storage.records import Json, Run, StopReason

_MAX_RUNS = 1000
_SUSPENSION_SECONDS = 5
_PAGE_SIZE, _MAX_PAGE_SIZE = 50, 100

# The SDK logs a traceback for each malformed request, which its sender has been told of.
for _name in ("a2a.server.routes.jsonrpc_dispatcher", "a2a.compat.v0_3.jsonrpc_adapter"):
    logging.getLogger(_name).addFilter(lambda record: str(record.msg).startswith("Unhandled"))


def card_of(agents: Agents, agent: Agent) -> Json:
    assistant = agent.assistant
    url = f"{agents.origin}/api/a2a/{quote(assistant.assistant_id, safe='')}"
    modes = ["text/plain", "application/json", "*/*"] if agent.takes_messages else ["application/json"]
    about: Json = {"name": assistant.name, "description": agent.description}
    bearer = types.HTTPAuthSecurityScheme(scheme="bearer", description="A Sika token.")
    card = types.AgentCard(
        **about,
        version=str(assistant.version),
        supported_interfaces=[
            types.AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version=each)
            for each in ("1.0", "0.3")
        ],
        capabilities=types.AgentCapabilities(streaming=True, push_notifications=False),
        security_schemes={"token": types.SecurityScheme(http_auth_security_scheme=bearer)},
        security_requirements=[types.SecurityRequirement(schemes={"token": types.StringList()})],
        default_input_modes=modes,
        default_output_modes=modes,
        skills=[types.AgentSkill(id=assistant.assistant_id, tags=[assistant.graph_id], **about)],
    )
    return agent_card_to_dict(card)


def app_for(agents: Agents, agent: Agent) -> ASGIApp:
    # At a shutdown, a stream lasts until its run has ended or been set aside.
    grace = agents.sika.config.settings.runs.drain_seconds + _SUSPENSION_SECONDS
    dispatcher = JsonRpcDispatcher(
        _Handler(agents, agent), _Headers(), enable_v0_3_compat=True, shutdown_grace_period=grace
    )

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        await (await dispatcher.handle_requests(Request(scope, receive)))(scope, receive, send)

    return serve


class _Headers(ServerCallContextBuilder):
    """Gives the SDK the headers, for the protocol's version. The handler knows its caller."""

    def build(self, request: Request) -> ServerCallContext:
        return ServerCallContext(state={"headers": dict(request.headers)})


@contextmanager
def _as_a2a_errors() -> Iterator[None]:
    try:
        yield
    except errors.SikaError as error:
        kind: type[a2a_errors.A2AError] = a2a_errors.InvalidRequestError
        if isinstance(error, errors.InvalidInputError | errors.NotFoundError | errors.TooLargeError):
            kind = a2a_errors.InvalidParamsError
        elif isinstance(error, errors.UnavailableError):
            kind = a2a_errors.InternalError
        raise kind(str(error), {"code": error.code}) from None


class _Handler(RequestHandler):
    def __init__(self, agents: Agents, agent: Agent) -> None:
        self._agents = agents
        self._agent = agent
        self._sika, self._caller = agents.sika, agents.caller

    async def on_message_send(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> types.Task:
        with _as_a2a_errors():
            run = await self._start(params)
            return await self._task(
                run if params.configuration.return_immediately else await self._sika.follower.ended(run)
            )

    async def on_message_send_stream(
        self, params: types.SendMessageRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            async for event in self._events(await self._start(params)):
                yield event

    async def on_subscribe_to_task(
        self, params: types.SubscribeToTaskRequest, context: ServerCallContext
    ) -> AsyncGenerator[Event]:
        with _as_a2a_errors():
            run = await self._latest_run(params.id)
            if run.status.is_active:
                async for event in self._events(run):
                    yield event
            else:
                yield await self._waiting(run)

    async def on_get_task(self, params: types.GetTaskRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_errors():
            return await self._task(await self._latest_run(params.id))

    async def on_cancel_task(self, params: types.CancelTaskRequest, context: ServerCallContext) -> types.Task:
        with _as_a2a_errors():
            run = await self._latest_run(params.id)
            try:
                run = await self._sika.runs.cancel(
                    self._caller, run.thread_id, run.run_id, StopReason.INTERRUPT
                )
            except errors.ConflictError:
                raise a2a_errors.TaskNotCancelableError(
                    "Only a task that is at work can be cancelled."
                ) from None
            return await self._task(await self._sika.follower.ended(run))

    async def on_list_tasks(
        self, params: types.ListTasksRequest, context: ServerCallContext
    ) -> types.ListTasksResponse:
        if not params.context_id or params.status or params.HasField("status_timestamp_after"):
            raise a2a_errors.UnsupportedOperationError("Tasks are listed by contextId, and by nothing else.")
        if not re.fullmatch(r"[0-9]{0,9}", params.page_token):
            raise a2a_errors.InvalidParamsError("pageToken: it is not one of this server's")
        start, size = int(params.page_token or 0), min(max(params.page_size, 0) or _PAGE_SIZE, _MAX_PAGE_SIZE)
        with _as_a2a_errors():
            runs = await self._runs(_thread_id(params.context_id))
            latest = {task_id_of(run): run for run in reversed(runs) if self._is_ours(run)}
            tasks = [await self._task(run) for run in [*reversed(latest.values())][start : start + size]]
        more = str(start + size) if start + size < len(latest) else ""
        return types.ListTasksResponse(
            tasks=tasks, next_page_token=more, page_size=size, total_size=len(latest)
        )

    async def _refuse_push(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise a2a_errors.PushNotificationNotSupportedError

    on_create_task_push_notification_config = on_get_task_push_notification_config = _refuse_push
    on_list_task_push_notification_configs = on_delete_task_push_notification_config = _refuse_push

    async def on_get_extended_agent_card(self, params: Any, context: ServerCallContext) -> NoReturn:
        raise a2a_errors.UnsupportedOperationError("There is no extended card.")

    async def _start(self, params: types.SendMessageRequest) -> Run:
        if params.configuration.HasField("task_push_notification_config"):
            raise a2a_errors.PushNotificationNotSupportedError
        message, metadata = params.message, {}
        thread_id = _thread_id(message.context_id) if message.context_id else None
        if message.task_id:
            task = await self._waiting(await self._latest_run(message.task_id))
            if thread_id not in (None, task.context_id):
                raise errors.InvalidInputError("message.contextId", "it is not that of the task")
            thread_id, metadata = task.context_id, {TASK_KEY: task.id}
        messages, data = await asyncio.to_thread(_content, message)
        if self._agent.is_built_in and data is not None and not message.task_id:
            # It has no fields for data, which it can read as text.
            messages, data = [*messages, Message(wire.encode(data).decode())], None
        # Queued, a second answer would meet the next question.
        strategy: MultitaskStrategy = "reject" if message.task_id else "enqueue"
        return await self._agents.start(
            self._agent, Prompt(messages, data, thread_id, metadata=metadata, strategy=strategy)
        )

    async def _events(self, run: Run) -> AsyncGenerator[Event]:
        yield a2a_tasks.working(run)
        draft, has_begun = Draft(), False
        async for deltas in self._agents.follow(run, draft):
            for delta in deltas:
                if delta.kind == "step":
                    yield a2a_tasks.step(run, delta.text)
                elif delta.kind != "reasoning":
                    yield a2a_tasks.text_update(run, delta.text, append=has_begun and delta.kind == "text")
                    has_begun = True
        result = await self._agents.result(run)
        for event in a2a_tasks.closing(result, draft.told if has_begun else None):
            yield event

    async def _task(self, run: Run) -> types.Task:
        if run.status.is_active:
            return a2a_tasks.working(run)
        result = await self._agents.result(run)
        thread = await self._sika.threads.get(self._caller, run.thread_id)
        # Its question may have been answered elsewhere, or dropped.
        is_open = any(question["id"] in thread.open_interrupt_ids for question in result.questions)
        return a2a_tasks.ended(result, is_open=is_open)

    async def _waiting(self, run: Run) -> types.Task:
        if (task := await self._task(run)).status.state != TaskState.TASK_STATE_INPUT_REQUIRED:
            raise a2a_errors.UnsupportedOperationError(
                "The task is not waiting for input. To go on, send its contextId with no taskId."
            )
        return task

    async def _latest_run(self, task_id: str) -> Run:
        try:
            first = await self._sika.runs.get(self._caller, None, task_id)
        except errors.NotFoundError:
            raise a2a_errors.TaskNotFoundError from None
        if not self._is_ours(first) or task_id_of(first) != task_id:
            raise a2a_errors.TaskNotFoundError
        return next((run for run in await self._runs(first.thread_id) if task_id_of(run) == task_id), first)

    async def _runs(self, thread_id: str) -> list[Run]:
        return await self._sika.runs.of_thread(
            self._caller, thread_id, status=None, started=None, limit=_MAX_RUNS, offset=0
        )

    def _is_ours(self, run: Run) -> bool:
        return run.assistant_id == self._agent.assistant.assistant_id


def _thread_id(context_id: str) -> str:
    if not re.fullmatch(THREAD_ID_PATTERN, context_id):
        raise errors.InvalidInputError(
            "contextId", "expected up to 64 letters, digits, hyphens and underscores"
        )
    return context_id


def _content(message: types.Message) -> tuple[list[Message], Any]:
    """Splits a message into its text with its files, and its data."""
    kinds = [part.WhichOneof("content") for part in message.parts]
    if "url" in kinds:
        raise a2a_errors.ContentTypeNotSupportedError("Sika fetches no address. Send the file's bytes.")
    if not kinds or kinds.count("data") > 1:
        raise errors.InvalidInputError("message.parts", "expected text, files, or at most one part with data")
    text = "\n".join(part.text for part in message.parts if part.text)
    files = [
        Attachment(part.filename or name_for(part.media_type), part.raw)
        for part in message.parts
        if part.HasField("raw")
    ]
    data = next((MessageToDict(part.data) for part in message.parts if part.HasField("data")), None)
    return [Message(text, files)] if text.strip() or files else [], _with_integers(data)


def _with_integers(value: Any) -> Any:
    """Protobuf makes every number a float, which a graph that counts would trip over."""
    match value:
        case dict():
            return {key: _with_integers(each) for key, each in value.items()}
        case list():
            return [_with_integers(each) for each in value]
        case float() if value.is_integer() and abs(value) <= 2**53:
            return int(value)
    return value
