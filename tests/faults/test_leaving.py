"""A caller who leaves closes the connection, so that the server stops generating."""

import asyncio
import gc
import itertools
import signal
import threading

import pytest
from deepagents import create_deep_agent

from gateway_model import stream_lanes
from tests.support.fake_replies import SSE, Raw, Say, delta
from tests.support.wires import PATIENCE, eventually, sse

blocking = pytest.mark.parametrize("way", ["stream", "stream-httpx"], indirect=True)
on_a_loop = pytest.mark.parametrize("way", ["astream", "astream-httpx"], indirect=True)

REPLIES = {
    "silent": lambda: sse(delta(content="So"), ending="hang"),
    "flooding": lambda: Raw(itertools.repeat(delta(content="x" * 999)), content_type=SSE),
}
every_reply = pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)


@pytest.fixture(autouse=True)
def _without_the_collectors_help():
    gc.disable()
    yield
    gc.enable()


def readers():
    return [thread for thread in threading.enumerate() if thread.name == "gateway-reader"]


async def cancel_once_asked(server, awaitable, requests=1):
    task = asyncio.ensure_future(awaitable)
    assert await asyncio.to_thread(eventually, lambda: len(server.chats) >= requests)
    await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def drain(stream):
    async for _ in stream:
        pass


@blocking
@every_reply
@pytest.mark.parametrize("how", ["break", "close"])
def test_leaving_a_stream(way, server, reply, how):
    model = way.model(server.reply(reply()), guards=False)
    if how == "break":
        for _ in model.stream("hi"):
            break
    else:
        stream = model.stream("hi")
        next(stream)
        stream.close()
    assert server.client_left.wait(PATIENCE)
    assert eventually(lambda: not readers())
    assert way.ask(model).text == "Hello."


@on_a_loop
@every_reply
@pytest.mark.parametrize("how", ["break", "aclose"])
def test_leaving_an_async_stream(way, server, reply, how, caplog):
    model = way.model(server.reply(reply()), guards=False)

    async def leave():
        if how == "break":
            async for _ in model.astream("hi"):
                break
        else:
            stream = model.astream("hi")
            await anext(stream)
            await stream.aclose()
        assert await server.left()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    way.runner.run(leave())
    assert way.ask(model).text == "Hello."
    assert not [record for record in caplog.records if record.name == "asyncio"]


@on_a_loop
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "reply",
    [Raw(status=None, ending="hang"), Raw(ending="hang"), sse(ending="hang"), REPLIES["silent"]()],
    ids=["head", "body", "first-token", "next-token"],
)
def test_cancelling_while_waiting_for(way, server, reply, streamed):
    model = way.model(server.reply(reply))

    async def cancel():
        call = drain(model.astream("hi")) if streamed else model.ainvoke("hi")
        await cancel_once_asked(server, call)
        assert await server.left()

    way.runner.run(cancel())
    assert way.ask(model).text == "Hello."
    assert len(server.chats) == 2


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
@blocking
@pytest.mark.parametrize("reply", [Raw(status=None, ending="hang"), sse(ending="hang")])
def test_ctrl_c(way, server, reply):
    def interrupt(body):
        arguments = (threading.main_thread().ident, signal.SIGINT)
        threading.Timer(0.1, signal.pthread_kill, arguments).start()
        return reply

    model = way.model(server.reply(interrupt))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            way.ask(model)
    finally:
        signal.signal(signal.SIGINT, before)
    assert server.client_left.wait(PATIENCE)


DELEGATE = Say(calls=[("task", {"description": "Look.", "subagent_type": "general-purpose"})])


@pytest.mark.parametrize("earlier", [[], [DELEGATE]], ids=["agent", "subagent"])
async def test_cancelling_an_agent(server, earlier):
    agent = create_deep_agent(server.reply(*earlier, Raw(status=None, ending="hang")).chat_model())
    await cancel_once_asked(server, agent.ainvoke({"messages": "Go."}), len(earlier) + 1)
    assert await server.left()


@pytest.mark.parametrize("earlier", [[], [DELEGATE]], ids=["agent", "subagent"])
async def test_leaving_an_agents_async_stream(server, earlier):
    agent = create_deep_agent(server.reply(*earlier, REPLIES["silent"]()).chat_model())
    stream = agent.astream({"messages": "Go."}, stream_mode="messages", subgraphs=True)
    async for _, (chunk, _) in stream:
        if chunk.text == "So":
            break
    await stream.aclose()
    assert await server.left()


def test_leaving_an_agents_blocking_stream_of_lanes(server):
    """LangGraph's own blocking `stream` runs a model in a thread, and lets that call finish."""
    slow = Raw(itertools.cycle([delta(content="So"), 0.01]), content_type=SSE)
    agent = create_deep_agent(server.reply(slow).chat_model())
    for event in stream_lanes(agent, {"messages": "Go."}):
        if event.text:
            break
    assert server.client_left.wait(PATIENCE)
