"""The child process that turns one document into Markdown, from standard input to standard output.

Arguments: the file's extension, a limit in seconds, and a limit in bytes of memory.
The exit code EX_DATAERR means that the last line of standard error says why the conversion failed.
"""

import errno
import io
import os
import resource
import signal
import sys
from typing import NoReturn


def _convert(data: bytes, extension: str) -> str:
    from markitdown import DocumentConverter, StreamInfo, converters

    from sika.workspace.spreadsheets import WorkbookConverter

    # Chosen by extension, so that a damaged document fails instead of passing as plain text.
    by_extension: dict[str, type[DocumentConverter]] = {
        ".pdf": converters.PdfConverter,
        ".docx": converters.DocxConverter,
        ".pptx": converters.PptxConverter,
        ".xlsx": WorkbookConverter,
        ".xlsm": WorkbookConverter,
        ".xls": converters.XlsConverter,
    }
    return str(by_extension[extension]().convert(io.BytesIO(data), StreamInfo(extension=extension)).markdown)


def _is_out_of_memory(error: Exception) -> bool:
    """Recognize the memory limit, at which any allocation fails in its own way, even loading a library."""
    is_enomem = isinstance(error, OSError) and error.errno == errno.ENOMEM
    return is_enomem or isinstance(error, MemoryError | ImportError | SystemError)


def _fail(reason: str) -> NoReturn:
    """Print the reason and exit at once, since a shutdown that is short of memory may crash or print more."""
    print(reason, file=sys.stderr, flush=True)
    os._exit(os.EX_DATAERR)


def main() -> None:
    extension, seconds, memory = sys.argv[1], float(sys.argv[2]), int(sys.argv[3])
    # Set here, so that they hold even if the server dies.
    signal.setitimer(signal.ITIMER_REAL, seconds)
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    try:
        markdown = _convert(sys.stdin.buffer.read(), extension)
    except Exception as error:
        if _is_out_of_memory(error):
            _fail("it needed more memory than uploads.convert_memory_bytes allows")
        kind = type(error).__name__
        _fail(f"it is damaged, protected by a password, or not really a {extension} file ({kind})")
    sys.stdout.buffer.write(markdown.encode(errors="replace"))


if __name__ == "__main__":
    main()
