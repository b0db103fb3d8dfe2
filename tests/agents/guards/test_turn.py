"""A run never ends in silence."""

import pytest
from deepagents import FilesystemPermission, create_deep_agent
from langchain.agents.middleware import AgentMiddleware
from langchain.agents.structured_output import (
    ProviderStrategy,
    StructuredOutputValidationError,
    ToolStrategy,
)
from langchain_core.exceptions import ModelError
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from gateway_model.agents.middleware import GatewayMiddleware
from gateway_model.agents.tools.arguments import Parameters
from gateway_model.errors import NoAnswerError
from tests.agents.driving import GO, THREAD, call, every_run, last_text, offered, results
from tests.support.fake_replies import Say, json_reply
from tests.support.fake_server import FakeServer

CUT = Say(calls=[("write_file", '{"file_path": "/a.md", "content": "la la')], finish="length")
MALFORMED = Say(calls=[("read_file", '{"file_path": ]')])
BAD_REPLIES = {
    "empty": (Say(), "no answer", "reasoning=False"),
    "blank": (Say(" \n"), "no answer", "reasoning=False"),
    "cut": (CUT, "token limit", "max_tokens"),
    "malformed": (MALFORMED, '{"file_path": ]', "temperature"),
    "text and malformed": (Say("Let me look.", calls=MALFORMED.calls), "read_file", "temperature"),
}
bad_replies = pytest.mark.parametrize(
    ("bad", "told", "setting"), BAD_REPLIES.values(), ids=BAD_REPLIES
)


@every_run
@bad_replies
def test_a_bad_reply_is_explained_retried_and_left_out(fake, run, bad, told, setting):
    fake.reply(bad, Say("Done."))
    state = run(create_deep_agent(model=fake.chat_model()), GO)
    assert [message.text for message in state["messages"]] == ["Go.", "Done."]
    assert told in last_text(fake.chats[1])
    assert not state.get("files")


@every_run
@bad_replies
def test_retries_are_bounded_and_the_error_names_a_setting(fake, run, bad, told, setting):
    fake.default = bad
    with pytest.raises(ModelError, match=setting) as raised:
        run(create_deep_agent(model=fake.chat_model()), GO)
    assert not raised.value.is_retryable
    assert len({request.content for request in fake.chat_requests}) == len(fake.chats) == 3


def test_the_bound_is_for_one_turn(fake):
    for turn in range(4):
        fake.reply(Say(), Say(), call("ls", path=f"/{turn}"))
    assert create_deep_agent(model=fake.chat_model()).invoke(GO)["messages"][-1].text == "Hello."


def test_an_empty_subagent_does_not_report_its_earlier_text(fake):
    fake.reply(
        call("task", description="Look.", subagent_type="general-purpose"),
        Say("Let me look.", calls=[("ls", {"path": "/"})]),
        Say(),
        Say("Nothing there."),
    )
    assert (
        results(create_deep_agent(model=fake.chat_model()).invoke(GO))[0].text == "Nothing there."
    )


def test_a_call_that_the_server_cannot_parse_is_a_bad_turn():
    with FakeServer("ollama") as server:
        server.reply(json_reply({"error": "error parsing tool call: raw='{'"}, 500), Say("Done."))
        state = create_deep_agent(model=server.chat_model(max_retries=0)).invoke(GO)
    assert state["messages"][-1].text == "Done."
    assert "could not parse" in last_text(server.chats[1])


def test_text_before_a_call_that_ollama_dropped_is_not_an_answer():
    reply = {"message": {"content": "I will write it."}, "done": True, "done_reason": "length"}
    with FakeServer("ollama") as server:
        server.reply({**reply, "prompt_eval_count": 900, "eval_count": 500}, Say("Done."))
        assert (
            create_deep_agent(model=server.chat_model()).invoke(GO)["messages"][-1].text == "Done."
        )


def test_a_plain_answer_cut_by_max_tokens_is_kept(fake):
    fake.reply(Say("It is a long", finish="length"))
    answer = create_deep_agent(model=fake.chat_model()).invoke(GO)["messages"][-1]
    assert (answer.text, answer.response_metadata["finish_reason"]) == ("It is a long", "length")


def test_thinking_that_ate_the_reply_is_asked_again_without_thinking(fake):
    fake.reply(Say(reasoning="Hmm, wait, hmm", finish="length"), Say("Done."))
    assert create_deep_agent(model=fake.chat_model()).invoke(GO)["messages"][-1].text == "Done."
    assert fake.chats[1]["chat_template_kwargs"]["enable_thinking"] is False


@every_run
def test_a_valid_call_runs_beside_an_invalid_one_which_gets_its_reason(fake, run):
    good = ("write_file", {"file_path": "/a.md", "content": "x"})
    fake.reply(Say(calls=[good, *MALFORMED.calls]))
    state = run(create_deep_agent(model=fake.chat_model()), GO)
    (details,) = state["messages"][1].response_metadata["invalid_tool_calls"].values()
    assert list(state["files"]) == ["/a.md"]
    assert details["error"] in last_text(fake.chats[1])


def test_guards_can_be_switched_off(fake):
    fake.reply(call("read_file", path="/a.md"), Say())
    state = create_deep_agent(model=fake.chat_model(guards=False)).invoke(GO)
    assert state["messages"][1].tool_calls[0]["args"] == {"path": "/a.md"}
    assert (state["messages"][-1].text, len(fake.chats)) == ("", 2)


def test_limits_can_be_changed(fake):
    fake.default = Say()
    agent = create_deep_agent(fake.chat_model(), middleware=[GatewayMiddleware(max_retries=0)])
    with pytest.raises(NoAnswerError, match="in 1 attempt\\."):
        agent.invoke(GO)
    for limits in ({"max_retries": -1}, {"max_repeats": 1}):
        with pytest.raises(ValueError, match="at least"):
            GatewayMiddleware(**limits)


def test_the_defaults_add_one_graph_node(fake):
    nodes = create_deep_agent(model=fake.chat_model()).get_graph().nodes
    stock = create_deep_agent(model=_OtherModel(messages=iter([]))).get_graph().nodes
    assert set(nodes) == {*stock, "GatewayMiddleware.before_model"}


class _OtherModel(GenericFakeChatModel):
    def bind_tools(self, tools, **kwargs):
        return self


class _Swap(AgentMiddleware):
    def __init__(self, swap):
        self.swap = swap

    def wrap_model_call(self, request, handler):
        return handler(request.override(model=self.swap(request.model)))


def test_another_kind_of_model_swapped_in_passes_through(fake):
    swap = _Swap(lambda model: _OtherModel(messages=iter(["Other."])))
    state = create_deep_agent(model=fake.chat_model(), middleware=[swap]).invoke(GO)
    assert state["messages"][-1].text == "Other."


def test_a_bound_model_swapped_in_is_still_guarded(fake):
    fake.reply(Say(), call("ls", path="/"))
    swap = _Swap(lambda model: model.bind(temperature=0))
    state = create_deep_agent(model=fake.chat_model(), middleware=[swap]).invoke(GO)
    assert state["messages"][-1].text == "Hello."


class Sum(BaseModel):
    """The result."""

    answer: int


@every_run
@pytest.mark.parametrize("before", [[], [Say()], [MALFORMED]], ids=["", "empty", "malformed"])
@pytest.mark.parametrize(
    ("strategy", "reply"),
    [(ToolStrategy(Sum), call("Sum", answer=4)), (ProviderStrategy(Sum), Say('{"answer": 4}'))],
    ids=["tool", "provider"],
)
def test_structured_output_is_an_answer(fake, run, strategy, reply, before):
    fake.reply(*before, reply)
    state = run(create_deep_agent(model=fake.chat_model(), response_format=strategy), GO)
    assert state["structured_response"] == Sum(answer=4)
    assert len(fake.chats) == len(before) + 1


def test_a_wrong_structured_answer_keeps_its_own_error(fake):
    fake.default = Say('{"answer": "four"}')
    agent = create_deep_agent(model=fake.chat_model(), response_format=ProviderStrategy(Sum))
    with pytest.raises(StructuredOutputValidationError):
        agent.invoke(GO)


@every_run
def test_a_loop_gets_a_reminder_and_then_an_error(fake, run):
    fake.default = call("ls", path="/")
    with pytest.raises(NoAnswerError, match="called ls 6 times"):
        run(create_deep_agent(model=fake.chat_model()), GO)
    reminded = ["same result" in last_text(chat) for chat in fake.chats]
    assert reminded == [False] * 3 + [True] * 4


@pytest.mark.parametrize("period", [2, 3])
def test_a_longer_cycle_is_a_loop_too(fake, period):
    fake.default = lambda chat: call("ls", path=f"/{len(fake.chats) % period}")
    with pytest.raises(NoAnswerError, match="stuck"):
        create_deep_agent(model=fake.chat_model()).invoke(GO)
    assert len(fake.chats) == 6 * period + 1


def test_a_model_that_heeds_the_reminder_finishes(fake):
    fake.reply(*[call("ls", path="/")] * 6, call("ls", path="/other"))
    assert create_deep_agent(model=fake.chat_model()).invoke(GO)["messages"][-1].text == "Hello."


@pytest.mark.parametrize("padding", ["", "log line\n" * 9_000], ids=["short", "changes late"])
def test_polling_with_changing_results_is_left_alone(fake, padding):
    progress = iter(range(100))

    @tool
    def status():
        """Report progress."""
        return f"{padding}{next(progress)}% {padding[:99]}"

    def model(chat):
        if not offered(chat):
            return Say("A summary.")
        return call("status") if next(turns) < 10 else Say("Done.")

    turns, fake.default = iter(range(100)), model
    fake.window = 131_072
    agent = create_deep_agent(fake.chat_model(), [status])
    assert len(results(agent.invoke(GO))) == 10
    assert not any("same result" in last_text(chat) for chat in fake.chats)


def test_a_new_question_starts_the_count_again(fake):
    agent = create_deep_agent(model=fake.chat_model(), checkpointer=InMemorySaver())
    for _ in range(4):
        fake.reply(call("ls", path="/"), call("ls", path="/"), Say("Empty."))
        agent.invoke(GO, THREAD)
    assert not any("same result" in last_text(chat) for chat in fake.chats)


@every_run
def test_an_alias_is_accepted(fake, run):
    fake.reply(call("write_file", path="/a.md", text="one"), call("read_file", filePath="/a.md"))
    assert results(run(create_deep_agent(model=fake.chat_model()), GO))[1].text.endswith("one")


@pytest.mark.parametrize(
    ("given", "built_in", "expected"),
    [
        ({"path": 1}, False, {"file_path": 1}),
        ({"path": 1, "file": 2}, True, {"path": 1, "file": 2}),
        ({"file_path": 1, "path": 2}, True, {"file_path": 1, "path": 2}),
        ({"file_path": 1, "replaceAll": 2}, True, {"file_path": 1, "replace_all": 2}),
        ({"file_path": 1, "replaceAll": 2}, False, {"file_path": 1, "replaceAll": 2}),
        ({"colour": 1}, True, {"colour": 1}),
    ],
)
def test_only_an_unambiguous_name_is_changed(given, built_in, expected):
    schema = {"properties": {"file_path": {}, "replace_all": {}}, "required": ["file_path"]}
    assert Parameters(schema, built_in=built_in).mended(given) == expected


def test_an_alias_does_not_get_round_a_denial(fake):
    fake.reply(call("write_file", path="/secret/a", content="x"))
    rule = FilesystemPermission(["write"], ["/secret/**"], "deny")
    state = create_deep_agent(model=fake.chat_model(), permissions=[rule]).invoke(GO)
    assert "permission denied" in results(state)[0].text
    assert not state.get("files")


@pytest.mark.parametrize(
    "settings",
    [
        {"permissions": [FilesystemPermission(["write"], ["/secret/**"], "interrupt")]},
        {"interrupt_on": {"write_file": True}},
    ],
    ids=["permission", "interrupt_on"],
)
def test_an_approval_is_asked_for_the_call_that_will_run(fake, settings):
    fake.reply(call("write_file", path="/secret/a", content="x"))
    agent = create_deep_agent(model=fake.chat_model(), checkpointer=InMemorySaver(), **settings)
    state = agent.invoke(GO, THREAD)
    (asked,) = state["__interrupt__"][0].value["action_requests"]
    assert asked["args"] == {"file_path": "/secret/a", "content": "x"}
    assert not state.get("files")
    state = agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD)
    assert list(state["files"]) == ["/secret/a"]


@pytest.mark.parametrize("nothing", ["", " \n", [], [{"type": "text", "text": ""}]])
def test_an_empty_result_gets_a_placeholder(fake, nothing):
    @tool
    def quiet():
        """Say nothing."""
        return nothing

    fake.reply(call("quiet"))
    create_deep_agent(model=fake.chat_model(), tools=[quiet]).invoke(GO)
    assert last_text(fake.chats[1]) == "(The tool returned no output.)"
