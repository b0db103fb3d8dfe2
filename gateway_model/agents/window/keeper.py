"""Keeps one turn's request inside the window: asks for a summary, or puts results aside."""

from collections.abc import Callable
from typing import Any

from langchain.agents.middleware import ModelRequest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, ToolMessage

from gateway_model.agents.tools.toolset import Toolset
from gateway_model.agents.window import budget
from gateway_model.agents.window.paging import SPARE_READER, Paging, has_pages, put_aside
from gateway_model.agents.window.results import PAGING_KEY


class WindowKeeper:
    """`request` is the turn's request in a form that fits."""

    def __init__(
        self,
        request: ModelRequest[Any],
        toolset: Toolset,
        may_ask_for_summary: Callable[[ModelRequest[Any]], bool],
    ) -> None:
        self._toolset = toolset
        self._may_ask_for_summary = may_ask_for_summary
        history = request.state["messages"]
        self._start_from(request, paged=not toolset.has_read_file and has_pages(history))
        self._fixed = budget.fixed_tokens(request, toolset)
        if budget.needs_summary(self._window, request.messages, self._fixed):
            self._ask_for_summary()

    def plan_paging(self, reply: AIMessage) -> None:
        """Note on a reply how the results of its calls are to be paged."""
        reply.response_metadata[PAGING_KEY] = self._paging(len(reply.tool_calls))

    def discount_earlier_requests(self, reply: AIMessage) -> None:
        """deepagents takes `total_tokens` for how full the window is, but a re-ask doubles it."""
        usage, in_window = reply.usage_metadata, reply.response_metadata.get("context_tokens")
        if usage and in_window and budget.prompts_summary(self._window, usage["total_tokens"]):
            reply.usage_metadata = {**usage, "total_tokens": in_window}

    @property
    def _window(self) -> int:
        """Read each time: the model may learn it from the server during this very turn."""
        return budget.window_of(self.request.model)

    def check_room(self, reply: AIMessage) -> None:
        """A reply that was cut because the window filled needs a summary, not a reminder."""
        if (
            reply.response_metadata.get("finish_reason") == "length"
            and reply.usage_metadata
            and budget.is_full(self._window, reply.usage_metadata["total_tokens"])
            and budget.summary_would_help(self._window, self.request.messages)
        ):
            self._ask_for_summary()

    def _ask_for_summary(self) -> None:
        """The summariser, which wraps this turn, answers an overflow with a summary."""
        if self._may_ask_for_summary(self.request):
            raise ContextOverflowError(
                f"The conversation fills the model's window of {self._window:,} tokens. "
                "Raise context_window, or keep deepagents' SummarizationMiddleware."
            )

    def make_room(self, overflow: ContextOverflowError) -> None:
        """Leave an overflow to the summariser; where that can't help, put older results aside."""
        first = self.request
        plenty = budget.summariser_has_plenty(self._window, first.messages)
        if plenty and self._may_ask_for_summary(first):
            raise overflow
        newest = budget.last_reply(first.messages)
        messages = [
            put_aside(each, self._reader) if at < newest and isinstance(each, ToolMessage) else each
            for at, each in enumerate(first.messages)
        ]
        if messages == first.messages:
            raise overflow
        self._start_from(first.override(messages=messages), paged=True)

    def _start_from(self, request: ModelRequest[Any], *, paged: bool) -> None:
        if paged and not self._toolset.has_read_file and SPARE_READER not in request.tools:
            request = request.override(tools=[*request.tools, SPARE_READER])
        self.request = request

    @property
    def _reader(self) -> str:
        return "read_file" if self._toolset.has_read_file else SPARE_READER.name

    def _paging(self, calls: int) -> Paging:
        tokens = budget.page_tokens(self.request, fixed=self._fixed, calls=calls)
        return Paging(tokens=tokens, reader=self._reader)
