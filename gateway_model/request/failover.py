"""One logical call: who is asked in which order, under one span, ending in a reply or an error."""

import hashlib
from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any

from gateway_model.errors import GatewayError, to_error
from gateway_model.identity import PROVIDER, profile_key
from gateway_model.lanes.identity import Caller
from gateway_model.request.attempts import Attempts
from gateway_model.server.target import Target
from gateway_model.telemetry import start_trace
from gateway_model.transport.io import Io
from gateway_providers.failures import Failure
from gateway_providers.reply import Delta, Reply

SUMMARY = "summarization"

_SIDE_CALLS = (SUMMARY, "tool_selection", "tool_emulation")
_NORMALIZED_FINISH = {"tool_calls": "tool_call"}


class ModelCall:
    """Iterate over `run()`; `reply` and `metadata` then describe the answer."""

    def __init__(
        self,
        io: Io,
        targets: Sequence[Target],
        caller: Caller,
        *,
        stand_in: Target | None = None,
        live: bool,
        max_reasks: int | None,
    ) -> None:
        """`targets` are the model and its fallbacks. A `stand_in` is tried before them all."""
        self._io = io
        self._own = targets[0]
        self._stand_in = stand_in
        self._targets = [stand_in, *targets] if stand_in else targets
        self._caller = caller
        self._live = live
        self._max_reasks = max_reasks
        self.reply = Reply()
        self.metadata: dict[str, Any] = {}

    async def run(self) -> AsyncGenerator[list[Delta], None]:
        """Yield the deltas of a live call. Raises `GatewayError`."""
        started, first = monotonic(), self._targets[0]
        key = profile_key(self._own.request.model)
        trace = start_trace(first.request, self._caller, first.tracker.server, key)
        earlier_errors: list[GatewayError] = []
        try:
            for target in self._targets:
                headers = {**trace.headers(), **self._affinity(target)}
                # Nobody reads a summary as it streams, and one held back can be asked for again.
                live = self._live and self._caller.source != SUMMARY
                answer = Attempts(
                    self._io,
                    self._for_purpose(target),
                    trace,
                    headers,
                    live=live,
                    max_reasks=self._max_reasks,
                )
                batches = answer.run()
                try:
                    async for deltas in batches:
                        yield deltas
                    self._refuse_empty_summary(answer.reply)
                    break
                except Failure as failure:
                    error = _to_user_error(failure, target)
                    gives_way = failure.retryable or target is self._stand_in
                    gives_way = (
                        gives_way and not answer.delivered and target is not self._targets[-1]
                    )
                    reason = failure.kind
                finally:
                    await batches.aclose()
                # Raised out here, so that the server's raw words are not attached as its context.
                if not gives_way:
                    for earlier in earlier_errors:
                        error.add_note(f"Tried before: {earlier}")
                    raise error
                earlier_errors.append(error)
                trace.event("failover", reason=reason, model=target.request.model)
        except BaseException as error:
            trace.fail(error)
            raise
        first_token = answer.first_token_at and answer.first_token_at - started
        self.reply = answer.reply
        self.metadata = self._describe(answer, target, monotonic() - started, first_token)
        trace.succeed(self.reply, first_token=first_token, window_used=answer.window_used)
        if self._live:
            yield answer.last_deltas if live else self.reply.as_deltas()

    def _for_purpose(self, target: Target) -> Target:
        if self._caller.source not in _SIDE_CALLS:
            return target
        return replace(target, request=replace(target.request, reasoning=False))

    def _refuse_empty_summary(self, reply: Reply) -> None:
        # deepagents would put it in the place of the whole history.
        if self._caller.source == SUMMARY and not reply.text.strip():
            raise Failure("unanswered", "the model wrote an empty summary, so the history was kept")

    def _affinity(self, target: Target) -> dict[str, str]:
        """Name the conversation and lane to a router, without giving away either."""
        if not target.affinity_header:
            return {}
        conversation = self._caller.conversation_id
        if conversation is None:
            opening = (turn.text for turn in target.request.turns if turn.role == "user")
            conversation = next(opening, "")[:4_096]
        name = f"{self._caller.lane.id}\n{conversation}".encode(errors="replace")
        return {target.affinity_header.lower(): hashlib.blake2s(name, digest_size=16).hexdigest()}

    def _describe(
        self, answer: Attempts, target: Target, latency: float, first_token: float | None
    ) -> dict[str, Any]:
        reply, server = answer.reply, answer.server
        optional = {
            "server_finish_reason": reply.server_finish_reason,
            "server_model": reply.model,
            "response_id": reply.response_id,
            "request_id": answer.request_id,
            "time_to_first_token": first_token,
            "timings": reply.timings,
            "estimated_usage": list(reply.estimated),
            "logprobs": reply.logprobs and {"content": reply.logprobs},
            "context_tokens": answer.window_used,
            "generations": answer.generations > 1 and answer.generations,
            "source": self._caller.source,
            "invalid_tool_calls": {
                call.id: {"error": call.error, "arguments": call.raw}
                for call in reply.calls
                if call.arguments is None
            },
        }
        return {
            "model_provider": PROVIDER,
            "model_name": target.request.model,
            "server": server.adapter.name,
            "base_url": str(server.address),
            "finish_reason": reply.finish_reason,
            "normalized_finish_reason": _NORMALIZED_FINISH.get(
                reply.finish_reason, reply.finish_reason
            ),
            "latency": latency,
            "repairs": list(reply.repairs),
            "lane": self._caller.lane.as_metadata(),
            **{name: value for name, value in optional.items() if value},
        }


def _to_user_error(failure: Failure, target: Target) -> GatewayError:
    tracker = target.tracker
    server = tracker.server
    placed = tracker.found or not server.address.guessed
    place = f" on {server.adapter.title} at {server.address}" if placed else ""
    return to_error(
        failure,
        where=f"Model {target.request.model!r}{place}",
        advice=server.adapter.advice.get(failure.kind, ""),
        secrets=target.client_settings.secrets(),
    )
