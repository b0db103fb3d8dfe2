import json
from typing import Literal

from pydantic import BaseModel, Field

from gateway_providers.encoding.schemas import for_grammar, for_ollama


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
    properties = {"slug": {"pattern": r"^[a-z\-]+$"}, "child": {"$ref": "#"}}
    fields = for_grammar({"type": "object", "properties": properties})["properties"]
    assert (list(fields["slug"]), fields["child"]) == (["description"], {"type": "object"})
