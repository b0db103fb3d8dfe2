"""Keeps deepagents' profile lookup exact for a gateway model, and finds the near misses.

The model calls in here on every request, so the usual path is a few dictionary reads, and
deepagents is never imported for a program that does not use it.
"""

import logging
import sys
import warnings
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

from gateway_model import _private
from gateway_model.identity import PROVIDER, profile_key, specs_built

if TYPE_CHECKING:
    from deepagents import HarnessProfile

_log = logging.getLogger(__name__)


class ProfileWarning(UserWarning):
    """A registered profile looks meant for a model that will not get it."""


@dataclass(frozen=True)
class NearMiss:
    """A registration that looks meant for the model and does not apply to it."""

    key: str
    kind: Literal["harness", "provider"]
    reason: str

    def __str__(self) -> str:
        return f"The {self.kind} profile {self.key!r} does not apply: {self.reason}."


_checked_at: dict[str, tuple[int, int, bool]] = {}
_warned: set[tuple[str, NearMiss]] = set()


def before_profile_lookup(name: str) -> None:
    """Keep a vendor's profile off this model, and warn once of each near miss."""
    if "deepagents" not in sys.modules:
        return
    try:
        if _checked_at.get(name) == _registry_version():
            return
        _claim_key(name)
        _checked_at[name] = _registry_version()
        misses = _misses_to_report(name)
    except Exception as error:  # noqa: BLE001 - whatever deepagents changed, the call needs none of it
        _report_once(str(error))
        return
    for miss in misses:
        _warned.add((name, miss))
        warnings.warn(f"{miss} See explain_profile(model).", ProfileWarning, stacklevel=2)


def registered_by_user(name: str) -> bool:
    """Whether this model has a harness profile of its own."""
    found = _private.harness_profiles().get(profile_key(name))
    return found is not None and found is not _placeholder()


def find_near_misses(name: str, *, from_string: bool = False) -> tuple[NearMiss, ...]:
    key, shipped = profile_key(name), _private.shipped_profile_keys()
    misses = [
        NearMiss(other, "harness", reason)
        for other, profile in list(_private.harness_profiles().items())
        if other not in shipped and profile is not _placeholder()
        if (reason := _mismatch(other, name))
    ]
    misses += [
        NearMiss(other, "provider", reason)
        for other in list(_private.provider_profiles())
        if (reason := _mismatch(other, name))
    ]
    if not from_string and key not in specs_built:
        reason = f"a model instance never gets one; pass model={key!r} to create_deep_agent"
        misses += [NearMiss(other, "provider", reason) for other in provider_keys(key)]
    return tuple(misses)


def provider_keys(key: str) -> tuple[str, ...]:
    """The provider keys whose settings shape a model string."""
    return tuple(each for each in (PROVIDER, key) if _has_settings(each))


def _has_settings(key: str) -> bool:
    profile = _private.provider_profiles().get(key)
    return profile is not None and bool(profile.init_kwargs or profile.init_kwargs_factory)


def _registry_version() -> tuple[int, int, bool]:
    """A value that changes with each new key, and when the `gateway` provider gains settings."""
    harness, providers = _private.harness_profiles(), _private.provider_profiles()
    return len(harness), len(providers), _has_settings(PROVIDER)


@cache
def _placeholder() -> "HarnessProfile":
    from deepagents import HarnessProfile

    return HarnessProfile()


def _claim_key(name: str) -> None:
    """Make sure that the lookup for this model stops at a `gateway` key.

    Without an exact entry deepagents tries the bare name, so `openai:foo` would get that vendor's
    profile and lose ours. An empty entry ends the search, and merges away under a real one.
    """
    from deepagents import register_harness_profile

    _private.load_profiles()
    registry, key = _private.harness_profiles(), profile_key(name)
    if ":" in name and name in registry and key not in registry:
        register_harness_profile(key, _placeholder())


def _misses_to_report(name: str) -> list[NearMiss]:
    # With the exact key in use, a similar harness key is taken to be for some other model.
    has_own_profile = registered_by_user(name)
    return [
        miss
        for miss in find_near_misses(name)
        if not (miss.kind == "harness" and has_own_profile) and (name, miss) not in _warned
    ]


@cache
def _report_once(fault: str) -> None:
    _log.warning("Profiles are not checked for near misses. %s", fault)


def _mismatch(other: str, name: str) -> str | None:
    """Say how a key differs from this model's, if it is close enough to be a slip."""
    key = profile_key(name)
    prefix, _, rest = other.partition(":")
    if other in (key, PROVIDER):
        return None
    if other.casefold() == PROVIDER:
        return f"its letter case differs; register it as {PROVIDER!r}"
    if other.casefold() == key.casefold():
        fault = "its letter case differs"
    elif _plain(other) == _plain(key):
        fault = "':latest' is part of a name, and only one of the two has it"
    elif _plain(other) == _plain(name):
        fault = f"it lacks the prefix '{PROVIDER}:'"
    elif _plain(rest) == _plain(name):
        fault = f"its prefix is '{prefix}:', and this model's is '{PROVIDER}:' on every server"
    else:
        return None
    return f"{fault}; register it as {key!r}"


def _plain(name: str) -> str:
    return name.casefold().removesuffix(":latest")
