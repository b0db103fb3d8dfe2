"""What is worked out once about an agent's tools, so that a turn only has to look it up."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from pydantic import BaseModel

from gateway_model import _private
from gateway_model.agents.tools import lean
from gateway_model.agents.tools.arguments import Parameters
from gateway_providers.estimate import estimate_tokens

Tool = BaseTool | dict[str, Any]


def fingerprint(tools: Sequence[Tool]) -> list[object]:
    """Equal for tools that look the same. Identity won't do: deepagents copies `grep` each turn."""
    return [
        (tool.name, tool.description, tool.args_schema) if isinstance(tool, BaseTool) else tool
        for tool in tools
    ]


class Toolset:
    """One list of tools, as offered to one model."""

    def __init__(self, tools: Sequence[Tool], model: BaseChatModel, *, shorten: bool) -> None:
        self._built_in = {
            position: lean.lean(tool) if shorten else tool
            for position, tool in enumerate(tools)
            if isinstance(tool, BaseTool) and lean.is_built_in(tool)
        }
        offered = self.offer(tools)
        definitions = [_definition(tool) for tool in offered]
        self.parameters = {
            each["name"]: Parameters(
                each.get("parameters") or {},
                built_in=at in self._built_in,
                closed=_drops_unknown_arguments(tools[at]),
                defaults=None if offered[at] is tools[at] else lean.DEFAULTS.get(each["name"]),
            )
            for at, each in enumerate(definitions)
            if "name" in each
        }
        self.tokens = estimate_tokens(json.dumps(definitions, ensure_ascii=False, default=str))
        # Exclusions are applied further in, so only the profile shows them.
        self.built_in = frozenset(tool.name for tool in self._built_in.values())
        if self.built_in:
            self.built_in -= _private.harness_profile_for(model).excluded_tools
        self.has_read_file = "read_file" in self.built_in

    def offer(self, tools: Sequence[Tool]) -> list[Tool]:
        """The tools to show the model. The built-in ones are the same objects on every turn."""
        return [self._built_in.get(position, tool) for position, tool in enumerate(tools)]


def _definition(tool: Tool) -> Mapping[str, Any]:
    if isinstance(tool, dict):
        definition: Mapping[str, Any] = tool.get("function", tool)
        return definition
    return convert_to_openai_function(tool)


def _drops_unknown_arguments(tool: Tool) -> bool:
    """LangChain filters arguments by a schema that is a class. An MCP tool's go to its server."""
    schema = getattr(tool, "args_schema", None)
    if not (isinstance(schema, type) and issubclass(schema, BaseModel)):
        return False
    # Under an alias, a field has a name that its JSON Schema does not show.
    aliased = any(field.validation_alias for field in schema.model_fields.values())
    return schema.model_config.get("extra") != "allow" and not aliased
