"""From a failure on the wire to the error that a user reads."""

import re
from collections.abc import Iterable

from gateway_model import errors
from gateway_model.errors.redaction import redact
from gateway_providers.failures import Failure, Kind

_BY_KIND: dict[Kind, tuple[type[errors.GatewayError], str]] = {
    "auth": (errors.AuthenticationError, "Check api_key."),
    "permission": (errors.PermissionDeniedError, "Check that the key may use this model."),
    "model_not_found": (errors.NotFoundError, "Check the name against `gateway-model models`."),
    "overflow": (
        errors.PromptTooLongError,
        "Shorten the prompt, or give the model a larger window.",
    ),
    "invalid_request": (errors.InvalidRequestError, "Change the setting or message that it names."),
    "rate_limit": (errors.RateLimitError, "Wait, raise max_retries, or set max_concurrency."),
    "loading": (errors.ServerError, "Wait until it is ready, or raise max_retries."),
    "server": (errors.ServerError, "See the server's log; trying again may work."),
    "bad_output": (
        errors.UnparsedOutputError,
        "Try again, lower temperature, or use a stronger model.",
    ),
    "bad_reply": (errors.BadReplyError, "Check base_url and provider, and any proxy on the way."),
    "limit": (errors.BadReplyError, "Set max_tokens, and check that base_url is a model server."),
    "connection": (errors.UnreachableError, "Check that the server is running, and base_url."),
    "timeout": (errors.TimedOutError, "See the server's log, or raise timeout."),
    "incomplete": (errors.CutStreamError, "See the server's log, and the timeouts of any proxy."),
    "unanswered": (errors.NoAnswerError, "Raise max_tokens, or use a stronger model."),
}

_LONGEST_DETAIL = 600


def to_error(
    failure: Failure, *, where: str, advice: str, secrets: Iterable[str]
) -> errors.GatewayError:
    """Word a failure for the user. `advice` is the server's own for this kind, if it has any."""
    error_class, usual_advice = _BY_KIND[failure.kind]
    status = f" (HTTP {failure.status})" if failure.status and failure.status >= 300 else ""
    head = f"{where}: {failure.cause}{status}"
    tail = failure.advice or advice or usual_advice
    detail = _quotable(failure.detail, secrets)
    request_id = _quotable(failure.request_id or "", secrets)
    message = f"{head}: {detail.rstrip('.')}. {tail}" if detail else f"{head}. {tail}"
    error = error_class(f"{message} Request id: {request_id}" if request_id else message)
    error.summary = f"{head}. {tail}"
    error.status_code = failure.status
    error.request_id = request_id or None
    error.retry_after = failure.retry_after
    return error


def _quotable(text: str, secrets: Iterable[str]) -> str:
    """Make a server's words one short, printable line. Secrets go first, so none is cut in half."""
    text = redact(text, secrets)[: 16 * _LONGEST_DETAIL]
    if re.match(r"\s*<(!doctype|html|head|body)", text, re.IGNORECASE):
        text = "an HTML page: " + re.sub(r"<[^<>]*>", " ", text)
    text = " ".join("".join(char if char.isprintable() else " " for char in text).split())
    return text if len(text) <= _LONGEST_DETAIL else f"{text[:_LONGEST_DETAIL]}…"
