"""Guards against a change made blind, or in the wrong place, and against one only claimed."""

import posixpath
import re

from langchain_core.messages import AIMessage

from gateway_model.agents.guards import next_look, phrases
from gateway_model.agents.guards.trail import CHANGES, Trail, rooted, target
from gateway_model.agents.guards.verdicts import LARGER_MODEL, Amend, Look, Nudge, Reject

_HABITUAL_FOLDER = re.compile(r"/(home|root|Users|tmp|var|etc|usr|mnt|path|workspace)(/.*)?")
"""Where a model puts a file out of habit, whatever its backend holds."""


def invented_folder(reply: AIMessage, trail: Trail) -> Look | Amend | None:
    """The model creates the file that the user named, but in a folder that it made up."""
    for call in trail.built_in_calls(reply, "write_file"):
        path = target(call["args"])
        for name in map(rooted, trail.named_files):
            folder = path.removesuffix(name)
            habit = _HABITUAL_FOLDER.fullmatch(folder) if folder != path else None
            if not habit or trail.mentions(f"/{habit[1]}") or name in trail.known_files:
                continue
            checks = [next_look.list_folder(folder), next_look.read(name)]
            if calls := [check for check in checks if not trail.has_tried(*check)]:
                return Look("invented_folder", calls)
            if all(step.found_nothing for step in trail.steps if step.path in (folder, name)):
                return Amend("invented_folder", call["id"], {**call["args"], "file_path": name})
    return None


def blind_overwrite(reply: AIMessage, trail: Trail) -> Look | None:
    """The model replaces a file that seems to exist, or writes from one, without reading it."""
    for call in trail.built_in_calls(reply, "write_file"):
        path = target(call["args"])
        if path in trail.known_files or not trail.mentions(posixpath.basename(path)):
            continue
        named = [
            each for each in trail.named_files if phrases.is_file(each) and not trail.has_read(each)
        ]
        listed = any(path in step.result for step in trail.all_steps if not step.failed)
        old = [each for each in named if not phrases.calls_it_new(trail.request, each)]
        if any(not step.fruitless for step in trail.steps):
            # It has looked around, so it chose to leave the other files unread.
            old = [each for each in old if path.endswith(rooted(each))]
        looks = map(next_look.read, dict.fromkeys(map(rooted, [path] * listed + old)))
        if calls := [look for look in looks if next_look.may_try(look, trail)]:
            return Look("blind_overwrite", calls)
    return None


def blind_delete(reply: AIMessage, trail: Trail) -> Look | None:
    """The user spoke of something inside a file or folder, and the model deletes it whole."""
    for call in trail.built_in_calls(reply, "delete"):
        path = target(call["args"])
        look = next_look.open_path(path)
        if next_look.may_try(look, trail) and phrases.follows(trail.request, "in|from|under", path):
            return Look("blind_delete", [look])
    return None


def abandoned_change(reply: AIMessage, trail: Trail) -> Nudge | None:
    """The model set out to change a file, has been shown what it needed, and stops there."""
    if reply.tool_calls or not trail.slips or trail.may_have_changed():
        return None
    missed = any(step.tool in CHANGES and step.was_mistaken for step in trail.steps)
    held = trail.actions["blind_overwrite"] or trail.actions["blind_delete"]
    wanted = missed or held or (trail.named_files and phrases.asks_for_change(trail.request))
    if not wanted or trail.tools.built_in.isdisjoint(CHANGES) or phrases.declines(reply.text):
        return None
    if all(step.fruitless for step in trail.steps) or any(step.was_refused for step in trail.steps):
        return None
    instruction = (
        "No file has been changed yet. You can do it with edit_file, write_file or delete."
    )
    return Nudge("abandoned_change", f"{instruction} The task: {trail.task}")


def claimed_change(reply: AIMessage, trail: Trail) -> Reject | None:
    """The model reports a change to a file, and no call that could have made one has worked."""
    if reply.tool_calls or trail.tools.built_in.isdisjoint(CHANGES):
        return None
    if not phrases.claims_change(reply.text) or trail.may_have_changed():
        return None
    tried = any(step.tool in CHANGES for step in trail.steps)
    of_a_file = trail.slips or any(name in reply.text for name in ("file", *trail.named_files))
    if not tried and not (
        of_a_file and trail.named_files and phrases.asks_for_change(trail.request)
    ):
        return None
    return Reject(
        "claimed_change",
        "reported a change, but no file has been changed",
        "Make the change with a tool, or say that you have not made it.",
        LARGER_MODEL,
    )
