"""Which servers answer, and the models on each. Nothing here loads a model or imports LangChain."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gateway_model.server.discovery import Prober, survey
from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.io import BLOCKING
from gateway_model.transport.stepping import run_blocking
from gateway_providers.adapters.base import Adapter
from gateway_providers.address import Address
from gateway_providers.failures import Failure
from gateway_providers.model_info import ModelInfo

KEY_VARIABLE = "LOCAL_GATEWAY_API_KEY"

_AT_ONCE = 16


@dataclass(frozen=True)
class Place:
    """An address, and how to ask it."""

    address: Address
    adapter: Adapter | None
    client_settings: ClientSettings

    @property
    def origin(self) -> tuple[str, int]:
        host = self.address.host
        return "127.0.0.1" if host == "localhost" else host, self.address.port


@dataclass
class Sighting:
    """What one address gave: a kind of server with its models, or a problem."""

    place: Place
    adapter: Adapter | None = None
    models: list[ModelInfo] = field(default_factory=list)
    problem: str = ""
    """In our own words, as a server's could echo a key."""
    absent: bool = False
    """There is no sign of a model server."""


def look_at(places: Sequence[Place], *, describe: bool) -> list[Sighting]:
    """Ask every place at once. Of several readings of one URL, those that list models are kept."""
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        seen = list(pool.map(lambda place: run_blocking(_look(place, describe)), places))
    answering = {sighting.place.origin for sighting in seen if not sighting.problem}
    kept: dict[object, Sighting] = {}
    for sighting in seen:
        origin = sighting.place.origin
        if not sighting.problem:
            kept.setdefault((origin, sighting.place.address.prefix), sighting)
        elif origin not in answering:
            kept.setdefault(origin, sighting)
    return list(kept.values())


async def _look(place: Place, describe: bool) -> Sighting:
    prober = Prober(BLOCKING, place.client_settings, place.address)
    try:
        adapter, listed = await survey(prober, place.adapter)
        if listed is not None:
            if describe:
                listed = [await prober.run(adapter.describe(info)) for info in listed]
            return Sighting(place, adapter, listed)
    except Failure as error:
        failure: Failure | None = error
    else:
        failure = prober.refusal
    if failure is None:
        silent = "It did not answer in time." if prober.unresponsive else "It lists no models."
        return Sighting(place, problem=f"{silent} Check the URL, or name a model.", absent=True)
    advice = failure.advice
    if failure.kind == "auth":
        advice = f"Set {KEY_VARIABLE} to its key, and pass --base-url {place.address}"
    elif failure.kind == "connection":
        advice = advice or "Start the server, or check the URL."
    problem = f"{failure.cause[:1].upper()}{failure.cause[1:]}. {advice}".strip()
    return Sighting(place, problem=problem, absent=failure.kind == "connection")


def worth_showing(seen: Sequence[Sighting]) -> list[Sighting]:
    """Drop the ports that we only guessed and found nothing at."""
    return [each for each in seen if not (each.absent and each.place.address.guessed)]


def nothing_found(seen: Sequence[Sighting]) -> str:
    """Say why there is no model to use."""
    if shown := worth_showing(seen):
        empty = "It has no models. Download or load one."
        return "\n".join(f"{each.place.address}: {each.problem or empty}" for each in shown)
    return (
        f"No model server answered at {', '.join(str(each.place.address) for each in seen)}. "
        "Start yours, pass --base-url, or give `run` a private one with --embedded."
    )
