"""Uploads, their conversion, and downloads."""

import asyncio
import signal
import sys
from urllib.parse import quote

import pytest
from support import documents
from support.chat import Chat, streamed_text
from support.scripted_model import text_of

NAME = "报告 (1) #50%.txt"


async def listed(chat):
    return (await chat.client.http.client.get(f"/threads/{chat.id}/uploads/list")).json()["files"]


@pytest.mark.slow
async def test_names_and_bytes_survive_under_the_c_locale(own_server, model):
    server = own_server(environment={"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"})
    server.command = [sys.executable, "-m", "support.guarded_main", *server.arguments]
    server.start()
    chat, http = await Chat.open(await server.client()), await server.http(prefix="")
    for encoding in ("utf-8", "gbk", "utf-16"):
        content = "季度报告，销量上升。".encode(encoding)
        (file,) = (await chat.upload((NAME, content))).json()["files"]
        assert file["filename"] == (await listed(chat))[0]["filename"] == NAME
        assert await chat.call(model, "read_file", path=file["virtual_path"]) == "季度报告，销量上升。"
        download = await http.get(file["artifact_url"], params={"download": True})
        assert (download.content, download.text) == (content, "季度报告，销量上升。")
        assert download.headers["content-disposition"] == f"attachment; filename*=utf-8''{quote(NAME)}"
        assert (await http.delete(f"/api/threads/{chat.id}/uploads/{quote(NAME)}")).json()["success"]
        assert await listed(chat) == []


async def test_an_upload_makes_its_thread_and_keeps_to_its_folder(server, client, tmp_path):
    chat = Chat(client, "made-by-upload")
    names = ["../../up.txt", "C:\\docs\\up.txt", "empty"]
    files = (await chat.upload(*((name, name.encode() * (name != "empty")) for name in names))).json()[
        "files"
    ]
    assert [(file["filename"], file["size"]) for file in files] == [
        ("up.txt", 12),
        ("up (2).txt", 14),
        ("empty", 0),
    ]
    assert await chat.status() == "idle"

    (target := tmp_path / "target").write_text("untouched")
    (server.user_data(chat.id) / "uploads" / "link").symlink_to(target)
    assert (await chat.upload(("link", b"new"))).is_success
    assert target.read_text() == "untouched"


@pytest.mark.parametrize(
    ("files", "status", "named"),
    [
        ([("a", b"x")] * 4, 413, "uploads.max_files"),
        ([("fine", b"x"), ("big", b"x" * 1001)], 413, "'big' is larger"),
        ([("a", b"x" * 900), ("b", b"x" * 900)], 413, "uploads.max_total_size"),
        ([("fine", b"x"), ("..", b"x")], 422, "file name"),
        ([(".converted", b"x")], 422, "file name"),
        ([("n" * 300, b"x")], 422, "at most 240"),
        ([("n" * 240, b"x")] * 2, 422, "at most 240"),
        ([], 422, "multipart"),
    ],
)
async def test_a_refused_upload_stores_nothing(server, chat, files, status, named):
    server.configure(uploads={"max_files": 3, "max_file_size": 1000, "max_total_size": 1500})
    response = await chat.upload(*files)
    assert (response.status_code, named in response.json()["detail"]) == (status, True), response.text
    assert await listed(chat) == []


async def test_the_default_limits_are_enforced_while_reading(server, chat, http):
    limits = (await http.get(f"/threads/{chat.id}/uploads/limits")).json()
    assert limits == {"max_files": 10, "max_file_size": 50 << 20, "max_total_size": 100 << 20}
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    writer.write(
        f"POST /api/threads/{chat.id}/uploads HTTP/1.1\r\nHost: x\r\nx-api-key: {await server.token()}\r\n"
        f"Content-Type: multipart/form-data; boundary=b\r\nContent-Length: {90 << 20}\r\n\r\n"
        '--b\r\nContent-Disposition: form-data; name="files"; filename="big"\r\n\r\n'.encode()
        + b"x" * (51 << 20)
    )
    assert b" 413 " in await reader.readline()
    writer.close()


@pytest.mark.slow
async def test_a_failed_conversion_is_reported_per_file_to_user_and_model(server, chat, http, model):
    files = [
        ("good.pdf", documents.pdf("Readable.")),
        ("bad.xlsx", b"not a workbook"),
        ("scan.pdf", documents.pdf("")),
        ("old.doc", b"x"),
    ]
    good, bad, scan, old = (await chat.upload(*files, wait=True)).json()["files"]
    assert (await http.get(good["markdown_artifact_url"].removeprefix("/api"))).text.endswith("\nReadable.")
    await chat.say(script := model.script())
    for file, cause in ((bad, "damaged"), (scan, "no text"), (old, "not really a .doc file")):
        assert (file["conversion"], file["markdown_file"], cause in file["conversion_error"]) == (
            "failed",
            None,
            True,
        )
        assert file["conversion_error"] in text_of(script.requests[0]["messages"][-1])
    codes = [file["conversion_error_code"] for file in (good, bad, scan)]
    assert codes == [None, "document_damaged", "document_empty"]
    # As version 0.1.0 wrote it.
    (server.user_data(chat.id) / "uploads/.converted/bad.xlsx.failed").write_text("it is odd")
    listed = (await http.get(f"/threads/{chat.id}/uploads/list")).json()["files"]
    (noted,) = (file for file in listed if file["filename"] == "bad.xlsx")
    assert (noted["conversion_error"], noted["conversion_error_code"]) == ("it is odd", "conversion_failed")

    (replaced,) = (await chat.upload(("scan.pdf", documents.pdf("Now readable.")))).json()["files"]
    assert (await http.get(replaced["markdown_artifact_url"].removeprefix("/api"))).text.endswith(
        "\nNow readable."
    )


@pytest.mark.parametrize(
    ("settings", "conversion", "cause"),
    [
        ({"convert_timeout_seconds": 0.01}, "failed", "longer than 0.01 seconds"),
        *(({"convert_memory_bytes": size << 20}, "failed", "memory") for size in (10, 20)),
        ({"auto_convert_documents": False}, None, ""),
    ],
)
async def test_conversion_has_a_deadline_a_memory_cap_and_a_switch(server, chat, settings, conversion, cause):
    server.configure(uploads=settings)
    (file,) = (await chat.upload(("a.pdf", documents.pdf("Text.", pages=1000)), wait=True)).json()["files"]
    assert (file["conversion"], cause in (file["conversion_error"] or "")) == (conversion, True), file


@pytest.mark.slow
async def test_a_long_conversion_holds_up_nobody_and_resumes_after_a_crash(own_server, model):
    server = own_server().start()
    client = await server.client()
    chat, other = await Chat.open(client), await Chat.open(client)
    await chat.upload(("long.pdf", documents.pdf_of(*[documents.scan("A page of text.")] * 3)))
    assert streamed_text(await other.stream(model.script("Meanwhile."))) == "Meanwhile."
    assert (await listed(chat))[0]["conversion"] == "pending"
    server.restart(signal.SIGKILL)
    assert (await chat.call(model, "read_file", path="../uploads/long.pdf")).count("A page of text.") == 3


@pytest.mark.parametrize(
    ("name", "media_type", "disposition"),
    [
        ("page.html", "text/html; charset=utf-8", "attachment"),
        ("page.XHTML", "application/xhtml+xml", "attachment"),
        ("drawing.svg", "image/svg+xml", "attachment"),
        ("notes.md", "text/markdown; charset=utf-8", "inline"),
        ("no-extension", "text/plain; charset=utf-8", "inline"),
        ("photo.png", "image/png", "inline"),
    ],
)
async def test_active_content_never_runs_as_our_page(chat, http, name, media_type, disposition):
    await chat.upload((name, b"<script>alert(1)</script>"))
    headers = (await http.get(f"/threads/{chat.id}/artifacts/mnt/user-data/uploads/{name}")).headers
    assert (headers["content-type"], headers["content-disposition"].partition(";")[0]) == (
        media_type,
        disposition,
    )
    assert (headers["x-content-type-options"], headers["content-security-policy"][:8]) == (
        "nosniff",
        "sandbox;",
    )


async def test_ranges(chat, http):
    await chat.upload(("a.bin", bytes(range(100))))
    url = f"/threads/{chat.id}/artifacts/mnt/user-data/uploads/a.bin"
    part = await http.get(url, headers={"Range": "bytes=10-12"})
    assert (part.status_code, part.content, part.headers["content-range"]) == (
        206,
        bytes([10, 11, 12]),
        "bytes 10-12/100",
    )
    assert (await http.get(url, headers={"Range": "bytes=500-"})).status_code == 416
    assert (await http.get(f"{url}x")).status_code == 404
