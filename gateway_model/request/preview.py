"""What a call would send, and what the model would read, without generating anything."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gateway_model.request.draft import Draft
from gateway_model.request.failover import to_user_error
from gateway_model.request.plan import Plan
from gateway_model.server.discovery import Prober
from gateway_model.server.target import Target
from gateway_model.transport.io import Io
from gateway_providers.failures import Failure
from gateway_providers.request import Json

_HIDDEN = "***"
_SECRET_FIELD = re.compile(r"(^|[_-])(api_?key|key|secret|password|token|authorization)$", re.I)


@dataclass(frozen=True, slots=True)
class Preview:
    """A call's first request, with `***` for each secret."""

    url: str
    """Without the credentials or query of `base_url`."""
    headers: dict[str, str]
    body: Json
    prompt: str | None
    """As the server's chat template renders it. None if the server cannot show that."""


async def preview(io: Io, plan: Plan) -> Preview:
    """Return the preview of a plan. Raises `GatewayError` where the call would."""
    target = plan.stand_in or plan.targets[0]
    try:
        return await _preview(io, plan, target)
    except Failure as failure:
        error = to_user_error(failure, target)
    raise error


async def _preview(io: Io, plan: Plan, target: Target) -> Preview:
    settings, request = target.client_settings, target.request
    server = await target.tracker.ready(io, settings, request.extra_body)
    body = Draft(plan, server, target.tracker.experience, request).body()
    own_headers = settings.credentials(server.address, _HIDDEN if settings.api_key else None)
    prober = Prober(io, settings, server.address, patient=True)
    return Preview(
        server.address.url(server.adapter.chat_route).partition("?")[0],
        plan.affinity(target) | dict.fromkeys(own_headers, _HIDDEN),
        _without_secrets(body, request.extra_body),
        await prober.run(server.adapter.render_prompt(body)),
    )


def _without_secrets(body: Json, extra: Mapping[str, Any]) -> Json:
    """Hide the fields from `extra_body` that are named like secrets: some gateways take keys so."""
    shown = dict(body)
    for name in extra.keys() & body.keys():
        if isinstance(extra[name], Mapping) and isinstance(body[name], dict):
            shown[name] = _without_secrets(body[name], extra[name])
        elif _SECRET_FIELD.search(name):
            shown[name] = _HIDDEN
    return shown
