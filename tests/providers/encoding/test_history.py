import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_providers import Image, PastCall, Turn
from gateway_providers.encoding.history import fit_family, tidy
from gateway_providers.families import family_of

ids = st.sampled_from(["a", "b", "toolu_0123456789"])
texts = st.sampled_from(["", "one", "two"])
calls = st.lists(st.builds(PastCall, ids, st.just("ls"), st.just({})), max_size=3)
histories = st.lists(
    st.builds(Turn, st.sampled_from(["system", "user"]), texts)
    | st.builds(Turn, st.just("assistant"), texts, texts, calls)
    | st.builds(Turn, st.just("tool"), texts, call_id=ids),
    max_size=10,
)


def shape(turns, model="other", replay="current_turn"):
    return fit_family(tidy(turns), family_of(model), replay)


def asking(*call_ids, **fields):
    return Turn("assistant", calls=[PastCall(id_, "ls", {}) for id_ in call_ids], **fields)


def result(call_id, text="ok", **fields):
    return Turn("tool", text, call_id=call_id, **fields)


@pytest.mark.parametrize("model", ["other", "mistral", "gemma2", "llama3.1", "kimi-k2", "gpt-oss"])
@given(history=histories)
def test_any_history_becomes_well_formed_and_loses_no_text(model, history):
    turns = shape(history, model)
    assert all(turn.role != "system" for turn in turns[1:])
    awaited = []
    for turn in turns:
        if turn.role == "tool":
            assert turn.call_id == awaited.pop(0)
        else:
            assert not awaited
            awaited = [call.id for call in turn.calls]
    assert not awaited
    said = " ".join(turn.text + turn.reasoning for turn in turns)
    assert said.count("one") >= sum(turn.text == "one" for turn in history)


@given(histories)
def test_mistral_gets_alternation_and_nine_character_ids(history):
    turns = shape(history, "mistral")
    counted = [t.role for t in turns if t.role == "user" or (t.role == "assistant" and not t.calls)]
    assert counted[0] == "user"
    assert all(first != second for first, second in pairwise(counted))
    assert all(re.fullmatch("[A-Za-z0-9]{9}", call.id) for turn in turns for call in turn.calls)


def test_a_later_system_message_stays_in_place_as_a_reminder():
    before = [
        Turn("system", "A"),
        Turn("system", "B"),
        Turn("user", "hi"),
        Turn("assistant", "yes"),
    ]
    turns = shape([*before, Turn("system", "Be brief.")])
    assert turns[:3] == shape(before)
    assert turns[0].text == "A\n\nB"
    assert turns[3] == Turn("user", "<system-reminder>\nBe brief.\n</system-reminder>")


@pytest.mark.parametrize(
    ("replay", "kept"), [("none", []), ("current_turn", ["new"]), ("all", ["old", "new"])]
)
def test_which_reasoning_is_replayed(replay, kept):
    history = [Turn("user", "a"), Turn("assistant", "b", "old"), Turn("user", "c")]
    turns = shape([*history, asking("1", reasoning="new"), result("1")], replay=replay)
    assert [turn.reasoning for turn in turns if turn.reasoning] == kept


def test_results_follow_the_order_of_the_calls_under_kimis_ids():
    turns = shape(
        [Turn("user", "go"), asking("x", "y"), result("y", "Y"), result("x", "X")], "kimi-k2"
    )
    assert [(t.call_id, t.text) for t in turns[2:]] == [
        ("functions.ls:0", "X"),
        ("functions.ls:1", "Y"),
    ]


def test_llama_3_gets_one_call_a_message():
    turns = shape([Turn("user", "go"), asking("x", "y"), result("x"), result("y")], "llama3.1")
    assert [len(turn.calls) for turn in turns] == [0, 1, 0, 1, 0]


def test_gpt_oss_gets_no_text_beside_thinking_and_a_call():
    turn = shape(
        [Turn("user", "go"), asking("x", text="Look.", reasoning="Hm."), result("x")], "gpt-oss"
    )[1]
    assert (turn.text, turn.reasoning) == ("", "Hm.\n\nLook.")


def test_templates_that_need_a_user_message_or_have_no_system_role():
    assert [t.role for t in shape([Turn("system", "S")], "qwen3.5")] == ["system", "user"]
    assert shape([Turn("system", "S"), Turn("user", "U")], "gemma2") == [Turn("user", "S\n\nU")]


def test_an_image_in_a_result_follows_all_the_results():
    image = Image("data:image/png;base64,AAAA")
    history = [Turn("user", "go"), asking("x", "y"), result("x", "", parts=[image]), result("y")]
    turns = shape(history)
    assert [turn.role for turn in turns] == ["user", "assistant", "tool", "tool", "user"]
    assert image in turns[-1].parts
