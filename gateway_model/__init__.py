"""Run deepagents on LM Studio, vLLM, Ollama or llama.cpp.

Names load on first use: deepagents imports this package for everyone in the environment, and a
program that needs only the chat model should not pay for deepagents.
"""

import logging
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gateway_model.agents.files.backend import FolderBackend
    from gateway_model.agents.middleware import GatewayMiddleware
    from gateway_model.agents.profiles.explain import ProfileExplanation, explain_profile
    from gateway_model.agents.profiles.strings import register_model_strings
    from gateway_model.chat_model import LocalGatewayChatModel
    from gateway_model.config import ConfigError
    from gateway_model.errors import (
        AuthenticationError,
        BadReplyError,
        CutStreamError,
        GatewayError,
        InvalidRequestError,
        NoAnswerError,
        NotFoundError,
        PermissionDeniedError,
        PromptTooLongError,
        RateLimitError,
        ServerError,
        TimedOutError,
        UnparsedOutputError,
        UnreachableError,
    )
    from gateway_model.lanes.callback import LaneTokenHandler
    from gateway_model.lanes.events import LaneEvent
    from gateway_model.lanes.identity import Lane
    from gateway_model.lanes.stream import AsyncLaneStream, LaneStream, astream_lanes, stream_lanes
    from gateway_model.profile_lookup import ProfileWarning
    from gateway_model.request.preview import Preview

_HOMES = {
    "AsyncLaneStream": "lanes.stream",
    "AuthenticationError": "errors",
    "BadReplyError": "errors",
    "ConfigError": "config",
    "CutStreamError": "errors",
    "FolderBackend": "agents.files.backend",
    "GatewayError": "errors",
    "GatewayMiddleware": "agents.middleware",
    "InvalidRequestError": "errors",
    "Lane": "lanes.identity",
    "LaneEvent": "lanes.events",
    "LaneStream": "lanes.stream",
    "LaneTokenHandler": "lanes.callback",
    "LocalGatewayChatModel": "chat_model",
    "NoAnswerError": "errors",
    "NotFoundError": "errors",
    "PermissionDeniedError": "errors",
    "Preview": "request.preview",
    "ProfileExplanation": "agents.profiles.explain",
    "ProfileWarning": "profile_lookup",
    "PromptTooLongError": "errors",
    "RateLimitError": "errors",
    "ServerError": "errors",
    "TimedOutError": "errors",
    "UnparsedOutputError": "errors",
    "UnreachableError": "errors",
    "astream_lanes": "lanes.stream",
    "explain_profile": "agents.profiles.explain",
    "register_model_strings": "agents.profiles.strings",
    "stream_lanes": "lanes.stream",
}

__all__ = [
    "AsyncLaneStream",
    "AuthenticationError",
    "BadReplyError",
    "ConfigError",
    "CutStreamError",
    "FolderBackend",
    "GatewayError",
    "GatewayMiddleware",
    "InvalidRequestError",
    "Lane",
    "LaneEvent",
    "LaneStream",
    "LaneTokenHandler",
    "LocalGatewayChatModel",
    "NoAnswerError",
    "NotFoundError",
    "PermissionDeniedError",
    "Preview",
    "ProfileExplanation",
    "ProfileWarning",
    "PromptTooLongError",
    "RateLimitError",
    "ServerError",
    "TimedOutError",
    "UnparsedOutputError",
    "UnreachableError",
    "astream_lanes",
    "explain_profile",
    "register_model_strings",
    "stream_lanes",
]

# Without this, Python prints warnings for a program that has not asked for a log.
logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
