"""A server that dies in mid-stream and comes back with another window."""

import pytest

from gateway_model import LocalGatewayChatModel, errors
from tests.support.fake_replies import Raw, Say, error
from tests.support.real_servers import llama_server, ollama
from tests.support.wires import WatchedServer, default_streams, default_ways

STARTERS = {
    "llamacpp": lambda window, port=None: llama_server(window=window, port=port),
    "ollama": lambda window, port=None: ollama(
        env={"OLLAMA_CONTEXT_LENGTH": str(window)}, port=port
    ),
}


@pytest.mark.live
@default_streams
@pytest.mark.parametrize("start", STARTERS.values(), ids=STARTERS)
def test_a_real_server_is_killed_and_restarted(way, start):
    with start(24_576) as first:
        model = LocalGatewayChatModel(model=first.model, base_url=first.url)
        with pytest.raises(errors.CutStreamError):
            way.ask(model, "[loop]", max_tokens=20_000, on_chunk=lambda chunk: first.kill())
        assert way.text
        assert model.profile["max_input_tokens"] == 24_576
    with pytest.raises(errors.UnreachableError):
        way.ask(model)
    with start(8_192, first.port):
        assert way.ask(model).text == "Hello from the scripted model."
        assert model.profile["max_input_tokens"] == 8_192


@default_ways
@pytest.mark.parametrize(
    "fault", [Raw(status=None, ending="reset"), error(503, "busy")], ids=["reset", "503"]
)
def test_a_passing_fault_does_not_hide_what_a_server_is(way, fault):
    with WatchedServer("ollama", window=16_384) as server:
        server.routes = dict.fromkeys(server._discovery(), fault)
        server.routes["/v1/chat/completions"] = server.default = fault
        model = way.model(server)
        with pytest.raises(errors.GatewayError):
            way.ask(model)
        server.routes, server.default = {}, Say("Back.")
        assert way.ask(model).response_metadata["server"] == "ollama"
        assert model.profile["max_input_tokens"] == 16_384


@default_ways
@pytest.mark.parametrize("seen_before", [True, False])
@pytest.mark.parametrize("fault", [Raw(status=None, ending="reset"), error(503, "busy")])
def test_failed_probes_do_not_make_ollama_a_generic_server(way, fault, seen_before, monkeypatch):
    monkeypatch.setattr("gateway_model.server.tracker._PROBING_SHARE", 1e9)
    with WatchedServer("ollama", window=16_384) as server:
        server.routes["/v1/chat/completions"] = {"choices": [{"message": {"content": "By /v1."}}]}
        model = server.chat_model() if seen_before else None
        server.routes |= dict.fromkeys(server._discovery(), fault)
        model = model or server.chat_model()
        assert way.ask(model).text == ("Hello." if seen_before else "By /v1.")
        server.routes = {}
        assert way.ask(model).response_metadata["server"] == "ollama"
        assert model.profile["max_input_tokens"] == 16_384
