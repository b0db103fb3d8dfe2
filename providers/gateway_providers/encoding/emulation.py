"""Tool calling in plain text, for a template or a server that has none.

Calls are asked for in the Hermes form, which the most open models have seen in training.
"""

import json
from collections.abc import Sequence
from itertools import groupby

from gateway_providers import schemas
from gateway_providers.request import Json, OutputFormat, PastCall, Tool, Turn

# Small models follow this shape, and took a plainer description for something to explain.
_INSTRUCTIONS = """\
# Tools

You have working tools. Their signatures are inside <tools></tools> XML tags:
<tools>
{tools}
</tools>

To call a tool, reply with a JSON object of its name and arguments inside \
<tool_call></tool_call> XML tags:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>"""


def describe_tools(tools: Sequence[Tool]) -> str:
    """Return the instruction that offers the tools."""
    functions = (
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        for tool in tools
    )
    lines = (_json({"type": "function", "function": function}) for function in functions)
    return _INSTRUCTIONS.format(tools="\n".join(lines))


def with_calls_as_text(turn: Turn) -> Turn:
    """Write a turn's calls, if it has any, into its text."""
    if not turn.calls:
        return turn
    text = "\n".join(filter(None, (turn.text, *map(_call, turn.calls))))
    return Turn("assistant", text, turn.reasoning)


def results_as_text(turns: Sequence[Turn]) -> list[Turn]:
    """Write each run of results as one user message."""
    rendered: list[Turn] = []
    for is_result, group in groupby(turns, lambda turn: turn.role == "tool"):
        run = list(group)
        rendered += [Turn("user", "\n".join(map(_result, run)))] if is_result else run
    return rendered


def demand_call(tools: Sequence[Tool]) -> str:
    """Return the words for a forced call. A grammar does not tell the model what is wanted."""
    names = [tool.name for tool in tools if tool.allowed]
    which = f"the tool {names[0]}" if len(names) == 1 else "one of the tools"
    if 1 < len(names) < len(tools):
        which += f" {', '.join(names)}"
    return f"Call {which} now. Do not answer in plain text."


def call_as_output(tools: Sequence[Tool], *, several: bool = False) -> OutputFormat:
    """Return an output format whose grammar leaves the model nothing to write but a call.

    A list of calls is allowed only on request: given that choice, small models pick worse tools.
    """
    options: list[Json] = []
    definitions: Json = {}
    for position, tool in enumerate(tools):
        arguments = schemas.embed(tool.parameters, f"tool{position}", definitions)
        options.append(
            {
                "type": "object",
                "properties": {"name": {"enum": [tool.name]}, "arguments": arguments},
                "required": ["name", "arguments"],
                "additionalProperties": False,
            }
        )
    schema: Json = options[0] if len(options) == 1 else {"anyOf": options}
    if several:
        schema = {"type": "array", "items": schema, "minItems": 1}
    return OutputFormat({**schema, "$defs": definitions} if definitions else schema, "tool_call")


def describe_output(output: OutputFormat) -> str:
    """Return the instruction for a JSON answer. A grammar never shows the model its schema."""
    shape = f" that fits this JSON Schema: {_json(output.schema)}" if output.schema else "."
    return f"Give your final answer as JSON and nothing else: one value{shape}"


def _call(call: PastCall) -> str:
    return f"<tool_call>\n{_json({'name': call.name, 'arguments': call.arguments})}\n</tool_call>"


def _result(turn: Turn) -> str:
    # A result must not be able to end itself and go on as the user.
    text = turn.text.replace("</tool_response>", "<\\/tool_response>")
    return f"<tool_response>\n{text}\n</tool_response>"


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
