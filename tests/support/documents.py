"""Real office files, made in memory."""

import io
import subprocess
import tempfile
from pathlib import Path
from zipfile import ZipFile

import docx
import openpyxl
import pptx
from PIL import Image, ImageDraw
from reportlab.lib.pagesizes import A4
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas


def saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def xlsx(rows, *, first_row=1, first_column=1):
    book = openpyxl.Workbook()
    for row, cells in enumerate(rows, start=first_row):
        for column, value in enumerate(cells, start=first_column):
            book.active.cell(row, column, value)
    return saved(book.save)


def word(text):
    document = docx.Document()
    document.add_paragraph(text)
    return saved(document.save)


def slides(text):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = text
    return saved(deck.save)


def pdf(text, pages=1):
    return pdf_of(*[text] * pages)


def pdf_of(*pages, **options):
    """Each page is a line of text, an image that fills it, or a function that draws on the canvas."""

    def save(file):
        canvas = Canvas(file, **options)
        for page in pages:
            if isinstance(page, str):
                canvas.drawString(72, 720, page)
            elif callable(page):
                page(canvas)
            else:
                canvas.drawImage(ImageReader(page), 0, 0, *A4)
            canvas.showPage()
        canvas.save()

    return saved(save)


def scan(text):
    """An image of a page with one line on it."""
    page = Image.new("RGB", (620, 877), "white")
    ImageDraw.Draw(page).text((60, 100), text, "black", font_size=28)
    return page


def edited(package, part, old, new):
    """An Office or OpenDocument file with a piece of one part's XML replaced."""

    def save(file):
        with ZipFile(io.BytesIO(package)) as source, ZipFile(file, "w") as target:
            assert old.encode() in source.read(part)
            for name in source.namelist():
                content = source.read(name)
                target.writestr(
                    name, content.replace(old.encode(), new.encode()) if name == part else content
                )

    return saved(save)


def saved_by_libreoffice(data, extension, kind):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, f"a{extension}").write_bytes(data)
        command = ["soffice", f"-env:UserInstallation=file://{folder}/profile", "--convert-to", kind]
        subprocess.run([*command, f"a{extension}"], cwd=folder, check=True, capture_output=True)
        return Path(folder, f"a.{kind}").read_bytes()


def archive(parts):
    def save(file):
        with ZipFile(file, "w") as target:
            for name, content in parts.items():
                target.writestr(name, content)

    return saved(save)


def opendocument(kind, body):
    """`kind` is text, spreadsheet or presentation."""
    names = {
        "office": "office",
        "text": "text",
        "table": "table",
        "draw": "drawing",
        "presentation": "presentation",
    }
    spaces = " ".join(f'xmlns:{p}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"' for p, n in names.items())
    content = (
        f'<office:document-content {spaces} xmlns:dc="http://purl.org/dc/elements/1.1/">'
        f"<office:body><office:{kind}>{body}</office:{kind}></office:body></office:document-content>"
    )
    return archive({"mimetype": f"application/vnd.oasis.opendocument.{kind}", "content.xml": content})


def picture(size=(64, 64), kind="PNG"):
    return saved(lambda file: Image.effect_noise(size, 90).save(file, kind))
