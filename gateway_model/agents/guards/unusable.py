"""Guards against a reply that is empty, or whose calls cannot run as they were written."""

from dataclasses import replace

from langchain_core.messages import AIMessage, InvalidToolCall, ToolMessage

from gateway_model.agents.guards import phrases
from gateway_model.agents.guards.trail import LOOKS, Trail
from gateway_model.agents.guards.verdicts import BETTER_CALLS, Reject

_QUOTED_CHARACTERS = 300
_TOKENS_FOR_TAGS = 32

UNPARSED = Reject(
    "unparsed_call",
    "held a tool call that the server could not parse",
    "Make the call again, with its arguments as one valid JSON object.",
    BETTER_CALLS,
)
_CUT = Reject(
    "cut_reply",
    "reached the token limit before its answer or tool call was complete",
    "Think less and keep it short. Write a long file in several smaller steps.",
    "Raise max_tokens or context_window, or limit thinking with reasoning_budget.",
)
_EMPTY = Reject(
    "empty_reply",
    "had no answer and no usable tool call",
    "Call a tool with valid JSON arguments or, if you have finished, write your answer.",
    f"Try reasoning=False. The server may also be dropping malformed calls. {BETTER_CALLS}",
)


def empty_or_broken(reply: AIMessage, trail: Trail) -> Reject | None:
    """deepagents takes a reply with no call that can run for the end of a successful run."""
    if reply.tool_calls:
        return None
    was_cut = reply.response_metadata.get("finish_reason") == "length"
    if was_cut and (reply.invalid_tool_calls or _is_blank(reply) or _lost_output(reply)):
        return _CUT
    if reply.invalid_tool_calls:
        call = reply.invalid_tool_calls[0]
        reason, written = _details(reply, call)
        return Reject(
            "invalid_call",
            f"had an unusable call to {call['name'] or 'a tool'} ({reason.rstrip('.')})",
            f"Correct the call and make it again. Its arguments began: {written}",
            BETTER_CALLS,
        )
    if not _is_blank(reply):
        return None
    about_files = trail.named_files or phrases.is_about_files(trail.request)
    if trail.actions[_EMPTY.name] and about_files and not trail.steps:
        # Ollama drops a call with bad JSON unseen. A grammar keeps the next one valid.
        return replace(_EMPTY, tools=[n for n in LOOKS if n in trail.tools.built_in] or None)
    return _EMPTY


def dropped_arguments(reply: AIMessage, trail: Trail) -> Reject | None:
    """A tool would run without an argument that it does not know: on its defaults, say."""
    for call in reply.tool_calls:
        parameters = trail.tools.parameters.get(call["name"])
        if parameters and (dropped := parameters.dropped(call["args"])):
            unknown = ", ".join(dropped)[:_QUOTED_CHARACTERS]
            advice = f"Its arguments are: {', '.join(parameters.names) or 'none'}."
            for name, other in trail.tools.parameters.items():
                if other.names == call["args"].keys():
                    advice += f" The ones that you gave belong to {name}."
            return Reject(
                "unknown_arguments",
                f"gave {call['name']} arguments that it does not have ({unknown})",
                advice,
                BETTER_CALLS,
            )
    return None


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
