"""Calls written as `{"name": ..., "arguments": ...}`: Hermes, Llama, Mistral and LM Studio."""

import re

from gateway_providers.decoding import json_text
from gateway_providers.decoding.cursor import Cursor, Reading, discard
from gateway_providers.decoding.scan import Scan, Syntax
from gateway_providers.decoding.syntaxes import pythonic

_NAME_KEYS = ("name", "function")
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_IGNORED_KEYS = ("type", "id")
_WORD = re.compile(r'"[^\s"\\]{0,256}"')
_WORD_BEGUN = re.compile(r'(?:"[^\s"\\]{0,256})?')
_LOOSE_NAME = re.compile(r"""\bname["']?\s*[:=]\s*["']?([\w.-]+)""")


def _word(cursor: Cursor) -> Reading[str]:
    """Read a short string without spaces, with the whitespace around it; else return ""."""
    yield from cursor.spaces()
    word = cursor.skip((yield from cursor.look(_WORD, _WORD_BEGUN)))
    yield from cursor.spaces()
    return word[1:-1]


def _read_object(scan: Scan, *, marked: bool) -> Reading[bool]:
    """Read on from an object's opening brace; tell whether it was a call to a bound tool."""
    cursor = scan.cursor
    name, begun, has_arguments, separator = "", False, False, ","
    early: list[str] = []
    while separator == ",":
        separator = ""
        key = yield from _word(cursor)
        if not key or not (yield from cursor.take(":")):
            break
        yield from cursor.spaces()
        if key in _NAME_KEYS and not name:
            name = yield from _word(cursor)
            if not scan.toolbox.binds(name):
                break
            if not marked and (yield from scan.is_in_sentence()):
                break
        elif key in _ARGUMENT_KEYS and not has_arguments:
            if not marked and not (yield from cursor.sees("{", '"')):
                break
            has_arguments = True
            if name and not begun:
                scan.begin(name)
                begun = True
            if not (yield from json_text.copy_value(cursor, scan.write if begun else early.append)):
                break
        elif (
            key not in _IGNORED_KEYS
            or (yield from cursor.sees("{", "["))
            or not (yield from json_text.copy_value(cursor, discard))
        ):
            break
        if name and not begun and (marked or has_arguments):
            scan.begin(name)
            scan.write("".join(early))
            begun = True
        yield from cursor.spaces()
        separator = yield from cursor.take(",", "}")
    if begun and separator:
        if not has_arguments:
            scan.write("{}")
    elif begun:
        scan.fail()
        yield from json_text.copy_nested(cursor, discard)
    elif separator:
        scan.decline()
    elif cursor.starved and not name:
        return False
    else:
        yield from _read_misshapen(scan, name, marked=marked)
    is_call = not scan.passing
    scan.describe_loaded()
    return is_call


def _read_misshapen(scan: Scan, name: str, *, marked: bool) -> Reading[None]:
    """Read the rest of an object that is no proper call: a broken one, if it names a bound tool."""
    cursor = scan.cursor
    if marked and not name:
        yield from json_text.copy_nested(cursor, discard)
        loose = _LOOSE_NAME.search(cursor.tape())
        if loose and scan.toolbox.binds(loose[1]):
            scan.open(loose[1]).source = []
            scan.fail()
        else:
            scan.decline()
    elif cursor.starved and scan.toolbox.binds(name):
        scan.begin(name)
        scan.fail()
    else:
        scan.decline()
        yield from json_text.copy_nested(cursor, discard)


def _read_objects(scan: Scan, opener: str, *, marked: bool) -> Reading[None]:
    """Read on from the bracket that opens a list of calls, or the first of several in a row."""
    cursor = scan.cursor
    listed = opener == "["
    yield from cursor.spaces()
    more = not listed or (yield from cursor.take("{"))
    has_calls = marked
    while more:
        has_calls |= yield from _read_object(scan, marked=marked)
        if cursor.starved or not has_calls:
            break
        yield from cursor.spaces()
        if not listed and not (yield from cursor.sees(";", "{", ",{", ", {", ",\n{")):
            return
        if (yield from cursor.take(",", ";")):
            scan.describe_loaded()
            yield from cursor.spaces()
        more = yield from cursor.take("{")
    if not listed or cursor.starved:
        return
    if has_calls:
        yield from scan.close_group("]")
    else:
        scan.decline()
        yield from json_text.copy_nested(cursor, discard)


def read_unmarked(scan: Scan, opener: str) -> Reading[None]:
    """Read calls that no marker announces. Other JSON streams as text."""
    return _read_objects(scan, opener, marked=False)


def read_wrapped(scan: Scan, closer: str) -> Reading[None]:
    """Read the calls between two markers."""
    cursor = scan.cursor
    yield from cursor.spaces()
    fenced = yield from cursor.take("```json", "```")
    yield from cursor.spaces()
    if opener := (yield from cursor.take("{", "[")):
        yield from _read_objects(scan, opener, marked=True)
        if not scan.is_undecided():
            if fenced:
                yield from scan.close_group("```")
            yield from scan.close(closer)


def _read_lm_studio(scan: Scan, opener: str) -> Reading[None]:
    return read_wrapped(scan, "[END_TOOL_REQUEST]")


def _read_tools(scan: Scan, opener: str) -> Reading[None]:
    """Qwen2.5-Coder borrows the tag that lists its tools, so only an exact call counts."""
    yield from scan.cursor.spaces()
    if bracket := (yield from scan.cursor.take("{")):
        yield from read_unmarked(scan, bracket)
    if scan.call:
        yield from scan.close_group("</tools>")


def _read_llama(scan: Scan, opener: str) -> Reading[None]:
    cursor = scan.cursor
    yield from cursor.spaces()
    bracket = yield from cursor.take("{", "[")
    yield from cursor.spaces()
    if bracket == "[" and not (yield from cursor.sees("{")):
        yield from pythonic.read_list(scan, marked=True)
    elif bracket:
        yield from _read_objects(scan, bracket, marked=True)


def _read_mistral(scan: Scan, opener: str) -> Reading[None]:
    cursor = scan.cursor
    yield from cursor.spaces()
    if bracket := (yield from cursor.take("{", "[")):
        yield from _read_objects(scan, bracket, marked=True)
        return
    name, call_id = (yield from scan.name()), None
    if (yield from cursor.take("[CALL_ID]")):
        call_id = yield from scan.name()
    if (yield from cursor.take("[ARGS]")) or (yield from cursor.sees("{")):
        scan.begin(name, call_id)
        yield from scan.json_arguments()
        if (yield from cursor.sees(*'}],"')):
            scan.fail()
        scan.describe_loaded()
    else:
        scan.begin_if_named(name)


LLAMA = Syntax("llama", ("<|python_tag|>",), _read_llama)
LM_STUDIO = Syntax("lmstudio", ("[TOOL_REQUEST]",), _read_lm_studio)
MISTRAL = Syntax("mistral", ("[TOOL_CALLS]",), _read_mistral)
QWEN_CODER = Syntax("hermes", ("<tools>",), _read_tools)
