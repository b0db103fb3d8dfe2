"""What a decoder is told before a reply arrives."""

from collections.abc import Collection
from dataclasses import dataclass


@dataclass(slots=True, kw_only=True)
class Expectations:
    """What the request asked for, and what is known of the model."""

    live: bool = True
    """The deltas are passed on. If not, the `Reply` may correct them."""
    calls_allowed: bool = True
    """False under `tool_choice="none"`: nothing becomes runnable."""
    call_required: bool = False
    """A call was demanded, perhaps as bare JSON."""
    parallel_calls: bool = True
    duplicate_calls: bool = False
    """Identical calls all run."""
    json_answer: bool = False
    used_ids: Collection[str] = ()
    """The call ids that the conversation already holds."""
    last_message: str = ""
    """It may hold, or ask about, the very markup that the reply shows."""
    max_tokens: int | None = None
    window: int | None = None
    opens_reasoning: bool = False
    """The prompt ends in the opening think tag."""
    follows_reasoning: bool = False
    """The prompt may end in an empty think block."""
    writes_channels: bool = False
    """The model writes harmony, whose special tokens a server may strip."""
    answer_tag: str = ""
    """The tag that the model wraps its answer in."""
    is_gemma: bool | None = None
    """None if the family is unknown."""
