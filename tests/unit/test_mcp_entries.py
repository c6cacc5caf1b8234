"""Reading extensions_config.json."""

import json

import pytest

from sika.extensions.file import Document
from sika.extensions.mcp.config import parse_server_config


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_reads_the_same_however_it_was_saved(encoding):
    tree = {"mcp_servers": {"报告": {"command": "npx", "env": None}}, "mcpServers": None, "skills": []}
    content = json.dumps(tree, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
    assert Document.parse(content).servers == tree["mcp_servers"]


@pytest.mark.parametrize(
    ("entry", "kind"),
    [
        ({"command": "npx", "args": ["-y", 3], "env": {}, "url": ""}, "stdio"),
        ({"url": "https://example.com/sse?v=1"}, "sse"),
        ({"serverUrl": "https://example.com/mcp"}, "http"),
        ({"transport": "streamable_http", "url": "https://example.com/sse"}, "http"),
        ({"type": "streamableHttp", "url": "https://example.com", "disabled": False}, "http"),
    ],
)
def test_other_clients_spellings_are_understood(entry, kind):
    parsed = parse_server_config(entry, ())
    assert (parsed.type, parsed.enabled) == (kind, True)
