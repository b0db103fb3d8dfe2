"""Profiles apply exactly, and a near miss is explained."""

import subprocess
import sys
import warnings

import pytest
from deepagents import (
    HarnessProfile,
    ProviderProfile,
    create_deep_agent,
    register_harness_profile,
    register_provider_profile,
)

from gateway_model import ProfileWarning, explain_profile
from gateway_model.agents.middleware import GatewayMiddleware
from gateway_model.errors import NoAnswerError
from tests.agents.driving import GO, call
from tests.support.fake_replies import Say

pytestmark = pytest.mark.filterwarnings("error::gateway_model.ProfileWarning")

KEY = "gateway:qwen3:8b"
BRIEF = HarnessProfile(system_prompt_suffix="Be brief.")


def system_prompt(chat):
    return "".join(m["content"] for m in chat["messages"] if m["role"] == "system")


def python(code, *arguments):
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


@pytest.mark.parametrize("key", ["gateway", KEY])
@pytest.mark.parametrize("first", [True, False], ids=["before the model", "after the model"])
def test_a_profile_reaches_the_agent_and_its_subagents_beside_the_guards(fake, key, first):
    if first:
        register_harness_profile(key, BRIEF)
    model = fake.chat_model()
    model.invoke("Hi.")
    if not first:
        register_harness_profile(key, BRIEF)
    fake.reply(call("task", description="Look.", subagent_type="general-purpose"), Say())
    create_deep_agent(model=model).invoke(GO)
    assert [system_prompt(chat).endswith("Be brief.") for chat in fake.chats[1:]] == [True] * 4


@pytest.mark.parametrize("key", ["gateway", KEY])
def test_a_users_middleware_takes_the_place_of_ours(fake, key):
    mine = HarnessProfile(extra_middleware=lambda: [GatewayMiddleware(max_retries=4)])
    register_harness_profile(key, mine)
    fake.default = Say()
    with pytest.raises(NoAnswerError, match="5 attempts"):
        create_deep_agent(model=fake.chat_model()).invoke(GO)


def test_our_middleware_can_be_excluded(fake):
    register_harness_profile(
        KEY, HarnessProfile(excluded_middleware=frozenset({"GatewayMiddleware"}))
    )
    fake.default = Say()
    assert create_deep_agent(model=fake.chat_model()).invoke(GO)["messages"][-1].text == ""


@pytest.mark.parametrize("name", ["anthropic:claude-sonnet-4-6", "openai:foo"])
def test_a_name_like_a_vendors_gets_our_profile_and_not_theirs(fake, name):
    register_harness_profile("openai:foo", BRIEF)
    warnings.filterwarnings("ignore", "The harness profile 'openai:foo'")
    fake.model = name
    fake.reply(Say())
    model = fake.chat_model()
    assert create_deep_agent(model=model).invoke(GO)["messages"][-1].text == "Hello."
    assert system_prompt(fake.chats[0]) == ""
    assert explain_profile(model).matched == ("gateway",)

    register_harness_profile(model.profile_key, HarnessProfile(system_prompt_suffix="Mine."))
    create_deep_agent(model=model).invoke(GO)
    assert system_prompt(fake.chats[-1]) == "Mine."
    assert explain_profile(model).matched == ("gateway", model.profile_key)


def test_a_model_string_works_with_no_import_of_ours(fake):
    fake.reply(Say())
    code = """
import sys
from deepagents import *
settings = {"base_url": sys.argv[1], "temperature": 0.25}
register_provider_profile("gateway:qwen3:8b", ProviderProfile(init_kwargs=settings))
register_harness_profile("gateway", HarnessProfile(system_prompt_suffix="Be brief."))
print(create_deep_agent(model="gateway:qwen3:8b").invoke({"messages": "Go."})["messages"][-1].text)
"""
    assert python(code, fake.url) == "Hello."
    chat = fake.chats[0]
    assert (chat["model"], chat["temperature"]) == ("qwen3:8b", 0.25)
    assert system_prompt(chat) == "Be brief."


def test_other_deepagents_users_load_only_the_plugin():
    code = """
import sys
from deepagents import HarnessProfile, register_harness_profile
register_harness_profile("other", HarnessProfile())
print(*sorted(name for name in sys.modules if name.startswith("gateway")))
"""
    loaded = {name.removeprefix("gateway_model.") for name in python(code).split()}
    assert loaded == {
        "gateway_model",
        "_private",
        "identity",
        "agents",
        "agents.profiles",
        "agents.profiles.plugin",
        "agents.profiles.strings",
    }


def test_a_plain_call_does_not_import_deepagents(fake):
    code = """
import sys
from gateway_model import LocalGatewayChatModel
LocalGatewayChatModel(model="qwen3:8b", base_url=sys.argv[1]).invoke("Hi.")
print("deepagents" in sys.modules)
"""
    assert python(code, fake.url) == "False"


def test_the_explanation_shows_the_merged_result_and_asks_no_server(fake):
    register_harness_profile("gateway", HarnessProfile(excluded_tools=frozenset({"delete"})))
    register_harness_profile(KEY, BRIEF)
    model = fake.chat_model()
    fake.requests.clear()
    explanation = explain_profile(model)
    assert (explanation.key, explanation.matched) == (KEY, ("gateway", KEY))
    assert explanation.profile.excluded_tools == {"delete"}
    for part in (
        "system_prompt_suffix: 'Be brief.'",
        "excluded_tools: delete",
        "GatewayMiddleware",
    ):
        assert part in str(explanation)
    assert str(explain_profile(KEY)) == str(explanation)
    assert not fake.requests


@pytest.mark.parametrize(
    ("name", "key", "reason"),
    [
        ("qwen3:8b", "gateway:Qwen3:8B", "letter case"),
        ("qwen3:8b", "Gateway", "letter case"),
        ("llama3:latest", "gateway:llama3", ":latest"),
        ("llama3", "gateway:llama3:latest", ":latest"),
        ("qwen3:8b", "openai:qwen3:8b", "prefix is 'openai:'"),
        ("qwen/qwen3-8b", "lmstudio:qwen/qwen3-8b", "prefix is 'lmstudio:'"),
        ("qwen3:8b", "qwen3:8b", "lacks the prefix"),
    ],
)
def test_a_near_miss_is_explained_and_warns_once(fake, name, key, reason):
    fake.model = name
    model = fake.chat_model()
    create_deep_agent(model=model)
    register_harness_profile(key, BRIEF)
    (miss,) = explain_profile(model).near_misses
    assert (miss.key, reason in miss.reason) == (key, True)
    assert str(miss) in str(explain_profile(model))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for other in ("one", "two"):
            register_harness_profile(other, BRIEF)
            create_deep_agent(model=fake.chat_model()).invoke(GO)
    assert [reason in str(w.message) for w in caught if w.category is ProfileWarning] == [True]
    assert system_prompt(fake.chats[-1]) == ""


def test_other_models_profiles_cause_no_warning(fake):
    for key in ("gateway:qwen3:4b", "openai", "openai:gpt-5"):
        register_harness_profile(key, BRIEF)
    assert explain_profile(fake.chat_model()).near_misses == ()
    for key in ("ollama:qwen3:8b", KEY):
        register_harness_profile(key, BRIEF)
    create_deep_agent(model=fake.chat_model())


@pytest.mark.parametrize("key", ["gateway", KEY])
def test_an_instance_is_told_that_it_gets_no_provider_profile(fake, key):
    model = fake.chat_model()
    create_deep_agent(model=model)
    register_provider_profile(key, ProviderProfile(init_kwargs={"api_key": "hunter22"}))
    assert explain_profile(model).provider_matched == ()
    assert explain_profile(KEY).provider_matched == (key,)
    assert explain_profile(KEY).near_misses == ()
    assert "hunter22" not in str(explain_profile(KEY)) + repr(explain_profile(model))
    with pytest.warns(ProfileWarning, match="instance never gets"):
        create_deep_agent(model=model)


@pytest.mark.parametrize("wrong", ["qwen3:8b", "gateway:", "", None])
def test_explaining_something_else_says_what_to_pass(wrong):
    with pytest.raises(ValueError, match="gateway:<model>"):
        explain_profile(wrong)
