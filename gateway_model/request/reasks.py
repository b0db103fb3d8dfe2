"""The re-ask rules: when a whole reply is not what was asked for, and what to ask instead."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gateway_model.request.http_reply import Received
from gateway_providers import checks
from gateway_providers.failures import Failure
from gateway_providers.request import ChatRequest

_AGAINST_LOOPS = "Raise temperature, or set presence_penalty or repeat_penalty."


@dataclass(frozen=True, slots=True)
class Reask:
    """A changed request that may do better."""

    reason: str
    request: ChatRequest
    insist: bool
    """The reply is to be held to a grammar."""
    uses_retry: bool


def find_reask(
    request: ChatRequest, received: Received, *, insisted: bool, answer_released: bool
) -> Reask | None:
    """Return what to ask next, if anything could improve on this reply."""
    reply, over_budget = received.reply, received.stopped_for == "budget"
    only_thought = checks.only_thought(reply)
    if (over_budget or only_thought) and request.reasoning is not False:
        reason = "reasoning_over_budget" if over_budget else "reasoning_only"
        unthinking = replace(request, reasoning=False, reasoning_budget=None)
        return Reask(reason, unthinking, insisted, uses_retry=not over_budget)
    if insisted or answer_released or (only_thought and reply.finish_reason == "length"):
        return None
    if checks.misses_tool_choice(request, reply):
        return Reask("tool_choice_missed", request, insist=True, uses_retry=True)
    if checks.misses_output(request, reply):
        return Reask("output_format_missed", request, insist=True, uses_retry=False)
    return None


def refuse_useless(request: ChatRequest, generations: Sequence[Received]) -> None:
    """Raise if the last reply, with no other to come, cannot stand as the answer."""
    reply, looped = generations[-1].reply, generations[-1].stopped_for == "loop"
    if looped and any(earlier.stopped_for == "loop" for earlier in generations[:-1]):
        cause = "the model kept repeating itself, and did so again when asked once more"
        raise Failure("unanswered", cause, advice=_AGAINST_LOOPS)
    if not checks.misses_tool_choice(request, reply):
        return
    advice = "Use a model trained to call tools, or tool_choice='auto'."
    if reply.finish_reason == "length":
        advice = _AGAINST_LOOPS if looped else "Raise max_tokens, or use a stronger model."
    cause = "the model did not make the call that tool_choice demands"
    raise Failure("unanswered", cause, advice=advice)
