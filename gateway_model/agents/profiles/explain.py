"""Which deepagents profiles a model gets, and which it only nearly gets. Needs no server."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING

from deepagents import HarnessProfile

from gateway_model import _private
from gateway_model.config.build import register_profile_of_string
from gateway_model.identity import PROVIDER, specs_built
from gateway_model.profile_lookup import (
    NearMiss,
    find_near_misses,
    provider_keys,
    registered_by_user,
)

if TYPE_CHECKING:
    from gateway_model.chat_model import LocalGatewayChatModel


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
    if isinstance(model, str):
        register_profile_of_string(name)
    from_string = isinstance(model, str) or key in specs_built
    general = (PROVIDER,) if PROVIDER in _private.harness_profiles() else ()
    return ProfileExplanation(
        key=key,
        matched=(*general, key) if registered_by_user(name) else general,
        profile=_private.harness_profile_for(key),
        provider_matched=provider_keys(key) if from_string else (),
        near_misses=find_near_misses(name, from_string=from_string),
    )


def _setting(profile: HarnessProfile, field: str) -> str:
    """One field of a profile as text, or nothing if it is unset."""
    if field == "extra_middleware":
        return ", ".join(each.name for each in profile.materialize_extra_middleware())
    value = getattr(profile, field)
    if field == "tool_description_overrides" or isinstance(value, frozenset):
        return ", ".join(sorted(getattr(each, "__name__", each) for each in value))
    return "" if value is None else repr(value)
