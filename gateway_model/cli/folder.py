"""A deep agent that sees one real folder."""

from collections.abc import Sequence
from typing import Any

from deepagents import create_deep_agent
from deepagents.middleware import FilesystemMiddleware
from langchain.agents.middleware import AgentMiddleware
from langgraph.graph.state import CompiledStateGraph

from gateway_model.agents.files.backend import FolderBackend
from gateway_model.agents.profiles.explain import explain_profile
from gateway_model.chat_model import LocalGatewayChatModel
from gateway_model.cli.terminal import CommandError

_INSTRUCTIONS = "The user's folder is at /. Read a file before you say what it holds."
_READ_ONLY = "You cannot change files."


def folder_agent(
    model: LocalGatewayChatModel, backend: FolderBackend
) -> CompiledStateGraph[Any, Any, Any, Any]:
    """Return a deep agent over a folder. Its subagents share its backend, and so its limits."""
    middleware: Sequence[AgentMiddleware[Any, Any, Any]] = ()
    if not backend.writable:
        # Tools that could only fail would take up a small window, and tempt a small model.
        readers = FilesystemMiddleware(
            backend=backend,
            tools=["ls", "read_file", "glob", "grep"],
            custom_tool_descriptions=explain_profile(model).profile.tool_description_overrides,
        )
        middleware = [readers]
    prompt = _INSTRUCTIONS if backend.writable else f"{_INSTRUCTIONS} {_READ_ONLY}"
    try:
        return create_deep_agent(
            model=model, backend=backend, middleware=middleware, system_prompt=prompt
        )
    except ValueError as error:
        raise CommandError(
            f"The harness profile {model.profile_key} is unusable: {error}"
        ) from None
