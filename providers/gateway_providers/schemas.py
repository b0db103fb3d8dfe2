"""JSON Schemas rewritten so that they survive a server. Results are shared: do not change them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json

from gateway_providers.json_values import dig, objects
from gateway_providers.request import Json

_DEFINITIONS = ("$defs", "definitions")

_MAX_INLINED = 2_000
"""References inlined in one schema. Shared definitions could otherwise multiply without end."""

# llama.cpp refuses a grammar whose repetitions, multiplied through nesting, pass 2,000
# (b7139 to at least b10665): https://github.com/ggml-org/llama.cpp/issues/25746
_MAX_REPETITIONS = 40
_REPETITIONS = ("minLength", "maxLength", "minItems", "maxItems")
# It also needs both anchors, and knows few escapes and no lookarounds or lazy quantifiers.
_UNSUPPORTED_IN_PATTERN = r"\\|\(\?|[*+?}]\?|\{[\d,]*\d{3}"

_SHAPES = {"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf", "properties", "items"}
_TYPE_NAMES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    dict: "object",
    list: "array",
    type(None): "null",
}
_ANY_VALUE = [{"type": name} for name in dict.fromkeys(_TYPE_NAMES.values())]

_LOST_BY_OLLAMA = (
    *_REPETITIONS,
    *("default", "format", "pattern", "multipleOf", "additionalProperties"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)


def as_object(parameters: Json) -> Json:
    """Give a tool's schema the root `type` and `properties` that many MCP tools leave out.

    LM Studio refuses the request without them, and templates read them unchecked:
    https://github.com/QwenLM/qwen-code/issues/320
    """
    if parameters.get("type") == "object" and isinstance(parameters.get("properties"), dict):
        return parameters
    root = dict(parameters)
    if isinstance(reference := root.pop("$ref", None), str):
        root = {**_resolve(parameters, reference), **root}
    if not isinstance(root.get("properties"), dict):
        # To a grammar, an empty list of properties would forbid the arguments that it allowed.
        root = {"additionalProperties": True, **root, "properties": {}}
    return {**root, "type": "object"}


def for_grammar(schema: Json) -> Json:
    """Say the same in terms that llama.cpp can compile, or else in descriptions."""
    return _cached(_for_grammar, to_json(schema))


def for_ollama(schema: Json) -> Json:
    """Say the same with only the keywords that Ollama's tool struct keeps.

    0.24 drops the others in silence: https://github.com/ollama/ollama/issues/17142
    """
    return _cached(_for_ollama, to_json(schema))


def for_lmstudio(parameters: Json) -> Json:
    """Give each parameter one `type`, and no null default.

    LM Studio 0.4's Jinja raises where a template filters a missing value or a null:
    https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1749
    https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/812
    """
    return _cached(_for_lmstudio, to_json(parameters))


def embed(schema: Json, prefix: str, definitions: Json) -> Json:
    """Return a schema for use inside another, whose `$defs` are to be `definitions`.

    What it refers to is added there under `prefix`, since two tools may define the same name.
    """
    names: dict[str, str] = {}

    def move(node: Json) -> Json:
        node = {key: value for key, value in node.items() if key not in _DEFINITIONS}
        if isinstance(reference := node.get("$ref"), str):
            if reference not in names:
                name = names[reference] = f"{prefix}-{len(names)}"
                definitions[name] = move(_resolve(schema, reference))
            node["$ref"] = f"#/$defs/{names[reference]}"
        return _map_children(node, move)

    return move(schema)


@lru_cache(maxsize=512)
def _cached(rewrite: Callable[[Json], Json], schema: bytes) -> Json:
    return rewrite(from_json(schema))


def _for_grammar(schema: Json) -> Json:
    def relax(node: Json) -> Json:
        if node.get("$ref") == "#":
            return {"type": schema.get("type", "object")}
        large = [
            key
            for key in _REPETITIONS
            if type(node.get(key)) is int and node[key] > _MAX_REPETITIONS
        ]
        pattern = node.get("pattern")
        if isinstance(pattern, str) and (
            not (pattern.startswith("^") and pattern.endswith("$"))
            or re.search(_UNSUPPORTED_IN_PATTERN, pattern)
        ):
            large.append("pattern")
        if node.get("additionalProperties") == {}:
            node = {**node, "additionalProperties": True}
        node = _map_children(_into_description(node, large), relax)
        # llama.cpp reads `{}` as an object, and older builds refuse a schema with only words.
        return node if node.keys() & _SHAPES else {**node, "anyOf": _ANY_VALUE}

    return relax(schema)


def _for_lmstudio(schema: Json) -> Json:
    def add_types(node: Json) -> Json:
        node = _map_children(node, add_types)
        if "default" in node and node["default"] is None:
            del node["default"]
        if isinstance(properties := node.get("properties"), dict):
            required = node["required"] if isinstance(node.get("required"), list) else ()
            node["properties"] = {
                name: _with_type(member, optional=name not in required)
                for name, member in properties.items()
            }
        return node

    return add_types(_inline(schema))


def _with_type(node: Json, *, optional: bool) -> Json:
    """Name the first type of a parameter. If it allows more, `anyOf` tells a grammar so."""
    if isinstance(node.get("type"), str):
        return node
    options = _alternatives(node)
    values = [option for option in options if option.get("type") != "null"]
    rest = {key: value for key, value in node.items() if key not in ("type", "anyOf")}
    if len(values) == 1 and (optional or values == options):
        # Leaving the parameter out stands for its null.
        return _with_type({**values[0], **rest}, optional=optional)
    first = _with_type(values[0], optional=True)["type"] if values else "null"
    return {**rest, "type": first, "anyOf": options}


def _alternatives(node: Json) -> list[Json]:
    """Return what a schema without a single `type` allows."""
    if options := objects(node.get("anyOf")):
        return options
    if isinstance(types := node.get("type"), list):
        return [{"type": str(name)} for name in types]
    if isinstance(values := node.get("enum"), list):
        names = dict.fromkeys(_TYPE_NAMES[type(value)] for value in values)
        return [
            {"type": name, "enum": [v for v in values if _TYPE_NAMES[type(v)] == name]}
            for name in names
        ]
    if "properties" in node or "items" in node:
        return [{"type": "object" if "properties" in node else "array"}]
    return _ANY_VALUE


def _for_ollama(schema: Json) -> Json:
    def describe(node: Json) -> Json:
        node = _map_children(node, describe)
        lost = [key for key in _LOST_BY_OLLAMA if node.get(key) is not None]
        if isinstance(node.get("additionalProperties"), bool):
            lost.remove("additionalProperties")
        return _into_description(node, lost)

    return describe(_inline(schema))


def _inline(schema: Json) -> Json:
    """Say the same without `$ref`, `allOf`, `oneOf` or `const`, which templates do not follow."""
    inlined = 0

    def flatten(node: Json, expanding: tuple[str, ...]) -> Json:
        nonlocal inlined
        node = dict(node)
        if isinstance(reference := node.pop("$ref", None), str):
            target = _resolve(schema, reference)
            inlined += 1
            if reference in expanding or inlined > _MAX_INLINED:
                return {"type": target.get("type", "object"), **node}
            return flatten({**target, **node}, (*expanding, reference))
        parts = [
            flatten(part, expanding) for part in node.pop("allOf", ()) if isinstance(part, dict)
        ]
        for definitions in _DEFINITIONS:
            node.pop(definitions, None)
        if "oneOf" in node:
            node["anyOf"] = node.pop("oneOf")
        if not isinstance(node.get("required", []), list):
            # Draft 3 has a boolean here, for which Ollama refuses the whole request.
            del node["required"]
        if "const" in node:
            node["enum"] = [node.pop("const")]
        node = _map_children(node, lambda child: flatten(child, expanding))
        for part in parts:
            node = _intersect(part, node)
        return node

    return flatten(schema, ())


def _resolve(schema: Json, reference: str) -> Json:
    steps = (step.replace("~1", "/").replace("~0", "~") for step in reference.split("/")[1:])
    target = dig(schema, *steps) if reference.startswith("#") else None
    return target if isinstance(target, dict) else {}


def _intersect(left: Json, right: Json) -> Json:
    merged = {**left, **right}
    if "properties" in left and "properties" in right:
        merged["properties"] = {**left["properties"], **right["properties"]}
    if "required" in left and "required" in right:
        merged["required"] = list(dict.fromkeys([*left["required"], *right["required"]]))
    return merged


def _into_description(node: Json, keys: list[str]) -> Json:
    if not keys:
        return node
    notes = ", ".join(f"{key}: {to_json(node[key]).decode()}" for key in keys)
    kept = {key: value for key, value in node.items() if key not in keys}
    return {**kept, "description": f"{node.get('description') or ''} ({notes})".lstrip()}


def _map_children(node: Json, rewrite: Callable[[Json], Json]) -> Json:
    """Rewrite the subschemas only, so that a property named `pattern` or `const` is left alone.

    `true` is rewritten as `{}`, and a property that is `false` goes: servers take neither.
    """

    def child(value: Any) -> Json:
        return rewrite(value if isinstance(value, dict) else {})

    result = dict(node)
    for key, value in node.items():
        if key in ("properties", *_DEFINITIONS) and isinstance(value, dict):
            result[key] = {
                name: child(member) for name, member in value.items() if member is not False
            }
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems", "items") and isinstance(value, list):
            result[key] = [child(member) for member in value]
        elif key == "items" and value is False:
            del result[key]  # It closes a tuple, which `prefixItems` does for a grammar anyway.
        elif key == "items" or (key == "additionalProperties" and isinstance(value, dict)):
            result[key] = child(value)
    return result
