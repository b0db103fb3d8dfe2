"""Finds what a chat template drops in silence, by having the server render a marked conversation.

Each remedy is rendered in turn, and kept only if it brings a mark back.
"""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

from gateway_providers.adapters.base import Adapter
from gateway_providers.encoding import prepare
from gateway_providers.model_info import ModelInfo, PromptPart
from gateway_providers.probes import Probing
from gateway_providers.request import ChatRequest, PastCall, Tool, Turn

_SYSTEM, _TOOL, _RESULT = "zqsystem", "zqtool", "zqresult"
_GREETING, _ANSWER, _QUESTION = "zqgreeting", "zqanswer", "zqquestion"
_CALL, _CALL_BESIDE_TEXT = "zqcall", "zqbeside"
_MARKS = frozenset(
    (_SYSTEM, _TOOL, _RESULT, _GREETING, _ANSWER, _QUESTION, _CALL, _CALL_BESIDE_TEXT)
)

_PARAMETERS = {
    "type": "object",
    "properties": {"text": {"type": "string", "description": "What to find."}},
    "required": ["text"],
}
_TOOLS = [Tool(name, "Find a text.", _PARAMETERS) for name in ("find", _TOOL)]
# The middle of an agent's run is where the most gets lost: some templates show the tools only
# before a last user message, and some show a message's text in place of its calls.
_TURNS = (
    Turn("system", _SYSTEM),
    Turn("user", _GREETING),
    Turn("assistant", _ANSWER),
    Turn("user", _QUESTION),
    Turn("assistant", calls=[PastCall("call00001", "find", {"text": _CALL})]),
    Turn("tool", _RESULT, call_id="call00001", name="find"),
    Turn(
        "assistant",
        "Once more.",
        calls=[PastCall("call00002", "find", {"text": _CALL_BESIDE_TEXT})],
    ),
    Turn("tool", "Nothing.", call_id="call00002", name="find"),
)

# The mildest first, each with the marks that it could bring back.
_REMEDIES: Mapping[PromptPart, Set[str]] = {
    "earlier calls": {_CALL},
    "calls beside text": {_CALL_BESIDE_TEXT},
    "tool results": _MARKS,
    "system prompt": {_SYSTEM, _TOOL},
    "tools": {_TOOL},
}


def find_dropped(
    adapter: Adapter, info: ModelInfo, extra_body: Mapping[str, Any]
) -> Probing[frozenset[PromptPart] | None]:
    """Return the parts of a prompt that the template loses, or None if the server does not show."""
    request = ChatRequest(info.id, _TURNS, _TOOLS, extra_body=extra_body)
    dropped = frozenset[PromptPart]()

    def render(parts: frozenset[PromptPart]) -> Probing[str | None]:
        return adapter.render_prompt(prepare.build_body(adapter, allow_for(info, parts), request))

    prompt = yield from render(dropped)
    if prompt is None or (missing := _missing(prompt)) == _MARKS:
        return None
    run_together = f"{_GREETING}{_ANSWER}{_QUESTION}" in "".join(prompt.split())
    if run_together and "conversation" in info.dropped:
        # As the adapter feared, nothing says who speaks. The text alone would not prove it, since
        # a server may leave the special tokens out of what it shows.
        return frozenset({"conversation"})
    for part, marks in _REMEDIES.items():
        if missing & marks:
            prompt = yield from render(dropped | {part})
            if prompt is not None and _missing(prompt) < missing:
                dropped, missing = dropped | {part}, _missing(prompt)
    return frozenset({"conversation"}) if missing else dropped


def allow_for(info: ModelInfo, dropped: frozenset[PromptPart]) -> ModelInfo:
    """Return the facts under which requests make up for what the template drops."""
    return replace(
        info,
        dropped=dropped,
        tools=False if dropped & {"tools", "conversation"} else info.tools,
        replays_calls="earlier calls" not in dropped,
        replays_calls_beside_text="calls beside text" not in dropped,
        shows_results="tool results" not in dropped,
        family=replace(info.family, system_role=False)
        if "system prompt" in dropped
        else info.family,
    )


def _missing(prompt: str) -> set[str]:
    return {mark for mark in _MARKS if mark not in prompt}
