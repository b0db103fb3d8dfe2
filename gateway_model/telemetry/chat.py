"""The span and metrics of one logical call.

The span is never made current: a stream would leak it to its reader between chunks.
"""

from collections.abc import Mapping
from time import monotonic

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from gateway_model.lanes.identity import Caller
from gateway_model.server.discovery import Server
from gateway_model.telemetry import content, names, spans
from gateway_model.telemetry.call_trace import CallTrace
from gateway_model.telemetry.meters import meters
from gateway_model.telemetry.tree import TREE
from gateway_providers.reply import Reply
from gateway_providers.request import ChatRequest

# Not the global propagator, which would also hand the caller's baggage to the server.
_PROPAGATOR = TraceContextTextMapPropagator()
_FINISH_REASONS = {"tool_calls": "tool_call"}


class ChatTrace(CallTrace):
    def __init__(
        self, request: ChatRequest, caller: Caller, server: Server, profile_key: str
    ) -> None:
        self._started = monotonic()
        self._streamed = request.stream
        self._server = server
        self._labels = _labels(server, request.model)
        parent = TREE.parent_of_call(caller)
        self._span = spans.tracer().start_span(
            f"{names.CHAT} {request.model}",
            trace.set_span_in_context(parent),
            trace.SpanKind.CLIENT,
            {**self._labels, **spans.describe_caller(caller), names.PROFILE_KEY: profile_key},
        )
        # Without an SDK, the API hands back the parent itself, which is not ours to end.
        self._context = trace.set_span_in_context(self._span)
        if self._span is parent:
            self._span = trace.INVALID_SPAN
        self._with_content = self._span.is_recording() and spans.captures_content()
        self._span.set_attributes(_settings(request))
        if self._with_content:
            self._span.set_attributes(content.describe_input(request))

    def headers(self) -> Mapping[str, str]:
        headers: dict[str, str] = {}
        _PROPAGATOR.inject(headers, self._context)
        return headers

    def use_server(self, server: Server, model: str) -> None:
        self._server = server
        if (labels := _labels(server, model)) != self._labels:
            self._labels = labels
            self._span.update_name(f"{names.CHAT} {model}")
            self._span.set_attributes(labels)

    def event(self, name: str, **attributes: str | int | float) -> None:
        self._span.add_event(names.EVENT_PREFIX + name, attributes)

    def succeed(
        self,
        reply: Reply,
        *,
        first_token: float | None,
        window_used: int,
        durations: Mapping[str, float],
    ) -> None:
        first_chunk = first_token if self._streamed else None
        if self._span.is_recording():
            self._describe(reply, first_chunk, window_used)
            for phase, seconds in durations.items():
                self._span.set_attribute(names.DURATION_PREFIX + phase, seconds)
        self._end(self._labels)
        meters().record_usage(reply.usage, self._labels, self._context)
        if first_chunk is not None:
            meters().first_chunk.record(first_chunk, self._labels, self._context)

    def fail(self, error: BaseException) -> None:
        failed = isinstance(error, Exception)
        spans.mark_failure(self._span, error)
        self._span.set_attribute(names.FINISH_REASONS, ["error" if failed else "interrupted"])
        self._end(
            {**self._labels, names.ERROR_TYPE: type(error).__name__} if failed else self._labels
        )

    def _describe(self, reply: Reply, first_chunk: float | None, window_used: int) -> None:
        finish_reason = _FINISH_REASONS.get(reply.finish_reason, reply.finish_reason)
        window = self._server.info.window
        described = {
            names.RESPONSE_ID: reply.response_id,
            names.RESPONSE_MODEL: reply.model,
            names.FINISH_REASONS: [finish_reason],
            names.FIRST_CHUNK: first_chunk,
            names.ESTIMATED: list(reply.estimated) or None,
            names.WINDOW: window,
            names.WINDOW_FILL: window_used / window if window else None,
            **{name: getattr(reply.usage, count) for count, name in names.USAGE.items()},
        }
        self._span.set_attributes(spans.known(described))
        for repair in reply.repairs:
            self.event("repair", repair=repair)
        if self._with_content:
            self._span.set_attributes(content.describe_output(reply, finish_reason))

    def _end(self, labels: spans.Attributes) -> None:
        meters().duration.record(monotonic() - self._started, labels, self._context)
        self._span.end()


def _labels(server: Server, model: str) -> spans.Attributes:
    return {
        names.OPERATION: names.CHAT,
        names.PROVIDER: server.adapter.name,
        names.REQUEST_MODEL: model,
        names.SERVER_ADDRESS: server.address.host,
        names.SERVER_PORT: server.address.port,
    }


def _settings(request: ChatRequest) -> spans.Attributes:
    reasoning = request.reasoning
    return spans.known(
        {
            **{name: request.sampling.get(setting) for setting, name in names.SAMPLING.items()},
            names.STREAM: request.stream or None,
            names.OUTPUT_TYPE: "json" if request.output else None,
            names.REASONING: None if reasoning is None else bool(reasoning),
            names.REASONING_LEVEL: reasoning if isinstance(reasoning, str) else None,
            names.REASONING_BUDGET: request.reasoning_budget,
        }
    )
