"""OpenTelemetry spans and metrics for model calls, and for the agents and tools around them.

Whether an SDK is set up is asked on each call, so one may arrive at any time. Until then a call
is not observed, and the one callback handler that LangChain is given ignores every event.
"""

from contextvars import ContextVar

from langchain_core.tracers.context import register_configure_hook
from opentelemetry import metrics, trace

from gateway_model import _private
from gateway_model.lanes.identity import Caller
from gateway_model.lanes.relay import relay_on_servers
from gateway_model.server.discovery import Server
from gateway_model.telemetry.call_trace import CallTrace
from gateway_model.telemetry.spans import is_tracing
from gateway_model.telemetry.tree import TREE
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


register_configure_hook(ContextVar("gateway_span_tree", default=TREE), inheritable=True)
relay_on_servers()
