"""The routes that list, pack and preview a thread's files."""

import io
import os
from zipfile import ZipFile

import httpx
import pytest

pytestmark = pytest.mark.both_backends


@pytest.fixture
async def outputs(server, chat, model):
    await chat.call(model, "write_file", path="../outputs/页 #1.html", content="<p>Hi")
    return server.user_data(chat.id) / "outputs"


async def test_outputs_are_listed_and_packed_without_following_links(outputs, server, http, chat):
    for name in (".tool-results/a.txt", "site/.htaccess", "site/old.txt"):
        (outputs / name).parent.mkdir(exist_ok=True)
        (outputs / name).write_text(name)
    os.utime(outputs / "site/old.txt", (0, 0))
    (outputs / "config").symlink_to(server.config_file)
    (outputs / "home").symlink_to(server.home)
    os.mkfifo(outputs / "pipe")
    listed = (await http.get(f"/threads/{chat.id}/outputs")).json()["files"]
    assert [file["path"].partition("outputs/")[2] for file in listed] == ["页 #1.html", "site/old.txt"]
    archives = f"/threads/{chat.id}/archives/mnt/user-data/outputs"
    with ZipFile(io.BytesIO((await http.get(archives)).content)) as archive:
        assert archive.namelist() == ["outputs/site/.htaccess", "outputs/site/old.txt", "outputs/页 #1.html"]
        assert archive.read("outputs/site/old.txt") == b"site/old.txt"
    assert [(await http.get(f"{archives}/{name}")).status_code for name in ("home", "none")] == [422, 404]


async def test_a_frames_token_opens_its_own_folder_and_nothing_else(outputs, server, http, chat, client):
    await chat.upload(("private.txt", b"Private."), ("logo.png", b"Logo"))
    route = f"/threads/{chat.id}/previews/frame/mnt/user-data/outputs/页 %231.html"
    assert (await http.post(route, headers={"Origin": "http://a *"})).status_code == 422
    url = (await http.post(route)).json()["url"]
    base, token = url.partition("/outputs/")[0], url.split("/")[2]
    async with httpx.AsyncClient(base_url=server.url) as stranger:
        assert (await stranger.get(url)).text.startswith("<p>Hi")
        assert (await stranger.get(f"{base}/uploads/logo.png")).text == "Logo"
        for path in (
            "uploads/private.txt",
            "outputs/..%2Fuploads/private.txt",
            "outputs/..%2F..%2Fskills/a.png",
        ):
            assert (await stranger.get(f"{base}/{path}")).status_code in (404, 422)
        assert (await stranger.get(url.replace(token, token[:-5]))).status_code == 404
        assert (await stranger.get("/api/models", headers={"x-api-key": token})).status_code == 401
        await client.threads.delete(chat.id)
        assert (await stranger.get(url)).status_code == 404
    assert token[:-5] not in server.log
