"""Image files in a form that every vision model takes, and the copies that a conversation keeps."""

import hashlib
import io
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from sika.config.section import MIB
from sika.documents.ocr import IMAGE_FORMATS
from sika.errors import InvalidInputError
from sika.workspace import scratch
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath

MAX_FILE_BYTES = 50 * MIB
_MAX_KEPT_BYTES = 10 * MIB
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


def save_copy(files: ThreadFiles, data: bytes) -> str:
    """Store an image that was shown, and return its hash. The file may change; the conversation must not."""
    digest = hashlib.sha256(data).hexdigest()
    _store(_copies_folder(files) / digest, data)
    return digest


def keep_for_message(files: ThreadFiles, message_id: str, path: VirtualPath) -> None:
    """Remember a picture as it is now, for the message that shows it. Equal pictures share one copy."""
    digest = save_copy(files, files.read(path, _MAX_KEPT_BYTES))
    _store(_pointer(files, message_id, path), digest.encode())


def open_for_message(files: ThreadFiles, message_id: str, path: VirtualPath) -> BinaryIO:
    """Open the picture that was kept for a message, or else the file as it is now."""
    with suppress(FileNotFoundError):
        return (_copies_folder(files) / _pointer(files, message_id, path).read_text()).open("rb")
    return files.open(path)


def _pointer(files: ThreadFiles, message_id: str, path: VirtualPath) -> Path:
    return (
        _copies_folder(files) / f"{hashlib.sha256(ascii((message_id, str(path))).encode()).hexdigest()}.ref"
    )


def _store(file: Path, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    scratch.write(file, data)


def read_copy(files: ThreadFiles, digest: str) -> bytes | None:
    file = _copies_folder(files) / digest
    return file.read_bytes() if re.fullmatch("[0-9a-f]{64}", digest) and file.is_file() else None


def _copies_folder(files: ThreadFiles) -> Path:
    """Return the folder for copies, which lies beside the thread's folders, where no command can reach."""
    return files.user_data.parent / "images"
