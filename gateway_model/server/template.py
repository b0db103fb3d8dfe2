"""What a model's chat template drops, checked once for each template."""

import logging
from collections.abc import Mapping
from typing import Any

from gateway_model.server.discovery import Prober
from gateway_providers.adapters.base import Adapter
from gateway_providers.failures import Failure
from gateway_providers.model_info import ModelInfo, PromptPart
from gateway_providers.template_check import allow_for, find_dropped

_log = logging.getLogger(__name__)


class TemplateRecord:
    """The outcome of the last check."""

    def __init__(self) -> None:
        self._template_id: str | None = None
        self._dropped: frozenset[PromptPart] | None = None

    async def check(
        self, prober: Prober, adapter: Adapter, info: ModelInfo, extra_body: Mapping[str, Any]
    ) -> None:
        """Have the server render a test conversation, unless this template is known."""
        if info.template_id is None or (info.template_id and info.template_id == self._template_id):
            return
        try:
            dropped = await prober.run(find_dropped(adapter, info, extra_body))
        except Failure as failure:
            # The server may refuse only the test conversation, so the call gets its own try.
            if failure.status is None:
                raise
            return
        if prober.unresponsive:
            return
        if dropped and dropped != self._dropped:
            _log.warning("The template of %r drops: %s", info.id, ", ".join(sorted(dropped)))
        self._template_id, self._dropped = info.template_id, dropped

    def applied_to(self, info: ModelInfo) -> ModelInfo:
        """Return the facts under which requests make up for what the template drops."""
        if self._dropped is None or info.template_id != self._template_id:
            return info
        return allow_for(info, self._dropped)
