"""The LangChain chat model: each way to call it becomes a `Plan`, and its outcome a message."""

import asyncio
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable, RunnableConfig
from pydantic import Field

from gateway_model.binding import KeepsSecrets
from gateway_model.convert.chunks import ChunkWriter, last_chunk, to_message
from gateway_model.convert.messages import to_turns
from gateway_model.convert.tools import (
    StructuredMethod,
    ToolChoice,
    ToolLike,
    read_tools,
    to_definition,
)
from gateway_model.errors import GatewayError
from gateway_model.lanes.identity import Caller
from gateway_model.model_base import RUN_METADATA, ModelBase, enclosing_metadata
from gateway_model.request.failover import Outcome, call
from gateway_model.request.plan import Plan
from gateway_model.request.preview import Preview, preview
from gateway_model.server import counting
from gateway_model.server.target import Target
from gateway_model.side_calls import SUMMARY, suit_to_purpose
from gateway_model.transport.io import ASYNC, BLOCKING, Io
from gateway_model.transport.stepping import iterate_blocking, run_blocking
from gateway_providers.request import Turn

_RunManager = CallbackManagerForLLMRun | AsyncCallbackManagerForLLMRun | None

_FOR_ONE_SERVER = ("model", "extra_headers", "extra_body")
"""Arguments of a call that a fallback or a summary model does not inherit."""


class LocalGatewayChatModel(KeepsSecrets, ModelBase):  # type: ignore[misc]
    """A chat model on LM Studio, vLLM, Ollama, llama.cpp or an OpenAI-compatible gateway.

    One instance is safe to share across threads and event loops. Constructing it loads no model,
    and does not fail when the server is down.

    Example:
        ```python
        model = LocalGatewayChatModel(model="qwen3:8b")
        agent = create_deep_agent(model=model)
        ```
    """

    streaming: bool | None = None
    """True streams even `invoke`, for token callbacks; False never streams."""
    fallbacks: list["LocalGatewayChatModel"] = Field(default_factory=list)
    """Asked in turn after a retryable error, as long as no output has reached the caller."""
    summary_model: "LocalGatewayChatModel | None" = None
    """Writes an agent's summaries. If it fails, this model does."""
    guards: bool = True
    """Whether a looping reply is stopped, and a deep agent corrects bad turns and pages results."""
    lean_tools: bool | None = None
    """Whether a deep agent's tools get short descriptions. None: in a window up to 32,768."""

    @classmethod
    def from_config(
        cls, name: str | None = None, path: str | os.PathLike[str] | None = None, **overrides: Any
    ) -> Self:
        """Build a model that a YAML file declares, and register its harness profile."""
        from gateway_model.config import build_model

        return build_model(cls, name, path, overrides)

    @classmethod
    async def acreate(cls, **settings: Any) -> Self:
        """Build a model without blocking the event loop while its server is looked at."""
        model = await asyncio.to_thread(cls, **settings)
        await model._alook_at_server()
        return model

    @classmethod
    async def afrom_config(
        cls, name: str | None = None, path: str | os.PathLike[str] | None = None, **overrides: Any
    ) -> Self:
        """The form of `from_config` that does not block the event loop."""
        model = await asyncio.to_thread(cls.from_config, name, path, **overrides)
        await model._alook_at_server()
        return model

    def bind_tools(
        self,
        tools: Sequence[ToolLike],
        *,
        tool_choice: ToolChoice = None,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Offer tools. `tool_choice` is `auto`, `none`, `any`, a name, or `allowed_tools`."""
        definitions = [to_definition(tool, strict) for tool in tools]
        if tool_choice is not None:
            read_tools(definitions, tool_choice)
            kwargs["tool_choice"] = tool_choice
        return self.bind(tools=definitions, **kwargs)

    def with_structured_output(
        self,
        schema: dict[str, Any] | type | None = None,
        *,
        method: StructuredMethod = "json_schema",
        include_raw: bool = False,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, Any]:
        """Return a runnable that answers as `schema`. An answer that was cut off is an error."""
        from gateway_model.convert.structured import structured

        return structured(self, schema, method, include_raw=include_raw, strict=strict, **kwargs)

    def invoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        """Return a whole reply."""
        return super().invoke(input, config, **_with_metadata(config, kwargs))

    async def ainvoke(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AIMessage:
        """Return a whole reply. Cancelling closes the connection, which stops the model."""
        return await super().ainvoke(input, config, **_with_metadata(config, kwargs))

    def stream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[AIMessageChunk]:
        """Stream a reply. Leaving the loop closes the connection, which stops the model."""
        return super().stream(input, config, **_with_metadata(config, kwargs))

    def astream(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[AIMessageChunk]:
        """Stream a reply. Leaving the loop, or cancelling, closes the connection."""
        return super().astream(input, config, **_with_metadata(config, kwargs))

    def preview(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Preview:
        """Return the request that `invoke` would send, and its prompt, without generating.

        It takes a call's arguments, such as `tools`. Ollama loads the model to render a prompt.
        """
        return run_blocking(preview(BLOCKING, self._plan_preview(input, config, kwargs)))

    async def apreview(
        self, input: LanguageModelInput, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Preview:
        """The async form of `preview`."""
        return await preview(ASYNC, self._plan_preview(input, config, kwargs))

    def get_num_tokens_from_messages(
        self, messages: list[BaseMessage], tools: Sequence[Any] | None = None
    ) -> int:
        """Count a prompt: exactly on vLLM and llama-server, and by an estimate elsewhere."""
        return counting.count_prompt(self._target(to_turns(messages), {"tools": tools}))

    def get_num_tokens(self, text: str) -> int:
        """Count a text's tokens: exactly on vLLM and llama-server, and by an estimate elsewhere."""
        if self.custom_get_token_ids:
            return len(self.custom_get_token_ids(text))
        return counting.count_text(self._target([], {}), text)

    def get_token_ids(self, text: str) -> list[int]:
        """Return a text's token ids, on a server that gives them."""
        if self.custom_get_token_ids:
            return self.custom_get_token_ids(text)
        return counting.token_ids(self._target([], {}), text)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        plan = self._plan(messages, stop, run_manager, kwargs)
        return run_blocking(self._result(BLOCKING, plan))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await self._result(ASYNC, self._plan(messages, stop, run_manager, kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        plan = self._plan(messages, stop, run_manager, kwargs, live=True)
        return iterate_blocking(self._chunks(BLOCKING, plan))

    def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._chunks(ASYNC, self._plan(messages, stop, run_manager, kwargs, live=True))

    async def _result(self, io: Io, plan: Plan) -> ChatResult:
        try:
            (outcome,) = [event async for event in call(io, plan) if isinstance(event, Outcome)]
        finally:
            self._update_profile()
        message = to_message(outcome.reply, outcome.metadata)
        return ChatResult(generations=[ChatGeneration(message=message)])

    async def _chunks(self, io: Io, plan: Plan) -> AsyncGenerator[ChatGenerationChunk, None]:
        writer = ChunkWriter()
        try:
            async with aclosing(call(io, plan)) as events:
                async for event in events:
                    if isinstance(event, Outcome):
                        outcome = event
                    else:
                        for chunk in writer.write(event):
                            yield chunk
        except GatewayError:
            for chunk in writer.spoil_started_calls():
                yield chunk
            raise
        finally:
            self._update_profile()
        for chunk in writer.write(outcome.last_deltas, outcome.reply.calls):
            yield chunk
        yield last_chunk(outcome.reply, outcome.metadata)

    def _plan(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None,
        run_manager: _RunManager,
        kwargs: dict[str, Any],
        *,
        live: bool = False,
    ) -> Plan:
        of_the_run = run_manager.metadata if run_manager else enclosing_metadata()
        caller = Caller.from_metadata({**of_the_run, **kwargs.pop(RUN_METADATA, {})})
        max_reasks = kwargs.pop("max_reasks", None)
        if not (max_reasks is None or (type(max_reasks) is int and max_reasks >= 0)):
            raise ValueError(f"max_reasks must be a whole number from 0 up, not {max_reasks!r}.")
        if stop is not None:
            kwargs["stop"] = stop
        turns = to_turns(messages)
        inherited = {name: value for name, value in kwargs.items() if name not in _FOR_ONE_SERVER}
        targets = [self._target(turns, kwargs, live)]
        targets += (model._target(turns, inherited, live) for model in self.fallbacks)
        plan = Plan(targets, caller, live, self._may_stream(kwargs), self.guards, max_reasks)
        summariser = self.summary_model if caller.source == SUMMARY else None
        stand_in = summariser._target(turns, inherited, live) if summariser else None
        return suit_to_purpose(plan, stand_in)

    def _plan_preview(
        self, input: LanguageModelInput, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Plan:
        messages = convert_to_messages([input] if isinstance(input, str) else input)
        live = bool(kwargs.get("stream", self.streaming))
        return self._plan(messages, None, None, _with_metadata(config, kwargs), live=live)

    def _may_stream(self, kwargs: Mapping[str, Any]) -> bool:
        """Tell whether none of LangChain's three switches forbids streaming."""
        disabled = self.disable_streaming
        if disabled is True or (disabled == "tool_calling" and kwargs.get("tools")):
            return False
        return self.streaming is not False and bool(kwargs.get("stream", True))

    def _models_in_turn(self) -> Sequence[ModelBase]:
        return [self, *self.fallbacks]

    def _target(self, turns: list[Turn], kwargs: Mapping[str, Any], live: bool = False) -> Target:
        request = self._request(turns, kwargs, live=live)
        return Target(
            request,
            self._tracker(request.model),
            self._client_settings(kwargs.get("extra_headers")),
            self.max_retries,
            self.max_concurrency,
            self.affinity_header,
        )


def _with_metadata(config: RunnableConfig | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    if not config:
        return kwargs
    thread = config.get("configurable", {}).get("thread_id")
    metadata = config.get("metadata") or {}
    return {
        **kwargs,
        RUN_METADATA: metadata if thread is None else {"thread_id": thread, **metadata},
    }
