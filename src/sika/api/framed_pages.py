"""Serves a page that a model or a user wrote, so that its scripts run but can reach nothing.

The page has an opaque origin, so it has no cookies and no storage. It may load only what lies under its own
token. The web app's own policy keeps the frame from going anywhere else.
"""

import asyncio
import re
from typing import BinaryIO
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from starlette.types import Scope

from sika.api.dependencies import Sika
from sika.api.downloads import OpenFileResponse, user_data_path
from sika.config.section import MIB
from sika.documents import text
from sika.errors import InvalidInputError
from sika.workspace import paths
from sika.workspace.paths import VirtualPath

router = APIRouter(include_in_schema=False)

PREFIX = "/previews"
_PATH = re.compile(rf"{PREFIX}/[^/]+{paths.USER_DATA}/")
_ORIGIN = re.compile(r"https?://[\w.:\[\]-]{1,260}", re.ASCII)
_REWRITTEN = {".html": "text/html", ".htm": "text/html", ".css": "text/css"}
_MAX_REWRITTEN_BYTES = 64 * MIB
# An address that names a file by the path that the agent knows it by.
_AGENT_PATH = re.compile(rf"""(\b(?:src|href)=|\burl\()(["']?)(?:sandbox:|file://)?(?={paths.USER_DATA}/)""")
# Following a link to another site would replace the page with the browser's error page.
_KEEP_PAGE = """<script>addEventListener("click", (event) => {
  const link = event.target.closest?.("a[href]");
  const own = location.href.split("/mnt/")[0];
  if (/^https?:/.test(link?.href) && !link.href.startsWith(own)) event.preventDefault();
})</script>"""


def is_for_frame(scope: Scope) -> bool:
    """Whether a request's path holds a token, which is then its only credential and must stay out of logs."""
    return scope.get("method") == "GET" and bool(_PATH.match(scope["path"]))


def checked(origin: str) -> str:
    """Refuses an origin that would be more than one word in a header."""
    if not _ORIGIN.fullmatch(origin):
        raise InvalidInputError("Origin", "expected a scheme, a host and a port")
    return origin


def url_of(token: str, path: VirtualPath) -> str:
    return f"{PREFIX}/{token}{quote(str(path))}"


@router.get(f"{PREFIX}/{{token}}{paths.USER_DATA}/{{rest:path}}")
async def framed_file(token: str, rest: str, request: Request, sika: Sika) -> Response:
    path = user_data_path(f"{paths.USER_DATA}/{rest}")
    is_pdf = path.extension == ".pdf"
    if request.headers.get("sec-fetch-dest") == "document" and not is_pdf:
        raise InvalidInputError(
            "path", "this page is shown only inside Sika; download it to open it by itself"
        )
    file, origin = await sika.previews.open_granted(token, path)
    response = await asyncio.to_thread(_response, file, path, f"{PREFIX}/{token}")
    if not is_pdf:  # Browsers will not show a sandboxed PDF.
        response.headers.update(_confinement(f"{origin}{PREFIX}/{token}/"))
    return response


def _response(file: BinaryIO, path: VirtualPath, base: str) -> Response:
    if not (media_type := _REWRITTEN.get(path.extension)):
        return OpenFileResponse(file, path.parts[-1], download=False)
    with file:
        if len(data := file.read(_MAX_REWRITTEN_BYTES + 1)) > _MAX_REWRITTEN_BYTES:
            raise InvalidInputError(str(path), f"a page may have at most {_MAX_REWRITTEN_BYTES} bytes")
    content = text.decode(data)
    if paths.USER_DATA in content:
        content = _AGENT_PATH.sub(rf"\1\2{base}", content)
    if media_type == "text/html":
        content += _KEEP_PAGE
    return Response(content.encode(errors="replace"), media_type=media_type)


def _confinement(own_files: str) -> dict[str, str]:
    return {
        "Content-Security-Policy": (
            "sandbox allow-scripts allow-forms allow-modals; "
            f"default-src {own_files} data: blob: 'unsafe-inline' 'unsafe-eval'; "
            "form-action 'none'; base-uri 'none'; object-src 'none'; webrtc 'block'"
        ),
        # For what that policy does not cover: WebRTC, and hints such as `<link rel=preconnect>`.
        "Connection-Allowlist": f'("{own_files}*")',
        "X-DNS-Prefetch-Control": "off",
        # To an opaque origin even its own files are foreign, as data, as modules and in frames of its own.
        "Access-Control-Allow-Origin": "*",
        "X-Frame-Options": "ALLOWALL",
    }
