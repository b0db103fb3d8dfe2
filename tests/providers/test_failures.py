import json

import pytest

from gateway_providers.failures import read_failure

OVERFLOWS = [
    ("prompt is longer than the context length currently available", None),
    ("the input length exceeds the context length", None),
    ("input (9000 tokens) exceeds the model's maximum context length (8192 tokens)", 8192),
    ('{"error":{"type":"exceed_context_size_error","n_prompt_tokens":5000,"n_ctx":4096}}', 4096),
    ("This model's maximum context length is 2048 tokens. However, your prompt contains", 2048),
    ("The decoder prompt (length 9000) is longer than the maximum model length of 8192.", 8192),
    ("max_tokens=5000 cannot be greater than max_model_len=2048.", 2048),
    ("request (9120 tokens) exceeds the available context size (8192 tokens)", 8192),
    (
        "Trying to keep the first 6000 tokens. It is loaded with context length of only 4096",
        4096,
    ),
    (
        "The number of tokens to keep from the initial prompt is greater than the context length",
        None,
    ),
    ("Cannot truncate prompt with n_keep (5000) >= n_ctx (4096)", 4096),
    ("Input length (70210 tokens) exceeds the maximum allowed length (65530 tokens).", None),
    ("The input (9000 tokens) is longer than the model's context length (8192 tokens).", 8192),
    ("litellm.ContextWindowExceededError: too many", None),
    ("Input validation error: `inputs` must have less than 1024 tokens. Given: 1168", 1024),
    ("`inputs` tokens + `max_new_tokens` must be <= 2048. Given: 3474 `inputs` tokens", 2048),
    ("CONTEXT_LENGTH_EXCEEDED", None),
]


@pytest.mark.parametrize("status", [200, 400, 500])
@pytest.mark.parametrize(("message", "window"), OVERFLOWS)
def test_every_overflow_wording_in_every_envelope(message, window, status):
    for body in ({"error": message}, {"error": {"message": message}}, {"message": message}):
        failure = read_failure(status, json.dumps(body))
        assert (failure.kind, failure.window, failure.retryable) == ("overflow", window, False)


@pytest.mark.parametrize(
    ("status", "error", "kind", "retryable"),
    [
        (404, "model 'x' not found", "model_not_found", False),
        (400, {"code": "model_not_found", "message": "No."}, "model_not_found", False),
        (404, "Not Found", "bad_reply", False),
        (401, "Unauthorized", "auth", False),
        (503, "Loading model", "loading", True),
        (500, "error loading model: unable to allocate CUDA0 buffer", "server", True),
        (500, "model runner has unexpectedly stopped: libcuda not found", "server", True),
        (400, "Invalid schema for model Foo: $ref '#/x' not found", "invalid_request", False),
        (404, "The model `my model` does not exist.", "model_not_found", False),
        (400, "model name=x is not found", "model_not_found", False),
        (400, "Tool name exceeds maximum allowed length of 64", "invalid_request", False),
        (500, "Conversation roles must alternate user/assistant", "invalid_request", False),
        (500, "invalid JSON schema in format", "invalid_request", False),
        (503, "server busy, please try again", "server", True),
        (429, "Rate limit reached: the prompt is too long for this minute", "rate_limit", True),
        (500, "Context size has been exceeded.", "server", True),
        (500, "Failed to parse input at pos 5: the maximum context length", "bad_output", True),
        (500, "tools param requires --jinja flag", "invalid_request", False),
        (400, "Context size has been exceeded.", "server", True),
        (404, "Only 'text' content type is supported.", "invalid_request", False),
        (404, "404 Client Error. Repository Not Found for url", "model_not_found", False),
        (404, "Invalid URL (POST /chat/completions)", "bad_reply", False),
        (404, "No route matched", "bad_reply", False),
        (500, "Failed to parse tool call arguments as JSON", "invalid_request", False),
        (400, "tool 'x' not found in tools", "invalid_request", False),
        (200, {"code": 400, "message": "Bad."}, "invalid_request", False),
    ],
)
def test_kinds(status, error, kind, retryable):
    failure = read_failure(status, json.dumps({"error": error}))
    assert (failure.kind, failure.retryable) == (kind, retryable)


@pytest.mark.parametrize("status", [200, 500])
@pytest.mark.parametrize(
    "said",
    [
        "tool 'bash' not found",
        "failed to parse XML: EOF",
        "incomplete GLM tool call: missing </arg_value>",
        "empty function name",
        "invalid tool call: no opening parenthesis",
        "invalid function call format",
        "failed to parse Laguna JSON tool call: EOF",
        "expected element type <function> but have <parameter>",
        "expected 'call:' prefix",
    ],
)
def test_ollamas_parser_errors_are_the_models_fault(status, said):
    assert read_failure(status, json.dumps({"error": said})).kind == "bad_output"
