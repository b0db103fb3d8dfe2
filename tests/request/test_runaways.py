"""A model that never stops is stopped, and asked again within one budget."""

import itertools
import json

import pytest

from gateway_model import NoAnswerError
from tests.support.fake_replies import NDJSON, SSE, Raw, Say, delta
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.styles import every_style, reasoning_of
from tests.support.wires import PATIENCE

LOOP = "Wait, let me check that again. "


def endless(*first, **fields):
    return Raw(itertools.chain(first, itertools.repeat(delta(**fields))), content_type=SSE)


def write(content: str) -> None:
    """Write a file."""


@pytest.fixture
def server():
    with FakeServer("lmstudio") as server:
        yield server


@every_style
def test_looping_thought_is_stopped_and_the_answer_asked_for(server, ask):
    thinking = Raw([delta(reasoning=LOOP)] * 120, content_type=SSE, ending="hang")
    message = ask(server.reply(thinking, Say("Four.")).chat_model(), "hi")
    assert server.client_left.wait(PATIENCE)
    metadata = message.response_metadata
    assert (message.text, metadata["finish_reason"], metadata["generations"]) == (
        "Four.",
        "stop",
        2,
    )
    assert metadata["repairs"] == ["asked_again_reasoning_only", "stopped_repeating"]
    assert reasoning_of(message).startswith(LOOP)


@every_style
def test_a_second_loop_is_an_error_that_blames_sampling(server, ask):
    server.reply(endless(reasoning=LOOP), endless(content=LOOP))
    with pytest.raises(NoAnswerError, match=r"repeating itself.*presence_penalty") as raised:
        ask(server.chat_model(max_retries=9), "hi")
    assert ("window" in str(raised.value), len(server.chats)) == (False, 2)


@every_style
def test_looping_text_ends_as_a_cut_reply(server, ask):
    metadata = ask(server.reply(endless(content=LOOP)).chat_model(), "hi").response_metadata
    assert (metadata["finish_reason"], metadata["repairs"]) == ("length", ["stopped_repeating"])
    assert server.client_left.wait(PATIENCE)


@every_style
def test_a_call_whose_arguments_loop_never_runs(server, ask):
    start = {"index": 0, "id": "a", "function": {"name": "write", "arguments": '{"content": "'}}
    more = {"index": 0, "function": {"arguments": LOOP}}
    server.reply(endless(delta(tool_calls=[start]), tool_calls=[more]))
    message = ask(server.chat_model().bind_tools([write]), "hi")
    assert (message.tool_calls, len(message.invalid_tool_calls)) == ([], 1)


def test_a_loop_on_ollama():
    line = json.dumps({"message": {"thinking": LOOP}}) + "\n"
    with FakeServer("ollama") as server:
        server.reply(Raw([line] * 120, content_type=NDJSON, ending="hang"), Say("Four."))
        assert server.chat_model().invoke("hi").text == "Four."
        assert server.chats[1]["think"] is False


@every_style
def test_a_long_table_arrives_whole(server, ask):
    table = "\n".join(f"{n},0,0,0,none,none" for n in range(4_000))
    server.reply(Say(table, calls=[("write", {"content": table})], piece=200))
    message = ask(server.chat_model().bind_tools([write]), "hi")
    assert message.text == message.tool_calls[0]["args"]["content"] == table


def test_repeats_that_the_model_ends_itself_are_kept(fake):
    message = fake.reply(Say("ha" * 50_000)).chat_model().invoke("Laugh.")
    assert (len(message.text), message.response_metadata["repairs"]) == (100_000, [])


def test_without_guards_nothing_is_stopped(server):
    model = server.reply(Say("ha" * 50_000, piece=100)).chat_model(guards=False)
    assert sum(len(chunk.text) for chunk in model.stream("Laugh.")) == 100_000


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_reply_without_a_limit_is_streamed_to_be_watched(provider):
    with FakeServer(provider) as server:
        server.chat_model().invoke("hi")
        assert server.chats[0]["stream"] is (provider != "vllm")


@pytest.mark.parametrize(
    "setting",
    [{"max_tokens": 9}, {"streaming": False}, {"disable_streaming": True}, {"guards": False}],
    ids=str,
)
def test_what_keeps_a_reply_whole(server, setting):
    server.chat_model(**setting).invoke("hi")
    assert server.chats[0]["stream"] is False


def test_vllm_is_streamed_from_its_first_runaway_on(fake):
    model = fake.reply(Say(reasoning=LOOP * 500, finish="length")).chat_model()
    assert [model.invoke("hi").text for _ in range(2)] == ["Hello."] * 2
    assert [chat["stream"] for chat in fake.chats] == [False, True, True]


@pytest.mark.parametrize(("most", "requests"), [(0, 1), (1, 2)])
def test_a_caller_can_cap_the_reasks(fake, most, requests):
    fake.default = Say(reasoning="Hm.")
    with pytest.raises(NoAnswerError, match="tool_choice"):
        fake.chat_model().bind_tools([write], tool_choice="any").invoke("hi", max_reasks=most)
    assert len(fake.chats) == requests


@pytest.mark.parametrize("most", [-1, "2", True])
def test_the_cap_is_a_count(fake, most):
    with pytest.raises(ValueError, match="max_reasks"):
        fake.chat_model().invoke("hi", max_reasks=most)


@every_style
def test_generation_stops_where_the_model_invents_a_result(server, ask):
    call = '<tool_call>{"name": "write", "arguments": {"content": "a"}}</tool_call>'
    server.reply(
        Raw([delta(content=f"{call}\n<tool_response>ok")], content_type=SSE, ending="hang")
    )
    message = ask(server.chat_model().bind_tools([write]), "hi")
    assert (message.text, [call["args"] for call in message.tool_calls]) == ("", [{"content": "a"}])
