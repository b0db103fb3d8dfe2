"""Keys, header values and URL passwords go to the server and nowhere else, even when echoed."""

import base64
import html
import json
import logging
import traceback
from urllib.parse import quote, quote_plus

import httpx
import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.load import dumps

from gateway_model import errors
from gateway_model.errors.redaction import redact
from tests.support.fake_replies import Raw, Say, error, event, json_reply
from tests.support.wires import Verbatim, default_ways, every_way, sse

MARK = "hunter2"
KEY = f"sk/{MARK}+k="
BASIC = base64.b64encode(f"me:{MARK}@pw".encode()).decode()
PER_CALL = {"extra_headers": {"X-Audit": f"{MARK}-call"}}
ECHO = f"{KEY} {MARK}-header {MARK}-call {MARK}-query {MARK}@pw {BASIC}"


def guarded(way, server, **settings):
    url = server.url.replace("//", f"//me:{MARK}%40pw@") + f"/v1?key={MARK}-query"
    headers = {"X-Team": f"{MARK}-header"}
    return way.model(server, base_url=url, api_key=KEY, default_headers=headers, **settings)


def assert_clean(text):
    assert MARK not in text
    assert BASIC not in text


def everything_in(error):
    """What an error shows, and what a tool that walks its links would find."""
    links = filter(None, (error.__cause__, error.__context__))
    shown = "".join(traceback.format_exception(error))
    return " ".join([shown, repr(error), repr(vars(error)), *map(everything_in, links)])


class Recorder(BaseCallbackHandler):
    def __init__(self):
        self.payloads = []

    def record(self, *arguments, **named):
        self.payloads.append(repr((arguments, named)))

    on_chat_model_start = on_llm_new_token = on_llm_end = on_llm_error = record


ECHOES = {
    "401": error(401, f"Bad key: {ECHO}", x_request_id=KEY),
    "500-text": Raw([ECHO], 500, "text/plain"),
    "html": Raw([f"<html><body>{ECHO}"], 200, "text/html"),
    "wrong-shape": json_reply({"choices": ECHO}),
    "in-stream": sse(event({"error": ECHO})),
    "at-the-cut": error(400, "x" * 590 + ECHO),
    "not-http": Verbatim([f"{ECHO}\r\n\r\n".encode()], ending="close"),
    "redirect": Raw(status=302, headers={"location": f"/in/{quote(KEY, safe='')}?{MARK}-query"}),
}


@every_way
@pytest.mark.parametrize("reply", ECHOES.values(), ids=ECHOES)
def test_an_echoed_secret_is_in_no_error_log_or_callback(way, server, reply, caplog):
    # On a user's own client, httpcore's wire trace shows the server's head as it came.
    caplog.set_level(logging.INFO, "httpcore")
    caplog.set_level(logging.DEBUG)
    server.default, recorder = reply, Recorder()
    model = guarded(way, server, max_retries=1)
    with pytest.raises(errors.GatewayError) as caught:
        way.ask(model, config={"callbacks": [recorder]}, **PER_CALL)
    assert_clean(everything_in(caught.value))
    assert_clean(caplog.text)
    assert_clean(" ".join(recorder.payloads))
    assert len(recorder.payloads) >= 2


@every_way
def test_a_call_that_succeeds_shows_secrets_to_the_server_alone(way, server, caplog):
    caplog.set_level(logging.DEBUG)
    cache, recorder = InMemoryCache(), Recorder()
    model = guarded(way, server.reply(Say("Fine.")), cache=cache)
    reply = way.ask(model.bind(**PER_CALL), config={"callbacks": [recorder]})
    sent = server.chat_requests[0]
    assert sent.path.endswith(f"?key={MARK}-query")
    assert sent.headers["authorization"] == f"Bearer {KEY}"
    assert (sent.headers["x-team"], sent.headers["x-audit"]) == (f"{MARK}-header", f"{MARK}-call")
    assert way.streams or cache._cache
    for shown in (reply, cache._cache, recorder.payloads, caplog.text):
        assert_clean(repr(shown))


@pytest.mark.parametrize("way", ["invoke", "invoke-httpx"], indirect=True)
def test_a_model_shows_no_secret(way, server):
    model = guarded(
        way, server, fallbacks=[guarded(way, server)], summary_model=guarded(way, server)
    )
    for shown in (model, model.model_dump(), model.model_dump_json(), dumps(model), model.server):
        assert_clean(f"{shown} {shown!r}")


@pytest.mark.parametrize(
    "spell",
    [
        lambda key: json.dumps(key).replace("/", "\\/"),
        lambda key: json.dumps(key).replace("=", "\\u003d"),
        lambda key: json.dumps(json.dumps(key)),
        lambda key: quote(key).lower(),
        quote_plus,
        html.escape,
        lambda key: repr(key.encode()),
    ],
)
@pytest.mark.parametrize("secret", [KEY, f"{MARK} \"a\" & 'b'\\", f"{MARK}é"])
def test_a_secret_is_hidden_however_a_server_escapes_it(secret, spell):
    assert_clean(redact(f"got {spell(secret)}.", [secret]))


@pytest.mark.parametrize("way", ["invoke", "ainvoke"], indirect=True)
def test_what_a_users_client_adds_is_secret_too(way, server):
    server.default = lambda body: error(401, str(server.requests[-1].headers))
    options = {"auth": ("me", f"{MARK}@pw"), "headers": {"X-Key": KEY}, "trust_env": False}
    async_client = httpx.AsyncClient(verify=False, **options)
    with httpx.Client(verify=False, **options) as client:
        model = server.chat_model(http_client=client, http_async_client=async_client)
        with pytest.raises(errors.AuthenticationError, match="x-key") as caught:
            way.ask(model)
    way.runner.run(async_client.aclose())
    assert_clean(everything_in(caught.value))


@default_ways
@pytest.mark.parametrize("value", [f"{MARK}\r\nX-Admin: 1", f"{MARK}é", f"{MARK}\0"])
def test_a_value_that_a_header_cannot_carry_is_refused_unquoted(way, server, value):
    with pytest.raises(errors.InvalidRequestError, match="X-Audit") as caught:
        way.ask(way.model(server), extra_headers={"X-Audit": value})
    assert_clean(everything_in(caught.value))
    assert server.chats == []
