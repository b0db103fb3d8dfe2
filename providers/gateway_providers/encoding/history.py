"""A conversation reshaped into one that a strict chat template accepts.

Each step is pure, and treats a turn by what came before it. So equal history gives equal bytes,
and a longer history keeps the shorter one's prefix wherever the template does.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gateway_providers.families import Family
from gateway_providers.request import Image, PastCall, ReasoningReplay, Turn

_NO_RESULT = "This call was not run."


def tidy(turns: Sequence[Turn]) -> list[Turn]:
    """Apply the rules that every server needs.

    There is at most one system message, at the start. Each call is followed by its result, in the
    order of the calls. Images travel in user messages. Empty assistant messages are gone.
    """
    start = next((i for i, turn in enumerate(turns) if turn.role != "system"), len(turns))
    system = "\n\n".join(turn.text for turn in turns[:start] if turn.text.strip())
    tidied = [Turn("system", system)] if system else []
    asked: Sequence[PastCall] = ()
    following = [_images_of(turn, "the instructions") for turn in turns[:start] if turn.parts]
    for turn in turns[start:]:
        if turn.role != "assistant":
            following.append(turn)
        elif turn.text or turn.calls:
            tidied += _results_first(asked, following)
            if tidied and tidied[-1].role == "assistant":
                turn = _joined(tidied.pop(), turn)
            tidied.append(turn)
            asked, following = turn.calls, []
    return tidied + _results_first(asked, following)


def fit_family(turns: Sequence[Turn], family: Family, replay: ReasoningReplay) -> list[Turn]:
    """Apply one family's rules to a tidy conversation."""
    turns = _replay_reasoning(list(turns), replay)
    if family.call_ids != "any":
        turns = list(_renumber_calls(turns, family))
    if family.one_call_per_message:
        turns = list(_one_call_each(turns))
    if not family.text_beside_calls:
        turns = [_for_harmony(turn) if turn.role == "assistant" else turn for turn in turns]
    if not family.system_role and turns and turns[0].role == "system":
        turns = [Turn("user", turns[0].text), *turns[1:]]
    if family.alternates or not family.system_role:
        turns = _alternate(turns)
    if (family.needs_user or family.alternates) and all(turn.role != "user" for turn in turns):
        position = 1 if turns and turns[0].role == "system" else 0
        turns = [*turns[:position], Turn("user", "Begin."), *turns[position:]]
    return turns


def with_instruction(turns: Sequence[Turn], instruction: str) -> list[Turn]:
    """Add an instruction to the system message."""
    if turns and turns[0].role == "system":
        return [Turn("system", f"{turns[0].text}\n\n{instruction}"), *turns[1:]]
    return [Turn("system", instruction), *turns]


def with_reminder(turns: Sequence[Turn], text: str) -> list[Turn]:
    """Add an instruction for this request alone. At the end, it leaves the cached prefix whole."""
    if turns and turns[-1].role == "user":
        return [*turns[:-1], _joined(turns[-1], _reminder(text))]
    return [*turns, _reminder(text)]


def _reminder(text: str) -> Turn:
    return Turn("user", f"<system-reminder>\n{text}\n</system-reminder>")


def _images_of(turn: Turn, source: str) -> Turn:
    """Return a turn's images as a user message, the only kind that templates show them in."""
    caption = f"The image from {source}:"
    images = (part for part in turn.parts if isinstance(part, Image))
    return Turn("user", caption, parts=[caption, *images])


def _results_first(asked: Sequence[PastCall], following: list[Turn]) -> list[Turn]:
    """Order what lies between two assistant messages: the calls' results, then the rest."""
    if len(asked) == len(following) == 1:
        # The usual case, and a long history has hundreds of them.
        (call,), (turn,) = asked, following
        if turn.call_id == call.id and not turn.parts:
            return following if turn.name == call.name else [_result_of(call, turn.text)]
    waiting: dict[str, list[int]] = {}
    for position, call in enumerate(asked):
        waiting.setdefault(call.id, []).append(position)
    results: dict[int, str] = {}
    rest: list[Turn] = []
    for turn in following:
        if turn.role == "user":
            rest.append(turn)
        elif turn.role == "system":
            rest += [_reminder(turn.text)] if turn.text.strip() else []
            rest += [_images_of(turn, "the instructions")] if turn.parts else []
        elif positions := waiting.get(turn.call_id):
            position = positions.pop(0)
            results[position] = turn.text or ("The image follows." if turn.parts else "")
            rest += [_images_of(turn, asked[position].name)] if turn.parts else []
        else:
            # Trimming or summarising took its call away, and templates refuse a result alone.
            heading = Turn("user", f"The result of an earlier call to {turn.name or 'a tool'}:")
            rest.append(_joined(heading, Turn("user", turn.text, parts=turn.parts)))
    return [_result_of(call, results.get(at, _NO_RESULT)) for at, call in enumerate(asked)] + rest


def _result_of(call: PastCall, text: str) -> Turn:
    return Turn("tool", text, "", (), call.id, call.name)


def _joined(first: Turn, second: Turn) -> Turn:
    parts: Sequence[str | Image] = ()
    if first.parts or second.parts:
        parts = [*(first.parts or [first.text]), *(second.parts or [second.text])]
    return replace(
        second,
        text="\n\n".join(filter(None, (first.text, second.text))),
        reasoning="\n\n".join(filter(None, (first.reasoning, second.reasoning))),
        parts=parts,
    )


def _replay_reasoning(turns: list[Turn], replay: ReasoningReplay) -> list[Turn]:
    if replay == "all":
        return turns
    keep_from = len(turns)
    while replay == "current_turn" and keep_from and turns[keep_from - 1].role != "user":
        keep_from -= 1
    earlier = [
        replace(turn, reasoning="") if turn.reasoning else turn for turn in turns[:keep_from]
    ]
    return earlier + turns[keep_from:]


def _renumber_calls(turns: list[Turn], family: Family) -> Iterator[Turn]:
    made = 0
    unanswered: Iterator[PastCall] = iter(())
    for turn in turns:
        if turn.calls:
            calls = [
                replace(call, id=_call_id(call, position, family))
                for position, call in enumerate(turn.calls, made)
            ]
            made, unanswered = made + len(calls), iter(calls)
            yield replace(turn, calls=calls)
        elif turn.role == "tool" and (answered := next(unanswered, None)):
            yield replace(turn, call_id=answered.id)
        else:
            yield turn


def _call_id(call: PastCall, position: int, family: Family) -> str:
    if family.call_ids == "name_and_position":
        return f"functions.{call.name}:{position}"
    if re.fullmatch(r"[A-Za-z0-9]{9}", call.id):
        return call.id
    return hashlib.sha256(f"{position}:{call.id}".encode(errors="replace")).hexdigest()[:9]


def _one_call_each(turns: list[Turn]) -> Iterator[Turn]:
    remaining = iter(turns)
    for turn in remaining:
        if not turn.calls:
            yield turn
        for position, call in enumerate(turn.calls):
            yield Turn("assistant", calls=[call]) if position else replace(turn, calls=[call])
            yield next(remaining)


def _for_harmony(turn: Turn) -> Turn:
    """gpt-oss's template raises on channel tags in text, and on text beside thinking and a call."""
    text, reasoning = (part.replace("<|channel|>", "") for part in (turn.text, turn.reasoning))
    if turn.calls and text and reasoning:
        text, reasoning = "", f"{reasoning}\n\n{text}"
    return replace(turn, text=text, reasoning=reasoning)


def _alternate(turns: list[Turn]) -> list[Turn]:
    alternating: list[Turn] = []
    for turn in turns:
        previous = alternating[-1].role if alternating else "system"
        if turn.role == "user" == previous:
            turn = _joined(alternating.pop(), turn)
        elif turn.role == "user" and previous == "tool":
            alternating.append(Turn("assistant", "Noted."))
        elif turn.role == "assistant" and previous == "system":
            alternating.append(Turn("user", "Begin."))
        alternating.append(turn)
    return alternating
