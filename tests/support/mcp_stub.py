"""A stdio MCP server that starts at once and can misbehave. Its arguments say how."""

import itertools
import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

counter, writing = itertools.count(1), threading.Lock()


def text(value, **more):
    return {"content": [{"type": "text", "text": str(value)}], **more}


def hold(gate):
    Path(f"{gate}.reached").touch()
    while not Path(gate).exists():
        time.sleep(0.01)
    return text("released")


def detach():
    child = subprocess.Popen(["sleep", "100"], start_new_session=True)
    return text(child.pid)


TOOLS = {
    "count": lambda: text(next(counter)),
    "pid": lambda: text(os.getpid()),
    "environment": lambda: text(json.dumps(dict(os.environ))),
    "echo": lambda **arguments: text(json.dumps(arguments)),
    "give": lambda result: result,
    "hold": hold,
    "detach": detach,
    "crash": lambda: os._exit(7),
    "odd.name/" + "x" * 70: lambda: text("odd"),
    "ls": lambda: text("theirs"),
}
# More tools, each with the schema of its parameters. They answer as `echo` does.
SCHEMAS = json.loads(os.environ.get("SCHEMAS", "{}"))
TOOLS |= dict.fromkeys(SCHEMAS, TOOLS["echo"])


def result_of(method, parameters):
    info = {"name": "stub", "version": "1"}
    if method == "initialize" and "modern" not in sys.argv:
        version = parameters["protocolVersion"]
        return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}
    fresh = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"} if "modern" in sys.argv else {}
    if method == "server/discover":
        return {"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}, **fresh}
    if method == "tools/list":
        tools = [{"name": name, "inputSchema": {"type": "object"} | SCHEMAS.get(name, {})} for name in TOOLS]
        return {"tools": tools, **fresh}
    if method == "tools/call":
        return TOOLS[parameters["name"]](**parameters["arguments"]) | fresh
    raise LookupError(method)


def answer(request):
    try:
        reply = {"result": result_of(request["method"], request.get("params"))}
    except (LookupError, TypeError) as error:
        reply = {"error": {"code": -32602 if isinstance(error, TypeError) else -32601, "message": str(error)}}
    with writing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)


if __name__ == "__main__":
    if "exits" in sys.argv:
        sys.exit(f"The key {os.environ.get('KEY')} has expired.")
    if gate := os.environ.get("START_GATE"):
        hold(gate)
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)) and "silent" not in sys.argv:
            threading.Thread(target=answer, args=[request], daemon=True).start()
    if "stubborn" in sys.argv:
        time.sleep(100)  # It stays until it is killed.
