"""Calls written as `{"name": ..., "arguments": ...}`, alone or in a list, in either kind of quotes.

After a marker, an object that names a bound tool is a call, if only a broken one. Without a
marker it must be exactly a call, and any other JSON streams as text.
"""

import re

from gateway_providers.decoding import json_text, literals
from gateway_providers.decoding.cursor import Reading, discard
from gateway_providers.decoding.scan import Body, Scan
from gateway_providers.decoding.syntaxes import pythonic

_NAME_KEYS = ("name", "function", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_IGNORED_KEYS = ("type", "id", "tool_call_id")
_WORD = re.compile(r"""(["'])[^\s"'\\]{0,256}\1""")
_WORD_BEGUN = re.compile(r"""(?:["'][^\s"'\\]{0,256})?""")
_LOOSE_NAME = re.compile(r"""\bname["']?\s*[:=]\s*["']?([\w.-]+)""")


class _CallObject:
    """Reads one object, on from its opening brace."""

    def __init__(self, scan: Scan, *, marked: bool) -> None:
        self._scan = scan
        self._cursor = scan.cursor
        self._marked = marked
        self._name = ""
        self._is_python = self._has_arguments = self._begun = False
        self._early_arguments: list[str] = []

    def read(self) -> Reading[bool]:
        """Tell whether it was a call to a bound tool."""
        cursor, scan = self._cursor, self._scan
        yield from cursor.spaces()
        self._is_python = bool((yield from cursor.sees("'")))
        separator = ","
        while separator == ",":
            separator = ""
            if (yield from self._read_member()):
                self._begin_if_known()
                yield from cursor.spaces()
                separator = yield from cursor.take(",", "}")
        if separator:
            self._end()
        elif cursor.starved and not self._name:
            return False
        else:
            yield from self._read_misshapen()
        is_call = not scan.passing
        if self._marked or self._name:  # anything else is prose, even beside a call
            scan.commit()
        return is_call

    def _read_word(self) -> Reading[str]:
        """Read a short string without spaces, with the whitespace around it; else return ""."""
        yield from self._cursor.spaces()
        word = self._cursor.skip((yield from self._cursor.look(_WORD, _WORD_BEGUN)))
        yield from self._cursor.spaces()
        return word[1:-1]

    def _read_member(self) -> Reading[bool]:
        """Read a key and its value. False at one that no call has."""
        cursor, binds = self._cursor, self._scan.toolbox.binds
        key = yield from self._read_word()
        if not key or not (yield from cursor.take(":")):
            return False
        yield from cursor.spaces()
        if key in _NAME_KEYS and not self._name:
            self._name = yield from self._read_word()
            return binds(self._name)
        if key in _IGNORED_KEYS:
            is_nested = yield from cursor.sees("{", "[")
            return not is_nested and (yield from json_text.copy_value(cursor, discard))
        if self._is_keyed_by_name(key):
            self._name = key
        elif key not in _ARGUMENT_KEYS:
            return False
        return not self._has_arguments and (yield from self._read_arguments())

    def _is_keyed_by_name(self, key: str) -> bool:
        """Apertus writes `{"f": {...}}`."""
        is_first = not (self._name or self._has_arguments or key in _ARGUMENT_KEYS)
        return self._marked and is_first and self._scan.toolbox.binds(key)

    def _read_arguments(self) -> Reading[bool]:
        cursor = self._cursor
        start = yield from cursor.sees("{", "{'", '"', "'")
        if not (start or self._marked):
            return False
        self._has_arguments = True
        self._begin_if_known()
        write = self._scan.write if self._begun else self._early_arguments.append
        self._is_python = bool(start) and (self._is_python or start == "{'")
        copy = literals.translate_value if self._is_python else json_text.copy_value
        return (yield from copy(cursor, write))

    def _begin_if_known(self) -> None:
        if self._name and not self._begun and (self._marked or self._has_arguments):
            self._begun = True
            self._scan.begin(self._name)
            self._scan.write("".join(self._early_arguments))

    def _end(self) -> None:
        if not self._begun:
            self._scan.decline()
        elif not self._has_arguments:
            self._scan.write("{}")

    def _read_misshapen(self) -> Reading[None]:
        """Read the rest of an object that is no proper call."""
        cursor, scan = self._cursor, self._scan
        if self._begun:
            scan.fail()
            yield from json_text.copy_nested(cursor, discard)
        elif self._marked and not self._name:
            yield from self._skip_rest()
            loose = _LOOSE_NAME.search(cursor.tape())
            if loose and scan.toolbox.binds(loose[1]):
                scan.open(loose[1]).source = []
                scan.fail()
            else:
                scan.decline()
        elif cursor.starved and scan.toolbox.binds(self._name):
            scan.begin(self._name)
            scan.fail()
        else:
            scan.decline()
            yield from self._skip_rest()

    def _skip_rest(self) -> Reading[None]:
        if self._is_python:
            yield from self._cursor.take(",")
            yield from literals.translate(self._cursor, discard, "{")
        else:
            yield from json_text.copy_nested(self._cursor, discard)


def _read_row(scan: Scan, *, marked: bool) -> Reading[None]:
    """Read objects that follow one another, on from the first one's opening brace."""
    cursor = scan.cursor
    has_calls = marked
    while True:
        has_calls |= yield from _CallObject(scan, marked=marked).read()
        if cursor.starved or scan.passing or not has_calls:
            return
        yield from cursor.spaces()
        if not (yield from cursor.sees(";", "{", ",{", ", {", ",\n{")):
            return
        yield from _read_separator(scan)
        if not (yield from cursor.take("{")):
            return


def _read_list(scan: Scan, *, marked: bool) -> Reading[None]:
    """Read on from a list's opening bracket."""
    cursor = scan.cursor
    has_calls = marked
    while (yield from cursor.take("{")):
        has_calls |= yield from _CallObject(scan, marked=marked).read()
        if cursor.starved or not has_calls:
            break
        yield from cursor.spaces()
        yield from _read_separator(scan)
    if cursor.starved:
        return
    if has_calls:
        yield from scan.close_group("]")
    else:
        scan.decline()
        yield from json_text.copy_nested(cursor, discard)


def _read_separator(scan: Scan) -> Reading[None]:
    if (yield from scan.cursor.take(",", ";")):
        scan.commit()
        yield from scan.cursor.spaces()


def _read_calls(scan: Scan, *, marked: bool) -> Reading[None]:
    cursor = scan.cursor
    bracket = yield from cursor.take("{", "[")
    yield from cursor.spaces()
    if bracket == "{":
        yield from _read_row(scan, marked=marked)
    elif bracket and (yield from cursor.sees("{", '"', "]")):
        yield from _read_list(scan, marked=marked)
    elif bracket:
        scan.syntax = scan.syntax if marked else "pythonic"
        yield from pythonic.read_list(scan, (), marked=marked)


def _read_marked(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    fenced = yield from scan.cursor.take("```json", "```")
    yield from scan.cursor.spaces()
    yield from _read_calls(scan, marked=True)
    if not scan.is_undecided():
        if fenced:
            yield from scan.close_group("```")
        if closers:
            yield from scan.close(*closers)


def _read_exact(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    yield from _read_calls(scan, marked=False)
    if scan.call:
        yield from scan.close_group(*closers)


def _read_open_list(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    return _read_list(scan, marked=True)


OBJECTS = Body(("{", "[", "```"), _read_marked)
EXACT_OBJECTS = Body(("{", "["), _read_exact)
OPEN_LIST = Body(("{",), _read_open_list)
"""For an opener that ends in the list's bracket."""
