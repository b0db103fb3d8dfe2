"""One HTTP request for a reply: send it, and decode what comes back, whole or streamed."""

import logging
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from time import monotonic, time

import httpx

from gateway_model.request.cutoff import Cutoff, Reason
from gateway_model.request.draft import Draft
from gateway_model.request.frames import FrameReader, cut_short
from gateway_model.server.target import Target
from gateway_model.transport.client_settings import REQUEST_ID_HEADERS
from gateway_model.transport.framing import Framer
from gateway_model.transport.incoming import Incoming
from gateway_model.transport.io import NETWORK_ERRORS, Io, authorise, network_failure
from gateway_model.transport.outgoing import Outgoing
from gateway_providers.decoding import LimitExceeded
from gateway_providers.decoding.for_request import new_decoder
from gateway_providers.failures import Failure
from gateway_providers.reply import Delta, Reply

logger = logging.getLogger(__name__)

_LINGER = 0.01


@dataclass(slots=True)
class Received:
    """The whole reply to one request."""

    reply: Reply
    last_deltas: list[Delta]
    """Kept back so that the reply can be checked first. They close its calls."""
    stopped_for: Reason | None
    request_id: str | None
    sent_at: float
    first_token_at: float | None
    """Only for a stream."""
    ended_at: float


class HttpReply:
    """One request. Every fault is a `Failure`."""

    def __init__(self, io: Io, target: Target, draft: Draft) -> None:
        self._io, self._settings, self._server = io, target.client_settings, draft.server
        request = draft.request
        self._streamed = request.stream
        self._wait = (
            self._settings.first_token_timeout if request.stream else self._settings.timeout
        )
        self._decoder = new_decoder(
            draft.server.info,
            request,
            opens_reasoning=draft.experience.opens_reasoning(request),
            live=draft.plan.live,
        )
        self._cutoff = Cutoff(self._decoder, draft, target.request.reasoning_budget)
        self._deadline = 0.0
        self._first_token_at: float | None = None
        self._delivering = False

    async def run(
        self, body: bytes, headers: Mapping[str, str]
    ) -> AsyncGenerator[list[Delta] | Received, None]:
        """Yield the reply's deltas a batch at a time, and then the whole of it."""
        settings, address, adapter = self._settings, self._server.address, self._server.adapter
        if self._streamed:
            headers = {**adapter.stream_headers, **headers}
        headers = {**headers, **await authorise(self._io, settings, address)}
        logger.debug(
            "POST %s %s for %r, %d bytes, stream=%s",
            address,
            adapter.chat_route,
            self._server.info.id,
            len(body),
            self._streamed,
        )
        sent_at, request_id = monotonic(), None
        self._deadline = sent_at + self._wait
        outgoing = Outgoing(address, adapter.chat_route, headers, body, self._deadline)
        try:
            incoming = await self._io.send(settings, outgoing)
            try:
                request_id = next(filter(None, map(incoming.headers.get, REQUEST_ID_HEADERS)), None)
                reader = await self._open(incoming)
                while True:
                    deltas, reason = await self._next_batch(incoming, reader)
                    if reader.complete or self._leaves(reason, reader):
                        break
                    if deltas:
                        yield deltas
                if reader.complete and reader.is_stream:
                    await _reach_end(incoming)
            finally:
                await incoming.close()
            rest, reply, reason = self._conclude(reason, reader)
        except (Failure, LimitExceeded, UnicodeDecodeError, *NETWORK_ERRORS) as error:
            failure = self._as_failure(error)
            failure.request_id = request_id
            raise failure from None
        yield Received(
            reply, deltas + rest, reason, request_id, sent_at, self._first_token_at, monotonic()
        )

    async def _open(self, incoming: Incoming) -> FrameReader:
        """Raise for an error status, or else start reading the body."""
        headers, adapter = incoming.headers, self._server.adapter
        if incoming.status >= 300:
            raise await self._refusal(incoming)
        if frame := adapter.read_headers(headers):
            self._decoder.feed([frame])
        framer = Framer(headers.get("content-type", ""), adapter.stream_error_fields)
        await incoming.start(
            streamed=self._streamed or framer.labelled_stream,
            drain_if_left=adapter.hangs_if_left_mid_token,
        )
        return FrameReader(self._server, framer)

    async def _refusal(self, incoming: Incoming) -> Failure:
        if incoming.status < 400:
            return Failure(
                "bad_reply",
                "the server answered with a redirect, which is never followed",
                detail=incoming.headers.get("location", "").partition("?")[0],
                advice="Set base_url to the final address, or sign in to the proxy with a header.",
                status=incoming.status,
            )
        body = b""
        # The status says enough, should the explanation get lost.
        with suppress(*NETWORK_ERRORS):
            body = await incoming.read()
        failure = self._server.adapter.read_failure(incoming.status, body)
        failure.retry_after = _retry_after(incoming.headers)
        return failure

    async def _next_batch(
        self, incoming: Incoming, reader: FrameReader
    ) -> tuple[list[Delta], Reason | None]:
        batch = self._delivering and not self._cutoff.counts_tokens
        try:
            data = await incoming.take(self._deadline, batch=batch)
        except httpx.ReadError as error:
            raise cut_short(str(error)) if reader.is_stream else error from None
        size_before = reader.size
        frames = reader.feed(data)
        now = monotonic()
        # Only output is progress: a stuck server can go on sending pings and empty frames.
        if data and reader.size > size_before:
            self._first_token_at = self._first_token_at or now
            self._deadline = now + self._settings.timeout
        elif now > self._deadline and not reader.complete:
            raise TimeoutError
        deltas, reason = self._cutoff.decode(frames, reader)
        self._delivering = self._delivering or bool(deltas)
        return deltas, reason

    def _leaves(self, reason: Reason | None, reader: FrameReader) -> bool:
        """Tell whether to hang up. Once the model has stopped, only its usage is still to come."""
        unwanted = reason is not None or self._decoder.turn_is_over
        return reason == "budget" or (unwanted and not reader.finished)

    def _conclude(
        self, reason: Reason | None, reader: FrameReader
    ) -> tuple[list[Delta], Reply, Reason | None]:
        if self._decoder.turn_is_over:
            return *self._decoder.finish(), None
        if reason == "budget" or not reader.finished:
            return *self._decoder.abort(), reason
        rest, reply = self._decoder.finish()
        # A model that ended its own reply was not stuck, however much it repeated.
        return rest, reply, reason if reply.finish_reason == "length" else None

    def _as_failure(self, error: Exception) -> Failure:
        if isinstance(error, Failure):
            return error
        if isinstance(error, LimitExceeded):
            return Failure("limit", str(error))
        if isinstance(error, UnicodeDecodeError):
            return Failure("bad_reply", "the reply is not valid UTF-8")
        if self._first_token_at is not None:
            return network_failure(error, f"the next token (timeout={self._settings.timeout:g})")
        awaited = "the first token (first_token_timeout" if self._streamed else "the reply (timeout"
        return network_failure(error, f"{awaited}={self._wait:g})")


async def _reach_end(incoming: Incoming) -> None:
    """Wait a moment for the body's own end, which lets the connection be used again."""
    until = monotonic() + _LINGER
    with suppress(*NETWORK_ERRORS):
        while await incoming.take(until, batch=False) and monotonic() < until:
            pass


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "").strip()
    try:
        if value[:1].isdigit():
            return float(value)
        date = parsedate_to_datetime(value)
    except (ValueError, OverflowError):
        return None
    return max(date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time(), 0.0)
