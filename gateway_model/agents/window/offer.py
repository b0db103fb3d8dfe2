"""Which form of its tools an agent's model is offered, by the size of its window."""

from typing import Any

from langchain.agents.middleware import ModelRequest

from gateway_model.agents.tools.toolset import Toolset, fingerprint
from gateway_model.agents.window.budget import LEAN_UP_TO, window_of


class Offers:
    """Remembers the last toolset, since an agent's tools seldom change between turns."""

    def __init__(self) -> None:
        self._last: tuple[object, Toolset] | None = None

    def toolset(self, request: ModelRequest[Any]) -> Toolset:
        model: Any = request.model
        shorten = window_of(model) <= LEAN_UP_TO if model.lean_tools is None else model.lean_tools
        key = (model.model, shorten, fingerprint(request.tools))
        last = self._last
        if last is None or last[0] != key:
            last = self._last = key, Toolset(request.tools, model, shorten=shorten)
        return last[1]
