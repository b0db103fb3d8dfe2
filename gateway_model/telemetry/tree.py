"""Spans for agents and tools, so that a run reads as a tree.

A callback handler does this, since middleware is not told when an agent fails or is interrupted.
It sees every agent in the process, but only takes notes until one of our models is called. Then
the agent and all that is above it get spans, dated back to when they began.
"""

import threading
from contextvars import Token
from dataclasses import dataclass, field
from time import time_ns
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from opentelemetry import context, trace

from gateway_model.lanes.identity import TASK_KEY, Caller, is_in_agent, is_node_run
from gateway_model.telemetry import content, names, spans

_Place = tuple[str, str | None]
"""A task's path, and the id of a tool call in it or None."""


@dataclass(slots=True, eq=False)
class _Step:
    """An agent's run or a tool call, with or without a span."""

    name: str
    attributes: spans.Attributes
    above: "_Step | None"
    current: trace.Span = field(default_factory=trace.get_current_span)
    """The span that was current as it began."""
    started: int = field(default_factory=time_ns)
    span: trace.Span | None = None
    attached: Token[context.Context] | None = None
    """Set while a tool's span is the current one."""
    outcome: tuple[int, object] | None = None
    """When it ended, and its result or error."""
    waiting: "list[_Step]" = field(default_factory=list)
    """Steps below that ended before this had a span, as the first tools of a resumed run do."""
    running: set[UUID] = field(default_factory=set)
    """An agent's nodes and tools that have begun and not ended."""

    def parent_for(self, current: trace.Span) -> trace.Span:
        """The parent of work in this step: its span, unless the user has opened one since."""
        own = self.open()
        return own if current is self.current or current is trace.INVALID_SPAN else current

    def open(self) -> trace.Span:
        if self.span is None:
            parent = self.above.parent_for(self.current) if self.above else self.current
            self.span = spans.tracer().start_span(
                self.name,
                trace.set_span_in_context(parent),
                attributes=self.attributes,
                start_time=self.started,
            )
            for step in self.waiting:
                step.open()
            self.waiting.clear()
            self._end_span()
        return self.span

    def close(self, result: object) -> None:
        self.outcome = time_ns(), result
        if self.span:
            self._end_span()
        elif self.above and names.TOOL in self.attributes:
            if self.above.span:
                self.open()
            else:
                self.above.waiting.append(self)

    def _end_span(self) -> None:
        if self.span and self.outcome:
            ended, result = self.outcome
            _describe_result(self.span, result)
            self.span.end(ended)


class SpanTree(BaseCallbackHandler):
    """One for the process. Steps are found by LangGraph's task paths, which are unique."""

    run_inline = True
    ignore_llm = ignore_chat_model = ignore_retriever = ignore_custom_event = True

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._steps: dict[UUID | None, _Step] = {}
        self._at: dict[_Place, _Step] = {}
        """The agent of each running task, and with a call's id, the tool that runs in it."""
        self._places: dict[UUID, tuple[_Place, _Step]] = {}

    def parent_of_call(self, caller: Caller) -> trace.Span:
        """The span under which a call of our model belongs."""
        current = trace.get_current_span()
        if not (step := self._enclosing(caller.task, caller.tool_call_id)):
            return current
        with self._lock:
            return step.parent_for(current)

    def on_chain_start(
        self,
        serialized: dict[str, Any],
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if not (metadata and TASK_KEY in metadata and is_node_run(tags) and is_in_agent(metadata)):
            return
        # A graph's own start looks like any chain's, so its first node stands for it.
        with self._lock:
            if not (agent := self._steps.get(parent_run_id)):
                caller = Caller.of_graph(metadata)
                agent = self._steps[parent_run_id] = _Step(
                    f"{names.INVOKE_AGENT} {caller.lane.agent}",
                    {names.OPERATION: names.INVOKE_AGENT, **spans.describe_caller(caller)},
                    self._enclosing(caller.task, caller.tool_call_id),
                )
        self._enter(run_id, (metadata[TASK_KEY], None), agent, agent)

    def on_tool_start(
        self,
        serialized: dict[str, Any],
        input_str: str,
        *,
        run_id: UUID,
        metadata: dict[str, Any] | None = None,
        inputs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        caller, call_id = Caller.from_metadata(metadata or {}), kwargs.get("tool_call_id")
        agent, place = self._at.get((caller.task, None)), (caller.task, call_id)
        # Only a call of the agent's own: a tool may well use other tools.
        if not agent or call_id != caller.tool_call_id or place in self._at:
            return
        attributes = {
            **agent.attributes,
            names.OPERATION: names.EXECUTE_TOOL,
            names.TOOL: serialized["name"],
            names.TOOL_TYPE: "function",
            names.TOOL_CALL_ID: call_id,
        }
        if spans.captures_content():
            attributes[names.TOOL_ARGUMENTS] = content.to_text(inputs)
        tool = _Step(f"{names.EXECUTE_TOOL} {serialized['name']}", attributes, agent)
        self._steps[run_id] = tool
        self._enter(run_id, place, tool, agent)
        if agent.span:
            # The tool's own spans go under ours.
            with self._lock:
                tool.attached = context.attach(trace.set_span_in_context(tool.open()))

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        self._leave(run_id, None)

    def on_tool_end(self, output: Any, *, run_id: UUID, **kwargs: Any) -> None:
        # The context goes on to the tool's next attempt, which must not find this span current.
        if (tool := self._steps.get(run_id)) and tool.attached:
            context.detach(tool.attached)
        self._leave(run_id, output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self.on_tool_end(error, run_id=run_id)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._leave(run_id, error)

    def _enclosing(self, task: str, call_id: str | None) -> _Step | None:
        while task:
            if step := self._at.get((task, call_id)) or self._at.get((task, None)):
                return step
            task = task.rpartition("|")[0]
        return None

    def _enter(self, run_id: UUID, place: _Place, step: _Step, agent: _Step) -> None:
        agent.running.add(run_id)
        self._places[run_id] = place, agent
        self._at[place] = step

    def _leave(self, run_id: UUID, result: object) -> None:
        if entered := self._places.pop(run_id, None):
            place, agent = entered
            self._at.pop(place, None)
            agent.running.discard(run_id)
        if step := self._steps.pop(run_id, None):
            # LangChain reports no end for a run that another handler refused at its start.
            for unended in list(step.running):
                self._leave(unended, result)
            with self._lock:
                step.close(result)


def _describe_result(span: trace.Span, result: object) -> None:
    from langgraph.errors import GraphBubbleUp  # a graph has run, so this is loaded

    if isinstance(result, GraphBubbleUp):
        span.set_attribute(names.STOPPED, "interrupted")
    elif isinstance(result, BaseException):
        spans.mark_failure(span, result)
    elif isinstance(result, ToolMessage):
        if result.status == "error":
            spans.mark_error(span, "tool_error")
        if spans.captures_content():
            span.set_attribute(names.TOOL_RESULT, content.to_text(result.text))


TREE = SpanTree()
