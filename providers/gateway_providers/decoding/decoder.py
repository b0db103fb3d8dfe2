"""Turns one reply's frames into deltas and, at the end, a checked `Reply`.

However a stream is split into frames and batches, the result is the same, and equals its deltas.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from gateway_providers.decoding import json_text, usage
from gateway_providers.decoding.call_list import CallList
from gateway_providers.decoding.content_reader import ContentReader, try_as_answer
from gateway_providers.decoding.cursor import whole_characters
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.decoding.fragments import Fragments
from gateway_providers.decoding.output import Output
from gateway_providers.decoding.reasons import FILTERED, FORBIDDEN, INTERRUPTED
from gateway_providers.reply import Delta, FinishReason, Frame, Reply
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

    Only calls to the bound `tools` are recovered from text.
    """

    def __init__(self, tools: Sequence[Tool] = (), expected: Expectations | None = None) -> None:
        self._expected = expected = expected or Expectations()
        self._tools = tools
        self._frames: list[Frame] = []
        self._recoverable = tools if expected.calls_allowed else ()
        self._reply = Reply()
        self._meter = usage.ReasoningMeter()
        self._half_character = ""
        self._reasoning: list[str] = []
        self._text: list[str] = []
        self._output = Output(expected, recovers_calls=bool(self._recoverable))
        self._calls = CallList(tools, expected, self._output)
        self._fragments = Fragments(self._calls, self._output.repairs)
        self._content = ContentReader(
            self._output, self._calls, self._recoverable, expected, self._meter.add
        )
        self._answer = self._content.answer

    @property
    def reasoning_tokens(self) -> int:
        """An estimate of the reasoning so far, with text held because it may be reasoning."""
        return self._meter.tokens

    @property
    def turn_is_over(self) -> bool:
        """The model is making up a tool's result. The rest is dropped, so `finish` at once."""
        return self._answer.turn_is_over

    def feed(self, frames: Iterable[Frame]) -> list[Delta]:
        """Take in the frames that have arrived, and return what can go out.

        Raises:
            LimitExceeded: The reply holds too many calls.
        """
        if not self._expected.live:
            frames = list(frames)
            self._frames += frames
        reasoning, text = self._reasoning, self._text
        for frame in frames:
            if frame.calls:
                self._read_with_calls(frame)
            else:
                if frame.reasoning:
                    if text:
                        self._read()
                    reasoning.append(frame.reasoning)
                if frame.text:
                    text.append(frame.text)
            self._note_metadata(frame)
        self._read()
        return self._output.drain()

    def finish(self) -> tuple[list[Delta], Reply]:
        """End a reply whose stream ended properly, or whose turn is over."""
        ending = _ending(self._reply.server_finish_reason)
        # vLLM 0.27 says `tool_calls` of any reply with a call, even one that ran out of tokens:
        # https://github.com/vllm-project/vllm/issues/53269
        if self._reply.server_finish_reason == "tool_calls" and self._used_every_token():
            ending = "length"
        if ending == "length" and self.turn_is_over:
            ending = "stop"  # only what was dropped was cut
        return self._end(ending, FILTERED if ending == "content_filter" else None)

    def abort(self) -> tuple[list[Delta], Reply]:
        """End a reply whose stream broke or was closed: it is cut, and no call may run."""
        return self._end("length", INTERRUPTED)

    def _note_metadata(self, frame: Frame) -> None:
        reply = self._reply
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

    def _used_every_token(self) -> bool:
        read, written = self._reply.usage.input_tokens, self._reply.usage.output_tokens
        cap, window = self._expected.max_tokens, self._expected.window
        return bool(written and (written == cap or (read or 0) + written == window))

    def _read_with_calls(self, frame: Frame) -> None:
        if self._text or self._reasoning:
            self._read()
        answer, fragments = self._answer, frame.calls
        if answer.turn_is_over:
            return
        if frame.text or frame.reasoning:
            self._reasoning += filter(None, [frame.reasoning])
            self._text += filter(None, [frame.text])
            answer.beside_calls = True
            self._read()
            if answer.turn_is_over:
                # The order is lost, and only the first call is sure to precede the result.
                fragments = () if self._calls.opened else fragments[:1]
        for fragment in fragments:
            self._fragments.add(fragment)

    def _read(self) -> None:
        """Read, and empty, a run of reasoning and the run of text after it."""
        self._fragments.flush()
        meter, reasoning, text = self._meter, self._reasoning, self._text
        if reasoning and not self._answer.turn_is_over:
            joined = self._half_character + "".join(reasoning)
            joined, self._half_character = whole_characters(joined)
            meter.frames += len(reasoning)
            meter.add(joined)
            self._output.think(joined)
            self._content.saw_reasoning_field()
        if text and not self._answer.turn_is_over:
            joined, before = "".join(text), meter.characters
            self._content.feed(joined)
            if inline := meter.characters - before:
                meter.frames += min(len(text), -(-len(text) * inline // len(joined)))
        reasoning.clear()
        text.clear()

    def _end(self, ending: FinishReason, veto: str | None) -> tuple[list[Delta], Reply]:
        output, reply, cut = self._output, self._reply, ending != "stop"
        if self._half_character:
            output.think(self._half_character)
        self._content.finish(cut=cut)
        if self._frames and self._answer.unopened_at is not None:
            # The prompt must have opened the think tag, and nobody has seen the deltas.
            again = Decoder(self._tools, replace(self._expected, opens_reasoning=True, live=True))
            again.feed(self._frames)
            return again._end(ending, veto)
        self._fragments.finish(cut=cut)
        if not (cut or output.text or self._calls.opened):
            self._look_in_reasoning()
        output.release_reasoning()
        output.end_answer(has_calls=bool(self._calls.opened))
        reply.text, reply.reasoning = "".join(output.text), "".join(output.reasoning)
        self._answer.review(reply.text)
        self._veto(veto if self._expected.calls_allowed else FORBIDDEN)
        reply.calls = self._calls.close(cut=cut)
        reply.finish_reason = "tool_calls" if reply.calls and not cut else ending
        reply.opens_reasoning = self._shows_open_tag()
        if self._expected.call_required:
            output.repairs.discard("json_call")  # that form was asked for
        reply.repairs = tuple(sorted(output.repairs))
        usage.fill_in_reasoning(reply)
        return output.drain(), reply

    def _veto(self, reason: str | None) -> None:
        for call in self._calls.opened if reason else ():
            call.error = reason

    def _shows_open_tag(self) -> bool | None:
        if self._content.was_opened or self._answer.unopened_at is not None:
            return True
        # A model may go straight to a call without closing the tag.
        return None if self._calls.opened else self._content.was_opened

    def _look_in_reasoning(self) -> None:
        """With nothing else in the reply, find the calls or the answer filed under reasoning.

        LM Studio files Qwen3.5's calls so: https://github.com/langchain4j/langchain4j/issues/4786
        """
        output = self._output
        reasoning, withheld = "".join(output.reasoning), output.withheld_reasoning
        is_json_answer = json_text.is_json(withheld)
        if is_json_answer:
            output.retract_reasoning()
        if self._recoverable and reasoning and self._recover_last_calls(reasoning):
            return
        # A server that misses the closing tag files the answer under reasoning too.
        if answer := withheld if is_json_answer else reasoning.partition("</think>\n")[2]:
            output.repairs.add("answer_in_reasoning")
            output.answer(answer)

    def _recover_last_calls(self, reasoning: str) -> bool:
        trial, rest = try_as_answer(reasoning.removesuffix("</think>"), self._recoverable)
        last = [call for call in trial.scan.recovered if call.position == rest.text_length]
        if not last or any(call.check(rest.repairs, cut=False) is None for call in last):
            return False
        self._output.repairs |= {"call_in_reasoning", *rest.repairs}
        for call in last:
            copy = self._calls.open(call.name)
            copy.source, copy.in_text = call.source, True
            copy.write(call.text)
        return True
