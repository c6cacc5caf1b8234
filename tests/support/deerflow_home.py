"""Builds a home as DeerFlow 2 leaves one. LangGraph's own saver writes the checkpoints."""

import base64
import hashlib
import json
import sqlite3
import uuid
from typing import Annotated, TypedDict

import bcrypt
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph, add_messages

from sika.compat.langgraph import messages_reducer

MADE, CHANGED = "2026-03-01 08:00:00.000000", "2026-03-02 09:30:00.000000"
_COLUMNS = {
    "users": "id email password_hash system_role created_at oauth_provider oauth_id",
    "threads_meta": "thread_id assistant_id user_id display_name metadata_json created_at updated_at",
    "runs": "run_id thread_id user_id status model_name created_at updated_at",
    "feedback": "feedback_id run_id thread_id user_id rating comment created_at",
    "agents": "id user_id name config soul",
    "scheduled_tasks": "id user_id thread_id context_mode assistant_id title prompt schedule_type "
    "schedule_spec timezone status overlap_policy created_at",
    "channel_connections": "id owner_user_id provider",
}
_MESSAGES = {
    "full": Annotated[list, add_messages],
    "delta": Annotated[list, DeltaChannel(messages_reducer, snapshot_frequency=5)],
}


def hashed(password, version="$dfv2$"):
    secret = password.encode()
    secret = base64.b64encode(hashlib.sha256(secret).digest()) if version == "$dfv2$" else secret[:72]
    return version + bcrypt.hashpw(secret, bcrypt.gensalt(4)).decode()


def tool_use(name, result, **arguments):
    call = {"name": name, "args": arguments, "id": f"call_{uuid.uuid4().hex}"}
    return AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id=call["id"], name=name)


def reminders():
    hidden = {"hide_from_ui": True}
    return (
        SystemMessage("<system-reminder>A Sunday</system-reminder>", additional_kwargs=hidden),
        HumanMessage("<memory>Likes tea</memory>", additional_kwargs=hidden),
    )


class DeerFlowHome:
    """Until `close`, its rows are in the write-ahead log alone, as when DeerFlow runs or was killed."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "data").mkdir(parents=True)
        self.db = sqlite3.connect(folder / "data/deerflow.db", check_same_thread=False, isolation_level=None)
        self.db.executescript("PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0; PRAGMA synchronous=OFF")
        for table, columns in _COLUMNS.items():
            self.db.execute(f"CREATE TABLE {table} ({', '.join(columns.split())})")
        self.saver = SqliteSaver(self.db)
        self.saver.setup()

    def close(self):
        self.db.close()

    def add(self, table, **row):
        values = [json.dumps(value) if isinstance(value, dict) else value for value in row.values()]
        self.db.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", values
        )

    def write(self, path, content):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return file

    def user(self, password_hash=None, role="user", email=None, **more):
        user_id = str(uuid.uuid4())
        row = {"email": email or self.email(user_id), "password_hash": password_hash, "system_role": role}
        self.add("users", id=user_id, created_at=MADE, **row, **more)
        return user_id

    @staticmethod
    def email(user_id):
        return f"{user_id[:8]}@example.com"

    def chat(self, user_id, title="A chat", *, mode="full", **metadata):
        thread_id = str(uuid.uuid4())
        row = {"user_id": user_id, "display_name": title, "metadata_json": metadata}
        self.add("threads_meta", thread_id=thread_id, created_at=MADE, updated_at=CHANGED, **row)
        return SourceChat(self, user_id, thread_id, mode)

    def fact(self, user_id, text, agent="__default__", confidence=0.9):
        name = f"fact_{uuid.uuid4().hex[:8]}"
        fields = f"id: {name}\ncategory: habit\nconfidence: {confidence}\ncreatedAt: '2026-02-01T10:00:00Z'"
        path = f"users/{user_id}/agents/{agent}/facts/{name[5:7]}/{name}.md"
        self.write(path, f"---\n{fields}\nsource:\n  type: manual\n---\n\n# {text[:10]}\n\n{text}\n")

    def skill(self, user_id, name):
        text = f"---\nname: {name}\ndescription: What {name} is for.\n---\nDo it well.\n"
        return self.write(f"users/{user_id}/skills/custom/{name}/SKILL.md", text).parent

    def schedule(self, user_id, title, **changes):
        row = {
            "id": f"task-{title}-{user_id}", "user_id": user_id, "title": title, "prompt": f"Do {title}.",
            "context_mode": "fresh_thread_per_run", "assistant_id": "lead_agent", "schedule_type": "cron",
            "schedule_spec": {"cron": "0 9 29 2 *"}, "timezone": "Asia/Shanghai", "status": "enabled",
            "overlap_policy": "skip", "created_at": MADE,
        }  # fmt: skip
        self.add("scheduled_tasks", **row | changes)

    def fingerprint(self):
        """Every name in the home, with its time of change, and each file's content."""
        return {
            path: (path.lstat().st_mtime_ns, path.name.endswith("-shm") or _content(path))
            for path in self.folder.rglob("*")
        }


def _content(path):
    # Closing a file drops this process's SQLite locks on it, which nothing here relies on.
    return path.is_file() and hashlib.sha256(path.read_bytes()).digest()


class SourceChat:
    def __init__(self, home, user_id, thread_id, mode):
        self.home, self.user_id, self.id = home, user_id, thread_id
        fields = {"messages": _MESSAGES[mode], "artifacts": list, "summary_text": str}
        graph = StateGraph(TypedDict("State", fields)).add_node("model", lambda _, runtime: runtime.context)
        self._graph = graph.add_edge(START, "model").compile(checkpointer=home.saver)
        self._config = {"configurable": {"thread_id": thread_id}}

    def turn(self, question, *replies, before=(), extra=None, values=None, at=None):
        """Runs a turn, from the checkpoint `at` if one is given, and returns its run's id."""
        run_id = str(uuid.uuid4())
        noted = {"run_id": run_id, "timestamp": "2026-03-02T09:00:00+00:00", **(extra or {})}
        asked = HumanMessage(question, additional_kwargs=noted, id=f"{uuid.uuid4()}__user")
        answers = [AIMessage(reply) if isinstance(reply, str) else reply for reply in replies]
        for message in (*before, *answers):
            message.id = message.id or str(uuid.uuid4())
        update = {"messages": answers, **(values or {})}
        self._graph.invoke({"messages": [*before, asked]}, at or self._config, context=update)
        times = {"created_at": "2026-03-02 08:59:59", "updated_at": "2026-03-02 09:01:00"}
        self.home.add(
            "runs", run_id=run_id, thread_id=self.id, status="success", model_name="scripted", **times
        )
        return run_id

    def state(self):
        return self._graph.get_state(self._config)

    def file(self, path, content):
        return self.home.write(f"users/{self.user_id}/threads/{self.id}/user-data/{path}", content)
