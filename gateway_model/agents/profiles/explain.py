"""Which deepagents profiles a model gets, and which it only nearly gets. Needs no server."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Literal

from deepagents import HarnessProfile, register_harness_profile

from gateway_model import _private
from gateway_model.agents.profiles.plugin import specs_built
from gateway_model.identity import PROVIDER, profile_key

if TYPE_CHECKING:
    from gateway_model.chat_model import LocalGatewayChatModel

_PLACEHOLDER = HarnessProfile()


@dataclass(frozen=True)
class NearMiss:
    """A registration that looks meant for the model and does not apply to it."""

    key: str
    kind: Literal["harness", "provider"]
    reason: str

    def __str__(self) -> str:
        return f"The {self.kind} profile {self.key!r} does not apply: {self.reason}."


@dataclass(frozen=True)
class ProfileExplanation:
    """What `create_deep_agent` would find for a model. Print it for a report."""

    key: str
    matched: tuple[str, ...]
    """The harness keys that apply, the more general first."""
    profile: HarnessProfile
    """Their merged result."""
    provider_matched: tuple[str, ...]
    """The provider keys whose settings shape the model. Only a model string gets any."""
    near_misses: tuple[NearMiss, ...]

    def __str__(self) -> str:
        lines = [f"Key: {self.key}", f"Harness profiles: {', '.join(self.matched) or 'none'}"]
        settings = {each.name: _setting(self.profile, each.name) for each in fields(self.profile)}
        lines += [f"  {name}: {value}" for name, value in settings.items() if value]
        lines.append(f"Provider profiles: {', '.join(self.provider_matched) or 'none'}")
        lines += [f"Near miss: {miss}" for miss in self.near_misses]
        return "\n".join(lines)


def explain_profile(model: "LocalGatewayChatModel | str") -> ProfileExplanation:
    """Explain a model, or a `gateway:<model>` string as `create_deep_agent` takes it."""
    key = model if isinstance(model, str) else getattr(model, "profile_key", None)
    prefix, _, name = (key or "").partition(":")
    if key is None or prefix != PROVIDER or not name:
        given = repr(model) if isinstance(model, str) else f"a {type(model).__name__}"
        raise ValueError(
            f"explain_profile takes a LocalGatewayChatModel or 'gateway:<model>', not {given}."
        )
    _private.load_profiles()
    from_string = isinstance(model, str) or key in specs_built
    general = (PROVIDER,) if PROVIDER in _private.harness_profiles() else ()
    return ProfileExplanation(
        key=key,
        matched=(*general, key) if registered_by_user(name) else general,
        profile=_private.harness_profile_for(key),
        provider_matched=_provider_keys(key) if from_string else (),
        near_misses=find_near_misses(name, from_string=from_string),
    )


def claim_key(name: str) -> None:
    """Make sure that the lookup for this model stops at a `gateway` key.

    Without an exact entry deepagents tries the bare name, so `openai:foo` would get that vendor's
    profile and lose ours. An empty entry ends the search, and merges away under a real one.
    """
    _private.load_profiles()
    registry, key = _private.harness_profiles(), profile_key(name)
    if ":" in name and name in registry and key not in registry:
        register_harness_profile(key, _PLACEHOLDER)


def registered_by_user(name: str) -> bool:
    """Whether this model has a harness profile of its own."""
    return _private.harness_profiles().get(profile_key(name), _PLACEHOLDER) is not _PLACEHOLDER


def find_near_misses(name: str, *, from_string: bool = False) -> tuple[NearMiss, ...]:
    key, shipped = profile_key(name), _private.shipped_profile_keys()
    misses = [
        NearMiss(other, "harness", reason)
        for other, profile in list(_private.harness_profiles().items())
        if other not in shipped and profile is not _PLACEHOLDER
        if (reason := _mismatch(other, name))
    ]
    misses += [
        NearMiss(other, "provider", reason)
        for other in list(_private.provider_profiles())
        if (reason := _mismatch(other, name))
    ]
    if not from_string and key not in specs_built:
        reason = f"a model instance never gets one; pass model={key!r} to create_deep_agent"
        misses += [NearMiss(other, "provider", reason) for other in _provider_keys(key)]
    return tuple(misses)


def _provider_keys(key: str) -> tuple[str, ...]:
    registry = _private.provider_profiles()
    found = ((each, registry[each]) for each in (PROVIDER, key) if each in registry)
    return tuple(each for each, it in found if it.init_kwargs or it.init_kwargs_factory)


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


def _setting(profile: HarnessProfile, field: str) -> str:
    """One field of a profile as text, or nothing if it is unset."""
    if field == "extra_middleware":
        return ", ".join(each.name for each in profile.materialize_extra_middleware())
    value = getattr(profile, field)
    if field == "tool_description_overrides" or isinstance(value, frozenset):
        return ", ".join(sorted(getattr(each, "__name__", each) for each in value))
    return "" if value is None else repr(value)
