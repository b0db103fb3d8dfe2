"""Error statuses, Retry-After, and bodies that are not a chat reply."""

import copy
import json
import pickle
import time
from email.utils import formatdate
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core import exceptions

from gateway_model import errors
from gateway_model.errors import wording
from gateway_model.transport.framing import Framer
from gateway_providers.failures import Failure, read_failure
from tests.support.fake_replies import JSON, NDJSON, SSE, Raw, Say, error, event, json_reply
from tests.support.wires import ENDING, WatchedServer, default_ways, every_way, sse

PAGE = "<!DOCTYPE html><html><title>Sign in</title><body>\x1b[31m" + "<p>Please.</p>" * 500


@every_way
@pytest.mark.parametrize(
    ("status", "kind"), [(429, exceptions.ModelRateLimitError), (503, exceptions.ModelAPIError)]
)
def test_a_busy_server_is_asked_again_with_backoff(way, server, pauses, status, kind):
    busy = error(status, "too busy")
    model = way.model(server.reply(busy, busy, Say("Now."), busy, busy, busy))
    assert way.ask(model).text == "Now."
    assert 0.25 <= pauses[0] <= 0.5 <= pauses[1] <= 0.75
    with pytest.raises(kind, match=f"HTTP {status}.*too busy") as caught:
        way.ask(model)
    assert (caught.value.status_code, caught.value.is_retryable) == (status, True)


@default_ways
def test_a_loading_server_gets_longer_pauses(way, server, pauses):
    way.ask(way.model(server.reply(error(503, "Loading model"))))
    assert pauses[0] >= 2


@pytest.fixture
def far_from_greenwich(monkeypatch):
    if not hasattr(time, "tzset"):
        pytest.skip("the time zone cannot be changed here")
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "XXX-9")
        time.tzset()
        yield
    time.tzset()


RETRY_AFTER = {
    "seconds": (lambda: "7", 7, 7),
    "fraction": (lambda: "1.5", 1.5, 1.5),
    "date": (lambda: formatdate(time.time() + 50, usegmt=True), 20, 50),
    "date-without-zone": (lambda: time.asctime(time.gmtime(time.time() + 50)), 20, 50),
    "past": (lambda: formatdate(0, usegmt=True), 0, 0),
    **{
        garbage: (garbage.__str__, 0.25, 0.5)
        for garbage in ["soon", "-3", "nan", "3 s", f"Mon, 1 Jan {10**20} 00:00:00 GMT"]
    },
}


@pytest.mark.usefixtures("far_from_greenwich")
@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize(("header", "least", "most"), RETRY_AFTER.values(), ids=RETRY_AFTER)
def test_retry_after_sets_the_pause(server, pauses, status, header, least, most):
    model = server.reply(error(status, "later", retry_after=header())).chat_model()
    assert model.invoke("hi").text == "Hello."
    assert least <= pauses[0] <= most


@every_way
def test_a_retry_after_of_an_hour_is_the_callers_to_wait_for(way, server):
    with pytest.raises(errors.RateLimitError) as caught:
        way.ask(way.model(server.reply(error(429, "quota", retry_after=3600))))
    assert (caught.value.retry_after, len(server.chats)) == (3600, 1)


@default_ways
@pytest.mark.parametrize(
    ("status", "kind", "requests"),
    [
        (200, errors.BadReplyError, 1),
        (400, errors.InvalidRequestError, 1),
        (401, errors.AuthenticationError, 1),
        (403, errors.PermissionDeniedError, 1),
        (404, errors.BadReplyError, 1),
        (408, errors.TimedOutError, 3),
        (429, errors.RateLimitError, 3),
        (502, errors.ServerError, 3),
    ],
)
def test_an_html_page_is_one_short_line_under_any_status(way, server, status, kind, requests):
    server.default = Raw([PAGE], status, "text/html")
    with pytest.raises(kind, match="an HTML page: Sign in") as caught:
        way.ask(way.model(server))
    assert str(caught.value).isprintable()
    assert len(str(caught.value)) < 1_000
    assert len(server.chats) == requests


@every_way
def test_a_refusal_stands_when_its_body_is_cut(way, server):
    server.default = Raw(['{"error": "bad k'], 401, ending="close")
    with pytest.raises(errors.AuthenticationError):
        way.ask(way.model(server))
    assert len(server.chats) == 1


@every_way
@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_never_followed(way, server, status):
    with WatchedServer() as elsewhere:
        moved = Raw(status=status, headers={"location": f"{elsewhere.url}/login?ticket=abc"})
        server.default = server.routes["/v1/models"] = moved
        with pytest.raises(errors.BadReplyError, match=f"redirect.*{elsewhere.url}/login\\. "):
            way.ask(way.model(server, api_key="sk-private"))
        assert elsewhere.requests == []


@default_ways
@pytest.mark.parametrize("content_type", [JSON, SSE, NDJSON])
def test_invalid_utf8_is_an_error_and_not_a_guess(way, server, content_type):
    frame = b'{"choices": [{"delta": {"content": "caf\xe9"}, "finish_reason": "stop"}]}\n\n'
    server.reply(Raw([b"data: " * (content_type == SSE) + frame], content_type=content_type))
    with pytest.raises(errors.BadReplyError, match="UTF-8"):
        way.ask(way.model(server))


@default_ways
@pytest.mark.parametrize(
    "body",
    ["", "null", "[]", '"hi"', "{}", '{"choices": []}', '{"choices": 3}', '{"choices": [[]]}'],
)
def test_json_of_the_wrong_shape_is_an_error(way, server, body):
    model = way.model(server.reply(Raw([body]), sse(event(body), event("[DONE]"))), max_retries=0)
    with pytest.raises(errors.BadReplyError):
        way.ask(model)
    with pytest.raises((errors.BadReplyError, errors.CutStreamError)):
        way.ask(model)


CALL = {"index": 0, "id": "c", "function": {"name": "ls", "arguments": "{}"}}
FRAME = {
    "id": "r",
    "model": "qwen3:8b",
    "choices": [
        {
            "delta": {"content": "a", "reasoning": "b", "tool_calls": [CALL]},
            "logprobs": {"content": [{"token": "a", "top_logprobs": [{"token": "a"}]}]},
            "finish_reason": "stop",
        }
    ],
    "usage": {"prompt_tokens": 1, "completion_tokens_details": {"reasoning_tokens": 1}},
    "timings": {"cache_n": 1},
}
ODD = [None, True, -1, 1.5, 10**30, "x", [], [1], [None], ["x"], {"text": 1}, [{"text": 1}]]


def mutations(value):
    yield from ODD
    if isinstance(value, dict):
        yield from ({**value, key: odd} for key in value for odd in mutations(value[key]))
    elif isinstance(value, list):
        yield from ([odd] for odd in mutations(value[0]))


@pytest.mark.parametrize("way", ["invoke", "stream"], indirect=True)
def test_any_value_in_any_field_gives_a_message_or_our_error(way, server):
    model, refused = way.model(server, max_retries=0), []
    for frame in mutations(FRAME):
        server.reply(sse(event(json.dumps(frame)) + event("[DONE]")))
        try:
            way.ask(model)
        except errors.GatewayError:
            refused.append(frame)
    assert None in refused
    assert {**FRAME, "timings": None} not in refused


STREAMED_ERRORS = {
    "data": event({"error": {"message": "out of memory"}}),
    "event": 'event: error\ndata: {"message": "out of memory"}\n\n',
    "field": 'error: {"message": "out of memory"}\n\n',
    "unframed": '{"error": {"message": "out of memory"}}',
}


@default_ways
@pytest.mark.parametrize("part", STREAMED_ERRORS.values(), ids=STREAMED_ERRORS)
def test_an_error_inside_a_200_raises(way, server, part):
    server.default = sse(part)
    with pytest.raises(errors.ServerError, match="out of memory"):
        way.ask(way.model(server))


@pytest.mark.parametrize("code", [429, "429"])
def test_an_error_inside_a_200_has_the_status_that_it_names(server, code):
    server.default = json_reply({"error": {"message": "slow down", "code": code}})
    with pytest.raises(errors.RateLimitError):
        server.chat_model().invoke("hi")


TEXT = "naïve 日本\u2028\x85🙂"
NOISY = (
    f'\ufeffdata:{{"choices": [{{"delta": {{"content": "{TEXT}"}}}}]}}\r\n\r\n'
    ": comment\n\nevent: ping\ndata: 2026-01-01 00:00:00\n\nid: 7\nretry: 5\n\n"
    f'data: {{"choices":\ndata: [{{"delta": {{"content": "!"}}}}]}}\n\n{"".join(ENDING)}'
).encode()


@given(st.lists(st.integers(0, len(NOISY))))
def test_events_are_read_however_they_are_spelt_and_split(cuts):

    edges, framer = [0, *sorted(cuts), len(NOISY)], Framer(SSE)
    payloads = [p for a, b in pairwise(edges) for p in framer.feed(NOISY[a:b])]
    texts = [json.loads(payload)["choices"][0]["delta"].get("content") for payload in payloads[:-1]]
    assert (texts, payloads[-1]) == ([TEXT, "!", None], "[DONE]")


JSON_VALUES = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["error", "message", "detail", "code", "type"]), inner)
    ),
    max_leaves=6,
)


@given(st.integers(200, 599), st.binary() | JSON_VALUES.map(json.dumps))
def test_any_error_body_becomes_one_printable_line(status, body):
    worded = wording.to_error(read_failure(status, body), where="Here", advice="", secrets=())
    assert str(worded).isprintable()


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
@pytest.mark.parametrize("kind", wording._BY_KIND)
def test_errors_pickle_and_copy(kind, clone):
    failure = Failure(kind, "it failed", detail="why", status=503)
    failure.request_id, failure.retry_after = "req-1", 3.0
    original = wording.to_error(failure, where="Here", advice="", secrets=())
    original.add_note("Tried before: another")
    cloned = clone(original)
    assert (type(cloned), str(cloned), vars(cloned)) == (
        type(original),
        str(original),
        vars(original),
    )
    assert isinstance(cloned, exceptions.ModelError)
    assert cloned.is_retryable == failure.retryable
