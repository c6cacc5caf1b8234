"""Asks an Ollama server how large a model's context window really is.

The server gives a model a far smaller window than the model can have, and drops whatever does not fit
without a word. Only its list of loaded models tells the size.
"""

import asyncio
import logging
import time
from urllib.parse import urlsplit

import aiohttp

logger = logging.getLogger(__name__)

_DEFAULT_WINDOW = 4096  # of versions that do not report it
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=3)
_LOAD_TIMEOUT = aiohttp.ClientTimeout(total=600, sock_connect=3)
# The server may be restarted with another window.
_FRESH_SECONDS = 300


def may_be_ollama(base_url: str | None) -> bool:
    """Whether a URL could be an Ollama server's, which serves plain HTTP, under /v1."""
    url = urlsplit(base_url or "")
    return url.scheme == "http" and url.path.rstrip("/") == "/v1"


class OllamaWindow:
    """Caches the size of the context window that an Ollama server gives one model."""

    def __init__(self, base_url: str, model: str, headers: dict[str, str]) -> None:
        self._root = base_url.rstrip("/").removesuffix("/v1")
        self._model = model
        self._headers = headers
        self.size: int | None = None  # None if the server is no Ollama, or does not run the model itself
        self._fresh_until = 0.0
        self._asking: asyncio.Task[None] | None = None

    @property
    def is_fresh(self) -> bool:
        return time.monotonic() < self._fresh_until

    async def refresh(self) -> None:
        """Asks the server, which may first have to load the model. Many runs can share the one answer."""
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        await asyncio.shield(self._asking)

    async def _ask(self) -> None:
        is_ollama = False
        try:
            async with aiohttp.ClientSession(
                headers=self._headers, raise_for_status=True, trust_env=True
            ) as http:
                await self._loaded(http)  # Any other server fails here, before it is sent anything.
                is_ollama = True
                # With no prompt, this loads the model just as a chat would.
                load = {"model": self._model, "stream": False}
                async with http.post(f"{self._root}/api/generate", json=load, timeout=_LOAD_TIMEOUT):
                    loaded = await self._loaded(http)
            self.size = loaded.get(self._model.lower()) or loaded.get(f"{self._model.lower()}:latest")
        except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
            logger.debug("%s tells no context window: %s", self._root, error)
            if is_ollama or isinstance(error, aiohttp.ClientConnectorError):
                return  # The call to the model will say what is wrong, and that may soon be mended.
        self._fresh_until = time.monotonic() + _FRESH_SECONDS

    async def _loaded(self, http: aiohttp.ClientSession) -> dict[str, int]:
        async with http.get(f"{self._root}/api/ps", timeout=_LIST_TIMEOUT) as response:
            models = (await response.json())["models"]
        return {str(m["name"]).lower(): int(m.get("context_length") or _DEFAULT_WINDOW) for m in models}
