"""The agent or hosted graph that answers, and the options of its runs."""

import json
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

from langgraph_sdk.errors import NotFoundError, PermissionDeniedError
from tzlocal import get_localzone_name

from sika.cli.chat.server import Json, Server
from sika.cli.chat.status import ChatError

LEAD_AGENT = "lead_agent"
# The web app keeps what the user chose under `picked`, since a run's context also has its agent's options.
_PICKED = {"model": "model_name", "effort": "reasoning_effort", "thinks": "thinking_enabled"}


@dataclass(frozen=True)
class Agent:
    id: str = LEAD_AGENT
    name: str = LEAD_AGENT
    graph_id: str = LEAD_AGENT
    own_model: str | None = None
    takes_messages: bool = True
    options: Json = field(default_factory=dict)

    @classmethod
    async def find(cls, server: Server, name: str, graph_id: str | None = None) -> Self:
        try:
            found = await server.sdk.assistants.get(name)
        except PermissionDeniedError:
            return cls(name, name, graph_id or name)
        except NotFoundError:
            if LEAD_AGENT in (names := await server.agents()):
                raise ChatError(f"There is no agent '{name}'. Choose one of: {', '.join(names)}.") from None
            # An `Auth` handler can hide a graph that may still be run, so the run will tell.
            return cls(name, name, graph_id or name)
        takes_messages = True
        if found["graph_id"] != LEAD_AGENT:
            schema = (await server.sdk.assistants.get_schemas(found["assistant_id"]))["input_schema"]
            takes_messages = "messages" in (schema or {}).get("properties", ["messages"])
        context: Any = found.get("context") or {}
        return cls(
            found["assistant_id"], found["name"], found["graph_id"], context.get("model_name"), takes_messages
        )

    @property
    def model(self) -> str | None:
        return self.options.get("model_name") or self.own_model

    def as_in(self, context: Json) -> Self:
        """Takes over what the user chose for an earlier run. A custom agent is otherwise as it is set now."""
        if self.name == self.graph_id:
            return replace(self, options=context)
        picked = context.get("picked") or {}
        chosen = {option: picked[key] for key, option in _PICKED.items() if picked.get(key) is not None}
        return replace(self, options=chosen | {k: v for k, v in context.items() if k == "is_plan_mode"})

    def with_model(self, name: str, models: list[str]) -> Self:
        if self.graph_id != LEAD_AGENT:
            raise ChatError(f"{self.name} is a hosted graph, which chooses its own model.")
        if name not in models:
            raise ChatError(f"There is no model '{name}'. Choose one of: {', '.join(models) or '(none)'}.")
        if name == self.model:
            return replace(self, options=self.options | {"model_name": name})
        # A null overrides what was meant for another model, and may not suit this one.
        return replace(self, options=self.options | dict.fromkeys(_PICKED.values()) | {"model_name": name})

    def context(self) -> Json:
        if self.graph_id != LEAD_AGENT:
            return self.options
        context = self.options | {
            "picked": {key: self.options.get(option) for key, option in _PICKED.items()}
        }
        with suppress(LookupError, ValueError, OSError):  # With no zone, the agent asks for one.
            context["timezone"] = get_localzone_name()
        return context

    def input(self, text: str, files: list[Json]) -> Json:
        if self.takes_messages:
            extra = {"additional_kwargs": {"files": files}} if files else {}
            return {"messages": [{"type": "human", "content": text, **extra}]}
        with suppress(ValueError):
            if isinstance(value := json.loads(text), dict) and not files:
                return value
        raise ChatError(f"{self.name} takes no messages or files. Give its input as a JSON object.")
