"""The retry rule: which failures are worth the same request again, how often, and how soon."""

from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractContextManager
from typing import cast

from tenacity import AsyncRetrying, RetryCallState, wait_exponential_jitter

from gateway_model.transport.io import Io
from gateway_providers.failures import Failure

LONGEST_PAUSE = 60.0
"""A server that asks for more is not waited for: the error carries its `retry_after`."""

_BACKOFF = wait_exponential_jitter(initial=0.25, max=8, jitter=0.25)
_LOADING_BACKOFF = wait_exponential_jitter(initial=2, max=30, jitter=0.25)


class Retries:
    """The `max_retries` further requests that one call may make of one server."""

    def __init__(self, max_retries: int) -> None:
        self._left = max_retries

    def spend(self) -> bool:
        """Use up a retry, if there is one."""
        self._left -= 1
        return self._left >= 0

    async def attempts(
        self, io: Io, *, too_late: Callable[[], bool], on_retry: Callable[[Failure, float], None]
    ) -> AsyncGenerator[AbstractContextManager[None], None]:
        """Yield the attempts at one reply. `on_retry` is told each failure and its pause.

        tenacity takes over at the first failure. Its state is a reference cycle, which would keep
        every call's prompt in memory until the collector ran.
        """
        yield (first := _FirstAttempt())
        if first.failure is None:
            return
        async for attempt in AsyncRetrying(
            retry=lambda state: _may_pass(state) and not too_late(),
            stop=lambda _: not self.spend(),
            wait=_pause,
            before_sleep=lambda state: on_retry(_failure(state), state.upcoming_sleep),
            sleep=io.sleep,
            reraise=True,
        ):
            if attempt.retry_state.attempt_number == 1:
                with attempt:
                    raise first.failure
            else:
                yield attempt


class _FirstAttempt:
    failure: Failure | None = None

    def __enter__(self) -> None: ...

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        self.failure = error if isinstance(error, Failure) else None
        return self.failure is not None


def _may_pass(state: RetryCallState) -> bool:
    error = state.outcome and state.outcome.exception()
    if not isinstance(error, Failure):
        return False
    return error.retryable and (error.retry_after or 0) <= LONGEST_PAUSE


def _pause(state: RetryCallState) -> float:
    failure = _failure(state)
    if failure.retry_after is not None:
        return failure.retry_after
    return (_LOADING_BACKOFF if failure.kind == "loading" else _BACKOFF)(state)


def _failure(state: RetryCallState) -> Failure:
    return cast("Failure", state.outcome and state.outcome.exception())
