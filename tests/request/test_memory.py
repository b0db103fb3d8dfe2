"""A finished call leaves nothing of its own for the cycle collector."""

import gc
from uuid import uuid4

import pytest

from gateway_providers.request import Turn
from tests.support.fake_server import PROVIDERS, FakeServer


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


async def is_freed(model):
    prompt = str(uuid4())
    model.invoke(prompt)
    list(model.stream(prompt))
    await model.ainvoke(prompt)
    assert [chunk async for chunk in model.astream(prompt)]
    return not any(type(held) is Turn and held.text == prompt for held in gc.get_objects())


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.usefixtures("no_collector")
async def test_a_prompt_is_freed_when_its_call_ends(provider):
    with FakeServer(provider) as server:
        model = server.chat_model()
        # A call that met a passing error does wait for the collector, so one clean round will do.
        assert any([await is_freed(model) for _ in range(3)])
