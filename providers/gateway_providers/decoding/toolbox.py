"""The bound tools, found by the names that models and servers give them."""

import re
from collections.abc import Sequence
from functools import cached_property

from gateway_providers.decoding.limits import MAX_NAME_LENGTH
from gateway_providers.request import Json, Tool

# Harmony's tokens and namespace, and the position in a Kimi id.
_DECORATION = re.compile(r"^(?:to=)?functions[./]|<\|.*|:\d+$", re.DOTALL)
_NAMESPACE_END = re.compile(r"[:.]")
_SEPARATORS = re.compile(r"[\W_]+")


def _normalised(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


class Toolbox:
    """Does no work for any tool until a reply holds a call."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools

    @cached_property
    def _parameters(self) -> dict[str, Json]:
        return {tool.name: tool.parameters for tool in self._tools}

    @cached_property
    def _by_normalised_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self._parameters:
            names.setdefault(_normalised(name), []).append(name)
        return names

    def clean(self, written: str) -> str:
        """Return the bound name that is meant, or else the name without decoration."""
        if written in self._parameters:
            return written
        name = _DECORATION.sub("", written.strip()).strip()
        if len(name) > MAX_NAME_LENGTH:
            return name
        # Gemma 4 makes up namespaces, as in `harbour:mcp:get_tides`.
        starts = (0, *(dot.end() for dot in _NAMESPACE_END.finditer(name)))
        return next(filter(None, (self._bound(name[start:]) for start in starts)), name)

    def _bound(self, name: str) -> str | None:
        if name in self._parameters:
            return name
        # LM Studio, since 0.3.23, shows the model `get-Tides` as `get_tides`.
        matches = self._by_normalised_name.get(_normalised(name), ())
        return matches[0] if name and len(matches) == 1 else None

    def binds(self, written: str) -> bool:
        """Tell whether a name means a bound tool."""
        return self.clean(written) in self._parameters

    def may_grow(self, written: str) -> bool:
        """Tell whether a name is the beginning of a longer bound one."""
        begun = written.removeprefix("functions.")
        return any(name != begun and name.startswith(begun) for name in self._parameters)

    def parameters(self, name: str) -> Json:
        """Return a tool's schema; one that allows anything if it is not bound."""
        return self._parameters.get(name, {})
