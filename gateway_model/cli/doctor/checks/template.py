"""Whether every part of an agent's request reaches the model.

Each part is padded in turn: if the server's token count does not grow, the part was dropped. That
works on any server, and also tests how requests make up for a template's known losses.
"""

import secrets

from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from gateway_model.cli.doctor.examination import Examination, is_estimated, usage_of
from gateway_model.cli.doctor.findings import Finding

_PARTS = ("system prompt", "tools", "earlier calls", "tool results")
_PADDING_WORDS = 100


async def check_template(exam: Examination) -> Finding:
    dropped = sorted(exam.info.dropped)
    if "conversation" in dropped:
        summary = (
            "The server has no chat template for this model that keeps the system prompt, tools "
            "and history. The model is not at fault."
        )
        return Finding(
            "fail", summary, exam.advice("template"), {"lost": dropped, "made_up_for": []}
        )
    lost = await _uncounted_parts(exam)
    data = {"lost": lost, "made_up_for": dropped}
    if lost:
        summary = f"The template drops: {', '.join(lost)}. The model is not at fault."
        return Finding("fail", summary, _fix(exam, lost), data)
    summary = "The model sees the system prompt, tools, earlier calls and their results."
    if lost is None:
        summary = "Untested: the server's token counts do not follow the prompt."
    if dropped:
        summary += f" Sent as plain text, since the template would drop it: {', '.join(dropped)}."
    return Finding("ok", summary, data=data)


def _fix(exam: Examination, lost: list[str]) -> str:
    as_text = ' Or pass capabilities={"tools": False}, to send tools, calls and results as text.'
    return exam.advice("template") + ("" if "system prompt" in lost else as_text)


async def _uncounted_parts(exam: Examination) -> list[str] | None:
    """Return the parts that add nothing to the count, or None if the count tells nothing."""
    if is_estimated(exam.greeting, "input_tokens"):
        return None
    least = await _count(exam, None) + _PADDING_WORDS // 2
    if await _count(exam, "question") < least:
        return None
    return [part for part in _PARTS if await _count(exam, part) < least]


async def _count(exam: Examination, padded: str | None) -> int:
    # Each text is new, since some servers leave cached tokens out of the count.
    text = {
        part: f"{secrets.token_hex(2)}{' pear' * _PADDING_WORDS * (part == padded)}"
        for part in (*_PARTS, "question")
    }
    parameters = {"type": "object", "properties": {"text": {"type": "string"}}}
    tool = {"name": "find", "description": text["tools"], "parameters": parameters}
    call = {"id": "call00001", "name": "find", "args": {"text": text["earlier calls"]}}
    conversation = [
        SystemMessage(text["system prompt"]),
        HumanMessage(text["question"]),
        AIMessage("", tool_calls=[call]),
        ToolMessage(text["tool results"], tool_call_id=call["id"]),
    ]
    reply = await exam.ask(conversation, 1, tools=[{"type": "function", "function": tool}])
    return usage_of(reply)["input_tokens"]
