"""Where a call's time went: `queue`, `load`, `prompt` and `generation`, in seconds."""

from gateway_model.request.http_reply import Received
from gateway_providers.adapters.base import Adapter


class Durations(dict[str, float]):
    """Added up over a call's requests. What nobody has measured is absent."""

    def add(self, stage: str, seconds: float) -> None:
        """Count time spent in one stage."""
        self[stage] = self.get(stage, 0.0) + max(seconds, 0.0)

    def add_reply(self, received: Received, adapter: Adapter) -> None:
        """Count the server's own timings, and the time that they leave unexplained as its queue."""
        if not (timings := received.reply.timings):
            return
        stages = adapter.read_durations(timings)
        for stage, seconds in stages.items():
            self.add(stage, seconds)
        if "prompt" in stages and "generation" in stages:
            # A slow reader puts off the end, and a server that holds back a call the first token.
            began = min(
                received.ended_at - stages["generation"],
                received.first_token_at or received.ended_at,
            )
            self.add("queue", began - received.sent_at - stages["prompt"] - stages.get("load", 0))
