"""OpenAI's models and chat completions, with each agent as a model."""

import asyncio
from functools import partial

from fastapi import Request, Response

from sika.api.dependencies import LONG_LIVED
from sika.api.dialects import openai_completion, openai_history
from sika.api.dialects.agents import Agent, Agents, Result
from sika.api.dialects.openai_errors import NO_RETRY, ROOT
from sika.api.errors import refusal, response_to
from sika.api.responses import EVENT_STREAM, JsonResponse, LongResponse, TokenCheck, until_disconnect
from sika.api.routing import new_router
from sika.api.schemas.openai import ChatRequest
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.storage.records import Json, Run

router = new_router("openai", root=ROOT)

_DIALECT = "openai"


@router.get("/models")
async def list_agents_as_models(request: Request) -> Json:
    """The agents and hosted graphs that take messages."""
    agents = await Agents(request, _DIALECT).every()
    return {"object": "list", "data": [_as_model(agent) for agent in agents if agent.takes_messages]}


@router.get("/models/{assistant_id:path}")
async def get_agent_as_model(assistant_id: str, request: Request) -> Json:
    return _as_model(await _model(Agents(request, _DIALECT), assistant_id))


@router.post("/chat/completions", dependencies=LONG_LIVED)
async def create_chat_completion(body: ChatRequest, request: Request) -> Response:
    """Runs an agent. Closing the connection stops the run, since these clients have no other way to."""
    agents = Agents(request, _DIALECT)
    agent = await _model(agents, body.require_supported().model)
    run = await openai_history.start(agents, agent, body)
    headers = NO_RETRY | {"X-Thread-Id": run.thread_id}
    if body.stream:
        chunks = openai_completion.chunks(
            agents, body.model, run, with_usage=body.stream_options.include_usage
        )
        stop = partial(agents.sika.runs.abandon, agents.caller, run)
        return LongResponse(agents.sika, chunks, EVENT_STREAM, headers, stop)
    try:
        result = await _result(agents, run, request)
        if failure := result.state == "failed" and result.reply.run.error:
            response = refusal(openai_completion.RUN_FAILED, failure["message"], failure.get("code", "error"))
        else:
            response = JsonResponse(openai_completion.whole(agents, body.model, result))
    except SikaError as error:
        response = response_to(error)
    response.headers.update(headers)
    return response


@router.post("/{rest:path}", include_in_schema=False)
async def refuse_other_operations(rest: str) -> Response:
    problem = f"Sika serves {ROOT}/models and {ROOT}/chat/completions, but not {ROOT}/{rest}."
    return refusal(404, problem, "unknown_url")


async def _model(agents: Agents, name: str) -> Agent:
    try:
        agent = await agents.get(name)
    except NotFoundError:
        raise NotFoundError("Model", name[:200]).coded("model_not_found", field="model") from None
    if not agent.takes_messages:
        raise InvalidInputError(
            "model", f"the graph '{name}' takes no messages; use LangGraph's API, MCP or A2A"
        )
    return agent


async def _result(agents: Agents, run: Run, request: Request) -> Result:
    """Waits with no heartbeats, so that a failure can still have a status of its own."""

    async def stop_on_disconnect() -> None:
        await until_disconnect(request.receive)
        await asyncio.shield(agents.sika.runs.abandon(agents.caller, run))

    token, listening = TokenCheck(request.scope), asyncio.create_task(stop_on_disconnect())
    try:
        result = await agents.result(run)
    finally:
        listening.cancel()
    await token.before_sending()
    return result


def _as_model(agent: Agent) -> Json:
    created = int(agent.assistant.created_at.timestamp())
    return {
        "id": agent.name,
        "object": "model",
        "created": created,
        "owned_by": "sika",
        "description": agent.description,
    }
