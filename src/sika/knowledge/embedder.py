"""Turns texts into vectors, with a local model or at an endpoint."""

import asyncio
import logging
import os
import sys
import time

import aiohttp
import orjson

from sika.config.live import LiveConfig
from sika.config.settings import SearchSettings
from sika.errors import UnavailableError

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 300
_IDLE_SECONDS = 900
_ENDPOINT_SECONDS = 60
_MAX_LINE_BYTES = 64 * 1024 * 1024
_ONE_OS_THREAD = {
    "OPENBLAS_NUM_THREADS": "1",
    "TOKENIZERS_PARALLELISM": "false",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
}


class EmbeddingError(UnavailableError):
    pass


class Embedder:
    """A local model runs in a child process, which starts on first use and ends when it has been idle."""

    def __init__(self, config: LiveConfig) -> None:
        self._config = config
        self._turn = asyncio.Lock()  # Callers are served in order, so a query waits for one batch at most.
        self._child: asyncio.subprocess.Process | None = None
        self._child_model = ""
        self._last_used = 0.0
        self._answered: tuple[SearchSettings, int] | None = None
        self._failure: tuple[SearchSettings, str, float] | None = None

    @property
    def model(self) -> str:
        return self._config.settings.search.model

    @property
    def dimensions(self) -> int | None:
        """The length of the model's vectors, once it has given one. An endpoint may swap its model."""
        if self._answered and self._answered[0] == self._config.settings.search:
            return self._answered[1]
        return None

    @property
    def problem(self) -> str | None:
        """Why the model failed, for as long as it is not tried again."""
        if self._failure and self._failure[0] == self._config.settings.search:
            return self._failure[1] if time.monotonic() < self._failure[2] else None
        return None

    @property
    def is_usable(self) -> bool:
        return self._config.settings.search.by_meaning and not self.problem

    async def aembed_documents(self, texts: list[str]) -> list[list[float]]:
        settings = self._config.settings.search
        if self.problem:
            raise EmbeddingError(self.problem)
        texts = [text.encode(errors="replace").decode() for text in texts]
        try:
            if settings.base_url:
                found = await _from_endpoint(settings, texts)
            else:
                # A caller that stops waiting must not leave its answer for the next one.
                asking = asyncio.ensure_future(self._from_child(settings.model, texts))
                asking.add_done_callback(lambda task: task.cancelled() or task.exception())
                found = await asyncio.shield(asking)
        except (aiohttp.ClientError, OSError, ValueError, KeyError, TypeError) as error:
            problem = (
                f"The embedding model {settings.model} cannot be used: {str(error) or type(error).__name__}"
            )
            logger.warning("%s. Search goes by words alone.", problem.rstrip("."))
            self._failure = settings, problem, time.monotonic() + _RETRY_SECONDS
            raise EmbeddingError(problem) from None
        if found:
            self._answered = settings, len(found[0])
        return found

    async def aembed_query(self, text: str) -> list[float]:
        return (await self.aembed_documents([text]))[0]

    async def end_if_idle(self) -> None:
        if not self._turn.locked() and time.monotonic() - self._last_used > _IDLE_SECONDS:
            await self.close()

    async def close(self) -> None:
        child, self._child = self._child, None
        if child and child.returncode is None:
            child.kill()
            await child.wait()

    async def _from_child(self, model: str, texts: list[str]) -> list[list[float]]:
        async with self._turn:
            if not (self._child and self._child.returncode is None and self._child_model == model):
                await self.close()
                self._child, self._child_model = await _start(model), model
            child = self._child
            assert child.stdin
            assert child.stdout
            child.stdin.write(orjson.dumps(texts, option=orjson.OPT_APPEND_NEWLINE))
            answer = orjson.loads(await child.stdout.readline() or '"its process ended"')
            self._last_used = time.monotonic()
            if not isinstance(answer, list):
                await self.close()
                raise ValueError(answer)
            return answer


async def _start(model: str) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "sika.knowledge.embedding_process", model),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        env=os.environ | _ONE_OS_THREAD,
        limit=_MAX_LINE_BYTES,
    )


async def _from_endpoint(settings: SearchSettings, texts: list[str]) -> list[list[float]]:
    """Ask a server that speaks OpenAI's embeddings API."""
    headers = {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
    url, timeout = (
        f"{str(settings.base_url).rstrip('/')}/embeddings",
        aiohttp.ClientTimeout(_ENDPOINT_SECONDS),
    )
    async with (
        aiohttp.ClientSession(headers=headers, timeout=timeout) as session,
        session.post(url, json={"model": settings.model, "input": texts}) as response,
    ):
        if not response.ok:
            raise ValueError(f"its endpoint answered {response.status}")
        entries = sorted((await response.json(loads=orjson.loads))["data"], key=lambda entry: entry["index"])
    if len(entries) != len(texts):
        raise ValueError("its endpoint left some texts out")
    return [[*map(float, entry["embedding"])] for entry in entries]
