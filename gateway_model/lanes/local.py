"""A run in this process, followed through callbacks.

They see what LangGraph's stream leaves out: side calls, retries, and where a subagent ends. That
stream drives the run, so it advances only while it is read. Its items mostly serve to wake the
reader, who then takes what the sorter has gathered.
"""

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, LLMResult
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_stream_writer
from langgraph.errors import GraphBubbleUp, GraphInterrupt
from langgraph.pregel import Pregel
from langgraph.types import Command, Overwrite

from gateway_model.lanes.events import reply_in, source_of
from gateway_model.lanes.identity import TASK_KEY, is_node_run
from gateway_model.lanes.sorter import LaneSorter, ModelRun


class RunAbandoned(GeneratorExit):
    """Unwinds a run that nobody reads any more. It is no `Exception`, so nothing retries it."""


class LocalRun(BaseCallbackHandler):
    """Tells a sorter what happens. After `abandon`, the run stops at its next token or step."""

    run_inline = True
    raise_error = True

    def __init__(self, agent: Pregel[Any, Any, Any, Any], sorter: LaneSorter) -> None:
        self._agent = agent
        self._sorter = sorter
        self._abandoned = False
        self._lane_runs: dict[UUID | None, str] = {}
        self._node_runs: dict[UUID, str] = {}
        self._model_runs: dict[UUID, ModelRun] = {}

    def arguments(self, config: RunnableConfig) -> dict[str, Any]:
        """What to pass to the agent's `stream`."""
        callbacks = config.get("callbacks")
        if callbacks is None or isinstance(callbacks, list):
            callbacks = [*(callbacks or ()), self]
        else:
            callbacks = callbacks.copy()
            callbacks.add_handler(self)
        return {
            "config": {**config, "callbacks": callbacks},
            "stream_mode": ["messages", "updates", "values", "custom"],
            "output_keys": self._agent.output_channels,
        }

    def read(self, path: tuple[str, ...], mode: str, data: Any) -> None:
        """The callbacks have told of it already."""

    def as_state(self, values: Any) -> Any:
        return values

    def abandon(self) -> None:
        self._abandoned = True

    def steps(self, advance: Callable[[], bool]) -> Generator[None, None, None]:
        """Call `advance` until the run ends, and yield in between."""
        context = copy_context()
        # Inside LangGraph, Ctrl-C would wait for each subagent to finish. So the graph is stepped
        # on another thread, and this one is free to stop it.
        with ThreadPoolExecutor(1) as stepper:
            try:
                while stepper.submit(context.run, advance).result():
                    yield
            finally:
                self.abandon()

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
        self._sorter.start_run(metadata)
        if TASK_KEY in metadata and is_node_run(tags):
            self._node_runs[run_id] = metadata[TASK_KEY]
            if opened := self._sorter.start_node(metadata):
                self._lane_runs[parent_run_id] = opened.id

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **kwargs: Any) -> None:
        if lane_id := self._lane_runs.pop(run_id, None):
            self._sorter.end_lane(lane_id, "finished")
        elif task := self._node_runs.pop(run_id, None):
            self._sorter.end_node(task, _written_messages(outputs))

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        paused = isinstance(error, GraphInterrupt)
        if task := self._node_runs.pop(run_id, None):
            self._sorter.abort_node(task, error.args[0] if paused else ())
        elif (lane_id := self._lane_runs.pop(run_id, None)) and not paused:
            if isinstance(error, Exception) and not isinstance(error, GraphBubbleUp):
                self._sorter.end_lane(lane_id, "failed", error)
                self._wake_reader()
            else:
                self._sorter.end_lane(lane_id, "stopped")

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
        metadata = metadata or {}
        source = source_of(metadata, tags)
        if run := self._sorter.start_model(metadata.get(TASK_KEY, ""), run_id, source):
            self._model_runs[run_id] = run
            self._wake_reader()

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._stop_if_abandoned()
        if (run := self._model_runs.get(run_id)) and isinstance(chunk, ChatGenerationChunk):
            self._sorter.show(run, chunk.message)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **kwargs: Any) -> None:
        run, reply = self._model_runs.pop(run_id, None), reply_in(response)
        if not run or not reply:
            return
        if not run.text and not run.reasoning:
            self._sorter.show(run, reply)
        if reply.usage_metadata:
            self._sorter.count(run, reply.usage_metadata)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **kwargs: Any) -> None:
        self._sorter.discard(self._model_runs.pop(run_id, None))

    def _stop_if_abandoned(self) -> None:
        if self._abandoned:
            raise RunAbandoned

    def _wake_reader(self) -> None:
        """The reader sleeps on LangGraph's stream, which tells of no start and no failure."""
        if self._sorter.events:
            with contextlib.suppress(RuntimeError, KeyError):  # a thread without the run's context
                get_stream_writer()(None)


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
