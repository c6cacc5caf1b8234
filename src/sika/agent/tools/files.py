"""The tools that read, write and hand over a thread's files."""

import asyncio
import re
from typing import Any

from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.types import Command

from sika.agent.context import thread_files
from sika.agent.dependencies import AgentDependencies
from sika.agent.tools.definitions import Unlisted
from sika.config.section import MIB
from sika.documents import pages, text
from sika.documents.converter import ConversionError
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.workspace import paths
from sika.workspace.documents import is_document, is_image
from sika.workspace.files import ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import original_of

MAX_FILE_BYTES = 64 * MIB
_NEVER_TEXT = (".xlsx", ".docx", ".pptx", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".zip")


class FileTools:
    def __init__(self, deps: AgentDependencies, max_chars: int) -> None:
        self._deps = deps
        self._max_chars = max_chars

    async def read_file(
        self, path: str, start_line: int | None = None, end_line: int | None = None, page: int | None = None
    ) -> str:
        """Read a file, such as an upload: text, PDF or Office."""
        if path.lower().startswith(("http://", "https://")):
            raise InvalidInputError("path", "this is a web address, not a file; read it with web_fetch")
        files, source = thread_files(self._deps.workspaces), original_of(paths.parse(path))
        await asyncio.to_thread(_require_file, files, source)
        if not (is_document(source) or is_image(source)):
            content, _ = await asyncio.to_thread(lambda: text_of(files.read(source, MAX_FILE_BYTES), source))
        else:
            try:
                content = await self._deps.documents.markdown(files, source, page or None)
            except ConversionError as error:
                raise InvalidInputError(
                    path, f"it could not be converted to text: {error}; try bash"
                ) from None
        if not content:
            return "(The file is empty.)"
        return await asyncio.to_thread(self._excerpt, content, start_line or 1, end_line, page)

    async def write_file(self, path: str, content: str, append: bool = False) -> str:
        """Write a text file."""
        files, target = thread_files(self._deps.workspaces), _writable(path)
        if str(target).lower().endswith(_NEVER_TEXT):
            raise InvalidInputError(
                str(target), "text under this name would not open; make the file with code"
            )
        async with self._deps.editing(files.thread_id):
            await asyncio.to_thread(files.create)
            if append:
                await asyncio.to_thread(_append, files, target, content)
            else:
                await asyncio.to_thread(files.write, target, content.encode())
        hint = " To give it to the user, call present_files." if target.is_inside(paths.OUTPUTS) else ""
        return f"{'Added to' if append else 'Wrote'} {target}.{hint}"

    async def str_replace(
        self, path: str, old_str: str, new_str: str, replace_all: Unlisted[bool] = False
    ) -> str:
        """Replace exact text in a file."""
        files, target = thread_files(self._deps.workspaces), _writable(path)
        async with self._deps.editing(files.thread_id):
            count = await asyncio.to_thread(_replace, files, target, old_str, new_str, replace_all)
        return f"Replaced {count} place{'s' * (count > 1)} in {target}."

    async def present_files(self, filepaths: list[str], runtime: ToolRuntime[Any, Any]) -> Command[Any]:
        """Give the user files from outputs."""
        files, presented = thread_files(self._deps.workspaces), [paths.parse(path) for path in filepaths]
        for path in presented:
            await asyncio.to_thread(_require_file, files, path)
            if not path.is_inside(paths.OUTPUTS):
                raise InvalidInputError(str(path), f"move it into {paths.OUTPUTS} first, or write it there")
        done = ToolMessage(f"The user now has {len(presented)} file(s).", tool_call_id=runtime.tool_call_id)
        return Command(update={"artifacts": [str(path) for path in presented], "messages": [done]})

    def _excerpt(self, content: str, first: int, last: int | None, page: int | None) -> str:
        """Give the wanted lines, and say which page they are on. Lines count from the top of the file."""
        lines = text.lines(content)
        last = len(lines) if last is None or last < 0 else last
        ranges = pages.line_ranges(lines)
        # Some models fill in every argument, so a file without pages counts as one page.
        if page and (ranges or page != 1):
            if page not in ranges:
                known = f"pages 1 to {max(ranges)}" if ranges else "no page numbers; use start_line"
                raise InvalidInputError("page", f"the file has {known}")
            indexes = ranges[page]
            first = first if first - 1 in indexes else indexes.start + 1
            last = last if first <= last <= indexes.stop else indexes.stop
        if not 1 <= first <= min(last, len(lines)):
            raise InvalidInputError("start_line", f"the file has lines 1 to {len(lines)}")
        begun = [
            f"[Line {first} is on page {n}.]\n" for n, indexes in ranges.items() if first - 1 in indexes[1:]
        ]
        more = f"\n[Page {page} of {max(ranges)}.]" if page and page + 1 in ranges else ""
        return "".join(begun) + self._within_limit(lines, first, last) + more

    def _within_limit(self, lines: list[str], first: int, last: int) -> str:
        wanted = "\n".join(lines[first - 1 : last])
        if len(wanted) <= self._max_chars:
            return wanted
        whole_lines = wanted[: self._max_chars].rpartition("\n")[0]
        if not whole_lines:
            return f"{wanted[: self._max_chars]}\n[Line {first} is too long to show whole. Use bash or grep.]"
        end = first + whole_lines.count("\n")
        advice = f"Go on with start_line={end + 1}, or search it with grep."
        return f"{whole_lines}\n[Lines {first} to {end} of {len(lines)}. {advice}]"


def _require_file(files: ThreadFiles, path: VirtualPath) -> None:
    """A model often has the name right and the folder wrong, so the error says where such a file is."""
    files.create()
    try:
        files.open(path).close()
    except NotFoundError as error:
        for folder in paths.THREAD_FOLDERS if path.parts else ():
            if any(e.name == path.parts[-1] and e.is_file for e in files.entries(paths.parse(folder))):
                raise SikaError(f"{error} Did you mean {folder}/{path.parts[-1]}?") from None
        raise


def _writable(path: str) -> VirtualPath:
    target = paths.parse(path)
    if target.is_inside(paths.UPLOADS):
        raise InvalidInputError(
            str(target), f"uploads are read-only; write a changed copy in {paths.OUTPUTS}"
        )
    if target.root == paths.PROJECT:
        raise InvalidInputError(str(target), f"a project's files are read-only; write in {paths.OUTPUTS}")
    if str(target) in paths.WRITABLE:
        raise InvalidInputError(str(target), "this is a folder; add the file's name to the path")
    if not any(map(target.is_inside, paths.WRITABLE)):
        name = target.parts[-1] if target.parts else "NAME"
        advice = f"use {paths.OUTPUTS}/{name}, or {paths.WORKSPACE}/{name} for a draft"
        raise InvalidInputError(str(target), f"nothing can be written here; {advice}")
    return target


def text_of(data: bytes, path: VirtualPath) -> tuple[str, str]:
    """The text, and its encoding."""
    if data.startswith(b"%PDF-"):
        raise InvalidInputError(str(path), "this is a PDF; read it under a name that ends in .pdf")
    encoding = text.encoding_of(data)
    content = data.decode(encoding, errors="replace")
    if "\0" in content:
        raise InvalidInputError(str(path), "this is not a text file, since it holds NUL bytes; try bash")
    return content, "utf-8" if encoding == "ascii" else encoding


def _append(files: ThreadFiles, path: VirtualPath, more: str) -> None:
    try:
        data = files.read(path, MAX_FILE_BYTES)
    except NotFoundError:
        data = b""
    content, encoding = text_of(data, path)
    _save(files, path, data, content + _with_line_ends_of(content, more), encoding)


def _with_line_ends_of(content: str, part: str) -> str:
    return re.sub(r"\r?\n", "\r\n", part) if "\r\n" in content else part


def _replace(files: ThreadFiles, path: VirtualPath, old: str, new: str, replace_all: bool) -> int:
    data = files.read(path, MAX_FILE_BYTES)
    content, encoding = text_of(data, path)
    if "\r" in old:
        pattern = re.escape(old)
    else:
        # read_file showed the model plain line breaks, whichever kinds the file has.
        pattern = r"(?:\r\n?+|\n)".join(map(re.escape, old.split("\n")))
        new = _with_line_ends_of(content, new)
    edited, count = re.subn(pattern, lambda _: new, content) if old else (content, 0)
    if count == 0:
        raise InvalidInputError("old_str", f"it is not in {path}; read the file, and copy the text exactly")
    if count > 1 and not replace_all:
        advice = "give more of the text around it, or set `replace_all` to true"
        raise InvalidInputError("old_str", f"it is in {path} {count} times; {advice}")
    _save(files, path, data, edited, encoding)
    return count


def _save(files: ThreadFiles, path: VirtualPath, original: bytes, content: str, encoding: str) -> None:
    try:
        original.decode(encoding)
        files.write(path, content.encode(encoding))
    except UnicodeError:
        raise InvalidInputError(
            str(path), f"this edit cannot be saved in {encoding}; rewrite the file"
        ) from None
