"""llama-swap, which starts a server for each model on demand."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar
from urllib.parse import quote

from gateway_providers.adapters.llamacpp import read_props
from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.json_values import dig
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, Probing
from gateway_providers.request import Json
from gateway_providers.schemas import for_grammar


class LlamaSwapAdapter(OpenAICompatibleAdapter):
    """llama-swap. What it starts is most often llama-server, which is asked once it runs."""

    name = "llama-swap"
    title = "llama-swap"
    owner = "llama-swap"
    ports = (8080,)
    forces_calls_by = ("grammar",)
    renamed: ClassVar[Mapping[str, str]] = {}

    def read_model(self, row: Json) -> ModelInfo:
        aliases = dig(row, "meta", "llamaswap", "aliases")
        info = super().read_model(row)
        return replace(info, aliases=tuple(map(str, aliases))) if type(aliases) is list else info

    def describe(self, info: ModelInfo) -> Probing[ModelInfo]:
        running = (yield Probe("/running")).rows("running")
        if running is None:
            return info
        if not any((row.get("model"), row.get("state")) == (info.id, "ready") for row in running):
            # Asking its server would start it, and stop another.
            return replace(info, loaded=False)
        props = (yield Probe(f"/upstream/{quote(info.id)}/props")).body
        return replace(read_props(info, props), template_id=None)

    def choose_window(
        self, info: ModelInfo, wanted: int | None, earlier: ModelInfo | None
    ) -> ModelInfo:
        # A model that was swapped out comes back from the same command.
        known = replace(earlier, loaded=False) if earlier and info.loaded is False else info
        return super().choose_window(known, wanted, earlier)

    def write_schema(self, schema: Json) -> Json:
        return for_grammar(schema)
