"""Which window a real Ollama ends up with, and how many loads that takes."""

from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from gateway_model import LocalGatewayChatModel
from gateway_model.server import tracker as endpoint
from tests.support.real_servers import ollama

pytestmark = pytest.mark.live


def loaded_window(server):
    models = httpx.get(f"{server.url}/api/ps", trust_env=False).json()["models"]
    return models[0]["context_length"] if models else None


def check(server, *, window, loads, **settings):
    before, loaded = server.runner_loads(), loaded_window(server)
    model = LocalGatewayChatModel(**{"model": "scripted", "base_url": server.url, **settings})
    assert (server.runner_loads(), loaded_window(server)) == (before, loaded)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.invoke, ["[think]"] * 4))
    list(model.stream("[think]", temperature=0.1))
    LocalGatewayChatModel(**{"model": "scripted", "base_url": server.url, **settings}).invoke("hi")
    assert model.profile["max_input_tokens"] == loaded_window(server) == window
    assert server.runner_loads() - before == loads


def test_the_fallback_is_raised_with_one_reload():
    with ollama() as server:
        check(server, window=16_384, loads=2)


def test_the_fallback_is_raised_when_another_client_loaded_it():
    with ollama() as server:
        httpx.post(f"{server.url}/api/chat", json={"model": "scripted"}, trust_env=False)
        assert loaded_window(server) == 4_096
        check(server, window=16_384, loads=1)


@pytest.mark.parametrize("window", [2_048, 8_192, 32_768])
def test_the_servers_own_setting_stands(window):
    with ollama(env={"OLLAMA_CONTEXT_LENGTH": str(window)}) as server:
        check(server, window=window, loads=1)


def test_another_clients_4096_does_not_lower_the_servers_own_setting():
    with ollama(env={"OLLAMA_CONTEXT_LENGTH": "32768"}) as server:
        load = {"model": "scripted", "options": {"num_ctx": 4_096}}
        httpx.post(f"{server.url}/api/chat", json=load, trust_env=False)
        check(server, window=32_768, loads=1)


def test_a_restart_between_calls_with_another_setting_is_noticed(monkeypatch):
    monkeypatch.setattr(endpoint, "_FRESH_FOR", 0)
    with ollama(env={"OLLAMA_CONTEXT_LENGTH": "32768"}) as server:
        model = LocalGatewayChatModel(model="scripted", base_url=server.url)
        model.invoke("hi")
    with ollama(env={"OLLAMA_CONTEXT_LENGTH": "8192"}, port=server.port) as server:
        model.batch(["hi", "hi"], {"max_concurrency": 1})
        assert model.profile["max_input_tokens"] == loaded_window(server) == 8_192


def test_the_modelfiles_window_stands():
    with ollama() as server:
        name = server.create("small", "FROM scripted\nPARAMETER num_ctx 4096")
        check(server, window=4_096, loads=1, model=name)


def test_the_users_window_stands_up_to_the_trained_size():
    with ollama() as server:
        check(server, window=4_096, loads=1, context_window=4_096)
        check(server, window=6_144, loads=1, extra_body={"options": {"num_ctx": 6_144}})
        check(server, window=32_768, loads=1, context_window=100_000)
