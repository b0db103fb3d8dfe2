"""What all our spans share: their tracer, who is calling, and how a failure is written."""

import os
from functools import lru_cache
from typing import Any

from opentelemetry import trace

from gateway_model.errors import GatewayError
from gateway_model.lanes.identity import Caller
from gateway_model.telemetry import names

Attributes = dict[str, Any]

_NO_TRACING = (trace.ProxyTracerProvider, trace.NoOpTracerProvider)


def is_tracing() -> bool:
    """Whether an SDK for traces has been set up."""
    return type(trace.get_tracer_provider()) not in _NO_TRACING


def tracer() -> trace.Tracer:
    return _tracer_of(trace.get_tracer_provider())


@lru_cache(maxsize=1)
def _tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer(names.SCOPE)


def captures_content() -> bool:
    """Whether the user has opted in to prompts and answers on spans."""
    mode = os.environ.get(names.CAPTURE_VARIABLE, "")
    return mode.strip().upper() in ("SPAN_ONLY", "SPAN_AND_EVENT")


def known(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def describe_caller(caller: Caller) -> Attributes:
    return known(
        {
            names.AGENT: caller.lane.agent if caller.task else None,
            names.LANE: caller.lane.id,
            names.LANE_PARENT: caller.lane.parent,
            names.SOURCE: caller.source,
            names.CONVERSATION: caller.conversation_id,
        }
    )


def mark_failure(span: trace.Span, error: BaseException) -> None:
    """Write an error on a span. A caller who cancels or walks away has met no error.

    The exception is not recorded: its text and its causes may quote a prompt or hold a key.
    """
    if not isinstance(error, Exception):
        span.set_attribute(names.STOPPED, "cancelled")
        return
    description = type(error).__name__
    if isinstance(error, GatewayError):
        description = str(error) if captures_content() else error.summary or description
    mark_error(span, type(error).__name__, description)


def mark_error(span: trace.Span, error_type: str, description: str | None = None) -> None:
    span.set_attribute(names.ERROR_TYPE, error_type)
    span.set_status(trace.StatusCode.ERROR, description)
