"""The schema. A change here needs a migration, and a test checks that the two agree."""

from sika.storage.tables import credentials, grants, groups, imports, shares  # noqa: F401
from sika.storage.tables.base import schema
from sika.storage.tables.core import (
    IS_ACTIVE,
    IS_RUNNING,
    assistant_versions,
    assistants,
    branches,
    channel_codes,
    channel_conversations,
    channel_exchanges,
    channel_links,
    channel_statuses,
    crons,
    feedback,
    jobs,
    login_attempts,
    messages,
    runs,
    started_calls,
    store_items,
    threads,
    tokens,
    users,
)
from sika.storage.tables.knowledge import (
    FULL_TEXT_INDEX,
    facts,
    indexed_files,
    memory_preferences,
    passages,
    project_members,
    projects,
    vectors,
)
from sika.storage.tables.spending import daily_usage

__all__ = [
    "FULL_TEXT_INDEX", "IS_ACTIVE", "IS_RUNNING", "assistant_versions", "assistants", "branches",
    "channel_codes", "channel_conversations", "channel_exchanges", "channel_links", "channel_statuses",
    "crons", "daily_usage", "facts", "feedback", "indexed_files", "jobs", "login_attempts",
    "memory_preferences", "messages", "passages", "project_members", "projects", "runs", "schema",
    "started_calls", "store_items", "threads", "tokens", "users", "vectors",
]  # fmt: skip
