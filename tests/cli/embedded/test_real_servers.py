"""The servers that the live tests rely on behave as those tests assume."""

import httpx
import pytest

from gateway_model.cli.embedded.process import loopback_client
from tests.support.real_servers import llama_server, ollama, smollm2_gguf, vllm
from tests.support.scripted_model import call, think

pytestmark = pytest.mark.live

READ_FILE = {
    "type": "function",
    "function": {
        "name": "read_file",
        "parameters": {"type": "object", "properties": {"file_path": {"type": "string"}}},
    },
}


def send(server, path, **body):
    with loopback_client(server.url, timeout=60) as client:
        return client.post(path, json={"model": server.model, **body})


def ask(server, text, **body):
    messages = [{"role": "user", "content": text}]
    response = send(server, "/v1/chat/completions", messages=messages, max_tokens=50, **body)
    return response.raise_for_status().json()["choices"][0]["message"]


def props(server):
    with loopback_client(server.url) as client:
        return client.get("/props").json()


def test_the_latest_cue_picks_the_reply(real_server):
    assert ask(real_server, "[tool] then [think]")["content"].strip() == "The answer is 4."
    (tool_call,) = ask(real_server, "[think] then [tool]", tools=[READ_FILE])["tool_calls"]
    assert "/notes.md" in tool_call["function"]["arguments"]


@pytest.mark.parametrize(
    "start", [ollama, llama_server, pytest.param(vllm, marks=pytest.mark.vllm)]
)
def test_any_phrase_can_be_a_further_cue(start):
    scripts = {f"Case {n}?": think("Hm") + f"Reply {n}" for n in range(150)}
    scripts["Open the café menu."] = think("Hm") + call("read_file", 'file_path": "/menu.md"}')
    with start(scripts=scripts) as server:
        assert ask(server, "Well. Case 149?")["content"].strip() == "Reply 149"
        (tool_call,) = ask(server, "Open the café menu.", tools=[READ_FILE])["tool_calls"]
        assert "/menu.md" in tool_call["function"]["arguments"]


def test_llama_server_restarts_on_its_port_with_other_settings():
    with llama_server(window=2048) as first:
        assert props(first)["chat_template_caps"]["supports_tools"]
        first.kill()
        with pytest.raises(httpx.ConnectError):
            props(first)
        with llama_server(window=1024, port=first.port, tools=False):
            assert props(first)["default_generation_settings"]["n_ctx"] == 1024
            assert not props(first)["chat_template_caps"]["supports_tools"]
            assert ask(first, "Hi")["content"] == "Hello from the scripted model."


def test_ollama_counts_loads_and_takes_further_models():
    with ollama(env={"OLLAMA_CONTEXT_LENGTH": "1024"}, tools=False) as server:
        loads = []
        for options in ({}, {"num_ctx": 1024}, {"num_ctx": 2048}):
            send(server, "/api/chat", options=options).raise_for_status()
            loads.append(server.runner_loads())
        assert loads == [1, 1, 2]

        name = server.create("wide", "FROM scripted\nPARAMETER num_ctx 8192")
        shown = send(server, "/api/show", model=name).json()
        assert "8192" in shown["parameters"]
        assert "tools" not in shown["capabilities"]


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip), ("true", pytest.fail)])
def test_a_server_that_cannot_start_fails_only_in_ci(llamacpp_server, monkeypatch, ci, outcome):
    monkeypatch.setenv("CI", ci)
    outcomes = (pytest.skip.Exception, pytest.fail.Exception)
    with pytest.raises(outcomes, match="--no-such") as raised, llama_server(args=["--no-such"]):
        pass
    assert raised.type is outcome.Exception


def test_vllm_without_an_interpreter_says_what_to_set(monkeypatch):
    monkeypatch.delenv("GATEWAY_TEST_VLLM_PYTHON", raising=False)
    with pytest.raises(pytest.fail.Exception, match="GATEWAY_TEST_VLLM_PYTHON"), vllm():
        pass


def test_imported_smollm2_chats_and_stops_on_both_servers():
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    with (
        ollama() as first,
        llama_server(gguf=smollm2_gguf(), model="smollm2", window=2048) as second,
    ):
        first.model = first.create_smollm2()
        for server in (first, second):
            reply = send(
                server, "/v1/chat/completions", messages=messages, temperature=0, max_tokens=200
            )
            (choice,) = reply.json()["choices"]
            assert choice["message"]["content"].startswith("The capital of France is Paris.")
            assert choice["finish_reason"] == "stop"
