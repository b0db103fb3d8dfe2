"""What the caller's options and the call style change about a decoded reply."""

import json

import pytest

from gateway_providers.decoding import reasons
from tests.replies.test_cases import model_for
from tests.support.styles import STYLES, reasoning_of

BOOK = {
    "type": "function",
    "function": {
        "name": "book",
        "description": "Book a berth.",
        "parameters": {"type": "object", "properties": {"boat": {"type": "string"}}},
    },
}

every_provider = pytest.mark.parametrize("provider", ["ollama", "vllm", "llamacpp", "lmstudio"])
every_style = pytest.mark.parametrize("ask", STYLES.values(), ids=STYLES)


def replying(provider, text="", boats=(), finish="stop", **settings):
    """A model whose server gives this text, and a call for each boat, whatever it is asked."""
    encode = dict if provider == "ollama" else json.dumps
    calls = [
        {
            "index": at,
            "id": f"c{at}",
            "function": {"name": "book", "arguments": encode({"boat": b})},
        }
        for at, b in enumerate(boats)
    ]
    message = {"role": "assistant", "content": text, "tool_calls": calls}
    if provider == "ollama":
        whole = {"message": message, "done": True, "done_reason": finish}
        stream = [whole]
    else:
        whole = {"choices": [{"message": message, "finish_reason": finish}]}
        stream = [{"choices": [{"delta": message, "finish_reason": finish}]}, "[DONE]"]
    case = {"provider": provider, "model": "house", "tools": [], "status": 200}
    return model_for({**case, "whole": whole, "stream": stream}, **settings)


def booked(message):
    assert not message.invalid_tool_calls
    return [call["args"]["boat"] for call in message.tool_calls]


@every_provider
@every_style
@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["Wren", "Tern"]),
        ({"allow_duplicate_calls": True}, ["Wren", "Wren", "Tern"]),
        ({"parallel_tool_calls": False}, ["Wren"]),
    ],
)
def test_which_of_several_calls_run(provider, ask, options, expected):
    model = replying(provider, boats=["Wren", "Wren", "Tern"]).bind_tools([BOOK], **options)
    assert booked(ask(model, "Go on.")) == expected


@every_provider
def test_an_invalid_call_holds_its_reason(provider):
    model = replying(provider, boats=["Wre"], finish="length").bind_tools([BOOK])
    [call] = model.invoke("Go on.").invalid_tool_calls
    assert call["error"] == reasons.CUT
    [call] = STYLES["stream"](model, "Go on.").invalid_tool_calls
    assert call["args"].endswith(reasons.CUT)


@every_provider
@pytest.mark.parametrize("settings", [{}, {"max_tokens": 99}, {"first_token_timeout": 9}])
def test_a_lone_closing_tag_is_split_and_then_known_to_streams(provider, settings):
    model = replying(provider, "Why.\n</think>\n\nSo.", **settings)
    for ask in STYLES["invoke"], STYLES["stream"]:
        message = ask(model, "Go on.")
        assert (reasoning_of(message), message.text) == ("Why.", "So.")
