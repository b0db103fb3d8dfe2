"""Docker Model Runner. Its Ollama routes are an imitation, so its OpenAI ones are used."""

import re
from collections.abc import Mapping, Sequence
from typing import ClassVar

from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.families import family_of
from gateway_providers.json_values import count, dig
from gateway_providers.model_info import ModelInfo
from gateway_providers.request import Json
from gateway_providers.schemas import for_grammar


class DockerAdapter(OpenAICompatibleAdapter):
    """Docker Model Runner, whose usual engine is llama-server."""

    name = "docker"
    title = "Docker Model Runner"
    owner = "docker"
    ports = (12434,)
    advice: ClassVar[Mapping[str, str]] = {
        "overflow": "Shorten the prompt, or run `docker model configure --context-size`.",
        "model_not_found": "Use a name that `docker model ls` shows, or `docker model pull` it.",
        "window": "Run `docker model configure --context-size {size} MODEL`.",
    }
    forces_calls_by = ("grammar",)
    renamed: ClassVar[Mapping[str, str]] = {}

    def read_model(self, row: Json) -> ModelInfo:
        return ModelInfo(
            row["id"],
            window=count(dig(row, "dmr", "context_window")) or None,
            family=family_of(row["id"], str(dig(row, "dmr", "architecture") or "")),
        )

    def match(self, model: str, listed: Sequence[ModelInfo]) -> ModelInfo | None:
        return next((info for info in listed if _short_name(info.id) == _short_name(model)), None)

    def write_schema(self, schema: Json) -> Json:
        return for_grammar(schema)


def _short_name(model: str) -> str:
    """Drop the default registry, organisation and tag."""
    name = re.sub(r"^(docker\.io/)?(ai/)?|:latest$", "", model.lower())
    return name.replace("huggingface.co/", "hf.co/")
