"""An option in `extra_body` lands where the server reads it, or is an error."""

import pytest
from langchain_core.exceptions import ModelInvalidRequestError

from tests.support.fake_server import PROVIDERS, FakeServer


def sent(provider, call=None, shown=None, **settings):
    with FakeServer(provider) as server:
        server.routes |= {"/api/show": shown} if shown else {}
        server.chat_model(**settings).invoke("hi", **call or {})
    return server.chats[-1]


def test_ollamas_options_are_moved_under_options():
    extra = {"num_batch": 64, "max_tokens": 9, "keep_alive": "1h", "options": {"num_gpu": 0}}
    body = sent("ollama", extra_body=extra)
    assert body["options"] == {"num_ctx": 32_768, "num_batch": 64, "num_gpu": 0, "num_predict": 9}
    assert (body["keep_alive"], "num_batch" in body) == ("1h", False)


@pytest.mark.parametrize("extra", [{"num_ctx": 2_048}, {"options": {"num_ctx": 2_048}}])
def test_num_ctx_is_the_window(extra):
    with FakeServer("ollama") as server:
        assert server.chat_model(extra_body=extra).profile["max_input_tokens"] == 2_048


@pytest.mark.parametrize(
    ("provider", "extra", "placed"),
    [
        ("vllm", {"repeat_penalty": 1.05}, {"repetition_penalty": 1.05}),
        ("llamacpp", {"repetition_penalty": 1.05}, {"repeat_penalty": 1.05}),
        ("vllm", {"enable_thinking": False}, {"chat_template_kwargs": {"enable_thinking": False}}),
        ("lmstudio", {"enable_thinking": False}, {"reasoning_effort": "none"}),
        ("vllm", {"priority": 1, "n": 1}, {"priority": 1}),
        ("openai-compatible", {"num_ctx": 4_096}, {"num_ctx": 4_096}),
    ],
)
def test_other_servers_get_their_own_names(provider, extra, placed):
    body = sent(provider, extra_body=extra)
    assert {name: body[name] for name in placed} == placed


@pytest.mark.parametrize(
    ("provider", "extra", "named"),
    [
        *((provider, {"n": 2}, "batch") for provider in PROVIDERS),
        ("ollama", {"num_bach": 64}, "num_bach"),
        ("ollama", {"options": {"mirostat": 1}}, "mirostat"),
        ("ollama", {"num_batch": 64, "options": {"num_batch": 8}}, "two values"),
        ("ollama", {"chat_template_kwargs": {}}, "chat_template_kwargs"),
        ("llamacpp", {"num_batch": 64}, "num_batch"),
        ("lmstudio", {"options": {"num_ctx": 8_192}}, "options"),
    ],
)
def test_what_would_be_ignored_or_misread_is_not_sent(provider, extra, named):
    with FakeServer(provider) as server:
        with pytest.raises(ModelInvalidRequestError, match=named):
            server.chat_model(extra_body=extra).invoke("hi")
        assert not server.chats


def test_a_call_keeps_the_models_nested_keys():
    call = {"extra_body": {"chat_template_kwargs": {"b": 3}}}
    body = sent("vllm", call, extra_body={"chat_template_kwargs": {"a": 1, "b": 2}})
    assert body["chat_template_kwargs"] == {"a": 1, "b": 3}


@pytest.mark.parametrize(
    ("parameters", "settings", "penalty"),
    [
        ('stop "<|end|>"', {}, 1.0),
        ("repeat_penalty                 1.05", {}, None),
        ("", {"repeat_penalty": 1.2}, 1.2),
        ("", {"extra_body": {"options": {"repeat_penalty": 1.3}}}, 1.3),
    ],
)
def test_ollama_has_no_repeat_penalty_unless_someone_chose_one(parameters, settings, penalty):
    body = sent("ollama", shown={"modelfile": "FROM x", "parameters": parameters}, **settings)
    assert body["options"].get("repeat_penalty") == penalty


@pytest.mark.parametrize(
    ("modelfile", "settings", "stop"),
    [
        ("FROM x", {}, ["<|end|>", "a\n", "</tool_call>\n<tool_response>"]),
        ("FROM x", {"stop": "END"}, ["END"]),
        ("FROM x\nPARSER qwen3", {}, None),
    ],
)
def test_ollama_keeps_the_modelfiles_stops_beside_ours(modelfile, settings, stop):
    shown = {
        "modelfile": modelfile,
        "template": "{{ range .ToolCalls }}<tool_call>{{ . }}</tool_call>{{ end }}",
        "parameters": 'stop    "<|end|>"\nstop    "a\\n"\ntop_k    20',
    }
    call = {"tools": [{"name": "ls", "description": "List."}]}
    assert sent("ollama", call, shown, **settings)["options"].get("stop") == stop
