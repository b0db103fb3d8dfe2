"""From what the caller asked for to what this server and this model can be asked.

Each step takes a request and returns one that leaves less for the server to get wrong.
"""

from dataclasses import replace

from gateway_providers import schemas
from gateway_providers.adapters.base import Adapter
from gateway_providers.encoding import emulation, history, images
from gateway_providers.failures import Failure
from gateway_providers.json_codec import merge
from gateway_providers.model_info import ModelInfo
from gateway_providers.request import ChatRequest, Json, Tool


def emulates_tools(info: ModelInfo) -> bool:
    """Tell whether tools go in the prompt because the server or the template has none."""
    return info.tools is False or "tools" in info.refused


def build_body(
    adapter: Adapter, info: ModelInfo, request: ChatRequest, *, insist: bool = False
) -> Json:
    """Return the body of one request.

    `insist` is for the second try, after a reply missed its forced call or its JSON answer. It
    gives up the native tool list, and with it the prefix cache, so that only a grammar is left.
    """
    in_prompt = emulates_tools(info) or (insist and request.tool_choice == "required")
    shaped = _tidy(request, adapter, info)
    if request.tool_choice == "required":
        shaped = _force_call(shaped, adapter, info, in_prompt=in_prompt)
    else:
        shaped = _forbid_calls(shaped, adapter, info, in_prompt=in_prompt)
        shaped = _ask_for_json(shaped, insist=insist)
    if request.reasoning and info.family.thinking_prompt:
        shaped = _ask_to_think(shaped, info.family.thinking_prompt)
    if request.tools or request.output:
        shaped = _open_new_turn(shaped)
    shaped = _write_calls_as_text(shaped, info, in_prompt=in_prompt)
    if in_prompt and shaped.tools:
        shaped = _describe_tools(shaped)
    body = adapter.build_body(_fit_model(shaped, info), info)
    return merge(body, adapter.place_extra(request.extra_body)) if request.extra_body else body


def _tidy(request: ChatRequest, adapter: Adapter, info: ModelInfo) -> ChatRequest:
    """Give the history and the tools the shape that every server needs."""
    shown = images.leave_out_unseen(request.turns, info, fetches=adapter.fetches_images)
    if not (turns := history.tidy(shown)):
        raise Failure("invalid_request", "there is no message to answer", advice="Pass a prompt.")
    return replace(request, turns=turns, tools=[_complete(tool) for tool in request.tools])


def _complete(tool: Tool) -> Tool:
    parameters = schemas.as_object(tool.parameters)
    return tool if parameters is tool.parameters else replace(tool, parameters=parameters)


def _force_call(
    request: ChatRequest, adapter: Adapter, info: ModelInfo, *, in_prompt: bool
) -> ChatRequest:
    """Leave the model nothing to write but a call, keeping the tool list whole if possible."""
    allowed = request.allowed_tools
    ways = adapter.forces_calls_by
    # `required` holds for a whole list, so for a part of one a grammar is the better way.
    prefers_grammar = "grammar" in ways and len(allowed) < len(request.tools)
    obeyed = "tool_choice" in ways and "tool_choice" not in info.refused
    if obeyed and not (prefers_grammar or in_prompt):
        return replace(request, tools=allowed, output=None)
    return replace(
        request,
        turns=history.with_reminder(request.turns, emulation.demand_call(request.tools)),
        tool_choice="auto",
        output=emulation.call_as_output(allowed, several=request.parallel_tool_calls is True),
    )


def _forbid_calls(
    request: ChatRequest, adapter: Adapter, info: ModelInfo, *, in_prompt: bool
) -> ChatRequest:
    """Withdraw the tools where `tool_choice="none"` cannot be left to the server."""
    obeyed = adapter.enforces_tool_choice and "tool_choice" not in info.refused
    if request.tool_choice == "none" and (in_prompt or request.output or not obeyed):
        return replace(request, tools=())
    return request


def _ask_for_json(request: ChatRequest, *, insist: bool) -> ChatRequest:
    """Describe the answer. Its grammar leaves no room for calls, so beside tools it waits."""
    if not request.output:
        return request
    turns = history.with_instruction(request.turns, emulation.describe_output(request.output))
    if request.tools and not insist:
        return replace(request, turns=turns, output=None)
    return replace(request, turns=turns, tools=())


def _ask_to_think(request: ChatRequest, prompt: str) -> ChatRequest:
    """Say in words what the template would have said, had it no system message or tools."""
    if request.turns[0].role != "system" and not request.tools:
        return request
    return replace(request, turns=history.with_instruction(request.turns, prompt))


def _open_new_turn(request: ChatRequest) -> ChatRequest:
    """Some servers would continue a last assistant message, where no call or JSON can start."""
    if request.turns[-1].role != "assistant":
        return request
    return replace(request, turns=history.with_reminder(request.turns, "Continue."))


def _write_calls_as_text(request: ChatRequest, info: ModelInfo, *, in_prompt: bool) -> ChatRequest:
    """Put into the messages whichever earlier calls and results the template would drop."""
    turns = request.turns
    replays = info.family.replays_calls if info.replays_calls is None else info.replays_calls
    if in_prompt or info.shows_results is False:
        turns, replays = emulation.results_as_text(turns), False
    if replays and info.replays_calls_beside_text is not False:
        return request
    turns = [t if replays and not t.text else emulation.with_calls_as_text(t) for t in turns]
    return replace(request, turns=turns)


def _describe_tools(request: ChatRequest) -> ChatRequest:
    """Move the tool list into the system message."""
    turns = history.with_instruction(request.turns, emulation.describe_tools(request.tools))
    return replace(request, turns=turns, tools=())


def _fit_model(request: ChatRequest, info: ModelInfo) -> ChatRequest:
    """Apply the family's rules, and ask no thinking of a model that has none."""
    family = info.family
    replay = request.replay_reasoning or (request.tools and family.replay_with_tools)
    if "replayed_reasoning" in info.refused:
        replay = "none"
    request = replace(
        request, turns=history.fit_family(request.turns, family, replay or family.replay)
    )
    if info.thinking is not False:
        return request
    # Switching off stays: a model that was said not to think may do so all the same.
    switch = False if request.reasoning is False else None
    return replace(request, reasoning=switch, reasoning_budget=None)
