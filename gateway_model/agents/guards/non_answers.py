"""Guards against a final reply that has text, but no answer."""

import re

from langchain_core.messages import AIMessage

from gateway_model.agents.guards.trail import Trail
from gateway_model.agents.guards.verdicts import BETTER_CALLS, Nudge, Reject
from gateway_providers.repetition import is_degenerate

_SHORT = 300

_ONE_FENCE = re.compile(r"```[^\n`]*\n((?:(?!```).)*)(?:```)?", re.DOTALL)
_SHOWN = re.compile(r"```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_NO_WORDS = re.compile(
    r"<[|｜][^<>\s]{1,40}>(?:assistant)?|</s>|<(?:eos|end_of_turn)>|\[/?INST]|[.…]"
)
_NAME = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'][\w.:-]+["']"""
_ARGUMENTS = (
    r"""["'](?:arguments|args|parameters|(?:action_|tool_)?input)["']\s*:\s*"""
    r"""["']?\{(?!\s*["']type["']\s*:\s*["']object)"""
)
_CALL_THEN_BRACKET = re.compile(
    r"(?:<|\[(?=\S{0,30}]))[^\s<>\[\]]{0,20}(?:tool|function)s?[_▁-]?(?:call|use|code|request)"
    rf"|{_NAME}\s*,\s*{_ARGUMENTS}|\A\{{\s*{_ARGUMENTS}.{{0,2000}}{_NAME}\s*\}}\Z",
    re.IGNORECASE | re.DOTALL,
)
_CALL_ALONE = re.compile(
    r"\A<[|｜][^<>\s]{1,40}>\w+<[|｜]|^Action: \w+\nAction Input:", re.MULTILINE
)
_ASKS_FOR_SYNTAX = re.compile(r"\b(?:tool|function)[ _-]?call", re.IGNORECASE)
_TO_THE_USER = re.compile(
    r"\b(?:please(?! wait)|(?:once|when|if) you|bitte|veuillez|por favor)\b"
    r"|请(?!稍)|ください|[?？]",
    re.IGNORECASE,
)
_INTENT = re.compile(
    r"(?:^|[.!] |\n)(?:\w+, |Now )?(?:let me|let's|I['’]ll|I will|I['’]m going to)(?: now| first)? "
    r"(?:check|read|look|search|list|open|use|call|run|find|edit|update|create|write|try)\b"
    r"(?:[^.!?\n]|\.(?=\w))*[.…]*\Z",
    re.IGNORECASE,
)


def call_as_text(reply: AIMessage, trail: Trail) -> Reject | None:
    """The reply ends in a call, in whatever syntax. One that goes on in prose is explaining it."""
    if reply.tool_calls or not trail.tools.parameters:
        return None
    text = reply.text.strip()
    fenced = _ONE_FENCE.fullmatch(text)
    text = fenced[1].strip() if fenced else _SHOWN.sub("…", text)
    in_brackets = text.endswith((">", "}", "]", ")")) and (
        _CALL_THEN_BRACKET.search(text)
        # A program may well have a function of a tool's name.
        or (not (fenced and text.count("\n") > 3) and _names_a_tool_in_markup(text, trail))
    )
    if not (in_brackets or _CALL_ALONE.search(text)) or _ASKS_FOR_SYNTAX.search(trail.request):
        return None
    names = ", ".join(trail.tools.parameters)
    return Reject(
        "call_as_text",
        "held a tool call that was written as text, or named no tool of yours",
        f"Answer, or write a call alone, with no other text. Your tools: {names}.",
        BETTER_CALLS,
    )


def _names_a_tool_in_markup(text: str, trail: Trail) -> bool:
    """A tool's name and then one of its parameters, with no word of prose before or between."""
    for name, parameters in trail.tools.parameters.items():
        if text == f"{name}()":
            return True
        names = "|".join(map(re.escape, parameters.names)) or "(?!)"
        then = rf"(?:\W{{1,12}}\w{{1,20}}){{0,3}}?\W{{1,12}}(?:{names})[\"']?\s?[=:>]"
        if name in text and re.search(rf"(?:^|[^\w\s/]|: ){re.escape(name)}(?:{then})", text, re.M):
            return True
    return False


def repetition(reply: AIMessage, trail: Trail) -> Reject | None:
    """The model went round in circles, or wrote nothing but its template's own tokens."""
    if reply.tool_calls:
        return None
    stopped = "stopped_repeating" in reply.response_metadata.get("repairs", ())
    if stopped or is_degenerate(reply.text, trail.request):
        return Reject(
            "repetition",
            "repeated itself without end",
            "Say it once, and briefly.",
            "Raise temperature, set repeat_penalty or presence_penalty, or choose a larger model.",
        )
    if reply.text.strip() and not _NO_WORDS.sub("", reply.text).strip():
        problem = "had no answer, only special tokens"
        return Reject("only_markup", problem, "Call a tool, or write your answer.", BETTER_CALLS)
    return None


def announcement(reply: AIMessage, trail: Trail) -> Reject | Nudge | None:
    """The model says what it is about to do, and stops."""
    text = reply.text.strip()
    if reply.tool_calls or len(text) > _SHORT:
        return None
    instruction = "Do it now: call the tool, or give the whole answer."
    if text.rstrip("*").endswith((":", "：")) and not _asks_for_input(text):
        return Reject("announcement", "announced a step and stopped", instruction, BETTER_CALLS)
    if trail.tools.parameters and _INTENT.search(text) and not _asks_for_input(text):
        return Nudge("announcement", f"You only said what you would do. {instruction}")
    return None


def _asks_for_input(text: str) -> bool:
    return bool(_TO_THE_USER.search(text))
