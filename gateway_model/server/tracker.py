"""What is known of one model on one server, kept up to date across calls, threads and loops."""

import asyncio
import contextlib
import logging
import threading
from collections.abc import Mapping
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from langchain_core.language_models import ModelProfile

from gateway_model.options import Capabilities
from gateway_model.server.discovery import Prober, Server, find, places_to_look, unseen
from gateway_model.server.silence import is_silent
from gateway_model.server.template import TemplateRecord
from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.io import BLOCKING, Io
from gateway_model.transport.limiter import Limiter
from gateway_model.transport.stepping import run_blocking
from gateway_providers.adapters import ADAPTERS
from gateway_providers.adapters.base import Adapter
from gateway_providers.address import Address
from gateway_providers.experience import Experience
from gateway_providers.failures import Failure
from gateway_providers.model_info import PASSING_REFUSALS, Feature, ModelInfo

BRIEF_DISCOVERY_TIMEOUT = 2.0
"""The longest that constructing a model waits for its server."""
_GLANCE_TIMEOUT = 0.05
"""For a server that has been silent before: enough to notice that it is back."""
_FRESH_FOR = 30.0
_PROBING_SHARE = 0.01
"""Questions that fail are asked again, but take at most this share of the time."""

_log = logging.getLogger(__name__)


class ServerSpec(NamedTuple):
    """The settings that decide which server is asked, and what is assumed of the model."""

    model: str
    provider: str | Adapter | None
    base_url: str | None
    context_window: int | None
    capabilities: Capabilities | None


class ServerTracker:
    """`server` is replaced whole, never changed, so a call can keep the one that it began with."""

    def __init__(self, spec: ServerSpec) -> None:
        self._spec = spec
        self._adapter = ADAPTERS[spec.provider] if isinstance(spec.provider, str) else spec.provider
        self.places = places_to_look(spec.base_url, self._adapter)
        self._confirmed: Server | None = None
        self._template = TemplateRecord()
        self._overflowed_at: int | None = None
        self._discovery_tried = False
        self._fresh_until = 0.0
        self._refreshing = Limiter(1)
        self.experience = self._no_experience()
        self.found = False
        """Whether `server` is one that has answered, rather than an assumption."""
        self.server = self._declared(unseen(self.places, self._adapter, spec.model))

    def discover_briefly(self, client_settings: ClientSettings, *, again: bool = False) -> None:
        """Learn, once, what the server tells quickly. Any trouble is left for the first call."""
        if self._discovery_tried and not again:
            return
        self._discovery_tried = True
        places, wait = self._worth_waiting_for()
        seen: list[Server | None] = []

        def look() -> None:
            seen.append(run_blocking(self._look(BLOCKING, client_settings, places)))

        # Only a thread can walk away from a name lookup or a key function that hangs.
        thread = threading.Thread(target=look, name="gateway-discovery", daemon=True)
        thread.start()
        thread.join(wait)
        self._adopt(seen[0] if seen else None)

    async def discover(self, io: Io, client_settings: ClientSettings) -> None:
        """Do the same from an event loop, unless the server has been found."""
        if self.found:
            return
        self._discovery_tried = True
        places, wait = self._worth_waiting_for()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(wait):
                self._adopt(await self._look(io, client_settings, places))

    def _worth_waiting_for(self) -> tuple[list[Address], float]:
        heard = [place for place in self.places if not is_silent(place)]
        return (heard, BRIEF_DISCOVERY_TIMEOUT) if heard else (self.places, _GLANCE_TIMEOUT)

    async def _look(
        self, io: Io, client_settings: ClientSettings, places: list[Address]
    ) -> Server | None:
        # The user's key function may raise anything, and will do so again in the first call.
        with contextlib.suppress(Exception):
            return (await find(io, client_settings, places, self._adapter, self._spec.model))[0]
        return None

    def _adopt(self, seen: Server | None) -> None:
        if seen and self._confirmed is None:
            self.server, self.found = self._declared(seen), True

    async def ready(
        self, io: Io, client_settings: ClientSettings, extra_body: Mapping[str, Any]
    ) -> Server:
        """Return the server for a call, asking it again if what is known has aged."""
        if monotonic() < self._fresh_until:
            return self.server
        try:
            # One at a time: two first calls could otherwise make Ollama reload twice.
            await self._refreshing.acquire(io, client_settings.first_token_timeout)
        except TimeoutError:
            raise Failure("timeout", "timed out waiting for the model to load") from None
        try:
            if monotonic() >= self._fresh_until:
                await self._refresh(io, client_settings, extra_body)
        finally:
            self._refreshing.release()
        return self.server

    async def _refresh(
        self, io: Io, client_settings: ClientSettings, extra_body: Mapping[str, Any]
    ) -> None:
        earlier = self._confirmed
        places = [earlier.address] if earlier else self.places
        adapter = earlier.adapter if earlier and earlier.adapter.ports else self._adapter
        began = monotonic()
        seen, answered = await find(io, client_settings, places, adapter, self._spec.model)
        fresh_for = _FRESH_FOR if answered else (monotonic() - began) / _PROBING_SHARE
        if not answered and self.found:
            seen = self.server
        if earlier is None and not seen.address.named:
            _warn_of_unsent_secrets(client_settings, seen.address)
        if answered or earlier is None:
            self.server, self.found = self._declared(seen), True
            prober = Prober(io, client_settings, seen.address)
            info = await prober.run(seen.adapter.describe_loaded(self.server.info, extra_body))
            await self._template.check(prober, seen.adapter, info, extra_body)
            self.server = self._confirmed = replace(self.server, info=self._capable(info))
        self._fresh_until = monotonic() + fresh_for

    def _declared(self, server: Server) -> Server:
        """Lay the user's settings, and what earlier calls taught, over what the server says."""
        info, earlier = server.info, self._confirmed.info if self._confirmed else None
        if earlier:
            info = replace(info, refused=earlier.refused)
        if self._overflowed_at and info.loaded is None:
            # A gateway lists what it was told, and only an overflow shows what is loaded.
            info = replace(
                info, window=min(self._overflowed_at, info.window or self._overflowed_at)
            )
        info = server.adapter.choose_window(info, self._spec.context_window, earlier)
        return replace(server, info=self._capable(info))

    def _capable(self, info: ModelInfo) -> ModelInfo:
        info = self._template.applied_to(info)
        if self._spec.capabilities is None:
            return info
        declared = self._spec.capabilities.model_dump(exclude_none=True)
        opens = declared.pop("opens_reasoning", info.family.opens_reasoning)
        return replace(info, **declared, family=replace(info.family, opens_reasoning=opens))

    def _no_experience(self) -> Experience:
        opens = self._spec.capabilities and self._spec.capabilities.opens_reasoning
        return Experience(opens_reasoning_declared=opens is not None)

    def expire(self) -> None:
        """Have the next call ask the server again."""
        self._fresh_until = 0.0

    def learn_from(self, failure: Failure) -> None:
        """Update what is known after a failed request."""
        if failure.kind == "overflow" and failure.window:
            self._overflowed_at = failure.window
            wanted = self._spec.context_window or failure.window
            self._update(replace(self.server.info, window=min(wanted, failure.window)))
        elif failure.kind in ("connection", "incomplete", "loading"):
            # The server may come back as another build, with another window.
            self._confirmed = self._overflowed_at = None
            self._template, self.experience = TemplateRecord(), self._no_experience()
            self.expire()
        elif failure.kind in ("model_not_found", "bad_reply", "auth", "server"):
            self.expire()

    def remember_refusals(self, features: frozenset[Feature]) -> None:
        """Spare later calls the requests that this server has turned down."""
        self._update(replace(self.server.info, refused=features - PASSING_REFUSALS))

    def _update(self, info: ModelInfo) -> None:
        self.server = replace(self.server, info=info)
        self._confirmed = self._confirmed and self.server


def _warn_of_unsent_secrets(client_settings: ClientSettings, address: Address) -> None:
    if client_settings.api_key or client_settings.headers:
        _log.warning(
            'api_key and headers are not sent to a port that was guessed. Pass base_url="%s".',
            address,
        )


class ServerTrackers(dict[ServerSpec, ServerTracker]):
    """A model's endpoints, by their settings, so that copies can share them and none goes stale."""

    def __missing__(self, spec: ServerSpec) -> ServerTracker:
        return self.setdefault(spec, ServerTracker(spec))


def profile_of(server: Server) -> ModelProfile:
    """Return LangChain's description of a model. What the server does not say is left out."""
    info = server.info
    profile = ModelProfile(
        max_input_tokens=server.window,
        text_inputs=True,
        text_outputs=True,
        # Each of these three is emulated where the server lacks it.
        tool_calling=True,
        tool_choice=True,
        structured_output=True,
        audio_inputs=False,
        video_inputs=False,
        pdf_inputs=False,
        pdf_tool_message=False,
    )
    if info.vision is not None:
        profile["image_inputs"] = profile["image_tool_message"] = info.vision
    if info.thinking is not None:
        profile["reasoning_output"] = info.thinking
    return profile
