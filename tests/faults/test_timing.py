"""Silence, promptness and back-pressure. The server waits on events, so no test reads a clock."""

import asyncio
import itertools
import threading
import time

import pytest

from gateway_model import errors
from gateway_model.transport import incoming
from tests.support.fake_replies import SSE, Raw, Say, delta, event
from tests.support.wires import ENDING, PATIENCE, Verbatim, every_way, sse, streaming_ways

FILLERS = {
    "silence": "",
    "comments": ": ping\n\n",
    "empty-frames": delta(content=""),
    "empty-calls": delta(tool_calls=[{"index": 0, "function": {"arguments": ""}}]),
    "unfinished-frame": " ",
}
every_filler = pytest.mark.parametrize("filler", FILLERS.values(), ids=FILLERS)


def stuck(filler, *first, content_type=SSE):
    return Raw(itertools.chain(first, itertools.cycle([filler, 0.01])), content_type=content_type)


def settled(way, server, **timeouts):
    """A model that knows its server already, so that a short timeout hits the chat alone."""
    model = way.model(server, max_retries=0)
    way.ask(model)
    return model.model_copy(update=timeouts)


@every_way
@pytest.mark.parametrize(
    "reply",
    [
        lambda: Raw(status=None, ending="hang"),
        lambda: Raw(ending="hang"),
        lambda: stuck(" ", content_type="application/json"),
    ],
    ids=["no-head", "no-body", "endless-spaces"],
)
def test_a_reply_that_never_comes_times_out(way, server, reply):
    model = settled(way, server, timeout=0.1)
    server.reply(reply())
    with pytest.raises(errors.TimedOutError, match=r"timeout=0\.1"):
        way.ask(model)
    assert way.runner.run(server.left())


@pytest.mark.parametrize("way", ["ainvoke", "astream"], indirect=True)
def test_interim_replies_do_not_put_off_the_timeout(way, server):
    model = settled(way, server, timeout=0.1)
    server.reply(Verbatim(itertools.cycle([b"HTTP/1.1 102 Processing\r\n\r\n", 0.01])))
    with pytest.raises(errors.TimedOutError):
        way.ask(model)


@streaming_ways
@every_filler
def test_only_output_counts_as_the_first_token(way, server, filler):
    model = settled(way, server, first_token_timeout=0.1)
    server.reply(stuck(filler))
    with pytest.raises(errors.TimedOutError, match=r"first token \(first_token_timeout=0\.1\)"):
        way.ask(model)
    assert way.runner.run(server.left())


@streaming_ways
@every_filler
def test_only_output_counts_as_the_next_token(way, server, filler):
    model = settled(way, server, timeout=0.1, first_token_timeout=600, max_retries=2)
    server.reply(stuck(filler, delta(content="So")))
    with pytest.raises(errors.TimedOutError, match=r"next token \(timeout=0\.1\)"):
        way.ask(model)
    assert (way.text, len(server.chats)) == ("So", 2)


@streaming_ways
def test_a_slow_consumer_is_not_a_silent_server(way, server):
    model = settled(way, server, timeout=0.2, first_token_timeout=600)
    seen = threading.Event()
    server.reply(sse(delta(content="a"), seen, delta(content="b"), *ENDING))

    def dawdle(chunk):
        if not seen.is_set():
            seen.set()
            time.sleep(0.5)

    assert way.ask(model, on_chunk=dawdle).text == "ab"


@streaming_ways
def test_the_first_token_is_not_held_for_a_batch(way, server, monkeypatch):
    monkeypatch.setattr(incoming, "HOLD", 600)
    seen = threading.Event()
    server.reply(sse(delta(role="assistant"), 0.02, delta(content="First"), seen, *ENDING))
    model = way.model(server, timeout=PATIENCE, max_retries=0)
    assert way.ask(model, on_chunk=lambda chunk: seen.set()).text == "First"


@streaming_ways
def test_text_never_waits_for_the_next_frame(way, server):
    seen = {word: threading.Event() for word in ["one", "two", "three"]}
    parts = [part for word in seen for part in (delta(content=word), seen[word])]
    server.reply(sse(*parts, delta("stop"), event("[DONE]")))
    model = way.model(server, timeout=PATIENCE, max_retries=0)
    way.ask(model, on_chunk=lambda chunk: chunk.text and seen[chunk.text].set())
    assert way.text == "onetwothree"


@streaming_ways
def test_tokens_that_arrive_together_are_one_chunk(way, server):
    server.reply(Say("x" * 500, piece=1))
    assert way.ask(way.model(server)).text == "x" * 500
    assert len(way.chunks) < 250


@streaming_ways
def test_a_consumer_that_stops_reading_stops_the_server(way, server):
    frames, sent = 2_000, []
    frame = f": {'x' * 32_768}\n{delta(content='x')}"
    counted = (sent.append(1) or frame for _ in range(frames))
    server.reply(Raw(itertools.chain(counted, ENDING), content_type=SSE))
    model = way.model(server)

    async def until_stalled():
        before = -1
        while before != len(sent):
            before = len(sent)
            await asyncio.sleep(0.15)
        return before

    async def read_async():
        stream = model.astream("hi")
        first, stalled_at = await anext(stream), await until_stalled()
        return stalled_at, [first, *[chunk async for chunk in stream]]

    async def read_blocking():
        stream = model.stream("hi")
        first, stalled_at = next(stream), await until_stalled()
        return stalled_at, [first, *stream]

    stalled_at, chunks = way.runner.run(read_async() if way.style == "astream" else read_blocking())
    assert stalled_at < frames / 2
    assert "".join(chunk.text for chunk in chunks) == "x" * frames
