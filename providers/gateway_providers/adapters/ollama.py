"""Ollama's native API. Its `/v1` can neither set the window nor refuse a long prompt."""

from collections.abc import Mapping
from typing import Any, ClassVar

from gateway_providers.adapters.base import IMAGE_REFUSALS, may_stop_at_invented_result
from gateway_providers.adapters.ollama_discovery import NEVER_CUT, OllamaDiscovery
from gateway_providers.adapters.openai import read_call
from gateway_providers.failures import Failure
from gateway_providers.families import nearest_effort
from gateway_providers.json_values import count, dig, seconds
from gateway_providers.model_info import Feature, ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.reply import Frame, Usage
from gateway_providers.request import ChatRequest, Image, Json, Turn
from gateway_providers.schemas import for_grammar, for_ollama

_TIMINGS = ("total_duration", "load_duration", "prompt_eval_duration", "eval_duration")
_OPTION_NAMES = {"max_tokens": "num_predict", "repetition_penalty": "repeat_penalty"}
_EFFORTS = ("low", "medium", "high")


class OllamaAdapter(OllamaDiscovery):
    """Ollama, the one server where a request chooses the window."""

    name = "ollama"
    title = "Ollama"
    ports = (11434,)
    host_variable = "OLLAMA_HOST"
    version_route = ("/api/version", "version")
    chat_route = "/api/chat"
    advice: ClassVar[Mapping[str, str]] = {
        "overflow": "Shorten the prompt, or pass a larger context_window.",
        "model_not_found": "Use a name that `ollama list` shows, or fetch it with `ollama pull`.",
        "connection": "Start it with `ollama serve`, or check base_url and OLLAMA_HOST.",
        "template": "Add a TEMPLATE to its Modelfile and run `ollama create` again, pull the model"
        " from Ollama's library, or serve the GGUF with llama-server, which uses the file's own.",
        "window": "Pass context_window={size} (--context-window {size}).",
        "native_tools": "Use a model for which `ollama show` lists tools, such as qwen3:8b.",
        "thinking_off": "Use a model with a thinking switch, or cap it with reasoning_budget=512.",
        "cache": "Keep other clients off this model, or start Ollama with OLLAMA_NUM_PARALLEL=2.",
        "speed": "Check that `ollama ps` says 100% GPU; if not, use a smaller model or"
        " context_window.",
        "remote": "Use a downloaded model, and start Ollama with OLLAMA_NO_CLOUD=1.",
    }
    refusals: ClassVar[Mapping[Feature, str]] = {
        "tools": r"does not support tools",
        "thinking_switch": r"does not support thinking",
        "effort": r"think value|ChatRequest\.think",
        **IMAGE_REFUSALS,
    }
    fetches_images = False
    request_fields: ClassVar[frozenset[str]] = frozenset(
        ("model", "runner", "messages", "stream", "format", "keep_alive", "tools", "options")
    ) | {"think", "truncate", "shift", "logprobs", "top_logprobs"}
    """What `/api/chat` reads at the top of a request. It ignores the rest without a word."""
    option_fields: ClassVar[frozenset[str]] = frozenset(
        ("num_ctx", "num_batch", "num_gpu", "main_gpu", "use_mmap", "num_thread", "num_keep")
    ).union(
        ("seed", "num_predict", "draft_num_predict", "temperature", "top_k", "top_p", "min_p"),
        ("typical_p", "repeat_last_n", "repeat_penalty", "presence_penalty", "frequency_penalty"),
        ("stop",),
    )
    """What it reads under `options`."""
    enforces_tool_choice = False
    forces_calls_by = ("grammar",)
    # 0.24 never frees the model's slot if the client leaves while a token waits to be written:
    # https://github.com/ollama/ollama/issues/17131
    hangs_if_left_mid_token = True

    def build_body(self, request: ChatRequest, info: ModelInfo) -> Json:
        self.refuse_lost_turns(request, info)
        options = dict(info.default_sampling, **request.sampling)
        body: Json = {
            "model": request.model,
            "messages": [_write_turn(turn) for turn in request.turns],
            "stream": request.stream,
            **NEVER_CUT,
            **{key: options.pop(key) for key in ("logprobs", "top_logprobs") if key in options},
            "options": options,
        }
        if "max_tokens" in options:
            options["num_predict"] = options.pop("max_tokens")
        if info.stops_beside_tools and may_stop_at_invented_result(request):
            options["stop"] = list(info.stops_beside_tools)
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

    def place_extra(self, extra_body: Mapping[str, Any]) -> Mapping[str, Any]:
        extra = super().place_extra(extra_body)
        # Go reads the top level's names in any letter case, but not those of the options.
        placed = {name: extra[name] for name in extra if name.lower() in self.request_fields}
        loose = {name: extra[name] for name in extra if name not in placed and name != "n"}
        nested = extra.get("options")
        nested = nested if isinstance(nested, Mapping) else {}
        if twice := [name for name in loose if nested.get(name, loose[name]) != loose[name]]:
            raise Failure(
                "invalid_request",
                f"extra_body gives {twice[0]!r} two values, one of them under 'options'",
                advice="Put it in the same place on the model and on the call.",
            )
        given = {**nested, **loose}
        options = {_OPTION_NAMES.get(name, name): value for name, value in given.items()}
        if unread := sorted(options.keys() - self.option_fields):
            raise Failure(
                "invalid_request",
                f"Ollama would ignore {unread[0]!r} in extra_body",
                advice=f"Its options are {', '.join(sorted(self.option_fields))}.",
            )
        return {**placed, "options": options} if options else placed

    def window_in(self, extra_body: Mapping[str, Any]) -> int | None:
        return count(extra_body.get("num_ctx") or dig(extra_body, "options", "num_ctx"))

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

    def check_whole(self, payload: Json) -> None:
        # So 0.24 answers when its runner gives up: https://github.com/ollama/ollama/issues/17836
        if payload.get("done") is False:
            raise Failure("incomplete", "the server says that the reply is unfinished")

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
        message["images"] = [
            part.url.partition(",")[2] for part in turn.parts if isinstance(part, Image)
        ]
    if turn.reasoning:
        message["thinking"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
            for call in turn.calls
        ]
    return message
