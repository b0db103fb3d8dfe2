"""What one call is to do, settled before any server is asked."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gateway_model.lanes.identity import Caller
from gateway_model.server.target import Target
from gateway_providers.reply import Reply


@dataclass(slots=True)
class Plan:
    """Who is asked, for whom, and how."""

    targets: Sequence[Target]
    """The model, and then its fallbacks."""
    caller: Caller
    live: bool
    """Output goes to the caller as it arrives."""
    may_stream: bool
    """A reply that the caller wants whole may be streamed from the server all the same."""
    stops_loops: bool
    max_reasks: int | None
    stand_in: Target | None = None
    """Asked first, and gives way after any failure."""
    check: Callable[[Reply], None] | None = None
    """Raises a `Failure` for a reply that will not do."""

    def affinity(self, target: Target) -> dict[str, str]:
        """Return the header that names the conversation and lane to a router, and hides both."""
        if not target.affinity_header:
            return {}
        conversation = self.caller.conversation_id
        if conversation is None:
            opening = (turn.text for turn in target.request.turns if turn.role == "user")
            conversation = next(opening, "")[:4_096]
        name = f"{self.caller.lane.id}\n{conversation}".encode(errors="replace")
        return {target.affinity_header.lower(): hashlib.blake2s(name, digest_size=16).hexdigest()}
