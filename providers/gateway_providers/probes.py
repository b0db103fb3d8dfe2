"""Questions for a server, asked without I/O.

A `Probing` yields each `Probe` and is sent its `ProbeReply`, so it serves sync and async callers.
"""

from collections.abc import Generator
from dataclasses import dataclass, field
from typing import TypeVar

from gateway_providers.json_values import objects
from gateway_providers.request import Json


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
