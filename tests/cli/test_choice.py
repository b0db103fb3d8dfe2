"""Which model the options pick, and what `models` lists."""

import json
from importlib.metadata import version

import pytest

from gateway_model.cli.choice import Choice
from tests.config.test_trust import ollama
from tests.support.fake_replies import error
from tests.support.fake_server import PROVIDERS, FakeServer

KEY = "sk-hunter2hunter2"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_models_lists_each_kind_of_server_and_loads_nothing(command, provider):
    with FakeServer(provider, window=8_192) as server:
        [found] = json.loads(command("models", "--base-url", server.url, "--json").stdout)[
            "servers"
        ]
        table = command("models", "--base-url", server.url).stdout
    [model] = found["models"]
    assert (found["provider"], model["profile_key"]) == (provider, "gateway:qwen3:8b")
    assert model["window"] == (None if provider == "openai-compatible" else 8_192)
    assert "gateway:qwen3:8b" in table
    assert ("262,144" in table) == (provider in ("ollama", "lmstudio"))
    assert server.chats == []


def test_no_key_goes_to_a_port_that_was_only_tried(command, fake, monkeypatch):
    monkeypatch.setenv("LOCAL_GATEWAY_API_KEY", KEY)
    with FakeServer() as locked:
        locked.routes["/v1/models"] = error(401, "Unauthorized")
        monkeypatch.setenv("LOCAL_GATEWAY_PORTS", f"{locked.port},{fake.port}")
        assert f"--base-url {locked.url}" in command("models").stdout
        assert command("run", "hi").stdout == "Hello.\n"
    assert not any("authorization" in sent.headers for sent in locked.requests + fake.requests)
    command("run", "hi", "--base-url", fake.url)
    assert fake.chat_requests[-1].headers["authorization"] == f"Bearer {KEY}"


def test_of_several_models_one_must_be_named(command, fake):
    fake.routes["/v1/models"] = {"data": [{"id": "one"}, {"id": "[red]two\x1b[2J"}]}
    result = command("run", "hi", "--base-url", fake.url)
    assert (result.exit_code, fake.chats) == (1, [])
    assert "one  (at" in result.stderr
    for shown in (result.stderr, command("models", "--base-url", fake.url).stdout):
        assert r"[red]two\x1b[2J" in shown


def test_a_remote_model_is_never_picked_unasked(command):
    with FakeServer("ollama") as server:
        server.routes["/api/tags"] = {
            "models": [{"name": "big", "remote_host": "https://x.example"}]
        }
        assert "big  (remote" in command("run", "hi", "--base-url", server.url).stderr
    assert server.chats == []


def test_options_override_the_config_file(command, fake, folder, monkeypatch):
    monkeypatch.setenv("LOCAL_GATEWAY_API_KEY", KEY)
    (folder / "gateway-models.yaml").write_text(
        "default: main\nmodels:\n"
        f"  main: {{model: 'qwen3:8b', base_url: '{fake.url}', seed: 7, max_tokens: 9}}\n"
        "  broken: {api_key: '${NOT_SET}'}\n"
    )
    assert command("run", "hi", "--max-tokens", 50, "--reasoning", "OFF").exit_code == 0
    [sent] = fake.chat_requests
    assert (sent.body["seed"], sent.body["max_tokens"]) == (7, 50)
    assert sent.body["chat_template_kwargs"] == {"enable_thinking": False}
    assert "authorization" not in sent.headers
    listed = command("models")
    assert fake.url in listed.stdout
    assert "main (default)" in listed.stdout
    assert "NOT_SET" in listed.stderr


def test_a_found_file_does_not_send_the_folder_away(command, folder, monkeypatch):
    monkeypatch.setattr(Choice, "open", None)  # So no model can be built, whatever the guard does.
    path = folder / "gateway-models.yaml"
    path.write_text("models: {a: {fallbacks: b}, b: {base_url: 'https://llm.example'}}")
    assert "pass --config" in command("run", "hi", "-m", "a").stderr
    Choice("a", config_path=path).refuse_unasked_host()
    Choice("b", base_url="https://mine.example").refuse_unasked_host()


@pytest.mark.parametrize(("terminal", "lines"), [("1", 5), ("0", 2)])
def test_a_narrow_listing_keeps_names_whole(command, fake, monkeypatch, terminal, lines):
    monkeypatch.setenv("COLUMNS", "30")
    monkeypatch.setenv("TTY_COMPATIBLE", terminal)
    fake.model = "some-publisher/a-model-with-a-long-name"
    listing = command("models", "--base-url", fake.url).stdout
    assert f"gateway:{fake.model}" in listing
    assert len(listing.partition(fake.url)[2].strip().splitlines()) == lines


def test_the_window_option_reaches_ollama(command):
    with FakeServer("ollama") as server:
        where = ("--base-url", server.url, "--provider", "ollama")
        command("run", "hi", *where, "--context-window", 20_000)
    assert server.chats[0]["options"]["num_ctx"] == 20_000


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["models"], "No model server answered at http://127.0.0.1:"),
        (["run", "hi"], "--embedded"),
        (["run", "hi", "--model", "m"], "no model server answered"),
        (["run", " "], "task is empty"),
        (["run", "hi", "--folder", "nowhere"], "not a folder"),
        (["run", "hi", "--provider", "olama"], "Did you mean 'ollama'"),
        (["run", "hi", "--reasoning", "lots"], "off, on, "),
        (["run", "hi", "--base-url", "ftp://localhost"], "http://"),
        (["run", "hi", "--config", "none.yaml"], "none.yaml can't be read"),
        (["run", "hi", "--embedded", "--base-url", "localhost:1"], "its own server"),
        (["run", "hi", "--embedded", "--model", "no such"], "not a model name"),
        (["doctor", "a", "--model", "b"], "not both"),
    ],
)
def test_an_expected_error_is_a_message(command, words, expected):
    result = command(*words)
    assert (result.exit_code, result.stdout) == (1, "")
    assert expected in result.stderr


@pytest.mark.parametrize("words", [["--help"], ["models", "--base-url"]])
def test_the_quick_commands_load_no_framework(start, fake, words):
    process = start(*words, *[fake.url] * (len(words) - 1), python=["-X", "importtime"])
    imported = {line.rpartition("|")[2].strip() for line in process.communicate()[1].splitlines()}
    assert process.returncode == 0
    assert imported & {"typer", "langchain_core", "langchain", "deepagents"} == {"typer"}


def test_the_version(command):
    assert command("--version").stdout == f"gateway-model {version('langchain-local-gateway')}\n"


def test_a_found_file_does_not_choose_a_remote_model_for_the_folder(command, folder):
    with ollama(remote=True) as server:
        path = folder / "gateway-models.yaml"
        path.write_text(f"models: {{'qwen3:8b': {{base_url: '{server.url}'}}}}")
        assert "on another machine" in command("run", "hi").stderr
        assert server.chats == []
        assert command("run", "hi", "--config", path).stdout == "Hello.\n"
