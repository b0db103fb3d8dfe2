"""The OpenAI chat completions dialect: company gateways, and the base of most local servers."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from gateway_providers.adapters.base import IMAGE_REFUSALS, Adapter
from gateway_providers.failures import Failure
from gateway_providers.families import family_of, nearest_effort
from gateway_providers.json_codec import encode, merge
from gateway_providers.json_values import count, dig, seconds
from gateway_providers.model_info import Feature, ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.reply import CallFragment, Frame, Usage
from gateway_providers.request import ChatRequest, Image, Json, OutputFormat, Tool, Turn

_WINDOW_FIELDS = ("max_model_len", "context_length", "context_window", "max_input_tokens")
_PENALTY_NAMES = ("repeat_penalty", "repetition_penalty")
_OLLAMA_FIELDS = (
    *("options", "keep_alive", "think", "format"),
    *("num_ctx", "num_predict", "num_batch", "num_gpu", "num_thread"),
)


class OpenAICompatibleAdapter(Adapter):
    """Any server with `/v1/chat/completions`. Subclass it to describe a gateway of your own."""

    name = "openai-compatible"
    routes_unlisted_models: ClassVar[bool] = True
    """Gateways route aliases and wildcards that they do not list, so they get to decide."""
    refusals: ClassVar[Mapping[Feature, str]] = {
        "tools": r"does not support (tools|function call)|--enable-auto-tool-choice"
        r"|--tool-call-parser|requires --jinja|tools? (calling |use )?(is|are) not supported",
        "tool_choice": r"tool_choice",
        "parallel_tool_calls": r"parallel_tool_calls",
        "stream_options": r"stream_options",
        "budget": r"thinking_token_budget|budget_tokens",
        "thinking_switch": r"chat_template_kwargs|chat_template is not supported",
        "effort": r"reasoning.effort|does not support thinking",
        "replayed_reasoning": r"messages.{0,80}reasoning|reasoning_content",
        "max_tokens": r"max_completion_tokens.{0,3} instead",
        "output_cap": r"you requested \d+ output tokens|cannot be greater than max_model_len"
        r"|'max_completion_tokens' is too large|\d+ in the completion\)"
        r"|\d+ tokens for the completion|max_completion_tokens is too large"
        r"|`max_new_tokens` must be <=",
        "response_format": r"response_format.{0,60}(not supported|unavailable|unsupported)",
        **IMAGE_REFUSALS,
        "stream": r"\bstream(ing)?\b",
    }
    # Older llama-server builds write this line, which SSE does not have, and gateways relay it.
    stream_error_fields = ("error:",)
    reasoning_fields: ClassVar[tuple[str, ...]] = ("reasoning_content", "reasoning")
    """Where earlier reasoning goes. Servers have read either name and dropped the other."""
    budget_fields: ClassVar[tuple[str, ...]] = ()
    renamed: ClassVar[Mapping[str, str]] = {"repeat_penalty": "repetition_penalty"}
    """Our sampling names that this server knows by another."""
    models_route: ClassVar[str] = "/v1/models"
    owner: ClassVar[str | None] = None
    """The `owned_by` in `/v1/models` by which the server is recognised."""

    def recognise(self) -> Probing[bool]:
        if self.owner is None:
            return False
        rows = (yield Probe(self.models_route)).rows("data") or ()
        return any(row.get("owned_by") == self.owner for row in rows)

    def list_models(self) -> Probing[list[ModelInfo] | None]:
        rows = (yield Probe(self.models_route)).rows("data")
        if rows is None:
            return None
        return [self.read_model(row) for row in rows if isinstance(row.get("id"), str)]

    def read_model(self, row: Json) -> ModelInfo:
        """Read one entry of `/v1/models`."""
        return ModelInfo(
            row["id"],
            window=next(filter(None, (count(row.get(key)) for key in _WINDOW_FIELDS)), None),
            family=family_of(row["id"], str(row.get("root") or "")),
            may_truncate=True,
        )

    def unlisted(self, model: str, listed: Sequence[ModelInfo]) -> ModelInfo:
        if not self.routes_unlisted_models:
            return super().unlisted(model, listed)
        rivals = tuple(info.id for info in listed)
        return ModelInfo(model, family=family_of(model), may_truncate=True, rivals=rivals)

    def build_body(self, request: ChatRequest, info: ModelInfo) -> Json:
        self.refuse_lost_turns(request, info)
        body: Json = {
            "model": request.model,
            "messages": [self.write_turn(turn) for turn in request.turns],
            "stream": request.stream,
        }
        for name, value in (*info.default_sampling, *request.sampling.items()):
            body[self.renamed.get(name, name)] = value
        if "output_cap" in info.refused:
            # Less room is left than the cap allows, so the reply stays within it all the same.
            body.pop("max_tokens", None)
        if "max_tokens" in info.refused and "max_tokens" in body:
            body["max_completion_tokens"] = body.pop("max_tokens")
        if request.stream and "stream_options" not in info.refused:
            body["stream_options"] = {"include_usage": True}
        if request.tools:
            body["tools"] = [self.write_tool(tool) for tool in request.tools]
            if request.tool_choice != "auto":
                body["tool_choice"] = self.write_tool_choice(request)
            parallel = request.parallel_tool_calls
            if parallel is not None and "parallel_tool_calls" not in info.refused:
                body["parallel_tool_calls"] = parallel
        if request.output and "response_format" not in info.refused:
            body["response_format"] = self.write_output(request.output)
        if request.reasoning is not None:
            body |= self.write_reasoning(request, info)
        if request.reasoning_budget and "budget" not in info.refused:
            body |= dict.fromkeys(self.budget_fields, request.reasoning_budget)
        return body

    def place_extra(self, extra_body: Mapping[str, Any]) -> Mapping[str, Any]:
        placed = dict(super().place_extra(extra_body))
        if self.routes_unlisted_models:
            # Only a gateway knows what stands behind it.
            return placed
        if foreign := sorted(placed.keys() & _OLLAMA_FIELDS):
            raise Failure(
                "invalid_request",
                f"{foreign[0]!r} in extra_body is Ollama's, and {self.title} would ignore it",
                advice="Leave it out, or set its like when you start the server.",
            )
        for name in placed.keys() & _PENALTY_NAMES:
            placed[self.renamed.get("repeat_penalty", "repeat_penalty")] = placed.pop(name)
        if "enable_thinking" in placed:
            switch = {"enable_thinking": placed.pop("enable_thinking")}
            return merge(placed, {"chat_template_kwargs": switch})
        return placed

    def write_turn(self, turn: Turn) -> Json:
        """Return one message."""
        message: Json = {"role": turn.role, "content": turn.text}
        if turn.role == "tool":
            message["tool_call_id"] = turn.call_id
        elif turn.parts:
            message["content"] = [_write_part(part) for part in turn.parts]
        if turn.reasoning:
            message |= dict.fromkeys(self.reasoning_fields, turn.reasoning)
        if turn.calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": encode(call.arguments).decode()},
                }
                for call in turn.calls
            ]
        return message

    def write_schema(self, schema: Json) -> Json:
        """Return a tool's or an answer's schema in a form that the server can use."""
        return schema

    def write_tool(self, tool: Tool) -> Json:
        """Return one tool definition."""
        function: Json = {
            "name": tool.name,
            "description": tool.description,
            "parameters": self.write_schema(tool.parameters),
        }
        if tool.strict is not None:
            function["strict"] = tool.strict
        return {"type": "function", "function": function}

    def write_tool_choice(self, request: ChatRequest) -> str | Json:
        """Return `tool_choice`. A named one is the only tool offered, so a word is enough."""
        return request.tool_choice

    def write_output(self, output: OutputFormat) -> Json:
        """Return `response_format`."""
        if output.schema is None:
            return {"type": "json_object"}
        spec: Json = {"name": output.name, "schema": self.write_schema(output.schema)}
        if output.strict is not None:
            spec["strict"] = output.strict
        return {"type": "json_schema", "json_schema": spec}

    def write_reasoning(self, request: ChatRequest, info: ModelInfo) -> Json:
        """Return the fields that switch thinking, and set its effort."""
        fields: Json = {}
        family, reasoning = info.family, request.reasoning
        switch = family.switch_thinking(bool(reasoning))
        if switch and "thinking_switch" not in info.refused:
            fields["chat_template_kwargs"] = switch
        # With no switch in the template, as on vLLM's Mistral tokenizer, an effort turns it on.
        needs_effort = reasoning is not True or not fields
        if needs_effort and "effort" not in info.refused and info.thinking is not False:
            effort = "medium" if reasoning is True else reasoning or "none"
            fields["reasoning_effort"] = nearest_effort(effort, family.effort_levels)
        return fields

    def read_frame(self, payload: Json) -> Frame:
        frame = Frame()
        if choices := payload.get("choices"):
            choice = choices[0]
            if part := choice.get("delta") or choice.get("message"):
                _read_message(part, frame, whole="delta" not in choice)
            if finish_reason := choice.get("finish_reason"):
                frame.finish_reason = str(finish_reason)
            if logprobs := choice.get("logprobs"):
                frame.logprobs = logprobs.get("content") or ()
        if usage := payload.get("usage"):
            frame.usage = _read_usage(usage, payload)
        frame.model = payload.get("model")
        frame.response_id = payload.get("id")
        frame.timings = payload.get("timings") or payload.get("stats")
        return frame

    def read_durations(self, timings: Json) -> dict[str, float]:
        # llama-server's fields, which the proxies and runners built on it pass along.
        return seconds(timings, 1e3, prompt="prompt_ms", generation="predicted_ms")


def _write_part(part: str | Image) -> Json:
    if isinstance(part, Image):
        return {"type": "image_url", "image_url": {"url": part.url}}
    return {"type": "text", "text": part}


def _read_message(part: Json, frame: Frame, *, whole: bool) -> None:
    # Some servers mirror the reasoning in two fields; it must count once.
    reasoning = part.get("reasoning_content") or part.get("reasoning") or part.get("thinking")
    if reasoning := reasoning or part.get("reasoning_text") or part.get("reasoning_details"):
        frame.reasoning = _text_of(reasoning)
    content = part.get("content") or part.get("refusal")
    if type(content) is str:
        frame.text = content
    elif content:
        # Mistral sends a list of text and thinking chunks.
        frame.text = _text_of(content)
        frame.reasoning += "".join(_text_of(block.get("thinking") or "") for block in content)
    if calls := part.get("tool_calls"):
        frame.calls = [
            read_call(call, i if whole else call.get("index")) for i, call in enumerate(calls)
        ]
    elif function := part.get("function_call"):
        frame.calls = [read_call({"function": function}, 0)]


def _text_of(value: Any) -> str:
    if isinstance(value, str):
        return value
    blocks = [value] if isinstance(value, dict) else value
    return "".join(block.get("text") or block.get("summary") or "" for block in blocks)


def read_call(call: Json, index: object) -> CallFragment:
    """Read one entry of `tool_calls`."""
    function = call.get("function") or {}
    call_id, name = call.get("id"), function.get("name")
    if name and not isinstance(name, str):
        raise TypeError("a tool's name is not text")
    return CallFragment(
        count(index), str(call_id) if call_id else None, name or None, function.get("arguments")
    )


def _read_usage(usage: Json, payload: Json) -> Usage:
    cached = (
        dig(usage, "prompt_tokens_details", "cached_tokens"),
        usage.get("prompt_cache_hit_tokens"),
        dig(payload, "timings", "cache_n"),
    )
    reasoning = dig(usage, "completion_tokens_details", "reasoning_tokens")
    return Usage(
        count(usage.get("prompt_tokens")),
        count(usage.get("completion_tokens")),
        count(next((value for value in cached if value is not None), None)),
        count(reasoning or usage.get("reasoning_tokens", reasoning)),
    )
