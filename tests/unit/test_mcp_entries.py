"""Reading extensions_config.json."""

import json

import pytest

from sika.errors import SettingError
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


@pytest.mark.parametrize(
    ("entry", "key"),
    [
        ({"command": "npx", "user_auth": "oauth"}, "user_auth"),
        ({"user_auth": "password"}, "user_auth"),
        ({"user_auth": "headers"}, "user_headers"),
        ({"user_auth": "headers", "user_headers": ["X-Key", "x-key"]}, "user_headers"),
        ({"user_auth": "headers", "user_headers": ["X-Key: a"]}, "user_headers"),
        ({"user_headers": ["X-Key"]}, "user_headers"),
        ({"oauth_scopes": ["read"]}, "user_auth"),
        ({"user_auth": "oauth", "oauth_scopes": ["read write"]}, "oauth_scopes"),
        ({"user_auth": "oauth", "oauth_client": {"client_id": "sika"}}, "oauth_client"),
        ({"user_auth": "oauth", "oauth_client": {"client_id": "sika", "issuer": "a"}}, "oauth_client"),
    ],
)
def test_a_mistake_about_users_own_credentials_names_its_key(entry, key):
    with pytest.raises(SettingError) as raised:
        parse_server_config({"url": "https://example.com/mcp"} | entry, ())
    assert raised.value.key[0] == key
