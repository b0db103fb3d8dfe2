"""The run so far, as guards see it: what was asked, and what each call has found.

Everything is worked out on first use, so a turn that goes well reads almost none of it.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, ToolCall, ToolMessage

from gateway_model.agents.guards import phrases
from gateway_model.agents.tools.toolset import Toolset
from gateway_model.agents.window import paging
from gateway_model.agents.window.budget import last_request

ACTIONS_KEY = "guards"
"""In a reply's `response_metadata`: the names of what guards did on the way to it."""

_QUOTED = 600
LOOK_KEY = "guard_look"
"""There too, on a turn that a guard made: the reply that it holds back."""

LOOKS = ("ls", "read_file", "glob", "grep")
CHANGES = ("write_file", "edit_file", "delete")

_NOTHING = ("No files found", "No matches found")
_LINES_SHOWN = re.compile(r"@@ lines (\d+)-(\d+) of (\d+)")
_NO_SUCH_PATH = re.compile(r"Error: (File|Path)? ?'.*(not.found)")
_MISTAKE = re.compile(
    r"Error(: Path .*not_a_directory|: Line offset|: String|: old_string| invoking tool)"
)


def is_look(message: AnyMessage) -> bool:
    return LOOK_KEY in message.response_metadata


def rooted(path: object) -> str:
    """A path as deepagents reads it: from the backend's root."""
    return posixpath.normpath("/" + str(path).replace("\\", "/").lstrip("/"))


def target(arguments: Mapping[str, Any]) -> str:
    return rooted(arguments.get("file_path") or arguments.get("path") or "/")


@dataclass(frozen=True, slots=True)
class Step:
    """A call and its result."""

    tool: str
    arguments: dict[str, Any]
    result: str
    failed: bool
    by_guard: bool

    @property
    def path(self) -> str:
        return target(self.arguments)

    @property
    def fruitless(self) -> bool:
        return self.failed or self.found_nothing

    @property
    def found_nothing(self) -> bool:
        if self.failed:
            return bool(_NO_SUCH_PATH.match(self.result))
        return self.tool in LOOKS and self.result.startswith(_NOTHING)

    @property
    def was_mistaken(self) -> bool:
        """Whether the call was wrong in itself."""
        return self.failed and bool(_MISTAKE.match(self.result))

    @property
    def was_refused(self) -> bool:
        """Whether something stood in its way: a permission, a person, or the backend."""
        return self.failed and not (self.was_mistaken or self.found_nothing)

    @property
    def has_text(self) -> bool:
        return self.tool in ("read_file", "grep") and not self.fruitless

    @property
    def paths(self) -> list[str]:
        """For a listing: what it showed."""
        return (
            re.findall(r"'(/[^']*)'", self.result)
            if self.tool in ("ls", "glob") and not self.failed
            else []
        )

    @property
    def lines(self) -> list[str] | None:
        """The lines of a file that the call read or wrote whole."""
        if self.tool == "write_file":
            return str(self.arguments.get("content")).splitlines()
        header, *lines = self.result.split("\n")
        whole = self.tool == "read_file" and header == f"@@ lines 1-{len(lines)} of {len(lines)} @@"
        return lines if whole else None


class Trail:
    def __init__(self, messages: Sequence[AnyMessage], instructions: str, tools: Toolset) -> None:
        self.messages, self.instructions, self.tools = messages, instructions, tools

    @cached_property
    def _start(self) -> int:
        return last_request(self.messages) or 0

    @property
    def since_request(self) -> Sequence[AnyMessage]:
        return self.messages[self._start :]

    @cached_property
    def request(self) -> str:
        """The user's last message."""
        return self.messages[self._start].text if self.messages else ""

    @cached_property
    def named_files(self) -> list[str]:
        """The files that the request names, as it writes them."""
        return phrases.file_names(self.request)

    @cached_property
    def steps(self) -> list[Step]:
        """The calls since the user's last message."""
        return steps_in(self.since_request)

    @cached_property
    def all_steps(self) -> list[Step]:
        return steps_in(self.messages[: self._start]) + self.steps

    @cached_property
    def actions(self) -> Counter[str]:
        """What guards have done since the user's last message."""
        named = (each.response_metadata.get(ACTIONS_KEY, ()) for each in self.since_request)
        return Counter(name for names in named for name in names)

    @property
    def slips(self) -> int:
        """How often a guard has had to step in. A look that showed nothing new does not count."""
        in_vain = 2 * self.actions["reply_released"]
        return max(self.actions.total() - self.actions["arguments_mended"] - in_vain, 0)

    @property
    def task(self) -> str:
        """The request, short enough to quote."""
        return self.request[:_QUOTED]

    @cached_property
    def known_files(self) -> set[str]:
        """The files that the model has read, or has written itself."""
        steps = (each for each in self.all_steps if each.tool in ("read_file", "write_file"))
        return {step.path for step in steps if not step.failed}

    def built_in_calls(self, reply: AIMessage, *tools: str) -> Iterator[ToolCall]:
        """A reply's calls to these tools, unless a tool of the user's has taken the name."""
        calls = (call for call in reply.tool_calls if call["name"] in tools)
        return (call for call in calls if call["name"] in self.tools.built_in)

    def has_read(self, name: str) -> bool:
        """Whether the model knows a file that the user could mean by this name."""
        return any(path.endswith(rooted(name)) for path in self.known_files)

    def lines_of(self, path: str) -> list[str] | None:
        """A file's lines, if the last thing done with it was to read or write it whole."""
        steps = (step for step in reversed(self.steps) if step.path == path and not step.failed)
        return next((step.lines for step in steps), None)

    def part_read(self, path: str) -> str | None:
        """What has been read of a file since it was last written, if that is not all of it."""
        texts: list[str] = []
        seen: set[int] = set()
        lengths: list[int] = []
        steps = [step for step in self.all_steps if not step.failed]
        for at, step in reversed(list(enumerate(steps))):
            if step.path == path and step.tool == "write_file":
                break
            if step.path == path and (shown := _LINES_SHOWN.match(step.result)):
                first, last, length = map(int, shown.groups())
                texts.append(step.result)
                lengths.append(length)
                if paging.was_read_out(
                    step.result, ((each.path, each.result) for each in steps[at:])
                ):
                    seen.update(range(first, last + 1))
        return "\n".join(texts) if lengths and len(seen) < min(lengths) else None

    def may_have_changed(self) -> bool:
        """Whether a call since the user's last message could have left a file different."""
        held: dict[str, list[str] | None] = {}
        for step in (each for each in self.steps if not each.failed):
            get = step.arguments.get
            if step.tool == "read_file":
                held[step.path] = step.lines
            elif step.tool == "write_file":
                if step.lines != held.get(step.path):
                    return True
            elif step.tool == "edit_file":
                if get("old_string") != get("new_string"):
                    return True
            elif step.tool not in LOOKS:
                return True
        return False

    def has_tried(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        """Whether this call was made since the user's last message."""
        wanted = _plain(arguments)
        return any(step.tool == tool and _plain(step.arguments) == wanted for step in self.steps)

    def mentions(self, text: str) -> bool:
        """Whether the model has been shown this text, by the user or by a tool that worked."""
        said = (each.text for each in self.messages if each.type in ("human", "system"))
        shown = (step.result for step in self.all_steps if not step.failed)
        return text in self.instructions or any(text in each for each in (*said, *shown))


def steps_in(messages: Sequence[AnyMessage]) -> list[Step]:
    results = {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}
    return [
        Step(call["name"], call["args"], result.text, result.status == "error", is_look(message))
        for message in messages
        if isinstance(message, AIMessage)
        for call in message.tool_calls
        if (result := results.get(call["id"] or ""))
    ]


def _plain(arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    rest = {k: v for k, v in arguments.items() if v and k not in ("path", "file_path")}
    return target(arguments), rest
