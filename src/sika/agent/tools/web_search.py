"""The `web_search` tool."""

import asyncio
from typing import Any

import aiohttp

from sika.agent.tools.definitions import Unlisted
from sika.config.settings import WebSearchSettings
from sika.errors import SikaError

_MAX_RESULTS = 20
_TAVILY = "https://api.tavily.com"

Result = dict[str, Any]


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
