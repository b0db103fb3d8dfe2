"""What goes into the decoder (frames) and what comes out of it (deltas, then a reply)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from gateway_providers.request import Json

FinishReason = Literal["stop", "length", "tool_calls", "content_filter"]


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. One that the server did not give is None. Totals include the details."""

    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


@dataclass(slots=True)
class CallFragment:
    """A piece of a tool call as the server sent it. Any field may be missing or repeated."""

    index: int | None = None
    id: str | None = None
    name: str | None = None
    arguments: object = None
    """JSON text or a fragment of it, an already parsed value, or None."""


@dataclass(slots=True)
class Frame:
    """One stream event, or a whole reply, after the adapter has read its fields."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[CallFragment] = ()
    finish_reason: str | None = None
    """The server's own word."""
    usage: Usage | None = None
    """The running total, never an increment."""
    model: str | None = None
    response_id: str | None = None
    timings: Json | None = None
    logprobs: Sequence[Json] = ()


@dataclass(slots=True)
class TextDelta:
    """More of the answer."""

    text: str


@dataclass(slots=True)
class ReasoningDelta:
    """More of the reasoning."""

    text: str


@dataclass(slots=True)
class CallDelta:
    """More of the call at position `index` in the reply. Only the first has the id and name."""

    index: int
    arguments: str
    id: str | None = None
    name: str | None = None


Delta = TextDelta | ReasoningDelta | CallDelta


@dataclass(frozen=True, slots=True)
class Call:
    """A finished tool call. It may run only if `arguments` is not None."""

    id: str
    name: str
    arguments: Json | None
    released: str
    """Its deltas' arguments, joined: the JSON of `arguments`, or else an object left open."""
    raw: str = ""
    """For a call that may not run: the arguments as the model wrote them."""
    error: str | None = None
    """Why it may not run, worded for the model and holding none of the arguments."""


@dataclass(slots=True)
class Reply:
    """A whole decoded reply. Its text, reasoning and calls equal its deltas, joined."""

    text: str = ""
    reasoning: str = ""
    calls: Sequence[Call] = ()
    finish_reason: FinishReason = "stop"
    server_finish_reason: str | None = None
    usage: Usage = Usage()
    estimated: Sequence[str] = ()
    """The names of the `Usage` fields that are estimates."""
    repairs: Sequence[str] = ()
    opens_reasoning: bool | None = None
    """Whether the prompt ended in an opening think tag, if the reply shows that."""
    model: str | None = None
    response_id: str | None = None
    timings: Json | None = None
    logprobs: list[Json] = field(default_factory=list)

    def as_deltas(self) -> list[Delta]:
        """Return the fewest deltas that add up to this reply."""
        deltas: list[Delta] = [ReasoningDelta(self.reasoning)] if self.reasoning else []
        deltas += [TextDelta(self.text)] if self.text else []
        return deltas + [
            CallDelta(index, call.released, call.id, call.name)
            for index, call in enumerate(self.calls)
        ]
