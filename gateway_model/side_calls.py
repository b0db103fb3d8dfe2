"""How the calls that an agent makes beside its turns differ: summaries, and choices of tools.

LangChain marks them in a run's metadata. They pass through no middleware of ours, so this is the
one piece of agent policy that the model applies itself.
"""

from dataclasses import replace

from gateway_model.request.plan import Plan
from gateway_model.server.target import Target
from gateway_providers.failures import Failure
from gateway_providers.reply import Reply

SUMMARY = "summarization"

_WITHOUT_THINKING = (SUMMARY, "tool_selection", "tool_emulation")


def suit_to_purpose(plan: Plan, summariser: Target | None) -> Plan:
    """Return the plan for a side call, or any other plan as it is."""
    if plan.caller.source not in _WITHOUT_THINKING:
        return plan
    plan = replace(plan, targets=[_without_thinking(target) for target in plan.targets])
    if plan.caller.source != SUMMARY:
        return plan
    stand_in = _without_thinking(summariser) if summariser else None
    # Nobody reads a summary as it streams, and one held back can be asked for again.
    return replace(plan, stand_in=stand_in, live=False, check=_refuse_empty_summary)


def _without_thinking(target: Target) -> Target:
    return replace(target, request=replace(target.request, reasoning=False))


def _refuse_empty_summary(reply: Reply) -> None:
    # deepagents would put it in the place of the whole history.
    if not reply.text.strip():
        raise Failure("unanswered", "the model wrote an empty summary, so the history was kept")
