"""Changes to a file's text that leave the rest of it as it was. No I/O.

A model reads every line end as `\\n` and sees no byte order mark, so it can give neither back.
"""

import re
from bisect import bisect_left
from collections import Counter
from difflib import SequenceMatcher

from deepagents.backends.utils import perform_string_replacement

BOM = "\ufeff"

_LINE_END = re.compile(r"(\r\n|\r|\n)")
_LONGEST_EXACT_DIFF = 2_000
"""In lines. difflib takes quadratic time."""


class RefusedError(Exception):
    """What was asked for is not allowed, or makes no sense. The message is for the model."""


def edited(text: str, old: str, new: str, *, replace_all: bool) -> tuple[str, int]:
    """Return `text` with `new` in place of `old`, and how often it was found."""
    seen, old, new = _as_read(text), _as_read(old), _as_read(new)
    outcome = perform_string_replacement(seen, old, new, replace_all)
    if isinstance(outcome, str):
        raise RefusedError(outcome.removeprefix("Error: "))
    if "\r" not in text:
        return outcome

    # Each CRLF before a place in what the model read moves it on by one in the file.
    crlfs = [found.start() - n for n, found in enumerate(re.finditer("\r\n", text))]
    pieces: list[str] = []
    done, usual, nearest = 0, _usual_end(text), _LINE_END.search(text)
    for found in re.finditer(re.escape(old), seen):
        start, end = (at + bisect_left(crlfs, at) for at in found.span())
        last = end - (2 if text.endswith("\r\n", start, end) else 1)
        if nearest and nearest.start() < last:
            nearest = _LINE_END.search(text, last)
        replacement = _with_ends_of(text[start:end], new, nearest[0] if nearest else usual)
        pieces += text[done:start], replacement
        done = end
    return "".join([*pieces, text[done:]]), outcome[1]


def overwritten(text: str, content: str) -> str:
    """Return `content` with the line ends and the byte order mark of the `text` it replaces."""
    mark = BOM if text.startswith(BOM) else ""
    content = content.removeprefix(mark)
    # A CR in the content is meant, and NULs show UTF-16 or a binary file.
    if "\r" in text and "\r" not in content and "\0" not in text:
        content = _with_ends_of(text.removeprefix(mark), content, _usual_end(text))
    return mark + content


def count_lines(before: bytes, after: bytes) -> tuple[int, int]:
    """Return how many lines were added, and how many removed."""
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    shared = set(old) & set(new)
    kept = _in_common([line for line in old if line in shared], [x for x in new if x in shared])
    return len(new) - kept, len(old) - kept


def _in_common(old: list[bytes], new: list[bytes]) -> int:
    head = _same_start(old, new)
    old, new = old[head:][::-1], new[head:][::-1]
    tail = _same_start(old, new)
    old, new = old[tail:], new[tail:]
    if max(len(old), len(new)) > _LONGEST_EXACT_DIFF:
        return head + tail + (Counter(old) & Counter(new)).total()
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return head + tail + sum(block.size for block in blocks)


def _same_start(old: list[bytes], new: list[bytes]) -> int:
    differences = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differences, min(len(old), len(new)))


def _as_read(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _usual_end(text: str) -> str:
    """That of the first line: a spreadsheet ends its rows with CRLF, but a cell's lines with LF."""
    first = text.find("\n")
    if first < 0:
        return "\r"
    return "\r\n" if text.endswith("\r", 0, first) else "\n"


def _with_ends_of(old: str, new: str, usual: str) -> str:
    """A line of `new` ends as it did in `old`, or as the line that it replaces, or as `usual`."""
    parts = _LINE_END.split(old)
    old_lines, ends = parts[:-1:2], parts[1::2]
    if set(ends) <= {usual}:
        return new.replace("\n", usual)
    *lines, rest = new.split("\n")
    staying, end_of = set(lines), dict(zip(old_lines, ends, strict=True))
    pieces: list[str] = []
    at = 0
    for line in lines:
        if line in end_of:
            while at < len(ends) and old_lines[at] not in staying:
                at += 1
        if at < len(ends) and (old_lines[at] == line or old_lines[at] not in staying):
            pieces += line, ends[at]
            at += 1
        else:
            pieces += line, end_of.get(line, usual)
    return "".join([*pieces, rest])
