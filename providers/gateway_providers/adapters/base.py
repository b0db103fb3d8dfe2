"""The contract between the chat model and one kind of server.

An adapter does no I/O and holds no state. To ask the server something, a method yields a `Probe`
and is sent the `ProbeReply`, so the same code serves sync and async callers.
"""

import difflib
import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Literal, TypeVar

from gateway_providers.failures import Failure, read_failure
from gateway_providers.families import Family
from gateway_providers.reply import Frame
from gateway_providers.request import ChatRequest, Json

PROVISIONAL_WINDOW = 32_768


@dataclass(frozen=True, slots=True)
class Probe:
    """A question for the server: a GET of `route`, or a POST if there is a body."""

    route: str
    body: Json | None = None
    loads_model: bool = False
    """It may take as long as a first token, and an error in reply fails the call."""


@dataclass(frozen=True, slots=True)
class ProbeReply:
    """The answer to a probe. `body` is empty unless the server sent a JSON object."""

    status: int
    body: Json = field(default_factory=dict)

    def rows(self, key: str) -> list[Json] | None:
        """Return the objects listed under `key`, or None if there is no such list."""
        return objects(self.body[key]) if isinstance(self.body.get(key), list) else None

    def token_ids(self) -> list[int] | None:
        """Return the list under `tokens`, if there is one."""
        return self.body["tokens"] if isinstance(self.body.get("tokens"), list) else None


_T = TypeVar("_T")
Probing = Generator[Probe, ProbeReply, _T]

Feature = Literal[
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "stream_options",
    "thinking_switch",
    "effort",
    "budget",
    "replayed_reasoning",
    "max_tokens",
    "response_format",
    "output_cap",
]

PASSING_REFUSALS = frozenset[Feature]({"effort", "output_cap"})
"""These turn down one value, not the feature, so they are not remembered."""


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """What a server says of one model. None means that it does not say."""

    id: str
    aliases: tuple[str, ...] = ()
    window: int | None = None
    """The context window that requests get."""
    max_window: int | None = None
    loaded: bool | None = None
    tools: bool | None = None
    vision: bool | None = None
    thinking: bool | None = None
    remote: bool = False
    """The server passes this model's requests on to another machine."""
    family: Family = field(default_factory=Family)
    requested_window: int | None = None
    """The window that every request names, on a server that takes one."""
    may_truncate: bool = False
    """The server may cut a long prompt without saying so."""
    rivals: tuple[str, ...] = ()
    """For a model that is not listed: those that are, and might answer in its place."""
    refused: frozenset[Feature] = frozenset()
    """What the server has turned down, so that requests now do without it."""
    replays_calls: bool | None = None
    """False: the template lists tools, but drops earlier calls, so they go in as text."""
    shows_results: bool | None = None
    """False: the template drops messages of the tool role, so results go in as the user's."""


class Adapter(ABC):
    """How to find out about, ask and understand one kind of server."""

    name: ClassVar[str]
    title: ClassVar[str] = "the server"
    """How error messages name it."""
    ports: ClassVar[tuple[int, ...]] = ()
    chat_route: ClassVar[str] = "/v1/chat/completions"
    advice: ClassVar[Mapping[str, str]] = {}
    """What to try on this server, by kind of failure."""
    refusals: ClassVar[Mapping[Feature, str]] = {}
    """For each feature that requests can do without, a pattern for the error that refuses it."""
    enforces_tool_choice: ClassVar[bool] = True
    enforces_budget: ClassVar[bool] = False
    hangs_if_left_mid_token: ClassVar[bool] = False
    """A very fast stream that is over its budget is then read to its end, not closed."""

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

    @abstractmethod
    def read_frame(self, payload: Json) -> Frame:
        """Read one stream event, or a whole reply.

        A payload of the wrong shape may raise `TypeError`, `AttributeError` or `LookupError`.
        """

    def read_headers(self, headers: Mapping[str, str]) -> Frame | None:
        """Read a successful reply's headers, named in lower case. Some gateways put usage there."""
        return None

    def read_failure(self, status: int, body: bytes | str) -> Failure:
        """Classify an error body or an error event."""
        return read_failure(status, body)

    def check_answerer(self, info: ModelInfo, answered_by: str) -> None:
        """Raise a `Failure` if a reply's `model` shows that another model stood in."""
        if answered_by in info.rivals and not answered_by.startswith(info.id):
            raise missing_model(info.id, info.rivals)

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
        return [name for name, words in self.refusals.items() if re.search(words, said, re.I)]


def missing_model(model: str, names: Iterable[str]) -> Failure:
    """Return the failure for a model that is not among `names`, with the closest ones."""
    wanted = model.lower()

    def closeness(name: str) -> float:
        return difflib.SequenceMatcher(None, wanted, name.lower()).ratio() + (
            wanted in name.lower()
        )

    closest = sorted(names, key=closeness, reverse=True)[:5]
    return Failure(
        "model_not_found",
        "the server does not have this model",
        detail=f"closest names: {', '.join(closest)}" if closest else "it lists no models",
    )


def objects(value: object) -> list[Json]:
    """Return the JSON objects in a list; nothing if it is no list."""
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []


def dig(value: object, *keys: str) -> Any:
    """Follow keys through nested JSON objects. None as soon as one is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def count(value: object) -> int | None:
    """Return a JSON value if it is a count."""
    return value if type(value) is int and value >= 0 else None


def seconds(timings: object, per_second: float, **fields: str) -> dict[str, float]:
    """Read each of `fields` that is a duration, in a unit of which `per_second` make a second."""
    found = {name: dig(timings, key) for name, key in fields.items()}
    return {
        name: value / per_second
        for name, value in found.items()
        if type(value) in (int, float) and value >= 0
    }
