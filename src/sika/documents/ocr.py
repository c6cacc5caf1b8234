"""Reads the text in images with RapidOCR, whose package carries models for English and Chinese."""

import io
import time
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from sika.documents import pages
from sika.documents.errors import ConversionError

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_FORMATS = ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF")
NOT_INSTALLED = "OCR needs Sika's `ocr` extra, which is not installed"
REMARK = "read by OCR"


def is_installed() -> bool:
    return find_spec("rapidocr") is not None


def read(image: "Image") -> str:
    """Return an image's text, line by line."""
    found = _engine()(image)
    if found.txts and (angle := _angle_to_upright(found)):
        found = _engine()(image.rotate(angle, expand=True))
    return str(found.to_markdown()) if found.txts else ""


def _angle_to_upright(found: Any) -> int:
    """Return how far to turn a page. RapidOCR turns each line by itself, which leaves them out of order."""
    sizes = [box.max(axis=0) - box.min(axis=0) for box in found.boxes]
    is_sideways = sum(height for _, height in sizes) > 1.5 * sum(width for width, _ in sizes)
    _, lines = _engine().cls_and_rotate(_engine().crop_text_regions(found.img, found.boxes[:20]))
    is_upside_down = 2 * sum(label == "180" for label, _ in lines.cls_res) > len(lines.cls_res)
    return 90 * is_sideways + 180 * is_upside_down


def image_to_markdown(data: bytes, until: float) -> str:
    """Read an image file. A TIFF, as scanners save it, may have many pages, and is read `until` that time."""
    from PIL import Image, ImageSequence

    if not is_installed():
        raise ConversionError(NOT_INSTALLED, "ocr_missing")
    image = Image.open(io.BytesIO(data), formats=IMAGE_FORMATS)
    frames = ImageSequence.Iterator(image) if image.format == "TIFF" else [image]
    blocks, has_text = [], False
    for number, frame in enumerate(frames, start=1):
        if time.monotonic() > until:
            blocks += [pages.mark(number), pages.unread_note("The time for OCR ran out.")]
        else:
            blocks += [pages.mark(number, REMARK), text := read(_upright_on_white(frame))]
            has_text = has_text or bool(text)
    return "\n\n".join(blocks) if has_text else ""


def _upright_on_white(image: "Image") -> "Image":
    from PIL import Image, ImageOps

    upright = ImageOps.exif_transpose(image).convert("RGBA")
    return Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright).convert("RGB")


@cache
def _engine() -> Any:
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "error", "EngineConfig.onnxruntime.intra_op_num_threads": 2})
