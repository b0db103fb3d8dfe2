"""Proxies from the environment. The `.invalid` name is only ever sent to the mock proxy."""

import base64
import os

import pytest

from gateway_model import LocalGatewayChatModel, errors
from gateway_model.transport import clients
from gateway_providers.address import parse_address
from tests.support.fake_replies import Raw
from tests.support.wires import WatchedServer, default_ways

REMOTE = "models.invalid:8000"


@pytest.fixture(autouse=True)
def proxy(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    clients._async_clients.clear()
    clients.proxy_for.cache_clear()
    with WatchedServer() as mock:
        mock.prefix = f"http://{REMOTE}"
        monkeypatch.setenv("ALL_PROXY", mock.url.replace("//", "//me:hunter2@"))
        yield mock


@default_ways
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_loopback_skips_the_proxy(way, server, proxy, host):
    assert way.ask(server.chat_model(base_url=f"{host}:{server.port}")).text == "Hello."
    assert proxy.requests == []


@default_ways
def test_another_host_is_reached_through_the_proxy(way, proxy):
    assert way.ask(proxy.chat_model(base_url=REMOTE)).text == "Hello."
    sent = proxy.chat_requests[0]
    assert sent.path == f"http://{REMOTE}/v1/chat/completions"
    assert (
        sent.headers["proxy-authorization"] == f"Basic {base64.b64encode(b'me:hunter2').decode()}"
    )


@default_ways
def test_a_refused_tunnel_names_the_proxy_and_shows_it_no_key(way, proxy):
    proxy.routes[REMOTE], proxy.prefix = Raw(status=407), ""
    model = proxy.chat_model(base_url=f"https://{REMOTE}", api_key="sk-private")
    with pytest.raises(errors.UnreachableError, match=r"proxy.*407") as caught:
        way.ask(model)
    assert "hunter2" not in str(caught.value)
    assert {request.path for request in proxy.requests} == {REMOTE}
    assert "sk-private" not in repr(proxy.requests)


@default_ways
@pytest.mark.parametrize("url", ["socks5://me:hunter2@{}", "ftp://me:hunter2@{}", "http://{}x"])
def test_a_proxy_that_cannot_be_used_is_named_and_not_gone_round(way, proxy, monkeypatch, url):
    monkeypatch.setenv("ALL_PROXY", url.format(f"127.0.0.1:{proxy.port}"))
    model = LocalGatewayChatModel(model="qwen3:8b", base_url=REMOTE)
    with pytest.raises(errors.InvalidRequestError, match=r"proxy.*NO_PROXY") as caught:
        way.ask(model)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "no_proxy",
    ["models.invalid", ".invalid", REMOTE, "*", "x, http://models.invalid", f"http://{REMOTE}/"],
)
def test_no_proxy_is_honoured(monkeypatch, no_proxy):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert clients.proxy_for(parse_address(REMOTE)[0]) is None
