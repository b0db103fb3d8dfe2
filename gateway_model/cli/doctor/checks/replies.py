"""Checks of the form of the model's replies: thinking, and JSON to a schema."""

import asyncio

from langchain_core.exceptions import OutputParserException
from langchain_core.messages import AIMessage
from pydantic import BaseModel

from gateway_model.cli.doctor.examination import MAX_TOKENS, Examination, is_cut, usage_of
from gateway_model.cli.doctor.findings import Finding
from gateway_model.cli.doctor.tasks.runner import MAX_SECONDS
from gateway_model.errors import InvalidRequestError, UnparsedOutputError

_SUM = "A shelf holds 17 books. Three shelves are full, and 5 books are lent out. How many remain?"
_WORDY_RATIO = 20
_TO_SEE_THINKING = 32
"""Tokens. Thinking comes first, so a reply's start shows whether there is any."""


class _Count(BaseModel):
    """A number."""

    answer: int


async def check_reasoning(exam: Examination) -> Finding:
    setting = exam.given.reasoning
    reply = await exam.ask(_SUM, MAX_TOKENS, reasoning=None if setting is False else setting)
    if not _has_thought(reply) and setting is None and exam.info.thinking:
        reply = await exam.ask(_SUM, MAX_TOKENS, reasoning=True)
    if not _has_thought(reply):
        return Finding("ok", "The model answers without thinking.", data={"thinks": False})
    ratio, extent = _measure_thinking(reply)
    switch = not _has_thought(await exam.ask(_SUM, _TO_SEE_THINKING))
    data = {"thinks": True, "off_switch": switch, "per_answer_token": ratio}
    effect = "turns it off" if switch else "does not turn it off"
    summary = f"The model thinks, {extent}; reasoning=False {effect}."
    if not switch:
        return Finding("warn", summary, exam.advice("thinking_off"), data)
    is_limited = setting is False or exam.given.reasoning_budget
    if (ratio is None or ratio > _WORDY_RATIO) and not is_limited:
        fix = "For quicker turns, pass reasoning=False, or cap it with reasoning_budget."
        return Finding("warn", summary, fix, data)
    return Finding("ok", summary, data=data)


def _has_thought(reply: AIMessage) -> bool:
    return bool(reply.additional_kwargs.get("reasoning_content", "").strip())


def _measure_thinking(reply: AIMessage) -> tuple[float | None, str]:
    """Return the tokens of thinking for each of answer, which takes a whole answer, and words."""
    usage = usage_of(reply)
    if is_cut(reply) or not reply.text.strip():
        return None, f"and had given no whole answer after {usage['output_tokens']:,} tokens"
    thought = usage.get("output_token_details", {}).get("reasoning", 0)
    ratio = thought / max(usage["output_tokens"] - thought, 1)
    return round(ratio, 2), f"{ratio:.1f} tokens for each token of answer"


async def check_structured_output(exam: Examination) -> Finding:
    asking = exam.model.with_structured_output(_Count)
    try:
        async with asyncio.timeout(MAX_SECONDS):
            await asking.ainvoke("What is two plus two?")
    except (OutputParserException, UnparsedOutputError, InvalidRequestError) as error:
        refused = isinstance(error, InvalidRequestError)
        summary = str(error) if refused else "The reply did not follow the schema."
        return Finding("warn", summary, exam.advice("structured"), {"works": False})
    return Finding("ok", "A reply follows a JSON schema.", data={"works": True})
