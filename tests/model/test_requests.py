"""What each server is sent."""

from dataclasses import dataclass

import pytest
from langchain_core.exceptions import (
    ContextOverflowError,
    ModelInvalidRequestError,
    OutputParserException,
)
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from gateway_providers import Frame, OpenAICompatibleAdapter, Usage
from tests.support.fake_replies import Say, error
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.styles import every_style

IMAGE = {"type": "image", "base64": "AAAA", "mime_type": "image/png"}


def ls(path: str) -> str:
    """List a folder."""


def sent(provider, prompt="hi", **settings):
    with FakeServer(provider, settings.pop("model", "qwen3:8b")) as server:
        server.chat_model(**settings).invoke(prompt)
        return server.chats[0]


def test_nothing_unset_is_sent():
    messages = [{"role": "user", "content": "hi"}]
    assert sent("vllm") == {"model": "qwen3:8b", "messages": messages, "stream": False}


@pytest.mark.parametrize(
    ("provider", "cap", "penalty"),
    [
        ("vllm", "max_tokens", "repetition_penalty"),
        ("llamacpp", "max_tokens", "repeat_penalty"),
        ("lmstudio", "max_tokens", "repeat_penalty"),
        ("ollama", "num_predict", "repeat_penalty"),
    ],
)
def test_sampling_goes_under_each_servers_names(provider, cap, penalty):
    body = sent(provider, max_tokens=5, repeat_penalty=1.1, temperature=0, top_k=3, stop="END")
    expected = {cap: 5, penalty: 1.1, "temperature": 0, "top_k": 3, "stop": ["END"]}
    assert expected.items() <= body.get("options", body).items()


def test_extra_body_is_merged_into_ours():
    body = sent("ollama", extra_body={"keep_alive": "1h", "options": {"num_thread": 2}})
    assert (body["keep_alive"], body["truncate"], body["shift"]) == ("1h", False, False)
    assert body["options"] == {"num_ctx": 32_768, "num_thread": 2}


@pytest.mark.parametrize(
    ("provider", "model", "reasoning", "fields"),
    [
        ("ollama", "qwen3", False, {"think": False}),
        ("ollama", "qwen3", "max", {"think": "high"}),
        ("ollama", "gpt-oss", False, {"think": "low"}),
        ("vllm", "qwen3", True, {"chat_template_kwargs": {"enable_thinking": True}}),
        ("vllm", "deepseek-v3.1", True, {"chat_template_kwargs": {"thinking": True}}),
        ("vllm", "gpt-oss", "none", {"reasoning_effort": "low"}),
        ("vllm", "Mistral-Small-4", True, {"reasoning_effort": "high"}),
        ("vllm", "Mistral-Small-4", "minimal", {"reasoning_effort": "high"}),
        ("vllm", "Mistral-Small-4", False, {"reasoning_effort": "none"}),
        ("ollama", "magistral", False, {"think": False}),
        ("vllm", "MiniMax-M3", True, {"chat_template_kwargs": {"thinking_mode": "enabled"}}),
        ("vllm", "MiniMax-M3", False, {"chat_template_kwargs": {"thinking_mode": "disabled"}}),
        ("vllm", "Seed-OSS-36B", False, {"chat_template_kwargs": {"thinking_budget": 0}}),
        ("vllm", "Seed-OSS-36B", True, {"chat_template_kwargs": {"thinking_budget": -1}}),
        ("vllm", "granite-3.3-8b", True, {"chat_template_kwargs": {"thinking": True}}),
        ("vllm", "gemma-4-31b", None, {"skip_special_tokens": False}),
        ("llamacpp", "qwen3", False, {"chat_template_kwargs": {"enable_thinking": False}}),
        ("lmstudio", "qwen3", False, {"reasoning_effort": "none"}),
        ("openai-compatible", "qwen3", "high", {"reasoning_effort": "high"}),
    ],
)
def test_the_thinking_switch(provider, model, reasoning, fields):
    assert fields.items() <= sent(provider, model=model, reasoning=reasoning).items()


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_model_that_cannot_think_gets_no_effort(provider):
    body = sent(provider, reasoning="high", reasoning_budget=9, capabilities={"thinking": False})
    assert not [key for key in body if "think" in key or "reasoning" in key or "kwargs" in key]


@pytest.mark.parametrize(
    ("provider", "fields"),
    [
        ("vllm", {"reasoning", "reasoning_content"}),
        ("llamacpp", {"reasoning_content"}),
        ("ollama", {"thinking"}),
    ],
)
@pytest.mark.parametrize("version", [None, "v1"])
def test_reasoning_is_replayed_from_a_checkpoint(provider, fields, version):
    with FakeServer(provider) as server:
        server.reply(Say("Let me look.", "Hm.", [("ls", {"path": "/"})]))
        model = server.chat_model(output_version=version).bind_tools([ls])
        first = model.invoke("hi")
        history = [
            HumanMessage("hi"),
            first,
            ToolMessage("a", tool_call_id=first.tool_calls[0]["id"]),
        ]
        model.invoke(history)
        serializer = JsonPlusSerializer()
        model.invoke(serializer.loads_typed(serializer.dumps_typed(history)))
        model.invoke(history, replay_reasoning="none")
        _, live, stored, without = server.chat_requests
    assert live.content == stored.content
    turn = live.body["messages"][1]
    assert {key for key, value in turn.items() if value == "Hm."} == fields
    assert (turn["content"], len(turn["tool_calls"])) == ("Let me look.", 1)
    assert b"Hm." not in without.content


def test_another_providers_history_replays_cleanly():
    blocks = [
        {"type": "thinking", "thinking": "Hm.", "signature": "s"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "id": "toolu_1", "name": "ls", "input": {"path": "/"}},
    ]
    history = [
        SystemMessage([{"type": "text", "text": "A", "cache_control": {}}, "B"]),
        HumanMessage("hi"),
        AIMessage(blocks, response_metadata={"model_provider": "anthropic"}),
        HumanMessage([{"type": "tool_result", "tool_use_id": "toolu_1", "content": "a.md"}]),
    ]
    system, _, turn, result = sent("llamacpp", history)["messages"]
    assert system == {"role": "system", "content": "A\nB"}
    assert (turn["content"], turn["reasoning_content"]) == ("Looking.", "Hm.")
    assert turn["tool_calls"][0]["function"] == {"name": "ls", "arguments": '{"path":"/"}'}
    assert result == {"role": "tool", "content": "a.md", "tool_call_id": "toolu_1"}


@pytest.mark.parametrize("provider", ["vllm", "ollama"])
def test_unparseable_arguments_are_not_replayed(provider):
    broken = [{"name": "ls", "args": '{"path": oops', "id": id_, "error": None} for id_ in "ab"]
    history = [
        "hi",
        AIMessage("", invalid_tool_calls=broken),
        ToolMessage("Bad.", tool_call_id="a"),
    ]
    _, turn, _ = sent(provider, history)["messages"]
    assert [call["function"]["arguments"] for call in turn["tool_calls"]] in (["{}"], [{}])


def test_gpt_oss_gets_each_parallel_call_in_a_message_of_its_own():
    calls = [{"name": name, "args": {}, "id": name} for name in "ab"]
    history = [
        "hi",
        AIMessage("", tool_calls=calls),
        *(ToolMessage(n, tool_call_id=n) for n in "ab"),
    ]
    roles = [message["role"] for message in sent("llamacpp", history, model="gpt-oss")["messages"]]
    assert roles == ["user", "assistant", "tool", "assistant", "tool"]


def test_llama_3_gets_a_user_message_to_put_the_tools_in():
    body = sent("vllm", [SystemMessage("Go.")], model="llama3.1:8b")
    assert [message["role"] for message in body["messages"]] == ["system", "user"]


def test_deepseek_opens_the_tag_only_when_asked_to_think():
    with FakeServer("vllm", "deepseek-ai/DeepSeek-V3.1") as server:
        server.default = Say("Let me think about this.</think>Four.")
        chunks = list(server.chat_model().stream("hi", reasoning=True))
        assert "".join(chunk.text for chunk in chunks) == "Four."
        server.default = Say("Half an", finish="length")
        assert server.chat_model().invoke("hi").text == "Half an"


def test_deepseek_v4_thinks_unless_told_not_to():
    with FakeServer("vllm", "deepseek-ai/DeepSeek-V4-Flash") as server:
        server.default = Say("Let me think about this.</think>Four.")
        assert "".join(chunk.text for chunk in server.chat_model().stream("hi")) == "Four."
        server.default = Say("Half an", finish="length")
        assert server.chat_model(reasoning=False).invoke("hi").text == "Half an"


def test_granite_3_3_is_asked_to_think_where_its_template_would_not_ask():
    settings = {"model": "granite-3.3-8b", "reasoning": True}
    assert len(sent("vllm", **settings)["messages"]) == 1
    system, _ = sent("vllm", [SystemMessage("Be brief."), "hi"], **settings)["messages"]
    assert system["content"].startswith("Be brief.\n\nThink first, inside <think>")


def test_a_template_that_drops_calls_gets_them_as_text_beside_its_own_tool_list():
    call = {"name": "ls", "args": {"path": "/"}, "id": "a"}
    history = ["hi", AIMessage("", tool_calls=[call]), ToolMessage("a.md", tool_call_id="a")]
    with FakeServer("llamacpp") as server:
        server.routes["/props"] = {
            "default_generation_settings": {"n_ctx": 8_192},
            "chat_template_caps": {"supports_tools": True, "supports_tool_calls": False},
        }
        server.chat_model().bind_tools([ls]).invoke(history)
    assert server.chats[0]["tools"][0]["function"]["name"] == "ls"
    assert [message["content"] for message in server.chats[0]["messages"]] == [
        "hi",
        '<tool_call>\n{"name": "ls", "arguments": {"path": "/"}}\n</tool_call>',
        "a.md",
    ]


@pytest.mark.parametrize(
    ("model", "as_text"), [("smollm3-3b", True), ("granite-3.3-8b", True), ("lfm2.5-8b", False)]
)
def test_where_the_server_hides_its_template_the_family_tells(model, as_text):
    call = {"name": "ls", "args": {"path": "/"}, "id": "a"}
    history = ["hi", AIMessage("", tool_calls=[call]), ToolMessage("a.md", tool_call_id="a")]
    turn = sent("lmstudio", history, model=model)["messages"][1]
    assert ("<tool_call>" in turn["content"], "tool_calls" in turn) == (as_text, not as_text)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_every_server_gets_a_tool_whose_schema_is_an_object_with_properties(provider):
    spec = {"type": "function", "function": {"name": "ping", "parameters": {"title": "Ping"}}}
    with FakeServer(provider) as server:
        server.chat_model().bind_tools([spec]).invoke("hi")
    parameters = server.chats[0]["tools"][0]["function"]["parameters"]
    assert (parameters["type"], parameters["properties"]) == ("object", {})


def test_images():
    prompt = [HumanMessage([{"type": "text", "text": "See?"}, IMAGE])]
    assert sent("ollama", prompt)["messages"] == [
        {"role": "user", "content": "See?", "images": ["AAAA"]}
    ]
    assert sent("vllm", prompt)["messages"][0]["content"] == [
        {"type": "text", "text": "See?"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]
    text_only = {"capabilities": {"vision": False}}
    assert "AAAA" not in str(sent("vllm", [*prompt, AIMessage("Yes."), "And?"], **text_only))
    with pytest.raises(ModelInvalidRequestError, match="reads only text"):
        sent("vllm", prompt, **text_only)


@pytest.mark.parametrize(
    ("prompt", "says"),
    [
        ([], "no message"),
        ([HumanMessage([{"type": "image", "url": "https://pictures.example/a.png"}])], "base64"),
        ([HumanMessage([{"type": "audio", "base64": "AA", "mime_type": "audio/wav"}])], "audio"),
    ],
)
def test_what_cannot_be_sent_is_an_error(prompt, says):
    with pytest.raises(ModelInvalidRequestError, match=says):
        sent("ollama", prompt)


@pytest.mark.parametrize("provider", ["vllm", "ollama"])
def test_an_undecodable_file_name_does_not_end_a_conversation(provider):
    call = {"name": "ls", "args": {"path": "/caf\udce9"}, "id": "a"}
    history = ["hi", AIMessage("", tool_calls=[call]), ToolMessage("caf\udce9", tool_call_id="a")]
    with FakeServer(provider) as server:
        server.reply({"choices": [{"message": {"content": "ok"}}], "message": {}, "done": True})
        server.chat_model().invoke(history)
        assert server.chats[0]["messages"][-1]["content"] == "caf?"


@every_style
def test_refused_tools_move_into_the_prompt_and_stay_there(fake, ask):
    call = '<tool_call>\n{"name": "ls", "arguments": {"path": "/"}}\n</tool_call>'
    fake.reply(error(400, '"auto" tool choice requires --enable-auto-tool-choice'), Say(call))
    model = fake.chat_model(max_retries=0).bind_tools([ls])
    first = ask(model, "hi")
    result = ToolMessage("a</tool_response>b", tool_call_id=first.tool_calls[0]["id"])
    ask(model, ["hi", first, result])
    assert ["tools" in chat for chat in fake.chats] == [True, False, False]
    system, _, turn, response = (message["content"] for message in fake.chats[-1]["messages"])
    assert "List a folder." in system
    assert turn == call
    assert response.count("</tool_response>") == 1


@pytest.mark.parametrize(
    ("refusal", "field", "settings"),
    [
        ("Unrecognized request argument: stream_options", "stream_options", {}),
        (
            "chat_template is not supported for Mistral tokenizers",
            "chat_template_kwargs",
            {"reasoning": True},
        ),
        ("reasoning_effort must be one of low, high", "reasoning_effort", {"reasoning": False}),
        (
            "thinking_token_budget is set but there is no parser",
            "thinking_token_budget",
            {"reasoning_budget": 9},
        ),
        ("Use 'max_completion_tokens' instead.", "max_tokens", {"max_tokens": 9}),
        (
            "max_tokens=9000 cannot be greater than max_model_len=2048",
            "max_tokens",
            {"max_tokens": 9_000},
        ),
    ],
)
def test_a_refused_field_is_left_out(fake, refusal, field, settings):
    fake.reply(error(400, refusal))
    assert list(fake.chat_model(max_retries=0, **settings).stream("hi"))
    assert [field in chat for chat in fake.chats] == [True, False]


def test_an_error_that_only_mentions_a_field_is_raised_and_teaches_nothing(fake):
    model = fake.chat_model()
    fake.reply(*[error(400, "Bad role in {'stream_options': ...}")] * 2)
    with pytest.raises(ModelInvalidRequestError, match="Bad role"):
        list(model.stream("hi"))
    list(model.stream("hi"))
    assert "stream_options" in fake.chats[-1]


def test_an_overflow_is_not_sent_again(fake):
    fake.default = error(400, "This model's maximum context length is 32768 tokens.")
    with pytest.raises(ContextOverflowError, match=r"32768.*--max-model-len"):
        fake.chat_model(max_tokens=9).invoke("hi")
    assert len(fake.chats) == 1


def test_a_call_in_place_of_a_structured_answer_is_named_as_such(fake):
    model = fake.reply(Say(calls=[("ls", {"path": "/"})])).chat_model()
    with pytest.raises(OutputParserException, match="called a tool"):
        model.with_structured_output(method="json_mode", tools=[ls]).invoke("hi")


def test_a_changed_tool_is_never_sent_stale(fake):
    def plain(path: str):
        """Old."""

    model, wrapped = fake.chat_model(), tool(ls)
    bound = model.bind_tools([plain, wrapped])
    bound.kwargs["tools"][1]["function"]["parameters"]["properties"]["path"]["type"] = "null"
    plain.__doc__ = wrapped.description = "New."
    plain.__annotations__["path"] = int
    model.bind_tools([plain, wrapped]).invoke("hi")
    functions = [definition["function"] for definition in fake.chats[0]["tools"]]
    assert [f["description"] for f in functions] == ["New.", "New."]
    assert [f["parameters"]["properties"]["path"]["type"] for f in functions] == [
        "integer",
        "string",
    ]


@every_style
def test_an_adapter_of_ones_own_sees_the_headers(fake, ask):
    @dataclass
    class Company(OpenAICompatibleAdapter):
        name = "company"
        tenant: str

        def build_body(self, request, info):
            return {**super().build_body(request, info), "tenant": self.tenant}

        def read_headers(self, headers):
            return Frame(usage=Usage(cached_tokens=int(headers["x-cached"])))

    def with_header(request):
        reply = Say("Hi.").render(request, native=False)
        reply.headers["X-Cached"] = "7"
        return reply

    message = ask(fake.reply(with_header).chat_model(provider=Company("blue")), "hi")
    assert message.usage_metadata["input_token_details"] == {"cache_read": 7}
    assert (message.response_metadata["server"], fake.chats[0]["tenant"]) == ("company", "blue")
