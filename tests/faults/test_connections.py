"""Connections that are refused, reset, stale or reused, and HTTP that is odd or broken."""

import json
import socket
from functools import cache

import pytest

from gateway_model import LocalGatewayChatModel, errors
from gateway_model.request import http_reply as exchange
from gateway_model.transport import clients
from tests.support.fake_replies import Raw, Say, delta, error
from tests.support.wires import ENDING, Verbatim, WatchedServer, every_way, sse


def whole(text, head=b"HTTP/1.1 200 OK\r\n"):
    body = json.dumps({"choices": [{"message": {"content": text}, "finish_reason": "stop"}]})
    return head + b"content-length: %d\r\n\r\n%s" % (len(body), body.encode())


@every_way
def test_a_refused_connection_names_the_server_and_model(way, pauses):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        model = LocalGatewayChatModel(model="qwen3:8b", base_url=url, **way.clients)
        with pytest.raises(errors.UnreachableError, match=rf"'qwen3:8b'.*{url}.*is running"):
            way.ask(model)
    assert 0.25 <= pauses[0] <= 0.5 <= pauses[1] <= 0.75


@every_way
@pytest.mark.parametrize("ending", ["reset", "close"])
@pytest.mark.parametrize("status", [None, 200], ids=["before-head", "after-head"])
def test_a_lost_connection_is_tried_again_up_to_max_retries(way, server, status, ending):
    lost = Raw(status=status, ending=ending)
    model = way.model(server.reply(lost, lost, Say("Third."), lost, lost, lost))
    assert way.ask(model).text == "Third."
    with pytest.raises(errors.UnreachableError):
        way.ask(model)
    assert len(server.chats) == 6


@every_way
def test_a_gateway_that_hangs_up_on_other_routes_still_chats(way, server):
    server.routes["/v1/models"] = Raw(status=None, ending="close")
    assert way.ask(way.model(server, max_retries=0)).text == "Hello."


@every_way
def test_without_retries_nothing_is_sent_twice(way, server):
    model = way.model(server.reply(Say("One."), Raw(status=None, ending="close")), max_retries=0)
    way.ask(model)
    with pytest.raises(errors.UnreachableError):
        way.ask(model)
    assert len(server.chats) == 2


@every_way
def test_a_connection_that_the_server_closed_while_idle_is_replaced(way, server):
    model = way.model(server)
    way.ask(model)
    server.drop_connections()
    assert way.ask(model).text == "Hello."
    assert len(set(server.chat_ports)) == len(server.chats) == 2


def test_a_long_idle_connection_is_not_trusted(server, monkeypatch):
    """A firewall forgets one without telling either end, and a request on it would hang."""
    monkeypatch.setattr(clients._LIMITS, "keepalive_expiry", 0)
    monkeypatch.setattr(clients, "_blocking_client", cache(clients._blocking_client.__wrapped__))
    model = server.chat_model()
    model.batch(["a", "b"], {"max_concurrency": 1})
    assert len(set(server.chat_ports)) == 2


@every_way
@pytest.mark.parametrize("provider", ["vllm", "ollama"])
def test_calls_and_retries_share_one_connection(way, provider, monkeypatch):
    monkeypatch.setattr(exchange, "_LINGER", 20)
    with WatchedServer(provider) as server:
        model = way.model(server.reply(Say("One."), error(503, "busy")))
        assert [way.ask(model).text for _ in range(3)] == ["One.", "Hello.", "Hello."]
        assert len(set(server.chat_ports)) == 1


@every_way
def test_a_body_that_stays_open_after_its_ending_is_left(way, server):
    server.reply(sse(delta(content="Done."), *ENDING, ending="hang"))
    assert way.ask(way.model(server)).text == "Done."
    assert way.runner.run(server.left())


@every_way
@pytest.mark.parametrize("interim", [b"100 Continue", b"102 Processing", b"103 Early Hints"])
def test_an_interim_reply_never_shifts_answers_to_the_next_call(way, server, interim):
    early = b"HTTP/1.1 %s\r\n\r\n" % interim
    model = way.model(server.reply(Verbatim([early, early, 0.02, whole("Mine.")])))
    assert [way.ask(model).text, way.ask(model).text] == ["Mine.", "Hello."]


@every_way
@pytest.mark.parametrize(
    "head",
    [
        b"HTTP/1.0 200 OK\r\n",
        b"HTTP/1.1 200 \r\n",
        b"HTTP/1.1 200 OK\r\nx-place: Z\xfcrich\r\n",
        b"HTTP/1.1 200 OK\r\nconnection: close\r\n",
    ],
)
def test_an_unusual_head_is_read(way, server, head):
    server.reply(Verbatim([whole("Fine.", head)], ending="close"))
    assert way.ask(way.model(server, max_retries=0)).text == "Fine."


@every_way
def test_a_localised_status_line_is_read(way, server):
    server.default = Verbatim([whole("Fine.", b"HTTP/1.1 200 Tr\xe8s bien\r\n")], ending="close")
    assert way.ask(way.model(server)).text == "Fine."


CHUNKED = b"HTTP/1.1 200 OK\r\ncontent-type: %s\r\ntransfer-encoding: chunked\r\n\r\n"
BROKEN = {
    "another-protocol": [b"SSH-2.0-OpenSSH_9.6\r\n\r\n"],
    "short-body": [whole("Cut.")[:-5]],
    "bad-chunk": [CHUNKED % b"application/json", 0.02, b"1\r\n{\r\nzz\r\n"],
    "bad-chunk-in-stream": [CHUNKED % b"text/event-stream", 0.02, b"1\r\n:\r\nzz\r\n"],
    "endless-header": [b"HTTP/1.1 200 OK\r\nx: " + b"a" * 200_000],
}


@every_way
@pytest.mark.parametrize("parts", BROKEN.values(), ids=BROKEN)
def test_broken_http_is_a_broken_connection(way, server, parts):
    model = way.model(server.reply(Verbatim(parts, ending="close")), max_retries=0)
    hasty, expected = model, (errors.UnreachableError, errors.CutStreamError)
    if way.on_aiohttp and b"zz" in parts[-1]:
        # aiohttp 3.14 does not tell a body's reader of a bad chunk size, so it looks like silence.
        hasty, expected = (
            model.model_copy(update={"timeout": 0.3}),
            (*expected, errors.TimedOutError),
        )
    with pytest.raises(expected):
        way.ask(hasty)
    assert way.ask(model).text == "Hello."
