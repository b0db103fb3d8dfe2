"""`gateway:<name>` as a model string, for LangChain and deepagents."""

from typing import Any

from gateway_model import _private
from gateway_model.identity import PROVIDER


def register_model_strings() -> None:
    """Make `init_chat_model` and `create_agent` take `gateway:<name>`, as deepagents does unasked.

    The name is an entry of the config file, or else a model of the server.
    """
    _private.add_chat_model_provider(PROVIDER, "gateway_model", "LocalGatewayChatModel", _build)


def _build(cls: Any, **settings: Any) -> Any:
    from gateway_model.config.build import build_from_string

    return build_from_string(cls, **settings)
