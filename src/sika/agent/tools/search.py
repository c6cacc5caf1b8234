"""Tools that look through folders. They block, so LangChain runs them in a thread."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice

# Unlike `re`, this one takes a time limit and lets other threads run, and the patterns come from a model.
import regex
from wcmatch import glob as wildcards

from sika.agent.context import thread_files
from sika.agent.tools.definitions import Unlisted
from sika.agent.tools.files import MAX_FILE_BYTES, text_of
from sika.errors import InvalidInputError, NotFoundError
from sika.workspace import paths, text
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import CONVERTED, markdown_of
from sika.workspace.workspaces import Workspaces

_MAX_RESULTS = 1000
_MAX_LINE_CHARS = 300
_SECONDS = 10


class SearchTools:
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
