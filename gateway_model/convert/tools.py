"""Tools, tool choices and output formats in the forms that LangChain passes them."""

import inspect
import re
import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_json_schema, convert_to_openai_tool
from pydantic_core import from_json, to_json

from gateway_providers.json_values import dig, objects
from gateway_providers.request import Json, OutputFormat, Tool

ToolLike = Mapping[str, Any] | type | Callable[..., Any] | BaseTool
ToolChoice = Mapping[str, Any] | str | bool | None
StructuredMethod = Literal["json_schema", "function_calling", "json_mode"]

# An agent binds the same tools on every turn, and converting one costs more than sending it.
# Entries hold JSON, so that each caller gets a copy of its own.
_converted: weakref.WeakKeyDictionary[object, tuple[object, bytes]] = weakref.WeakKeyDictionary()


def to_definition(tool: ToolLike, strict: bool | None = None) -> Json:
    """Return a tool in OpenAI's form."""
    source, state = _cache_entry(tool)
    if source is None:
        return convert_to_openai_tool(tool, strict=strict)
    cached = _converted.get(source)
    if cached is None or cached[0] != (state, strict):
        definition = to_json(convert_to_openai_tool(tool, strict=strict))
        cached = _converted[source] = ((state, strict), definition)
    result: Json = from_json(cached[1])
    return result


def _cache_entry(tool: ToolLike) -> tuple[object, object]:
    """Return the object that a definition comes from, and all else that could change it."""
    if isinstance(tool, dict):
        return None, None
    if inspect.isfunction(tool):
        defaults = repr((tool.__defaults__, tool.__kwdefaults__))
        return tool, (tool.__name__, tool.__doc__, dict(tool.__annotations__), defaults)
    if isinstance(tool, BaseTool) and isinstance(tool.args_schema, type):
        # LangChain makes this class anew whenever the tool's schema is replaced.
        return tool.tool_call_schema, (tool.name, tool.description)
    return None, None


def read_tools(
    definitions: Sequence[ToolLike], choice: ToolChoice
) -> tuple[list[Tool], Literal["auto", "none", "required"]]:
    """Return the tools to offer and how. A named choice is the only tool, and required."""
    tools = [_read_tool(definition) for definition in definitions]
    if isinstance(choice, Mapping):
        if choice.get("type") == "allowed_tools":
            return _read_subset(tools, choice.get("allowed_tools") or choice)
        choice = _name_in(choice) or choice.get("type")
    if choice in (None, False, "auto"):
        return tools, "auto"
    if choice == "none":
        return tools, "none"
    if tools and choice in (True, "any", "required"):
        return tools, "required"
    return _named(tools, [choice]), "required"


def _read_subset(
    tools: list[Tool], subset: Mapping[str, Any]
) -> tuple[list[Tool], Literal["auto", "required"]]:
    """Read OpenAI's `allowed_tools`. Only a forced call can be held to a part of the list."""
    names = [_name_in(entry) for entry in objects(subset.get("tools"))]
    if not names or subset.get("mode") not in ("auto", "required"):
        raise ValueError("allowed_tools needs a mode, 'auto' or 'required', and a list of tools.")
    allowed = _named(tools, names)
    if subset["mode"] == "auto":
        return allowed, "auto"
    return [replace(tool, allowed=tool.name in names) for tool in tools], "required"


def _name_in(choice: Mapping[str, Any]) -> Any:
    return dig(choice, "function", "name") or choice.get("name")


def _named(tools: list[Tool], names: Sequence[object]) -> list[Tool]:
    bound = [tool.name for tool in tools]
    for name in names:
        if name not in bound:
            listed = ", ".join(bound) or "none"
            raise ValueError(f"tool_choice={name!r} matches no bound tool. Bound tools: {listed}.")
    return [tool for tool in tools if tool.name in names]


def _read_tool(tool: ToolLike) -> Tool:
    definition = tool if isinstance(tool, dict) and "function" in tool else to_definition(tool)
    if (function := definition.get("function")) is None:
        raise ValueError(
            f"A {definition.get('type')!r} tool runs at its vendor. Bind a function instead."
        )
    return Tool(
        function["name"],
        function.get("description") or "",
        function.get("parameters") or {"type": "object", "properties": {}},
        function.get("strict"),
    )


def to_response_format(schema: Mapping[str, Any] | type, strict: bool | None = None) -> Json:
    """Return OpenAI's `response_format` for a class, a JSON Schema or a tool definition."""
    if isinstance(schema, Mapping):
        if schema.get("type") in ("json_schema", "json_object", "text"):
            return dict(schema)
        function = schema.get("function", schema)
        inner = next(
            (function[k] for k in ("parameters", "input_schema", "schema") if k in function), schema
        )
        name = function.get("name") or schema.get("title") or "answer"
    else:
        inner, name = convert_to_json_schema(schema), schema.__name__
    spec = {"name": re.sub(r"[^\w-]", "_", name, flags=re.ASCII), "schema": inner}
    return {
        "type": "json_schema",
        "json_schema": spec if strict is None else {**spec, "strict": strict},
    }


def read_output(response_format: Mapping[str, Any] | type | None) -> OutputFormat | None:
    """Return the JSON answer that a `response_format` asks for, if any."""
    if response_format is None:
        return None
    response_format = to_response_format(response_format)
    if response_format["type"] == "text":
        return None
    spec = response_format.get("json_schema", {})
    return OutputFormat(spec.get("schema"), spec.get("name", "answer"), spec.get("strict"))
