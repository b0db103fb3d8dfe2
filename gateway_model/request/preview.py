"""What a call would send, and what the model would read, without generating anything."""

from dataclasses import dataclass, replace

from gateway_model.request.draft import Draft
from gateway_model.request.failover import to_user_error
from gateway_model.request.plan import Plan
from gateway_model.request.secret_fields import HIDDEN, without_secrets
from gateway_model.server.discovery import Prober
from gateway_model.server.target import Target
from gateway_model.transport.io import Io
from gateway_providers.failures import Failure
from gateway_providers.request import Json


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
    draft = Draft(plan, server, target.tracker.experience, request)
    shown = replace(draft, asked=replace(request, extra_body=without_secrets(request.extra_body)))
    own_headers = settings.credentials(server.address, HIDDEN if settings.api_key else None)
    prober = Prober(io, settings, server.address, patient=True)
    return Preview(
        server.address.url(server.adapter.chat_route).partition("?")[0],
        plan.affinity(target) | dict.fromkeys(own_headers, HIDDEN),
        shown.body(),
        await prober.run(server.adapter.render_prompt(draft.body())),
    )
