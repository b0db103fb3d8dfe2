"""Finding the file, and reading its entries as constructor arguments. No server is contacted."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from platformdirs import user_config_path
from pydantic import SecretStr

from gateway_model.config.document import ConfigError, Node, read_document, suggestion
from gateway_model.config.values import Values, json_scalar
from gateway_model.options import Capabilities
from gateway_model.server.discovery import places_to_look
from gateway_model.transport.client_settings import ClientSettings, header_name
from gateway_providers.adapters import ADAPTERS
from gateway_providers.adapters.base import Adapter
from gateway_providers.address import Address

CONFIG_VARIABLE = "LOCAL_GATEWAY_CONFIG"
FILE_NAMES = ("gateway-models.yaml", "gateway-models.yml")
LINKS = ("fallbacks", "summary_model")

_VERSION = 1
_LONGEST_CHAIN = 16


@dataclass(frozen=True, repr=False)
class Entry:
    """One model: what the file says of it, under the caller's overrides."""

    name: str
    node: Node
    arguments: dict[str, Any]
    """For the constructor, which checks them."""
    overrides: Mapping[str, Any]
    links: dict[str, list[Node]]
    """The names under `fallbacks` and `summary_model`."""
    harness_profile: Any
    borrowed: list[tuple[Node, str]]

    def adapter(self) -> Adapter | None:
        provider = self.arguments.get("provider")
        if not isinstance(provider, str):
            return provider if isinstance(provider, Adapter) else None
        if provider not in ADAPTERS:
            raise self.node.at(["provider"]).error(suggestion(provider, ADAPTERS))
        return ADAPTERS[provider]

    def places(self) -> list[Address]:
        """Return every address that this model may be looked for at."""
        base_url, adapter = self.arguments.get("base_url"), self.adapter()
        try:
            return places_to_look(str(base_url or "").strip(), adapter)
        except ValueError as error:
            raise self.node.at(["base_url"]).error(str(error)) from None

    def client_settings(self, timeout: float) -> ClientSettings:
        """Return what it takes to ask this model's server, before the constructor's checks."""
        key, headers = self.arguments.get("api_key"), self.arguments.get("default_headers")
        return ClientSettings(
            SecretStr(key) if isinstance(key, str) else key,
            headers if isinstance(headers, dict) else {},
            self.arguments.get("http_client"),
            ca_bundle=str(self.arguments.get("ca_bundle") or "") or None,
            timeout=timeout,
        )


class Config:
    """One file. An entry is read only when it is needed, so a fault in one spares the others."""

    def __init__(self, path: Path, *, trusted: bool) -> None:
        self.path = path
        self.trusted = trusted
        """False for a file that only happened to be in the working folder."""
        root = read_document(path)
        if version := root.mapping().get("version"):
            _check_version(version)
        top = root.mapping(("version", "default", "models"))
        self._root = top.get("models", root)
        self.nodes = top["models"].mapping() if "models" in top else {}
        if not self.nodes:
            raise self._root.error("There are no models. Declare at least one under `models:`.")
        default = top.get("default")
        self.default = self._known(default) if default and default.value else None
        if self.default is None and len(self.nodes) == 1:
            [self.default] = self.nodes

    def entries(self, name: str | None, overrides: Mapping[str, Any]) -> list[Entry]:
        """Return a model and all that it names, each after those that it needs."""
        name = self.default if name is None else name
        if name is None:
            names = ", ".join(self.nodes)
            raise self._root.error(f"Name a model, or set `default:` to one of: {names}.")
        if name not in self.nodes:
            raise self._root.error(f"There is no model {name!r}. {suggestion(name, self.nodes)}")
        found: dict[str, Entry] = {}
        # An unset variable passed as base_url must not send the entry's key to another server.
        overrides = {key: given for key, given in overrides.items() if given or key != "base_url"}

        def visit(trail: list[str]) -> None:
            entry = self._entry(trail[-1], overrides if len(trail) == 1 else {})
            for link in (link for links in entry.links.values() for link in links):
                if (other := self._known(link)) in trail:
                    cycle = " -> ".join([*trail, other])
                    raise link.error(f"These name each other in a cycle: {cycle}. Remove one link.")
                if len(trail) >= _LONGEST_CHAIN:
                    raise link.error(f"More than {_LONGEST_CHAIN} models are chained. Use a list.")
                if other not in found:
                    visit([*trail, other])
            found[entry.name] = entry

        visit([name])
        return list(found.values())

    def _known(self, node: Node) -> str:
        if (name := node.text()) not in self.nodes:
            raise node.error(f"No model in this file has that name. {suggestion(name, self.nodes)}")
        return name

    def _entry(self, name: str, overrides: Mapping[str, Any]) -> Entry:
        node, values = self.nodes[name], Values()
        given = {key: value for key, value in node.mapping().items() if key not in overrides}
        links = {key: given.pop(key).items() for key in LINKS if key in given}
        if len(links.get("summary_model", ())) > 1:
            raise node.at(["summary_model"]).error("Expected one name here.")
        if "default_headers" in given:
            for header in given["default_headers"].mapping().values():
                _check_header(header)
        if "capabilities" in given:
            given["capabilities"].mapping((*Capabilities.model_fields, "window"))
        arguments = {"model": name} | {
            key: values.as_json(value) if key == "extra_body" else values.as_text(value)
            for key, value in given.items()
        }
        profile = arguments.pop("harness_profile", None)
        self._adapt(arguments, node)
        return Entry(
            name, node, {**arguments, **overrides}, overrides, links, profile, values.borrowed
        )

    def _adapt(self, arguments: dict[str, Any], node: Node) -> None:
        """Turn what only a file can say into what the constructor takes."""
        window = (arguments.get("capabilities") or {}).pop("window", None)
        if window and arguments.setdefault("context_window", window) != window:
            raise node.at(["context_window"]).error("capabilities.window differs. Keep one.")
        if isinstance(bundle := arguments.get("ca_bundle"), str):
            arguments["ca_bundle"] = self.path.parent / os.path.expanduser(bundle)  # noqa: PTH111
        if json_scalar(str(arguments.get("affinity_header"))) is False:
            arguments["affinity_header"] = None


def find_config(path: str | os.PathLike[str] | None = None) -> Config | None:
    """Read the file that is named, else the working folder's, else the user's, if there is one."""
    if named := path or os.environ.get(CONFIG_VARIABLE, "").strip():
        return Config(Path(os.path.expanduser(named)).absolute(), trusted=True)  # noqa: PTH111
    for folder in (Path.cwd(), user_folder()):
        for name in FILE_NAMES:
            if (folder / name).is_file():
                return Config(folder / name, trusted=folder == user_folder())
    return None


def require_config(path: str | os.PathLike[str] | None) -> Config:
    """As `find_config`, where having no file is an error."""
    if config := find_config(path):
        return config
    raise ConfigError(
        f"There is no {FILE_NAMES[0]} in {Path.cwd()} or {user_folder()}. "
        f"Create one, pass its path, or set {CONFIG_VARIABLE}."
    )


def user_folder() -> Path:
    return user_config_path("langchain-local-gateway", appauthor=False)


def _check_version(node: Node) -> None:
    version = json_scalar(node.value) if isinstance(node.value, str) else None
    if isinstance(version, int | float) and version > _VERSION:
        raise node.error(
            f"The file is version {version}, and this release reads version {_VERSION}. "
            "Upgrade langchain-local-gateway."
        )
    if version != _VERSION:
        raise node.error(f"Write `version: {_VERSION}`, or leave it out.")


def _check_header(node: Node) -> None:
    try:
        header_name(node.keys[-1])
    except ValueError as error:
        raise node.error(f"{error} Is the space after the colon missing?") from None
