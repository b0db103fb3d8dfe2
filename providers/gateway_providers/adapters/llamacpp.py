"""llama.cpp's llama-server, with one model or in router mode."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar
from urllib.parse import urlencode

from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.families import family_of
from gateway_providers.json_values import count, dig
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.request import Json
from gateway_providers.schemas import for_grammar


class LlamaCppAdapter(OpenAICompatibleAdapter):
    """llama-server. With one model it answers to any name, so the name is checked here."""

    name = "llamacpp"
    title = "llama-server"
    owner = "llamacpp"
    ports = (9931, 8080)
    version_route = ("/props", "build_info")
    routes_unlisted_models = False
    advice: ClassVar[Mapping[str, str]] = {
        "overflow": "Shorten the prompt, or start llama-server with a larger --ctx-size.",
        "model_not_found": "Use a listed name, or start llama-server with --alias.",
        "template": "Start llama-server with --jinja and --chat-template-file.",
        "window": "Start llama-server with --ctx-size {size} --parallel 1.",
        "native_tools": "Start llama-server with --jinja, and with --chat-template-file if the"
        " model's own template has no tools.",
        "thinking_off": "Start llama-server with --reasoning-budget 0, or pass"
        " reasoning_budget=512.",
        "cache": "Start llama-server without --no-cache-prompt, and with --swa-full for a"
        " sliding-window model.",
        "speed": "Start llama-server with --n-gpu-layers 99, or use a smaller model.",
    }
    # b9222's grammar for `required` lets the model talk until the token limit before it calls:
    # https://github.com/ggml-org/llama.cpp/issues/27217
    forces_calls_by = ("grammar",)
    # b9222 promises to keep the connection and closes it after a stream, under the next request.
    stream_headers: ClassVar[Mapping[str, str]] = {"connection": "close"}
    enforces_budget = True
    budget_fields = ("reasoning_budget_tokens", "thinking_budget_tokens")
    reasoning_fields = ("reasoning_content",)
    renamed: ClassVar[Mapping[str, str]] = {}

    def read_model(self, row: Json) -> ModelInfo:
        file_name = _file_name(row["id"])
        aliases = row["aliases"] if isinstance(row.get("aliases"), list) else ()
        return ModelInfo(
            row["id"],
            aliases=(*map(str, aliases), file_name, file_name.removesuffix(".gguf")),
            window=count(dig(row, "meta", "n_ctx")) or None,
            max_window=count(dig(row, "meta", "n_ctx_train")),
            loaded=dig(row, "status", "value") in (None, "loaded"),
            family=family_of(row["id"]),
        )

    def describe(self, info: ModelInfo) -> Probing[ModelInfo]:
        props = (yield Probe("/props")).body
        if props.get("role") == "router":
            # Without autoload=false, asking would load the model.
            props = (
                yield Probe(f"/props?{urlencode({'model': info.id, 'autoload': 'false'})}")
            ).body
        return read_props(info, props)

    def describe_loaded(self, info: ModelInfo, extra_body: Mapping[str, Any]) -> Probing[ModelInfo]:
        if info.loaded is not False:
            return info
        # A router shows a model's window and template only once it has loaded it.
        yield Probe(f"/props?{urlencode({'model': info.id})}", loads_model=True)
        return (yield from self.describe(replace(info, loaded=True)))

    def write_schema(self, schema: Json) -> Json:
        return for_grammar(schema)

    def render_prompt(self, body: Json) -> Probing[str | None]:
        prompt = (yield Probe("/apply-template", body)).body.get("prompt")
        return prompt if isinstance(prompt, str) else None

    def count_tokens(self, body: Json) -> Probing[int | None]:
        counted = yield Probe("/v1/chat/completions/input_tokens", body)
        if (tokens := count(counted.body.get("input_tokens"))) is not None:
            return tokens
        if (prompt := (yield from self.render_prompt(body))) is None:
            return None
        request = {"model": body["model"], "content": prompt, "add_special": True}
        ids = (yield Probe("/tokenize", request)).token_ids()
        return None if ids is None else len(ids)

    def tokenize(self, model: str, text: str) -> Probing[list[int] | None]:
        return (yield Probe("/tokenize", {"model": model, "content": text})).token_ids()


def read_props(info: ModelInfo, props: Json) -> ModelInfo:
    """Add what `/props` says of a loaded model."""
    if "default_generation_settings" not in props:
        return info
    template = str(props.get("chat_template") or "")
    caps = props.get("chat_template_caps")
    family = family_of(info.id, _file_name(str(props.get("model_path"))), template=template)
    if dig(caps, "supports_system_role") is False:
        family = replace(family, system_role=False)
    # llama-server b9222 drops tools in silence when the template has none.
    tools = dig(caps, "supports_tools") if caps else ("tools" in template if template else None)
    return replace(
        info,
        window=count(dig(props, "default_generation_settings", "n_ctx")) or info.window,
        tools=tools,
        replays_calls=dig(caps, "supports_tool_calls"),
        vision=dig(props, "modalities", "vision"),
        thinking=True if re.search("think|reasoning", template, re.IGNORECASE) else None,
        family=family,
        template_id=template or None,
    )


def _file_name(path: str) -> str:
    return re.split(r"[/\\]", path)[-1] if path.endswith(".gguf") else path
