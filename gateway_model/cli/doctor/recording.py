"""Keeps each HTTP exchange, and writes it without secrets in the form that the tests replay."""

import base64
import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import httpx
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.exceptions import ModelError

from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.errors import redact
from gateway_model.server.discovery import Prober
from gateway_model.transport.aiohttp_transport import AiohttpTransport
from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.clients import _trust, proxy_for
from gateway_model.transport.io import ASYNC
from gateway_providers.address import Address
from gateway_providers.failures import Failure
from gateway_providers.probes import Probe, Probing

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential", re.IGNORECASE)
_VERSIONS = {
    "ollama": ("/api/version", "version"),
    "vllm": ("/version", "version"),
    "llamacpp": ("/props", "build_info"),
}


@dataclass
class _Exchange:
    request: httpx.Request
    response: httpx.Response
    tools: list[Any]
    body: bytearray = field(default_factory=bytearray)


class _Tee(httpx.AsyncByteStream):
    def __init__(self, exchange: _Exchange) -> None:
        self._exchange = exchange

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for data in cast("AsyncIterable[bytes]", self._exchange.response.stream):
            self._exchange.body += data
            yield data

    async def aclose(self) -> None:
        await self._exchange.response.aclose()


class Recorder(httpx.AsyncBaseTransport, AsyncCallbackHandler):
    """Wraps the usual transport. As a callback it learns the tools, which a prompt may hide."""

    def __init__(self, model: LocalGatewayChatModel, secrets: Iterable[str]) -> None:
        self._client_settings: ClientSettings = model._client_settings()
        self._client_settings.async_client = client = httpx.AsyncClient(transport=self)
        self._secrets = {*secrets, *_secrets_in(model.extra_body or {})}
        self._exchanges: list[_Exchange] = []
        self._tools: list[Any] = []
        self._version: str | None = None
        self.model = model.model_copy(update={"http_async_client": client, "callbacks": [self]})
        """The model whose exchanges are kept."""

    async def on_chat_model_start(self, *_: Any, **details: Any) -> None:
        self._tools = details["invocation_params"].get("tools") or []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, tools = request.url, self._tools
        origin = Address(url.scheme, url.host, url.port or (443 if url.scheme == "https" else 80))
        transport = AiohttpTransport(
            _trust(origin, self._client_settings.ca_bundle), proxy_for(origin)
        )
        response = await transport.handle_async_request(request)
        self._exchanges.append(exchange := _Exchange(request, response, tools))
        return httpx.Response(response.status_code, headers=response.headers, stream=_Tee(exchange))

    async def ask_version(self) -> None:
        """Learn the server's version, if it tells."""
        server = self.model.server

        def probing(route: str, key: str) -> Probing[Any]:
            return (yield Probe(route)).body.get(key)

        if known := _VERSIONS.get(server.adapter.name):
            try:
                prober = Prober(ASYNC, self._client_settings, server.address)
                self._version = await prober.run(probing(*known))
            except Failure:
                self._version = None

    def save(self, folder: Path) -> int:
        """Write one file for each exchange, and return how many."""
        secrets = {*self._secrets, *self._credentials()}
        for number, exchange in enumerate(self._exchanges, 1):
            recording = _scrubbed(self._describe(exchange), secrets)
            request = recording["request"]
            if request and request.get("messages") and "chat" in recording["endpoint"]:
                recording["expect"] = _expectation(recording)
            route = re.sub(r"\W+", "_", recording["endpoint"].rpartition("/")[2])
            streamed = ".stream" if request and request.get("stream") else ""
            text = json.dumps(recording, indent=1) + "\n"
            (folder / f"{number:03}_{route}{streamed}.json").write_text(text, encoding="utf-8")
        return len(self._exchanges)

    def _credentials(self) -> Iterator[str]:
        """Yield what went out in a header or a query, in each form that a server could echo."""
        address = self.model.server.address
        private = {"authorization", *map(str.lower, self._client_settings.headers)}
        yield from httpx.QueryParams(address.query).values()
        for exchange in self._exchanges:
            for value in filter(None, map(exchange.request.headers.get, private)):
                yield from (value, value.rpartition(" ")[2])
        if address.credentials:
            yield from address.credentials
            yield base64.b64encode(":".join(address.credentials).encode()).decode()

    def _describe(self, exchange: _Exchange) -> dict[str, Any]:
        server, sent = self.model.server, exchange.request
        request = json.loads(sent.content) if sent.content else None
        emulated = request and request.get("messages") and not request.get("tools")
        return {
            "server": server.adapter.name,
            "version": self._version,
            "endpoint": sent.url.path.removeprefix(server.address.prefix),
            "request": request,
            **({"tools": exchange.tools} if emulated and exchange.tools else {}),
            "status": exchange.response.status_code,
            "content_type": exchange.response.headers.get("content-type", ""),
            "body": exchange.body.decode(errors="replace"),
        }


def _secrets_in(body: Mapping[str, Any]) -> Iterator[str]:
    for name, value in body.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value


def _scrubbed(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _scrubbed(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_scrubbed(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    # Go and PHP escape more of a JSON string than Python does.
    escapes = ({"&": r"\u0026", "<": r"\u003c", ">": r"\u003e"}, {"/": r"\/"})
    echoes = {secret.translate(str.maketrans(table)) for secret in secrets for table in escapes}
    text = redact(value, secrets | echoes)
    home = Path.home()
    return text.replace(f"{home}/", "~/") if home.name else text


def _expectation(recording: dict[str, Any]) -> dict[str, Any]:
    """Return what this release makes of a recorded reply, taken by itself."""
    request = recording["request"]

    def answer(sent: httpx.Request) -> httpx.Response:
        if not sent.url.path.endswith(("/api/chat", "/chat/completions")):
            return httpx.Response(404)
        headers = {"content-type": recording["content_type"]}
        return httpx.Response(recording["status"], headers=headers, text=recording["body"])

    model = LocalGatewayChatModel(
        model=request["model"],
        provider=recording["server"],
        base_url="http://127.0.0.1:1",
        max_retries=0,
        http_client=httpx.Client(transport=httpx.MockTransport(answer)),
    )
    options: dict[str, Any] = {}
    if tools := request.get("tools") or recording.get("tools"):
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
