"""The tools that read, write, search and hand over a thread's files."""

import asyncio
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from typing import Any

# Unlike `re`, this one takes a time limit and lets other threads run, and the patterns come from a model.
import regex
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.types import Command
from wcmatch import glob as wildcards

from sika.agent.context import thread_files
from sika.agent.dependencies import AgentDependencies
from sika.agent.tools.definitions import Unlisted
from sika.config.section import MIB
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.workspace import paths, text
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import CONVERTED, markdown_of
from sika.workspace.workspaces import Workspaces

MAX_FILE_BYTES = 64 * MIB
_NEVER_TEXT = (".xlsx", ".docx", ".pptx", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".zip")
_MAX_RESULTS = 1000
_MAX_LINE_CHARS = 300
_SECONDS = 10


class FileTools:
    def __init__(self, deps: AgentDependencies, max_chars: int) -> None:
        self._deps = deps
        self._max_chars = max_chars

    async def read_file(self, path: str, start_line: int | None = None, end_line: int | None = None) -> str:
        """Read a file, such as one that the user uploaded: text, PDF or Office."""
        if path.lower().startswith(("http://", "https://")):
            raise InvalidInputError("path", "this is a web address, not a file; read it with web_fetch")
        files, source = thread_files(self._deps.workspaces), paths.parse(path)
        if source.is_inside(paths.UPLOADS):
            for upload in await self._deps.uploads.of(files, converted=True):
                if upload.path == source and upload.problem:
                    raise InvalidInputError(
                        path, f"it could not be converted to text: {upload.problem}; try bash"
                    )
                source = upload.markdown if upload.path == source and upload.markdown else source
        return await asyncio.to_thread(self._read, files, source, start_line or 1, end_line)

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
        """Give the user finished files from the outputs folder."""
        files, presented = thread_files(self._deps.workspaces), [paths.parse(path) for path in filepaths]
        for path in presented:
            await asyncio.to_thread(_require_file, files, path)
            if not path.is_inside(paths.OUTPUTS):
                raise InvalidInputError(str(path), f"move it into {paths.OUTPUTS} first, or write it there")
        done = ToolMessage(f"The user now has {len(presented)} file(s).", tool_call_id=runtime.tool_call_id)
        return Command(update={"artifacts": [str(path) for path in presented], "messages": [done]})

    def _read(self, files: ThreadFiles, path: VirtualPath, first: int, last: int | None) -> str:
        _require_file(files, path)
        content, _ = text_of(files.read(path, MAX_FILE_BYTES), path)
        if not content:
            return "(The file is empty.)"
        lines = text.lines(content)
        total = len(lines)
        last = total if last is None or last < 0 else last
        if not 1 <= first <= min(last, total):
            raise InvalidInputError("start_line", f"the file has lines 1 to {total}")
        wanted = "\n".join(lines[first - 1 : last])
        if len(wanted) <= self._max_chars:
            return wanted
        whole_lines = wanted[: self._max_chars].rpartition("\n")[0]
        if not whole_lines:
            return f"{wanted[: self._max_chars]}\n[Line {first} is too long to show whole. Use bash or grep.]"
        end = first + whole_lines.count("\n")
        advice = f"Go on with start_line={end + 1}, or search it with grep."
        return f"{whole_lines}\n[Lines {first} to {end} of {total}. {advice}]"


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
    if str(target) in paths.WRITABLE:
        raise InvalidInputError(str(target), "this is a folder; add the file's name to the path")
    if not any(map(target.is_inside, paths.WRITABLE)):
        name = target.parts[-1] if target.parts else "NAME"
        advice = f"use {paths.OUTPUTS}/{name}, or {paths.WORKSPACE}/{name} for a draft"
        raise InvalidInputError(str(target), f"nothing can be written here; {advice}")
    return target


def text_of(data: bytes, path: VirtualPath) -> tuple[str, str]:
    """The text, and its encoding."""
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


class SearchTools:
    """The tools that look through folders. They block, so LangChain runs them in an OS thread."""

    def __init__(self, workspaces: Workspaces) -> None:
        self._workspaces = workspaces

    def ls(self, path: str = "") -> str:
        """List a folder, or all files."""
        return _listing(
            map(_describe, self._files().walk(paths.parse(path or paths.USER_DATA), depth=2)),
            200,
            "The folder is empty.",
        )

    def glob(
        self,
        pattern: str,
        path: str = "",
        include_dirs: Unlisted[bool] = False,
        max_results: Unlisted[int] = 200,
    ) -> str:
        """Find files by a pattern such as *.csv."""
        folder = paths.parse(path or paths.USER_DATA)
        with _deadline() as left:
            wanted = _name_filter(pattern, folder, left)
            found = (e for e in self._files().walk(folder) if (include_dirs or not e.is_folder) and wanted(e))
            return _listing((str(entry.path) for entry in found), max_results, "Nothing matches.")

    def grep(
        self,
        pattern: str,
        path: str = "",
        glob: Unlisted[str | None] = None,
        literal: Unlisted[bool] = False,
        case_sensitive: Unlisted[bool] = False,
        max_results: Unlisted[int] = 100,
    ) -> str:
        """Find lines by a regular expression, ignoring case."""
        files, start = self._files(), paths.parse(path or paths.USER_DATA)
        try:
            expression = regex.compile(
                regex.escape(pattern) if literal else pattern, 0 if case_sensitive else regex.I
            )
        except regex.error as error:
            raise InvalidInputError(
                "pattern", f"not a regular expression ({error}); set `literal` for plain text"
            ) from None

        def matches(file: VirtualPath, left: Callable[[], float]) -> Iterator[str]:
            # A file that was asked for by name must not pass for one with no matches.
            with nullcontext() if file == start else suppress(InvalidInputError, NotFoundError):
                content, _ = text_of(files.read(file, MAX_FILE_BYTES), file)
                for number, line in enumerate(text.lines(content), start=1):
                    if found := expression.search(line, timeout=left(), concurrent=True):
                        begin = max(0, found.start() - _MAX_LINE_CHARS // 2)
                        yield f"{file}:{number}: {line[begin : begin + _MAX_LINE_CHARS]}"

        with _deadline() as left:
            if start.parts and any(e.path == start and e.is_file for e in files.entries(start.parent)):
                targets: Iterable[VirtualPath] = [start]
            else:
                wanted = _name_filter(glob or "*", start, left)
                targets = (entry.path for entry in files.walk(start) if entry.is_file and wanted(entry))
            targets = _with_documents_as_markdown(files, targets)
            return _listing(
                (line for file in targets for line in matches(file, left)), max_results, "Nothing matches."
            )

    def _files(self) -> ThreadFiles:
        files = thread_files(self._workspaces)
        files.create()
        return files


def _with_documents_as_markdown(files: ThreadFiles, targets: Iterable[VirtualPath]) -> Iterable[VirtualPath]:
    """Each file once, with an uploaded document's Markdown copy in its place."""
    copies: set[VirtualPath] = set()
    with suppress(NotFoundError):
        copies = {entry.path for entry in files.entries(CONVERTED)}
    return dict.fromkeys(
        copy if file.parent == CONVERTED.parent and (copy := markdown_of(file.parts[-1])) in copies else file
        for file in targets
    )


@contextmanager
def _deadline() -> Iterator[Callable[[], float]]:
    """Gives a function that says how many seconds are left, and raises once there are none."""
    end = time.monotonic() + _SECONDS

    def left() -> float:
        if (seconds := end - time.monotonic()) <= 0:
            raise TimeoutError
        return seconds

    try:
        yield left
    except TimeoutError:
        raise InvalidInputError(
            "pattern", f"the search took more than {_SECONDS} seconds; narrow it"
        ) from None


def _name_filter(pattern: str, folder: VirtualPath, left: Callable[[], float]) -> Callable[[FileInfo], bool]:
    """A pattern with no slash matches a name at any depth."""
    flags = wildcards.GLOBSTAR | wildcards.BRACE | wildcards.DOTGLOB | wildcards.MATCHBASE
    sources, _ = wildcards.translate(pattern.removeprefix(f"{folder}/").removeprefix("./"), flags=flags)
    expression = regex.compile("|".join(sources) or "(?!)")
    return lambda entry: bool(
        expression.match("/".join(entry.path.parts[len(folder.parts) :]), timeout=left(), concurrent=True)
    )


def _describe(entry: FileInfo) -> str:
    if entry.is_file:
        return f"{entry.path} ({entry.status.st_size} bytes)"
    return f"{entry.path}/" if entry.is_folder else f"{entry.path} (a link or special file)"


def _listing(lines: Iterable[str], limit: int, if_none: str) -> str:
    limit = min(max(1, limit), _MAX_RESULTS)
    found = list(islice(lines, limit + 1))
    return (
        "\n".join([*found[:limit], *([f"[Only the first {limit} are shown.]"] if found[limit:] else [])])
        or if_none
    )
