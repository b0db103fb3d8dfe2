"""Calls written as a Python list, `[f(a=1), g()]`: Llama 3.2 and 4, and LFM2."""

import re

from gateway_providers.decoding.cursor import Reading
from gateway_providers.decoding.literals import translate
from gateway_providers.decoding.scan import Scan, Syntax

_CLOSERS = {"<|python_start|>": "<|python_end|>", "<|tool_call_start|>": "<|tool_call_end|>"}
# Without a marker, `[ls(1)]` is prose and `[ls()](...)` a link.
_KEYWORDS = re.compile(r"\s{0,64}(?:[\w-]{1,256} ?=|\)(?:[^\]]|\][^(]))")
_KEYWORDS_BEGUN = re.compile(r"\s{0,64}(?:[\w-]{0,256} ?|\)\]?)")


def read_list(scan: Scan, *, marked: bool) -> Reading[None]:
    """Read on from the list's opening bracket."""
    cursor = scan.cursor
    while True:
        yield from cursor.spaces()
        name = yield from scan.name()
        if not name or not (yield from cursor.take("(")):
            if name and marked:
                scan.begin_if_named(name)
            break
        if not marked:
            if not scan.toolbox.binds(name) or (yield from scan.is_in_sentence()):
                return
            if not (yield from cursor.look(_KEYWORDS, _KEYWORDS_BEGUN)) and not cursor.starved:
                return
            marked, cursor.starved = True, False
        scan.begin(name, translated=True)
        if not (yield from translate(cursor, scan.write, "(", keywords=True)):
            scan.fail()
            yield from scan.close(")]", *_CLOSERS.values())
            return
        scan.describe_loaded()
        yield from cursor.spaces()
        if not (yield from cursor.take(",")):
            if not (yield from cursor.sees("]", *_CLOSERS.values())):
                scan.fail()
            break
        scan.describe_loaded()
    if scan.call:
        yield from scan.close_group("]")


def _read(scan: Scan, opener: str) -> Reading[None]:
    yield from scan.cursor.spaces()
    yield from scan.cursor.take("[")
    yield from read_list(scan, marked=True)
    if scan.call:
        yield from scan.close_group(_CLOSERS[opener])


SYNTAX = Syntax("pythonic", tuple(_CLOSERS), _read)
