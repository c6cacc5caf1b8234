"""The child process that converts one document, from standard input to standard output.

Arguments: the action (`markdown`, `ocr`, `sheets`, `count` or `draw`), the file's extension, a page or 0 for
all, a limit in seconds, and a limit in bytes of memory. The exit code EX_DATAERR means that the last line of
standard error says why the conversion failed. Each reader is imported only when it is needed, since for most
documents the imports cost more than the reading.
"""

import errno
import gc
import os
import resource
import signal
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, NoReturn

from sika.documents.errors import ConversionError

if TYPE_CHECKING:
    from sika.documents.worksheets import Sheet


def _format_of(data: bytes, extension: str) -> str:
    """Name the format by the content, since programs often save one format under the name of another."""
    if data.startswith(b"%PDF-"):
        return "pdf"
    if extension in (".xlsx", ".xlsm") and b"xl/workbook.xml" in data:
        return "xlsx"
    import anydoc

    return anydoc.format_from_bytes(data) or ("pdf" if extension == ".pdf" else "unknown")


def _exported_text(data: bytes) -> str | None:
    """Return the HTML, XML or separated values that many programs export "for Excel" or "for Word"."""
    from sika.documents import text

    content = text.decode(data)
    return content if "\0" not in content and any(sign in content for sign in "<\t,;") else None


def _sheets(data: bytes) -> "Iterator[Sheet]":
    if data.startswith(b"PK"):
        from sika.documents import xlsx

        return xlsx.read(data)
    from sika.documents import xls

    return xls.read(data)


def _to_markdown(data: bytes, extension: str, page: int | None, ocr_until: float) -> str:
    match _format_of(data, extension):
        case "pdf":
            from sika.documents import pdf

            return pdf.to_markdown(data, page, ocr_until)
        case "xlsx":
            from sika.documents import worksheets

            return worksheets.to_markdown(_sheets(data))
        case "unknown" if extension in (".xls", ".doc") and (exported := _exported_text(data)):
            return f"[This is a text file under the name of a {extension} file.]\n\n{exported}"
        case _:
            from sika.documents import office

            return office.to_markdown(data, extension)


def _convert(action: str, data: bytes, extension: str, page: int, ocr_until: float) -> bytes:
    if action in ("draw", "count"):
        from sika.documents import pdf

        return pdf.draw(data, page) if action == "draw" else b"%d" % pdf.count_pages(data)
    if action == "sheets":
        from sika.documents import worksheets

        return worksheets.to_json(_sheets(data)).encode(errors="replace")
    if action == "ocr":
        from sika.documents import ocr

        return ocr.image_to_markdown(data, ocr_until).encode()
    return _to_markdown(data, extension, page or None, ocr_until).encode(errors="replace")


def _refuse_network(event: str, _: object) -> None:
    """An audit hook. Some of the libraries would fetch a missing model, or offer to send the file away."""
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise PermissionError("the converter has no network")


def _is_out_of_memory(error: Exception) -> bool:
    """Recognize the memory limit, at which any allocation fails in its own way, even loading a library."""
    is_enomem = isinstance(error, OSError) and error.errno == errno.ENOMEM
    return is_enomem or isinstance(error, MemoryError | ImportError | SystemError)


def _fail(error: ConversionError) -> NoReturn:
    """Print the reason and exit at once, since a shutdown that is short of memory may crash or print more."""
    print(error.note, file=sys.stderr, flush=True)
    os._exit(os.EX_DATAERR)


def main() -> None:
    action, extension, page, seconds, memory = sys.argv[1:]
    # Set here, so that they hold even if the server dies.
    signal.setitimer(signal.ITIMER_REAL, float(seconds))
    resource.setrlimit(resource.RLIMIT_DATA, (int(memory), int(memory)))
    gc.set_threshold(1_000_000)  # A large document is millions of small objects, with no cycles among them.
    sys.addaudithook(_refuse_network)
    # OCR stops halfway to the deadline, so that a long scan still gives the pages that were read.
    ocr_until = time.monotonic() + float(seconds) / 2
    try:
        result = _convert(action, sys.stdin.buffer.read(), extension, int(page), ocr_until)
    except ConversionError as error:
        _fail(error)
    except Exception as error:
        if _is_out_of_memory(error):
            reason = "it needed more memory than uploads.convert_memory_bytes allows"
            _fail(ConversionError(reason, "document_too_complex"))
        reason = f"it is damaged, or not really a {extension} file ({type(error).__name__})"
        _fail(ConversionError(reason, "document_damaged"))
    sys.stdout.buffer.write(result)
    sys.stdout.flush()
    os._exit(0)  # Freeing a large document's objects one by one is wasted time.


if __name__ == "__main__":
    main()
