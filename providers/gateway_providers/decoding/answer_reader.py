"""Reads the answer: prose goes out at once, and each marker outside code is looked into."""

import re

from gateway_providers.decoding.call_list import CallList
from gateway_providers.decoding.cursor import Cursor, Reading
from gateway_providers.decoding.disclaimers import is_disclaimed
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.decoding.markers import (
    ANSWER_TAGS,
    END_TOKENS,
    REASONING_CLOSERS,
    REASONING_OPENERS,
    RESULT_STARTS,
    RESULT_TAGS,
)
from gateway_providers.decoding.open_call import OpenCall
from gateway_providers.decoding.output import Output
from gateway_providers.decoding.prose import Prose, ends_in_opening_quote, sentence_goes_on
from gateway_providers.decoding.reasons import AMBIGUOUS, DRAFT, INVENTED, MENTIONED
from gateway_providers.decoding.scan import Scan, Syntax
from gateway_providers.decoding.syntaxes import BARE, BY_OPENER
from gateway_providers.decoding.text_calls import LOOK_AHEAD, Place, TextCalls

# An opener that is a word counts only at the start of a line, or most words would be held back.
_AT_LINE_START = {f"\n{opener}": opener for opener in BY_OPENER if opener[0].isalpha()}
_OPENERS = (*(opener for opener in BY_OPENER if not opener[0].isalpha()), *_AT_LINE_START)
# With all that begins in `[`, so that none of it is taken for a bare list.
_FIRST_OPENERS = (*BY_OPENER, *RESULT_TAGS, *END_TOKENS, *BARE.body.starts)
_RESULT_END = re.compile("|".join(re.escape(f"{tag[0]}/{tag[1:]}") for tag in RESULT_TAGS))
_ENDINGS = (*END_TOKENS, *ANSWER_TAGS.values())


class AnswerReader:
    """The answer's text, and the calls left in it if `recovers` is set."""

    def __init__(
        self,
        cursor: Cursor,
        output: Output,
        calls: CallList,
        expected: Expectations,
        *,
        recovers: bool,
    ) -> None:
        self.scan = Scan(cursor, output, calls, enabled=recovers)
        self.beside_calls = False
        """The text came in one frame with calls that the server parsed."""
        self.turn_is_over = False
        """The model has gone on to write a tool's result, and nothing more is read."""
        self.unopened_at: int | None = None
        """Where the answer has a closing think tag that nothing opened."""
        self._cursor = cursor
        self._output = output
        self._calls = calls
        self._expected = expected
        self._prose = Prose()
        self._may_be_reasoning = True
        self._result_at: int | None = None
        tag = expected.answer_tag
        self._endings = (*_ENDINGS, f"</{tag}>", f"\n</{tag}>") if tag else _ENDINGS
        self._markers = (
            self._endings + REASONING_CLOSERS + (_OPENERS + RESULT_STARTS if recovers else ())
        )
        leftovers = ("</tool_call>", *self._endings)
        self._text_calls = TextCalls(self.scan, calls, self._prose, output.repairs, leftovers)

    def read(self, stops: tuple[str, ...] = ()) -> Reading[str]:
        """Read up to one of the stops, and return it unread; or "" at the end."""
        cursor, markers = self._cursor, stops + self._markers
        while not self.turn_is_over:
            yield from self._read_start()
            marker = yield from cursor.until(markers, self.say)
            if marker in _AT_LINE_START:
                self.say(cursor.skip("\n"))
                marker = _AT_LINE_START[marker]
            if not marker:
                break
            if self._prose.hides_marker():
                self.say(cursor.skip(marker))
            elif marker in stops:
                return marker
            else:
                yield from self._read_marker(marker)
        return ""

    def read_call(self, syntax: Syntax) -> Reading[None]:
        """Read a call that is known to be next."""
        return self._text_calls.read((syntax,), Place.APART)

    def say(self, text: str) -> None:
        """Pass on text that is no markup."""
        self._prose.add(text)
        self._output.answer(text)

    def flush(self) -> None:
        """Pass on what a syntax has read, if that is known to be no call."""
        if self.scan.passing:
            self.scan.say(self._cursor.recorded())

    def review(self, text: str) -> None:
        """Fail the calls that the whole answer casts doubt on."""
        closers = {call.value_closer for call in self._calls.opened} - {""}
        last_seen = {closer: text.rfind(closer) for closer in closers}
        result_at, end = self._first_result(text), len(text.rstrip())
        for call in self._calls.opened:
            if last_seen.get(call.value_closer, -1) >= call.position:
                call.fail(AMBIGUOUS)
            if self._is_mentioned(call, text, is_followed=call.position < end):
                call.fail(MENTIONED)
            if call.position > result_at:
                call.fail(INVENTED)
        if self.unopened_at is not None:
            self._output.repairs.add("unopened_reasoning")
            self._fail_drafts(text, self.unopened_at)

    def _first_result(self, text: str) -> int:
        """Return where a tool's result was left in the answer; its length if none was."""
        if self._result_at is not None:
            return self._result_at
        opened = self._calls.opened
        found = _RESULT_END.search(text, opened[0].position) if len(opened) > 1 else None
        return found.start() if found else len(text)

    def _is_mentioned(self, call: OpenCall, text: str, *, is_followed: bool) -> bool:
        if text and is_disclaimed(text, call.position, parsed=not call.in_text):
            return True
        if not call.in_text:
            return ends_in_opening_quote(text, call.position)
        # It is copied from the last message, and the model goes on to say something about it.
        last = self._expected.last_message
        is_copied = is_followed and call.name in last and call.written in last
        return is_copied and any(opener in last for opener in BY_OPENER)

    def _fail_drafts(self, text: str, end: int) -> None:
        recovered = self.scan.recovered
        is_last = text[end:].strip() in REASONING_CLOSERS
        if not is_last or any(call.position > end for call in recovered):
            for call in recovered:
                if call.position <= end:
                    call.fail(DRAFT)

    def _read_start(self) -> Reading[None]:
        """Read the calls that count only before any prose."""
        while self.scan.enabled and not self._output.text:
            self.say((yield from self._cursor.spaces()))
            opener = yield from self._cursor.sees(*_FIRST_OPENERS)
            if opener in BARE.body.starts:
                place = Place.APART if self._expected.call_required else Place.UNMARKED
                yield from self._text_calls.read((BARE,), place)
            elif opener in _AT_LINE_START.values():
                yield from self._text_calls.read(BY_OPENER[opener], Place.APART)
            else:
                return

    def _read_marker(self, marker: str) -> Reading[None]:
        if marker in BY_OPENER:
            return self._text_calls.read(BY_OPENER[marker], Place.after(self._prose))
        if marker in REASONING_OPENERS:
            return self._read_closing_tag(marker)
        return self._read_result(marker) if marker in RESULT_STARTS else self._read_ending(marker)

    def _is_talked_about(self, marker: str) -> Reading[bool]:
        """Tell whether a sentence goes on, or ends, after the marker that is next."""
        following = (yield from self._cursor.line(len(marker) + LOOK_AHEAD))[len(marker) :]
        return sentence_goes_on(following) or following.startswith(tuple(".,:?!)"))

    def _read_ending(self, marker: str) -> Reading[None]:
        """Drop end tokens, if nothing but calls follows them."""
        cursor, prose = self._cursor, self._prose
        is_a_word = prose.in_sentence and prose.follows_space and marker in END_TOKENS
        read = []
        while ending := (yield from cursor.take(*self._endings)):
            read += [ending, (yield from cursor.spaces())]
        is_last = cursor.at == len(cursor.text)
        if marker == "</s>":  # it also closes struck-out text in HTML
            is_ending = is_last and "<s>" not in "".join(self._output.text)
        else:
            is_ending = is_last or bool((yield from cursor.sees(*BY_OPENER)))
        if is_a_word or not is_ending:
            self.say("".join(read))
        else:
            self._output.repairs.add("end_token")
            self._output.gap()
            prose.add("\n")

    def _read_closing_tag(self, marker: str) -> Reading[None]:
        """Note the first closing think tag that ends reasoning, which has by now gone out."""
        cursor, output = self._cursor, self._output
        if self._may_be_reasoning and not output.reasoned:
            self._may_be_reasoning = yield from self._is_a_word(marker)
            if not (self._may_be_reasoning or REASONING_OPENERS[marker] in "".join(output.text)):
                self.unopened_at = output.text_length
        self.say(cursor.skip(marker))

    def _is_a_word(self, marker: str) -> Reading[bool]:
        """Tell whether the tag that is next is quoted, or stands in a sentence as a word does."""
        cursor, prose = self._cursor, self._prose
        if prose.in_quotation and not prose.at_line_start:
            return True
        if not prose.follows_space:
            return False
        if (yield from self._is_talked_about(marker)):
            return True
        return prose.in_sentence and cursor.at + len(marker) == len(cursor.text)

    def _read_result(self, marker: str) -> Reading[None]:
        """End the turn at a result that the model is making up."""
        cursor, prose = self._cursor, self._prose
        if self._calls.opened or self.beside_calls:
            in_prose = prose.in_sentence or prose.in_quotation or prose.follows_colon
            invented = not (in_prose and (yield from self._is_talked_about(marker)))
        else:
            invented = yield from self._is_invented_unasked(marker)
        cursor.skip(marker)
        if not invented:
            self.say(marker)
            return
        self._output.gap()
        yield from cursor.spaces()
        # Some of these markers are also the token that their model stops on.
        self.turn_is_over = cursor.at < len(cursor.text)
        self._output.repairs.add("invented_result" if self.turn_is_over else "end_token")

    def _is_invented_unasked(self, marker: str) -> Reading[bool]:
        """Judge a result that follows no call. An example stays, but no call may build on it."""
        prose = self._prose
        if marker not in RESULT_TAGS or self._result_at is not None or not prose.at_line_start:
            return False
        if prose.in_quotation or (yield from self._is_talked_about(marker)):
            return False
        word = marker.strip("<>[]|｜")
        if prose.follows_colon or word in self._expected.last_message + "".join(self._output.text):
            self._result_at = self._output.text_length
        return self._result_at is None
