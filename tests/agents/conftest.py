"""deepagents' registries are global and only grow, so each test gets them back as they were."""

import pytest

from gateway_model import _private, identity, profile_lookup


@pytest.fixture(autouse=True)
def _restored_profiles():
    _private.load_profiles()
    registries = [_private.harness_profiles(), _private.provider_profiles()]
    saved = [dict(registry) for registry in registries]
    yield
    for registry, entries in zip(registries, saved, strict=True):
        registry.clear()
        registry.update(entries)
    for memory in (identity.specs_built, profile_lookup._checked_at, profile_lookup._warned):
        memory.clear()
