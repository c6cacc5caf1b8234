"""A run's reply as an OpenAI chat completion, whole or in chunks."""

from collections.abc import AsyncIterator

from sika.api.dialects.agents import Agents, Link, Result
from sika.api.dialects.openai_errors import openai_error
from sika.channels import phrases
from sika.channels.markdown import literal
from sika.errors import DiskFullError, NotFoundError
from sika.runtime import wire
from sika.services.replies import PARAGRAPH, Delta, Draft
from sika.storage.records import Json, Run, total_usage

# Failed Dependency. After a 5xx, libraries and proxies would run the agent again, with all that it does.
RUN_FAILED = 424


def whole(agents: Agents, model: str, result: Result) -> Json:
    content = PARAGRAPH.join(filter(None, [result.answer, _ending(agents, result)]))
    message = {"role": "assistant", "content": content, "refusal": None}
    if reasoning := result.reply.reasoning:
        message["reasoning_content"] = reasoning
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish_reason(result)}
    run = result.reply.run
    return _envelope(run, model) | {"object": "chat.completion", "choices": [choice], "usage": _usage(run)}


async def chunks(agents: Agents, model: str, run: Run, *, with_usage: bool) -> AsyncIterator[bytes]:
    envelope = _envelope(run, model) | {"object": "chat.completion.chunk"}

    def chunk(delta: Json, finish_reason: str | None = None) -> bytes:
        return _event(envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]})

    starting_over = f"{PARAGRAPH}{agents.wording.say(phrases.STARTING_OVER)}{PARAGRAPH}"
    yield chunk({"role": "assistant", "content": ""})
    async for deltas in agents.follow(run, draft := Draft()):
        yield b"".join(chunk(_as_delta(delta, starting_over)) for delta in deltas)
    try:
        result = await agents.result(run)
    except (NotFoundError, DiskFullError) as error:
        yield _event(openai_error(RUN_FAILED, str(error), error.code))
        return
    if result.state == "failed":
        failure = result.reply.run.error or {}
        yield _event(openai_error(RUN_FAILED, failure["message"], failure.get("code")))
        return
    rest = _unsent(result.answer, sent := draft.told, starting_over)
    if ending := _ending(agents, result):
        rest += PARAGRAPH * bool(sent or rest) + ending
    if rest:
        yield chunk({"content": rest})
    yield chunk({}, _finish_reason(result))
    if with_usage:
        yield _event(envelope | {"choices": [], "usage": _usage(result.reply.run)})
    yield b"data: [DONE]\n\n"


def _as_delta(delta: Delta, starting_over: str) -> Json:
    """Steps go with the reasoning, where apps show them as progress and do not send them back."""
    match delta.kind:
        case "text":
            return {"content": delta.text}
        case "retraction":  # This protocol cannot take text back.
            return {"content": starting_over}
        case "step":
            return {"reasoning_content": f"{PARAGRAPH}→ {literal(delta.text)}{PARAGRAPH}"}
    return {"reasoning_content": delta.text}


def _unsent(answer: str, sent: str, starting_over: str) -> str:
    """What is missing of the stored answer. A hosted graph may have streamed calls that it did not keep."""
    if answer.startswith(sent):
        return answer.removeprefix(sent)
    return "" if answer in sent else starting_over + answer


def _ending(agents: Agents, result: Result) -> str:
    stopped = agents.wording.say(phrases.STOPPED) if result.state == "canceled" else ""
    return PARAGRAPH.join(filter(None, [*map(_markdown, result.links), result.notes, stopped]))


def _markdown(link: Link) -> str:
    return f"{'!' * link.media_type.startswith('image/')}[{literal(link.name)}]({link.url})"


def _finish_reason(result: Result) -> str:
    return "length" if result.reply.is_cut_off else "stop"


def _envelope(run: Run, model: str) -> Json:
    created = int(run.created_at.timestamp())
    return {"id": f"chatcmpl-{run.run_id}", "created": created, "model": model, "thread_id": run.thread_id}


def _usage(run: Run) -> Json:
    sums = total_usage(run.usage)
    return {
        "prompt_tokens": sums["input_tokens"],
        "completion_tokens": sums["output_tokens"],
        "total_tokens": sums["total_tokens"],
        "prompt_tokens_details": {"cached_tokens": sums["cached_tokens"]},
        "completion_tokens_details": {"reasoning_tokens": sums["reasoning_tokens"]},
    }


def _event(data: Json) -> bytes:
    return b"data: " + wire.encode(data) + b"\n\n"
