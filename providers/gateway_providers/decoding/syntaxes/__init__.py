"""Reads calls that a model wrote as text. `table.py` lists the syntaxes; the rest read bodies."""

from collections.abc import Sequence

from gateway_providers.decoding.cursor import Reading
from gateway_providers.decoding.scan import Scan, Syntax
from gateway_providers.decoding.syntaxes.table import BARE, SYNTAXES

__all__ = ["BARE", "BY_OPENER", "read_syntax"]


def _by_opener() -> dict[str, list[Syntax]]:
    rows: dict[str, list[Syntax]] = {}
    for syntax in SYNTAXES:
        for opener in (syntax.opener,) if syntax.opener else syntax.body.starts:
            rows.setdefault(opener, []).append(syntax)
    return rows


BY_OPENER = _by_opener()
_GROUP, _MEMBER = "<tool_calls>", "<tool_call>"


def read_syntax(scan: Scan, rows: Sequence[Syntax]) -> Reading[None]:
    """Read by one of the rows, whose shared opener is next."""
    cursor, opener = scan.cursor, rows[0].opener
    scan.syntax = rows[0].name
    if opener:
        cursor.skip(opener)
        yield from cursor.spaces()
        if (yield from cursor.take(opener)):  # the template and the model may each write one
            yield from cursor.spaces()
    if opener == _GROUP and (yield from cursor.sees(_MEMBER)):
        yield from _read_group(scan, rows[0].closer)
        return
    for row in rows:
        starts = row.body.starts
        if (yield from cursor.sees(*starts)) if starts else not cursor.starved:
            scan.syntax = row.name
            yield from row.body.read(scan, (row.closer,) if row.closer else ())
            return


def _read_group(scan: Scan, closer: str) -> Reading[None]:
    """The plural tag may hold calls in the singular one."""
    while (yield from scan.cursor.sees(_MEMBER)):
        yield from read_syntax(scan, BY_OPENER[_MEMBER])
        if scan.is_undecided():
            return
        yield from scan.cursor.spaces()
    yield from scan.close_group(closer)
