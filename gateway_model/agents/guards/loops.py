"""Finds tool calls that keep coming back with the same results.

Only the last few turns are read, so the cost does not grow with the conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

from gateway_model.agents.guards.trail import CHANGES, LOOKS, Trail, steps_in
from gateway_model.agents.guards.verdicts import Nudge
from gateway_model.agents.window.budget import last_reply

_LONGEST_CYCLE = 3
"""In turns: reading a file and failing to edit it, over and over, is a cycle of two."""
_ROUNDS_BEFORE_REMINDER = 3

_WAITED_KEY = "waited"
_WAITING_SECONDS = 0.2
_POLLS_A_REPEAT = 10

_Calls = list[tuple[str, dict[str, object]]]


@dataclass(frozen=True, slots=True)
class _Round:
    calls: _Calls
    results: list[object]
    waited: bool = field(compare=False)


@dataclass(frozen=True, slots=True)
class Loop:
    rounds: int
    """How many times in a row the cycle has run with the same results."""
    at_limit: bool
    next_calls: _Calls

    @property
    def tools(self) -> str:
        return ", ".join(dict.fromkeys(name for name, _ in self.next_calls))

    def continued_by(self, reply: AIMessage) -> bool:
        return _calls(reply) == self.next_calls


def note_wait(result: object, seconds: float) -> None:
    """Mark the result of a tool that took its time: asking it again is polling, not a loop."""
    if seconds < _WAITING_SECONDS or not isinstance(result, ToolMessage):
        return
    if result.status != "error" and result.name not in (*LOOKS, *CHANGES, "task"):
        result.response_metadata[_WAITED_KEY] = True


def find_loop(messages: Sequence[AnyMessage], max_repeats: int) -> Loop | None:
    """The cycle that the conversation ends in, once it has run long enough for a reminder."""
    rounds = _last_rounds(messages, _LONGEST_CYCLE + 1)
    if not rounds or rounds[0] not in rounds[1:]:
        return None
    patience = _POLLS_A_REPEAT if any(each.waited for each in rounds) else 1
    limit = max_repeats * patience
    rounds = _last_rounds(messages, _LONGEST_CYCLE * limit)
    for period in range(1, _LONGEST_CYCLE + 1):
        length = period
        while length < len(rounds) and rounds[length] == rounds[length - period]:
            length += 1
        if (count := length // period) >= min(_ROUNDS_BEFORE_REMINDER * patience, limit):
            return Loop(count, count >= limit, rounds[period - 1].calls)
    return None


def repeated_change(reply: AIMessage, trail: Trail) -> Nudge | None:
    """The change that has just been made is asked for again, and could add its text twice."""
    calls = _calls(reply)
    if not calls or not all(name in CHANGES and name in trail.tools.built_in for name, _ in calls):
        return None
    latest = steps_in(trail.messages[last_reply(trail.messages) :])
    if calls != [(step.tool, step.arguments) for step in latest if not step.failed]:
        return None
    return Nudge("repeated_change", "That change is already made. Go on, or say what you did.")


def _last_rounds(messages: Sequence[AnyMessage], count: int) -> list[_Round]:
    """The latest turns since the user spoke, newest first."""
    rounds: list[_Round] = []
    results: dict[str | None, ToolMessage] = {}
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message
        elif isinstance(message, AIMessage) and message.tool_calls and len(rounds) < count:
            own = [results[call["id"]] for call in message.tool_calls if call["id"] in results]
            waited = any(each.response_metadata.get(_WAITED_KEY) for each in own)
            rounds.append(_Round(_calls(message), [each.content for each in own], waited))
        else:
            break
    return rounds


def _calls(reply: AIMessage) -> _Calls:
    return [(call["name"], call["args"]) for call in reply.tool_calls]
