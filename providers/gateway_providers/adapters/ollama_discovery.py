"""What Ollama says of its models, and the choice of the window to load one with."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gateway_providers.adapters.base import INVENTED_RESULT, Adapter
from gateway_providers.families import family_of
from gateway_providers.json_values import count, dig
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.request import Json

FALLBACK_WINDOW = 4_096
"""What Ollama loads when nobody has chosen. A deep agent's first turn nearly fills it."""
AGENT_WINDOW = 16_384

# A changed `shift` reloads the model. Left on, these drop old messages and tokens in silence:
# https://github.com/ollama/ollama/issues/14259
NEVER_CUT = {"truncate": False, "shift": False}

# Until August 2026 its default was 1.1, which punishes the repetition that JSON and paths need:
# https://github.com/ollama/ollama/pull/17679
_NO_PENALTY = (("repeat_penalty", 1.0),)


class OllamaDiscovery(Adapter):
    """The half of `OllamaAdapter` that asks questions."""

    def recognise(self) -> Probing[bool]:
        if not isinstance((yield Probe("/api/version")).body.get("version"), str):
            return False
        # Many servers have that route. Any status but these may be a proxy that hides the list.
        tags = yield Probe("/api/tags")
        return tags.rows("models") is not None or tags.status not in (200, 404)

    def list_models(self) -> Probing[list[ModelInfo] | None]:
        rows = (yield Probe("/api/tags")).rows("models")
        if rows is None:
            return None
        return [
            ModelInfo(name, family=family_of(name), remote=bool(row.get("remote_host")))
            for row in rows
            if isinstance(name := row.get("name") or row.get("model"), str)
        ]

    def match(self, model: str, listed: Sequence[ModelInfo]) -> ModelInfo | None:
        return next((info for info in listed if _full_name(info.id) == _full_name(model)), None)

    def describe(self, info: ModelInfo) -> Probing[ModelInfo]:
        shown = (yield Probe("/api/show", {"model": info.id})).body
        version = re.findall(r"\d{1,9}", str((yield Probe("/api/version")).body.get("version")))
        loaded, window = yield from _running(info.id)
        return replace(
            _read_shown(info, shown) if shown else info,
            window=window,
            loaded=loaded,
            # Older releases ignore `truncate`. A build from source calls itself 0.0.0.
            may_truncate=[0, 0, 0] < [int(part) for part in version[:3]] < [0, 12, 6],
        )

    def choose_window(
        self, info: ModelInfo, wanted: int | None, earlier: ModelInfo | None
    ) -> ModelInfo:
        if info.remote:
            return replace(info, window=wanted or info.max_window)
        if chosen := wanted or info.requested_window or (earlier and earlier.requested_window):
            return _requesting(info, chosen)
        if earlier and earlier.window:
            # Another size means a restart with a new setting, or another client. A load tells.
            unchanged = info.window in (None, earlier.window)
            return replace(info, window=earlier.window if unchanged else None)
        if info.window and (info.window > FALLBACK_WINDOW or info.window == info.max_window):
            # Naming what is loaded avoids a reload, whoever loaded it.
            return _requesting(info, info.window)
        # A smaller one is either the server's setting or another client's. Only a load tells.
        return replace(info, window=None)

    def provisional_window(self, info: ModelInfo) -> int:
        return min(AGENT_WINDOW, info.max_window or AGENT_WINDOW)

    def describe_loaded(self, info: ModelInfo, extra_body: Mapping[str, Any]) -> Probing[ModelInfo]:
        if info.window or info.loaded is None or info.remote:
            return info
        # The server's own window shows only once a model is loaded with it.
        extra = self.place_extra(extra_body)
        same_runner = {key: extra[key] for key in ("options", "keep_alive") if key in extra}
        # What is loaded is most likely another client's fallback, and our `shift` would reload it.
        shift = {} if info.loaded else NEVER_CUT
        load = {"model": info.id, "messages": [], "stream": False, **shift, **same_runner}
        yield Probe(self.chat_route, load, loads_model=True)
        _, window = yield from _running(info.id)
        info = replace(info, loaded=True, window=window)
        if window and window != FALLBACK_WINDOW:
            return info
        return _requesting(info, AGENT_WINDOW)


def _read_shown(info: ModelInfo, shown: Json) -> ModelInfo:
    architecture = str(dig(shown, "model_info", "general.architecture") or "")
    family = family_of(info.id, architecture)
    if isinstance(capabilities := shown.get("capabilities"), list):
        thinking = "thinking" in capabilities
        info = replace(
            info,
            tools="tools" in capabilities,
            vision="vision" in capabilities,
            thinking=thinking or (None if family.opens_reasoning else False),
        )
        # With that capability, Ollama splits off the reasoning itself.
        family = replace(family, opens_reasoning=family.opens_reasoning and not thinking)
    parameters = dict(re.findall(r"(?m)^(\w+)\s+(\d{1,9})", str(shown.get("parameters"))))
    by_default = dig(shown, "thinking", "default")
    info = replace(
        info,
        max_window=count(dig(shown, "model_info", f"{architecture}.context_length")),
        requested_window=int(parameters.get("num_ctx", 0)) or None,
        remote=info.remote or bool(shown.get("remote_host")),
        thinks_by_default=None if by_default is None else by_default not in (False, "none"),
        family=family,
    )
    if info.remote:
        return info
    sets_no_penalty = (
        shown.keys() & {"modelfile", "parameters"} and "repeat_penalty" not in parameters
    )
    return replace(
        info,
        default_sampling=_NO_PENALTY if sets_no_penalty else (),
        template_id=f"{shown.get('modified_at')} {shown['template']}"
        if "template" in shown
        else None,
        stops_beside_tools=_stops_beside_tools(shown),
        dropped=frozenset({"conversation"} if _has_no_template(info, shown) else ()),
    )


def _stops_beside_tools(shown: Json) -> tuple[str, ...]:
    """0.24's template parser discards all text after a first call, and needs no closing tag."""
    template = str(shown.get("template"))
    other_parser = shown.get("parser") or shown.get("template_source")
    other_parser = other_parser or "\nPARSER " in str(shown.get("modelfile"))
    if other_parser or "</tool_call>" not in template or ".ToolCalls" not in template:
        return ()
    try:
        quoted = re.findall(r'(?m)^stop\s+(".*")$', str(shown.get("parameters")))
        return (*map(json.loads, quoted), INVENTED_RESULT)
    except ValueError:
        return ()


def _has_no_template(info: ModelInfo, shown: Json) -> bool:
    """Judge by the source, for a release that cannot render.

    0.24 gives an imported GGUF this template if it does not recognise the file's own:
    https://github.com/ollama/ollama/issues/8982
    """
    has_another = (
        info.tools or info.thinking or shown.get("renderer") or shown.get("template_source")
    )
    return str(shown.get("template")).strip() == "{{ .Prompt }}" and not has_another


def _full_name(model: str) -> str:
    name = model.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return name if ":" in name.rpartition("/")[2] else f"{name}:latest"


def _running(model: str) -> Probing[tuple[bool | None, int | None]]:
    """Return whether a model is loaded (None if the server does not say), and with what window."""
    rows = (yield Probe("/api/ps")).rows("models")
    for row in rows or ():
        if _full_name(str(row.get("name") or row.get("model"))) == _full_name(model):
            return True, count(row.get("context_length"))
    return (None if rows is None else False), None


def _requesting(info: ModelInfo, window: int) -> ModelInfo:
    window = min(window, info.max_window or window)
    return replace(info, window=window, requested_window=window)
