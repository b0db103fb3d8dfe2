"""Every server's way of saying no, read into one kind of failure."""

import difflib
import re
from collections.abc import Iterable
from typing import Literal

from pydantic_core import from_json

Kind = Literal[
    "auth",
    "permission",
    "model_not_found",
    "overflow",
    "invalid_request",
    "rate_limit",
    "loading",
    "server",
    "bad_output",
    "bad_reply",
    "limit",
    "connection",
    "timeout",
    "incomplete",
    "unanswered",
]

_RETRYABLE = frozenset[Kind](
    {"rate_limit", "loading", "server", "bad_output", "connection", "timeout", "incomplete"}
)


class Failure(Exception):
    """A request that gave no usable reply.

    `cause` and `advice` are our words. `detail` is the server's, and may echo a prompt or a key.
    """

    def __init__(
        self,
        kind: Kind,
        cause: str,
        *,
        advice: str = "",
        detail: str = "",
        status: int | None = None,
        window: int | None = None,
    ) -> None:
        super().__init__(cause)
        self.kind = kind
        self.cause = cause
        self.advice = advice
        self.detail = detail
        self.status = status
        self.window = window
        self.retry_after: float | None = None
        self.request_id: str | None = None

    @property
    def retryable(self) -> bool:
        """Whether the same request could succeed later."""
        return self.kind in _RETRYABLE


_CAUSES: dict[Kind, str] = {
    "auth": "the server refused the credentials",
    "permission": "the server denied access",
    "model_not_found": "the server does not have this model",
    "overflow": "the request does not fit the context window",
    "invalid_request": "the server refused the request",
    "rate_limit": "the server is limiting the rate of requests",
    "loading": "the server is still loading the model",
    "server": "the server failed",
    "bad_output": "the server could not parse the model's output",
    "bad_reply": "the server has no chat route at this address",
    "timeout": "the server gave up waiting",
}

# Each of Ollama's parsers fails a reply in words of its own, which gateways relay:
# https://github.com/ollama/ollama/issues/13820, https://github.com/ollama/ollama/pull/17250
_OLLAMA_PARSERS = (
    r"tool '.{0,200}' not found"
    r"|(incomplete|invalid|empty) (\w+ )?(tool|function) (call|name)"
    r"|failed to parse (xml|arguments|value for|(\w+ ){1,2}tool call|(\w+ )?function call)"
    r"|expected (element type <|'.{1,5}' (in tool call|prefix))"
)

# llama.cpp's slots share one cache, and every request in it fails when it is full:
# https://github.com/lmstudio-ai/lmstudio-bug-tracker/issues/1757
_SHARED_WINDOW = r"context size has been exceeded"
_WINDOW_WAS_FULL = "the context window, which parallel requests share, was full"
_FILLS_WINDOW = 0.75

# The first match wins, whatever the status. Unparsed output is quoted in its error and could hold
# any of the later phrases, so it comes first.
_WORDINGS: tuple[tuple[Kind, str], ...] = (
    (
        "bad_output",
        r"error parsing tool call|invalid tool call arguments|failed to parse (json|input at)"
        r"|does not match the expected|xml syntax error",
    ),
    (
        "overflow",
        r"(longer than|exceeds?|exceeded|greater than|larger than) (the )?(model'?s )?"
        r"(max(imum)? |available )?(context(?! deadline| cancel)|model length)"
        r"|input length.{0,40}maximum allowed length"
        r"|maximum context length|exceed_context_size|context_length_exceeded"
        r"|contextwindowexceeded|prompt (is )?too long|greater than max_model_len"
        r"|trying to keep the first|tokens to keep from the initial prompt"
        r"|cannot truncate prompt with n_keep|context (the )?overflow"
        r"|`inputs` (tokens \+ `max_new_tokens` must be <=|must have less than)",
    ),
    ("server", _SHARED_WINDOW),
    ("loading", r"(?<!error )loading model|model is (still |currently )?loading"),
    (
        "model_not_found",
        r"model_not_found|no models loaded|invalid model (name|identifier)|repository not found"
        r"|\bmodel:? (\S+ |[\"'`].{1,300}?[\"'`] )?(is |was )?(not found|does not exist)",
    ),
    ("auth", r"invalid_api_key|authentication_error|invalid api key"),
    ("bad_reply", r"unexpected endpoint"),
    (
        "invalid_request",
        r"requires --jinja|image input is not supported|failed to parse tool call arguments"
        r"|jinja exception|error rendering prompt|failed to parse grammar"
        r"|roles must alternate|json schema conversion failed|invalid json schema"
        r"|required for image input|image: unknown format",
    ),
)

_WINDOW = (
    r"(?:n_ctx|max_model_len|maximum context length|maximum model length|context size"
    r"|context length of only|model's context length|`max_new_tokens` must be <="
    r"|`inputs` must have less than)(?: is| of)?[\s=:(\"\\]*(\d{3,9})\b"
)

# A 404 in JSON with none of these words is about the request: mlx-lm 0.32 answers so whenever it
# cannot load the model or apply its template.
_NO_ROUTE = (
    r"^\W*(\w+\W+){0,2}not.?found|\b(route|endpoint|url|handler|404)\b|unknown path|/v1/|/api/"
)

_BY_STATUS: dict[int, Kind] = {
    401: "auth",
    403: "permission",
    404: "bad_reply",
    405: "bad_reply",
    408: "timeout",
    429: "rate_limit",
}

_READ_AT_MOST = 16_384


def missing_model(model: str, names: Iterable[str]) -> Failure:
    """Return the failure for a model that is not among `names`, with the closest ones."""
    wanted = model.lower()

    def closeness(name: str) -> float:
        return difflib.SequenceMatcher(None, wanted, name.lower()).ratio() + (
            wanted in name.lower()
        )

    closest = sorted(names, key=closeness, reverse=True)[:5]
    return Failure(
        "model_not_found",
        "the server does not have this model",
        detail=f"closest names: {', '.join(closest)}" if closest else "it lists no models",
    )


def is_error(payload: object) -> bool:
    """Tell whether a JSON body or stream event reports an error, whatever its status."""
    return isinstance(payload, dict) and (
        bool(payload.get("error")) or payload.get("object") == "error"
    )


def read_failure(status: int, body: bytes | str) -> Failure:
    """Classify an error body. Inside a 200, the status that the body names counts instead."""
    text = body if isinstance(body, str) else body.decode(errors="replace")
    message, labels, code = _unwrap(text)
    if status < 400 and code is not None:
        status = code
    searched = f"{message[:_READ_AT_MOST]} {labels}"
    kind = _kind_by_status(status, text, message)
    if kind == "server" and re.search(_OLLAMA_PARSERS, searched, re.I):
        kind = "bad_output"
    elif kind not in ("auth", "rate_limit"):
        worded = (kind for kind, wording in _WORDINGS if re.search(wording, searched, re.I))
        kind = next(worded, kind)
    window = re.search(_WINDOW, searched, re.I) if kind == "overflow" else None
    failure = Failure(
        kind,
        _CAUSES[kind],
        detail=message,
        status=status,
        window=int(window[1]) if window else None,
    )
    if kind == "server" and re.search(_SHARED_WINDOW, searched, re.I):
        failure.cause = _WINDOW_WAS_FULL
        failure.advice = "Set max_concurrency and max_tokens, or give the model a larger window."
    elif status == 403 and not text.strip():
        # It is then not even recognised: https://github.com/ollama/ollama/issues/3269
        failure.advice = (
            "Ollama answers so when a proxy or tunnel forwards its own Host header: have it send"
            " `Host: localhost`. On another server, check that the key may use this model."
        )
    return failure


def blame_prompt(failure: Failure, share_of_window: float) -> Failure:
    """Turn a full shared window into an overflow, if this prompt alone takes most of it."""
    if failure.cause != _WINDOW_WAS_FULL or share_of_window < _FILLS_WINDOW:
        return failure
    return Failure("overflow", _CAUSES["overflow"], detail=failure.detail, status=failure.status)


def _kind_by_status(status: int, body: str, message: str) -> Kind:
    if status == 404 and message != body and not re.search(_NO_ROUTE, message[:2_000], re.I):
        return "invalid_request"
    return _BY_STATUS.get(status, "invalid_request" if 400 <= status < 500 else "server")


def _unwrap(text: str) -> tuple[str, str, int | None]:
    """Return an error body's message, its other scalar fields, and the status that it names."""
    try:
        payload = from_json(text)
    except ValueError:
        return text, "", None
    if not isinstance(payload, dict):
        return text, "", None
    error = payload.get("error") or payload
    if not isinstance(error, dict):
        return str(error), "", None
    message = error.get("message") or error.get("detail") or text
    labels = " ".join(f"{key}={error[key]}" for key in ("type", "code", "n_ctx") if key in error)
    # The LiteLLM proxy gives the status as a string.
    status = re.fullmatch(r"[45][0-9]{2}", str(error.get("code")))
    return str(message), labels, int(status[0]) if status else None
