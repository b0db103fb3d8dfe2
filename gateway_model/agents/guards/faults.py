"""Recognises a reply that would end a run with nothing to show, and words what to do about it."""

from dataclasses import dataclass

from langchain_core.messages import AIMessage, InvalidToolCall, ToolMessage

_QUOTED_CHARACTERS = 300
_TOKENS_FOR_TAGS = 32

_MORE_TOKENS = "Raise max_tokens or context_window, or limit thinking with reasoning_budget."
_BETTER_CALLS = (
    "Lower temperature, check the server's chat template and tool parser, "
    "or choose a model that is trained to call tools."
)


@dataclass(frozen=True, slots=True)
class Fault:
    """What went wrong in one reply."""

    problem: str
    """Completes "The reply ...", for the model and for the user."""
    instruction: str
    """For the model."""
    remedy: str
    """For the user: the setting to change."""


UNPARSED = Fault(
    "held a tool call that the server could not parse",
    "Make the call again, with its arguments as one valid JSON object.",
    _BETTER_CALLS,
)
_CUT = Fault(
    "reached the token limit before its answer or tool call was complete",
    "Think less and keep it short. Write a long file in several smaller steps.",
    _MORE_TOKENS,
)
_EMPTY = Fault(
    "had no answer and no usable tool call",
    "Call a tool with valid JSON arguments or, if you have finished, write your answer.",
    f"Try reasoning=False. The server may also be dropping malformed calls. {_BETTER_CALLS}",
)


def was_cut(reply: AIMessage) -> bool:
    return reply.response_metadata.get("finish_reason") == "length"


def find_fault(reply: AIMessage) -> Fault | None:
    """None if the agent can go on from this reply, or end on it."""
    if reply.tool_calls:
        return None
    if was_cut(reply) and (reply.invalid_tool_calls or _is_blank(reply) or _lost_output(reply)):
        return _CUT
    if reply.invalid_tool_calls:
        call = reply.invalid_tool_calls[0]
        reason, written = _details(reply, call)
        return Fault(
            f"had an unusable call to {call['name'] or 'a tool'} ({reason.rstrip('.')})",
            f"Correct the call and make it again. Its arguments began: {written}",
            _BETTER_CALLS,
        )
    return _EMPTY if _is_blank(reply) else None


def refusals(reply: AIMessage) -> list[ToolMessage]:
    """A result for each invalid call that came beside valid ones, saying why it did not run."""
    return [
        ToolMessage(
            f"This call was not run. {_details(reply, call)[0]}",
            tool_call_id=call["id"],
            name=call["name"],
            status="error",
        )
        for call in reply.invalid_tool_calls
        if call["id"]
    ]


def _details(reply: AIMessage, call: InvalidToolCall) -> tuple[str, str]:
    details = reply.response_metadata.get("invalid_tool_calls", {}).get(call["id"], {})
    reason = details.get("error") or call["error"] or "The arguments are not valid JSON."
    return reason, (details.get("arguments") or call["args"] or "")[:_QUOTED_CHARACTERS]


def _is_blank(reply: AIMessage) -> bool:
    return not reply.text.strip() and all(
        block["type"] in ("text", "reasoning") for block in reply.content_blocks
    )


def _lost_output(reply: AIMessage) -> bool:
    """Whether more tokens were made than bytes arrived: Ollama 0.24 drops a cut call unseen."""
    if not reply.usage_metadata:
        return False
    thoughts = (b.get("reasoning", "") for b in reply.content_blocks if b["type"] == "reasoning")
    arrived = len((reply.text + "".join(thoughts)).encode(errors="replace"))
    return reply.usage_metadata["output_tokens"] > arrived + _TOKENS_FOR_TAGS
