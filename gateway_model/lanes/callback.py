"""A plain token callback that knows lanes, for code that calls `invoke` and reads no stream."""

from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, LLMResult

from gateway_model.lanes.events import TURN, reasoning_and_text, reply_in, source_of
from gateway_model.lanes.identity import Lane


class LaneTokenHandler(BaseCallbackHandler):
    """Calls `on_token(text, lane)` with the answer text of each agent, and of no side call.

    A reply that is not streamed arrives as one piece. Parallel subagents call from their own
    threads. Text of a turn that is asked again is not taken back; `stream_lanes` does that.

    Args:
        on_token: Runs on the model's thread or event loop, so it should return quickly.
        main_only: Leave out subagents.
    """

    run_inline = True

    def __init__(self, on_token: Callable[[str, Lane], object], *, main_only: bool = False) -> None:
        self._on_token = on_token
        self._main_only = main_only
        self._lanes: dict[UUID, Lane] = {}
        self._streamed: set[UUID] = set()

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
        lane = Lane.from_metadata(metadata or {})
        if source_of(metadata or {}, tags) == TURN and (lane.is_main or not self._main_only):
            self._lanes[run_id] = lane

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        if (lane := self._lanes.get(run_id)) and isinstance(chunk, ChatGenerationChunk):
            self._streamed.add(run_id)
            self._pass_on(chunk.message, lane)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        streamed = run_id in self._streamed
        if (lane := self._forget(run_id)) and not streamed and (reply := reply_in(response)):
            self._pass_on(reply, lane)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._forget(run_id)

    def _forget(self, run_id: UUID) -> Lane | None:
        self._streamed.discard(run_id)
        return self._lanes.pop(run_id, None)

    def _pass_on(self, message: BaseMessage, lane: Lane) -> None:
        if text := reasoning_and_text(message)[1]:
            self._on_token(text, lane)
