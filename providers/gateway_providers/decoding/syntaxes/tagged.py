"""Calls with a tag for each argument: Qwen's XML, GLM, DeepSeek's DSML and MiniMax.

Values are not escaped, so a closing tag ends one only if it closes nothing inside the value and
the call goes on after it. They are untyped too: each is written as a string for the schema.
"""

import re
from dataclasses import dataclass

from gateway_providers.decoding import json_text
from gateway_providers.decoding.call import AMBIGUOUS
from gateway_providers.decoding.cursor import Reading, Sink, discard
from gateway_providers.decoding.scan import Scan, Syntax

FUNCTION = "<function="
_ATTRIBUTES = (
    r"""\s+name=["']?(?P<key>[^"'<>]{1,256})["']?(?:\s+string="(?P<string>true|false)")?\s*"""
)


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

    def read_arguments(self, scan: Scan) -> Reading[None]:
        """Read a begun call to its end."""
        cursor = scan.cursor
        keys: set[str] = set()
        if scan.call:
            scan.recovered[-1].value_closer = self.value_end
        scan.write("{")
        yield from cursor.spaces()
        tag = yield from cursor.take(self.argument, self.call_end)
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
            tag = yield from self._read_value(scan, key, header.groupdict().get("string"))
        if tag == self.call_end:
            scan.write("}")
        else:
            scan.fail()
            cursor.skip((yield from cursor.until((self.call_end,), discard)))
        scan.describe_loaded()

    def _read_value(self, scan: Scan, key: str, is_string: str | None) -> Reading[str]:
        line_break = "\n"
        if self.own_lines:
            line_break = (yield from scan.cursor.take("\r\n", "\n")) or line_break
        if is_string == "false":
            pieces: list[str] = []
            tag = yield from self._copy_value(scan, line_break, pieces.append)
            text = "".join(pieces)
            try:
                json_text.parse(text)
            except ValueError:
                text = json_text.encode(text)
            scan.write(text if tag else "")
            return tag
        kinds = scan.call.schema.kinds(key) if scan.call else frozenset()
        if is_string is None and "null" in kinds and "object" not in kinds:
            # An optional string has no other way to be null.
            ends = (self.value_end, line_break + self.value_end)
            if (yield from scan.cursor.take(*(w + end for w in ("null", "None") for end in ends))):
                scan.write("null")
                yield from scan.cursor.spaces()
                return (yield from scan.cursor.take(self.argument, self.call_end))
        scan.write('"')
        tag = yield from self._copy_value(
            scan, line_break, lambda text: scan.write(json_text.escape(text))
        )
        scan.write('"' if tag else "")
        return tag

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


def _read_function(scan: Scan, opener: str, *, wrapped: bool = False) -> Reading[None]:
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


def read_wrapped_functions(scan: Scan, closer: str) -> Reading[None]:
    """Read Qwen's `<function=...>` blocks, up to the closer."""
    while (yield from scan.cursor.take(FUNCTION)):
        yield from _read_function(scan, FUNCTION, wrapped=True)
        if scan.is_undecided():
            return
        yield from scan.cursor.spaces()
    if scan.cursor.starved and scan.cut and not (yield from scan.cursor.sees("<f")):
        scan.fail()
    yield from scan.close_group(closer)


def read_glm(scan: Scan, closer: str) -> Reading[None]:
    """Read a name and its `<arg_key>` and `<arg_value>` pairs."""
    name = yield from scan.name()
    yield from scan.cursor.spaces()
    start = yield from scan.cursor.sees(_GLM.argument, closer, "{", "(")
    if name and start:
        scan.begin(name, translated=True)
        yield from _GLM.read_arguments(scan)
    else:
        scan.begin_if_named(name)


def _invoke_syntax(name: str, prefixes: dict[str, str], groups: tuple[str, ...]) -> Syntax:
    """Describe `<invoke name="f">` blocks. `prefixes` maps each opener to its tags' prefix."""

    def read(scan: Scan, opener: str) -> Reading[None]:
        cursor, prefix = scan.cursor, prefixes[opener]
        invoke, argument = f"<{prefix}invoke", f"<{prefix}parameter"
        ends = f"</{prefix}parameter>", f"</{prefix}invoke>"
        tags = _Tags(argument, _ATTRIBUTES, ">", argument, *ends)
        while True:
            yield from cursor.spaces()
            if opener != invoke and not (yield from cursor.take(invoke)):
                break
            opener = ""
            yield from cursor.spaces()
            if not (yield from cursor.take('name="', "name='", "name=")):
                return
            tool = yield from scan.name()
            if not (yield from cursor.take('">', "'>", ">")):
                return
            scan.begin(tool, translated=True)
            yield from tags.read_arguments(scan)
        if not scan.is_undecided():
            yield from scan.close_group(*(f"</{prefix}{group}>" for group in groups))

    return Syntax(name, tuple(prefixes), read)


_DSML_GROUPS = ("function_calls", "tool_calls", "calls")

QWEN = Syntax("qwen_xml", (FUNCTION,), _read_function)
DSML = _invoke_syntax(
    "dsml",
    {
        f"<{prefix}{tag}": prefix
        for prefix in ("｜DSML｜", "｜DSML｜ ")  # V4.1 adds the space
        for tag in ("invoke", *(f"{group}>" for group in _DSML_GROUPS))
    },
    _DSML_GROUPS,
)
MINIMAX = _invoke_syntax("minimax", {"<minimax:tool_call>": ""}, ("minimax:tool_call",))
