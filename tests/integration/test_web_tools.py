"""web_search and web_fetch, against servers of our own on loopback."""

import socket

import pytest
from aiohttp import web
from aiohttp.abc import AbstractResolver
from ddgs import DDGS
from support import documents

from sika.agent.tools.web import WebFetch, WebSearch
from sika.config.middleware import UploadSettings
from sika.config.settings import WebFetchSettings, WebSearchSettings
from sika.documents.converter import Converter
from sika.net import PrivateAddressError, is_allowed_address

STORY = "The harbour reopened on Monday after three weeks of repairs to the sea wall. " * 5
ABOUT = (
    '<meta name="author" content="Ama Mensah"><meta property="article:published_time" content="2026-03-04">'
)
ARTICLE = f"<article><h1>News</h1><p>{STORY}</p></article>"
PAGE = f"<html><head>{ABOUT}</head><script>tracker()</script><nav>Menu</nav>{ARTICLE}</html>"


class Site:
    """Listens on 127.0.0.1, and at the same port on 127.0.0.2 as a host that must never be reached."""

    def __init__(self):
        self.requests = []

    async def handle(self, request):
        self.requests.append((request.transport.get_extra_info("sockname")[0], request.path))
        match request.path:
            case "/redirect":
                raise web.HTTPFound(request.query["to"])
            case "/search":
                return await self.search(request)
            case "/paper":
                return web.Response(body=documents.pdf("A paper."), content_type="application/pdf")
            case "/terms":
                return web.Response(
                    body=documents.word("The terms."), content_type="application/octet-stream"
                )
            case "/export":
                named = {"Content-Disposition": 'attachment; filename="../../sales.csv"'}
                return web.Response(body=b"a,b", content_type="application/vnd.ms-excel", headers=named)
            case "/encoded":
                body = request.query["text"].encode(request.query["real"])
                return web.Response(body=body, content_type="text/plain", charset=request.query["named"])
            case "/huge":
                response = web.Response(body=b"x" * 5_000_000)
                response.enable_compression()
                return response
            case "/":
                return web.Response(text=PAGE, content_type="text/html")
        raise web.HTTPNotFound

    async def search(self, request):
        is_tavily = request.method == "POST"
        asked = await request.json() if is_tavily else request.query
        title = f"{asked['query' if is_tavily else 'q']} {request.headers.get('Authorization')}"
        result = {"title": title, "url": "https://example.com/a", "content": "Excerpt"}
        if period := asked.get("time_range"):
            if period not in ("day", "week", "month", "year"):
                raise web.HTTPBadRequest
            result["published_date" if is_tavily else "publishedDate"] = f"this {period}"
        return web.json_response({"results": [result] * 9})


@pytest.fixture
async def site():
    site = Site()
    runner = web.ServerRunner(web.Server(site.handle))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    site.port = runner.addresses[0][1]
    site.url = f"http://127.0.0.1:{site.port}"
    await web.TCPSite(runner, "127.0.0.2", site.port).start()
    yield site
    await runner.cleanup()


class FakeResolver(AbstractResolver):
    NAMES = {
        "allowed.test": ["127.0.0.1"],
        "inner.test": ["127.0.0.2"],
        "both.test": ["127.0.0.2", "127.0.0.1"],
    }

    async def resolve(self, host, port=0, family=socket.AF_INET):
        common = {
            "hostname": host,
            "port": port,
            "family": socket.AF_INET,
            "proto": 0,
            "flags": socket.AI_NUMERICHOST,
        }
        return [{"host": address, **common} for address in self.NAMES[host]]

    async def close(self):
        pass


async def test_a_page_becomes_readable_text(server, chat, model, site):
    server.configure(tools=[{"name": "web_fetch", "allowed_networks": ["127.0.0.1"], "max_bytes": 1_000_000}])
    text = await chat.call(model, "web_fetch", url=f"{site.url}/redirect?to=/")
    assert (STORY.strip() in text, "tracker" in text, "Menu" in text) == (True, False, False)
    assert "Author: Ama Mensah\nDate: 2026-03-04\n" in text
    for path, result in {
        "/paper": "A paper.",
        "/terms": "The terms.",
        "/export": "a,b",
        "/missing": "HTTP 404",
        "/huge": "larger than 1000000",
    }.items():
        assert result in await chat.call(model, "web_fetch", url=site.url + path)
    assert "http://" in await chat.call(model, "web_fetch", url=f"file://{server.config_file}")


async def test_a_download_is_saved_and_replaces_nothing(server, chat, model, site):
    server.configure(tools=[{"name": "web_fetch", "allowed_networks": ["127.0.0.1"]}, {"name": "read_file"}])
    for path, name in (
        ("/terms", "terms.docx"),
        ("/export", "sales.csv"),
        ("/export", "sales (2).csv"),
        ("/paper", "paper.pdf"),
    ):
        said = await chat.call(model, "web_fetch", url=site.url + path, save=True)
        assert said.endswith(f" as /mnt/user-data/workspace/downloads/{name}.")
    assert "A paper." in await chat.call(model, "read_file", path="downloads/paper.pdf")


@pytest.mark.parametrize(
    ("text", "real", "named"),
    [
        ("Zażółć gęślą jaźń", "iso-8859-2", "ISO-8859-2"),
        ("東京は晴れです。", "iso-2022-jp", "iso-2022-jp"),
        ("東京は晴れです。", "utf-8", "ISO-8859-1"),
        ("東京は晴れです。", "utf-8", "iso-2022-jp"),
        ("東京は晴れです。", "utf-8", "iso-unheard-of"),
    ],
)
async def test_a_page_is_read_in_its_named_charset_if_that_can_be_right(site, text, real, named):
    fetch = WebFetch(WebFetchSettings(allowed_networks=["127.0.0.1"]), Converter(), UploadSettings())
    assert await fetch.web_fetch(f"{site.url}/encoded?text={text}&real={real}&named={named}") == text


async def test_loopback_is_refused_by_default(chat, model, site):
    assert "private or local" in await chat.call(model, "web_fetch", url=site.url)
    assert site.requests == []


async def test_the_rule_holds_after_name_resolution_and_redirects(site):
    settings = WebFetchSettings(allowed_networks=["127.0.0.1/32"])
    fetch = WebFetch(settings, Converter(), UploadSettings(), FakeResolver()).web_fetch
    for host in ("allowed.test", "both.test"):
        assert "harbour" in await fetch(f"http://{host}:{site.port}/")
    for host in ("inner.test", "127.0.0.2", "[::ffff:127.0.0.2]"):
        for url in (f"http://{host}:{site.port}/", f"{site.url}/redirect?to=http://{host}:{site.port}/"):
            with pytest.raises(PrivateAddressError):
                await fetch(url)
    assert {address for address, _ in site.requests} == {"127.0.0.1"}


def test_which_addresses_count_as_public():
    private = [
        "10.0.0.1",
        "172.16.0.1",
        "192.168.0.1",
        "169.254.0.1",
        "100.64.0.1",
        "0.0.0.0",
        "224.0.0.1",
        "2130706433",
    ]
    private += ["::1", "::", "fe80::1", "fd00::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::"]
    assert [address for address in private if is_allowed_address(address, [])] == []
    assert is_allowed_address("93.184.215.14", [])
    assert is_allowed_address("2606:2800:21f::1", [])


@pytest.mark.parametrize(
    ("provider", "title"),
    [({"provider": "searxng"}, "tides None"), ({"provider": "tavily", "api_key": "key"}, "tides Bearer key")],
)
async def test_search_through_a_service(server, chat, model, site, provider, title):
    server.configure(tools=[{"name": "web_search", "base_url": site.url, "max_results": 2, **provider}])
    assert await chat.call(model, "web_search", query="tides") == "\n\n".join(
        [f"{title}\nhttps://example.com/a\nExcerpt"] * 2
    )
    assert "\nPublished: this week\n" in await chat.call(model, "web_search", query="tides", past_days=3)
    server.configure(tools=[{"name": "web_search", "base_url": f"{site.url}/wrong", **provider}])
    assert "failed (HTTP 404)" in await chat.call(model, "web_search", query="tides")


async def test_search_uses_ddgs_by_default(monkeypatch):
    # Its engines are all on the internet, so they are the one part that is replaced.
    found = [{"title": "Found", "href": "https://example.com/a", "body": "Excerpt"}]
    monkeypatch.setattr(
        type(DDGS()), "_search_sync", lambda self, kind, query, max_results, timelimit: found * max_results
    )
    assert (
        await WebSearch(WebSearchSettings()).web_search("tides", 1) == "Found\nhttps://example.com/a\nExcerpt"
    )
