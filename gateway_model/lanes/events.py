"""The events of a lane stream, and how a message's text and usage are read for them."""

import json
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, cast
from uuid import UUID

from langchain_core.messages import AIMessage, BaseMessage, ToolCall, ToolMessage, UsageMetadata
from langchain_core.outputs import ChatGeneration, LLMResult
from pydantic_core import to_jsonable_python

from gateway_model.lanes.identity import Caller, Lane

if TYPE_CHECKING:
    from langgraph.types import Interrupt

Kind = Literal[
    "text",
    "reasoning",
    "tool_call",
    "tool_result",
    "usage",
    "lane_start",
    "lane_end",
    "interrupt",
    "discard",
]
Outcome = Literal["finished", "interrupted", "failed", "stopped"]

INTERRUPT = "__interrupt__"
"""The key under which LangGraph puts interrupts in a state or an update."""
TURN = "turn"
"""The source of an agent's own turns, in usage."""


@dataclass(slots=True)
class LaneEvent:
    """One thing that happened in one lane. A detail that is not for its `kind` stays unset."""

    kind: Kind
    lane: Lane
    text: str = ""
    """New text or reasoning, a tool's name or result, an error, or the text to take back."""
    run_id: UUID | None = None
    """The model run behind a `text`, `reasoning`, `usage` or `discard`."""
    reasoning: str = ""
    """`discard`: the reasoning to take back."""
    call: ToolCall | None = None
    result: ToolMessage | None = None
    usage: UsageMetadata | None = None
    source: str | None = None
    """`usage`: `turn`, or what the side call was for."""
    interrupt: "Interrupt | None" = None
    """`interrupt`: what to answer. None at a breakpoint, which asks nothing."""
    outcome: Outcome | None = None
    error: BaseException | None = None
    """`lane_end`: why it failed."""

    def as_json(self) -> dict[str, Any]:
        """The event as plain data for `json.dumps`, without the details that are unset.

        It may go to a browser, so of an error it gives the class alone.
        """
        call, result, interrupt = self.call, self.result, self.interrupt
        details = {
            "run_id": self.run_id and str(self.run_id),
            "reasoning": self.reasoning,
            "call": call and {"id": call["id"], "name": call["name"], "args": _plain(call["args"])},
            "result": result and {"id": result.tool_call_id, "status": result.status},
            "usage": self.usage,
            "source": self.source,
            "interrupt": interrupt and {"id": interrupt.id, "value": _plain(interrupt.value)},
            "outcome": self.outcome,
        }
        text = self.text.partition(":")[0] if self.error else self.text
        given = {name: value for name, value in details.items() if value}
        return {"kind": self.kind, "lane": self.lane.as_metadata(), "text": text, **given}


def _plain(value: Any) -> Any:
    """Any object as JSON's own types. One that has no such form is named by its class."""
    convert = partial(
        to_jsonable_python, bytes_mode="base64", fallback=lambda it: type(it).__name__
    )
    written = json.dumps(value, default=convert, skipkeys=True)
    return json.loads(written, parse_constant=lambda not_a_number: None)


def source_of(metadata: dict[str, Any], tags: list[str] | None) -> str:
    """What a model run is for. LangGraph's `nostream` tag makes any call a side call."""
    hidden = tags is not None and "nostream" in tags
    return Caller.from_metadata(metadata).source or ("hidden" if hidden else TURN)


def reasoning_and_text(message: BaseMessage) -> tuple[str, str]:
    """Split a chunk or a whole message of any vendor."""
    if isinstance(message.content, str):
        # Building content blocks would cost more than all else that is done for a token.
        reasoning = message.additional_kwargs.get("reasoning_content")
        return reasoning if isinstance(reasoning, str) else "", message.content
    blocks = message.content_blocks
    return (
        "".join(block.get("reasoning", "") for block in blocks if block["type"] == "reasoning"),
        "".join(block.get("text", "") for block in blocks if block["type"] == "text"),
    )


def reply_in(response: LLMResult) -> AIMessage | None:
    first = next(iter(response.generations[0]), None) if response.generations else None
    message = first.message if isinstance(first, ChatGeneration) else None
    return message if isinstance(message, AIMessage) else None


def token_counts(usage: UsageMetadata) -> UsageMetadata:
    """Keep what can be added up: caches and vendors put costs and nulls beside the counts."""

    def counts(values: Any) -> dict[str, Any]:
        return {
            name: counts(value) if isinstance(value, dict) else value
            for name, value in values.items()
            if isinstance(value, int | dict) and name != "total_cost"
        }

    return cast(UsageMetadata, counts(usage))
