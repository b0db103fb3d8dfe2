"""An agent's run as one flat stream, in which every event names its lane."""

import contextlib
from collections.abc import AsyncGenerator, Generator, Iterator
from typing import Any, cast

from langchain_core.messages import UsageMetadata
from langchain_core.messages.ai import add_usage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.pregel.remote import RemoteGraph
from langgraph.types import Interrupt

from gateway_model.lanes.events import INTERRUPT, LaneEvent
from gateway_model.lanes.local import LocalRun
from gateway_model.lanes.remote import RemoteRun
from gateway_model.lanes.sorter import LaneSorter

Agent = Pregel[Any, Any, Any, Any] | RemoteGraph

_OUR_OPTIONS = {"stream_mode", "subgraphs", "version"}


class _LaneRun:
    """What the blocking and the async stream share: all but the loop."""

    def __init__(
        self, agent: Agent, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> None:
        if not isinstance(agent, Pregel | RemoteGraph):
            raise TypeError(
                f"Lanes need an agent, a compiled graph or a RemoteGraph, not "
                f"{type(agent).__name__}. Pass what create_deep_agent(model=...) returns."
            )
        if fixed := sorted(options.keys() & _OUR_OPTIONS):
            raise TypeError(f"Lanes set {' and '.join(fixed)} themselves. Leave that out.")
        self._agent = agent
        self._sorter = sorter = LaneSorter()
        self._run = LocalRun(agent, sorter) if isinstance(agent, Pregel) else RemoteRun(sorter)
        self._arguments: dict[str, Any] | None = {
            "input": input,
            "subgraphs": True,
            "version": "v1",
            **self._run.arguments(config or {}),
            **options,
        }
        self._top: tuple[str, ...] | None = None
        self._values: Any = None
        self._interrupts: dict[str, Interrupt] | None = None
        self.total_usage = UsageMetadata(input_tokens=0, output_tokens=0, total_tokens=0)
        """The tokens of the whole run so far: every lane, with its side calls."""
        self.usage: dict[str, UsageMetadata] = {}
        """The tokens of each lane id so far, with its side calls and without its subagents."""
        self.usage_by_source: dict[str, dict[str, UsageMetadata]] = {}
        """The same, split into `turn`, `summarization`, `tool` and so on."""

    @property
    def state(self) -> Any:
        """The latest state. After the last event, it is what a local `invoke` would return."""
        return self._run.as_state(self._values)

    def _take_arguments(self) -> dict[str, Any]:
        arguments, self._arguments = self._arguments, None
        if arguments is None:
            raise RuntimeError("A lane stream can be read once. Start another to run it again.")
        return arguments

    def _read(self, path: tuple[str, ...], mode: str, data: Any) -> None:
        # A run inside another graph's node has that node's path in front of its own.
        if mode in ("values", "updates", "tasks") and (
            self._top is None or len(path) <= len(self._top)
        ):
            self._top = path
            if mode == "values":
                self._values = data
            elif mode == "updates" and INTERRUPT in data:
                asked = (Interrupt(**it) if isinstance(it, dict) else it for it in data[INTERRUPT])
                self._interrupts = (self._interrupts or {}) | {each.id: each for each in asked}
        self._run.read(path[len(self._top or ()) :], mode, data)

    def _finish(self, error: Exception | None = None) -> Iterator[LaneEvent]:
        interrupts = None if self._interrupts is None or error else list(self._interrupts.values())
        if interrupts and isinstance(self._values, dict):
            self._values = {**self._values, INTERRUPT: interrupts}
        self._sorter.finish(interrupts, error)
        return self._gathered()

    def _gathered(self) -> Iterator[LaneEvent]:
        events = self._sorter.events
        while events:
            event = events.popleft()
            if event.usage and event.source:
                lane, source = event.lane.id, event.source
                sources = self.usage_by_source.setdefault(lane, {})
                sources[source] = add_usage(sources.get(source), event.usage)
                self.usage[lane] = add_usage(self.usage.get(lane), event.usage)
                self.total_usage = add_usage(self.total_usage, event.usage)
            yield event


class LaneStream(_LaneRun):
    """Iterate over it once. Leaving the loop stops the run."""

    def __iter__(self) -> Generator[LaneEvent, None, None]:
        items = cast(Generator[Any, None, None], self._agent.stream(**self._take_arguments()))
        steps = self._run.steps(lambda: self._advance(items))
        try:
            # LangGraph waits for running threads when its stream closes, so the steps end first.
            with contextlib.closing(items), contextlib.closing(steps):
                for _ in steps:
                    yield from self._gathered()
        except Exception as error:
            yield from self._finish(error)
            raise
        yield from self._finish()

    def _advance(self, items: Iterator[Any]) -> bool:
        """Run until there is an event. False at the end of the run."""
        for item in items:
            self._read(*item)
            if self._sorter.events:
                return True
        return False


class AsyncLaneStream(_LaneRun):
    """Iterate over it once with `async for`. Leaving the loop, or cancelling, stops the run."""

    async def __aiter__(self) -> AsyncGenerator[LaneEvent, None]:
        items = cast(AsyncGenerator[Any, None], self._agent.astream(**self._take_arguments()))
        try:
            async with contextlib.aclosing(items):
                try:
                    async for item in items:
                        self._read(*item)
                        for event in self._gathered():
                            yield event
                finally:
                    self._run.abandon()
        except Exception as error:
            for event in self._finish(error):
                yield event
            raise
        for event in self._finish():
            yield event


def stream_lanes(
    agent: Agent, input: Any, config: RunnableConfig | None = None, **graph_kwargs: Any
) -> LaneStream:
    """Run an agent, here or on a server, and give what it and its subagents do as `LaneEvent`s.

    An error is raised after every lane has had its `lane_end`. `graph_kwargs`, such as `context`
    or `durability`, go to the agent's `stream`.
    """
    return LaneStream(agent, input, config, graph_kwargs)


def astream_lanes(
    agent: Agent, input: Any, config: RunnableConfig | None = None, **graph_kwargs: Any
) -> AsyncLaneStream:
    """`stream_lanes` for `async for`."""
    return AsyncLaneStream(agent, input, config, graph_kwargs)
