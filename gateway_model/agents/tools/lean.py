"""Short definitions of deepagents' built-in tools.

Every parameter, type and constraint comes from the tool itself. A tool that is the user's own, or
whose description the user has set, is left as it is.
"""

from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function

from gateway_model import _private

# No example paths or patterns: a small model copies them into its calls.
_READ_FILE = (
    "Read a file, to answer any question about what it contains. Gives {limit} lines, or limit"
    " lines after offset. The @@ header is not content."
)
_DESCRIPTIONS = {
    "ls": "List the files in a folder, such as /.",
    "read_file": _READ_FILE,
    "read_file with video": f"{_READ_FILE} For a video, offset and limit are seconds.",
    "write_file": "Create a new file, or replace all of a file's content.",
    "edit_file": "Change part of a file that you have read.",
    "delete": "Permanently delete a file, or a folder and all in it.",
    "glob": "Find files by name, at any depth. * is a wildcard. Hidden names need their dot.",
    "grep": (
        "Search inside files for literal text, not regex, and show the matching lines. path and"
        " glob narrow the search."
    ),
    "execute": (
        "Run a shell command. Use absolute paths, quote those with spaces, and chain with &&."
        " timeout is in seconds. Prefer the file tools to cat, find and grep."
    ),
}
_TASK = (
    "Delegate to a subagent. It sees only your description, so give every detail and say what to"
    " return. Only you see its report. Calls can run in parallel. Subagent types:\n"
)
_GENERAL_PURPOSE = "Research, search or any multi-step work, with your tools."
_PARAMETERS = {
    "old_string": "Exact text now in the file, unique unless replace_all",
    "new_string": "Its replacement",
}

DEFAULTS = {"grep": {"output_mode": "content"}}
"""What the short text promises. Given a file's name alone, a small model invents its lines."""

# A name or the text above explains each of these. One that deepagents adds keeps its own text.
_COVERED = {
    "ls": {"path"},
    "read_file": {"file_path", "offset", "limit"},
    "write_file": {"file_path", "content"},
    "edit_file": {"file_path", "old_string", "new_string", "replace_all"},
    "delete": {"file_path"},
    "glob": {"pattern", "path"},
    "grep": {"pattern", "path", "glob", "output_mode", "max_count", "ignore_case"},
    "execute": {"command", "timeout"},
    "task": {"description", "subagent_type"},
}


def is_built_in(tool: BaseTool) -> bool:
    """Whether deepagents made this tool. The name can't tell: a user's tool may take it."""
    module = getattr(getattr(tool, "func", None), "__module__", None) or ""
    return tool.name in _COVERED and module.startswith("deepagents.")


def lean(tool: BaseTool) -> BaseTool:
    """A built-in tool as the model should see it. Calls still run on the original."""
    description = _short_description(tool)
    if description is None:
        return tool
    schema = convert_to_openai_function(tool)["parameters"]
    properties = {
        name: _bare(name, parameter) if name in _COVERED[tool.name] else parameter
        for name, parameter in schema["properties"].items()
    }
    return tool.model_copy(
        update={"description": description, "args_schema": {**schema, "properties": properties}}
    )


def _short_description(tool: BaseTool) -> str | None:
    if tool.name != "task":
        stock = _private.stock_descriptions().get(tool.description)
        return _DESCRIPTIONS[stock].format(limit=_default_limit(tool)) if stock else None
    before, after = _private.stock_task_description()
    if not (tool.description.startswith(before) and tool.description.endswith(after)):
        return None
    subagents = tool.description.removeprefix(before).removesuffix(after)
    return _TASK + subagents.replace(_private.stock_subagent_description(), _GENERAL_PURPOSE)


def _default_limit(tool: BaseTool) -> object:
    """deepagents has changed it between releases."""
    return tool.args.get("limit", {}).get("default")


def _bare(name: str, parameter: dict[str, Any]) -> dict[str, Any]:
    """Drop the prose and the default, and "or null": leaving a parameter out does the same."""
    bare = {key: value for key, value in parameter.items() if key not in ("description", "default")}
    match bare.get("anyOf"):
        case [only, {"type": "null"}]:
            del bare["anyOf"]
            bare.update(only)
    return bare | {"description": _PARAMETERS[name]} if name in _PARAMETERS else bare
