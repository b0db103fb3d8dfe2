"""The constructor's arguments, their checks, and the request that they make of a call."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import (
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    field_serializer,
    field_validator,
    model_validator,
)

from gateway_model.convert.tools import read_output, read_tools
from gateway_model.options import CallOptions, Capabilities, Sampling, nearest_name, refuse_unknown
from gateway_model.request.secret_fields import with_secrets_as
from gateway_model.server.tracker import ServerSpec
from gateway_model.telemetry.recording import current_recorder
from gateway_model.transport.client_settings import (
    AsyncHttpClient,
    ClientSettings,
    HttpClient,
    KeySource,
    header_name,
)
from gateway_providers.adapters import ADAPTERS, window_in
from gateway_providers.adapters.base import Adapter
from gateway_providers.address import parse_address
from gateway_providers.json_codec import merge
from gateway_providers.request import ChatRequest, Turn

_SAMPLING = tuple(Sampling.model_fields)
_OPTIONS = frozenset(CallOptions.model_fields)
_PER_CALL = _OPTIONS | {
    *("model", "stream", "extra_headers"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
}
_SHOWN = (*sorted(_OPTIONS - {"extra_body"}), "context_window", "capabilities")
_LONGEST_TIMEOUT = 30 * 86_400


class Settings(CallOptions):
    """Which server to ask, and how."""

    model_config = ConfigDict(
        arbitrary_types_allowed=True,
        extra="forbid",
        hide_input_in_errors=True,
        validate_assignment=True,
    )

    model: str = Field(min_length=1)
    """The server's own id for the model."""
    provider: str | Adapter | None = None
    """The kind of server, or an adapter of your own. None recognises it from its replies."""
    base_url: str | None = None
    """Without it: `LOCAL_GATEWAY_BASE_URL`, then `OLLAMA_HOST` and the usual loopback ports."""
    context_window: PositiveInt | None = None
    """On Ollama, the window to load. Elsewhere, the one to assume, up to what is loaded."""
    capabilities: Capabilities | None = None

    api_key: SecretStr | KeySource | None = None
    """A key, or a function that returns the current one for each request."""
    default_headers: dict[str, SecretStr] | None = None
    affinity_header: str | None = "X-Session-ID"
    """Carries an opaque id for the conversation and lane, for a router. None sends none."""
    ca_bundle: Path | None = None
    http_client: HttpClient | None = Field(default=None, exclude=True)
    http_async_client: AsyncHttpClient | None = Field(default=None, exclude=True)

    timeout: float = Field(default=1_800.0, gt=0, le=_LONGEST_TIMEOUT)
    """Seconds without output: between tokens, or before an unstreamed reply."""
    first_token_timeout: float | None = Field(default=None, gt=0, le=_LONGEST_TIMEOUT)
    """Seconds for the load, the queue and the prefill. None means `timeout`."""
    max_retries: NonNegativeInt = 2
    max_concurrency: PositiveInt | None = None
    """Requests at a time, across every model with this limit on the same server."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_misspelt_arguments(cls, values: Any) -> Any:
        if isinstance(values, dict):
            refuse_unknown((name for name in values if name[:1] != "_"), cls.model_fields)
        return values

    @field_validator("provider", mode="before")
    @classmethod
    def _known_provider(cls, value: object) -> object:
        if isinstance(value, type) and issubclass(value, Adapter):
            return value()
        if isinstance(value, str) and value not in ADAPTERS:
            nearest = nearest_name(value.lower(), ADAPTERS) or "openai-compatible"
            raise ValueError(f"Did you mean {nearest!r}? Providers: {', '.join(ADAPTERS)}.")
        return value

    @field_validator("base_url")
    @classmethod
    def _usable_url(cls, value: str | None) -> str | None:
        if value is None or not value.strip():
            return None
        parse_address(value)
        return value

    @field_validator("default_headers")
    @classmethod
    def _usable_header_names(cls, headers: dict[str, Any] | None) -> dict[str, Any] | None:
        for name in headers or ():
            header_name(name)
        return headers

    @field_validator("affinity_header")
    @classmethod
    def _usable_header_name(cls, name: str | None) -> str | None:
        return header_name(name) if name else None

    @field_validator("timeout", mode="before")
    @classmethod
    def _no_timeout_is_the_longest(cls, value: object) -> object:
        return _LONGEST_TIMEOUT if value is None else value

    @field_serializer("base_url")
    def _without_credentials(self, base_url: str | None) -> str | None:
        may_hold_secret = base_url and ("@" in base_url or "?" in base_url)
        return str(parse_address(base_url)[0]) if base_url and may_hold_secret else base_url

    def _shown(self, base_url: str | None) -> dict[str, Any]:
        """Return the settings that shape a reply and are no secret."""
        provider = self.provider
        if isinstance(provider, Adapter):
            provider = f"{type(provider).__module__}.{type(provider).__qualname__}"
        settings = {"model": self.model, "provider": provider, "base_url": base_url}
        settings |= {name: self.__dict__[name] for name in _SHOWN}
        return {name: value for name, value in settings.items() if value is not None}

    def _unshown(self) -> tuple[object, ...]:
        """Return those that may shape a reply and may be secret."""
        headers = self.default_headers or {}
        revealed = {name: value.get_secret_value() for name, value in headers.items()}
        extra_body = with_secrets_as(str, self.extra_body)
        return revealed, extra_body, getattr(self.provider, "__dict__", None)

    def _spec(self, model: str) -> ServerSpec:
        # These fields are merged over ours, so their window stands whatever else was said.
        window = (window_in(self.extra_body) if self.extra_body else None) or self.context_window
        return ServerSpec(model, self.provider, self.base_url, window, self.capabilities)

    def _client_settings(self, extra_headers: Mapping[str, str] | None = None) -> ClientSettings:
        return ClientSettings(
            self.api_key,
            {**(self.default_headers or {}), **(extra_headers or {})},
            self.http_client,
            self.http_async_client,
            os.fspath(self.ca_bundle.expanduser()) if self.ca_bundle else None,
            self.timeout,
            self.first_token_timeout or self.timeout,
            on_exchange=current_recorder(),
        )

    def _request(self, turns: list[Turn], kwargs: Mapping[str, Any], *, live: bool) -> ChatRequest:
        """Lay a call's own arguments over these settings."""
        refuse_unknown(kwargs, _PER_CALL)
        options: Mapping[str, Any] = self.__dict__
        if overrides := {name: kwargs[name] for name in _OPTIONS.intersection(kwargs)}:
            checked = CallOptions(**overrides)
            options = {**options, **{name: getattr(checked, name) for name in overrides}}
        tools, tool_choice = read_tools(kwargs.get("tools") or (), kwargs.get("tool_choice"))
        budget = options["reasoning_budget"]
        extra_body = merge(self.extra_body or {}, overrides.get("extra_body") or {})
        return ChatRequest(
            model=kwargs.get("model") or self.model,
            turns=turns,
            tools=tools,
            tool_choice=tool_choice,
            parallel_tool_calls=kwargs.get("parallel_tool_calls"),
            allow_duplicate_calls=bool(options["allow_duplicate_calls"]),
            output=read_output(kwargs.get("response_format")),
            sampling={name: options[name] for name in _SAMPLING if options[name] is not None},
            reasoning=options["reasoning"],
            reasoning_budget=budget,
            replay_reasoning=options["replay_reasoning"],
            # Unstreamed is cheaper, but shows neither the thinking nor the first token in time.
            stream=live or budget is not None or self.first_token_timeout is not None,
            extra_body=extra_body and with_secrets_as(str, extra_body),
        )
