"""How a group's list of agents applies to an assistant."""

import re

from sika.auth.permissions import Permissions
from sika.errors import ForbiddenError
from sika.storage.records import Assistant

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def has_uuid(assistant: Assistant) -> bool:
    """Tells whether its id cannot pass for a name. Whoever makes an assistant can choose the id."""
    return bool(_UUID.fullmatch(assistant.assistant_id))


def allows_assistant(
    permissions: Permissions, user_id: str, assistant: Assistant, *, is_official: bool
) -> bool:
    """Tells whether a user may use an assistant. It `is_official` if an admin or the server owns it.

    Anyone can choose a name or an id that fits an entry. So for the others, only a whole UUID counts.
    """
    listed = permissions.allowed.get("agents", ["*"])
    if "*" in listed or (assistant.assistant_id in listed and (is_official or has_uuid(assistant))):
        return True
    if assistant.owner_id == user_id:
        return permissions.allows("agents", assistant.graph_id)
    return is_official and permissions.allows("agents", assistant.name)


def not_allowed(assistant: Assistant) -> ForbiddenError:
    problem = f"You may not use the agent '{assistant.name}'. Pick another, or ask an admin."
    return ForbiddenError(problem).coded("agent_not_allowed", agent=assistant.name)
