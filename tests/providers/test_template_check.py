"""No template loses part of a prompt unnoticed. `tests/live/test_templates.py` uses real ones."""

import json

import pytest
from langchain_core.exceptions import ModelInvalidRequestError
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from gateway_model.server import tracker
from tests.support.fake_replies import error
from tests.support.fake_server import FakeServer

TOOLS = [{"name": "count_boats", "description": "Count."}]
HISTORY = [
    SystemMessage("Be brief."),
    HumanMessage("How many?"),
    AIMessage(
        "Counting.", tool_calls=[{"name": "count_boats", "args": {"pier": "north"}, "id": "1"}]
    ),
    ToolMessage("Twelve.", tool_call_id="1"),
]
RENDERERS = ("ollama", "llamacpp", "vllm")
ESSENTIALS = ("Be brief.", "How many?", "north", "Twelve.", "Count.")


def render(body, faults=()):
    """A chat template with the given faults."""
    messages = body["messages"]
    hides_tools = "tools" in faults or ("late tools" in faults and messages[-1]["role"] != "user")
    lines = [] if hides_tools else [json.dumps(body.get("tools"))]
    for message in messages[-1:] if "history" in faults else messages:
        hides_calls = "calls" in faults or ("beside" in faults and message["content"])
        calls = "" if hides_calls else json.dumps(message.get("tool_calls"))
        if message["role"] not in faults:
            lines.append(f"<{message['role']}>{message['content']}{calls}")
    return "\n".join(lines)


def serve(provider, template):
    server = FakeServer(provider)
    shown = {"template": "{{ .Messages }}", "capabilities": ["tools"]}
    server.routes = {
        "ollama": {
            "/api/show": shown,
            "render": lambda body: {"_debug_info": {"rendered_template": template(body)}},
        },
        "llamacpp": {
            "/props": {"default_generation_settings": {}, "chat_template": "{{ tools }}"},
            "/apply-template": lambda body: {"prompt": template(body)},
        },
        "vllm": {
            "/version": {"version": "0.32.0"},
            "/tokenize": lambda body: {"tokens": list(template(body).encode())},
            "/detokenize": lambda body: {"prompt": bytes(body["tokens"]).decode()},
        },
    }[provider]
    return server


def renders(server):
    return [request.body for request in server.requests if request.only_renders]


@pytest.mark.parametrize("provider", RENDERERS)
@pytest.mark.parametrize(
    ("faults", "dropped"),
    [
        ((), set()),
        (("system",), {"system prompt"}),
        (("tools",), {"tools"}),
        (("calls",), {"earlier calls"}),
        (("beside",), {"calls beside text"}),
        (("tool",), {"tool results"}),
        (("late tools",), {"tool results"}),
        (
            ("system", "tools", "calls", "tool"),
            {"system prompt", "tools", "earlier calls", "tool results"},
        ),
    ],
)
def test_what_a_template_drops_reaches_the_model_another_way(provider, faults, dropped):
    with serve(provider, lambda body: render(body, faults)) as server:
        model = server.chat_model()
        model.bind_tools(TOOLS).invoke(HISTORY)
    assert model.server.info.dropped == dropped
    assert [text for text in ESSENTIALS if text not in render(server.chats[-1], faults)] == []
    assert ("tools" in server.chats[-1]) == ("tools" not in faults)


def run_together(body):
    return "".join(message["content"] for message in body["messages"])


@pytest.mark.parametrize(
    ("provider", "source", "template"),
    [
        ("ollama", "{{ .Prompt }}", run_together),
        *((provider, None, lambda body: render(body, ["history"])) for provider in RENDERERS),
    ],
)
def test_without_a_chat_template_only_a_lone_message_is_sent(provider, source, template):
    with serve(provider, template) as server:
        if source:
            server.routes["/api/show"] = {"template": source, "capabilities": ["completion"]}
        model = server.chat_model()
        assert model.invoke("Once upon").text
        sent = len(server.chats)
        for runnable, messages in (model, HISTORY[:2]), (model.bind_tools(TOOLS), "Count."):
            with pytest.raises(ModelInvalidRequestError, match=r"no chat.*(TEMPLATE|--chat-templ)"):
                runnable.invoke(messages)
        assert len(server.chats) == sent


def test_a_prompt_shown_without_its_special_tokens_is_no_fault():
    with serve("vllm", run_together) as server:
        assert server.chat_model().invoke(HISTORY).text == "Hello."


def test_an_ollama_that_cannot_render_is_judged_by_the_source():
    with FakeServer("ollama") as server:
        server.routes["/api/show"] = {"template": "{{ .Prompt }}", "capabilities": ["completion"]}
        with pytest.raises(ModelInvalidRequestError, match="TEMPLATE"):
            server.chat_model().invoke(HISTORY[:2])
        assert [body["options"]["num_predict"] for body in renders(server)] == [1]
        assert not server.chats


def test_a_template_is_checked_once_until_it_changes(monkeypatch):
    monkeypatch.setattr(tracker, "_FRESH_FOR", 0)
    faults = []
    with serve("ollama", lambda body: render(body, faults)) as server:
        model = server.chat_model()
        model.invoke("hi")
        model.invoke("hi")
        assert len(renders(server)) == 1
        faults.append("system")
        server.routes["/api/show"]["template"] += " "
        model.invoke("hi")
        assert model.server.info.dropped == {"system prompt"}


def test_a_refused_check_does_not_fail_the_call():
    with FakeServer("ollama") as server:
        server.routes["/api/show"] = {"template": "{{ .Messages }}"}
        server.routes["render"] = error(500, "template: can't evaluate field")
        assert server.chat_model(max_retries=0).invoke(HISTORY).text == "Hello."
