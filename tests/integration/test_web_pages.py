"""How the web app is served."""

import json
import re

import httpx
from fastapi import FastAPI
from support.web import require_built_app

from sika.api import web_app

OWN_APP = """
from fastapi import FastAPI

app = FastAPI()
for path in ("/chat/{name}", "/assets/{name}", "/settings/own/page"):
    app.add_api_route(path, lambda: "the operator's", methods=["GET", "POST"])
"""


async def test_pages_and_their_assets_are_public(server):
    require_built_app()
    async with httpx.AsyncClient(base_url=server.url) as http:
        page = await http.get("/chat/any")
        assert "default-src 'none'; script-src 'self';" in page.headers["content-security-policy"]
        assert (await http.get("/share/any")).headers["x-robots-tag"] == "noindex"
        script = await http.get(re.search(r'src="(/assets/[^"]+)"', page.text)[1])
        assert (script.status_code, script.headers["content-encoding"]) == (200, "gzip")
        for name in ("missing.js", "%2e%2e", "%00", "x" * 300):
            assert (await http.get(f"/assets/{name}")).status_code == 404


async def test_without_a_build_the_page_says_what_is_missing(monkeypatch, tmp_path):
    monkeypatch.setattr(web_app, "BUILT", tmp_path)
    app = FastAPI()
    app.include_router(web_app.router)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://sika") as http:
        page = await http.get("/")
    assert page.status_code == 503
    assert "Node.js" in page.text


async def test_an_operators_routes_stay_behind_auth_at_the_paths_of_pages(own_server, tmp_path):
    (tmp_path / "own.py").write_text(OWN_APP)
    project = {"dependencies": ["."], "graphs": {}, "http": {"app": "./own.py:app"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(project))
    server = own_server(arguments=["--graphs", "langgraph.json"]).start()
    async with httpx.AsyncClient(base_url=server.url) as stranger, await server.http(prefix="") as user:
        for path in ("/chat/x", "/assets/x", "/settings/own/page"):
            assert "operator" not in (await stranger.get(path)).text
            assert (await stranger.get(f"/api{path}")).status_code == 401
            assert (await stranger.post(path)).status_code == 401
            assert (
                (await user.post(path)).json() == (await user.get(f"/api{path}")).json() == "the operator's"
            )
