"""A guard's look at the files: a turn made without the model, and what follows from its results.

The reply that a look holds back travels on the look's own message, so it outlasts an interrupt.
"""

import uuid
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, UsageMetadata
from langchain_core.messages.tool import tool_call

from gateway_model.agents.guards import next_look
from gateway_model.agents.guards.trail import (
    CHANGES,
    LOOK_KEY,
    LOOKS,
    Step,
    Trail,
    is_look,
    steps_in,
)
from gateway_model.agents.guards.verdicts import Call, Look
from gateway_model.agents.window.budget import last_reply

MOST_LOOKS = 6
"""Turns of this kind for one message of the user's."""

# With its id, LangGraph knows that a released reply has been streamed already.
_HELD = {
    "id",
    "content",
    "additional_kwargs",
    "response_metadata",
    "tool_calls",
    "invalid_tool_calls",
}


def hold(reply: AIMessage, look: Look, *, can_stand: bool) -> AIMessage:
    """The turn that takes a reply's place. It bears the reply's cost."""
    held = reply.model_dump(include=_HELD) if can_stand and look.can_stand else None
    message = _look_turn(look.calls, {"held": held})
    message.usage_metadata = reply.usage_metadata
    return message


def may_look(trail: Trail) -> bool:
    return sum(map(is_look, trail.since_request)) < MOST_LOOKS


def without_detours(messages: list[AnyMessage]) -> list[AnyMessage]:
    """The conversation without the misses that a look has since put right.

    A small model that sees its own wrong call makes it again, whatever came after.
    """
    detours: set[int] = set()
    for at in (at for at, message in enumerate(messages) if is_look(message)):
        found = sum(not step.fruitless for step in steps_in(_turn_at(messages, at)))
        while is_look(messages[at]) and messages[at - 1].type == "tool":
            start = last_reply(messages[:at])
            missed = steps_in(messages[start:at])
            if len(missed) > found or not all(map(_led_nowhere, missed)):
                break
            detours.update(range(start, at))
            at = start
    return [each for at, each in enumerate(messages) if at not in detours] if detours else messages


def _turn_at(messages: list[AnyMessage], at: int) -> list[AnyMessage]:
    return messages[at : at + 1 + len(getattr(messages[at], "tool_calls", ()))]


def _led_nowhere(step: Step) -> bool:
    if step.tool not in (*LOOKS, *CHANGES):
        return False
    return step.found_nothing or step.was_mistaken or (step.tool == "glob" and step.by_guard)


def follow_up(trail: Trail) -> AIMessage | None:
    """The next turn, where it needs no model: a further look, or the reply that was held back."""
    latest = trail.messages[last_reply(trail.messages) :]
    if len(latest) < 2 or latest[-1].type != "tool":
        return None
    if not is_look(latest[0]):
        missed = [step for step in steps_in(latest) if step.fruitless]
        calls = _distinct([next_look.after_slip(step, trail) for step in missed])
        return _look_turn(calls, {"held": None}) if calls and may_look(trail) else None
    look, steps = latest[0].response_metadata[LOOK_KEY], steps_in(latest)
    if not steps or any(step.was_refused for step in steps):
        # Whoever refused the look may have said why, and the model has to hear that.
        return None
    holds_change = bool(look["held"] and look["held"]["tool_calls"])
    if not all(step.fruitless for step in steps):
        look = {"held": None}
    calls = [] if holds_change else _distinct([_go_on_from(step, trail) for step in steps])
    calls = calls or next_look.after_listing(steps[-1], trail)
    if calls and may_look(trail):
        return _look_turn(calls, look)
    if look["held"] is None:
        return None
    spent = UsageMetadata(input_tokens=0, output_tokens=0, total_tokens=0)
    return AIMessage(**look["held"], usage_metadata=spent).model_copy(deep=True)


def _go_on_from(step: Step, trail: Trail) -> Call | None:
    if step.fruitless:
        return next_look.after_slip(step, trail) or next_look.after_dead_end(step, trail)
    # A search by pattern has its answer. One for a single name was for that file's text.
    by_pattern = step.tool == "ls" or step.arguments.get("pattern", "").startswith("*")
    return None if by_pattern else next_look.after_glimpse(step, trail)


def _distinct(calls: Sequence[Call | None]) -> list[Call]:
    return [call for at, call in enumerate(calls) if call and call not in calls[:at]]


def _look_turn(calls: Sequence[Call], look: dict[str, Any]) -> AIMessage:
    made = [
        tool_call(name=call.tool, args=call.arguments, id=f"call_{uuid.uuid4().hex[:24]}")
        for call in calls
    ]
    return AIMessage("", tool_calls=made, response_metadata={LOOK_KEY: look})
