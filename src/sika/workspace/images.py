"""Image files in a form and a size that every vision model takes."""

import hashlib
import io
import re
import uuid
from dataclasses import dataclass
from pathlib import Path

from sika.config.section import MIB
from sika.documents.ocr import IMAGE_FORMATS
from sika.errors import InvalidInputError
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath

MAX_FILE_BYTES = 50 * MIB
_MAX_PIXELS = 64_000_000
_MAX_SENT_BYTES = 3 * MIB
_MAX_SENT_SIDE = 2000


@dataclass(frozen=True)
class Image:
    mime_type: str
    data: bytes


def load_image(data: bytes, path: VirtualPath) -> Image:
    """Check an image, and turn it into a JPEG within the limits if it is too large or in a rare format."""
    from PIL import Image as Pillow
    from PIL import ImageOps

    try:
        with Pillow.open(io.BytesIO(data), formats=IMAGE_FORMATS) as image:
            if image.width * image.height > _MAX_PIXELS:
                raise InvalidInputError(str(path), f"an image may have at most {_MAX_PIXELS} pixels")
            image.load()
            is_small = len(data) <= _MAX_SENT_BYTES and max(image.size) <= _MAX_SENT_SIDE
            if is_small and image.format in ("PNG", "JPEG", "WEBP"):
                return Image(Pillow.MIME[image.format], data)
            smaller = ImageOps.exif_transpose(image).convert("RGBA")
    except (OSError, SyntaxError, ValueError, Pillow.DecompressionBombError):
        problem = f"not a readable image; these formats are: {', '.join(IMAGE_FORMATS)}"
        raise InvalidInputError(str(path), problem) from None
    smaller.thumbnail((_MAX_SENT_SIDE, _MAX_SENT_SIDE))
    encoded = io.BytesIO()
    on_white = Pillow.alpha_composite(Pillow.new("RGBA", smaller.size, "white"), smaller)
    on_white.convert("RGB").save(encoded, "JPEG", quality=85)
    return Image("image/jpeg", encoded.getvalue())


def save_copy(files: ThreadFiles, image: Image) -> str:
    """Store what a model was shown, and return its hash. The file may change; the conversation must not."""
    digest = hashlib.sha256(image.data).hexdigest()
    _copies_folder(files).mkdir(parents=True, exist_ok=True)
    draft = _copies_folder(files) / uuid.uuid4().hex
    draft.write_bytes(image.data)
    draft.replace(_copies_folder(files) / digest)
    return digest


def read_copy(files: ThreadFiles, digest: str) -> bytes | None:
    file = _copies_folder(files) / digest
    return file.read_bytes() if re.fullmatch("[0-9a-f]{64}", digest) and file.is_file() else None


def _copies_folder(files: ThreadFiles) -> Path:
    """Return the folder for copies, which lies beside the thread's folders, where no command can reach."""
    return files.user_data.parent / "images"
