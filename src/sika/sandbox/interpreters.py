"""The Python interpreters that last from one call to the next."""

import asyncio
import contextvars
import time
from collections import Counter
from collections.abc import Collection
from contextlib import AsyncExitStack
from dataclasses import dataclass

from sika.concurrency import cancel_all
from sika.config.middleware import SandboxSettings
from sika.sandbox.backend import GUEST
from sika.sandbox.process import Process, Result
from sika.sandbox.sandbox import Sandbox
from sika.workspace.files import ThreadFiles

_CHECK_SECONDS = 1

# The owner, the thread, and the sub-agent or "".
_Key = tuple[str, str, str]


@dataclass
class _Interpreter:
    process: Process
    resources: AsyncExitStack
    settings: SandboxSettings
    files: ThreadFiles
    step: str = ""  # that last used it
    last_used: float = 0


class Interpreters:
    """Keeps each thread's interpreter between calls, within limits on idle time, number and memory."""

    def __init__(self) -> None:
        self._idle: dict[_Key, _Interpreter] = {}  # the longest unused first
        self._watcher: asyncio.Task[None] | None = None

    async def run(
        self, sandbox: Sandbox, files: ThreadFiles, scope: str, code: str, step: str, follows: Collection[str]
    ) -> tuple[Result, bool]:
        """Run code as part of `step`. Return the result, and whether a new interpreter had to be started.

        The one at hand is used only if it last ran one of the steps in `follows`. Otherwise the conversation
        has gone on elsewhere, on another node or branch, and its variables would mislead.
        """
        key = files.owner_id, files.thread_id, scope
        if (found := self._idle.get(key)) and not (
            found.step in follows
            and found.settings == sandbox.settings
            and found.files == files
            and not found.process.has_exited
        ):
            await self._end(key, found)
        kept = self._idle.pop(key, None)
        interpreter = kept or await _start(sandbox, files)
        try:
            result = await interpreter.process.ask(code)
        except BaseException:
            await interpreter.resources.aclose()
            raise
        if result.exit_code is None and key not in self._idle:
            interpreter.step, interpreter.last_used = step, time.monotonic()
            await self._keep(key, interpreter)
        else:
            await interpreter.resources.aclose()
        return result, kept is None

    async def close(self) -> None:
        await cancel_all([self._watcher] if self._watcher else [])
        await asyncio.gather(*(self._end(key, interpreter) for key, interpreter in [*self._idle.items()]))

    async def _keep(self, key: _Key, interpreter: _Interpreter) -> None:
        self._idle[key] = interpreter
        if self._watcher is None or self._watcher.done():
            # In a context of its own, or it would keep this run's alive.
            self._watcher = asyncio.create_task(self._watch(), context=contextvars.Context())
        await self._trim(interpreter.settings)

    async def _watch(self) -> None:
        """Hold idle interpreters to their limits, since code can leave work running in the background."""
        while self._idle:
            await asyncio.sleep(_CHECK_SECONDS)
            for key, interpreter in [*self._idle.items()]:
                if await _should_end(interpreter):
                    await self._end(key, interpreter)
            if newest := next(reversed(self._idle.values()), None):
                await self._trim(newest.settings)

    async def _trim(self, limits: SandboxSettings) -> None:
        """While there are too many, end one of the user who takes the most: a sub-agent's, or the oldest."""
        while True:
            memory = Counter[str]()
            for interpreter in self._idle.values():
                memory[interpreter.files.owner_id] += interpreter.process.memory
            if (
                len(self._idle) <= limits.max_idle_interpreters
                and memory.total() <= limits.max_idle_memory_bytes
            ):
                return
            key = max(self._idle, key=lambda key: (memory[key[0]], key[2] != ""))
            await self._end(key, self._idle[key])

    async def _end(self, key: _Key, interpreter: _Interpreter) -> None:
        if self._idle.get(key) is interpreter:  # A call may have taken it meanwhile.
            del self._idle[key]
            await interpreter.resources.aclose()


async def _start(sandbox: Sandbox, files: ThreadFiles) -> _Interpreter:
    resources = AsyncExitStack()
    starting = sandbox.start(files, ["python", "-u", f"{GUEST}/sika_interpreter.py"], reads_input=True)
    return _Interpreter(await resources.enter_async_context(starting), resources, sandbox.settings, files)


async def _should_end(interpreter: _Interpreter) -> bool:
    return (
        time.monotonic() - interpreter.last_used > interpreter.settings.interpreter_idle_seconds
        or interpreter.process.has_exited
        or not await asyncio.to_thread(interpreter.files.user_data.exists)
        or await interpreter.process.check() is not None
    )
