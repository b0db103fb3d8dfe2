"""`gateway:<name>` is an entry of the config file, as it is for the command."""

import asyncio
import subprocess
import sys

import pytest
from deepagents import (
    HarnessProfile,
    ProviderProfile,
    create_deep_agent,
    register_harness_profile,
    register_provider_profile,
)
from langchain.chat_models import init_chat_model

from gateway_model import ConfigError, GatewayError, explain_profile, register_model_strings
from gateway_model.config import find_config
from gateway_model.config.trust import refuse_unasked_host
from tests.config.test_trust import ollama

GO = {"messages": "Go."}


@pytest.fixture(autouse=True)
def _registered():
    register_model_strings()


@pytest.fixture
def coder(fake, write):
    profile = "{system_prompt_suffix: From the file., excluded_tools: [delete]}"
    settings = f"model: 'qwen3:8b', base_url: '{fake.url}', max_tokens: 77, seed: 1"
    return write(f"models: {{coder: {{{settings}, harness_profile: {profile}}}}}")


def test_an_entry_gives_its_settings_beneath_the_callers(coder):
    model = init_chat_model("gateway:coder", seed=2)
    assert (model.model, model.max_tokens, model.seed) == ("qwen3:8b", 77, 2)


def test_another_name_is_a_model_of_the_server(coder, fake):
    model = init_chat_model("gateway:qwen3:8b", base_url=fake.url)
    assert (model.model, model.max_tokens) == ("qwen3:8b", None)


def test_a_deep_agent_gets_the_profiles_of_the_entry_and_of_its_model(coder, fake):
    def system_prompt():
        create_deep_agent(model="gateway:coder").invoke(GO)
        return fake.chats[-1]["messages"][0]["content"]

    assert system_prompt() == "From the file."
    assert "delete" not in [tool["function"]["name"] for tool in fake.chats[0]["tools"]]
    register_harness_profile("gateway:qwen3:8b", HarnessProfile(system_prompt_suffix="Model's."))
    assert system_prompt() == "Model's."
    register_harness_profile("gateway:coder", HarnessProfile(system_prompt_suffix="Entry's."))
    assert system_prompt() == system_prompt() == "Entry's."


@pytest.mark.filterwarnings("error")
def test_a_provider_profile_reaches_an_entry_and_is_no_near_miss(coder, fake):
    register_provider_profile("gateway", ProviderProfile(init_kwargs={"seed": 5}))
    create_deep_agent(model="gateway:coder").invoke(GO)
    assert (fake.chats[0]["seed"], fake.chats[0]["max_tokens"]) == (5, 77)


def test_an_entry_is_explained_without_asking_its_server(coder, fake):
    explanation = explain_profile("gateway:coder")
    assert explanation.profile.system_prompt_suffix == "From the file."
    assert not fake.requests


def test_a_fault_in_the_entry_is_raised_also_on_an_event_loop(write):
    async def build():
        return init_chat_model("gateway:coder")

    write("models: {coder: {temprature: 1}}")
    with pytest.raises(ConfigError, match="temperature"):
        asyncio.run(build())


@pytest.mark.parametrize(
    "models",
    [
        "a: {base_url: 'https://llm.example'}",
        "a: {base_url: 'llm.localhost:1'}",
        "a: {base_url: 'localhost:1', fallbacks: [b]}, b: {base_url: 'https://llm.example'}",
    ],
)
def test_a_found_file_sends_no_prompt_to_another_machine(write, models, monkeypatch):
    monkeypatch.setattr("gateway_model.config.build.build_from", pytest.fail)
    path = write(f"models: {{{models}}}")
    with pytest.raises(ConfigError, match=r"another machine.*LOCAL_GATEWAY_CONFIG"):
        init_chat_model("gateway:a")
    refuse_unasked_host(find_config(path), "a", {})


def test_one_call_teaches_langchain_the_prefix_without_deepagents(fake, write):
    write(f"models: {{coder: {{model: 'qwen3:8b', base_url: '{fake.url}'}}}}")
    code = """
import sys
import gateway_model
assert "langchain_core" not in sys.modules
gateway_model.register_model_strings()
from langchain.agents import create_agent
print(create_agent("gateway:coder").invoke({"messages": "Go."})["messages"][-1].text)
print("deepagents" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [
        "Hello.",
        "False",
    ]


@pytest.mark.parametrize(
    "entry", ["model: 'qwen3:8b'", "model: a, extra_body: {model: 'qwen3:8b'}"], ids=["id", "body"]
)
def test_a_found_file_does_not_choose_a_model_that_ollama_runs_elsewhere(write, entry):
    with ollama(remote=True) as server:
        write(f"models: {{a: {{{entry}, base_url: '{server.url}'}}}}")
        with pytest.raises(ConfigError, match="only found"):
            init_chat_model("gateway:a")


def test_a_remote_model_that_is_asked_for_by_its_id_is_used(write):
    with ollama(remote=True) as server:
        write(f"models: {{'qwen3:8b': {{base_url: '{server.url}'}}}}")
        assert init_chat_model("gateway:qwen3:8b").invoke("Hi.").text == "Hello."


def test_a_server_known_to_be_silent_is_checked_at_the_first_call_instead(write, monkeypatch):
    monkeypatch.setattr("gateway_model.config.trust.is_silent", lambda _: True)
    with ollama(remote=True) as server:
        monkeypatch.setenv("LOCAL_GATEWAY_PORTS", str(server.port))
        write("models: {a: {model: 'qwen3:8b'}}")
        model = init_chat_model("gateway:a")
        with pytest.raises(GatewayError, match="on another machine"):
            model.invoke("Hi.")
        assert server.chats == []
