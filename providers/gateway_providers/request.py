"""A chat request in terms that belong to no server and no framework."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Json = dict[str, Any]
Role = Literal["system", "user", "assistant", "tool"]
Effort = Literal["minimal", "low", "medium", "high", "xhigh", "max"]
ReasoningReplay = Literal["none", "current_turn", "all"]


@dataclass(frozen=True, slots=True)
class Image:
    """An image, as a data URL or a remote one."""

    url: str


@dataclass(slots=True)
class PastCall:
    """A tool call that the assistant made earlier in the conversation."""

    id: str
    name: str
    arguments: Json


@dataclass(slots=True)
class Turn:
    """One message of the conversation."""

    role: Role
    text: str = ""
    reasoning: str = ""
    calls: Sequence[PastCall] = ()
    call_id: str = ""
    """For a tool result: the call that it answers."""
    name: str = ""
    """The tool that gave a result. For other roles the speaker, whom `text` names if need be."""
    parts: Sequence[str | Image] = ()
    """Text and images in their order. Set only when there are images; `text` is set too."""


@dataclass(frozen=True, slots=True)
class Tool:
    """A function that the model may call. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json
    strict: bool | None = None
    allowed: bool = True
    """False if a forced call must go to another tool. It stays listed for the prefix cache."""


@dataclass(frozen=True, slots=True)
class OutputFormat:
    """A request for a JSON answer: one that fits `schema`, or any object if that is None."""

    schema: Json | None = None
    name: str = "answer"
    strict: bool | None = None


@dataclass(slots=True)
class ChatRequest:
    """Everything that an adapter needs to build one request body."""

    model: str
    turns: Sequence[Turn]
    tools: Sequence[Tool] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    """A named choice is `required` with that tool alone in `tools`."""
    parallel_tool_calls: bool | None = None
    allow_duplicate_calls: bool = False
    """Identical calls in one reply all run, rather than once."""
    output: OutputFormat | None = None
    sampling: Mapping[str, Any] = field(default_factory=dict)
    """Only what the user set, under OpenAI's names, plus top_k, min_p and repeat_penalty."""
    reasoning: bool | Effort | None = None
    reasoning_budget: int | None = None
    replay_reasoning: ReasoningReplay | None = None
    stream: bool = False
    extra_body: Mapping[str, Any] = field(default_factory=dict)

    @property
    def allowed_tools(self) -> list[Tool]:
        """The tools that this reply may call."""
        return [tool for tool in self.tools if tool.allowed]
