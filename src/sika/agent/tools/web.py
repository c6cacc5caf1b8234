"""The `web_search` and `web_fetch` tools."""

import asyncio
import mimetypes
import re
import threading
from contextlib import suppress
from typing import Any

import aiohttp
from aiohttp.abc import AbstractResolver

from sika.agent.context import run_context, thread_files
from sika.agent.tools.definitions import Unlisted
from sika.config.middleware import UploadSettings
from sika.config.settings import WebFetchSettings, WebSearchSettings
from sika.documents import text
from sika.documents.converter import DOCUMENT_EXTENSIONS, ConversionError, Converter
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.net import public_session
from sika.workspace import paths
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import free_name, stored_names
from sika.workspace.workspaces import Workspaces

_MAX_RESULTS = 20
_PERIODS = {"day": 1, "week": 7, "month": 31, "year": 366}  # all that the providers offer
_TAVILY = "https://api.tavily.com"

_DOWNLOADS = paths.parse(f"{paths.WORKSPACE}/downloads")
# A ZIP's listing names the part that tells one kind of document from another.
_ZIPPED_DOCUMENTS = {
    b"word/document.xml": ".docx",
    b"ppt/presentation.xml": ".pptx",
    b"xl/workbook.xml": ".xlsx",
    b"opendocument.text": ".odt",
    b"opendocument.spreadsheet": ".ods",
    b"opendocument.presentation": ".odp",
    b"application/epub+zip": ".epub",
}
_SAVING = threading.Lock()  # the calls of one step run together, and may want the same name

Result = dict[str, Any]
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Sika)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
# Detection finds Unicode by itself. Many servers say Latin-1 whatever they send.
_TRUSTED_CHARSET = re.compile(r"(?!iso-8859-1$)(iso-|windows-|koi8-|euc-|gb|big5|shift_jis)", re.IGNORECASE)


class WebSearch:
    def __init__(self, settings: WebSearchSettings) -> None:
        self._settings = settings

    async def web_search(
        self, query: str, max_results: Unlisted[int | None] = None, past_days: int | None = None
    ) -> str:
        """Search the web. Read a page before relying on its excerpt."""
        settings = self._settings
        count = min(max(1, max_results or settings.max_results), _MAX_RESULTS)
        past = next((period for period, days in _PERIODS.items() if 0 < (past_days or 0) <= days), None)
        try:
            async with asyncio.timeout(settings.timeout):
                results = await (
                    asyncio.to_thread(self._ddgs, query, count, past)
                    if settings.provider == "ddgs"
                    else self._service(query, count, past)
                )
        except (aiohttp.ClientError, TimeoutError) as error:
            cause = (
                f"HTTP {error.status}"
                if isinstance(error, aiohttp.ClientResponseError)
                else type(error).__name__
            )
            raise SikaError(f"the search with {settings.provider} failed ({cause}).") from error
        return "\n\n".join(map(_entry, results[:count])) or "Nothing was found."

    def _ddgs(self, query: str, count: int, past: str | None) -> list[Result]:
        from ddgs import DDGS
        from ddgs.exceptions import DDGSException

        try:
            engines = DDGS(timeout=int(self._settings.timeout) or 1)
            found = engines.text(query, max_results=count, timelimit=past[0] if past else None)
        except DDGSException as error:
            raise SikaError(f"the search gave nothing: {error}") from error
        return [
            {"title": item.get("title"), "url": item.get("href"), "content": item.get("body")}
            for item in found
        ]

    async def _service(self, query: str, count: int, past: str | None) -> list[Result]:
        settings = self._settings
        url = f"{str(settings.base_url or _TAVILY).rstrip('/')}/search"
        headers = (
            {"Authorization": f"Bearer {settings.api_key.get_secret_value()}"} if settings.api_key else {}
        )
        period: dict[str, str] = {"time_range": past} if past else {}
        async with aiohttp.ClientSession(headers=headers, raise_for_status=True, trust_env=True) as http:
            if settings.provider == "tavily":
                response = await http.post(url, json={"query": query, "max_results": count, **period})
            else:
                response = await http.get(url, params={"q": query, "format": "json", **period})
            results: list[Result] = (await response.json())["results"]
        return results


def _entry(result: Result) -> str:
    date = result.get("published_date") or result.get("publishedDate")  # Tavily's name, and SearXNG's
    lines = (result.get("title"), result.get("url"), date and f"Published: {date}", result.get("content"))
    return "\n".join(str(line) for line in lines if line).strip()


class WebFetch:
    def __init__(
        self,
        settings: WebFetchSettings,
        converter: Converter,
        conversion_limits: UploadSettings,
        resolver: AbstractResolver | None = None,
        workspaces: Workspaces | None = None,
    ) -> None:
        self._settings = settings
        self._converter = converter
        self._conversion_limits = conversion_limits
        self._resolver = resolver
        self._workspaces = workspaces

    async def web_fetch(self, url: str, save: bool = False) -> str:
        """Read a web page or an online document, or `save` it."""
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
        if save:
            if not self._workspaces:
                raise InvalidInputError("save", "this agent has no folders to save in")
            path = await asyncio.to_thread(
                _save, thread_files(self._workspaces), _file_name(body, response), body
            )
            return f"Saved {len(body)} bytes of {response.content_type} as {path}."
        if extension := _document_extension(body, response.content_type):
            return await self._converted(body, extension)
        return await asyncio.to_thread(_readable, body, response)

    async def _converted(self, body: bytes, extension: str) -> str:
        try:
            async with self._converter.slot(run_context().owner_id):
                return (await self._converter.to_markdown(body, extension, self._conversion_limits)).decode()
        except ConversionError as error:
            raise SikaError(f"the document could not be read: {error}. Set `save` to download it.") from None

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


def _file_name(body: bytes, response: aiohttp.ClientResponse) -> str:
    """Name a download as the server or the address does, with an extension, since the tools go by that."""
    given = response.content_disposition and response.content_disposition.filename
    try:
        (name,) = stored_names([given or response.url.name])
    except InvalidInputError:
        name = "download"
    if extension := _document_extension(body, response.content_type):
        return name if name.lower().endswith(DOCUMENT_EXTENSIONS) else name + extension
    is_typed = not response.content_type.startswith(("application/octet-stream", "application/vnd.ms-"))
    return (
        name + (mimetypes.guess_extension(response.content_type) or "")
        if is_typed and "." not in name
        else name
    )


def _document_extension(body: bytes, content_type: str) -> str | None:
    """Say which kind of document the body is, if any. Servers often name no type, or call a CSV Excel."""
    if body.startswith(b"%PDF-") or (content_type == "application/pdf" and b"%PDF-" in body[:1024]):
        return ".pdf"
    if body.startswith(b"PK"):
        return next((extension for part, extension in _ZIPPED_DOCUMENTS.items() if part in body), None)
    if body.startswith(b"\xd0\xcf\x11\xe0"):  # The converter tells the old Office formats apart.
        return {"application/vnd.ms-excel": ".xls", "application/vnd.ms-powerpoint": ".ppt"}.get(
            content_type, ".doc"
        )
    return ".rtf" if body.startswith(b"{\\rtf") else None


def _save(files: ThreadFiles, name: str, body: bytes) -> VirtualPath:
    """Store a download under a free name. It replaces no file, since rules on writing do not cover it."""
    files.create()
    with _SAVING:
        taken = []
        with suppress(NotFoundError):
            taken = [entry.name for entry in files.entries(_DOWNLOADS)]
        files.write(path := _DOWNLOADS / free_name(name, taken), body)
    return path


def _decoded(body: bytes, charset: str) -> str:
    if _TRUSTED_CHARSET.match(charset):
        with suppress(LookupError, ValueError):
            return body.decode(charset)
    return text.decode(body)


def _readable(body: bytes, response: aiohttp.ClientResponse) -> str:
    import trafilatura

    content = _decoded(body, response.charset or "")
    if "\0" in content:
        raise SikaError(
            f"the address holds {response.content_type}, which is not text. Set `save` to download it."
        )
    if "html" in response.content_type:
        url = str(response.url)
        article = trafilatura.extract(content, url=url, output_format="markdown", include_links=True)
        about = trafilatura.extract_metadata(content, url, extensive=False)
        facts = {"Title": about.title, "Author": about.author, "Date": about.date}
        heading = "".join(f"{name}: {value}\n" for name, value in facts.items() if value)
        words = (article or trafilatura.html2txt(content)).strip()
        content = f"{heading}\n{words}" if words else ""
    return content.strip() or "The page has no readable text. It may need JavaScript."
