"""OpenTelemetry spans and metrics for model calls, and for the agents and tools around them.

Whether an SDK is set up is asked on each call, so one may arrive at any time. Until then a call
is not observed, and LangChain is given no callback handler.
"""

from contextvars import ContextVar
from typing import Any, cast

from langchain_core.tracers.context import register_configure_hook
from opentelemetry import metrics, trace

from gateway_model import _private
from gateway_model.lanes.identity import Caller
from gateway_model.lanes.relay import relay_on_servers
from gateway_model.server.discovery import Server
from gateway_model.telemetry.call_trace import CallTrace
from gateway_model.telemetry.spans import is_tracing
from gateway_model.telemetry.tree import TREE, SpanTree
from gateway_providers.request import ChatRequest

__all__ = ["CallTrace", "start_trace"]

_UNOBSERVED = CallTrace()


def start_trace(
    request: ChatRequest, caller: Caller, server: Server, profile_key: str
) -> CallTrace:
    """Start observing a call, under the span that is current."""
    if (
        not is_tracing()
        and _private.is_unset(metrics.get_meter_provider())
        and trace.get_current_span() is trace.INVALID_SPAN
    ):
        return _UNOBSERVED
    from gateway_model.telemetry.chat import ChatTrace

    return ChatTrace(request, caller, server, profile_key)


class _TreeWhenTracing:
    """Stands in for the context variable from which LangChain takes a handler for every run.

    A handler that ignores every event would still cost a tenth of a short call.
    """

    def get(self) -> SpanTree | None:
        return TREE if is_tracing() else None


register_configure_hook(cast("ContextVar[Any]", _TreeWhenTracing()), inheritable=True)
relay_on_servers()
