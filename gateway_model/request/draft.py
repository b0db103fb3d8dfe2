"""One request as it will go to one server, and the features that it can do without."""

from collections.abc import Set
from dataclasses import dataclass, replace

from gateway_model.request.plan import Plan
from gateway_model.server.discovery import Server
from gateway_providers.encoding import prepare
from gateway_providers.encoding.blame import name_tool
from gateway_providers.estimate import estimate_tokens
from gateway_providers.experience import Experience
from gateway_providers.failures import Failure, blame_prompt, missing_model
from gateway_providers.model_info import Feature
from gateway_providers.request import ChatRequest, Json

PROXY_TIMEOUTS = (504, 524)
"""A proxy gives these when nothing has passed for too long, which a stream prevents."""


@dataclass(slots=True)
class Draft:
    """All that decides a request's body."""

    plan: Plan
    server: Server
    experience: Experience
    asked: ChatRequest
    insist: bool = False

    @property
    def request(self) -> ChatRequest:
        """What was asked, streamed if that is the way to get it safely."""
        asked, server = self.asked, self.server
        if asked.stream or not self.plan.may_stream or "stream" in server.info.refused:
            return asked
        # Nothing else ends a loop before the window is full.
        unbounded = self.plan.stops_loops and "max_tokens" not in asked.sampling
        streams = self.experience.needs_stream or (unbounded and not server.adapter.serves_crowds)
        return replace(asked, stream=True) if streams else asked

    def body(self) -> Json:
        """Return the JSON to send."""
        server = self.server
        return prepare.build_body(server.adapter, server.info, self.request, insist=self.insist)

    def refusing(self, refused: Set[Feature]) -> "Draft":
        """Return the draft for a server that turns down just these features."""
        info = replace(self.server.info, refused=frozenset(refused))
        return replace(self, server=replace(self.server, info=info))

    def blamed_feature(self, failure: Failure) -> Feature | None:
        """Return a feature that a failure complains of, if doing without it changes the body."""
        refused = self.server.info.refused
        suspects = self.server.adapter.refused_features(failure)
        if failure.kind == "invalid_request":
            # Servers refuse an image in many words, and it would block its thread for good.
            suspects += ["earlier_images", "result_images"]
        for feature in suspects:
            if self.refusing(refused | {feature}).body() != self.body():
                return feature
        return None

    def blame_prompt(self, failure: Failure) -> Failure:
        """Return the failure, or an overflow if this prompt's size explains it."""
        if failure.kind != "server":
            return failure
        size = self.experience.prompt_counts.size_of(self.asked)
        tokens = size.counted + estimate_tokens(size.new_text)
        return blame_prompt(failure, tokens / self.server.window)

    def explain(self, failure: Failure) -> None:
        """Add what is known of the model and the request to a server's refusal."""
        info = self.server.info
        if failure.status is None:
            return
        if failure.kind == "model_not_found" and info.rivals:
            failure.detail += f"; {missing_model(info.id, info.rivals).detail}"
        if failure.kind == "overflow" and info.window and not failure.window:
            failure.cause += f" of {info.window} tokens"
        if failure.status in PROXY_TIMEOUTS and not self.request.stream:
            failure.advice = "Raise the proxy's timeout, or let replies be streamed."
        if self.asked.tools and failure.kind in ("invalid_request", "server"):
            name_tool(failure, self.body())

    def repairs(self, body: Json) -> list[str]:
        """Name each way in which this draft's body does without what was asked for."""
        refused = self.server.info.refused
        emulated = self.asked.tools and prepare.emulates_tools(self.server.info)
        return ["tools_emulated"] * bool(emulated) + [
            f"{feature}_refused"
            for feature in refused - {"tools"}
            if self.refusing(refused - {feature}).body() != body
        ]
