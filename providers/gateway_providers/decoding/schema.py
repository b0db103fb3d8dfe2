"""What a JSON Schema says about structure, and the coercion that follows from it.

Types, `required`, `enum`, `const`, properties and items are read, through local references and
combinators. Bounds, patterns and formats are left to the tool. What cannot be read allows anything.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from gateway_providers.decoding.json_text import check_depth, parse
from gateway_providers.decoding.literals import python_to_json
from gateway_providers.request import Json

_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
_ALL_KINDS = frozenset(_KINDS.values())
_MAX_SHAPES = 256  # combinators multiply; past this, a further one is not read


def _kind(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    return _KINDS.get(type(value), "")


def _keyword(node: Json, name: str, kind: type) -> Any:
    value = node.get(name)
    return value if isinstance(value, kind) else kind()


def _allowed_values(node: Json) -> list[Any]:
    return [node["const"]] if "const" in node else list(_keyword(node, "enum", list))


def _own_kinds(node: Json) -> frozenset[str]:
    stated = _keyword(node, "type", list) or [node.get("type")]
    kinds = frozenset(kind for kind in _ALL_KINDS if kind in stated) or _ALL_KINDS
    if "number" in kinds:
        kinds |= {"integer"}
    if node.get("nullable") is True:
        kinds |= {"null"}
    values = _allowed_values(node)
    return kinds & set(map(_kind, values)) if values else kinds


def _child(node: Json, key: str | int) -> object:
    if isinstance(key, str):
        others = True if "patternProperties" in node else node.get("additionalProperties", True)
        return _keyword(node, "properties", dict).get(key, others)
    leading = _keyword(node, "prefixItems", list) or _keyword(node, "items", list)
    return leading[key] if key < len(leading) else node.get("items", True)


@dataclass(slots=True)
class _Shape:
    """One way to fit a schema: nodes that all hold at once, their combinators resolved."""

    kinds: frozenset[str] = _ALL_KINDS
    nodes: tuple[Json, ...] = ()
    children: dict[tuple[int, ...], list["_Shape"]] = field(default_factory=dict)


def _both(left: list[_Shape], right: list[_Shape]) -> list[_Shape]:
    if len(left) > 1 and len(left) * len(right) > _MAX_SHAPES:
        return left
    return [
        _Shape(kinds, tuple({id(node): node for node in a.nodes + b.nodes}.values()))
        for a in left
        for b in right
        if (kinds := a.kinds & b.kinds)
    ]


class Schema:
    """A schema, read only as far as the values given to it lead."""

    def __init__(self, root: Json) -> None:
        self._root = root
        self._shapes_by_node: dict[int, list[_Shape]] = {}
        # Without these, a recursive union would take time exponential in a value's depth.
        # An entry keeps its value alive, so that the id is not reused.
        self._fitted: dict[tuple[int, int], tuple[object, bool]] = {}
        self._coerced: dict[tuple[int, int], tuple[object, object]] = {}
        self._top = self._shapes(root)
        self._nodes = [node for shape in self._top for node in shape.nodes]

    def kinds(self, key: str) -> frozenset[str]:
        """Return the JSON types that a top-level member may have: all, if it is unknown."""
        members = (member for shape in self._top for member in self._below(shape, key))
        return frozenset().union(*(member.kinds for member in members)) or _ALL_KINDS

    @cached_property
    def names(self) -> frozenset[str]:
        """The top-level members that are declared."""
        return frozenset(key for node in self._nodes for key in _keyword(node, "properties", dict))

    @property
    def is_open(self) -> bool:
        """Whether members that are not declared are invited, or nothing is said of any."""
        return not any("properties" in node for node in self._nodes) or any(
            node.get("additionalProperties", False) is not False or "patternProperties" in node
            for node in self._nodes
        )

    def fits(self, value: object) -> bool:
        """Tell whether a value has the schema's structure."""
        return self._fits(value, self._top)

    def coerce(self, arguments: Json) -> Json:
        """Convert values of the wrong type. A string that may be a string is never changed."""
        coerced: Json = self._coerce(arguments, self._top)
        if coerced is arguments:
            return arguments
        check_depth(coerced)
        return {
            key: value if isinstance(value, str) and "string" in self.kinds(key) else coerced[key]
            for key, value in arguments.items()
        }

    def _shapes(self, node: object) -> list[_Shape]:
        if not isinstance(node, dict):
            return [] if node is False else [_Shape()]
        if id(node) not in self._shapes_by_node:
            self._shapes_by_node[id(node)] = [_Shape()]  # what a circular reference finds
            shapes = [_Shape(_own_kinds(node), (node,))]
            if reference := _keyword(node, "$ref", str):
                shapes = _both(shapes, self._shapes(self._resolve(reference)))
            for part in _keyword(node, "allOf", list):
                shapes = _both(shapes, self._shapes(part))
            for name in ("anyOf", "oneOf"):
                if options := _keyword(node, name, list):
                    shapes = _both(shapes, [s for option in options for s in self._shapes(option)])
            self._shapes_by_node[id(node)] = shapes
        return self._shapes_by_node[id(node)]

    def _resolve(self, reference: str) -> object:
        base, *steps = unquote(reference).split("/")
        node: object = self._root if base == "#" else None
        for step in steps:
            if isinstance(node, list):
                node = {str(position): each for position, each in enumerate(node)}
            key = step.replace("~1", "/").replace("~0", "~")
            node = node.get(key) if isinstance(node, dict) else None
        return node

    def _below(self, shape: _Shape, key: str | int) -> list[_Shape]:
        nodes = [child for node in shape.nodes if (child := _child(node, key)) is not True]
        if len(nodes) <= 1:
            return self._shapes(nodes[0]) if nodes else _ANYTHING
        identity = tuple(map(id, nodes))
        if identity not in shape.children:
            shapes = _ANYTHING
            for node in nodes:
                shapes = _both(shapes, self._shapes(node))
            shape.children[identity] = shapes
        return shape.children[identity]

    @staticmethod
    def _has_required(value: Json, shape: _Shape) -> bool:
        required = (key for node in shape.nodes for key in _keyword(node, "required", list))
        return all(key in value for key in required if isinstance(key, str))

    def _fits(self, value: object, shapes: list[_Shape]) -> bool:
        if shapes is _ANYTHING:
            return True
        if not isinstance(value, dict | list):
            return any(self._fits_itself(value, shape) for shape in shapes)
        identity = id(value), id(shapes)
        if identity not in self._fitted:
            self._fitted[identity] = value, False
            for shape in shapes:
                if self._fits_itself(value, shape) and self._members_fit(value, shape):
                    self._fitted[identity] = value, True
                    break
        return self._fitted[identity][1]

    def _fits_itself(self, value: object, shape: _Shape) -> bool:
        kind = _kind(value)
        if kind not in shape.kinds:
            return False
        for node in shape.nodes:
            allowed = _allowed_values(node)
            if allowed and not any(each == value and _kind(each) == kind for each in allowed):
                return False
        return not isinstance(value, dict) or self._has_required(value, shape)

    def _members_fit(self, value: Json | list[Any], shape: _Shape) -> bool:
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return all(self._fits(member, self._below(shape, key)) for key, member in members)

    def _coerce(self, value: Any, shapes: list[_Shape]) -> Any:
        if self._fits(value, shapes):
            return value
        identity = id(value), id(shapes)
        if identity not in self._coerced:
            self._coerced[identity] = value, self._convert(value, shapes)
        return self._coerced[identity][1]

    def _convert(self, value: Any, shapes: list[_Shape]) -> Any:
        kinds = {kind for shape in shapes for kind in shape.kinds}
        if _kind(value) not in kinds:
            value = _retyped(value, kinds)
        if not isinstance(value, dict | list):
            return value
        fitting = (shape for shape in shapes if _kind(value) in shape.kinds)
        attempts = [self._convert_members(value, shape) for shape in fitting]
        if len(attempts) == 1:
            return attempts[0]
        return next((attempt for attempt in attempts if self._fits(attempt, shapes)), value)

    def _convert_members(self, value: Json | list[Any], shape: _Shape) -> object:
        if isinstance(value, dict):
            return {key: self._coerce(each, self._below(shape, key)) for key, each in value.items()}
        return [self._coerce(each, self._below(shape, at)) for at, each in enumerate(value)]


_ANYTHING = [_Shape()]


def _retyped(value: object, kinds: set[str]) -> object:
    """Return the value as one of the kinds where that loses nothing, else as it is."""
    if type(value) is int and "string" in kinds:
        return str(value)
    if isinstance(value, str):
        for notation in (str, python_to_json):
            try:
                parsed = parse(notation(value))
            except ValueError:
                continue
            return parsed if _kind(parsed) in kinds else value
    return value


def fits_schema(value: object, schema: Json) -> bool:
    """Tell whether a parsed JSON value has the types, members and constants of a schema."""
    try:
        return Schema(schema).fits(value)
    except RecursionError:
        return False
