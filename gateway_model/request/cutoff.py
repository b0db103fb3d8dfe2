"""When to stop a model that is still writing: past its budget for thinking, or in a loop."""

from time import monotonic
from typing import Literal

from gateway_model.request.draft import Draft
from gateway_model.request.frames import FrameReader
from gateway_providers.decoding import Decoder
from gateway_providers.repetition import LoopWatch
from gateway_providers.reply import Delta, Frame, ReasoningDelta

Reason = Literal["budget", "loop"]

_REPLAYED_WITHIN = 2.0


class Cutoff:
    """Stands between one reply's frames and its decoder."""

    def __init__(self, decoder: Decoder, draft: Draft, budget: int | None) -> None:
        server = draft.server
        native = server.adapter.enforces_budget and "budget" not in server.info.refused
        if budget and native and draft.asked.reasoning_budget:
            # vLLM before 0.20 ignores the field. Count too, but let the server act first.
            budget += budget // 8 + 8
        self._decoder = decoder
        self._budget = budget
        self._window = server.window
        self._began_at = 0.0
        self._watch = LoopWatch() if draft.plan.stops_loops else None

    @property
    def counts_tokens(self) -> bool:
        """Whether each frame is wanted as soon as it comes."""
        return self._budget is not None

    def decode(self, frames: list[Frame], reader: FrameReader) -> tuple[list[Delta], Reason | None]:
        """Return the frames' deltas, and the reason to read no further, if there is one."""
        deltas: list[Delta] = []
        pending = iter(frames)
        # Frame by frame, to stop at the budget however many arrived together.
        while self._budget is not None and (frame := next(pending, None)):
            fresh = self._decoder.feed([frame])
            deltas += fresh
            if frame.finish_reason or not all(type(delta) is ReasoningDelta for delta in fresh):
                self._budget = None
            elif self._decoder.reasoning_tokens > self._budget:
                return deltas, "budget"
        deltas += self._decoder.feed(pending)
        if frames and not self._began_at:
            self._began_at = monotonic()
        loop = self._watch and self._watch.find_loop(frames)
        spared = loop == "output" and not reader.finished and self._is_replay(reader)
        return deltas, "loop" if loop and not spared else None

    def _is_replay(self, reader: FrameReader) -> bool:
        """Tell whether output has come faster than a model writes, as from a gateway's cache.

        Such a reply is probably finished already, so hanging up would save nothing and lose it.
        """
        return monotonic() - self._began_at < _REPLAYED_WITHIN and reader.size < self._window
