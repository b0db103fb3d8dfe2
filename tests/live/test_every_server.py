"""The main job and the promises around it, on each real server with its default settings."""

import pytest
from deepagents import HarnessProfile, create_deep_agent, register_harness_profile
from deepagents.backends import FilesystemBackend
from langchain.agents import create_agent
from langchain_core.exceptions import ContextOverflowError, ModelError, ModelNotFoundError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel, Field

from gateway_model import LocalGatewayChatModel, _private
from tests.support.styles import every_style, reasoning_of


def read_file(file_path: str) -> str:
    """Read a file."""
    return "Buy milk."


def write_file(file_path: str, content: str) -> None:
    """Write a file."""


class Sum(BaseModel):
    answer: int


@pytest.fixture
def model(real_server):
    return LocalGatewayChatModel(model=real_server.model, base_url=real_server.url, seed=1)


@pytest.mark.parametrize("streaming", [None, True])
async def test_a_deep_agent_reads_a_real_file(model, streaming, tmp_path):
    (tmp_path / "notes.md").write_text("Buy oat milk.")
    agent = create_deep_agent(
        model=model.model_copy(update={"streaming": streaming}),
        backend=FilesystemBackend(tmp_path, virtual_mode=True),
    )
    for state in (
        agent.invoke({"messages": "[tool]"}),
        await agent.ainvoke({"messages": "[tool]"}),
    ):
        _, _, result, answer = state["messages"]
        assert "Buy oat milk." in result.text
        assert answer.text == "All done."


@every_style
def test_reasoning_and_its_count_arrive(model, real_server, ask):
    message = ask(model, "[think]")
    assert message.content == "The answer is 4."
    assert message.additional_kwargs["reasoning_content"] == "Two plus two makes four."
    usage, metadata = message.usage_metadata, message.response_metadata
    assert 3 <= usage["output_token_details"]["reasoning"] < usage["output_tokens"]
    counted_by_server = real_server.provider == "vllm"
    assert metadata.get("estimated_usage") == (None if counted_by_server else ["reasoning_tokens"])
    assert (metadata["server"], metadata["finish_reason"]) == (real_server.provider, "stop")
    assert ("timings" in metadata) != counted_by_server


@every_style
def test_unicode_arrives_intact(model, ask):
    message = ask(model, "[unicode]")
    assert message.content == "你好 café 🎉 a\u2028b\x85end"
    assert reasoning_of(message) == "思考\u2028é."


@every_style
def test_the_window_is_the_loaded_one_and_a_longer_prompt_raises(model, real_server, ask):
    window = 16_384 if real_server.provider == "ollama" else 32_768
    assert ask(model, "word " * (window // 5 - 100) + "[think]").text == "The answer is 4."
    assert model.profile["max_input_tokens"] == window
    with pytest.raises(ContextOverflowError, match=str(window)):
        ask(model, "word " * (window // 5 + 100) + "[think]")


def test_a_registered_suffix_reaches_the_server(model):
    # The scripted model follows the latest cue, and only the suffix has one.
    register_harness_profile(model.profile_key, HarnessProfile(system_prompt_suffix="[think]"))
    try:
        state = create_deep_agent(model=model).invoke({"messages": "What is it?"})
    finally:
        del _private.harness_profiles()[model.profile_key]
    assert state["messages"][-1].text == "The answer is 4."


def test_a_missing_model_lists_close_names(real_server):
    model = LocalGatewayChatModel(model="scriptd", base_url=real_server.url)
    with pytest.raises(ModelNotFoundError, match="closest names: scripted"):
        model.invoke("hi")


def test_the_server_is_found_without_a_url(real_server, monkeypatch):
    monkeypatch.setenv("LOCAL_GATEWAY_PORTS", str(real_server.port))
    message = LocalGatewayChatModel(model="scripted").invoke("[think]")
    assert message.response_metadata["base_url"] == real_server.url


@every_style
def test_parallel_calls(model, ask):
    calls = ask(model.bind_tools([read_file]), "[parallel]").tool_calls
    assert [call["args"] for call in calls] == [{"file_path": "/a.md"}, {"file_path": "/b.md"}]
    assert calls[0]["id"] != calls[1]["id"]


@every_style
def test_a_cut_call_cannot_run(model, ask):
    message = ask(model.bind_tools([write_file]), "[cut]", max_tokens=16)
    assert (message.tool_calls, message.text) == ([], "")
    assert message.response_metadata["finish_reason"] == "length"


@every_style
def test_thinking_switches_off_and_on(model, ask):
    quiet = model.model_copy(update={"reasoning": False})
    assert reasoning_of(ask(quiet, "[json]")) == ""
    for reasoning in (True, "low", "high"):
        message = ask(quiet, "[think]", reasoning=reasoning)
        assert (message.text, bool(reasoning_of(message))) == ("The answer is 4.", True)
    message = ask(quiet, "[think]")
    assert (message.text, reasoning_of(message)) == ("The answer is 4.", "")


@every_style
def test_a_budget_ends_endless_thinking(model, ask):
    message = ask(model, "[endless]", reasoning_budget=20, max_tokens=100)
    assert 0 < message.usage_metadata["output_token_details"]["reasoning"] <= 70


@every_style
def test_thinking_that_ate_the_reply_is_followed_by_an_answer(model, ask):
    message = ask(model, "[think]", max_tokens=6)
    assert message.text == "The answer is 4."
    assert reasoning_of(message).startswith("Two plus")
    assert message.usage_metadata["output_tokens"] > 6


@pytest.mark.parametrize(
    ("choice", "allowed"), [("any", {"write_file", "read_file"}), ("read_file", {"read_file"})]
)
def test_a_forced_call(model, choice, allowed):
    # A grammar takes the scripted model off its script, and then the sampler picks the tool.
    bound = model.bind_tools([write_file, read_file], tool_choice=choice)
    (call,) = bound.invoke("[tool]").tool_calls
    assert call["name"] in allowed


def test_a_forced_call_never_comes_back_as_an_answer(model):
    try:
        message = model.bind_tools([read_file], tool_choice="any").invoke("[think]", max_tokens=40)
    except ModelError:
        return
    assert message.tool_calls or message.invalid_tool_calls


def test_no_call_under_tool_choice_none(model):
    assert model.bind_tools([read_file], tool_choice="none").invoke("[tool]").tool_calls == []


@pytest.mark.parametrize("method", ["json_schema", "json_mode"])
def test_structured_output(model, method):
    structured = model.with_structured_output(Sum, method=method)
    assert structured.invoke("[json]") == Sum(answer=4)
    assert list(structured.stream("[json]"))[-1] == Sum(answer=4)


def test_an_agent_with_a_response_format_can_both_call_and_answer(model):
    agent = create_agent(model, [read_file], response_format=Sum)
    assert agent.invoke({"messages": "[json]"})["structured_response"] == Sum(answer=4)
    assert model.bind_tools([read_file], response_format=Sum).invoke("[tool]").tool_calls


def test_a_call_or_json_can_follow_an_assistant_message(model):
    said = AIMessage("Let me see.")
    assert model.bind_tools([read_file]).invoke(["[tool]", said]).tool_calls
    assert model.with_structured_output(Sum).invoke(["[json]", said]) == Sum(answer=4)


def test_a_schema_from_another_generator_is_accepted(model):
    properties = {"child": {"$ref": "#"}, "name": {"type": "string", "required": True}}
    tree = {"name": "tree", "parameters": {"type": "object", "properties": properties}}
    assert model.bind_tools([tree, read_file]).invoke("[tool]").tool_calls


def test_an_awkward_schema_is_accepted(model):
    class Folder(BaseModel):
        name: str = Field(max_length=100_000, pattern=r"\w+(?:\.\w+)?")
        children: list["Folder"] = Field(default=[], max_length=5_000)

    assert model.bind_tools([Folder, read_file]).invoke("[tool]").tool_calls


def test_an_untidy_history_is_accepted(model):
    broken = {"name": "read_file", "args": '{"file_path": /a', "id": "toolu_1", "error": None}
    history = [
        SystemMessage(""),
        ToolMessage("left over", tool_call_id="gone"),
        HumanMessage([{"type": "text", "text": "Read it."}]),
        AIMessage("", invalid_tool_calls=[broken]),
        ToolMessage("That was not JSON.", tool_call_id="toolu_1"),
        AIMessage(""),
        AIMessage("", tool_calls=[{"name": "read_file", "args": {}, "id": "never_answered"}]),
        SystemMessage("Be brief."),
        HumanMessage("[think]"),
    ]
    assert model.bind_tools([read_file]).invoke(history).text == "The answer is 4."


def test_token_counts(model, real_server):
    messages = [HumanMessage("[tool] Please read the notes.")]
    counted = model.get_num_tokens_from_messages(messages, tools=[read_file])
    if real_server.provider == "ollama":
        assert 20 < counted < 100
    else:
        sent = model.bind_tools([read_file]).invoke(messages).usage_metadata["input_tokens"]
        assert counted == sent
        assert model.get_token_ids("abc") == [97, 98, 99]
