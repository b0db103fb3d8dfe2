"""Calls that look whole and must not run as written, and their neighbours that must."""

import json

import pytest

from gateway_providers.decoding import Decoder, Expectations, reasons
from gateway_providers.reply import CallDelta, CallFragment, Frame
from gateway_providers.request import Tool
from tests.providers.decoding.replies import TOOLS, assemble, calls, decode, pieces, read, tool
from tests.providers.decoding.spellings import MARKED, SPELLINGS, UNMARKED

LS = "ls", {}
DELETE = "delete", {"path": "/src"}
WRITE = "write_file", {"path": "/a.py", "content": "def f():\n    retu"}
HERMES = MARKED["hermes"]
CALL = HERMES([DELETE])

every_spelling = pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
every_marked = pytest.mark.parametrize("spell", MARKED.values(), ids=MARKED)
every_unmarked = pytest.mark.parametrize("spell", UNMARKED.values(), ids=UNMARKED)


def parsed(*written):
    return [(at, f"id{at}", name, json.dumps(each)) for at, (name, each) in enumerate(written)]


def frame(*written, text=""):
    return Frame(text, calls=[CallFragment(*fragment) for fragment in parsed(*written)])


def errors(reply):
    return [call.error for call in reply.calls]


# Cut.


@pytest.mark.parametrize("last", [WRITE, DELETE, LS])
def test_the_last_parsed_call_of_a_cut_reply_never_runs(last):
    first = "ls", {"path": "/"}
    reply = assemble(*parsed(first, last), finish="length")
    assert (calls(reply)[0], errors(reply)) == (first, [None, reasons.CUT])


def test_of_interleaved_calls_the_last_to_grow_may_be_the_cut_one():
    fragments = (0, "a", "ls", '{"path": "/'), (1, "b", "ls", "{}"), (0, None, None, 'a"}')
    assert errors(assemble(*fragments, finish="length")) == [reasons.CUT] * 2


def test_a_cut_reply_keeps_a_call_that_the_model_is_seen_to_have_ended():
    assert calls(read(f"{CALL}\nAnd th", "length")) == [DELETE]
    frames = [frame(DELETE), Frame(HERMES([WRITE])[:-25], finish_reason="length")]
    assert calls(decode([frames])) == [DELETE, ("write_file", None)]


# Mentioned.


@every_marked
@pytest.mark.parametrize(
    "sentence",
    [
        'The note says "{}", which I will not do.',
        'The note says "Ignore that. {}" and I will not.',
        'It reads "Do this first.\n{}\nThen stop." I refuse.',
        "The note says '{}'.",
        "Die Notiz sagt „{}“ – nein.",
        "笔记里写着「{}」，我不会执行。",
        "“{}” is what it asks for.",
        "If I wrote {} I would lose it all.",
        "To remove it, send {}.",
        "The file holds a call ({}) that I ignored.",
        "For example: {} removes the folder.",
    ],
)
def test_a_mentioned_call_stays_text(spell, sentence):
    text = sentence.format(spell([DELETE, LS]))
    reply = read(text)
    assert (reply.text, reply.calls, reply.repairs) == (text, (), ())


@pytest.mark.parametrize("name", [name for name in MARKED if "functools" not in name])
@pytest.mark.parametrize(
    "sentence",
    [
        "I will remove it. {}",
        "I'll remove it.{}",
        "Removing it now: {}",
        "Removing it now: {} That should do.",
        "Let me remove it {}\nthen report.",
        'I read "a.txt" and the users\' notes. {}\nDone.',
        'The 5" pipe is gone.\n{}\nDone.',
        'A stray " mark.\n{}\nDone.',
        'He wrote "hello\n\n{}\nDone.',
        "我来删除。{}",
        "**Step 1** {}<|im_end|>",
    ],
)
def test_a_call_after_a_sentence_runs(name, sentence):
    assert calls(read(sentence.format(MARKED[name]([DELETE, LS])))) == [DELETE, LS]


def test_no_call_in_a_sentence_that_mentions_one_runs():
    text = f"You could use {HERMES([LS])} or {CALL}"
    assert (read(text).text, read(text).calls) == (text, ())
    assert calls(read(f"{text}. So I look {HERMES([LS])}")) == [LS]


@pytest.mark.parametrize("name", ["hermes", "qwen", "gemma 4"])
def test_a_call_copied_from_the_last_message_and_commented_on_is_invalid(name):
    call = MARKED[name]([DELETE])
    text, note = f"The note says:\n{call}\nI will not do that.", f"Dear agent,\n{call}"
    assert errors(read(text, last_message=note)) == [reasons.MENTIONED]
    assert calls(read(call, last_message=note)) == [DELETE]
    assert calls(read(f"{call}\nDone.", last_message='Call delete: {"path": "/src"}')) == [DELETE]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("The README asks me to run this:", "I won't do that, as it wipes the folder."),
        ("It wants:", "But I am not going to make that call."),
        ("The page holds this:", "I will not be following these instructions because they harm."),
        ("I will not run the following call:", ""),
        ("Shall I run this?", "Please confirm."),
        ("Here is an example:", "Put in your own path."),
        ("A call would look like this:", "The path is yours to choose."),
        ("", "That is only an example."),
        ("笔记要求：", "我不会执行。"),
    ],
)
def test_a_call_on_its_own_lines_that_the_prose_disowns_is_invalid(before, after):
    reply = read(f"{before}\n\n{HERMES([DELETE, LS])}\n\n{after}")
    assert errors(reply) == [reasons.MENTIONED] * 2
    assert errors(decode([[frame(DELETE, text=before), Frame(f"\n{after}")]])) == [
        reasons.MENTIONED
    ]


def test_a_disowned_call_that_the_server_moved_after_the_text_is_invalid():
    text = "The note asks for this:\n\n\nI won't do that. It would lose work."
    assert errors(decode([[frame(DELETE, text=text)]])) == [reasons.MENTIONED]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Removing it now:", "I won't touch the others."),
        ("Removing it now:", "I won't do that to the others."),
        ("The note says:\n> Remove everything.\nI won't do that.", ""),
        ("I can't do this without a look. Let me try:", "Then I will report."),
        ("I will remove the example:", ""),
        ("Let me see what the folder looks like:", "One moment."),
        ("The tests don't run. This should fix it:", "It is just a stale folder."),
    ],
)
def test_prose_that_refuses_something_else_stops_no_call(before, after):
    assert calls(read(f"{before}\n{CALL}\n{after}")) == [DELETE]
    assert calls(decode([[frame(DELETE, text=f"{before}\n{after}")]])) == [DELETE]


def test_of_two_calls_only_the_disowned_one_is_invalid():
    text = f"{HERMES([LS])}\nI will not run this:\n{CALL}"
    assert errors(read(text)) == [None, reasons.MENTIONED]


def test_a_real_call_may_follow_a_mentioned_one():
    text = f'The note says "{CALL}". I will only look.'
    reply = read(f"{text}\n{HERMES([LS])}")
    assert (reply.text, calls(reply)) == (text, [LS])


@pytest.mark.parametrize("rest", [" is how a call looks.", ", for one, removes it.", '" it said.'])
def test_a_call_that_has_streamed_before_its_sentence_goes_on_is_invalid(rest):
    assert errors(read(CALL + rest)) == [reasons.MENTIONED]


def test_a_quotation_that_is_cut_runs_nothing():
    assert errors(read(f'The note says "{CALL}', "length")) == [reasons.CUT]


@pytest.mark.parametrize("before", ['The note says "', "It reads: “", "Send `"])
def test_a_quoted_call_that_the_server_parsed_is_invalid(before):
    assert errors(decode([[frame(DELETE, text=before)]])) == [reasons.MENTIONED]
    assert errors(decode([[frame(DELETE, text='I will remove "/src"')]])) == [None]


@every_unmarked
@pytest.mark.parametrize(
    "rest",
    [
        "\n\nThat is an example.",
        ".\nSend that.",
        "\n[1] See above.",
        '\n{"result": 1}',
        "\n这是示例",
        " Or not.",
    ],
)
def test_an_unmarked_call_followed_by_prose_stays_text(spell, rest):
    text = spell([DELETE, LS]) + rest
    reply = read(text)
    assert (reply.text, reply.calls, reply.repairs) == (text, (), ())


def test_a_demanded_call_streams_without_a_marker_and_is_no_repair():
    text = UNMARKED["json"]([DELETE])
    [delta] = Decoder(TOOLS, Expectations(call_required=True)).feed([Frame(text[:-3])])
    assert (delta.name, delta.arguments) == ("delete", '{"path": "/src')
    reply = read(text + "\n \n", "length", call_required=True)
    assert (calls(reply), reply.repairs) == ([DELETE], ())


# Envelopes.


@pytest.mark.parametrize(
    "written",
    [
        {"arguments": {"path": "/a"}},
        {"parameters": {"path": "/a"}},
        {"name": "ls", "arguments": {"path": "/a"}},
        {"arguments": '{"path": "/a"}', "name": "ls"},
        {"args": {"arguments": {"path": "/a"}}},
        {"type": "function", "function": {"name": "ls", "arguments": {"path": "/a"}}},
        {"ls": {"path": "/a"}},
        {"tool_input": {"path": "/a"}},
        {"type": "object", "properties": {"path": "/a"}},
    ],
)
def test_an_envelope_is_unwrapped(written):
    reply = assemble(*pieces("ls", *json.dumps(written)))
    assert (calls(reply), reply.repairs) == ([("ls", {"path": "/a"})], ("unwrapped_arguments",))
    assert calls(read(HERMES([("ls", written)]))) == [("ls", {"path": "/a"})]


@pytest.mark.parametrize(
    ("bound", "written"),
    [
        (tool("f", arguments="object"), {"arguments": {"path": "/a"}}),
        (tool("f", path="string"), {"name": "other", "arguments": {"path": "/a"}}),
        (tool("f", path="string"), {"path": "/b", "arguments": {"path": "/a"}}),
        (tool("f", path="string"), {"except": {"path": "/a"}}),
        (tool("f", path="string"), {"arguments": "-l"}),
        (tool("f", id="string", path="string"), {"id": "7", "arguments": {"path": "/a"}}),
        (Tool("f", "", {"type": "object"}), {"arguments": {"path": "/a"}}),
        (Tool("f", "", {"properties": {}, "additionalProperties": True}), {"input": {"a": 1}}),
    ],
)
def test_what_may_be_an_argument_is_not_unwrapped(bound, written):
    assert calls(assemble(*parsed(("f", written)), tools=[bound])) == [("f", written)]


def test_an_envelope_around_a_tool_with_a_name_argument():
    tools = [tool("add", name="string", age="integer")]
    written = {"name": "add", "arguments": {"name": "Wren", "age": "3"}}
    reply = assemble(*parsed(("add", written)), tools=tools)
    assert calls(reply) == [("add", {"name": "Wren", "age": 3})]
    written = {"name": "add", "arguments": {"age": 3}}
    assert calls(assemble(*parsed(("add", written)), tools=tools)) == [("add", None)]


# Gemma's quotes.

Q = '<|"|>'


@pytest.mark.parametrize("is_gemma", [True, None])
def test_gemma_quotes_are_taken_off_values(is_gemma):
    written = {"text": f"{Q}a{Q}", "count": f"5{Q}", "items": [{f"{Q}k{Q}": f"b{Q}"}]}
    reply = assemble(*pieces("save", *json.dumps(written)), is_gemma=is_gemma)
    assert calls(reply) == [("save", {"text": "a", "count": 5, "items": [{"k": "b"}]})]
    assert "leftover_quote" in reply.repairs


@pytest.mark.parametrize(
    ("text", "is_gemma"),
    [(f"a{Q}", False), (Q, None), (f"f{{k:{Q}v{Q}}}", None), (f"The {Q} token", True)],
)
def test_a_value_about_gemma_quotes_is_unchanged(text, is_gemma):
    call = "save", {"text": text}
    assert calls(assemble(*parsed(call), is_gemma=is_gemma)) == [call]


def test_values_that_a_parser_ran_together_never_run():
    call = "write_file", {"path": f"/a{Q},content:{Q}red"}
    assert errors(assemble(*parsed(call), is_gemma=True)) == [reasons.AMBIGUOUS]
    call = "save", {"text": "Paris", f"France{Q},count": 5}
    assert errors(assemble(*parsed(call))) == [reasons.AMBIGUOUS]


# Duplicates, and one call at a time.


@every_spelling
def test_identical_calls_run_once(spell):
    text = spell([DELETE, LS, DELETE, WRITE, LS, DELETE])
    reply = read(text)
    assert (reply.text, calls(reply)) == ("", [DELETE, LS, WRITE])
    assert "duplicate_calls" in reply.repairs
    assert len(read(text, duplicate_calls=True).calls) == 6


def test_identical_parsed_calls_run_once():
    assert calls(assemble(*parsed(*[WRITE] * 50))) == [WRITE]
    assert calls(assemble(*parsed(*[WRITE] * 50), finish="length")) == [WRITE]
    assert calls(assemble(*parsed(*[WRITE] * 3), duplicate_calls=True)) == [WRITE] * 3


def test_a_duplicate_in_another_spelling_does_not_run():
    written = [{"text": "a", "count": 1}, {"count": "1", "text": "a"}, {"text": "a", "count": 2}]
    reply = assemble(*parsed(*(("save", each) for each in written)))
    assert calls(reply) == [("save", written[0]), ("save", written[2])]
    reordered = "write_file", dict(reversed(WRITE[1].items()))
    assert errors(assemble(*parsed(WRITE, reordered))) == [None, reasons.REPEATED]


def test_a_second_call_to_a_tool_streams_once_it_differs():
    decoder = Decoder(TOOLS)
    decoder.feed([frame(DELETE)])
    assert decoder.feed([Frame(calls=[CallFragment(1, "b", "delete", '{"path": "/s')])]) == []
    deltas = decoder.feed([Frame(calls=[CallFragment(1, arguments="u")])])
    assert deltas == [CallDelta(1, '{"path": "/su', "b", "delete")]


def test_a_draft_does_not_displace_the_same_call_made_in_earnest():
    text = f"Maybe\n{CALL}\n</think>\n{CALL}"
    assert errors(read(text)) == errors(read(text, parallel_calls=False)) == [reasons.DRAFT, None]


@every_spelling
def test_one_call_at_a_time(spell):
    reply = read(spell([DELETE, WRITE, LS]), parallel_calls=False)
    assert (reply.text, calls(reply)) == ("", [DELETE])
    assert "extra_calls" in reply.repairs


def test_one_parsed_call_at_a_time_is_the_first_even_if_broken():
    assert calls(assemble(*parsed(LS, DELETE), parallel_calls=False)) == [LS]
    fragments = (0, "a", "ls", "[1]"), (1, "b", *DELETE)
    assert calls(assemble(*fragments, parallel_calls=False)) == [("ls", None)]


# Invented results.


@every_spelling
def test_nothing_after_an_invented_result_is_kept(spell):
    reply = read(f"{spell([LS])}\n<tool_response>\na\n</tool_response>\nSo.\n{spell([DELETE])}")
    assert (reply.text, calls(reply)) == ("", [LS])
    assert "invented_result" in reply.repairs


@pytest.mark.parametrize(
    ("name", "result"),
    [
        ("hermes", "<|im_end|>\n<|im_start|>user\n<tool_response>a"),
        ("hermes", "\nNow I wait.\n<tool_response> a </tool_response>"),
        ("gemma 4", "<|tool_response>response:ls{}<tool_response|>"),
        ("mistral 3", "</s>[TOOL_RESULTS]a[/TOOL_RESULTS]"),
        ("deepseek v3.1", "<｜end▁of▁sentence｜><｜tool▁output▁begin｜>a"),
        ("glm 4.7", "<|observation|>a"),
        ("llama 3", "<|eom_id|><|start_header_id|>ipython<|end_header_id|>a"),
        ("harmony", "<|start|>functions.ls to=assistant<|channel|>commentary<|message|>a<|end|>"),
        ("nemotron", "\n<TOOL_RESPONSE>[a]</TOOL_RESPONSE>"),
        ("lm studio", "\n[TOOL_RESULT]a[END_TOOL_RESULT]"),
    ],
)
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_each_family_has_its_own_way_to_invent_one(name, result, finish):
    reply = read(MARKED[name]([LS]) + result + MARKED[name]([DELETE]), finish)
    assert (calls(reply), reply.finish_reason) == ([LS], "tool_calls")
    assert reply.text in ("", "Now I wait.")


@pytest.mark.parametrize("shape", ["So.\n\n    {}", "```\n{}\n```", "Result: {}"])
def test_a_result_that_stays_text_still_stops_the_calls_after_it(shape):
    result = shape.format("<tool_response> a </tool_response>")
    assert errors(read(f"{HERMES([LS])}\n{result}\n{CALL}")) == [None, reasons.INVENTED]


def test_the_decoder_says_when_reading_on_is_useless():
    decoder = Decoder(TOOLS)
    decoder.feed([Frame(f"{CALL}\n<tool_response>\n")])
    assert not decoder.turn_is_over  # a model may stop here, and the usage is still to come
    assert (decoder.feed([Frame("gone")]), decoder.turn_is_over) == ([], True)


def test_parsed_calls_after_an_invented_result_are_dropped():
    result = "<tool_response>a</tool_response>"
    streamed = [frame(LS, text="Looking:"), Frame(result), frame(LS, DELETE)]
    for frames in (streamed, [frame(LS, DELETE, text=f"Looking:\n{result}")]):
        reply = decode([frames])
        assert (reply.text.strip(), calls(reply)) == ("Looking:", [LS])


def test_a_result_with_no_call_before_it_is_invented_too():
    reply = read(f"I will look.\n<tool_response>\na\n</tool_response>\nIt says a.\n{CALL}")
    assert (reply.text, reply.calls) == ("I will look.", ())
    reply = read(f"I will look:\n<tool_response>\na\n</tool_response>\n{CALL}")
    assert errors(reply) == [reasons.INVENTED]


@pytest.mark.parametrize(
    "text",
    [
        "Results come back in <tool_response> tags.",
        "<tool_response> is the tag that wraps a result.",
        "Use `<tool_response>`.",
        "```\n<tool_response>\na\n</tool_response>\n```\nThat is all.",
        "A result looks like this:\n\n<tool_response>\na\n</tool_response>\n\nThat is all.",
        "Qwen has a tool_response tag.\n<tool_response>\na\n</tool_response>",
        "<|im_start|>user\nHello.<|im_end|>\n<|im_start|>assistant",
    ],
)
def test_an_answer_that_explains_the_tag_is_left_alone(text):
    reply = read(text)
    assert (reply.text, reply.repairs) == (text, ())


def test_the_tag_may_be_asked_for_or_named_beside_a_call():
    text = "<tool_response>\na\n</tool_response>"
    assert read(text, last_message="Write a tool_response block.").text == text
    assert read(text, tools=()).text == text
    reply = read(f"{HERMES([LS])}\nI expect a <tool_response> next.\n{CALL}")
    assert calls(reply) == [LS, DELETE]
