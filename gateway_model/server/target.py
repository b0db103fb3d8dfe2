"""A request, paired with the server that is to answer it."""

from dataclasses import dataclass

from gateway_model.server.tracker import ServerTracker
from gateway_model.transport.client_settings import ClientSettings
from gateway_providers.request import ChatRequest


@dataclass(slots=True)
class Target:
    """A request, and one server's settings for it."""

    request: ChatRequest
    tracker: ServerTracker
    client_settings: ClientSettings
    max_retries: int
    max_concurrency: int | None
    affinity_header: str | None
