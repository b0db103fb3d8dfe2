"""The wire side: adapters, model families and the reply decoder. No I/O, no LangChain.

These names are what an adapter of your own needs.
"""

from gateway_providers.adapters.base import Adapter
from gateway_providers.adapters.llamacpp import LlamaCppAdapter
from gateway_providers.adapters.lmstudio import LmStudioAdapter
from gateway_providers.adapters.ollama import OllamaAdapter
from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.adapters.vllm import VllmAdapter
from gateway_providers.failures import Failure
from gateway_providers.families import Family
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, ProbeReply, Probing
from gateway_providers.reply import CallFragment, Frame, Usage
from gateway_providers.request import ChatRequest, Image, OutputFormat, PastCall, Tool, Turn

__all__ = [
    "Adapter",
    "CallFragment",
    "ChatRequest",
    "Failure",
    "Family",
    "Frame",
    "Image",
    "LlamaCppAdapter",
    "LmStudioAdapter",
    "ModelInfo",
    "OllamaAdapter",
    "OpenAICompatibleAdapter",
    "OutputFormat",
    "PastCall",
    "Probe",
    "ProbeReply",
    "Probing",
    "Tool",
    "Turn",
    "Usage",
    "VllmAdapter",
]
