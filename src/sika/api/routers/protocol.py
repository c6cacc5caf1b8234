"""The thread-scoped protocol: commands go in by one route, and events come out of the other."""

from typing import Any

from fastapi import Response
from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_snake

from sika import errors
from sika.api.dependencies import LONG_LIVED, Services, Sika, ThreadId, Unvetted
from sika.api.responses import JsonResponse, open_ended_response
from sika.api.routing import new_router
from sika.api.schemas.common import Body, without_nulls
from sika.api.schemas.runs import RunCreate
from sika.api.vetting import vetted_run
from sika.runtime.runs.request import without_reserved
from sika.runtime.streaming.log import id_before
from sika.runtime.streaming.protocol import Subscription
from sika.storage import runs, threads
from sika.storage.records import Json, ThreadStatus, User

router = new_router("protocol", "/threads/{thread_id}")

_MODES = ["values", "updates", "messages-tuple", "custom", "tasks", "tools", "lifecycle"]
_SPECIFIED = ("input.inject", "agent.getTree", "state.", "subscription.")
_CODES: dict[type[Exception], str] = {
    errors.ForbiddenError: "permission_denied",
    errors.AuthHandlerError: "permission_denied",
    errors.LimitError: "permission_denied",
    errors.UnavailableError: "unknown_error",
}


class ProtocolCommand(Body):
    id: int = Field(ge=0, lt=2**53)
    method: str
    params: Json = {}


class _Answer(BaseModel):
    interrupt_id: str
    response: Any = None


class _Answers(BaseModel):
    responses: list[_Answer] = Field(min_length=1)


class _CommandError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


async def _takes_as_answer(sika: Services, user: User, thread_id: str, start: RunCreate) -> bool:
    """As on LangGraph's server. The lead agent decides for itself what a new message answers."""
    thread = await sika.database.read(threads.find, user.user_id, thread_id)
    return bool(
        thread
        and thread.status is not ThreadStatus.BUSY
        and thread.open_interrupts
        and not sika.graphs.is_built_in(thread.graph_id or "")
        and not start.order(thread_id).request.checkpoint_id
    )


async def _as_run(sika: Services, owner: User, thread_id: str, command: ProtocolCommand) -> Json:
    params = {to_snake(key): value for key, value in without_nulls(command.params).items()}
    if command.method == "run.start":
        fork = params.pop("fork_from", None)
        start = {"if_not_exists": "create", "checkpoint": fork, **params}
        if "input" in start and await _takes_as_answer(
            sika, owner, thread_id, RunCreate.model_validate(start)
        ):
            start["command"] = {"resume": start.pop("input")}
        return start
    if command.method != "input.respond":
        code = "not_supported" if command.method.startswith(_SPECIFIED) else "unknown_command"
        raise _CommandError(code, f"{command.method[:100]} is not supported. Use run.start or input.respond.")
    answers = (
        _Answers.model_validate(params).responses
        if "responses" in params
        else [_Answer.model_validate(params)]
    )
    thread = await sika.database.read(threads.get, owner.user_id, thread_id)
    if unknown := {a.interrupt_id for a in answers} - {found["id"] for found in thread.open_interrupts}:
        raise _CommandError("no_such_interrupt", f"The interrupt '{unknown.pop()[:100]}' is not open.")
    # The answer goes on with the run that asked, so it has that run's options unless it brings its own.
    last = await sika.database.read(runs.latest, thread_id)
    earlier: Json = {name: last.kwargs.get(name) for name in ("config", "context")} if last else {}
    if earlier.get("config"):
        earlier["config"] |= {"configurable": without_reserved(earlier["config"].get("configurable", {}))}
    resume = {answer.interrupt_id: answer.response for answer in answers}
    return {
        "assistant_id": thread.metadata.get("assistant_id", thread.graph_id),
        "command": {"resume": resume, "update": params.get("update"), "goto": params.get("goto")},
        **earlier,
        **{name: params[name] for name in ("config", "metadata") if name in params},
    }


@router.post("/commands")
async def send_command(thread_id: ThreadId, body: ProtocolCommand, user: Unvetted, sika: Sika) -> Response:
    """A refused command is an answer of the type `error`, with status 200."""
    owner = await _require_reachable(sika, user, thread_id)
    try:
        # A client that has just cancelled a run sends the next without waiting.
        fields = {"multitask_strategy": "enqueue"} | await _as_run(sika, owner, thread_id, body)
        create = RunCreate.model_validate(fields | {"stream_mode": _MODES, "stream_subgraphs": True})
        run = await sika.runs.start(
            *await vetted_run(sika, user, create.order(thread_id, thread_scoped=True))
        )
    except ValidationError as error:
        first = error.errors()[0]
        code, message = "invalid_argument", f"{errors.spell_key(first['loc'])}: {first['msg']}"
    except _CommandError as error:
        code, message = error.code, str(error)
    except errors.SikaError as error:
        code, message = (
            next((c for kind, c in _CODES.items() if isinstance(error, kind)), "invalid_argument"),
            str(error),
        )
    else:
        meta = {"applied_through_seq": id_before(run, 0)}
        return JsonResponse(
            {"type": "success", "id": body.id, "result": {"run_id": run.run_id}, "meta": meta}
        )
    return JsonResponse({"type": "error", "id": body.id, "error": code, "message": message})


@router.post("/stream/events", dependencies=LONG_LIVED)
async def stream_events(thread_id: ThreadId, body: Subscription, user: Unvetted, sika: Sika) -> Response:
    """Stays open across runs. The thread need not exist yet."""
    user = await _require_reachable(sika, user, thread_id)
    return open_ended_response(sika, await sika.protocol.open(user, thread_id, body), {})


async def _require_reachable(sika: Services, user: User, thread_id: str) -> User:
    reach = await sika.policy.ask(user, "threads", "read", {"thread_id": thread_id})
    if reach.rules is not None and await sika.database.read(threads.is_taken, thread_id):
        return await sika.policy.within(user, reach, "threads", thread_id)
    await sika.database.read(threads.require_not_anothers, user.user_id, thread_id)
    return user
