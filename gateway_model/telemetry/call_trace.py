"""What a model call tells whoever observes it."""

from collections.abc import Mapping

from gateway_model.server.discovery import Server
from gateway_providers.reply import Reply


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
