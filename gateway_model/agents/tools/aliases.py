"""Renames a tool call's argument when it can only mean one parameter, as `path` for `file_path`.

This happens on the model's reply, before the agent sees it. So approvals, permissions and limits
all judge the very call that will run.
"""

from collections.abc import Mapping
from typing import Any

# Spelt as `_folded` gives them. Any parameter also answers to its own name in another style.
_SYNONYMS = {
    "filepath": {"path", "file", "filename", "absolutepath"},
    "path": {"filepath", "dir", "directory", "dirpath", "directorypath", "folder"},
    "content": {"contents", "text", "filetext", "filecontent"},
    "oldstring": {"old", "oldstr", "oldtext"},
    "newstring": {"new", "newstr", "newtext"},
    "pattern": {"query"},
    "command": {"cmd"},
    "description": {"prompt", "task", "instructions"},
    "subagenttype": {"subagent", "agent", "agenttype"},
}


class Parameters:
    """One tool's parameter names."""

    def __init__(self, schema: Mapping[str, Any], built_in: bool) -> None:
        self._names = frozenset(schema.get("properties", ()))
        # A user's tool is only helped with a call that would otherwise fail.
        self._fillable = self._names if built_in else frozenset(schema.get("required", ()))

    def renamed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments under their right names; the same object if none needs renaming."""
        if arguments.keys() <= self._names:
            return arguments
        pairs = [
            (given, name)
            for given in arguments.keys() - self._names
            for name in self._fillable - arguments.keys()
            if _folded(given) == _folded(name) or _folded(given) in _SYNONYMS.get(_folded(name), ())
        ]
        names = {
            given: name
            for given, name in pairs
            if sum(given == other or name == target for other, target in pairs) == 1
        }
        if not names:
            return arguments
        return {names.get(given, given): value for given, value in arguments.items()}


def _folded(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
