"""The rules of docs/architecture.md that import-linter cannot hold."""

import ast
import subprocess
import sys
from pathlib import Path

import sika

SOURCE = Path(sika.__file__).parent
TREES = {str(path.relative_to(SOURCE)): ast.parse(path.read_text()) for path in SOURCE.rglob("*.py")}
# Each is the one module for its library, with a test in test_library_contracts.py.
MAY_USE_PRIVATE_NAMES = ("compat/", "models/openai_chat.py")
# The standard library's, which are public in spite of their underscore, or have no public twin.
STANDARD = {"_replace", "_asdict", "_exit", "_base_executable"}


def is_private(name):
    return name.startswith("_") and not name.startswith("__")


def nodes(kind, under=""):
    found = (
        (file, node) for file, tree in TREES.items() if file.startswith(under) for node in ast.walk(tree)
    )
    return [(file, node) for file, node in found if isinstance(node, kind)]


def test_no_route_calls_another():
    for file, tree in TREES.items():
        routes = {
            node.name
            for node in tree.body
            if isinstance(node, ast.AsyncFunctionDef)
            and "router." in "".join(map(ast.unparse, node.decorator_list))
        }
        called = {
            node.func.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)
        }
        assert not routes & called, file


def test_no_route_reaches_into_a_service():
    reached = [
        f"{file}: {ast.unparse(node)}"
        for file, node in nodes(ast.Attribute, "api/routers/")
        if is_private(node.attr) and ast.unparse(node.value) != "self"
    ]
    assert reached == []


def test_private_names_of_libraries_stay_in_their_modules():
    ours = {node.attr for _, node in nodes(ast.Attribute) if isinstance(node.ctx, ast.Store)}
    ours |= {node.name for _, node in nodes(ast.FunctionDef | ast.AsyncFunctionDef)}
    ours |= {ast.unparse(node.target) for _, node in nodes(ast.AnnAssign)}
    imported = [
        (file, name)
        for file, node in nodes(ast.ImportFrom)
        for name in (*node.module.split("."), *(alias.name for alias in node.names))
    ]
    used = [(file, node.attr) for file, node in nodes(ast.Attribute) if node.attr not in ours | STANDARD]
    stray = [
        pair
        for pair in imported + used
        if is_private(pair[1]) and not pair[0].startswith(MAY_USE_PRIVATE_NAMES)
    ]
    assert stray == []


def test_the_runtime_names_no_graph():
    texts = [node.value for _, node in nodes(ast.Constant, "runtime/") if isinstance(node.value, str)]
    assert [text for text in texts if "lead_agent" in text] == []


def test_the_libraries_of_other_protocols_load_on_first_use(tmp_path):
    code = f"import sys, sika.app, sika.cli.main; sika.app.create_app({str(tmp_path)!r}); print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert not {"a2a", "fastmcp", "google.protobuf", "prompt_toolkit"} & {*loaded.stdout.split()}


def test_every_event_of_the_security_log_is_documented():
    calls = [node for _, node in nodes(ast.Call) if ast.unparse(node.func) in ("audit", "_audit")]
    events = {call.args[0].value for call in calls if isinstance(call.args[0], ast.Constant)}
    manual = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
    assert "login" in events
    assert [event for event in events if f"`{event}`" not in manual] == []
