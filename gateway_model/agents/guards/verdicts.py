"""What a guard can decide about a reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from langchain_core.messages import AIMessage

from gateway_model.agents.guards.trail import Trail


@dataclass(frozen=True, slots=True)
class Reject:
    """The reply must not stand. The model is asked again, and in the end the run fails."""

    name: str
    problem: str
    """Completes "The reply ...", for the model and for the user."""
    instruction: str
    """For the model."""
    remedy: str
    """For the user: the setting to change."""
    tools: Sequence[str] | None = None
    """As for a nudge."""


@dataclass(frozen=True, slots=True)
class Nudge:
    """The reply could be right. The model is asked once more, and may say the same again."""

    name: str
    instruction: str
    tools: Sequence[str] | None = None
    """It must call one of these, all of which only read. Empty: it must call none."""


class Call(NamedTuple):
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True, slots=True)
class Look:
    """Hold the reply back and make read-only calls. If they show nothing new, the reply stands."""

    name: str
    calls: Sequence[Call]
    can_stand: bool = True
    """False for a reply that is wrong even if the calls find nothing."""


@dataclass(frozen=True, slots=True)
class Amend:
    """The reply goes on with these arguments for one of its calls."""

    name: str
    call_id: str | None
    arguments: dict[str, Any]


Verdict = Reject | Nudge | Look | Amend
Guard = Callable[[AIMessage, Trail], Verdict | None]

BETTER_CALLS = (
    "Lower temperature, check the server's chat template and tool parser, "
    "or choose a model that is trained to call tools."
)
LARGER_MODEL = "Choose a larger model, or one that is trained to call tools."
