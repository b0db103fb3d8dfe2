"""One call: each server in turn, under one span, until there is a reply or an error."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass
from time import monotonic
from typing import Any

from gateway_model.errors import GatewayError
from gateway_model.errors.wording import to_error
from gateway_model.identity import profile_key
from gateway_model.request.attempts import Answered, Attempts
from gateway_model.request.metadata import describe
from gateway_model.request.plan import Plan
from gateway_model.server.target import Target
from gateway_model.telemetry import CallTrace, start_trace
from gateway_model.transport.io import Io
from gateway_providers.failures import Failure
from gateway_providers.reply import Delta, Reply

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Outcome:
    """The end of a call."""

    reply: Reply
    last_deltas: list[Delta]
    """What the reply holds beyond the deltas yielded so far."""
    metadata: dict[str, Any]


async def call(io: Io, plan: Plan) -> AsyncGenerator[list[Delta] | Outcome, None]:
    """Yield the deltas of a live call, and then its outcome. Raises `GatewayError`."""
    started, first = monotonic(), plan.stand_in or plan.targets[0]
    key = profile_key(plan.targets[0].request.model)
    trace = start_trace(first.request, plan.caller, first.tracker.server, key)
    try:
        async with aclosing(_ask_in_turn(io, plan, trace)) as events:
            async for event in events:
                if isinstance(event, Answered):
                    answered = event
                else:
                    yield event
    except BaseException as error:
        trace.fail(error)
        raise
    reply, metadata = answered.reply, describe(answered, plan.caller, started)
    if reply.repairs:
        logger.info("Repaired the reply of %r: %s", answered.model, ", ".join(reply.repairs))
    trace.succeed(
        reply,
        first_token=metadata.get("time_to_first_token"),
        window_used=answered.window_used,
        durations=answered.durations,
    )
    yield Outcome(reply, answered.last_deltas, metadata)


async def _ask_in_turn(
    io: Io, plan: Plan, trace: CallTrace
) -> AsyncGenerator[list[Delta] | Answered, None]:
    waiting = [plan.stand_in, *plan.targets] if plan.stand_in else [*plan.targets]
    earlier_errors: list[GatewayError] = []
    while True:
        target, delivered = waiting.pop(0), False
        try:
            async with aclosing(Attempts(io, plan, target, trace).run()) as events:
                async for event in events:
                    delivered = True
                    yield event
            return
        except Failure as failure:
            error, reason = to_user_error(failure, target), failure.kind
            gives_way = failure.retryable or target is plan.stand_in
        # Out here, so that the server's raw words are not attached to the error as its context.
        if delivered or not (gives_way and waiting):
            for earlier in earlier_errors:
                error.add_note(f"Tried before: {earlier}")
            raise error
        earlier_errors.append(error)
        trace.event("failover", reason=reason, model=target.request.model)
        logger.warning("Failing over to %r. %s", waiting[0].request.model, error.summary)


def to_user_error(failure: Failure, target: Target) -> GatewayError:
    """Return the error that names a target's model and server."""
    server = target.tracker.server
    placed = target.tracker.found or not server.address.guessed
    place = f" on {server.adapter.title} at {server.address}" if placed else ""
    return to_error(
        failure,
        where=f"Model {target.request.model!r}{place}",
        advice=server.advice(failure.kind),
        secrets=target.client_settings.secrets(),
    )
