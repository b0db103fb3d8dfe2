"""One message from every path, and no broken call runnable on any of them."""

import json
import threading

import httpx
import pytest
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage

from tests.support.fake_replies import SSE, Raw, Say, delta
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.recordings import observe, serving
from tests.support.styles import STYLES, every_style

pytestmark = pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")


def write_file(file_path: str, content: str, lines: list[int] | None = None) -> None:
    """Write a file."""


def v3(model, prompt):
    return model.stream_events(prompt, version="v3").output


def fragment(arguments, **fields):
    name = fields.pop("name", None)
    return delta(
        tool_calls=[{"index": 0, **fields, "function": {"name": name, "arguments": arguments}}]
    )


def on_every_path(say):
    """The message from invoke, and from each stream path."""

    def answer(request):
        reply = say.render(request, native=False)
        content = "".join(reply.parts)
        return httpx.Response(200, headers={"content-type": reply.content_type}, content=content)

    for version in (None, "v1"):
        model = serving(
            "/v1/chat/completions", answer, model="m", provider="vllm", output_version=version
        )
        for ask in (STYLES["invoke"], STYLES["stream"], v3):
            yield ask(model.bind_tools([write_file]), "hi")


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("version", [None, "v1"])
@pytest.mark.parametrize("ask", [*STYLES.values(), v3], ids=[*STYLES, "v3"])
def test_one_shape_from_every_server(provider, version, ask):
    calls = [("write_file", {"file_path": f"/{n}", "content": "x\n", "lines": [n]}) for n in (1, 2)]
    with FakeServer(provider) as server:
        server.reply(Say("On it.", "Two files.", calls))
        message = ask(server.chat_model(output_version=version).bind_tools([write_file]), "hi")
    assert observe(message) == {
        "text": "On it.",
        "reasoning": "Two files.",
        "tool_calls": [{"name": name, "args": args} for name, args in calls],
        "invalid_tool_calls": 0,
        "finish_reason": "tool_calls",
    }
    assert [block["type"] for block in message.content_blocks] == [
        "reasoning",
        "text",
        *["tool_call"] * 2,
    ]
    metadata, usage = message.response_metadata, message.usage_metadata
    assert (metadata["model_provider"], metadata["model_name"]) == ("gateway", "qwen3:8b")
    assert (usage["input_tokens"], usage["output_tokens"], usage["total_tokens"]) == (10, 6, 16)
    assert (metadata["estimated_usage"], metadata["repairs"]) == (["reasoning_tokens"], [])
    streamed = server.chats[-1]["stream"]
    assert ("time_to_first_token" in metadata) == streamed
    assert metadata["latency"] >= metadata.get("time_to_first_token", 0)


@settings(max_examples=40)
@given(st.text(st.sampled_from('ab"\\[]{}\né')), st.data())
def test_no_prefix_of_a_call_is_runnable_on_any_path(content, data):
    arguments = json.dumps({"file_path": "/a", "lines": [1, 2], "content": content})
    prefix = arguments[: data.draw(st.integers(1, len(arguments) - 1))]
    finish = data.draw(st.sampled_from(["length", "stop", "tool_calls"]))
    messages = list(on_every_path(Say(calls=[("write_file", prefix)], finish=finish)))
    for message in messages:
        assert message.tool_calls == []
        assert [call["name"] for call in message.invalid_tool_calls] == ["write_file"]
        assert "tool_call" not in [block["type"] for block in message.content_blocks]
    assert len({message.invalid_tool_calls[0]["args"] for message in messages}) == 1


def test_a_filtered_reply_runs_nothing():
    say = Say(calls=[("write_file", {"file_path": "/a", "content": "b"})], finish="content_filter")
    for message in on_every_path(say):
        assert (message.tool_calls, len(message.invalid_tool_calls)) == ([], 1)
        (problem,) = message.response_metadata["invalid_tool_calls"].values()
        assert "filter" in problem["error"]


@pytest.mark.parametrize("mode", ["values", "messages"])
def test_a_cut_delete_removes_nothing(fake, tmp_path, mode):
    (tmp_path / "src").mkdir()
    fake.reply(Say(calls=[("delete", '{"file_path": "/src')], finish="tool_calls"))
    backend = FilesystemBackend(tmp_path, virtual_mode=True)
    agent = create_deep_agent(model=fake.chat_model(guards=False), backend=backend)
    list(agent.stream({"messages": "hi"}, stream_mode=mode))
    assert (tmp_path / "src").is_dir()


def test_a_calls_name_and_strings_arrive_while_it_is_written(fake):
    seen_name, seen_text = threading.Event(), threading.Event()
    parts = [fragment("", id="a", name="write_file"), seen_name]
    parts += [fragment('{"file_path": "/a", "content": "one'), seen_text]
    fake.reply(Raw([*parts, fragment(' two"}'), delta("tool_calls")], content_type=SSE))
    total = None
    for chunk in fake.chat_model(timeout=20).bind_tools([write_file]).stream("hi"):
        total = chunk if total is None else total + chunk
        seen_name.set()
        if total.tool_calls[0]["args"].get("content") == "one":
            seen_text.set()
    assert total.tool_calls[0]["args"] == {"file_path": "/a", "content": "one two"}


@every_style
def test_an_id_from_earlier_in_the_conversation_is_replaced(fake, ask):
    fake.reply(Raw([fragment("{}", id="call_0", name="ls"), delta("tool_calls")], content_type=SSE))
    earlier = AIMessage("", tool_calls=[{"name": "ls", "args": {}, "id": "call_0"}])
    history = ["hi", earlier, ToolMessage("", tool_call_id="call_0")]
    assert ask(fake.chat_model(), history).tool_calls[0]["id"] not in ("call_0", None)


@every_style
def test_absent_usage_is_estimated_and_labelled(fake, ask):
    fake.reply(Raw([delta(content="Four, I think."), delta("stop")], content_type=SSE))
    message = ask(fake.chat_model(), "What is two and two?")
    assert (message.usage_metadata["input_tokens"], message.usage_metadata["output_tokens"]) == (
        9,
        4,
    )
    assert message.response_metadata["estimated_usage"] == ["input_tokens", "output_tokens"]


def test_logprobs_and_chunked_content(fake):
    content = [{"type": "thinking", "thinking": [{"text": "Hm."}]}, {"type": "text", "text": "Hi"}]
    logprobs = {"content": [{"token": "Hi", "logprob": -0.1}]}
    fake.reply({"choices": [{"message": {"content": content}, "logprobs": logprobs}]})
    message = fake.chat_model().invoke("hi", logprobs=True)
    assert (message.text, message.additional_kwargs) == ("Hi", {"reasoning_content": "Hm."})
    assert message.response_metadata["logprobs"] == logprobs


async def test_batches_keep_their_order(fake):
    fake.default = lambda request: Say(request["messages"][0]["content"])
    prompts, model = [f"prompt {n}" for n in range(12)], fake.chat_model()
    assert [message.text for message in model.batch(prompts)] == prompts
    assert [message.text for message in await model.abatch(prompts)] == prompts


@every_style
def test_a_call_that_the_server_closed_at_the_cap_is_cut(fake, ask):
    fake.reply(Say(calls=[("write_file", {"file_path": "/a"})], finish="tool_calls"))
    message = ask(fake.chat_model(max_tokens=1).bind_tools([write_file]), "hi")
    assert (message.tool_calls, message.response_metadata["finish_reason"]) == ([], "length")


@every_style
def test_a_model_declared_to_open_the_tag(fake, ask):
    fake.reply(Say("Hm.\n</think>\n\nFour."))
    message = ask(fake.chat_model(capabilities={"opens_reasoning": True}), "hi")
    assert (message.text, message.additional_kwargs) == ("Four.", {"reasoning_content": "Hm."})


@every_style
def test_older_ollamas_calls_have_no_id_and_all_the_same_index(ask):
    calls = [{"function": {"index": 0, "name": "ls", "arguments": {"path": p}}} for p in "ab"]
    with FakeServer("ollama") as server:
        server.reply({"message": {"tool_calls": calls}, "done": True})
        first, second = ask(server.chat_model(), "hi").tool_calls
    assert (first["args"], second["args"]) == ({"path": "a"}, {"path": "b"})
    assert first["id"] != second["id"]


@every_style
def test_gpt_oss_with_its_special_tokens_stripped(ask):
    with FakeServer(model="gpt-oss-20b") as server:
        message = ask(server.reply(Say("analysisWe add.assistantfinalFour")).chat_model(), "hi")
    assert (message.text, message.additional_kwargs) == ("Four", {"reasoning_content": "We add."})
