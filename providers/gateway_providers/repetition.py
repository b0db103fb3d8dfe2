"""Telling a model that is stuck in a loop from one that writes something repetitive.

Only an exact loop counts: one piece of text, over and over. The rows of a table, the lines of a
CSV file and similar functions all differ somewhere, so none of them is taken for one.
"""

import re
from collections.abc import Sequence
from typing import Literal

from gateway_providers.reply import Frame

Part = Literal["thinking", "output"]

THINKING_LOOP = 3_000
"""The characters for which reasoning must loop before it is stopped."""
OUTPUT_LOOP = 12_000
"""The same for text and arguments, where a user may have asked for a grid of zeros."""

_FEWEST_ROUNDS = 4
_SHORTEST_DEGENERATE = 400
_LONGEST_DEGENERATE = 48_000
_ROW_OF_NUMBERS = re.compile(r"\W*\d+(?:\W+\d+)+\W*")
_COUNT = re.compile(r"(?<!\d)\d{1,6}(?!\d)")


def is_degenerate(text: str, request: str = "") -> bool:
    """Tell whether the later half of a finished text, or more, is one piece over and over.

    Rows of numbers are data, and a piece may come about as often as a number in the request says.
    """
    text = text.rstrip()
    half = min(max(len(text) // 2, _SHORTEST_DEGENERATE), _LONGEST_DEGENERATE)
    if not (period := _period(text, half)):
        return False
    piece = text[-period:]
    if "\n" in piece and _ROW_OF_NUMBERS.fullmatch(piece.strip()):
        return False
    rounds = text.count(piece)
    return not any(
        abs(int(count) - rounds) <= 1 + rounds // 10 for count in _COUNT.findall(request)
    )


class LoopWatch:
    """Watches one reply in linear time. It reads frames, as the decoder may hold or drop a loop."""

    def __init__(self) -> None:
        self._thinking = _Tail(THINKING_LOOP)
        self._output = _Tail(OUTPUT_LOOP)
        self._loop: Part | None = None

    def find_loop(self, frames: Sequence[Frame]) -> Part | None:
        """Take in more of the reply, and return the part of it that is now looping."""
        thought = "".join([frame.reasoning for frame in frames])
        written = "".join([_with_calls(frame) if frame.calls else frame.text for frame in frames])
        if thought:
            self._loop = "thinking" if self._thinking.add(thought) else None
        if written:
            self._loop = "output" if self._output.add(written) else None
        return self._loop


def _with_calls(frame: Frame) -> str:
    return frame.text + "".join(f"{call.name or ''}{call.arguments or ''}" for call in frame.calls)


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
            self._looping = any(_period(self._text, span) for span in spans)
        return self._looping


def _period(text: str, span: int) -> int | None:
    """Return the length of the piece that the last `span` characters are several rounds of."""
    if len(text) < span:
        return None
    tail = text[-span:]
    period = tail.find(tail[: span - span // _FEWEST_ROUNDS], 1)
    return period if period > 0 and tail[period:] == tail[:-period] else None
