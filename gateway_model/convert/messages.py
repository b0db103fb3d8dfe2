"""LangChain messages read into turns, whichever provider or checkpoint they came from."""

import base64
import contextlib
import re
from collections.abc import Mapping, Sequence
from email.message import Message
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
from gateway_providers.json_values import dig
from gateway_providers.request import Image, PastCall, Role, Turn

_ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
}
_UNSENDABLE: dict[object, str] = {
    **dict.fromkeys(("image", "image_url"), "an image"),
    **dict.fromkeys(("audio", "input_audio"), "audio"),
    **dict.fromkeys(("video", "video_url"), "video"),
    **dict.fromkeys(("file", "input_file"), "a file"),
    "text-plain": "a document that is a link or cannot be decoded",
    "server_tool_result": "the result of another provider's tool",
}
_TEXT_TYPE = re.compile(r"text/|application/(.*[+-])?(json|xml|yaml|toml)\b")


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
        if turn.role == "tool" and getattr(message, "status", None) == "error":
            _mark_failed(turn)
        turns.append(turn)
    if invalid:
        _keep_answered(invalid, {turn.call_id for turn in turns if turn.call_id})
    _name_speakers(turns)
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
    turn.name = message.name or ""
    if turn.role == "assistant":
        message = cast("AIMessage", message)
        reasoning = message.additional_kwargs.get("reasoning_content")
        turn.reasoning = reasoning if isinstance(reasoning, str) else ""
        turn.calls = [
            PastCall(call["id"] or "call", call["name"], call["args"])
            for call in message.tool_calls
        ]
    elif turn.role == "tool":
        turn.call_id = getattr(message, "tool_call_id", "")
    elif isinstance(message, ChatMessage):
        turn.role = _ROLES.get(message.role, "user")
        if message.role not in _ROLES:
            turn.name = turn.name or message.role
    return turn


def _read_blocks(blocks: Sequence[Mapping[str, Any]], turn: Turn) -> list[Turn]:
    """Fill in a turn. Return the tool results in it, which Anthropic puts in user messages."""
    results: list[Turn] = []
    parts: list[str | Image] = []
    thoughts: list[str] = []
    for block in blocks:
        block = block["value"] if block["type"] == "non_standard" else block
        kind = block.get("type")
        if kind in ("reasoning", "thinking"):
            thoughts += filter(None, [block.get(kind)])
        elif kind == "tool_result":
            answer = ToolMessage(
                block.get("content") or "",
                tool_call_id=block.get("tool_use_id", ""),
                status="error" if block.get("is_error") else "success",
            )
            results += to_turns([answer])
        elif kind in ("tool_call", "tool_use") and turn.role == "assistant":
            _read_call(block, turn)
        elif part := _read_part(block, turn.role):
            parts.append(part)
    # An answer's blocks are the pieces of one text; anyone else's are separate paragraphs.
    separator = "" if turn.role == "assistant" else "\n"
    turn.text = separator.join(part for part in parts if isinstance(part, str))
    turn.reasoning = turn.reasoning or "".join(part for part in thoughts if isinstance(part, str))
    if any(isinstance(part, Image) for part in parts):
        turn.parts = parts
    return results


def _read_part(block: Mapping[str, Any], role: Role) -> str | Image | None:
    """Return what a block shows the model, if anything."""
    kind = block.get("type")
    if kind in ("text", "input_text", "output_text", "refusal"):
        return block.get("text") or block.get("refusal")
    if (text := attached_text(block)) is not None:
        return text
    if kind in ("image", "image_url", "input_image") and role != "assistant":
        return _image(block)
    if kind in _UNSENDABLE:
        return _leave_out(_UNSENDABLE[kind], role)
    if role == "assistant" or "cachePoint" in block:
        # Another provider's own records, such as signatures, mean nothing to this model.
        return None
    return to_json(block, fallback=str).decode()


def _leave_out(what: str, role: Role) -> str:
    """Refuse what the caller can change. In the history, a note must do, or the thread is stuck."""
    if role in ("user", "system"):
        raise InvalidRequestError(
            f"A message holds {what}, and only text and images can be sent."
            " Convert it to one of those."
        )
    return f"[Left out, since this model cannot read it: {what}.]"


def attached_text(block: Mapping[str, Any]) -> str | None:
    """Return an attached text under its title. None if it is not text, or is somewhere else."""
    if block.get("type") not in ("text-plain", "file"):
        return None
    text, media_type = block.get("text"), block.get("mime_type") or ""
    is_text = block["type"] == "text-plain" or _TEXT_TYPE.match(media_type)
    if text is None and is_text and block.get("base64") is not None:
        header = Message()
        header["content-type"] = media_type
        with contextlib.suppress(ValueError, LookupError):
            data = base64.b64decode("".join(block["base64"].split()), validate=True)
            text = data.decode(header.get_content_charset("utf-8-sig"))
    if text is None:
        return None
    title = block.get("title") or block.get("filename") or dig(block.get("extras"), "filename")
    return "\n".join(filter(None, (title, block.get("context"), text)))


def _read_call(block: Mapping[str, Any], turn: Turn) -> None:
    """Keep a call that is only in the content, as in a history written by hand."""
    arguments, call_id = block.get("args", block.get("input")), block.get("id") or "call"
    if isinstance(arguments, dict) and all(call.id != call_id for call in turn.calls):
        turn.calls = [*turn.calls, PastCall(call_id, block["name"], arguments)]


def _image(block: Mapping[str, Any]) -> Image:
    if data := block.get("base64"):
        return Image(f"data:{block.get('mime_type') or 'image/png'};base64,{data}")
    url = block.get("url") or block.get("image_url")
    url = url.get("url") if isinstance(url, dict) else url
    if not isinstance(url, str):
        raise InvalidRequestError("An image has neither base64 data nor a URL. Give it one.")
    return Image(url)


def _mark_failed(result: Turn) -> None:
    """No wire has a field for a result's status."""
    if "error" not in result.text[:200].lower():
        _prefix(result, "Error:")


def _name_speakers(turns: list[Turn]) -> None:
    """Put names in the text, since Ollama has no field for them and most templates ignore it.

    An agent signs all its messages. That one name says nothing, and the model would copy it.
    """
    agents = {turn.name for turn in turns if turn.role == "assistant"} - {""}
    labelled = ("system", "user", "assistant") if len(agents) > 1 else ("system", "user")
    for turn in turns:
        if turn.role in labelled and turn.name and (turn.text or turn.parts):
            _prefix(turn, f"{turn.name}:")


def _prefix(turn: Turn, label: str) -> None:
    if not turn.text.startswith(label):
        turn.text = f"{label} {turn.text}"
        turn.parts = turn.parts and [label, *turn.parts]


def _keep_answered(invalid: list[tuple[Turn, list[InvalidToolCall]]], answered: set[str]) -> None:
    """Replay an invalid call only for the sake of its error result, and without its arguments."""
    for turn, calls in invalid:
        kept = (
            PastCall(call["id"], call["name"] or "unknown", {})
            for call in calls
            if call["id"] and call["id"] in answered
        )
        turn.calls = [*turn.calls, *kept]
