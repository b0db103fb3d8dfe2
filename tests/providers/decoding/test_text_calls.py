import textwrap

import pytest

from gateway_providers.decoding import Decoder, LimitExceeded
from gateway_providers.reply import CallDelta, CallFragment, Frame, TextDelta
from tests.providers.decoding.replies import TOOLS, calls, decode, read
from tests.providers.decoding.spellings import M3, MARKED, SPELLINGS, UNMARKED

SAVE = "save", {"count": 3, "text": ' "é"\n\t\\n 5 ', "flag": True, "items": ["a", {"b": "c"}]}
LS = "ls", {}
DELETE = "delete", {"path": "/src/old"}
HERMES, QWEN = MARKED["hermes"], MARKED["qwen"]

every_spelling = pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
every_marked = pytest.mark.parametrize("spell", MARKED.values(), ids=MARKED)


@every_spelling
def test_several_calls_are_recovered(spell):
    reply = read(f"\n{spell([SAVE, LS, DELETE])}\n")
    assert (reply.text, calls(reply)) == ("", [SAVE, LS, DELETE])
    assert reply.finish_reason == "tool_calls"
    assert any(repair.endswith("_call") for repair in reply.repairs)


@every_marked
def test_text_around_a_call_is_kept_without_blank_lines(spell):
    reply = read(f"Let me see.\n\n{spell([DELETE])}\n\n  Done.\n")
    assert (reply.text, calls(reply)) == ("Let me see.\n  Done.\n", [DELETE])


@pytest.mark.parametrize("spell", UNMARKED.values(), ids=UNMARKED)
def test_an_unmarked_call_counts_only_at_the_start(spell):
    text = f"You would send:\n{spell([DELETE])}"
    assert (read(text).text, read(text).calls) == (text, ())
    assert calls(read(f"<think>Go.</think>\n{spell([DELETE])}\n")) == [DELETE]


@every_spelling
@pytest.mark.parametrize("options", [{"tools": ()}, {"tools": TOOLS[:1]}, {"calls_allowed": False}])
def test_a_call_that_may_not_be_recovered_stays_text(spell, options):
    text = spell([DELETE, SAVE])
    reply = read(text, **options)
    assert (reply.text, reply.calls) == (text, ())


@every_spelling
@pytest.mark.parametrize(
    "shown",
    ["```\n{}\n```", "Like so: ```xml\n{}\n```", "~~~\n{}\n~~~", "``{}``", "````\n```\n{}\n````"],
)
def test_a_call_in_code_stays_text(spell, shown):
    text = shown.format(spell([DELETE]))
    reply = read(text)
    assert (reply.text, reply.calls) == (text, ())


@every_spelling
@pytest.mark.parametrize("margin", ["> ", "    ", "\t"])
def test_a_quoted_or_indented_call_stays_text(spell, margin):
    text = "It said:\n\n" + textwrap.indent(spell([DELETE]), margin)
    reply = read(text)
    assert (reply.text, reply.calls) == (text, ())


def test_indentation_with_no_prose_before_it_hides_nothing():
    reply = read(textwrap.indent(HERMES([LS, DELETE]), "    "))
    assert (reply.text, calls(reply)) == ("", [LS, DELETE])


def test_carriage_returns_around_a_tagged_value_are_not_part_of_it():
    assert calls(read(QWEN([DELETE]).replace("\n", "\r\n"))) == [DELETE]


@pytest.mark.parametrize(
    "before", ["Use `ls`.", "The ` key.", "```sh\nls\n```", "~~~\n`\n~~~", "Type ``` to open one."]
)
def test_a_call_after_code_is_recovered(before):
    reply = read(f"{before}\n{HERMES([DELETE])}")
    assert (reply.text, calls(reply)) == (before, [DELETE])


@every_spelling
@pytest.mark.parametrize("finish", ["length", "stop"])
def test_a_cut_call_never_runs_with_part_of_its_arguments(spell, finish):
    text = spell([DELETE])
    for size in range(len(text)):
        reply = read(text[:size], finish)
        if size <= text.index("old") + len("old"):
            assert all(call.arguments is None for call in reply.calls), text[:size]
        assert all(call.arguments in (None, DELETE[1]) for call in reply.calls), text[:size]
        if size > max(text.index("/src"), text.index("delete") + len('delete"')):
            assert (reply.text, len(reply.calls)) == ("", 1), text[:size]


@every_spelling
def test_a_call_before_the_cut_one_stays_valid(spell):
    text = spell([LS, DELETE])
    reply = read(text[: text.index("old")], "length")
    assert [call.arguments for call in reply.calls] == [{}, None]
    assert reply.finish_reason == "length"


@pytest.mark.parametrize(
    "text", ["<tool_call>", '<tool_call>\n{"name": "del', "[TOOL_CALLS]del", "<function=del"]
)
def test_a_call_cut_before_its_name_is_invalid(text):
    reply = read(f"Now. {text}", "length")
    assert (reply.text, calls(reply), reply.calls[0].raw) == ("Now. ", [("", None)], text)


@pytest.mark.parametrize(
    "broken",
    [
        '<tool_call>{"name": "delete", "arguments": {"path": /src}}</tool_call>',
        '<tool_call>{"name": "delete", "arguments": {"path": "/src"}</tool_call>',
        '<tool_call>{"name": "delete", "arguments": {"path": "/"}}, "depth": 1}}</tool_call>',
        '<tool_call>{"name": "delete", "path": "/src"}</tool_call>',
        "<tool_call>{'name': 'delete', 'arguments': {'path': src}}</tool_call>",
        "<tool_call>delete(path='/src')</tool_call>",
        "<tool_call><function=delete>/src</function></tool_call>",
        "<|python_start|>[delete('/src')]<|python_end|>",
        "<|python_start|>[delete(path='/' + 'src')]<|python_end|>",
        "<|python_start|>[delete(path=input())]<|python_end|>",
        "<|tool_call>call:delete{path:/src}<tool_call|>",
    ],
)
def test_a_broken_call_is_invalid_and_the_next_one_is_read(broken):
    reply = read(f"{broken}\n{HERMES([LS])}")
    assert (reply.text, calls(reply)) == ("", [("delete", None), LS])
    assert "src" not in reply.calls[0].error


@every_spelling
def test_a_value_may_hold_a_whole_call(spell):
    own = spell([DELETE])
    inner = HERMES([DELETE]) if any(token in own for token in ('<|"|>', "<escape>", M3)) else own
    call = "write_file", {"path": "/a.md", "content": f"<think>a</think>\n```\n{inner}\nEnd."}
    reply = read(spell([call, LS]))
    assert (reply.text, calls(reply)) == ("", [call, LS])


@every_spelling
@pytest.mark.parametrize(
    "markup", ["</tool_call>", "</parameter>", "</function>", "</arg_value>", "<|call|>", ")]", "}"]
)
def test_a_value_may_hold_a_closing_marker(spell, markup):
    call = "write_file", {"content": f"a {markup} b\n{markup}\nc", "path": "/a"}
    assert calls(read(spell([call]))) == [call]


@pytest.mark.parametrize(
    "content",
    [
        "a\n</parameter>\n</function>\n</tool_call>\nb",
        "a\n</parameter>\n<parameter=path>\n/etc/hosts",
        "a\n<parameter=mode>\nfast",
    ],
)
def test_a_tagged_value_whose_end_is_unclear_never_runs(content):
    reply = read(QWEN([("write_file", {"path": "/a", "content": content})]))
    assert calls(reply) == [("write_file", None)]


@every_spelling
def test_nothing_runs_from_inside_a_call_to_an_unbound_tool(spell):
    text = spell([("notes", {"text": "<function=ls></function>"})])
    if not text.startswith("[notes("):  # with no marker and no bound name, that is prose
        assert (read(text).text, read(text).calls) == (text, ())


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps calls in <tool_call>",
        "Use <tool_call> tags",
        "Write <function=ls> and then the arguments.",
        "The token [TOOL_CALLS] comes first.",
        "[ls(1)](https://example.com/ls) and more",
        "[ls()](https://example.com/ls)",
        '{"name": "ls"}',
        '{"name": "ls", "description": "Lists.", "parameters": {}}',
        '{"note": "<function=ls></function>"}',
        '[{"a": 1}, {"name": "ls", "arguments": {}}]',
        '["<function=ls></function>"]',
        "[ls()] lists the folder.",
        "[delete(path='/src')] would remove it.",
        '{"name": "delete", "arguments": {"path": "/src"}} is how a call looks.',
        '[{"arguments": {"path": "/src"}, "name": "delete"}]. Send that.',
        '<tools>\n{"type": "function", "function": {"name": "ls", "parameters": {}}}\n</tools>',
        '<tools>\n{"name": "ls", "description": "Lists.", "parameters": {}}\n</tools>',
        "<|start|> opens a message",
        "to=functions.ls names the recipient",
    ],
)
def test_what_only_resembles_a_call_stays_text(text):
    reply = read(text)
    assert (reply.text, reply.calls, reply.repairs) == (text, (), ())


@pytest.mark.parametrize(
    "text", ['{"city": "Os', '{"name": "Ada", "a', "[1, 2", '["a', "[see the", "a < b ", "x <td>"]
)
def test_what_is_plainly_no_call_is_not_held(text):
    assert Decoder(tools=TOOLS).feed([Frame(text)]) == [TextDelta(text)]


@pytest.mark.parametrize("name", [name for name in MARKED if name != "hermes, name last"])
def test_a_text_call_streams(name):
    begun = "one two"
    text = SPELLINGS[name]([("write_file", {"content": f"{begun} three"})])
    [delta] = Decoder(tools=TOOLS).feed([Frame(text[: text.index(" three")])])
    assert delta == CallDelta(0, '{"content": "' + begun, delta.id, "write_file")


def test_untyped_values_follow_the_schema():
    written = {"text": "5", "count": "5", "flag": "True", "items": "['a', None]", "other": "5"}
    typed = {"text": "5", "count": 5, "flag": True, "items": ["a", None], "other": "5"}
    reply = read(QWEN([("save", written), ("ls", {"path": "None"}), ("delete", {"path": "null"})]))
    assert calls(reply) == [("save", typed), ("ls", {"path": None}), ("delete", {"path": "null"})]
    assert reply.repairs == ("qwen_xml_call",)


def test_python_literals():
    text = r'''[save(text="""a"b\x41\101\d\U0001F600""", items=(1, -2.5, (), (None,),), )]'''
    arguments = {"text": 'a"bAA\\d😀', "items": [1, -2.5, [], [None]]}
    assert calls(read(text)) == [("save", arguments)]


def test_the_closing_marker_may_be_left_out_only_at_a_normal_stop():
    text = HERMES([DELETE]).removesuffix("</tool_call>")
    assert calls(read(text)) == [DELETE]
    assert calls(read(text, "length")) == [("delete", None)]


@pytest.mark.parametrize(
    ("name", "id_"), [("kimi", "functions.ls:0"), ("mistral 3.2", "a1b2c3d4e")]
)
def test_an_id_in_the_text_is_kept(name, id_):
    assert read(MARKED[name]([LS])).calls[0].id == id_


def test_a_call_both_parsed_and_left_in_the_text_runs_once():
    text = Frame(QWEN([DELETE]))
    parsed = Frame(calls=[CallFragment(0, "a", *DELETE)])
    for frames in ([text, parsed], [parsed, text]):
        assert calls(decode([frames])) == [DELETE]
        copies = decode([frames], duplicate_calls=True).calls
        assert sum(call.error is None for call in copies) == 1


def test_too_many_calls_are_refused_while_they_arrive():
    decoder = Decoder(tools=TOOLS)
    decoder.feed([Frame(HERMES([LS] * 1024))])
    with pytest.raises(LimitExceeded, match="1024 tool calls"):
        decoder.feed([Frame(HERMES([LS]))])


@pytest.mark.parametrize("start", ['{"name": "save", "arguments": {"items": ', "[save(items="])
def test_deep_nesting_is_invalid(start):
    end = "}}" if start.startswith("{") else ")]"
    [call] = decode([[Frame(start + "[" * 5000 + "]" * 5000 + end)]]).calls
    assert "128 levels" in call.error


@every_spelling
@pytest.mark.parametrize("end", ["</s>", "<|tool_response>", "\n</tool_call><|im_end|>\n"])
def test_the_end_of_turn_after_a_call_is_no_answer(spell, end):
    reply = read(spell([DELETE]) + end)
    assert (reply.text, calls(reply)) == ("", [DELETE])


@pytest.mark.parametrize("spell", UNMARKED.values(), ids=UNMARKED)
@pytest.mark.parametrize("repeats", [1, 30])
def test_words_in_a_value_do_not_make_a_call_a_sentence(spell, repeats):
    call = "save", {"record": {}, "text": """f("{a} b") '[g()] c' \\""" * repeats}
    assert calls(read(spell([call, LS]))) == [call, LS]


def test_the_opener_of_a_call_that_the_server_parsed_is_no_second_call():
    frames = [Frame("Now.\n<tool_call>\n"), Frame(calls=[CallFragment(0, "a", *DELETE)])]
    reply = decode([frames])
    assert (reply.text.strip(), calls(reply)) == ("Now.", [DELETE])
    assert reply.repairs == ("leftover_marker",)


@pytest.mark.parametrize("name", ["json", "json list", "pythonic", "mistral nemo", "kimi"])
def test_an_unbound_call_does_not_hide_the_next_one(name):
    reply = read(SPELLINGS[name]([LS, ("notes", {"text": "a"}), DELETE]))
    assert calls(reply) == [LS, DELETE]
    assert "notes" in reply.text
