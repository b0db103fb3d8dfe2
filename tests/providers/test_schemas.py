import json
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from gateway_providers.schemas import as_object, for_grammar, for_lmstudio, for_ollama

STRING, NULL = {"type": "string"}, {"type": "null"}
TYPES = ["string", "number", "boolean", "object", "array", "null"]
ANY_VALUE = [{"type": name} for name in TYPES]


class Node(BaseModel):
    kind: Literal["node"]
    pattern: str = Field(description="A glob.", max_length=9_000, pattern=r"\d+")
    code: str = Field(max_length=3, pattern="^[a-z]+$")
    children: list["Node"]


class Tree(BaseModel):
    root: Node | None
    depth: int = Field(default=2, ge=1)


def test_ollama_gets_references_inlined_and_constraints_in_words():
    schema = for_ollama(Tree.model_json_schema())
    assert "$ref" not in json.dumps(schema)
    node = schema["properties"]["root"]["anyOf"][0]["properties"]
    assert node["kind"]["enum"] == ["node"]
    assert node["children"]["items"] == {"type": "object"}
    assert schema["properties"]["depth"]["description"] == "(default: 2, minimum: 1)"


def test_ollama_gets_all_of_merged_and_one_of_renamed():
    parts = [{"properties": {name: True}, "required": [name]} for name in "ab"]
    schema = for_ollama({"allOf": parts, "properties": {"c": {"oneOf": [{"type": "string"}]}}})
    assert schema["properties"] == {"a": {}, "b": {}, "c": {"anyOf": [{"type": "string"}]}}
    assert sorted(schema["required"]) == ["a", "b"]


def test_shared_references_cannot_multiply_without_end():
    levels = {
        f"n{n}": {"properties": {side: {"$ref": f"#/$defs/n{n + 1}"} for side in "ab"}}
        for n in range(40)
    }
    assert len(json.dumps(for_ollama({"$ref": "#/$defs/n0", "$defs": levels}))) < 200_000


def test_a_grammar_loses_only_what_it_cannot_compile():
    fields = for_grammar(Tree.model_json_schema())["$defs"]["Node"]["properties"]
    assert fields["pattern"]["description"] == 'A glob. (maxLength: 9000, pattern: "\\\\d+")'
    assert not {"maxLength", "pattern"} & fields["pattern"].keys()
    assert (fields["code"]["maxLength"], fields["code"]["pattern"]) == (3, "^[a-z]+$")


def test_ollama_is_told_a_boolean_default_and_spared_a_boolean_required():
    flag = {"type": "boolean", "default": True, "required": True}
    schema = for_ollama({"properties": {"flag": flag}, "additionalProperties": False})
    assert schema["properties"]["flag"] == {"type": "boolean", "description": "(default: true)"}
    assert "description" not in schema


def test_a_grammar_gets_no_escape_and_no_reference_to_the_root():
    properties = {"slug": {**STRING, "pattern": r"^[a-z\-]+$"}, "child": {"$ref": "#"}}
    fields = for_grammar({"type": "object", "properties": properties})["properties"]
    assert (list(fields["slug"]), fields["child"]) == (["type", "description"], {"type": "object"})


@pytest.mark.parametrize(
    ("given_", "sent"),
    [
        ({"type": "object"}, {"properties": {}, "additionalProperties": True}),
        ({"additionalProperties": False}, {"properties": {}, "additionalProperties": False}),
        ({"properties": {"a": STRING}}, {"properties": {"a": STRING}}),
        (
            {"$ref": "#/$defs/A", "$defs": {"A": {"properties": {"a": STRING}}}},
            {"properties": {"a": STRING}},
        ),
    ],
)
def test_a_tools_schema_is_an_object_with_properties(given_, sent):
    assert {"type": "object", **sent}.items() <= as_object(given_).items()


@pytest.mark.parametrize(
    ("given_", "sent"),
    [
        (True, {"anyOf": ANY_VALUE}),
        ({"description": "Anything."}, {"description": "Anything.", "anyOf": ANY_VALUE}),
        ({"type": "array", "items": True}, {"type": "array", "items": {"anyOf": ANY_VALUE}}),
    ],
)
def test_a_grammar_gets_any_value_spelled_out_and_no_forbidden_property(given_, sent):
    assert for_grammar({"properties": {"a": given_, "b": False}})["properties"] == {"a": sent}


@pytest.mark.parametrize(
    ("given_", "required", "sent"),
    [
        ({"anyOf": [STRING, NULL], "default": None}, False, STRING),
        ({"type": ["string", "null"], "title": "A"}, False, {**STRING, "title": "A"}),
        ({"anyOf": [NULL, STRING]}, True, {**STRING, "anyOf": [NULL, STRING]}),
        ({"enum": [1, 2.5]}, True, {"type": "number", "enum": [1, 2.5]}),
        ({"anyOf": [{"$ref": "#/$defs/Name"}, NULL]}, False, STRING),
        (True, True, {**STRING, "anyOf": ANY_VALUE}),
    ],
)
def test_lm_studio_gets_one_type_for_each_parameter(given_, required, sent):
    schema = {"properties": {"a": given_}, "required": ["a"] * required, "$defs": {"Name": STRING}}
    assert for_lmstudio(schema)["properties"]["a"] == sent


def nest(children):
    fields = {
        "properties": st.dictionaries(st.sampled_from("ab"), children),
        "items": children | st.lists(children, max_size=2),
        "additionalProperties": children,
        **dict.fromkeys(("anyOf", "oneOf", "allOf"), st.lists(children, min_size=1, max_size=2)),
        "type": st.sampled_from(TYPES) | st.lists(st.sampled_from(TYPES), min_size=1, max_size=2),
        "enum": st.lists(st.sampled_from(["a", 1, None, True]), min_size=1, max_size=2),
        "$ref": st.sampled_from(["#", "#/properties/a", "#/$defs/Gone"]),
        "required": st.sampled_from([["a"], True]),
        "default": st.none(),
    }
    keys = st.lists(st.sampled_from(sorted(fields)), max_size=3)
    return keys.flatmap(lambda chosen: st.fixed_dictionaries({key: fields[key] for key in chosen}))


@given(nest(st.recursive(st.booleans(), nest, max_leaves=6)))
def test_any_schema_reaches_lm_studio_typed_and_is_left_unchanged(schema):
    before = json.dumps(schema)
    sent = for_grammar(for_lmstudio(as_object(schema)))
    assert sent["type"] == "object"
    assert all(isinstance(member["type"], str) for member in sent["properties"].values())
    assert json.dumps(schema) == before
