"""Fallbacks and the summary model, in plain calls and inside a deep agent."""

import threading

import pytest
from deepagents import create_deep_agent

from gateway_model import errors
from tests.agents.driving import GO, call, every_run
from tests.support.fake_replies import Raw, Say, delta, error
from tests.support.wires import WatchedServer, default_streams, default_ways, sse

DOWN = error(503, "down for repairs")


def with_fallback(server, spare, **settings):
    return server.chat_model(fallbacks=[spare.chat_model()], **settings)


def answerer(message):
    return tuple(message.response_metadata[key] for key in ("model_name", "server", "base_url"))


@default_ways
@pytest.mark.parametrize(
    "fault",
    [DOWN, error(429, "slow down"), Raw(status=None, ending="reset"), sse(ending="close")],
    ids=["503", "429", "reset", "cut"],
)
def test_a_fallback_answers_once_the_retries_are_spent(way, server, spare, fault):
    model = with_fallback(server.reply(fault, fault, fault), spare.reply(Say("Spare.")))
    reply = way.ask(model)
    assert (reply.text, len(server.chats)) == ("Spare.", 3)
    assert answerer(reply) == ("spare:1b", "ollama", spare.url)
    assert answerer(way.ask(model)) == ("qwen3:8b", "vllm", server.url)


@default_ways
def test_a_fallback_answers_for_a_server_that_was_never_up(way, spare):
    with WatchedServer() as gone:
        pass
    assert answerer(way.ask(with_fallback(gone, spare)))[0] == "spare:1b"


@default_ways
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        (error(401, "bad key"), errors.AuthenticationError),
        (error(400, "bad value"), errors.InvalidRequestError),
        (error(400, "maximum context length is 4096"), errors.PromptTooLongError),
    ],
)
def test_an_error_that_the_caller_must_fix_is_not_hidden(way, server, spare, fault, kind):
    with pytest.raises(kind):
        way.ask(with_fallback(server.reply(fault), spare))
    assert spare.chats == []


@default_streams
def test_there_is_no_failover_after_output(way, server, spare):
    seen = threading.Event()
    server.reply(sse(delta(content="Half"), seen, ending="reset"))
    with pytest.raises(errors.CutStreamError):
        way.ask(with_fallback(server, spare), on_chunk=lambda chunk: seen.set())
    assert (way.text, spare.chats) == ("Half", [])


@default_ways
def test_when_all_fail_the_error_tells_of_each(way, server, spare):
    server.default, spare.default = DOWN, error(500, "out of memory")
    with pytest.raises(errors.ServerError, match=r"'spare:1b'.*out of memory") as caught:
        way.ask(with_fallback(server, spare))
    assert "down for repairs" in caught.value.__notes__[0]


def test_a_fallback_gets_the_calls_options_but_not_the_first_servers_secrets(server, spare):
    server.default = DOWN
    model = with_fallback(server, spare, api_key="sk-first", default_headers={"X-Team": "first"})
    model.invoke("hi", temperature=0.5, extra_headers={"X-Bill": "first"})
    assert spare.chats[0]["options"]["temperature"] == 0.5
    assert "first" not in repr(spare.requests)


@every_run
def test_an_agent_and_its_subagent_fail_over(server, spare, run):
    server.reply(call("task", description="Look.", subagent_type="general-purpose"))
    server.default = DOWN
    spare.reply(call("ls", path="/"), Say("Nothing there."), Say("Done."))
    messages = run(create_deep_agent(with_fallback(server, spare)), GO)["messages"]
    assert [message.text for message in messages[2:]] == ["Nothing there.", "Done."]
    assert [answerer(messages[index])[0] for index in (1, 3)] == ["qwen3:8b", "spare:1b"]


LONG = [turn for n in range(10) for turn in (("user", f"Note {n}. " * 350), ("ai", "Read."))]


def summarised(run, server, spare):
    server.window, server.default = 8_192, Say("Own words.")
    agent = create_deep_agent(server.chat_model(summary_model=spare.chat_model()))
    assert (
        run(agent, {"messages": [*LONG, ("user", "Go on.")]})["messages"][-1].text == "Own words."
    )
    return str(server.chats[-1]["messages"])


@every_run
def test_the_summary_model_writes_the_summary_and_nothing_else(server, spare, run):
    assert "Spare words." in summarised(run, server, spare.reply(Say("Spare words.")))
    assert (len(spare.chats), len(server.chats)) == (1, 1)


@every_run
@pytest.mark.parametrize(
    "fault",
    [DOWN, error(401, "bad key"), error(400, "the prompt is too long"), Say(""), Say(" \n")],
    ids=["503", "401", "overflow", "empty", "blank"],
)
def test_the_runs_own_model_steps_in(server, spare, run, fault):
    spare.default = fault
    assert "Own words." in summarised(run, server, spare)
    assert spare.chats
    assert len(server.chats) == 2


@default_ways
def test_a_summary_names_who_wrote_it(way, server, spare):
    model = server.chat_model(summary_model=spare.chat_model())
    reply = way.ask(model, config={"metadata": {"lc_source": "summarization"}})
    assert (reply.text, answerer(reply)[0]) == ("Hello.", "spare:1b")
