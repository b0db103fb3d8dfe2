"""Finding the server that has a model, and what it says of it. Nothing here loads a model."""

import os
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from time import monotonic
from typing import TypeVar

import httpx
from pydantic_core import from_json

from gateway_model.server.silence import awaiting
from gateway_model.transport.client_settings import ClientSettings
from gateway_model.transport.io import NETWORK_ERRORS, Io, authorise, network_failure
from gateway_model.transport.outgoing import Outgoing
from gateway_providers.adapters import ADAPTERS, GENERIC, recognise
from gateway_providers.adapters.base import Adapter
from gateway_providers.address import Address, parse_address
from gateway_providers.failures import Failure, Kind, missing_model, read_failure
from gateway_providers.families import family_of
from gateway_providers.json_codec import encode
from gateway_providers.model_info import ModelInfo
from gateway_providers.probes import Probe, ProbeReply, Probing

BASE_URL_VARIABLE = "LOCAL_GATEWAY_BASE_URL"
PORTS_VARIABLE = "LOCAL_GATEWAY_PORTS"

_PROBE_TIMEOUT = 5.0
_GUESS_TIMEOUT = 1.0
_T = TypeVar("_T")


@dataclass(frozen=True, slots=True)
class Server:
    """One model on one server, as far as it is known."""

    address: Address
    adapter: Adapter
    info: ModelInfo

    @property
    def window(self) -> int:
        """The context window: the real one, or else a provisional one."""
        return self.info.window or self.adapter.provisional_window(self.info)

    def advice(self, kind: Kind) -> str:
        """Return what to try here after a kind of failure, if there is anything particular."""
        if kind in ("auth", "permission") and not self.address.named:
            return _name_the_server(self.address)
        return self.adapter.advice.get(kind, "")


def _name_the_server(address: Address) -> str:
    return f'Keys and headers go only to a server that you name: pass base_url="{address}".'


def places_to_look(base_url: str | None, adapter: Adapter | None) -> list[Address]:
    """Return the addresses to try, in order: the user's, the environment's, or the usual ports."""
    ports = _ports(adapter)
    if base_url:
        return parse_address(base_url, ports)
    if from_environment := _from_environment(BASE_URL_VARIABLE, ports):
        return from_environment
    its_own = [
        address
        for kind in ([adapter] if adapter else ADAPTERS.values())
        if kind.host_variable
        for address in _from_environment(kind.host_variable, kind.ports)
    ]
    if adapter and its_own:
        return its_own
    loopback = [Address("http", "127.0.0.1", port) for port in ports]
    guessed = adapter is None or len(adapter.ports) != 1 or len(ports) > 1
    return [
        replace(address, guessed=guessed, named=False)
        for address in dict.fromkeys(its_own + loopback)
    ]


def _from_environment(variable: str, ports: Sequence[int]) -> list[Address]:
    text = os.environ.get(variable, "").strip()
    try:
        return parse_address(text, ports) if text else []
    except ValueError as error:
        raise ValueError(f"{variable}: {error}") from None


def _ports(adapter: Adapter | None) -> list[int]:
    if listed := os.environ.get(PORTS_VARIABLE, "").replace(",", " ").split():
        if not all(port.isdecimal() and 0 < int(port) < 65_536 for port in listed):
            raise ValueError(f"{PORTS_VARIABLE} must list port numbers, like 11434,8000.")
        return [int(port) for port in listed]
    usual = dict.fromkeys(port for known in ADAPTERS.values() for port in known.ports)
    return list(adapter.ports if adapter and adapter.ports else usual)


class Prober:
    """Asks one address an adapter's questions."""

    def __init__(
        self, io: Io, client_settings: ClientSettings, address: Address, *, patient: bool = False
    ) -> None:
        """A `patient` one waits for each reply as long as for a first token."""
        self._patient = patient
        self._io = io
        self._client_settings = client_settings
        self.address = address
        self._answers: dict[str, ProbeReply] = {}
        self.unresponsive = False
        """A question got no reply. The rest go unasked, as each would wait as long."""
        self.refusal: Failure | None = None
        """The first error that means more than an unknown route."""

    async def run(self, probing: Probing[_T]) -> _T:
        """Carry an adapter's questions to the server and its replies back."""
        try:
            probe = next(probing)
            while True:
                probe = probing.send(await self._ask(probe))
        except StopIteration as end:
            result: _T = end.value
            return result

    async def _ask(self, probe: Probe) -> ProbeReply:
        if probe.loads_model:
            self._answers.clear()
        elif self.unresponsive:
            return ProbeReply(0)
        if probe.body is None and probe.route in self._answers:
            return self._answers[probe.route]
        try:
            with nullcontext() if probe.loads_model or self._patient else awaiting(self.address):
                status, body = await self._fetch(probe)
        except NETWORK_ERRORS as error:
            if probe.loads_model or isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                raise network_failure(error, "the model to load") from None
            self.unresponsive = True
            return ProbeReply(0)
        if status >= 400:
            failure = read_failure(status, body)
            if probe.loads_model or failure.kind == "loading":
                raise failure
            if failure.retryable or failure.kind in ("auth", "permission"):
                self.refusal = self.refusal or failure
        reply = self._answers[probe.route] = ProbeReply(
            status, _object(body) if status < 300 else {}
        )
        return reply

    async def _fetch(self, probe: Probe) -> tuple[int, bytes]:
        client_settings, address = self._client_settings, self.address
        timeout = min(
            _GUESS_TIMEOUT if address.guessed else _PROBE_TIMEOUT, client_settings.timeout
        )
        if probe.loads_model or self._patient:
            timeout = client_settings.first_token_timeout
        outgoing = Outgoing(
            address,
            probe.route,
            {} if address.guessed else await authorise(self._io, client_settings, address),
            None if probe.body is None else encode(probe.body),
            monotonic() + timeout,
        )
        incoming = await self._io.send(client_settings, outgoing)
        try:
            return incoming.status, await incoming.read()
        finally:
            await incoming.close()


def _object(body: bytes) -> dict[str, object]:
    try:
        value = from_json(body)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}


async def survey(prober: Prober, adapter: Adapter | None) -> tuple[Adapter, list[ModelInfo] | None]:
    """Return the kind of server at an address, and its models unless it hides them."""
    if adapter is None:
        adapter = await prober.run(recognise())
    elif prober.address.guessed and adapter.ports and not await prober.run(adapter.recognise()):
        return adapter, None
    return adapter, await prober.run(adapter.list_models())


async def find(
    io: Io,
    client_settings: ClientSettings,
    places: Sequence[Address],
    adapter: Adapter | None,
    model: str,
) -> tuple[Server, bool]:
    """Return the first server that has the model, and whether it answered all that it was asked.

    A server that hides its models is trusted to have it, but only at an address that the user gave.
    """
    failures: list[Failure] = []
    hidden: list[tuple[Prober, Adapter]] = []
    elsewhere: list[str] = []
    for address in places:
        prober = Prober(io, client_settings, address)
        try:
            kind, listed = await survey(prober, adapter)
        except Failure as failure:
            failures.append(failure)
            continue
        if listed is None:
            hidden.append((prober, kind))
        elif (info := kind.match(model, listed)) or not address.guessed:
            prober.address = replace(address, guessed=False)
            return await _described(prober, kind, info or kind.unlisted(model, listed))
        else:
            elsewhere += (f"{info.id} (at {address})" for info in listed)
    for prober, kind in hidden:
        if not prober.address.guessed:
            return await _described(prober, kind, unseen(places, kind, model).info)
    raise _found_nowhere_failure(
        places, failures, [prober for prober, _ in hidden], elsewhere, model
    )


async def _described(prober: Prober, adapter: Adapter, info: ModelInfo) -> tuple[Server, bool]:
    info = await prober.run(adapter.describe(info))
    troubled = prober.unresponsive or (prober.refusal is not None and prober.refusal.retryable)
    return Server(prober.address, adapter, info), not troubled


def _found_nowhere_failure(
    places: Sequence[Address],
    failures: list[Failure],
    hidden: list[Prober],
    elsewhere: list[str],
    model: str,
) -> Failure:
    for failure in failures:
        if failure.kind != "connection" or not any(place.guessed for place in places):
            return failure
    for prober in hidden:
        if prober.refusal and prober.refusal.kind == "auth":
            return Failure(
                "auth",
                f"the server at {prober.address} wants a key, and none is sent while trying ports",
                advice=_name_the_server(prober.address),
            )
    if len(failures) + len(hidden) < len(places):
        return missing_model(model, elsewhere)
    return Failure(
        "connection",
        f"no model server answered at {', '.join(dict.fromkeys(map(str, places)))}",
        advice="Start your server, or pass base_url.",
    )


def unseen(places: Sequence[Address], adapter: Adapter | None, model: str) -> Server:
    """Return what to assume of a server that has not answered yet."""
    return Server(places[0], adapter or GENERIC, ModelInfo(model, family=family_of(model)))
