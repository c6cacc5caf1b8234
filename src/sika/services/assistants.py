"""Assistants: a graph with a name and settings. A `name` is an assistant's id or name, or a graph's name."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field, replace
from uuid import uuid4

from langgraph.pregel import Pregel
from sqlalchemy import Connection

from sika.auth.agents import allows_assistant, has_uuid
from sika.auth.audit import audit
from sika.auth.permissions import Permissions
from sika.auth.principal import Principal
from sika.errors import ConflictError, ForbiddenError, InvalidInputError, NotFoundError
from sika.runtime.graphs import Graph, GraphRegistry, schemas_of
from sika.runtime.runs.request import without_reserved
from sika.runtime.threads.maintenance import ThreadMaintenance
from sika.services.authorization import Action, Authorizer
from sika.services.recipients import Recipients, recipients_of, set_recipients
from sika.storage import assistants, crons, grants, sql, threads
from sika.storage.database import Database
from sika.storage.grants import Subject
from sika.storage.records import GUEST_PREFIX, SYSTEM_OWNER, Assistant, Json, Page, Thread

_FIELDS = ("graph_id", "name", "description", "config", "context", "metadata")


@dataclass(frozen=True)
class AssistantService:
    _authorizer: Authorizer
    _database: Database
    _graphs: GraphRegistry
    _maintenance: ThreadMaintenance
    _of_graphs: dict[str, Assistant] = field(default_factory=dict)  # Nobody can change these.

    async def get(
        self,
        principal: Principal,
        name: str,
        action: Action = "read",
        value: Json | None = None,
        *,
        to_withdraw: bool = False,
    ) -> Assistant:
        """Finds an assistant. Its owner may find it `to_withdraw` it or its shares, even if not to use it."""
        found, is_official = await self._database.read(_find, principal.user_id, name)
        found = await self._authorize(principal, name, found, action, {} if value is None else value)
        if not (to_withdraw and found.owner_id == principal.user_id):
            await self._authorizer.assistant(principal, found, is_official=is_official)
        return found

    async def runnable(
        self, principal: Principal, name: str, permissions: Permissions | None = None
    ) -> Assistant:
        """Like `get`, but no handler can hide a graph's own assistant.

        A caller that has read the principal's `permissions` passes them, which saves a trip to the database.
        """
        found, is_official = self._of_graphs.get(name), True
        if found is None:
            found, is_official = await self._database.read(_find, principal.user_id, name)
        if not (found and found.owner_id == SYSTEM_OWNER):
            found = await self._authorize(principal, name, found, "read", {})
        elif name in (found.graph_id, found.assistant_id):
            self._of_graphs[name] = found
        await self._authorizer.assistant(principal, found, permissions, is_official=is_official)
        return found

    async def is_graph_allowed(self, principal: Principal, graph_id: str) -> bool:
        try:
            await self._require_graph(principal, graph_id)
        except ForbiddenError:
            return False
        return True

    async def is_name_free(self, principal: Principal, name: str) -> bool:
        return not await self._database.read(assistants.is_name_taken, principal.user_id, name)

    async def search(self, principal: Principal, filters: Json, page: Page) -> list[Assistant]:
        return await self._database.read(sql.page_as, Assistant, await self._query(principal, filters), page)

    async def count(self, principal: Principal, filters: Json) -> int:
        return await self._database.read(sql.count, await self._query(principal, filters))

    async def schedule_counts(self, principal: Principal, found: Iterable[Assistant]) -> dict[str, int]:
        """Counts all users' schedules, by assistant id, for those assistants that are the principal's own."""
        own = [each.assistant_id for each in found if each.owner_id == principal.user_id]
        return dict.fromkeys(own, 0) | await self._database.read(crons.count_by_assistant, own)

    async def sharers(self, found: Iterable[Assistant]) -> dict[str, str]:
        """Gives the owner's email by assistant id, for those that are shared with some users or groups."""
        return await self._database.read(assistants.sharers_of, [each.assistant_id for each in found])

    async def can_share(self, principal: Principal) -> bool:
        return principal.claims is None and await self._database.read(
            grants.has_other_accounts, principal.user_id
        )

    async def recipients(self, principal: Principal, name: str) -> Recipients:
        found = await self._own_to_share(principal, name, "read", {})
        return await self._database.read(recipients_of, Subject.assistant(found.assistant_id))

    async def share(
        self, principal: Principal, name: str, emails: Collection[str], group_ids: Collection[str]
    ) -> Recipients:
        found = await self._own_to_share(principal, name, "update", {"metadata": {}})
        # An id goes before a name, so one that reads like a name could take the place of a recipient's agent.
        if not has_uuid(found):
            raise InvalidInputError("assistant_id", "only an assistant whose id is a UUID can be shared")
        subject, about = Subject.assistant(found.assistant_id), _about(found)
        return await set_recipients(
            self._database, principal, subject, emails, group_ids, "agent_shared", **about
        )

    async def create(
        self, principal: Principal, fields: Json, *, shared: bool = False, unique_name: bool = False
    ) -> Assistant:
        """Makes an assistant. With `if_exists: do_nothing` among the fields, a taken id gives that one."""
        assistant_id, reuses = (
            fields.get("assistant_id") or str(uuid4()),
            fields.get("if_exists") == "do_nothing",
        )
        value = {"config": {}, "context": {}, "metadata": {}, "name": "Untitled", **fields}
        value["assistant_id"] = assistant_id
        await self._authorizer.authorize(principal, "assistants", "create", value)
        if shared:
            await self._authorizer.authorize(principal, "server", "share_agent")
        if assistant_id in self._graphs.sources:
            raise InvalidInputError(
                "assistant_id", "that is the name of a graph, which has its own assistant"
            )
        blank = assistants.new(principal.user_id, "", "", assistant_id=assistant_id, is_shared=shared)
        new = self._changed(blank, value)
        await self._require_graph(principal, new.graph_id)

        def add(db: Connection) -> Assistant | None:
            if unique_name and assistants.is_name_taken(db, new.owner_id, new.name):
                raise ConflictError(f"name: '{new.name}' is taken.").coded("agent_name_taken", field="name")
            if (owner_id := assistants.owner_of(db, assistant_id)) and reuses:
                return None
            if owner_id not in (None, new.owner_id) and not assistants.find(db, new.owner_id, assistant_id):
                raise NotFoundError("Assistant", assistant_id)
            return assistants.add(db, new)

        if (added := await self._database.write(add)) and shared:
            _audit_sharing_with_everyone(principal, added)
        return added or await self.get(principal, assistant_id)

    async def update(
        self,
        principal: Principal,
        name: str,
        fields: Json,
        *,
        shared: bool | None = None,
        merge_context: bool = False,
    ) -> Assistant:
        """Stores changed fields as a new version. Metadata is merged key by key, and on request `context`."""
        found = await self.get(principal, name, "update", value := {"metadata": {}, **fields})
        if value.get("graph_id", found.graph_id) != found.graph_id:
            await self._require_graph(principal, value["graph_id"])
        if shared and not found.is_shared:
            await self._authorizer.authorize(principal, "server", "share_agent")

        def update(db: Connection) -> Assistant:
            current, changes = _lock(db, principal, found), dict(value)
            if merge_context:
                changes["context"] = {
                    k: v for k, v in (current.context | value["context"]).items() if v is not None
                }
            changed = self._changed(current, changes)
            return assistants.revise(db, changed if shared is None else replace(changed, is_shared=shared))

        updated = await self._database.write(update)
        if updated.is_shared != found.is_shared:
            _audit_sharing_with_everyone(principal, updated)
        return updated

    async def delete(self, principal: Principal, name: str, *, with_threads: bool = False) -> None:
        """Deletes an assistant, and on request the threads that last ran it. Its schedules are paused."""
        found, doomed = await self.get(principal, name, "delete", to_withdraw=True), []
        if with_threads:
            access = await self._authorizer.authorize(principal, "threads", "delete", {"thread_id": None})
            query = threads.matching(access, metadata={"assistant_id": found.assistant_id})
            doomed = await self._database.read(sql.page_as, Thread, query, Page("thread_id"))
        await self._database.write(lambda db: assistants.delete(db, _lock(db, principal, found)))
        await self._maintenance.delete(*doomed)

    async def versions(
        self, principal: Principal, name: str, metadata: Json | None, limit: int, offset: int
    ) -> list[Assistant]:
        """Lists the versions. Those whom a user shares it with get only the current one."""
        found = await self.get(principal, name)
        only_current = not found.is_shared and _changer_id(principal, found) != found.owner_id
        return await self._database.read(
            assistants.versions_of, found, metadata, limit, offset, only_current=only_current
        )

    async def return_to(self, principal: Principal, name: str, version: int) -> Assistant:
        found = await self.get(principal, name, "update", {"version": version, "metadata": {}})
        return await self._database.write(
            lambda db: assistants.return_to(db, _lock(db, principal, found), version)
        )

    async def drawing(self, principal: Principal, name: str, xray: int | bool) -> Json:
        async with self._graph(principal, await self.get(principal, name)) as graph:
            return await asyncio.to_thread(lambda: graph.get_graph(xray=xray).to_json())

    async def schemas(self, principal: Principal, name: str) -> Json:
        graph_id = (assistant := await self.get(principal, name)).graph_id
        async with self._graph(principal, assistant) as graph:
            return await asyncio.to_thread(schemas_of, graph, graph_id, self._graphs[graph_id].context_schema)

    async def input_schema(self, principal: Principal, assistant: Assistant) -> Json:
        async with self._graph(principal, assistant) as graph:
            return await asyncio.to_thread(graph.get_input_jsonschema)

    async def subgraphs(
        self, principal: Principal, name: str, namespace: str | None, *, recurse: bool
    ) -> Json:
        """Gives the schemas of each subgraph, by its namespace."""

        def describe(graph: Graph) -> Json:
            return {
                place: schemas_of(inner, inner.get_name(), Pregel.get_context_jsonschema)
                for place, inner in graph.get_subgraphs(namespace=namespace, recurse=recurse)
                if isinstance(inner, Pregel)
            }

        async with self._graph(principal, await self.get(principal, name)) as graph:
            return await asyncio.to_thread(describe, graph)

    async def _require_graph(self, principal: Principal, graph_id: str) -> None:
        """Raises unless the principal may have an assistant of their own for a graph."""
        own = assistants.new(principal.user_id, graph_id, graph_id)
        await self._authorizer.assistant(principal, own, is_official=False)

    async def _own_to_share(self, principal: Principal, name: str, action: Action, value: Json) -> Assistant:
        await self._authorizer.authorize(principal, "groups", "search")  # Sharing needs an account.
        found = await self.get(principal, name, action, value, to_withdraw=True)
        if found.owner_id != principal.user_id:
            raise assistants.not_yours(found)
        return found

    async def _authorize(
        self, principal: Principal, name: str, found: Assistant | None, action: Action, value: Json
    ) -> Assistant:
        """Asks about the assistant that a name found, or else about one that a handler may share by id."""
        value["assistant_id"] = assistant_id = found.assistant_id if found else name
        access = await self._authorizer.authorize(principal, "assistants", action, value)
        if found and (found.is_shared or found.owner_id != principal.user_id):
            return found  # Its owner has shared it, so no filter applies.
        owner_id = await self._authorizer.owner_of(access, "assistants", assistant_id)
        return found or await self._database.read(assistants.get, owner_id, name)

    async def _query(self, principal: Principal, filters: Json) -> sql.Query:
        value = filters | {"metadata": dict(filters.get("metadata") or {})}
        access = await self._authorizer.authorize(principal, "assistants", "search", value)
        # What a handler adds to empty metadata is meant for new rows, and would hide the graphs' own.
        metadata = filters.get("metadata") and value["metadata"]
        query = assistants.matching(
            access, graph_id=filters["graph_id"], name=filters.get("name"), metadata=metadata
        )
        if "agents" not in (permissions := await self._authorizer.permissions(principal)).allowed:
            return query
        return await self._database.read(_only_allowed, query, principal.user_id, permissions)

    def _changed(self, assistant: Assistant, value: Json) -> Assistant:
        changes = {name: value[name] for name in _FIELDS if name in value}
        assistant = replace(assistant, **changes | {"metadata": assistant.metadata | value["metadata"]})
        if assistant.graph_id not in self._graphs.sources:
            raise NotFoundError("Graph", assistant.graph_id)
        if options := assistant.config.get("configurable", {}) | assistant.context:
            self._graphs[assistant.graph_id].check_options(options)
        return assistant

    def _graph(self, principal: Principal, assistant: Assistant) -> AbstractAsyncContextManager[Graph]:
        config = self._graphs.config_for(principal, "")
        ours = config["configurable"] | {
            "assistant_id": assistant.assistant_id,
            "graph_id": assistant.graph_id,
        }
        config["configurable"] = without_reserved(assistant.config.get("configurable", {})) | ours
        return self._graphs.open(assistant.graph_id, "assistants.read", config, assistant.context)


def _find(db: Connection, user_id: str, name: str) -> tuple[Assistant | None, bool]:
    """Finds an assistant, and whether it is the server's or another admin's."""
    found = assistants.find(db, user_id, name)
    return found, bool(found and found.owner_id != user_id and assistants.is_official(db, found))


def _only_allowed(db: Connection, query: sql.Query, user_id: str, permissions: Permissions) -> sql.Query:
    """Narrows a query to what the user's groups allow. SQL cannot match their patterns, but has to page."""
    official = assistants.official_owners(db)
    allowed = [
        each.assistant_id
        for each in sql.all_as(Assistant, db.execute(query))
        if allows_assistant(permissions, user_id, each, is_official=each.owner_id in official)
    ]
    return assistants.among(query, allowed)


def _changer_id(principal: Principal, found: Assistant) -> str:
    """As whom the principal changes an assistant. Only an `Auth` handler lets a guest act for another."""
    is_up_to_handler = found.owner_id.startswith(GUEST_PREFIX) and not found.is_shared
    return found.owner_id if is_up_to_handler else principal.user_id


def _lock(db: Connection, principal: Principal, found: Assistant) -> Assistant:
    """Locks an assistant for a change. One that its owner has shared is still theirs alone to change."""
    return assistants.get_own(db, _changer_id(principal, found), found.assistant_id)


def _about(assistant: Assistant) -> dict[str, str]:
    return {"agent": assistant.name, "assistant_id": assistant.assistant_id}


def _audit_sharing_with_everyone(admin: Principal, assistant: Assistant) -> None:
    added, removed = (["everyone"], []) if assistant.is_shared else ([], ["everyone"])
    audit("agent_shared", **_about(assistant), added=added, removed=removed, by=admin.email)
