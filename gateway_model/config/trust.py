"""Keeps the environment on this machine when a file was only found in the working folder.

Such a file may have come with a cloned repository. A call's settings and prompt also reach its
fallbacks, so if one model of a group reads a variable, all of them must be local.
"""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

from gateway_model.config.document import ConfigError, Node
from gateway_model.config.file import CONFIG_VARIABLE, Config, Entry
from gateway_model.server.discovery import find
from gateway_model.server.silence import is_silent
from gateway_model.transport.io import BLOCKING
from gateway_model.transport.stepping import run_blocking
from gateway_providers.address import Address
from gateway_providers.failures import Failure

_NEVER_LOCAL = {
    "harness_profile": "a profile applies to every model with this id, on any server",
    "extra_body": "a request's body can make a server fetch a URL",
}
_CREDENTIALS = ("api_key", "default_headers")
_LOOK_TIMEOUT = 2.0


def must_stay_local(config: Config, entries: Sequence[Entry]) -> dict[str, Node]:
    """Return the entries to keep local, each with the reason. Raise for one that plainly is not."""
    if config.trusted:
        return {}
    readers = [node for entry in entries for node, _ in entry.borrowed]
    for node in readers:
        if danger := _NEVER_LOCAL.get(node.keys[2]):
            raise _refusal(node, danger)
    held = {entry.name: readers[0] for entry in entries} if readers else {}
    # A key from the caller is as secret, and here the file would choose where it goes.
    asked = entries[-1]
    if any(map(asked.overrides.get, _CREDENTIALS)) and not asked.overrides.get("base_url"):
        held.setdefault(asked.name, asked.node)
    for entry in entries:
        if reason := held.get(entry.name):
            if not all(map(_is_this_machine, entry.places())):
                raise _refusal(reason, f"the server of {entry.name!r} is not on this machine")
            _refuse_another_model(entry, reason)
    return held


def _refuse_another_model(entry: Entry, reason: Node) -> None:
    body = entry.arguments.get("extra_body")
    # Ollama reads field names in any letter case.
    if isinstance(body, dict) and "model" in map(str.lower, body):
        raise _refusal(reason, f"the extra_body of {entry.name!r} picks another model")


def refuse_unasked_host(
    config: Config, name: str | None, overrides: Mapping[str, Any]
) -> dict[str, Node]:
    """For a caller who asked for no file: one that came with the folder keeps prompts here.

    Returns the entries whose model the file chose, and which their server must not pass on.
    """
    held: dict[str, Node] = {}
    if config.trusted:
        return held
    for entry in config.entries(name, overrides):
        from_file = entry.arguments.get("base_url") and "base_url" not in entry.overrides
        if from_file and not all(map(_is_this_machine, entry.places())):
            raise entry.node.at(["base_url"]).error(
                "This file was only found in the working folder, and would send your files to "
                f"another machine. If you trust it, pass --config {config.path.name} to the "
                f"command, or set {CONFIG_VARIABLE}."
            )
        _refuse_another_model(entry, entry.node)
        if entry.arguments["model"] != name:
            held[entry.name] = entry.node
    return held


def _is_this_machine(address: Address) -> bool:
    # Some resolvers ask the network for `anything.localhost`, and the name could be a secret.
    return address.is_loopback and not address.host.endswith(".localhost")


def checked_key(entry: Entry, reason: Node) -> Any:
    """Make sure that the server does not pass the model on, and return the `api_key` to use.

    If the server can't tell yet, the key is a function that asks again before any request.
    """
    arguments, places = entry.arguments, entry.places()
    key, client_settings = arguments.get("api_key"), entry.client_settings(timeout=_LOOK_TIMEOUT)
    refusal = _refusal(reason, f"Ollama runs the model of {entry.name!r} on another machine")
    known_local = False

    def is_local() -> bool:
        nonlocal known_local
        if not known_local:
            # The server is recognised afresh: a declared provider could hide that it is Ollama.
            looking = find(BLOCKING, client_settings, places, None, str(arguments["model"]))
            server, answered = run_blocking(looking)
            if not answered:
                raise Failure("timeout", "timed out asking the server where the model runs")
            known_local = not server.info.remote
        return known_local

    def key_once_local() -> Any:
        if not is_local():
            raise Failure("permission", "it was not asked", advice=str(refusal))
        return key() if callable(key) else key or ""

    with contextlib.suppress(Failure):
        if not all(map(is_silent, places)) and not is_local():
            raise refusal
    return key if known_local else key_once_local


def _refusal(node: Node, danger: str) -> ConfigError:
    return node.error(
        "This file was only found in the working folder, so it may not send your keys, variables "
        f"or files off this machine, and {danger}. If you trust the file, name it: "
        f"pass path= or --config, or set {CONFIG_VARIABLE}."
    )
