"""From entries to models. The constructor checks the values; its errors get a place in the file."""

import asyncio
import os
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import ValidationError

from gateway_model.config.document import Node
from gateway_model.config.file import Config, Entry, find_config, require_config
from gateway_model.config.profiles import read_profile, register_profile, share_profile
from gateway_model.config.trust import checked_key, must_stay_local, refuse_unasked_host
from gateway_model.identity import profile_key, specs_built

if TYPE_CHECKING:
    from gateway_model.settings import Settings

_Model = TypeVar("_Model", bound="Settings")


def build_model(
    cls: type[_Model],
    name: str | None,
    path: str | os.PathLike[str] | None,
    overrides: Mapping[str, Any],
) -> _Model:
    """Build a named model with those that it names, and register its harness profile."""
    return _off_the_loop(lambda: build_from(require_config(path), cls, name, overrides))


def build_from_string(cls: type[_Model], model: str, **settings: Any) -> _Model:
    """Build `gateway:<model>`: the config file's entry of that name, or else the server's model."""

    def build() -> _Model:
        if not (config := find_config()) or model not in config.nodes:
            return cls(model=model, **settings)
        held = refuse_unasked_host(config, model, settings)
        built = build_from(config, cls, model, settings, held)
        share_profile(profile_key(built.model), profile_key(model))
        if profile_key(model) in specs_built:
            specs_built.add(profile_key(built.model))
        return built

    return _off_the_loop(build)


def register_profile_of_string(name: str) -> None:
    """Register what building `gateway:<name>` would, and contact no server."""
    if (config := find_config()) and name in config.nodes:
        entries = config.entries(name, {})
        must_stay_local(config, entries)
        key = profile_key(str(entries[-1].arguments["model"]))
        register_profile(key, entries[-1], read_profile(entries[-1]))
        share_profile(key, profile_key(name))


def _off_the_loop(build: Callable[[], _Model]) -> _Model:
    """`langgraph dev` allows no file or socket on its event loop, but lets it wait for a thread."""
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, build).result()
    return build()


def build_from(
    config: Config,
    cls: type[_Model],
    name: str | None,
    overrides: Mapping[str, Any],
    also_held: Mapping[str, Node] | None = None,
) -> _Model:
    """As `build_model`, from a file that has been read. `also_held` entries must run locally."""
    entries = config.entries(name, overrides)
    asked, valid = entries[-1], file_keys(cls)
    for entry in entries:
        entry.node.mapping(valid)
    held = {**(also_held or {}), **must_stay_local(config, entries)}
    profile = read_profile(asked)
    built: dict[str, _Model] = {}
    for entry in entries:
        arguments = dict(entry.arguments)
        for key, links in entry.links.items():
            models = [built[link.text()] for link in links]
            arguments[key] = models if key == "fallbacks" else next(iter(models), None)
        key_is_text = not isinstance(arguments.get("api_key"), list | dict)
        if entry.name in held and key_is_text:
            arguments["api_key"] = checked_key(entry, held[entry.name])
        built[entry.name] = _construct(cls, entry, arguments)
    model = built[asked.name]
    register_profile(profile_key(model.model), asked, profile)
    return model


def file_keys(cls: "type[Settings]") -> set[str]:
    """Return the keys of an entry: our own arguments, but for those that take Python objects."""
    from langchain_core.language_models import BaseChatModel

    own = {name for name, field in cls.model_fields.items() if not field.exclude}
    return own - set(BaseChatModel.model_fields) | {"harness_profile"}


def _construct(cls: type[_Model], entry: Entry, arguments: dict[str, Any]) -> _Model:
    try:
        return cls(**arguments)
    except ValidationError as error:
        faults = error.errors()
        keys = faults[0]["loc"]
        if not keys or keys[0] in entry.overrides:
            raise
    node = entry.node.at(keys)
    if node is entry.node and keys[0] == "context_window":
        node = node.at(["capabilities", "window"])
    # A setting that takes several types has a fault for each.
    messages = (fault["msg"] for fault in faults if fault["loc"][:1] == keys[:1])
    message = "; or: ".join(dict.fromkeys(text for text in messages if "callable" not in text))
    raise node.error(message.replace("Value error, ", "").rstrip(".") + ".")
