"""A stand-in for the `docker` command, which refuses what Docker's reference says that it refuses.

Its one image, `sika`, is this machine's programs and Python, which bubblewrap isolates. As with a real
engine, a container is no child of the client, and lives on if the client is killed. It sets no limits on
memory or processes.
"""

import argparse
import csv
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def install(folder):
    """Put `docker` into a folder, where it also keeps its containers and a log of its calls."""
    (program := folder / "docker").write_text(
        f'#!/bin/sh\nexec {sys.executable} -I {__file__} "{folder}" "$@"\n'
    )
    program.chmod(0o755)
    return program


def refuse(message):
    print(f"docker: Error response from daemon: {message}", file=sys.stderr)
    sys.exit(125)


def parse_run(arguments):
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag in ("rm", "interactive", "init", "read-only", "no-healthcheck"):
        parser.add_argument(f"--{flag}", action="store_true")
    for option in (
        "name",
        "workdir",
        "entrypoint",
        "user",
        "cap-drop",
        "security-opt",
        "log-driver",
        "tmpfs",
    ):
        parser.add_argument(f"--{option}")
    for option in ("memory", "memory-swap", "pids-limit", "shm-size"):
        parser.add_argument(f"--{option}", type=int)
    for option in ("mount", "env"):
        parser.add_argument(f"--{option}", action="append", default=[])
    parser.add_argument("--pull", choices=["always", "missing", "never"])
    parser.add_argument("--network", choices=["none", "bridge", "host"])
    parser.add_argument("image")
    parser.add_argument("command", nargs=argparse.REMAINDER)
    options = parser.parse_args(arguments)
    if options.image != "sika":
        refuse(f"No such image: {options.image}:latest")
    if not re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]+", options.name):
        refuse("Invalid container name")
    if options.memory < 6 * 1024 * 1024:
        refuse("Minimum memory limit allowed is 6MB")
    return options


def bind(mount):
    fields = dict(field.partition("=")[::2] for field in next(csv.reader([mount])))
    if fields.keys() - {"type", "source", "target", "readonly"} or fields["type"] != "bind":
        refuse(f"invalid argument {mount!r} for --mount")
    if not (fields["source"].startswith("/") and Path(fields["source"]).exists()):
        refuse(f'invalid mount config for type "bind": bind source path does not exist: {fields["source"]}')
    return ["--ro-bind" if "readonly" in fields else "--bind", fields["source"], fields["target"]]


def as_bubblewrap(options):
    command = [
        "bwrap",
        "--unshare-all",
        "--unshare-user",
        "--new-session",
        "--proc",
        "/proc",
        "--dev",
        "/dev",
    ]
    command += [] if options.network == "none" else ["--share-net"]
    command += [] if options.init else ["--as-pid-1"]
    command += ["--cap-drop", options.cap_drop, "--chdir", options.workdir]
    folder, size = re.fullmatch(r"(/.*):.*size=(\d+)", options.tmpfs).groups()
    command += ["--size", size, "--tmpfs", folder]
    for folder in ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", sys.prefix, sys.base_prefix):
        command += ["--ro-bind-try", folder, folder]
    command += [word for mount in options.mount for word in bind(mount)]
    command += ["--remount-ro", "/"] if options.read_only else []
    return [*command, options.entrypoint, *options.command]


def run(state, arguments):
    command = as_bubblewrap(options := parse_run(arguments))
    environment = {"PATH": f"{sys.prefix}/bin:/usr/bin:/bin"} | dict(
        pair.split("=", 1) for pair in options.env
    )
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            (state / options.name).write_text(str(os.getpid()))
            stdin = None if options.interactive else subprocess.DEVNULL
            command.insert(1, "--die-with-parent")
            code = subprocess.run(command, env=environment, stdin=stdin).returncode
            (state / options.name).unlink(missing_ok=True)
            os.write(writing, str(code).encode())
        os._exit(0)
    os.close(writing)
    sys.exit(int(os.read(reading, 9) or 137))


def remove(state, arguments):
    assert arguments[0] == "--force"
    with suppress(FileNotFoundError, ProcessLookupError):
        os.kill(int((state / arguments[1]).read_text()), signal.SIGKILL)
        (state / arguments[1]).unlink()


if __name__ == "__main__":
    folder, verb, *rest = sys.argv[1:]
    with Path(folder, "calls").open("a") as log:
        print(json.dumps([verb, *rest]), file=log)
    {"run": run, "rm": remove}[verb](Path(folder), rest)
