"""The bytes of one reply read into frames, within limits on size, until its proper ending."""

import json
from typing import Any

from pydantic_core import from_json

from gateway_model.server.discovery import Server
from gateway_model.transport.framing import MAX_VALUES, Framer, too_many_values
from gateway_providers.failures import Failure, is_error
from gateway_providers.reply import Frame

MAX_REPLY_CHARACTERS = 32 * 1024 * 1024


class FrameReader:
    """Feed it a body piece by piece, and an empty piece at the end. Every fault is a `Failure`."""

    def __init__(self, server: Server, framer: Framer) -> None:
        self._adapter, self._info, self._framer = server.adapter, server.info, framer
        self._values = 0
        self._model_checked = self._in_pieces = False
        self.size = 0
        """The characters of output so far."""
        self.finished = False
        """The model has stopped writing."""
        self.complete = False
        """Nothing that matters can follow."""

    @property
    def is_stream(self) -> bool:
        """Whether the body is a stream by its label, or has proved to be one."""
        return self._framer.labelled_stream or self._in_pieces

    def feed(self, data: bytes) -> list[Frame]:
        """Return the frames that these bytes complete."""
        framer = self._framer
        frames = self._frames(framer.feed(data)) if data else self._last_frames()
        if framer.error is not None:
            raise self._adapter.read_failure(200, framer.error)
        if self.finished and not framer.sends_done:
            self.complete = True
        return frames

    def _frames(self, payloads: list[str]) -> list[Frame]:
        frames = []
        for payload in payloads:
            if payload.startswith("[DONE]"):
                if not (self.finished or self.size):
                    raise cut_short("it held no message")
                self.finished = self.complete = True
                break
            frame = self._frame(payload)
            frames.append(frame)
            self._in_pieces = True
            if frame.finish_reason:
                self.finished = True
        return frames

    def _last_frames(self) -> list[Frame]:
        """The body has ended. Without `[DONE]`, a finish reason is ending enough."""
        if (document := self._framer.document()) is not None:
            self.finished = self.complete = True
            return [self._whole(document.decode())]
        try:
            frames = self._frames(self._framer.finish())
        except Failure as failure:
            raise cut_short() if failure.kind == "bad_reply" else failure from None
        if not (self.finished or self._framer.error):
            raise cut_short()
        self.complete = True
        return frames

    def _whole(self, text: str) -> Frame:
        frame = self._frame(text)
        # Some gateways give a whole reply no finish reason, so its absence alone is no fault.
        if not frame.finish_reason:
            self._adapter.check_whole(_parse(text))
            if not (frame.text or frame.reasoning or frame.calls):
                raise Failure("bad_reply", "the reply holds no message", detail=text)
        return frame

    def _frame(self, text: str) -> Frame:
        adapter, payload = self._adapter, _parse(text)
        if is_error(payload):
            raise adapter.read_failure(200, text)
        try:
            frame = adapter.read_frame(payload)
            self.size += len(frame.text) + len(frame.reasoning)
            if frame.calls or frame.logprobs:
                self._count_beside_text(frame)
        except (TypeError, ValueError, AttributeError, LookupError):
            raise Failure("bad_reply", "the reply has an unknown shape", detail=text) from None
        if self.size > MAX_REPLY_CHARACTERS:
            raise Failure("limit", f"the reply is over {MAX_REPLY_CHARACTERS:,} characters")
        if frame.finish_reason in ("abort", "error"):
            raise Failure("incomplete", f"the server ended the reply with {frame.finish_reason!r}")
        if not self._model_checked and frame.model:
            self._model_checked = True
            adapter.check_answerer(self._info, str(frame.model))
        return frame

    def _count_beside_text(self, frame: Frame) -> None:
        for call in frame.calls:
            arguments = str(call.arguments or "")
            self.size += len(arguments) + len(call.name or "") + len(call.id or "")
            # They are parsed in one piece, however many frames bring them.
            self._values += arguments.count(",") + arguments.count("[") + arguments.count("{")
        if self._values > MAX_VALUES:
            raise too_many_values()
        for entry in frame.logprobs:
            self.size += len(repr({**entry}))


def cut_short(detail: str = "") -> Failure:
    """Return the failure for a stream without its ending."""
    return Failure("incomplete", "the stream stopped before its ending", detail=detail)


def _parse(text: str) -> Any:
    try:
        return from_json(text)
    except ValueError as error:
        failure = Failure("bad_reply", f"the reply is not JSON ({error})", detail=text)
    if "\\ud" not in text.lower():
        raise failure
    try:
        # This parser accepts half a surrogate pair, which the decoder joins or replaces.
        return json.loads(text)
    except (ValueError, RecursionError):
        raise failure from None
