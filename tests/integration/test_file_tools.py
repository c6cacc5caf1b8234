import io
import os
import zipfile
from datetime import date
from urllib.parse import quote

import openpyxl
import pytest
from openpyxl.worksheet.formula import ArrayFormula
from support import documents
from support.scripted_model import Reply

WORKSPACE, UPLOADS = "/mnt/user-data/workspace", "/mnt/user-data/uploads"
TABLE = "城市,销量\n北京,100\n上海,250\n"


async def test_write_read_replace_and_find(chat, model):
    async def call(name, **arguments):
        return await chat.call(model, name, **arguments)

    await call("write_file", path="src/a.py", content="one\ntwo\n")
    await call(
        "write_file", path=f"{WORKSPACE}/src/a.py", content="two\nfour\n", append=True, description="More"
    )
    assert "2 times" in await call("str_replace", path="src/a.py", old_str="two", new_str="2")
    assert "is not in" in await call("str_replace", path="src/a.py", old_str="nine", new_str="9")
    await call("str_replace", path="src/a.py", old_str="two", new_str="2", replace_all=True)
    assert await call("read_file", path="src/a.py") == "one\n2\n2\nfour"
    assert await call("read_file", path="src/a.py", start_line=3, end_line=9) == "2\nfour"
    assert "lines 1 to 4" in await call("read_file", path="src/a.py", start_line=5)
    assert (await call("ls", path=WORKSPACE)).splitlines() == [
        f"{WORKSPACE}/src/",
        f"{WORKSPACE}/src/a.py (13 bytes)",
    ]
    for pattern in ("*.py", "**/*.{py,js}", "src/a.?y"):
        assert await call("glob", pattern=pattern, path=WORKSPACE) == f"{WORKSPACE}/src/a.py"
    assert await call("grep", pattern="^F.UR", path=WORKSPACE) == f"{WORKSPACE}/src/a.py:4: four"
    assert (
        await call("grep", pattern="o", path="src/a.py", max_results=1)
        == f"{WORKSPACE}/src/a.py:1: one\n[Only the first 1 are shown.]"
    )
    for options in ({"case_sensitive": True}, {"literal": True}, {"glob": "*.txt"}):
        assert await call("grep", pattern="F.UR", path=WORKSPACE, **options) == "Nothing matches."
    assert "not a regular expression" in await call("grep", pattern="(", path=WORKSPACE)


async def test_edits_of_one_file_in_one_step_all_land(chat, model):
    await chat.call(model, "write_file", path="a", content="a b c d e f")
    edits = [
        ("str_replace", {"path": "a", "old_str": letter, "new_str": letter.upper()}) for letter in "abcdef"
    ]
    await chat.say(model.script(Reply(calls=edits), "Done."))
    assert await chat.call(model, "read_file", path="a") == "A B C D E F"


async def test_an_edit_keeps_the_files_encoding_and_line_ends(server, chat, model):
    await chat.call(model, "write_file", path="t.csv", content="")
    file = server.user_data(chat.id) / "workspace" / "t.csv"
    file.write_bytes(TABLE.replace("\n", "\r\n").encode("gbk"))
    await chat.call(model, "str_replace", path="t.csv", old_str="100\n上海", new_str="1\n广州")
    assert file.read_bytes() == "城市,销量\r\n北京,1\r\n广州,250\r\n".encode("gbk")


async def test_a_long_file_is_read_in_parts_and_a_binary_one_is_refused(server, chat, model):
    server.configure(sandbox={"read_file_output_max_chars": 10})
    await chat.upload(("long.txt", b"aaaa\nbbbb\ncccc\n"), ("blob.bin", bytes(range(256)) * 9))
    assert (
        await chat.call(model, "read_file", path=f"{UPLOADS}/long.txt")
        == "aaaa\nbbbb\n[Lines 1 to 2 of 3. Go on with start_line=3, or search it with grep.]"
    )
    assert "not a text file" in await chat.call(model, "read_file", path=f"{UPLOADS}/blob.bin")


async def test_a_stray_nul_does_not_turn_a_text_into_nonsense(chat, model):
    await chat.upload(("a.txt", "Grüße aus München.\nDie Rechnung über 20 € ist fällig.\0\n".encode()))
    assert "NUL bytes" in await chat.call(model, "read_file", path=f"{UPLOADS}/a.txt")


async def test_text_as_people_save_it_reads_the_same(chat, model):
    saved = [TABLE.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le")]
    saved += [
        TABLE.replace("\n", "\r\n").encode("gbk"),
        TABLE.replace("\n", "\r").encode(),
        TABLE.strip().encode(),
    ]
    await chat.upload(
        *((f"{n}.csv", content) for n, content in enumerate(saved)),
        ("w.txt", "Jürgen;München\n".encode("cp1252")),
    )
    for n in range(len(saved)):
        assert await chat.call(model, "read_file", path=f"{UPLOADS}/{n}.csv") == TABLE.strip()
    assert (await chat.call(model, "grep", pattern="上海")).count(":3: 上海,250") == len(saved)
    assert await chat.call(model, "read_file", path=f"{UPLOADS}/w.txt") == "Jürgen;München"


@pytest.mark.slow
async def test_a_workbook_as_people_lay_it_out_reads_the_same(chat, model):
    rows = [
        ["code", "when", "n", "note"],
        ["007", date(2026, 1, 2), 1, "NA"],
        ["010", None, None, "a|b"],
        ["", None, 2.5, "1+1"],
    ]
    untidy = [["Sales 2026"], [], rows[0], [f" {rows[1][0]} ", *rows[1][1:]], [None], *rows[2:], [], ["  "]]
    await chat.upload(
        ("clean.xlsx", documents.xlsx(rows)),
        ("untidy.XLSX", documents.xlsx(untidy, first_row=3, first_column=2)),
    )
    table = "| code | when | n | note |\n| --- | --- | --- | --- |\n| 007 | 2026-01-02 | 1 | NA |\n"
    table += "| 010 |  |  | a\\|b |\n|  |  | 2.5 | 1+1 |"
    assert await chat.call(model, "read_file", path=f"{UPLOADS}/clean.xlsx") == f"## Sheet\n\n{table}"
    assert (
        await chat.call(model, "read_file", path=f"{UPLOADS}/untidy.XLSX")
        == f"## Sheet\n\nSales 2026\n\n{table}"
    )


@pytest.mark.parametrize(
    "path",
    [
        "../../../../config.yaml",
        "/mnt/user-data/../../x",
        "/mnt/user-database",
        "a\0b",
        "link",
        "folder/secret.txt",
        "pipe",
    ],
)
async def test_no_path_leads_out_of_the_thread(server, chat, http, model, tmp_path, path):
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    await chat.call(model, "write_file", path="a", content="")
    workspace = server.user_data(chat.id) / "workspace"
    (workspace / "link").symlink_to(secret)
    (workspace / "folder").symlink_to(tmp_path)
    os.mkfifo(workspace / "pipe")
    edit = {"old_str": "hunter2", "new_str": "x"}
    calls = [
        ("read_file", {"path": path}),
        ("ls", {"path": path}),
        ("str_replace", {"path": path, **edit}),
        ("write_file", {"path": path, "content": "x", "append": True}),
    ]
    script = model.script(Reply(calls=[*calls, ("grep", {"pattern": "hunter", "path": WORKSPACE})]), "Done.")
    await chat.say(script)
    *refusals, found = (message["content"] for message in script.requests[1]["messages"][-5:])
    assert all(text.startswith("Error") and str(server.folder) not in text for text in refusals)
    assert found == "Nothing matches."
    assert (await http.get(f"/threads/{chat.id}/artifacts{WORKSPACE}/{quote(path, safe='')}")).is_client_error
    await chat.call(model, "write_file", path=path, content="x")
    assert secret.read_text() == "hunter2"


async def test_uploads_are_read_only_and_only_outputs_are_presented(chat, model):
    await chat.upload(("a.txt", b"original"))
    assert "read-only" in await chat.call(model, "write_file", path=f"{UPLOADS}/a.txt", content="x")
    assert "move it into" in await chat.call(model, "present_files", filepaths=[f"{UPLOADS}/a.txt"])
    assert "not found" in await chat.call(model, "present_files", filepaths=["../outputs/missing"])
    await chat.call(model, "write_file", path="../outputs/b", content="x")
    for _ in range(2):
        await chat.call(model, "present_files", filepaths=["../outputs/b"])
    assert (await chat.values())["artifacts"] == ["/mnt/user-data/outputs/b"]


def workbook(*cells):
    """One row. Each cell is a value and its number format."""
    book, file = openpyxl.Workbook(), io.BytesIO()
    for column, (value, number_format) in enumerate(cells, start=1):
        book.active.cell(1, column, value).number_format = number_format
    book.save(file)
    return file.getvalue()


async def test_a_percent_sign_that_is_only_a_label_does_not_scale_the_number(chat, model):
    await chat.upload(("a.xlsx", workbook((0.15, "0%"), (15, '0" %"'), (15.5, r"0.0\%"))))
    assert "| 15% | 15% | 15.5% |" in await chat.call(model, "read_file", path=f"{UPLOADS}/a.xlsx")


async def test_a_formula_shows_an_empty_result_or_else_its_own_text(server, chat, model):
    server.configure(sandbox=False)  # where LibreOffice would calculate it
    rows = [["a", "b"], ['=IF(1,"",2)', ArrayFormula("B2", "=SUM(C1:C2*2)")]]
    saved = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(documents.xlsx(rows))) as made, zipfile.ZipFile(saved, "w") as as_excel:
        for name in made.namelist():
            as_excel.writestr(name, made.read(name).replace(b'<c r="A2">', b'<c r="A2" t="str">'))
    await chat.upload(("a.xlsx", saved.getvalue()))
    assert (await chat.call(model, "read_file", path=f"{UPLOADS}/a.xlsx")).endswith("|  | =SUM(C1:C2*2) |")


@pytest.mark.parametrize("encoding", ["gbk", "utf-16", "utf-8-sig"])
async def test_an_append_keeps_the_files_encoding_and_line_ends(server, chat, model, encoding):
    await chat.call(model, "write_file", path="t.csv", content="城市", append=True)
    file = server.user_data(chat.id) / "workspace" / "t.csv"
    assert file.read_bytes() == "城市".encode()
    file.write_bytes(TABLE.replace("\n", "\r\n").encode(encoding))
    await chat.call(model, "write_file", path="t.csv", content="广州,3\n", append=True)
    assert file.read_bytes() == f"{TABLE}广州,3\n".replace("\n", "\r\n").encode(encoding)


async def test_an_edit_finds_what_was_read_in_a_file_with_mixed_line_ends(chat, model):
    await chat.call(model, "write_file", path="a", content="one\r\ntwo\nthree\rfour\n")
    await chat.call(model, "str_replace", path="a", old_str="two\nthree\nfour", new_str=r"\2")
    assert await chat.call(model, "read_file", path="a") == "one\n\\2"


async def test_grep_searches_an_uploaded_document_and_refuses_a_file_it_cannot_read(chat, model):
    await chat.upload(("a.docx", documents.word("The target is 20.")), ("blob.bin", bytes(range(256)) * 9))
    for where in ({"path": f"{UPLOADS}/a.docx"}, {"glob": "*.docx"}, {}):
        found = await chat.call(model, "grep", pattern="target", **where)
        assert found.splitlines()[0] == f"{UPLOADS}/a.docx:1: The target is 20."
    assert "not a text file" in await chat.call(model, "grep", pattern="x", path=f"{UPLOADS}/blob.bin")


async def test_a_wrong_path_gets_an_error_that_shows_the_right_one(chat, model):
    outputs = "/mnt/user-data/outputs"
    assert "this is a folder, not a file" in await chat.call(model, "read_file", path=outputs)
    assert "add the file's name" in await chat.call(model, "write_file", path=f"{outputs}/", content="x")
    assert "call present_files" in await chat.call(model, "write_file", path=f"{outputs}/a.md", content="x")
    assert f"Did you mean {outputs}/a.md?" in await chat.call(model, "present_files", filepaths=["a.md"])
    await chat.upload(("b.csv", b"1"))
    assert "Did you mean /mnt/user-data/uploads/b.csv?" in await chat.call(model, "read_file", path="b.csv")
    assert "web_fetch" in await chat.call(model, "read_file", path="https://example.com/a")
    assert "would not open" in await chat.call(model, "write_file", path="a.XLSX", content="a,b")
    assert f"use {outputs}/c.txt" in await chat.call(model, "write_file", path="../c.txt", content="x")
