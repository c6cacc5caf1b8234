"""Sets up MCP servers and skills the way an operator does."""

import io
import json
import shutil
import sys
import zipfile

import psutil
import pytest

from support.server import TESTS


def stub(*behavior, **more):
    return {"command": sys.executable, "args": ["-S", str(TESTS / "support/mcp_stub.py"), *behavior], **more}


def extensions_file(server):
    return server.folder / "extensions_config.json"


def set_servers(server, **entries):
    draft = server.folder / "draft.json"
    draft.write_text(json.dumps({"mcpServers": entries}))
    draft.replace(extensions_file(server))


def skill_text(name, description="Does a thing.", body="The steps."):
    return f"---\nname: {name}\ndescription: {description}\n---\n{body}\n"


def zipped(entries, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return data.getvalue()


def add_skill(server, place, content):
    folder = server.folder / "skills" / place
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "SKILL.md").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def is_gone(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture(autouse=True)
def no_extensions_left(server):
    """A test file imports this, to leave the shared server as it found it."""
    yield
    extensions_file(server).unlink(missing_ok=True)
    (server.folder / ".env").unlink(missing_ok=True)
    shutil.rmtree(server.folder / "skills", ignore_errors=True)
