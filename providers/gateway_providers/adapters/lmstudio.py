"""LM Studio. Written from its documentation and bug tracker, as its source is closed."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.failures import Failure, missing_model
from gateway_providers.families import family_of, nearest_effort
from gateway_providers.json_values import count, dig, objects, seconds
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.request import ChatRequest, Json, OutputFormat, Tool
from gateway_providers.schemas import for_grammar, for_lmstudio

_NOT_FOR_CHAT = ("embedding", "embeddings")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh")
# 0.4 reports as a 400 that another client's load has evicted the model, or that it has crashed:
# https://github.com/charmbracelet/crush/issues/2546
# https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1347
_PASSING = r"model (is |was |has been )?unloaded|operation cancell?ed|model has crashed"


class LmStudioAdapter(OpenAICompatibleAdapter):
    """LM Studio. It answers a wrong name with whichever model is loaded, and may trim prompts."""

    name = "lmstudio"
    title = "LM Studio"
    ports = (1234,)
    routes_unlisted_models = False
    advice: ClassVar[Mapping[str, str]] = {
        "overflow": "Shorten the prompt, or load the model with a larger Context Length.",
        "model_not_found": "Use a name that `lms ls` shows, or download it with `lms get`.",
        "connection": "Start its server in the Developer tab, or with `lms server start`.",
        "window": "Reload the model with a Context Length of {size}:"
        " `lms load MODEL --context-length {size}`.",
        "native_tools": "Use a model that LM Studio marks as trained for tool use.",
        "thinking_off": "Update LM Studio to 0.4.17 or later, or turn off Enable Thinking in the"
        " model's settings.",
        "usage": "Update LM Studio to 0.3.18 or later.",
        "cache": "Update LM Studio's runtime (`lms runtime update`), and keep other clients off"
        " this model.",
        "speed": "Raise GPU Offload in the model's load settings, or use a smaller model.",
    }
    renamed: ClassVar[Mapping[str, str]] = {}

    def recognise(self) -> Probing[bool]:
        current = yield Probe("/api/v1/models")
        if any("key" in row for row in current.rows("models") or ()):
            return True
        # 0.3 and 0.4 answer every unknown route with a 200 and this error:
        # https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/618
        if "Unexpected endpoint" in str(current.body.get("error")):
            return True
        return any("state" in row for row in (yield Probe("/api/v0/models")).rows("data") or ())

    def list_models(self) -> Probing[list[ModelInfo] | None]:
        if (rows := (yield Probe("/api/v1/models")).rows("models")) is not None:
            return [info for row in rows if _is_for_chat(row, "key") for info in _instances(row)]
        if (rows := (yield Probe("/api/v0/models")).rows("data")) is not None:
            return [_read_v0(row) for row in rows if _is_for_chat(row, "id")]
        return (yield from super().list_models())

    def match(self, model: str, listed: Sequence[ModelInfo]) -> ModelInfo | None:
        # `name@q4_k_m` picks one quantisation of a listed model.
        return super().match(model, listed) or super().match(model.partition("@")[0], listed)

    def describe(self, info: ModelInfo) -> Probing[ModelInfo]:
        yield from ()
        return replace(info, may_truncate=True)

    def check_answerer(self, info: ModelInfo, answered_by: str) -> None:
        # 0.3.14 answers a wrong name with the one model that is loaded:
        # https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/619
        asked = {_bare_name(name) for name in (info.id, *info.aliases)}
        if _bare_name(answered_by) not in asked:
            raise missing_model(info.id, [answered_by])

    def read_failure(self, status: int, body: bytes | str) -> Failure:
        failure = super().read_failure(status, body)
        if failure.kind == "invalid_request" and re.search(_PASSING, failure.detail[:2_000], re.I):
            failure.kind, failure.cause = "server", "the model was unloaded, or crashed"
            failure.advice = "Keep it loaded with `lms load`, and check the free memory."
        return failure

    def read_durations(self, timings: Json) -> dict[str, float]:
        return seconds(timings, 1, prompt="time_to_first_token", generation="generation_time")

    def place_extra(self, extra_body: Mapping[str, Any]) -> Mapping[str, Any]:
        placed = super().place_extra(extra_body)
        if (thinks := dig(placed, "chat_template_kwargs", "enable_thinking")) is None:
            return placed
        return {"reasoning_effort": "medium" if thinks else "none", **placed}

    def write_schema(self, schema: Json) -> Json:
        return for_grammar(schema)

    def write_tool(self, tool: Tool) -> Json:
        return super().write_tool(replace(tool, parameters=for_lmstudio(tool.parameters)))

    def write_output(self, output: OutputFormat) -> Json:
        # Since 0.3 `json_object` is a 400:
        # https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/189
        return super().write_output(replace(output, schema=output.schema or {"type": "object"}))

    def write_reasoning(self, request: ChatRequest, info: ModelInfo) -> Json:
        # 0.4.20 ignores chat_template_kwargs, so the effort is also the switch:
        # https://github.com/GD4AI/obsidian-llm-wiki/pull/372
        if "effort" in info.refused or info.thinking is False:
            return {}
        effort = "medium" if request.reasoning is True else request.reasoning or "none"
        return {"reasoning_effort": nearest_effort(effort, info.family.effort_levels or _EFFORTS)}


def _is_for_chat(row: Json, id_field: str) -> bool:
    return isinstance(row.get(id_field), str) and row.get("type") not in _NOT_FOR_CHAT


def _instances(row: Json) -> Iterator[ModelInfo]:
    """Yield a model, and each copy that is loaded under another name with a window of its own."""
    instances = objects(row.get("loaded_instances"))
    addressed = [instance for instance in instances if instance.get("id") == row["key"]]
    yield _read_v1({**row, "loaded_instances": addressed or instances})
    for instance in instances:
        if isinstance(name := instance.get("id"), str) and name != row["key"]:
            alone = _read_v1({**row, "loaded_instances": [instance]})
            yield replace(alone, id=name, aliases=(row["key"],))


def _read_v1(row: Json) -> ModelInfo:
    instances = objects(row.get("loaded_instances"))
    windows = (count(dig(instance, "config", "context_length")) for instance in instances)
    by_default = dig(row, "capabilities", "reasoning", "default")
    return ModelInfo(
        row["key"],
        aliases=tuple(str(instance.get("id")) for instance in instances),
        window=min(filter(None, windows), default=None),
        max_window=count(row.get("max_context_length")),
        loaded=bool(instances),
        # An untrained model gets LM Studio's own tool prompt, so false does not mean refused.
        tools=dig(row, "capabilities", "trained_for_tool_use") or None,
        vision=dig(row, "capabilities", "vision"),
        thinking=True if dig(row, "capabilities", "reasoning") else None,
        thinks_by_default=None if by_default is None else by_default != "off",
        family=family_of(row["key"], str(row.get("architecture") or "")),
    )


def _read_v0(row: Json) -> ModelInfo:
    return ModelInfo(
        row["id"],
        window=count(row.get("loaded_context_length")) or None,
        max_window=count(row.get("max_context_length")),
        loaded=row.get("state") == "loaded",
        tools="tool_use" in str(row.get("capabilities")) or None,
        vision=row.get("type") == "vlm",
        family=family_of(row["id"], str(row.get("arch") or "")),
    )


def _bare_name(model: str) -> str:
    """Drop the publisher, the quantisation and the instance number, which replies vary in."""
    return re.sub(r"^.*/|@.*$|:\d+$", "", model.lower())
