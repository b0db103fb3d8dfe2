"""Token counts: the server's where it can count, and otherwise an estimate."""

from collections.abc import Callable
from typing import TypeVar

from gateway_model.errors import InvalidRequestError
from gateway_model.server.discovery import Prober, Server
from gateway_model.server.target import Target
from gateway_model.transport.io import BLOCKING
from gateway_model.transport.stepping import run_blocking
from gateway_providers.encoding import prepare
from gateway_providers.estimate import estimate_tokens
from gateway_providers.failures import Failure
from gateway_providers.probes import Probing
from gateway_providers.totals import estimate_prompt

_T = TypeVar("_T")


def count_prompt(target: Target) -> int:
    """Count a request's prompt as the chat template renders it."""

    def counting(server: Server) -> Probing[int | None]:
        body = prepare.build_body(server.adapter, server.info, target.request)
        return server.adapter.count_tokens(body)

    exact = _ask(target, counting)
    return estimate_prompt(target.request) if exact is None else exact


def count_text(target: Target, text: str) -> int:
    """Count the tokens of a text."""
    ids = _tokenize(target, text)
    return estimate_tokens(text) if ids is None else len(ids)


def token_ids(target: Target, text: str) -> list[int]:
    """Return a text's token ids. There is no estimating these."""
    if (ids := _tokenize(target, text)) is None:
        raise InvalidRequestError(
            f"Model {target.request.model!r}: {target.tracker.server.adapter.title} gave no token"
            " ids. Use get_num_tokens for a count, or pass custom_get_token_ids."
        )
    return ids


def _tokenize(target: Target, text: str) -> list[int] | None:
    return _ask(target, lambda server: server.adapter.tokenize(target.request.model, text))


def _ask(target: Target, question: Callable[[Server], Probing[_T | None]]) -> _T | None:
    """Counting loads no model, and a server that cannot be asked just leaves an estimate."""
    if not target.tracker.found:
        target.tracker.discover_briefly(target.client_settings, again=True)
    server = target.tracker.server
    if not target.tracker.found:
        return None
    try:
        return run_blocking(
            Prober(BLOCKING, target.client_settings, server.address).run(question(server))
        )
    except Failure:
        return None
