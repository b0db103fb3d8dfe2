"""LangChain messages read into turns, whichever provider or checkpoint they came from."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, cast

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    FunctionMessage,
    InvalidToolCall,
    SystemMessage,
    ToolMessage,
)
from pydantic_core import to_json

from gateway_model.errors import InvalidRequestError
from gateway_providers.request import Image, PastCall, Role, Turn

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "assistant": "assistant",
    "ai": "assistant",
}
_UNSENDABLE = ("audio", "video", "file")


def to_turns(messages: Sequence[BaseMessage]) -> list[Turn]:
    """Return the turns that the messages hold."""
    turns: list[Turn] = []
    invalid: list[tuple[Turn, list[InvalidToolCall]]] = []
    for message in messages:
        turn = _to_turn(message)
        if turn.role == "assistant" and (calls := getattr(message, "invalid_tool_calls", None)):
            invalid.append((turn, calls))
        if not isinstance(message.content, str):
            results = _read_blocks(message.content_blocks, turn)
            turns += results
            if results and not (turn.text or turn.parts):
                continue
        turns.append(turn)
    if invalid:
        _keep_answered(invalid, {turn.call_id for turn in turns if turn.call_id})
    return turns


@cache
def _role_of(kind: type[BaseMessage]) -> Role:
    """Cached, since testing against a pydantic class is slow."""
    if issubclass(kind, AIMessage):
        return "assistant"
    if issubclass(kind, ToolMessage | FunctionMessage):
        return "tool"
    return "system" if issubclass(kind, SystemMessage) else "user"


def _to_turn(message: BaseMessage) -> Turn:
    content = message.content
    turn = Turn(_role_of(type(message)), content if isinstance(content, str) else "")
    if turn.role == "assistant":
        message = cast("AIMessage", message)
        reasoning = message.additional_kwargs.get("reasoning_content")
        turn.reasoning = reasoning if isinstance(reasoning, str) else ""
        turn.calls = [
            PastCall(call["id"] or "call", call["name"], call["args"])
            for call in message.tool_calls
        ]
    elif turn.role == "tool":
        turn.call_id, turn.name = getattr(message, "tool_call_id", ""), message.name or ""
    elif isinstance(message, ChatMessage):
        turn.role = _ROLES.get(message.role, "user")
    return turn


def _read_blocks(blocks: Sequence[Mapping[str, Any]], turn: Turn) -> list[Turn]:
    """Fill in a turn. Return the tool results in it, which Anthropic puts in user messages."""
    results: list[Turn] = []
    parts: list[str | Image] = []
    thoughts: list[str] = []
    for block in blocks:
        block = block["value"] if block["type"] == "non_standard" else block
        kind = block.get("type")
        if kind in ("text", "text-plain", "input_text", "output_text"):
            parts += filter(None, [block.get("text")])
        elif kind in ("reasoning", "thinking"):
            thoughts += filter(None, [block.get(kind)])
        elif turn.role == "assistant":
            _read_call(block, turn)
        elif kind in ("image", "image_url"):
            parts.append(_image(block))
        elif kind == "tool_result":
            answer = ToolMessage(
                block.get("content") or "", tool_call_id=block.get("tool_use_id", "")
            )
            results += to_turns([answer])
        elif kind in _UNSENDABLE and turn.role == "user":
            raise InvalidRequestError(
                f"A message holds {kind} content, and only text and images can be sent."
                " Convert it to one of those."
            )
        elif kind in _UNSENDABLE:
            parts.append(f"[Some {kind} content was left out: this model cannot read it.]")
        elif "cachePoint" not in block:
            parts.append(to_json(block, fallback=str).decode())
    # An answer's blocks are the pieces of one text; anyone else's are separate paragraphs.
    separator = "" if turn.role == "assistant" else "\n"
    turn.text = separator.join(part for part in parts if isinstance(part, str))
    turn.reasoning = turn.reasoning or "".join(part for part in thoughts if isinstance(part, str))
    if any(isinstance(part, Image) for part in parts):
        turn.parts = parts
    return results


def _read_call(block: Mapping[str, Any], turn: Turn) -> None:
    """Keep a call that is only in the content, as in a history written by hand."""
    arguments = block.get("args", block.get("input"))
    is_call = block.get("type") in ("tool_call", "tool_use") and isinstance(arguments, dict)
    if is_call and all(call.id != (block.get("id") or "call") for call in turn.calls):
        turn.calls = [*turn.calls, PastCall(block.get("id") or "call", block["name"], arguments)]


def _image(block: Mapping[str, Any]) -> Image:
    if data := block.get("base64"):
        return Image(f"data:{block.get('mime_type') or 'image/png'};base64,{data}")
    url = block.get("url") or block.get("image_url")
    url = url.get("url") if isinstance(url, dict) else url
    if not isinstance(url, str):
        raise InvalidRequestError("An image has neither base64 data nor a URL. Give it one.")
    return Image(url)


def _keep_answered(invalid: list[tuple[Turn, list[InvalidToolCall]]], answered: set[str]) -> None:
    """Replay an invalid call only for the sake of its error result, and without its arguments."""
    for turn, calls in invalid:
        kept = (
            PastCall(call["id"], call["name"] or "unknown", {})
            for call in calls
            if call["id"] and call["id"] in answered
        )
        turn.calls = [*turn.calls, *kept]
