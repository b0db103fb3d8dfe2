"""Translate Python's and Gemma's notations for values to JSON text, while they arrive.

Nothing is evaluated or judged here: what is no literal comes out as JSON that does not parse.
"""

import re
import sys
from dataclasses import dataclass

from gateway_providers.decoding.cursor import Cursor, Reading, Sink
from gateway_providers.decoding.json_text import encode, escape
from gateway_providers.decoding.markers import GEMMA_QUOTE

_PYTHON_QUOTES = ('"""', "'''", '"', "'")
_VERBATIM_QUOTES = (GEMMA_QUOTE, "<escape>")
_QUOTES = (*_PYTHON_QUOTES, *_VERBATIM_QUOTES)
_TOKENS = (*_QUOTES, *"{}[](),:=")
_CLOSERS = {"{": "}", "[": "]", "(": ")"}
_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
_ESCAPES = {"\n": "", **dict(zip("\\'\"abfnrtv", "\\'\"\a\b\f\n\r\t\v", strict=True))}
_WORD = re.compile(r"""[^"'{}\[\](),:=<]*""")
_ESCAPE = re.compile(
    r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[0-7]{3}|[0-7]{1,2}(?=[^0-7])|[^xuUN0-7])"
)
_ESCAPE_BEGUN = re.compile(r"\\[xuU]?[0-9a-fA-F]{0,7}")


def translate(cursor: Cursor, write: Sink, opener: str, *, keywords: bool = False) -> Reading[bool]:
    """Translate up to the bracket that closes `opener`, which was read. False if there is none.

    With `keywords`, the outermost brackets hold a call's `key=value` pairs.
    """
    brackets = _Brackets(write, opener, keywords=keywords)
    while brackets.open:
        word = (yield from cursor.run(_WORD)).strip()
        token = yield from cursor.take(*_TOKENS)
        if not brackets.step(word, token):
            return False
        if token in _QUOTES and not (yield from _string(cursor, write, token)):
            return False
    return True


def translate_value(cursor: Cursor, write: Sink) -> Reading[bool]:
    """Translate the dict or string that is next. False if there is none."""
    opener = yield from cursor.take("{", *_QUOTES)
    if opener == "{":
        return (yield from translate(cursor, write, opener))
    return bool(opener) and (yield from _string(cursor, write, opener))


@dataclass(slots=True)
class _Bracket:
    closer: str
    json_closer: str
    has_comma: bool = False


class _Brackets:
    """Writes all that lies between strings."""

    def __init__(self, write: Sink, opener: str, *, keywords: bool) -> None:
        self.open: list[_Bracket] = []
        self._write = write
        self._previous = opener
        if keywords:
            self.open.append(_Bracket(_CLOSERS[opener], "}", has_comma=True))
            write("{")
        else:
            self._push(opener)

    def step(self, word: str, token: str) -> bool:
        """Write a bare word, if any, and the token after it. False if they cannot stand there."""
        previous, self._previous = self._previous, token
        closes, is_empty = token in _CLOSERS.values(), not word and previous in _CLOSERS
        if previous == "," and (word or not closes):  # a trailing comma is dropped
            self._write(", ")
        if token in (":", "="):
            self._write(f"{encode(word) if word else ''}: ")
            return True
        self._write(_CONSTANTS.get(word, word))
        if closes:
            return self._pop(token, is_empty=is_empty)
        if token == ",":
            self.open[-1].has_comma = True
            return not is_empty
        if token in _CLOSERS:
            self._push(token)
        return bool(token)

    def _push(self, opener: str) -> None:
        json_opener = opener.replace("(", "[")
        self.open.append(_Bracket(_CLOSERS[opener], _CLOSERS[json_opener]))
        self._write(json_opener)

    def _pop(self, closer: str, *, is_empty: bool) -> bool:
        bracket = self.open.pop()
        # Round brackets about a single value make no tuple.
        if closer != bracket.closer or (closer == ")" and not (bracket.has_comma or is_empty)):
            return False
        self._write(bracket.json_closer)
        return True


def _string(cursor: Cursor, write: Sink, quote: str) -> Reading[bool]:
    write('"')
    markers = (quote,) if quote in _VERBATIM_QUOTES else (quote, "\\")
    while (marker := (yield from cursor.until(markers, lambda text: write(escape(text))))) == "\\":
        sequence = cursor.skip((yield from cursor.look(_ESCAPE, _ESCAPE_BEGUN)))
        if not sequence:
            return False
        write(_json_escape(sequence))
    if marker:
        cursor.skip(marker)
        write('"')
    return bool(marker)


def _json_escape(sequence: str) -> str:
    kind = sequence[1]
    if kind in "xU01234567":
        code = int(sequence[2:], 16) if kind in "xU" else int(sequence[1:], 8)
        return escape(chr(code)) if code <= sys.maxunicode else sequence
    # Python keeps the backslash of an escape that it does not know.
    return sequence if kind == "u" else escape(_ESCAPES.get(kind, sequence))


def python_to_json(text: str) -> str:
    """Translate one whole Python constant, list or dict; return other text as it is."""
    text = text.strip()
    if not text.startswith(("[", "{")):
        return _CONSTANTS.get(text, text)
    cursor = Cursor()
    cursor.push(text[1:])
    cursor.end()
    pieces: list[str] = []

    def whole() -> Reading[None]:
        if not (yield from translate(cursor, pieces.append, text[0])) or cursor.rest():
            pieces[:] = [text]

    next(whole(), None)
    return "".join(pieces)
