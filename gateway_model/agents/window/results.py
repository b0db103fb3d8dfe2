"""What happens to tool results: pages are served, long results paged, empty ones named.

These hooks are not told which model asked for a call. So each guarded reply carries its own
`Paging` in `response_metadata`, where it also outlasts an interrupt and a restart.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from deepagents.backends.utils import file_data_to_string, sanitize_tool_call_id
from langchain.agents.middleware import ToolCallRequest
from langchain_core.messages import AnyMessage, ToolMessage
from langgraph.types import Command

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
_LONGEST_LINE = 75_000
"""`read_file` pages by line, and gives at most 80,000 characters with its notices."""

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


def fitted(messages: Sequence[AnyMessage], files: object) -> list[ToolMessage]:
    """Replacements for those of the latest results that the model should read in another form.

    This waits for the next turn, so that the user's middleware has had each result whole: what it
    redacts is then in no page, and is not stored.
    """
    paging = _paging(messages)
    if paging is None:
        return []
    latest = (each for each in messages[last_reply(messages) :] if isinstance(each, ToolMessage))
    return [fit for result in latest if (fit := _fit(result, paging, files)) is not result]


def _fit(result: ToolMessage, paging: Paging, files: object) -> ToolMessage:
    if is_blank(result):
        return result.model_copy(update={"content": _NO_OUTPUT})
    if _is_media_as_text(result):
        path = result.additional_kwargs["read_file_path"]
        problem = f"Error: {path} is sound or video, which you cannot take in."
        return result.model_copy(update={"content": problem, "status": "error"})
    if "full_result" in result.response_metadata:
        return result
    if files and isinstance(files, Mapping) and (text := _out_of_reach(result, files)):
        return paged(result, text, paging)
    return first_page(result, paging)


def _is_media_as_text(result: ToolMessage) -> bool:
    """LangGraph 1.3 writes out as JSON the blocks that it does not know, base64 and all."""
    return (
        "read_file_path" in result.additional_kwargs
        and isinstance(result.content, str)
        and result.content.startswith(('[{"type": "audio"', '[{"type": "video"'))
    )


def _out_of_reach(result: ToolMessage, files: Mapping[str, Any]) -> str | None:
    """What deepagents put aside of this result, if `read_file` can't get to the end of a line."""
    path = f"/large_tool_results/{sanitize_tool_call_id(result.tool_call_id)}"
    if path not in files or path not in result.text:
        return None
    text = file_data_to_string(files[path])
    return text if max(map(len, text.split("\n"))) > _LONGEST_LINE else None


def _paging(messages: Sequence[AnyMessage]) -> Paging | None:
    return messages[last_reply(messages)].response_metadata.get(PAGING_KEY) if messages else None
