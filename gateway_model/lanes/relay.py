"""On a LangGraph Server, tells a remote lane stream the usage of calls that LangGraph hides.

A summary, or any other call tagged `nostream`, sends no message, so its tokens would go uncounted.
"""

from contextvars import ContextVar
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import LLMResult
from langchain_core.tracers.context import register_configure_hook

from gateway_model.lanes.events import reply_in, source_of
from gateway_model.lanes.identity import TASK_KEY

HIDDEN_USAGE = "gateway_hidden_usage"
"""The tag that asks for the relay, and the key of the `custom` items that it sends."""

_SET_ON_A_SERVER = "LANGSERVE_GRAPHS"


class HiddenUsageRelay(BaseCallbackHandler):
    run_inline = True
    ignore_chain = ignore_agent = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._calls: dict[UUID, dict[str, Any]] = {}

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if metadata and {HIDDEN_USAGE, "nostream"}.issubset(tags or ()):
            self._calls[run_id] = {"task": metadata[TASK_KEY], "source": source_of(metadata, tags)}

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        call = self._calls.pop(run_id, None)
        if call and (reply := reply_in(response)) and (usage := reply.usage_metadata):
            from langgraph.config import get_stream_writer

            get_stream_writer()({HIDDEN_USAGE: {**call, "run_id": str(run_id), "usage": usage}})


def relay_on_servers() -> None:
    """Have LangChain give each run a relay of its own, if the process is a LangGraph Server."""
    never_set: ContextVar[None] = ContextVar(HIDDEN_USAGE, default=None)
    register_configure_hook(never_set, False, HiddenUsageRelay, _SET_ON_A_SERVER)
