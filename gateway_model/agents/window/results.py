"""What happens to tool results: pages are served, long results paged, empty ones named.

These hooks are not told which model asked for a call. So each guarded reply carries its own
`Paging` in `response_metadata`, where it also outlasts an interrupt and a restart.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from deepagents.backends.protocol import BackendProtocol
from deepagents.backends.utils import validate_path
from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AnyMessage, ToolMessage
from langgraph.types import Command

from gateway_model import _private
from gateway_model.agents.tools.lean import is_built_in
from gateway_model.agents.window.budget import last_reply
from gateway_model.agents.window.paging import (
    SPARE_READER,
    Paging,
    first_page,
    is_blank,
    later_page,
    paged,
)

PAGING_KEY = "result_paging"
_NO_OUTPUT = "(The tool returned no output.)"
_CUT_MID_LINE = re.compile(r"(?:[^@\n].*\n|\n)*@@ lines (\d+)-.* \| truncated mid-line \|")
"""The start of a `read_file` result: any notices, then its header."""
_WHOLE_LINE = "whole_line"

Result = ToolMessage | Command[Any]


def requested_page(request: ToolCallRequest) -> ToolMessage | None:
    """The page that this call asks for, if that is what it does."""
    name, tool = request.tool_call["name"], request.tool
    reader = (
        name == SPARE_READER.name if tool is None else name == "read_file" and is_built_in(tool)
    )
    if not reader:
        return None
    paging = _paging(request.state["messages"]) or Paging(tokens=None, reader=name)
    page = later_page(request.tool_call, request.state["messages"], paging)
    if page is None and tool is None:
        problem = "Error: no such page. Use the file_path given where the result stops."
        return ToolMessage(problem, tool_call_id=request.tool_call["id"], name=name, status="error")
    return page


def line_reader(request: ToolCallRequest, result: Result) -> Callable[[], ToolMessage] | None:
    """If `read_file` cut a line, what reads the whole line, which is then paged like any result.

    `read_file` pages by line, so it can't get past the first 80,000 characters of one.
    """
    tool = request.tool
    if not (tool and tool.name == "read_file" and isinstance(result, ToolMessage)):
        return None
    header = _CUT_MID_LINE.match(result.text)
    if not (header and is_built_in(tool) and _paging(request.state["messages"])):
        return None
    path = validate_path(request.tool_call["args"]["file_path"])
    return partial(_with_whole_line, result, _private.backend_of(tool), path, int(header[1]))


def _with_whole_line(
    result: ToolMessage, backend: BackendProtocol, path: str, number: int
) -> ToolMessage:
    read = backend.read(path, offset=number - 1, limit=1)
    if not read.file_data:
        return result
    more = f" | next offset {read.next_offset}" if read.next_offset else ""
    text = f"@@ lines {number}-{number}{more} @@\n{read.file_data['content']}"
    return result.model_copy(update={"content": text, "response_metadata": {_WHOLE_LINE: True}})


def fitted(messages: Sequence[AnyMessage]) -> list[ToolMessage]:
    """Replacements for those of the latest results that the model should read in another form.

    This waits for the next turn, so that the user's middleware has had each result whole: what it
    redacts is then in no page, and is not stored.
    """
    paging = _paging(messages)
    if paging is None:
        return []
    latest = (each for each in messages[last_reply(messages) :] if isinstance(each, ToolMessage))
    return [fit for result in latest if (fit := _fit(result, paging)) is not result]


def _fit(result: ToolMessage, paging: Paging) -> ToolMessage:
    if is_blank(result):
        return result.model_copy(update={"content": _NO_OUTPUT})
    if _is_media_as_text(result):
        path = result.additional_kwargs["read_file_path"]
        problem = f"Error: {path} is sound or video, which you cannot take in."
        return result.model_copy(update={"content": problem, "status": "error"})
    if "full_result" in result.response_metadata:
        return result
    if _WHOLE_LINE in result.response_metadata:
        return paged(result, result.text, paging)
    return first_page(result, paging)


def _is_media_as_text(result: ToolMessage) -> bool:
    """LangGraph 1.3 writes out as JSON the blocks that it does not know, base64 and all."""
    return (
        "read_file_path" in result.additional_kwargs
        and isinstance(result.content, str)
        and result.content.startswith(('[{"type": "audio"', '[{"type": "video"'))
    )


def _paging(messages: Sequence[AnyMessage]) -> Paging | None:
    return messages[last_reply(messages)].response_metadata.get(PAGING_KEY) if messages else None
