"""The settings that a model holds as defaults and a single call may override."""

import difflib
from collections.abc import Collection, Iterable
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt, field_validator

from gateway_providers.request import Effort, ReasoningReplay

_IN_EXTRA_BODY = "Server fields go in extra_body."

# What other integrations call our arguments.
_KNOWN_AS = {
    "max_completion_tokens": "max_tokens",
    "num_predict": "max_tokens",
    "num_ctx": "context_window",
    "model_name": "model",
    "model_kwargs": "extra_body",
    "openai_api_base": "base_url",
    "api_base": "base_url",
    "openai_api_key": "api_key",
    "reasoning_effort": "reasoning",
    "think": "reasoning",
    "request_timeout": "timeout",
    "repetition_penalty": "repeat_penalty",
    "stop_sequences": "stop",
    "stream_chunk_timeout": "timeout",
    "client": "http_client",
    "root_client": "http_client",
    "async_client": "http_async_client",
    "root_async_client": "http_async_client",
}

# Their arguments that have no like here, with what to do instead.
_INSTEAD = {
    name: advice
    for names, advice in {
        "stream_usage stream_options": "Leave it out: a stream always reports its usage.",
        "validate_model_on_init": "Leave it out: the first call checks the name.",
        "tiktoken_model_name": "Leave it out, or pass custom_get_token_ids.",
        "disabled_params": "Leave it out: what a server refuses is dropped by itself.",
        "include_response_headers": "Read them in an event hook of http_client.",
        "use_responses_api use_previous_response_id include truncation context_management": (
            "Leave it out: the Responses API is not used."
        ),
        "mirostat mirostat_eta mirostat_tau tfs_z": "Leave it out: Ollama no longer reads it.",
        "n": "Use model.batch([prompt] * n).",
        "format": "Use with_structured_output, or response_format on a call.",
        "default_query": "Put the query in base_url.",
        "organization openai_organization": "Send it in default_headers.",
        "openai_proxy": "Set HTTPS_PROXY, or pass http_client and http_async_client.",
        "client_kwargs sync_client_kwargs async_client_kwargs http_socket_options": (
            "Use default_headers, timeout or ca_bundle, or pass http_client and http_async_client."
        ),
        "keep_alive num_batch num_gpu num_thread num_keep repeat_last_n typical_p logit_bias store"
        " verbosity service_tier prompt_cache_options chat_template_kwargs user": _IN_EXTRA_BODY,
    }.items()
    for name in names.split()
}


class Sampling(BaseModel):
    """Sent only when set, so that the server's and the model's own defaults stand."""

    model_config = ConfigDict(defer_build=True)

    temperature: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    top_p: float | None = Field(default=None, ge=0, le=1)
    top_k: int | None = None
    min_p: float | None = Field(default=None, ge=0, le=1)
    seed: int | None = None
    stop: list[str] | None = None
    max_tokens: PositiveInt | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    repeat_penalty: float | None = None
    logprobs: bool | None = None
    top_logprobs: NonNegativeInt | None = None

    @field_validator("stop", mode="before")
    @classmethod
    def _one_stop_is_a_list(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value


class CallOptions(Sampling):
    """Everything that can be set both on the model and on one call."""

    reasoning: bool | Effort | None = None
    """Thinking off, on, or on at an effort level. None leaves it to the model."""
    reasoning_budget: PositiveInt | None = None
    """The most tokens to spend thinking before the answer."""
    replay_reasoning: ReasoningReplay | None = None
    """Which earlier reasoning to send back. None follows the model's family."""
    allow_duplicate_calls: bool | None = None
    """True runs each of several identical calls in one reply. By default they run once."""
    extra_body: dict[str, Any] | None = None
    """Further fields for the request body, merged over ours."""

    @field_validator("reasoning", mode="before")
    @classmethod
    def _no_effort_is_off(cls, value: object) -> object:
        return False if value == "none" else value


class Capabilities(BaseModel):
    """What the user declares of a model. Each overrides what the server reports."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    tools: bool | None = None
    """False describes the tools in the prompt instead of sending them."""
    vision: bool | None = None
    thinking: bool | None = None
    opens_reasoning: bool | None = None
    """The prompt ends in `<think>`, so a reply shows only the closing tag."""


def nearest_name(name: str, valid: Collection[str]) -> str | None:
    """Return the valid name that a wrong one most likely stands for."""
    if _KNOWN_AS.get(name) in valid:
        return _KNOWN_AS[name]
    if name in _INSTEAD:
        return None
    return next(iter(difflib.get_close_matches(name, list(valid), n=1)), None)


def refuse_unknown(names: Iterable[str], valid: Collection[str]) -> None:
    """Raise `ValueError` for the first name that is not valid."""
    for name in names:
        if name not in valid:
            nearest = nearest_name(name, valid)
            advice = f"Did you mean {nearest!r}?" if nearest else _INSTEAD.get(name, _IN_EXTRA_BODY)
            raise ValueError(f"Unknown argument {name!r}. {advice}")
