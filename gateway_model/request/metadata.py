"""A message's `response_metadata`, in one shape for every server."""

from time import monotonic
from typing import Any

from gateway_model.identity import PROVIDER
from gateway_model.lanes.identity import Caller
from gateway_model.request.attempts import Answered

_NORMALIZED_FINISH = {"tool_calls": "tool_call"}


def describe(answered: Answered, caller: Caller, started: float) -> dict[str, Any]:
    """Describe the answer to a call that began at `started`. What is unknown is left out."""
    reply, server = answered.reply, answered.server
    optional = {
        "server_finish_reason": reply.server_finish_reason,
        "server_model": reply.model,
        "response_id": reply.response_id,
        "request_id": answered.request_id,
        "time_to_first_token": answered.first_token_at and answered.first_token_at - started,
        "durations": answered.durations,
        "timings": reply.timings,
        "estimated_usage": list(reply.estimated),
        "logprobs": reply.logprobs and {"content": reply.logprobs},
        "context_tokens": answered.window_used,
        "prompt_undercounted": answered.undercounted,
        "generations": answered.generations > 1 and answered.generations,
        "source": caller.source,
        "invalid_tool_calls": {
            call.id: {"error": call.error, "arguments": call.raw}
            for call in reply.calls
            if call.arguments is None
        },
    }
    finish_reason = reply.finish_reason
    return {
        "model_provider": PROVIDER,
        "model_name": answered.model,
        "server": server.adapter.name,
        "base_url": str(server.address),
        "finish_reason": finish_reason,
        "normalized_finish_reason": _NORMALIZED_FINISH.get(finish_reason, finish_reason),
        "latency": monotonic() - started,
        "repairs": list(reply.repairs),
        "lane": caller.lane.as_metadata(),
        **{name: value for name, value in optional.items() if value},
    }
