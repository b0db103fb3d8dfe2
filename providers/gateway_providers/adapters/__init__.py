"""The built-in adapters, and the recognition of a server by its replies."""

from gateway_providers.adapters.base import Adapter
from gateway_providers.adapters.llamacpp import LlamaCppAdapter
from gateway_providers.adapters.lmstudio import LmStudioAdapter
from gateway_providers.adapters.ollama import OllamaAdapter
from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.adapters.vllm import VllmAdapter
from gateway_providers.probes import Probing

GENERIC = OpenAICompatibleAdapter()

# llama-server comes before Ollama: for a year it offered some of Ollama's routes too.
ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter
    for adapter in (VllmAdapter(), LlamaCppAdapter(), OllamaAdapter(), LmStudioAdapter(), GENERIC)
}


def recognise() -> Probing[Adapter]:
    """Return the adapter for whatever answers the probes."""
    for adapter in ADAPTERS.values():
        if (yield from adapter.recognise()):
            return adapter
    return GENERIC
