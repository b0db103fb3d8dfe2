"""The calls of one reply: when each is announced, and which are kept.

An announced call cannot be taken back, only made invalid. So one that may yet be dropped waits,
and those after it wait too.
"""

import json
import os
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

from gateway_providers.decoding.arguments import as_object
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.decoding.limits import check_call_count
from gateway_providers.decoding.open_call import OpenCall
from gateway_providers.decoding.output import Output
from gateway_providers.decoding.reasons import DRAFT, MENTIONED, REPEATED
from gateway_providers.decoding.schema import Schema
from gateway_providers.decoding.toolbox import Toolbox
from gateway_providers.reply import Call
from gateway_providers.request import Json, Tool

# A call waits while it matches one of so many earlier calls to its tool. The repeat of an older
# one is announced, and made invalid at the end.
_LOOK_BACK = 16


@dataclass(slots=True)
class _Match:
    """The earlier calls that begin as a new one does, for `size` characters."""

    earlier: list[str]
    size: int = 0

    def extend(self, text: str) -> None:
        self.earlier = [each for each in self.earlier if each.startswith(text, self.size)]
        self.size += len(text)


class CallList:
    """The calls in order, each with an id that is new to the conversation."""

    def __init__(self, tools: Sequence[Tool], expected: Expectations, output: Output) -> None:
        self.toolbox = Toolbox(tools)
        self.opened: list[OpenCall] = []
        self._expected = expected
        self._output = output
        self._ids: set[str] = set()
        self._waiting: deque[OpenCall] = deque()
        self._announced = 0
        self._matches: dict[OpenCall, _Match] = {}
        self._by_name: defaultdict[str, list[OpenCall]] = defaultdict(list)

    def open(self, name: str, call_id: str | None = None, *, doubtful: bool = False) -> OpenCall:
        """Begin a call. A doubtful one waits for `confirm` or `withdraw`."""
        check_call_count(len(self.opened) + 1)
        name = self.toolbox.clean(name)
        schema = Schema(self.toolbox.parameters(name))
        call = OpenCall(
            call_id or "", name, schema, self._pass_on, is_gemma=self._expected.is_gemma
        )
        call.position, call.doubtful = self._output.text_length, doubtful
        if not self._expected.duplicate_calls:
            earlier = self._by_name[name][-_LOOK_BACK:]
            self._matches[call] = _Match([each.released for each in earlier])
        self.opened.append(call)
        self._by_name[name].append(call)
        self._waiting.append(call)
        self._announce_ready()
        return call

    def confirm(self, call: OpenCall) -> None:
        """Settle that a call is meant."""
        call.position, call.doubtful = self._output.text_length, False
        self._announce_ready()

    def withdraw(self, call: OpenCall) -> None:
        """Forget a doubtful call."""
        self.opened.remove(call)
        self._by_name[call.name].remove(call)
        self._waiting.remove(call)
        self._matches.pop(call, None)
        self._announce_ready()

    def identity(self, written_name: str, text: str) -> str:
        """Return a key that two spellings of one call share."""
        name, arguments = self.toolbox.clean(written_name), as_object(text)
        if arguments is None:
            return name + text
        try:
            return _identity(name, Schema(self.toolbox.parameters(name)).coerce(arguments))
        except (ValueError, RecursionError):
            return name + text

    def close(self, *, cut: bool) -> tuple[Call, ...]:
        """Judge every call, and send what is left of those that are kept."""
        checked = {call: call.check(self._output.repairs, cut=cut) for call in self.opened}
        if len(checked) > 1:
            self._drop_duplicates(checked)
            if not self._expected.parallel_calls:
                self._drop_all_but_one(checked)
        for call in checked:
            if call.index is None:
                self._announce(call)
        return tuple(call.close(arguments) for call, arguments in checked.items())

    def _unique(self, call_id: str) -> str:
        if call_id and (call_id in self._ids or call_id in self._expected.used_ids):
            self._output.repairs.add("reused_call_id")
            call_id = ""
        call_id = call_id or f"call_{os.urandom(12).hex()}"
        self._ids.add(call_id)
        return call_id

    def _pass_on(self, call: OpenCall, text: str) -> None:
        if call.index is not None:
            self._output.send(call.index, text)
        elif (match := self._matches.get(call)) and match.earlier:
            match.extend(text)
            self._announce_ready()

    def _announce_ready(self) -> None:
        while self._waiting and (self._expected.parallel_calls or not self._announced):
            call = self._waiting[0]
            if call.doubtful or (call in self._matches and self._matches[call].earlier):
                return
            self._announce(self._waiting.popleft())

    def _announce(self, call: OpenCall) -> None:
        call.index, call.id = self._announced, self._unique(call.id)
        self._announced += 1
        self._output.announce(call.index, call.id, call.name)
        if released := call.released:
            self._output.send(call.index, released)

    def _drop_duplicates(self, checked: dict[OpenCall, Json | None]) -> None:
        counts = Counter(call.name for call in checked)
        originals: dict[str, OpenCall] = {}
        for call, arguments in [item for item in checked.items() if counts[item[0].name] > 1]:
            if arguments is None:
                key = self.identity(call.name, call.text)
            else:
                key = _identity(call.name, arguments)
            original = originals.setdefault(key, call)
            if original.error and not call.error:
                originals[key] = call
            elif original is not call and not self._may_repeat(original, call):
                self._output.repairs.add("duplicate_calls")
                call.fail(REPEATED)
                if call.index is None:
                    del checked[call]

    def _may_repeat(self, original: OpenCall, call: OpenCall) -> bool:
        # A server may parse a call and leave it in the text too, which is still one call.
        return self._expected.duplicate_calls and original.in_text == call.in_text

    def _drop_all_but_one(self, checked: dict[OpenCall, Json | None]) -> None:
        meant = [call for call in checked if call.error not in (DRAFT, MENTIONED)]
        for call in meant[1:]:
            self._output.repairs.add("extra_calls")
            del checked[call]


def _identity(name: str, arguments: Json) -> str:
    return name + json.dumps(arguments, sort_keys=True)
