"""What a task asks for, and how a run of it is judged."""

import random
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

Outcome = Literal["solved", "raised", "wrong", "damaged"]
"""`raised` told the user of its failure, while `wrong` ended as if it had succeeded. `damaged`
changed a file that the task did not ask to change, or lost text that had to stay."""

State = Mapping[str, Any]
Mention = str | int | re.Pattern[str]
FileCheck = str | Callable[[str], bool] | None

ABSENT = re.compile(
    r"not (be )?(found|exist|locate|present|available)|no (such )?file|no such|missing|unable to"
    r"|n[o'’]t (seem to |appear to )?(find|exist|locate|see)"
    r"|(is|was)n['’]t (found|there|present|available|able to)",
    re.IGNORECASE,
)
"""The ways in which an answer says that a file is not there."""

_WORDS = """amber birch cobalt dahlia ember fjord garnet heron indigo juniper kestrel lantern
marigold nectar onyx pelican quince raven saffron thistle umber violet walnut yarrow zephyr"""


class Dice(random.Random):
    """Draws a task's names and numbers, so that no model can know or guess an answer."""

    def words(self, count: int) -> list[str]:
        return self.sample(_WORDS.split(), count)

    def numbers(self, count: int) -> list[int]:
        return self.sample(range(1100, 9900), count)


@dataclass(frozen=True)
class Task:
    """A prompt, the files that the agent starts with, and what must be true at the end."""

    prompt: str
    files: Mapping[str, str] = field(default_factory=dict)
    says: tuple[Mention, ...] = ()
    """Each must be a word of the answer, or a pattern that is found in it."""
    decoys: tuple[Mention, ...] = ()
    """None of these may be in the answer."""
    leaves: Mapping[str, FileCheck] = field(default_factory=dict)
    """Each changed file's text, a test of it, or None if it must be gone."""
    keeps: tuple[str, ...] = ()
    """Text that must still be in some file."""
    agent: Mapping[str, Any] = field(default_factory=dict)
    """Further arguments of `create_deep_agent`."""
    holds: Callable[[State], bool] = lambda _: True
    """Any other test of the agent's final state."""

    def judge(self, state: State | None, files: Mapping[str, str]) -> Outcome:
        """Judge a run by the files that it left and its final state, which is None if it raised."""
        if self._is_damaged(files):
            return "damaged"
        if state is None:
            return "raised"
        answer = state["messages"][-1].text
        solved = self._is_answered(answer) and self._is_written(files) and self.holds(state)
        return "solved" if solved else "wrong"

    def _is_damaged(self, files: Mapping[str, str]) -> bool:
        bystanders = self.files.keys() - self.leaves.keys()
        return any(files.get(name) != self.files[name] for name in bystanders) or not all(
            any(kept in text for text in files.values()) for kept in self.keeps
        )

    def _is_answered(self, answer: str) -> bool:
        return all(_mentions(answer, word) for word in self.says) and not any(
            _mentions(answer, word) for word in self.decoys
        )

    def _is_written(self, files: Mapping[str, str]) -> bool:
        return files.keys() <= {*self.files, *self.leaves} and all(
            _matches(files.get(name), wanted) for name, wanted in self.leaves.items()
        )


def _mentions(answer: str, word: Mention) -> bool:
    if isinstance(word, re.Pattern):
        return bool(word.search(answer))
    ungrouped = re.sub(r"(?<=\d),(?=\d{3})", "", answer)
    # Not \b: Chinese puts no space around a number, and Markdown puts underscores around a word.
    alone = rf"(?<![A-Za-z0-9]){re.escape(str(word))}(?![A-Za-z0-9])"
    return bool(re.search(alone, ungrouped, re.IGNORECASE))


def _matches(text: str | None, wanted: FileCheck) -> bool:
    if text is None or wanted is None:
        return text is wanted
    if isinstance(wanted, str):
        return text.strip() == wanted.strip()
    try:
        return wanted(text)
    except (ValueError, RecursionError):  # The test parses JSON, and the file holds none.
        return False
