"""Sets a decoder up for what a request asked, and what is known of the model."""

from gateway_providers.decoding.decoder import Decoder
from gateway_providers.model_info import ModelInfo
from gateway_providers.request import ChatRequest


def new_decoder(
    info: ModelInfo, request: ChatRequest, *, opens_reasoning: bool | None = None
) -> Decoder:
    """Return a decoder for a request. `opens_reasoning` is what earlier replies have shown."""
    family = info.family
    thinks = info.thinking is not False and (
        request.reasoning is not False or family.always_reasons
    )
    opens = family.opens_reasoning or (family.opens_on_request and bool(request.reasoning))
    return Decoder(
        tools=request.tools,
        calls_allowed=request.tool_choice != "none",
        opens_reasoning=opens and thinks if opens_reasoning is None else opens_reasoning,
        follows_reasoning=request.reasoning is False or bool(info.thinking),
        expects_json=request.output is not None,
        used_ids={call.id for turn in request.turns for call in turn.calls},
        writes_channels=family.writes_channels,
        max_tokens=request.sampling.get("max_tokens"),
        window=info.window,
    )
