"""One tool call, from its first delta to the verdict on whether it may run.

Arguments come in as JSON text. Top-level strings go out as they arrive. Every other value, and
the closing brace, goes out only once the reply has ended and the call has been found whole.
"""

from collections.abc import Callable

from gateway_providers.decoding import json_text
from gateway_providers.decoding.arguments import (
    MisparsedValue,
    may_vanish,
    parse_arguments,
    strip_gemma_quotes,
    unwrap,
)
from gateway_providers.decoding.cursor import SURROGATE, Cursor, Reading, discard, join_surrogates
from gateway_providers.decoding.reasons import AMBIGUOUS, BROKEN, CUT, NAMELESS, TOO_DEEP
from gateway_providers.decoding.schema import Schema
from gateway_providers.reply import Call
from gateway_providers.request import Json


class OpenCall:
    """A call whose arguments are arriving. `on_release` gets each piece that can go out."""

    def __init__(
        self,
        call_id: str,
        name: str,
        schema: Schema,
        on_release: Callable[["OpenCall", str], None],
        *,
        is_gemma: bool | None,
    ) -> None:
        self.id = call_id
        self.name = name
        self.schema = schema
        self.error: str | None = None
        self.index: int | None = None
        """Its place in the reply, once it has been announced."""
        self.position = 0
        """How much of the answer came before it."""
        self.in_text = False
        """The server did not parse it."""
        self.doubtful = False
        """It may yet turn out to be only mentioned."""
        self.source: list[str] | None = None
        """What the model wrote, where the JSON text is a translation of that."""
        self.value_closer = ""
        """If this turns up later in the answer, one of the values ended too early."""
        self.nested_key: str | None = None
        """The member being read, while its value is not known to be a string."""
        self._on_release = on_release
        self._is_gemma = is_gemma
        self._pieces: list[str] = []
        self._released: list[str] = []
        self._live: dict[str, list[str]] = {}
        self._cursor = Cursor()
        self._steps = self._release_strings()

    @property
    def text(self) -> str:
        """The JSON text so far."""
        return "".join(self._pieces)

    @property
    def written(self) -> str:
        """The arguments as the model wrote them."""
        return "".join(self.source or self._pieces)

    @property
    def released(self) -> str:
        """The part of the arguments that could go out so far."""
        return "".join(self._released)

    def write(self, text: str) -> None:
        """Add JSON text."""
        self._pieces.append(text)
        self._cursor.push(text)
        if next(self._steps, True):  # the reader has stopped, so leave it no backlog
            self._cursor.rest()

    def fail(self, error: str) -> None:
        """Make the call invalid. The first reason stands."""
        self.error = self.error or error

    def check(self, repairs: set[str], *, cut: bool) -> Json | None:
        """Return the arguments, or None with `error` set. `cut`: the reply was cut short."""
        self._cursor.end()
        next(self._steps, None)
        if not self.name:
            self.fail(CUT if cut else NAMELESS)
        made: set[str] = set()
        arguments = None if self.error else self._repaired_or_failed(made)
        if arguments is None:
            return None
        if cut and "empty_arguments" in made:
            self.fail(CUT)
        # A string that has gone out cannot be taken back, and no file can hold half a character.
        elif self._live.keys() - arguments.keys() or SURROGATE.search(json_text.encode(arguments)):
            self.fail(BROKEN)
        else:
            repairs |= made
        return None if self.error else arguments

    def close(self, arguments: Json | None) -> Call:
        """Release the rest of the checked arguments, unless the call has failed since."""
        if arguments is None or self.error:
            raw = join_surrogates(self.written).encode(errors="backslashreplace").decode()
            return Call(self.id, self.name, None, self.released, raw, self.error)
        # Strings first, as if they had gone out live. Of a repeated key, the last value stands.
        for key, value in sorted(arguments.items(), key=lambda item: not isinstance(item[1], str)):
            if key not in self._live or "".join(self._live[key]) != value:
                self._release_key(key, json_text.encode(value))
        self._release("}" if self._released else "{}")
        return Call(self.id, self.name, arguments, self.released)

    def _repaired_or_failed(self, repairs: set[str]) -> Json | None:
        try:
            return self._repaired(repairs)
        except (json_text.TooDeep, RecursionError):
            self.fail(TOO_DEEP)
        except MisparsedValue:
            self.fail(AMBIGUOUS)
        except ValueError:
            self.fail(CUT if self._cursor.starved else BROKEN)
        return None

    def _repaired(self, repairs: set[str]) -> Json:
        text = self.text
        written = parse_arguments(text, repairs)
        unwrapped = unwrap(written, self.name, self.schema)
        if unwrapped is not written:
            repairs.add("unwrapped_arguments")
        arguments = self.schema.coerce(unwrapped)
        if self.source is not None:  # its values had no types, and its quotes have been read
            return arguments
        if arguments != unwrapped:
            repairs.add("coerced_arguments")
        if self._is_gemma is not False and "|" in text:
            unquoted = strip_gemma_quotes(arguments, is_gemma=bool(self._is_gemma))
            if unquoted != arguments:
                repairs.add("leftover_quote")
                return self.schema.coerce(unquoted)
        return arguments

    def _release(self, text: str) -> None:
        self._released.append(text)
        self._on_release(self, text)

    def _release_key(self, key: str, value: str) -> None:
        self._release(f"{', ' if self._released else '{'}{json_text.encode(key)}: {value}")

    def _release_strings(self) -> Reading[None]:
        """Follow the top-level members, and stop at anything unexpected: `check` is the judge."""
        cursor = self._cursor
        yield from cursor.spaces()
        separator = yield from cursor.take("{")
        while separator and (key := (yield from self._read_key())) is not None:
            self.nested_key = key
            yield from cursor.spaces()
            streams = "string" in self.schema.kinds(key) and not may_vanish(key, self.schema)
            if streams and (yield from cursor.take('"')):
                self.nested_key = None
                if not (yield from self._release_string(key)):
                    return
            elif not (yield from json_text.copy_value(cursor, discard)):
                return
            self.nested_key = None
            yield from cursor.spaces()
            separator = yield from cursor.take(",")

    def _read_key(self) -> Reading[str | None]:
        cursor = self._cursor
        pieces: list[str] = []
        yield from cursor.spaces()
        if (yield from cursor.take('"')) and (
            yield from json_text.read_string(cursor, pieces.append)
        ):
            yield from cursor.spaces()
            if (yield from cursor.take(":")):
                return "".join(pieces)
        return None

    def _release_string(self, key: str) -> Reading[bool]:
        pieces = self._live[key] = []

        def release(text: str) -> None:
            pieces.append(text)
            self._release(json_text.escape(text))

        self._release_key(key, '"')
        closed = yield from json_text.read_string(self._cursor, release)
        if closed:
            self._release('"')
        return closed
