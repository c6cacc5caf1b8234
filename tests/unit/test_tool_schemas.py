"""Whatever schema a tool has, it becomes one that providers take, or is refused with a reason."""

import copy

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_google_genai._function_utils import convert_to_genai_function_declarations
from support.providers.chat_completions import check_openai_tools

from sika.models.tool_schemas import UnusableSchemaError, as_openapi, simplified

types = st.sampled_from(["string", "integer", "number", "boolean", "object", "array", "null"])
values = st.sampled_from([1, 2.5, "a", True, None, [], {}])
names = st.sampled_from(["a", "type", "items", "properties"])


def schemas_of(inner):
    several = st.lists(inner, max_size=2)
    keywords = {
        "type": types | st.lists(types, max_size=3),
        "properties": st.dictionaries(names, inner, max_size=2),
        "required": st.lists(names, max_size=2) | st.just(True),
        "items": inner | several,
        "additionalProperties": inner,
        "enum": st.lists(values, max_size=2),
        "$ref": st.sampled_from(["#", "#/properties/a"]),
        **dict.fromkeys(("anyOf", "oneOf", "allOf"), several),
        **dict.fromkeys(("const", "default", "description", "exclusiveMinimum", "format"), values),
    }
    pairs = st.one_of(st.tuples(st.just(key), value) for key, value in keywords.items())
    return st.lists(pairs, max_size=3).map(dict)


schemas = st.recursive(st.booleans() | st.fixed_dictionaries({"type": types}), schemas_of, max_leaves=8)


@given(schemas, st.sampled_from(["anyOf", "oneOf", "allOf"]), st.lists(schemas, max_size=2))
def test_any_schema_is_made_acceptable_or_refused(parameter, keyword, branches):
    schema = {"type": "object", "properties": {"a": parameter}, keyword: branches}
    before = copy.deepcopy(schema)
    try:
        simple = simplified(schema)
    except UnusableSchemaError:
        return
    jsonschema.Draft202012Validator.check_schema(simple)
    check_openai_tools([{"name": "t", "parameters": simple}])
    function = {"name": "t", "description": "A tool.", "parameters": as_openapi(simple)}
    assert convert_to_genai_function_declarations([{"type": "function", "function": function}])
    assert schema == before


def test_alternatives_at_the_top_require_only_what_they_share():
    by = {
        key: {"properties": {"kind": {"const": key}, key: {"type": "string"}}, "required": ["kind", key]}
        for key in ("id", "url")
    }
    assert simplified({"oneOf": [*by.values()]}) == {
        "type": "object",
        "properties": {
            "kind": {"anyOf": [{"enum": ["id"]}, {"enum": ["url"]}]},
            "id": {"type": "string"},
            "url": {"type": "string"},
        },
        "required": ["kind"],
    }


def test_references_that_multiply_are_refused_at_once():
    levels = {
        f"d{level}": {"properties": {name: {"$ref": f"#/$defs/d{level + 1}"} for name in "abcdefgh"}}
        for level in range(12)
    }
    with pytest.raises(UnusableSchemaError, match="5000 parts"):
        simplified({"$ref": "#/$defs/d0", "$defs": levels | {"d12": {}}})


@pytest.mark.parametrize(
    "nullable", [{"type": ["string", "null"]}, {"anyOf": [{"type": "string"}, {"type": "null"}]}]
)
def test_null_stays_allowed_unless_it_is_the_default(nullable):
    given = {"assignee": nullable | {"description": "Null unassigns."}, "note": nullable | {"default": None}}
    schema = simplified({"properties": given, "required": ["assignee"]})
    jsonschema.validate({"assignee": None}, schema)
    assert schema["properties"]["note"] == {"type": "string"}
    assert as_openapi(schema)["properties"]["assignee"] == {
        "type": "string",
        "description": "Null unassigns.",
        "nullable": True,
    }
