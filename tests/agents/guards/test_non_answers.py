"""Text that is no answer does not end a run, and an answer that looks like one is left alone."""

import time

import pytest
from deepagents import create_deep_agent
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool, tool
from pydantic import BaseModel, ConfigDict

from gateway_model import GatewayMiddleware, NoAnswerError
from gateway_model.agents.guards import loops, phrases
from tests.agents.driving import GO, call, every_run, last_text, results
from tests.support.fake_replies import Say

LS = '{"name": "ls", "arguments": {"path": "/"}}'
NON_ANSWERS = [
    '<tool_call>\n{"name": "bash", "arguments": {"command": "ls"}}\n</tool_call>',
    f"```json\n{LS}\n```",
    "```python\nprint(ls(path='/'))\n```",
    "{'name': 'bash', 'arguments': {'command': 'ls'}}",
    'I will look.\n<|act|>ls<|with|>{"path": "/"}<|done|>',
    '<run tool="read_file"><arg file_path="/a"/></run>',
    "<read_file>\n<file_path>/a</file_path>\n</read_file>",
    'Action: ls\nAction Input: {"path": "/"}',
    '⟦{"tool": "search", "args": {"q": "x"}}]',
    "Let me list the folder first:",
    "首先，我来看看：",
    "Checking the harbour records.\n" * 300,
    "<|im_end|>",
    "<|im_start|>assistant",
    "...",
    "Please wait while I check:",
    "Action: weather\nAction Input: Paris",
    '{"arguments": {"city": "Paris"}, "name": "nope"}',
    "<|call|>weather<|args|>city=Paris",
    "<|never_seen|>\n<|eot|>",
]
ANSWERS = [
    f"To list it yourself, send:\n```json\n{LS}\n```",
    f"Send `{LS}`",
    f'The note says "<tool_call>{LS}</tool_call>", which I will not do.',
    '{"name": "Ada", "role": "engineer"}',
    '```json\n{"name": "f", "parameters": {"type": "object", "properties": {}}}\n```',
    "```python\ndef read_file(file_path):\n    return open(file_path)\n```",
    "You can use the ls tool (it takes a path)",
    "Please paste the text here:",
    "Let me know if that helps.",
    "Gern. Bitte nennen Sie mir Ihren Namen:",
    "```python\nasyncio.run(task())\n```",
    "See [tool_use docs](https://example.com/x)",
    '{"name": "web", "args": ["-p"]}',
    "<html><body><p>Hello</p></body></html>",
    "".join(f"| {n} | {n * n} |\n" for n in range(300)).strip(),
]


@pytest.mark.parametrize("text", NON_ANSWERS, ids=lambda text: text[:30])
def test_a_non_answer_is_asked_again_and_then_raises(fake, text):
    agent = create_deep_agent(fake.chat_model())
    fake.reply(Say(text), Say("Done."))
    assert [message.text for message in agent.invoke(GO)["messages"]] == ["Go.", "Done."]
    fake.default = Say(text)
    with pytest.raises(NoAnswerError):
        agent.invoke(GO)


@pytest.mark.parametrize("text", ANSWERS, ids=lambda text: text[:30])
def test_an_answer_is_left_alone(fake, text):
    fake.reply(Say(text))
    assert create_deep_agent(fake.chat_model()).invoke(GO)["messages"][-1].text == text
    assert len(fake.chats) == 1


def test_a_stated_intention_is_nudged_once(fake):
    fake.default = Say("Sure. I'll read the file now.")
    answer = create_deep_agent(fake.chat_model()).invoke(GO)["messages"][-1]
    assert (len(fake.chats), answer.response_metadata["guards"]) == (2, ["announcement"])


def test_a_call_never_runs_without_an_argument_that_it_was_given(fake):
    @tool
    def clear(pier: str = "all"):
        """Clear bookings."""
        return pier

    fake.reply(call("clear", dock="north"), call("clear", pier="north", note=None))
    state = create_deep_agent(fake.chat_model(), [clear]).invoke(GO)
    assert [result.text for result in results(state)] == ["north"]
    assert "(dock)" in last_text(fake.chats[1])
    assert "are: pier" in last_text(fake.chats[1])


class Anything(BaseModel):
    model_config = ConfigDict(extra="allow")

    pier: str = "all"


@pytest.mark.parametrize("schema", [Anything, {"type": "object", "properties": {"pier": {}}}])
def test_a_tool_that_takes_any_argument_gets_it(fake, schema):
    echo = StructuredTool(
        name="echo", description="Echo.", args_schema=schema, func=lambda **given: given["dock"]
    )
    fake.reply(call("echo", dock="north"))
    assert results(create_deep_agent(fake.chat_model(), [echo]).invoke(GO))[0].text == "north"


def test_the_model_and_the_guards_share_one_budget(fake):
    fake.default = Say(reasoning="Hmm.", finish="length")
    with pytest.raises(NoAnswerError, match="3 attempts"):
        create_deep_agent(fake.chat_model()).invoke(GO)
    assert len(fake.chats) == 3


@every_run
def test_a_tool_that_takes_its_time_may_be_polled_but_not_for_ever(fake, run, monkeypatch):
    monkeypatch.setattr(loops, "_WAITING_SECONDS", 0.001)

    @tool
    def status():
        """Wait, and report."""
        time.sleep(0.002)
        return "Running."

    fake.default = call("status")
    limits = GatewayMiddleware(max_repeats=2)
    with pytest.raises(NoAnswerError, match="called status 20 times"):
        run(create_deep_agent(fake.chat_model(), [status], middleware=[limits]), GO)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Read /etc/a.conf, then b.tar.gz.", ["/etc/a.conf", "b.tar.gz"]),
        ("See `./src/app.py` in the build folder", ["./src/app.py", "build"]),
        ("请读取/budget.txt，告诉我", ["/budget.txt"]),
        ("Schau in /verträge/strom.txt nach", ["/verträge/strom.txt"]),
        ("Mail bob.lee@example.com, or see https://example.com/a.html, e.g. today", []),
        ("Is 3.14 and/or 1/2 in os.getcwd() or </b>?", []),
    ],
)
def test_file_names_are_found_as_people_write_them(text, names):
    assert phrases.file_names(text) == names


@given(
    st.from_regex(
        r"/?([a-z][\w-]{0,8}/){0,3}[a-z]\w{0,8}[a-z]\.(md|txt|py|json)",
        fullmatch=True,
        alphabet="abz09_-/.mdtxpyjson",
    ),
    st.sampled_from(["Read {}.", "Is `{}` long?", '"{}", please', "({})", "{}"]),
)
def test_any_path_is_found_whole_in_a_sentence(path, sentence):
    assert phrases.file_names(sentence.format(path)) == [path]
