"""Ollama 0.24 can hang if it is left in a burst of tokens, so a burst is read out first."""

import asyncio
import contextlib
import gc
import itertools
import json
import threading

import pytest

from gateway_model import LocalGatewayChatModel
from gateway_model.transport import incoming
from tests.support.fake_replies import NDJSON, Raw
from tests.support.wires import PATIENCE, WatchedServer, eventually, run_program

TOKEN = json.dumps({"message": {"content": "x"}, "done": False}) + "\n"


def by_break(model, prompt):
    for _ in model.stream(prompt):
        break


def by_exception(model, prompt):
    with contextlib.suppress(KeyboardInterrupt):
        for _ in model.stream(prompt):
            raise KeyboardInterrupt


def by_collection(model, prompt):
    gc.freeze()  # A collection of the whole heap would stall the server, which is in this process.
    cycle = [model.stream(prompt)]
    cycle.append(cycle)
    next(cycle[0])
    del cycle
    gc.collect()
    gc.unfreeze()


async def by_aclose(model, prompt):
    async with contextlib.aclosing(model.astream(prompt)) as stream:
        await anext(stream)


async def by_async_break(model, prompt):
    async for _ in model.astream(prompt):
        break


async def by_timeout(model, prompt):
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(None) as limit:
            async for _ in model.astream(prompt):
                limit.reschedule(0)


every_exit = pytest.mark.parametrize(
    "leave", [by_break, by_exception, by_collection, by_aclose, by_async_break, by_timeout]
)


def run(leave, model, prompt="hi"):
    """An async way ends its event loop as soon as it has left, which cancels every task."""
    if coroutine := leave(model, prompt):
        asyncio.run(coroutine)


@pytest.fixture
def ollama(monkeypatch):
    # On a busy machine a burst is slower than it should be, and may be taken for a trickle.
    monkeypatch.setattr(incoming, "_BURST_LINES_A_GLANCE", 5)
    monkeypatch.setattr(incoming, "_LONGEST_DRAIN_AT_EXIT", 5)
    with WatchedServer("ollama") as server:
        yield server


def burst(written):
    yield from [TOKEN * 20, 0.005] * 50
    written.set()


@every_exit
def test_a_burst_is_read_to_its_end(ollama, leave):
    written = threading.Event()
    run(leave, ollama.reply(Raw(burst(written), content_type=NDJSON)).chat_model())
    assert written.wait(PATIENCE)
    assert not ollama.client_left.is_set()


@every_exit
def test_a_model_of_usual_speed_is_stopped(ollama, leave, monkeypatch):
    monkeypatch.setattr(incoming, "_LONGEST_DRAIN", 600)
    slow = Raw(itertools.cycle([TOKEN, 0.05]), content_type=NDJSON)
    run(leave, ollama.reply(slow).chat_model())
    assert ollama.client_left.wait(PATIENCE)
    assert eventually(lambda: not any("gateway-" in each.name for each in threading.enumerate()))


def test_leaving_does_not_wait_for_the_burst(ollama):
    left = threading.Event()
    endless = itertools.takewhile(lambda _: not left.is_set(), itertools.cycle([TOKEN * 20, 0.005]))
    by_break(ollama.reply(Raw(endless, content_type=NDJSON)).chat_model(), "hi")
    assert not ollama.client_left.is_set()
    left.set()


@pytest.mark.parametrize("leaving", ["next(model.stream('hi'))", "asyncio.run(first())"])
def test_an_endless_burst_does_not_keep_a_program_from_ending(ollama, leaving):
    ollama.reply(Raw(itertools.cycle([TOKEN * 20, 0.005]), content_type=NDJSON))
    program = f"""
        from gateway_model.transport import incoming
        incoming._LONGEST_DRAIN = 600
        async def first():
            await anext(model.astream("hi"))
        {leaving}
    """
    run_program(program, ollama, "-W", "error")
    assert ollama.client_left.wait(PATIENCE)


@pytest.mark.live
@every_exit
def test_a_real_ollama_answers_after_being_left(ollama_server, leave):
    settings = {"base_url": ollama_server.url, "timeout": PATIENCE, "max_retries": 0}
    model = LocalGatewayChatModel(model="scripted", max_tokens=400, **settings)
    for _ in range(8):
        run(leave, model, "[loop]")
        assert model.invoke("hi").text == "Hello from the scripted model."
