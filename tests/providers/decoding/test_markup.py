"""Reasoning and markup stay out of the answer, and text that is about them stays in."""

import pytest

from gateway_providers.decoding import Decoder, Expectations
from gateway_providers.decoding.for_request import new_decoder
from gateway_providers.decoding.markers import END_TOKENS, REASONING_TAGS
from gateway_providers.families import family_of
from gateway_providers.model_info import ModelInfo
from gateway_providers.reply import Frame, TextDelta
from gateway_providers.request import ChatRequest, Turn
from tests.providers.decoding.replies import TOOLS, assemble, calls, read, tool
from tests.providers.decoding.spellings import MARKED

DELETE = "delete", {"path": "/src"}
CALL = MARKED["hermes"]([DELETE])

with_and_without_tools = pytest.mark.parametrize("tools", [TOOLS, ()], ids=["tools", "no tools"])


def collected(text, finish="stop", tools=TOOLS):
    decoder = Decoder(tools, Expectations(live=False))
    decoder.feed([*map(Frame, text), Frame(finish_reason=finish)])
    return decoder.finish()[1]


def first_deltas(model, text, *, info=None, remembered=None, **request):
    info = ModelInfo(model, family=family_of(model), **info or {})
    request = ChatRequest(model, [Turn("user", "Go.")], stream=True, **request)
    return new_decoder(info, request, opens_reasoning=remembered).feed([Frame(text)])


@with_and_without_tools
@pytest.mark.parametrize("closer", REASONING_TAGS.values())
@pytest.mark.parametrize("shape", ["Why.\n{}\n\nSo.", "Why.{}So.", "Why. {} So."])
def test_a_collected_reply_with_only_the_closing_tag_is_split(tools, closer, shape):
    reply = collected(shape.format(closer), tools=tools)
    assert (reply.reasoning, reply.text, reply.opens_reasoning) == ("Why.", "So.", True)


def test_a_call_drafted_before_the_tag_becomes_reasoning():
    reply = collected(f"Maybe\n{CALL}\nNo.\n</think>\nSo", "length")
    assert (reply.reasoning, reply.text, reply.calls) == (f"Maybe\n{CALL}\nNo.", "So", ())


@with_and_without_tools
@pytest.mark.parametrize(
    "text",
    [
        "Reasoning ends at </think> and the answer follows.",
        "It ends with </think>.",
        "It ends with </think>",
        "The closing tag (</think>) comes next.",
        'It writes "</think>" next.',
        "Use `</think>`",
        "```\n</think>\n```",
        "Like <think>a\n</think>\nb",
        '{"text": "a</think>b"}',
    ],
)
def test_a_closing_tag_that_is_talked_about_splits_nothing(tools, text):
    reply = collected(text, tools=tools)
    assert (reply.reasoning, reply.text, reply.opens_reasoning) == ("", text, None)


def test_a_closing_tag_in_an_argument_splits_nothing():
    call = "write_file", {"path": "/a", "content": "a\n</think>\nb"}
    reply = collected(f"Writing.\n{MARKED['qwen']([call])}")
    assert (reply.text, calls(reply)) == ("Writing.", [call])


@pytest.mark.parametrize(
    ("text", "options", "shown"),
    [
        ("Why.</think>So.", {}, True),
        ("Why.</think>So.", {"opens_reasoning": True}, True),
        ("So.", {"opens_reasoning": True}, False),
        ("So.", {}, None),
        ("Why", {"opens_reasoning": True, "finish": "length"}, None),
        ("So.", {"opens_reasoning": True, "reasoning": "Why."}, None),
        (CALL, {"opens_reasoning": True}, None),
        ("<think>Why.</think>So.", {"opens_reasoning": True}, None),
    ],
)
def test_a_reply_says_what_it_showed_of_the_prompt(text, options, shown):
    assert read(text, **options).opens_reasoning is shown


@pytest.mark.parametrize(
    ("model", "options", "streams"),
    [
        ("qwen3.5-9b", {}, False),
        ("qwen3.5-9b", {"reasoning": False}, True),
        ("qwen3.5-9b", {"remembered": False}, True),
        ("qwen3.5-9b", {"info": {"thinks_by_default": False}}, True),
        ("qwen3.5-9b", {"info": {"thinks_by_default": False}, "reasoning": True}, False),
        ("qwen3.5-9b", {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}, True),
        ("house-model", {}, True),
        ("house-model", {"remembered": True}, False),
    ],
)
def test_text_is_held_only_for_a_model_that_is_thinking(model, options, streams):
    assert first_deltas(model, "So", **options) == [TextDelta("So")] * streams


def test_the_blank_line_after_an_empty_block_in_the_prompt_is_dropped():
    assert first_deltas("smollm3", "\n  So", reasoning=False) == [TextDelta("  So")]
    assert first_deltas("smollm3", "\nSo", info={"thinking": True}) == [TextDelta("So")]
    assert first_deltas("house-model", "\nSo") == [TextDelta("\nSo")]


@with_and_without_tools
@pytest.mark.parametrize("token", END_TOKENS)
def test_a_final_end_token_is_dropped(tools, token):
    for answer in ("So.", "42", "```\na\n```", ""):
        reply = read(f"{answer}{token}\n<|endoftext|>", tools=tools)
        assert (reply.text, reply.repairs) == (answer, ("end_token",))


@with_and_without_tools
@pytest.mark.parametrize(
    "text",
    [
        "A turn ends with <|im_end|>",
        "A turn ends with `<|im_end|>`",
        "Write<|im_end|> and go on.",
        "It was <s>wrong</s>",
        "```\nHi<|im_end|>",
        "So.<|im_en",
    ],
)
def test_an_end_token_that_is_shown_stays(tools, text):
    assert read(text, tools=tools).text == text


@with_and_without_tools
@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("<|START_THINKING|>Why.<|END_THINKING|><|START_RESPONSE|>So.<|END_RESPONSE|>", {}),
        ("Why.<|END_THINKING|><|START_TEXT|>So.<|END_TEXT|>", {"opens_reasoning": True}),
        ("<|inner_prefix|>Why.<|inner_suffix|>So.<|assistant_end|>", {}),
        ("<think>\nWhy.\n</think>\n<answer>\nSo.\n</answer><|eos|>", {"answer_tag": "answer"}),
        ("<think>Why.</think><response>So.</response>", {"answer_tag": "response"}),
        (
            "Why.<|close|>think<|sep|><|open|>response<|sep|>So."
            "<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>",
            {"opens_reasoning": True},
        ),
    ],
)
def test_the_tags_around_an_answer_are_dropped(tools, text, options):
    reply = read(text, tools=tools, **options)
    assert (reply.reasoning, reply.text) == ("Why.", "So.")


def test_calls_may_follow_the_answers_tags():
    text = "<|open|>response<|sep|>Now<|close|>response<|sep|>" + MARKED["kimi k3"]([DELETE])
    reply = read(text + "<|close|>message<|sep|>")
    assert (reply.text, calls(reply)) == ("Now", [DELETE])


def test_an_answer_tag_that_the_user_may_have_asked_for_stays():
    assert read("<answer>4</answer>").text == "<answer>4</answer>"


@pytest.mark.parametrize("fence", ["```json\n{}\n```", "\n```JSON\n{}```\n", "```\n{}\n```</s>"])
def test_a_json_answer_loses_its_fence(fence):
    body = '{"code": "```"}'
    reply = read(fence.replace("{}", body), json_answer=True)
    assert (reply.text.lstrip("\n"), reply.repairs) == (body, ("fenced_json",))


@pytest.mark.parametrize("text", ["```json\n{}\n```\nSo.", "```json\n{}", "```sh\nls\n```"])
def test_any_other_fence_stays(text):
    assert read(text, json_answer=True).text == text
    assert read("```json\n{}\n```").text == "```json\n{}\n```"


@with_and_without_tools
def test_half_a_character_is_replaced(tools):
    reply = read("a\ud83c b\udf0a\ud83c", reasoning="\udf0a c\ud83c", tools=tools)
    assert (reply.reasoning, reply.text) == ("\ufffd c\ufffd", "a\ufffd b\ufffd\ufffd")


@pytest.mark.parametrize("name", ["harbour:mcp:ls", "default_api.ls", "tools.LS", "a:get_tides"])
def test_a_namespace_before_a_bound_name_is_dropped(name):
    assert assemble((0, "a", name, "{}")).calls[0].name in ("ls", "get-Tides")


def test_a_name_that_only_ends_like_a_bound_one_is_kept():
    tools = [tool("delete"), tool("github.delete")]
    names = ["github.delete", "mcp:github.delete", "mcp__drive__delete", "soft_delete"]
    found = [assemble((0, "a", name, "{}"), tools=tools).calls[0].name for name in names]
    assert found == ["github.delete", "github.delete", *names[2:]]


@pytest.mark.parametrize(
    "text",
    [
        """{'name': 'save', 'arguments': {'text': "it's", 'flag': True, 'items': [None]}}""",
        """{"name": "save", "arguments": {'text': 'it\\'s', 'flag': True, 'items': [None]}}""",
        """{'name': 'save', 'arguments': '{"text": "it\\'s", "flag": true, "items": [null]}'}""",
    ],
)
def test_a_call_in_python_quotes(text):
    expected = [("save", {"text": "it's", "flag": True, "items": [None]})]
    assert calls(read(text)) == calls(read(f"<tool_call>{text}</tool_call>")) == expected


@pytest.mark.parametrize(
    "text",
    [
        "{'name': 'Ada', 'arguments': {}}",
        "{'name': 'ls', 'size': 3}",
        "{'ls': {}}",
        '{"ls": {}}',
        "functools[0] is no call.",
        "Import\nfunctools first.",
        '<function name="ls">Lists a folder.</function>',
        'Write <invoke name="ls"> and then the arguments.',
        "<tool_calls> is the plural.",
        "<function_calls> wraps them.",
    ],
)
def test_what_only_resembles_a_newer_syntax_stays_text(text):
    reply = read(text)
    assert (reply.text, reply.calls, reply.repairs) == (text, (), ())
