"""The server's HTTP API, and what its failures mean to the user."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import httpx
from langgraph_sdk.client import LangGraphClient
from langgraph_sdk.errors import APIStatusError, InternalServerError, NotFoundError, UnprocessableEntityError
from langgraph_sdk.schema import StreamMode, StreamPart

from sika.cli.chat.status import ChatError, Status

Json = dict[str, Any]

_MODES: list[StreamMode] = ["messages-tuple", "updates", "custom"]
_OUTAGE_SECONDS = 120
_LISTED_CHATS = 20


class Server:
    def __init__(self, url: str, token: str | None) -> None:
        """Makes the SDK's client by hand, since `get_client` would send any LangSmith key that it finds."""
        self.url = re.sub(r"(/api(/langgraph)?)?/*$", "", url.strip())
        self._token = (token or "").strip()
        if not _is_address(self.url):
            raise ChatError(f"'{url}' is not an address such as https://sika.example.com.")
        if not re.fullmatch(r"[!-~]*", self._token):
            raise ChatError("The token has characters that no token has.", Status.NO_ACCESS)
        self.http = httpx.AsyncClient(
            base_url=f"{self.url}/api",
            headers={"Authorization": f"Bearer {self._token}"} if self._token else {},
            timeout=httpx.Timeout(120, connect=10),
        )
        self.sdk = LangGraphClient(self.http)

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turns a failed request into a `ChatError`."""
        try:
            yield
        except httpx.HTTPStatusError as error:
            raise self._refusal(error.response) from error
        except httpx.HTTPError as error:
            raise ChatError(
                f"No answer from {self.url} ({str(error) or type(error).__name__}). "
                "Start a server with `sika serve`, or name another with --url or SIKA_URL.",
                Status.NO_ACCESS,
            ) from error

    async def models(self) -> list[str]:
        """Names the user's models, the default first. As the first request, it checks address and token."""
        response = await self.http.get("/models")
        if response.is_redirect:
            raise ChatError(f"{self.url} redirects to {response.headers.get('location')}.", Status.NO_ACCESS)
        if response.status_code != 404:
            response.raise_for_status()
        try:
            return [model["name"] for model in response.json()["models"]]
        except (ValueError, LookupError, TypeError):
            raise ChatError(f"What answers at {self.url} is not a Sika server.", Status.NO_ACCESS) from None

    async def agents(self) -> list[str]:
        return sorted({found["name"] for found in await self.sdk.assistants.search(limit=1000)})

    async def chats(self) -> list[Json]:
        """Lists the latest chats, newest first, without their transcripts."""
        fields = ["thread_id", "title", "status", "updated_at"]
        body = {"limit": _LISTED_CHATS, "select": fields}
        return cast(list[Json], await self.sdk.http.post("/threads/search", json=body))

    async def chat(self, chat_id: str) -> Json:
        try:
            return cast(Json, await self.sdk.threads.get(chat_id))
        except (NotFoundError, UnprocessableEntityError):
            raise ChatError(f"There is no chat '{chat_id}'. `sika chat --list` shows yours.") from None

    async def events(
        self, chat_id: str, run_id: str, on_outage: Callable[[], None]
    ) -> AsyncIterator[StreamPart]:
        """Yields a run's events from its start. It outwaits a slow restart, where the SDK gives up."""
        modes: list[StreamMode] | None = _MODES
        last_id, deadline = "-1", None
        while True:
            try:
                async for part in self.sdk.runs.join_stream(
                    chat_id, run_id, stream_mode=modes, last_event_id=last_id
                ):
                    last_id, deadline = part.id or last_id, None
                    yield part
                return
            except UnprocessableEntityError:
                if modes is None:
                    raise
                modes = None  # Another client started the run, with modes of its own.
            except (httpx.TransportError, InternalServerError):
                deadline = deadline or time.monotonic() + _OUTAGE_SECONDS
                if time.monotonic() > deadline:
                    raise
                on_outage()
                await asyncio.sleep(1)

    async def stop(self, chat_id: str, run_id: str) -> None:
        try:
            await self.sdk.runs.cancel(chat_id, run_id)
        except APIStatusError as error:
            if error.status_code != 409:  # It has ended by itself.
                raise

    def _refusal(self, response: httpx.Response) -> ChatError:
        code = response.status_code
        if code == 401:
            problem = "does not accept this token" if self._token else "needs a token"
            advice = "Make one in the web app or with `sika token create`, and set SIKA_TOKEN."
            return ChatError(f"{self.url} {problem}. {advice}", Status.NO_ACCESS)
        try:
            body = response.json()
            message = str(body.get("message") or body["detail"])
        except (ValueError, LookupError, AttributeError):
            message = f"{self.url} answered {code} {response.reason_phrase}."
        if code in (403, 502, 503, 504):
            return ChatError(message, Status.NO_ACCESS)
        return ChatError(message, Status.BAD_USAGE if code in (404, 413, 422) else Status.FAILED)


def _is_address(url: str) -> bool:
    try:
        parsed = httpx.URL(url)
    except (httpx.InvalidURL, ValueError):
        return False
    return parsed.scheme in ("http", "https") and bool(parsed.host) and (parsed.port or 0) < 65536
