"""Every private third-party name that this package relies on.

Nothing else in the package imports one, and `OVERRIDDEN` lists those that our subclasses replace;
tests/agents/test_private.py holds both rules. Importing this module loads no framework, and a name
that has moved raises `ImportError` with the release that moved it.

We also rely on behaviour that has no documented contract, each pinned where it is used:

- LangGraph's task paths, `graph:step:` tags, `lc_*` metadata and `lc_run--` message ids, and the
  variable `LANGSERVE_GRAPHS` that its server sets (tests/lanes).
- `var_child_runnable_config` holds the config of the enclosing run (tests/lanes).
- Pydantic keeps private attributes in `__pydantic_private__` (every test of the model).
- LangChain ends a tool's run in the context in which it began it (tests/telemetry/test_tree.py).
- LangChain only calls `get` on a configure hook's variable (tests/telemetry/test_idle.py).
- httpcore reads a request's timeouts anew as it starts on the body (tests/faults/test_timing.py).
"""

import inspect
import logging
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from deepagents import HarnessProfile, ProviderProfile
    from deepagents.backends import BackendProtocol
    from httpx_sse._decoders import SSEDecoder
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import RunnableConfig
    from langchain_core.tools import BaseTool

OVERRIDDEN = {
    "langchain_core.language_models.BaseChatModel": (
        "_convert_cached_generations",
        "_get_invocation_params",
        "_get_llm_string",
        "_get_ls_params",
        "_serialized",
    ),
}
"""Private members of base classes, beyond those that LangChain tells every model to write."""

_BOOTSTRAP = "deepagents.profiles._builtin_profiles"
_HARNESS = "deepagents.profiles.harness.harness_profiles"
_FILESYSTEM = "deepagents.middleware.filesystem"
_SUBAGENTS = "deepagents.middleware.subagents"

# deepagents picks among these by backend, so a tool can have more than one stock description.
_DESCRIPTIONS = {
    "LIST_FILES_TOOL_DESCRIPTION": "ls",
    "READ_FILE_TOOL_DESCRIPTION": "read_file",
    "READ_FILE_VIDEO_TOOL_DESCRIPTION": "read_file with video",
    "WRITE_FILE_TOOL_DESCRIPTION": "write_file",
    "EDIT_FILE_TOOL_DESCRIPTION": "edit_file",
    "DELETE_TOOL_DESCRIPTION": "delete",
    "GLOB_TOOL_DESCRIPTION": "glob",
    "GREP_TOOL_DESCRIPTION": "grep",
    "_GREP_TOOL_DESCRIPTION_WITHOUT_EXECUTE": "grep",
    "EXECUTE_TOOL_DESCRIPTION": "execute",
    "_EXECUTE_TOOL_DESCRIPTION_WITH_GREP_ONLY": "execute",
    "_EXECUTE_TOOL_DESCRIPTION_WITH_GLOB_ONLY": "execute",
    "_EXECUTE_TOOL_DESCRIPTION_WITHOUT_SEARCH": "execute",
}


def _find(module: str, name: str) -> Any:
    try:
        return getattr(import_module(module), name)
    except (ImportError, AttributeError) as error:
        from importlib.metadata import version

        package = module.partition(".")[0].replace("_", "-")
        raise ImportError(
            f"langchain-local-gateway needs {module}.{name}, which {package} {version(package)} "
            f"does not have. Upgrade langchain-local-gateway, or install an earlier {package}."
        ) from error


_load = cache(_find)


def sse_decoder() -> "SSEDecoder":
    """A new decoder of server-sent events; httpx-sse's public readers insist on doing the I/O."""
    decoder: SSEDecoder = _load("httpx_sse._decoders", "SSEDecoder")()
    return decoder


def add_chat_model_provider(
    provider: str, module: str, class_name: str, build: Callable[..., Any]
) -> None:
    """Teach `init_chat_model` a prefix. LangChain has no public way to add one."""
    table = _load("langchain.chat_models.base", "_BUILTIN_PROVIDERS")
    table.setdefault(provider, (module, class_name, build))


def load_profiles() -> None:
    """Have deepagents register its own profiles and its plugins', if it has not yet."""
    _load("deepagents.profiles.provider", "get_provider_profile")("any")


def harness_profiles() -> Mapping[str, "HarnessProfile"]:
    """deepagents' live registry, which only ever grows."""
    registry: Mapping[str, HarnessProfile] = _load(_HARNESS, "_HARNESS_PROFILES")
    return registry


def provider_profiles() -> Mapping[str, "ProviderProfile"]:
    """deepagents' live registry, which only ever grows."""
    module = "deepagents.profiles.provider.provider_profiles"
    registry: Mapping[str, ProviderProfile] = _load(module, "_PROVIDER_PROFILES")
    return registry


def shipped_profile_keys() -> frozenset[str]:
    """The harness keys that came with deepagents or a plugin, and not from the user."""
    keys: frozenset[str] = _find(_BOOTSTRAP, "_BOOTSTRAP_HARNESS_KEYS")  # rebound once loaded
    return keys


def harness_profile_for(model: "BaseChatModel | str") -> "HarnessProfile":
    """The merged profile that `create_deep_agent` would use for a model or a spec."""
    spec = model if isinstance(model, str) else None
    profile: HarnessProfile = _load(_HARNESS, "_harness_profile_for_model")(model, spec)
    return profile


def stock_descriptions() -> dict[str, str]:
    """Map each description that deepagents gives a file or shell tool to what it describes."""
    return {_load(_FILESYSTEM, name).strip(): tool for name, tool in _DESCRIPTIONS.items()}


def stock_task_description() -> tuple[str, str]:
    """The `task` tool's description, before and after its list of subagents."""
    template: str = _load(_SUBAGENTS, "TASK_TOOL_DESCRIPTION")
    before, _, after = template.partition("{available_agents}")
    return before, after


def stock_subagent_description() -> str:
    description: str = _load(_SUBAGENTS, "DEFAULT_GENERAL_PURPOSE_DESCRIPTION")
    return description


def wrap_summariser_factory(wrap: Callable[[Callable[..., Any]], Callable[..., Any]]) -> None:
    """Choose the summariser that `create_deep_agent` starts from. A profile can't replace it."""
    module, name = "deepagents.graph", "create_summarization_middleware"
    # The original is cached, so a second call replaces the first wrapper.
    setattr(import_module(module), name, wrap(_load(module, name)))


def summary_call_config() -> "RunnableConfig":
    """The marks by which LangChain knows a summary call, and keeps it out of an agent's streams."""
    config: RunnableConfig = _load("langchain.agents.middleware.summarization", "_summary_config")()
    return config


def backend_of(tool: "BaseTool") -> "BackendProtocol":
    """The backend behind one of deepagents' file tools, which close over their middleware."""
    middleware = inspect.getclosurevars(cast(Any, tool).func).nonlocals["self"]
    backend: BackendProtocol = middleware.backend
    return backend


@cache
def keep_query_out_of_httpx_logs(url: str) -> None:
    """A client logs each URL that it sends to, at INFO, and a query may hold a key."""

    def hide(record: logging.LogRecord) -> bool:
        before, found, query = record.getMessage().partition(f"{url}?")
        if found:
            record.msg, record.args = f"{before}{url} {query.partition(' ')[2]}", ()
        return True

    for library in ("httpx", "httpx2"):
        logging.getLogger(library).addFilter(hide)


def is_unset(meter_provider: object) -> bool:
    """Whether this is one of the API's stand-ins for an SDK, of which one has no public name."""
    return type(meter_provider).__module__.startswith("opentelemetry.metrics")
