"""Calls go through httpx clients, so mocks and instrumentation see them, and httpx2's work too."""

import gzip
import json

import httpx
import httpx2
import pytest
import respx
import vcr
from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from gateway_model import LocalGatewayChatModel, errors
from tests.support.fake_replies import JSON, SSE, Raw, Say, delta, error
from tests.support.wires import ENDING, default_ways, every_way, sse

MOCKED = {"choices": [{"message": {"content": "Mocked."}, "finish_reason": "stop"}]}
blocking_or_own_client = pytest.mark.parametrize(
    "way", ["invoke", "stream", "ainvoke-httpx", "astream-httpx"], indirect=True
)


def ask_mocked(way, server, **options):
    with respx.mock(**options) as mock:
        mock.post(path="/v1/chat/completions").respond(json=MOCKED)
        mock.route().respond(404)
        assert way.ask(way.model(server, provider="vllm")).text == "Mocked."
    assert server.requests == []


@blocking_or_own_client
def test_respx_answers_in_place_of_the_server(way, server):
    ask_mocked(way, server)


@default_ways
def test_respx_at_the_client_sees_async_calls_too(way, server):
    ask_mocked(way, server, using="httpx")


@every_way
def test_vcrpy_records_and_plays_back(way, server, tmp_path):
    server.reply(Say("Recorded."))
    for _ in range(2):
        with vcr.use_cassette(tmp_path / "chat.yaml"):
            assert way.ask(way.model(server)).text == "Recorded."
    assert len(server.chats) == 1


@blocking_or_own_client
def test_opentelemetrys_httpx_instrumentation_sees_the_call(way, server):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    HTTPXClientInstrumentor().instrument(tracer_provider=provider, skip_dep_check=True)
    try:
        way.ask(way.model(server))
    finally:
        HTTPXClientInstrumentor().uninstrument()
    assert "POST" in [span.name for span in exporter.get_finished_spans()]


@default_ways
def test_httpx2_clients_carry_calls_and_fail_in_our_terms(way, server):
    options = {"headers": {"x-via": "mine"}, "trust_env": False, "verify": False}
    async_client = httpx2.AsyncClient(**options)
    with httpx2.Client(**options) as client:
        clients = {"http_client": client, "http_async_client": async_client}
        model = server.chat_model(max_retries=0, **clients)
        assert way.ask(model).text == "Hello."
        for lost in (Raw(status=None, ending="close"), Raw(["{"], ending="reset")):
            server.reply(lost)
            with pytest.raises((errors.UnreachableError, errors.CutStreamError)):
                way.ask(model)
    way.runner.run(async_client.aclose())
    assert {request.headers["x-via"] for request in server.requests} == {"mine"}


@every_way
def test_a_compressed_reply_is_read(way, server):
    events = "".join([delta(content="Packed."), *ENDING])
    body, label = (events, SSE) if way.streams else (json.dumps(MOCKED), JSON)
    server.reply(Raw([gzip.compress(body.encode())], 200, label, {"content-encoding": "gzip"}))
    assert way.ask(way.model(server)).text == ("Packed." if way.streams else "Mocked.")


@every_way
def test_a_long_header_is_read(way, server):
    server.reply(sse(delta(content="Fine."), *ENDING, headers={"x-policy": "a" * 9_216}))
    assert way.ask(way.model(server, max_retries=0)).text == "Fine."


@default_ways
def test_one_models_cookie_is_not_sent_for_another(way, server):
    server.reply(error(400, "no", set_cookie="session=first"))
    with pytest.raises(errors.InvalidRequestError):
        way.ask(server.chat_model(api_key="first-key"))
    way.ask(server.chat_model(api_key="second-key"))
    assert not any("cookie" in request.headers for request in server.requests)


def test_a_guessed_port_gets_nothing_from_the_users_client(server, monkeypatch):
    monkeypatch.setenv("LOCAL_GATEWAY_PORTS", str(server.port))
    secrets = {"headers": {"x-key": "secret"}, "auth": ("me", "secret"), "cookies": {"a": "b"}}
    with httpx.Client(trust_env=False, **secrets) as client:
        assert LocalGatewayChatModel(model=server.model, http_client=client).invoke("hi").text
    sent = {name for request in server.requests for name in request.headers}
    assert not sent & {"x-key", "authorization", "cookie"}
