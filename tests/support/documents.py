"""Real office files, made in memory."""

import io

import docx
import openpyxl
import pptx
from PIL import Image
from reportlab.pdfgen.canvas import Canvas


def _saved(save):
    file = io.BytesIO()
    save(file)
    return file.getvalue()


def xlsx(rows, *, first_row=1, first_column=1):
    book = openpyxl.Workbook()
    for row, cells in enumerate(rows, start=first_row):
        for column, value in enumerate(cells, start=first_column):
            book.active.cell(row, column, value)
    return _saved(book.save)


def word(text):
    document = docx.Document()
    document.add_paragraph(text)
    return _saved(document.save)


def slides(text):
    deck = pptx.Presentation()
    deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = text
    return _saved(deck.save)


def pdf(text, pages=1):
    def save(file):
        canvas = Canvas(file)
        for _ in range(pages):
            canvas.drawString(72, 720, text)
            canvas.showPage()
        canvas.save()

    return _saved(save)


def picture(size=(64, 64), kind="PNG"):
    return _saved(lambda file: Image.effect_noise(size, 90).save(file, kind))
