import pytest

from gateway_providers.decoding import fits_schema
from gateway_providers.request import Tool
from tests.providers.decoding.replies import assemble

INTEGER, STRING, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
NODE = {"$ref": "#/$defs/Node"}
DEFINITIONS = {
    "Node": {
        "type": "object",
        "properties": {"size": INTEGER, "next": {"anyOf": [NODE, NULL]}},
        "required": ["size"],
    },
    "Loop": {"$ref": "#/$defs/Loop"},
    "a/b": INTEGER,
}


def around(schema):
    return {"type": "object", "properties": {"x": schema}, "$defs": DEFINITIONS}


def coerced(value, schema):
    reply = assemble((0, "a", "f", {"x": value}), tools=[Tool("f", "", around(schema))])
    result = reply.calls[0].arguments["x"]
    assert ("coerced_arguments" in reply.repairs) == (result != value)
    return result


def variant(name, size):
    return {"type": "object", "properties": {"size": size, "kind": {"const": name}}}


@pytest.mark.parametrize(
    ("value", "schema", "expected"),
    [
        ("5", INTEGER, 5),
        ("2.5", {"type": "number"}, 2.5),
        ("false", {"type": "boolean"}, False),
        ("null", {"type": ["integer", "null"]}, None),
        ("5", {"oneOf": [NULL, INTEGER]}, 5),
        ("5", {"allOf": [{"type": ["string", "integer"]}, {"$ref": "#/$defs/a~1b"}]}, 5),
        ("2", {"enum": [1, 2]}, 2),
        (5, STRING, "5"),
        ('["1", 2]', {"type": "array", "items": INTEGER}, [1, 2]),
        (["1", "1"], {"prefixItems": [STRING], "items": INTEGER}, ["1", 1]),
        ({"a": "1"}, {"additionalProperties": INTEGER}, {"a": 1}),
        ('{"size": "1", "next": {"size": "2"}}', NODE, {"size": 1, "next": {"size": 2}}),
        (
            {"size": "1", "kind": "b"},
            {"anyOf": [variant("a", STRING), variant("b", INTEGER)]},
            {"size": 1, "kind": "b"},
        ),
    ],
)
def test_a_value_is_coerced_as_the_schema_says(value, schema, expected):
    assert repr(coerced(value, schema)) == repr(expected)


@pytest.mark.parametrize(
    ("value", "schema"),
    [
        ('{"a": 1}', STRING),
        ("5", {"anyOf": [INTEGER, STRING]}),
        ("null", {"anyOf": [STRING, NULL]}),
        ("5", {}),
        ("5", {"$ref": "#/$defs/Loop"}),
        ("5", {"$ref": "https://example.com/schema"}),
        ("5", {"type": 7, "anyOf": "none", "enum": 3}),
        ("2.5", INTEGER),
        ("007", INTEGER),
        ("NaN", {"type": "number"}),
        ("1", {"type": "boolean"}),
        ("a", {"type": "array"}),
        ("[1, 2", {"type": "array"}),
        (1.10, STRING),
        (True, STRING),
    ],
)
def test_any_other_value_is_left_alone(value, schema):
    assert repr(coerced(value, schema)) == repr(value)


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (INTEGER, 2.0, True),
        ({"type": "number"}, 2, "2"),
        ({"enum": [1, "a"]}, 1, True),
        ({"const": None}, None, 0),
        ({"type": "string", "nullable": True}, None, 1),
        ({"items": INTEGER}, [1], [1, "2"]),
        ({"additionalProperties": False, "properties": {"a": {}}}, {"a": 1}, {"b": 1}),
        ({"allOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a": 1, "b": 1}, {"a": 1}),
        (NODE, {"size": 1, "next": {"size": 2, "next": None}}, {"size": 1, "next": {}}),
    ],
)
def test_fits_schema(schema, good, bad):
    assert fits_schema({"x": good}, around(schema))
    assert not fits_schema({"x": bad}, around(schema))


def test_a_deep_value_under_a_recursive_union_is_coerced():
    def option(kind):
        return {"type": "object", "properties": {"x": {"$ref": "#"}, "n": INTEGER, "k": kind}}

    schema = {"anyOf": [option({"const": "a"}), option({"const": "b"})]}
    written, expected = {"n": "1"}, {"n": 1}
    for _ in range(126):
        written, expected = {"x": written, "k": "b"}, {"x": expected, "k": "b"}
    reply = assemble((0, "a", "f", written), tools=[Tool("f", "", schema)])
    assert reply.calls[0].arguments == expected
