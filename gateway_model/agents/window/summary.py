"""Writes a summary of any length of conversation, a part at a time."""

import sys
from collections.abc import Awaitable, Callable

from langchain_core.exceptions import ContextOverflowError

from gateway_model.agents.window.paging import fitting
from gateway_providers.estimate import estimate_tokens

# deepagents' own prompt would take a fifth of a window of 4,096 tokens.
_PROMPT = """\
<conversation>
{conversation}
</conversation>

The conversation above was paused part-way. Write notes that will replace it, so that the \
assistant can go on from there. Do not do the remaining work, and never guess: note only what the \
messages show. Use their language, at most {words} words, and these headings:

Done: each tool call so far, and what its result showed that the task needs. Copy names, numbers \
and paths exactly.
Task: what the user wants, with every condition.
Not done yet: what the task still needs."""

_WINDOW_SHARE = 0.95
_SMALLEST_PART = 256
_TOKENS_A_WORD = 2
"""Generous, so that a summary of the length asked for ends before its limit."""


async def summarise(
    text: str, ask: Callable[[str], Awaitable[str]], *, window: int, limit: int, density: float
) -> str:
    """Each request holds the summary so far and the next part. A reply takes `limit` tokens.

    `density` is how many tokens the server counts in this text for each that we estimate.
    """
    summary, done, largest = "", 0, sys.maxsize
    while done < len(text):
        room = int(window * _WINDOW_SHARE) - limit - estimate_tokens(_prompt(summary, "", limit))
        part = fitting(text, done, max(min(int(room / density), largest), _SMALLEST_PART))
        try:
            summary = await ask(_prompt(summary, part, limit))
        except ContextOverflowError:
            if (size := estimate_tokens(part)) <= _SMALLEST_PART:
                raise
            largest = size // 2
        else:
            done += len(part)
    return summary


def _prompt(summary: str, part: str, limit: int) -> str:
    earlier = f"<summary>\n{summary}\n</summary>\n" if summary else ""
    return _PROMPT.format(conversation=earlier + part, words=limit // _TOKENS_A_WORD)
