"""The decoder's limits, set far above real use."""

MAX_CALLS = 1024
MAX_DEPTH = 128
MAX_NAME_LENGTH = 256


class LimitExceeded(ValueError):
    """A reply went past a limit, which the message names."""


def check_call_count(count: int) -> None:
    """Refuse a reply with too many calls."""
    if count > MAX_CALLS:
        raise LimitExceeded(f"The reply holds more than the limit of {MAX_CALLS} tool calls.")
