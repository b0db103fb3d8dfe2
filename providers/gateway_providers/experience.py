"""What replies have taught about one model on one server, which no discovery can tell."""

from typing import Literal

from gateway_providers.prompt_counts import PromptCounts
from gateway_providers.reply import Reply
from gateway_providers.request import ChatRequest


class Experience:
    """Shared by all calls to the model. Each fact is written whole, so threads need no lock."""

    def __init__(self, *, opens_reasoning_declared: bool = False) -> None:
        self._declared = opens_reasoning_declared
        self._opens_reasoning: dict[object, bool] = {}
        self.prompt_counts = PromptCounts()
        self.needs_stream = False
        """An unstreamed reply has run away, or been timed out by a proxy."""
        self.low_counts: Literal["harmless", "unexplained"] | None = None
        """What came of looking into a token count that was far below its prompt."""

    def opens_reasoning(self, request: ChatRequest) -> bool | None:
        """Return whether prompts like this one have ended in an opening think tag, if known."""
        return self._opens_reasoning.get(_thinking_mode(request)) if self._opens_reasoning else None

    def learn_from(self, request: ChatRequest, reply: Reply) -> None:
        """Keep what a reply has shown of the template, unless the user has said it."""
        if reply.opens_reasoning is not None and not self._declared:
            self._opens_reasoning[_thinking_mode(request)] = reply.opens_reasoning


def _thinking_mode(request: ChatRequest) -> tuple[object, ...]:
    """Return what decides whether a reply thinks. A grammar may leave no room for that."""
    constrained = request.output is not None or request.tool_choice == "required"
    return request.reasoning, constrained, repr(request.extra_body.get("chat_template_kwargs"))
