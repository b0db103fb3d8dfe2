"""Whether a reply is what was asked for, where a server does not see to that itself."""

from pydantic_core import from_json

from gateway_providers.decoding import fits_schema
from gateway_providers.reply import Reply
from gateway_providers.request import ChatRequest


def only_thought(reply: Reply) -> bool:
    """Tell whether thinking took up the whole reply."""
    empty = not reply.calls and not reply.text.strip()
    return empty and bool(reply.reasoning) and reply.finish_reason != "content_filter"


def misses_tool_choice(request: ChatRequest, reply: Reply) -> bool:
    """Tell whether a call was demanded and the reply has none, or one to another tool."""
    if request.tool_choice != "required" or reply.finish_reason == "content_filter":
        return False
    allowed = {tool.name for tool in request.allowed_tools}
    runnable = (call for call in reply.calls if call.arguments is not None)
    return not reply.calls or any(call.name not in allowed for call in runnable)


def answers_beside_tools(request: ChatRequest) -> bool:
    """Tell whether a JSON answer is wanted but, so as to allow calls, cannot be enforced."""
    return bool(request.output and request.tools) and request.tool_choice == "auto"


def misses_output(request: ChatRequest, reply: Reply) -> bool:
    """Tell whether such an answer has come, and is not the JSON that was wanted."""
    answered = reply.finish_reason == "stop" and reply.text.strip()
    if not (request.output and answers_beside_tools(request) and answered):
        return False
    try:
        value = from_json(reply.text)
    except ValueError:
        return True
    return not fits_schema(value, request.output.schema or {"type": "object"})
