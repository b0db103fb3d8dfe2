"""Shows a long tool result a page at a time.

The whole text stays on its own message, in `response_metadata["full_result"]`. So it is saved with
the conversation, and no two calls or subagents share a place to write. A page is read as a file,
with `read_file`: a new tool would change the start of the prompt and empty the server's cache.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypedDict

from langchain_core.messages import AnyMessage, ToolCall, ToolMessage
from langchain_core.tools import StructuredTool

from gateway_providers.estimate import estimate_tokens

_PAGE_PATH = re.compile(r"/tool_results/([0-9a-f]{12})/from_(\d{1,12})")
_NEXT_PAGE = re.compile(r'(/tool_results/[0-9a-f]{12}/)from_\d{1,12}"\.]\Z')
_NOTICE_TOKENS = 96
_ENDING_BYTES = 60
_LARGEST_PAGE = 16_000
"""In tokens, for a window so large that only deepagents' own limit cuts a result."""

SPARE_READER = StructuredTool(
    name="read_result_page",
    description="Read more of a long tool result, at the file_path given where it stops.",
    args_schema={
        "type": "object",
        "properties": {"file_path": {"type": "string"}},
        "required": ["file_path"],
    },
)
"""Offered to an agent without the built-in `read_file`, once it has a page to read."""


class Paging(TypedDict):
    """How to page the results of one reply's calls."""

    tokens: int | None
    reader: str


def has_pages(messages: Sequence[AnyMessage]) -> bool:
    return any("full_result" in message.response_metadata for message in messages)


def first_page(result: ToolMessage, paging: Paging) -> ToolMessage:
    """The result itself if it fits; else its start, with the way to the rest."""
    if paging["tokens"] is None:
        return result
    text = _split(result.content)[0]
    return result if estimate_tokens(text) <= paging["tokens"] else paged(result, text, paging)


def paged(result: ToolMessage, text: str, paging: Paging) -> ToolMessage:
    """The result with the first page of `text` in place of its own words."""
    media = _split(result.content)[1]
    page = _page(text, _name(text), 0, paging)
    return result.model_copy(
        update={
            "content": [{"type": "text", "text": page}, *media] if media else page,
            "response_metadata": {**result.response_metadata, "full_result": text},
        }
    )


def later_page(
    call: ToolCall, messages: Sequence[AnyMessage], paging: Paging
) -> ToolMessage | None:
    """Answer a call that asks for a page of this conversation's results; else None."""
    path = call["args"].get("file_path")
    if not isinstance(path, str) or not (match := _PAGE_PATH.fullmatch(path)):
        return None
    for message in reversed(messages):
        if isinstance(message, ToolMessage) and _name(text := _whole(message)) == match[1]:
            page = _page(text, match[1], int(match[2]), paging)
            return ToolMessage(page, tool_call_id=call["id"], name=call["name"])
    return None


def was_read_out(page: str, reads: Iterable[tuple[str, str]]) -> bool:
    """Whether a result is whole, or its last page is among these paths and what they gave."""
    if not (rest := _NEXT_PAGE.search(page)):
        return True
    pages = (text for path, text in reads if path.startswith(rest[1]))
    return any(not _NEXT_PAGE.search(text) for text in pages)


def put_aside(result: ToolMessage, reader: str) -> ToolMessage:
    """A stand-in for a result that there is no room for; the result itself if it is short."""
    if estimate_tokens(result.text) <= _NOTICE_TOKENS:
        return result
    notice = f"[Left out to save room. To read it, {_how(reader, _name(_whole(result)), 0)}]"
    return result.model_copy(update={"content": notice})


def is_blank(result: ToolMessage) -> bool:
    text, media = _split(result.content)
    return not media and (not text or text.isspace())


def _whole(result: ToolMessage) -> str:
    return result.response_metadata.get("full_result") or _split(result.content)[0]


def _name(text: str) -> str:
    """From the content, so that a repeated result reads the same and a changed one does not."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _how(reader: str, name: str, start: int) -> str:
    return f'call {reader} with file_path="/tool_results/{name}/from_{start}".'


def _page(text: str, name: str, start: int, paging: Paging) -> str:
    start = min(start, len(text))
    body = fitting(text, start, (paging["tokens"] or _LARGEST_PAGE) - _NOTICE_TOKENS)
    end = start + len(body)
    if end == len(text):
        return f"{body}\n\n[End of the result: characters {start} to {end}.]"
    # A command's exit status comes last, and should not take a walk through every page.
    ending = "" if start else f" It ends: {_ending(text)}"
    return (
        f"{body}\n\n[The result is cut here: characters {start} to {end} of {len(text)}.{ending}"
        f" To go on, {_how(paging['reader'], name, end)}]"
    )


def _ending(text: str) -> str:
    last = text[-_ENDING_BYTES:].encode(errors="replace")[-_ENDING_BYTES:]
    return " ".join(last.decode(errors="ignore").split())


def fitting(text: str, start: int, tokens: int) -> str:
    """As much text as fits, up to the end of a line if there is one in its second half."""
    body = text[start : start + tokens * 4]
    while (size := estimate_tokens(body)) > tokens:
        body = body[: len(body) * tokens // size]
    if start + len(body) == len(text):
        return body
    return body[: body.rfind("\n", len(body) // 2) + 1] or body


def _split(content: str | list[str | dict[Any, Any]]) -> tuple[str, list[dict[Any, Any]]]:
    if isinstance(content, str):
        return content, []
    blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in content]
    text = "\n".join(block["text"] for block in blocks if block.get("type") == "text")
    return text, [block for block in blocks if block.get("type") != "text"]
