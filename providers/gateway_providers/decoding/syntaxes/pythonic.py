"""Calls written in Python: the list `[f(a=1), g()]` of Llama and LFM2, and OLMo's one a line."""

import re

from gateway_providers.decoding.cursor import Reading
from gateway_providers.decoding.literals import translate
from gateway_providers.decoding.scan import Body, Scan

# Without a marker, `[ls(1)]` is prose and `[ls()](...)` a link.
_KEYWORDS = re.compile(r"\s{0,64}(?:[\w-]{1,256} ?=|\)(?:[^\]]|\][^(]))")
_KEYWORDS_BEGUN = re.compile(r"\s{0,64}(?:[\w-]{0,256} ?|\)\]?)")


def read_list(scan: Scan, closers: tuple[str, ...], *, marked: bool) -> Reading[None]:
    """Read on from the list's opening bracket, if it has one."""
    while (yield from _begin(scan, marked=marked)):
        marked = True
        if not (yield from translate(scan.cursor, scan.write, "(", keywords=True)):
            scan.fail()
            yield from scan.close(")]", *closers)
            break
        scan.commit()
        if not (yield from _read_separator(scan, closers)):
            break
    if scan.call and not scan.is_undecided():
        yield from scan.close_group("]")
        yield from scan.close_group(*closers)


def _begin(scan: Scan, *, marked: bool) -> Reading[bool]:
    """Read a name and its opening bracket."""
    cursor = scan.cursor
    yield from cursor.spaces()
    name = yield from scan.name()
    if not name or not (yield from cursor.take("(")):
        if name and marked:
            scan.begin_if_named(name)
        return False
    if not marked:
        if not scan.toolbox.binds(name):
            return False
        if not (yield from cursor.look(_KEYWORDS, _KEYWORDS_BEGUN)) and not cursor.starved:
            return False
        cursor.starved = False
    scan.begin(name, translated=True)
    return True


def _read_separator(scan: Scan, closers: tuple[str, ...]) -> Reading[bool]:
    """Tell whether another call may follow."""
    cursor = scan.cursor
    spaces = yield from cursor.spaces()
    if (yield from cursor.take(",")):
        scan.commit()
        return True
    if (yield from cursor.sees("]", *closers)):
        return False
    if "\n" in spaces and not cursor.starved:
        return True
    if scan.cut or not cursor.starved:
        scan.fail()
    return False


def _read(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    yield from scan.cursor.take("[")
    yield from read_list(scan, closers, marked=True)


CALLS = Body((), _read)
