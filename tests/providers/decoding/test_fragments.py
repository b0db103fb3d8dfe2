import json

import pytest

from gateway_providers.decoding import Decoder, LimitExceeded
from gateway_providers.reply import CallDelta, CallFragment, Frame
from tests.providers.decoding.replies import TOOLS, assemble, calls, decode, pieces, tool

A, B = '{"path": "/a"}', '{"path": "/b"}'
LS_A, LS_B = ("ls", {"path": "/a"}), ("ls", {"path": "/b"})


def test_name_and_strings_go_out_early_and_the_rest_at_the_end():
    decoder = Decoder(tools=TOOLS)

    def feed(*fragment):
        return decoder.feed([Frame(calls=[CallFragment(0, *fragment)])])

    assert feed("a", "save", "") == [CallDelta(0, "", "a", "save")]
    assert feed(None, None, '{"count":1,"items":["x"],"text":"He') == [CallDelta(0, '{"text": "He')]
    assert feed(None, None, 'y"}') == [CallDelta(0, 'y"')]
    deltas, reply = decoder.finish()
    assert deltas == [CallDelta(0, ', "count": 1, "items": ["x"]}')]
    assert (reply.finish_reason, reply.repairs) == ("tool_calls", ())


ONE_CALL = {
    "repeated header": [(0, "a", "ls", A[:5]), (0, "a", "ls", A[5:]), (0, "a", "ls", "")],
    "empty fields": [(0, "a", "ls", None), (0, "", "", A), (1, "", "", "")],
    "no index": [(None, "a", "ls", ""), (None, None, None, A[:5]), (None, None, None, A[5:])],
    "index counts fragments": [(0, "a", "ls", A[:3]), (1, None, None, A[3:6]), (2, "a", "", A[6:])],
    "index moves after the header": [
        (0, "a", "ls", ""),
        (1, None, None, A[:3]),
        (2, "", "", A[3:]),
    ],
    "id for each fragment": [(0, "a", "ls", ""), (0, "b", "ls", A[:5]), (0, "c", None, A[5:])],
    "late id": [(0, None, "ls", ""), (0, "a", None, A)],
    "name in pieces": [(0, "a", "l", None), (0, None, "s", None), (0, None, None, A)],
    "name growing": [(0, "a", "l", None), (0, None, "ls", A)],
    "name after arguments": [(0, "a", None, A), (0, None, "l", None), (0, None, "s", None)],
    "harmony tokens": [(0, "a", "functions.ls<|channel|>commentary", A)],
    "harmony tokens later": [(0, "a", "ls", ""), (0, None, "<|channel|>commentary", A)],
    "object": [(0, "a", "ls", {"path": "/a"})],
    "encoded twice": pieces("ls", *json.dumps(A)),
    "cumulative": pieces("ls", *(A[:size] for size in range(1, len(A) + 1))),
    "cumulative in two": pieces("ls", A[:8], A),
    "cumulative with header": [(0, "a", "ls", A[:11]), (0, "a", "ls", A)],
    "sent again": pieces("ls", A[:5], A[5:], A),
    "sent again in other form": pieces("ls", A, '{"path"', ':"/a"}'),
    "sent again with header": [*pieces("ls", A), (0, "a", "ls", A)],
    "placeholder first": [(0, "a", "ls", "{}"), (0, "a", "ls", A)],
    "placeholder last": pieces("ls", A, "{}"),
}


@pytest.mark.parametrize("fragments", ONE_CALL.values(), ids=ONE_CALL)
def test_fragments_of_one_call(fragments):
    [call] = assemble(*fragments).calls
    assert (call.id, call.name, call.released) == ("a", "ls", A)


TWO_CALLS = {
    "no index": [(None, "a", "ls", A), (None, "b", "ls", ""), (None, None, None, B)],
    "reused index": [(0, "a", "ls", A), (0, "b", "ls", B)],
    "reused id": [(0, "a", "ls", A), (1, "a", "ls", ""), (1, "a", None, B)],
    "both reused": [*pieces("ls", A), *pieces("ls", B[:4], B[4:])],
    "neither given": [(None, None, "ls", A), (None, None, "ls", B)],
    "objects": [(0, None, *LS_A), (0, None, *LS_B)],
    "interleaved": [(0, "a", "ls", ""), (1, "b", "ls", B[:4]), (0, "", "", A), (1, "", "", B[4:])],
    "interleaved by id": [
        (0, "a", "ls", A[:4]),
        (0, "b", "ls", B[:4]),
        (0, "a", None, A[4:]),
        (0, "b", None, B[4:]),
    ],
    "first named last": [(0, "a", None, A), (1, "b", "ls", B), (0, None, "ls", None)],
}


@pytest.mark.parametrize("fragments", TWO_CALLS.values(), ids=TWO_CALLS)
def test_fragments_of_two_calls(fragments):
    assert calls(assemble(*fragments)) == [LS_A, LS_B]


def test_a_call_without_arguments_is_told_from_a_piece_of_a_name():
    reply = assemble((0, None, "ls", None), (0, None, "delete", A))
    assert calls(reply) == [("ls", {}), ("delete", {"path": "/a"})]
    tools = [tool("ls"), tool("ls_all")]
    reply = assemble((0, "a", "ls", None), (0, None, "_all", "{}"), tools=tools)
    assert calls(reply) == [("ls_all", {})]


def test_a_used_or_missing_id_is_replaced():
    reply = assemble((0, "old", "ls", A), (1, "new", "ls", B), (2, "", "ls", {}), used_ids={"old"})
    assert [call.id.startswith("call_") for call in reply.calls] == [True, False, True]
    assert reply.repairs == ("missing_call_id", "reused_call_id")


def test_a_normalised_name_is_mapped_back_only_if_unambiguous():
    assert calls(assemble((0, "a", "get_tides", "{}"))) == [("get-Tides", {})]
    tools = [tool("get-tides"), tool("getTides")]
    assert calls(assemble((0, "a", "get_tides", "{}"), tools=tools)) == [("get_tides", {})]


def test_a_call_to_an_unbound_tool_stays_a_call():
    assert calls(assemble((0, "a", "fly", A))) == [("fly", {"path": "/a"})]


@pytest.mark.parametrize("empty", [None, "", " ", "null", '""'])
def test_no_arguments_are_an_empty_object_unless_the_reply_was_cut(empty):
    assert calls(assemble((0, "a", "ls", empty))) == [("ls", {})]
    assert calls(assemble((0, "a", "ls", empty), finish="length")) == [("ls", None)]


def test_a_repeated_fragment_may_be_a_nested_object():
    nested = ['{"record":', '{"record":', '{"id":1}}']
    assert calls(assemble(*pieces("save", *nested, "}"))) == [
        ("save", {"record": {"record": {"id": 1}}})
    ]
    assert calls(assemble(*pieces("save", *nested))) == [("save", None)]
    assert calls(assemble(*pieces("save", nested[0], "".join(nested[1:])))) == [("save", None)]
    assert calls(assemble(*pieces("save", *[nested[0]] * 6, "1", *"}" * 4))) == [("save", None)]


@pytest.mark.parametrize(
    "text",
    [
        A + B,
        A + A[:4],
        A + "}",
        "[1]",
        "the same",
        '{"count": NaN}',
        '{"count": 1e999}',
        '{"count": ' + "9" * 5000 + "}",
        r'{"text": "a\d"}',
        r'{"text": "a\ud83d b"}',
        r'{"items": ["\ude00"]}',
        '{"text": "a",}',
        '{"items": ' + "[" * 128 + "]" * 128 + "}",
    ],
    ids=lambda text: text[:30],
)
def test_broken_arguments_are_invalid(text):
    [call] = assemble(*pieces("save", *text)).calls
    assert (call.arguments, call.raw) == (None, text)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('{"text": "a\n\tb"}', {"text": "a\n\tb"}),
        (r'{"text": "\ud83d\uDE00"}', {"text": "😀"}),
        ('{"text": "\ud83d\ude00", "items": ["\ud83d\ude00"]}', {"text": "😀", "items": ["😀"]}),
        ('{"count": 1' + "0" * 40 + "}", {"count": 10**40}),
        ('{"text": "a", "text": "b", "x": "c", "x": 1}', {"text": "b", "x": 1}),
    ],
    ids=["raw newline", "escaped pair", "raw pair", "large integer", "repeated key"],
)
def test_awkward_arguments_are_read(text, arguments):
    assert calls(assemble(*pieces("save", *text))) == [("save", arguments)]


def test_parsed_arguments_are_checked_too():
    deep = []
    for _ in range(5000):
        deep = [deep]
    reply = assemble((0, "a", "save", {"items": deep}), (1, "b", "save", {"count": float("nan")}))
    assert calls(reply) == [("save", None)] * 2


def test_a_call_with_no_name_is_invalid():
    assert calls(assemble((0, "a", None, A))) == [("", None)]


@pytest.mark.parametrize(
    ("options", "finish_reason"),
    [
        ({"finish": "content_filter"}, "content_filter"),
        ({"abort": True}, "length"),
        ({"calls_allowed": False}, "tool_calls"),
    ],
)
def test_every_call_is_invalid(options, finish_reason):
    reply = assemble((0, "a", "ls", A), (1, "b", "ls", B), **options)
    assert (calls(reply), reply.finish_reason) == ([("ls", None)] * 2, finish_reason)


def test_blank_text_beside_calls_is_dropped():
    call = [CallFragment(0, "a", "ls", A)]
    assert decode([[Frame("\n\n")], [Frame(calls=call)], [Frame("\n")]]).text == ""


def test_too_many_calls_are_refused_while_they_arrive():
    with pytest.raises(LimitExceeded, match="1024 tool calls"):
        Decoder().feed([Frame(calls=[CallFragment(n, f"{n}", "ls") for n in range(1025)])])


@pytest.mark.parametrize("header", [("a", "save"), (None, None)])
def test_an_object_that_grows_is_one_call(header):
    states = [{"text": "a"}, {"text": "a", "count": 1}, {"text": "a", "count": 1, "items": []}]
    fragments = [(0, "a", "save", states[0]), *((0, *header, state) for state in states[1:])]
    assert calls(assemble(*fragments)) == [("save", states[-1])]


def test_a_larger_object_under_another_id_is_another_call():
    first, second = {"text": "a"}, {"text": "a", "count": 1}
    reply = assemble((0, "a", "save", first), (0, "b", "save", second))
    assert calls(reply) == [("save", first), ("save", second)]
