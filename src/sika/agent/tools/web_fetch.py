"""The `web_fetch` tool."""

import asyncio
import re
from contextlib import suppress

import aiohttp
from aiohttp.abc import AbstractResolver

from sika.config.middleware import UploadSettings
from sika.config.settings import WebFetchSettings
from sika.errors import InvalidInputError, SikaError
from sika.net import public_session
from sika.workspace import text
from sika.workspace.conversion import Converter

_HEADERS = {"User-Agent": "Mozilla/5.0 (compatible; Sika)", "Accept": "text/html, text/*;q=0.9, */*;q=0.5"}
# Detection finds Unicode by itself. Many servers say Latin-1 whatever they send.
_TRUSTED_CHARSET = re.compile(r"(?!iso-8859-1$)(iso-|windows-|koi8-|euc-|gb|big5|shift_jis)", re.IGNORECASE)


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
