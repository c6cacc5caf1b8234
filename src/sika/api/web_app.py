"""The web app. Its pages are all one public file, which then calls the API as whoever has logged in."""

import asyncio
import mimetypes
import re
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from starlette.types import Scope

from sika.errors import NotFoundError

router = APIRouter(include_in_schema=False)

BUILT = Path(__file__).parents[1] / "static"

_PAGES = (
    "/", "/login", "/setup", "/auth/callback", "/chat/{rest}", "/runs", "/settings", "/settings/{rest}",
    "/projects", "/projects/{rest}", "/share/{rest}",
)  # fmt: skip
_ASSET = "/assets/{name}"
_METHODS = ["GET", "HEAD"]
_PATHS = re.compile("|".join(re.sub(r"\{\w+\}", "[^/]+", path) for path in (*_PAGES, _ASSET)))

# Whatever a model writes, the browser runs only our scripts and fetches only from this server.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "font-src 'self'; connect-src 'self'; media-src 'self'; frame-src 'self'; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
)
_PAGE_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-cache",
    "X-Robots-Tag": "noindex",  # A public link is for those who were given it.
}
# The name of an asset has the hash of its content.
_ASSET_HEADERS = {"Cache-Control": "public, max-age=31536000, immutable", "Vary": "Accept-Encoding"}
_ASSET_NAME = re.compile(r"\w[\w.-]{0,200}", re.ASCII)
_NOT_BUILT = """\
<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>Sika</title>
<body style="font: 16px/1.6 system-ui; max-width: 36em; margin: 15vh auto; padding: 0 1em">
<h1>The web app is not built</h1>
<p>Building it takes Node.js 20.19 or newer, with npm. Install that first. In a clone, then run
<code>make web</code>. Otherwise repeat your <code>pip install</code>, with
<code>--force-reinstall --no-cache-dir</code>.
<p>The API works without it. <code>sika user add EMAIL --admin</code> makes the first user.
"""


def is_built() -> bool:
    """Blocks."""
    return (BUILT / "index.html").is_file()


def is_for_web_app(scope: Scope) -> bool:
    """Whether a request is for the web app. With another method, the path may be an operator's route."""
    return scope.get("method") in _METHODS and bool(_PATHS.fullmatch(scope["path"]))


async def page() -> Response:
    try:
        html = await asyncio.to_thread((BUILT / "index.html").read_bytes)
    except FileNotFoundError:
        return HTMLResponse(_NOT_BUILT, 503, _PAGE_HEADERS)
    return HTMLResponse(html, headers=_PAGE_HEADERS)


for _path in _PAGES:
    router.add_api_route(_path, page, methods=_METHODS)


@router.api_route(_ASSET, methods=_METHODS)
async def asset(name: str, request: Request) -> Response:
    return await asyncio.to_thread(_asset, name, "gzip" in request.headers.get("accept-encoding", ""))


def _asset(name: str, takes_gzip: bool) -> Response:
    plain, packed = BUILT / "assets" / name, BUILT / "assets" / f"{name}.gz"
    if not (_ASSET_NAME.fullmatch(name) and plain.is_file()):
        raise NotFoundError("Asset", name)
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    if takes_gzip and packed.is_file():
        return Response(packed.read_bytes(), 200, _ASSET_HEADERS | {"Content-Encoding": "gzip"}, media_type)
    return Response(plain.read_bytes(), 200, _ASSET_HEADERS, media_type)
