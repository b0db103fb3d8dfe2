"""Saves HTTP exchanges as JSON files, with no header, address or secret in them."""

import itertools
import json
import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from gateway_model.errors.redaction import redact
from gateway_model.transport.incoming import Incoming

RECORD_VARIABLE = "LOCAL_GATEWAY_RECORD"

Listener = Callable[[Incoming], None]
listener: ContextVar[Listener | None] = ContextVar("gateway_recording", default=None)
"""Is given this context's exchanges, in place of the folder that the environment names."""

_SECRET_NAME = re.compile(r"key|token|secret|passw|auth|credential", re.IGNORECASE)
# Go and PHP escape more of a JSON string than Python does.
_OTHER_ESCAPES = ({"&": r"\u0026", "<": r"\u003c", ">": r"\u003e"}, {"/": r"\/"})
_logger = logging.getLogger(__name__)
_numbers = itertools.count(1)


def current_recorder() -> Listener | None:
    """Return what is to be done with each exchange of a call that starts now, if anything."""
    folder = os.environ.get(RECORD_VARIABLE)
    return listener.get() or (partial(_save_or_warn, folder) if folder else None)


def describe(incoming: Incoming, other_secrets: Iterable[str] = (), **notes: Any) -> dict[str, Any]:
    """Return an exchange in the form that the tests replay, `notes` first, all of it redacted."""
    outgoing = incoming.outgoing
    request = json.loads(outgoing.content) if outgoing.content else None
    secrets = {
        *other_secrets,
        *incoming.settings.secrets(),
        *(outgoing.address.credentials or ()),
        *_secrets_in(request or {}),
    }
    secrets |= {s.translate(str.maketrans(table)) for s in secrets for table in _OTHER_ESCAPES}
    exchange = {
        **notes,
        "endpoint": outgoing.route,
        "request": request,
        "status": incoming.status,
        "content_type": incoming.headers.get("content-type", ""),
        "body": incoming.received.decode(errors="replace"),
    }
    return {name: _redacted(value, secrets) for name, value in exchange.items()}


def save(exchange: Mapping[str, Any], folder: Path, label: str) -> None:
    """Write a described exchange to a new file, which only its owner can read."""
    route = re.sub(r"\W+", "_", exchange["endpoint"].partition("?")[0].rpartition("/")[2])
    streamed = ".stream" if (exchange["request"] or {}).get("stream") else ""
    path = folder / f"{label}_{route}{streamed}.json"
    with open(path, "x", encoding="utf-8", opener=partial(os.open, mode=0o600)) as file:
        file.write(json.dumps(exchange, indent=1) + "\n")


def _save_or_warn(folder: str, incoming: Incoming) -> None:
    # Names sort by time, and several processes can share the folder.
    label = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}_{os.getpid()}-{next(_numbers)}"
    try:
        (path := Path(folder).expanduser()).mkdir(parents=True, exist_ok=True)
        save(describe(incoming), path, label)
    except OSError as error:
        # The reply is worth more than its record.
        _logger.warning("%s: an exchange was not saved: %s", RECORD_VARIABLE, error)


def _secrets_in(body: Mapping[str, Any]) -> Iterator[str]:
    """Yield the values, as `extra_body` may add them, whose names say that they are secret."""
    for name, value in body.items():
        if isinstance(value, dict):
            yield from _secrets_in(value)
        elif isinstance(value, str) and _SECRET_NAME.search(name):
            yield value


def _redacted(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_redacted(item, secrets) for item in value]
    if not isinstance(value, str):
        return value
    text, home = redact(value, secrets), Path.home()
    return text.replace(f"{home}/", "~/") if home.name else text
