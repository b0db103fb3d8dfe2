"""The doctor's `--save`: each exchange, with what the tests need to replay it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import httpx
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.exceptions import ModelError

from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.server.discovery import Prober
from gateway_model.telemetry import recording
from gateway_model.transport.incoming import Incoming
from gateway_model.transport.io import ASYNC
from gateway_providers.adapters.base import Adapter
from gateway_providers.failures import Failure
from gateway_providers.probes import Probe, Probing


class Recorder(AsyncCallbackHandler):
    """Keeps this context's exchanges until `save`. A callback, as a prompt may hide the tools."""

    def __init__(self, model: LocalGatewayChatModel, secrets: Iterable[str]) -> None:
        self._secrets = set(secrets)
        self._exchanges: list[tuple[Incoming, list[Any]]] = []
        self._tools: list[Any] = []
        self._version: str | None = None
        self.model = model.model_copy(update={"callbacks": [self]})
        """The model to ask."""
        self._listening = recording.listener.set(self._keep)

    async def on_chat_model_start(self, *_: Any, **details: Any) -> None:
        self._tools = details["invocation_params"].get("tools") or []

    def _keep(self, incoming: Incoming) -> None:
        self._exchanges.append((incoming, self._tools))

    async def ask_version(self) -> None:
        """Learn the server's version, if it tells."""
        server = self.model.server

        def probing(route: str, key: str) -> Probing[Any]:
            return (yield Probe(route)).body.get(key)

        if known := server.adapter.version_route:
            try:
                prober = Prober(ASYNC, self.model._client_settings(), server.address)
                self._version = await prober.run(probing(*known))
            except Failure:
                self._version = None

    def save(self, folder: Path) -> int:
        """Stop listening, write one file for each exchange, and return how many."""
        recording.listener.reset(self._listening)
        server = {"server": self.model.server.adapter.name, "version": self._version}
        for number, (incoming, tools) in enumerate(self._exchanges, 1):
            exchange = recording.describe(incoming, self._secrets, **server, tools=tools)
            request = exchange["request"] or {}
            is_chat = _asks_for_reply(self.model.server.adapter, exchange)
            if request.get("tools") or not (is_chat and tools):
                del exchange["tools"]
            if is_chat:
                exchange["expect"] = _expectation(exchange)
            recording.save(exchange, folder, f"{number:03}")
        return len(self._exchanges)


def _asks_for_reply(adapter: Adapter, exchange: dict[str, Any]) -> bool:
    """Tell a chat from a request on its route that only loads the model or renders a prompt."""
    request = exchange["request"] or {}
    if exchange["endpoint"] != adapter.chat_route or not request.get("messages"):
        return False
    rendering = next(adapter.render_prompt(request), None)
    return rendering is None or (rendering.route, rendering.body) != (adapter.chat_route, request)


def _expectation(exchange: dict[str, Any]) -> dict[str, Any]:
    """Return what this release makes of a recorded reply, taken by itself."""
    request = exchange["request"]

    def answer(sent: httpx.Request) -> httpx.Response:
        if not sent.url.path.endswith(("/api/chat", "/chat/completions")):
            return httpx.Response(404)
        headers = {"content-type": exchange["content_type"]}
        return httpx.Response(exchange["status"], headers=headers, text=exchange["body"])

    model = LocalGatewayChatModel(
        model=request["model"],
        provider=exchange["server"],
        base_url="http://127.0.0.1:1",
        max_retries=0,
        http_client=httpx.Client(transport=httpx.MockTransport(answer)),
    )
    options: dict[str, Any] = {}
    if tools := request.get("tools") or exchange.get("tools"):
        options["tools"] = tools
    elif request.get("response_format") or request.get("format"):
        options["response_format"] = {"type": "json_object"}
    try:
        message = model.invoke("Go on.", **options)
    except ModelError as error:
        kinds = (kind for kind in type(error).__mro__ if kind.__module__ == ModelError.__module__)
        return {"error": next(kinds).__name__}
    return {
        "text": message.text,
        "reasoning": message.additional_kwargs.get("reasoning_content", ""),
        "tool_calls": [{"name": call["name"], "args": call["args"]} for call in message.tool_calls],
        "invalid_tool_calls": len(message.invalid_tool_calls),
        "finish_reason": message.response_metadata["finish_reason"],
    }
