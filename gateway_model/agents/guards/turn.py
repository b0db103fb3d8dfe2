"""One guarded model turn, without I/O: what to send, and what to make of each reply.

A bad reply never enters the conversation. The model is told of it in the next attempt only.
"""

from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import ModelResponse
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage

from gateway_model.agents.guards import faults
from gateway_model.agents.guards.loops import find_loop
from gateway_model.agents.tools.toolset import Toolset
from gateway_model.agents.window.keeper import WindowKeeper
from gateway_model.errors import NoAnswerError, UnparsedOutputError

RECOVERABLE = (UnparsedOutputError, StructuredOutputValidationError, ContextOverflowError)
"""Errors that another attempt may get past."""

Outcome = (
    ModelResponse[Any]
    | UnparsedOutputError
    | StructuredOutputValidationError
    | ContextOverflowError
)

_ROUNDS_BEFORE_REMINDER = 3


@dataclass(frozen=True, slots=True)
class Limits:
    max_retries: int
    max_repeats: int


class GuardedTurn:
    """Send `request` and pass the outcome to `judge`, until there is a `response`."""

    def __init__(
        self,
        keeper: WindowKeeper,
        toolset: Toolset,
        limits: Limits,
    ) -> None:
        self._toolset, self._limits = toolset, limits
        self._attempts = 0
        self.response: ModelResponse[Any] | None = None
        self._keeper, self.request = keeper, keeper.request
        history = self.request.state["messages"]
        at_least = min(_ROUNDS_BEFORE_REMINDER, limits.max_repeats)
        self._loop = find_loop(history, at_least=at_least, at_most=limits.max_repeats)
        if self._loop:
            self._remind(
                f"You have made the same call to {self._loop.tools} {self._loop.rounds} times, with"
                " the same result each time. Do something different, or answer with what you have."
            )

    def judge(self, outcome: Outcome) -> None:
        """Set `response`, or the `request` to send next."""
        self.response = self._response_to(outcome)

    def _response_to(self, outcome: Outcome) -> ModelResponse[Any] | None:
        """The response to hand to the agent, or None to send `request` again."""
        if isinstance(outcome, ContextOverflowError):
            self._keeper.make_room(outcome)
            self.request = self._keeper.request
            return None
        self._attempts += 1
        if isinstance(outcome, UnparsedOutputError):
            self._retry(faults.UNPARSED, outcome)
            return None
        if isinstance(outcome, StructuredOutputValidationError):
            if self._rejects(outcome.ai_message, outcome):
                return None
            raise outcome
        reply = next(iter(outcome.result), None)
        if not isinstance(reply, AIMessage):
            return outcome
        self._keeper.discount_earlier_requests(reply)
        if self._rejects(reply):
            return None
        if reply.tool_calls:
            self._correct_names(reply)
            self._stop_if_stuck(reply)
            self._keeper.plan_paging(reply)
        if reply.invalid_tool_calls:
            return replace(outcome, result=[*outcome.result, *faults.refusals(reply)])
        return outcome

    def _rejects(self, reply: AIMessage, cause: Exception | None = None) -> bool:
        self._keeper.check_room(reply)
        if fault := faults.find_fault(reply):
            self._retry(fault, cause)
        return fault is not None

    def _correct_names(self, reply: AIMessage) -> None:
        for call in reply.tool_calls:
            if parameters := self._toolset.parameters.get(call["name"]):
                call["args"] = parameters.renamed(call["args"])

    def _stop_if_stuck(self, reply: AIMessage) -> None:
        loop = self._loop
        if loop and loop.rounds >= self._limits.max_repeats and loop.continued_by(reply):
            raise _no_answer(
                f"{self._name} is stuck.",
                f"It has called {loop.tools} {loop.rounds} times with the same arguments and the "
                "same result, and asks again.",
                "Raise temperature or choose a larger model. If it is meant to poll, pass "
                "GatewayMiddleware(max_repeats=...).",
            )

    def _retry(self, fault: faults.Fault, cause: Exception | None) -> None:
        if self._attempts > self._limits.max_retries:
            tries = "1 attempt" if self._attempts == 1 else f"{self._attempts} attempts"
            raise _no_answer(
                f"{self._name} gave no usable reply in {tries}.",
                f"The last one {fault.problem}.",
                fault.remedy,
            ) from cause
        # The number makes each prompt new, so a greedy model or a cache can't just repeat itself.
        self._remind(
            f"Your last reply {fault.problem}, so nothing was done. "
            f"This is attempt {self._attempts + 1}. {fault.instruction}"
        )

    def _remind(self, text: str) -> None:
        first = self._keeper.request
        self.request = first.override(messages=[*first.messages, HumanMessage(text)])

    @property
    def _name(self) -> str:
        return f"The model {getattr(self.request.model, 'model', '')!r}"


def _no_answer(headline: str, detail: str, remedy: str) -> NoAnswerError:
    """The detail may quote the model, so it stays out of the summary, which spans record."""
    error = NoAnswerError(f"{headline} {detail} {remedy}")
    error.summary = f"{headline} {remedy}"
    return error
