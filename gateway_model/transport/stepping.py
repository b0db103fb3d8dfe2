"""Run async code without an event loop.

A call's logic is written once, as coroutines over an `Io`. With `BlockingIo` nothing that they
await ever suspends, so a plain function can step them to their end.
"""

import sys
from collections.abc import AsyncGenerator, Coroutine, Iterator
from typing import Any, TypeVar, cast

_T = TypeVar("_T")


def run_blocking(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Return the result of a coroutine that never suspends."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast("_T", end.value)
    coroutine.close()
    raise RuntimeError("A blocking call awaited something that needs an event loop.")


def iterate_blocking(items: AsyncGenerator[_T, None]) -> Iterator[_T]:
    """Iterate over an async generator that never suspends, and close it when left."""
    try:
        while True:
            # A loop running in this thread would adopt the generators, and end them when it ends.
            hooks = sys.get_asyncgen_hooks()
            sys.set_asyncgen_hooks(None, None)
            try:
                item = run_blocking(items.__anext__())
            except StopAsyncIteration:
                return
            finally:
                sys.set_asyncgen_hooks(*hooks)
            yield item
    finally:
        run_blocking(items.aclose())
