"""The default middleware of the `gateway` profile.

It is one layer with one graph node and no state, since each of those costs time on every turn.
The model's `guards` and `lean_tools` say what it does; any other model passes through untouched.
"""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Any

from langchain.agents.middleware import (
    AgentMiddleware,
    AgentState,
    ModelRequest,
    ModelResponse,
    ToolCallRequest,
    TracePolicy,
    omit_payload,
)
from langgraph.runtime import Runtime

from gateway_model.agents.guards.loops import note_wait
from gateway_model.agents.guards.turn import RECOVERABLE, GuardedTurn, Limits, Outcome
from gateway_model.agents.window.keeper import WindowKeeper
from gateway_model.agents.window.offer import Offers
from gateway_model.agents.window.results import Result, fitted, line_reader, requested_page
from gateway_model.model_base import enclosing_metadata
from gateway_model.side_calls import SUMMARY


class GatewayMiddleware(AgentMiddleware[Any, Any, Any]):
    """Guards, paged results and lean tools. Pass one of your own to change the limits.

    Args:
        max_retries: How often a turn is asked again after an empty or unusable reply.
        max_repeats: How often the same calls may give the same results before the run is stopped.
    """

    trace_policy = TracePolicy(process_inputs=omit_payload)

    def __init__(self, *, max_retries: int = 2, max_repeats: int = 6) -> None:
        if max_retries < 0 or max_repeats < 2:
            raise ValueError(
                "max_retries must be at least 0 and max_repeats at least 2, "
                f"not {max_retries} and {max_repeats}."
            )
        self._limits = Limits(max_retries, max_repeats)
        self._offers = Offers()
        self._summaries_asked: deque[str] = deque(maxlen=1024)

    def before_model(self, state: AgentState[Any], runtime: Runtime[Any]) -> dict[str, Any] | None:
        replacements = fitted(state["messages"])
        return {"messages": replacements} if replacements else None

    async def abefore_model(
        self, state: AgentState[Any], runtime: Runtime[Any]
    ) -> dict[str, Any] | None:
        return self.before_model(state, runtime)

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> ModelResponse[Any]:
        turn = self._begin(request)
        if not isinstance(turn, GuardedTurn):
            return handler(turn)
        while turn.response is None:
            try:
                outcome: Outcome = handler(turn.request)
            except RECOVERABLE as error:
                outcome = error
            turn.judge(outcome)
        return turn.response

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        turn = self._begin(request)
        if not isinstance(turn, GuardedTurn):
            return await handler(turn)
        while turn.response is None:
            try:
                outcome: Outcome = await handler(turn.request)
            except RECOVERABLE as error:
                outcome = error
            turn.judge(outcome)
        return turn.response

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        started = monotonic()
        result = requested_page(request) or handler(request)
        note_wait(result, monotonic() - started)
        return read() if (read := line_reader(request, result)) else result

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        started = monotonic()
        result = requested_page(request) or await handler(request)
        note_wait(result, monotonic() - started)
        return await asyncio.to_thread(read) if (read := line_reader(request, result)) else result

    def _begin(self, request: ModelRequest[Any]) -> GuardedTurn | ModelRequest[Any]:
        """A turn to guard, or else the request to send once."""
        model: Any = request.model
        # Asked by attribute, which a binding forwards, because other middleware can swap the model.
        if not hasattr(model, "lean_tools"):
            return request
        toolset = self._offers.toolset(request)
        request = request.override(tools=toolset.offer(request.tools))
        if not model.guards:
            return request
        keeper = WindowKeeper(request, toolset, self._may_ask_for_summary)
        if enclosing_metadata().get("lc_source") == SUMMARY:
            # deepagents' own summariser, if a user passes it, sends its request through here too.
            return keeper.request
        return GuardedTurn(keeper, toolset, self._limits)

    def _may_ask_for_summary(self, request: ModelRequest[Any]) -> bool:
        """True once a turn. After that the server decides, since our count is an estimate."""
        task = request.runtime.execution_info
        if task is None or task.task_id in self._summaries_asked:
            return False
        self._summaries_asked.append(task.task_id)
        return True
