"""Mends a call's arguments where they can mean only one thing, as `path` for `file_path`.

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
_LIMITS = ("limit", "max_count")
"""A model that sets one to 0 means no limit, and would be shown nothing."""


class Parameters:
    """One tool's parameters. A `closed` tool drops any argument that it does not name."""

    def __init__(
        self,
        schema: Mapping[str, Any],
        *,
        built_in: bool,
        closed: bool = True,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        self.names = dict.fromkeys(schema.get("properties", ())).keys()
        self._built_in = built_in
        self._closed = not schema.get("additionalProperties", not closed)
        self._defaults = defaults or {}
        # A user's tool is only helped with a call that would otherwise fail.
        self._fillable = frozenset(self.names if built_in else schema.get("required", ()))

    def mended(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """The arguments as the tool should get them."""
        arguments = self._renamed(arguments)
        if not self._built_in:
            return arguments
        arguments = {
            name: value
            for name, value in arguments.items()
            if value is not None and not (name in _LIMITS and value == 0)
        }
        # The state backend finds nothing under ".", and says so as if it had looked.
        if arguments.get("path") in (".", "./", ""):
            arguments["path"] = "/"
        return arguments | {k: v for k, v in self._defaults.items() if k not in arguments}

    def dropped(self, arguments: Mapping[str, Any]) -> list[str]:
        """The arguments that the tool would run without, and not say so."""
        given = (name for name, value in arguments.items() if value is not None)
        return [name for name in given if name not in self.names] if self._closed else []

    def _renamed(self, arguments: dict[str, Any]) -> dict[str, Any]:
        if arguments.keys() <= self.names:
            return arguments
        pairs = [
            (given, name)
            for given in arguments.keys() - self.names
            for name in self._fillable - arguments.keys()
            if _folded(given) == _folded(name) or _folded(given) in _SYNONYMS.get(_folded(name), ())
        ]
        names = {
            given: name
            for given, name in pairs
            if sum(given == other or name == target for other, target in pairs) == 1
        }
        return {names.get(given, given): value for given, value in arguments.items()}


def _folded(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
