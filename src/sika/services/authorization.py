"""The one place that decides whether a principal may do something."""

from dataclasses import dataclass
from typing import Literal

from langgraph_sdk import Auth

from sika.auth.agents import allows_assistant, not_allowed
from sika.auth.permissions import Permissions
from sika.auth.principal import Principal
from sika.config.live import LiveConfig
from sika.errors import ForbiddenError, NotFoundError
from sika.hosting.auth import ask_handler
from sika.storage import projects, threads
from sika.storage.access import AccessFilter, owner_within
from sika.storage.database import Database
from sika.storage.records import Assistant, Json, Project

# The first four are the SDK's names, and but for `store` those of tables.
Resource = Literal[
    "threads", "assistants", "crons", "store", "server", "memory", "projects", "groups", "shares", "skills",
    "connections",
]  # fmt: skip
Action = Literal[
    "create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces",
    "administer", "share_agent", "read_metrics",
]  # fmt: skip

_PROJECT_ROLES = {
    "read": ("owner", "editor", "reader"),
    "update": ("owner", "editor"),
    "administer": ("owner",),
}
_SERVER_REFUSALS = {
    "administer": "Only an admin may do this.",
    "share_agent": "shared: only an admin can share an agent.",
    "read_metrics": "Only an admin, or a user who is listed in metrics.readers, may do this.",
}


@dataclass(frozen=True)
class Authorizer:
    _config: LiveConfig
    _database: Database
    _hosted_auth: Auth | None  # of a langgraph.json

    async def authorize(
        self, principal: Principal, resource: Resource, action: Action, value: Json | None = None
    ) -> AccessFilter:
        """Raises if the principal may not take an action, and otherwise returns the rows that it may reach.

        `value` describes the request to an `Auth` handler, which may change it.
        """
        if principal.account.is_disabled:
            raise ForbiddenError("This account is disabled.")
        rules = None
        if resource == "server":
            readers = self._config.settings.metrics.readers if action == "read_metrics" else []
            if not (principal.account.is_admin or principal.email in map(str.lower, readers)):
                raise ForbiddenError(_SERVER_REFUSALS[action])
        elif resource in ("memory", "projects", "groups", "shares", "skills", "connections"):
            if principal.claims is not None:  # An `Auth` handler has no say in these, so its guests get none.
                raise ForbiddenError(f"This needs an account, which a guest does not have: {resource}.")
        elif self._hosted_auth:
            rules = await ask_handler(self._hosted_auth, principal, resource, action, value or {})
        return AccessFilter(principal.user_id, rules)

    async def permissions(self, principal: Principal) -> Permissions:
        """Reads what the principal may use, for a list that is to hold only that."""
        return await self._database.lookup(
            Permissions.load, principal.account, self._config.settings.authorization
        )

    async def model(
        self, principal: Principal, asked: str | None, permissions: Permissions | None = None
    ) -> str | None:
        """Gives the model that was asked for, or else the principal's default, if they may use it."""
        configured = [model.name for model in self._config.settings.models]
        return (permissions or await self.permissions(principal)).model(asked, configured)

    async def assistant(
        self,
        principal: Principal,
        assistant: Assistant,
        permissions: Permissions | None = None,
        *,
        is_official: bool,
    ) -> None:
        """Raises unless the principal's groups allow an assistant. Reads `permissions` if none are given."""
        if principal.account.is_admin:
            return
        permissions = permissions or await self.permissions(principal)
        if not allows_assistant(permissions, principal.user_id, assistant, is_official=is_official):
            raise not_allowed(assistant)

    async def project(self, principal: Principal, project_id: str, action: Action) -> Project:
        """Finds a project, if the principal's role in it allows the action."""
        await self.authorize(principal, "projects", action)
        if not (project := await self._database.read(projects.find, principal.user_id, project_id)):
            raise NotFoundError("Project", project_id)
        if project.role not in _PROJECT_ROLES[action]:
            problem = f"Only a project's {' or '.join(_PROJECT_ROLES[action])} may do this."
            raise ForbiddenError(problem).coded("project_role")
        return project

    async def owner_of(
        self, access: AccessFilter, resource: Resource, row_id: str, *, may_be_new: bool = False
    ) -> str:
        """Finds the owner under whom to query a row. A row that the filter hides is not found.

        With no rules that is the principal, so that the query itself finds nothing of another's.
        """
        if access.rules is None:
            return access.user_id
        if owner_id := await self._database.read(owner_within, access, resource, row_id):
            return owner_id
        if may_be_new and not await self._database.read(threads.is_taken, row_id):
            return access.user_id
        raise NotFoundError(resource.removesuffix("s").title(), row_id)

    async def thread_owner(
        self, principal: Principal, thread_id: str, action: Action, value: Json, *, may_be_new: bool = False
    ) -> str:
        """Authorizes an action on one thread or on something under it, and finds the thread's owner."""
        usual: Json = {"run_id": None} | ({"metadata": {}, "action": None} if action == "update" else {})
        value.update(usual | value, thread_id=thread_id)
        access = await self.authorize(principal, "threads", action, value)
        return await self.owner_of(access, "threads", thread_id, may_be_new=may_be_new)
