"""The replies to one call's requests, added up into one."""

from collections.abc import Collection, Sequence
from dataclasses import astuple, replace

from gateway_providers.estimate import TOKENS_AN_IMAGE, estimate_tokens
from gateway_providers.json_codec import encode
from gateway_providers.reply import Reply, Usage
from gateway_providers.request import ChatRequest

REASONING_BREAK = "\n\n"

_TOKENS_AROUND_A_TURN = 4


def estimate_prompt(request: ChatRequest) -> int:
    """Estimate the tokens of a request's messages and tools."""
    texts = [
        tool.name + tool.description + encode(tool.parameters).decode() for tool in request.tools
    ]
    images = 0
    for turn in request.turns:
        texts += (turn.text, *(call.name + encode(call.arguments).decode() for call in turn.calls))
        images += sum(not isinstance(part, str) for part in turn.parts)
    overhead = _TOKENS_AROUND_A_TURN * len(request.turns) + TOKENS_AN_IMAGE * images
    return sum(map(estimate_tokens, texts)) + overhead


def with_estimates(reply: Reply, request: ChatRequest) -> Reply:
    """Fill in the totals that the server left out, and label them as estimates."""
    usage, guessed = reply.usage, {}
    if usage.input_tokens is None:
        guessed["input_tokens"] = estimate_prompt(request)
    if usage.output_tokens is None:
        thought = usage.reasoning_tokens or estimate_tokens(reply.reasoning)
        written = reply.text + "".join(call.raw or call.released for call in reply.calls)
        guessed["output_tokens"] = thought + estimate_tokens(written)
        if thought and not usage.reasoning_tokens:
            guessed["reasoning_tokens"] = thought
    if not guessed:
        return reply
    return replace(reply, usage=replace(usage, **guessed), estimated=[*reply.estimated, *guessed])


def combine(earlier: Sequence[Reply], last: Reply, repairs: Collection[str]) -> Reply:
    """Return the last reply, with the reasoning, usage and repairs of all that led to it."""
    if not earlier and not repairs:
        return last
    replies = [*earlier, last]
    columns = zip(*(astuple(reply.usage) for reply in replies), strict=True)
    given = ([count for count in column if count is not None] for column in columns)
    return replace(
        last,
        reasoning=REASONING_BREAK.join(reply.reasoning for reply in replies if reply.reasoning),
        usage=Usage(*(sum(counts) if counts else None for counts in given)),
        estimated=sorted({name for reply in replies for name in reply.estimated}),
        repairs=sorted({*repairs, *(name for reply in replies for name in reply.repairs)}),
    )
