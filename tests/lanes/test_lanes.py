"""The lane stream, blocking and async, on agents that a fake server drives."""

import asyncio
import runpy
import signal
import threading
from collections import Counter, defaultdict
from dataclasses import asdict
from pathlib import Path

import pytest
from deepagents import create_deep_agent
from deepagents.backends import StateBackend
from deepagents.middleware import RubricMiddleware, SummarizationMiddleware
from langchain.agents import create_agent
from langchain.agents.middleware import (
    AgentMiddleware,
    ModelResponse,
    ModelRetryMiddleware,
)
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from gateway_model import (
    GatewayError,
    Lane,
    LaneTokenHandler,
    LocalGatewayChatModel,
    stream_lanes,
)
from tests.lanes.deployed import Overruling
from tests.lanes.reading import GO, Run, script, task, two_tasks
from tests.support.fake_replies import SSE, Raw, Say, delta, error

THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture(params=[False, True], ids=["sync", "async"])
def run(request):
    return Run(request.param)


class Replies(BaseCallbackHandler):
    def __init__(self):
        self.by_run = {}

    def on_llm_end(self, response, *, run_id, **kwargs):
        self.by_run[run_id] = response.generations[0][0].message


@pytest.mark.parametrize(
    "settings", [{}, {"streaming": False}, {"output_version": "v1"}], ids=["plain", "whole", "v1"]
)
def test_parallel_subagents_of_one_type_get_a_lane_each(fake, run, settings):
    two_tasks(fake)
    replies = Replies()
    run(create_deep_agent(model=fake.chat_model(**settings)), config={"callbacks": [replies]})

    calls = {event.call["id"]: event.call["args"]["description"] for event in run.of("tool_call")}
    by_task = {calls.get(lane.task_call_id): text for lane, text in run.texts().items()}
    assert by_task == {None: "Asking. All done.", "a": "Answer A.", "b": "Answer B."}
    assert sorted(run.texts("reasoning").values()) == ["About a.", "Split it."]
    results = {calls[event.result.tool_call_id]: event.text for event in run.of("tool_result")}
    assert results == {"a": "Answer A.", "b": "Answer B."}
    assert run.outcomes() == [*[("general-purpose", "finished")] * 2, ("main", "finished")]
    assert not run.of("discard")
    for event in run.of("text") + run.of("usage"):
        assert asdict(event.lane) == replies.by_run[event.run_id].response_metadata["lane"]
    assert sorted(usage["input_tokens"] for usage in run.stream.usage.values()) == [10, 10, 20]
    total = run.stream.total_usage
    assert total["input_tokens"] == 40
    assert total["total_tokens"] == sum(event.usage["total_tokens"] for event in run.of("usage"))


def test_state_is_what_invoke_returns(fake, run):
    agent = create_deep_agent(model=fake.chat_model())
    state, expected = run(agent).stream.state, agent.invoke(GO)
    assert state.keys() == expected.keys()
    assert [m.text for m in state["messages"]] == ["go", "Hello."]


def test_nested_subagents_name_their_parents(fake, run):
    model = fake.chat_model()
    boss = {"name": "boss", "description": "d", "runnable": create_deep_agent(model=model)}
    script(
        fake,
        go=[Say(calls=[task("x", "boss"), task("y", "boss")]), Say("top")],
        x=[Say(calls=[task("x1"), task("x2")]), Say("x")],
        y=[Say(calls=[task("y1")]), Say("y")],
        **{name: [Say(name)] for name in ("x1", "x2", "y1")},
    )
    texts = run(create_deep_agent(model=model, subagents=[boss])).texts()
    parents = {text: texts.get(Lane(lane.parent)) for lane, text in texts.items()}
    assert parents == {"top": None, "x": "top", "y": "top", "x1": "x", "x2": "x", "y1": "y"}
    assert Counter(lane.agent for lane in texts) == {"main": 1, "boss": 2, "general-purpose": 3}


def test_a_crowd_of_subagents_loses_nothing(fake, run):
    answers = {f"p{n}": f"<{n}>" * 50 for n in range(12)}
    script(
        fake,
        go=[Say(calls=[task(name) for name in answers]), Say("end")],
        **{name: [Say(text, piece=1)] for name, text in answers.items()},
    )
    run(create_deep_agent(model=fake.chat_model()))
    assert sorted(run.texts().values()) == sorted([*answers.values(), "end"])
    assert len(run.of("tool_result")) == 12


def test_a_subagent_with_its_own_checkpoints_gets_a_lane_for_each_call(fake, run):
    model = fake.chat_model()
    keeper = {"name": "k", "description": "d", "runnable": create_agent(model, checkpointer=True)}
    fake.reply(Say(calls=[task("a", "k")]), Say("1"), Say(calls=[task("b", "k")]), Say("2"))
    agent = create_deep_agent(model=model, subagents=[keeper], checkpointer=InMemorySaver())
    assert list(run(agent, config=THREAD).texts().values()) == ["1", "2", "Hello."]


@pytest.mark.parametrize("node", [None, "writer", "model"])
def test_a_named_agent_is_the_main_lane_also_inside_a_graph(fake, run, node):
    two_tasks(fake)
    agent = create_deep_agent(model=fake.chat_model(), name="writer")
    if node:
        agent = StateGraph(MessagesState).add_node(node, agent).add_edge(START, node).compile()
    texts = run(agent).texts()
    assert texts[Lane()] == "Asking. All done."
    assert Counter((lane.agent, lane.parent) for lane in texts) == {
        ("writer", None): 1,
        ("general-purpose", "main"): 2,
    }
    assert (len(run.of("tool_call")), len(run.of("tool_result"))) == (2, 2)


def test_a_plain_node_may_ask_twice(fake, run):
    model = fake.chat_model()
    fake.reply(Say("One. "), Say("Two."))
    graph = StateGraph(MessagesState).add_edge(START, "model")
    graph.add_node("model", lambda state: {"messages": [model.invoke("1"), model.invoke("2")]})
    assert run(graph.compile()).texts() == {Lane(): "One. Two."}


def test_a_model_inside_a_tool_counts_but_is_not_shown(fake, run):
    model, inner = fake.chat_model(), []

    @tool
    def consult() -> str:
        """Ask a model."""
        inner.append(model.invoke("aside"))
        return "ok"

    asks = Say(calls=[("consult", {})])
    script(
        fake,
        go=[asks, Say(calls=[task("a")]), Say("Main.")],
        a=[asks, Say("Sub.")],
        aside=[Say("Hidden.", "Hidden.", input_tokens=7)] * 2,
    )
    run(create_deep_agent(model=model, tools=[consult]))
    sub = run.of("lane_start")[1].lane
    assert run.texts() == {Lane(): "Main.", sub: "Sub."}
    assert not run.of("reasoning")
    assert [Lane(**m.response_metadata["lane"]) for m in inner] == [Lane(), sub]
    assert {m.response_metadata["source"] for m in inner} == {"tool"}
    by_source = run.stream.usage_by_source[sub.id]
    assert {name: usage["input_tokens"] for name, usage in by_source.items()} == {
        "turn": 20,
        "tool": 7,
    }
    assert run.stream.usage["main"]["input_tokens"] == 37


def test_a_summary_counts_but_is_not_shown(fake, run):
    model = fake.chat_model()
    summariser = SummarizationMiddleware(
        model, backend=StateBackend(), trigger=("messages", 3), keep=("messages", 1)
    )
    fake.reply(Say("A summary."), Say("The answer."))
    history = [("user", "a"), ("ai", "b"), ("user", "c"), ("ai", "d"), ("user", "e")]
    run(create_deep_agent(model=model, middleware=[summariser]), {"messages": history})
    assert run.texts() == {Lane(): "The answer."}
    assert not run.of("discard")
    assert [event.source for event in run.of("usage")] == ["summarization", "turn"]


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_a_grader_counts_but_is_not_shown(fake, run):
    model = fake.chat_model()
    verdict = {
        "result": "satisfied",
        "explanation": "Fine.",
        "criteria": [{"name": "Greets.", "passed": True}],
    }
    grader = Foreign(
        messages=iter(
            [foreign("Grading.", [{"name": "GraderResponse", "args": verdict, "id": "g"}])]
        )
    )
    agent = create_deep_agent(model=model, middleware=[RubricMiddleware(model=grader)])
    run(agent, {**GO, "rubric": "Greets."})
    assert run.texts() == {Lane(): "Hello."}
    assert not run.of("tool_call") + run.of("tool_result")
    assert [(e.lane.agent, e.source) for e in run.of("usage")] == [
        ("main", "turn"),
        ("main", "grader"),
    ]


def test_a_turn_that_the_guards_reject_is_taken_back(fake, run):
    fake.reply(
        Say("Kept. ", calls=[("ls", {"path": "/"})]),
        Say("Writing.", "Hm.", [("write_file", '{"file_path": "/a", "con')], finish="length"),
        Say("Done.", "Again."),
    )
    run(create_deep_agent(model=fake.chat_model()))
    assert [(event.text, event.reasoning) for event in run.of("discard")] == [("Writing.", "Hm.")]
    assert run.texts() == {Lane(): "Kept. Done."}
    assert run.texts("reasoning") == {Lane(): "Again."}
    assert [event.text for event in run.of("tool_call")] == ["ls"]
    assert run.stream.usage["main"]["input_tokens"] == 30


def test_a_broken_stream_that_is_retried_is_taken_back(fake, run):
    fake.reply(Raw([delta(content="Half an ans"), 0.1], content_type=SSE, ending="close"))
    retry = ModelRetryMiddleware(initial_delay=0, jitter=False)
    run(create_deep_agent(model=fake.chat_model(), middleware=[retry]))
    assert [event.text for event in run.of("discard")] == ["Half an ans"]
    assert run.texts() == {Lane(): "Hello."}


class Choosing(AgentMiddleware):
    """Asks `times` times, and gives the agent what `choose` makes of the responses."""

    def __init__(self, times, choose):
        self.times, self.choose = times, choose

    def wrap_model_call(self, request, handler):
        return self.choose([handler(request) for _ in range(self.times)])

    async def awrap_model_call(self, request, handler):
        return self.choose([await handler(request) for _ in range(self.times)])


@pytest.mark.parametrize(
    ("times", "choose", "expected"),
    [
        (2, lambda responses: responses[1], "Second."),
        (1, lambda _: ModelResponse([AIMessage("Rewritten.")]), "Rewritten."),
        (0, lambda _: ModelResponse([AIMessage("Canned.")]), "Canned."),
    ],
)
def test_only_the_reply_that_the_agent_keeps_stands(fake, run, times, choose, expected):
    fake.reply(Say("First.", calls=[("ls", {"path": "/"})]), Say("Second."))
    run(create_agent(fake.chat_model(), middleware=[Choosing(times, choose)]))
    assert run.texts() == {Lane(): expected}
    assert not run.of("tool_call")


def test_a_turn_that_middleware_makes_shows_its_calls_and_takes_back_what_it_replaced(fake, run):
    fake.reply(Say("", "Give up.", [("glob", {"pattern": "*"})]), Say("Done."))
    run(create_deep_agent(model=fake.chat_model(), middleware=[Overruling()]))
    assert (run.texts(), run.texts("reasoning")) == ({Lane(): "Done."}, {})
    assert [event.call["id"] for event in run.of("tool_call")] == ["first", "second"]
    assert [event.result.tool_call_id for event in run.of("tool_result")] == ["first", "second"]
    assert run.stream.total_usage["input_tokens"] == 20


def test_a_reply_that_a_guard_holds_back_and_releases_stands_once(fake, run):
    fake.default = Say("I don't have access to your files.", "Hm.")
    run(create_deep_agent(model=fake.chat_model()), {"messages": "Read notes.txt."})
    replies = [message for message in run.stream.state["messages"] if message.type == "ai"]
    assert run.texts() == {Lane(): fake.default.text} == {Lane(): "".join(m.text for m in replies)}
    assert run.texts("reasoning") == {Lane(): "Hm."}
    calls = [call for reply in replies for call in reply.tool_calls]
    assert [event.call for event in run.of("tool_call")] == calls != []
    assert run.stream.total_usage["input_tokens"] == 10 * len(fake.chats)


def test_a_cached_reply_is_shown(fake, run):
    agent = create_deep_agent(model=fake.chat_model(cache=InMemoryCache()))
    assert run(agent).texts() == run(agent).texts() == {Lane(): "Hello."}
    assert len(fake.chats) == 1
    assert "total_cost" not in run.stream.usage["main"]


class Foreign(GenericFakeChatModel):
    disable_streaming: bool = True

    def bind_tools(self, tools, **kwargs):
        return self


def foreign(content, calls=()):
    return AIMessage(
        content,
        tool_calls=list(calls),
        response_metadata={"model_provider": "anthropic"},
        usage_metadata={"input_tokens": 1, "output_tokens": 2, "total_tokens": 3},
    )


def test_another_vendor_with_its_own_blocks_and_repeated_call_ids(run):
    ls = [{"name": "ls", "args": {"path": "/"}, "id": "call_0"}]
    blocks = [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "Done."}]
    model = Foreign(messages=iter([foreign("", ls), foreign("", ls), foreign(blocks)]))
    run(create_deep_agent(model=model))
    assert (run.texts(), run.texts("reasoning")) == ({Lane(): "Done."}, {Lane(): "Hm."})
    assert len(run.of("tool_call")) == len(run.of("tool_result")) == 2
    assert run.stream.usage["main"]["total_tokens"] == 9


def test_history_is_not_reported_again(fake, run):
    calls = [{"name": "ls", "args": {}, "id": name} for name in ("answered", "dangling")]
    old = [AIMessage("Old.", tool_calls=calls), ToolMessage("r", tool_call_id="answered")]
    run(create_deep_agent(model=fake.chat_model()), {"messages": ["a", *old, "b"]})
    assert run.texts() == {Lane(): "Hello."}
    assert not run.of("tool_call") + run.of("tool_result")


@tool
def ask_user() -> str:
    """Ask the user."""
    return interrupt("Which one?")


def test_a_subagent_resumes_in_the_same_lane(fake, run):
    script(
        fake,
        go=[Say(calls=[task("a"), task("b")]), Say("All done.")],
        a=[Say(calls=[("ask_user", {})]), Say("Chosen.")],
        b=[Say("Answer B.")],
    )
    agent = create_deep_agent(
        model=fake.chat_model(), tools=[ask_user], checkpointer=InMemorySaver()
    )
    run(agent, config=THREAD, until=lambda event: event.kind == "interrupt")
    (paused,) = run.of("interrupt")
    assert (paused.text, paused.lane.agent) == ("Which one?", "general-purpose")
    assert run.stream.state["__interrupt__"] == [paused.interrupt]

    run(agent, Command(resume={paused.interrupt.id: "the first"}), THREAD)
    assert asdict(run.of("lane_start")[1].lane) == asdict(paused.lane)
    assert run.texts() == {paused.lane: "Chosen.", Lane(): "All done."}
    assert [(event.lane, event.text) for event in run.of("tool_result")] == [
        (paused.lane, "the first"),
        (Lane(), "Chosen."),
    ]
    assert "__interrupt__" not in run.stream.state


@pytest.mark.parametrize(("decision", "status"), [("approve", "success"), ("reject", "error")])
def test_approval_shows_the_call_once_and_its_result_once(fake, run, decision, status):
    fake.reply(Say(calls=[("write_file", {"file_path": "/a", "content": "x"})]))
    agent = create_deep_agent(
        model=fake.chat_model(), interrupt_on={"write_file": True}, checkpointer=InMemorySaver()
    )
    run(agent, config=THREAD)
    assert [event.kind for event in run.events[-3:]] == ["tool_call", "interrupt", "lane_end"]
    assert run.outcomes() == [("main", "interrupted")]
    run(agent, Command(resume={"decisions": [{"type": decision}]}), THREAD)
    assert not run.of("tool_call")
    assert [event.result.status for event in run.of("tool_result")] == [status]


def test_a_breakpoint_is_an_interrupt(fake, run):
    agent = create_deep_agent(model=fake.chat_model(), checkpointer=InMemorySaver())
    run(agent, config=THREAD, interrupt_before=["model"])
    assert [event.interrupt for event in run.of("interrupt")] == [None]
    assert run(agent, None, THREAD).texts() == {Lane(): "Hello."}


def test_a_failing_subagent_ends_every_lane_and_then_raises(fake, run):
    script(fake, go=[Say(calls=[task("a"), task("b")])], a=[error(400, "No.")], b=[Say("B.")])
    with pytest.raises(GatewayError) as raised:
        run(create_deep_agent(model=fake.chat_model()))
    run.check_order()
    failed = [event for event in run.of("lane_end") if event.outcome == "failed"]
    assert [event.lane.agent for event in failed] == ["general-purpose", "main"]
    assert all(event.error is raised.value and "No." in event.text for event in failed)


@pytest.mark.parametrize("in_subagent", [False, True])
def test_leaving_the_loop_stops_the_model(fake, run, in_subagent, caplog):
    endless = Raw([delta(content="more "), 0.02] * 3_000, content_type=SSE)
    fake.reply(*[Say(calls=[task("a")])] * in_subagent, endless)
    retry = ModelRetryMiddleware(initial_delay=0)
    agent = create_deep_agent(model=fake.chat_model(), middleware=[retry])
    left = []
    run.after_leaving = lambda: left.append(fake.client_left.wait(5))
    run(agent, until=lambda event: event.kind == "text")
    assert left == [True]
    assert len(fake.chats) == 1 + in_subagent
    assert not caplog.records


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_a_subagent(fake):
    fake.reply(Say(calls=[task("a")]), Raw([delta(content="more "), 0.02] * 500, content_type=SSE))
    press = threading.Timer(0.1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    stream = stream_lanes(create_deep_agent(model=fake.chat_model()), GO)
    texts = (event for event in stream if event.kind == "text")
    next(texts)
    press.start()
    with pytest.raises(KeyboardInterrupt):
        list(texts)
    assert fake.client_left.wait(5)


def test_a_failure_is_told_while_a_sibling_still_waits(fake, run):
    told = threading.Event()
    slow = Raw([told, delta("stop", content="B.")], content_type=SSE)
    refusal = Raw([0.2, "No."], status=400)
    script(fake, go=[Say(calls=[task("a"), task("b")])], a=[refusal], b=[slow])
    agent = create_deep_agent(model=fake.chat_model(first_token_timeout=5, max_retries=0))
    with pytest.raises(GatewayError):
        run(agent, until=lambda event: event.outcome == "failed" and told.set())
    sibling = "stopped" if run.is_async else "finished"
    assert Counter(outcome for _, outcome in run.outcomes()) == {"failed": 2, sibling: 1}


def test_leaving_at_a_call_keeps_the_tool_from_running(fake, run):
    ran = []

    @tool
    def launch() -> None:
        """Do something for good."""
        ran.append(True)

    fake.reply(Say(calls=[("launch", {})]))
    agent = create_deep_agent(model=fake.chat_model(), tools=[launch])
    run(agent, until=lambda event: event.kind == "tool_call")
    assert run.events[-1].text == "launch"
    assert not ran


def test_events_do_not_wait_for_a_slow_model(fake, run):
    started = threading.Event()
    model = fake.chat_model(first_token_timeout=5, max_retries=0)
    slow = Raw([started, delta("stop", content="Late.")], content_type=SSE)
    fake.reply(Say(calls=[task("a", "bare")]), slow)
    bare = {"name": "bare", "description": "d", "runnable": create_agent(model)}
    run(
        create_deep_agent(model=model, subagents=[bare]),
        until=lambda event: event.lane.agent == "bare" and started.set(),
    )
    assert list(run.texts().values()) == ["Late.", "Hello."]


def test_a_callback_manager_is_used_and_left_unchanged(fake, run):
    replies = Replies()
    manager = CallbackManager([replies], [replies])
    run(create_deep_agent(model=fake.chat_model()), config={"callbacks": manager})
    assert (run.texts(), len(replies.by_run)) == ({Lane(): "Hello."}, 1)
    assert manager.handlers == [replies]


def test_misuse_is_named(fake):
    agent = create_deep_agent(model=fake.chat_model())
    with pytest.raises(TypeError, match="create_deep_agent"):
        stream_lanes(fake.chat_model(), "hi")
    with pytest.raises(TypeError, match="stream_mode"):
        stream_lanes(agent, GO, stream_mode="values")
    stream = stream_lanes(agent, GO)
    list(stream)
    with pytest.raises(RuntimeError, match="once"):
        list(stream)


@pytest.mark.parametrize("streaming", [True, False])
@pytest.mark.parametrize("main_only", [True, False])
def test_the_token_handler_tells_lanes_apart(fake, run, streaming, main_only):
    two_tasks(fake)
    texts = defaultdict(list)
    handler = LaneTokenHandler(lambda text, lane: texts[lane].append(text), main_only=main_only)
    agent = create_deep_agent(model=fake.chat_model(streaming=streaming))
    config = {"callbacks": [handler]}
    asyncio.run(agent.ainvoke(GO, config)) if run.is_async else agent.invoke(GO, config)
    assert "".join(texts.pop(Lane())) == "Asking. All done."
    assert sorted(map("".join, texts.values())) == ([] if main_only else ["Answer A.", "Answer B."])


def test_the_token_handler_skips_side_calls(fake):
    tokens = []
    model = fake.chat_model(callbacks=[LaneTokenHandler(lambda text, lane: tokens.append(text))])
    fake.reply(Say("Summary."), Say("Hidden."), Say("Shown."))
    for config in ({"metadata": {"lc_source": "summarization"}}, {"tags": ["nostream"]}, {}):
        model.invoke("hi", config)
    assert tokens == ["Shown."]


def test_the_example(fake, monkeypatch, capsys):
    fake.reply(
        Say(calls=[task("a"), task("b")]), Say("One."), Say("One."), Say("Both \x1b[2Jagree.")
    )
    monkeypatch.setenv("LOCAL_GATEWAY_BASE_URL", fake.url)
    monkeypatch.setattr("sys.argv", ["lanes.py"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lanes.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.count("general-purpose finished (12 tokens): 'One.'") == 2
    assert "\x1b" not in printed
    assert printed.splitlines()[-1].startswith("main finished")


def test_three_text_lanes_on_a_real_server(real_server, run):
    model = LocalGatewayChatModel(model=real_server.model, base_url=real_server.url)
    texts = run(create_deep_agent(model=model), {"messages": "[task]"}).texts()
    assert sorted((lane.agent, text) for lane, text in texts.items()) == [
        *[("general-purpose", "The answer is 4.")] * 2,
        ("main", "All done."),
    ]
    assert all(run.stream.usage[lane.id]["output_tokens"] for lane in texts)
