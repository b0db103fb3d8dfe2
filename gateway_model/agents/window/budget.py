"""How much of the context window a turn takes, and how much a tool result may."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AnyMessage
from langchain_core.messages.utils import count_tokens_approximately

from gateway_model.agents.tools.toolset import Toolset
from gateway_model.convert.messages import attached_text
from gateway_providers.estimate import TOKENS_AN_IMAGE, estimate_tokens

LEAN_UP_TO = 32_768
_PAGED_UP_TO = 131_072
"""Above this, deepagents' own limit of 20,000 tokens a result is small enough."""

# As in deepagents: a summary is due at the first share of the window, and it is full at the second.
_SUMMARY_SHARE = 0.85
_PROMPT_SHARE = 0.95

_PAGES_BETWEEN_SUMMARIES = 6
_PAGES_A_TURN = 2
_SMALLEST_PAGE = 256
_LONGEST_SUMMARY = 2_048
DENSEST = 1.25
"""More is taken for reasoning, or for instructions that other middleware adds."""
_TOKENS_A_MESSAGE = 4


def window_of(model: BaseChatModel) -> int:
    """A gateway model always reports its window."""
    return (model.profile or {})["max_input_tokens"]


def prompt_limit(request: ModelRequest[Any]) -> int:
    """The size of prompt at which a summary is due."""
    window = window_of(request.model)
    reply = request.model_settings.get("max_tokens") or getattr(request.model, "max_tokens", None)
    # A limit as large as the window sets nothing aside: it only says that there is no limit.
    reserved = reply if reply and reply < window * _PROMPT_SHARE else 0
    return int(min(window * _SUMMARY_SHARE, window * _PROMPT_SHARE - reserved))


def fixed_tokens(request: ModelRequest[Any], toolset: Toolset) -> int:
    """What the tools and the instructions take."""
    return toolset.tokens + estimate([request.system_message] if request.system_message else [])


def page_tokens(request: ModelRequest[Any], *, fixed: int, calls: int) -> int | None:
    """The most that each result of a turn may take, or None for no limit of ours."""
    if window_of(request.model) > _PAGED_UP_TO:
        return None
    room = prompt_limit(request) - fixed
    page = room / _PAGES_BETWEEN_SUMMARIES * min(1, _PAGES_A_TURN / calls)
    return max(int(page), _SMALLEST_PAGE)


def summary_tokens(room: int) -> int:
    """The most that a summary may take of the room for messages."""
    return min(max(room // 8, _SMALLEST_PAGE), _LONGEST_SUMMARY)


def kept_tokens(room: int) -> int:
    """How much of the newest turns stays as it is, beside a summary."""
    return room // 8


def prompt_tokens(messages: Sequence[AnyMessage], fixed: int) -> int:
    """The server's count of the last turn, plus an estimate of what is new."""
    whole, counted = fixed + estimate(messages), _counted(messages)
    if counted is None:
        return whole
    # A count can be from before the messages were edited, or of a prompt that the server cut.
    return min(max(counted, fixed + count_tokens_approximately(messages)), 3 * whole)


def density(messages: Sequence[AnyMessage], fixed: int) -> float:
    """The tokens that the server counts for each that we estimate: in Chinese, often half."""
    measured = (prompt_tokens(messages, fixed) - fixed) / estimate(messages)
    return min(measured, DENSEST)


def _counted(messages: Sequence[AnyMessage]) -> int | None:
    """Starts from the last reply that has a count: one that a guard made has none."""
    for at in range(len(messages) - 1, -1, -1):
        reply = messages[at]
        if isinstance(reply, AIMessage) and reply.usage_metadata:
            total = reply.usage_metadata["total_tokens"]
            if used := reply.response_metadata.get("context_tokens") or total:
                return int(used) + estimate(messages[at + 1 :])
    return None


def prompts_summary(window: int, tokens: int) -> bool:
    return tokens >= window * _SUMMARY_SHARE


def is_full(window: int, tokens: int) -> bool:
    return tokens > window * _PROMPT_SHARE


def needs_summary(window: int, messages: Sequence[AnyMessage], fixed: int) -> bool:
    """Whether the prompt will fill the window, and a summary would help.

    This is for a summariser of the user's own. deepagents' takes four characters for a token,
    which is several times too few tokens for Chinese.
    """
    counted = _counted(messages)
    if counted is not None and not is_full(window, counted):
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
        elif not isinstance(message.content, str):
            tokens += sum(map(_attached_tokens, message.content_blocks))
    return tokens


def _attached_tokens(block: Mapping[str, Any]) -> int:
    if block["type"] == "image":
        return TOKENS_AN_IMAGE
    return estimate_tokens(attached_text(block) or "")


def last_request(messages: Sequence[AnyMessage]) -> int | None:
    """The position of the user's last message. What middleware adds in that role has a source."""
    positions = range(len(messages) - 1, -1, -1)
    in_their_role = (at for at in positions if messages[at].type == "human")
    return next(
        (at for at in in_their_role if "lc_source" not in messages[at].additional_kwargs), None
    )


def last_reply(messages: Sequence[AnyMessage]) -> int:
    positions = range(len(messages) - 1, -1, -1)
    return next((at for at in positions if isinstance(messages[at], AIMessage)), 0)
