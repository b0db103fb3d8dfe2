"""A finished call leaves nothing of its own for the cycle collector."""

import gc

import pytest

from gateway_providers.request import Turn
from tests.support.fake_server import PROVIDERS, FakeServer

PROMPT = "A prompt that no other test sends."


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.usefixtures("no_collector")
async def test_a_prompt_is_freed_when_its_call_ends(provider):
    with FakeServer(provider) as server:
        model = server.chat_model()
        model.invoke(PROMPT)
        list(model.stream(PROMPT))
        await model.ainvoke(PROMPT)
        assert [chunk async for chunk in model.astream(PROMPT)]
    assert not [held for held in gc.get_objects() if type(held) is Turn and held.text == PROMPT]
