"""Guards against an answer given without having looked, or after one look that failed."""

import re

from langchain_core.messages import AIMessage

from gateway_model.agents.guards import next_look, phrases
from gateway_model.agents.guards.trail import LOOKS, Trail
from gateway_model.agents.guards.verdicts import Look, Nudge

_FILES_AT_ONCE = 3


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
        names = [n for n in trail.named_files if first and phrases.points_at(trail.request, n)]
    looks = (next_look.open_path(name) for name in names if not trail.has_read(name))
    calls = [call for call in looks if next_look.may_try(call, trail)]
    return Look("unread_file", calls[:_FILES_AT_ONCE]) if calls else None


def untried_tools(reply: AIMessage, trail: Trail) -> Look | Nudge | None:
    """The model says that it can't, though nothing has shown that."""
    if not _is_open_to_doubt(reply, trail) or not phrases.says_unable(reply.text):
        return None
    looks = [name for name in LOOKS if name in trail.tools.built_in]
    own_tools = trail.tools.parameters.keys() - trail.tools.built_in
    if any(step.tool not in LOOKS or step.was_refused for step in trail.steps):
        return None
    if not (trail.named_files or phrases.is_about_files(trail.request)):
        if trail.steps or not looks or not re.search(r"\btools\b", reply.text):
            return None
        instruction = "Use a tool if one fits. If none does, answer from your own knowledge."
        return Nudge("needs_no_tool", f"{instruction}\n\n{trail.task}", None if own_tools else ())
    if not looks or trail.named_files or phrases.asks_for_change(trail.request):
        return None
    instruction = f"You can see the user's files with your tools. Look for this:\n\n{trail.task}"
    return Nudge("untried_tools", instruction, looks)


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
