"""Seeded by default. With FUZZ_EXAMPLES set, each property runs on that many fresh examples."""

import json
import os
import re
from itertools import pairwise

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gateway_providers.reply import Frame, Usage
from tests.providers.decoding.replies import TOOLS, assemble, calls, comparable, decode, pieces
from tests.providers.decoding.spellings import SPELLINGS

FUZZ_EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "0"))
examples = settings(
    max_examples=FUZZ_EXAMPLES or 150,
    derandomize=not FUZZ_EXAMPLES,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

SAMPLES = [
    *(spell([("delete", {"path": "/a"}), ("save", {"count": 1})]) for spell in SPELLINGS.values()),
    *(spell([("unbound", {"a": "b"})]) for spell in SPELLINGS.values()),
    'analysisWhy.assistantcommentary to=functions.delete json{"path": "/a"}assistantfinalSo.',
    'It says "so", as in: <tool_response>a</tool_response><|im_start|>user</s><|im_end|>',
    "<answer>a\n</answer><|START_RESPONSE|>b<|END_RESPONSE|>```json\n{}\n```",
    "<think>a</think>[THINK]b[/THINK]<|channel>thought\nc<channel|>",
    "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b",
]
TOKEN = re.compile(r"<[^<>]*>|\[[A-Z_/]+\]|\w+|.", re.DOTALL)
TOKENS = sorted({token for sample in SAMPLES for token in TOKEN.findall(sample)})
NOISE = ["`", "```", "~~~", "\n", "\n\n", " ", "\\", '"', "\\ud83d", "\ud83d", "\ude00", "é", "<"]
NOISE += ["So ", "So. ", "So: ", ' "', " '", ", and", " is", "\n> "]

tokens = st.sampled_from(NOISE) | st.sampled_from(TOKENS)
cuts = st.lists(st.integers(0, 400), max_size=30)
strings = st.text(max_size=12) | st.text("ab \n\\\"'`{}[]<>,:=", max_size=12)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e30, 1e30) | strings,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["a", "record"]), inner)
    ),
    max_leaves=6,
)
arguments = st.fixed_dictionaries(
    {},
    optional={
        "record": st.dictionaries(st.sampled_from(["a", "record"]), values),
        "count": st.integers(),
        "text": strings,
        "flag": st.booleans(),
        "items": st.lists(values, max_size=3),
    },
)
options = st.fixed_dictionaries(
    {
        "tools": st.sampled_from([TOOLS, TOOLS, TOOLS, ()]),
        "opens_reasoning": st.booleans(),
        "writes_channels": st.booleans(),
        "json_answer": st.booleans(),
        "answer_tag": st.sampled_from(["", "answer"]),
        "call_required": st.booleans(),
        "parallel_calls": st.booleans(),
        "duplicate_calls": st.booleans(),
    }
)
unmarked = st.text().filter(lambda text: not re.search(r"[<\[◁]\S*\w|functools", text))
finishes = st.sampled_from(["stop", "length", "content_filter"])


@st.composite
def damaged(draw):
    """Real markup, with some tokens replaced and perhaps its end lost."""
    parts = TOKEN.findall("".join(draw(st.lists(st.sampled_from(SAMPLES) | tokens, max_size=4))))
    for at, count, new in draw(
        st.lists(st.tuples(st.integers(0, 80), st.integers(0, 3), tokens | st.just("")), max_size=3)
    ):
        parts[at : at + count] = [new]
    return "".join(parts)[: draw(st.none() | st.integers(0, 200))]


def expressible(spelling, written):
    """MiniMax M3's nested values have no types, so only a schema could restore them."""

    def as_strings(value):
        if value and isinstance(value, dict):
            return {key: as_strings(each) for key, each in value.items()}
        return [*map(as_strings, value)] if value and isinstance(value, list) else str(value)

    if spelling != "minimax m3":
        return written
    return {k: as_strings(v) if v and k in ("record", "items") else v for k, v in written.items()}


def split(sequence, positions):
    edges = sorted({0, len(sequence), *(at % (len(sequence) + 1) for at in positions)})
    return [sequence[start:end] for start, end in pairwise(edges)]


@examples
@given(damaged(), st.just("") | damaged(), finishes, options, cuts, cuts)
def test_any_split_gives_the_same_reply(text, reasoning, finish, options, positions, batches):
    end = Frame(finish_reason=finish, usage=Usage(9, 99))
    whole = comparable(decode([[Frame(text, reasoning), end]], **options))
    frames = [Frame(reasoning=piece) for piece in split(reasoning, positions)]
    frames += [*map(Frame, split(text, positions)), end]
    assert comparable(decode(split(frames, batches), **options)) == whole
    frames = [Frame(reasoning=reasoning), *map(Frame, text), end]
    assert comparable(decode([[frame] for frame in frames], **options)) == whole


@examples
@given(damaged(), finishes)
def test_text_is_never_lost_without_a_repair(text, finish):
    reply = decode([[Frame(text, finish_reason=finish)]])
    if not reply.repairs:
        assert reply.text == text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


@examples
@given(unmarked | st.text("ab \t\r\n`~<>|[]{}()\"':,/\\"), cuts, st.booleans())
def test_plain_text_is_unchanged(text, positions, opens_reasoning):
    batches = [[Frame(piece)] for piece in split(text, positions)]
    reply = decode(batches, opens_reasoning=opens_reasoning)
    assert (reply.text, reply.reasoning, reply.calls, reply.repairs) == (text, "", (), ())


@examples
@given(st.sampled_from(sorted(SPELLINGS)), st.lists(arguments, min_size=1, max_size=2), cuts)
def test_arguments_survive_every_syntax(spelling, written, positions):
    expected = [("save", expressible(spelling, each)) for each in written]
    text = SPELLINGS[spelling](expected)
    reply = decode([[Frame(piece)] for piece in split(text, positions)], duplicate_calls=True)
    assert (reply.text, repr(calls(reply))) == ("", repr(expected))


@examples
@given(st.sampled_from(sorted(SPELLINGS)), arguments, st.integers(0), finishes)
def test_a_cut_text_call_has_all_its_arguments_or_none(spelling, written, size, finish):
    written = expressible(spelling, written)
    text = SPELLINGS[spelling]([("save", written)])
    reply = decode([[Frame(text[: size % len(text)], finish_reason=finish)]])
    assert all(call.arguments in (None, written) for call in reply.calls)


@examples
@given(arguments, st.booleans(), cuts)
def test_fragments_give_the_same_call_as_a_whole_reply(written, ascii_only, positions):
    text = json.dumps(written, ensure_ascii=ascii_only)
    whole = assemble((0, "a", "save", written))
    assert calls(whole) == [("save", written)]
    assert assemble(*pieces("save", *split(text, positions))) == whole


@examples
@given(arguments, st.booleans(), st.integers(0), cuts, finishes | st.just("tool_calls"))
def test_no_proper_prefix_of_arguments_is_runnable(written, twice, size, positions, finish):
    text = json.dumps(json.dumps(written)) if twice else json.dumps(written)
    prefix = text[: 1 + size % (len(text) - 1)]
    reply = assemble(*pieces("save", *split(prefix, positions)), finish=finish)
    assert (calls(reply), reply.calls[0].raw) == ([("save", None)], prefix)


@examples
@given(
    st.lists(
        st.tuples(
            st.sampled_from([None, 0, 0, 1]),
            st.sampled_from([None, None, "a", "b"]),
            st.sampled_from([None, None, "ls", "save", "l", "s"]),
            st.sampled_from([None, "{", "}", "{}", '{"a":', '{"a":"', '"', '{"a":"b"}', {"a": 1}]),
        ),
        max_size=8,
    ),
    finishes,
)
def test_any_fragments_keep_the_contract(fragments, finish):
    reply = assemble(*fragments, finish=finish)
    assert len(reply.calls) <= len(fragments)
    assert finish != "content_filter" or all(call.arguments is None for call in reply.calls)
