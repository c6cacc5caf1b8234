"""Reads a PDF with LiteParse, page by page, and passes the scanned pages to OCR."""

import io
import re
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from liteparse import LiteParse, ParsedPage, ParseError, ParseResult, ScreenshotResult

from sika.documents import markdown, ocr, pages
from sika.documents.errors import ConversionError, password_error

if TYPE_CHECKING:
    from PIL.Image import Image

_DPI = 150
_MAX_SIDE_PIXELS = 2000
# A scan often carries a little real text, such as a stamp or the scanner's name.
_MAX_CHARS_ON_A_SCAN = 200
_MAX_TEXT_SHARE_OF_A_SCAN = 0.03
_READING: dict[str, Any] = {
    "output_format": "markdown",
    "keep_headers_footers": True,
    "include_complexity": True,
    "extract_annotations": True,
    "extract_form_fields": True,
    "continue_on_page_error": True,
}
_IMAGE = re.compile(r"!\[\]\(img_\w+\.\w+\)")


def to_markdown(data: bytes, only_page: int | None, ocr_until: float) -> str:
    """Convert every page, or `only_page`. A scan that is not read by `ocr_until` gets a note instead."""
    document = _parse(data, only_page, **_READING)
    if turned := [(page.page_num, angle) for page in document.pages if (angle := _text_angle(page))]:
        document = _parse(data, only_page, page_orientation_corrections=turned, **_READING)
    remarks: dict[int, str] = {}
    texts = {error.page_num: "[This page is damaged, and was not read.]" for error in document.page_errors}
    unread, has_text = [], False
    for page in document.pages:
        number = page.page_num
        text = _text_of(page)
        if page.page_label not in (None, str(number)):
            remarks[number] = f"printed as {page.page_label}"
        note = ""
        if _is_scan(page):
            if (recognized := _recognize(data, page, ocr_until)) is None:
                unread.append(number)
                note = pages.unread_note(_advice())
            elif recognized:
                text, remarks[number] = f"{text}\n\n{recognized}".strip(), ocr.REMARK
        elif page.complexity and page.complexity.full_page_image:
            note = markdown.picture("fills the page, and was not read by OCR")
        blocks = [text, *_comments_and_fields(page)]
        has_text = has_text or any(blocks)
        texts[number] = "\n\n".join(filter(None, [note, *blocks]))
    if not has_text and not unread:
        raise ConversionError("it holds no text", "document_empty")
    if not has_text and not ocr.is_installed():
        raise ConversionError(f"it holds no text, only scans; {ocr.NOT_INSTALLED}", "ocr_missing")
    summary = [f"[Scanned pages that were not read: {pages.spell(unread)}. {_advice()}]"] if unread else []
    marked = (f"{pages.mark(n, remarks.get(n))}\n\n{texts[n]}".strip() for n in sorted(texts))
    return "\n\n".join([*summary, *marked])


def draw(data: bytes, number: int) -> bytes:
    """Return a page as a PNG."""
    return bytes(_screenshot(data, _parse(data, number).pages[0]).image_bytes)


def count_pages(data: bytes) -> int:
    return int(_parse(data, 1).total_pages)


def _parse(data: bytes, page: int | None, **options: Any) -> ParseResult:
    # LiteParse would hand anything else to LibreOffice, and its own OCR downloads models.
    if b"%PDF-" not in data[:1024]:
        raise ConversionError("it is damaged, or not really a .pdf file", "document_damaged")
    target = str(page) if page else None
    parser = LiteParse(ocr_enabled=False, quiet=True, max_pages=sys.maxsize, target_pages=target, **options)
    try:
        document = parser.parse(data)
    except ParseError as error:
        if "password" in str(error).lower():  # It has one class for all of its errors.
            raise password_error() from error
        raise
    if page and page > document.total_pages:
        raise ConversionError(f"it has pages 1 to {document.total_pages}")
    return document


def _text_angle(page: ParsedPage) -> int:
    """Return how far most of a page's text is turned, in degrees. LiteParse loses text that lies sideways."""
    lengths = Counter[int]()
    for item in page.text_items:
        lengths[round((item.rotation or 0) / 90) % 4 * 90] += len(item.text)
    return max(lengths, key=lengths.__getitem__, default=0)


def _text_of(page: ParsedPage) -> str:
    """Return a page's Markdown, or its plain text if the layout analysis has lost much of that."""
    plain, laid_out = (len("".join(text.split())) for text in (page.text, page.markdown))
    text: str = _IMAGE.sub(markdown.picture(), page.markdown) if 0 < plain * 0.8 <= laid_out else page.text
    return text.strip()


def _is_scan(page: ParsedPage) -> bool:
    """Say whether the page's words, if it has any, are likely to be pixels or outlines."""
    stats = page.complexity
    assert stats
    is_mostly_image = stats.full_page_image or stats.image_coverage >= 0.5
    is_sparse = stats.text_length <= _MAX_CHARS_ON_A_SCAN or stats.text_coverage <= _MAX_TEXT_SHARE_OF_A_SCAN
    return not stats.text_length or (is_mostly_image and is_sparse)


def _recognize(data: bytes, page: ParsedPage, until: float) -> str | None:
    """Return the text that OCR finds on a page, or None if OCR is missing or out of time."""
    if time.monotonic() > until:
        return None
    screenshot = _screenshot(data, page)
    if screenshot.is_solid_fill:
        return ""
    if not ocr.is_installed():
        return None
    return ocr.read(_without_real_text(screenshot, page)) or markdown.picture()


def _without_real_text(screenshot: ScreenshotResult, page: ParsedPage) -> "Image":
    """Paint over the text that the PDF holds as text, which OCR would only repeat with mistakes."""
    from PIL import Image, ImageDraw

    image = Image.open(io.BytesIO(screenshot.image_bytes)).convert("RGB")
    scale = screenshot.width / page.width
    for item in page.text_items:
        box = (item.x - 1, item.y - 1, item.x + abs(item.width) + 1, item.y + abs(item.height) + 1)
        ImageDraw.Draw(image).rectangle([edge * scale for edge in box], "white")
    return image


def _advice() -> str:
    return "Ask read_file for one such page at a time." if ocr.is_installed() else f"{ocr.NOT_INSTALLED}."


def _screenshot(data: bytes, page: ParsedPage) -> ScreenshotResult:
    dpi = min(_DPI, _MAX_SIDE_PIXELS * 72 / max(page.width, page.height))
    return _parse(
        data, page.page_num, extract_screenshots=True, render_form_fields=True, dpi=dpi
    ).screenshots[0]


def _comments_and_fields(page: ParsedPage) -> Iterator[str]:
    for annotation in page.annotations or ():
        if annotation.contents and annotation.subtype.lower() not in ("link", "popup", "widget"):
            yield markdown.comment(annotation.title, annotation.contents)
    for field in page.form_fields or ():
        name = field.alternate_name or field.name
        if field.type == "checkbox":
            yield f"[Form field {name}: {'checked' if field.checked else 'not checked'}]"
        elif field.value and (field.type != "radio" or field.checked):
            yield f"[Form field {name}: {field.value}]"
