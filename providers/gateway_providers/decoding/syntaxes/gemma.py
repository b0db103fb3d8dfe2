"""Gemma 4's `call:f{key:<|"|>value<|"|>}`, and FunctionGemma's spelling of it."""

from gateway_providers.decoding.cursor import Reading
from gateway_providers.decoding.literals import translate
from gateway_providers.decoding.scan import Body, Scan

_START = "call:"


def _read(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    cursor = scan.cursor
    cursor.skip(_START)
    name = yield from scan.name()
    bracket = yield from cursor.take("{", "(")
    if not bracket:
        scan.begin_if_named(name)
        return
    scan.begin(name, translated=True)
    if not (yield from translate(cursor, scan.write, bracket, keywords=True)):
        scan.fail()
    yield from scan.close(*closers)


CALL = Body((_START,), _read)
