"""Guards against an answer given without having looked, or after one look that failed."""

import re

from langchain_core.messages import AIMessage

from gateway_model.agents.guards import next_look, phrases
from gateway_model.agents.guards.trail import LOOKS, Trail
from gateway_model.agents.guards.verdicts import Look, Nudge


def dead_end(reply: AIMessage, trail: Trail) -> Look | None:
    """The model takes a wrong path or a narrow search for all that there is."""
    if not _is_open_to_doubt(reply, trail) or not trail.steps:
        return None
    last = trail.steps[-1]
    call = next_look.after_dead_end(last, trail)
    if not call or "exist" in trail.request:
        return None
    gives_up = phrases.is_negative(reply.text)
    return Look("dead_end", [call]) if gives_up or _invents(reply, trail) else None


def glimpse(reply: AIMessage, trail: Trail) -> Look | None:
    """The model answers from a first page or a bare name, which did not hold the answer."""
    if not _is_open_to_doubt(reply, trail) or not trail.steps:
        return None
    last = trail.steps[-1]
    if not (call := next_look.after_glimpse(last, trail)):
        return None
    sought = phrases.literals(trail.request) if last.tool == "read_file" else []
    unseen = sought and not any(word.lower() in last.result.lower() for word in sought)
    # A "no" is a fair answer from a listing, or from just the lines that the model asked for.
    first_page = last.tool == "read_file" and "limit" not in last.arguments
    gives_up = phrases.is_negative(reply.text) if first_page else phrases.says_unable(reply.text)
    return Look("glimpse", [call]) if unseen or gives_up or _invents(reply, trail) else None


def unread_file(reply: AIMessage, trail: Trail) -> Look | None:
    """The model has no access, it says, to a file that the user named; or it invents the text."""
    if not _is_open_to_doubt(reply, trail) or not trail.named_files:
        return None
    if any(not step.fruitless for step in trail.steps):
        if not phrases.says_unable(reply.text):
            return None
        names = trail.named_files
    elif phrases.says_unable(reply.text) or (trail.steps and phrases.is_negative(reply.text)):
        names = trail.named_files
    else:
        # In a longer conversation, the model may know the file from an earlier turn.
        first = len(trail.messages) == 1 and not phrases.is_negative(reply.text)
        names = [
            name
            for name in (trail.named_files if first else ())
            if phrases.points_at(trail.request, name) or phrases.quotes(reply.text, name)
        ]
    looks = (next_look.open_path(name) for name in names if not trail.has_read(name))
    calls = [call for call in looks if next_look.may_try(call, trail)]
    invented = not phrases.is_negative(reply.text) and any(
        phrases.asks_to_read(trail.request, name) or phrases.quotes(reply.text, name)
        for name in names
    )
    return Look("unread_file", calls[: next_look.FILES_AT_ONCE], not invented) if calls else None


def unexplored(reply: AIMessage, trail: Trail) -> Look | None:
    """With no file named and none opened, the model says that it can't tell, or makes it up."""
    if not _is_open_to_doubt(reply, trail) or phrases.asks_for_change(trail.request):
        return None
    if trail.named_files or any(step.tool not in LOOKS or step.was_refused for step in trail.steps):
        return None
    # After a search of its own, or a file, the model has its grounds.
    if any(step.has_text or (step.tool == "grep" and not step.by_guard) for step in trail.steps):
        return None
    if not (trail.steps or phrases.is_about_files(trail.request)):
        return None
    searched = any(step.tool == "glob" and not step.by_guard for step in trail.steps)
    gives_up = phrases.says_unable(reply.text) and not searched
    if not (gives_up or (trail.steps and _invents(reply, trail))):
        return None
    calls = next_look.survey(trail)
    return Look("unexplored", calls) if calls else None


def needless_refusal(reply: AIMessage, trail: Trail) -> Nudge | None:
    """The model thinks that it may only answer through a tool."""
    if not _is_open_to_doubt(reply, trail) or trail.steps or trail.named_files:
        return None
    if not (phrases.says_unable(reply.text) and re.search(r"\btools\b", reply.text)):
        return None
    own_tools = trail.tools.parameters.keys() - trail.tools.built_in
    instruction = "Use a tool if one fits. If none does, answer from your own knowledge."
    return Nudge("needless_refusal", f"{instruction}\n\n{trail.task}", None if own_tools else ())


def _invents(reply: AIMessage, trail: Trail) -> bool:
    """Whether a reply states a number or a file's name that the model was never shown."""
    return not all(map(trail.mentions, phrases.facts(reply.text)))


def _is_open_to_doubt(reply: AIMessage, trail: Trail) -> bool:
    """A choice not to go on, the model's or the user's, is not second-guessed."""
    if reply.tool_calls or not trail.tools.built_in:
        return False
    return not (
        phrases.declines(reply.text) or phrases.forbids_looking(trail.request, trail.instructions)
    )
