"""One HTTP request for a reply: send it, and decode what comes back by its content type."""

import contextlib
from collections.abc import AsyncGenerator, Mapping
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import monotonic, time

import httpx
from pydantic_core import from_json, to_json

from gateway_model.server.discovery import Server
from gateway_model.transport.client_settings import REQUEST_ID_HEADERS, ClientSettings
from gateway_model.transport.framing import MAX_VALUES, Framer, too_many_values
from gateway_model.transport.incoming import Batches, Incoming
from gateway_model.transport.io import (
    NETWORK_ERRORS,
    Io,
    authorise,
    network_failure,
)
from gateway_model.transport.outgoing import Outgoing
from gateway_providers.decoding import Decoder, LimitExceeded
from gateway_providers.failures import Failure, is_error
from gateway_providers.reply import Delta, Frame, ReasoningDelta, Reply

MAX_REPLY_CHARACTERS = 32 * 1024 * 1024

_LINGER = 0.01
_BURST_TOKENS_A_SECOND = 500
_LONGEST_BURST = 5.0


class HttpReply:
    """Iterate over `run()`; `reply` is then the whole reply. Every fault is a `Failure`."""

    def __init__(
        self,
        io: Io,
        client_settings: ClientSettings,
        server: Server,
        decoder: Decoder,
        budget: int | None,
    ) -> None:
        self._io = io
        self._client_settings = client_settings
        self._server = server
        self._decoder = decoder
        self._budget = budget
        self._size = 0
        self._values = 0
        self._model_checked = False
        self._finished = False
        """A finish reason has come."""
        self._complete = False
        """Nothing that matters can follow."""
        self._started = False
        self._deadline = 0.0
        self.reply = Reply()
        self.last_deltas: list[Delta] = []
        """Kept back so that the reply can be checked first. They close its calls."""
        self.over_budget = False
        self.first_token_at: float | None = None
        self.request_id: str | None = None

    async def run(
        self, body: bytes, headers: Mapping[str, str], *, streamed: bool
    ) -> AsyncGenerator[list[Delta], None]:
        """Yield the reply's deltas a batch at a time, all but those that come with its end."""
        client_settings, address = self._client_settings, self._server.address
        wait = client_settings.first_token_timeout if streamed else client_settings.timeout
        headers = {**headers, **await authorise(self._io, client_settings, address)}
        self._deadline = monotonic() + wait
        outgoing = Outgoing(address, self._server.adapter.chat_route, headers, body, self._deadline)
        try:
            incoming = await self._io.send(client_settings, outgoing)
            try:
                if (framer := await self._open(incoming)) is None:
                    deltas = self._decoder.feed([self._whole(await incoming.read())])
                else:
                    reader = incoming.reader()
                    deltas = await self._next_batch(reader, framer)
                    while not (self._complete or self.over_budget):
                        if deltas:
                            yield deltas
                        deltas = await self._next_batch(reader, framer)
                    if not self.over_budget:
                        # The body's own end keeps the connection. The last text waits for it.
                        await _discard(reader, _LINGER)
                    elif self._server.adapter.hangs_if_left_mid_token and self._is_a_burst():
                        await _discard(reader, _LONGEST_BURST)
            finally:
                await incoming.close()
            rest, self.reply = self._decoder.abort() if self.over_budget else self._decoder.finish()
        except (Failure, LimitExceeded, UnicodeDecodeError, *NETWORK_ERRORS) as error:
            failure = self._as_failure(error, streamed, wait)
            failure.request_id = self.request_id
            raise failure from None
        self.last_deltas = deltas + rest

    def _is_a_burst(self) -> bool:
        """Whether tokens come so fast that one is always on its way."""
        seconds = monotonic() - (self.first_token_at or 0.0)
        return self._decoder.reasoning_tokens > seconds * _BURST_TOKENS_A_SECOND

    def _as_failure(self, error: Exception, streamed: bool, wait: float) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, LimitExceeded):
            return Failure("limit", str(error))
        if isinstance(error, UnicodeDecodeError):
            return Failure("bad_reply", "the reply is not valid UTF-8")
        if self.first_token_at is not None:
            return network_failure(
                error, f"the next token (timeout={self._client_settings.timeout:g})"
            )
        awaited = "the first token (first_token_timeout" if streamed else "the reply (timeout"
        return network_failure(error, f"{awaited}={wait:g})")

    async def _open(self, incoming: Incoming) -> Framer | None:
        """Raise for an error status. Return a framer if the body is a stream."""
        status, headers, adapter = incoming.status, incoming.headers, self._server.adapter
        self.request_id = next(filter(None, map(headers.get, REQUEST_ID_HEADERS)), None)
        if 300 <= status < 400:
            raise Failure(
                "bad_reply",
                "the server answered with a redirect, which is never followed",
                detail=headers.get("location", "").partition("?")[0],
                advice="Set base_url to the final address, or sign in to the proxy with a header.",
                status=status,
            )
        if status >= 400:
            body = b""
            # The status says enough, should the explanation get lost.
            with contextlib.suppress(*NETWORK_ERRORS):
                body = await incoming.read()
            failure = adapter.read_failure(status, body)
            failure.retry_after = _retry_after(headers)
            raise failure
        if frame := adapter.read_headers(headers):
            self._decoder.feed([frame])
        content_type = headers.get("content-type", "").lower()
        if "event-stream" in content_type:
            return Framer(events=True)
        return Framer(events=False) if "ndjson" in content_type or "jsonl" in content_type else None

    def _whole(self, body: bytes) -> Frame:
        text = body.decode()
        frame = self._frame(text)
        if frame.finish_reason:
            return frame
        # Ollama answers so when its runner gives up. Some gateways just omit the finish reason.
        if from_json(text).get("done") is False:
            raise Failure("incomplete", "the server says that the reply is unfinished")
        if not (frame.text or frame.reasoning or frame.calls):
            raise Failure("bad_reply", "the reply holds no message", detail=text)
        return frame

    async def _next_batch(self, reader: Batches, framer: Framer) -> list[Delta]:
        try:
            data = await reader.take(self._deadline, batch=self._started and self._budget is None)
        except httpx.ReadError as error:
            raise _cut(str(error)) from None
        size_before = self._size
        frames = self._frames(framer.feed(data)) if data else self._last_frames(framer)
        if framer.error is not None:
            raise self._server.adapter.read_failure(200, framer.error)
        if self._finished and not framer.sends_done:
            self._complete = True
        now = monotonic()
        # Only output is progress: a stuck server can go on sending pings and empty frames.
        if self._size > size_before:
            self.first_token_at = self.first_token_at or now
            self._deadline = now + self._client_settings.timeout
        elif now > self._deadline and not self._complete:
            raise TimeoutError
        deltas = self._decoder.feed(frames) if self._budget is None else self._within_budget(frames)
        self._started = self._started or bool(deltas)
        return deltas

    def _frames(self, payloads: list[str]) -> list[Frame]:
        frames = []
        for payload in payloads:
            if payload.startswith("[DONE]"):
                if not (self._finished or self._size):
                    raise _cut("it held no message")
                self._complete = True
                break
            frame = self._frame(payload)
            frames.append(frame)
            if frame.finish_reason:
                self._finished = True
        return frames

    def _last_frames(self, framer: Framer) -> list[Frame]:
        """The body has ended. Without `[DONE]`, a finish reason is ending enough."""
        try:
            frames = self._frames(framer.finish())
        except Failure as failure:
            raise _cut("") if failure.kind == "bad_reply" else failure from None
        if not (self._finished or self._complete or framer.error):
            raise _cut("")
        self._complete = True
        return frames

    def _frame(self, text: str) -> Frame:
        adapter = self._server.adapter
        try:
            payload = from_json(text)
        except ValueError as error:
            raise Failure("bad_reply", f"the reply is not JSON ({error})", detail=text) from None
        if is_error(payload):
            raise adapter.read_failure(200, text)
        try:
            frame = adapter.read_frame(payload)
            self._size += len(frame.text) + len(frame.reasoning)
            if frame.calls or frame.logprobs:
                self._count_beside_text(frame)
        except (TypeError, ValueError, AttributeError, LookupError):
            raise Failure("bad_reply", "the reply has an unknown shape", detail=text) from None
        if self._size > MAX_REPLY_CHARACTERS:
            raise Failure("limit", f"the reply is over {MAX_REPLY_CHARACTERS:,} characters")
        if frame.finish_reason in ("abort", "error"):
            raise Failure("incomplete", f"the server ended the reply with {frame.finish_reason!r}")
        if not self._model_checked and frame.model:
            self._model_checked = True
            adapter.check_answerer(self._server.info, str(frame.model))
        return frame

    def _count_beside_text(self, frame: Frame) -> None:
        for call in frame.calls:
            arguments = str(call.arguments or "")
            self._size += len(arguments) + len(call.name or "") + len(call.id or "")
            # They are parsed in one piece, however many frames bring them.
            self._values += arguments.count(",") + arguments.count("[") + arguments.count("{")
        if self._values > MAX_VALUES:
            raise too_many_values()
        for entry in frame.logprobs:
            self._size += len(to_json({**entry}))

    def _within_budget(self, frames: list[Frame]) -> list[Delta]:
        """Decode frame by frame, to stop at the budget however many arrived together."""
        deltas: list[Delta] = []
        for frame in frames:
            fresh = self._decoder.feed([frame])
            deltas += fresh
            if frame.finish_reason or not all(type(delta) is ReasoningDelta for delta in fresh):
                self._budget = None
            if self._budget is not None and self._decoder.reasoning_tokens > self._budget:
                self.over_budget = True
                break
        return deltas


async def _discard(reader: Batches, at_most: float) -> None:
    """Read on until the body ends, or the time is up."""
    until = monotonic() + at_most
    with contextlib.suppress(*NETWORK_ERRORS):
        while await reader.take(until, batch=False) and monotonic() < until:
            pass


def _cut(detail: str) -> Failure:
    return Failure("incomplete", "the stream stopped before its ending", detail=detail)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    try:
        if value[:1].isdigit():
            return float(value)
        date = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time(), 0.0)
