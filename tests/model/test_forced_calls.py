"""A forced call starts with the first request, and leaves the cached prompt alone where it can."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from tests.support.fake_replies import Say
from tests.support.fake_server import FakeServer
from tests.support.styles import every_style

LISTING = '{"name": "ls", "arguments": {"path": "/"}}\n\t '
HISTORY = [
    HumanMessage("Tidy up."),
    AIMessage("", tool_calls=[{"name": "ls", "args": {"path": "/a"}, "id": "1"}]),
    ToolMessage("No such folder.", tool_call_id="1"),
]


def ls(path: str) -> str:
    """List a folder."""


def cat(path: str) -> str:
    """Read a file."""


def rm(path: str) -> str:
    """Delete a file."""


def only(*names, mode="required"):
    tools = [{"type": "function", "function": {"name": name}} for name in names]
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": tools}}


def grammar(body):
    return body.get("format") or body["response_format"]["json_schema"]["schema"]


def callable_under(schema):
    return [option["properties"]["name"]["enum"][0] for option in schema.get("anyOf", [schema])]


def listed(body):
    return [tool["function"]["name"] for tool in body["tools"]]


@every_style
@pytest.mark.parametrize("provider", ["ollama", "llamacpp"])
@pytest.mark.parametrize(("choice", "names"), [("any", ["ls", "rm"]), ("ls", ["ls"])])
def test_a_grammar_allows_nothing_but_the_call(provider, choice, names, ask):
    with FakeServer(provider).reply(Say(LISTING, "Hm.")) as server:
        message = ask(server.chat_model().bind_tools([ls, rm], tool_choice=choice), "hi")
    (body,) = server.chats
    assert callable_under(grammar(body)) == listed(body) == names
    assert "tool_choice" not in body
    assert [(call["name"], call["args"]) for call in message.tool_calls] == [("ls", {"path": "/"})]
    assert (message.text, message.additional_kwargs["reasoning_content"]) == ("", "Hm.")


@pytest.mark.parametrize("provider", ["ollama", "llamacpp", "vllm"])
def test_a_subset_keeps_the_start_of_the_prompt(provider):
    with FakeServer(provider).reply(Say("No."), Say(LISTING)) as server:
        model = server.chat_model().bind_tools([ls, cat, rm])
        model.invoke(HISTORY)
        model.invoke(HISTORY, tool_choice=only("ls", "cat"))
    free, forced = server.chats
    assert (forced["tools"], forced["messages"][:-1]) == (free["tools"], free["messages"])
    assert callable_under(grammar(forced)) == ["ls", "cat"]
    assert "ls, cat" in forced["messages"][-1]["content"]


@pytest.mark.parametrize("provider", ["lmstudio", "openai-compatible"])
def test_elsewhere_a_subset_is_all_that_is_offered(provider):
    with FakeServer(provider).reply(Say(calls=[("ls", {"path": "/"})])) as server:
        server.chat_model().bind_tools([ls, cat, rm], tool_choice=only("ls", "cat")).invoke("hi")
    (body,) = server.chats
    assert (listed(body), body["tool_choice"]) == (["ls", "cat"], "required")
    assert "response_format" not in body


@every_style
def test_a_call_outside_the_subset_is_never_returned(ask):
    with FakeServer("ollama").reply(Say(calls=[("rm", {"path": "/"})]), Say(LISTING)) as server:
        message = ask(server.chat_model().bind_tools([ls, rm], tool_choice=only("ls")), "hi")
    assert [call["name"] for call in message.tool_calls] == ["ls"]


def test_a_subset_that_is_not_forced_is_all_that_is_offered(fake):
    fake.chat_model().bind_tools([ls, rm], tool_choice=only("ls", mode="auto")).invoke("hi")
    assert listed(fake.chats[0]) == ["ls"]


@pytest.mark.parametrize(
    ("choice", "says"),
    [(only("ls", "mv"), "'mv' matches no"), (only(), "list"), (only("ls", mode="any"), "mode")],
)
def test_a_bad_subset_is_refused_when_bound(fake, choice, says):
    with pytest.raises(ValueError, match=says):
        fake.chat_model().bind_tools([ls], tool_choice=choice)


def test_emulated_tools_are_forced_by_the_grammar_too(fake):
    model = fake.reply(Say(LISTING)).chat_model(capabilities={"tools": False})
    assert model.bind_tools([ls, rm], tool_choice=only("ls")).invoke("hi").tool_calls
    (body,) = fake.chats
    assert "tools" not in body
    assert "Delete a file." in body["messages"][0]["content"]
    assert callable_under(grammar(body)) == ["ls"]


@every_style
def test_several_calls_can_be_forced_on_request(ask):
    calls = [{"name": name, "arguments": {"path": "/"}} for name in ("ls", "cat")]
    with FakeServer("ollama").reply(Say(json.dumps(calls))) as server:
        model = server.chat_model().bind_tools(
            [ls, cat], tool_choice="any", parallel_tool_calls=True
        )
        assert [call["name"] for call in ask(model, "hi").tool_calls] == ["ls", "cat"]
    assert callable_under(grammar(server.chats[0])["items"]) == ["ls", "cat"]


def test_two_tools_keep_their_own_definitions_of_one_name():
    def tool(name, kind):
        properties = {"item": {"$ref": "#/$defs/Item"}}
        schema = {"type": "object", "properties": properties, "$defs": {"Item": {"type": kind}}}
        return {"type": "function", "function": {"name": name, "parameters": schema}}

    with FakeServer("ollama").reply(Say('{"name": "a", "arguments": {}}')) as server:
        tools = [tool("a", "string"), tool("b", "integer")]
        server.chat_model().bind_tools(tools, tool_choice="any").invoke("hi")
    schema = grammar(server.chats[0])
    items = [each["properties"]["arguments"]["properties"]["item"] for each in schema["anyOf"]]
    targets = [schema["$defs"][item["$ref"].removeprefix("#/$defs/")] for item in items]
    assert targets == [{"type": "string"}, {"type": "integer"}]
