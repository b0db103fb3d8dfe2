"""The model as an object: what it knows of its server, its profile, copies, name and cache key."""

import copy
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

from langchain_core.language_models import BaseChatModel, LangSmithParams, ModelProfile
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.runnables.config import var_child_runnable_config
from pydantic import Field, PrivateAttr, field_validator, model_validator

from gateway_model.identity import PROVIDER, profile_key
from gateway_model.lanes.identity import Caller
from gateway_model.profile_lookup import before_profile_lookup
from gateway_model.request.secret_fields import revealed, with_secrets_as, without_secrets
from gateway_model.server.discovery import Server
from gateway_model.server.tracker import ServerTracker, ServerTrackers, profile_of
from gateway_model.settings import Settings
from gateway_model.transport.io import ASYNC

RUN_METADATA = "_run_metadata"
"""The argument that hands a config's metadata and thread down, as LangChain does not always."""


class _FilledProfile(dict[str, Any]):
    """A profile that knows which values came from the server. All others are the user's."""

    filled: Mapping[str, Any] = {}


class ModelBase(Settings, BaseChatModel):
    """All of `LocalGatewayChatModel` that makes no call."""

    profile: ModelProfile | None = Field(default=None, exclude=True, validate_default=True)
    """What the server says of the model, kept up to date. A value that you give stays."""

    _trackers: ServerTrackers = PrivateAttr(default_factory=ServerTrackers)
    _profiled: Server | None = PrivateAttr(default=None)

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

    @field_validator("profile")
    @classmethod
    def _start_empty(cls, profile: ModelProfile | None) -> ModelProfile:
        # LangChain would answer None with an assignment, which is validated, without end.
        return profile or {}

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

    async def _alook_at_server(self) -> None:
        """Look where a blocking look could not: through an async client or key function."""
        if self.http_async_client or not self.http_client:
            await self._tracker(self.model).discover(ASYNC, self._client_settings())
            self._update_profile()

    def _update_profile(self) -> None:
        server, old = self.server, cast("Mapping[str, Any]", self.profile)
        if isinstance(old, _FilledProfile) and server is self._private["_profiled"]:
            return
        filled = old.filled if isinstance(old, _FilledProfile) else {}
        theirs = {key: value for key, value in old.items() if value != filled.get(key)}
        new = _FilledProfile(profile_of(server), **theirs)
        new.filled = {key: value for key, value in new.items() if key not in theirs}
        self.__dict__["profile"], self._profiled = new, server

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
        """These reach tracers and callbacks, so a call's headers and keys stay out."""
        kwargs.pop("extra_headers", None)
        kwargs.pop(RUN_METADATA, None)
        if extra_body := kwargs.get("extra_body"):
            kwargs["extra_body"] = without_secrets(extra_body)
        return {**self._public_settings(), "_type": self._llm_type, "stop": stop, **kwargs}

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        """The cache key. A query or a header can pick the server too, so their digest counts."""
        routing = [model._routing(kwargs) for model in self._models_in_turn()]
        digest = hashlib.sha256(repr(routing).encode()).hexdigest()
        return str(sorted(self._get_invocation_params(stop, **kwargs, routing=digest).items()))

    def _models_in_turn(self) -> Sequence["ModelBase"]:
        return [self]

    def _routing(self, kwargs: Mapping[str, Any]) -> tuple[object, ...]:
        tracker = self._tracker(self.model)
        places = [tracker.server.address] if tracker.found else tracker.places
        urls = [place.url("/") for place in places]
        bound = kwargs.get("extra_headers")
        headers = bound and {name: revealed(value) for name, value in bound.items()}
        extra_body = with_secrets_as(str, kwargs.get("extra_body"))
        return self._public_settings(), urls, self._unshown(), headers, extra_body

    def _convert_cached_generations(self, cache_val: list[Generation]) -> list[ChatGeneration]:
        """A cached reply belongs to the lane that asks now."""
        lane = Caller.from_metadata(enclosing_metadata()).lane.as_metadata()
        generations = copy.deepcopy(super()._convert_cached_generations(cache_val))
        for generation in generations:
            generation.message.response_metadata["lane"] = lane
        return generations

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        before_profile_lookup(self.model)
        params = super()._get_ls_params(stop or self.stop, **kwargs)
        params["ls_provider"] = PROVIDER
        return params


def enclosing_metadata() -> dict[str, Any]:
    """Return the metadata of the runnable that is running, if any."""
    return (var_child_runnable_config.get() or {}).get("metadata") or {}
