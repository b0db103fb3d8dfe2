"""One guarded model turn, without I/O: what to send, and carrying out the guards' verdicts.

A bad reply never enters the conversation. The model is told of it in the next attempt only.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain.agents.middleware import ModelRequest, ModelResponse
from langchain.agents.structured_output import StructuredOutputValidationError
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, HumanMessage

from gateway_model.agents.guards import GUARDS, looks, next_look, unusable
from gateway_model.agents.guards.loops import find_loop
from gateway_model.agents.guards.trail import ACTIONS_KEY, Trail, is_look
from gateway_model.agents.guards.verdicts import Amend, Look, Nudge, Reject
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

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Limits:
    max_retries: int
    max_repeats: int


class GuardedTurn:
    """Send `request` and pass the outcome to `judge`, until there is a `response`."""

    def __init__(self, keeper: WindowKeeper, toolset: Toolset, limits: Limits) -> None:
        self._keeper, self._limits = keeper, limits
        self.request = request = self._plain_request()
        self.response: ModelResponse[Any] | None = None
        self._trail = trail = Trail(request.state["messages"], request.system_prompt or "", toolset)
        self._generations = 0
        self._actions: list[str] = []
        self._loop = find_loop(trail.messages, limits.max_repeats)
        if made := looks.follow_up(trail):
            self._act("follow_up" if is_look(made) else "reply_released")
            self._review(ModelResponse([made]), made)
        elif self._loop:
            self._act("loop_reminder")
            self._ask(
                f"You have made the same call to {self._loop.tools} {self._loop.rounds} times, with"
                " the same result each time. Do something different, or answer with what you have."
            )

    def judge(self, outcome: Outcome) -> None:
        """Set `response`, or the `request` to send next. Raises when there is to be neither."""
        if isinstance(outcome, ContextOverflowError):
            self._keeper.make_room(outcome)
            self.request = self._plain_request()
        elif isinstance(outcome, UnparsedOutputError):
            self._generations += 1
            self._reject(unusable.UNPARSED, outcome)
        elif isinstance(outcome, StructuredOutputValidationError):
            self._take_in(outcome.ai_message)
            if not self._overrules(outcome.ai_message, can_stand=False, cause=outcome):
                raise outcome
        elif isinstance(reply := next(iter(outcome.result), None), AIMessage):
            self._take_in(reply)
            self._review(outcome, reply)
        else:
            self.response = outcome

    def _take_in(self, reply: AIMessage) -> None:
        self._generations += reply.response_metadata.get("generations", 1)
        self._keeper.discount_earlier_requests(reply)
        self._keeper.check_room(reply)
        for call in reply.tool_calls:
            if parameters := self._trail.tools.parameters.get(call["name"]):
                mended = parameters.mended(call["args"])
                if mended != call["args"]:
                    _set_arguments(reply, call["id"], mended)
                    self._act("arguments_mended")

    def _review(self, response: ModelResponse[Any], reply: AIMessage) -> None:
        if is_look(reply) or not self._overrules(
            reply, can_stand=response.structured_response is None
        ):
            self._stop_if_stuck(reply)
            self._respond(replace(response, result=[*response.result, *unusable.refusals(reply)]))

    def _overrules(
        self, reply: AIMessage, *, can_stand: bool, cause: Exception | None = None
    ) -> bool:
        """Carry out the first verdict that is within its bounds. False if the reply stands."""
        for guard in GUARDS:
            match guard(reply, self._trail):
                case Reject() as verdict:
                    self._reject(verdict, cause)
                    return True
                case Nudge() as verdict if self._may_nudge(verdict):
                    self._act(verdict.name)
                    self._ask(verdict.instruction, tool_choice=_tool_choice(verdict.tools))
                    return True
                case Look() as verdict if self._may_look(verdict):
                    self._act(verdict.name)
                    self._respond(ModelResponse([looks.hold(reply, verdict, can_stand=can_stand)]))
                    return True
                case Amend(name, call_id, arguments):
                    self._act(name)
                    _set_arguments(reply, call_id, arguments)
        return False

    def _may_nudge(self, nudge: Nudge) -> bool:
        return not self._trail.actions[nudge.name] and self._generations <= self._limits.max_retries

    def _may_look(self, look: Look) -> bool:
        new = all(next_look.may_try(call, self._trail) for call in look.calls)
        return new and looks.may_look(self._trail)

    def _respond(self, response: ModelResponse[Any]) -> None:
        reply = response.result[0]
        if self._actions:
            reply.response_metadata[ACTIONS_KEY] = list(dict.fromkeys(self._actions))
        if isinstance(reply, AIMessage) and reply.tool_calls:
            self._keeper.plan_paging(reply)
        self.response = response

    def _act(self, name: str) -> None:
        self._actions.append(name)
        self._trail.actions[name] += 1
        _log.info("Guard action: %s", name)

    def _stop_if_stuck(self, reply: AIMessage) -> None:
        loop = self._loop
        if loop and loop.at_limit and loop.continued_by(reply):
            raise _no_answer(
                f"{self._name} is stuck.",
                f"It has called {loop.tools} {loop.rounds} times with the same arguments and the "
                "same result, and asks again.",
                "Raise temperature or choose a larger model. If it is meant to poll, pass "
                "GatewayMiddleware(max_repeats=...).",
            )

    def _reject(self, verdict: Reject, cause: Exception | None) -> None:
        self._act(verdict.name)
        if self._generations > self._limits.max_retries:
            tries = "1 attempt" if self._generations == 1 else f"{self._generations} attempts"
            raise _no_answer(
                f"{self._name} gave no usable reply in {tries}.",
                f"The last one {verdict.problem}.",
                verdict.remedy,
            ) from cause
        # The number makes each prompt new, so a greedy model or a cache can't just repeat itself.
        self._ask(
            f"Your last reply {verdict.problem}, so nothing was done. "
            f"This is attempt {self._generations + 1}. {verdict.instruction}",
            tool_choice=_tool_choice(verdict.tools),
        )

    def _plain_request(self) -> ModelRequest[Any]:
        request = self._keeper.request
        messages = looks.without_detours(request.messages)
        return request if messages is request.messages else request.override(messages=messages)

    def _ask(self, reminder: str, tool_choice: object = None) -> None:
        """The model's own re-asks come out of the same budget as the guards'."""
        first = self._plain_request()
        self.request = first.override(
            messages=[*first.messages, HumanMessage(reminder)],
            tool_choice=first.tool_choice or tool_choice,
            model_settings={
                **first.model_settings,
                "max_reasks": self._limits.max_retries - self._generations,
            },
        )

    @property
    def _name(self) -> str:
        return f"The model {getattr(self.request.model, 'model', '')!r}"


def _no_answer(headline: str, detail: str, remedy: str) -> NoAnswerError:
    """The detail may quote the model, so it stays out of the summary, which spans record."""
    error = NoAnswerError(f"{headline} {detail} {remedy}")
    error.summary = f"{headline} {remedy}"
    return error


def _set_arguments(reply: AIMessage, call_id: str | None, arguments: dict[str, Any]) -> None:
    """With `output_version="v1"`, a call is in the content too."""
    calls: list[Any] = [each for each in reply.content if isinstance(each, dict) and "args" in each]
    for call in calls + reply.tool_calls:
        if call.get("id") == call_id:
            call["args"] = arguments


def _tool_choice(names: Sequence[str] | None) -> object:
    if not names:
        return None if names is None else "none"
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    return {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": tools}}
