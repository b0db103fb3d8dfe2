"""JSON for the wire."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic_core import PydanticSerializationError, to_json


def encode(value: object) -> bytes:
    """Return compact UTF-8 JSON."""
    try:
        return to_json(value)
    except PydanticSerializationError:
        # A lone surrogate, as in an undecodable file name, must not end a conversation.
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def merge(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `extra` over `base` key by key, so that one nested key does not erase the others."""
    merged = dict(base)
    for key, value in extra.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged
