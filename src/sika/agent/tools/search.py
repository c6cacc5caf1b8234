"""The tools that look through a thread's folders: `ls`, `glob` and `grep`."""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import islice

# Unlike `re`, this one takes a time limit and lets other OS threads run, and the patterns come from a model.
import regex
from wcmatch import glob as wildcards

from sika.agent.context import thread_files
from sika.agent.dependencies import AgentDependencies
from sika.agent.tools.definitions import Unlisted
from sika.agent.tools.files import MAX_FILE_BYTES, text_of
from sika.documents import pages, text
from sika.documents.converter import ConversionError
from sika.errors import InvalidInputError, NotFoundError, SikaError
from sika.workspace import paths
from sika.workspace.documents import is_document, is_image
from sika.workspace.files import FileInfo, ThreadFiles
from sika.workspace.paths import VirtualPath
from sika.workspace.uploads import CONVERTED, original_of

_MAX_RESULTS = 1000
_MAX_LINE_CHARS = 300
_MAX_GAPS_NAMED = 10
_SECONDS = 10
_CONVERSION_SECONDS = 120


class SearchTools:
    """`ls` and `glob` block, so LangChain runs them in an OS thread."""

    def __init__(self, deps: AgentDependencies) -> None:
        self._deps = deps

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

    async def grep(
        self,
        pattern: str,
        path: str = "",
        glob: Unlisted[str | None] = None,
        literal: Unlisted[bool] = False,
        case_sensitive: Unlisted[bool] = False,
        max_results: Unlisted[int] = 100,
    ) -> str:
        """Find lines by a regex, ignoring case."""
        files = await asyncio.to_thread(self._files)
        start = original_of(paths.parse(path or paths.USER_DATA))
        try:
            source = regex.escape(pattern) if literal else pattern
            expression = await asyncio.to_thread(regex.compile, source, 0 if case_sensitive else regex.I)
        except regex.error as error:
            raise InvalidInputError(
                "pattern", f"not a regular expression ({error}); set `literal` for plain text"
            ) from None
        targets = await asyncio.to_thread(_targets, files, start, glob or "*")
        documents = [file for file in targets if is_document(file) or (file == start and is_image(file))]
        converted = await self._convert(files, documents)
        search = _Search(files, expression, converted, start)
        return await asyncio.to_thread(search.run, targets, max_results)

    async def _convert(
        self, files: ThreadFiles, documents: list[VirtualPath]
    ) -> dict[VirtualPath, str | SikaError]:
        """Give each document's Markdown, or the reason why there is none. Finished ones stay cached."""
        results: dict[VirtualPath, str | SikaError] = dict.fromkeys(
            documents, ConversionError("it is not converted yet; search again")
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(_CONVERSION_SECONDS):
                for document in documents:
                    try:
                        results[document] = await self._deps.documents.markdown(files, document)
                    except (ConversionError, InvalidInputError, NotFoundError) as error:
                        results[document] = error
        return results

    def _files(self) -> ThreadFiles:
        files = thread_files(self._deps.workspaces)
        files.create()
        return files


def _targets(files: ThreadFiles, start: VirtualPath, name_pattern: str) -> list[VirtualPath]:
    """List the files to search. An upload stands for its Markdown copy."""
    if start.parts and any(e.path == start and e.is_file for e in files.entries(start.parent)):
        return [start]
    with _deadline() as left:
        wanted = _name_filter(name_pattern, start, left)
        found = (original_of(entry.path) for entry in files.walk(start) if entry.is_file and wanted(entry))
        return [file for file in dict.fromkeys(found) if file.parent != CONVERTED]


class _Search:
    """One call of `grep`. It names what it could not search, so that this never passes for "no match"."""

    def __init__(
        self,
        files: ThreadFiles,
        expression: regex.Pattern[str],
        converted: Mapping[VirtualPath, str | SikaError],
        start: VirtualPath,
    ) -> None:
        self._files = files
        self._expression = expression
        self._converted = converted
        self._start = start
        self._gaps: list[str] = []

    def run(self, targets: Iterable[VirtualPath], limit: int) -> str:
        with _deadline() as left:
            found = _listing((line for file in targets for line in self._matches(file, left)), limit, "")
        if not self._gaps:
            return found or "Nothing matches."
        named = [f"- {gap}" for gap in self._gaps[:_MAX_GAPS_NAMED]]
        more = [f"- and {len(self._gaps) - len(named)} more"] if self._gaps[len(named) :] else []
        return "\n".join([found or "No match in what could be searched.", "", "Not searched:", *named, *more])

    def _matches(self, file: VirtualPath, left: Callable[[], float]) -> Iterator[str]:
        page = None
        for number, line in enumerate(self._lines(file), start=1):
            if file in self._converted and (begun := pages.number_in(line)):
                page = begun
            elif found := self._expression.search(line, timeout=left(), concurrent=True):
                begin = max(0, found.start() - _MAX_LINE_CHARS // 2)
                place = f"{number} (page {page})" if page else number
                yield f"{file}:{place}: {line[begin : begin + _MAX_LINE_CHARS]}"

    def _lines(self, file: VirtualPath) -> list[str]:
        content = self._converted.get(file)
        if isinstance(content, str):
            if unread := pages.unread(lines := text.lines(content)):
                self._gaps.append(f"{file}: the scanned pages {pages.spell(unread)}")
            return lines
        if content:
            self._gaps.append(f"{file}: {content}")
        elif is_image(file):
            self._gaps.append(f"{file}: an image, which is searched only if `path` names it")
        else:
            try:
                return text.lines(text_of(self._files.read(file, MAX_FILE_BYTES), file)[0])
            except (InvalidInputError, NotFoundError) as error:
                if file == self._start:
                    raise
                self._gaps.append(str(error))
        return []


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
