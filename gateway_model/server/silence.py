"""Which servers have left a question unanswered, so that building a model waits for each once."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from gateway_providers.address import Address

_SILENT_AFTER = 0.9
"""Seconds without a reply: just under the wait at a guessed port."""
_USEFUL_WITHIN = 2.0
"""A later reply would not have reached a model that is being built."""

_unanswered_since: dict[tuple[str, int], float] = {}


@contextmanager
def awaiting(address: Address) -> Iterator[None]:
    """Wrap one question. A timely reply clears the record, and so does a prompt refusal."""
    origin, asked, timely = (address.host, address.port), monotonic(), _SILENT_AFTER
    _unanswered_since.setdefault(origin, asked)
    try:
        yield
        timely = _USEFUL_WITHIN
    finally:
        if monotonic() - asked < timely:
            _unanswered_since.pop(origin, None)


def is_silent(address: Address) -> bool:
    """Tell whether a question has waited long here, with no timely reply since."""
    since = _unanswered_since.get((address.host, address.port))
    return since is not None and monotonic() - since >= _SILENT_AFTER
