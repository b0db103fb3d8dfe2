"""llama-swap, Open WebUI, Docker Model Runner and mlx-lm, on replies shaped after their sources."""

import pytest
from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAuthenticationError,
    ModelInvalidRequestError,
    ModelPermissionDeniedError,
)

from gateway_model.server import tracker
from tests.support.fake_replies import Raw, Say, error, json_reply
from tests.support.fake_server import FakeServer

PAGE = Raw(["<!doctype html>"], content_type="text/html")


@pytest.fixture
def server():
    with FakeServer("openai-compatible") as fake:
        yield fake


def test_a_version_route_does_not_make_an_ollama(server):
    server.routes["/api/version"] = {"version": "1.0"}
    assert server.chat_model().invoke("hi").response_metadata["server"] == "openai-compatible"


def test_llama_swap_tells_the_window_once_it_has_started_the_model(server, monkeypatch):
    monkeypatch.setattr(tracker, "_FRESH_FOR", 0)
    row = {"id": "big", "owned_by": "llama-swap", "meta": {"llamaswap": {"aliases": ["qwen3:8b"]}}}
    running = []
    server.routes |= {
        "/api/version": {"version": "v180", "commit": "abc"},
        "/v1/models": {"data": [row]},
        "/running": {"running": running},
        "/upstream/big/props": {"default_generation_settings": {"n_ctx": 8_192}},
    }
    model = server.chat_model()
    assert not any("upstream" in request.path for request in server.requests)
    server.reply(lambda _: running.append({"model": "big", "state": "ready"}) or Say("Hi."))
    assert model.invoke("hi").response_metadata["server"] == "llama-swap"
    running.clear()
    model.invoke("hi")
    assert model.profile["max_input_tokens"] == 8_192


@pytest.mark.parametrize("typed", ["", "/api", "/api/chat/completions"])
def test_open_webui_at_its_usual_urls(server, typed):
    server.routes |= dict.fromkeys(("/v1/models", "/api/tags", "/v1/chat/completions"), PAGE)
    server.routes |= {
        "/api/version": {"version": "0.11.3"},
        "/api/models": {"data": [{"id": server.model}]},
        "/api/chat/completions": Say("Hi."),
    }
    assert server.chat_model(base_url=server.url + typed).invoke("hi").text == "Hi."
    server.routes |= dict.fromkeys(("/api/models", "/api/chat/completions"), error(401, "No."))
    with pytest.raises(ModelAuthenticationError, match="Open WebUI's account settings"):
        server.chat_model(base_url=server.url + typed).invoke("hi")


@pytest.fixture
def docker(server):
    row = {
        "id": "docker.io/ai/qwen3:latest",
        "owned_by": "docker",
        "dmr": {"context_window": 16_384},
    }
    server.routes |= {
        "/api/version": {"version": "0.1.0"},
        "/api/tags": {"models": [{"name": row["id"]}]},
        "/v1/models": {"data": [row]},
    }
    return server


@pytest.mark.parametrize("prefix", ["", "/engines", "/engines/llama.cpp"])
@pytest.mark.parametrize("name", ["qwen3", "ai/qwen3", "docker.io/ai/qwen3:latest"])
def test_docker_model_runner_at_its_usual_urls(docker, prefix, name):
    docker.prefix = prefix
    model = docker.chat_model(model=name, base_url=f"{docker.url}{prefix}/v1")
    assert model.profile["max_input_tokens"] == 16_384
    assert model.invoke("hi").response_metadata["server"] == "docker"


def test_an_overflow_corrects_a_listed_window_for_good(docker, monkeypatch):
    monkeypatch.setattr(tracker, "_FRESH_FOR", 0)
    docker.reply(error(400, "request exceeds the available context size (4096 tokens)"))
    model = docker.chat_model(model="ai/qwen3")
    with pytest.raises(ContextOverflowError):
        model.invoke("hi")
    model.invoke("hi")
    assert model.profile["max_input_tokens"] == 4_096


def test_mlx_gets_a_cap_in_place_of_its_own_512(server):
    row = {"id": server.model, "object": "model", "created": 1}
    server.routes |= {"/v1/models": {"data": [row]}, "/health": {"status": "ok"}}
    model = server.chat_model(context_window=16_384)
    model.invoke("hi")
    model.invoke("hi", max_tokens=7)
    assert [chat["max_tokens"] for chat in server.chats] == [16_384, 7]
    server.default = json_reply({"error": "Model type qwen9 not supported."}, 404)
    with pytest.raises(ModelInvalidRequestError, match="qwen9") as raised:
        model.invoke("hi")
    assert "base_url" not in str(raised.value)


def test_tgi_is_asked_again_without_a_cap_that_leaves_no_room(server):
    said = "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 2048. Given: 1244"
    server.reply(json_reply({"error": said, "error_type": "validation"}, 422))
    assert server.chat_model(max_tokens=1_000).invoke("hi").text == "Hello."
    assert ["max_tokens" in chat for chat in server.chats] == [True, False]


def test_ollamas_bare_403_is_put_down_to_the_host_header(server):
    routes = ("/v1/models", "/api/version", "/v1/chat/completions")
    server.routes |= dict.fromkeys(routes, Raw(status=403))
    with pytest.raises(ModelPermissionDeniedError, match="Host header"):
        server.chat_model().invoke("hi")
