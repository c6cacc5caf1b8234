"""What each kind of document becomes. The real converter process reads files that are made here."""

import asyncio
import io
import os
import re
import socket
from datetime import date, datetime, timedelta
from pathlib import Path
from zipfile import ZipFile

import docx
import matplotlib
import openpyxl
import pptx
import pytest
import xlsxwriter
import xlwt
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from openpyxl.comments import Comment
from openpyxl.utils.datetime import CALENDAR_MAC_1904
from reportlab.lib.pagesizes import A4
from reportlab.lib.utils import ImageReader
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from support import documents
from support.documents import saved

from sika.config.middleware import UploadSettings
from sika.documents.converter import ConversionError, Converter


async def read(data, extension, **limits):
    return (await Converter().to_markdown(data, extension, UploadSettings(**limits))).decode()


async def test_an_old_workbook_keeps_its_text_blanks_and_formats():
    sheet = (book := xlwt.Workbook()).add_sheet("Codes")
    for row, cells in enumerate([["region", "n", "code"], ["NA", 1, "007"], ["EU", None, "010"]]):
        for column, value in enumerate(cells):
            sheet.write(row, column, value)
    for column, (value, pattern) in enumerate([(date(2026, 3, 4), "D-MMM-YY"), (0.15, "0%"), (7, "000")]):
        sheet.write(3, column, value, xlwt.easyxf(num_format_str=pattern))
    assert (await read(saved(book.save), ".xls")).splitlines()[4:] == [
        "| NA | 1 | 007 |",
        "| EU |  | 010 |",
        "| 2026-03-04 | 15% | 007 |",
    ]


async def test_a_workbook_keeps_notes_merged_cells_and_what_is_hidden():
    sheet = (book := openpyxl.Workbook()).active
    for row in (["Sales"], ["region", "q", "cost"], ["North", 1, 5], [None, 2, 6], ["South", 3, 7]):
        sheet.append(row)
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    sheet["B3"].comment = Comment("An estimate", "Ama")
    sheet.row_dimensions[5].hidden = sheet.column_dimensions["C"].hidden = True
    book.create_sheet("Rates")["XFD1048576"] = "far away"
    book["Rates"].sheet_state = "hidden"
    assert (await read(saved(book.save), ".xlsx")).split("\n\n") == [
        "## Sheet",
        "Sales",
        "| region | q | cost [hidden column] |\n| --- | --- | --- |\n"
        "| North | 1 [Comment by Ama: An estimate] | 5 |\n| North | 2 | 6 |\n| South | 3 | 7 [hidden row] |",
        "## Rates (hidden)",
        "| far away |\n| --- |",
    ]


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
async def test_a_number_keeps_its_digits_and_its_meaning(epoch):
    cells = {
        "1234.5678 €": (1234.5678, "#,##0.00 [$€-407]"),
        "12 $": (12, '"$"#,##0'),
        "2026-03-04": (date(2026, 3, 4), "[$-409]mmm d, yyyy"),
        "2026-03-04 09:30:00": (datetime.fromisoformat("2026-03-04 09:30"), "m/d/yy h:mm"),
        "26:30:00": (timedelta(hours=26.5), "[h]:mm"),
        "30:00:00": (1.25, "h:mm"),
        "4000123412341234": (4000123412341234, "General"),
        "1234.5": (1234.5, "#,##0.0_%_);(#,##0.0)_%"),
        "45000": (45000, "#,##0 USD"),
        "5000000": (5000000, '#,##0,,"M"'),
        "5 R$": (5, '"R$" #,##0.00'),
        "2.5 kg": (2.5, '0.0" kg"'),
        "02134-0001": (21340001, "00000-0000"),
        "INV-0042": (42, '"INV-"0000;@'),
        "TRUE": (True, "General"),
        "#N/A": ("#N/A", "General"),
    }
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for column, (value, pattern) in enumerate(cells.values(), start=1):
        book.active.cell(1, column, value).number_format = pattern
    assert f"| {' | '.join(cells)} |" in await read(saved(book.save), ".xlsx")


async def test_a_workbook_as_excel_writes_it():
    def save(file):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            sheet.write_rich_string("A1", "Net ", book.add_format({"bold": True}), "sales")
            sheet.write("B1", 46085, book.add_format({"num_format": 31}))  # a date in Chinese Excel
            sheet.write_formula("C1", "=1+2", None, 3)
            sheet.write("D1", "two\r\nlines", book.add_format({"font_strikeout": True}))
            sheet.write_formula("E1", "=C1*2")  # This stores a 0 until Excel opens the file.
            sheet.insert_textbox("F1", "All in thousands")
            chart = book.add_chart({"type": "bar"})
            chart.add_series({"values": "=Sheet1!$C$1:$C$1"})
            chart.set_title({"name": "Growth"})
            sheet.insert_chart("F9", chart)

    text = await read(saved(save), ".xlsx")
    assert "| Net sales | 2026-03-04 | 3 | ~~two lines~~ | =C1*2 |" in text
    assert text.endswith("[Text box: All in thousands]\n\n[Chart, not shown: Growth]")


def workbook_with_extras(file):
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["site", "cost", "n"], ["", 5, 1], ["old", 6, 2]]):
            sheet.write_row(row, 0, cells)
        sheet.write_url("A2", "https://example.org/a", string="Ours")
        sheet.set_column("B:B", options={"hidden": True})
        sheet.set_row(2, options={"hidden": True})
        chart = book.add_chart({"type": "bar"})
        chart.add_series({"values": "=Sheet1!$C$2:$C$3"})
        sheet.insert_chart("F9", chart)


async def test_a_link_in_a_workbook_keeps_its_target():
    assert "| Ours <https://example.org/a> |" in await read(saved(workbook_with_extras), ".xlsx")


async def test_an_old_workbook_says_that_a_formula_has_no_result():
    (book := xlwt.Workbook()).add_sheet("Sum").write(0, 0, xlwt.Formula("1+2"))
    assert "never calculated" in await read(saved(book.save), ".xls")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("data", "extension", "kind", "parts"),
    [
        (documents.word("Zahlung in 30 Tagen, 付款"), ".docx", "doc", ["30 Tagen, 付款", "are left out"]),
        (documents.slides("Plan für 2027"), ".pptx", "ppt", ["Plan für 2027", "cell by cell"]),
        *(
            (saved(workbook_with_extras), ".xlsx", kind, ["cost [hidden column]", "2 [hidden row]", *parts])
            for kind, parts in (("xls", ["<https://example.org/a>", "charts, pic"]), ("ods", ["org/a)"]))
        ),
    ],
    ids=["doc", "ppt", "xls", "ods"],
)
async def test_files_as_libreoffice_saves_them(libreoffice, data, extension, kind, parts):
    text = await read(documents.saved_by_libreoffice(data, extension, kind), f".{kind}")
    assert [part for part in parts if part not in text] == []


async def test_a_word_document_keeps_what_stands_around_its_text():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Draft, not signed"
    terms = document.add_paragraph("Pay within 30 days")
    document.add_comment(terms.runs, text="Make this 45 days", author="Ama")
    document.add_paragraph().add_run("No refunds").font.strike = True
    table = document.add_table(3, 2)
    table.cell(1, 0).merge(table.cell(2, 0))
    for place, text in {(0, 0): "region", (0, 1): "q", (1, 0): "North", (1, 1): "1", (2, 1): "2"}.items():
        table.cell(*place).text = text
    assert (await read(saved(document.save), ".docx")).split("\n\n") == [
        "Pay within 30 days [Comment by Ama: Make this 45 days]",
        "~~No refunds~~",
        "| region | q |\n| --- | --- |\n| North | 1 |\n| North | 2 |",
        "[Page header: Draft, not signed]",
    ]


async def test_tracked_changes_and_special_characters_keep_their_meaning():
    runs = (
        '<w:del w:id="1"><w:r><w:delText>30</w:delText></w:r></w:del>'
        '<w:ins w:id="2"><w:r><w:t>90</w:t></w:r></w:ins>'
        '<w:r><w:t>10</w:t></w:r><w:r><w:rPr><w:vertAlign w:val="superscript"/></w:rPr><w:t>6</w:t></w:r>'
        '<w:r><w:sym w:font="Symbol" w:char="F06D"/><w:t>g</w:t><w:noBreakHyphen/><w:t>A</w:t></w:r>'
        "<w:r><w:rPr><w:vanish/></w:rPr><w:t>aside</w:t></w:r>"
    )
    data = documents.edited(documents.word("X"), "word/document.xml", "<w:r><w:t>X</w:t></w:r>", runs)
    assert await read(data, ".docx") == "[Deleted: 30][Inserted: 90]10⁶μg-A[Hidden: aside]"


async def test_a_filled_down_formula_that_was_never_calculated_is_shifted_for_each_row():
    data, sheet = documents.xlsx([[1, "=A1*2"], [2, "=0"]]), "xl/worksheets/sheet1.xml"
    data = documents.edited(data, sheet, "<f>A1*2", '<f t="shared" ref="B1:B2" si="0">A1*2')
    data = documents.edited(data, sheet, "<f>0</f>", '<f t="shared" si="0"/>')
    assert (await read(data, ".xlsx")).endswith("| 2 | =A2*2 |")


async def test_a_table_that_was_exported_as_text_for_excel_is_read():
    assert (await read("城市\t销量\n北京\t100".encode("utf-16"), ".xls")).endswith("城市\t销量\n北京\t100")


async def test_headings_keep_the_numbers_that_their_styles_give_them():
    document, w = docx.Document(), nsdecls("w")
    levels = "".join(
        f'<w:lvl w:ilvl="{level}"><w:start w:val="1"/><w:numFmt w:val="decimal"/>'
        f'<w:lvlText w:val="{text}"/></w:lvl>'
        for level, text in enumerate(["%1.", "%1.%2"])
    )
    numbering = document.part.numbering_part.element
    numbering.insert(0, parse_xml(f'<w:abstractNum {w} w:abstractNumId="90">{levels}</w:abstractNum>'))
    numbering.append(parse_xml(f'<w:num {w} w:numId="90"><w:abstractNumId w:val="90"/></w:num>'))
    for level in (0, 1):
        properties = f'<w:numPr {w}><w:ilvl w:val="{level}"/><w:numId w:val="90"/></w:numPr>'
        document.styles[f"Heading {level + 1}"].element.pPr.append(parse_xml(properties))
    for title, level in (("Scope", 1), ("Goods", 2), ("Services", 2), ("Price", 1)):
        document.add_heading(title, level)
    text = await read(saved(document.save), ".docx")
    assert text.split("\n\n") == ["# 1. Scope", "## 1.1 Goods", "## 1.2 Services", "# 2. Price"]


async def test_a_linked_picture_is_named_and_not_fetched():
    document = docx.Document()
    document.add_paragraph("Our logo:")
    document.add_picture(io.BytesIO(documents.picture()))
    linked = documents.edited(saved(document.save), "word/document.xml", "r:embed=", "r:link=")
    target = 'Target="file:///C:/logo.png" TargetMode="External"'
    linked = documents.edited(linked, "word/_rels/document.xml.rels", 'Target="media/image1.png"', target)
    assert (await read(linked, ".docx")).startswith("Our logo:\n\n[Picture")


async def test_slides_are_numbered_and_an_unusual_shape_is_read():
    deck = pptx.Presentation()
    for title in ("Plan", "Spare"):
        (slide := deck.slides.add_slide(deck.slide_layouts[5])).shapes.title.text = title
    slide.element.set("show", "0")
    slide.notes_slide.notes_text_frame.text = "Only if asked"
    shape = slide.shapes.add_shape(1, 0, 0, 900, 900)
    shape.text = "No geometry"
    shape.element.spPr.remove(shape.element.spPr.prstGeom)
    assert (await read(saved(deck.save), ".pptx")).split("\n\n") == [
        *("<!-- page 1 -->", "## Plan"),
        *("<!-- page 2, hidden slide -->", "## Spare", "No geometry", "> Only if asked"),
    ]


NOTE = "<office:annotation><dc:creator>Ama</dc:creator><text:p>Check</text:p></office:annotation>"
TITLE = (
    '<draw:frame presentation:class="title"><draw:text-box><text:p>Plan</text:p></draw:text-box></draw:frame>'
)
CELL = f'<table:table-cell office:value-type="string">{NOTE}<text:p>007</text:p></table:table-cell>'
BOOK = {
    "mimetype": "application/epub+zip",
    "META-INF/container.xml": '<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>'
    '<rootfile full-path="a.opf" media-type="application/oebps-package+xml"/></rootfiles></container>',
    "a.opf": '<package xmlns="http://www.idpf.org/2007/opf"><manifest><item id="a" href="a.xhtml" '
    'media-type="application/xhtml+xml"/></manifest><spine><itemref idref="a"/></spine></package>',
    "a.xhtml": '<html xmlns="http://www.w3.org/1999/xhtml"><body>'
    '<ol type="a"><li>x</li><li>y</li></ol></body></html>',
}
OTHERS = {
    ".odt": (
        documents.opendocument("text", f"<text:p>Pay{NOTE}now</text:p>"),
        "Pay [Comment by Ama: Check] now",
    ),
    ".ods": (
        documents.opendocument(
            "spreadsheet", f"<table:table><table:table-row>{CELL}</table:table-row></table:table>"
        ),
        "| 007 [Comment by Ama: Check] |\n| --- |",
    ),
    ".odp": (
        documents.opendocument("presentation", f"<draw:page>{TITLE}{NOTE}</draw:page>"),
        "<!-- page 1 -->\n\n## Plan\n\n[Comment by Ama: Check]",
    ),
    ".rtf": (rb"{\rtf1\ansi Caf\'e9\par}", "Café"),
    ".epub": (documents.archive(BOOK), "a. x\nb. y"),
    # One format under the name of another, as programs export them.
    ".doc": (rb"{\rtf1\ansi Really RTF\par}", "Really RTF"),
    ".xls": (documents.xlsx([["a", "b"]]), "## Sheet\n\n| a | b |\n| --- | --- |"),
}


@pytest.mark.parametrize("extension", OTHERS)
async def test_other_formats(extension):
    data, expected = OTHERS[extension]
    assert await read(data, extension) == expected


async def test_page_headers_are_read_or_said_to_be_left_out():
    assert "headers or footers are left out" in await read(rb"{\rtf1{\header Draft}Terms\par}", ".rtf")
    changes = "<text:tracked-changes><text:changed-region/></text:tracked-changes>"
    with ZipFile(io.BytesIO(documents.opendocument("text", f"{changes}<text:p>Terms</text:p>"))) as made:
        parts = {name: made.read(name) for name in made.namelist()}
    page = "<master-page><header><p>Draft</p></header></master-page>"
    parts["styles.xml"] = f"<styles><master-styles>{page}</master-styles></styles>"
    text = await read(documents.archive(parts), ".odt")
    assert "has tracked changes" in text
    assert text.endswith("[Page header: Draft]")


async def test_two_columns_of_prose_stay_prose_in_their_order():
    def sentences(side):
        return [f"the {side} column goes on with its line {n} of plain prose" for n in range(30)]

    def draw(canvas):
        canvas.setFontSize(9)
        for x, side in ((50, "first"), (310, "other")):
            for row, line in enumerate(sentences(side)):
                canvas.drawString(x, 760 - 11 * row, line)

    text = await read(documents.pdf_of(draw), ".pdf")
    assert " ".join(text.split()) == " ".join(["<!-- page 1 -->", *sentences("first"), *sentences("other")])


@pytest.mark.parametrize("angle", [90, 180, 270])
async def test_a_page_that_lies_sideways_is_read_in_order(angle):
    def draw(canvas):
        canvas.setPageRotation(angle)
        for row in range(20):
            canvas.drawString(72, 500 - 14 * row, f"Clause {row} says that the rent is paid on time.")

    text = await read(documents.pdf_of(draw), ".pdf")
    assert re.findall(r"Clause (\d+)", text) == [str(row) for row in range(20)]


async def test_arabic_comes_out_in_reading_order():
    pdfmetrics.registerFont(TTFont("Sans", Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")))
    sentence = "مرحبا بكم في المدينة"

    def draw(canvas):
        canvas.setFont("Sans", 12)
        canvas.drawString(72, 720, sentence[::-1])  # A page holds its letters from left to right.

    assert sentence in await read(documents.pdf_of(draw), ".pdf")


async def test_a_pdf_keeps_its_comments_and_what_was_filled_in():
    def draw(canvas):
        canvas.drawString(72, 720, "Order form")
        canvas.textAnnotation("Too late", Rect=(72, 700, 90, 718))
        canvas.acroForm.textfield(name="city", value="Accra", x=72, y=600)
        canvas.acroForm.checkbox(name="urgent", checked=True, x=72, y=500)

    text = await read(documents.pdf_of(draw), ".pdf")
    for part in ("[Comment: Too late]", "[Form field city: Accra]", "[Form field urgent: checked]"):
        assert part in text


async def test_every_page_of_a_very_long_pdf_is_there():
    assert (await read(documents.pdf("Text.", pages=1200), ".pdf")).endswith("<!-- page 1200 -->\n\nText.")


@pytest.mark.slow
async def test_scanned_pages_are_read():
    scans = [documents.scan(f"Invoice number {n}00") for n in range(2, 7)]
    text = await read(documents.pdf_of("A cover.", *scans, ""), ".pdf")
    assert text.split("\n\n") == [
        *("<!-- page 1 -->", "A cover."),
        *(line for n in range(2, 7) for line in (f"<!-- page {n}, read by OCR -->", f"Invoice number {n}00")),
        "<!-- page 7 -->",
    ]


@pytest.mark.slow
async def test_a_scan_with_a_typed_stamp_gives_both_once():
    def draw(canvas):
        canvas.drawImage(ImageReader(documents.scan("Total due 4820")), 0, 0, *A4)
        canvas.drawString(72, 40, "Filed as Il1-O0")

    assert (await read(documents.pdf_of(draw), ".pdf")).split("\n\n")[1:] == [
        "Filed as Il1-O0",
        "Total due 4820",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("angle", [90, 180, 270])
async def test_a_scan_that_is_turned_is_read_in_order(angle):
    page = documents.scan("\n\n".join(f"Clause {n} is about the rent" for n in range(1, 6)))
    text = await read(saved(lambda file: page.rotate(angle, expand=True).save(file, "PNG")), ".png")
    assert re.findall(r"Clause ?(\d)", text) == list("12345")


async def test_the_converter_reaches_no_network(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        (tmp_path / "anydoc.py").write_text(
            f"import socket; socket.create_connection({listener.getsockname()})"
        )
        monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
        with pytest.raises(ConversionError, match="PermissionError"):
            await read(documents.word("Text"), ".docx")


async def test_without_ocr_the_pages_that_were_not_read_are_named(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['rapidocr'] = None")
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{os.environ.get('PYTHONPATH', '')}")
    scan = documents.scan("Invoice")
    text = await read(documents.pdf_of("A cover.", *[scan] * 5), ".pdf")
    assert text.startswith("[Scanned pages that were not read: 2-6. OCR needs Sika's `ocr` extra")
    with pytest.raises(ConversionError, match="only scans; OCR needs"):
        await read(documents.pdf_of(scan), ".pdf")


@pytest.mark.parametrize(
    ("data", "extension", "cause"),
    [
        (documents.pdf_of("Secret", encrypt="key"), ".pdf", "protected by a password"),
        (documents.pdf("Text")[:200], ".pdf", "damaged"),
        (documents.word("Text")[:2000], ".docx", "damaged"),
        (b"", ".pptx", "damaged"),
        (documents.word(""), ".docx", "no text"),
    ],
    ids=["locked", "cut pdf", "cut docx", "no bytes", "blank"],
)
async def test_a_failure_names_its_one_cause(data, extension, cause):
    with pytest.raises(ConversionError, match=cause):
        await read(data, extension)


async def test_one_users_queue_does_not_hold_up_another():
    converter, finish, begun = Converter(), asyncio.Event(), []

    async def convert(user):
        async with converter.slot(user):
            begun.append(user)
            await finish.wait()

    async with asyncio.TaskGroup() as group:
        for user in ["heavy"] * 6 + ["light", "third"]:
            group.create_task(convert(user))
        await asyncio.sleep(0)
        assert begun == ["heavy", "heavy", "light"]
        finish.set()
    assert begun[3] == "third"
