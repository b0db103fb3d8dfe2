"""From what the caller asked for to what this server and this model can be asked."""

from dataclasses import replace

from gateway_providers.adapters.base import Adapter, ModelInfo
from gateway_providers.encoding import emulation, history
from gateway_providers.failures import Failure
from gateway_providers.request import ChatRequest, Json


def emulates_tools(info: ModelInfo) -> bool:
    """Tell whether tools go in the prompt because the server or the template has none."""
    return info.tools is False or "tools" in info.refused


def build_body(
    adapter: Adapter, info: ModelInfo, request: ChatRequest, *, insist: bool = False
) -> Json:
    """Return the body of one request.

    A grammar leaves no room for native calls, so a JSON answer beside tools, and a forced call on
    a server that cannot force one, are at first only asked for in words. `insist` is the second
    try, which uses the grammar.
    """
    _refuse_unseen_image(request, info)
    turns = history.tidy(request.turns, vision=info.vision is not False)
    if not turns:
        raise Failure("invalid_request", "there is no message to answer", advice="Pass a prompt.")
    tools, choice, output = request.tools, request.tool_choice, request.output
    emulated = emulates_tools(info)
    native_choice = adapter.enforces_tool_choice and "tool_choice" not in info.refused
    reminder = ""

    if choice == "none" and (emulated or output or not native_choice):
        tools = ()
    if output and choice != "required":
        turns = history.with_instruction(turns, emulation.describe_output(output))
    if tools and choice == "required":
        output = emulation.call_as_output(tools) if insist else None
        emulated = emulated or insist
        if emulated or not native_choice:
            reminder = emulation.demand_call(tools)
    elif tools and output:
        tools, output = ((), output) if insist else (tools, None)
    if emulated:
        turns = emulation.calls_as_text(turns)
        if tools:
            turns = history.with_instruction(turns, emulation.describe_tools(tools))
        tools = ()
    if turns[-1].role == "assistant" and (request.tools or output):
        # Some servers would continue that message, where no call or JSON can start.
        reminder = reminder or "Continue."
    if reminder:
        turns = history.with_reminder(turns, reminder)

    family = info.family
    replay = request.replay_reasoning or (tools and family.replay_with_tools) or family.replay
    can_think = info.thinking is not False
    shaped = replace(
        request,
        turns=history.fit_family(
            turns, family, "none" if "replayed_reasoning" in info.refused else replay
        ),
        tools=tools,
        tool_choice=choice if native_choice else "auto",
        output=output,
        # Switching off stays: a model that was said not to think may do so all the same.
        reasoning=request.reasoning if can_think or request.reasoning is False else None,
        reasoning_budget=request.reasoning_budget if can_think else None,
    )
    body = adapter.build_body(shaped, info)
    return _merge(body, dict(request.extra_body)) if request.extra_body else body


def _refuse_unseen_image(request: ChatRequest, info: ModelInfo) -> None:
    """An older image can be left out, but an answer about the one just sent would be invented."""
    last = request.turns[-1] if request.turns else None
    if info.vision is False and last and last.role == "user" and last.parts:
        raise Failure(
            "invalid_request",
            "the message holds an image, and this model reads only text",
            advice='Use a vision model, or pass capabilities={"vision": True} if this is one.',
        )


def _merge(body: Json, extra: Json) -> Json:
    """Merge objects key by key, so that one extra option does not drop ours."""
    merged = dict(body)
    for key, value in extra.items():
        nested = isinstance(value, dict) and isinstance(body.get(key), dict)
        merged[key] = _merge(body[key], value) if nested else value
    return merged
