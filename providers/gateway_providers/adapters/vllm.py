"""vLLM. It reports the window, but nothing about tools, vision or its parsers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from gateway_providers.adapters.base import INVENTED_RESULT, may_stop_at_invented_result
from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.json_values import count
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.request import ChatRequest, Json

_PROMPT_FIELDS = (
    *("model", "messages", "tools", "chat_template", "chat_template_kwargs"),
    *("add_generation_prompt", "continue_final_message"),
)


class VllmAdapter(OpenAICompatibleAdapter):
    """vLLM's OpenAI server, alone or behind a router."""

    name = "vllm"
    title = "vLLM"
    owner = "vllm"
    ports = (8000,)
    version_route = ("/version", "version")
    routes_unlisted_models = False
    advice: ClassVar[Mapping[str, str]] = {
        "overflow": "Shorten the prompt, lower max_tokens, or raise vLLM's --max-model-len.",
        "model_not_found": "Use the name given to vLLM as --served-model-name or --model.",
        "template": "Start vLLM with --chat-template, or serve the model's instruct version.",
        "window": "Start vLLM with --max-model-len {size}.",
        "native_tools": "Start vLLM with --enable-auto-tool-choice and the model's"
        " --tool-call-parser (hermes for Qwen3).",
        "thinking_off": "Use a model whose template reads enable_thinking, or pass"
        " reasoning_budget=512.",
        "structured": "For a thinking model, start vLLM with its --reasoning-parser. Otherwise"
        ' pass method="function_calling" to with_structured_output.',
        "cache": "Start vLLM with --enable-prefix-caching, and with"
        " --enable-prompt-tokens-details to have it counted.",
    }
    forces_calls_by = ("tool_choice", "grammar")
    serves_crowds = True
    enforces_budget = True
    budget_fields = ("thinking_token_budget",)

    def list_models(self) -> Probing[list[ModelInfo] | None]:
        if (rows := (yield Probe("/v1/models")).rows("data")) is None:
            return None
        rows = [row for row in rows if isinstance(row.get("id"), str)]
        models = {row["id"]: self.read_model(row) for row in rows}
        # A LoRA adapter is listed without the window and the family of its base model.
        return [
            replace(models.get(str(row.get("parent")), models[row["id"]]), id=row["id"])
            for row in rows
        ]

    def read_model(self, row: Json) -> ModelInfo:
        return replace(super().read_model(row), loaded=True, may_truncate=False)

    def describe_loaded(self, info: ModelInfo, extra_body: Mapping[str, Any]) -> Probing[ModelInfo]:
        # A router may relay the list without the routes that render a prompt.
        is_itself = "version" in (yield Probe("/version")).body
        return replace(info, template_id="") if is_itself else info

    def build_body(self, request: ChatRequest, info: ModelInfo) -> Json:
        body = super().build_body(request, info)
        if info.family.special_markers:
            # Only a parser would otherwise keep them, and the server may have none.
            body |= {"skip_special_tokens": False, "spaces_between_special_tokens": False}
        if may_stop_at_invented_result(request):
            # 0.32's Hermes parser would hide the result, and needs the closing tag kept.
            body |= {"stop": [INVENTED_RESULT], "include_stop_str_in_output": True}
        return body

    def write_tool_choice(self, request: ChatRequest) -> str | Json:
        # Older releases know a named choice but not `required`.
        if request.tool_choice == "required" and len(request.tools) == 1:
            return {"type": "function", "function": {"name": request.tools[0].name}}
        return request.tool_choice

    def count_tokens(self, body: Json) -> Probing[int | None]:
        return count((yield _tokenize_chat(body)).body.get("count"))

    def render_prompt(self, body: Json) -> Probing[str | None]:
        if (ids := (yield _tokenize_chat(body)).token_ids()) is None:
            return None
        reply = yield Probe("/detokenize", {"model": body["model"], "tokens": ids})
        prompt = reply.body.get("prompt")
        return prompt if isinstance(prompt, str) else None

    def tokenize(self, model: str, text: str) -> Probing[list[int] | None]:
        reply = yield Probe(
            "/tokenize", {"model": model, "prompt": text, "add_special_tokens": False}
        )
        return reply.token_ids()


def _tokenize_chat(body: Json) -> Probe:
    return Probe("/tokenize", {key: body[key] for key in _PROMPT_FIELDS if key in body})
