"""Calls as a name and JSON between special tokens: DeepSeek V3 to V3.1, Kimi K2 and Mistral."""

from dataclasses import dataclass

from gateway_providers.decoding.cursor import Reading
from gateway_providers.decoding.scan import Body, Scan


@dataclass(frozen=True, slots=True)
class _Tokens:
    call: str
    separator: str
    call_end: str
    name_is_id: bool = False

    def body(self) -> Body:
        return Body((self.call,), self._read)

    def _read(self, scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
        while (yield from scan.cursor.take(self.call)):
            if not (yield from self._begin(scan)):
                return
            yield from self._read_arguments(scan)
            yield from scan.cursor.spaces()
        if not scan.is_undecided():
            yield from scan.close_group(*closers)

    def _begin(self, scan: Scan) -> Reading[bool]:
        cursor = scan.cursor
        yield from cursor.spaces()
        name = yield from scan.name()
        yield from cursor.spaces()
        if not (yield from cursor.take(self.separator)):
            if not cursor.starved or scan.toolbox.binds(name):
                scan.begin_if_named(name)
            return False
        # V3 and R1 put the call's type first, and its arguments in a fence.
        if name == "function" and not (yield from cursor.sees("{")):
            name = yield from scan.name()
            if cursor.starved:
                return False
        scan.begin(name, name if self.name_is_id and ":" in name else None)
        return True

    def _read_arguments(self, scan: Scan) -> Reading[None]:
        cursor = scan.cursor
        yield from cursor.spaces()
        fenced = yield from cursor.take("```json", "```")
        if (yield from cursor.sees(self.call_end)):
            scan.write("{}")
        elif (yield from scan.json_arguments()) and fenced:
            yield from scan.close_group("```")
        yield from scan.close(self.call_end)


def _read_mistral(scan: Scan, closers: tuple[str, ...]) -> Reading[None]:
    cursor = scan.cursor
    name, call_id = (yield from scan.name()), None
    if (yield from cursor.take("[CALL_ID]")):
        call_id = yield from scan.name()
    if (yield from cursor.take("[ARGS]")) or (yield from cursor.sees("{")):
        scan.begin(name, call_id)
        yield from scan.json_arguments()
        if (yield from cursor.sees(*'}],"')):
            scan.fail()
        scan.commit()
    else:
        scan.begin_if_named(name)


DEEPSEEK = _Tokens("<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>").body()
KIMI = _Tokens(
    "<|tool_call_begin|>", "<|tool_call_argument_begin|>", "<|tool_call_end|>", name_is_id=True
).body()
MISTRAL = Body((), _read_mistral)
