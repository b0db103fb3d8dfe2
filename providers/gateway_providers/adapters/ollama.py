"""Ollama's native API. Its `/v1` can neither set the window nor refuse a long prompt."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from gateway_providers.adapters.base import IMAGE_REFUSALS, Adapter
from gateway_providers.adapters.openai import read_call
from gateway_providers.encoding.schemas import for_grammar, for_ollama
from gateway_providers.failures import Failure
from gateway_providers.families import family_of, nearest_effort
from gateway_providers.json_values import count, dig, seconds
from gateway_providers.model_info import Feature, ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.reply import Frame, Usage
from gateway_providers.request import ChatRequest, Image, Json, Turn

FALLBACK_WINDOW = 4_096
"""What Ollama loads when nobody has chosen. A deep agent's first turn nearly fills it."""
AGENT_WINDOW = 16_384

# Left on, these drop old messages and tokens in silence. A changed `shift` reloads the model.
_NEVER_CUT = {"truncate": False, "shift": False}
_TIMINGS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")
_EFFORTS = ("low", "medium", "high")


class OllamaAdapter(Adapter):
    """Ollama, the one server where a request chooses the window."""

    name = "ollama"
    title = "Ollama"
    ports = (11434,)
    chat_route = "/api/chat"
    advice: ClassVar[Mapping[str, str]] = {
        "overflow": "Shorten the prompt, or pass a larger context_window.",
        "model_not_found": "Use a name that `ollama list` shows, or fetch it with `ollama pull`.",
        "connection": "Start it with `ollama serve`, or check base_url and OLLAMA_HOST.",
    }
    refusals: ClassVar[Mapping[Feature, str]] = {
        "tools": r"does not support tools",
        "thinking_switch": r"does not support thinking",
        "effort": r"think value|ChatRequest\.think",
        **IMAGE_REFUSALS,
    }
    fetches_images = False
    enforces_tool_choice = False
    forces_calls_by = ("grammar",)
    # 0.24 never frees the model's slot if the client leaves while a token waits to be written.
    hangs_if_left_mid_token = True

    def recognise(self) -> Probing[bool]:
        return isinstance((yield Probe("/api/version")).body.get("version"), str)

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
        in_modelfile = re.search(r"^num_ctx\s+(\d+)", str(shown.get("parameters")), re.MULTILINE)
        version = re.findall(r"\d{1,9}", str((yield Probe("/api/version")).body.get("version")))
        loaded, window = yield from _running(info.id)
        return replace(
            info,
            window=window,
            max_window=count(dig(shown, "model_info", f"{architecture}.context_length")),
            requested_window=int(in_modelfile[1]) if in_modelfile else None,
            loaded=loaded,
            remote=info.remote or bool(shown.get("remote_host")),
            family=family,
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
        same_runner = {
            key: extra_body[key] for key in ("options", "keep_alive") if key in extra_body
        }
        # What is loaded is most likely another client's fallback, and our `shift` would reload it.
        shift = {} if info.loaded else _NEVER_CUT
        load = {"model": info.id, "messages": [], "stream": False, **shift, **same_runner}
        yield Probe(self.chat_route, load, loads_model=True)
        _, window = yield from _running(info.id)
        info = replace(info, loaded=True, window=window)
        if window and window != FALLBACK_WINDOW:
            return info
        return _requesting(info, AGENT_WINDOW)

    def build_body(self, request: ChatRequest, info: ModelInfo) -> Json:
        options = dict(request.sampling)
        body: Json = {
            "model": request.model,
            "messages": [_write_turn(turn) for turn in request.turns],
            "stream": request.stream,
            **_NEVER_CUT,
            **{key: options.pop(key) for key in ("logprobs", "top_logprobs") if key in options},
            "options": options,
        }
        if "max_tokens" in options:
            options["num_predict"] = options.pop("max_tokens")
        if info.requested_window:
            options["num_ctx"] = info.requested_window
        if request.tools:
            body["tools"] = [
                {
                    "type": "function",
                    "function": {
                        "name": tool.name,
                        "description": tool.description,
                        "parameters": for_ollama(tool.parameters),
                    },
                }
                for tool in request.tools
            ]
        if request.output:
            schema = request.output.schema
            body["format"] = "json" if schema is None else for_grammar(schema)
        if request.reasoning is not None and "thinking_switch" not in info.refused:
            body["think"] = _think(request.reasoning, info)
        return body

    def read_frame(self, payload: Json) -> Frame:
        message = payload.get("message") or {}
        frame = Frame(message.get("content") or "", message.get("thinking") or "")
        if type(frame.text) is not str or type(frame.reasoning) is not str:
            raise TypeError("the message's content is not text")
        if calls := message.get("tool_calls"):
            # Each arrives whole, and older releases number them all 0.
            frame.calls = [read_call(call, None) for call in calls]
        frame.logprobs = payload.get("logprobs") or ()
        if payload.get("done"):
            frame.finish_reason = str(payload.get("done_reason") or "stop")
            frame.model = payload.get("model")
            frame.usage = Usage(
                count(payload.get("prompt_eval_count", 0)),
                count(payload.get("eval_count", 0)),
                count(payload.get("prompt_eval_cached_count")),
            )
            frame.timings = {key: payload[key] for key in _TIMINGS if key in payload}
        return frame

    def read_durations(self, timings: Json) -> dict[str, float]:
        return seconds(
            timings,
            1e9,
            load="load_duration",
            prompt="prompt_eval_duration",
            generation="eval_duration",
        )

    def render_prompt(self, body: Json) -> Probing[str | None]:
        # A release that lacks the switch would generate, so it is held to one token.
        options = {**body.get("options", {}), "num_predict": 1}
        asked = {**body, "stream": False, "options": options, "_debug_render_only": True}
        reply = yield Probe(self.chat_route, asked, loads_model=True)
        prompt = dig(reply.body, "_debug_info", "rendered_template")
        return prompt if isinstance(prompt, str) else None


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


def _think(reasoning: bool | str, info: ModelInfo) -> bool | str:
    if "effort" in info.refused:
        return bool(reasoning)
    if isinstance(reasoning, str):
        return nearest_effort(reasoning, _EFFORTS)
    # gpt-oss takes levels only and has no off switch.
    only_levels = info.family.always_reasons and info.family.effort_levels
    return "low" if reasoning is False and only_levels else reasoning


def _write_turn(turn: Turn) -> Json:
    message: Json = {"role": turn.role, "content": turn.text}
    if turn.role == "tool":
        message["tool_name"], message["tool_call_id"] = turn.name, turn.call_id
    elif turn.parts:
        message["images"] = [_base64(part) for part in turn.parts if isinstance(part, Image)]
    if turn.reasoning:
        message["thinking"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
    return message


def _base64(image: Image) -> str:
    if not image.url.startswith("data:"):
        raise Failure(
            "invalid_request",
            "Ollama does not fetch images from URLs",
            advice="Download the image and pass it as base64.",
        )
    return image.url.partition(",")[2]
