"""mlx-lm's server, for Apple silicon."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gateway_providers.adapters.openai import OpenAICompatibleAdapter
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, Probing


class MlxAdapter(OpenAICompatibleAdapter):
    """`mlx_lm.server`. It loads whichever model a request names."""

    name = "mlx"
    title = "mlx-lm"
    ports = (8080,)

    def recognise(self) -> Probing[bool]:
        # It names itself nowhere, but is alone in listing models without an owner.
        rows = (yield Probe(self.models_route)).rows("data")
        if not rows or any(row.keys() != {"id", "object", "created"} for row in rows):
            return False
        return (yield Probe("/health")).status in (200, 503)

    def describe_loaded(self, info: ModelInfo, extra_body: Mapping[str, Any]) -> Probing[ModelInfo]:
        yield from ()
        # 0.32 ends a reply after 512 tokens unless the request has a cap, and has no "unlimited".
        cap = info.window or self.provisional_window(info)
        return replace(info, default_sampling=(("max_tokens", cap),))
