"""A program that was written against a release keeps working. Mend the code, never a record in releases/."""

import copy
import json

import pytest
from support import interface
from support.server import TESTS

RELEASES = {file.stem: json.loads(file.read_text()) for file in (TESTS / "releases").glob("*.json")}


@pytest.fixture(scope="module")
def api():
    return interface.openapi()


@pytest.mark.parametrize("version", RELEASES)
def test_nothing_that_was_released_is_gone(api, version):
    assert interface.breaks(RELEASES[version], interface.interface(api)) == []


def test_a_lost_route_or_field_and_a_new_demand_are_noticed(api):
    changed = copy.deepcopy(api)
    del changed["paths"]["/api/mcp/cache/reset"]
    del changed["components"]["schemas"]["ThreadUsage"]["properties"]["total_runs"]
    changed["components"]["schemas"]["Trial"]["required"].append("display_name")
    assert interface.breaks(RELEASES["0.1.0"], interface.interface(changed)) == [
        "GET /api/threads/{}/token-usage: 200.total_runs is gone",
        "POST /api/config/models/test: body.display_name is now required",
        "POST /api/mcp/cache/reset is gone",
    ]
