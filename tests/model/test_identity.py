"""Arguments, names, copies and the cache."""

import copy
import subprocess
import sys

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField, RunnableLambda

from gateway_model import LocalGatewayChatModel
from tests.support.fake_replies import Say
from tests.support.fake_server import FakeServer


def test_its_names():
    model = LocalGatewayChatModel(model="hf.co/x/y:Q4_K_M")
    assert model.profile_key == "gateway:hf.co/x/y:Q4_K_M"
    assert model._llm_type == "local-gateway"
    params = model._get_ls_params(model="other")
    assert (params["ls_provider"], params["ls_model_name"]) == ("gateway", "other")


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        ({"temprature": 1}, "Did you mean 'temperature'"),
        ({"num_ctx": 1}, "Did you mean 'context_window'"),
        ({"provider": "LM Studio"}, "Did you mean 'lmstudio'"),
        ({"reasoning": "hard"}, "'medium'"),
        ({"capabilities": {"visoin": True}}, "visoin"),
        ({"base_url": "ftp://box"}, "http://"),
        ({"max_tokens": 0}, "greater than 0"),
    ],
)
def test_a_bad_argument_is_an_error(arguments, says):
    with pytest.raises(ValueError, match=says):
        LocalGatewayChatModel(model="m", **arguments)
    with pytest.raises(ValueError, match=says):
        LocalGatewayChatModel(model="m").model_copy(update=arguments)


def test_a_bad_argument_to_a_call_is_an_error(fake):
    with pytest.raises(ValueError, match="Did you mean 'max_tokens'"):
        fake.chat_model().invoke("hi", max_token=5)
    with pytest.raises(ValueError, match="temperature"):
        fake.chat_model().invoke("hi", temperature=-1)
    assert not fake.chats


def test_no_two_models_or_servers_share_a_cache_entry():
    cache = InMemoryCache()
    with FakeServer("openai-compatible") as one, FakeServer("openai-compatible") as two:
        models = [
            one.chat_model(cache=cache),
            two.chat_model(cache=cache),
            one.chat_model(cache=cache, model="other"),
            one.chat_model(cache=cache, temperature=0),
            one.chat_model(cache=cache, extra_body={"lora": "a"}),
            one.chat_model(cache=cache, default_headers={"X-Route": "hunter2"}),
            one.chat_model(cache=cache).bind(extra_headers={"X-Route": "hunter3"}),
        ]
        for _ in range(2):
            for model in models:
                model.invoke("hi")
        assert len(one.chats) + len(two.chats) == len(models)
    assert "hunter" not in str(list(cache._cache))


def test_a_cached_reply_is_in_the_lane_that_asks(fake):
    model = fake.chat_model(cache=InMemoryCache())
    in_a_subagent = {"metadata": {"langgraph_checkpoint_ns": "tools:1|model:2"}}
    first = model.invoke("hi")
    second = RunnableLambda(model.invoke).invoke("hi", in_a_subagent)
    assert [m.response_metadata["lane"]["id"] for m in (first, second)] == ["main", "tools:1"]
    assert len(fake.chats) == 1


def test_a_copy_follows_its_own_settings(fake):
    model = fake.chat_model()
    with FakeServer("ollama", window=8_192) as other:
        other.default = Say("Other.")
        moved = model.model_copy(update={"base_url": other.url})
        assert (moved.invoke("hi").text, moved.profile["max_input_tokens"]) == ("Other.", 8_192)
    for same in (model, copy.copy(model), copy.deepcopy(model)):
        assert (same.invoke("hi").text, same.profile["max_input_tokens"]) == ("Hello.", 32_768)


def test_a_change_of_server_never_shows_it_the_last_key(fake):
    model = fake.chat_model(api_key="first")
    with FakeServer() as other:
        model.model_copy(update={"base_url": other.url, "api_key": "second"})
        model.base_url, model.api_key = f"{other.url}/v1", "second"
        model.invoke("hi")
        assert {request.headers["authorization"] for request in other.requests} == {"Bearer second"}


def test_configurable_fields(fake):
    model = fake.chat_model().configurable_fields(temperature=ConfigurableField("heat"))
    model.invoke("hi", {"configurable": {"heat": 0.5}})
    assert fake.chats[0]["temperature"] == 0.5


def test_tokens_are_estimated_where_the_server_cannot_count():
    model = LocalGatewayChatModel(model="m")
    assert model.get_num_tokens("four" * 10) == 10
    assert model.get_num_tokens_from_messages([HumanMessage("你好" * 10)]) == 34
    with pytest.raises(ModelInvalidRequestError, match="get_num_tokens"):
        model.get_token_ids("four")


def test_using_the_model_loads_neither_deepagents_nor_the_command(fake):
    program = (
        "import sys, gateway_model\n"
        "assert 'langchain_core' not in sys.modules\n"
        f"model = gateway_model.LocalGatewayChatModel(model='qwen3:8b', base_url='{fake.url}')\n"
        "model.invoke('hi')\n"
        "print({'deepagents', 'langgraph', 'typer', 'aiohttp', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_construction_looks_at_the_server_once(fake):
    fake.chat_model()
    assert [request.path for request in fake.requests] == ["/v1/models"]
