"""Noticing that a server has dropped part of a prompt without saying so.

The evidence is the server's own count of the prompt. A count that looks wrong is checked against
the server before an answer is thrown away.
"""

import logging
import re
from contextlib import suppress
from dataclasses import replace

from gateway_model.request.draft import Draft
from gateway_model.server.discovery import Prober
from gateway_providers.encoding import prepare
from gateway_providers.estimate import fewest_tokens
from gateway_providers.failures import Failure
from gateway_providers.probes import Probe, Probing
from gateway_providers.prompt_counts import PromptSize, tool_texts
from gateway_providers.reply import Reply
from gateway_providers.request import ChatRequest, Json, Turn

logger = logging.getLogger(__name__)

_MARGIN = 0.94
"""A count is too low when it is under this share of what was measured."""
_SAMPLE_SLICES = 32
_SAMPLE_TOKENS = 2_000
_MOST_CHARACTERS_A_TOKEN = 8
_WORD = re.compile(r"(?<!\\)[A-Za-z]{4,}")


def refuse_too_long(draft: Draft, body_size: int) -> None:
    """Raise for a prompt that cannot fit, on a server that might trim it."""
    if window := _window_at_risk(draft, body_size):
        fewest = draft.experience.prompt_counts.size_of(_shown(draft)).fewest
        if fewest > window:
            raise _overflow(fewest, window)


async def refuse_trimmed(draft: Draft, reply: Reply, body_size: int, prober: Prober) -> None:
    """Raise if a reply shows that its prompt did not fit the window."""
    if not (window := _window_at_risk(draft, body_size)):
        return
    request, counts = _shown(draft), draft.experience.prompt_counts
    size, read = counts.size_of(request), reply.usage.input_tokens
    # LM Studio 0.3 answers such a prompt with an empty success, if the model is a GGUF file:
    # https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/2339
    empty = not (reply.text or reply.reasoning or reply.calls)
    if size.fewest > window or (empty and (read or 2 * size.fewest) >= window):
        raise _overflow(max(read or 0, size.fewest), window)
    if not read:
        return
    if _looks_trimmed(size, read, window):
        measured = await _measure(draft, size, window, prober)
        tokens = measured or size.fewest
        # Unmeasured, only an earlier count or a size that may not fit speaks against the reply.
        suspect = measured > window if measured else size.counted or size.most > window
        if suspect and read < _MARGIN * tokens:
            raise _overflow(tokens, window, read)
    if read >= size.fewest:
        counts.add(request, read)


async def is_undercounted(draft: Draft, reply: Reply, body: Json, prober: Prober) -> bool:
    """Tell whether the count is far too low for no known reason. Raise if the template is why."""
    experience, usage = draft.experience, reply.usage
    if not usage.input_tokens or experience.low_counts == "harmless":
        return False
    request, read = _shown(draft), usage.input_tokens + (usage.cached_tokens or 0)
    texts = [*tool_texts(request), *[turn.text for turn in request.turns]]
    if read * _MOST_CHARACTERS_A_TOKEN >= sum(map(len, texts)):
        return False
    if experience.low_counts is None and read < fewest_tokens("\n".join(texts)):
        rendered = None
        with suppress(Failure):
            rendered = await prober.run(draft.server.adapter.render_prompt(body))
        if rendered is not None:
            _refuse_omissions(request, rendered, read)
        experience.low_counts = "harmless"
        if rendered is None and draft.server.info.may_truncate:
            experience.low_counts = "unexplained"
            logger.warning("%r counted only %d tokens of a longer prompt", request.model, read)
    return experience.low_counts == "unexplained"


def _shown(draft: Draft) -> ChatRequest:
    """Return the request as far as the model is sure to see it: a grammar may replace the tools."""
    return replace(draft.asked, tool_choice="none") if draft.insist else draft.asked


def _window_at_risk(draft: Draft, body_size: int) -> int | None:
    info = draft.server.info
    return info.window if info.may_truncate and body_size > (info.window or 0) else None


def _looks_trimmed(size: PromptSize, read: int, window: int) -> bool:
    if size.most <= window:
        return window / 4 <= read < 0.8 * size.fewest
    # Some servers leave cached tokens out, so a tiny count alone says little.
    return read < _MARGIN * size.most and (size.counted > 0 or read >= window / 4)


def _overflow(tokens: int, window: int, read: int | None = None) -> Failure:
    outcome = f"the server read only {read}" if read else "the server would cut it in silence"
    cause = f"a prompt of {tokens} tokens or more leaves no room in the window of {window}"
    return Failure("overflow", f"{cause}, and {outcome}")


async def _measure(draft: Draft, size: PromptSize, window: int, prober: Prober) -> int | None:
    """Return a prompt's tokens, going by the server's count for a sample of its new text."""
    if not (text := size.new_text):
        return None
    characters = len(text) * min(window // 4, _SAMPLE_TOKENS) // (size.most - size.counted)
    width = max(characters // _SAMPLE_SLICES, 1)
    step = max(len(text) // _SAMPLE_SLICES, width)
    slices = [text[start : start + width] for start in range(0, len(text), step)]
    sample = "".join(slices)
    # A reply that was good enough to be looked into is not lost to a failed look.
    with suppress(Failure, TypeError, AttributeError, LookupError):
        tokens = await prober.run(_count(draft, sample)) - await prober.run(_count(draft, ""))
        if tokens > 0 and tokens >= fewest_tokens(sample):
            # Each cut splits a token in two.
            return size.counted + (tokens - len(slices)) * len(text) // len(sample)
    return None


def _count(draft: Draft, text: str) -> Probing[int]:
    """Have a text counted in the one way that every server offers: by asking for a token."""
    asked, adapter = draft.asked, draft.server.adapter
    turns = [Turn("user", f"Text: {text}")]
    request = ChatRequest(
        asked.model, turns, sampling={"max_tokens": 1}, extra_body=asked.extra_body
    )
    body = prepare.build_body(adapter, draft.server.info, request)
    usage = adapter.read_frame((yield Probe(adapter.chat_route, body, loads_model=True)).body).usage
    return (usage and usage.input_tokens) or 0


def _refuse_omissions(request: ChatRequest, rendered: str, read: int) -> None:
    """Raise for each part of a prompt whose words are mostly missing from its rendering."""
    shown = set(_WORD.findall(re.sub(r"\\[nrt]", " ", rendered)))
    parts = {"the tools": tool_texts(request)} | {
        f"the {role} messages": [turn.text for turn in request.turns if turn.role == role]
        for role in ("system", "user", "tool")
    }
    words = {name: set(_WORD.findall(" ".join(texts))) for name, texts in parts.items()}
    if lost := [name for name, own in words.items() if len(own - shown) > len(own) / 2]:
        raise Failure(
            "invalid_request",
            f"the chat template leaves out {' and '.join(lost)}: the model read {read} tokens",
            advice="Give the server this model's own template. model.preview() shows the prompt.",
        )
