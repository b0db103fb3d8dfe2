"""Deltas and replies written as LangChain chunks and messages, so that both add up alike.

LangChain's stream paths need one kind of payload a chunk, and metadata and usage only once.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, UsageMetadata
from langchain_core.messages.tool import invalid_tool_call, tool_call, tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk

from gateway_providers.reply import Call, CallDelta, Delta, ReasoningDelta, Reply, TextDelta, Usage

_FIRST_CALL_INDEX = 1_000
"""Calls share their index space with content blocks, which LangChain numbers from 0."""

# LangChain closes partial JSON and runs the result. Inside a string or outside one, this leaves a
# `]` that matches nothing, on which its parser gives up. The space completes a dangling backslash.
_UNREPAIRABLE = ' ]"]'


class ChunkWriter:
    """Writes the chunks of one streamed call."""

    def __init__(self) -> None:
        self._started_calls: set[int] = set()

    def write(
        self, deltas: Sequence[Delta], calls: Sequence[Call] = ()
    ) -> list[ChatGenerationChunk]:
        """Return the chunks for a batch. With the last batch, pass the finished calls."""
        chunks = []
        fragments: list[CallDelta] = []
        for delta in deltas:
            if isinstance(delta, TextDelta):
                chunks.append(_chunk(delta.text))
            elif isinstance(delta, ReasoningDelta):
                chunks.append(_chunk(additional_kwargs={"reasoning_content": delta.text}))
            else:
                fragments.append(delta)
        for index, call in enumerate(calls):
            if call.arguments is None:
                fragments.append(CallDelta(index, _spoiler(call.error)))
        if fragments:
            chunks.append(self._calls(fragments))
        return chunks

    def spoil_started_calls(self) -> Iterator[ChatGenerationChunk]:
        """Make every started call invalid, for a caller who keeps a failed stream's chunks."""
        if started := sorted(self._started_calls):
            yield self._calls(
                [CallDelta(index, _spoiler("The reply failed.")) for index in started]
            )

    def _calls(self, fragments: list[CallDelta]) -> ChatGenerationChunk:
        by_index: dict[int, list[CallDelta]] = {}
        for fragment in fragments:
            by_index.setdefault(fragment.index, []).append(fragment)
        self._started_calls.update(by_index)
        pieces = [
            tool_call_chunk(
                index=_FIRST_CALL_INDEX + index,
                id=parts[0].id,
                name=parts[0].name,
                args="".join(part.arguments for part in parts),
            )
            for index, parts in by_index.items()
        ]
        return _chunk(tool_call_chunks=pieces)


def last_chunk(reply: Reply, metadata: dict[str, Any]) -> ChatGenerationChunk:
    """Return the empty chunk that ends a stream."""
    usage = _usage(reply.usage)
    return _chunk(response_metadata=metadata, usage_metadata=usage, chunk_position="last")


def to_message(reply: Reply, metadata: dict[str, Any]) -> AIMessage:
    """Return a whole reply as a message."""
    return AIMessage(
        reply.text,
        additional_kwargs={"reasoning_content": reply.reasoning} if reply.reasoning else {},
        tool_calls=[
            tool_call(name=call.name, args=call.arguments, id=call.id)
            for call in reply.calls
            if call.arguments is not None
        ],
        invalid_tool_calls=[
            invalid_tool_call(
                name=call.name,
                args=call.released + _spoiler(call.error),
                id=call.id,
                error=call.error,
            )
            for call in reply.calls
            if call.arguments is None
        ],
        usage_metadata=_usage(reply.usage),
        response_metadata=metadata,
    )


def _chunk(content: str = "", **fields: Any) -> ChatGenerationChunk:
    # With no id, LangChain gives it the run's rather than first making up another.
    return ChatGenerationChunk(message=AIMessageChunk(content=content, id=None, **fields))


def _spoiler(reason: str | None) -> str:
    """Summed chunks lose an invalid call's `error`, so the reason travels in its arguments."""
    return f"{_UNREPAIRABLE} Not run: {reason}"


def _usage(usage: Usage) -> UsageMetadata:
    read, written = usage.input_tokens or 0, usage.output_tokens or 0
    metadata = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
    if usage.cached_tokens is not None:
        metadata["input_token_details"] = {"cache_read": usage.cached_tokens}
    if usage.reasoning_tokens is not None:
        metadata["output_token_details"] = {"reasoning": usage.reasoning_tokens}
    return metadata
