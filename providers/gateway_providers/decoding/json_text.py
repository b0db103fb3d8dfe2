"""JSON as models write it: parsed strictly when whole, and followed while it arrives."""

import json
import math
import re
from typing import Any

from gateway_providers.decoding.cursor import Cursor, Reading, Sink
from gateway_providers.decoding.limits import MAX_DEPTH


class TooDeep(ValueError):
    """A value is nested past `MAX_DEPTH`."""


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError("JSON has no such number")
    return number


# Not strict, in that a string may hold raw newlines and tabs: they can mean only themselves.
_DECODER = json.JSONDecoder(strict=False, parse_float=_finite, parse_constant=_finite)
encode = json.JSONEncoder(ensure_ascii=False).encode

_SPACES = re.compile(r"[ \t\r\n]*")
_SCALAR = re.compile(r'[^\s,"{}\[\]<]*')
_BETWEEN_BRACKETS = re.compile(r'[^"{}\[\]<]*')
_STRING_BODY = re.compile(r'(?:[^"\\]+|\\.){0,4096}', re.DOTALL)
_SOUND_STRING_BODY = re.compile(
    r'(?:[^"\\\ud800-\udfff]+|\\["\\/bfnrt]'
    r"|\\u(?ai:(?!d[89a-f])[0-9a-f]{4}|d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2})){0,4096}"
)
_LONGEST_ESCAPE = len(r"\ud83d\ude00")


def escape(text: str) -> str:
    """Return text as it stands between the quotes of a JSON string."""
    return encode(text)[1:-1]


def check_depth(value: object) -> None:
    """Raise `TooDeep` if a value is nested past the limit."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [each for each in level if isinstance(each, dict | list)]
        if not containers:
            return
        level = [
            x for each in containers for x in (each.values() if isinstance(each, dict) else each)
        ]
    raise TooDeep


def parse_values(text: str) -> list[Any]:
    """Parse any number of JSON values in a row, or raise `ValueError`."""
    values, at = [], 0
    while (spaces := _SPACES.match(text, at)) and spaces.end() < len(text):
        try:
            value, at = _DECODER.raw_decode(text, spaces.end())
        except RecursionError:
            raise TooDeep from None
        check_depth(value)
        values.append(value)
    return values


def parse(text: str) -> Any:
    """Parse exactly one JSON value, or raise `ValueError`."""
    (value,) = parse_values(text)
    return value


def is_json(text: str) -> bool:
    """Tell whether the text is exactly one JSON value."""
    try:
        parse(text)
    except ValueError:
        return False
    return True


def read_string(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """Decode the rest of a string into the sink. False at a bad escape or the end of the text."""
    while True:
        if body := cursor.read(_SOUND_STRING_BODY):
            sink(_DECODER.decode(f'"{body}"') if "\\" in body else body)
        if cursor.text.startswith('"', cursor.at):
            cursor.at += 1
            return True
        if len(cursor.text) - cursor.at < _LONGEST_ESCAPE:
            if not (yield from cursor.more()):
                return False
        elif not body:
            return False


def copy_string(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """Copy the rest of a string, with its closing quote. False if there is none."""
    while True:
        sink(cursor.read(_STRING_BODY))
        following = cursor.text[cursor.at : cursor.at + 2]
        if following.startswith('"'):
            sink(cursor.skip('"'))
            return True
        if following in ("", "\\") and not (yield from cursor.more()):
            sink(cursor.rest())
            return False


def copy_nested(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """Copy until an open bracket is closed. False at the end, or at markup outside strings."""
    depth = 1
    while depth:
        sink(cursor.read(_BETWEEN_BRACKETS))
        character = cursor.text[cursor.at : cursor.at + 1]
        if not character:
            if not (yield from cursor.more()):
                return False
        elif character == "<":
            return False
        else:
            sink(cursor.skip(character))
            if character != '"':
                depth += 1 if character in "{[" else -1
            elif not (yield from copy_string(cursor, sink)):
                return False
    return True


def copy_value(cursor: Cursor, sink: Sink) -> Reading[bool]:
    """Copy one value, judging only where it ends. False if it does not end."""
    opener = yield from cursor.take('"', "{", "[")
    sink(opener)
    if opener:
        return (yield from (copy_string if opener == '"' else copy_nested)(cursor, sink))
    scalar = yield from cursor.run(_SCALAR)
    sink(scalar)
    return bool(scalar) and not cursor.starved
