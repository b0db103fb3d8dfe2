"""Reads a reply's text: first any inline reasoning, then the answer.

Tags count only before the answer has begun. Channels (harmony's and Gemma's) may alternate, in a
reply that starts with one.
"""

from collections.abc import Callable, Sequence

from gateway_providers.decoding.answer_reader import AnswerReader
from gateway_providers.decoding.call_list import CallList
from gateway_providers.decoding.cursor import Cursor, Reading
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.decoding.json_text import is_json
from gateway_providers.decoding.markers import (
    ANSWER_TAGS,
    END_TOKENS,
    GEMMA_THOUGHT,
    REASONING_CLOSERS,
    REASONING_TAGS,
)
from gateway_providers.decoding.output import Output
from gateway_providers.decoding.prose import Prose
from gateway_providers.decoding.syntaxes import harmony
from gateway_providers.request import Tool

_HARMONY_BOUNDARIES = (*harmony.ENDS, *harmony.STARTS)
_STARTS = (*REASONING_TAGS, *REASONING_CLOSERS, *harmony.STARTS)
_FENCE = "```"


def try_as_answer(text: str, tools: Sequence[Tool]) -> tuple[AnswerReader, Output]:
    """Read a whole text as if it were an answer, sending nothing."""
    cursor, expected = Cursor(), Expectations()
    output = Output(expected, recovers_calls=True)
    calls = CallList(tools, expected, output)
    answer = AnswerReader(cursor, output, calls, expected, recovers=bool(tools))
    cursor.push(text)
    cursor.end()
    next(answer.read(), None)
    answer.review("".join(output.text))
    return answer, output


class ContentReader:
    """The reader of the text field. `tools` are those whose calls may be recovered."""

    def __init__(
        self,
        output: Output,
        calls: CallList,
        tools: Sequence[Tool],
        expected: Expectations,
        count_reasoning: Callable[[str], None],
    ) -> None:
        self.was_opened: bool | None = None
        """Whether the text began as reasoning with no tag to say so, once that has been seen."""
        self._cursor = Cursor()
        self._output = output
        self._tools = tools
        self._expected = expected
        self._opens_reasoning = expected.opens_reasoning
        self._count_reasoning = count_reasoning
        self._holding = False
        self._has_field = False
        self._second_copy: list[str] = []
        self.answer = AnswerReader(self._cursor, output, calls, expected, recovers=bool(tools))
        self._steps = self._read()

    def feed(self, text: str) -> None:
        """Read more."""
        self._cursor.push(text)
        next(self._steps, None)
        self.answer.flush()

    def saw_reasoning_field(self) -> None:
        """Note that the server splits reasoning off itself, so unmarked text is the answer."""
        self._has_field = True
        if self._holding:
            self._holding = False
            self._cursor.unread(self._cursor.recorded(stop=True))
            self._steps = self._read()
            self.feed("")

    def finish(self, *, cut: bool) -> None:
        """Read what was held back."""
        self.answer.scan.cut = cut
        self._cursor.end()
        next(self._steps, None)
        inline = "".join(self._second_copy).strip()
        if inline and inline not in "".join(self._output.reasoning):
            self._output.think("\n" + inline)

    def _think(self, text: str) -> None:
        if self._has_field:  # a server may fill the field and leave the tags in too
            self._second_copy.append(text)
        else:
            self._count_reasoning(text)
            self._output.think(text)

    def _start_block(self, repair: str) -> None:
        self._output.repairs.add(repair)
        self._output.gap()
        self._output.think("\n")

    def _read(self) -> Reading[None]:
        cursor = self._cursor
        starts = (*_STARTS, harmony.RECIPIENT) if self._tools else _STARTS
        stops: tuple[str, ...] = ()
        while True:
            self.answer.say((yield from cursor.spaces()))
            start = yield from cursor.sees(*starts)
            if start in REASONING_TAGS:
                stops = (start,) if start == GEMMA_THOUGHT else ()
                yield from self._read_tagged(start)
            elif start in REASONING_CLOSERS:
                cursor.skip(start)
                self._start_block("inline_reasoning")
            elif (yield from self._read_harmony(start)):
                return
            elif self._opens_reasoning and not self._output.reasoned:
                self._opens_reasoning = False
                yield from self._read_opened()
            else:
                yield from self._read_answer(stops)
                return

    def _read_answer(self, stops: tuple[str, ...]) -> Reading[None]:
        cursor, tag = self._cursor, self._expected.answer_tag
        if (yield from cursor.take(*ANSWER_TAGS, *([f"<{tag}>"] if tag else ()))):
            self._output.repairs.add("answer_tag")
            self._output.gap()
            self.answer.say((yield from cursor.spaces()))
        if self._expected.json_answer and (yield from cursor.sees(_FENCE)):
            yield from self._read_fenced_json()
        while (yield from self.answer.read(stops)):
            yield from self._read_tagged(GEMMA_THOUGHT)

    def _read_fenced_json(self) -> Reading[None]:
        """Hold an answer that should be JSON, to drop its fence if nothing follows that."""
        cursor = self._cursor
        cursor.record()
        cursor.rest()
        while (yield from cursor.more()):
            cursor.rest()
        text = cursor.recorded(stop=True)
        body, _, after = text.removeprefix(_FENCE).rpartition(_FENCE)
        body = (body[len("json") :] if body.lower().startswith("json") else body).strip()
        if after.strip() in ("", *END_TOKENS) and is_json(body):
            self._output.repairs.add("fenced_json")
            self.answer.say(body)
        else:
            cursor.unread(text)

    def _read_tagged(self, opener: str) -> Reading[None]:
        cursor, closer = self._cursor, REASONING_TAGS[opener]
        cursor.skip(opener)
        self._start_block("inline_reasoning")
        shown = f"`{closer}`"
        while cursor.skip((yield from cursor.until((closer, shown), self._think))) == shown:
            self._think(shown)

    def _read_opened(self) -> Reading[None]:
        """Hold text until it is known whether the prompt's open tag made it reasoning."""
        self._holding = True
        self._cursor.record()
        closed_at, closed_in_code = yield from self._find_closer()
        self._holding = False
        held, cut = self._cursor.recorded(stop=True), self.answer.scan.cut
        if closed_at is None:
            end = len(held) if cut and not self._is_call(held, unfinished=False) else 0
        else:
            end = closed_at if closed_in_code or not self._is_call(held, unfinished=True) else 0
        if closed_at is not None and end:
            self.was_opened = True
        elif closed_at is None and held and not cut:
            self.was_opened = False
        if end:
            self._start_block("inline_reasoning")
            self._output.think(held[:end])
        self._cursor.unread(held[end:])

    def _find_closer(self) -> Reading[tuple[int | None, bool]]:
        """Read up to the closing tag. Return where it is, and whether in code that never ended."""
        cursor, prose = self._cursor, Prose()
        size = 0

        def hold(text: str) -> None:
            nonlocal size
            size += len(text)
            prose.add(text)
            self._count_reasoning(text)

        in_code, closings = None, -1
        while closer := (yield from cursor.until(REASONING_CLOSERS, hold)):
            if not prose.hides_marker():
                return size, False
            if closings != prose.closings:
                in_code, closings = size, prose.closings
            hold(cursor.skip(closer))
        prose.hides_marker()
        return (in_code, True) if closings == prose.closings else (None, False)

    def _is_call(self, text: str, *, unfinished: bool) -> bool:
        """Tell whether the model went straight to calls, skipping its reasoning."""
        if not self._tools or not text.startswith(("<", "[", "{", "]")):
            return False
        found = try_as_answer(text, self._tools)[0].scan.recovered
        if not found or found[0].position:
            return False
        return bool(found[-1].error) or not unfinished

    def _read_harmony(self, start: str) -> Reading[bool]:
        """Read the whole reply, if it is in channels."""
        cursor = self._cursor
        if start and ((yield from harmony.header(cursor)) or cursor.starved):
            yield from self._read_channels(start)
        elif self._expected.writes_channels and (yield from cursor.sees(*harmony.STRIPPED_STARTS)):
            yield from self._read_stripped_channels()
        else:
            return False
        return True

    def _read_channels(self, boundary: str) -> Reading[None]:
        cursor = self._cursor
        while boundary:
            if boundary in harmony.ENDS:
                cursor.skip(boundary)
                self._output.repairs.add("harmony_channels")
            else:
                yield from self._read_message_start(boundary)
            boundary = yield from self.answer.read(_HARMONY_BOUNDARIES)

    def _read_stripped_channels(self) -> Reading[None]:
        cursor = self._cursor
        while True:
            channel = yield from cursor.take(*harmony.CHANNELS)
            self._start_block("harmony_channels")
            if (yield from cursor.sees(harmony.STRIPPED.opener)):
                yield from self.answer.read_call(harmony.STRIPPED)
            elif channel == "analysis":
                yield from cursor.until(harmony.STRIPPED_BOUNDARIES, self._think)
            stops = () if channel == "final" else harmony.STRIPPED_BOUNDARIES
            if not (yield from self.answer.read(stops)):
                return
            cursor.skip(harmony.ROLE)

    def _read_message_start(self, opener: str) -> Reading[None]:
        cursor = self._cursor
        cursor.starved = False
        header = yield from harmony.header(cursor)
        cut_header = cursor.text[cursor.at :] if cursor.starved else ""
        if "to=" in header + cut_header:
            yield from self.answer.read_call(harmony.IN_CHANNELS)
        elif header:
            cursor.skip(header)
            self._start_block("harmony_channels")
            if "analysis" in header:
                yield from cursor.until(_HARMONY_BOUNDARIES, self._think)
        elif cut_header and self.answer.scan.cut:
            cursor.skip(cut_header)
            self._start_block("harmony_channels")
        else:
            self.answer.say(cursor.skip(opener))
