"""JSON Schemas rewritten so that they survive a server. Results are shared: do not change them."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from pydantic_core import from_json, to_json

from gateway_providers.json_values import dig
from gateway_providers.request import Json

_DEFINITIONS = ("$defs", "definitions")

_MAX_INLINED = 2_000
"""References inlined in one schema. Shared definitions could otherwise multiply without end."""

# llama.cpp refuses a grammar whose repetitions, multiplied through nesting, pass 2,000.
_MAX_REPETITIONS = 40
_REPETITIONS = ("minLength", "maxLength", "minItems", "maxItems")
# It also needs both anchors, and knows few escapes and no lookarounds or lazy quantifiers.
_UNSUPPORTED_IN_PATTERN = r"\\|\(\?|[*+?}]\?|\{[\d,]*\d{3}"

_LOST_BY_OLLAMA = (
    *_REPETITIONS,
    *("default", "format", "pattern", "multipleOf", "additionalProperties"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
)


def for_grammar(schema: Json) -> Json:
    """Move the constraints that llama.cpp cannot compile into descriptions."""
    return _cached(_for_grammar, to_json(schema))


def for_ollama(schema: Json) -> Json:
    """Say the same with only the keywords that Ollama's tool struct keeps."""
    return _cached(_for_ollama, to_json(schema))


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
        return _map_children(_into_description(node, large), relax)

    return relax(schema)


def _for_ollama(schema: Json) -> Json:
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
        lost = [key for key in _LOST_BY_OLLAMA if node.get(key) is not None]
        if isinstance(node.get("additionalProperties"), bool):
            lost.remove("additionalProperties")
        return _into_description(node, lost)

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
    """Rewrite the subschemas only, so that a property named `pattern` or `const` is left alone."""

    def child(value: Any) -> Json:
        return rewrite(value) if isinstance(value, dict) else {}

    result = dict(node)
    for key, value in node.items():
        if key in ("properties", *_DEFINITIONS) and isinstance(value, dict):
            result[key] = {name: child(member) for name, member in value.items()}
        elif key in ("anyOf", "oneOf", "allOf", "prefixItems") and isinstance(value, list):
            result[key] = [child(member) for member in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            result[key] = child(value)
    return result
