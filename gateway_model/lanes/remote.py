"""A run on a LangGraph Server, followed through the JSON that it streams.

`tasks` tells where each node starts and how it ends, and `messages` carries the tokens. The server
needs nothing of ours, except to count the model calls that LangGraph hides: see `relay`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from uuid import NAMESPACE_OID, UUID, uuid5

from langchain_core.messages import AIMessage, ToolMessage, UsageMetadata, messages_from_dict
from langchain_core.messages.ai import add_usage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel.remote import RemoteException
from langgraph.types import Interrupt

from gateway_model.lanes.events import INTERRUPT, Outcome, source_of, token_counts
from gateway_model.lanes.identity import TASK_KEY, Lane
from gateway_model.lanes.relay import HIDDEN_USAGE
from gateway_model.lanes.sorter import LaneSorter, ModelRun

_Path = tuple[str, ...]

_RUN_ID = re.compile(r"lc_run--([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})")
_TEXT_FIELDS = ("content", "additional_kwargs", "response_metadata")
_MESSAGE_TYPES = ("human", "ai", "system", "tool", "chat", "function")


@dataclass(slots=True)
class _Reply:
    run: ModelRun
    is_whole: bool = False
    uncounted: UsageMetadata | None = None


class RemoteRun:
    """Tells a sorter what the server's stream says."""

    def __init__(self, sorter: LaneSorter) -> None:
        self._sorter = sorter
        self._subagents: dict[Lane, _Path] = {}
        """Each open lane but the main one, with the path of its graph."""
        self._replies: defaultdict[str, dict[str, _Reply]] = defaultdict(dict)
        """Each running task's model calls, by message id."""

    def arguments(self, config: RunnableConfig) -> dict[str, Any]:
        """What to pass to the agent's `stream`."""
        return {
            # A tag lasts for one run. Metadata would stay on the thread.
            "config": {**config, "tags": [*config.get("tags", ()), HIDDEN_USAGE]},
            "stream_mode": ["messages", "updates", "values", "custom", "tasks"],
            "on_disconnect": "cancel",
        }

    def read(self, path: _Path, mode: str, data: Any) -> None:
        """Take in one item of the stream."""
        if mode == "messages":
            self._read_message(*data)
        elif mode == "tasks":
            task = "|".join((*path, f"{data['name']}:{data['id']}"))
            if "result" in data:
                self._end_task(path, task, data)
            else:
                self._start_task(path, task, data)
        elif mode == "values" and not path and not (isinstance(data, dict) and INTERRUPT in data):
            # The step is over. A resumed one announces, but never ends, the tasks done before.
            self._sorter.forget_nodes()
        elif mode == "custom" and isinstance(data, dict) and (call := data.get(HIDDEN_USAGE)):
            run = self._sorter.start_model(call["task"], UUID(call["run_id"]), call["source"])
            if run:
                self._sorter.count(run, call["usage"])

    def as_state(self, values: Any) -> Any:
        """The server's JSON, with its messages as objects."""
        if isinstance(values, dict) and isinstance(values.get("messages"), list):
            return {**values, "messages": [_as_message(each) for each in values["messages"]]}
        return values

    def abandon(self) -> None:
        """Closing the stream is enough: the server then cancels the run."""

    def steps(self, advance: Callable[[], bool]) -> Generator[None, None, None]:
        """Call `advance` until the run ends, and yield in between."""
        while advance():
            yield

    def _start_task(self, path: _Path, task: str, started: Mapping[str, Any]) -> None:
        metadata = started.get("metadata", {}) | {TASK_KEY: task, "langgraph_node": started["name"]}
        self._sorter.start_run(metadata)
        if opened := self._sorter.start_node(metadata):
            self._subagents[opened] = path

    def _end_task(self, path: _Path, task: str, ended: Mapping[str, Any]) -> None:
        for reply in self._replies.pop(task, {}).values():
            if not reply.is_whole:
                self._sorter.discard(reply.run)
        if error := ended["error"]:
            self._sorter.abort_node(task)
            self._end_lanes_in_error(path, task, error)
        elif interrupts := ended["interrupts"]:
            self._sorter.abort_node(task, [Interrupt(**each) for each in interrupts])
        else:
            written = list(_written_messages(ended["result"].get("messages")))
            answered = {m.tool_call_id for ms in written for m in ms if isinstance(m, ToolMessage)}
            for lane, graph in list(self._subagents.items()):
                # A graph that keeps its own checkpoints has no task id in its path.
                by_call = lane.task_call_id in answered and lane.id.endswith(
                    f":{lane.task_call_id}"
                )
                if by_call or _is_started_by(graph, task):
                    self._end_lane(lane, "finished")
            self._sorter.end_node(task, written)

    def _end_lanes_in_error(self, path: _Path, task: str, error: Any) -> None:
        """A task's error ends any lane that it started, and then the lane whose node it is."""
        cancelled = isinstance(error, dict) and error.get("error") == "CancelledError"
        for lane, graph in reversed(list(self._subagents.items())):
            if graph == path or _is_started_by(graph, task):
                if cancelled:
                    self._end_lane(lane, "stopped")
                else:
                    self._end_lane(lane, "failed", RemoteException(error))

    def _end_lane(self, lane: Lane, outcome: Outcome, error: Exception | None = None) -> None:
        for child in [each for each in self._subagents if each.parent == lane.id]:
            self._end_lane(child, "stopped")
        self._subagents.pop(lane, None)
        self._sorter.end_lane(lane.id, outcome, error)

    def _read_message(self, message: Mapping[str, Any], metadata: dict[str, Any]) -> None:
        # Messages that a node returns come this way too, and are read from its result instead.
        if metadata.get("ls_model_type") != "chat" or not (reply := self._reply(message, metadata)):
            return
        shown = AIMessage(**{key: message[key] for key in _TEXT_FIELDS if key in message})
        self._sorter.show(reply.run, shown)
        if usage := message.get("usage_metadata"):
            reply.uncounted = add_usage(reply.uncounted, token_counts(usage))
        if message["type"] == "ai" or message.get("chunk_position") == "last":
            reply.is_whole = True
        # Some vendors send their counts after the last chunk.
        if reply.is_whole and reply.uncounted:
            self._sorter.count(reply.run, reply.uncounted)
            reply.uncounted = None

    def _reply(self, message: Mapping[str, Any], metadata: dict[str, Any]) -> _Reply | None:
        task, message_id = metadata[TASK_KEY], message["id"]
        replies = self._replies[task]
        if message_id not in replies:
            found = _RUN_ID.match(message_id)
            run_id = UUID(found[1]) if found else uuid5(NAMESPACE_OID, message_id)
            source = source_of(metadata, metadata.get("tags"))
            if run := self._sorter.start_model(task, run_id, source):
                replies[message_id] = _Reply(run)
        return replies.get(message_id)


def _is_started_by(graph: _Path, task: str) -> bool:
    """A number ends the path of each graph after the first that one task starts."""
    return "|".join(graph[:-1] if graph[-1].isdigit() else graph) == task


def _as_message(value: Any) -> Any:
    """A message that the server wrote as JSON. Anything else stays as it is."""
    if isinstance(value, dict) and value.get("type") in _MESSAGE_TYPES and "content" in value:
        return messages_from_dict([{"type": value["type"], "data": value}])[0]
    return value


def _written_messages(write: Any) -> Iterator[list[Any]]:
    """Each list of messages in a task's result: one write, several, or an `Overwrite`."""
    if isinstance(write, list):
        yield [_as_message(each) for each in write]
    elif isinstance(write, dict) and "content" in write:
        yield [_as_message(write)]
    elif isinstance(write, dict):
        for each in write.get("$writes") or write.values():
            yield from _written_messages(each)
