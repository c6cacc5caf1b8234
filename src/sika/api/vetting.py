"""Puts the runs and the assistants that a request names to the `Auth` handlers of a langgraph.json."""

from sika.api.dependencies import Services
from sika.hosting.auth import Action
from sika.runtime.runs.request import RunRequest, RunSpec
from sika.storage import assistants, threads
from sika.storage.records import SYSTEM_OWNER, Assistant, Json, User


async def vetted_run(sika: Services, user: User, order: RunSpec) -> tuple[User, RunSpec]:
    """Who the run acts as, and the order with the handler's changes."""
    if not sika.policy.has_handlers:
        return user, order
    assistant = await runnable_assistant(sika, user, order.assistant_id)
    value: Json = {
        "thread_id": order.thread_id,
        "assistant_id": assistant.assistant_id,
        "run_id": None,
        "status": "pending",
        "metadata": order.metadata,
        "multitask_strategy": order.strategy or sika.config.settings.runs.multitask_strategy,
        "if_not_exists": "create" if order.create_as else "reject",
        "after_seconds": order.after_seconds,
        "kwargs": order.request.model_dump(),
    }
    reach = await sika.policy.ask(user, "threads", "create_run", value)
    if await sika.database.read(threads.is_taken, order.thread_id):
        user = await sika.policy.within(user, reach, "threads", order.thread_id)
    changes = {
        "assistant_id": assistant.assistant_id,
        "assistant_owner": assistant.owner_id,
        "metadata": value["metadata"],
        "request": RunRequest.model_validate(value["kwargs"]),
    }
    return user, order.model_copy(update=changes)


async def runnable_assistant(sika: Services, user: User, name: str) -> Assistant:
    """A project that refuses all access to assistants still means its graphs to be run."""
    assistant = await sika.database.read(assistants.find, user.user_id, name)
    if assistant and assistant.owner_id == SYSTEM_OWNER:
        return assistant
    return (await vetted_assistant(sika, user, name, "read", {}))[1]


async def vetted_assistant(
    sika: Services, user: User, name: str, action: Action, value: Json
) -> tuple[User, Assistant]:
    """Who to act as on it. A graph's own assistant has no metadata to filter by, and is for everyone."""
    assistant = await sika.database.read(assistants.find, user.user_id, name)
    assistant_id = assistant.assistant_id if assistant else name
    value["assistant_id"] = assistant_id
    reach = await sika.policy.ask(user, "assistants", action, value)
    if not (assistant and assistant.is_shared):
        user = await sika.policy.within(user, reach, "assistants", assistant_id)
    return user, assistant or await sika.database.read(assistants.get, user.user_id, name)
