"""The entry points that deepagents calls before it first reads or writes a profile.

They run for every deepagents user in the environment, so they import nothing of the model or the
middleware. They also run before any registration of the user's, which therefore wins.
"""

from typing import Any

from deepagents import (
    HarnessProfile,
    ProviderProfile,
    register_harness_profile,
    register_provider_profile,
)
from langchain.agents.middleware import AgentMiddleware

from gateway_model.agents.profiles.strings import register_model_strings
from gateway_model.identity import PROVIDER, specs_built


def _default_middleware() -> list[AgentMiddleware[Any, Any, Any]]:
    from gateway_model.agents.middleware import GatewayMiddleware

    return [GatewayMiddleware()]


def _before_building(spec: str) -> None:
    register_model_strings()
    specs_built.add(spec)


# Middleware only: a prompt, a description or an exclusion here could not be taken back.
HARNESS_DEFAULTS = HarnessProfile(extra_middleware=_default_middleware)
PROVIDER_DEFAULTS = ProviderProfile(pre_init=_before_building)


def register_harness_defaults() -> None:
    """Give every deep agent on a gateway model the default middleware."""
    register_harness_profile(PROVIDER, HARNESS_DEFAULTS)


def register_provider() -> None:
    """Make `create_deep_agent(model="gateway:<model>")` work."""
    register_provider_profile(PROVIDER, PROVIDER_DEFAULTS)
