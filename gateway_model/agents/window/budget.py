"""How much of the context window a turn takes, and how much a tool result may."""

from collections.abc import Iterable, Sequence

from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.messages.utils import count_tokens_approximately

from gateway_providers.estimate import estimate_tokens

LEAN_UP_TO = 32_768
_PAGED_UP_TO = 131_072
"""Above this, deepagents' own limit of 20,000 tokens a result is small enough."""

# deepagents summarises at the first share of the window, and lets a prompt take the second.
_SUMMARY_SHARE = 0.85
_PROMPT_SHARE = 0.95

_PAGES_BETWEEN_SUMMARIES = 6
_PAGES_A_TURN = 2
_SMALLEST_PAGE = 256
_TOKENS_A_MESSAGE = 4


def page_tokens(window: int, *, reserved: int, fixed: int, calls: int) -> int | None:
    """The most that each result of a turn may take, or None for no limit of ours.

    `reserved` is for the reply; `fixed` is what the summariser counts for tools and instructions.
    """
    if window > _PAGED_UP_TO:
        return None
    room = min(window * _SUMMARY_SHARE, window * _PROMPT_SHARE - reserved) - fixed
    page = room / _PAGES_BETWEEN_SUMMARIES * min(1, _PAGES_A_TURN / calls)
    return max(int(page), _SMALLEST_PAGE)


def prompts_summary(window: int, tokens: int) -> bool:
    return tokens >= window * _SUMMARY_SHARE


def is_full(window: int, tokens: int) -> bool:
    return tokens > window * _PROMPT_SHARE


def needs_summary(window: int, messages: Sequence[AnyMessage], fixed: int) -> bool:
    """Whether the prompt will fill the window, and a summary would help.

    deepagents takes four characters for a token, which is several times too few tokens for Chinese.
    This starts from the server's count of the last turn, and estimates only what is new.
    """
    start = last_reply(messages)
    last = messages[start] if messages else None
    if isinstance(last, AIMessage) and last.usage_metadata:
        new = estimate(messages[start + 1 :])
        if not is_full(window, last.usage_metadata["total_tokens"] + new):
            return False
    # The count may be from before a summary, so the estimate has to agree.
    return is_full(window, fixed + estimate(messages)) and summary_would_help(window, messages)


def summary_would_help(window: int, messages: Sequence[AnyMessage]) -> bool:
    """deepagents fails the run if asked for a summary that then saves nothing."""
    return estimate(messages[: last_reply(messages)]) >= window / 2


def summariser_has_plenty(window: int, messages: Sequence[AnyMessage]) -> bool:
    """Whether deepagents, by its own low count, sees much more than the tenth that it keeps."""
    return count_tokens_approximately(messages) > window / 5


def estimate(messages: Iterable[AnyMessage]) -> int:
    tokens = 0
    for message in messages:
        tokens += _TOKENS_A_MESSAGE + estimate_tokens(message.text)
        if isinstance(message, AIMessage):
            tokens += sum(estimate_tokens(str(call["args"])) for call in message.tool_calls)
    return tokens


def last_reply(messages: Sequence[AnyMessage]) -> int:
    positions = range(len(messages) - 1, -1, -1)
    return next((at for at in positions if isinstance(messages[at], AIMessage)), 0)
