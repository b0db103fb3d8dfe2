"""For tests of the transport: every way onto the wire, and a server that sees connections."""

import asyncio
import functools
import operator
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import pytest

from gateway_model.request import retries
from tests.support import fake_server
from tests.support.fake_replies import SSE, Raw, delta, event

ENDING = [delta("stop"), event("[DONE]")]
PATIENCE = 20
"""Seconds to wait for something that should happen at once."""


def sse(*parts, **options):
    return Raw(parts, content_type=SSE, **options)


def total(chunks):
    return functools.reduce(operator.add, chunks)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.005)
    return condition()


class Verbatim(Raw):
    """A reply whose parts are all of its bytes, status line included."""


class WatchedServer(fake_server.FakeServer):
    """Also sends `Verbatim` replies, notes each chat's connection, and refuses tunnels."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._http.RequestHandlerClass = _Handler
        self.chat_ports = []

    async def left(self):
        """Wait for the client to hang up, and let its event loop run meanwhile."""
        return await asyncio.to_thread(self.client_left.wait, PATIENCE)


class _Handler(fake_server._Handler):
    def _answer(self, request):
        if request.path.endswith(fake_server.CHAT_ROUTES) and not request.only_renders:
            self.server.fake.chat_ports.append(self.client_address[1])
        return super()._answer(request)

    do_CONNECT = fake_server._Handler.do_POST

    def _send(self, reply):
        if isinstance(reply, Verbatim):
            for part in reply.parts:
                if isinstance(part, bytes):
                    self.wfile.write(part)
                else:
                    self._pause(part)
            reply = Raw(status=None, ending=reply.ending)
            if reply.ending == "clean":
                return
        super()._send(reply)


@dataclass
class Way:
    """One call style on one transport. Its async calls share an event loop."""

    style: str
    runner: asyncio.Runner
    clients: dict
    chunks: list = field(default_factory=list)
    """What the latest stream has yielded, even if it then failed."""

    @property
    def streams(self):
        return self.style.endswith("stream")

    @property
    def on_aiohttp(self):
        return self.style.startswith("a") and not self.clients

    def model(self, server, **settings):
        return server.chat_model(**{**self.clients, **settings})

    def ask(self, model, prompt="hi", *, on_chunk=lambda chunk: None, **kwargs):
        self.chunks = []
        started = getattr(model, self.style)(prompt, **kwargs)

        def take(chunk):
            self.chunks.append(chunk)
            on_chunk(chunk)

        async def take_all():
            async for chunk in started:
                take(chunk)

        if self.style == "invoke":
            return started
        if self.style == "ainvoke":
            return self.runner.run(started)
        if self.style == "astream":
            self.runner.run(take_all())
        else:
            for chunk in started:
                take(chunk)
        return total(self.chunks)

    @property
    def text(self):
        return "".join(chunk.text for chunk in self.chunks)


def _ways(*styles, transports=("", "-httpx")):
    names = [style + transport for style in styles for transport in transports]
    return pytest.mark.parametrize("way", names, indirect=True)


_STYLES = ("invoke", "ainvoke", "stream", "astream")
every_way = _ways(*_STYLES)
streaming_ways = _ways("stream", "astream")
default_ways = _ways(*_STYLES, transports=[""])
default_streams = _ways("stream", "astream", transports=[""])


@pytest.fixture
def way(request):
    style, _, own_clients = request.param.partition("-")
    options = {"trust_env": False, "verify": False, "follow_redirects": True}
    with asyncio.Runner() as runner, httpx.Client(**options) as client:
        async_client = httpx.AsyncClient(**options)
        clients = {"http_client": client, "http_async_client": async_client}
        yield Way(style, runner, clients if own_clients else {})
        runner.run(async_client.aclose())


@pytest.fixture
def server():
    with WatchedServer() as watched:
        yield watched


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """Each pause that a retry would have made. None is really made."""
    asked, choose = [], retries._pause
    monkeypatch.setattr(retries, "_pause", lambda state: asked.append(choose(state)) or 0)
    return asked


def run_program(code, server, *options):
    """Run code in a new interpreter, where `model` is on the server. Return what it printed."""
    prelude = (
        "import asyncio, os, sys\n"
        "from gateway_model import GatewayError, LocalGatewayChatModel\n"
        f"model = LocalGatewayChatModel(model={server.model!r}, base_url={server.url!r})\n"
    )
    done = subprocess.run(
        [sys.executable, *options, "-c", prelude + textwrap.dedent(code)],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout
