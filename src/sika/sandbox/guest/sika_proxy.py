"""Offers the server's proxy on a local port, since programs cannot use it as a Unix socket.

Arguments: the socket's path, and then the program to run with it.
"""

import os
import socket
import sys
from contextlib import suppress
from threading import Thread


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(65536):
            target.sendall(chunk)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _forward(client: socket.socket, path: str) -> None:
    with suppress(OSError), client, socket.socket(socket.AF_UNIX) as proxy:
        proxy.connect(path)
        Thread(target=_copy, args=(client, proxy)).start()
        _copy(proxy, client)


def main() -> None:
    path, *program = sys.argv[1:]
    listener = socket.create_server(("127.0.0.1", 0))
    if os.fork():
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            os.environ[name] = address
        os.execvp(program[0], program)
    while True:
        Thread(target=_forward, args=(listener.accept()[0], path)).start()


if __name__ == "__main__":
    main()
