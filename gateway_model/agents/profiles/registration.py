"""Keeps deepagents' profile lookup exact for a gateway model.

The model calls in here on every request, so the usual path is a few dictionary reads, and
deepagents is never imported for a program that does not use it.
"""

import warnings

from gateway_model import _private
from gateway_model.identity import PROVIDER


class ProfileWarning(UserWarning):
    """A registered profile looks meant for a model that will not get it."""


_checked_at: dict[str, tuple[int, int, bool]] = {}
_warned: set[tuple[str, str]] = set()


def before_profile_lookup(model_name: str) -> None:
    """Keep a vendor's profile off this model, and warn once of each near miss."""
    if not _private.deepagents_is_imported():
        return
    if _checked_at.get(model_name) == _registry_version():
        return

    from gateway_model.agents.profiles.explain import (
        claim_key,
        find_near_misses,
        registered_by_user,
    )

    claim_key(model_name)
    _checked_at[model_name] = _registry_version()
    # With the exact key in use, a similar harness key is taken to be for some other model.
    has_own_profile = registered_by_user(model_name)
    for miss in find_near_misses(model_name):
        if (miss.kind == "harness" and has_own_profile) or (model_name, str(miss)) in _warned:
            continue
        _warned.add((model_name, str(miss)))
        warnings.warn(f"{miss} See explain_profile(model).", ProfileWarning, stacklevel=2)


def _registry_version() -> tuple[int, int, bool]:
    """A value that changes with each new key, and when the `gateway` provider gains settings."""
    providers = _private.provider_profiles()
    general = providers.get(PROVIDER)
    shaped = general is not None and bool(general.init_kwargs or general.init_kwargs_factory)
    return len(_private.harness_profiles()), len(providers), shaped
