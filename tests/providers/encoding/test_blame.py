import json

import pytest

from gateway_providers.encoding.blame import name_tool
from gateway_providers.failures import Failure

ODD = {"type": "datetime", "description": "When it's due."}
BODY = {
    "tools": [
        {"function": {"name": name, "parameters": {"type": "object", "properties": {"a": field}}}}
        for name, field in [
            ("ls", {"type": "string"}),
            ("book", ODD),
            ("find", {"$ref": "#/$defs/Gone"}),
        ]
    ]
}


def advice(detail, body=BODY):
    failure = Failure("invalid_request", "refused", detail=detail)
    name_tool(failure, body)
    return failure.advice


@pytest.mark.parametrize(
    ("detail", "name"),
    [
        (json.dumps([{"path": [1, "function", "parameters", "type"]}], indent=2), "book"),
        (json.dumps(json.dumps([{"path": [2, "function", "parameters"]}], indent=2)), "find"),
        ("Invalid 'tools[1].function.parameters'", "book"),
        ("{'loc': ('body', 'tools', 2, 'function'), 'msg': 'bad'}", "find"),
        (f"JSON schema conversion failed:\nUnrecognized schema: {json.dumps(ODD)}", "book"),
        ("JSON schema conversion failed:\nError resolving ref #/$defs/Gone: $defs not in", "find"),
    ],
)
def test_the_tool_is_found_by_its_position_or_by_what_is_quoted(detail, name):
    assert advice(detail).endswith(f'the tool "{name}".')


@pytest.mark.parametrize("detail", ["Failed to parse grammar", "Roles must alternate"])
def test_no_tool_is_blamed_without_evidence(detail):
    assert advice(detail) == ""


def test_the_only_tool_is_blamed_for_a_grammar():
    assert '"ls"' in advice("Failed to parse grammar", {"tools": BODY["tools"][:1]})
