"""Sorts what happens in one agent run into lane events, for a local or a remote graph alike.

Tokens are reported as they come, but calls and results only from what a node returns, so a turn
that middleware throws away reports no call. A local run reports from many threads; each touches
only its own node's or model run's state.
"""

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID, uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, UsageMetadata
from langgraph.pregel.remote import RemoteException
from langgraph.types import Interrupt

from gateway_model.lanes.events import TURN, LaneEvent, Outcome, reasoning_and_text, token_counts
from gateway_model.lanes.identity import MAIN, TASK_KEY, Caller, Lane, is_in_agent


@dataclass(slots=True)
class _OpenLane:
    lane: Lane
    answered: set[str] = field(default_factory=set)
    """The latest turn's calls that have a result. Later nodes may return a result again."""


@dataclass(slots=True)
class ModelRun:
    """One model call, and what has been shown of it."""

    id: UUID
    lane: Lane
    source: str
    shown: bool
    text: list[str] = field(default_factory=list)
    reasoning: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Node:
    name: str
    lane: Lane
    is_own: bool
    """False in a graph that works on the side, as a grader's does."""
    is_turn: bool
    """An agent's model node, which keeps one reply however often it asks."""
    latest: ModelRun | None = None


class LaneSorter:
    """Appends to `events`. A node is known by its task's path."""

    def __init__(self) -> None:
        self.events: deque[LaneEvent] = deque()
        self._lanes: dict[str, _OpenLane] = {}
        self._nodes: dict[str, _Node] = {}
        self._interrupted_in: dict[str, Lane] = {}

    def start_run(self, metadata: Mapping[str, Any]) -> None:
        """Open the main lane, unless that has been done."""
        if not self._lanes:
            self._start_lane(Lane(agent=metadata.get("lc_agent_name") or MAIN))

    def finish(self, interrupts: Sequence[Interrupt] | None, error: Exception | None) -> None:
        """End what is still open. Interrupts wait until now, when the run can be resumed."""
        self.start_run({})
        # A server's stream just ends when someone else cancels the run.
        cut_short = list(self._nodes)
        for task in cut_short:
            self.abort_node(task)
        if interrupts is not None:
            self._report_interrupts(interrupts)
        for lane_id in reversed(list(self._lanes)):
            if lane_id == MAIN and error:
                self.end_lane(MAIN, "failed", error)
            elif interrupts is not None:
                self.end_lane(lane_id, "interrupted")
            else:
                finished = lane_id == MAIN and not cut_short
                self.end_lane(lane_id, "finished" if finished else "stopped")

    def end_lane(self, lane_id: str, outcome: Outcome, error: Exception | None = None) -> None:
        if ended := self._lanes.pop(lane_id, None):
            text = _describe(error) if error else ""
            self.events.append(
                LaneEvent("lane_end", ended.lane, text, outcome=outcome, error=error)
            )

    def start_node(self, metadata: Mapping[str, Any]) -> Lane | None:
        """Return the subagent's lane that this node opens, if it is the first in one."""
        graph, name = Caller.of_graph(metadata), metadata["langgraph_node"]
        if opens := graph.lane.id not in self._lanes:
            self._start_lane(graph.lane)
        is_own = graph.source is None
        lane = graph.lane if is_own else self._lanes[graph.lane.id].lane
        is_turn = name == "model" and is_in_agent(metadata)
        self._nodes[metadata[TASK_KEY]] = _Node(name, lane, is_own, is_turn)
        return graph.lane if opens else None

    def end_node(self, task: str, written: Iterable[Sequence[Any]]) -> None:
        """Report the calls and results in each list of messages that a node wrote."""
        node = self._nodes.pop(task, None)
        # What the `before_` hooks return is old history, trimmed or repaired.
        if node and node.is_own and ".before_" not in node.name:
            for messages in written:
                self._report_messages(node, messages)

    def abort_node(self, task: str, interrupts: Iterable[Interrupt] = ()) -> None:
        """End a node that wrote nothing: it failed, was cancelled or asks a question."""
        if node := self._nodes.pop(task, None):
            if node.is_turn:
                self.discard(node.latest)
            for interrupt in interrupts:
                self._interrupted_in.setdefault(interrupt.id, node.lane)

    def forget_nodes(self) -> None:
        """Drop the nodes that will never be told to have ended."""
        self._nodes.clear()

    def start_model(self, task: str, run_id: UUID, source: str) -> ModelRun | None:
        """Begin a model call. None if it is made in no node of this run."""
        if not (node := self._nodes.get(task)):
            return None
        run = ModelRun(run_id, node.lane, source, shown=source == TURN)
        if run.shown:
            if node.is_turn:
                self.discard(node.latest)
            node.latest = run
        return run

    def show(self, run: ModelRun, message: BaseMessage) -> None:
        """Report a chunk or a whole reply, unless it is a side call's."""
        if not run.shown:
            return
        reasoning, text = reasoning_and_text(message)
        if reasoning:
            run.reasoning.append(reasoning)
            self.events.append(LaneEvent("reasoning", run.lane, reasoning, run.id))
        if text:
            run.text.append(text)
            self.events.append(LaneEvent("text", run.lane, text, run.id))

    def count(self, run: ModelRun, usage: UsageMetadata) -> None:
        self.events.append(
            LaneEvent("usage", run.lane, "", run.id, usage=token_counts(usage), source=run.source)
        )

    def discard(self, run: ModelRun | None) -> None:
        """Take back what was shown of a model call."""
        if run and run.shown:
            run.shown = False
            if run.text or run.reasoning:
                text, reasoning = "".join(run.text), "".join(run.reasoning)
                self.events.append(LaneEvent("discard", run.lane, text, run.id, reasoning))

    def _start_lane(self, lane: Lane) -> None:
        self._lanes[lane.id] = _OpenLane(lane)
        self.events.append(LaneEvent("lane_start", lane))

    def _report_interrupts(self, interrupts: Sequence[Interrupt]) -> None:
        main = self._lanes[MAIN].lane
        for interrupt in interrupts:
            lane = self._interrupted_in.get(interrupt.id, main)
            question = interrupt.value if isinstance(interrupt.value, str) else ""
            self.events.append(LaneEvent("interrupt", lane, question, interrupt=interrupt))
        if not interrupts:
            self.events.append(LaneEvent("interrupt", main))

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
        shown = ("".join(run.reasoning), "".join(run.text)) if run and run.shown else None
        if node.is_turn and shown != reasoning_and_text(reply):
            # Middleware rewrote the reply, chose an earlier one, or answered by itself.
            self.discard(run)
            self.show(ModelRun(uuid4(), node.lane, TURN, shown=True), reply)
        for call in reply.tool_calls:
            self.events.append(LaneEvent("tool_call", node.lane, call["name"], call=call))


def _describe(error: Exception) -> str:
    """`<class>: <message>`, and for an error on a server, the class that it had there."""
    told = error.args[0] if isinstance(error, RemoteException) and error.args else None
    if isinstance(told, dict) and "error" in told:
        return f"{told['error']}: {told.get('message', '')}"
    return f"{type(error).__name__}: {error}"
