"""Which tool a server's complaint about a schema is about. No server names it."""

import json
import re
from collections.abc import Iterator, Sequence

from gateway_providers.failures import Failure
from gateway_providers.json_codec import encode
from gateway_providers.request import Json

_ABOUT_A_SCHEMA = re.compile(r"schema|grammar|function\W+parameters|tools\W+\d", re.IGNORECASE)
# Validators give a path: `tools[3]`, `tools.3`, or LM Studio's `[3, "function", ...]`.
_POSITION = re.compile(r"tools\W{1,4}(\d{1,4})\b|\b(\d{1,4}),function,")
# The server's quotation may be indented, and escaped once for each proxy.
_LAYOUT = re.compile(r"""\\+n|[\s\\"']""")


def name_tool(failure: Failure, body: Json) -> None:
    """If the failure is about the schema of a tool in this request, add its name to the advice."""
    said = _LAYOUT.sub("", failure.detail[:4_000])
    if failure.kind not in ("invalid_request", "server") or not _ABOUT_A_SCHEMA.search(said):
        return
    functions = [tool["function"] for tool in body.get("tools") or () if "function" in tool]
    names = _by_position(functions, said) or _by_quotation(functions, said)
    if not names and len(functions) == 1:
        names = [functions[0]["name"]]
    if names:
        listed = ", ".join(json.dumps(name, ensure_ascii=False) for name in names)
        failure.advice = f"Correct or simplify the parameters of the tool {listed}."


def _by_position(functions: Sequence[Json], said: str) -> list[str]:
    positions = {int(first or second) for first, second in _POSITION.findall(said)}
    return [each["name"] for position, each in enumerate(functions) if position in positions]


def _by_quotation(functions: Sequence[Json], said: str) -> list[str]:
    """Return the tools that hold the longest piece of schema that the server quotes."""
    lengths = [
        max((len(piece) for piece in _pieces(each.get("parameters")) if piece in said), default=0)
        for each in functions
    ]
    longest = max(lengths, default=0)
    return [each["name"] for each, n in zip(functions, lengths, strict=True) if 0 < n == longest]


def _pieces(value: object) -> Iterator[str]:
    """Yield what a server might quote: each subschema, reference and pattern."""
    if isinstance(value, list):
        for member in value:
            yield from _pieces(member)
    elif isinstance(value, dict) and value:
        yield _LAYOUT.sub("", encode(value).decode())
        for key, member in value.items():
            if key in ("$ref", "pattern") and isinstance(member, str):
                yield _LAYOUT.sub("", member)
            yield from _pieces(member)
