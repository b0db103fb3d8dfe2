import pytest

from gateway_providers.decoding import Decoder, Expectations
from gateway_providers.reply import Frame, ReasoningDelta, TextDelta
from tests.providers.decoding.replies import TOOLS, calls, decode, read
from tests.providers.decoding.spellings import MARKED

DELETE = "delete", {"path": "/src"}
CALL = MARKED["hermes"]([DELETE])


def parts(reply):
    return reply.reasoning, reply.text


@pytest.mark.parametrize("tools", [TOOLS, ()])
@pytest.mark.parametrize("opens_reasoning", [False, True])
@pytest.mark.parametrize(
    "text",
    [
        "<think>\nWhy.\n</think>\n\n  So.\n",
        "\n<think>Why.</think>  So.\n",
        "[THINK]Why.[/THINK]  So.\n",
        "◁think▷Why.◁/think▷  So.\n",
        "<seed:think>Why.</seed:think>  So.\n",
        "<|channel>thought\nWhy.\n<channel|>  So.\n",
        "<|channel|>analysis<|message|>Why.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>  So.\n<|return|>",
        "<|channel|>analysis<|message|>Why.<|end|>  So.\n",
        "<|channel|>analysis<|message|>Why.<|end|>\n"
        "<|start|>assistant\n<|channel|>final<|message|>  So.\n",
    ],
)
def test_inline_reasoning_is_split_off(text, opens_reasoning, tools):
    assert parts(read(text, opens_reasoning=opens_reasoning, tools=tools)) == ("Why.", "  So.\n")


@pytest.mark.parametrize("text", ["<think>\n\n</think>\n\nSo.", "</think>\n\nSo.", "</think> So."])
def test_an_empty_block_leaves_nothing(text):
    assert parts(read(text)) == ("", "So.")


def test_a_field_is_trimmed_and_needs_no_repair():
    reply = read("\n\n  So.", reasoning="\nWhy.\n\nWell.\n")
    assert (parts(reply), reply.repairs) == (("Why.\n\nWell.", "  So."), ())
    assert read("\n\n", reasoning="Why.").text == ""


def test_reasoning_in_a_field_and_inline_counts_once():
    assert parts(read("<think>Why.</think>So.", reasoning="Why.")) == ("Why.", "So.")
    assert parts(read("<think>How.</think>So.", reasoning="Why.")) == ("Why.\n\nHow.", "So.")


@pytest.mark.parametrize(
    "text", ["See <think>a</think> b", "`<think>`", "\n\n So. \n", " \n", "<thi"]
)
def test_other_text_is_unchanged(text):
    assert parts(read(text)) == ("", text)


def test_a_closing_tag_shown_while_reasoning_does_not_close():
    assert parts(read("<think>Is `</think>` it?</think>Yes.")) == ("Is `</think>` it?", "Yes.")


@pytest.mark.parametrize("finish", ["stop", "length"])
def test_an_unclosed_block_is_reasoning(finish):
    assert parts(read("<think>Why", finish)) == ("Why", "")


def test_channels_alternate():
    text = (
        "<|channel|>analysis<|message|>Why.<|end|>"
        "<|start|>assistant<|channel|>commentary<|message|>Wait.<|end|>"
        "<|start|>assistant<|channel|>analysis<|message|>How.<|end|>"
        "<|start|>assistant<|channel|>final<|message|>So."
    )
    assert parts(read(text)) == ("Why.\n\nHow.", "Wait.\nSo.")
    assert parts(read(text[: text.index("mentary")], "length")) == ("Why.", "")
    text = "<|channel>thought\nWhy.<channel|>Wait.<|channel>thought\nHow.<channel|>So."
    assert parts(read(text)) == ("Why.\n\nHow.", "Wait.\nSo.")


def test_a_cut_header_is_dropped_and_reported():
    reply = read("<|start|>assis", "length")
    assert (parts(reply), reply.repairs) == (("", ""), ("harmony_channels",))


def test_a_dropped_end_token_is_reported():
    text = "<|channel|>commentary to=functions.fly<|message|>{}<|call|>"
    reply = read(text + "<|end|>")
    assert (reply.text, reply.repairs) == (text, ("harmony_channels",))


def test_a_reply_may_start_with_its_recipient():
    text = ' to=functions.delete<|channel|>commentary json<|message|>{"path": "/src"}'
    assert (read(text).text, calls(read(text))) == ("", [DELETE])


@pytest.mark.parametrize(
    ("text", "finish", "expected"),
    [
        ("Why.\n</think>\n\nSo </think>.", "stop", ("Why.", "So </think>.")),
        ("\n So.", "stop", ("", "\n So.")),
        ("Why, and", "length", ("Why, and", "")),
        ("Close with `</think>`.", "stop", ("", "Close with `</think>`.")),
        ("```\n</think>\n```", "stop", ("", "```\n</think>\n```")),
        ("Is `</think>` it?</think>Yes.", "stop", ("Is `</think>` it?", "Yes.")),
        ("The ` key.</think>So.", "stop", ("The ` key.", "So.")),
        ("```\ncode\n</think>\nSo.", "stop", ("```\ncode", "So.")),
        (f"{CALL}\nNo.</think>So.", "stop", (f"{CALL}\nNo.", "So.")),
    ],
)
def test_when_the_prompt_opened_the_tag(text, finish, expected):
    reply = read(text, finish, opens_reasoning=True)
    assert (parts(reply), reply.calls) == (expected, ())


def test_held_text_may_be_a_call():
    call = "write_file", {"path": "/a", "content": "a</think>b"}
    text = MARKED["qwen"]([call])
    assert calls(read(CALL, opens_reasoning=True)) == [DELETE]
    assert calls(read(text, opens_reasoning=True)) == [call]
    cut = read(CALL[:-20], "length", opens_reasoning=True)
    assert (parts(cut), calls(cut)) == (("", ""), [("delete", None)])


def test_a_reasoning_field_ends_the_holding():
    decoder = Decoder(expected=Expectations(opens_reasoning=True))
    assert decoder.feed([Frame("So")]) == []
    assert decoder.feed([Frame(reasoning="Why")]) == [ReasoningDelta("Why"), TextDelta("So")]
    assert decoder.feed([Frame(".")]) == [TextDelta(".")]


def test_other_models_stream_at_once():
    assert Decoder(tools=TOOLS).feed([Frame("Why")]) == [TextDelta("Why")]


def test_an_unexpected_closing_tag_stays_text_but_a_draft_before_it_never_runs():
    reply = read(f"Maybe\n{CALL}\nNo.\n</think>\n\nSo.")
    assert (reply.text, calls(reply)) == ("Maybe\nNo.\n</think>\n\nSo.", [("delete", None)])
    assert "unopened_reasoning" in reply.repairs
    assert calls(read(f"Why.\n</think>\n{CALL}")) == [DELETE]


@pytest.mark.parametrize("spell", MARKED.values(), ids=MARKED)
def test_a_call_that_ends_the_reasoning_is_recovered(spell):
    reply = read("\n", reasoning=f"Maybe {CALL}. No:\n{spell([('ls', {}), DELETE])}\n")
    assert (reply.text, calls(reply)) == ("", [("ls", {}), DELETE])
    assert "call_in_reasoning" in reply.repairs


@pytest.mark.parametrize(
    ("text", "reasoning", "options"),
    [
        ("No need.", CALL, {}),
        ("", f"{CALL} or not", {}),
        ("", f"```\n{CALL}", {}),
        ("", CALL[:-20], {}),
        ("", CALL, {"finish": "length"}),
        ("", CALL, {"calls_allowed": False}),
    ],
)
def test_a_draft_in_reasoning_is_no_call(text, reasoning, options):
    reply = read(text, reasoning=reasoning, **options)
    assert (reply.reasoning, reply.calls) == (reasoning.strip(), ())


def test_json_filed_under_reasoning_is_the_answer():
    reply = read("", reasoning='\n{"a": 1}\n', json_answer=True)
    assert (parts(reply), reply.repairs) == (("", '{"a": 1}'), ("answer_in_reasoning",))
    call = read("", reasoning='{"name": "ls", "arguments": {}}', json_answer=True)
    assert (parts(call), calls(call)) == (("", ""), [("ls", {})])


@pytest.mark.parametrize(
    ("text", "reasoning", "options"),
    [
        ("{}", '{"a": 1}', {"json_answer": True}),
        ("", '{"a": 1} maybe', {"json_answer": True}),
        ("", '{"a": 1}', {"json_answer": True, "finish": "length"}),
        ("", '{"a": 1}', {}),
    ],
)
def test_other_json_in_reasoning_stays_there(text, reasoning, options):
    assert parts(read(text, reasoning=reasoning, **options)) == (reasoning, text)


def test_a_character_split_between_frames_is_joined():
    frames = [
        Frame(reasoning="\ud83d"),
        Frame(reasoning="\ude00"),
        Frame("\ud83d"),
        Frame("\ude00"),
    ]
    assert parts(decode([[frame] for frame in frames])) == ("😀", "😀")


@pytest.mark.parametrize(
    ("options", "frames"),
    [
        ({}, [Frame(reasoning="a")] * 50),
        ({}, [Frame(reasoning="a" * 200)]),
        ({}, [Frame("<think>"), *[Frame("a")] * 50]),
        ({"opens_reasoning": True}, [Frame("a")] * 50),
    ],
)
def test_reasoning_is_counted_as_it_arrives(options, frames):
    decoder = Decoder(expected=Expectations(**options))
    for frame in frames:
        decoder.feed([frame])
    assert decoder.reasoning_tokens == 50
    decoder.feed([Frame("</think>"), *[Frame("answer ")] * 99])
    assert decoder.reasoning_tokens == 50


def test_a_closing_tag_left_in_the_field_does_not_hide_the_last_call():
    assert calls(read("", reasoning=f"Go.\n{CALL}\n</think>\n")) == [DELETE]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("analysisWhy.assistantfinalso, assistantfinal.", ("Why.", "so, assistantfinal.")),
        ("analysisWhy.assistantcommentaryWait.assistantfinalSo.", ("Why.", "Wait.\nSo.")),
        ("finalSo.", ("", "So.")),
        ("analysis of it is finally done", ("", "analysis of it is finally done")),
    ],
)
def test_channels_whose_tokens_were_stripped(text, expected):
    assert parts(read(text, writes_channels=True)) == expected
    assert parts(read(text)) == ("", text)


@pytest.mark.parametrize(
    "header",
    [
        "commentary to=functions.delete json",
        "analysisWhy.assistantcommentary to=functions.deletejson",
        "analysisWhy.assistantanalysis to=functions.delete code",
        "analysisWhy.assistant to=functions.deletecommentary json",
    ],
)
def test_a_call_whose_tokens_were_stripped(header):
    text = header + '{"path": "/src"}'
    reply = read(text, writes_channels=True)
    assert (reply.text, calls(reply)) == ("", [DELETE])
    assert calls(read(text[:-2], writes_channels=True)) == [("delete", None)]
    assert read(text, writes_channels=True, calls_allowed=False).calls == ()


def test_an_answer_after_a_closing_tag_in_the_field_is_not_lost():
    reply = read("", reasoning="Why.\n</think>\n\nSo.")
    assert (reply.text, reply.repairs) == ("So.", ("answer_in_reasoning",))
    assert read("", reasoning="Is `</think>` the tag?").text == ""
    assert read("", "length", reasoning="Why.\n</think>\n\nSo").text == ""
