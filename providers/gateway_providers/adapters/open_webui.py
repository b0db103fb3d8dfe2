"""Open WebUI, which serves the OpenAI dialect under `/api`."""

from collections.abc import Mapping
from typing import ClassVar

from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.probes import Probe, Probing


class OpenWebUiAdapter(OpenAICompatibleAdapter):
    """Open WebUI, as a gateway to the servers that it is connected to."""

    name = "open-webui"
    title = "Open WebUI"
    chat_route = "/api/chat/completions"
    models_route = "/api/models"
    advice: ClassVar[Mapping[str, str]] = {
        "auth": "Pass an API key from Open WebUI's account settings as api_key.",
    }

    def recognise(self) -> Probing[bool]:
        if "version" not in (yield Probe("/api/version")).body:
            return False
        listing = yield Probe(self.models_route)
        return listing.status in (401, 403) or listing.rows("data") is not None
