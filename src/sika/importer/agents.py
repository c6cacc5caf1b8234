"""Imports custom agents, from their folders and from the `agents` table."""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from sika.agent.context import parse_options
from sika.config.parsing import shallow_yaml
from sika.importer import files
from sika.importer.context import Context
from sika.importer.fields import JsonColumn, Text, derived_id, storable
from sika.importer.report import Outcome
from sika.importer.source import DEFAULT_USER, NO_USER, subfolders
from sika.runtime import wire
from sika.storage import assistants
from sika.storage.records import LEAD_GRAPH_ID, Json

# What DeerFlow calls its own agent, in one place or another.
_LEAD_NAMES = ("", "default", "__default__", "lead_agent", "lead-agent")
# The run option that each key of an agent's config becomes.
_OPTIONS = {"model": "model_name"} | {
    name: name for name in ("tool_groups", "skills", "model_settings", "thinking_enabled", "reasoning_effort")
}


class _Agent(BaseModel):
    model_config = ConfigDict(regex_engine="python-re")

    name: str = Field(pattern=r"\A[A-Za-z0-9-]{1,64}\Z")
    config: JsonColumn
    soul: Text | None = None


def import_agents(context: Context) -> None:
    found: dict[tuple[str, str], Callable[[], Json]] = {
        (user, folder.name): partial(_read_folder, folder)
        for user, home in context.source.user_folders.items()
        for folder in _agent_folders(context, user, home)
    }
    for row in context.source.database.rows("agents"):
        found[str(row.get("user_id") or DEFAULT_USER), str(row.get("name"))] = row.copy
    for (user, name), read in context.track(found.items(), description="agents"):
        context.agents.add((user, name.lower()))
        step = partial(_import, context, user, name, read)
        context.report.attempt("agents", f"Agent {name} of {context.name_of(user)}", step)


def assistant_id_of(context: Context, user: str, name: object) -> str:
    """Returns the assistant that a user meant by a name, even if it was not imported.

    The lead agent must not stand in for a missing one, since it may have more tools.
    """
    if (name := str(name or "").lower()) in _LEAD_NAMES:
        return context.target.lead_agent_id()
    is_everyones = (user, name) not in context.agents and (NO_USER, name) in context.agents
    return derived_id("agent", NO_USER if is_everyones else user, name)


def _agent_folders(context: Context, user: str, home: Path) -> list[Path]:
    """Lists the folders that define an agent. Others hold only what an agent has remembered."""
    try:
        folders = subfolders(home / "agents")
        return [f for f in folders if (f / "config.yaml").exists() or (f / "SOUL.md").exists()]
    except OSError as error:
        context.report.add_error("agents", f"The agents of {context.name_of(user)}", error)
        return []


def _read_folder(folder: Path) -> Json:
    config, soul = folder / "config.yaml", folder / "SOUL.md"
    return {
        "name": folder.name,
        "config": wire.plain(shallow_yaml().load(files.read_text(config))) if config.exists() else {},
        "soul": files.read_text(soul) if soul.exists() else None,
    }


def _import(context: Context, user: str, name: str, read: Callable[[], Json], notes: list[str]) -> Outcome:
    target, key = context.target, f"agent {user} {name.lower()}"
    if target.recorded(key) is not None:
        return Outcome.EARLIER
    owner_id, agent = context.owner_of(user), _Agent.model_validate(read())
    config = {key: value for key, value in agent.config.items() if value is not None}
    options = {option: config[field] for field, option in _OPTIONS.items() if field in config}
    options |= {"soul": agent.soul} if agent.soul else {}
    model = parse_options(options).model_name
    if model and model not in (each.name for each in target.settings.models):
        notes.append(f"its model `{model}` is not in the config")
    if unused := sorted(config.keys() - {*_OPTIONS, "name", "description"}):
        notes.append(f"Sika does not use {', '.join(unused)}")
    if (free_name := target.read(_free_name, owner_id, name)) != name:
        notes.append(f"the name is taken, so it is called {free_name}")
    new = assistants.new(
        owner_id,
        LEAD_GRAPH_ID,
        free_name,
        assistant_id=derived_id("agent", user, name.lower()),
        description=storable(str(config.get("description", "")))[:2000] or None,
        context=options,
        is_shared=user == NO_USER,
    )
    target.commit(key, lambda db: assistants.add(db, new))
    context.added[new.assistant_id] = owner_id
    return Outcome.IMPORTED


def _free_name(db: Connection, owner_id: str, wanted: str) -> str:
    def is_free(name: str) -> bool:
        # The API has a route of that name.
        return name != "check" and not assistants.is_name_taken(db, owner_id, name)

    numbered = (f"{wanted[:58]}-{number}" for number in itertools.count(2))
    return next(filter(is_free, itertools.chain([wanted], numbered)))
