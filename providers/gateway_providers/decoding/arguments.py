"""From the JSON text of a call's arguments to the object that the model meant."""

import re
from typing import Any

from gateway_providers.decoding import json_text
from gateway_providers.decoding.cursor import join_surrogates
from gateway_providers.decoding.markers import GEMMA_QUOTE
from gateway_providers.decoding.schema import Schema
from gateway_providers.request import Json

_ENVELOPES = frozenset(
    ("arguments", "parameters", "args", "params", "kwargs", "input", "function")
).union(("tool_input", "action_input", "properties"))
_LABELS = frozenset(("name", "type", "id"))
_QUOTE = re.escape(GEMMA_QUOTE)
_QUOTE_BETWEEN_VALUES = re.compile(rf"{_QUOTE} ?[,}}\]]|[:,\[] ?{_QUOTE}")


class MisparsedValue(ValueError):
    """A server's parser has mistaken where a value ends."""


def parse_arguments(text: str, repairs: set[str]) -> Json:
    """Return the one object that the text stands for, or raise `ValueError`."""
    values = json_text.parse_values(join_surrogates(text))
    if len(values) == 1 and isinstance(values[0], str):
        repairs.add("double_encoded_arguments")
        values = json_text.parse_values(values[0])
    if values in ([], [None]):
        repairs.add("empty_arguments")
        return {}
    if len(values) > 1:
        repairs.add("resent_arguments")
    whole: Json = {}
    for value in values:
        # An object that is sent again may have gained members.
        if not isinstance(value, dict) or (value and not whole.items() <= value.items()):
            raise ValueError("not one object")
        whole = value or whole
    return whole


def as_object(text: str) -> Json | None:
    """Return the one object that the text stands for, if there is one."""
    try:
        return parse_arguments(text, set())
    except ValueError:
        return None


def may_vanish(key: str, schema: Schema) -> bool:
    """Tell whether a repair might take this key out of the arguments."""
    is_wrapping = (key in _ENVELOPES or key in _LABELS) and key not in schema.names
    return is_wrapping or GEMMA_QUOTE in key


def unwrap(arguments: Json, tool: str, schema: Schema) -> Json:
    """Take arguments out of an envelope, such as `{"arguments": {...}}`, that is not declared."""
    keys = [key for key, value in arguments.items() if not _is_label(key, value, tool, schema)]
    if len(keys) != 1 or keys[0] in schema.names or not (keys[0] in _ENVELOPES or keys[0] == tool):
        return arguments
    inner = arguments[keys[0]]
    if isinstance(inner, str):
        inner = as_object(inner)
    if not isinstance(inner, dict):
        return arguments
    inner = unwrap(inner, tool, schema)
    return arguments if schema.is_open and schema.names.isdisjoint(inner) else inner


def _is_label(key: str, value: object, tool: str, schema: Schema) -> bool:
    return value == tool if key == "name" else key in _LABELS and key not in schema.names


def strip_gemma_quotes(value: Any, *, is_gemma: bool) -> Any:
    """Remove Gemma 4's string delimiter from the ends of values, or raise `MisparsedValue`.

    Where the model omits the opening one, SGLang leaves the closing one in the value, or in a key
    that it makes of the value's end: https://github.com/sgl-project/sglang/pull/39240
    """
    if isinstance(value, list):
        return [strip_gemma_quotes(each, is_gemma=is_gemma) for each in value]
    if isinstance(value, dict):
        return {
            _unquoted(key, strict=True): strip_gemma_quotes(each, is_gemma=is_gemma)
            for key, each in value.items()
        }
    return _unquoted(value, strict=is_gemma) if isinstance(value, str) else value


def _unquoted(text: str, *, strict: bool) -> str:
    """`strict`: the text cannot be one that is about the delimiter."""
    bare = text.removeprefix(GEMMA_QUOTE).removesuffix(GEMMA_QUOTE)
    if strict and _QUOTE_BETWEEN_VALUES.search(bare):
        raise MisparsedValue
    return text if GEMMA_QUOTE in bare or not (bare or strict) else bare
