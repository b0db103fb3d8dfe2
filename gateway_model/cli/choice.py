"""From the command's options to a chat model."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from pydantic import SecretStr, ValidationError

from gateway_model.cli.embedded import DEFAULT_MODEL, embedded_ollama
from gateway_model.cli.servers import KEY_VARIABLE, Place, look_at, nothing_found
from gateway_model.cli.terminal import CommandError, console
from gateway_model.config import Config, find_config
from gateway_model.config.build import build_from
from gateway_model.config.document import Node, suggestion
from gateway_model.config.trust import refuse_unasked_host
from gateway_model.options import CallOptions
from gateway_model.server.discovery import places_to_look
from gateway_model.transport.client_settings import ClientSettings
from gateway_providers.adapters import ADAPTERS
from gateway_providers.request import Effort

if TYPE_CHECKING:
    from gateway_model.chat_model import LocalGatewayChatModel


@dataclass
class Choice:
    """The options that pick a model and set it up. None is an option that was not given."""

    model: str | None = None
    base_url: str | None = None
    provider: str | None = None
    config_path: Path | None = None
    max_tokens: int | None = None
    reasoning: str | bool | None = None
    context_window: int | None = None
    _held: dict[str, Node] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.model = (self.model or "").strip() or None
        if self.provider is not None and self.provider not in ADAPTERS:
            raise CommandError(f"--provider is unknown. {suggestion(self.provider, ADAPTERS)}")
        try:
            level = self.reasoning.lower() if isinstance(self.reasoning, str) else self.reasoning
            self.reasoning = CallOptions.model_validate({"reasoning": level}).reasoning
        except ValidationError:
            levels = ", ".join(get_args(Effort))
            raise CommandError(f"--reasoning takes off, on, {levels}.") from None
        self.places()  # Refuses a bad URL or port list before any work.

    @cached_property
    def config(self) -> Config | None:
        return find_config(self.config_path)

    @property
    def names_entry(self) -> bool:
        """Whether the model is one of the config file's."""
        if self.model:
            return self.config is not None and self.model in self.config.nodes
        # The file's default is a model on the file's server, not on one that was just named.
        return not self.base_url and self.config is not None

    def places(self) -> list[Place]:
        """Return where to look for a model that no config file declares."""
        adapter = ADAPTERS.get(self.provider or "")
        try:
            addresses = places_to_look(self.base_url, adapter)
        except ValueError as error:
            raise CommandError(str(error)) from None
        client_settings = ClientSettings(self._key())
        return [Place(address, adapter, client_settings) for address in addresses]

    def refuse_unasked_host(self) -> None:
        """A file that came with the folder must not choose to send that folder's files away."""
        if self.names_entry and self.config:
            self._held = refuse_unasked_host(self.config, self.model, self._settings())

    @contextmanager
    def open(self, *, embedded: bool) -> Iterator["LocalGatewayChatModel"]:
        """Yield the model. An embedded server runs until the block ends."""
        if not embedded:
            yield self._from_file() if self.names_entry else self._from_options()
            return
        if self.base_url or self.config_path or self.provider not in (None, "ollama"):
            raise CommandError(
                "--embedded starts its own server. Leave out --base-url, --provider and --config."
            )
        with embedded_ollama(self.model or DEFAULT_MODEL, console=console(stderr=True)) as server:
            yield self._build(model=server.model, base_url=server.url, provider="ollama")

    def _settings(self) -> dict[str, Any]:
        names = ("base_url", "provider", "max_tokens", "reasoning", "context_window")
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def _key(self) -> SecretStr | None:
        """Return the environment's key, unless the server is one found by trying ports."""
        key = os.environ.get(KEY_VARIABLE, "").strip()
        addresses = places_to_look(self.base_url, ADAPTERS.get(self.provider or ""))
        is_named = any(address.named for address in addresses)
        return SecretStr(key) if key and is_named else None

    def _from_file(self) -> "LocalGatewayChatModel":
        from gateway_model.chat_model import LocalGatewayChatModel

        assert self.config
        return build_from(
            self.config, LocalGatewayChatModel, self.model, self._settings(), self._held
        )

    def _from_options(self) -> "LocalGatewayChatModel":
        places = self.places()
        return self._build(model=self.model or _only_model(places), api_key=self._key())

    def _build(self, **settings: Any) -> "LocalGatewayChatModel":
        from gateway_model.chat_model import LocalGatewayChatModel

        return LocalGatewayChatModel(**{**self._settings(), **settings})


def _only_model(places: list[Place]) -> str:
    seen = look_at(places, describe=False)
    found = [(info, each.place.address) for each in seen for info in each.models]
    if not found:
        raise CommandError(nothing_found(seen))
    # A model that runs elsewhere would be sent the folder's files, so it has to be asked for.
    if len({info.id for info, _ in found}) == 1 and not any(info.remote for info, _ in found):
        return found[0][0].id
    lines = (
        f"  {info.id}  ({'remote, through' if info.remote else 'at'} {address})"
        for info, address in found
    )
    raise CommandError("\n".join(["Choose a model with --model:", *lines]))
