"""Takes the place of deepagents' summariser for a gateway model.

deepagents' own counts tools at their full length and four characters a token, and sends all that
it summarises in one request. Its settings change neither that request nor what it must keep.
"""

import asyncio
import logging
import operator
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, cast

from deepagents.backends import CompositeBackend
from deepagents.backends.protocol import BackendProtocol
from deepagents.middleware.summarization import (
    SUMMARIZATION_EVENT_KEY,
    SUMMARIZATION_SESSION_ID_KEY,
    SummarizationMiddleware,
    SummarizationState,
)
from langchain.agents.middleware import (
    AgentMiddleware,
    ExtendedModelResponse,
    ModelRequest,
    ModelResponse,
)
from langchain_core.exceptions import ContextOverflowError
from langgraph.types import Command

from gateway_model import _private
from gateway_model.agents.window import budget
from gateway_model.agents.window.offer import Offers
from gateway_model.agents.window.summary import summarise
from gateway_model.agents.window.thread import Thread, transcript
from gateway_model.transport.stepping import run_blocking

logger = logging.getLogger(__name__)

_Response = ModelResponse[Any] | ExtendedModelResponse[Any]
_SUMMARIES_A_TURN = 3


class Summariser(AgentMiddleware[Any, Any, Any]):
    """By its name and `excluded_as`, a user replaces or excludes it as if it were deepagents'."""

    state_schema = SummarizationState
    trace_policy = SummarizationMiddleware.trace_policy
    excluded_as = SummarizationMiddleware

    def __init__(self, backend: BackendProtocol) -> None:
        self._backend = backend
        self._offers = Offers()

    @property
    def name(self) -> str:
        return SummarizationMiddleware.serialized_name

    def wrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], ModelResponse[Any]],
    ) -> _Response:
        calls = _Calls(_at_once(handler), _at_once(request.model.invoke), _at_once(operator.call))
        return run_blocking(self._turn(request, calls).run())

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> _Response:
        calls = _Calls(handler, request.model.ainvoke, asyncio.to_thread)
        return await self._turn(request, calls).run()

    def _turn(self, request: ModelRequest[Any], calls: "_Calls") -> "_Turn":
        fixed = budget.fixed_tokens(request, self._offers.toolset(request))
        return _Turn(request, calls, self._backend, fixed)


@dataclass(frozen=True, slots=True)
class _Calls:
    """A turn's I/O. In a blocking run, none of these suspends."""

    handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]]
    model: Callable[..., Awaitable[Any]]
    blocking: Callable[..., Awaitable[Any]]


def _at_once(function: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return call


class _Turn:
    """One model turn, with the summaries that it needs."""

    def __init__(
        self, request: ModelRequest[Any], calls: _Calls, backend: BackendProtocol, fixed: int
    ) -> None:
        self._request, self._calls, self._backend, self._fixed = request, calls, backend, fixed
        self._state = cast(dict[str, Any], request.state)
        self._stored = Thread.stored(request.messages, self._state.get(SUMMARIZATION_EVENT_KEY))
        self._thread = self._stored
        root = backend.artifacts_root if isinstance(backend, CompositeBackend) else "/"
        self._folder = f"{root.rstrip('/')}/conversation_history"

    async def run(self) -> _Response:
        shown, limit = self._thread.shown(), budget.prompt_limit(self._request)
        if budget.prompt_tokens(shown, self._fixed) >= limit:
            await self._summarise(limit - self._fixed, refused=False)
        response = await self._respond()
        if self._thread is self._stored:
            return response
        # Last, since LangGraph 1.3 takes a failed step that wrote a file for a finished one.
        saved = await self._calls.blocking(self._save_history)
        update = {
            SUMMARIZATION_EVENT_KEY: (self._thread if saved else self._rebuild(None)).event,
            SUMMARIZATION_SESSION_ID_KEY: self._session,
        }
        return ExtendedModelResponse(response, Command(update=update))

    async def _respond(self) -> ModelResponse[Any]:
        summaries_left = _SUMMARIES_A_TURN
        while True:
            shown = self._thread.shown()
            try:
                return await self._calls.handler(self._request.override(messages=shown))
            except ContextOverflowError:
                # What was refused is too much, whatever the window is thought to be.
                room = min(budget.prompt_limit(self._request) - self._fixed, budget.estimate(shown))
                if not (summaries_left and await self._summarise(room, refused=True)):
                    raise
                summaries_left -= 1

    async def _summarise(self, room: int, *, refused: bool) -> bool:
        """Summarise all but the newest turns, if that would save anything."""
        thread, limit = self._thread, budget.summary_tokens(room)
        cuts = [thread.cut_keeping(budget.kept_tokens(room))]
        if refused and thread.ends_in_a_result:
            cuts.append(len(thread.messages))
        savings = ((at, budget.estimate(thread.conversation(at))) for at in cuts)
        cut = next((at for at, tokens in savings if tokens > 2 * limit), None)
        if cut is None:
            return False
        logger.info("Summarising %d messages to make room.", len(thread.conversation(cut)))
        model: Any = self._request.model
        window = budget.window_of(model.summary_model or model)
        limit = min(limit, model.max_tokens or limit, budget.summary_tokens(window))

        async def ask(prompt: str) -> str:
            reply = await self._calls.model(
                prompt, _private.summary_call_config(), max_tokens=limit
            )
            return str(reply.text).strip()

        text = transcript(thread.conversation(cut), f"{self._folder}/media")[0]
        # A summary model's tokenizer is unmeasured, and a part too long for it is not sent again.
        own = model.summary_model is None
        density = budget.density(thread.shown(), self._fixed) if own else budget.DENSEST
        summary = await summarise(text, ask, window=window, limit=limit, density=density)
        self._rebuild = partial(
            thread.summarised, cut, summary, quote=max(budget.kept_tokens(room), limit)
        )
        self._thread = self._rebuild(self._path)
        return True

    @cached_property
    def _session(self) -> str:
        return self._state.get(SUMMARIZATION_SESSION_ID_KEY) or f"session_{uuid.uuid4().hex}"

    @property
    def _path(self) -> str:
        return f"{self._folder}/{self._session}.md"

    def _save_history(self) -> bool:
        summarised = self._thread.messages[: self._thread.start]
        text, media = transcript(summarised, f"{self._folder}/media")
        try:
            saved = not self._backend.write(self._path, text).error
            if saved and media:
                self._backend.upload_files(list(media.items()))
        except Exception:  # noqa: BLE001  A user's backend can raise anything, and the turn is done.
            saved = False
        if not saved:
            logger.warning("The backend did not save %s, so the model can't look back.", self._path)
        return saved
