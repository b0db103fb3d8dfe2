"""deepagents' registries are global and only grow, so each test gets them back as they were."""

import pytest

from gateway_model import _private
from gateway_model.agents.profiles import plugin, registration


@pytest.fixture(autouse=True)
def _restored_profiles():
    _private.load_profiles()
    registries = [_private.harness_profiles(), _private.provider_profiles()]
    saved = [dict(registry) for registry in registries]
    yield
    for registry, entries in zip(registries, saved, strict=True):
        registry.clear()
        registry.update(entries)
    for memory in (plugin.specs_built, registration._checked_at, registration._warned):
        memory.clear()
