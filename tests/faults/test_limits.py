"""Replies past a limit are refused while they arrive. None of these ever ends by itself."""

import itertools
import sys

import pytest

from gateway_model import errors
from tests.support.fake_replies import JSON, NDJSON, SSE, Raw, Say, delta, event
from tests.support.wires import default_ways, run_program

KIB_64 = 65_536
HEADROOM_MIB = 400


def endless(first, repeated, content_type=SSE, status=200):
    block = repeated * max(KIB_64 // len(repeated), 1)
    return Raw(itertools.chain([first], itertools.repeat(block.encode())), status, content_type)


def calls(**function):
    return delta(tool_calls=[{"index": 0, "function": function}])


def floods():
    logprobs = {"content": [{"token": "x" * KIB_64}]}
    long_ids = (
        delta(tool_calls=[{"index": index, "id": f"{index:1000000}", "function": {"name": "ls"}}])
        for index in itertools.count()
    )
    return {
        "one line": endless('data: {"a": "', "x"),
        "one event": endless("", "data: ab\n"),
        "one json line": endless('{"a": "', "x", NDJSON),
        "a body": endless('{"a": "', "x", JSON),
        "an error's body": endless("", "x", JSON, 500),
        "tiny values": Raw([event("[" + "[[]]," * 6_000_000 + "0]")], content_type=SSE),
        "tiny values in a body": Raw(["[" + '{"":0},' * 4_000_000 + "0]"]),
        "tiny values in an error": Raw(["[" + "[[]]," * 6_000_000 + "0]"], 500),
        "nesting": endless("data: ", "["),
        "text": endless("", delta(content="x" * KIB_64)),
        "reasoning": endless("", delta(reasoning="x" * KIB_64)),
        "arguments": endless(calls(name="ls", arguments='{"a": "'), calls(arguments="x" * KIB_64)),
        "nested arguments": endless(
            calls(name="ls", arguments='{"a":'), calls(arguments="[" * 999)
        ),
        "tiny arguments": endless(
            calls(name="ls", arguments='{"a": ['), calls(arguments="[[]]," * 9_999)
        ),
        "logprobs": endless("", event({"choices": [{"logprobs": logprobs}]})),
        "call ids": Raw(long_ids, content_type=SSE),
    }


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory through /proc and RLIMIT_DATA")
@pytest.mark.parametrize("call", ["model.invoke(name)", "asyncio.run(model.ainvoke(name))"])
def test_floods_are_refused_under_a_memory_cap(server, call):
    replies = {"warm up": Say("Ready."), **floods()}
    server.default = lambda body: replies[body["messages"][0]["content"]]
    printed = run_program(
        f"""
        import pathlib, resource
        name, model.guards = "warm up", False
        {call}
        pages = int(pathlib.Path("/proc/self/statm").read_text().split()[5])
        cap = pages * resource.getpagesize() + ({HEADROOM_MIB} << 20)
        resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
        for name in {list(replies)[1:]}:
            try:
                {call}
            except GatewayError as error:
                print(name, type(error).__name__, error, sep=": ")
        """,
        server,
    )
    for name, line in zip(list(replies)[1:], printed.splitlines(), strict=True):
        assert line.startswith(f"{name}: BadReplyError")
        assert "Set max_tokens" in line
    assert len(server.chats) == len(replies)


@default_ways
def test_deep_nesting_in_a_small_frame_is_an_error(way, server):
    server.reply(Raw([event("[" * 50_000 + "]" * 50_000)], content_type=SSE))
    with pytest.raises(errors.BadReplyError, match="recursion limit"):
        way.ask(way.model(server))


@default_ways
def test_a_large_reply_below_the_limits_arrives_whole(way, server):
    table = "1,2,[3],{4}\n" * 200_000
    server.reply(Say(table, piece=len(table) // 2))
    assert way.ask(way.model(server, guards=False)).text.strip() == table.strip()
