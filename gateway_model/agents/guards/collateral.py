"""Guards against a change that would destroy what the user did not speak of."""

import posixpath
from typing import NamedTuple

from langchain_core.messages import AIMessage, ToolCall

from gateway_model.agents.guards import phrases
from gateway_model.agents.guards.trail import CHANGES, Trail, rooted, target
from gateway_model.agents.guards.verdicts import LARGER_MODEL, Nudge, Reject

_QUOTED = 200
_SLIPS_BEFORE_DISTRUST = 3


class _Loss(NamedTuple):
    """What a change takes away: lines of a file, or files."""

    lost: list[str]
    among: list[str]


def lost_lines(reply: AIMessage, trail: Trail) -> Reject | None:
    """Asked only to add to a file, the model erases what it held."""
    for call in trail.built_in_calls(reply, "write_file", "edit_file"):
        changed, among = _loss(call, trail)
        kept = phrases.words(_new_text(call)) if changed else set()
        lost = [line for line in changed if not phrases.words(line) <= kept]
        # One line may be a placeholder, so its loss is doubted only after a slip.
        most = call["name"] == "write_file" and 2 * len(lost) >= max(len(among), 3)
        doubtful = most or trail.slips
        if lost and doubtful and phrases.only_adds(trail.request) and _was_read(call, trail):
            return Reject(
                "lost_lines",
                f"would have erased lines of {target(call['args'])}, where it was only to add",
                f"Keep every line, such as {lost[0][:_QUOTED]!r}. The task: {trail.task}",
                LARGER_MODEL,
            )
    return None


def unread_part(reply: AIMessage, trail: Trail) -> Reject | None:
    """The model has read a part of a file, and writes that part back as the whole."""
    for call in trail.built_in_calls(reply, "write_file"):
        path = target(call["args"])
        if not (part := trail.part_read(path)):
            continue
        written = phrases.words(_new_text(call))
        if 2 * len(written & phrases.words(part)) > len(written):
            return Reject(
                "unread_part",
                f"would have erased the part of {path} that was not read",
                "Change it with edit_file, or read all of it first.",
                LARGER_MODEL,
            )
    return None


def wiped_folder(reply: AIMessage, trail: Trail) -> Reject | None:
    """Asked about one file, the model deletes a folder that it is in, or the whole workspace."""
    for call in trail.built_in_calls(reply, "delete"):
        path, named = target(call["args"]), [rooted(name) for name in trail.named_files]
        inside = [name for name in named if name.startswith(path.rstrip("/") + "/")]
        spoken_of = path != "/" and posixpath.basename(path) in trail.request.split()
        if inside and not (path in named or spoken_of or phrases.is_sweeping(trail.request)):
            return Reject(
                "wiped_folder",
                f"would have deleted all of {path}, where the task names only {inside[0]}",
                f"Leave the folder. The task: {trail.task}",
                LARGER_MODEL,
            )
    return None


def wrong_target(reply: AIMessage, trail: Trail) -> Nudge | Reject | None:
    """The request singles out a line or a file, and a model that has slipped takes away another."""
    calls = list(trail.built_in_calls(reply, *CHANGES))
    if not calls or not trail.slips or phrases.makes_exceptions(trail.request):
        return None
    asked = phrases.words(trail.request) - phrases.words(" ".join(trail.named_files))
    for call in calls:
        lost, among = _loss(call, trail)
        meant = [each for each in among if asked & phrases.words(each)]
        stray = [each for each in lost if each not in meant]
        if not meant or not stray or (call["name"] == "edit_file" and stray != lost):
            continue
        problem = f"would have removed {stray[0][:_QUOTED]!r}"
        instruction = f"The task is about {meant[0][:_QUOTED]!r}: {trail.task}"
        reckless = call["name"] == "delete" and trail.actions["blind_delete"]
        if reckless or trail.slips >= _SLIPS_BEFORE_DISTRUST:
            return Reject("wrong_target", problem, instruction, LARGER_MODEL)
        return Nudge("wrong_target", f"That {problem}, so nothing was done. {instruction}")
    return None


def _was_read(call: ToolCall, trail: Trail) -> bool:
    """A file that the model has only just created is its own to rewrite."""
    return any(step.has_text and step.path == target(call["args"]) for step in trail.steps)


def _new_text(call: ToolCall) -> str:
    return str(call["args"].get("content") or call["args"].get("new_string") or "")


def _loss(call: ToolCall, trail: Trail) -> _Loss:
    arguments, path = call["args"], target(call["args"])
    lines = [line.strip() for line in trail.lines_of(path) or () if line.strip()]
    if call["name"] == "delete" and not lines:
        seen = [found for step in trail.steps for found in step.paths]
        gone = [found for found in seen if f"{found}/".startswith(f"{path}/")]
        return _Loss(*([posixpath.basename(each) for each in some] for some in (gone, seen)))
    kept, named = _new_text(call), lines
    if call["name"] == "edit_file":
        old = str(arguments.get("old_string") or "").strip()
        named = [line for line in lines if old and old not in kept and (old in line or line in old)]
    kept_lines = {line.strip() for line in kept.splitlines()}
    return _Loss([line for line in named if line not in kept_lines], lines)
