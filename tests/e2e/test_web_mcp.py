"""The pages for MCP servers and skills, in Chromium against the real server."""

import io
import json
import subprocess
import sys
import zipfile

import pytest
from playwright.async_api import expect
from support.extensions import extensions_file, no_extensions_left, set_servers, skill_text  # noqa: F401
from support.server import TESTS, free_port, wait_for_port
from support.web import IN_CHROMIUM, chromium, tab  # noqa: F401

pytestmark = IN_CHROMIUM


@pytest.fixture
def remote():
    port = free_port()
    with subprocess.Popen(
        [sys.executable, TESTS / "support/mcp_server.py", str(free_port()), str(port)]
    ) as child:
        try:
            wait_for_port(port, child)
            yield f"http://127.0.0.1:{port}/mcp", child
        finally:
            child.kill()


def saved(server):
    return json.loads(extensions_file(server).read_text())["mcpServers"]


async def refused(tab, fields, said):
    await tab.fill(fields)
    await tab.click("Save")
    await expect(tab.page.get_by_role("alert")).to_contain_text(said)


async def test_a_server_is_renamed_dies_and_moves_without_its_secret(tab, server, remote):
    url, child = remote
    set_servers(server, old=(entry := {"url": url, "headers": {"Authorization": "Bearer hush-hush"}}))
    await tab.page.goto("/settings/mcp")
    await tab.choose("old", "Edit")
    await tab.dialog.get_by_label("JSON").check()
    shown = await tab.dialog.get_by_label("Configuration").input_value()
    await tab.save({"Configuration": shown.replace('"old"', '"new"')})
    assert saved(server) == {"new": entry}
    await expect(tab.page.get_by_text("Connected")).to_be_visible(timeout=60_000)

    child.kill()
    child.wait()
    await tab.page.reload()
    await tab.sees("It cannot be reached.")
    await expect(tab.page.get_by_text("Connected")).to_have_count(0)

    await tab.choose("new", "Edit")
    moved = f"http://127.0.0.1:{free_port()}/sse"
    await refused(tab, {"Address": moved}, "Enter each value shown as *** in full")
    await expect(tab.dialog.get_by_label("Headers")).to_be_focused()
    await tab.save({"Headers, one a line": "Authorization: Bearer other"})
    expected = {"type": "sse", "url": moved, "headers": {"Authorization": "Bearer other"}}
    assert saved(server)["new"].items() >= expected.items()


async def test_a_refused_server_is_explained_and_what_was_typed_stays(tab):
    await tab.page.goto("/settings/mcp")
    await tab.click("Add a server")
    await refused(tab, {"Name": "mine", "Address": "nowhere"}, "Please check “Address”. Use an address that")
    await tab.dialog.get_by_label("JSON").check()
    await expect(tab.page.get_by_role("alert")).to_have_count(0)
    await refused(tab, {"Configuration": '{"command": "npx"}'}, "Give each server under its name")
    await refused(tab, {"Configuration": '{"a": {"command": "npx", "args": 1}}'}, "The value of args is not")
    await tab.dialog.get_by_label("Command").check()
    await refused(
        tab, {"Program": "other"}, "Please check “Program”. Only these programs can be set here: npx"
    )
    await tab.dialog.get_by_label("URL").check()
    await expect(tab.dialog.get_by_label("Address")).to_have_value("nowhere")
    await tab.dialog.get_by_label("Command").check()
    await tab.page.reload()
    await tab.click("Add a server")
    await expect(tab.dialog.get_by_label("Program")).to_have_value("other")
    await expect(tab.dialog.get_by_label("Program")).to_be_visible()


async def test_a_refused_skill_is_explained(tab, server):
    server.configure(skills={"max_archive_bytes": 1000})
    await tab.page.goto("/settings/skills")
    await tab.click("New skill")
    for text, said in [
        (skill_text("Upper"), "A skill's name takes"),
        (skill_text("a/b"), "A skill's name takes"),
        ("name: bare", "SKILL.md has to start with"),
        (skill_text("mine", description=""), "SKILL.md needs “description:”"),
        (skill_text("mine", description='"a" b'), "Line 3 of SKILL.md"),
    ]:
        await refused(tab, {"SKILL.md": text}, said)
    await tab.save({"SKILL.md": skill_text("mine")})
    await tab.choose("mine", "Edit")
    await refused(tab, {"SKILL.md": skill_text("other")}, "A skill cannot be renamed.")
    await tab.click("Cancel")

    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("SKILL.md", skill_text("mine"))
    for content, said in [
        (b"text", "This is not a zip archive, or it is damaged."),
        (archive.getvalue(), "The name mine is taken."),
        (bytes(2000), "This archive is larger than the server allows for a skill, or has too many files."),
    ]:
        await tab.attach("packed.skill", content)
        await expect(tab.page.get_by_role("alert")).to_have_text(said)
