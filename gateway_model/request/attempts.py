"""One server's answer, in as many requests as that takes.

A request is sent again after a passing failure (`retries`), without a feature that the server
refuses (`draft`), or changed after a reply that will not do (`reasks`). Output that has reached the
caller is never requested a second time.
"""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from time import monotonic

from gateway_model.request import prompt_loss, reasks
from gateway_model.request.draft import PROXY_TIMEOUTS, Draft
from gateway_model.request.durations import Durations
from gateway_model.request.holdback import Holdback
from gateway_model.request.http_reply import HttpReply, Received
from gateway_model.request.plan import Plan
from gateway_model.request.retries import Retries
from gateway_model.server.discovery import Prober, Server
from gateway_model.server.target import Target
from gateway_model.telemetry import CallTrace
from gateway_model.transport.io import Io
from gateway_model.transport.limiter import Limiter, limiter_for
from gateway_providers.failures import Failure
from gateway_providers.json_codec import encode
from gateway_providers.model_info import Feature
from gateway_providers.reply import Delta, Reply
from gateway_providers.request import Json
from gateway_providers.totals import combine, with_estimates

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Answered:
    """A server's answer, added up over its requests."""

    reply: Reply
    last_deltas: list[Delta]
    server: Server
    model: str
    generations: int
    window_used: int
    """The tokens of the last request and its reply."""
    undercounted: bool
    durations: dict[str, float]
    first_token_at: float | None
    request_id: str | None


class Attempts:
    """The requests that one call makes of one server."""

    def __init__(self, io: Io, plan: Plan, target: Target, trace: CallTrace) -> None:
        self._io, self._plan, self._target, self._trace = io, plan, target, trace
        tracker = target.tracker
        self._draft = Draft(plan, tracker.server, tracker.experience, target.request)
        self._holdback = Holdback(target.request, after_reasoning=False)
        self._retries = Retries(target.max_retries)
        self._generations: list[Received] = []
        self._refused: set[Feature] = set()
        self._repairs: set[str] = set()
        self._durations = Durations()
        self._undercounted = False

    async def run(self) -> AsyncGenerator[list[Delta] | Answered, None]:
        """Yield the deltas of a live call, and then the answer. Raises `Failure`."""
        while True:
            async with aclosing(self._generate()) as events:
                async for event in events:
                    if isinstance(event, Received):
                        self._generations.append(event)
                    elif self._plan.live and (released := self._holdback.admit(event)):
                        yield released
            last = self._generations[-1]
            if not self._asks_again(last):
                break
            if self._plan.live and (thoughts := self._holdback.reject(last.last_deltas)):
                yield thoughts
        reasks.refuse_useless(self._draft.asked, self._generations)
        yield self._answer()

    async def _generate(self) -> AsyncGenerator[list[Delta] | Received, None]:
        """Get one reply, past any failures that another request can get past."""
        while True:
            attempts = self._retries.attempts(
                self._io, too_late=lambda: self._holdback.released, on_retry=self._note_retry
            )
            try:
                async with aclosing(attempts):
                    async for attempt in attempts:
                        with attempt:
                            async with aclosing(self._request()) as events:
                                async for event in events:
                                    yield event
                return
            except Failure as failure:
                if not self._does_without(failure):
                    self._draft.explain(failure)
                    raise

    async def _request(self) -> AsyncGenerator[list[Delta] | Received, None]:
        """Send one request, and check that the model has read all of it."""
        thought = any(earlier.reply.reasoning for earlier in self._generations)
        self._holdback = Holdback(self._draft.asked, after_reasoning=thought)
        try:
            await self._prepare_server()
            draft, body = self._draft, self._draft.body()
            content = encode(body)
            prompt_loss.refuse_too_long(draft, len(content))
            headers = {**self._trace.headers(), **self._plan.affinity(self._target)}
            http_reply = HttpReply(self._io, self._target, draft)
            slot = await self._take_slot()
            try:
                async with aclosing(http_reply.run(content, headers)) as events:
                    async for event in events:
                        if isinstance(event, Received):
                            received = event
                        else:
                            yield event
            finally:
                if slot:
                    slot.release()
            await self._review(received, body, len(content))
        except Failure as failure:
            blamed = self._draft.blame_prompt(failure)
            self._target.tracker.learn_from(blamed)
            raise blamed from None
        yield received

    async def _prepare_server(self) -> None:
        """Locate the model. On some servers that loads it, and so takes time."""
        was_loaded, began = self._target.tracker.server.info.loaded, monotonic()
        await self._locate()
        if was_loaded is False and self._draft.server.info.loaded:
            self._durations.add("load", monotonic() - began)

    async def _locate(self) -> None:
        target = self._target
        server = await target.tracker.ready(
            self._io, target.client_settings, target.request.extra_body
        )
        self._draft.server, self._draft.experience = server, target.tracker.experience
        if self._refused:
            self._draft = self._draft.refusing(server.info.refused | self._refused)
        self._trace.use_server(server, target.request.model)

    async def _take_slot(self) -> Limiter | None:
        if (slots := self._target.max_concurrency) is None:
            return None
        limiter, began = limiter_for(str(self._draft.server.address), slots), monotonic()
        try:
            await limiter.acquire(self._io, self._target.client_settings.first_token_timeout)
        except TimeoutError:
            advice = "Raise max_concurrency or first_token_timeout, and close unread streams."
            raise Failure("timeout", "timed out waiting for a free slot", advice=advice) from None
        self._durations.add("queue", monotonic() - began)
        return limiter

    async def _review(self, received: Received, body: Json, body_size: int) -> None:
        """Learn from a reply, and raise if it shows that part of the prompt was lost."""
        draft, target = self._draft, self._target
        self._repairs.update(draft.repairs(body))
        self._durations.add_reply(received, draft.server.adapter)
        draft.experience.learn_from(draft.asked, received.reply)
        if received.stopped_for == "loop":
            self._repairs.add("stopped_repeating")
            draft.experience.needs_stream = True
        if draft.server.info.loaded is False and draft.server.info.may_truncate:
            # This request has loaded the model, so now the server can tell its window.
            target.tracker.expire()
            with suppress(Failure):
                await self._locate()
        prober = Prober(self._io, target.client_settings, draft.server.address, patient=True)
        await prompt_loss.refuse_trimmed(self._draft, received.reply, body_size, prober)
        self._undercounted = await prompt_loss.is_undercounted(draft, received.reply, body, prober)
        received.reply = with_estimates(received.reply, draft.asked)

    def _note_retry(self, failure: Failure, pause: float) -> None:
        if failure.status in PROXY_TIMEOUTS:
            self._draft.experience.needs_stream = True
        self._trace.event("retry", reason=failure.kind, pause=pause)
        logger.warning("Retrying %r in %.2f s: %s", self._draft.asked.model, pause, failure.cause)

    def _does_without(self, failure: Failure) -> bool:
        """Drop a feature that the server has refused, if that gives another request a chance."""
        by_the_server = failure.status is not None and not self._holdback.released
        if not (by_the_server and (feature := self._draft.blamed_feature(failure))):
            return False
        self._refused.add(feature)
        self._repairs.add(f"{feature}_refused")
        self._trace.event("adapt", feature=feature)
        logger.warning("Doing without %s, which %r refused", feature, self._draft.asked.model)
        return True

    def _asks_again(self, last: Received) -> bool:
        """Set up another request, if one could do better and the budgets allow it."""
        draft, most = self._draft, self._plan.max_reasks
        if most is not None and len(self._generations) > most:
            return False
        reask = reasks.find_reask(
            draft.asked, last, insisted=draft.insist, answer_released=self._holdback.answer_released
        )
        if reask is None or (reask.uses_retry and not self._retries.spend()):
            return False
        draft.asked, draft.insist = reask.request, reask.insist
        self._repairs.add(f"asked_again_{reask.reason}")
        self._trace.event("reask", reason=reask.reason)
        return True

    def _answer(self) -> Answered:
        replies = [generation.reply for generation in self._generations]
        last, server = self._generations[-1], self._draft.server
        reply = combine(replies[:-1], last.reply, self._repairs)
        if self._refused:
            self._target.tracker.remember_refusals(server.info.refused)
        if self._plan.check:
            self._plan.check(reply)
        rest = self._holdback.accept(last.last_deltas) if self._plan.live else reply.as_deltas()
        first_tokens = (generation.first_token_at for generation in self._generations)
        return Answered(
            reply,
            rest,
            server,
            self._target.request.model,
            generations=len(replies),
            window_used=(last.reply.usage.input_tokens or 0)
            + (last.reply.usage.output_tokens or 0),
            undercounted=self._undercounted,
            durations=dict(self._durations),
            first_token_at=next(filter(None, first_tokens), None),
            request_id=last.request_id,
        )
