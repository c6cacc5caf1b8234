"""The `web_search` and `web_fetch` tools."""

import asyncio
import posixpath
import re
import threading
from contextlib import suppress
from typing import Any, Literal

import aiohttp
from aiohttp.abc import AbstractResolver

from sika.agent.context import run_context, thread_files
from sika.agent.tools.definitions import Unlisted
from sika.config.middleware import UploadSettings
from sika.config.settings import WebFetchSettings, WebSearchSettings
from sika.documents.converter import DOCUMENT_EXTENSIONS, ConversionError, Converter
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.net import public_session
from sika.workspace import paths, text
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import free_name, stored_names
from sika.workspace.workspaces import Workspaces

_MAX_RESULTS = 20
_TAVILY = "https://api.tavily.com"

_DOWNLOADS = paths.parse(f"{paths.WORKSPACE}/downloads")
# The converter tells the formats apart by content, so the extension need only be of the right family.
_DOCUMENT_TYPES = {
    "pdf": ".pdf", "msword": ".doc", "wordprocessingml": ".docx", "ms-powerpoint": ".ppt",
    "presentationml": ".pptx", "ms-excel": ".xls", "spreadsheetml": ".xlsx", "opendocument": ".odt",
    "rtf": ".rtf", "epub": ".epub",
}  # fmt: skip
_DOCUMENT_SIGNATURES = (b"%PDF-", b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"{\\rtf")

_SAVING = threading.Lock()  # the calls of one step run together, and may want the same name

Result = dict[str, Any]
Period = Literal["day", "week", "month", "year"]
_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Sika)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
# Detection finds Unicode by itself. Many servers say Latin-1 whatever they send.
_TRUSTED_CHARSET = re.compile(r"(?!iso-8859-1$)(iso-|windows-|koi8-|euc-|gb|big5|shift_jis)", re.IGNORECASE)


class WebSearch:
    def __init__(self, settings: WebSearchSettings) -> None:
        self._settings = settings

    async def web_search(
        self, query: str, max_results: Unlisted[int | None] = None, past: Period | None = None
    ) -> str:
        """Search the web. Read a page before relying on its excerpt."""
        settings = self._settings
        count = min(max(1, max_results or settings.max_results), _MAX_RESULTS)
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

    def _ddgs(self, query: str, count: int, past: Period | None) -> list[Result]:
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

    async def _service(self, query: str, count: int, past: Period | None) -> list[Result]:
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
        """Read a web page or an online document. With `save`, download it as a file instead."""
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
            path = await asyncio.to_thread(_save, thread_files(self._workspaces), _file_name(response), body)
            return f"Saved {len(body)} bytes of {response.content_type} as {path}."
        if extension := _document_extension(body, response):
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


def _file_name(response: aiohttp.ClientResponse) -> str:
    """Return the name that the server or the address gives the download, if a file can have it."""
    given = response.content_disposition and response.content_disposition.filename
    try:
        (name,) = stored_names([given or response.url.name])
    except InvalidInputError:
        name = "download"
    # The file tools go by the extension, and an address such as /pdf/2401.0001 has no true one.
    extension = _extension_for(response.content_type)
    return (
        name + extension if extension and not name.lower().endswith((*DOCUMENT_EXTENSIONS, ".csv")) else name
    )


def _extension_for(content_type: str) -> str:
    return next((extension for word, extension in _DOCUMENT_TYPES.items() if word in content_type), "")


def _document_extension(body: bytes, response: aiohttp.ClientResponse) -> str | None:
    """Say which kind of document the body is, if any. Servers often name no type, or call a CSV Excel."""
    if b"%PDF-" in body[:1024] and (body.startswith(b"%PDF-") or "pdf" in response.content_type):
        return ".pdf"
    extension = posixpath.splitext(_file_name(response))[1].lower()
    return extension if extension in DOCUMENT_EXTENSIONS and body.startswith(_DOCUMENT_SIGNATURES) else None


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
