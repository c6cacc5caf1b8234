"""Files on their way to the agent and back."""

import itertools
import re
from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import quote

from sika.cli.chat.server import Json, Server
from sika.cli.chat.status import ChatError, Status
from sika.cli.chat.text import encodable, one_line

_MAX_NAME_BYTES = 240


def readable(path: Path) -> Path:
    """Checks that a file can be attached."""
    try:
        if path.exists() and not path.is_file():
            raise ChatError(f"Cannot attach {path}: it is not a regular file.")
        path.open("rb").close()
    except OSError as error:
        raise ChatError(f"Cannot attach {path}: {error.strerror}.") from error
    return path


async def upload(server: Server, chat_id: str, paths: list[Path]) -> list[Json]:
    """Uploads files as drafts, and returns what the message has to say to send them."""
    if not paths:
        return []
    with ExitStack() as opened:
        parts = [("files", (encodable(p.name), opened.enter_context(readable(p).open("rb")))) for p in paths]
        response = await server.http.post(f"/threads/{chat_id}/uploads", params={"draft": True}, files=parts)
    stored = response.raise_for_status().json()["files"]
    return [{"filename": file["filename"], "size": file["size"], "draft": True} for file in stored]


async def save(server: Server, chat_id: str, path: str, folder: Path) -> Path:
    """Downloads one of a chat's files into `folder`, under a name that is free there."""
    # Quoted whole, so that no `..` in it can lead to another route.
    address = f"/threads/{chat_id}/artifacts/{quote(path.lstrip('/'), safe='').replace('.', '%2E')}"
    async with server.http.stream("GET", address) as response:
        if not response.is_success:
            await response.aread()
            response.raise_for_status()
        try:
            target, file = _create(folder, local_name(path))
            try:
                with file:
                    async for data in response.aiter_bytes():
                        file.write(data)
            except BaseException:
                target.unlink()
                raise
        except OSError as error:
            raise ChatError(f"Cannot save into {folder}: {error.strerror}.", Status.FAILED) from error
    return target


def local_name(path: str) -> str:
    """Makes a name that has no folder in it, and that is neither hidden nor taken for an option."""
    name = one_line(re.split(r"[/\\]", path)[-1])
    return name.encode()[-_MAX_NAME_BYTES:].decode(errors="ignore").lstrip(".- ") or "file"


def _create(folder: Path, name: str) -> tuple[Path, BinaryIO]:
    """Opens a new file, numbered if need be. Exclusive creation replaces nothing and follows no link."""
    folder.mkdir(parents=True, exist_ok=True)
    target, parts, numbers = folder / name, PurePosixPath(name), itertools.count(2)
    while True:
        try:
            return target, target.open("xb")
        except FileExistsError:
            target = folder / f"{parts.stem} ({next(numbers)}){parts.suffix}"
