"""Calls with a tag for each argument: Qwen's XML, GLM, and the many spellings of `<invoke>`.

Values are not escaped, so a closing tag ends one only if it closes nothing inside the value and
the call goes on after it. Most are untyped too: each is written as a string for the schema.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway_providers.decoding import json_text
from gateway_providers.decoding.cursor import Reading, Sink, discard
from gateway_providers.decoding.reasons import AMBIGUOUS
from gateway_providers.decoding.scan import Body, Scan

_FUNCTION = "<function="
_NAME_ATTRIBUTE = (
    r"""\s+name=["']?(?P<key>[^"'<>]{1,256})["']?(?:\s+string="(?P<kind>true|false)")?\s*"""
)
_STRING_KINDS = ("true", "string")
_OTHER_ATTRIBUTES = re.compile(r"[^<>\n]*")


@dataclass(frozen=True, slots=True)
class _Tags:
    """An argument is `argument`, a header, `header_end`, the value, and `value_end`."""

    argument: str
    header: str
    header_end: str
    value_start: str
    value_end: str
    call_end: str
    own_lines: bool = False
    """A line break on either side of a value is not part of it."""
    cdata: bool = False
    """A string may be in a CDATA section."""

    def read_arguments(self, scan: Scan) -> Reading[None]:
        """Read a begun call to its end."""
        cursor = scan.cursor
        keys: set[str] = set()
        if scan.call:
            scan.call.value_closer = self.value_end
        scan.write("{")
        tag = yield from self._read_tag(scan)
        while tag == self.argument:
            pieces: list[str] = []
            ended = cursor.skip((yield from cursor.until((self.header_end,), pieces.append)))
            header = re.fullmatch(self.header, "".join(pieces))
            if not ended or not header:
                break
            key = header["key"].strip()
            if key in keys:
                scan.fail(AMBIGUOUS)
            scan.write(f"{', ' if keys else ''}{json_text.encode(key)}: ")
            keys.add(key)
            tag = yield from self._read_value(scan, key, header.groupdict().get("kind"))
        if tag == self.call_end:
            scan.write("}")
        else:
            scan.fail()
            cursor.skip((yield from cursor.until((self.call_end,), discard)))
        scan.commit()

    def _read_tag(self, scan: Scan) -> Reading[str]:
        yield from scan.cursor.spaces()
        return (yield from scan.cursor.take(self.argument, self.call_end))

    def _read_value(self, scan: Scan, key: str, kind: str | None) -> Reading[str]:
        """Read a value, and return the tag after it; "" if there is none."""
        line_break = "\n"
        if self.own_lines:
            line_break = (yield from scan.cursor.take("\r\n", "\n")) or line_break
        if kind and kind not in _STRING_KINDS:
            return (yield from self._read_json(scan))
        if not kind and (yield from self._read_null(scan, key, line_break)):
            return (yield from self._read_tag(scan))
        scan.write('"')
        if self.cdata and (yield from scan.cursor.take("<![CDATA[")):
            ends = ("]]>" + self.value_end,)
            scan.cursor.skip((yield from scan.cursor.until(ends, scan.write_escaped)))
            tag = yield from self._read_tag(scan)
        else:
            tag = yield from self._copy_value(scan, line_break, scan.write_escaped)
        scan.write('"' if tag else "")
        return tag

    def _read_json(self, scan: Scan) -> Reading[str]:
        pieces: list[str] = []
        tag = yield from self._copy_value(scan, "\n", pieces.append)
        text = "".join(pieces)
        if tag:
            scan.write(text if json_text.is_json(text) else json_text.encode(text))
        return tag

    def _read_null(self, scan: Scan, key: str, line_break: str) -> Reading[bool]:
        """An optional string has no other way to be null than to say so."""
        kinds = scan.kinds(key)
        if "null" not in kinds or "object" in kinds:
            return False
        ends = (self.value_end, line_break + self.value_end)
        found = yield from scan.cursor.take(*(w + end for w in ("null", "None") for end in ends))
        scan.write("null" if found else "")
        return bool(found)

    def _copy_value(self, scan: Scan, line_break: str, sink: Sink) -> Reading[str]:
        """Copy a value, and return the tag after it; "" if there is none."""
        cursor, start, end = scan.cursor, self.value_start, self.value_end
        nested = mentioned = 0  # opening tags where a call would have them, and in running text
        markers = (start, "\n" + start, ">" + start, end, line_break + end)
        while marker := cursor.skip((yield from cursor.until(markers, sink))):
            if marker == start:
                mentioned += 1
            elif marker.endswith(start):
                nested += 1
            elif marker == end and mentioned:
                mentioned -= 1
            elif nested:
                nested, mentioned = nested - 1, 0
            else:
                spaces = yield from cursor.spaces()
                if tag := (yield from cursor.take(self.argument, self.call_end)):
                    sink("" if self.own_lines else marker.removesuffix(end))
                    return tag
                marker += spaces
            sink(marker)
        return ""


@dataclass(frozen=True, slots=True)
class Element:
    """A call as an element with the tool's name in an attribute, which `start` leads up to."""

    start: str
    header_end: str
    content_starts: tuple[str, ...]
    read_arguments: Callable[[Scan], Reading[None]]

    def body(self) -> Body:
        """Return the body that is any number of these."""
        return Body((self.start,), self._read)

    def _read(self, scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
        cursor = scan.cursor
        while (yield from cursor.take(self.start)):
            yield from cursor.take('"', "'")
            name = yield from scan.name()
            yield from cursor.run(_OTHER_ATTRIBUTES)
            if not (yield from cursor.take(self.header_end)):
                return
            yield from cursor.spaces()
            # With no marker around it, the element may be other XML, or a word in a sentence.
            if not ((yield from cursor.sees(*self.content_starts)) or closers or cursor.starved):
                return
            scan.begin(name, translated=True)
            yield from self.read_arguments(scan)
            yield from cursor.spaces()
        yield from scan.close_group(*closers)


def _elements(start: str, tags: _Tags) -> Body:
    content_starts = tags.argument, tags.call_end
    return Element(start, tags.header_end, content_starts, tags.read_arguments).body()


def _xml(call: str, argument: str, *, cdata: bool = False) -> Body:
    """Return the body `<call name="f"><argument name="k">v</argument></call>`."""
    start, ends = f"<{argument}", (f"</{argument}>", f"</{call}>")
    return _elements(
        f"<{call} name=", _Tags(start, _NAME_ATTRIBUTE, ">", start, *ends, cdata=cdata)
    )


_QWEN = _Tags(
    "<parameter=", r"(?P<key>[^<\n]+)", ">", "<parameter=", "</parameter>", "</function>", True
)
_GLM = _Tags(
    "<arg_key>",
    r"(?P<key>[^<]+)</arg_key>\s*",
    "<arg_value>",
    "<arg_value>",
    "</arg_value>",
    "</tool_call>",
)
_KIMI_K3 = _Tags(
    "<|open|>argument",
    r' key="(?P<key>[^"]{1,256})"(?: type="(?P<kind>\w+)")?',
    "<|sep|>",
    "<|open|>argument",
    "<|close|>argument<|sep|>",
    "<|close|>call<|sep|>",
)


def _read_function(scan: Scan, *, wrapped: bool) -> Reading[None]:
    cursor = scan.cursor
    name = yield from scan.name()
    if not (yield from cursor.take(">")):
        if not cursor.starved or scan.toolbox.binds(name):
            scan.begin_if_named(name)
        return
    yield from cursor.spaces()
    start = yield from cursor.sees("{", _QWEN.argument, _QWEN.call_end)
    if start == "{":  # Llama 3.1's form for custom tools
        scan.begin(name)
        yield from scan.json_arguments()
        yield from scan.close(_QWEN.call_end)
    elif start or wrapped or cursor.starved:
        scan.begin(name, translated=True)
        yield from _QWEN.read_arguments(scan)


def _read_functions(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    """Read Qwen's `<function=...>` blocks."""
    while (yield from scan.cursor.take(_FUNCTION)):
        yield from _read_function(scan, wrapped=bool(closers))
        if scan.is_undecided() or not closers:
            return
        yield from scan.cursor.spaces()
    if scan.cursor.starved and scan.cut and not (yield from scan.cursor.sees("<f")):
        scan.fail()
    yield from scan.close_group(*closers)


def _read_glm(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    """Read a name and its `<arg_key>` and `<arg_value>` pairs."""
    name = yield from scan.name()
    yield from scan.cursor.take("<tool_sep>")  # Hunyuan 3
    yield from scan.cursor.spaces()
    start = yield from scan.cursor.sees(_GLM.argument, *closers, "{", "(")
    if name and start:
        scan.begin(name, translated=True)
        yield from _GLM.read_arguments(scan)
    else:
        scan.begin_if_named(name)


QWEN = Body((_FUNCTION,), _read_functions)
GLM = Body((), _read_glm)
INVOKE = _xml("invoke", "parameter")
DSML = _xml("｜DSML｜invoke", "｜DSML｜parameter")
SPACED_DSML = _xml("｜DSML｜ invoke", "｜DSML｜ parameter")  # DeepSeek V4.1
MINICPM = _xml("function", "param", cdata=True)
KIMI_K3 = _elements("<|open|>call tool=", _KIMI_K3)
