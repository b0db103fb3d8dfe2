"""A silent server delays only the first model that is built for it."""

import asyncio
import threading

import pytest

from gateway_model import LocalGatewayChatModel
from gateway_model.server import discovery, silence, tracker
from gateway_model.server.tracker import ServerSpec, ServerTracker
from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.io import ASYNC
from tests.support.fake_replies import Raw
from tests.support.fake_server import FakeServer

BRIEF = 0.2


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr(silence, "_unanswered_since", {})
    monkeypatch.setattr(silence, "_SILENT_AFTER", 0.0)
    monkeypatch.setattr(tracker, "BRIEF_DISCOVERY_TIMEOUT", BRIEF)


@pytest.fixture
def waits(monkeypatch):
    """How long each construction was ready to wait."""
    seen, join = [], threading.Thread.join

    def noting(thread, timeout=None):
        if thread.name == "gateway-discovery":
            seen.append(timeout)
        join(thread, timeout)

    monkeypatch.setattr(threading.Thread, "join", noting)
    return seen


def test_the_wait_is_paid_once_and_again_after_an_answer(fake, waits):
    fake.routes["/v1/models"] = Raw([threading.Event()])
    for name in ("a", "b", "c"):
        fake.chat_model(model=name)
    assert waits == [BRIEF, tracker._GLANCE_TIMEOUT, tracker._GLANCE_TIMEOUT]
    fake.routes.clear()
    fake.chat_model().invoke("hi")
    fake.chat_model()
    assert waits[-1] == BRIEF


def test_a_silent_port_is_passed_over_for_the_next(fake, monkeypatch):
    monkeypatch.setattr(tracker, "BRIEF_DISCOVERY_TIMEOUT", 20)
    monkeypatch.setattr(discovery, "_GUESS_TIMEOUT", 0.5)
    fake.routes["/v1/models"] = Raw([threading.Event()])
    with FakeServer(window=8_192) as second:
        monkeypatch.setenv("LOCAL_GATEWAY_PORTS", f"{fake.port},{second.port}")
        models = [LocalGatewayChatModel(model=second.model) for _ in range(3)]
    assert [model.profile["max_input_tokens"] for model in models] == [8_192] * 3
    assert len(fake.requests) == 1


async def test_discovery_can_be_awaited(fake, monkeypatch):
    monkeypatch.setattr(tracker, "BRIEF_DISCOVERY_TIMEOUT", 20)
    answer, listing = threading.Event(), '{"data": [{"id": "m", "max_model_len": 8192}]}'
    fake.routes["/v1/models"] = Raw([answer, listing])
    known = ServerTracker(ServerSpec("m", None, fake.url, None, None))
    asyncio.get_running_loop().call_soon(answer.set)
    await known.discover(ASYNC, ClientSettings())
    assert (known.found, known.server.window) == (True, 8_192)


async def test_awaited_discovery_gives_up_quietly(fake):
    fake.routes["/v1/models"] = Raw([threading.Event()])
    known = ServerTracker(ServerSpec("m", None, fake.url, None, None))
    await known.discover(ASYNC, ClientSettings())
    assert not known.found
