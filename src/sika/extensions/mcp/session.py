"""One connection to a server. A task of its own opens and closes it, so no caller's cancel can break it."""

import asyncio
import importlib
import time
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from contextvars import Context
from typing import Any

from langchain_core.tools import StructuredTool, ToolException

from sika.config.live import LiveConfig
from sika.errors import SikaError
from sika.extensions.mcp.entries import Entry
from sika.extensions.mcp.masking import redacted
from sika.storage.records import Json

_MAX_PRINTED = 600


async def import_client() -> None:
    """It takes seconds and tens of megabytes, which only those who use MCP should pay."""
    await asyncio.to_thread(importlib.import_module, "sika.extensions.mcp.connection")


class Session:
    """Await `import_client` before making one."""

    def __init__(self, entry: Entry, secrets: frozenset[str], config: LiveConfig) -> None:
        from sika.extensions.mcp.connection import Connection

        self._entry = entry
        self._secrets = secrets
        self._config = config
        self._connection = Connection(entry, on_exit=self.retire)
        self._settled = asyncio.Event()
        self._changed = asyncio.Event()
        self._problem: str | None = "the connection was closed."
        self.calls = 0
        self.last_used = time.monotonic()
        self.is_retired = False
        self.task = asyncio.create_task(self._own(), context=Context())
        self.task.add_done_callback(lambda _: self._end())

    async def tools(self) -> dict[str, StructuredTool]:
        await self._settled.wait()
        if self._problem:
            raise SikaError(self._problem)
        return self._connection.tools

    async def call(self, name: str, arguments: Json) -> tuple[list[Json], Any]:
        """The result's content blocks, and LangChain's artifact."""
        self.calls += 1
        try:
            tool = (await self.tools()).get(name)
            if tool is None or tool.coroutine is None:
                raise SikaError("it no longer has this tool.")
            return await self._answer(tool.coroutine(**arguments))
        finally:
            self.calls -= 1
            self.last_used = time.monotonic()
            self._changed.set()

    def retire(self) -> None:
        """Close once the calls in flight are over."""
        self.is_retired = True
        self._changed.set()
        if not (self.calls or self._settled.is_set() or self.task.cancelling()):
            self.task.cancel()

    async def _answer(self, calling: Awaitable[tuple[list[Json], Any]]) -> tuple[list[Json], Any]:
        from sika.extensions.mcp.connection import RefusedError

        seconds = self._entry.tool_call_timeout or self._config.settings.mcp.tool_call_timeout
        try:
            async with asyncio.timeout(seconds):
                return await calling
        except TimeoutError:
            raise SikaError(
                f"it gave no result within {seconds:g} seconds (tool_call_timeout), and may still be working."
            ) from None
        except (ToolException, RefusedError) as error:
            raise SikaError(redacted(str(error), self._secrets)) from None
        except Exception as error:
            self.retire()
            cause = self._told(self._connection.explain(error))
            raise SikaError(
                "the connection was lost, so the call may or may not have been carried out. The next call "
                f"starts afresh, without the earlier state. Cause: {cause}"
            ) from None

    async def _own(self) -> None:
        seconds = self._entry.session_init_timeout or self._config.settings.mcp.session_init_timeout
        deadline = asyncio.timeout(seconds)
        try:
            async with AsyncExitStack() as stack:
                async with deadline:
                    await stack.enter_async_context(self._connection.opened())
                self._problem = None
                self._settled.set()
                await self._until_unwanted()
        except Exception as error:
            if not self._settled.is_set():
                silence = f"it did not answer within {seconds:g} seconds (session_init_timeout)."
                self._problem = self._told(silence if deadline.expired() else self._connection.explain(error))

    async def _until_unwanted(self) -> None:
        while self.calls or not self.is_retired:
            self._changed.clear()
            try:
                async with asyncio.timeout(None if self.calls else self._config.settings.mcp.idle_seconds):
                    await self._changed.wait()
            except TimeoutError:
                self.is_retired = not self.calls

    def _end(self) -> None:
        self.is_retired = True
        self._settled.set()

    def _told(self, problem: str) -> str:
        printed = redacted(self._connection.printed, self._secrets)[-_MAX_PRINTED:]
        return redacted(problem, self._secrets) + (f" It printed: {printed}" if printed else "")
