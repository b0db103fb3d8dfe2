"""Errors: each is a `GatewayError` and also the matching class of LangChain's `ModelError` family.

A message names the server, the model, the cause and what to try, and holds no secret.
"""

from langchain_core import exceptions


class GatewayError(exceptions.ModelError):
    """A model call failed."""

    status_code: int | None = None
    request_id: str | None = None
    retry_after: float | None = None
    summary: str = ""
    """The message without the server's words, which may quote a prompt."""


class AuthenticationError(GatewayError, exceptions.ModelAuthenticationError):
    """The server refused the key."""


class PermissionDeniedError(GatewayError, exceptions.ModelPermissionDeniedError):
    """The key may not do this."""


class NotFoundError(GatewayError, exceptions.ModelNotFoundError):
    """The server does not have the model."""


class PromptTooLongError(GatewayError, exceptions.ContextOverflowError):
    """The request does not fit the context window."""


class InvalidRequestError(GatewayError, exceptions.ModelInvalidRequestError):
    """The request cannot succeed as it is."""


class RateLimitError(GatewayError, exceptions.ModelRateLimitError):
    """The server asks for fewer requests."""


class ServerError(GatewayError, exceptions.ModelAPIError):
    """The server failed, or is not ready."""


class UnparsedOutputError(ServerError):
    """The server could not parse what the model wrote, usually a tool call."""


class BadReplyError(GatewayError):
    """What came back is not a chat reply, or is past a size limit."""


class UnreachableError(GatewayError, exceptions.ModelConnectionError):
    """There was no connection, or it broke."""


class TimedOutError(GatewayError, exceptions.ModelTimeoutError):
    """The server was silent for too long."""


class CutStreamError(GatewayError, exceptions.IncompleteStreamError):
    """The reply stopped before its ending."""


class NoAnswerError(GatewayError):
    """The model replied, but not with the answer or the call that was needed."""
