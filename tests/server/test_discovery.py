"""Finding the server, recognising it, and knowing its window."""

import threading

import pytest
from langchain_core.exceptions import (
    ContextOverflowError,
    ModelAuthenticationError,
    ModelConnectionError,
    ModelNotFoundError,
)

from gateway_model import LocalGatewayChatModel
from gateway_model.server import tracker as endpoint
from tests.support.fake_replies import Raw, Say, error, json_reply
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.recordings import RECORDINGS, load
from tests.support.styles import every_style


def only_ports(monkeypatch, *servers):
    monkeypatch.setenv("LOCAL_GATEWAY_PORTS", ",".join(str(server.port) for server in servers))


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("typed", ["{}/llm", "{}/llm/v1/", "{}/llm/v1/chat/completions"])
def test_each_server_is_recognised_behind_a_prefix(provider, typed):
    with FakeServer(provider, window=12_288) as server:
        server.prefix = "/llm"
        model = server.chat_model(base_url=typed.format(f"127.0.0.1:{server.port}"))
        assert not server.chats
        window = 32_768 if provider == "openai-compatible" else 12_288
        assert model.profile["max_input_tokens"] == window
        assert model.invoke("hi").response_metadata["server"] == provider


@pytest.mark.parametrize(
    ("folder", "names", "provider", "window", "tools"),
    [
        ("vllm", "models", "vllm", 32_768, None),
        ("llama-server", "models props", "llamacpp", 32_768, True),
        ("llama-server", "models props_no_tools", "llamacpp", 2_048, False),
        ("ollama", "version tags ps show", "ollama", 16_384, True),
    ],
)
def test_recorded_discovery_replies(folder, names, provider, window, tools):
    with FakeServer("openai-compatible") as server:
        for name in names.split():
            recording = load(RECORDINGS / folder / f"{name}.json")
            server.routes[recording["endpoint"]] = Raw([recording["body"]])
        found = server.chat_model(model="scripted").server
    assert (found.adapter.name, found.window, found.info.tools) == (provider, window, tools)


@pytest.mark.parametrize(
    ("provider", "prefix", "typed"),
    [("lmstudio", "", "/api/v1"), ("vllm", "/api", "/api"), ("ollama", "", "/api")],
)
def test_an_ambiguous_api_path_is_settled_by_asking(provider, prefix, typed):
    with FakeServer(provider) as server:
        server.prefix = prefix
        message = server.chat_model(base_url=server.url + typed).invoke("hi")
        assert message.response_metadata["base_url"] == server.url + prefix


def test_ports_are_tried_until_one_has_the_model(monkeypatch):
    with FakeServer("ollama", "other") as wrong, FakeServer("lmstudio") as right:
        only_ports(monkeypatch, wrong, right)
        message = LocalGatewayChatModel(model="qwen3:8b").invoke("hi")
        assert message.response_metadata["base_url"] == right.url
        with pytest.raises(ModelNotFoundError, match=rf"qwen3:8b \(at {right.url}\)"):
            LocalGatewayChatModel(model="qwen3:8").invoke("hi")


@every_style
@pytest.mark.parametrize(
    "settings", [{}, {"provider": "vllm"}, {"base_url": "bob:s3cret@127.0.0.1?key=s3cret"}]
)
def test_no_secret_goes_to_a_guessed_port(monkeypatch, caplog, fake, ask, settings):
    with FakeServer("ollama", "other") as wrong:
        only_ports(monkeypatch, *([fake] if "provider" in settings else [wrong, fake]))
        secrets = {"api_key": "s3cret", "default_headers": {"X-Team": "s3cret"}}
        model = LocalGatewayChatModel(model=fake.model, **secrets, **settings)
        assert ask(model.bind(extra_headers={"X-Call": "s3cret"}), "hi").text == "Hello."
        model.get_num_tokens("hi")
    for request in (*wrong.requests, *fake.requests):
        assert "s3cret" not in f"{request.path} {request.headers}"
        assert "authorization" not in request.headers
    assert f'Pass base_url="{fake.url}"' in caplog.text


def test_a_guessed_server_that_wants_the_key_is_to_be_named(monkeypatch, fake):
    only_ports(monkeypatch, fake)
    fake.reply(error(401, "Unauthorized"))
    with pytest.raises(ModelAuthenticationError, match=f'base_url="{fake.url}"'):
        LocalGatewayChatModel(model=fake.model, api_key="k3y").invoke("hi")
    monkeypatch.setenv("LOCAL_GATEWAY_BASE_URL", fake.url)
    LocalGatewayChatModel(model=fake.model, api_key="k3y").invoke("hi")
    assert fake.chat_requests[-1].headers["authorization"] == "Bearer k3y"


def test_an_unknown_service_on_a_usual_port_gets_no_prompt(monkeypatch, fake):
    only_ports(monkeypatch, fake)
    fake.routes["/v1/models"] = Raw(["<html>"], content_type="text/html")
    with pytest.raises(ModelConnectionError, match="no model server answered"):
        LocalGatewayChatModel(model="qwen3:8b", max_retries=0).invoke("hi")
    fake.routes["/v1/models"] = error(401, "Unauthorized")
    with pytest.raises(ModelAuthenticationError, match=f'base_url="{fake.url}"'):
        LocalGatewayChatModel(model="qwen3:8b", api_key="k3y").invoke("hi")
    assert not fake.chats


@pytest.mark.parametrize("variable", ["OLLAMA_HOST", "LOCAL_GATEWAY_BASE_URL"])
@pytest.mark.parametrize("provider", [None, "ollama"])
def test_the_environment_names_the_server(monkeypatch, variable, provider):
    with FakeServer("ollama") as server:
        monkeypatch.setenv(variable, f"0.0.0.0:{server.port}")
        assert (
            LocalGatewayChatModel(model="qwen3:8b", provider=provider).invoke("hi").text == "Hello."
        )


@pytest.mark.parametrize("provider", PROVIDERS[:4])
def test_a_missing_model_is_an_error_before_any_prompt_is_sent(provider):
    with FakeServer(provider) as server:
        model = server.chat_model(model="qwen3:8")
        with pytest.raises(
            ModelNotFoundError, match=f"'qwen3:8' on .* {server.url}.*names: qwen3:8b"
        ):
            model.invoke("hi")
        assert not server.chats


def test_a_gateway_decides_about_a_name_that_it_does_not_list():
    with FakeServer("openai-compatible") as server:
        model = server.chat_model(model="alias")
        stand_in = Say("Hi.").render({"model": "qwen3:8b"}, native=False)
        server.reply(stand_in, error(404, "The model `alias` does not exist"))
        assert model.invoke("hi").response_metadata["server_model"] == "qwen3:8b"
        with pytest.raises(ModelNotFoundError, match="closest names: qwen3:8b"):
            model.invoke("hi")


def test_a_server_that_starts_later_settles_the_window():
    with FakeServer() as gone:
        pass
    model = gone.chat_model()
    assert model.profile["max_input_tokens"] == 32_768
    with FakeServer("llamacpp", window=4_096, port=gone.port):
        assert model.invoke("hi").response_metadata["server"] == "llamacpp"
    assert model.profile["max_input_tokens"] == 4_096


def test_discovery_that_hangs_blocks_neither_construction_nor_the_call(fake, monkeypatch):
    monkeypatch.setattr(endpoint, "BRIEF_DISCOVERY_TIMEOUT", 0.05)
    fake.routes["/v1/models"] = Raw([threading.Event()])
    assert fake.chat_model().profile["max_input_tokens"] == 32_768
    assert fake.chat_model(timeout=0.3).invoke("hi").text == "Hello."


def test_a_lora_adapter_has_the_window_and_family_of_its_base(fake):
    base = {"id": "Mistral-Nemo", "owned_by": "vllm", "max_model_len": 8_192, "parent": None}
    lora = {"id": "sql", "owned_by": "vllm", "max_model_len": None, "parent": "Mistral-Nemo"}
    fake.routes["/v1/models"] = {"data": [base, lora]}
    info = fake.chat_model(model="sql").server.info
    assert (info.id, info.window, info.family.name) == ("sql", 8_192, "mistral")


@pytest.mark.parametrize("provider", ["vllm", "llamacpp"])
def test_token_ids_of_the_wrong_shape_leave_an_estimate(provider):
    with FakeServer(provider) as server:
        server.routes["/tokenize"] = {"tokens": 7}
        assert server.chat_model().get_num_tokens("abcdefgh") == 2


def test_a_changed_window_is_noticed(fake, monkeypatch):
    monkeypatch.setattr(endpoint, "_FRESH_FOR", 0)
    model = fake.chat_model()
    fake.window = 65_536
    model.invoke("hi")
    assert model.profile["max_input_tokens"] == 65_536


def test_a_window_is_learnt_from_an_overflow_and_kept(monkeypatch):
    monkeypatch.setattr(endpoint, "_FRESH_FOR", 0)
    with FakeServer("openai-compatible") as server:
        model = server.reply(error(400, "maximum context length is 8192 tokens")).chat_model()
        with pytest.raises(ContextOverflowError):
            model.invoke("hi")
        model.invoke("hi")
        assert model.profile["max_input_tokens"] == 8_192


def test_the_users_window_and_profile_stand(fake):
    model = fake.chat_model(context_window=8_192, profile={"image_inputs": False})
    assert model.profile["max_input_tokens"] == 8_192
    model.context_window = 1_000_000
    model.invoke("hi")
    assert model.profile["max_input_tokens"] == fake.window
    model.profile["max_input_tokens"] = 5_000
    model.invoke("hi")
    assert (model.profile["max_input_tokens"], model.profile["image_inputs"]) == (5_000, False)


def test_a_llama_server_router_loads_the_model_only_for_a_call():
    with FakeServer("llamacpp") as server:
        row = {"id": server.model, "owned_by": "llamacpp", "status": {"value": "unloaded"}}
        props = {"default_generation_settings": {"n_ctx": 4_096}, "chat_template": "{{ m }}"}

        def answer(_):
            asked = [request.path for request in server.requests if "/props?" in request.path]
            if "?" not in server.requests[-1].path:
                return {"role": "router", "default_generation_settings": {"n_ctx": 0}}
            return props if any("autoload" not in path for path in asked) else json_reply({}, 400)

        server.routes |= {"/v1/models": {"data": [row]}, "/props": answer}
        model = server.chat_model()
        assert model.server.info.window is None
        model.bind_tools([{"name": "ls", "description": "List."}]).invoke("hi")
        assert model.profile["max_input_tokens"] == 4_096
        assert "tools" not in server.chats[0]
