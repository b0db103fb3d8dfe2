"""The interface between the answer's reader and a call syntax.

A syntax reads from `scan.cursor`, and what it reads is held on a tape. `begin` names a tool. If
that is bound, the tape is a call's markup and `write` takes its arguments as JSON text. If not,
the syntax reads on just the same and all of it stays text, so that nothing inside it can run.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from gateway_providers.decoding import json_text
from gateway_providers.decoding.call_list import CallList
from gateway_providers.decoding.cursor import Cursor, Reading, discard
from gateway_providers.decoding.open_call import OpenCall
from gateway_providers.decoding.output import Output
from gateway_providers.decoding.reasons import BROKEN, CUT

_NAME = re.compile(r"""[^\s"'`<>(){}\[\],=]*""")


class Scan:
    """The state that a syntax works on."""

    def __init__(self, cursor: Cursor, output: Output, calls: CallList, *, enabled: bool) -> None:
        self.cursor = cursor
        self.toolbox = calls.toolbox
        self.recovered: list[OpenCall] = []
        self.call: OpenCall | None = None
        """The latest call, unless that stays text."""
        self.passing = False
        """What is being read is known to stay text."""
        self.cut = False
        """The reply is known to have been cut short."""
        self.doubtful = False
        """Calls may be only mentioned, so they and all after them wait for `settle`."""
        self.syntax = ""
        self.enabled = enabled
        self._output = output
        self._calls = calls
        self._held: list[str | tuple[OpenCall, str]] = []
        """Since the first doubtful call: text, and each call with the name of its syntax."""
        self._held_verbatim: list[str] = []

    def name(self) -> Reading[str]:
        """Read a name that has no quotes."""
        return self.cursor.run(_NAME)

    def begin(self, name: str, call_id: str | None = None, *, translated: bool = False) -> None:
        """Start a call. `translated`: the model did not write the JSON that `write` will get."""
        if self.enabled and self.toolbox.binds(name):
            self.open(name, call_id).source = [] if translated else None
            self._take_markup()
        else:
            self.decline()

    def open(self, name: str, call_id: str | None = None) -> OpenCall:
        """Start a call, whatever its name."""
        call = self._calls.open(name, call_id, doubtful=True)
        self.call, self.passing, call.in_text = call, False, True
        self.recovered.append(call)
        if self.doubtful:
            self._held.append((call, self.syntax))
        else:
            self._confirm(call, self.syntax)
        return call

    def begin_if_named(self, name: str) -> None:
        """Deal with a name that the rest of a call does not follow."""
        if self.cursor.starved and self.toolbox.binds(name):
            self.begin(name)
            self.fail()
            self.commit()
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

    def write_escaped(self, text: str) -> None:
        """Add to the string that is open in the arguments."""
        self.write(json_text.escape(text))

    def kinds(self, key: str) -> frozenset[str]:
        """Return the JSON types that one of the call's arguments may have."""
        return self.call.schema.kinds(key) if self.call else frozenset()

    def fail(self, error: str = BROKEN) -> None:
        """Make the call invalid."""
        if self.call:
            self.call.fail(CUT if self.cursor.starved else error)

    def commit(self) -> None:
        """Count what is on the tape as part of the latest call, or as text if that was declined."""
        self.passing = False
        if not self.call:
            self.say(self.cursor.recorded())
        elif self.call.source is None:
            self._take_markup()
        else:
            self.call.source.append(self._take_markup())

    def say(self, text: str) -> None:
        """Pass on text that is no call."""
        if self._held:
            self._held.append(text)
            self._held_verbatim.append(text)
        else:
            self._output.answer(text)

    def settle(self, *, meant: bool) -> None:
        """Let the doubtful calls go out, or turn them back into the text that they were."""
        held, verbatim = self._held, "".join(self._held_verbatim)
        self._held, self._held_verbatim, self.doubtful = [], [], False
        if not meant:
            while self.recovered and self.recovered[-1].doubtful:
                self._calls.withdraw(self.recovered.pop())
            held = [verbatim]
        for item in held:
            if isinstance(item, str):
                self._output.answer(item)
            else:
                self._confirm(*item)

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
            self.commit()
            yield from cursor.spaces()
            if (yield from cursor.take(*closers)):
                self.commit()
                return
            if cursor.starved:
                if cursor.rest() or self.cut:
                    self.fail()
                self.commit()
                return
            if not (yield from cursor.sees(*'}],"')):
                return
            self.fail()
            if self.doubtful:  # that may be the sentence around it
                return
        # Quotes are still followed, so that a marker inside a value does not end the call.
        while cursor.skip((yield from cursor.until(('"', *closers), discard))) == '"':
            yield from json_text.copy_string(cursor, discard)
        self.commit()

    def close_group(self, *closers: str) -> Reading[str]:
        """Read and return the marker after a group of calls, if it is there."""
        if not closers:
            return ""
        yield from self.cursor.spaces()
        if closer := (yield from self.cursor.take(*closers)):
            self.commit()
        return closer

    def _take_markup(self) -> str:
        markup = self.cursor.recorded()
        if self._held:
            self._held_verbatim.append(markup)
        return markup

    def _confirm(self, call: OpenCall, syntax: str) -> None:
        self._output.gap()
        self._output.repairs.add(f"{syntax}_call")
        self._calls.confirm(call)


@dataclass(frozen=True, slots=True)
class Body:
    """A way to write a call's name and arguments."""

    starts: tuple[str, ...]
    """What it can begin with; nothing if it begins with the name."""
    read: Callable[[Scan, tuple[str, ...]], Reading[None]]
    """Reads the calls, and then one of the given closing markers."""


@dataclass(frozen=True, slots=True)
class Syntax:
    """A body between markers. With no opener, the start of the body announces it."""

    name: str
    opener: str
    body: Body
    closer: str = ""
