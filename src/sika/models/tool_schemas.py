"""Rewrites the JSON Schema of a tool's parameters into the part of it that providers accept.

One schema that a provider dislikes fails the whole request. What is sent may allow more than the original
did, which is safe: the tool checks its arguments itself.
"""

import re
from collections.abc import Callable
from typing import Any

import orjson

from sika.errors import SikaError
from sika.storage.records import Json

_MAX_DEPTH = 32
_MAX_PARTS = 5000

_TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
_NULL = {"type": "null"}
_BRANCHES = ("anyOf", "oneOf", "allOf")
# The keywords that tell a model something, each with the type of its value. Others are dropped.
_KEYWORDS: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("description", "format", "pattern"), str),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), (int, float)),
    **dict.fromkeys(("minItems", "maxItems", "minLength", "maxLength"), int),
    "enum": list,
    "default": (str, int, float, bool, list, dict),
}
_OPENAPI_KEYWORDS = ("type", "description", "enum", "properties", "required", "items", "anyOf")
_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


class UnusableSchemaError(SikaError):
    """A tool's schema cannot be rewritten into one that the provider accepts."""


def simplified(schema: Json) -> Json:
    """Rewrites a schema as an object with named properties, no references, and `items` in every array."""
    root = _without_null(_Simplifier(schema).rewrite(schema, (), 0))
    root = _merged(root, root.pop("anyOf", []), all_apply=False)
    if root.get("type", "object") != "object":
        raise UnusableSchemaError(f"its parameters are of the type {root['type']}, and must be an object")
    kept: Json = {key: root[key] for key in ("required", "additionalProperties") if key in root}
    result: Json = {"type": "object", "properties": root.get("properties", {}), **kept}
    try:
        orjson.dumps(result)
    except TypeError as error:
        raise UnusableSchemaError(f"its schema cannot be sent as JSON ({error})") from None
    return result


def require_plain_names(schema: Json) -> Json:
    """Refuses parameter names that a strict provider would. They are the tool's, so they cannot change."""
    for name in schema["properties"]:
        if not _PLAIN_NAME.fullmatch(name):
            raise UnusableSchemaError(f"the parameter name {name[:80]!r} is not {_PLAIN_NAME.pattern}")
    return schema


def as_openapi(schema: Json) -> Json:
    """Rewrites a schema for a provider that knows few keywords, and takes `enum` only for strings."""
    plain = _without_null(schema)
    kept = {key: plain[key] for key in _OPENAPI_KEYWORDS if key in plain}
    kept |= {"nullable": True} if plain != schema else {}
    is_string = kept.get("type") == "string"
    if "enum" in kept and not (is_string and all(isinstance(v, str) for v in kept["enum"])):
        choices = ", ".join(map(str, kept.pop("enum")))
        kept["description"] = f"{kept.get('description', '')} One of: {choices}.".strip()
    return _with_children(kept, as_openapi)


def _with_children(schema: Json, change: Callable[[Json], Json]) -> Json:
    if "properties" in schema:
        schema["properties"] = {name: change(child) for name, child in schema["properties"].items()}
    if "items" in schema:
        schema["items"] = change(schema["items"])
    if "anyOf" in schema:
        schema["anyOf"] = [*map(change, schema["anyOf"])]
    return schema


class _Simplifier:
    """Walks one schema. It counts the parts, since references can make a small schema into a huge one."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._parts = 0

    def rewrite(self, given: Any, references: tuple[str, ...], depth: int) -> Json:
        """Returns one part, simplified. `references` are those that were followed on the way here."""
        self._parts += 1
        if depth > _MAX_DEPTH or self._parts > _MAX_PARTS:
            raise UnusableSchemaError(f"its schema has over {_MAX_DEPTH} levels or {_MAX_PARTS} parts")
        if isinstance(given, bool):
            return {}
        if not isinstance(given, dict):
            raise UnusableSchemaError(f"its schema has {str(given)[:80]!r} where a schema belongs")
        if isinstance(reference := given.get("$ref"), str):
            if reference in references:
                return {"type": "object"}  # It contains itself.
            beside = {key: value for key, value in given.items() if key != "$ref"}
            return self.rewrite(self._target(reference) | beside, (*references, reference), depth + 1)

        def rewrite(child: Any) -> Json:
            return self.rewrite(child, references, depth + 1)

        types = _types(given)
        if len(types) > 1:
            shared = {k: v for k, v in _keywords(given).items() if k in ("description", "default")}
            rest = {key: value for key, value in given.items() if key not in shared}
            choices = [rewrite(_NULL if one == "null" else rest | {"type": one}) for one in types]
            return shared | {"anyOf": choices}
        schema: Json = {"type": types[0]} if types else {}
        schema |= _keywords(given)
        if schema.get("type") == "object":
            schema |= _object_keywords(given, rewrite)
        if schema.get("type") == "array":
            items = given.get("items", given.get("prefixItems", True))
            schema["items"] = rewrite({"anyOf": items} if isinstance(items, list) else items)
        return _with_branches(schema, given, rewrite)

    def _target(self, reference: str) -> Json:
        target: Any = self._root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            target = dict(enumerate(target)) if isinstance(target, list) else target
            key = step.replace("~1", "/").replace("~0", "~")
            target = {str(k): v for k, v in target.items()}.get(key) if isinstance(target, dict) else None
        if not isinstance(target, dict):
            raise UnusableSchemaError(f"its schema refers to {reference[:80]!r}, which it does not contain")
        return target


def _with_branches(schema: Json, given: Json, rewrite: Callable[[Any], Json]) -> Json:
    branches = {key: [*map(rewrite, given[key])] for key in _BRANCHES if isinstance(given.get(key), list)}
    choices = [branch for key in ("anyOf", "oneOf") for branch in branches.get(key, ())]
    schema = _merged(schema, branches.get("allOf", []), all_apply=True)
    if len(choices) == 1:
        return _merged(schema, choices, all_apply=True)
    return schema | {"anyOf": choices} if choices and all(choices) else schema


def _without_null(schema: Json) -> Json:
    choices = [choice for choice in schema.get("anyOf", ()) if choice.get("type") != "null"]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    if len(choices) == 1:
        return _merged(rest, choices, all_apply=True)
    return rest | {"anyOf": choices} if choices else rest


def _types(given: Json) -> list[str]:
    implied = "object" if "properties" in given else "array" if "items" in given else []
    named = given.get("type", implied)
    types = named if isinstance(named, list) else [named]
    if unknown := [one for one in types if one not in _TYPES]:
        name = str(unknown[0])[:80]
        raise UnusableSchemaError(f"its schema has the type {name!r}, which JSON Schema lacks")
    return list(dict.fromkeys(types))


def _keywords(given: Json) -> Json:
    given = given | {"enum": [given["const"]]} if "const" in given else given
    kept = {key: value for key, kind in _KEYWORDS.items() if isinstance(value := given.get(key), kind)}
    # False and empty values say nothing, and an old draft's `exclusiveMinimum: true` is refused.
    return {
        key: value
        for key, value in kept.items()
        if value not in ("", []) and (not isinstance(value, bool) or (value and key == "default"))
    }


def _object_keywords(given: Json, rewrite: Callable[[Any], Json]) -> Json:
    keywords: Json = {}
    if isinstance(properties := given.get("properties"), dict):
        required = given["required"] if isinstance(given.get("required"), list) else []
        keywords["properties"] = {name: rewrite(child) for name, child in properties.items()}
        for name, child in properties.items():
            # Where null is the default, allowing it says no more than that the parameter may be left out.
            if name not in required and isinstance(child, dict) and child.get("default", "") is None:
                keywords["properties"][name] = _without_null(keywords["properties"][name])
        if required := [name for name in properties if name in required]:
            keywords["required"] = required
    if isinstance(others := given.get("additionalProperties"), dict) and others:
        keywords["additionalProperties"] = rewrite(others)
    return keywords


def _merged(schema: Json, branches: list[Json], *, all_apply: bool) -> Json:
    """Merges the properties of every branch. Of alternatives, it requires what they all require."""
    if not branches:
        return schema
    branches = [
        _merged(b, b.pop("anyOf"), all_apply=False) if "anyOf" in b and not all_apply else b for b in branches
    ]
    merged = {key: value for part in (*branches, schema) for key, value in part.items()}
    variants: dict[str, list[Json]] = {}
    for part in (schema, *branches):
        for name, child in part.get("properties", {}).items():
            if child and child not in variants.setdefault(name, []):
                variants[name].append(child)
            variants.setdefault(name, [])
    if not variants:
        return merged
    wanted = [set(branch.get("required", ())) for branch in branches]
    required = set.union(*wanted) if all_apply else set.intersection(*wanted)
    required |= set(schema.get("required", ()))
    merged.pop("required", None)
    merged["type"] = "object"
    merged["properties"] = {
        name: {"anyOf": found} if len(found) > 1 else next(iter(found), {})
        for name, found in variants.items()
    }
    return merged | {"required": [name for name in variants if name in required]} if required else merged
