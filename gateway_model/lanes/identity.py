"""Who is calling: the lane and the purpose of a model call, read from LangGraph's metadata.

LangGraph names each running task by a path such as `tools:<id>|tools:<id>|model:<id>`. Every
`tools` step with more behind it is a graph that a tool call started, and so a lane. Nothing is
remembered here, so models, callbacks and resumed runs all reach the same answer.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

MAIN = "main"
TASK_KEY = "langgraph_checkpoint_ns"
TOOL_CALL_KEY = "lc_tool_call_id"

# The number is there when one tool task starts several graphs.
_LANE_PATH = re.compile(r"((?:.*\|)?tools(:[^|]*)?(?:\|\d+)?)\|(?!\d+$)")
_MIDDLEWARE_NODE = re.compile(r"([^|]*)\.(?:before|after)_(?:agent|model)(?![^:|])")


@dataclass(frozen=True, slots=True)
class Lane:
    """One agent's run: the main agent's, or one `task` call's. Lanes compare by `id`."""

    id: str = MAIN
    agent: str = field(default=MAIN, compare=False)
    """The subagent's type, or the main agent's `name` if it has one."""
    parent: str | None = field(default=None, compare=False)
    """The id of the lane that started this one."""
    task_call_id: str | None = field(default=None, compare=False)
    """The id of the tool call that started it. A model inside a tool is not told this."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Lane":
        """The lane of a chunk in LangGraph's `messages` stream, given the metadata beside it."""
        return Caller.from_metadata(metadata).lane

    @property
    def is_main(self) -> bool:
        return self.id == MAIN

    def as_metadata(self) -> dict[str, str | None]:
        """The lane as a reply's `response_metadata` holds it."""
        return {
            "id": self.id,
            "agent": self.agent,
            "parent": self.parent,
            "task_call_id": self.task_call_id,
        }


@dataclass(frozen=True, slots=True)
class Caller:
    """Where in an agent a model call was made."""

    lane: Lane = Lane()
    source: str | None = None
    """None for an agent's own turn; else what the side call is for, such as `summarization`."""
    conversation_id: str | None = None
    """The `thread_id`, if the user set one."""
    task: str = ""
    """The path of the LangGraph task that makes the call; empty outside a graph."""
    tool_call_id: str | None = None
    """The innermost tool call that is running, at any depth."""

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> "Caller":
        """Read a run's metadata, as models, callbacks and LangGraph's streams all see it."""
        return cls._at(metadata.get(TASK_KEY) or "", metadata)

    @classmethod
    def of_graph(cls, node_metadata: Mapping[str, Any]) -> "Caller":
        """Who a turn of this node's graph would be. A grader's graph, for one, has a source."""
        graph, bar, _ = node_metadata[TASK_KEY].rpartition("|")
        return cls._at(graph + bar, node_metadata)

    @classmethod
    def _at(cls, task: str, metadata: Mapping[str, Any]) -> "Caller":
        agent, call_id = metadata.get("lc_agent_name"), metadata.get(TOOL_CALL_KEY)
        in_tool = task.rpartition("|")[2].startswith("tools:")
        if found := _LANE_PATH.match(task):
            # A graph that keeps its own checkpoints has no task id in its path.
            lane_id = found[1] if found[2] else f"{found[1]}:{call_id}"
            outer = _LANE_PATH.match(found[1])
            parent = outer[1] if outer else MAIN
            lane = Lane(lane_id, agent or "subagent", parent, None if in_tool else call_id)
        else:
            lane = Lane(agent=agent) if agent else _MAIN_LANE
            in_tool = in_tool or call_id is not None
        source = metadata.get("lc_source") or _source(task[found.end() if found else 0 :], in_tool)
        thread = metadata.get("thread_id")
        return cls(lane, source, None if thread is None else str(thread), task, call_id)


_MAIN_LANE = Lane()


def _source(path_in_lane: str, in_tool: bool) -> str | None:
    if "." in path_in_lane and (hook := _MIDDLEWARE_NODE.search(path_in_lane)):
        return "grader" if hook[1] == "RubricMiddleware" else "middleware"
    return "tool" if in_tool else None


def is_node_run(tags: list[str] | None) -> bool:
    """Whether a chain run with these tags is a graph's node, and not something inside one."""
    return any(tag.startswith("graph:step:") for tag in tags or ())


def is_in_agent(node_metadata: Mapping[str, Any]) -> bool:
    """Whether a node is part of an agent, and not of a plain graph around one."""
    return node_metadata.get("ls_integration") != "langgraph"
