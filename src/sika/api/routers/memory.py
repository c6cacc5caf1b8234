"""The caller's memory, under DeerFlow's routes and in the form of its export file."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from itertools import chain
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, StringConstraints
from pydantic.alias_generators import to_camel

from sika.api.dependencies import Caller, Sika
from sika.api.routing import new_router
from sika.api.schemas.common import Body
from sika.config.settings import MemorySettings
from sika.storage.records import MAX_FACT_CHARS, Fact, Json, Memory

router = new_router("memory", "/memory")

_Content = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_FACT_CHARS)]
_Label = Annotated[str, Field(max_length=100)]
_Confidence = Annotated[float, Field(ge=0, le=1)]
_Instructions = Annotated[str, Field(max_length=8000)]
# DeerFlow keeps a summary under each of these. Here each becomes a fact.
_SUMMARIES = {
    "user": ("workContext", "personalContext", "topOfMind"),
    "history": ("recentMonths", "earlierContext", "longTermBackground"),
}


class _CamelCase(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class NewFact(Body):
    content: _Content
    category: _Label = "context"
    confidence: _Confidence = 1
    source: _Label = Field(default="manual", description="Where it came from, for a fact that is put back.")


class FactChanges(Body):
    content: _Content | None = None
    category: _Label | None = None
    confidence: _Confidence | None = None
    source: _Label | None = None


class MemoryPreferences(Body):
    enabled: bool | None = None
    instructions: _Instructions | None = None


class FactOut(_CamelCase):
    id: str
    content: str
    category: str
    confidence: float
    source: str = Field(description="The id of the thread that it was learned in, `manual` or `import`.")
    created_at: datetime
    updated_at: datetime


class Summary(_CamelCase):
    summary: str = Field(default="", max_length=MAX_FACT_CHARS)
    updated_at: str = ""


class MemoryOut(_CamelCase):
    version: str = "1.0"
    last_updated: str
    enabled: bool
    instructions: str
    user: dict[str, Summary] = Field(description="Always blank; for DeerFlow's clients.")
    history: dict[str, Summary] = Field(description="Always blank; for DeerFlow's clients.")
    facts: list[FactOut]


class ImportedFact(_CamelCase):
    content: _Content
    category: _Label = "context"
    confidence: _Confidence = 1
    source: _Label | Json = "import"
    created_at: str = ""


class MemoryFile(_CamelCase):
    """What `GET /api/memory/export` gives, here or in DeerFlow. Other keys are passed over."""

    instructions: _Instructions | None = None
    user: dict[_Label, Summary] = {}
    history: dict[_Label, Summary] = {}
    facts: list[ImportedFact]


def _shown(memory: Memory) -> MemoryOut:
    blank = {part: dict.fromkeys(names, Summary()) for part, names in _SUMMARIES.items()}
    facts = [
        FactOut(id=f.fact_id, **{name: getattr(f, name) for name in FactOut.model_fields if name != "id"})
        for f in memory.facts
    ]
    latest = facts[0].updated_at.isoformat() if facts else ""
    return MemoryOut(
        last_updated=latest,
        enabled=memory.is_enabled,
        instructions=memory.instructions,
        facts=facts,
        user=blank["user"],
        history=blank["history"],
    )


def _imported(given: ImportedFact) -> Fact:
    source = given.source if isinstance(given.source, str) else "import"
    fact = Fact(given.content, source, given.category, given.confidence)
    with suppress(ValueError, OverflowError):  # DeerFlow may leave the date blank.
        made = datetime.fromisoformat(given.created_at).astimezone(UTC)
        return replace(fact, created_at=made, updated_at=made)
    return fact


def _config(settings: MemorySettings) -> Json:
    own = settings.model_dump(include={"max_facts", "max_injection_tokens", "token_counting"})
    return settings.model_dump(include={"enabled", "injection_enabled"}) | {
        "mode": "tool",
        "backend_config": own,
    }


@router.get("")
@router.get("/export")
@router.post("/reload")
async def get_memory(caller: Caller, sika: Sika) -> MemoryOut:
    return _shown(await sika.memory.get(caller))


@router.patch("")
async def set_memory_preferences(body: MemoryPreferences, caller: Caller, sika: Sika) -> MemoryOut:
    """Sets the personal instructions, or switches the memory on or off. What it holds is kept either way."""
    changes = {"is_enabled": body.enabled, "instructions": body.instructions}
    return _shown(
        await sika.memory.set_preferences(caller, **{k: v for k, v in changes.items() if v is not None})
    )


@router.delete("")
async def clear_memory(caller: Caller, sika: Sika) -> MemoryOut:
    """Forgets every fact."""
    return _shown(await sika.memory.replace(caller, []))


@router.post("/import")
async def import_memory(body: MemoryFile, caller: Caller, sika: Sika) -> MemoryOut:
    """Replaces all facts with those of an export."""
    summaries = {name: each.summary.strip() for name, each in (body.user | body.history).items()}
    facts = [
        *(Fact(text, "import", name) for name, text in summaries.items() if text),
        *map(_imported, body.facts),
    ]
    preferences = body.model_dump(include={"instructions"}, exclude_none=True)
    # In DeerFlow, summaries do not count towards the limit, so a full memory has them on top.
    extra = len({fact.category for fact in facts}.intersection(chain(*_SUMMARIES.values())))
    return _shown(await sika.memory.replace(caller, facts, over_limit=extra, **preferences))


@router.post("/facts")
async def add_fact(body: NewFact, caller: Caller, sika: Sika) -> MemoryOut:
    return _shown(await sika.memory.add(caller, Fact(**body.model_dump())))


@router.patch("/facts/{fact_id}")
async def change_fact(fact_id: str, body: FactChanges, caller: Caller, sika: Sika) -> MemoryOut:
    return _shown(await sika.memory.change(caller, fact_id, **body.model_dump(exclude_none=True)))


@router.delete("/facts/{fact_id}")
async def delete_fact(fact_id: str, caller: Caller, sika: Sika) -> MemoryOut:
    return _shown(await sika.memory.delete(caller, fact_id))


@router.get("/config")
async def get_memory_config(_: Caller, sika: Sika) -> Json:
    return _config(sika.config.settings.memory)


@router.get("/status")
async def get_memory_status(caller: Caller, sika: Sika) -> dict[str, Json | MemoryOut]:
    return {"config": _config(sika.config.settings.memory), "data": _shown(await sika.memory.get(caller))}
