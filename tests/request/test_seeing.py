"""Seeing inside a call: its preview, and where its time went."""

import asyncio
import time

import pytest
from langchain_core.prompts import ChatPromptTemplate

from gateway_model import UnreachableError
from tests.support.fake_replies import Raw, Say, json_reply
from tests.support.fake_server import PROVIDERS, FakeServer


def ls(path: str) -> str:
    """List a folder."""


@pytest.mark.parametrize("provider", PROVIDERS)
async def test_a_preview_is_the_request_that_the_call_then_sends(provider):
    with FakeServer(provider) as server:
        model = server.chat_model(temperature=0.5)
        prompt = ChatPromptTemplate([("system", "Be brief."), ("user", "hi")]).invoke({})
        bound = model.bind_tools([ls], stop=["END"])
        previews = [
            model.preview(prompt, tools=[ls], stop=["END"]),
            await model.apreview(prompt, tools=[ls], stop=["END"]),
            bound.preview(prompt),
            await bound.apreview(prompt),
        ]
        assert not server.chats
        await bound.ainvoke(prompt)
        (sent,) = server.chat_requests
    for preview in previews:
        assert (preview.url, preview.body) == (server.url + sent.path, sent.body)
        assert preview.headers.items() <= sent.headers.items()


def test_a_preview_shows_the_prompt_where_the_server_can(fake):
    with FakeServer("llamacpp") as server:
        server.routes["/apply-template"] = lambda chat: {"prompt": str(chat["messages"])}
        assert "Which tide?" in server.chat_model().preview("Which tide?").prompt
    assert fake.chat_model().preview("hi").prompt is None


def test_a_preview_holds_no_secret(fake):
    model = fake.chat_model(
        base_url=fake.url.replace("//", "//bob:SECRET1@") + "?key=SECRET2",
        api_key=lambda: "SECRET3",
        default_headers={"X-Team": "SECRET4"},
        extra_body={"api_key": "SECRET5", "route": {"access_token": "SECRET6", "zone": "eu"}},
    )
    preview = model.preview(
        "hi", extra_headers={"X-Bill": "SECRET7"}, extra_body={"hops": [{"userToken": "SECRET8"}]}
    )
    assert "SECRET" not in repr(preview)
    assert {"authorization", "x-team", "x-bill"} < set(preview.headers)
    assert preview.body["route"] == {"access_token": "***", "zone": "eu"}


def test_a_preview_fails_as_the_call_would():
    with FakeServer() as gone:
        pass
    with pytest.raises(UnreachableError, match=gone.url):
        gone.chat_model().preview("hi")


TIMED = {
    "ollama": {
        "message": {"content": "Hi."},
        "done": True,
        "load_duration": 1_000_000,
        "prompt_eval_duration": 2_000_000,
        "eval_duration": 4_000_000,
    },
    "llamacpp": {
        "choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}],
        "timings": {"prompt_ms": 2, "predicted_ms": 4},
    },
}


@pytest.mark.parametrize("provider", TIMED)
def test_time_that_the_server_does_not_account_for_was_its_queue(provider):
    with FakeServer(provider) as server:
        server.reply(Raw([0.1, *json_reply(TIMED[provider]).parts]))
        metadata = server.chat_model().invoke("hi").response_metadata
    durations = metadata["durations"]
    assert (durations["prompt"], durations["generation"]) == pytest.approx((0.002, 0.004))
    assert 0.1 <= sum(durations.values()) <= metadata["latency"]
    assert durations["queue"] > 0.09


async def test_a_wait_for_our_own_slot_is_a_queue_too(fake):
    fake.default = lambda _: time.sleep(0.1) or Say("Hi.")
    model = fake.chat_model(max_concurrency=1)
    replies = await asyncio.gather(*(model.ainvoke("hi") for _ in range(3)))
    durations = [reply.response_metadata["durations"] for reply in replies]
    assert {stage for each in durations for stage in each} == {"queue"}
    assert max(each["queue"] for each in durations) > 0.1


def test_what_nobody_measured_is_absent(fake):
    assert "durations" not in fake.chat_model().invoke("hi").response_metadata
