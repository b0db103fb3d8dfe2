"""Collects a reply's deltas, and applies the whitespace rules on the way out.

Reasoning has no outer whitespace. The answer is unchanged, but for the blank lines that reasoning
and recovered calls leave behind.
"""

from gateway_providers.decoding.cursor import SURROGATE
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.reply import CallDelta, Delta, ReasoningDelta, TextDelta

_TEXT, _REASONING = -1, -2  # beside these, a call's index names a kind of delta


class Output:
    """What has gone out, what is ready to, and the whitespace that waits for what follows."""

    def __init__(self, expected: Expectations, *, recovers_calls: bool) -> None:
        self.repairs: set[str] = set()
        self.text: list[str] = []
        self.text_length = 0
        self.reasoning: list[str] = []
        self.reasoned = False
        """There was reasoning, if only an empty block."""
        self._follows_reasoning = expected.follows_reasoning
        self._recovers_calls = recovers_calls
        self._may_withhold = expected.json_answer
        self._withholding = False
        self._after_gap = False
        self._text_spaces: list[str] = []
        self._reasoning_spaces: list[str] = []
        self._ready: list[tuple[int, list[str], str | None, str | None]] = []

    def drain(self) -> list[Delta]:
        """Return the deltas since the last drain."""
        deltas: list[Delta] = []
        for kind, pieces, call_id, name in self._ready:
            text = "".join(pieces)
            if kind >= 0:
                deltas.append(CallDelta(kind, text, call_id, name))
            else:
                deltas.append(TextDelta(text) if kind == _TEXT else ReasoningDelta(text))
        self._ready.clear()
        return deltas

    def announce(self, index: int, call_id: str, name: str) -> None:
        """Send a call's first delta."""
        self.release_reasoning()
        self._ready.append((index, [], call_id, name))

    def send(self, kind: int, text: str) -> None:
        """Send more of a call's arguments; `kind` is its index."""
        if self._ready and self._ready[-1][0] == kind:
            self._ready[-1][1].append(text)
        else:
            self._ready.append((kind, [text], None, None))

    def think(self, text: str) -> None:
        """Add reasoning."""
        self.reasoned = True
        if not self.reasoning:
            text = text.lstrip()
            # LM Studio 0.4.7 files a constrained answer under reasoning:
            # https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1698
            self._withholding = self._may_withhold and text.startswith(("{", "["))
        if body := text.rstrip():
            piece = "".join(self._reasoning_spaces) + _encodable(body)
            self._reasoning_spaces.clear()
            self.reasoning.append(piece)
            if not self._withholding:
                self.send(_REASONING, piece)
        if len(body) < len(text):
            self._reasoning_spaces.append(text[len(body) :])

    @property
    def withheld_reasoning(self) -> str:
        """The reasoning, if none has gone out because it may be a JSON answer."""
        return "".join(self.reasoning) if self._withholding else ""

    def release_reasoning(self) -> None:
        """Settle that the reasoning is not the answer."""
        if self._withholding:
            self.send(_REASONING, self.withheld_reasoning)
        self._withholding = self._may_withhold = False

    def retract_reasoning(self) -> None:
        """Forget the withheld reasoning."""
        self.reasoning.clear()
        self._withholding = False

    def answer(self, text: str) -> None:
        """Add answer text."""
        if self.text and not self._after_gap and not self._recovers_calls:
            self._say(text)
            return
        end = len(text.rstrip())
        if end:
            start = len(text) - len(text.lstrip())
            self._say(self._spaces_before(text[:start]) + text[start:end])
        spaces = text[end:]
        if self.text and not self._after_gap and not self._text_spaces:
            # Only a line break can begin the blank lines before a call.
            rest = spaces.lstrip(" \t") if self._recovers_calls else ""
            self._say(spaces[: len(spaces) - len(rest)])
            spaces = rest
        if spaces:
            self._text_spaces.append(spaces)

    def gap(self) -> None:
        """Mark where something was taken out of the answer. One line break will stand for it."""
        self._text_spaces.clear()
        self._after_gap = True

    def end_answer(self, *, has_calls: bool) -> None:
        """Send the whitespace at the end, unless it is left over from something else."""
        if not self._after_gap and (self.text or not (has_calls or self.reasoned)):
            self._say("".join(self._text_spaces))

    def _spaces_before(self, spaces: str) -> str:
        if self._text_spaces:
            spaces = "".join(self._text_spaces) + spaces
            self._text_spaces.clear()
        if self._after_gap:
            self._after_gap = False
            indentation = "" if spaces == " " else spaces.rpartition("\n")[2]
            return "\n" + indentation if self.text else indentation
        trims = (self.reasoned or self._follows_reasoning) and not self.text
        return spaces.rpartition("\n")[2] if trims else spaces

    def _say(self, text: str) -> None:
        if text:
            if not self.text:
                self.release_reasoning()
            text = _encodable(text)
            self.text.append(text)
            self.text_length += len(text)
            self.send(_TEXT, text)


def _encodable(text: str) -> str:
    """Pairs have been joined by now, so a surrogate is half a character."""
    return text if text.isascii() else SURROGATE.sub("\ufffd", text)
