"""The contract between the chat model and one kind of server.

An adapter does no I/O and holds no state. To ask the server something, a method yields a `Probe`.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal

from gateway_providers.failures import Failure, missing_model, read_failure
from gateway_providers.model_info import Feature, ModelInfo
from gateway_providers.probes import Probing
from gateway_providers.reply import Frame
from gateway_providers.request import ChatRequest, Json

PROVISIONAL_WINDOW = 32_768

IMAGE_REFUSALS: Mapping[Feature, str] = dict.fromkeys(
    ("earlier_images", "result_images"), r"image|multi.?modal|vision|mmproj"
)

INVENTED_RESULT = "</tool_call>\n<tool_response>"
"""A stop for servers whose parser hides a result that the model invents, and passes on the call
that it builds on it."""


def may_stop_at_invented_result(request: ChatRequest) -> bool:
    """Tell whether that stop can help, and can neither displace the user's nor cut a quotation."""
    may_call = bool(request.tools) and request.tool_choice != "none"
    own_stop = "stop" in request.sampling or "stop" in request.extra_body
    return may_call and not own_stop and not any("tool_response" in t.text for t in request.turns)


class Adapter(ABC):
    """How to find out about, ask and understand one kind of server."""

    name: ClassVar[str]
    title: ClassVar[str] = "the server"
    """How error messages name it."""
    ports: ClassVar[tuple[int, ...]] = ()
    host_variable: ClassVar[str | None] = None
    """The environment variable in which its own clients look for its address."""
    version_route: ClassVar[tuple[str, str] | None] = None
    """The route that tells the server's version, and the key in its reply."""
    chat_route: ClassVar[str] = "/v1/chat/completions"
    advice: ClassVar[Mapping[str, str]] = {}
    """What to try on this server: by kind of failure, for a bad `template`, and by doctor check."""
    refusals: ClassVar[Mapping[Feature, str]] = {}
    """For each feature that requests can do without, a pattern for the error that refuses it."""
    stream_headers: ClassVar[Mapping[str, str]] = {}
    """Sent with each streamed request."""
    stream_error_fields: ClassVar[tuple[str, ...]] = ()
    """The starts of lines that report a failure in a stream, beyond the standard's."""
    enforces_tool_choice: ClassVar[bool] = True
    """It obeys `tool_choice="none"`, so the tools can stay in the prompt."""
    forces_calls_by: ClassVar[tuple[Literal["tool_choice", "grammar"], ...]] = ("tool_choice",)
    """What makes a call start at once: `required`, or an output format beside the tool list."""
    fetches_images: ClassVar[bool] = True
    """It takes an image by its URL, not only as data."""
    serves_crowds: ClassVar[bool] = False
    """It answers hundreds at once, so `invoke` spares the client a stream until one is needed."""
    enforces_budget: ClassVar[bool] = False
    """It ends thinking at `reasoning_budget` by itself."""
    hangs_if_left_mid_token: ClassVar[bool] = False
    """A stream that is left during a burst of tokens is then drained in the background first."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # What is known of a server is filed under its adapter, which may be a plain dataclass.
        cls.__hash__ = object.__hash__  # type: ignore[method-assign]

    def recognise(self) -> Probing[bool]:
        """Tell whether the server is of this kind, by the shape of its replies."""
        yield from ()
        return False

    def list_models(self) -> Probing[list[ModelInfo] | None]:
        """List the chat models without loading any. None if the server hides them."""
        yield from ()
        return None

    def match(self, model: str, listed: Sequence[ModelInfo]) -> ModelInfo | None:
        """Return the listed model that the user's id stands for."""
        matches = (info for info in listed if model == info.id or model in info.aliases)
        return min(matches, key=lambda info: info.id != model, default=None)

    def unlisted(self, model: str, listed: Sequence[ModelInfo]) -> ModelInfo:
        """Decide about a model that the server does not list: by default, it is an error."""
        raise missing_model(model, [info.id for info in listed])

    def describe(self, info: ModelInfo) -> Probing[ModelInfo]:
        """Add what the listing left out, without loading the model."""
        yield from ()
        return info

    def choose_window(
        self, info: ModelInfo, wanted: int | None, earlier: ModelInfo | None
    ) -> ModelInfo:
        """Apply the user's `context_window`. `earlier` is this server's last settled answer."""
        if wanted is None:
            return info
        # A declared window cannot make a loaded one larger.
        return replace(info, window=min(wanted, info.window or wanted))

    def window_in(self, extra_body: Mapping[str, Any]) -> int | None:
        """Return the window that the user's own request fields ask for, if any."""
        return None

    def provisional_window(self, info: ModelInfo) -> int:
        """Return the window to report while the real one is unknown."""
        return min(PROVISIONAL_WINDOW, info.max_window or PROVISIONAL_WINDOW)

    def describe_loaded(self, info: ModelInfo, extra_body: Mapping[str, Any]) -> Probing[ModelInfo]:
        """Learn what needs the model loaded. Runs just before the first call."""
        yield from ()
        return info

    @abstractmethod
    def build_body(self, request: ChatRequest, info: ModelInfo) -> Json:
        """Return the JSON body of a request whose history already suits the template."""

    def place_extra(self, extra_body: Mapping[str, Any]) -> Mapping[str, Any]:
        """Return the user's own fields where the server reads them, or raise a `Failure`."""
        if extra_body.get("n") not in (None, 1):
            raise Failure(
                "invalid_request",
                "extra_body asks for several answers with 'n', and a message holds one",
                advice="Use model.batch([prompt] * n).",
            )
        return extra_body

    def refuse_lost_turns(self, request: ChatRequest, info: ModelInfo) -> None:
        """Raise for more than a lone message, if the template cannot hold a conversation."""
        if "conversation" in info.dropped and len(request.turns) > 1:
            raise Failure(
                "invalid_request",
                "the model has no chat template that keeps a system prompt, tools and history,"
                " so it would not see the whole request",
                advice=self.advice.get("template", "Give the server the model's chat template."),
            )

    @abstractmethod
    def read_frame(self, payload: Json) -> Frame:
        """Read one stream event, or a whole reply.

        A payload of the wrong shape may raise `TypeError`, `AttributeError` or `LookupError`.
        """

    def check_whole(self, payload: Json) -> None:  # noqa: B027
        """Raise a `Failure` if an unstreamed reply without a finish reason says that it was cut."""

    def read_headers(self, headers: Mapping[str, str]) -> Frame | None:
        """Read a successful reply's headers, named in lower case. Some gateways put usage there."""
        return None

    def read_failure(self, status: int, body: bytes | str) -> Failure:
        """Classify an error body or an error event."""
        return read_failure(status, body)

    def check_answerer(self, info: ModelInfo, answered_by: str) -> None:  # noqa: B027
        """Raise a `Failure` if a reply's `model` shows that another model stood in."""

    def read_durations(self, timings: Json) -> dict[str, float]:
        """Return a frame's `timings` as seconds of `load`, `prompt` and `generation`, if given."""
        return {}

    def render_prompt(self, body: Json) -> Probing[str | None]:
        """Return the text that the template makes of a chat request, if the server shows it."""
        yield from ()
        return None

    def count_tokens(self, body: Json) -> Probing[int | None]:
        """Count the prompt of a chat request exactly, if the server can."""
        yield from ()
        return None

    def tokenize(self, model: str, text: str) -> Probing[list[int] | None]:
        """Return the token ids of a text, if the server can."""
        yield from ()
        return None

    def refused_features(self, failure: Failure) -> list[Feature]:
        """Return the features that a failure may be complaining of."""
        if failure.kind not in ("invalid_request", "overflow"):
            return []
        said = failure.detail[:2_000]
        named = [name for name, words in self.refusals.items() if re.search(words, said, re.I)]
        # A prompt that is too long is the caller's to shorten.
        return [name for name in named if failure.kind != "overflow" or name == "output_cap"]
