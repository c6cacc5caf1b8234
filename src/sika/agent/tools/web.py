"""The `web_search` and `web_fetch` tools."""

import asyncio
import re
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver

from sika.agent.tools.definitions import Unlisted
from sika.config.middleware import UploadSettings
from sika.config.settings import WebFetchSettings, WebSearchSettings
from sika.errors import InvalidInputError, SikaError
from sika.net import public_session
from sika.workspace import text
from sika.workspace.conversion import Converter

_MAX_RESULTS = 20
_TAVILY = "https://api.tavily.com"

Result = dict[str, Any]
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Sika)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
# Detection finds Unicode by itself. Many servers say Latin-1 whatever they send.
_TRUSTED_CHARSET = re.compile(r"(?!iso-8859-1$)(iso-|windows-|koi8-|euc-|gb|big5|shift_jis)", re.IGNORECASE)


class WebSearch:
    def __init__(self, settings: WebSearchSettings) -> None:
        self._settings = settings

    async def web_search(self, query: str, max_results: Unlisted[int | None] = None) -> str:
        """Search the web. Read a page before relying on its excerpt."""
        settings = self._settings
        count = min(max(1, max_results or settings.max_results), _MAX_RESULTS)
        try:
            async with asyncio.timeout(settings.timeout):
                results = await (
                    asyncio.to_thread(self._ddgs, query, count)
                    if settings.provider == "ddgs"
                    else self._service(query, count)
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = (
                f"HTTP {error.status}"
                if isinstance(error, aiohttp.ClientResponseError)
                else type(error).__name__
            )
            raise SikaError(f"the search with {settings.provider} failed ({cause}).") from error
        entries = [
            f"{r.get('title')}\n{r.get('url')}\n{r.get('content') or ''}".strip() for r in results[:count]
        ]
        return "\n\n".join(entries) or "Nothing was found."

    def _ddgs(self, query: str, count: int) -> list[Result]:
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException

        try:
            found = DDGS(timeout=int(self._settings.timeout) or 1).text(query, max_results=count)
        except DDGSException as error:
            raise SikaError(f"the search gave nothing: {error}") from error
        return [
            {"title": item.get("title"), "url": item.get("href"), "content": item.get("body")}
            for item in found
        ]

    async def _service(self, query: str, count: int) -> list[Result]:
        settings = self._settings
        url = f"{str(settings.base_url or _TAVILY).rstrip('/')}/search"
        headers = (
            {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
        )
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True, trust_env=True) as http:
            if settings.provider == "tavily":
                response = await http.post(url, json={"query": query, "max_results": count})
            else:
                response = await http.get(url, params={"q": query, "format": "json"})
            results: list[Result] = (await response.json())["results"]
        return results


class WebFetch:
    def __init__(
        self,
        settings: WebFetchSettings,
        converter: Converter,
        conversion_limits: UploadSettings,
        resolver: AbstractResolver | None = None,
    ) -> None:
        self._settings = settings
        self._converter = converter
        self._conversion_limits = conversion_limits
        self._resolver = resolver

    async def web_fetch(self, url: str) -> str:
        """Read a web page or an online PDF."""
        if not url.lower().startswith(("http://", "https://")):
            raise InvalidInputError("url", "expected an address that begins with http:// or https://")
        try:
            body, response = await self._download(url)
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = (
                f"HTTP {error.status}"
                if isinstance(error, aiohttp.ClientResponseError) and error.status
                else str(error)
            )
            raise SikaError(f"the page could not be fetched ({cause or 'it took too long'}).") from error
        if response.content_type == "application/pdf":
            async with self._converter.slots:
                return (await self._converter.to_markdown(body, ".pdf", self._conversion_limits)).decode()
        return await asyncio.to_thread(_readable, body, response)

    async def _download(self, url: str) -> tuple[bytes, aiohttp.ClientResponse]:
        settings, body = self._settings, bytearray()
        async with (
            public_session(settings.allowed_networks, settings.timeout, self._resolver) as http,
            http.get(url, headers=_HEADERS, raise_for_status=True) as response,
        ):
            async for piece in response.content.iter_any():
                body += piece
                if len(body) > settings.max_bytes:
                    raise SikaError(f"the page is larger than {settings.max_bytes} bytes.")
        return bytes(body), response


def _decoded(body: bytes, charset: str) -> str:
    if _TRUSTED_CHARSET.match(charset):
        with suppress(LookupError, ValueError):
            return body.decode(charset)
    return text.decode(body)


def _readable(body: bytes, response: aiohttp.ClientResponse) -> str:
    import trafilatura

    content = _decoded(body, response.charset or "")
    if "\0" in content:
        raise SikaError(f"the address holds {response.content_type}, which is not text.")
    if "html" in response.content_type:
        url = str(response.url)
        article = trafilatura.extract(content, url=url, output_format="markdown", include_links=True)
        content = article or trafilatura.html2txt(content)
    return content.strip() or "The page has no readable text. It may need JavaScript."
