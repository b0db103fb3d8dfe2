"""OpenTelemetry spans and metrics for model calls, and for the agents and tools around them.

Whether an SDK is set up is asked on each call, so one may arrive at any time. Until then a call
is not observed, and the one callback handler that LangChain is given ignores every event.
"""

from collections.abc import Mapping
from contextvars import ContextVar

from langchain_core.tracers.context import register_configure_hook
from opentelemetry import metrics, trace

from gateway_model import _private
from gateway_model.lanes.identity import Caller
from gateway_model.lanes.relay import relay_on_servers
from gateway_model.server.discovery import Server
from gateway_model.telemetry.spans import is_tracing
from gateway_model.telemetry.tree import TREE
from gateway_providers.reply import Reply
from gateway_providers.request import ChatRequest


class CallTrace:
    """Observes one logical call. This base observes nothing, for when no SDK is set up."""

    def headers(self) -> Mapping[str, str]:
        """Return the headers that carry the trace to the server."""
        return {}

    def use_server(self, server: Server, model: str) -> None:
        """Note who is being asked. Called before each request."""

    def event(self, name: str, **attributes: str | int | float) -> None:
        """Note a `retry`, `reask`, `adapt` or `failover`."""

    def succeed(
        self,
        reply: Reply,
        *,
        first_token: float | None,
        window_used: int,
        durations: Mapping[str, float],
    ) -> None:
        """End with a reply. `window_used` counts the last request's tokens alone.

        `durations` holds the seconds of those of `queue`, `load`, `prompt` and `generation` that
        are known.
        """

    def fail(self, error: BaseException) -> None:
        """End with an error, a cancellation, or the `GeneratorExit` of an abandoned stream."""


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
