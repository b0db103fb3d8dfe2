"""When to ask again, and after how long. Tenacity decides; the caller does the waiting."""

from collections.abc import Iterator

from tenacity import (
    AttemptManager,
    RetryCallState,
    Retrying,
    stop_after_attempt,
    wait_exponential_jitter,
)

from gateway_providers.failures import Failure

LONGEST_PAUSE = 60.0
"""A server that asks for more is not waited for: the error carries its `retry_after`."""

_BACKOFF = wait_exponential_jitter(initial=0.25, max=8, jitter=0.25)
_LOADING_BACKOFF = wait_exponential_jitter(initial=2, max=30, jitter=0.25)


class Retries:
    """The `max_retries` further requests that one call may make of one server."""

    def __init__(self, max_retries: int) -> None:
        self._pauses: list[float] = []
        self._attempts: Iterator[AttemptManager] = iter(
            Retrying(
                stop=stop_after_attempt(max_retries + 1),
                wait=_pause,
                sleep=self._pauses.append,
                reraise=True,
            )
        )
        self._attempt = next(self._attempts)

    def spend(self, failure: Failure) -> float | None:
        """Use up one retry and return the pause before it, or None if there is to be none."""
        if (failure.retry_after or 0) > LONGEST_PAUSE:
            return None
        with self._attempt:
            raise failure
        try:
            self._attempt = next(self._attempts)
        except (Failure, StopIteration):
            return None
        return self._pauses.pop()


def _pause(state: RetryCallState) -> float:
    failure = state.outcome and state.outcome.exception()
    if not isinstance(failure, Failure) or not failure.retryable:
        return 0.0
    if failure.retry_after is not None:
        return failure.retry_after
    return (_LOADING_BACKOFF if failure.kind == "loading" else _BACKOFF)(state)
