"""Getting one answer from one server: retrying, adapting to refusals, and asking again.

Output that has reached the caller is never requested a second time. A request that follows
thinking without an answer continues the same message.
"""

import contextlib
from collections.abc import AsyncGenerator, Mapping, Set
from dataclasses import replace

from gateway_model.request.http_reply import HttpReply
from gateway_model.request.retries import Retries
from gateway_model.server.discovery import Server
from gateway_model.server.target import Target
from gateway_model.telemetry import CallTrace
from gateway_model.transport.io import Io
from gateway_model.transport.limiter import Limiter, limiter_for
from gateway_providers import checks
from gateway_providers.adapters.base import Feature, missing_model
from gateway_providers.decoding.for_request import new_decoder
from gateway_providers.encoding import prepare
from gateway_providers.failures import Failure
from gateway_providers.json_codec import encode
from gateway_providers.reply import CallDelta, Delta, ReasoningDelta, Reply
from gateway_providers.request import ChatRequest, Json
from gateway_providers.totals import REASONING_BREAK, combine, with_estimates


class Attempts:
    """Iterate over `run()`; `reply` is then the whole answer."""

    def __init__(
        self,
        io: Io,
        target: Target,
        trace: CallTrace,
        headers: Mapping[str, str],
        *,
        live: bool,
        max_reasks: int | None,
    ) -> None:
        self._io = io
        self._target = target
        self._trace = trace
        self._headers = headers
        self._live = live
        self._max_reasks = max_reasks
        self._request = target.request
        self._retries: Retries | None = None
        self._refused: frozenset[Feature] = frozenset()
        self._insisting = False
        self._earlier: list[Reply] = []
        self._repairs: set[str] = set()
        self.server = target.tracker.server
        self.delivered = False
        """Whether any output has reached the caller."""
        self.reply = Reply()
        self.last_deltas: list[Delta] = []
        self.window_used = 0
        self.first_token_at: float | None = None
        self.request_id: str | None = None

    async def run(self) -> AsyncGenerator[list[Delta], None]:
        """Yield the deltas of a live call, all but `last_deltas`."""
        while True:
            gate = _Gate(self._request, continues=any(reply.reasoning for reply in self._earlier))
            body: Json | None = None
            try:
                await self._locate()
                body = self._body()
                content = encode(body)
                checks.refuse_cut_prompt(self.server.info, self._request, len(content))
                exchange = self._exchange()
                slot = await self._take_slot()
                batches = exchange.run(content, self._headers, streamed=self._request.stream)
                try:
                    async for deltas in batches:
                        if self._live and (released := gate.admit(deltas)):
                            self.delivered = True
                            yield released
                finally:
                    if slot:
                        slot.release()
                    await batches.aclose()
                await self._check_window(exchange.reply, len(content))
            except Failure as failure:
                await self._recover(failure, body, resendable=not gate.passed)
                continue
            self.first_token_at = self.first_token_at or exchange.first_token_at
            self.request_id = exchange.request_id
            reply = with_estimates(exchange.reply, self._request)
            if not self._asks_again(reply, exchange.over_budget, resendable=not gate.answer_passed):
                break
            self._earlier.append(reply)
            if self._live and (thoughts := gate.admit(_reasoning_in(exchange.last_deltas))):
                self.delivered = True
                yield thoughts
        self.last_deltas = gate.admit(exchange.last_deltas) + gate.held if self._live else []
        self.window_used = (reply.usage.input_tokens or 0) + (reply.usage.output_tokens or 0)
        self.reply = combine(self._earlier, reply, self._repairs)
        if self._refused:
            self._target.tracker.remember_refusals(self.server.info.refused)

    @property
    def generations(self) -> int:
        return len(self._earlier) + 1

    async def _locate(self) -> None:
        target = self._target
        server = await target.tracker.ready(
            self._io, target.client_settings, self._request.extra_body
        )
        self.server = _refusing(server, self._refused) if self._refused else server
        self._trace.use_server(self.server, self._request.model)
        if self._request.tools and prepare.emulates_tools(self.server.info):
            self._repairs.add("tools_emulated")

    def _body(self, server: Server | None = None) -> Json:
        server = server or self.server
        return prepare.build_body(
            server.adapter, server.info, self._request, insist=self._insisting
        )

    def _exchange(self) -> HttpReply:
        server, budget = self.server, self._target.request.reasoning_budget
        native = server.adapter.enforces_budget and "budget" not in server.info.refused
        if budget and native and self._request.reasoning_budget:
            # Some builds ignore the field, so count too, with room for the server to act first.
            budget += budget // 8 + 8
        decoder = new_decoder(server.info, self._request)
        return HttpReply(self._io, self._target.client_settings, server, decoder, budget)

    async def _take_slot(self) -> Limiter | None:
        if (slots := self._target.max_concurrency) is None:
            return None
        limiter = limiter_for(str(self.server.address), slots)
        try:
            await limiter.acquire(self._io, self._target.client_settings.first_token_timeout)
        except TimeoutError:
            advice = "Raise max_concurrency or first_token_timeout, and close unread streams."
            raise Failure("timeout", "timed out waiting for a free slot", advice=advice) from None
        return limiter

    async def _check_window(self, reply: Reply, body_size: int) -> None:
        if self.server.info.loaded is False and self.server.info.may_truncate:
            # This request has loaded the model, so now the server can tell its window.
            self._target.tracker.expire()
            with contextlib.suppress(Failure):
                await self._locate()
        checks.refuse_cut_prompt(self.server.info, self._request, body_size, reply)

    async def _recover(self, failure: Failure, body: Json | None, *, resendable: bool) -> None:
        """Return if there is to be another request; otherwise raise the failure."""
        self._target.tracker.learn_from(failure)
        info = self.server.info
        if body and resendable and (feature := self._avoidable(failure, body)):
            self._refused |= {feature}
            self._repairs.add(f"{feature}_refused")
            self._trace.event("adapt", feature=feature)
            return
        if failure.retryable and resendable and (pause := self._spend_retry(failure)) is not None:
            self._trace.event("retry", reason=failure.kind, pause=pause)
            await self._io.sleep(pause)
            return
        if failure.kind == "model_not_found" and failure.status and info.rivals:
            failure.detail += f"; {missing_model(info.id, info.rivals).detail}"
        if failure.kind == "overflow" and failure.status and info.window and not failure.window:
            failure.cause += f" of {info.window} tokens"
        raise failure

    def _avoidable(self, failure: Failure, body: Json) -> Feature | None:
        """Return a refused feature, provided that doing without it changes the request."""
        for feature in self.server.adapter.refused_features(failure):
            if self._body(_refusing(self.server, {feature})) != body:
                return feature
        return None

    def _spend_retry(self, failure: Failure) -> float | None:
        if self._retries is None:
            self._retries = Retries(self._target.max_retries)
        return self._retries.spend(failure)

    def _asks_again(self, reply: Reply, over_budget: bool, *, resendable: bool) -> bool:
        """Judge a whole reply. If another request could do better, set it up."""
        request = self._request
        spent = len(self._earlier) == self._max_reasks
        if request.reasoning is not False and not spent:
            wasted = checks.only_thought(reply) and not over_budget
            if over_budget or (wasted and self._may_retry()):
                self._request = replace(request, reasoning=False, reasoning_budget=None)
                return self._reask("reasoning_over_budget" if over_budget else "reasoning_only")
        if checks.misses_tool_choice(request, reply):
            cut = reply.finish_reason == "length"
            if self._insisting or spent or cut or not resendable or not self._may_retry():
                cause = "the model did not make the call that tool_choice demands"
                advice = "" if cut else "Use a model trained to call tools, or tool_choice='auto'."
                raise Failure("unanswered", cause, advice=advice)
            self._insisting = True
            return self._reask("tool_choice_missed")
        if not (self._insisting or spent) and checks.misses_output(request, reply):
            self._insisting = True
            return self._reask("output_format_missed")
        return False

    def _may_retry(self) -> bool:
        return self._spend_retry(Failure("unanswered", "there was no answer")) is not None

    def _reask(self, reason: str) -> bool:
        self._repairs.add(f"asked_again_{reason}")
        self._trace.event("reask", reason=reason)
        return True


class _Gate:
    """Holds back an answer that may yet have to be asked for again, until a wanted call starts."""

    def __init__(self, request: ChatRequest, *, continues: bool) -> None:
        self._request = request
        self._open = request.tool_choice != "required" and not checks.answers_beside_tools(request)
        self._break = REASONING_BREAK if continues else ""
        self.held: list[Delta] = []
        self.passed = False
        self.answer_passed = False

    def admit(self, deltas: list[Delta]) -> list[Delta]:
        released: list[Delta] = []
        for delta in deltas:
            if isinstance(delta, ReasoningDelta):
                released.append(ReasoningDelta(self._break + delta.text) if self._break else delta)
                self._break = ""
                continue
            self.held.append(delta)
            if self._open or self._is_wanted(delta):
                released += self.held
                self.held, self._open, self.answer_passed = [], True, True
        self.passed = self.passed or bool(released)
        return released

    def _is_wanted(self, delta: Delta) -> bool:
        name = delta.name if isinstance(delta, CallDelta) else None
        return name is not None and any(tool.name == name for tool in self._request.tools)


def _reasoning_in(deltas: list[Delta]) -> list[Delta]:
    return [delta for delta in deltas if isinstance(delta, ReasoningDelta)]


def _refusing(server: Server, features: Set[Feature]) -> Server:
    return replace(server, info=replace(server.info, refused=server.info.refused | features))
