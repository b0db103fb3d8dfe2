"""The fields of `extra_body` that are named like secrets, since some gateways take keys so."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import SecretStr

HIDDEN = "***"
_SECRET_NAME = re.compile(r"(key|token|secret|password|auth|authorization|credentials?)$", re.I)


def revealed(value: object) -> str:
    """Return the text of a value that may be kept as a secret."""
    return value.get_secret_value() if isinstance(value, SecretStr) else str(value)


def with_secrets_as(change: Callable[[str], object], value: Any, name: object = "") -> Any:
    """Return a copy of JSON in which each secret, at any depth, is changed."""
    if isinstance(value, Mapping):
        return {key: with_secrets_as(change, item, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_secrets_as(change, item, name) for item in value]
    if isinstance(value, SecretStr) or (isinstance(value, str) and _SECRET_NAME.search(str(name))):
        return change(revealed(value))
    return value


def without_secrets(value: Any) -> Any:
    """Return a copy of JSON that is safe to show."""
    return with_secrets_as(lambda _: HIDDEN, value)
