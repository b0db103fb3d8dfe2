"""Streams that stop early: never a false success, doubled text, or a call that could run."""

import json
import threading
from pathlib import Path

import pytest
from deepagents import create_deep_agent

from gateway_model import errors
from tests.support.fake_replies import Raw, Say, delta, event, json_reply
from tests.support.styles import reasoning_of
from tests.support.wires import (
    WatchedServer,
    default_streams,
    default_ways,
    every_way,
    sse,
    streaming_ways,
    total,
)

RECORDINGS = Path(__file__).parents[1] / "recordings"


def read_file(file_path: str) -> str:
    """Read a file."""
    return file_path


def gist(message):
    calls = [(call["name"], call["args"]) for call in message.tool_calls]
    return message.text, reasoning_of(message), calls, message.response_metadata["finish_reason"]


@default_streams
@pytest.mark.parametrize("ending", ["clean", "close"])
@pytest.mark.parametrize("provider", ["vllm", "ollama"])
def test_a_recorded_stream_cut_at_every_byte(way, provider, ending):
    recording = json.loads((RECORDINGS / provider / "tool.stream.json").read_bytes())
    body, content_type = recording["body"].encode(), recording["content_type"]
    finish = body.index(b'"done":true' if provider == "ollama" else b'"finish_reason":"tool_calls"')
    with WatchedServer(provider, "scripted") as server:
        model = way.model(server, max_retries=0)
        endpoint, model = model._tracker("scripted"), model.bind_tools([read_file])
        server.default = Raw([body], content_type=content_type)
        right = gist(way.ask(model))
        assert right[2] == [("read_file", {"file_path": "/notes.md"})]
        # Asking the server about itself after each cut would take most of the time.
        endpoint.learn_from = lambda failure: None
        # Each lost connection has to be made anew, so those cuts are sampled.
        for cut in range(0, len(body), 1 if ending == "clean" else 13):
            server.default = Raw([body[:cut]], content_type=content_type, ending=ending)
            try:
                message = way.ask(model)
            except errors.CutStreamError:
                assert not (way.chunks and total(way.chunks).tool_calls), cut
            else:
                assert cut > finish
                assert gist(message) == right, cut


def call_delta(arguments, index=0, **named):
    function = {**named, "arguments": arguments}
    return delta(tool_calls=[{"index": index, "id": named and f"c{index}", "function": function}])


FAILURES = {
    "clean": ([], "clean"),
    "reset": ([], "reset"),
    "silence": ([], "hang"),
    "error": ([event({"error": {"message": "out of memory"}})], "clean"),
    "abort": ([delta("abort"), event("[DONE]")], "clean"),
    "garbage": ([event("{")], "clean"),
}


@default_streams
@pytest.mark.parametrize("output_version", ["v0", "v1"])
@pytest.mark.parametrize(("rest", "ending"), FAILURES.values(), ids=FAILURES)
@pytest.mark.parametrize("arguments", ['{"file_path": "/no', '{"file_path": "/a"}'])
def test_a_failed_streams_chunks_hold_no_runnable_call(
    way, server, arguments, rest, ending, output_version
):
    seen = threading.Event()
    calls = call_delta('{"file_path": "/b"}', 0, name="read_file")
    calls += call_delta(arguments, 1, name="read_file")
    server.reply(sse(calls, seen, *rest, ending=ending))
    timeouts = {"first_token_timeout": 20, "timeout": 0.1 if ending == "hang" else 20}
    model = way.model(server, output_version=output_version, **timeouts).bind_tools([read_file])
    with pytest.raises(errors.GatewayError):
        way.ask(model, on_chunk=lambda chunk: seen.set())
    assert total(way.chunks).tool_calls == []
    assert len(server.chats) == 1


@streaming_ways
@pytest.mark.parametrize("field", ["content", "reasoning"])
def test_output_that_reached_the_caller_is_never_asked_for_again(way, server, field):
    seen = threading.Event()
    server.reply(sse(delta(**{field: "Once"}), seen, ending="reset"))
    with pytest.raises(errors.CutStreamError, match="stopped before its ending"):
        way.ask(way.model(server), on_chunk=lambda chunk: seen.set())
    assert way.text + reasoning_of(total(way.chunks)) == "Once"
    assert len(server.chats) == 1


@every_way
def test_a_cut_that_the_caller_cannot_have_seen_is_asked_for_again(way, server):
    first = delta(role="assistant") if way.streams else delta(content="Half a")
    server.reply(sse(first, ending="close"), Say("Whole."))
    assert way.ask(way.model(server)).text == "Whole."


@default_ways
def test_a_whole_reply_that_says_it_is_unfinished_is_no_answer(way):
    with WatchedServer("ollama") as server:
        server.default = json_reply({"message": {"content": "la la la"}, "done": False})
        with pytest.raises(errors.CutStreamError):
            way.ask(way.model(server))


def test_an_agent_runs_a_tool_once_however_its_turns_are_cut(server):
    paid = []

    def pay(amount: int) -> str:
        """Pay."""
        paid.append(amount)
        return "paid"

    cut_call = sse(call_delta('{"amount": 1}', name="pay"), ending="close")
    server.reply(cut_call, Say(calls=[("pay", {"amount": 10})]), sse(ending="reset"), Say("Paid."))
    state = create_deep_agent(server.chat_model(), [pay]).invoke({"messages": "Pay 10."})
    assert (paid, state["messages"][-1].text) == ([10], "Paid.")
