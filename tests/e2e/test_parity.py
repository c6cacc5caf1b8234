"""Sends the same requests to Sika and to `langgraph dev`, on the same graphs, and compares the answers."""

import asyncio
import json
import re
import shutil
from collections import namedtuple

import httpx
import pytest
from langgraph_sdk.client import LangGraphClient
from support.langgraph_dev import langgraph_dev
from support.node import install_clients, run_script
from support.parity.comparison import mismatches, steady
from support.parity.differences import DOCS, RULES, with_table
from support.parity.scenarios import SCENARIOS
from support.server import TESTS, Server

pytestmark = pytest.mark.filterwarnings("ignore:.*threads.stream.*:DeprecationWarning")

PROJECT = TESTS / "support" / "parity" / "project"
# Dialects of their own, which are tested with their own clients.
NOT_COMPARED = re.compile(r"\w+ /(mcp|a2a)\b.*")

# What the scenarios noted, and the requests of the Python SDK that succeeded, as `METHOD /path`.
Visit = namedtuple("Visit", "seen served")


def _without_prefix(path):
    return re.sub("^/api(/langgraph)?", "", path)


async def _operations(http):
    document = (await http.get(http.base_url.join("/openapi.json"))).json()
    named = [
        f"{method.upper()} {re.sub(r'{[^}]+}', '{}', _without_prefix(path))}"
        for path, operations in document["paths"].items()
        for method in operations
    ]
    return {name for name in named if not NOT_COMPARED.fullmatch(name)}


async def _visit(url, token, scenarios):
    served, seen = set(), {name: {} for name in scenarios}

    async def note(response):
        if response.is_success:
            served.add(f"{response.request.method} {_without_prefix(response.url.path)}")

    async def play(name):
        try:
            async with asyncio.timeout(80):
                await SCENARIOS[name](LangGraphClient(http), seen[name])
        except Exception as error:
            raise AssertionError(f"`{name}` failed at {url}, after {[*seen[name]]}") from error

    async with httpx.AsyncClient(
        base_url=url,
        headers={"Authorization": f"Bearer {token}"},
        timeout=80,
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=0),
        event_hooks={"response": [note]},
        verify=False,
    ) as http:
        await asyncio.gather(*map(play, scenarios))
        seen["operations"] = dict.fromkeys(await _operations(http), True)
    return Visit(seen, served)


async def _visit_with_both_sdks(url, token):
    visit = await _visit(url, token, SCENARIOS)
    visit.seen["js"] = await _play_js(url, token)
    return visit


async def _play_js(url, token):
    return json.loads(await asyncio.to_thread(run_script, "parity.js", apiUrl=url, apiKey=token))


async def _visit_both(server, dev_url):
    url, token = f"{server.url}/api/langgraph", await server.new_token(admin=True)
    sika, dev = await asyncio.gather(
        _visit_with_both_sdks(url, token), _visit_with_both_sdks(dev_url, "none")
    )
    server.configure(server={})
    sika.seen["without_setting"] = (await _visit(url, token, ["defaults"])).seen["defaults"]
    dev.seen["without_setting"] = dev.seen["defaults"]
    # Sika has many more. Its pages of documentation are served, but are not in its document.
    offered = {*sika.seen["operations"], *sika.served}
    sika.seen["operations"] = dict.fromkeys(offered & dev.seen["operations"].keys(), True)
    await _ask_again(dev_url, sika, dev)
    return sika, dev


async def _ask_again(dev_url, sika, dev):
    """`langgraph dev` has races, such as an event sent twice to a reader. Sika gets no second try."""
    names = {each.path.split("/")[1] for each in _unlisted(_differences(sika, dev))}
    if "js" in names:
        dev.seen["js"] = await _play_js(dev_url, "none")
    if scenarios := names & SCENARIOS.keys():
        again = await _visit(dev_url, "none", scenarios)
        dev.seen.update({name: again.seen[name] for name in scenarios})


def _differences(sika, dev):
    return [*mismatches(steady(sika.seen), steady(dev.seen), "")]


def _unlisted(found):
    return [each for each in found if not any(rule.explains(each) for rule in RULES)]


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    install_clients()
    folder = tmp_path_factory.mktemp("parity")
    config = {"search": {"by_meaning": False}, "server": {"langgraph_defaults": True}}
    server = Server(folder, config, arguments=["--graphs", str(PROJECT / "langgraph.json")])
    server.launch()
    try:
        with langgraph_dev(shutil.copytree(PROJECT, folder / "dev"), "--n-jobs-per-worker", "100") as dev_url:
            return asyncio.run(_visit_both(server.wait_until_up(), dev_url))
    finally:
        server.close()


@pytest.fixture(scope="module")
def found(visits):
    return _differences(*visits)


def test_every_operation_that_both_have_succeeds_on_both(visits):
    shared = visits[0].seen["operations"]
    assert len(shared) > 50
    for visit in visits:
        # A request counts for the one operation that names most of its path.
        in_order = sorted(visit.seen["operations"], key=lambda name: name.count("{}"))
        covered = {
            next((name for name in in_order if re.fullmatch(name.replace("{}", "[^/]+"), request)), None)
            for request in visit.served
        }
        assert shared.keys() - covered == set()


def test_every_difference_is_listed(found):
    unlisted = _unlisted(found)
    assert not unlisted, "\n".join(
        f"{each.path}\n  Sika: {each.sika}\n  dev:  {each.dev}" for each in unlisted
    )


def test_every_listed_difference_still_occurs(found):
    assert [rule.path for rule in RULES if not any(map(rule.explains, found))] == []


def test_both_give_the_right_result_where_they_agree(visits):
    """Two servers that failed in the same way would not differ."""
    for visit in visits:
        seen, js = visit.seen, visit.seen["js"]
        assert [js[name]["messages"][-1].split()[-1] for name in ("approve", "edit")] == ["5", "23"]
        assert "No." in js["reject"]["messages"][-1]
        for transport in ("sse", "websocket"):
            runs = {name: noted[f"over_{transport}"] for name, noted in seen.items() if "protocol" in name}
            failed = [name for name, run in runs.items() if run["lifecycle"][-1]["event"] == "failed"]
            assert failed == ["protocol_failure"]
            assert seen[f"thread_client_{transport}"]["subgraphs"] == ["inner"]
            for client in (seen[f"thread_client_{transport}"], js[f"thread_client_{transport}"]):
                assert (client["tokens"], client["canned"]) == ([["Heard: ", "one ", "two "]], [])
            assert seen[f"thread_client_{transport}"]["progress"] == [{"name": "progress", "step": "x"}]
            assert js[f"thread_client_{transport}"]["progress"] == {"name": "progress", "step": "x"}


def test_the_docs_have_the_list():
    page = DOCS.read_text()
    assert page == with_table(page), "Run: PYTHONPATH=tests .venv/bin/python -m support.parity.differences"
