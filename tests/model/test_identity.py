"""Arguments, names, copies and the cache."""

import asyncio
import copy
import subprocess
import sys

import httpx
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.load import dumps
from langchain_core.messages import HumanMessage
from langchain_core.runnables import ConfigurableField, RunnableLambda
from langchain_core.tracers.context import collect_runs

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


async def test_building_can_be_awaited_while_the_loop_runs(fake, tmp_path):
    loop, listing = asyncio.get_running_loop(), {"data": [{"id": "m", "context_length": 9_000}]}

    def once_the_loop_has_run(_):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
        return listing

    fake.routes["/v1/models"] = once_the_loop_has_run
    path = tmp_path / "models.yaml"
    path.write_text(f"models: {{m: {{base_url: '{fake.url}'}}}}")
    built = await LocalGatewayChatModel.acreate(model="m", base_url=fake.url)
    declared = await LocalGatewayChatModel.afrom_config("m", path)
    assert built.profile["max_input_tokens"] == declared.profile["max_input_tokens"] == 9_000


async def test_an_awaited_build_looks_through_an_async_client(fake):
    fake.window = 9_000
    async with httpx.AsyncClient() as client:
        settings = {"model": fake.model, "base_url": fake.url, "http_async_client": client}
        assert (await LocalGatewayChatModel.acreate(**settings)).server.window == 9_000


@pytest.mark.parametrize("how", ["argument", "assignment", "copy"])
def test_a_users_window_stays_even_if_it_equals_the_provisional_one(fake, how):
    fake.window, fake.routes["/v1/models"] = 8_192, {}
    theirs = {"max_input_tokens": 32_768}
    model = fake.chat_model(profile=theirs if how == "argument" else None)
    follower = fake.chat_model()
    assert follower.profile["max_input_tokens"] == 32_768
    if how == "assignment":
        model.profile = theirs
    if how == "copy":
        model = model.model_copy(update={"profile": theirs})
    fake.routes.clear()
    for each in (model, copy.deepcopy(model), model.model_copy()):
        each.invoke("hi")
        assert (each.profile["max_input_tokens"], each.profile["tool_calling"]) == (32_768, True)
    for each in (follower, copy.deepcopy(follower), follower.model_copy()):
        each.invoke("hi")
        assert each.profile["max_input_tokens"] == 8_192


HEADERS = {"extra_headers": {"X-Key": "hunter2"}}
BINDINGS = {
    "bind": lambda model: model.bind(**HEADERS),
    "twice": lambda model: model.bind(seed=1).bind(**HEADERS).bind(seed=2),
    "tools": lambda model: model.bind_tools([], **HEADERS),
    "after a config": lambda model: model.with_config(tags=["a"]).bind(**HEADERS),
    "before a retry": lambda model: model.bind(**HEADERS).with_retry(),
    "after a retry": lambda model: model.with_retry().bind(**HEADERS),
    "after types": lambda model: model.with_types(input_type=str).bind(**HEADERS),
    "after listeners": lambda model: model.with_listeners().with_alisteners().bind(**HEADERS),
    "after fallbacks": lambda model: model.with_fallbacks([model]).bind_tools([]).bind(**HEADERS),
    "after all": lambda model: model.bind().with_fallbacks([model]).with_retry().bind(**HEADERS),
    "structured": lambda model: model.with_structured_output(method="json_mode", **HEADERS),
}


@pytest.mark.parametrize("bind", BINDINGS.values(), ids=BINDINGS)
def test_a_bound_header_reaches_the_server_and_nothing_else(fake, bind):
    bound = bind(fake.reply(Say("{}")).chat_model())
    with collect_runs() as traced:
        bound.invoke("hi")
    assert fake.chat_requests[0].headers["x-key"] == "hunter2"
    assert "hunter2" not in repr(bound) + dumps(bound) + repr(traced.traced_runs)


def test_a_key_in_extra_body_reaches_the_server_and_nothing_else(fake):
    model = fake.chat_model(cache=InMemoryCache())
    first, second = ({"route": {"apiKey": key, "zone": "eu"}} for key in ("hunter2", "hunter3"))
    bound = model.bind(extra_body=first)
    with collect_runs() as traced:
        bound.invoke("hi")
        model.invoke("hi", extra_body=second)
    assert [chat["route"] for chat in fake.chats] == [first["route"], second["route"]]
    params = [run.extra["invocation_params"]["extra_body"] for run in traced.traced_runs]
    assert params == [{"route": {"apiKey": "***", "zone": "eu"}}] * 2
    assert "hunter" not in repr(bound) + dumps(bound) + repr(
        [run.extra for run in traced.traced_runs]
    )


def test_a_tracer_sees_a_calls_settings_but_not_its_headers(fake):
    with collect_runs() as traced:
        fake.chat_model(seed=7).invoke("hi", {"metadata": {"a": 1}}, top_k=3, **HEADERS)
    assert traced.traced_runs[0].extra["invocation_params"] == {
        "_type": "local-gateway",
        "model": fake.model,
        "base_url": fake.url,
        "seed": 7,
        "top_k": 3,
        "stop": None,
    }


def test_a_tracer_sees_a_copy_as_itself(fake):
    model = fake.chat_model(seed=1)
    with collect_runs() as traced:
        model.invoke("hi")
        model.model_copy(update={"seed": 2}).invoke("hi")
    assert ["seed=2" in str(run.serialized) for run in traced.traced_runs] == [False, True]


def test_bound_headers_and_not_threads_tell_cache_entries_apart(fake):
    model = fake.chat_model(cache=InMemoryCache())
    for thread, route in enumerate("aab"):
        bound = model.bind(extra_headers={"X-Route": route})
        bound.invoke("hi", {"configurable": {"thread_id": thread}})
    assert [request.headers["x-route"] for request in fake.chat_requests] == ["a", "b"]
