"""Edits and overwrites keep the bytes that they don't name."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway_model.agents.files.text import RefusedError, count_lines, edited, overwritten

texts = st.text("ab,é\r\n", max_size=40)
CSV = 'id,note\r\n1,"one\ntwo"\r\n3,y\r\n'


def as_read(text):
    return re.sub("\r\n?", "\n", text)


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        (CSV, "id", "key", 'key,note\r\n1,"one\ntwo"\r\n3,y\r\n'),
        (CSV, '"one\ntwo"\n3', '"uno\ndos"\n4', 'id,note\r\n1,"uno\ndos"\r\n4,y\r\n'),
        (CSV, 'two"', 'two"\n2,x', 'id,note\r\n1,"one\ntwo"\r\n2,x\r\n3,y\r\n'),
        (CSV, "one", "one\nmore", 'id,note\r\n1,"one\nmore\ntwo"\r\n3,y\r\n'),
        (CSV, 'note\n1,"one\ntwo"\n', "note\n", "id,note\r\n3,y\r\n"),
        (CSV, 'note\n1,"one\ntwo"\n', 'note\n0,z\n1,"one\ntwo"\n', CSV.replace("1", "0,z\r\n1")),
        ("a=1\nb\r\nc\nd\n", "a=1", "a=9", "a=9\nb\r\nc\nd\n"),
        ("a=1\n1%\r2%\rdone\n", "2%\ndone", "3%\ndone", "a=1\n1%\r3%\rdone\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "a\r\nb", "b\r\na", "b\r\na\r\n"),
        ("\ufeffa\nb", "a", "c", "\ufeffc\nb"),
    ],
)
def test_an_edit(text, old, new, expected):
    assert edited(text, old, new, replace_all=False) == (expected, 1)


@given(texts, texts, texts)
def test_an_edit_leaves_what_is_around_it(before, middle, after):
    text = f"{before}<{middle}>{after}"
    result, _ = edited(text, as_read(f"<{middle}>"), "new", replace_all=False)
    assert result == f"{before}new{after}"


@given(texts, texts)
def test_lines_quoted_only_for_context_stay_as_they_are(before, after):
    text = f"{before}X{after}"
    new = as_read(text).replace("X", "Y")
    assert edited(text, as_read(text), new, replace_all=False)[0] == f"{before}Y{after}"


@given(texts.filter(bool), st.integers(1, 5))
def test_replacing_a_text_with_itself_changes_nothing(text, size):
    old = as_read(text)[-size:]
    assert edited(text, old, old, replace_all=True) == (text, as_read(text).count(old))


@pytest.mark.parametrize(("old", "why"), [("z", "not found"), ("a\n", "2 times"), ("", "empty")])
def test_an_edit_that_names_no_one_place_is_refused(old, why):
    with pytest.raises(RefusedError, match=why):
        edited("a\r\na\n", old, "b", replace_all=False)


@pytest.mark.parametrize(
    ("text", "content", "expected"),
    [
        ("\ufeffa\r\nb\r\n", "x\ny\nz\n", "\ufeffx\r\ny\r\nz\r\n"),
        ("\ufeffa", "\ufeffb", "\ufeffb"),
        (CSV, as_read(CSV) + "4,z\n", CSV + "4,z\r\n"),
        ("a\rb\r", "c\n", "c\r"),
        ("a\n", "meant\r\n", "meant\r\n"),
        ("a\0\r\0\n\0", "b\nc\n", "b\nc\n"),
    ],
)
def test_an_overwrite(text, content, expected):
    assert overwritten(text, content) == expected


@given(texts)
def test_writing_back_what_was_read_changes_nothing(text):
    assert overwritten(text, as_read(text)) == text


@pytest.mark.parametrize(
    ("before", "after", "counts"),
    [
        (b"a\n" * 53, b"b\n", (1, 53)),
        (b"a\nb\nc\n", b"c\na\nb\n", (1, 1)),
        (b"a\n\nb\n\nc\n\nd\n", b"a\nb\n\nc\nd\n", (0, 2)),
        (b"", b"a", (1, 0)),
        (b"x\n" + b"a\nb\n" * 50_000 + b"y\n", b"a\nb\n" * 50_000, (0, 2)),
    ],
    ids=range(5),
)
def test_lines_are_counted(before, after, counts):
    assert count_lines(before, after) == counts
