"""Lists what programs can rely on: routes, their fields, command-line flags, config keys and Python names.

At a release, record it, and never record an older one again:

    PYTHONPATH=tests .venv/bin/python -m support.interface > tests/releases/VERSION.json
"""

import inspect
import json
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import typer

from sika.app import create_app

# Marks what a caller has to give. Such an entry may go, but a new one breaks callers.
REQUIRED = " (required)"

PYTHON_DOCS = Path(__file__).parents[2] / "docs/python.md"
CONFIG_CLASSES = {
    "config.yaml": "sika.config.settings:Settings",
    "config.yaml: web_search": "sika.config.settings:WebSearchSettings",
    "config.yaml: web_fetch": "sika.config.settings:WebFetchSettings",
    "extensions_config.json: an MCP server": "sika.extensions.mcp.config:ServerConfig",
    "a run's options": "sika.agent.context:RunOptions",
}


def openapi():
    with tempfile.TemporaryDirectory() as home:
        (config := Path(home, "config.yaml")).write_text("log_level: warning")
        return create_app(home, config).openapi()


def interface(api):
    """For each route, command, config file and Python name: its parts."""
    from sika.cli.main import make_app

    parts = [
        *_operations(api),
        *_commands(typer.main.get_command(make_app()), "sika"),
        *_config(),
        *_python(),
    ]
    return {name: sorted(set(entries)) for name, entries in parts}


def breaks(released, current):
    """What a program that was written against `released` would now trip over."""
    found = [f"{name} is gone" for name in released.keys() - current.keys()]
    for name in released.keys() & current.keys():
        old, new = set(released[name]), set(current[name])
        found += [f"{name}: {entry} is gone" for entry in old - new if not entry.endswith(REQUIRED)]
        for entry in (entry.removesuffix(REQUIRED) for entry in new - old if entry.endswith(REQUIRED)):
            # Inside a new field that is itself optional, anything may be required.
            if "." not in entry or entry.rpartition(".")[0].removesuffix("[]") in old:
                found.append(f"{name}: {entry} is now required")
    return sorted(found)


def _fields(schema, root, path, *, is_input, seen=()):
    """The dotted path of each field in a JSON Schema, and each value that a field is restricted to."""
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in seen:
        target = root
        for step in reference.split("/")[1:]:
            target = target[step]
        yield from _fields(target, root, path, is_input=is_input, seen=(*seen, reference))
    inner = [(path, branch) for key in ("anyOf", "oneOf", "allOf") for branch in schema.get(key, ())]
    inner += [(f"{path}[]", schema.get("items")), (f"{path}.*", schema.get("additionalProperties"))]
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from [f"{path}.{name}{REQUIRED}"] if is_input and name in schema.get("required", ()) else ()
        inner.append((f"{path}.{name}", child))
    if is_input:
        yield from (
            f"{path} = {value}"
            for value in schema.get("enum", [schema["const"]] if "const" in schema else ())
        )
    for place, child in inner:
        yield from _fields(child, root, place, is_input=is_input, seen=seen)


def _operations(api):
    for path, operations in api["paths"].items():
        for method, operation in operations.items():
            # A program does not see what a part of the path is called.
            yield f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}", _operation(operation, api)


def _operation(operation, api):
    for parameter in operation.get("parameters", ()):
        if parameter["in"] != "path":
            yield (name := f"{parameter['in']} {parameter['name']}")
            yield from [name + REQUIRED] if parameter.get("required") else ()
            yield from _fields(parameter.get("schema"), api, name, is_input=True)
    answers = {status: answer for status, answer in operation["responses"].items() if status < "400"}
    for name, message in ({"body": operation.get("requestBody")} | answers).items():
        if message:
            yield name
            yield from [name + REQUIRED] if message.get("required") else ()
            for content in message.get("content", {}).values():
                yield from _fields(content.get("schema"), api, name, is_input=name == "body")


def _commands(command, name):
    arguments = [given for given in command.params if given.param_type_name == "argument"]
    names = {given: [f"argument {position}"] for position, given in enumerate(arguments, start=1)}
    names = {given: [*given.opts, *given.secondary_opts] for given in command.params} | names
    required = [spellings[0] + REQUIRED for given, spellings in names.items() if given.required]
    yield name, [*(spelling for spellings in names.values() for spelling in spellings), *required]
    for word, subcommand in getattr(command, "commands", {}).items():
        yield from _commands(subcommand, f"{name} {word}")


def _config():
    for name, place in CONFIG_CLASSES.items():
        module, _, kind = place.partition(":")
        schema = getattr(import_module(module), kind).model_json_schema()
        yield name, ["key", *_fields(schema, schema, "key", is_input=True)]


def _python():
    for name in re.findall(r"^\| `(sika\.[\w.]+)", PYTHON_DOCS.read_text(), re.MULTILINE):
        module, _, attribute = name.rpartition(".")
        found = getattr(import_module(module), attribute)
        if isinstance(found, type):
            yield name, list(found.__annotations__)
            continue
        parameters = inspect.signature(found).parameters.values()
        entries = {
            f"{given.name}, argument {position}": given for position, given in enumerate(parameters, 1)
        }
        yield (
            name,
            [
                *entries,
                *(entry + REQUIRED for entry, given in entries.items() if given.default is given.empty),
            ],
        )


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(entries)}" for name, entries in interface(openapi()).items())
    sys.stdout.write("{\n" + ",\n".join(lines) + "\n}\n")
