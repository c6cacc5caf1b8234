"""Lists what a DeerFlow home holds that no part of the import takes."""

from collections.abc import Iterator

from sika.importer.source import NO_USER, Source, subfolders

_IMPORTED_TABLES = ("users", "threads_meta", "checkpoints", "writes", "feedback", "scheduled_tasks", "agents")
_BOOKKEEPING_TABLES = (
    "alembic_version", "store_migrations", "sqlite_sequence", "sqlite_stat1", "webhook_deliveries",
    "channel_oauth_states",
)  # fmt: skip
_TABLES = {
    "runs": "The token counts of past runs",
    "run_events": "The event log of past runs",
    "scheduled_task_runs": "The history of schedules",
    "channel_connections": "Links to chat platforms, which each user makes again",
    "channel_credentials": "Credentials for chat platforms",
    "channel_conversations": "Which conversation on a chat platform goes with which chat",
    "mcp_tasks": "Long tasks of MCP servers",
    "store": "Items in LangGraph's store",
}
# Imported, or else made anew from what is.
_KNOWN_FILES = ("agents", "threads", "skills", "memory.json", "skills_view", "data", "users")


def leftovers(source: Source) -> Iterator[str]:
    for table in source.database.tables:
        if table not in (*_IMPORTED_TABLES, *_BOOKKEEPING_TABLES) and (count := source.database.count(table)):
            yield f"{_TABLES.get(table, 'A table that Sika does not know')} (`{table}`, rows: {count})"
    listed = {row.get("thread_id") for row in source.database.rows("threads_meta")}
    if "checkpoints" in source.checkpoints.tables:
        saved = source.checkpoints.query("SELECT DISTINCT thread_id FROM checkpoints")
        for thread_id in sorted({str(row["thread_id"]) for row in saved} - listed):
            yield f"The checkpoints of {thread_id}, which DeerFlow does not list as a chat"
    for user, home in source.user_folders.items():
        others = [
            path
            for path in sorted(home.iterdir())
            if path.name not in _KNOWN_FILES
            and not path.name.startswith((".", "checkpoints.db") if user == NO_USER else ".")
            and path.suffix != ".lock"
        ]
        history = [path for path in [home / "skills" / "custom" / ".history"] if path.exists()]
        unlisted = [folder for folder in subfolders(home / "threads") if folder.name not in listed]
        yield from (str(path.relative_to(source.folder)) for path in (*others, *history, *unlisted))
