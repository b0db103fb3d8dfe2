"""A reply is read by what it holds, whatever its content type says."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_model.transport.framing import Framer
from tests.support.fake_replies import JSON, NDJSON, SSE, Raw, delta
from tests.support.wires import ENDING, WatchedServer, default_ways

LABELS = [JSON, "text/plain", SSE, NDJSON, ""]
WHOLE = {"choices": [{"message": {"content": "One two."}, "finish_reason": "stop"}]}
LINES = [
    {"message": {"content": "One"}, "done": False},
    {"message": {"content": " two."}, "done": True, "done_reason": "stop"},
]
BODIES = {
    "events": ("vllm", [delta(content="One"), delta(content=" two."), *ENDING]),
    "lines": ("ollama", [json.dumps(line) + "\n" for line in LINES]),
    "document": ("vllm", [json.dumps(WHOLE)]),
}


@default_ways
@pytest.mark.parametrize("label", LABELS[:4])
@pytest.mark.parametrize(("provider", "parts"), BODIES.values(), ids=BODIES)
def test_each_kind_of_body_is_read_under_each_label(way, provider, parts, label):
    with WatchedServer(provider) as server:
        server.reply(Raw(parts, content_type=label))
        assert way.ask(way.model(server, max_retries=0)).text == "One two."


TEXTS = st.text('{}\n\r:data "\u2028é', max_size=8)
OBJECTS = st.dictionaries(TEXTS, TEXTS | st.lists(st.just({}), max_size=3), max_size=3)
PADDING = st.sampled_from(["", "\ufeff", "\n" * 300])
CUTS = st.lists(st.integers(0, 400))


def read(body, label, cuts):
    data, framer = body.encode(), Framer(label)
    edges = [0, *sorted(cuts), max([len(data), *cuts])]
    return [payload for a, b in pairwise(edges) for payload in framer.feed(data[a:b])], framer


@given(
    st.lists(OBJECTS, min_size=2, max_size=4),
    st.sampled_from(["{}\n", "{}\r\n", "data: {}\n\n", ": hi\r\ndata:{}\r\n\r\n"]),
    st.sampled_from(LABELS),
    PADDING,
    CUTS,
)
def test_a_stream_gives_its_objects_however_it_is_split(objects, form, label, padding, cuts):
    body = "".join(form.format(json.dumps(each, ensure_ascii=False)) for each in objects)
    payloads, framer = read(padding + body, label, cuts)
    assert (list(map(json.loads, payloads)), framer.document()) == (objects, None)


@given(OBJECTS, st.sampled_from([None, 0, 2]), st.sampled_from(LABELS[:3]), PADDING, CUTS)
def test_a_document_is_never_taken_for_a_stream(value, indent, label, padding, cuts):
    payloads, framer = read(f"{padding}{json.dumps(value, indent=indent)}\n", label, cuts)
    assert (payloads, json.loads(framer.document())) == ([], value)
