"""The model under examination: the checks' ways to ask it, each with a cap on tokens and time."""

import asyncio
from typing import Any, cast

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, UsageMetadata
from langchain_core.messages.ai import add_ai_message_chunks

from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.cli.doctor.tasks.runner import MAX_SECONDS, TaskRun
from gateway_providers.model_info import ModelInfo

MAX_TOKENS = 1_024
SHORT_REPLY = 96

_GENERAL_ADVICE = {
    "remote": "Use a model that this machine runs.",
    "template": "Give the server the model's own chat template.",
    "window": "Use a deployment with a window of {size} or more, and pass context_window.",
    "native_tools": "Turn on tool calling for this model at the gateway.",
    "thinking_off": "Put the gateway's own switch in extra_body, or pass reasoning_budget=512.",
    "structured": 'Pass method="function_calling" to with_structured_output.',
    "usage": "Have the server, and any proxy, honour stream_options.include_usage.",
    "cache": "Have the router keep each X-Session-ID on one replica, or set affinity_header to "
    "the header that it reads.",
    "speed": "Use a smaller model, or a less busy server.",
}


class Examination:
    """The user's model, and what earlier checks saw that later ones build on."""

    def __init__(self, model: LocalGatewayChatModel) -> None:
        self.given = model
        self.greeting = AIMessage("")
        self.agent_run: TaskRun | None = None

    @property
    def info(self) -> ModelInfo:
        return self.given.server.info

    @property
    def window(self) -> int:
        return self.given.server.window

    @property
    def reply_cap(self) -> int:
        """The most tokens in one reply, which leaves the prompt its room."""
        return min(self.given.max_tokens or MAX_TOKENS, MAX_TOKENS, self.window // 8 + 1)

    @property
    def model(self) -> LocalGatewayChatModel:
        return self.given.model_copy(update={"max_tokens": self.reply_cap})

    def advice(self, topic: str) -> str:
        """Return what to change on this kind of server."""
        return self.given.server.adapter.advice.get(topic) or _GENERAL_ADVICE[topic]

    async def ask(self, prompt: LanguageModelInput, tokens: int, **options: Any) -> AIMessage:
        """Stream one reply as the server gives it: asking again would blur what is measured."""
        plainly = {"reasoning": False, "reasoning_budget": None, "max_reasks": 0}
        options = plainly | options | {"max_tokens": min(tokens, self.reply_cap)}
        async with asyncio.timeout(MAX_SECONDS):
            chunks = [chunk async for chunk in self.given.astream(prompt, **options)]
        return add_ai_message_chunks(*chunks)


def usage_of(reply: AIMessage) -> UsageMetadata:
    """Our replies always have usage, if only an estimate."""
    return cast("UsageMetadata", reply.usage_metadata)


def is_estimated(reply: AIMessage, count: str) -> bool:
    return count in reply.response_metadata.get("estimated_usage", ())


def is_cut(reply: AIMessage) -> bool:
    return reply.response_metadata.get("finish_reason") == "length"
