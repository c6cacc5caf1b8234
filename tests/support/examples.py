"""A request that succeeds for each operation of the API, and the things that those requests name.

A value such as `{thread_id}` stands for the attribute of `Things` with that name.
"""

import uuid
from functools import cached_property

from support import documents
from support.extensions import skill_text, zipped
from support.mcp_oauth import Tracker
from support.platforms.telegram import TOKEN
from support.scripted_model import Reply
from support.server import PASSWORD

AUTH = "/api/v1/auth"
THREAD = "/api/threads/{thread_id}"
PROJECT = "/api/projects/{project_id}"
SHARE = "/api/shares/{share_id}"
RUN = THREAD + "/runs/{run_id}"

CALL = {"id": "call_1", "name": "add", "args": {"a": 1, "b": 2}, "type": "tool_call"}
FILES = {"files": [{"filename": "notes.txt", "size": 6}]}
VALUES = {
    "messages": [
        {"role": "user", "content": [{"type": "text", "text": "Add."}], "name": "ada"},
        {"type": "ai", "content": "", "tool_calls": [CALL], "response_metadata": {"model_name": "scripted"}},
        {"type": "tool", "content": "3", "tool_call_id": "call_1", "status": "success", "artifact": {}},
        {"type": "human", "content": "Thanks.", "id": "{new}", "additional_kwargs": FILES},
    ],
    "title": "Sums",
    "todos": [{"content": "Add.", "status": "pending"}],
    "artifacts": ["/mnt/user-data/outputs/sum.txt"],
}
OPTIONS = {"model_name": "scripted", "soul": "Be brief.", "model_settings": {"temperature": 1}, "skills": []}
CONFIG = {"configurable": {"is_plan_mode": True}, "tags": ["a"], "metadata": {"a": 1}, "recursion_limit": 50}
CHECKPOINT = {"checkpoint_id": "{checkpoint_id}", "checkpoint_ns": ""}
START = {"input": VALUES, "config": CONFIG, "context": OPTIONS, "metadata": {"a": 1}}
CRON = START | {"schedule": "0 0 1 1 *", "timezone": "Europe/Berlin", "end_time": "2999-01-01T00:00:00Z"}
MODEL = {"provider": "compatible", "model": "second", "api_key": "sk-typed-in"}
MCP_SERVER = {"type": "http", "url": "", "headers": {"a": "b"}, "enabled": False, "tool_call_timeout": 5}
BUDGET = {"group_id": "{empty_group_id}", "is_shared": True, "unit": "USD", "amount": 5, "period": "day"}
LOGIN = {"username": "{email}", "password": PASSWORD}
PARTS = [
    {"type": "text", "text": "Add."},
    {"type": "file", "file": {"filename": "a.txt", "file_data": "data:text/plain;base64,SGku"}},
]
COMPLETION = {
    "model": "lead_agent",
    "messages": [{"role": "assistant", "content": "Hello."}, {"role": "user", "content": PARTS}],
    "metadata": {"thread_id": "{new}", "a": "1"},
    "context": OPTIONS,
}
TOOL_ARGUMENTS = {"message": "Add.", "thread_id": "{new}", "files": [{"name": "a.txt", "base64": "SGku"}]}
A2A_PARTS = [{"kind": "text", "text": "Add."}, {"kind": "data", "data": {"a": 1}}]
A2A_MESSAGE = {"role": "user", "messageId": "{new}", "contextId": "{new}", "parts": A2A_PARTS}


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


# An operation gets those of the parameters and body fields that it has.
BY_NAME = {
    **{name: f"{{{name}}}" for name in ("thread_id", "run_id", "checkpoint_id", "assistant_id", "cron_id")},
    **{name: f"{{{name}}}" for name in ("feedback_id", "agent_name", "token_id", "user_id", "connection_id")},
    "project_id": "{project_id}",
    "group_id": "{group_id}",
    "skill_id": "{skill_id}",
    "fact_id": "{fact_id}",
    "share_id": "{share_id}",
    "budget_id": "{budget_id}",
    "filename": "{filename}",
    "path": "{path}",
    "provider": "telegram",
    "namespace": ["notes", "old"],
    "namespace_prefix": ["notes"],
    "key": "{key}",
    "value": {"a": 1},
    "filter": {"a": {"$gte": 1}},
    "metadata": {"a": 1},
    "config": CONFIG,
    "context": OPTIONS,
    "input": VALUES,
    "graph_id": "lead_agent",
    "rating": 1,
    "version": 1,
    "enabled": True,
    "last-event-id": "0",
}
# What takes the place of that. For a body, it is the whole of it.
BY_OPERATION = {
    "POST /api/threads": {
        "body": {
            "thread_id": "{new}",
            "metadata": {"graph_id": "lead_agent"},
            "ttl": {"ttl": 60},
            "supersteps": [
                {"updates": [{"values": VALUES, "as_node": "__start__"}]},
                {"updates": [{"command": {"update": {"title": "New"}, "goto": "model"}, "as_node": "tools"}]},
            ],
        }
    },
    "POST /api/threads/search": {
        "body": {"values": {"title": "Sums"}, "extract": {"a": "values.messages[0]"}}
    },
    "POST /api/threads/prune": {"body": {"thread_ids": ["{thread_id}"], "strategy": "keep_latest"}},
    f"POST {THREAD}/state": {"body": {"values": VALUES, "as_node": "model", "checkpoint": CHECKPOINT}},
    f"POST {THREAD}/state/checkpoint": {"body": {"checkpoint": CHECKPOINT}},
    f"POST {THREAD}/branches/switch": {"body": {"message_id": "{message_id}"}},
    f"GET {THREAD}/history": {"query": {"limit": 2}},
    f"POST {THREAD}/history": {"body": {"before": CHECKPOINT, "metadata": {"step": 1}}},
    f"POST {THREAD}/runs": {"body": START | {"multitask_strategy": "interrupt"}},
    f"POST {THREAD}/runs/stream": {"body": START | {"checkpoint": CHECKPOINT, "stream_mode": ["debug"]}},
    f"POST {THREAD}/runs/wait": {
        "path": {"thread_id": "{paused_thread_id}"},
        "body": {"command": {"resume": "Yes.", "update": {"title": "Asked"}}},
    },
    f"POST {THREAD}/commands": {"body": {"id": 1, "method": "run.start", "params": START}},
    f"POST {THREAD}/stream/events": {"body": {"channels": ["values", "messages"], "namespaces": [[]]}},
    f"POST {THREAD}/uploads": {"body": {"files": [["{filename}", "Notes."]]}},
    f"GET {THREAD}/archives/{{path}}": {"path": {"path": "{folder}"}},
    f"GET {THREAD}/previews/sheets/{{path}}": {"path": {"path": "{workbook_path}"}},
    **{
        f"GET {THREAD}/previews/{view}/{{path}}": {"path": {"path": "{pdf_path}"}}
        for view in ("text", "pages", "page")
    },
    "POST /v1/chat/completions": {"body": COMPLETION},
    "POST /api/mcp": {"body": rpc("tools/call", name="lead_agent", arguments=TOOL_ARGUMENTS)},
    "POST /api/a2a/{assistant_id}": {"body": rpc("message/send", message=A2A_MESSAGE)},
    "GET /api/downloads/{name}": {"path": {"name": "a.txt"}, "query": {"token": "{download_token}"}},
    "POST /api/search": {"body": {"query": "Add."}},
    "POST /api/memory/facts": {"body": {"content": "{new}"}},
    "POST /api/memory/import": {
        "body": {"facts": [{"content": "A fact.", "createdAt": "2026-01-01T00:00:00Z"}]}
    },
    "POST /api/groups": {"body": {"name": "{new}", "allowed": {"tools": ["add"]}, "sign_on_values": ["a"]}},
    "PATCH /api/groups/{group_id}": {"body": {"name": "{new}", "member_ids": ["{user_id}"]}},
    "POST /api/budgets": {"body": BUDGET},
    "PUT /api/budgets/{budget_id}": {"body": BUDGET},
    "POST /api/projects": {"body": {"name": "New"}},
    f"POST {PROJECT}/members": {"body": {"email": "{email}", "role": "editor"}},
    f"POST {PROJECT}/uploads": {"body": {"files": [["a.txt", "Notes."]]}},
    f"DELETE {PROJECT}/uploads/{{filename}}": {"path": {"filename": "{project_filename}"}},
    **{
        f"{method} {PROJECT}/{view}/{{path}}": {
            "path": {"path": "{project_workbook}" if "sheets" in view else "{project_pdf}"}
        }
        for method, view in [
            ("GET", "artifacts"),
            ("POST", "previews/frame"),
            *(("GET", f"previews/{v}") for v in ("text", "sheets", "pages", "page")),
        ]
    },
    **{
        f"GET {SHARE}/{view}/{{path}}": {
            "path": {"path": f"mnt/user-data/outputs/a.{'xlsx' if 'sheets' in view else 'pdf'}"}
        }
        for view in ("artifacts", *(f"previews/{v}" for v in ("text", "sheets", "pages", "page")))
    },
    "PUT /api/config/sharing": {"body": {"allow_public_links": False}},
    f"POST {THREAD}/suggestions": {"body": {"messages": [{"role": "user", "content": "Hi."}]}},
    f"POST {RUN}/cancel": {"path": {"run_id": "{waiting_run_id}"}},
    f"DELETE {RUN}/feedback": {"path": {"run_id": "{rated_run_id}"}},
    **{f"POST /api/runs{how}": {"body": START} for how in ("", "/stream", "/wait")},
    "POST /api/runs/batch": {"body": [START | {"threadId": "{new}", "ifNotExists": "create"}]},
    "POST /api/runs/cancel": {"body": {"thread_id": "{thread_id}", "run_ids": ["{waiting_run_id}"]}},
    "POST /api/runs/crons": {"body": CRON},
    "POST /api/runs/crons/preview": {"body": {"schedule": "@daily", "timezone": "Europe/Berlin"}},
    f"POST {THREAD}/runs/crons": {"body": CRON},
    "PATCH /api/runs/crons/{cron_id}": {"body": CRON},
    "GET /api/store/items": {"query": {"namespace": "notes.old"}},
    "POST /api/assistants": {"body": {"graph_id": "lead_agent", "config": CONFIG, "context": OPTIONS}},
    "GET /api/assistants/{assistant_id}/subgraphs/{namespace}": {"path": {"namespace": "tools"}},
    "POST /api/agents": {"body": {"name": "{new}", "model": "scripted", "tool_groups": ["web"]}},
    "GET /api/agents/check": {"query": {"name": "{agent_name}"}},
    "GET /api/models/{name}": {"path": {"name": "scripted"}},
    "POST /api/config/models": {"body": MODEL},
    "POST /api/config/models/available": {"body": {"provider": "compatible"}},
    "POST /api/config/models/test": {"body": MODEL | {"name": "{model}"}},
    "POST /api/config/models/{name}/default": {"path": {"name": "{model}"}},
    "PUT /api/config/models/{name}": {"path": {"name": "{model}"}, "body": MODEL},
    "DELETE /api/config/models/{name}": {"path": {"name": "{model}"}},
    "POST /api/skills/install": {"body": {"thread_id": "{thread_id}", "path": "{skill_path}"}},
    "POST /api/skills/upload": {"body": {"files": [["new.skill", "{archive}"]]}},
    "PUT /api/skills/custom/{name}": {"path": {"name": "notes"}, "body": {"content": skill_text("notes")}},
    **{
        f"{route}/{{name}}": {"path": {"name": "{skill}"}}
        for route in (
            "GET /api/skills",
            "PUT /api/skills",
            "GET /api/skills/custom",
            "DELETE /api/skills/custom",
        )
    },
    "POST /api/user-skills": {"body": {"content": "{new_skill_text}"}},
    "POST /api/user-skills/install": {"body": {"thread_id": "{thread_id}", "path": "{skill_path}"}},
    "POST /api/user-skills/upload": {"body": {"files": [["new.skill", "{archive}"]]}},
    "PUT /api/user-skills/{skill_id}": {"body": {"content": "{own_skill_text}"}},
    **{
        f"PUT /api/{subject}/recipients": {"body": {"emails": ["{email}"], "group_ids": ["{group_id}"]}}
        for subject in ("user-skills/{skill_id}", "assistants/{assistant_id}")
    },
    "PUT /api/mcp/config": {"body": {"mcp_servers": {"tools": MCP_SERVER}}},
    "PATCH /api/mcp/config": {"body": {"server_name": "{mcp_server}", "enabled": False}},
    "POST /api/connections/{name}/authorize": {"path": {"name": "{oauth_server}"}, "body": {"next": "/"}},
    "PUT /api/connections/{name}": {
        "path": {"name": "{keyed_server}"},
        "body": {"headers": {"Authorization": "{mcp_key}"}},
    },
    "DELETE /api/connections/{name}": {"path": {"name": "{connected_server}"}},
    "POST /api/channels/{name}/restart": {"path": {"name": "{channel}"}},
    "POST /api/channels/{provider}/connect": {"path": {"provider": "{channel}"}},
    "POST /api/channels/{provider}/runtime-config": {"body": {"values": {"bot_token": TOKEN}}},
    f"GET {AUTH}/oauth/{{provider}}": {"path": {"provider": "work"}},
    f"GET {AUTH}/callback/{{provider}}": {"path": {"provider": "work"}},
    f"POST {AUTH}/initialize": {"body": {"email": "{new_email}", "password": PASSWORD}},
    f"POST {AUTH}/register": {"body": {"email": "{new_email}", "password": PASSWORD}},
    f"POST {AUTH}/users": {"body": {"email": "{new_email}", "password": PASSWORD}},
    f"POST {AUTH}/users/{{user_id}}/transfer": {"body": {"to_user_id": "{heir_id}"}},
    f"POST {AUTH}/login/local": {"body": LOGIN},
    f"POST {AUTH}/token": {"body": LOGIN},
    f"POST {AUTH}/tokens": {"body": {"name": "new"}},
    # As another user, so that the admin's own credentials stay as they are.
    f"POST {AUTH}/logout": {"headers": {"Authorization": "{login}"}},
    f"POST {AUTH}/change-password": {
        "headers": {"Authorization": "{login}"},
        "body": {"current_password": PASSWORD, "new_password": PASSWORD},
    },
}


class Things:
    """Each is made when it is first named, and again once it has been forgotten."""

    def __init__(self, server, http, model):
        self._server, self._http, self._model = server, http, model

    def forget(self):
        for name in [name for name in vars(self) if not name.startswith("_")]:
            delattr(self, name)

    def _call(self, method, path, body=None, **more):
        response = self._http.request(method, path, json=body, **more)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json() if response.content else None

    def _new_thread(self, script):
        path = f"/api/threads/{(thread_id := self.new)}/runs/wait"
        self._call("POST", path, {"input": script.input, "if_not_exists": "create"})
        return thread_id

    def _upload(self, name, content, to=None):
        saved = self._call("POST", f"{to or self._thread}/uploads", files={"files": (name, content)})
        return saved["files"][0]["path"].removeprefix("/")

    @property
    def _thread(self):
        return f"/api/threads/{self.thread_id}"

    @property
    def new(self):
        return f"new-{uuid.uuid4().hex}"

    @property
    def new_email(self):
        return f"{self.new}@example.com"

    @cached_property
    def thread_id(self):
        return self._new_thread(self._model.script())

    @property
    def paused_thread_id(self):
        return self._new_thread(self._model.script(Reply(calls=[("ask", {"question": "Go on?"})]), "Done."))

    @cached_property
    def run_id(self):
        return self._call("GET", f"{self._thread}/runs?limit=1000")[-1]["run_id"]

    @cached_property
    def waiting_run_id(self):
        later = {"input": {"messages": ["Later."]}, "after_seconds": 3600, "multitask_strategy": "enqueue"}
        return self._call("POST", f"{self._thread}/runs", later)["run_id"]

    @cached_property
    def checkpoint_id(self):
        return self._call("GET", f"{self._thread}/state")["checkpoint_id"]

    @cached_property
    def heir_id(self):
        return self._call("POST", f"{AUTH}/users", {"email": self.new_email, "password": PASSWORD})["id"]

    @cached_property
    def group_id(self):
        return self._call("POST", "/api/groups", {"name": self.new})["group_id"]

    @property
    def empty_group_id(self):
        return self._call("POST", "/api/groups", {"name": self.new})["group_id"]

    @cached_property
    def budget_id(self):
        return self._call("POST", "/api/budgets", BUDGET | {"group_id": self.empty_group_id})["budget_id"]

    @cached_property
    def message_id(self):
        return self._call("GET", f"{self._thread}/messages")[0]["content"]["id"]

    @cached_property
    def feedback_id(self):
        return self._call("POST", f"{self._thread}/runs/{self.run_id}/feedback", {"rating": 1})["feedback_id"]

    @property
    def rated_run_id(self):
        return self.feedback_id and self.run_id

    @cached_property
    def path(self):
        return self._upload("notes.txt", b"Notes.")

    @property
    def folder(self):
        return self.path.rpartition("/")[0]

    @cached_property
    def pdf_path(self):
        return self._upload("notes.pdf", documents.pdf("Notes."))

    @cached_property
    def workbook_path(self):
        return self._upload("notes.xlsx", documents.xlsx([["Notes."]]))

    @property
    def filename(self):
        return self.path.rpartition("/")[2]

    @cached_property
    def fact_id(self):
        return self._call("POST", "/api/memory/facts", {"content": self.new})["facts"][0]["id"]

    @cached_property
    def project_id(self):
        return self._call("POST", "/api/projects", {"name": "Plans"})["project_id"]

    @cached_property
    def project_pdf(self):
        return self._upload("a.pdf", documents.pdf("Notes."), f"/api/projects/{self.project_id}")

    @cached_property
    def project_workbook(self):
        return self._upload("a.xlsx", documents.xlsx([["Notes."]]), f"/api/projects/{self.project_id}")

    @property
    def project_filename(self):
        return self.project_pdf.rpartition("/")[2]

    @cached_property
    def share_id(self):
        thread_id = self._new_thread(self._model.script())
        self._upload("a.txt", b"", thread := f"/api/threads/{thread_id}")  # That makes its folders.
        outputs = self._server.user_data(thread_id) / "outputs"
        (outputs / "a.pdf").write_bytes(documents.pdf("Notes."))
        (outputs / "a.xlsx").write_bytes(documents.xlsx([["Notes."]]))
        paths = ["../outputs/a.pdf", "../outputs/a.xlsx"]
        call = CALL | {"name": "present_files", "args": {"filepaths": paths}}
        said = [{"type": "ai", "content": "", "tool_calls": [call]}, VALUES["messages"][2]]
        self._call("POST", f"{thread}/state", {"values": {"messages": said}})
        return self._call("POST", f"{thread}/shares")["share_id"]

    @cached_property
    def download_token(self):
        self._upload("a.txt", b"", f"/api/threads/{(thread_id := self.new)}")  # That makes its folders.
        (self._server.user_data(thread_id) / "outputs/a.txt").write_text("Notes.")
        script = self._model.script(
            Reply(calls=[("present_files", {"filepaths": ["../outputs/a.txt"]})]), "Ok."
        )
        body = {"model": "lead_agent", "metadata": {"thread_id": thread_id}, **script.input}
        reply = self._call("POST", "/v1/chat/completions", body)["choices"][0]["message"]["content"]
        return reply.rpartition("token=")[2].removesuffix(")")

    @cached_property
    def cron_id(self):
        return self._call("POST", f"{self._thread}/runs/crons", {"schedule": CRON["schedule"]})["cron_id"]

    @cached_property
    def assistant_id(self):
        return self._call("POST", "/api/assistants", {"graph_id": "lead_agent"})["assistant_id"]

    @cached_property
    def agent_name(self):
        return self._call("POST", "/api/agents", {"name": self.new})["name"]

    @cached_property
    def key(self):
        item = {"namespace": BY_NAME["namespace"], "key": self.new, "value": BY_NAME["value"]}
        self._call("PUT", "/api/store/items", item)
        return item["key"]

    @cached_property
    def skill(self):
        self._call("PUT", f"/api/skills/custom/{(name := self.new)}", {"content": skill_text(name)})
        return name

    @property
    def new_skill_text(self):
        return skill_text(self.new)

    @cached_property
    def own_skill_text(self):
        return self.new_skill_text

    @cached_property
    def skill_id(self):
        return self._call("POST", "/api/user-skills", {"content": self.own_skill_text})["skill_id"]

    @property
    def archive(self):
        return zipped({"SKILL.md": skill_text(self.new)})

    @property
    def skill_path(self):
        return self._upload("new.skill", self.archive)

    @cached_property
    def model(self):
        return self._call("POST", "/api/config/models", MODEL | {"base_url": self._model.url})["name"]

    @cached_property
    def mcp_server(self):
        self._call(
            "PUT", "/api/mcp/config", {"mcp_servers": {"tools": MCP_SERVER | {"url": self._model.url}}}
        )
        return "tools"

    @cached_property
    def _tracker(self):
        return Tracker()

    def _personal_server(self, **entry):
        self._call("PUT", "/api/mcp/config", {"mcp_servers": {"own": {"url": self._tracker.url, **entry}}})
        return "own"

    @cached_property
    def oauth_server(self):
        return self._personal_server(user_auth="oauth")

    @cached_property
    def keyed_server(self):
        return self._personal_server(user_auth="headers", user_headers=["Authorization"])

    @property
    def mcp_key(self):
        return self._tracker.new_key("admin")

    @cached_property
    def connected_server(self):
        self._call(
            "PUT", f"/api/connections/{self.keyed_server}", {"headers": {"Authorization": self.mcp_key}}
        )
        return self.keyed_server

    @cached_property
    def channel(self):
        self._call("POST", "/api/channels/telegram/runtime-config", {"values": {"bot_token": TOKEN}})
        return "telegram"

    @cached_property
    def connection_id(self):
        name, owner_id = self.new, self._call("GET", f"{AUTH}/me")["id"]
        link = ("slack", name, name, "Ada", owner_id, "2026-01-01 00:00:00")
        self._server.sql(
            f"INSERT INTO channel_links (channel, sender_id, link_id, sender_name, owner_id, created_at) "
            f"VALUES {link}"
        )
        return name

    @cached_property
    def token_id(self):
        return self._call("POST", f"{AUTH}/tokens", {"name": "spare"})["id"]

    @cached_property
    def user(self):
        return self._call("POST", f"{AUTH}/users", {"email": self.new_email, "password": PASSWORD})

    @property
    def user_id(self):
        return self.user["id"]

    @property
    def email(self):
        return self.user["email"]

    @cached_property
    def login(self):
        return (
            "Bearer "
            + self._call("POST", f"{AUTH}/token", data=LOGIN | {"username": self.email})["access_token"]
        )
