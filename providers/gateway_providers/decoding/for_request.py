"""Sets a decoder up for what a request asked, and what is known of the model."""

from gateway_providers.decoding.decoder import Decoder
from gateway_providers.decoding.expectations import Expectations
from gateway_providers.json_values import dig
from gateway_providers.model_info import ModelInfo
from gateway_providers.request import ChatRequest


def new_decoder(
    info: ModelInfo, request: ChatRequest, *, opens_reasoning: bool | None = None, live: bool = True
) -> Decoder:
    """Return a decoder for a request.

    `opens_reasoning` is what earlier replies have shown. `live` is False if the deltas are
    not passed on.
    """
    family, thinks = info.family, _thinks(info, request)
    if opens_reasoning is None:
        opens_reasoning = _opens_reasoning(info, thinks)
    expected = Expectations(
        live=live,
        calls_allowed=request.tool_choice != "none",
        call_required=request.tool_choice == "required",
        parallel_calls=request.parallel_tool_calls is not False,
        duplicate_calls=request.allow_duplicate_calls,
        json_answer=request.output is not None and request.tool_choice != "required",
        used_ids={call.id for turn in request.turns for call in turn.calls},
        last_message=request.turns[-1].text if request.turns else "",
        max_tokens=request.sampling.get("max_tokens"),
        window=info.window,
        opens_reasoning=opens_reasoning,
        follows_reasoning=thinks is False or bool(info.thinking),
        writes_channels=family.writes_channels,
        answer_tag=family.answer_tag,
        is_gemma=None if family.name == "other" else family.name.startswith("gemma"),
    )
    return Decoder(request.tools, expected)


def _thinks(info: ModelInfo, request: ChatRequest) -> bool | None:
    """Tell whether thinking is switched on, by the request or else by the server."""
    switch = dig(request.extra_body, "chat_template_kwargs", info.family.thinking_switch)
    if isinstance(switch, bool):
        return switch
    return info.thinks_by_default if request.reasoning is None else bool(request.reasoning)


def _opens_reasoning(info: ModelInfo, thinks: bool | None) -> bool:
    family = info.family
    if info.thinking is False or (thinks is False and not family.always_reasons):
        return False
    return family.opens_reasoning or (family.opens_on_request and bool(thinks))
