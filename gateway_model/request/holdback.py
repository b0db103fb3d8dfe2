"""Holding back a streamed answer that may yet have to be asked for again."""

from gateway_providers import checks
from gateway_providers.reply import CallDelta, Delta, ReasoningDelta
from gateway_providers.request import ChatRequest
from gateway_providers.totals import REASONING_BREAK


class Holdback:
    """Lets reasoning through. An answer that must pass a check waits, unless a wanted call starts.

    Args:
        request: What the reply answers.
        after_reasoning: The message already holds the reasoning of an earlier request.
    """

    def __init__(self, request: ChatRequest, *, after_reasoning: bool) -> None:
        self._request = request
        self._open = request.tool_choice != "required" and not checks.answers_beside_tools(request)
        self._break = REASONING_BREAK if after_reasoning else ""
        self._held: list[Delta] = []
        self.released = False
        self.answer_released = False

    def admit(self, deltas: list[Delta]) -> list[Delta]:
        """Return what can go to the caller now."""
        going: list[Delta] = []
        for delta in deltas:
            if isinstance(delta, ReasoningDelta):
                going.append(ReasoningDelta(self._break + delta.text) if self._break else delta)
                self._break = ""
                continue
            self._held.append(delta)
            if self._open or self._is_wanted(delta):
                going += self._held
                self._held, self._open, self.answer_released = [], True, True
        self.released = self.released or bool(going)
        return going

    def accept(self, last_deltas: list[Delta]) -> list[Delta]:
        """Return all the rest of a reply that has passed its checks."""
        return self.admit(last_deltas) + self._held

    def reject(self, last_deltas: list[Delta]) -> list[Delta]:
        """Return the rest of the reasoning, which alone is kept of a reply that is asked again."""
        return self.admit([delta for delta in last_deltas if isinstance(delta, ReasoningDelta)])

    def _is_wanted(self, delta: Delta) -> bool:
        name = delta.name if isinstance(delta, CallDelta) else None
        return name is not None and any(tool.name == name for tool in self._request.allowed_tools)
