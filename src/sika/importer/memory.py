"""Imports what DeerFlow remembers of each user: facts, and summaries, which become facts."""

import json
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from sika.config.parsing import shallow_yaml
from sika.errors import SikaError
from sika.importer import files
from sika.importer.context import Context
from sika.importer.fields import Text, Time
from sika.importer.report import LeftOutError, Outcome
from sika.importer.source import subfolders
from sika.storage import memory
from sika.storage.records import MAX_FACT_CHARS, Fact, Json, now

_KIND = "memory facts"
# Front matter, a heading that repeats the start of the text, and the text.
_FACT_FILE = re.compile(r"\s*---\n(.*?)\n---\n\s*(?:# ([^\n]*))?(.*)", re.DOTALL)


class _Fact(BaseModel):
    id: str
    content: Text
    category: Text = "context"
    confidence: float = Field(default=1, ge=0, le=1)
    status: str = "active"
    is_summary: bool = False
    created_at: Time = Field(default=None, alias="createdAt")
    updated_at: Time = Field(default=None, alias="updatedAt")


def import_memory(context: Context) -> None:
    for user, home in context.track(context.source.user_folders.items(), description="memory"):
        # The surest come first, in case not all of them fit.
        found = sorted(_facts_in(context, user, home), key=lambda fact: -fact.confidence)
        known: dict[str, set[str]] = {}
        # In DeerFlow, summaries do not count towards the limit, so a full memory has them on top.
        limit = context.target.settings.memory.max_facts + sum(fact.is_summary for fact in found)
        for fact in found:
            name = f"Fact {fact.id} of {context.name_of(user)}"
            context.report.attempt(_KIND, name, partial(_import, context, user, fact, known, limit))


def _facts_in(context: Context, user: str, home: Path) -> list[_Fact]:
    """Reads the facts of all of a user's agents, since in Sika they share one memory."""

    def guarded(path: Path, read: Callable[[], list[Any]]) -> list[Any]:
        try:
            return read()
        except Exception as error:
            name = f"Memory of {context.name_of(user)} in {path.relative_to(home)}"
            context.report.add_error(_KIND, name, error)
            return []

    def validated(entry: Any) -> list[_Fact]:
        return [_Fact.model_validate(entry)]

    found = []
    for path in guarded(home / "agents", partial(_memory_files, home)):
        for entry in guarded(path, partial(_read_fact if path.suffix == ".md" else _read_json, path)):
            found += guarded(path, partial(validated, entry))
    return [fact for fact in found if fact.content.strip() and fact.status == "active"]


def _memory_files(home: Path) -> list[Path]:
    agents = subfolders(home / "agents")
    documents = [path for folder in (home, *agents) if (path := folder / "memory.json").exists()]
    buckets = [bucket for agent in agents for bucket in subfolders(agent / "facts")]
    return documents + [path for b in buckets for path in sorted(b.iterdir()) if path.suffix == ".md"]


def _read_fact(path: Path) -> list[Json]:
    if not (parts := _FACT_FILE.fullmatch(files.read_text(path))):
        raise SikaError("expected front matter between two `---` lines")
    fields = shallow_yaml(text_only=True).load(parts[1])
    return [{"id": path.stem, **fields, "content": parts[3].strip() or parts[2] or ""}]


def _read_json(path: Path) -> list[Json]:
    """Reads a memory.json. Older ones hold the facts too."""
    document = json.loads(files.read_text(path))
    agent = f"{path.parent.name}/" if path.parent.parent.name == "agents" else ""
    return [*_summaries(document, agent), *(document.get("facts") or ())]


def _summaries(document: Json, prefix: str) -> Iterator[Json]:
    for part in ("user", "history"):
        for name, entry in (document.get(part) or {}).items():
            said = {"content": entry.get("summary") or "", "createdAt": entry.get("updatedAt")}
            yield {"id": prefix + name, "category": name, "is_summary": True, **said}


def _import(
    context: Context, user: str, given: _Fact, known: dict[str, set[str]], limit: int, notes: list[str]
) -> Outcome:
    """`known` caches the texts that the owner has, so that a dry run counts as a real one does."""
    target, key = context.target, f"fact {user} {given.id}"
    if target.recorded(key) is not None:
        return Outcome.EARLIER
    if (owner_id := context.owner_of(user)) not in known:
        known[owner_id] = {fact.content.casefold() for fact in target.read(memory.of, owner_id).facts}
    if len(content := given.content.strip()) > MAX_FACT_CHARS:
        notes.append(f"it is cut to {MAX_FACT_CHARS} characters")
        content = content[:MAX_FACT_CHARS]
    if content.casefold() in known[owner_id]:
        target.commit(key)
    elif len(known[owner_id]) >= limit:
        raise LeftOutError(f"the memory is full, at {limit} facts (memory.max_facts)")
    else:
        made = given.created_at or now()
        times: Json = {"created_at": made, "updated_at": given.updated_at or made}
        fact = Fact(content, "import", given.category[:100], given.confidence, **times)
        target.commit(key, lambda db: memory.add(db, owner_id, fact, limit))
        known[owner_id].add(content.casefold())
    return Outcome.IMPORTED
