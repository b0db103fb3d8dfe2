"""An agent's run as one flat stream, in which every event names its lane.

LangGraph's own stream drives the run, so it advances only while it is read. Its items mostly serve
to wake the reader, who then takes what the tracker has gathered.
"""

import contextlib
from collections.abc import AsyncGenerator, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, cast

from langchain_core.messages import UsageMetadata
from langchain_core.messages.ai import add_usage
from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Interrupt

from gateway_model.lanes.events import LaneEvent
from gateway_model.lanes.sorter import LaneTracker

Agent = Pregel[Any, Any, Any, Any]

_INTERRUPT = "__interrupt__"
_STREAM_OPTIONS = {
    "stream_mode": ["messages", "updates", "values", "custom"],
    "subgraphs": True,
    "version": "v1",
}


class _LaneRun:
    """What the blocking and the async stream share: all but the loop."""

    def __init__(
        self, agent: Agent, input: Any, config: RunnableConfig | None, options: dict[str, Any]
    ) -> None:
        if not isinstance(agent, Pregel):
            raise TypeError(
                f"Lanes need an agent or a compiled graph, not {type(agent).__name__}. "
                "Pass what create_deep_agent(model=...) returns."
            )
        if fixed := sorted(options.keys() & _STREAM_OPTIONS.keys()):
            raise TypeError(f"Lanes set {' and '.join(fixed)} themselves. Leave that out.")
        self._agent = agent
        self._tracker = LaneTracker()
        self._arguments: dict[str, Any] | None = {
            "input": input,
            "config": _with_callback(config, self._tracker),
            "output_keys": agent.output_channels,
            **options,
            **_STREAM_OPTIONS,
        }
        self._top: tuple[str, ...] | None = None
        self._interrupts: dict[str, Interrupt] | None = None
        self.state: Any = None
        """The latest state. After the last event, it is what `invoke` would have returned."""
        self.usage: dict[str, UsageMetadata] = {}
        """The tokens of each lane id so far, with its side calls and without its subagents."""
        self.usage_by_source: dict[str, dict[str, UsageMetadata]] = {}
        """The same, split into `turn`, `summarization`, `tool` and so on."""

    def _take_arguments(self) -> dict[str, Any]:
        arguments, self._arguments = self._arguments, None
        if arguments is None:
            raise RuntimeError("A lane stream can be read once. Start another to run it again.")
        return arguments

    def _read(self, path: tuple[str, ...], mode: str, data: Any) -> None:
        if mode in ("values", "updates") and (self._top is None or len(path) <= len(self._top)):
            self._top = path
            if mode == "values":
                self.state = data
            elif _INTERRUPT in data:
                self._interrupts = self._interrupts or {}
                self._interrupts.update((each.id, each) for each in data[_INTERRUPT])

    def _finish(self, error: Exception | None = None) -> Iterator[LaneEvent]:
        interrupts = None if self._interrupts is None or error else list(self._interrupts.values())
        if interrupts and isinstance(self.state, dict):
            self.state = {**self.state, _INTERRUPT: interrupts}
        self._tracker.finish(interrupts, error)
        return self._gathered()

    def _gathered(self) -> Iterator[LaneEvent]:
        events = self._tracker.events
        while events:
            event = events.popleft()
            if event.usage and event.source:
                lane, source = event.lane.id, event.source
                sources = self.usage_by_source.setdefault(lane, {})
                sources[source] = add_usage(sources.get(source), event.usage)
                self.usage[lane] = add_usage(self.usage.get(lane), event.usage)
            yield event

    @contextlib.contextmanager
    def _stopping(self) -> Iterator[None]:
        """LangGraph waits for running threads when its stream closes, so tell them first."""
        try:
            yield
        finally:
            self._tracker.abandoned = True


class LaneStream(_LaneRun):
    """Iterate over it once. Leaving the loop stops the run."""

    def __iter__(self) -> Generator[LaneEvent, None, None]:
        items = cast(Generator[Any, None, None], self._agent.stream(**self._take_arguments()))
        context = copy_context()
        try:
            # Inside LangGraph, Ctrl-C would wait for each subagent to finish. So the graph is
            # stepped on another thread, and this one is free to stop it.
            with contextlib.closing(items), ThreadPoolExecutor(1) as stepper, self._stopping():
                while stepper.submit(context.run, self._advance, items).result():
                    yield from self._gathered()
        except Exception as error:
            yield from self._finish(error)
            raise
        yield from self._finish()

    def _advance(self, items: Iterator[Any]) -> bool:
        """Run until there is an event. False at the end of the run."""
        for item in items:
            self._read(*item)
            if self._tracker.events:
                return True
        return False


class AsyncLaneStream(_LaneRun):
    """Iterate over it once with `async for`. Leaving the loop, or cancelling, stops the run."""

    async def __aiter__(self) -> AsyncGenerator[LaneEvent, None]:
        items = cast(AsyncGenerator[Any, None], self._agent.astream(**self._take_arguments()))
        try:
            async with contextlib.aclosing(items):
                with self._stopping():
                    async for item in items:
                        self._read(*item)
                        for event in self._gathered():
                            yield event
        except Exception as error:
            for event in self._finish(error):
                yield event
            raise
        for event in self._finish():
            yield event


def stream_lanes(
    agent: Agent, input: Any, config: RunnableConfig | None = None, **graph_kwargs: Any
) -> LaneStream:
    """Run an agent, and give what it and its subagents do as `LaneEvent`s.

    An error is raised after every lane has had its `lane_end`. `graph_kwargs`, such as `context`
    or `durability`, go to the agent's `stream`.
    """
    return LaneStream(agent, input, config, graph_kwargs)


def astream_lanes(
    agent: Agent, input: Any, config: RunnableConfig | None = None, **graph_kwargs: Any
) -> AsyncLaneStream:
    """`stream_lanes` for `async for`."""
    return AsyncLaneStream(agent, input, config, graph_kwargs)


def _with_callback(config: RunnableConfig | None, tracker: LaneTracker) -> RunnableConfig:
    config = config or {}
    theirs = config.get("callbacks")
    if theirs is None or isinstance(theirs, list):
        return {**config, "callbacks": [*(theirs or ()), tracker]}
    manager = theirs.copy()
    manager.add_handler(tracker)
    return {**config, "callbacks": manager}
