"""The commands of the thread-scoped protocol that start runs, whether they come by HTTP or on a WebSocket."""

from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic.alias_generators import to_snake

from sika import errors
from sika.api.dependencies import Services
from sika.api.routing import unknown_fields
from sika.api.schemas.common import Body, without_nulls
from sika.api.schemas.runs import RunCreate
from sika.auth.principal import Principal
from sika.runtime.runs.request import without_reserved
from sika.runtime.streaming.log import id_before
from sika.storage.records import Json, Thread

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


class CommandError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


async def _as_run(sika: Services, thread_id: str, thread: Thread | None, command: ProtocolCommand) -> Json:
    """Translates a command into the fields of a run."""
    params = {to_snake(key): value for key, value in without_nulls(command.params).items()}
    if command.method == "run.start":
        fork = params.pop("fork_from", None)
        start = {"if_not_exists": "create", "checkpoint": fork, **params}
        # As on LangGraph's server, input on a paused thread is the answer.
        is_answer = "input" in start and thread and sika.threads.needs_resume(thread)
        if is_answer and not _run(sika, start).spec(thread_id).request.checkpoint_id:
            start["command"] = {"resume": start.pop("input")}
        return start
    if command.method != "input.respond":
        code = "not_supported" if command.method.startswith(_SPECIFIED) else "unknown_command"
        raise CommandError(code, f"{command.method[:100]} is not supported. Use run.start or input.respond.")
    answers = (
        _Answers.model_validate(params).responses
        if "responses" in params
        else [_Answer.model_validate(params)]
    )
    if thread is None:
        raise errors.NotFoundError("Thread", thread_id)
    if unknown := {a.interrupt_id for a in answers} - {*thread.open_interrupt_ids}:
        raise CommandError("no_such_interrupt", f"The interrupt '{unknown.pop()[:100]}' is not open.")
    # The answer goes on with the run that asked, so it has that run's options unless it brings its own.
    last = await sika.threads.latest_run(thread)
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


def _run(sika: Services, fields: Json) -> RunCreate:
    return RunCreate.model_validate(fields, extra=unknown_fields(sika))


async def carry_out(sika: Services, caller: Principal, thread_id: str, command: ProtocolCommand) -> Json:
    """Starts the run that a command asks for, and gives the answer. Raises only if the thread is refused."""
    thread = await sika.threads.find(caller, thread_id)
    try:
        # A client that has just cancelled a run sends the next without waiting.
        fields = {"multitask_strategy": "enqueue"} | await _as_run(sika, thread_id, thread, command)
        create = _run(sika, fields | {"stream_mode": _MODES, "stream_subgraphs": True})
        run = await sika.runs.start(caller, create.spec(thread_id, thread_scoped=True))
    except (ValidationError, CommandError, errors.SikaError) as error:
        return refused(command.id, error)
    meta = {"applied_through_seq": id_before(run, 0)}
    return succeeded(command.id, {"run_id": run.run_id}) | {"meta": meta}


def succeeded(command_id: int, result: Json) -> Json:
    return {"type": "success", "id": command_id, "result": result}


def refused(command_id: int | None, error: Exception) -> Json:
    code, message = next((c for kind, c in _CODES.items() if isinstance(error, kind)), None), str(error)
    if isinstance(error, CommandError):
        code = error.code
    elif isinstance(error, ValidationError):
        first = error.errors()[0]
        message = f"{errors.spell_key(first['loc']) or 'body'}: {first['msg']}"
    return {"type": "error", "id": command_id, "error": code or "invalid_argument", "message": message}
