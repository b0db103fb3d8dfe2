"""The entry points that deepagents calls before it first reads or writes a profile.

They run for every deepagents user in the environment, so they import nothing of the model or the
middleware. They also run before any registration of the user's, which therefore wins.
"""

import logging
from collections.abc import Callable
from typing import Any

from deepagents import (
    HarnessProfile,
    ProviderProfile,
    register_harness_profile,
    register_provider_profile,
)
from langchain.agents.middleware import AgentMiddleware

from gateway_model import _private
from gateway_model.agents.profiles.strings import register_model_strings
from gateway_model.identity import PROVIDER, specs_built


def _default_middleware() -> list[AgentMiddleware[Any, Any, Any]]:
    from gateway_model.agents.middleware import GatewayMiddleware

    return [GatewayMiddleware()]


def _with_our_summariser(stock: Callable[..., Any]) -> Callable[..., Any]:
    def summariser(model: Any, backend: Any, **settings: Any) -> Any:
        if not (hasattr(model, "lean_tools") and model.guards):
            return stock(model, backend, **settings)
        from gateway_model.agents.window.summariser import Summariser

        return Summariser(backend)

    return summariser


def _before_building(spec: str) -> None:
    register_model_strings()
    specs_built.add(spec)


# Middleware only: a prompt, a description or an exclusion here could not be taken back.
HARNESS_DEFAULTS = HarnessProfile(extra_middleware=_default_middleware)
PROVIDER_DEFAULTS = ProviderProfile(pre_init=_before_building)


def register_harness_defaults() -> None:
    """Give every deep agent on a gateway model the default middleware and our summariser."""
    register_harness_profile(PROVIDER, HARNESS_DEFAULTS)
    try:
        _private.wrap_summariser_factory(_with_our_summariser)
    except ImportError as error:
        logging.getLogger(__name__).warning("Agents get deepagents' own summariser. %s", error)


def register_provider() -> None:
    """Make `create_deep_agent(model="gateway:<model>")` work."""
    register_provider_profile(PROVIDER, PROVIDER_DEFAULTS)
