import pytest

from gateway_providers.reply import Frame, Usage
from tests.providers.decoding.replies import decode, read


@pytest.mark.parametrize(
    ("expected", "words"),
    [
        ("stop", [None, "stop", "eos", "end_turn", "stop_sequence", "tool_calls", "function_call"]),
        ("length", ["length", "MAX_TOKENS", "model_length", "abort", "error", "repetition"]),
        ("content_filter", ["content_filter", "SAFETY", "refusal", "sensitive"]),
    ],
)
def test_finish_reasons(expected, words):
    for word in words:
        reply = read("So.", word)
        assert (reply.finish_reason, reply.server_finish_reason) == (expected, word)


def test_a_later_stop_does_not_undo_a_cut():
    frames = [Frame(finish_reason="length"), Frame(finish_reason="stop")]
    assert decode([frames]).finish_reason == "length"


def test_an_aborted_reply_keeps_what_was_held():
    assert decode([[Frame("So <tool_")]], abort=True).text == "So <tool_"
    assert decode([[Frame("Why")]], abort=True, opens_reasoning=True).reasoning == "Why"


def test_the_last_running_total_of_each_count_wins():
    totals = [Usage(9, 1, 4), Usage(None, 5), Usage(0, 0, 0, 0)]
    reply = decode([[Frame("a", usage=usage) for usage in totals]])
    assert (reply.usage, reply.estimated) == (Usage(9, 5, 4, 0), ())


@pytest.mark.parametrize("usage", [None, Usage(0, 0)])
def test_absent_usage_stays_absent(usage):
    reply = decode([[Frame("So.", "Why.", usage=usage)]])
    assert (reply.usage, reply.estimated) == (Usage(), ())


@pytest.mark.parametrize(
    ("reasoning", "text", "given", "expected"),
    [("a" * 12, "b" * 4, None, 75), ("a" * 12, "b" * 4, 0, 75), ("a", "b" * 9999, None, 1)],
    ids=["no count", "a count of zero", "at least one"],
)
def test_reasoning_gets_its_share_of_the_output(reasoning, text, given, expected):
    reply = decode([[Frame(f"<think>{reasoning}</think>{text}", usage=Usage(9, 100, None, given))]])
    assert (reply.usage.reasoning_tokens, reply.estimated) == (expected, ("reasoning_tokens",))


def test_a_reasoning_count_from_the_server_stands():
    reply = decode([[Frame("So.", "Why.", usage=Usage(9, 100, None, 7))]])
    assert (reply.usage.reasoning_tokens, reply.estimated) == (7, ())


def test_metadata_is_gathered():
    first = Frame("a", model="m", response_id="r", timings={"n": 1}, logprobs=[{"token": "a"}])
    reply = decode([[first], [Frame("b", timings={"n": 2}, logprobs=[{"token": "b"}])]])
    assert (reply.model, reply.response_id, reply.timings) == ("m", "r", {"n": 2})
    assert reply.logprobs == [{"token": "a"}, {"token": "b"}]
