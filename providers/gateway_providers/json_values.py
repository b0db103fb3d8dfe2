"""Lenient reading of a server's JSON: a value of the wrong shape counts as absent."""

from typing import Any

from gateway_providers.request import Json


def objects(value: object) -> list[Json]:
    """Return the JSON objects in a list; nothing if it is no list."""
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []


def dig(value: object, *keys: str) -> Any:
    """Follow keys through nested JSON objects. None as soon as one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(value: object) -> int | None:
    """Return a JSON value if it is a count."""
    return value if type(value) is int and value >= 0 else None


def seconds(timings: object, per_second: float, **fields: str) -> dict[str, float]:
    """Read each of `fields` that is a duration, in a unit of which `per_second` make a second."""
    found = {name: dig(timings, key) for name, key in fields.items()}
    return {
        name: value / per_second
        for name, value in found.items()
        if type(value) in (int, float) and value >= 0
    }
