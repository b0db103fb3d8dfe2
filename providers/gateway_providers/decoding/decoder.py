"""Turns one reply's frames into deltas and, at the end, a checked `Reply`.

However the reply is split into frames and batches, the result is the same, and equals its deltas.
"""

import re
from collections.abc import Collection, Iterable, Sequence

from gateway_providers.decoding import json_text, usage
from gateway_providers.decoding.call import FILTERED, FORBIDDEN, INTERRUPTED, REPEATED, Calls
from gateway_providers.decoding.content import Content, find_calls
from gateway_providers.decoding.cursor import whole_characters
from gateway_providers.decoding.fragments import Fragments
from gateway_providers.decoding.output import Output
from gateway_providers.reply import Call, Delta, FinishReason, Frame, Reply
from gateway_providers.request import Tool

_FILTER_WORDS = re.compile("filter|safety|refusal|recitation|sensitive|prohibited|block|guardrail")
_CUT_WORDS = re.compile("length|max|limit|exceed|abort|error|fail|repeti|cancel|interrupt|time")


def _ending(word: str | None) -> FinishReason:
    if word is None or word in ("stop", "tool_calls"):
        return "stop"
    if _FILTER_WORDS.search(word.lower()):
        return "content_filter"
    return "length" if _CUT_WORDS.search(word.lower()) else "stop"


class Decoder:
    """Decodes one reply: `feed` it any number of times, then `finish` or `abort` it once.

    Args:
        tools: The bound tools. Only calls to these are recovered from text.
        calls_allowed: False under `tool_choice="none"`: nothing becomes runnable.
        opens_reasoning: The prompt ended in the opening think tag.
        follows_reasoning: The prompt may end in an empty think block.
        writes_channels: The model writes harmony, whose special tokens a server may strip.
        expects_json: Structured output was asked for.
        used_ids: The call ids that the conversation already holds.
        max_tokens: The request's cap on output tokens, if any.
        window: The context window, if known.
    """

    def __init__(
        self,
        *,
        tools: Sequence[Tool] = (),
        calls_allowed: bool = True,
        opens_reasoning: bool = False,
        follows_reasoning: bool = False,
        writes_channels: bool = False,
        expects_json: bool = False,
        used_ids: Collection[str] = (),
        max_tokens: int | None = None,
        window: int | None = None,
    ) -> None:
        self._max_tokens = max_tokens
        self._window = window
        self._calls_allowed = calls_allowed
        self._recoverable = tools if calls_allowed else ()
        self._reply = Reply()
        self._meter = usage.ReasoningMeter()
        self._half_character = ""
        self._output = Output(recovers_calls=bool(self._recoverable), expects_json=expects_json)
        self._output.trims_start = follows_reasoning
        self.turn_is_over = False
        self._calls = Calls(tools, used_ids, self._output)
        self._fragments = Fragments(self._calls, self._output.repairs)
        self._content = Content(
            self._output,
            self._calls,
            self._recoverable,
            opens_reasoning=opens_reasoning,
            writes_channels=writes_channels,
            count_reasoning=self._meter.add,
        )

    @property
    def reasoning_tokens(self) -> int:
        """An estimate of the reasoning so far, with text held because it may be reasoning."""
        return self._meter.tokens

    def feed(self, frames: Iterable[Frame]) -> list[Delta]:
        """Take in the frames that have arrived, and return what can go out.

        Raises:
            LimitExceeded: The reply holds too many calls.
        """
        reply, add_fragment = self._reply, self._fragments.add
        reasoning: list[str] = []
        text: list[str] = []
        for frame in frames:
            if frame.reasoning:
                if text:
                    self._read(reasoning, text)
                reasoning.append(frame.reasoning)
            if frame.text:
                text.append(frame.text)
            if frame.calls:
                if text or reasoning:
                    self._read(reasoning, text)
                for fragment in frame.calls:
                    add_fragment(fragment)
            # A later "stop" does not undo a cut.
            if frame.finish_reason and _ending(reply.server_finish_reason) == "stop":
                reply.server_finish_reason = frame.finish_reason
            if frame.usage is not None:
                reply.usage = usage.latest(reply.usage, frame.usage)
            if frame.model:
                reply.model = frame.model
            if frame.response_id:
                reply.response_id = frame.response_id
            if frame.timings:
                reply.timings = frame.timings
            if frame.logprobs:
                reply.logprobs += frame.logprobs
        self._read(reasoning, text)
        return self._output.drain()

    def finish(self) -> tuple[list[Delta], Reply]:
        """End a reply whose stream ended properly."""
        ending = _ending(self._reply.server_finish_reason)
        # vLLM says `tool_calls` of any reply with a call, even one that ran out of tokens.
        if self._reply.server_finish_reason == "tool_calls" and self._used_every_token():
            ending = "length"
        return self._end(ending, FILTERED if ending == "content_filter" else None)

    def abort(self) -> tuple[list[Delta], Reply]:
        """End a reply whose stream broke or was closed: it is cut, and no call may run."""
        return self._end("length", INTERRUPTED)

    def _used_every_token(self) -> bool:
        read, written = self._reply.usage.input_tokens, self._reply.usage.output_tokens
        return bool(
            written and (written == self._max_tokens or (read or 0) + written == self._window)
        )

    def _read(self, reasoning: list[str], text: list[str]) -> None:
        """Read, and empty, a run of reasoning and the run of text after it."""
        self._fragments.flush()
        meter = self._meter
        if reasoning:
            joined = self._half_character + "".join(reasoning)
            joined, self._half_character = whole_characters(joined)
            meter.frames += len(reasoning)
            meter.add(joined)
            self._output.think(joined)
            self._content.saw_reasoning_field()
            reasoning.clear()
        if text:
            joined, before = "".join(text), meter.characters
            self._content.feed(joined)
            if inline := meter.characters - before:
                meter.frames += min(len(text), -(-len(text) * inline // len(joined)))
            text.clear()

    def _end(self, ending: FinishReason, veto: str | None) -> tuple[list[Delta], Reply]:
        output, reply, cut = self._output, self._reply, ending != "stop"
        if self._half_character:
            output.think(self._half_character)
        self._content.finish(cut=cut)
        self._fragments.finish(cut=cut)
        if not (cut or output.text or self._calls.opened):
            self._look_in_reasoning()
        output.release_reasoning()
        output.end_answer(has_calls=bool(self._calls.opened))
        reply.text, reply.reasoning = "".join(output.text), "".join(output.reasoning)
        self._content.answer.review(reply.text)
        reply.calls = self._close_calls(veto if self._calls_allowed else FORBIDDEN, cut=cut)
        reply.finish_reason = "tool_calls" if reply.calls and not cut else ending
        reply.repairs = tuple(sorted(output.repairs))
        usage.fill_in_reasoning(reply)
        return output.drain(), reply

    def _look_in_reasoning(self) -> None:
        """With nothing else in the reply, find the calls or the answer filed under reasoning."""
        output = self._output
        withheld = output.withheld_reasoning
        try:
            json_text.parse(withheld)
        except ValueError:
            withheld = ""
        reasoning = "".join(output.reasoning)
        if withheld:
            output.retract_reasoning()
        if self._recoverable and reasoning:
            found, rest = find_calls(reasoning.removesuffix("</think>"), self._recoverable)
            last = [each.call for each in found if each.position == rest.text_length]
            if last and all(call.check(cut=False) is not None for call in last):
                output.repairs |= {"call_in_reasoning", *rest.repairs}
                for call in last:
                    copy = self._calls.open(call.name)
                    copy.source = call.source
                    copy.write(call.text)
                return
        # A server that misses the closing tag files the answer under reasoning too.
        if answer := withheld or reasoning.partition("</think>\n")[2]:
            output.repairs.add("answer_in_reasoning")
            output.answer(answer)

    def _close_calls(self, veto: str | None, *, cut: bool) -> tuple[Call, ...]:
        opened = self._calls.opened
        recovered = {each.call for each in self._content.answer.scan.recovered}
        if 0 < len(recovered) < len(opened):
            identity = self._calls.identity
            parsed = {identity(call.name, call.text) for call in opened if call not in recovered}
            for call in recovered:
                if identity(call.name, call.text) in parsed:
                    call.fail(REPEATED)
        if veto:
            for call in opened:
                call.error = veto
        return tuple(call.close(call.check(cut=cut)) for call in opened)
