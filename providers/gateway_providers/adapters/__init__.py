"""The built-in adapters, and the recognition of a server by its replies."""

from collections.abc import Mapping
from typing import Any

from gateway_providers.adapters.base import Adapter
from gateway_providers.adapters.docker import DockerAdapter
from gateway_providers.adapters.llama_swap import LlamaSwapAdapter
from gateway_providers.adapters.llamacpp import LlamaCppAdapter
from gateway_providers.adapters.lmstudio import LmStudioAdapter
from gateway_providers.adapters.mlx import MlxAdapter
from gateway_providers.adapters.ollama import OllamaAdapter
from gateway_providers.adapters.open_webui import OpenWebUiAdapter
from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.adapters.vllm import VllmAdapter
from gateway_providers.probes import Probing

GENERIC = OpenAICompatibleAdapter()

# Those that name themselves come before Ollama, whose routes several of them imitate.
ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter
    for adapter in (
        VllmAdapter(),
        LlamaCppAdapter(),
        LlamaSwapAdapter(),
        DockerAdapter(),
        OllamaAdapter(),
        LmStudioAdapter(),
        OpenWebUiAdapter(),
        MlxAdapter(),
        GENERIC,
    )
}


def recognise() -> Probing[Adapter]:
    """Return the adapter for whatever answers the probes."""
    for adapter in ADAPTERS.values():
        if (yield from adapter.recognise()):
            return adapter
    return GENERIC


def window_in(extra_body: Mapping[str, Any]) -> int | None:
    """Return the window that the user's own request fields ask for, on any kind of server."""
    return next(filter(None, (each.window_in(extra_body) for each in ADAPTERS.values())), None)
