"""The interface between the answer's reader and a call syntax.

A syntax reads from `scan.cursor`, and what it reads is held on a tape. `begin` names a tool. If
that is bound, the tape is a call's markup and `write` takes its arguments as JSON text. If not,
the syntax reads on just the same and all of it stays text, so that nothing inside it can run.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway_providers.decoding import json_text
from gateway_providers.decoding.call import BROKEN, CUT, Calls, OpenCall
from gateway_providers.decoding.cursor import Cursor, Reading, discard
from gateway_providers.decoding.output import Output

_NAME = re.compile(r"""[^\s"'`<>(){}\[\],=]*""")
_LOOK_AHEAD = 200  # characters; a call that a sentence shows is short, and a long one must stream
_STRINGS = re.compile(r"""(\"{3}|'{3}|["'])(?:\\.?|[^\\])*?(?:\1|$)""")
_WORD_AFTER_CALL = re.compile(r"(?:\}\]?|\)\])\.? +[^\W\d]")


@dataclass(slots=True)
class Recovered:
    """A call that was found in the text."""

    call: OpenCall
    position: int
    """How much of the answer came before it."""
    value_closer: str = ""
    """If this turns up later in the answer, one of the call's values ended too early."""


class Scan:
    """The state that a syntax works on."""

    def __init__(self, cursor: Cursor, output: Output, calls: Calls, *, enabled: bool) -> None:
        self.cursor = cursor
        self.toolbox = calls.toolbox
        self.recovered: list[Recovered] = []
        self.call: OpenCall | None = None
        """The latest call, unless that stays text."""
        self.passing = False
        """What is being read is known to stay text."""
        self.cut = False
        """The reply is known to have been cut short."""
        self.syntax = ""
        self._enabled = enabled
        self._output = output
        self._calls = calls

    def name(self) -> Reading[str]:
        """Read a name that has no quotes."""
        return self.cursor.run(_NAME)

    def is_in_sentence(self) -> Reading[bool]:
        """Tell whether words follow, on the same line, the unmarked call that is being read."""
        line = yield from self.cursor.line(_LOOK_AHEAD)
        return bool(_WORD_AFTER_CALL.search(_STRINGS.sub('""', line)))

    def begin(self, name: str, call_id: str | None = None, *, translated: bool = False) -> None:
        """Start a call. `translated`: the model did not write the JSON that `write` will get."""
        if self._enabled and self.toolbox.binds(name):
            self.cursor.recorded()
            self.open(name, call_id).source = [] if translated else None
        else:
            self.decline()

    def open(self, name: str, call_id: str | None = None) -> OpenCall:
        """Announce a call, whatever its name."""
        self._output.gap()
        self._output.repairs.add(f"{self.syntax}_call")
        self.call, self.passing = self._calls.open(name, call_id), False
        self.recovered.append(Recovered(self.call, self._output.text_length))
        return self.call

    def begin_if_named(self, name: str) -> None:
        """Deal with a name that the rest of a call does not follow."""
        if self.cursor.starved and self.toolbox.binds(name):
            self.begin(name)
            self.fail()
            self.describe_loaded()
        elif not (self.cursor.starved and self.toolbox.may_grow(name)):
            self.decline()

    def decline(self) -> None:
        """Say that this is no call, so that it streams as text."""
        self.call, self.passing = None, True

    def is_undecided(self) -> bool:
        """Tell whether markup has been read that belongs to no call yet."""
        return self.passing or bool(self.cursor.tape().strip())

    def write(self, text: str) -> None:
        """Add to the arguments."""
        if self.call and text:
            self.call.write(text)

    def fail(self, error: str = BROKEN) -> None:
        """Make the call invalid."""
        if self.call:
            self.call.fail(CUT if self.cursor.starved else error)

    def describe_loaded(self) -> None:
        """Count what is on the tape as part of the latest call."""
        text = self.cursor.recorded()
        self.passing = False
        if not self.call:
            self._output.answer(text)
        elif self.call.source is not None:
            self.call.source.append(text)

    def json_arguments(self) -> Reading[bool]:
        """Read arguments that are written as JSON."""
        yield from self.cursor.spaces()
        whole = yield from json_text.copy_value(self.cursor, self.write)
        if not whole:
            self.fail()
        return whole

    def close(self, *closers: str) -> Reading[None]:
        """Read the marker after a call. A model that stops normally may leave it out."""
        cursor = self.cursor
        if not (self.call and self.call.error):
            self.describe_loaded()
            yield from cursor.spaces()
            if (yield from cursor.take(*closers)):
                self.describe_loaded()
                return
            if cursor.starved:
                if cursor.rest() or self.cut:
                    self.fail()
                self.describe_loaded()
                return
            if not (yield from cursor.sees(*'}],"')):
                return
            self.fail()
        # Quotes are still followed, so that a marker inside a value does not end the call.
        while cursor.skip((yield from cursor.until(('"', *closers), discard))) == '"':
            yield from json_text.copy_string(cursor, discard)
        self.describe_loaded()

    def close_group(self, *closers: str) -> Reading[str]:
        """Read and return the marker after a group of calls, if it is there."""
        yield from self.cursor.spaces()
        if closer := (yield from self.cursor.take(*closers)):
            self.describe_loaded()
        return closer


@dataclass(frozen=True, slots=True)
class Syntax:
    """One way to write calls as text."""

    name: str
    openers: tuple[str, ...]
    read: Callable[[Scan, str], Reading[None]]
    """Reads on from just after the given opener."""
