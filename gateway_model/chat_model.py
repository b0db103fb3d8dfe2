"""The LangChain chat model. It wires settings, messages and a `ModelCall` together."""

import contextlib
import copy
import hashlib
import os
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping, Sequence
from typing import Any, Self

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import (
    BaseChatModel,
    LangSmithParams,
    LanguageModelInput,
    ModelProfile,
)
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult, Generation
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from pydantic import Field, PrivateAttr, model_validator

from gateway_model.agents.profiles.registration import before_profile_lookup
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
from gateway_model.identity import PROVIDER, profile_key
from gateway_model.lanes.identity import Caller
from gateway_model.request.failover import SUMMARY, ModelCall
from gateway_model.server import counting
from gateway_model.server.discovery import Server
from gateway_model.server.target import Target
from gateway_model.server.tracker import ServerTracker, ServerTrackers, profile_of
from gateway_model.settings import Settings
from gateway_model.transport.io import ASYNC, BLOCKING, Io
from gateway_model.transport.stepping import iterate_blocking, run_blocking
from gateway_providers.request import Turn

_RunManager = CallbackManagerForLLMRun | AsyncCallbackManagerForLLMRun | None

_METADATA = "_run_metadata"
"""The argument that hands a config's metadata and thread down, as LangChain does not always."""
_FOR_ONE_SERVER = ("model", "extra_headers", "extra_body")
"""Arguments of a call that a fallback or a summary model does not inherit."""


class LocalGatewayChatModel(Settings, BaseChatModel):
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
    """Whether a deep agent corrects bad turns and pages large results."""
    lean_tools: bool | None = None
    """Whether a deep agent's tools get short descriptions. None: in a window up to 32,768."""

    _trackers: ServerTrackers = PrivateAttr(default_factory=ServerTrackers)
    _profiled: Server | None = PrivateAttr(default=None)

    @classmethod
    def from_config(
        cls, name: str | None = None, path: str | os.PathLike[str] | None = None, **overrides: Any
    ) -> Self:
        """Build a model that a YAML file declares, and register its harness profile."""
        from gateway_model.config import build_model

        return build_model(cls, name, path, overrides)

    @property
    def model_name(self) -> str:
        """The model's id, under the name that LangChain's tools look for."""
        return self.model

    @property
    def profile_key(self) -> str:
        """The key for this model in `register_harness_profile`."""
        return profile_key(self.model)

    @property
    def server(self) -> Server:
        """What is known so far: its `address`, `adapter`, model `info` and `window`."""
        return self._tracker(self.model).server

    @property
    def _private(self) -> dict[str, Any]:
        """Pydantic's own lookup of a private attribute is too slow for every call."""
        return self.__pydantic_private__ or {}

    def _tracker(self, model: str) -> ServerTracker:
        trackers: ServerTrackers = self._private["_trackers"]
        return trackers[self._spec(model)]

    def _resolve_model_profile(self) -> ModelProfile:
        # Filled in below. None would be assigned, and so validated, without end.
        return {}

    @model_validator(mode="after")
    def _follow_settings(self) -> Self:
        """Runs on construction and on each assignment, so the profile follows the settings."""
        # An assignment asks no server: the address and the key may be half-way through a change.
        if self._profiled is None:
            self._look_at_server()
        self._update_profile()
        return self

    def _look_at_server(self) -> None:
        # A blocking look could not go through the user's async client, and must not go round it.
        if self.http_client or not self.http_async_client:
            self._tracker(self.model).discover_briefly(self._client_settings())

    def _update_profile(self) -> None:
        """Bring `profile` up to date. A value that the user put there stays."""
        server = self.server
        profiled: Server | None = self._private["_profiled"]
        if server is profiled and self.profile:
            return
        before = profile_of(profiled) if profiled else {}
        theirs = {k: v for k, v in (self.profile or {}).items() if v != before.get(k)}
        self.__dict__["profile"], self._profiled = {**profile_of(server), **theirs}, server

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        """Return a copy, with any changes checked as the constructor checks them."""
        copied = super().model_copy(deep=deep)
        copied.__dict__.pop("_serialized", None)
        copied.__dict__["profile"] = copy.copy(self.profile)
        for name, value in (update or {}).items():
            setattr(copied, name, value)
        copied._look_at_server()
        copied._update_profile()
        return copied

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        memo = {} if memo is None else memo
        # These hold sockets or the user's own state, and are meant to be shared.
        for shared in (self.http_client, self.http_async_client, self.api_key, self._trackers):
            memo[id(shared)] = shared
        copied = self.__copy__()
        copied.__dict__.update(copy.deepcopy(self.__dict__, memo))
        return copied

    def __repr_args__(self) -> Any:
        return self._public_settings().items()

    def _public_settings(self) -> dict[str, Any]:
        address = self.server.address
        return self._shown(None if address.guessed else str(address))

    @property
    def _llm_type(self) -> str:
        return "local-gateway"

    @property
    def _identifying_params(self) -> dict[str, Any]:
        return self._public_settings()

    def _get_invocation_params(
        self, stop: list[str] | None = None, **kwargs: Any
    ) -> dict[str, Any]:
        """These reach tracers and callbacks, so a call's headers stay out."""
        kwargs.pop("extra_headers", None)
        kwargs.pop(_METADATA, None)
        return {**self._public_settings(), "_type": self._llm_type, "stop": stop, **kwargs}

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        """The cache key. A query or a header can pick the server too, so their digest counts."""
        routing = [model._routing(kwargs) for model in (self, *self.fallbacks)]
        digest = hashlib.sha256(repr(routing).encode()).hexdigest()
        return str(sorted(self._get_invocation_params(stop, **kwargs, routing=digest).items()))

    def _routing(self, kwargs: Mapping[str, Any]) -> tuple[object, ...]:
        tracker = self._tracker(self.model)
        places = [tracker.server.address] if tracker.found else tracker.places
        urls = [place.url("/") for place in places]
        return self._public_settings(), urls, self._unshown(), kwargs.get("extra_headers")

    def _convert_cached_generations(self, cache_val: list[Generation]) -> list[ChatGeneration]:
        """A cached reply belongs to the lane that asks now."""
        lane = Caller.from_metadata(_enclosing_metadata()).lane.as_metadata()
        generations = copy.deepcopy(super()._convert_cached_generations(cache_val))
        for generation in generations:
            generation.message.response_metadata["lane"] = lane
        return generations

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        before_profile_lookup(self.model)
        params = super()._get_ls_params(stop or self.stop, **kwargs)
        params["ls_provider"] = PROVIDER
        return params

    def bind_tools(
        self,
        tools: Sequence[ToolLike],
        *,
        tool_choice: ToolChoice = None,
        strict: bool | None = None,
        **kwargs: Any,
    ) -> Runnable[LanguageModelInput, AIMessage]:
        """Offer tools. `tool_choice` is `auto`, `none`, `any` or a tool's name."""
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

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        call = self._call(BLOCKING, messages, stop, run_manager, kwargs, live=False)
        return run_blocking(self._result(call))

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await self._result(
            self._call(ASYNC, messages, stop, run_manager, kwargs, live=False)
        )

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        call = self._call(BLOCKING, messages, stop, run_manager, kwargs, live=True)
        return iterate_blocking(self._chunks(call))

    def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        return self._chunks(self._call(ASYNC, messages, stop, run_manager, kwargs, live=True))

    async def _result(self, call: ModelCall) -> ChatResult:
        try:
            async for _ in call.run():
                pass
        finally:
            self._update_profile()
        return ChatResult(
            generations=[ChatGeneration(message=to_message(call.reply, call.metadata))]
        )

    async def _chunks(self, call: ModelCall) -> AsyncGenerator[ChatGenerationChunk, None]:
        writer = ChunkWriter()
        try:
            async with contextlib.aclosing(call.run()) as batches:
                async for deltas in batches:
                    for chunk in writer.write(deltas, call.reply.calls):
                        yield chunk
        except GatewayError:
            for chunk in writer.spoil_started_calls():
                yield chunk
            raise
        finally:
            self._update_profile()
        yield last_chunk(call.reply, call.metadata)

    def _call(
        self,
        io: Io,
        messages: list[BaseMessage],
        stop: list[str] | None,
        run_manager: _RunManager,
        kwargs: dict[str, Any],
        *,
        live: bool,
    ) -> ModelCall:
        of_the_run = run_manager.metadata if run_manager else _enclosing_metadata()
        caller = Caller.from_metadata({**of_the_run, **kwargs.pop(_METADATA, {})})
        if stop is not None:
            kwargs["stop"] = stop
        max_reasks = kwargs.pop("max_reasks", None)
        turns = to_turns(messages)
        inherited = {name: value for name, value in kwargs.items() if name not in _FOR_ONE_SERVER}
        targets = [self._target(turns, kwargs, live)]
        targets += (model._target(turns, inherited, live) for model in self.fallbacks)
        summariser = self.summary_model if caller.source == SUMMARY else None
        stand_in = summariser._target(turns, inherited, live) if summariser else None
        return ModelCall(io, targets, caller, stand_in=stand_in, live=live, max_reasks=max_reasks)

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


def _enclosing_metadata() -> dict[str, Any]:
    return (var_child_runnable_config.get() or {}).get("metadata") or {}


def _with_metadata(config: RunnableConfig | None, kwargs: dict[str, Any]) -> dict[str, Any]:
    if not config:
        return kwargs
    thread = config.get("configurable", {}).get("thread_id")
    metadata = config.get("metadata") or {}
    return {**kwargs, _METADATA: metadata if thread is None else {"thread_id": thread, **metadata}}
