"""MiniMax M3's arguments: nested elements named for their keys, each tag after a special token.

A list's members are `<item>` elements. Values are untyped, so each is written as a string.
"""

import re

from gateway_providers.decoding import json_text
from gateway_providers.decoding.cursor import Reading, discard
from gateway_providers.decoding.scan import Scan
from gateway_providers.decoding.syntaxes.tagged import Element

PREFIX = "]<]minimax[>["
_OPEN, _CLOSE = f"{PREFIX}<", f"{PREFIX}</"
_ITEM, _END = f"{_OPEN}item>", f"{_CLOSE}invoke>"
_TAG_NAME = re.compile(r"[^<>\n]*")


def _read_tag(scan: Scan) -> Reading[tuple[str, str]]:
    """Return `_OPEN` or `_CLOSE` and the tag's name, or two empty strings."""
    cursor = scan.cursor
    yield from cursor.spaces()
    if kind := (yield from cursor.take(_OPEN, _CLOSE)):
        name = yield from cursor.run(_TAG_NAME)
        if (yield from cursor.take(">")):
            return kind, name
    return "", ""


def _read_leaf(scan: Scan, key: str, kinds: frozenset[str]) -> Reading[bool]:
    if "string" not in kinds and (yield from scan.cursor.sees(_CLOSE)):
        scan.write("[]" if "array" in kinds else "{}" if "object" in kinds else '""')
    else:
        scan.write('"')
        ended = yield from scan.cursor.until((PREFIX,), scan.write_escaped)
        scan.write('"' if ended else "")
    return (yield from _read_tag(scan)) == (_CLOSE, key)


def _read_members(scan: Scan) -> Reading[bool]:
    parents, comma = [("invoke", "}")], ""  # each open element, and the bracket that closes it
    scan.write("{")
    while parents:
        kind, key = yield from _read_tag(scan)
        if kind != _OPEN:
            parent, bracket = parents.pop()
            if (kind, key) != (_CLOSE, parent):
                return False
            scan.write(bracket)
            comma = ", "
            continue
        scan.write(comma if parents[-1][1] == "]" else f"{comma}{json_text.encode(key)}: ")
        child = yield from scan.cursor.sees(_OPEN, _ITEM, _CLOSE)
        if child in (_OPEN, _ITEM):
            opener, closer = "[]" if child == _ITEM else "{}"
            scan.write(opener)
            parents.append((key, closer))
            comma = ""
        elif (yield from _read_leaf(scan, key, scan.kinds(key if len(parents) == 1 else ""))):
            comma = ", "
        else:
            return False
    return True


def _read_arguments(scan: Scan) -> Reading[None]:
    if not (yield from _read_members(scan)):
        scan.fail()
        scan.cursor.skip((yield from scan.cursor.until((_END,), discard)))
    scan.commit()


INVOKE = Element(f"{_OPEN}invoke name=", ">", (_OPEN,), _read_arguments).body()
