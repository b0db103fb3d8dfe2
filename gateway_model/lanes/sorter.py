"""Turns the callbacks of one agent run into lane events.

Callbacks see what LangGraph's stream leaves out: side calls, retries, and where a subagent ends.
Tokens are reported as they come, but calls and results only from what a node returns, so a turn
that middleware throws away reports no call. Callbacks arrive on many threads; each touches only
its own node's or run's state.
"""

import contextlib
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGenerationChunk, LLMResult
from langgraph.config import get_stream_writer
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.types import Command, Interrupt, Overwrite

from gateway_model.lanes.events import (
    TURN,
    LaneEvent,
    Outcome,
    reasoning_and_text,
    reply_in,
    source_of,
    token_counts,
)
from gateway_model.lanes.identity import MAIN, TASK_KEY, Caller, Lane, is_in_agent, is_node_run


class RunAbandoned(GeneratorExit):
    """Unwinds a run that nobody reads any more. It is no `Exception`, so nothing retries it."""


@dataclass(slots=True)
class _OpenLane:
    lane: Lane
    answered: set[str] = field(default_factory=set)
    """The latest turn's calls that have a result. Later nodes may return a result again."""


@dataclass(slots=True)
class _Node:
    task: str
    name: str
    lane: Lane
    is_own: bool
    """False in a graph that works on the side, as a grader's does."""
    is_turn: bool
    """An agent's model node, which keeps one reply however often it asks."""
    latest: "_ModelRun | None" = None


@dataclass(slots=True)
class _ModelRun:
    id: UUID
    lane: Lane
    source: str
    shown: bool
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)


class LaneTracker(BaseCallbackHandler):
    """Appends to `events`. Once `abandoned` is set, the run stops at its next token or step."""

    run_inline = True
    raise_error = True

    def __init__(self) -> None:
        self.events: deque[LaneEvent] = deque()
        self.abandoned = False
        self._lanes: dict[str, _OpenLane] = {}
        self._lane_runs: dict[UUID | None, str] = {}
        self._nodes: dict[str, _Node] = {}
        self._node_runs: dict[UUID, _Node] = {}
        self._model_runs: dict[UUID, _ModelRun] = {}
        self._interrupted_in: dict[str, Lane] = {}

    def finish(self, interrupts: Sequence[Interrupt] | None, error: Exception | None) -> None:
        """End what is still open. Interrupts wait until now, when the run can be resumed."""
        if not self._lanes:
            return
        main = self._lanes[MAIN].lane
        for interrupt in interrupts or ():
            lane = self._interrupted_in.get(interrupt.id, main)
            self.events.append(
                LaneEvent("interrupt", lane, _question(interrupt), interrupt=interrupt)
            )
        if interrupts is not None and not interrupts:
            self.events.append(LaneEvent("interrupt", main))
        paused = interrupts is not None
        for lane_id in reversed(list(self._lanes)):
            if lane_id == MAIN and error:
                self._end_lane(MAIN, "failed", error)
            elif paused:
                self._end_lane(lane_id, "interrupted")
            else:
                self._end_lane(lane_id, "finished" if lane_id == MAIN else "stopped")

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
        self._stop_if_abandoned()
        metadata = metadata or {}
        if not self._lanes:
            self._start_lane(Lane(agent=metadata.get("lc_agent_name") or MAIN))
        if TASK_KEY not in metadata or not is_node_run(tags):
            return
        graph = Caller.of_graph(metadata)
        if graph.lane.id not in self._lanes:
            self._lane_runs[parent_run_id] = graph.lane.id
            self._start_lane(graph.lane)
        task, name, is_own = metadata[TASK_KEY], metadata["langgraph_node"], graph.source is None
        lane = graph.lane if is_own else self._lanes[graph.lane.id].lane
        node = _Node(task, name, lane, is_own, name == "model" and is_in_agent(metadata))
        self._nodes[task] = self._node_runs[run_id] = node

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if lane_id := self._lane_runs.pop(run_id, None):
            self._end_lane(lane_id, "finished")
        # What the `before_` hooks return is old history, trimmed or repaired.
        elif (node := self._end_node(run_id)) and node.is_own and ".before_" not in node.name:
            for messages in _written_messages(outputs):
                self._report_messages(node, messages)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        if node := self._end_node(run_id):
            if node.is_turn:
                self._discard(node.latest)
            if isinstance(error, GraphInterrupt):
                for interrupt in error.args[0]:
                    self._interrupted_in.setdefault(interrupt.id, node.lane)
        elif (lane_id := self._lane_runs.pop(run_id, None)) and not isinstance(
            error, GraphInterrupt
        ):
            if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
                self._end_lane(lane_id, "failed", error)
                self._wake_reader()
            else:
                self._end_lane(lane_id, "stopped")

    def on_tool_start(self, *args: Any, **kwargs: Any) -> None:
        self._stop_if_abandoned()
        self._wake_reader()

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
        self._stop_if_abandoned()
        if not metadata or not (node := self._nodes.get(metadata.get(TASK_KEY, ""))):
            return
        source = source_of(metadata, tags)
        run = self._model_runs[run_id] = _ModelRun(run_id, node.lane, source, source == TURN)
        if run.shown:
            if node.is_turn:
                self._discard(node.latest)
            node.latest = run
        self._wake_reader()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._stop_if_abandoned()
        run = self._model_runs.get(run_id)
        if run and run.shown and isinstance(chunk, ChatGenerationChunk):
            self._show(run, chunk.message)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        run, reply = self._model_runs.pop(run_id, None), reply_in(response)
        if not run or not reply:
            return
        if run.shown and not run.text and not run.reasoning:
            self._show(run, reply)
        if reply.usage_metadata:
            usage = token_counts(reply.usage_metadata)
            self.events.append(
                LaneEvent("usage", run.lane, "", run_id, usage=usage, source=run.source)
            )

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._discard(self._model_runs.pop(run_id, None))

    def _stop_if_abandoned(self) -> None:
        if self.abandoned:
            raise RunAbandoned

    def _wake_reader(self) -> None:
        """The reader sleeps on LangGraph's stream, which tells of no start and no failure."""
        if self.events:
            with contextlib.suppress(RuntimeError, KeyError):  # a thread without the run's context
                get_stream_writer()(None)

    def _start_lane(self, lane: Lane) -> None:
        self._lanes[lane.id] = _OpenLane(lane)
        self.events.append(LaneEvent("lane_start", lane))

    def _end_lane(self, lane_id: str, outcome: Outcome, error: Exception | None = None) -> None:
        if ended := self._lanes.pop(lane_id, None):
            text = f"{type(error).__name__}: {error}" if error else ""
            self.events.append(
                LaneEvent("lane_end", ended.lane, text, outcome=outcome, error=error)
            )

    def _end_node(self, run_id: UUID) -> _Node | None:
        if node := self._node_runs.pop(run_id, None):
            self._nodes.pop(node.task, None)
        return node

    def _show(self, run: _ModelRun, message: BaseMessage) -> None:
        reasoning, text = reasoning_and_text(message)
        if reasoning:
            run.reasoning.append(reasoning)
            self.events.append(LaneEvent("reasoning", run.lane, reasoning, run.id))
        if text:
            run.text.append(text)
            self.events.append(LaneEvent("text", run.lane, text, run.id))

    def _discard(self, run: _ModelRun | None) -> None:
        if run and run.shown:
            run.shown = False
            if run.text or run.reasoning:
                text, reasoning = "".join(run.text), "".join(run.reasoning)
                self.events.append(LaneEvent("discard", run.lane, text, run.id, reasoning))

    def _report_messages(self, node: _Node, messages: Sequence[Any]) -> None:
        """Report the last reply and the results after it. Anything earlier is history."""
        if not (lane := self._lanes.get(node.lane.id)):
            return
        results = []
        for message in reversed(messages):
            if isinstance(message, ToolMessage):
                results.append(message)
            elif isinstance(message, AIMessage):
                if node.is_turn or node.latest:
                    lane.answered.clear()
                    self._report_reply(node, message)
                break
        for result in reversed(results):
            if result.tool_call_id not in lane.answered:
                lane.answered.add(result.tool_call_id)
                self.events.append(
                    LaneEvent("tool_result", node.lane, str(result.text), result=result)
                )

    def _report_reply(self, node: _Node, reply: AIMessage) -> None:
        run = node.latest
        shown = "".join(run.text) if run and run.shown else None
        if node.is_turn and shown != reasoning_and_text(reply)[1]:
            # Middleware rewrote the reply, chose an earlier one, or answered by itself.
            self._discard(run)
            self._show(_ModelRun(uuid4(), node.lane, TURN, shown=True), reply)
        for call in reply.tool_calls:
            self.events.append(LaneEvent("tool_call", node.lane, call["name"], call=call))


def _written_messages(output: Any) -> Iterator[Sequence[Any]]:
    """Each list of messages in what a node returned."""
    if isinstance(output, Command):
        yield from _written_messages(output.update)
    elif isinstance(output, Overwrite):
        yield from _written_messages(output.value)
    elif isinstance(output, dict):
        yield from _written_messages(output.get("messages"))
    elif isinstance(output, BaseMessage):
        yield [output]
    elif isinstance(output, list | tuple):
        if any(isinstance(item, Command) for item in output):
            for item in output:
                yield from _written_messages(item)
        else:
            yield output


def _question(interrupt: Interrupt) -> str:
    return interrupt.value if isinstance(interrupt.value, str) else ""
