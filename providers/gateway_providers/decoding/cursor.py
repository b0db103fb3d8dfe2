"""Reading text that is still arriving.

A reader is a generator that yields when it needs more. It never decides on text that could still
turn out otherwise, so the split of its input cannot change its result. It leaves only a bounded
tail unread, so time is linear however small the pieces are.
"""

import re
from collections.abc import Callable, Generator
from functools import cache
from typing import TypeVar

T = TypeVar("T")
Reading = Generator[None, None, T]
Sink = Callable[[str], object]

SURROGATE = re.compile(r"[\ud800-\udfff]")
_SPACES = re.compile(r"\s*")


def discard(text: str) -> None:
    """A sink for text that is of no use."""


def join_surrogates(text: str) -> str:
    """Make one character of each surrogate pair."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def whole_characters(text: str) -> tuple[str, str]:
    """Split off a final half of a surrogate pair, to be put before the next piece."""
    text = join_surrogates(text)
    return (text[:-1], text[-1]) if "\ud800" <= text[-1:] <= "\udbff" else (text, "")


class _Literals:
    """A set of strings, ready to be searched for whole or cut short."""

    def __init__(self, literals: tuple[str, ...]) -> None:
        ordered = sorted(literals, key=len, reverse=True)
        self.pattern = re.compile("|".join(map(re.escape, ordered)))
        self.longest = len(ordered[0])
        self.prefixes = {each[:size] for each in ordered for size in range(len(each))}
        self._initials = re.compile("|".join({re.escape(each[0]) for each in ordered}))

    def undecided_from(self, text: str, start: int) -> int:
        """Return where the tail that may yet become a literal begins."""
        start = max(start, len(text) - self.longest)
        while initial := self._initials.search(text, start):
            if text[initial.start() :] in self.prefixes:
                return initial.start()
            start = initial.end()
        return len(text)


_literals = cache(_Literals)


class Cursor:
    """A position in a growing text, with a tape that can record what is read."""

    __slots__ = ("_half", "_tape", "_taped_to", "at", "ended", "starved", "text")

    def __init__(self) -> None:
        self.text = ""
        self.at = 0
        self.ended = False
        self.starved = False
        """The text ended where a reader needed more."""
        self._half = ""
        self._tape: list[str] | None = None
        self._taped_to = 0

    def push(self, text: str) -> None:
        """Add a piece."""
        if self._tape is not None:
            self._tape.append(self.text[self._taped_to : self.at])
        if self._half or not text.isascii():
            text, self._half = whole_characters(self._half + text)
        self.text = self.text[self.at :] + text
        self.at = self._taped_to = 0

    def end(self) -> None:
        """Say that no more will come, so that no reader waits again."""
        self.text += self._half
        self._half = ""
        self.ended = True

    def record(self) -> None:
        """Start an empty tape."""
        self._tape, self._taped_to = [], self.at

    def tape(self) -> str:
        """Return what is on the tape."""
        return "".join(self._tape or ()) + self.text[self._taped_to : self.at]

    def recorded(self, *, stop: bool = False) -> str:
        """Empty the tape, and return what was on it."""
        text = self.tape()
        self._tape, self._taped_to = None if stop else [], self.at
        return text

    def unread(self, text: str) -> None:
        """Put text back. Not for use while recording."""
        self.text, self.at, self.starved = text + self.text[self.at :], 0, False

    def skip(self, text: str) -> str:
        """Step over text that was seen to be next."""
        self.at += len(text)
        return text

    def rest(self) -> str:
        """Read all that has arrived."""
        return self.skip(self.text[self.at :])

    def more(self) -> Reading[bool]:
        """Wait for another piece; False if none will come."""
        if self.ended:
            self.starved = True
            return False
        yield
        return True

    def sees(self, *literals: str) -> Reading[str]:
        """Return the longest of the literals that is next, or "", without reading it."""
        wanted = _literals(literals)
        while self.text[self.at : self.at + wanted.longest] in wanted.prefixes:
            if not (yield from self.more()):
                break
        found = wanted.pattern.match(self.text, self.at)
        return found[0] if found else ""

    def take(self, *literals: str) -> Reading[str]:
        """Read the longest of the literals that is next, if any."""
        return self.skip((yield from self.sees(*literals)))

    def look(self, whole: re.Pattern[str], begun: re.Pattern[str]) -> Reading[str]:
        """Return what `whole` matches next, unread. `begun` matches its prefixes, all short."""
        while not (found := whole.match(self.text, self.at)):
            if not begun.fullmatch(self.text, self.at) or not (yield from self.more()):
                return ""
        return found[0]

    def line(self, limit: int) -> Reading[str]:
        """Return the rest of the line, unread, up to so many characters."""
        while True:
            line, line_break, _ = self.text[self.at : self.at + limit].partition("\n")
            if line_break or len(line) == limit or self.ended:
                return line
            yield

    def read(self, pattern: re.Pattern[str]) -> str:
        """Read what the pattern matches of the text that has arrived."""
        found = pattern.match(self.text, self.at)
        return self.skip(found[0]) if found else ""

    def run(self, characters: re.Pattern[str]) -> Reading[str]:
        """Read a whole run of one class of characters."""
        pieces = [self.read(characters)]
        while self.at == len(self.text) and (yield from self.more()):
            pieces.append(self.read(characters))
        return "".join(pieces)

    def spaces(self) -> Reading[str]:
        """Read whitespace."""
        return self.run(_SPACES)

    def until(self, markers: tuple[str, ...], sink: Sink) -> Reading[str]:
        """Pass text on as it comes, up to a marker. Return that unread, or "" at the end."""
        wanted = _literals(markers)
        while True:
            text, start = self.text, self.at
            decided = len(text) if self.ended else wanted.undecided_from(text, start)
            found = wanted.pattern.search(text, start)
            self.at = min(found.start(), decided) if found else decided
            if self.at > start:
                sink(text[start : self.at])
            if found and found.start() < decided:
                return found[0]
            if self.ended:
                self.starved = True
                return ""
            yield
