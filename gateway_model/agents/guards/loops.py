"""Finds tool calls that keep coming back with the same results.

Only the last few turns are read, so the cost does not grow with the conversation.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AnyMessage, ToolMessage

_LONGEST_CYCLE = 3
"""In turns: reading a file and failing to edit it, over and over, is a cycle of two."""

_Calls = list[tuple[str, dict[str, object]]]


@dataclass(frozen=True, slots=True)
class Loop:
    rounds: int
    """How many times in a row the cycle has run with the same results."""
    next_calls: _Calls

    @property
    def tools(self) -> str:
        return ", ".join(dict.fromkeys(name for name, _ in self.next_calls))

    def continued_by(self, reply: AIMessage) -> bool:
        return _calls(reply) == self.next_calls


def find_loop(messages: Sequence[AnyMessage], *, at_least: int, at_most: int) -> Loop | None:
    """The cycle that the conversation ends in, if it has run `at_least` rounds."""
    steps = _last_steps(messages, _LONGEST_CYCLE + 1)
    if not steps or steps[0] not in steps[1:]:
        return None
    steps = _last_steps(messages, _LONGEST_CYCLE * at_most)
    for period in range(1, _LONGEST_CYCLE + 1):
        length = period
        while length < len(steps) and steps[length] == steps[length - period]:
            length += 1
        if length // period >= at_least:
            return Loop(length // period, steps[period - 1][0])
    return None


def _last_steps(messages: Sequence[AnyMessage], count: int) -> list[tuple[_Calls, list[object]]]:
    """The calls and results of the latest turns since the user spoke, newest first."""
    steps: list[tuple[_Calls, list[object]]] = []
    results: dict[str | None, object] = {}
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results[message.tool_call_id] = message.content
        elif isinstance(message, AIMessage) and message.tool_calls and len(steps) < count:
            steps.append((_calls(message), [results.get(c["id"]) for c in message.tool_calls]))
        else:
            break
    return steps


def _calls(reply: AIMessage) -> _Calls:
    return [(call["name"], call["args"]) for call in reply.tool_calls]
