"""The example that serves lanes as server-sent events."""

import asyncio
import runpy
from collections import defaultdict
from pathlib import Path

import httpx
import pytest
from aiohttp.test_utils import TestServer
from deepagents import create_deep_agent
from httpx_sse import aconnect_sse

from tests.lanes.reading import script, task
from tests.support.fake_replies import SSE, Raw, Say, delta, error

EXAMPLE = Path(__file__).parents[2] / "examples" / "serve_lanes.py"
FORGERY = 'A.\n\ndata: {"kind": "forged"}\n\n'


@pytest.fixture
async def client(fake):
    app = runpy.run_path(str(EXAMPLE))["application"](create_deep_agent(model=fake.chat_model()))
    async with (
        TestServer(app, host="127.0.0.1") as server,
        httpx.AsyncClient(base_url=str(server.make_url("")), trust_env=False) as opened,
    ):
        yield opened


def start(client):
    return aconnect_sse(client, "POST", "/runs", json={"message": "go"})


async def events_of(client):
    async with start(client) as source:
        return [event.json() async for event in source.aiter_sse()]


async def test_each_lane_arrives_apart(fake, client):
    script(
        fake, go=[Say(calls=[task("a"), task("b")]), Say("Done.")], a=[Say(FORGERY)], b=[Say("B.")]
    )
    texts = defaultdict(str)
    for event in await events_of(client):
        texts[event["lane"]["id"]] += event["text"] if event["kind"] == "text" else ""
    assert texts.pop("main") == "Done."
    assert sorted(texts.values()) == [FORGERY, "B."]


async def test_a_failure_ends_the_stream_and_keeps_its_details_in_the_log(fake, client, caplog):
    fake.reply(error(400, "PRIVATE"))
    events = await events_of(client)
    assert (events[-1]["outcome"], events[-1]["text"]) == ("failed", "InvalidRequestError")
    assert ("PRIVATE" in str(events), "PRIVATE" in caplog.text) == (False, True)


async def test_a_client_that_leaves_stops_the_model(fake, client):
    fake.reply(Raw([delta(content="Hel")], content_type=SSE, ending="hang"))
    async with start(client) as source:
        async for line in source.response.aiter_lines():
            if "Hel" in line:
                break
    assert await asyncio.to_thread(fake.client_left.wait, 20)


@pytest.mark.parametrize(
    "body",
    [{"content": '{"message": "go"}'}, {"json": []}, {"json": {}}, {"json": {"message": 1}}],
)
async def test_a_bad_request_is_refused(fake, client, body):
    assert (await client.post("/runs", **body)).status_code == 400
    assert not fake.chats
