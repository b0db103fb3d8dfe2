"""Telling a model that is stuck in a loop from one that writes something repetitive.

Only an exact loop counts: one piece of text, over and over. The rows of a table, the lines of a
CSV file and similar functions all differ somewhere, so none of them is taken for one.
"""

from collections.abc import Iterable

from gateway_providers.reply import Delta, ReasoningDelta, TextDelta

THINKING_LOOP = 3_000
"""The characters for which reasoning must loop before it is stopped."""
OUTPUT_LOOP = 12_000
"""The same for text and arguments, where a user may have asked for a grid of zeros."""

_FEWEST_ROUNDS = 4
_SHORTEST_DEGENERATE = 400
_LONGEST_DEGENERATE = 48_000


def is_degenerate(text: str) -> bool:
    """Tell whether the later half of a finished text, or more, is one piece over and over."""
    text = text.rstrip()
    half = min(max(len(text) // 2, _SHORTEST_DEGENERATE), _LONGEST_DEGENERATE)
    return _ends_in_loop(text, half)


class LoopWatch:
    """Watches one reply's deltas, in linear time and constant memory."""

    def __init__(self) -> None:
        self._thinking = _Tail(THINKING_LOOP)
        self._output = _Tail(OUTPUT_LOOP)

    def sees_loop(self, deltas: Iterable[Delta]) -> bool:
        """Take in more of the reply, and tell whether it is now looping."""
        looping = False
        for delta in deltas:
            if isinstance(delta, ReasoningDelta):
                looping = self._thinking.add(delta.text)
            else:
                written = delta.text if isinstance(delta, TextDelta) else delta.arguments
                looping = self._output.add(written)
        return looping


class _Tail:
    """The end of a growing text, looked at each time that it has grown by a part of `span`."""

    __slots__ = ("_fresh", "_fresh_size", "_looping", "_span", "_text")

    def __init__(self, span: int) -> None:
        self._span = span
        self._text = ""
        self._fresh: list[str] = []
        self._fresh_size = 0
        self._looping = False

    def add(self, text: str) -> bool:
        self._fresh.append(text)
        self._fresh_size += len(text)
        if self._fresh_size >= self._span // 8:
            # A long piece needs the longer span to come round often enough.
            spans = self._span, _FEWEST_ROUNDS * self._span
            self._text = "".join([self._text, *self._fresh])[-spans[1] :]
            self._fresh, self._fresh_size = [], 0
            self._looping = any(_ends_in_loop(self._text, span) for span in spans)
        return self._looping


def _ends_in_loop(text: str, span: int) -> bool:
    """Tell whether the last `span` characters are several rounds of one piece."""
    if len(text) < span:
        return False
    tail = text[-span:]
    period = tail.find(tail[: span - span // _FEWEST_ROUNDS], 1)
    return period > 0 and tail[period:] == tail[:-period]
