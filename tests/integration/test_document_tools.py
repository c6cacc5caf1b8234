"""`read_file`, `grep` and `view_image` on documents, wherever they lie."""

import pytest
from support import documents
from support.chat import Chat

WORKSPACE, UPLOADS = "/mnt/user-data/workspace", "/mnt/user-data/uploads"
REPORT = documents.pdf_of("Summary.", "Profit rose.", "Outlook.")


@pytest.fixture
async def workspace(server, chat, model):
    await chat.call(model, "write_file", path="notes.txt", content="")
    return server.user_data(chat.id) / "workspace"


@pytest.mark.parametrize("converts_uploads", [True, False])
async def test_the_tools_speak_of_pages(server, chat, model, converts_uploads):
    server.configure(uploads={"auto_convert_documents": converts_uploads})
    await chat.upload(("a.pdf", REPORT))
    path = f"{UPLOADS}/a.pdf"
    assert await chat.call(model, "grep", pattern="profit|page") == f"{path}:7 (page 2): Profit rose."
    for name in (path, f"{UPLOADS}/.converted/a.pdf.md"):
        assert await chat.call(model, "read_file", path=name, page=3) == "<!-- page 3 -->\n\nOutlook."
    assert (await chat.call(model, "read_file", path=path, page=1)).endswith("Summary.\n\n[Page 1 of 3.]")
    line = await chat.call(model, "read_file", path=path, start_line=7, end_line=7)
    assert line == "[Line 7 is on page 2.]\nProfit rose."
    assert "pages 1 to 3" in await chat.call(model, "read_file", path=path, page=4)


async def test_a_copy_from_before_page_marks_still_gives_pages(server, chat, model):
    await chat.upload(("a.pdf", REPORT), wait=True)
    (server.user_data(chat.id) / "uploads/.converted/a.pdf.md").write_text("Summary.\fProfit rose.\fOutlook.")
    assert (
        await chat.call(model, "read_file", path=f"{UPLOADS}/a.pdf", page=3) == "<!-- page 3 -->\n\nOutlook."
    )


async def test_a_document_in_the_workspace_is_read_as_it_is_now(workspace, chat, model):
    for words in ("First draft.", "Later draft."):
        (workspace / "a.docx").write_bytes(documents.word(words))
        assert await chat.call(model, "read_file", path="a.docx") == words
        assert await chat.call(model, "grep", pattern="draft") == f"{WORKSPACE}/a.docx:1: {words}"
    assert len(list(workspace.parents[1].glob("documents/*"))) == 1
    assert "no page numbers" in await chat.call(model, "read_file", path="a.docx", page=2)
    (workspace / "a.docx").unlink()
    assert "not found" in await chat.call(model, "read_file", path="a.docx")


async def test_a_document_that_comes_with_a_skill_is_read(own_server, model):
    (folder := (server := own_server()).folder / "skills/custom/brand").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\nname: brand\ndescription: Our style.\n---\n")
    (folder / "guide.docx").write_bytes(documents.word("Use teal."))
    chat = await Chat.open(await server.start().client())
    assert await chat.call(model, "read_file", path="/mnt/skills/custom/brand/guide.docx") == "Use teal."
    assert (await chat.call(model, "grep", pattern="teal", path="/mnt/skills/custom")).endswith("Use teal.")


async def test_a_pdf_under_another_name_never_passes_for_text(workspace, chat, model):
    (workspace / "paper").write_bytes(REPORT)
    assert "this is a PDF" in await chat.call(model, "read_file", path="paper")


async def test_grep_names_what_it_could_not_search(workspace, chat, model):
    for name, content in {"a.pdf": b"%PDF-1.4 cut", "b.bin": bytes(range(256)) * 9, "c.png": b""}.items():
        (workspace / name).write_bytes(content)
    result, _, heading, *gaps = (await chat.call(model, "grep", pattern="profit")).splitlines()
    assert (result, heading) == ("No match in what could be searched.", "Not searched:")
    for gap, name, cause in zip(
        gaps, ("a.pdf", "b.bin", "c.png"), ("damaged", "not a text", "image"), strict=True
    ):
        assert name in gap
        assert cause in gap


async def test_a_page_can_be_looked_at(server, chat, model):
    server.configure(models=[model.entry(supports_vision=True)])
    await chat.upload(("a.pdf", REPORT))
    path = f"{UPLOADS}/a.pdf"
    shown = [(await chat.call(model, "view_image", image_path=path, page=n))[-1] for n in (1, 2)]
    first, second = (part["image_url"]["url"] for part in shown)
    assert first.startswith("data:image/png")
    assert first != second
    assert (await chat.values())["messages"][-2]["content"] == f"Opened page 2 of {path}."
    assert "pages 1 to 3" in await chat.call(model, "view_image", image_path=path, page=4)


@pytest.mark.slow
async def test_an_image_is_read_by_ocr(workspace, chat, model):
    documents.scan("Total 48.20").save(workspace / "receipt.jpg")
    assert (await chat.call(model, "read_file", path="receipt.jpg")).endswith("by OCR -->\n\nTotal 48.20")
    assert "(page 1): Total 48.20" in await chat.call(model, "grep", pattern="total", path="receipt.jpg")


@pytest.mark.slow
async def test_a_page_that_ocr_had_no_time_for_is_read_on_request(server, chat, model):
    server.configure(uploads={"convert_timeout_seconds": 30})
    await chat.upload(
        ("a.pdf", documents.pdf_of(*[documents.scan("Filler")] * 199, documents.scan("The end")))
    )
    path = f"{UPLOADS}/a.pdf"
    found = await chat.call(model, "grep", pattern="the end")
    assert f"{path}: the scanned pages " in found
    assert found.endswith("-200")
    server.configure(uploads={"convert_timeout_seconds": 120})
    page = await chat.call(model, "read_file", path=path, page=200)
    assert page.strip() == "<!-- page 200, read by OCR -->\n\nThe end"
