"""Gives a run its project, and a search over what the user has said and stored."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from posixpath import basename
from urllib.parse import quote

from langchain.tools.tool_node import ToolCallRequest
from sqlalchemy import Connection

from sika.agent.context import KNOWLEDGE, PERMISSIONS, Knowledge, knowledge, run_context
from sika.agent.middleware.base import (
    ContextSource,
    Offering,
    ToolHandler,
    ToolResult,
)
from sika.agent.tools.definitions import as_tool
from sika.auth.permissions import Permissions
from sika.auth.principal import Principal
from sika.config.settings import Settings
from sika.extensions.skills.personal import UserSkills
from sika.knowledge.search import Query, Result, Searcher
from sika.storage import memory, projects, threads
from sika.storage.access import AccessFilter
from sika.storage.database import Database
from sika.storage.records import GUEST_PREFIX, Project
from sika.storage.skills import switches_of
from sika.workspace.paths import PROJECT

_RESULTS = 8
_RESULTS_FROM_CHATS = 3  # in a project, whose files have the other places
_PROJECT = f"""\
The project's files are in {PROJECT}, read-only. Look there before you answer: search_knowledge finds \
passages, and read_file reads on. Cite what you use as a link, such as \
[plan.pdf, p. 3]({PROJECT}/plan.pdf#page=3)."""


class LoadKnowledge(ContextSource):
    """Reads the project and the actor's memory, skills and rights at each call, so changes hold at once."""

    def __init__(self, database: Database, settings: Settings, user_skills: UserSkills) -> None:
        self._user_skills = user_skills
        self._database = database
        self._settings = settings.memory
        self._roles = settings.authorization

    def instructions(self, tools: Collection[str]) -> str | None:
        if not (project := knowledge().project):
            return None
        parts = [f"# Project: {project.name}", _PROJECT if "read_file" in tools else "", project.instructions]
        return "\n".join(filter(None, parts))

    async def awrap_tool_call(self, request: ToolCallRequest, handler: ToolHandler) -> ToolResult:
        async with self.loaded():
            return await handler(request)

    @asynccontextmanager
    async def loaded(self) -> AsyncIterator[None]:
        """The loop enters this for a call of the model, since the permissions decide which model that is."""
        run = run_context()

        def read(db: Connection) -> tuple[Knowledge, Permissions]:
            actor = Principal.load(db, run.actor_id).account
            known = self._read(db, run.thread_id, run.actor_id)
            switches = switches_of(db, run.actor_id)
            if switches or self._user_skills.path_of(run.actor_id).exists():
                known = replace(known, skill_switches=switches)
            return known, Permissions.load(db, actor, self._roles)

        known, allowed = await self._database.lookup(read)
        of_knowledge, of_permissions = KNOWLEDGE.set(known), PERMISSIONS.set(allowed)
        try:
            yield
        finally:
            KNOWLEDGE.reset(of_knowledge)
            PERMISSIONS.reset(of_permissions)

    def _read(self, db: Connection, thread_id: str, actor_id: str) -> Knowledge:
        if not (thread := threads.by_id(db, thread_id)):
            return Knowledge()
        project_id = thread.metadata.get("project_id")
        project = projects.find(db, actor_id, project_id) if isinstance(project_id, str) else None
        # An `Auth` handler can let other guests read a guest's thread at any time.
        is_shared = thread.metadata.get("shared") is True or actor_id.startswith(GUEST_PREFIX)
        if is_shared or thread.is_temporary or thread.owner_id != actor_id:
            return Knowledge(project)
        remembered = memory.of(db, actor_id) if self._settings.enabled else None
        return Knowledge(project, True, remembered if remembered and remembered.is_enabled else None)


class SearchKnowledge(Offering):
    def __init__(self, database: Database, searcher: Searcher) -> None:
        self._database = database
        self._searcher = searcher
        super().__init__(as_tool(self.search_knowledge))

    def is_offered(self) -> bool:
        groups = run_context().options.tool_groups
        return (knowledge().is_private or bool(knowledge().project)) and (
            groups is None or "file:read" in groups
        )

    async def search_knowledge(self, query: str) -> str:
        """Search the user's earlier chats and project files."""
        known = knowledge()
        if known.project:
            # Ranked together, earlier questions and answers would crowd out the files that they are about.
            files = await self._search(query, [known.project], with_threads=False)
            chats = await self._search(query, [], with_threads=known.is_private)
            from_chats = chats[: max(_RESULTS_FROM_CHATS, _RESULTS - len(files))]
            results = files[: _RESULTS - len(from_chats)] + from_chats
        else:  # The tool is offered, so the thread is private.
            readable = await self._database.read(projects.readable, run_context().actor_id)
            results = await self._search(query, readable, with_threads=True)
        return (
            "\n\n".join(f"{_source(result)}\n{result.passage}" for result in results) or "Nothing was found."
        )

    async def _search(self, text: str, within: Sequence[Project], *, with_threads: bool) -> list[Result]:
        access = AccessFilter(run_context().actor_id)
        return await self._searcher.search(
            Query(text, access, with_threads, within, _RESULTS, every_passage_of_files=True)
        )


def _source(result: Result) -> str:
    """Names where a passage comes from. A file that this thread can open is given as a link to cite."""
    page, project = f", p. {result.page}" if result.page else "", knowledge().project
    place = "project" if result.project_id else "chat"
    place = f"the {place} {result.title!r}" if result.title else f"a {place}"
    if not result.path:
        return f"From {place}:"
    if result.thread_id == run_context().thread_id or (project and result.project_id == project.project_id):
        anchor = f"#page={result.page}" if result.page else ""
        # Only what would end a link is escaped, so that the path still reads as the file's.
        target = "".join(
            quote(character) if character in " ()#%<>" else character for character in result.path
        )
        return f"From [{basename(result.path)}{page}]({target}{anchor}):"
    return f"From {basename(result.path)}{page}, in {place}:"
