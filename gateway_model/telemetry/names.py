"""Every name that we emit.

`gen_ai.*` follows semantic-conventions-genai 0.1.0, where none is stable yet. The constants of
opentelemetry-semantic-conventions are older, so they are not used. `gateway.*` is our own.
"""

SCOPE = "gateway_model"
CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

# Operations, which also begin the names of spans
CHAT = "chat"
INVOKE_AGENT = "invoke_agent"
EXECUTE_TOOL = "execute_tool"

# Attributes
OPERATION = "gen_ai.operation.name"
PROVIDER = "gen_ai.provider.name"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
ERROR_TYPE = "error.type"
CONVERSATION = "gen_ai.conversation.id"
AGENT = "gen_ai.agent.name"
TOOL = "gen_ai.tool.name"
TOOL_TYPE = "gen_ai.tool.type"
TOOL_CALL_ID = "gen_ai.tool.call.id"
REQUEST_MODEL = "gen_ai.request.model"
STREAM = "gen_ai.request.stream"
REASONING_LEVEL = "gen_ai.request.reasoning.level"
OUTPUT_TYPE = "gen_ai.output.type"
RESPONSE_ID = "gen_ai.response.id"
RESPONSE_MODEL = "gen_ai.response.model"
FINISH_REASONS = "gen_ai.response.finish_reasons"
FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
TOKEN_MODALITY = "gen_ai.token.modality"
SAMPLING = {
    "max_tokens": "gen_ai.request.max_tokens",
    "temperature": "gen_ai.request.temperature",
    "top_p": "gen_ai.request.top_p",
    "top_k": "gen_ai.request.top_k",
    "seed": "gen_ai.request.seed",
    "stop": "gen_ai.request.stop_sequences",
    "frequency_penalty": "gen_ai.request.frequency_penalty",
    "presence_penalty": "gen_ai.request.presence_penalty",
    "min_p": "gateway.request.min_p",
    "repeat_penalty": "gateway.request.repeat_penalty",
}
USAGE = {
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "cached_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
}
LANE = "gateway.lane.id"
LANE_PARENT = "gateway.lane.parent"
SOURCE = "gateway.call.source"
PROFILE_KEY = "gateway.profile.key"
REASONING = "gateway.request.reasoning"
REASONING_BUDGET = "gateway.request.reasoning_budget"
ESTIMATED = "gateway.usage.estimated"
WINDOW = "gateway.window.size"
WINDOW_FILL = "gateway.window.fill"
STOPPED = "gateway.stopped"
DURATION_PREFIX = "gateway.duration."  # then `queue`, `load`, `prompt` or `generation`; in seconds

# Attributes that hold content, recorded only on the opt-in
INPUT_MESSAGES = "gen_ai.input.messages"
OUTPUT_MESSAGES = "gen_ai.output.messages"
TOOL_DEFINITIONS = "gen_ai.tool.definitions"
TOOL_ARGUMENTS = "gen_ai.tool.call.arguments"
TOOL_RESULT = "gen_ai.tool.call.result"

# Span events: `retry`, `reask`, `adapt`, `failover` and `repair`, behind this prefix
EVENT_PREFIX = "gateway."

# Metrics
DURATION_METRIC = "gen_ai.client.inference.duration"
FIRST_CHUNK_METRIC = "gen_ai.client.inference.time_to_first_chunk"
TOKEN_HISTOGRAMS = {
    "input_tokens": "gen_ai.client.inference.operation.input_tokens",
    "output_tokens": "gen_ai.client.inference.operation.output_tokens",
}
TOKEN_COUNTERS = {
    "input_tokens": "gen_ai.client.inference.usage.input_tokens",
    "output_tokens": "gen_ai.client.inference.usage.output_tokens",
    "cached_tokens": "gen_ai.client.inference.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.client.inference.usage.reasoning.output_tokens",
}
