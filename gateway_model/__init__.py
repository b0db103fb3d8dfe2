"""Run deepagents on LM Studio, vLLM, Ollama or llama.cpp.

Names load on first use: deepagents imports this package for everyone in the environment, and a
program that needs only the chat model should not pay for deepagents.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway_model.agents.middleware import GatewayMiddleware
    from gateway_model.agents.profiles.explain import ProfileExplanation, explain_profile
    from gateway_model.agents.profiles.registration import ProfileWarning
    from gateway_model.chat_model import LocalGatewayChatModel
    from gateway_model.config import ConfigError
    from gateway_model.errors import GatewayError
    from gateway_model.lanes.callback import LaneTokenHandler
    from gateway_model.lanes.events import LaneEvent
    from gateway_model.lanes.identity import Lane
    from gateway_model.lanes.stream import AsyncLaneStream, LaneStream, astream_lanes, stream_lanes

_HOMES = {
    "AsyncLaneStream": "lanes.stream",
    "ConfigError": "config",
    "GatewayError": "errors",
    "GatewayMiddleware": "agents.middleware",
    "Lane": "lanes.identity",
    "LaneEvent": "lanes.events",
    "LaneStream": "lanes.stream",
    "LaneTokenHandler": "lanes.callback",
    "LocalGatewayChatModel": "chat_model",
    "ProfileExplanation": "agents.profiles.explain",
    "ProfileWarning": "agents.profiles.registration",
    "astream_lanes": "lanes.stream",
    "explain_profile": "agents.profiles.explain",
    "stream_lanes": "lanes.stream",
}

__all__ = [
    "AsyncLaneStream",
    "ConfigError",
    "GatewayError",
    "GatewayMiddleware",
    "Lane",
    "LaneEvent",
    "LaneStream",
    "LaneTokenHandler",
    "LocalGatewayChatModel",
    "ProfileExplanation",
    "ProfileWarning",
    "astream_lanes",
    "explain_profile",
    "stream_lanes",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
