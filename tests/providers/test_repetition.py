"""What is a loop, and what only looks like one."""

import argparse
import inspect
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_providers.repetition import OUTPUT_LOOP, THINKING_LOOP, LoopWatch, is_degenerate
from gateway_providers.reply import CallFragment, Frame

REPETITIVE = {
    "table": "".join(f"| {n} | open | none | 0.00 |\n" for n in range(2_000)),
    "sparse csv": "".join(f"{n}{',0' * 300}\n" for n in range(100)),
    "json": json.dumps([{"id": n, "tags": [], "done": False} for n in range(1_000)], indent=2),
    "tests": "".join(f"def test_{n}():\n    assert run({n}) is None\n\n\n" for n in range(900)),
    "code": inspect.getsource(argparse),
}
FRAMES = {
    "reasoning": lambda piece: Frame(reasoning=piece),
    "text": Frame,
    "arguments": lambda piece: Frame(calls=[CallFragment(0, arguments=piece)]),
}


def first_loop(text, frame, size=16):
    """Return how many characters are read before a loop is seen, or None."""
    watch = LoopWatch()
    starts = range(0, len(text), size)
    return next((at for at in starts if watch.find_loop([frame(text[at : at + size])])), None)


@pytest.mark.parametrize("name", REPETITIVE)
@pytest.mark.parametrize("part", FRAMES)
def test_rows_that_differ_are_no_loop(name, part):
    assert first_loop(REPETITIVE[name], FRAMES[part]) is None
    assert not is_degenerate(REPETITIVE[name])


@pytest.mark.parametrize("part", ["text", "arguments"])
@pytest.mark.parametrize(
    "text",
    [str([[0] * 50] * 50), "I will not talk in class.\n" * 300, "=" * 5_000],
    ids=["zeros", "lines", "rule"],
)
def test_a_page_of_exact_repeats_may_be_what_was_asked_for(text, part):
    assert first_loop(text, FRAMES[part]) is None


@given(st.text(min_size=1, max_size=300), st.text(max_size=50), st.integers(8, 500))
@pytest.mark.parametrize("part", FRAMES)
def test_any_loop_is_seen_soon_however_it_is_split(part, piece, opening, size):
    span = THINKING_LOOP if part == "reasoning" else OUTPUT_LOOP
    seen = first_loop(opening + piece * (2 * span // len(piece)), FRAMES[part], size)
    assert span - size <= seen <= span * 1.125 + size + len(opening)


def test_a_loop_of_long_paragraphs_is_seen():
    paragraphs = REPETITIVE["code"][:2_500]
    assert first_loop(paragraphs * 10, FRAMES["reasoning"]) < len(paragraphs) * 6


def test_one_call_made_over_and_over_is_a_loop():
    call = Frame(calls=[CallFragment(name="ls", arguments={"path": "/"})])
    assert LoopWatch().find_loop([call] * 1_000) == "output"


@pytest.mark.parametrize(
    ("text", "degenerate"),
    [
        ("Checking the records.\n" * 40, True),
        ("Here is the list: " + "and " * 200 + "an", True),
        ("No, no, no, no, no.", False),
        ("ha" * 300 + REPETITIVE["code"][:300], False),
        (REPETITIVE["code"][:2_000] + "-" * 500, False),
        ("", False),
    ],
)
def test_a_text_is_degenerate_when_its_later_half_loops(text, degenerate):
    assert is_degenerate(text) is degenerate


@pytest.mark.parametrize("row", [",".join("0" * 40), "| 1.0 | 1.0 | 1.0 |", f"  {[0] * 12},"])
def test_equal_rows_of_numbers_are_data(row):
    assert not is_degenerate(f"{row}\n" * 60)


@pytest.mark.parametrize("piece", ["0", "0, ", "0\n", "!", "Step 1, 2\n"])
def test_numbers_and_marks_that_form_no_table_are_degenerate(piece):
    assert is_degenerate(piece * 900)


@pytest.mark.parametrize(("rounds", "degenerate"), [(50, False), (48, False), (300, True)])
def test_a_piece_may_come_as_often_as_was_asked(rounds, degenerate):
    text = "Here you are:\n" + "I will close my files.\n" * rounds
    assert is_degenerate(text, "Write that line 50 times.") is degenerate
