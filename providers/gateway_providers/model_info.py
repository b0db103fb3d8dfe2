"""What is known of one model on one server."""

from dataclasses import dataclass, field
from typing import Literal

from gateway_providers.families import Family

Feature = Literal[
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "stream_options",
    "thinking_switch",
    "effort",
    "budget",
    "replayed_reasoning",
    "max_tokens",
    "response_format",
    "output_cap",
    "earlier_images",
    "result_images",
    "stream",
]

PASSING_REFUSALS = frozenset[Feature](
    {"effort", "output_cap", "response_format", "earlier_images", "result_images"}
)
"""These turn down one value, not the feature, so they are not remembered."""

PromptPart = Literal[
    "system prompt", "tools", "earlier calls", "calls beside text", "tool results", "conversation"
]
"""`tool results` also stands for a template that loses something else once a result comes last."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a server says of one model. None means that it does not say."""

    id: str
    aliases: tuple[str, ...] = ()
    window: int | None = None
    """The context window that requests get."""
    max_window: int | None = None
    loaded: bool | None = None
    tools: bool | None = None
    vision: bool | None = None
    thinking: bool | None = None
    remote: bool = False
    """The server passes this model's requests on to another machine."""
    family: Family = field(default_factory=Family)
    requested_window: int | None = None
    """The window that every request names, on a server that takes one."""
    may_truncate: bool = False
    """The server may cut a long prompt without saying so."""
    rivals: tuple[str, ...] = ()
    """For a model that is not listed: those that are, to suggest if the server refuses it."""
    refused: frozenset[Feature] = frozenset()
    """What the server has turned down, so that requests now do without it."""
    thinks_by_default: bool | None = None
    """Whether it thinks when a request does not say."""
    replays_calls: bool | None = None
    """False: the template lists tools, but drops earlier calls, so they go in as text."""
    replays_calls_beside_text: bool | None = None
    """False: it drops only the calls of a message that also holds text."""
    shows_results: bool | None = None
    """False: the template drops messages of the tool role, so results go in as the user's."""
    template_id: str | None = None
    """Changes with the chat template; empty if nothing does. None: the server cannot render it."""
    dropped: frozenset[PromptPart] = frozenset()
    """What the template was seen to lose. Requests make up for each, except `conversation`."""
    default_sampling: tuple[tuple[str, float], ...] = ()
    """Sent unless the user sets them, as the server's own defaults would spoil replies."""
    stops_beside_tools: tuple[str, ...] = ()
    """On a server where a request's stops replace the model's: those, and ours for a call."""
