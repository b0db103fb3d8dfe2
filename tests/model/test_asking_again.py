"""Budgets, thinking that eats the reply, forced calls and structured answers."""

import pytest
from deepagents import create_deep_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_core.exceptions import ModelError, OutputParserException
from pydantic import BaseModel

from tests.support.fake_replies import SSE, Raw, Say, delta
from tests.support.fake_server import PROVIDERS, FakeServer
from tests.support.styles import every_style, reasoning_of


def ls(path: str) -> str:
    """List a folder."""
    return "a.md"


def rm(path: str) -> None:
    """Remove a file."""


class Sum(BaseModel):
    """The result."""

    answer: int


@pytest.fixture(params=PROVIDERS)
def server(request):
    with FakeServer(request.param) as server:
        yield server


@every_style
def test_a_budget_closes_the_stream_and_asks_for_the_answer(ask):
    with FakeServer("lmstudio") as server:
        server.reply(
            Raw([delta(reasoning=" hm")] * 500, content_type=SSE, ending="hang"), Say("Four.")
        )
        message = ask(server.chat_model(reasoning_budget=10, max_retries=0), "hi")
        assert server.client_left.wait(10)
    assert (message.text, reasoning_of(message)) == ("Four.", " ".join(["hm"] * 11))
    assert server.chats[1]["reasoning_effort"] == "none"
    assert "asked_again_reasoning_over_budget" in message.response_metadata["repairs"]


def test_a_budget_holds_where_the_server_ignores_it(server):
    server.reply(Say("Late.", "hmm " * 500), Say("Four."))
    message = server.chat_model().invoke("hi", reasoning_budget=40)
    assert message.text == "Four."
    assert len(reasoning_of(message).split()) <= 55


def test_a_budget_is_the_servers_own_where_it_has_one(fake):
    message = fake.reply(Say("Four.", "hmm " * 40)).chat_model(reasoning_budget=40).invoke("hi")
    assert message.text == "Four."
    assert [chat["thinking_token_budget"] for chat in fake.chats] == [40]


@every_style
@pytest.mark.parametrize("finish", ["stop", "length"])
def test_a_reply_of_only_thinking_is_continued_once(server, ask, finish):
    server.reply(Say(reasoning="Long one", finish=finish), Say("Four", "More"))
    message = ask(server.chat_model(), "hi")
    assert (message.text, reasoning_of(message)) == ("Four", "Long one\n\nMore")
    assert (message.usage_metadata["input_tokens"], message.usage_metadata["output_tokens"]) == (
        20,
        6,
    )
    assert message.response_metadata["finish_reason"] == "stop"


@pytest.mark.parametrize(("retries", "requests"), [(0, 1), (5, 2)])
def test_that_counts_as_a_retry_and_happens_once(fake, retries, requests):
    fake.default = Say(reasoning="Long.", finish="length")
    assert fake.chat_model(max_retries=retries).invoke("hi").text == ""
    assert len(fake.chats) == requests


@every_style
def test_a_missed_choice_is_asked_again_under_a_grammar(server, ask):
    server.reply(Say("No need.", calls=[("rm", {"path": "/"})]))
    server.reply(Say('{"name": "ls", "arguments": {"path": "/"}}'))
    message = ask(server.chat_model().bind_tools([rm, ls], tool_choice="ls"), "hi")
    assert (message.text, [call["name"] for call in message.tool_calls]) == ("", ["ls"])
    first, second = server.chats
    assert [tool["function"]["name"] for tool in first["tools"]] == ["ls"]
    assert "tool_choice" in first or "Call the tool ls" in first["messages"][-1]["content"]
    assert second.get("format") or second["response_format"]


@every_style
def test_a_choice_that_is_missed_twice_is_an_error(server, ask):
    with pytest.raises(ModelError, match="tool_choice") as raised:
        ask(server.chat_model().bind_tools([ls], tool_choice="any"), "hi")
    assert (raised.value.is_retryable, len(server.chats)) == (False, 2)


def test_a_choice_must_name_a_bound_tool(fake):
    with pytest.raises(ValueError, match="Bound tools: ls"):
        fake.chat_model().bind_tools([ls], tool_choice="list")


@pytest.mark.parametrize("streaming", [None, True])
def test_an_agent_calls_tools_and_then_answers_in_its_format(server, streaming):
    server.reply(Say(calls=[("ls", {"path": "/"})]), Say("It is four."), Say('{"answer": 4}'))
    model = server.chat_model(streaming=streaming, max_retries=0)
    state = create_deep_agent(model=model, response_format=Sum).invoke({"messages": "hi"})
    assert state["structured_response"] == Sum(answer=4)
    assert state["messages"][-1].text == '{"answer": 4}'
    grammars = ["format" in chat or "response_format" in chat for chat in server.chats]
    assert grammars == [False, False, True] == ["tools" not in chat for chat in server.chats]


def test_an_agent_with_a_tool_strategy(server):
    server.reply(Say(calls=[("Sum", {"answer": "4"})]))
    agent = create_deep_agent(model=server.chat_model(), response_format=ToolStrategy(Sum))
    assert agent.invoke({"messages": "hi"})["structured_response"] == Sum(answer=4)


@pytest.mark.parametrize("schema", [Sum, Sum.model_json_schema()], ids=["class", "dict"])
@pytest.mark.parametrize("method", ["json_schema", "json_mode", "function_calling"])
async def test_structured_output(server, schema, method):
    as_call = method == "function_calling"
    server.default = Say(calls=[("Sum", {"answer": 4})]) if as_call else Say('{"answer": 4}', "Hm.")
    model = server.chat_model()
    expected = Sum(answer=4) if schema is Sum else {"answer": 4}
    structured = model.with_structured_output(schema, method=method)
    assert (
        structured.invoke("hi") == [item async for item in structured.astream("hi")][-1] == expected
    )
    both = model.with_structured_output(schema, method=method, include_raw=True).invoke("hi")
    assert (both["parsed"], both["parsing_error"], both["raw"].type) == (expected, None, "ai")


@pytest.mark.parametrize(
    ("method", "reply"),
    [
        ("json_schema", Say('{"answer": 4', finish="length")),
        ("json_schema", Say('{"answer": 4')),
        ("json_mode", Say("It is four.")),
        ("json_schema", Say('{"answer": "four"}')),
        ("function_calling", Say(calls=[("Sum", '{"answer": 4')])),
    ],
)
def test_half_a_structured_answer_is_an_error(fake, method, reply):
    fake.default = reply
    structured = fake.chat_model().with_structured_output(Sum, method=method)
    for run in (structured.invoke, lambda prompt: list(structured.stream(prompt))):
        with pytest.raises(OutputParserException):
            run("hi")
    both = (
        fake.chat_model().with_structured_output(Sum, method=method, include_raw=True).invoke("hi")
    )
    assert (both["parsed"], type(both["parsing_error"])) == (None, OutputParserException)


def test_a_streamed_structured_answer_grows(fake):
    fake.reply(
        Raw([delta(content='{"a": "x'), 0.1, delta(content='y"}'), delta("stop")], content_type=SSE)
    )
    structured = fake.chat_model().with_structured_output(method="json_mode")
    assert list(structured.stream("hi")) == [{"a": "x"}, {"a": "xy"}]
