"""Whether a reply is what was asked for, where a server does not see to that itself."""

import re

from pydantic_core import from_json

from gateway_providers.adapters.base import ModelInfo
from gateway_providers.decoding import fits_schema
from gateway_providers.failures import Failure
from gateway_providers.json_codec import encode
from gateway_providers.reply import Reply
from gateway_providers.request import ChatRequest

_WIDE_CHARACTERS = r"[\u3040-\u9fff\uac00-\ud7af]"


def only_thought(reply: Reply) -> bool:
    """Tell whether thinking took up the whole reply."""
    empty = not reply.calls and not reply.text.strip()
    return empty and bool(reply.reasoning) and reply.finish_reason != "content_filter"


def misses_tool_choice(request: ChatRequest, reply: Reply) -> bool:
    """Tell whether a call was demanded and the reply has none, or one to another tool."""
    if request.tool_choice != "required" or reply.finish_reason == "content_filter":
        return False
    allowed = {tool.name for tool in request.tools}
    runnable = (call for call in reply.calls if call.arguments is not None)
    return not reply.calls or any(call.name not in allowed for call in runnable)


def answers_beside_tools(request: ChatRequest) -> bool:
    """Tell whether a JSON answer is wanted but, so as to allow calls, cannot be enforced."""
    return bool(request.output and request.tools) and request.tool_choice == "auto"


def misses_output(request: ChatRequest, reply: Reply) -> bool:
    """Tell whether such an answer has come, and is not the JSON that was wanted."""
    answered = reply.finish_reason == "stop" and reply.text.strip()
    if not (request.output and answers_beside_tools(request) and answered):
        return False
    try:
        value = from_json(reply.text)
    except ValueError:
        return True
    return not fits_schema(value, request.output.schema or {"type": "object"})


def refuse_cut_prompt(
    info: ModelInfo, request: ChatRequest, body_size: int, reply: Reply | None = None
) -> None:
    """On a server that may trim in silence, raise for a prompt that is, or was, too long.

    Before the request that takes a prompt that cannot fit. After it, the server's count can show
    that it read less than was sent, or filled the window to the brim.
    """
    window = info.window
    if not (info.may_truncate and window and body_size > window):
        return
    fewest = _fewest_tokens(request)
    cut = fewest > window
    if reply and not cut:
        read = reply.usage.input_tokens
        if read:
            cut = window / 4 <= read < 0.8 * fewest or 0.98 * window <= read <= window
        else:
            cut = fewest > window / 2 and not (reply.text or reply.reasoning or reply.calls)
    if cut:
        raise Failure(
            "overflow",
            f"a prompt of at least {fewest} tokens leaves no room in the window of {window},"
            " and the server would cut it in silence",
        )


def _fewest_tokens(request: ChatRequest) -> int:
    """Estimate low: even the best tokenizers need this many for natural text and code."""
    texts = [turn.text for turn in request.turns]
    texts += (encode(call.arguments).decode() for turn in request.turns for call in turn.calls)
    texts += (tool.description + encode(tool.parameters).decode() for tool in request.tools)
    text = " ".join(texts)
    words = text.split()
    wide = 0 if text.isascii() else len(re.findall(_WIDE_CHARACTERS, text))
    return max(len(words), sum(map(len, words)) // 6) + wide // 3
